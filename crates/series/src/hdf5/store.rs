//! Writing what has changed in a tree.

use bstr::ByteSlice;
use esker_array::{Dims, Selection, byte_len};
use esker_error::{ErrorKind, Result, ensure};
use esker_hdf5::{Dataset, DatasetSpec, Dataspace, File, Group, Layout, Object, UNLIMITED};

use super::presets::Presets;
use super::types;
use crate::container::Borrowed;
use crate::options::Chunks;
use crate::standard::is_wanted;
use crate::tree::{Array, Chunk, Entry, Id, Storage, Tree};

/// The size of a chunk that nobody chose.
const CHUNK_BYTES: usize = 1 << 20;

/// Writes what has changed, or to an object that is new, everything.
pub fn attributes(object: &Object, entry: &Entry, is_new: bool) -> Result<()> {
    for name in entry.removed_attributes.iter().filter(|name| entry.attribute(name).is_none()) {
        object.delete_attribute(name)?;
    }
    for attribute in entry.attributes.iter().filter(|attribute| is_new || attribute.is_changed) {
        let (datatype, space, values) = types::encode(attribute.value.as_ref().map_err(Clone::clone)?);
        object.modify_attribute(&attribute.name, &datatype.into(), &space, &values)?;
    }
    Ok(())
}

/// Halves the longest side until a chunk is small enough. Slabs halve the first side that can be, so that they go
/// from a whole array to the file without a copy.
fn chunk_shape(array: &Array, is_resizable: bool, in_slabs: bool) -> Dims {
    let mut chunk: Dims = array.shape.iter().map(|&side| side.max(1)).collect();
    let is_over = |chunk: &Dims, most| !byte_len(chunk, array.element.size()).is_ok_and(|len| len <= most);
    while is_over(&chunk, CHUNK_BYTES) {
        let mut sides = chunk.iter_mut();
        let side = if in_slabs { sides.find(|side| **side > 1) } else { sides.rev().max() };
        side.into_iter().for_each(|side| *side = side.div_ceil(2));
    }
    // An array that starts small may well grow large.
    while is_resizable && !is_over(&chunk, 2048) {
        chunk[array.joined_axis.unwrap_or(0)] *= 2;
    }
    chunk
}

/// An array has chunks unless its options say not: openPMD-api cannot give a contiguous one its dataset again.
fn specification(array: &Array, comes_whole: bool) -> Result<DatasetSpec> {
    let mut spec = DatasetSpec::new(types::to_file(array.element), Dataspace::fixed(&array.shape));
    let options = array.options.as_deref();
    let is_resizable = array.is_resizable();
    if array.shape.is_empty() || (array.shape.contains(&0) && !is_resizable) {
        return Ok(spec);
    }
    if is_resizable {
        spec.space.max_shape.fill(UNLIMITED);
    }
    spec.filters = options.and_then(|options| options.filters.clone()).unwrap_or_default();
    let needs_chunks = is_resizable || !spec.filters.is_empty();
    spec.layout = match options.and_then(|options| options.chunks.as_ref()) {
        Some(Chunks::Shape(chunk)) => {
            ensure!(
                chunk.len() == array.shape.len(),
                Misuse,
                "the chunks {chunk:?} and the dataset differ in rank"
            );
            Layout::Chunked(
                chunk.iter().zip(&spec.space.max_shape).map(|(&side, &most)| side.min(most)).collect(),
            )
        }
        Some(Chunks::None) if !needs_chunks => Layout::Contiguous,
        _ => Layout::Chunked(chunk_shape(array, is_resizable, comes_whole && !needs_chunks)),
    };
    Ok(spec)
}

fn create(
    file: &File,
    entry: &mut Entry,
    borrowed: Option<Chunk<'_>>,
    presets: &mut Presets,
) -> Result<Object> {
    let preset = presets.of(file, entry)?;
    let (is_bare, first_attributes) = (preset.is_none(), preset.unwrap_or_default());
    let object = if let Some(array) = entry.stored_array() {
        let first = array.pending.first().map(|pending| pending.chunk()).or(borrowed);
        let spec = specification(array, first.is_some_and(|chunk| *chunk.count == *array.shape))?;
        array.storage = Storage::Hdf5 { is_resizable: array.is_resizable() };
        Object::clone(&*file.create_dataset_having(&spec, first_attributes)?)
    } else {
        Object::clone(&*file.create_group_having(first_attributes)?)
    };
    if is_bare {
        attributes(&object, entry, true)?;
    }
    Ok(object)
}

/// Links a new object in place of any that has its name.
fn link(parent: &Group, path: &[u8], object: &Object) -> Result<()> {
    if let Some((first, rest)) = path.split_once_str("/") {
        if parent.link(first)?.is_none() {
            parent.insert(first, &*parent.file().create_group(false)?)?;
        }
        return link(&parent.get(first)?.into_group()?, rest, object);
    }
    match parent.insert(path, object) {
        Err(error) if error.kind() == ErrorKind::Exists => {
            parent.remove(path).and_then(|()| parent.insert(path, object))
        }
        inserted => inserted,
    }
}

fn elements(dataset: &Dataset, array: &mut Array, borrowed: Option<Chunk<'_>>, is_new: bool) -> Result<()> {
    if !is_new && dataset.shape()? != array.shape {
        dataset.resize(&array.shape)?;
    }
    // Another library may have chosen another byte order.
    let converter =
        (!is_new).then(|| types::converter_to(array.element, &*dataset.datatype()?)).transpose()?;
    for chunk in array.pending.iter().map(|pending| pending.chunk()).chain(borrowed) {
        let selection = Selection::block(chunk.start, chunk.count);
        match converter.as_ref().filter(|converter| !converter.is_identity()) {
            Some(converter) => {
                dataset.write(&selection, &converter.convert(&chunk.bytes.to_vec().into())?)?
            }
            None => dataset.write_from(&selection, chunk.bytes)?,
        }
    }
    array.pending.clear();
    Ok(())
}

/// Writes the changes in and below one entry, which `parent` has or is to have as `name`.
pub fn entry(
    parent: &Group,
    name: &[u8],
    tree: &mut Tree,
    id: Id,
    borrowed: Borrowed<'_>,
    presets: &mut Presets,
) -> Result<()> {
    let (own, is_new) = (borrowed.filter(|chunk| chunk.0 == id).map(|chunk| chunk.1), !tree[id].is_written);
    let this = &mut tree[id];
    let object = if is_new { create(parent.file(), this, own, presets)? } else { parent.get(name)? };
    if is_new {
        link(parent, name, &object)?;
        this.is_written = true;
    } else {
        attributes(&object, this, false)?;
    }
    this.removed_attributes.clear();
    if let Some(array) = this.stored_array() {
        elements(&object.into_dataset()?, array, own, is_new)?;
    } else {
        let group = object.into_group()?;
        while let Some(name) = this.removed_children.pop() {
            group.remove(&name)?;
        }
        for child in this.children.clone() {
            if tree[child].is_changed && is_wanted(&tree[child]) {
                let name = smallvec::SmallVec::<[u8; 32]>::from_slice(&tree[child].name);
                entry(&group, &name, tree, child, borrowed, presets)
                    .map_err(|error| tree.blame(child, error))?;
            }
        }
    }
    tree[id].mark_stored();
    Ok(())
}

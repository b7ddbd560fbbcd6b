//! HDF5 files, and the commit log at their end.

use std::collections::HashSet;
use std::sync::Arc;

use bstr::ByteSlice;
use esker_array::{Class, Datatype, Elements};
use esker_error::Result;
use esker_hdf5::{Dataset, DatasetSpec, Dataspace, File, Group, Layout, Object, Options, Order};
use esker_store::{Access, Memory, Store};

use crate::series::series;
use crate::versions::versions;
use crate::{Errors, corner};

/// Enough to reach every kind of structure.
const MOST_OBJECTS: usize = 60;

pub fn hdf5(input: &[u8]) -> bool {
    let (store, mut errors) = (Arc::new(Memory::new(input.to_vec())), Errors::default());
    visit(&store, Access::Read, &mut errors);
    visit(&store, Access::Edit, &mut errors);
    if input.contains_str("openPMD") {
        series("s.h5", [("s.h5".into(), input)], &mut errors);
    }
    errors.0
}

/// Reads through the log, replays it, and reads what that left.
pub fn log(input: &[u8]) -> bool {
    // A log with checkpoints lies among a megabyte of zeros, which would take most of the mutations.
    let parts: Vec<_> = bstr::ByteSlice::splitn_str(input, 32, "\nzeros\n").collect();
    let (store, mut errors) = (Arc::new(Memory::new(parts.join(&[0; 64 << 10][..]))), Errors::default());
    visit(&store, Access::Read, &mut errors);
    errors.note(esker_hdf5::repair(store.clone()));
    visit(&store, Access::Read, &mut errors);
    errors.0
}

fn visit(store: &Arc<Memory>, access: Access, errors: &mut Errors) {
    let store: Arc<dyn Store> = store.clone();
    if access == Access::Read {
        let checked = esker_hdf5::check(store.clone(), &mut |_, _| {
            errors.0 = true;
            Ok(())
        });
        errors.note(checked);
    }
    let options = Options { confine: true, ..Options::default() };
    let Some(file) = errors.note(File::from_store(store, access, &options)) else { return };
    errors.note(versions(&file));
    let (mut waiting, mut seen) = (vec![Object::clone(&file.root())], HashSet::new());
    while let Some(object) = waiting.pop().filter(|_| seen.len() < MOST_OBJECTS) {
        if !seen.insert(object.address()) {
            continue;
        }
        errors.note(attributes(&object));
        if let Ok(group) = object.clone().into_group() {
            let links = errors.note(group.links(Order::Creation)).unwrap_or_default();
            waiting.extend(
                links.iter().take(MOST_OBJECTS).filter_map(|link| errors.note(group.get(&link.name))),
            );
            if let Some(link) = links.first().filter(|_| file.is_writable()) {
                errors.note(edit_group(&group, &link.name));
            }
        } else if let Ok(dataset) = object.into_dataset() {
            errors.note(transfer(&dataset));
        }
    }
    drop(waiting);
    errors.note(file.close());
}

fn attributes(object: &Object) -> Result<()> {
    let found = object.attributes(Order::Creation)?;
    for attribute in &found {
        object.attribute(&attribute.name)?;
        references(object.file(), &attribute.datatype, &object.attribute_values(attribute)?)?;
    }
    if object.file().is_writable() {
        let text = Elements::from_strings(["new"]);
        object.set_attribute(b"new", &Datatype::string(true).into(), &Dataspace::scalar(), &text)?;
        found.first().map(|first| object.delete_attribute(&first.name)).transpose()?;
    }
    Ok(())
}

fn references(file: &File, datatype: &Datatype, values: &Elements) -> Result<()> {
    let Class::Reference(kind) = datatype.class else { return Ok(()) };
    values.bytes.chunks(datatype.size).take(4).try_for_each(|element| {
        file.decode_reference(kind, element)?
            .map(|reference| file.dereference(&reference))
            .transpose()
            .map(drop)
    })
}

fn edit_group(group: &Group, name: &[u8]) -> Result<()> {
    let spec = DatasetSpec::new(Datatype::I32, Dataspace::scalar());
    group.insert(b"new", &*group.file().create_dataset(&spec)?)?;
    group.remove(name)
}

fn transfer(dataset: &Dataset) -> Result<()> {
    let (datatype, mut space, layout) = (dataset.datatype()?, dataset.space()?, dataset.layout()?);
    dataset.fill()?;
    dataset.stored_size()?;
    let Some(selection) = corner(&space.shape, datatype.size) else { return Ok(()) };
    let values = dataset.read(&selection)?;
    references(dataset.file(), &datatype, &values)?;
    // A first write makes room for a whole chunk or a whole contiguous array, which may rightly be vast.
    let unit = if let Layout::Chunked(chunk) = &layout { chunk } else { &space.shape };
    if !dataset.file().is_writable() || esker_array::byte_len(unit, datatype.size)? > 1 << 22 {
        return Ok(());
    }
    dataset.write(&selection, &values)?;
    if let (Layout::Chunked(_), Some(len)) = (&layout, space.shape.first_mut()) {
        *len /= 2;
        dataset.resize(&space.shape)?;
    }
    Ok(())
}

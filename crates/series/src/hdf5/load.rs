//! Reading groups and datasets into a tree.

use esker_array::Selection;
use esker_error::{ErrorKind, Result, ensure};
use esker_hdf5::{Dataset, Kind, Object, Order, UNLIMITED};

use super::types;
use crate::Type;
use crate::tree::{Array, Entry, Id, MOST_LEVELS, Storage, Tree};

pub fn attributes(object: &Object, entry: &mut Entry) -> Result<()> {
    entry.is_written = true;
    for attribute in object.attributes(Order::Name)? {
        let named = |error: esker_error::Error| error.context(format_args!("attribute {}", attribute.name));
        entry.load(&attribute.name, types::decode(object, &attribute).map_err(named));
    }
    Ok(())
}

/// Reads an object and all that it holds. What is wrong with one member spoils only that member.
pub fn object(object: Object, tree: &mut Tree, id: Id, above: &mut Vec<u64>) -> Result<()> {
    attributes(&object, &mut tree[id])?;
    if object.kind()? == Kind::Dataset {
        let dataset = object.into_dataset()?;
        let (element, space) = (types::from_file(&*dataset.datatype()?)?, dataset.space()?);
        ensure!(element != Type::String, Unsupported, "openPMD has no datasets of strings");
        let storage = Storage::Hdf5 { is_resizable: space.max_shape.contains(&UNLIMITED) };
        let shape = if space.null { [0].into_iter().collect() } else { space.shape };
        tree[id].array = Some(Array::new(element, shape, storage));
        return Ok(());
    }
    let group = object.into_group()?;
    ensure!(!above.contains(&group.address()), Unsupported, "the group holds itself");
    ensure!(above.len() < MOST_LEVELS, Unsupported, "groups are nested more than {MOST_LEVELS} deep");
    let depth = above.len();
    for link in group.links(Order::Name)? {
        let child = tree.child_or_new(id, &link.name)?;
        above.truncate(depth);
        above.push(group.address());
        match group.follow(&link).and_then(|member| self::object(member, tree, child, above)) {
            Err(error)
                if matches!(error.kind(), ErrorKind::Io | ErrorKind::Interrupted) || tree.is_full() =>
            {
                return Err(error);
            }
            loaded => tree[child].fault = loaded.err(),
        }
    }
    Ok(())
}

pub fn read(dataset: &Dataset, element: Type, selection: &Selection, out: &mut [u8]) -> Result<()> {
    let converter = types::converter(&*dataset.datatype()?, element)?;
    if converter.is_identity() {
        return dataset.read_into(selection, out);
    }
    converter.convert_into(&dataset.read(selection)?.bytes, out)
}

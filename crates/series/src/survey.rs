//! Holding an iteration against the standard.

use bstr::{BString, ByteSlice};
use esker_error::Result;

use crate::standard::{set_component_defaults, set_defaults};
use crate::tree::Entry;
use crate::{Node, Role};

/// The paths of the attributes that the standard requires and an iteration lacks. A part that cannot be read is an
/// error.
pub fn missing_attributes(iteration: &Node) -> Result<Vec<BString>> {
    iteration.view(|tree| {
        let mut missing = Vec::new();
        for id in tree.ids().filter(|&id| tree[id].role != Role::Other) {
            let entry = &tree[id];
            entry
                .fault
                .clone()
                .map_or(Ok(()), |fault| Err(fault.context(tree.numbered_path(id).as_bstr())))?;
            let mut model = Entry { role: entry.role, ..Entry::default() };
            // The counts of a patch have no unit.
            if !(entry.role == Role::PatchRecord && entry.array.is_some()) {
                set_defaults(&mut model);
                entry.array.iter().for_each(|_| set_component_defaults(&mut model));
            }
            let absent = model.attributes.iter().filter(|required| entry.attribute(&required.name).is_none());
            missing.extend(
                absent.map(|required| [&tree.numbered_path(id)[..], b"/", &required.name].concat().into()),
            );
        }
        Ok(missing)
    })
}

//! openPMD, over a BP5 dataset or an HDF5 file. A series has a path, so its files are written out first.

use esker_array::byte_len;
use esker_error::Result;
use esker_series::{Access, Node, Options, Role, Series};

use crate::{Errors, corner};

/// Enough to reach every role.
const MOST_NODES: usize = 40;

/// Reads the series called `name`, which consists of `files`, at random and in order, and then adds to it.
pub fn series<'a>(name: &str, files: impl IntoIterator<Item = (String, &'a [u8])>, errors: &mut Errors) {
    let folder = tempfile::tempdir().expect("there is a folder for temporary files");
    for (name, bytes) in files {
        let path = folder.path().join(name);
        let parent = path.parent().map_or(Ok(()), std::fs::create_dir_all);
        parent.and_then(|()| std::fs::write(path, bytes)).expect("a temporary file can be written");
    }
    let open = |access| Series::open(folder.path().join(name), access, Options::default());
    let Some(series) = errors.note(open(Access::ReadOnly)) else { return };
    errors.note(attributes(&series.root()));
    let indices = series.with_indices(|indices| indices.iter().take(4).collect::<Vec<_>>());
    for index in errors.note(indices).unwrap_or_default() {
        errors.note(series.iteration(index).and_then(|it| iteration(&it)));
    }
    errors.note(series.close());
    errors.note(
        open(Access::ReadLinear).and_then(|series| {
            (0..4).try_for_each(|_| series.next(Some(std::time::Duration::ZERO)).map(drop))
        }),
    );
    // A sound series may refuse this, as when it has the iteration already.
    let _ = open(Access::Append).and_then(|series| series.iteration(99)?.close().and(series.close()));
}

fn iteration(top: &Node) -> Result<()> {
    esker_series::missing_attributes(top)?;
    let mut waiting = vec![top.part(Role::Meshes)?, top.part(Role::Particles)?];
    for _ in 0..MOST_NODES {
        let Some(node) = waiting.pop() else { break };
        attributes(&node)?;
        for name in node.names()? {
            waiting.push(node.member(&name)?);
        }
        if node.role()? == Role::Species {
            waiting.push(node.part(Role::Patches)?);
        }
        let Some(found) = node.describe()? else { continue };
        // A few sound bytes can decode to a block of any size.
        let size = found.element.size();
        let is_small = node.blocks()?.iter().all(|block| crate::is_small(&block.count, size));
        if let Some(part) = corner(&found.shape, size).filter(|_| is_small) {
            node.read(&part, &mut vec![0; byte_len(&part.shape(), size)?])?;
        }
    }
    Ok(())
}

fn attributes(node: &Node) -> Result<()> {
    node.attribute_names()?.iter().try_for_each(|name| node.attribute(name).map(drop))
}

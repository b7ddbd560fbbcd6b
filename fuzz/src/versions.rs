//! versioned-hdf5's layout, in an HDF5 file.

use esker_error::Result;
use esker_hdf5::File;
use esker_versions::{History, Member, Stage};

use crate::{corner, is_small};

/// Lists the versions. If the file can be changed, it also adds one and deletes one.
pub fn versions(file: &File) -> Result<()> {
    let Some(history) = History::open(&file.root(), b"/")? else { return Ok(()) };
    let versions = history.list()?;
    if !file.is_writable() {
        history.bytes_added(&versions)?;
        return history.before_current(1).map(drop);
    }
    let mut stage = Stage::new(&history, b"new", None)?;
    for name in stage.names(b"") {
        if !matches!(stage.member(&name), Some(Member::Dataset)) {
            continue;
        }
        let draft = stage.dataset(&name)?;
        let (mut shape, size) = (draft.shape().to_vec(), draft.template().datatype.size);
        // Staging holds whole chunks, and commits a mapping for each.
        let is_small = is_small(&shape, size) && is_small(&draft.template().chunk, size);
        let Some(part) = corner(&shape, size).filter(|_| is_small) else { return Ok(()) };
        let values = draft.read(&part)?;
        stage.write(&name, &part, &values.bytes, &values.heap)?;
        shape.iter_mut().for_each(|len| *len -= *len / 3);
        stage.resize(&name, &shape)?;
    }
    stage.finish("2030-01-01 00:00:00.000000+0000", true)?;
    versions.first().map_or(Ok(()), |oldest| history.delete(std::slice::from_ref(&oldest.name)))
}

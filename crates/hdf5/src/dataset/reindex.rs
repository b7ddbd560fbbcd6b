//! Giving a dataset a new chunk index. The chunks stay where they are.

use esker_array::Dims;
use esker_error::{Result, ensure};

use super::description::Description;
use super::staged::Staged;
use super::{Writing, read};
use crate::format::layout::{Chunking, IndexKind, Storage};
use crate::pager::{Walk, unless_damaged};
use crate::structures::index::Grid;

/// Makes an index anew if it cannot take changes: one that leaves unsaid which chunks at the edge skip the filters, or
/// an implicit one that has no space.
pub fn make_editable(to: &mut Writing<'_>, description: &mut Description) -> Result<()> {
    if description.grid()?.is_editable() {
        return Ok(());
    }
    reindex(to, description, &|chunk| Some(Dims::from_slice(chunk)))
}

/// Starts a new index of the same kind, in which each chunk has the place that `place` gives. One with no place is deleted.
pub fn reindex(
    to: &mut Writing<'_>,
    description: &mut Description,
    place: &dyn Fn(&[u64]) -> Option<Dims>,
) -> Result<()> {
    ensure!(description.staged.is_empty(), Misuse, "the dataset is being written");
    let is_one_block = description.has_implicit_index() && to.pager.journal.writer()?.page().is_some();
    ensure!(
        !is_one_block,
        Unsupported,
        "in a paged file, chunks with an implicit index cannot be rearranged"
    );
    let (mut walk, mut records, mut deleted) = (Walk::default(), Vec::new(), Vec::new());
    let inside = |chunk: &Dims| !description.extent_of(chunk, &description.space.shape).contains(&0);
    for (chunk, record) in
        description.records(to.pager, &mut walk)?.into_iter().filter(|(chunk, _)| inside(chunk))
    {
        match place(&chunk).filter(inside) {
            Some(chunk) => records.push((chunk, record)),
            None => deleted.push((chunk, record)),
        }
    }
    let Grid { chunking, .. } = description.grid()?;
    let mut chunking = Chunking { raw_edges: false, address: None, ..chunking.clone() };
    if chunking.index == IndexKind::Implicit {
        chunking.index = description.grid()?.best_index(to.pager);
    }
    chunking.element_size = description.datatype.size as u64;
    let grid = Grid { chunking: &chunking, ..description.grid()? };
    for (chunk, record) in &records {
        grid.check_capacity(chunk)?;
        grid.check_size(to.pager.sizes, record.size)?;
    }
    for (chunk, record) in deleted {
        if description.has_slots {
            let stored = unless_damaged(read::load_chunk(to.pager, description, &chunk, record))?;
            description.release_objects(to, &stored.unwrap_or_default())?;
        }
        to.pager.free_values(record.extent())?;
    }
    walk.free(to.pager)?;
    to.held.items += records.len();
    description.staged = records.into_iter().map(|(chunk, record)| (chunk, Staged::Stored(record))).collect();
    (description.storage, description.storage_changed) = (Storage::Chunked(chunking), true);
    description.recent = Default::default();
    Ok(())
}

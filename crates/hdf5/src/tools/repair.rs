//! Finishing what a dead writer left, ours or a stock one.

use std::sync::Arc;

use esker_error::Result;
use esker_store::Store;

use crate::journal::{Volume, Writer};

/// What [`repair`] did.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Repair {
    /// It cleared the status flags that a stock writer left.
    pub cleared_flags: bool,
    /// It moved the end that the superblock records, which a stock writer had left short of the file's.
    pub moved_end: bool,
    /// It applied the last commit's patches.
    pub replayed: bool,
    pub removed_log: bool,
    /// The commit log stays, because a reader still needs it.
    pub kept_log: bool,
}

/// Finishes what a dead writer left in a store that is open for editing.
pub fn repair(store: Arc<dyn Store>) -> Result<Repair> {
    let run = || {
        let (volume, mut superblock, size) = Volume::open(store.clone(), false)?;
        let cleared_flags = superblock.has_stock_writer();
        let had_log = size > superblock.end && volume.ends_in_trailer(size)?;
        let moved_end = !had_log && size > superblock.end;
        if cleared_flags || moved_end {
            volume.accept_stock_changes(size)?;
            // The dead writer may have used space beyond the end that it last recorded, or not all before it.
            superblock.end = if moved_end { size } else { superblock.end };
            if !had_log && let Ok(Some(page)) = volume.page_size(&superblock) {
                superblock.end = superblock.end.next_multiple_of(page);
            }
            volume.set_size(superblock.end.max(size))?;
            volume.write(0, superblock.encode(volume.base))?;
        }
        let size = volume.size()?;
        let (mut writer, replayed) = Writer::open(volume.clone(), superblock, size, true)?;
        writer.close()?;
        store.sync()?;
        let kept_log = had_log && volume.ends_in_trailer(volume.size()?)?;
        Ok(Repair { cleared_flags, moved_end, replayed, removed_log: had_log && !kept_log, kept_log })
    };
    run().map_err(|error: esker_error::Error| error.in_file(store.name()))
}

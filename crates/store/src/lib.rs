//! Internal to Esker: positional byte I/O and locks. Every call that differs between systems is in [`platform`].

mod claim;
mod company;
pub mod confinement;
mod decoded;
mod disk;
pub mod faults;
mod folders;
mod guest;
pub mod heritage;
mod lease;
mod loaded;
mod location;
mod locks;
mod memory;
mod mount;
mod origin;
pub mod platform;
mod process;
mod remote;
pub mod sync;
mod transaction;
mod window;
mod writeback;
mod writers;

use std::ops::Range;
use std::path::Path;

use esker_error::{Result, ensure, error};

pub use claim::{Claim, Presence};
pub use decoded::DecodedChunks;
pub use disk::{Access, Disk, SYNC_INTERVAL};
pub use folders::{sync_file_system, sync_path};
pub use guest::{Guest, SHARED_PAGE, Sighting};
pub use lease::Lease;
pub use loaded::{Loaded, load};
pub use location::{child, is_url, open, parent, shown};
pub use locks::{Locking, Locks};
pub use memory::Memory;
pub use origin::Origin;
pub use platform::{check_close, exchange};
pub use process::{hold_forks, learn_cores, process_id};
pub use remote::network::{Upload, upload_to};
pub use transaction::{Ending, Gate, Share, Transaction, Transactional};
pub use window::{GAP, Held, WINDOW, Window, read_slabs};
pub use writers::{FileState, Terms, commit_for_reader, identity, open_writer, writer_of};

fn ensure_whole(whole: bool, end: u64) -> Result<()> {
    ensure!(whole, Damaged, "the file is truncated: it ends before byte {end}");
    Ok(())
}

/// Bytes that can be read and written at any offset, from any thread.
pub trait Store: Send + Sync {
    /// What to call the store in messages.
    fn name(&self) -> String;

    /// The path that other files are named relative to, if there is one.
    fn path(&self) -> Option<&Path> {
        None
    }

    /// The URL of a remote store. It may hold secrets, so messages use [`Store::name`].
    fn url(&self) -> Option<&Path> {
        None
    }

    /// Whether each read that was not announced through [`Store::hold`] may cost a round trip.
    fn is_remote(&self) -> bool {
        self.url().is_some()
    }

    fn size(&self) -> Result<u64>;

    /// Tells processes on different machines whether they opened the same bytes.
    fn version(&self) -> Result<String> {
        Ok(self.size()?.to_string())
    }

    /// Fills `buffer`, or as much of it as lies before the end, and says how much that was.
    fn read_up_to(&self, offset: u64, buffer: &mut [u8]) -> Result<usize>;

    /// Fills `buffer`. Bytes past the end are an error, never zeros.
    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> Result<()> {
        let (got, wanted) = (self.read_up_to(offset, buffer)?, buffer.len());
        ensure_whole(got == wanted, offset.saturating_add(wanted as u64))
    }

    /// Announces reads of `ranges`, at most a [`Window`] of them. A remote store fetches them together.
    fn hold(&self, _ranges: &[Range<u64>]) -> Result<Held> {
        Ok(None)
    }

    /// Whether a remote store fetches many small ranges by one request. Finding that out may take one.
    fn gathers(&self) -> Result<bool> {
        Ok(false)
    }

    /// Announces small reads at `offsets`. A remote store fetches into its cache as many as that has room for.
    fn expect(&self, _offsets: &[u64]) -> Result<()> {
        Ok(())
    }

    /// Announces that the file's metadata lies before `end`. A remote store fetches it by one request.
    fn expect_front(&self, _end: u64) -> Result<()> {
        Ok(())
    }

    /// The bytes of each range. Bytes past the end are an error.
    fn read_many(&self, ranges: &[Range<u64>]) -> Result<Vec<Vec<u8>>> {
        let end = ranges.iter().map(|range| range.end).max().unwrap_or(0);
        ensure_whole(end <= self.size()?, end)?;
        let mut all = Vec::with_capacity(ranges.len());
        window::in_windows(self, ranges.iter().map(|range| (range.clone(), range)), |batch| {
            batch.into_iter().try_for_each(|range| {
                let mut bytes = esker_array::zeroed(range.end.saturating_sub(range.start) as usize)?;
                self.read_at(range.start, &mut bytes).map(|()| all.push(bytes))
            })
        })?;
        Ok(all)
    }

    /// Writes all of `bytes`. A gap before `offset` becomes zeros.
    fn write_at(&self, _offset: u64, _bytes: &[u8]) -> Result<()> {
        Err(error!(ReadOnly, "this store cannot be written"))
    }

    /// Announces one large write, for which a file system can then find room at once. The size stays as it is.
    fn reserve(&self, _range: Range<u64>) {}

    fn set_size(&self, _size: u64) -> Result<()> {
        Err(error!(ReadOnly, "this store cannot be written"))
    }

    /// Returns once everything written would survive a loss of power.
    fn sync(&self) -> Result<()> {
        Ok(())
    }

    /// Sends this machine's writes on their way and forgets what it has cached of `range`, which another writes.
    fn uncache(&self, _range: Range<u64>) -> Result<()> {
        Ok(())
    }

    /// Returns once a new file's name would survive a loss of power.
    fn sync_name(&self) -> Result<()> {
        Ok(())
    }

    /// Says, at a commit, that a sync will come within seconds. A store may start on it.
    fn expect_sync(&self) {}

    /// Whether a loss of power can leave a mixture of what was written since the last sync.
    fn outlives_power(&self) -> bool {
        false
    }

    /// Whether a writer that commits now must sync, so as to risk only its last few seconds.
    fn is_sync_due(&self) -> bool {
        false
    }

    /// Reports what closing would. A network file system tells of a full quota only then.
    fn check_close(&self) -> Result<()> {
        Ok(())
    }

    /// This writer's mark, the same at each call, to put in the file. A folder has one too. `None` if no other
    /// handle can reach the bytes.
    fn claim(&self) -> Option<Claim> {
        None
    }

    /// Whether it is a new file that no reader can open until it is closed and given its name.
    fn is_draft(&self) -> bool {
        false
    }

    /// Whether the writer that left `claim` in this file still has it open. This handle's own is alive.
    fn judge(&self, _claim: &Claim) -> Result<Presence> {
        Ok(Presence::Gone)
    }

    /// `None` for what is not a file.
    fn origin(&self) -> Option<Origin> {
        None
    }

    /// Whether anyone has written to the file within about a minute.
    fn is_recently_written(&self) -> Result<bool> {
        Ok(false)
    }

    /// Gives up this handle's locks and its claim, before it is closed. It must write no more.
    fn let_go(&self) {}

    /// Whether this handle may have changed the store.
    fn has_written(&self) -> bool {
        true
    }

    /// Whether the store is read from a copy that its bytes no longer match.
    fn is_stale(&self) -> bool {
        false
    }

    /// How this handle and others on the same bytes know of each other. `None` if no other can write.
    fn locks(&self) -> Option<&dyn Locks> {
        None
    }
}

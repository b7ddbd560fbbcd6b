//! Reading past a structure: a little, where the stock library has put the rest of the same object, and more once a
//! caller is seen to go through many that lie together.

use esker_error::Result;
use parking_lot::Mutex;

use crate::format::Extent;
use crate::journal::Journal;

/// An object's header, and the headers and first leaf of its dense attributes, fit in this.
const LEN: u64 = 4096;
/// After so many reads in a row, each near the last, every further one is twice as long, up to `LONGEST`.
const STREAK: u32 = 3;
const LONGEST: u64 = 32 << 10;
/// Headers, their continuations, heap blocks and index nodes may each lie together in a place of their own.
const WINDOWS: usize = 6;

/// The bytes of one read.
struct Window {
    address: u64,
    bytes: Vec<u8>,
    /// How many reads in a row led up to it.
    streak: u32,
}

/// The latest reads, with the one that was used last at the end. They are valid for one commit of a reader.
#[derive(Default)]
pub struct ReadAhead(Mutex<Vec<Window>>);

/// A writer changes the bytes, and a remote store has larger windows of its own.
fn suits(journal: &Journal) -> bool {
    matches!(journal, Journal::Reader(snapshot) if !snapshot.has_stock_writer())
        && !journal.volume().store.is_remote()
}

impl Window {
    /// As much of `extent` as the window has, if it has its start.
    fn part(&self, extent: Extent) -> Option<&[u8]> {
        let rest = self.bytes.get(usize::try_from(extent.address.checked_sub(self.address)?).ok()?..)?;
        Some(&rest[..extent.len.min(rest.len() as u64) as usize])
    }

    fn is_near(&self, extent: Extent) -> bool {
        let own = Extent::of(self.address, &self.bytes);
        extent.address <= own.end().saturating_add(LEN / 2)
            && own.address <= extent.end().saturating_add(LEN / 2)
    }
}

impl ReadAhead {
    /// The bytes of `extent`.
    pub fn read(&self, journal: &Journal, extent: Extent) -> Result<Vec<u8>> {
        if suits(journal) && extent.len <= LEN {
            journal.check(extent)?;
            let bytes = self.through_windows(journal, extent, extent.len)?;
            if bytes.len() as u64 == extent.len {
                return Ok(bytes);
            }
        }
        journal.read_vec(extent)
    }

    /// Up to `len` bytes, which is fewer only where the file ends.
    pub fn read_up_to(&self, journal: &Journal, address: u64, len: usize) -> Result<Vec<u8>> {
        if suits(journal) {
            return self.through_windows(journal, Extent::new(address, len as u64), LEN.max(len as u64));
        }
        read_up_to(journal, Extent::new(address, len as u64))
    }

    /// Finds `extent` in a window, or else reads a new one of at least `least` bytes.
    fn through_windows(&self, journal: &Journal, extent: Extent, least: u64) -> Result<Vec<u8>> {
        let mut windows = self.0.lock();
        let has_all = |window: &Window| window.part(extent).is_some_and(|it| it.len() as u64 == extent.len);
        if let Some(at) = windows.iter().rposition(has_all) {
            let bytes = windows[at].part(extent).unwrap_or_default().to_vec();
            windows[at..].rotate_left(1);
            return Ok(bytes);
        }
        let near =
            windows.iter().rev().filter(|window| window.is_near(extent)).max_by_key(|window| window.streak);
        let (streak, is_backwards) =
            near.map_or((0, false), |near| (near.streak.saturating_add(1), extent.address < near.address));
        drop(windows);
        let mut wanted = Extent::new(extent.address, least);
        if streak >= STREAK {
            // An object's parts lie in any order, so the window reaches a little the other way too.
            let len = (LEN << (1 + streak - STREAK).min(8)).min(LONGEST);
            let before = if is_backwards { len - LEN } else { LEN / 4 };
            wanted = Extent::new(extent.address.saturating_sub(before), len.max(before + extent.len));
        }
        let window = Window { address: wanted.address, bytes: read_up_to(journal, wanted)?, streak };
        let bytes = window.part(extent).unwrap_or_default().to_vec();
        let mut windows = self.0.lock();
        if windows.len() == WINDOWS {
            windows.remove(0);
        }
        windows.push(window);
        Ok(bytes)
    }
}

fn read_up_to(journal: &Journal, extent: Extent) -> Result<Vec<u8>> {
    let mut bytes = vec![0; extent.len as usize];
    let got = journal.read_up_to(extent.address, &mut bytes)?;
    bytes.truncate(got);
    Ok(bytes)
}

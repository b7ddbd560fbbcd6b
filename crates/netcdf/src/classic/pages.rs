//! A few pages of a classic file's values, for programs that move one value or one short row at a time.

use std::collections::VecDeque;
use std::ops::Range;
use std::time::Duration;

use esker_error::Result;

pub const PAGE: usize = 32 << 10;
/// The longest access that goes through a page.
pub const SMALL: usize = PAGE / 4;
/// Enough for a loop over some tens of variables.
const KEPT: usize = 32;

pub struct Page {
    start: u64,
    /// As the values read, with fill in the blanks. It is short at the end of the file.
    bytes: Vec<u8>,
    changed: Range<usize>,
}

impl Page {
    pub fn get(&self, at: usize, len: usize) -> Option<&[u8]> {
        self.bytes.get(at..at + len)
    }

    pub fn put(&mut self, at: usize, bytes: &[u8]) -> Option<()> {
        let (end, old) = (at + bytes.len(), self.changed.clone());
        self.bytes.get_mut(at..end)?.copy_from_slice(bytes);
        self.changed = if old.is_empty() { at..end } else { old.start.min(at)..old.end.max(end) };
        Some(())
    }

    fn write_back(&mut self, write: &impl Fn(u64, &[u8]) -> Result<()>) -> Result<()> {
        if !self.changed.is_empty() {
            write(self.start + self.changed.start as u64, &self.bytes[self.changed.clone()])?;
            self.changed = 0..0;
        }
        Ok(())
    }

    fn overlaps(&self, range: &Range<u64>) -> bool {
        self.start < range.end && range.start < self.start + PAGE as u64
    }
}

/// The newest come first.
#[derive(Default)]
pub struct Pages {
    held: VecDeque<Page>,
    missed: VecDeque<u64>,
    /// No page is older than this change to the file.
    since: Option<Duration>,
}

impl Pages {
    /// The page that begins at `start`. It is loaded at its second use, so that scattered accesses stay small.
    #[inline]
    pub fn get(
        &mut self,
        start: u64,
        load: impl FnOnce() -> Result<Vec<u8>>,
        write: impl Fn(u64, &[u8]) -> Result<()>,
    ) -> Result<Option<&mut Page>> {
        if let Some(at) = self.held.iter().position(|page| page.start == start) {
            return Ok(self.held.get_mut(at));
        }
        let Some(at) = self.missed.iter().position(|&missed| missed == start) else {
            self.missed.truncate(KEPT - 1);
            self.missed.push_front(start);
            return Ok(None);
        };
        self.missed.remove(at);
        self.held.iter_mut().skip(KEPT - 1).try_for_each(|page| page.write_back(&write))?;
        self.held.truncate(KEPT - 1);
        self.held.push_front(Page { start, bytes: load()?, changed: 0..0 });
        Ok(self.held.front_mut())
    }

    /// Drops a reader's pages, unless the file's time of change says that they are current.
    pub fn renew(&mut self, modified: Option<Duration>) {
        if modified.is_none() || modified != self.since {
            self.held.retain(|page| !page.changed.is_empty());
            self.since = modified;
        }
    }

    /// Writes the changes in the pages that `range` touches, and drops those pages.
    pub fn release(&mut self, range: Range<u64>, write: impl Fn(u64, &[u8]) -> Result<()>) -> Result<()> {
        self.held
            .iter_mut()
            .filter(|page| page.overlaps(&range))
            .try_for_each(|page| page.write_back(&write))?;
        self.held.retain(|page| !page.overlaps(&range));
        Ok(())
    }
}

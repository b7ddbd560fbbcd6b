//! The small writes to a new file, kept so that they need not be read back.
//!
//! HDF5 keeps its metadata in memory, so programs give it files that can only be written.

use foldhash::HashMap;

const PAGE: u64 = 4096;
/// A longer write is of elements, whose whole pages are not kept.
const SMALL: usize = 256 << 10;
const MOST_PAGES: usize = 16 << 10;

/// A page that is not listed was never written. One that is `None` is known only to the file.
#[derive(Default)]
pub struct Recall {
    pages: HashMap<u64, Option<Box<[u8]>>>,
    kept: usize,
}

/// Each page that `len` bytes at `offset` touch, with their range in it and their place among themselves.
fn pieces(offset: u64, len: usize) -> impl Iterator<Item = (u64, std::ops::Range<usize>, usize)> {
    let end = offset + len as u64;
    (offset / PAGE..end.div_ceil(PAGE)).map(move |page| {
        let (from, to) = (offset.max(page * PAGE), end.min((page + 1) * PAGE));
        (page, (from - page * PAGE) as usize..(to - page * PAGE) as usize, (from - offset) as usize)
    })
}

impl Recall {
    /// Says whether it could.
    pub fn write(&mut self, offset: u64, bytes: &[u8]) -> bool {
        for (page, range, at) in pieces(offset, bytes.len()) {
            let is_whole = range.len() as u64 == PAGE;
            let old = self.pages.remove(&page);
            self.kept -= usize::from(matches!(old, Some(Some(_))));
            let mut new = match old {
                _ if is_whole && bytes.len() > SMALL => None,
                Some(old) if old.is_some() || !is_whole => old,
                _ => Some(vec![0; PAGE as usize].into()),
            };
            if let Some(new) = &mut new {
                new[range.clone()].copy_from_slice(&bytes[at..][..range.len()]);
                self.kept += 1;
            }
            self.pages.insert(page, new);
        }
        self.kept <= MOST_PAGES && self.pages.len() <= 64 * MOST_PAGES
    }

    /// Says whether it could.
    pub fn read(&self, offset: u64, buffer: &mut [u8]) -> bool {
        pieces(offset, buffer.len()).all(|(page, range, at)| {
            let into = &mut buffer[at..][..range.len()];
            match self.pages.get(&page) {
                None => into.fill(0),
                Some(Some(bytes)) => into.copy_from_slice(&bytes[range]),
                Some(None) => return false,
            }
            true
        })
    }

    pub fn truncate(&mut self, size: u64) {
        self.pages.retain(|&page, _| page * PAGE < size);
        self.kept = self.pages.values().flatten().count();
        if let Some(Some(last)) = self.pages.get_mut(&(size / PAGE)) {
            last[(size % PAGE) as usize..].fill(0);
        }
    }
}

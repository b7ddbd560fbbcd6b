//! Moving a reader to a later commit, and what a commit's record tells it.

use esker_error::Result;

use super::Engine;
use crate::format::link::{Link, Target};
use crate::journal::{Advance, Journal};
use crate::object::Metadata;
use crate::object::catalog::Catalog;

/// Set in a note of the log when elements were written. The other bits are the object's address.
const WRITTEN: u64 = 1 << 63;

/// An object that a commit changed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Touched {
    pub address: u64,
    /// It is a dataset, and some of its elements were written.
    pub written: bool,
}

impl Touched {
    pub(crate) fn of_note(note: u64) -> Self {
        Self { address: note & !WRITTEN, written: note & WRITTEN != 0 }
    }

    pub(crate) fn note(self) -> u64 {
        self.address | if self.written { WRITTEN } else { 0 }
    }
}

pub fn components(path: &[u8]) -> impl Iterator<Item = &[u8]> {
    path.split(|&byte| byte == b'/').filter(|name| !matches!(*name, b"" | b"."))
}

impl Engine {
    /// `None` if all that was read still holds.
    pub fn refresh(&mut self, stepping: bool) -> Result<Option<Advance>> {
        let Journal::Reader(snapshot) = &mut self.pager.journal else { return Ok(None) };
        let had_stock_writer = snapshot.has_stock_writer();
        let advance = snapshot.advance(stepping)?;
        if !advance.changed && !had_stock_writer {
            return Ok(None);
        }
        self.forget_all();
        self.generation += 1;
        for slot in self.slots.open() {
            // After a deletion, an address is only known to be the same object's if its path still leads there.
            if advance.deletions
                && slot.path.get().and_then(|path| self.address_of(path)) != Some(slot.address)
            {
                self.slots.retire(&slot);
            }
            slot.replace(None);
        }
        if let Journal::Reader(snapshot) = &mut self.pager.journal {
            snapshot.load()?;
        }
        Ok(Some(advance))
    }

    /// The address that hard links lead to along `path`, if they do.
    fn address_of(&self, path: &[u8]) -> Option<u64> {
        components(path).try_fold(self.pager.superblock.root, |group, name| {
            let node = Metadata::read(&self.pager, group).ok()?;
            let entry = Catalog::Links.find(&self.pager, &node, name).ok()??;
            if let Target::Hard(address) = Link::decode(&entry.bytes, self.pager.sizes).ok()?.target {
                Some(address)
            } else {
                None
            }
        })
    }
}

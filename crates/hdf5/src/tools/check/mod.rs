//! Reading all of a file, to find what is damaged.

mod dataset;
mod extension;
mod objects;

use std::collections::{BTreeSet, VecDeque};
use std::sync::Arc;

use bstr::BString;
use esker_error::{Error, ErrorKind, Result, ensure, error};
use esker_store::{Access, Store};
use foldhash::{HashMap, HashSet};

use crate::format::Extent;
use crate::format::global_heap::HeapId;
use crate::pager::Walk;
use crate::transaction::Engine;
use crate::{File, Options};

/// What [`check`] read.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Tally {
    pub objects: u64,
    pub chunks: u64,
    /// The file has a commit log: a writer has it open, or left it so.
    pub has_log: bool,
}

/// Takes an object's path, and what is wrong with it. `Unsupported` and `Limit` mean that it could not be checked.
pub type Report<'a> = dyn FnMut(&str, &Error) -> Result<()> + 'a;

/// Something that holds space in the file.
struct Owner {
    /// The group in which it was first found. Whole paths would take memory quadratic in the depth.
    parent: Option<usize>,
    name: BString,
    stored_links: u32,
    links: u32,
}

pub(crate) struct Checker<'a> {
    pub engine: &'a Engine,
    report: &'a mut Report<'a>,
    owners: Vec<Owner>,
    /// The owner that is being checked.
    current: usize,
    by_address: HashMap<u64, usize>,
    waiting: VecDeque<(u64, usize)>,
    named_types: BTreeSet<u64>,
    space: Vec<(Extent, usize)>,
    collections: HashSet<u64>,
    pub tally: Tally,
}

/// Walks every structure, verifies every checksum and decodes every chunk. It opens no other file. It fails only if
/// the store does, or holds no HDF5 file that can be opened.
pub fn check(store: Arc<dyn Store>, report: &mut Report<'_>) -> Result<Tally> {
    let file =
        File::from_store(store, Access::Read, &Options { allow_truncated: true, ..Options::default() })?;
    file.view(|engine| {
        let mut checker = Checker {
            engine,
            report: &mut |path, error| report(path, error),
            owners: Vec::new(),
            current: 0,
            by_address: HashMap::default(),
            waiting: VecDeque::new(),
            named_types: BTreeSet::new(),
            space: Vec::new(),
            collections: HashSet::default(),
            tally: Tally::default(),
        };
        checker.run().map(|()| checker.tally)
    })
}

impl Checker<'_> {
    fn run(&mut self) -> Result<()> {
        self.current = self.add_owner(None, "the list of free space".into());
        self.attempt(|this| {
            let (has_log, holes) = this.engine.pager.journal.leavings(this.engine.pager.superblock.end)?;
            this.tally.has_log = has_log;
            holes.into_iter().try_for_each(|hole| this.claim_part(hole))
        })?;
        self.current = self.add_owner(None, "the superblock".into());
        self.attempt(Self::superblock)?;
        self.attempt(Self::extension)?;
        self.reach(self.engine.pager.superblock.root, None, BString::default());
        self.objects()?;
        // A type that is in use needs no link.
        for address in std::mem::take(&mut self.named_types) {
            self.reach(address, None, format!("the type at address {address}").into());
        }
        self.objects()?;
        self.link_counts()?;
        self.overlaps()
    }

    fn objects(&mut self) -> Result<()> {
        while let Some((address, owner)) = self.waiting.pop_front() {
            esker_array::parallel::check_interrupt()?;
            self.current = owner;
            self.tally.objects += 1;
            self.attempt(|this| this.object(address))?;
        }
        Ok(())
    }

    fn add_owner(&mut self, parent: Option<usize>, name: BString) -> usize {
        self.owners.push(Owner { parent, name, stored_links: u32::MAX, links: 0 });
        self.owners.len() - 1
    }

    /// Queues the object at `address`, unless it has been reached before.
    fn reach(&mut self, address: u64, parent: Option<usize>, name: BString) -> usize {
        if let Some(&owner) = self.by_address.get(&address) {
            return owner;
        }
        let owner = self.add_owner(parent, name);
        self.by_address.insert(address, owner);
        self.waiting.push_back((address, owner));
        owner
    }

    fn path(&self, owner: usize) -> String {
        let line = std::iter::successors(Some(owner), |&owner| self.owners[owner].parent);
        let mut names: Vec<_> = line.map(|owner| self.owners[owner].name.to_string()).collect();
        names.reverse();
        Some(names.join("/")).filter(|path| !path.is_empty()).unwrap_or_else(|| "/".into())
    }

    /// Reports an error that is the file's fault, and passes on any other.
    pub fn note(&mut self, error: Error) -> Result<()> {
        if matches!(error.kind(), ErrorKind::Io | ErrorKind::Expired | ErrorKind::Interrupted) {
            return Err(error);
        }
        let path = self.path(self.current);
        (self.report)(&path, &error)
    }

    /// Runs one part of the check, so that damage in it does not hide damage in the next.
    pub fn attempt(&mut self, part: impl FnOnce(&mut Self) -> Result<()>) -> Result<()> {
        part(self).or_else(|error| self.note(error))
    }

    /// Records that the current owner holds a block, which in a paged file must lie inside a page or begin one.
    pub fn claim(&mut self, block: Extent) -> Result<()> {
        self.claim_part(block)?;
        let Extent { address, len } = block;
        let is_misplaced = |page: u64| !address.is_multiple_of(page) && address % page + len > page;
        ensure!(
            !self.engine.space.page().is_some_and(is_misplaced),
            Damaged,
            "the file is paged, but {len} bytes at address {address} cross the end of a page, which can mislead a page \
             buffer; `esker repack` mends that"
        );
        Ok(())
    }

    /// Records that the current owner holds `extent`, which must lie inside the file.
    pub fn claim_part(&mut self, extent: Extent) -> Result<()> {
        self.engine.pager.journal.check(extent)?;
        let recorded = &self.engine.pager.superblock;
        ensure!(
            extent.end() <= recorded.end || self.tally.has_log || recorded.has_stock_writer(),
            Damaged,
            "address {} lies past the end that the superblock records; if a writer died, run `esker repair`",
            extent.address
        );
        if extent.len > 0 {
            if self.space.len() == self.space.capacity() {
                self.merge_space();
                self.space.reserve_exact(self.space.len().max(1024));
            }
            self.space.push((extent, self.current));
        }
        Ok(())
    }

    /// Sorts the claims, and joins the neighbours that have one owner, as most of a dataset's chunks do.
    fn merge_space(&mut self) {
        self.space.sort_unstable_by_key(|&(extent, owner)| (extent.address, owner));
        self.space.dedup_by(|(next, owner), (run, holder)| {
            let joins = owner == holder && run.end() == next.address;
            run.len += if joins { next.len } else { 0 };
            joins
        });
    }

    pub fn claim_all(&mut self, walk: Walk) -> Result<()> {
        walk.blocks.into_iter().try_for_each(|extent| self.claim(extent))
    }

    /// Claims the collections that hold `ids`. Objects share them, so the first to use one stands for all.
    pub fn claim_collections(&mut self, ids: impl IntoIterator<Item = HeapId>) -> Result<()> {
        for HeapId { collection, .. } in ids {
            if self.collections.insert(collection) {
                self.claim(Extent::new(
                    collection,
                    self.engine.heap.collection(&self.engine.pager, collection)?.len as u64,
                ))?;
            }
        }
        Ok(())
    }

    /// A count that is too low would let a library free an object that is still in use. One too high only leaks.
    fn link_counts(&mut self) -> Result<()> {
        for owner in 0..self.owners.len() {
            let Owner { stored_links, links, .. } = self.owners[owner];
            if stored_links < links {
                self.current = owner;
                self.note(error!(Damaged, "its header counts {stored_links} links, but {links} lead to it"))?;
            }
        }
        Ok(())
    }

    fn overlaps(&mut self) -> Result<()> {
        self.merge_space();
        let space = std::mem::take(&mut self.space);
        let (mut end, mut holder, mut told) = (0, 0, HashSet::default());
        for (extent, owner) in space {
            for (one, other) in [(owner, holder), (holder, owner)] {
                if extent.address < end && told.insert(one) {
                    let (address, other) = (extent.address, self.path(other));
                    self.current = one;
                    self.note(error!(Damaged, "its bytes at address {address} also belong to {other}"))?;
                }
            }
            if extent.end() > end {
                (end, holder) = (extent.end(), owner);
            }
        }
        Ok(())
    }
}

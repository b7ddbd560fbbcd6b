//! Which space is free, and where new things go.

mod pages;

use std::collections::BTreeSet;

pub use pages::Content;
use pages::Pages;

use super::extents::Extents;
use super::volume::PAGE;
use crate::format::Extent;

/// The most bytes that a reader sees change at once, if they start at a multiple of it.
pub const WORD: u64 = 8;
/// More than an arena takes from the end beyond what it is asked for.
const SLACK: u64 = 68 * PAGE;

/// A margin is a sixteenth of the file, and comes once as much has been replaced. A smaller file gets none.
const LEAST_WITH_MARGIN: u64 = 256 << 10;
/// A larger hole is left for a replacement to move back to, while the margin has room.
const SMALL_HOLE: u64 = 16 * PAGE;

/// Structures that commits patch together lie together, so that their patches merge into few writes.
#[derive(Clone, Copy)]
pub enum Arena {
    ObjectHeaders,
    IndexHeaders,
    IndexRoots,
    IndexBlocks,
    Heaps,
}

#[derive(Clone, Copy)]
pub enum Placement {
    /// Metadata that is never patched.
    Anywhere,
    /// A chunk or a contiguous array.
    Values,
    /// A global heap collection that is never patched.
    Heap,
    /// Data that stands in for committed data, and is moved or gone by the time that the file is closed.
    Replacement,
    /// At a multiple of [`WORD`].
    Words,
    /// The same, beside the others that were placed so: the leaves that appends go on to patch.
    GrowingLeaves,
    /// Inside one page if it fits one, so that a kill cannot tear a patch to it.
    Patched(Arena),
}

/// An arena's unused space, and how much it has handed out.
#[derive(Clone, Copy, Default)]
struct Slab {
    rest: Extent,
    used: u64,
}

impl Placement {
    /// Whether a large block in a paged file is freed with the rest of its last page. Metadata is not, since the stock
    /// library may have cut it short and reused the rest.
    pub fn takes_whole_pages(self) -> bool {
        matches!(self, Self::Values | Self::Replacement | Self::Heap | Self::Patched(Arena::Heaps))
    }
}

pub struct Allocator {
    /// If the file is paged. It then has no arenas.
    pub pages: Option<Pages>,
    base: u64,
    end: u64,
    holes: Extents,
    /// The holes again, as (length, address).
    by_len: BTreeSet<(u64, u64)>,
    slabs: [Slab; 5],
    leaves: Slab,
    /// The bytes of all replacements so far, and of the largest.
    replaced: u64,
    largest: u64,
    /// The rest of the room that was left before them. It takes all else, so that nothing need stay behind them.
    margin: Option<Extent>,
}

impl Allocator {
    pub fn new(base: u64, end: u64, page: Option<u64>) -> Self {
        Self {
            pages: page.map(Pages::new),
            base,
            end,
            holes: Extents::default(),
            by_len: BTreeSet::new(),
            slabs: Default::default(),
            leaves: Slab::default(),
            replaced: 0,
            largest: 0,
            margin: None,
        }
    }

    /// Nothing from here on is in use.
    pub fn end(&self) -> u64 {
        self.end
    }

    /// The size of a page, if the file is paged.
    pub fn page(&self) -> Option<u64> {
        self.pages.as_ref().map(Pages::size)
    }

    /// More than an allocation takes from the end beyond what it is asked for.
    pub fn slack(&self) -> u64 {
        SLACK + 2 * self.page().unwrap_or(0)
    }

    /// How far the end may move if `len` bytes are allocated.
    pub fn reach(&self, len: u64) -> u64 {
        let fits = self.pages.is_none() && self.has_hole(len.saturating_add(WORD));
        self.end.saturating_add(self.slack()).saturating_add(if fits { 0 } else { len })
    }

    fn has_hole(&self, len: u64) -> bool {
        self.by_len.last().is_some_and(|&(most, _)| most >= len)
    }

    /// Whether `len` bytes of values would go into a hole.
    pub fn has_room(&self, len: u64) -> bool {
        self.has_hole(len) || self.pages.as_ref().is_some_and(|pages| pages.has_part(Content::Values, len))
    }

    pub fn has_margin(&self) -> bool {
        self.margin.is_some()
    }

    /// Whether `len` bytes that must stay where they are would have to go behind the replacements.
    pub fn would_pin(&self, len: u64) -> bool {
        self.margin.is_some_and(|rest| rest.len < len + 2 * PAGE) && !self.has_hole(len + 32 * PAGE)
    }

    /// Counts an allocation that is about to be made, and says how much of a margin must come before it.
    pub fn margin_before(&mut self, len: u64, placement: Placement) -> u64 {
        if self.has_margin() || !matches!(placement, Placement::Replacement) || self.has_room(len) {
            return 0;
        }
        self.replaced = self.replaced.saturating_add(len);
        if self.end >= LEAST_WITH_MARGIN && self.replaced >= self.end / 16 {
            // A page for metadata, and one for a record.
            self.page().map_or(self.end / 16, |page| (self.end / 16).next_multiple_of(page).max(2 * page))
        } else {
            0
        }
    }

    pub fn leave_margin(&mut self, len: u64) {
        if len > 0 {
            self.complete_last_page();
            self.margin = Some(Extent::new(self.end, len));
            self.end += len;
        }
    }

    /// Takes `extent`, which lies past the end.
    pub fn take_beyond(&mut self, extent: Extent) {
        let before = std::mem::replace(&mut self.end, extent.end());
        self.free(Extent::new(before, extent.address - before));
        self.complete_last_page();
    }

    pub fn allocate(&mut self, len: u64, placement: Placement) -> u64 {
        match placement {
            _ if self.pages.is_some() => self.allocate_paged(len, placement),
            Placement::Patched(arena) if len <= PAGE => self.patched(len, arena as usize),
            Placement::Words => self.words(len),
            Placement::GrowingLeaves => self.leaf(len),
            // A small one must not spoil the hole that a large one is to move back to.
            Placement::Replacement
                if len >= self.largest / 16 || self.margin.is_none_or(|rest| rest.len < 2 * len) =>
            {
                self.largest = self.largest.max(len);
                self.anywhere(len)
            }
            _ => self.lasting(len),
        }
    }

    /// An address that is a multiple of `interval`.
    pub fn aligned(&mut self, len: u64, interval: u64) -> u64 {
        let room = Extent::new(self.lasting(len + interval), len + interval);
        let address = (self.base + room.address).next_multiple_of(interval) - self.base;
        self.free(Extent::new(room.address, address - room.address));
        self.free(Extent::new(address + len, room.end() - address - len));
        address
    }

    fn words(&mut self, len: u64) -> u64 {
        let address = self.lasting(len);
        if address.is_multiple_of(WORD) {
            return address;
        }
        self.free(Extent::new(address, len));
        self.aligned(len, WORD)
    }

    fn leaf(&mut self, len: u64) -> u64 {
        let (Slab { mut rest, used }, stride) = (self.leaves, len.next_multiple_of(WORD));
        if rest.len < stride {
            self.free(rest);
            let room = ((used / 2).min(64 * PAGE) / stride).max(1) * stride;
            rest = Extent::new(self.words(room), room);
        }
        self.leaves =
            Slab { rest: Extent::new(rest.address + stride, rest.len - stride), used: used + stride };
        self.free(Extent::new(rest.address + len, stride - len));
        rest.address
    }

    /// A place that does not keep the file from shrinking.
    fn lasting(&mut self, len: u64) -> u64 {
        let Some(rest) = self.margin else { return self.anywhere(len) };
        if rest.len < len {
            let fitting = self.by_len.range((len, 0)..);
            return match fitting.clone().take(16).chain(fitting.rev().take(16)).min_by_key(|hole| hole.1) {
                Some(&(hole_len, address)) => self.take(Extent::new(address, hole_len), address, len),
                None => self.anywhere(len),
            };
        }
        let best = self.by_len.range((len, 0)..).next();
        if best.is_some_and(|&(hole_len, address)| hole_len <= SMALL_HOLE && address < rest.address) {
            return self.anywhere(len);
        }
        self.margin = Some(Extent::new(rest.address + len, rest.len - len));
        rest.address
    }

    fn anywhere(&mut self, len: u64) -> u64 {
        if let Some(&(hole_len, address)) = self.by_len.range((len, 0)..).next() {
            return self.take(Extent::new(address, hole_len), address, len);
        }
        let address = self.end;
        self.end = self.end.saturating_add(len);
        address
    }

    /// The first place in `room` where `len` bytes lie inside one page.
    fn fit(&self, room: Extent, len: u64) -> Option<u64> {
        let to_next_page = PAGE - (self.base + room.address) % PAGE;
        let address = room.address + if len <= to_next_page { 0 } else { to_next_page };
        (address + len <= room.end()).then_some(address)
    }

    fn patched(&mut self, len: u64, arena: usize) -> u64 {
        let small = self
            .by_len
            .range((len, 0)..(len + PAGE, 0))
            .take(8)
            .filter(|hole| self.margin.is_none_or(|rest| hole.1 < rest.address))
            .map(|&(len, address)| Extent::new(address, len));
        if let Some((hole, address)) = small.filter_map(|hole| Some((hole, self.fit(hole, len)?))).next() {
            return self.take(hole, address, len);
        }
        let Slab { mut rest, used } = self.slabs[arena];
        if self.fit(rest, len).is_none() {
            self.free(rest);
            // Slabs grow with use, so a small file stays small.
            let wanted = (used / 2).min(16 * PAGE);
            let roomy = wanted.max(2 * len);
            rest = if self.has_hole(roomy) || self.margin.is_some_and(|rest| rest.len >= roomy) {
                Extent::new(self.lasting(roomy), roomy)
            } else {
                let start = self.end;
                let first = self.fit(Extent::new(start, 2 * PAGE), len).expect("two pages hold a whole one");
                self.end = first + wanted.max(len);
                Extent::new(start, self.end - start)
            };
        }
        let address = self.fit(rest, len).expect("the slab was sized to fit");
        self.slabs[arena] =
            Slab { rest: Extent::new(address + len, rest.end() - address - len), used: used + len };
        self.free(Extent::new(rest.address, address - rest.address));
        address
    }

    fn take(&mut self, hole: Extent, address: u64, len: u64) -> u64 {
        self.by_len.remove(&(hole.len, hole.address));
        let sides = self.holes.remove(Extent::new(address, len)).into_iter().flatten();
        self.by_len.extend(sides.filter(|side| side.len > 0).map(|side| (side.len, side.address)));
        address
    }

    pub fn free(&mut self, extent: Extent) {
        match self.pages {
            Some(_) if extent.len > 0 && extent.end() <= self.end => self.free_paged(extent),
            _ => self.add_hole(extent),
        }
    }

    fn add_hole(&mut self, extent: Extent) {
        if extent.len == 0 || extent.end() > self.end {
            return;
        }
        let hole = self.holes.insert(extent, |old| {
            self.by_len.remove(&(old.len, old.address));
        });
        if hole.end() == self.end {
            self.holes.remove(hole);
            self.end = hole.address;
        } else {
            self.by_len.insert((hole.len, hole.address));
        }
    }

    /// The bytes in all holes.
    pub fn free_len(&self) -> u64 {
        self.every_hole().map(|hole| hole.len).sum()
    }

    fn every_hole(&self) -> impl Iterator<Item = Extent> {
        self.holes.iter().chain(self.pages.iter().flat_map(Pages::parts))
    }

    /// Where the space in use ends, below `address`.
    pub fn used_below(&self, mut address: u64) -> u64 {
        let unused_before = |address: u64| {
            let margin = self.margin.filter(|rest| rest.len > 0 && rest.end() == address);
            let byte = Extent::new(address.checked_sub(1)?, 1);
            margin.or_else(|| self.holes.around(byte)).or_else(|| self.pages.as_ref()?.part_around(byte))
        };
        while let Some(unused) = unused_before(address) {
            address = unused.address;
        }
        address
    }

    /// Takes the holes that begin at `address` or later.
    pub fn take_holes_from(&mut self, address: u64) -> Vec<Extent> {
        let mut high: Vec<_> = self.holes.iter().rev().take_while(|hole| hole.address >= address).collect();
        high.iter().for_each(|&hole| _ = self.take(hole, hole.address, hole.len));
        high.extend(self.pages.iter_mut().flat_map(|pages| pages.take_parts_from(address)));
        high
    }

    pub fn give_up_arenas(&mut self) {
        for slab in std::mem::take(&mut self.slabs).into_iter().chain([std::mem::take(&mut self.leaves)]) {
            self.free(slab.rest);
        }
    }

    /// Gives up all space that was set aside, and lists every hole. A paged file then ends with a page.
    pub fn all_holes(&mut self) -> Vec<Extent> {
        self.give_up_arenas();
        self.margin.take().into_iter().for_each(|rest| self.free(rest));
        self.complete_last_page();
        self.give_up_front();
        self.every_hole().collect()
    }
}

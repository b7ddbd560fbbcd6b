//! Allocation in a paged file, by the rules that the stock library's page buffer relies on.
//!
//! A block that is smaller than a page lies inside one, beside others of its kind. Any other block begins a page, and
//! shares its last page with nothing. The allocator's own holes are then whole pages, and [`Pages`] has the rest.

use std::collections::{BTreeMap, BTreeSet};

use super::{Allocator, Arena, Placement, WORD};
use crate::format::Extent;
use crate::journal::extents::Extents;
use crate::journal::volume::PAGE;

/// The most bytes of pages to pass over, in search of one in which a block lies as its placement asks.
const MOST_PASSED: u64 = 64 * PAGE;

/// What a page of small blocks holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Content {
    Metadata,
    Values,
}

pub struct Pages {
    size: u64,
    /// The holes in pages that are partly used. Each page's number is added to its addresses, to keep pages apart.
    parts: Extents,
    /// By the page's number. The holes of a page that is not here are of no use until all of it is free.
    contents: BTreeMap<u64, Content>,
    /// The holes of those pages, as (content, length, address).
    by_len: BTreeSet<(Content, u64, u64)>,
    /// The pages before this address are kept for metadata, and these of them are free.
    front_end: u64,
    front: Extents,
    /// The stock library counts global heaps as values.
    heaps: Content,
    /// No metadata that this writer has placed lies past this.
    metadata_end: u64,
}

impl Pages {
    pub fn new(size: u64) -> Self {
        Self {
            size,
            parts: Extents::default(),
            contents: BTreeMap::new(),
            by_len: BTreeSet::new(),
            front_end: 0,
            front: Extents::default(),
            heaps: Content::Values,
            metadata_end: 0,
        }
    }

    pub fn size(&self) -> u64 {
        self.size
    }

    pub fn put_heaps_with(&mut self, content: Content) {
        self.heaps = content;
    }

    fn content(&self, placement: Placement) -> Content {
        match placement {
            Placement::Values | Placement::Replacement => Content::Values,
            Placement::Heap | Placement::Patched(Arena::Heaps) => self.heaps,
            _ => Content::Metadata,
        }
    }

    pub fn content_at(&self, address: u64) -> Option<Content> {
        self.contents.get(&(address / self.size)).copied()
    }

    fn spread(&self, part: Extent) -> Extent {
        Extent::new(part.address + part.address / self.size, part.len)
    }

    fn gathered(&self, spread: Extent) -> Extent {
        Extent::new(spread.address - spread.address / (self.size + 1), spread.len)
    }

    /// The holes in the pages from number `first` up to `last`.
    fn parts_in(&self, first: u64, last: u64) -> Vec<Extent> {
        let [start, end] = [first, last].map(|number| number.saturating_mul(self.size + 1));
        self.parts.starting_in(start..end).map(|part| self.gathered(part)).collect()
    }

    pub fn parts(&self) -> Vec<Extent> {
        self.parts_in(0, u64::MAX)
    }

    pub fn has_part(&self, content: Content, len: u64) -> bool {
        self.by_len.range((content, len, 0)..=(content, u64::MAX, 0)).next().is_some()
    }

    pub fn part_around(&self, byte: Extent) -> Option<Extent> {
        self.parts.around(self.spread(byte)).map(|part| self.gathered(part))
    }

    /// Takes the holes of the pages that begin at `address` or later.
    pub fn take_parts_from(&mut self, address: u64) -> Vec<Extent> {
        let high = self.parts_in(address.div_ceil(self.size), u64::MAX);
        high.iter().for_each(|&part| self.take(part, part));
        high
    }

    /// Notes what the page of a block holds, unless the block fills it or that is known.
    pub fn learn(&mut self, block: Extent, content: Content) {
        let number = block.address / self.size;
        let fills_it = block.len >= self.size && block.address.is_multiple_of(self.size);
        if !fills_it && !self.contents.contains_key(&number) {
            self.contents.insert(number, content);
            self.parts_in(number, number + 1).into_iter().for_each(|part| self.index(part, true));
        }
    }

    fn index(&mut self, part: Extent, is_free: bool) {
        if let Some(content) = self.content_at(part.address).filter(|_| part.len > 0) {
            let key = (content, part.len, part.address);
            _ = if is_free { self.by_len.insert(key) } else { self.by_len.remove(&key) };
        }
    }

    /// Adds a hole that lies in one page, and returns the hole that it has become part of.
    fn insert(&mut self, part: Extent) -> Extent {
        let mut joined = Vec::new();
        let hole = self.parts.insert(self.spread(part), |old| joined.push(old));
        joined.into_iter().for_each(|old| self.index(self.gathered(old), false));
        let hole = self.gathered(hole);
        self.index(hole, true);
        hole
    }

    fn take(&mut self, hole: Extent, block: Extent) {
        self.index(hole, false);
        let sides = self.parts.remove(self.spread(block));
        sides.into_iter().flatten().for_each(|side| self.index(self.gathered(side), true));
    }

    /// Forgets the parts and the contents of pages that are wholly free.
    fn clear(&mut self, pages: Extent) {
        let (first, last) = (pages.address / self.size, pages.end() / self.size);
        self.parts_in(first, last).into_iter().for_each(|part| self.take(part, part));
        while let Some((&number, _)) = self.contents.range(first..last).next() {
            self.contents.remove(&number);
        }
    }
}

impl Allocator {
    fn paging(&mut self) -> &mut Pages {
        self.pages.as_mut().expect("the file is paged")
    }

    /// Makes the rest of a new file's first page free, and keeps the pages before `front` for metadata.
    pub fn start_pages(&mut self, front: Option<u64>) {
        let used = self.end;
        let pages = self.paging();
        pages.learn(Extent::new(0, 1), Content::Metadata);
        let end = front.unwrap_or(0).max(used).next_multiple_of(pages.size);
        (pages.front_end, pages.metadata_end) = (end, used);
        pages.heaps = if front.is_some() { Content::Metadata } else { Content::Values };
        self.end = end;
        self.free(Extent::new(used, end - used));
    }

    /// The space that a block of values or a global heap takes. A large one has the rest of its last page too.
    pub fn taken_by_values(&self, block: Extent) -> Extent {
        match self.page() {
            Some(page) if block.len >= page && block.address.is_multiple_of(page) => {
                Extent::new(block.address, block.len.checked_next_multiple_of(page).unwrap_or(block.len))
            }
            _ => block,
        }
    }

    /// Where the metadata that this writer has placed ends, and how many bytes before that are unused.
    pub fn metadata_span(&self) -> (u64, u64) {
        let Some(pages) = &self.pages else { return (self.end, self.free_len()) };
        let (end, holes) = (pages.metadata_end, self.every_hole().chain(pages.front.iter()));
        (end, holes.filter(|hole| hole.address < end).map(|hole| hole.len).sum())
    }

    /// The first place in `room` for a block of `len` bytes.
    fn place_in(&self, room: Extent, len: u64, placement: Placement) -> Option<u64> {
        match placement {
            Placement::Patched(_) if len <= PAGE => self.fit(room, len),
            Placement::Words | Placement::GrowingLeaves => {
                Some(room.address.next_multiple_of(WORD)).filter(|address| address + len <= room.end())
            }
            _ => Some(room.address),
        }
    }

    pub(super) fn allocate_paged(&mut self, len: u64, placement: Placement) -> u64 {
        let content = self.paging().content(placement);
        let address = self
            .in_used_page(len, placement, content)
            .unwrap_or_else(|| self.in_new_pages(len, placement, content));
        if content == Content::Metadata {
            let pages = self.paging();
            pages.metadata_end = pages.metadata_end.max(address + len);
        }
        address
    }

    fn in_used_page(&mut self, len: u64, placement: Placement, content: Content) -> Option<u64> {
        let by_len = &self.pages.as_ref()?.by_len;
        let from = |len: u64| by_len.range((content, len, 0)..=(content, u64::MAX, 0));
        // A hole of twice the length suits any placement.
        let holes = from(len.max(1)).take(8).chain(from(2 * len + WORD).take(1));
        let (hole, address) = holes
            .map(|&(_, len, address)| Extent::new(address, len))
            .find_map(|hole| Some((hole, self.place_in(hole, len, placement)?)))?;
        if len > 0 {
            self.paging().take(hole, Extent::new(address, len));
        }
        Some(address)
    }

    fn in_new_pages(&mut self, len: u64, placement: Placement, content: Content) -> u64 {
        let size = self.paging().size;
        let span = len.max(1).next_multiple_of(size);
        // Few places suit a block of nearly a page of memory. Its users copy it if they cannot patch it safely.
        let is_hard = matches!(placement, Placement::Patched(_)) && len > PAGE / 4 * 3;
        let most = if is_hard { 8.min(MOST_PASSED / size) } else { MOST_PASSED / size };
        let (mut passed, mut found) = (Vec::new(), None);
        while found.is_none() && (passed.len() as u64) < most {
            let start = self.whole_pages(span, placement);
            found = self.place_in(Extent::new(start, len.max(size)), len, placement).map(|at| (start, at));
            if found.is_none() {
                passed.push(Extent::new(start, size));
                self.free(Extent::new(start + size, span - size));
            }
        }
        passed.into_iter().for_each(|page| self.free(page));
        let (start, address) = found.unwrap_or_else(|| {
            let start = self.whole_pages(span, placement);
            (start, self.place_in(Extent::new(start, len.max(size)), len, placement).unwrap_or(start))
        });
        self.paging().learn(Extent::new(start, len), content);
        self.free(Extent::new(start, address - start));
        self.free(Extent::new(address + len, start + span - address - len));
        address
    }

    fn whole_pages(&mut self, len: u64, placement: Placement) -> u64 {
        let pages = self.paging();
        let content = pages.content(placement);
        let first = pages.front.iter().find(|hole| content == Content::Metadata && hole.len >= len);
        if let Some(Extent { address, .. }) = first {
            pages.front.remove(Extent::new(address, len));
            return address;
        }
        self.complete_last_page();
        if matches!(placement, Placement::Replacement) { self.anywhere(len) } else { self.lasting(len) }
    }

    /// A log that was left to a reader, or another library's crash, may have ended the file inside a page.
    pub(super) fn complete_last_page(&mut self) {
        let used = self.end;
        self.end = used.next_multiple_of(self.page().unwrap_or(1));
        self.free(Extent::new(used, self.end - used));
    }

    pub(super) fn free_paged(&mut self, extent: Extent) {
        let size = self.paging().size;
        let start = extent.address.next_multiple_of(size).min(extent.end());
        let end = (extent.end() / size * size).max(start);
        self.free_part(Extent::new(end, extent.end() - end));
        self.free_pages(Extent::new(start, end - start));
        self.free_part(Extent::new(extent.address, start - extent.address));
    }

    fn free_part(&mut self, part: Extent) {
        if part.len > 0 && part.end() <= self.end && self.holes.around(part).is_none() {
            let hole = self.paging().insert(part);
            if hole.len == self.paging().size {
                self.free_pages(hole);
            }
        }
    }

    fn free_pages(&mut self, extent: Extent) {
        let pages = self.paging();
        pages.clear(extent);
        let split = pages.front_end.clamp(extent.address, extent.end());
        if split > extent.address {
            pages.front.insert(Extent::new(extent.address, split - extent.address), drop);
        }
        self.add_hole(Extent::new(split, extent.end() - split));
    }

    /// Lets anything have the pages that were kept for metadata.
    pub(super) fn give_up_front(&mut self) {
        let Some(pages) = &mut self.pages else { return };
        pages.front_end = 0;
        std::mem::take(&mut pages.front).iter().for_each(|hole| self.add_hole(hole));
    }
}

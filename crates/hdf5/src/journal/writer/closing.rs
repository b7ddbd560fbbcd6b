//! Removing the log and the padding when the writer leaves.

use esker_error::Result;

use super::Writer;
use super::reuse::total;
use crate::format::Extent;
use crate::journal::trailer::Trailer;
use crate::journal::{WORD, free_list};

/// A new file with less free space than this gets no list of it.
const WORTH_LISTING: u64 = 4096;
/// Each page of packed structures ends in a hole that is shorter than this.
const SLIVER: u64 = 512;
/// More slivers go unlisted, or the next writer's first commit would cost more for every object in the file.
const MOST_SLIVERS: usize = 64;

impl Writer {
    /// Drops any open transaction. The log stays only for a commit in doubt, or for a reader of an older one.
    pub fn close(&mut self) -> Result<()> {
        if !self.begun {
            return Ok(());
        }
        if !self.in_doubt && !self.has_lost_writes {
            self.check_tail()?;
            self.rollback();
            if self.trailer.address != 0 {
                self.remove_log()?;
            }
        }
        self.volume.store.check_close()
    }

    /// Puts the last commit wholly on the disk, and frees all that no reader needs.
    pub(super) fn release_all(&mut self) -> Result<()> {
        self.give_up_zone()?;
        if self.trailer.applied != self.trailer.head {
            self.sync()?;
            self.trailer.applied = self.trailer.head;
        }
        self.unpark(0, true)?;
        let last_record = std::mem::take(&mut self.last_record);
        self.retire(last_record);
        self.release()?;
        self.sync_if_durable()
    }

    fn remove_log(&mut self) -> Result<()> {
        self.release_all()?;
        let mut holes = self.allocator.all_holes();
        let is_sliver = |hole: &Extent| {
            hole.len < WORD || (hole.len < SLIVER && self.volume.page_of(hole.address).end() == hole.end())
        };
        if holes.iter().filter(|hole| is_sliver(hole)).count() > MOST_SLIVERS {
            holes.retain(|hole| !is_sliver(hole));
        }
        let (mut end, page) = (self.allocator.end(), self.page());
        // The list goes into the last page of a paged file, if that ends in a hole.
        let last = holes.iter().position(|hole| page.is_some() && hole.end() == end);
        let start = last.map_or(end, |at| holes[at].address);
        let retired = self.retired.iter().flat_map(|retired| &retired.extents);
        let held =
            Vec::from_iter(retired.chain(self.parked.extents()).copied().chain(self.tombstones.as_holes()));
        let list_len = |count| free_list::len(count + held.len() + page.map_or(0, |_| free_list::MARK_COUNT));
        let lacks_room = page.filter(|_| start + list_len(holes.len() + 1) > end);
        let worth = if self.is_new { WORTH_LISTING.max(lacks_room.map_or(0, |page| 4 * page)) } else { 1 };
        let listed = self.needs_stamp
            || (self.trailer.head > self.trailer.first && self.has_reader()?)
            || total(holes.iter().chain(&held)) >= worth;
        let keeps_log = !self.retired.is_empty() || self.oldest_reader()? < self.trailer.head;
        if keeps_log || (listed && page.is_some()) {
            last.into_iter().for_each(|at| _ = holes.remove(at));
            let len = list_len(holes.len() + 1);
            let least = if keeps_log { self.least_trailer } else { 0 };
            end = match page {
                None => (start + len).max(least).next_multiple_of(Trailer::LEN),
                Some(page) => (start + len).next_multiple_of(page).max(least / page * page),
            };
            holes.push(Extent::new(start, end - len - start));
        } else if listed {
            end += list_len(holes.len());
        }
        let address = page.filter(|_| keeps_log).map_or(end, |page| Trailer::place_in_pages(end, page));
        let fits = address <= self.trailer.address;
        if !fits && self.grow(end).is_err()
            || (keeps_log || listed) && self.write_list(&holes, &held, end).is_err()
        {
            if keeps_log || self.has_lost_writes {
                return Ok(());
            }
            // The list is a courtesy to others: without room for it, the file is still whole.
            end = self.allocator.end();
        }
        if keeps_log {
            self.trailer = Trailer { address, end, ..self.trailer };
            // Padding before it must not pass for a writer's claim.
            let front = vec![0; (address - end).min(Trailer::FRONT) as usize];
            self.volume
                .write(address - front.len() as u64, &[&front[..], &self.trailer.encode()].concat())?;
            self.barrier()?;
        }
        self.set_end(if keeps_log { self.trailer.recorded_end(page) } else { end })?;
        self.barrier()?;
        self.volume.set_size(if keeps_log { address + Trailer::LEN } else { end })?;
        self.sync_if_durable()
    }

    /// Lists the `ready` holes, and those that are `held` for readers or references.
    fn write_list(&self, ready: &[Extent], held: &[Extent], end: u64) -> Result<()> {
        let mut entries = [ready, held].concat();
        if let Some(pages) = &self.allocator.pages {
            let state = |(at, &hole): (usize, &Extent)| {
                (
                    hole,
                    free_list::State { content: pages.content_at(hole.address), is_ready: at < ready.len() },
                )
            };
            entries = free_list::marked(&Vec::from_iter(entries.iter().enumerate().map(state)));
        }
        // All drafts have the same numbers, so the next writer must not count on from this one's.
        let stamp = if self.volume.store.is_draft() { 0 } else { self.trailer.head };
        let bytes = free_list::encode(&entries, stamp, end);
        self.volume.write(end - bytes.len() as u64, &bytes)
    }
}

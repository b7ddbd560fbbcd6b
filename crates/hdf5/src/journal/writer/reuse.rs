//! When the space that a commit gives up may be used again: once no stock reader, no checkpoint and no snapshot needs it.

use esker_error::Result;

use super::Writer;
use crate::format::Extent;
use crate::journal::trailer::Trailer;

/// The most space kept for readers of old commits, beyond that of the last.
const RETENTION: u64 = 256 << 20;
/// Telling a stock reader from one of ours is slow, so this much space waits for it at least.
const WORTH_ASKING: u64 = 256 << 10;

/// Space that a commit gave up, which readers of earlier commits still need.
pub struct Retired {
    pub commit: u64,
    pub extents: Vec<Extent>,
    /// Whether it is only that of a record, whose checksum shows when it has gone.
    is_record: bool,
}

/// Space that a stock reader may still refer to. It has no snapshot, so all that was freed while it is there.
#[derive(Default)]
pub struct Parked {
    extents: Vec<Extent>,
    len: u64,
    /// How much there was when a stock reader was last found.
    refused_at: u64,
}

pub fn total<'a>(extents: impl IntoIterator<Item = &'a Extent>) -> u64 {
    extents.into_iter().fold(0, |sum, extent| sum.saturating_add(extent.len))
}

impl Parked {
    pub fn add(&mut self, extents: Vec<Extent>) {
        self.len = self.len.saturating_add(total(&extents));
        self.extents.extend(extents);
    }

    pub fn extents(&self) -> &[Extent] {
        &self.extents
    }
}

impl Writer {
    /// Gives up `extents` and the last record's room, as of the last commit.
    pub(super) fn retire(&mut self, mut extents: Vec<Extent>) {
        let is_record = extents.is_empty();
        extents.extend(self.last_room.take());
        self.retired_len = self.retired_len.saturating_add(total(&extents));
        self.retired.push_back(Retired { commit: self.trailer.head, extents, is_record });
    }

    /// Passes on what the last commit freed, and the `room` of its record.
    pub(super) fn give_up_space(&mut self, mut room: Option<Extent>) -> Result<()> {
        let mut retired = std::mem::replace(&mut self.last_record, std::mem::take(&mut self.scratch));
        self.erased.extend(self.tombstones.commit());
        let (mut freed, mut erased) = (std::mem::take(&mut self.freed), std::mem::take(&mut self.erased));
        let len = total(freed.iter().chain(&erased));
        if len > 0 && !self.unpark(len, false)? {
            self.parked.add(std::mem::take(&mut freed));
            self.parked.add(std::mem::take(&mut erased));
        }
        self.last_record.append(&mut erased);
        if let Some(interval) = &mut self.interval {
            self.last_record.extend(room.take());
            interval.hold(&mut freed, std::mem::take(&mut self.last_record));
        }
        retired.append(&mut freed);
        self.retire(retired);
        self.last_room = room;
        Ok(())
    }

    /// Says whether no stock reader has the file open, and then lets the parked space go with the last record. If
    /// that is slow to learn, it waits until the space is worth it, with the `more` that is about to be parked.
    pub(super) fn unpark(&mut self, more: u64, at_once: bool) -> Result<bool> {
        let len = self.parked.len.saturating_add(more);
        if len == 0 || self.swmr {
            return Ok(false);
        }
        if let Some(locks) = self.volume.store.locks().filter(|locks| locks.is_alone() != Some(true)) {
            if !at_once && len - self.parked.refused_at <= WORTH_ASKING.max(self.allocator.end() / 16) {
                return Ok(false);
            }
            if locks.has_stock_reader()? {
                self.parked.refused_at = len;
                return Ok(false);
            }
        }
        self.last_record.append(&mut std::mem::take(&mut self.parked).extents);
        Ok(true)
    }

    pub(super) fn has_reader(&self) -> Result<bool> {
        let Some(locks) = self.volume.store.locks() else { return Ok(false) };
        Ok(locks.any_reader(0..Trailer::MOST)?.is_some())
    }

    /// The oldest commit that a reader has registered, or else the last.
    pub(super) fn oldest_reader(&self) -> Result<u64> {
        let Trailer { first, head, .. } = self.trailer;
        let Some(locks) = self.volume.store.locks() else { return Ok(head) };
        let Some(mut oldest) = locks.any_reader(0..u64::MAX)? else { return Ok(head) };
        // A number that is not of this log belongs to a reader that came before it.
        if locks.any_reader(head + 1..u64::MAX)?.is_some() {
            return Ok(first);
        }
        while let Some(older) = locks.any_reader(0..oldest)? {
            oldest = older;
        }
        Ok(oldest.clamp(first, head))
    }

    /// Makes free what no reader needs, or is past the retention, and tells readers how far back they can see.
    pub(super) fn release(&mut self) -> Result<()> {
        let oldest = self.oldest_reader()?;
        let mut released = Vec::new();
        while let Some(retired) = self.retired.front() {
            let is_last = retired.commit == self.trailer.head;
            if retired.commit > oldest && (self.retired_len <= RETENTION || is_last) {
                break;
            }
            if !retired.is_record {
                self.trailer.floor = self.trailer.floor.max(retired.commit);
            }
            self.retired_len = self.retired_len.saturating_sub(total(&retired.extents));
            released.extend(self.retired.pop_front());
        }
        self.trailer.write(&self.volume)?;
        released
            .into_iter()
            .flat_map(|retired| retired.extents)
            .for_each(|extent| self.allocator.free(extent));
        Ok(())
    }
}

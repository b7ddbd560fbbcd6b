//! The values of a classic file as bytes, with filling put off until a commit.
//!
//! New space starts out blank: it reads as fill, and only what is still blank at the commit gets fill written to
//! it. Small new records collect in memory, so that appending one costs no system call.

use std::ops::Range;
use std::sync::Arc;

use esker_error::Result;
use esker_store::Store;
use parking_lot::Mutex;

use super::pages::{PAGE, Page, Pages, SMALL};
use super::placement::Placement;
use super::ranges::{PIECE, Ranges};
use super::steady;
use crate::status::require;

/// Growth of up to this many bytes goes to the tail.
const SMALL_GROWTH: u64 = 64 << 10;
const LONGEST_TAIL: usize = 1 << 20;

pub struct Body {
    pub store: Arc<dyn Store>,
    pub placement: Placement,
    blank: Mutex<Ranges>,
    /// The bytes from `tail_start` to the end of the values, which the store does not have yet.
    tail: Mutex<Vec<u8>>,
    tail_start: u64,
    pages: Option<Mutex<Pages>>,
}

impl Body {
    pub fn new(store: Arc<dyn Store>, placement: Placement, blank: Ranges) -> Self {
        let (blank, tail) = (Mutex::new(blank), Mutex::default());
        Self { store, placement, blank, tail, tail_start: u64::MAX, pages: None }
    }

    /// A remote store has its own cache.
    pub fn buffered(mut self, buffered: bool) -> Self {
        self.pages = (buffered && !self.store.is_remote()).then(Mutex::default);
        self
    }

    /// As much of the page at `start` as can be read.
    fn load(&self, start: u64) -> Result<Vec<u8>> {
        let mut bytes = vec![0; self.before_tail(start, PAGE)];
        let mut len = 0;
        steady::read(&*self.store, &mut bytes, |_, bytes| {
            self.store.read_up_to(start, bytes).map(|its| len = its)
        })?;
        for blank in self.blank.lock().inside(start..start + bytes.len() as u64).into_iter().rev() {
            let part = (blank.start - start) as usize..(blank.end - start) as usize;
            len = if part.start <= len { len.max(part.end) } else { len };
            self.placement.fill(blank.start, &mut bytes[part])?;
        }
        bytes.truncate(len);
        Ok(bytes)
    }

    /// Makes an access through a page, if it can be. If not, no page is left over its bytes.
    fn through_page(
        &self,
        pages: &mut Pages,
        (offset, len): (u64, usize),
        access: impl FnOnce(&mut Page, usize) -> Option<()>,
    ) -> Result<bool> {
        let (at, write) = (offset as usize % PAGE, |at, bytes: &[u8]| self.write_stored(at, bytes));
        if len <= SMALL && at + len <= PAGE {
            let start = offset - at as u64;
            if pages.get(start, || self.load(start), write)?.and_then(|page| access(page, at)).is_some() {
                return Ok(true);
            }
        }
        pages.release(offset..offset + len as u64, write).map(|()| false)
    }

    /// How many of `len` bytes from `offset` lie before the tail.
    fn before_tail(&self, offset: u64, len: usize) -> usize {
        self.tail_start.saturating_sub(offset).min(len as u64) as usize
    }

    /// The blank parts of the fixed variables.
    pub fn blank_fixed(&self) -> Vec<Range<u64>> {
        self.blank.lock().inside(0..self.placement.record_start)
    }

    /// The parts of `within` that are not blank, last first.
    pub fn written(&self, within: Range<u64>) -> Vec<Range<u64>> {
        let (mut parts, mut end) = (Vec::new(), within.end);
        for blank in self.blank.lock().inside(within.clone()) {
            parts.push(blank.end..end);
            end = blank.start;
        }
        parts.push(within.start..end);
        parts.retain(|part| !part.is_empty());
        parts
    }

    /// Runs reads that must together give one commit's values.
    pub fn read_together(&self, out: &mut [u8], read: impl Fn(&mut [u8]) -> Result<()>) -> Result<()> {
        steady::read(&*self.store, out, |modified, out| {
            self.pages.iter().for_each(|pages| pages.lock().renew(modified));
            read(out)
        })
    }

    pub fn read(&self, offset: u64, out: &mut [u8]) -> Result<()> {
        self.read_row(offset, out, out.len())
    }

    /// Reads values of `size` bytes, all of one commit.
    pub fn read_row(&self, offset: u64, out: &mut [u8], size: usize) -> Result<()> {
        let (out, late) = out.split_at_mut(self.before_tail(offset, out.len()));
        let end = offset + out.len() as u64;
        if !late.is_empty() {
            late.copy_from_slice(&self.tail.lock()[(end - self.tail_start) as usize..][..late.len()]);
        }
        if let Some(pages) = self.pages.as_ref().filter(|_| !out.is_empty()) {
            let len = out.len();
            let copy = |page: &mut Page, at| page.get(at, len).map(|bytes| out.copy_from_slice(bytes));
            if self.through_page(&mut pages.lock(), (offset, len), copy)? {
                return Ok(());
            }
        }
        let blanks = self.blank.lock().inside(offset..end);
        // Blank bytes at the end may lie past the end of the store.
        let stored = blanks.first().filter(|last| last.end == end).map_or(end, |last| last.start);
        if stored > offset {
            let read = |_, out: &mut [u8]| {
                let whole = self.store.read_up_to(offset, out)? == out.len();
                require!(whole, Damaged, ETRUNC, "the file is truncated: it ends before byte {stored}");
                Ok(())
            };
            let out = &mut out[..(stored - offset) as usize];
            if out.len() > size { steady::read(&*self.store, out, read) } else { read(None, out) }?;
        }
        for blank in blanks {
            let part = (blank.start - offset) as usize..(blank.end - offset) as usize;
            self.placement.fill(blank.start, &mut out[part])?;
        }
        Ok(())
    }

    pub fn write(&self, offset: u64, bytes: &[u8]) -> Result<()> {
        let (bytes, late) = bytes.split_at(self.before_tail(offset, bytes.len()));
        let end = offset + bytes.len() as u64;
        if !late.is_empty() {
            self.tail.lock()[(end - self.tail_start) as usize..][..late.len()].copy_from_slice(late);
        }
        if bytes.is_empty() {
            return Ok(());
        }
        // The lock is held until the store has the bytes, so that no page is loaded without them.
        let mut pages = self.pages.as_ref().map(Mutex::lock);
        if let Some(pages) = &mut pages
            && self.through_page(pages, (offset, bytes.len()), |page, at| page.put(at, bytes))?
        {
            return Ok(());
        }
        self.write_stored(offset, bytes)
    }

    fn write_stored(&self, offset: u64, bytes: &[u8]) -> Result<()> {
        self.store.write_at(offset, bytes)?;
        self.blank.lock().remove(offset..offset + bytes.len() as u64);
        Ok(())
    }

    /// Notes that the store already has these bytes.
    pub fn keep(&self, bytes: Range<u64>) {
        self.blank.lock().remove(bytes);
    }

    /// Adds the space of new records.
    pub fn grow(&mut self, space: Range<u64>) -> Result<()> {
        let len = space.end - space.start;
        if len > SMALL_GROWTH || self.tail.get_mut().len() >= LONGEST_TAIL {
            self.flush_tail()?;
        }
        if len > SMALL_GROWTH {
            self.blank.get_mut().push(space);
            return Ok(());
        }
        let tail = self.tail.get_mut();
        let had = tail.len();
        self.tail_start = space.start - had as u64;
        tail.resize(had + len as usize, 0);
        self.placement.fill(space.start, &mut tail[had..])
    }

    /// Gives the store what is in memory: the pages and the tail.
    pub fn flush_tail(&mut self) -> Result<()> {
        if let Some(pages) = &self.pages {
            pages.lock().release(0..u64::MAX, |at, bytes| self.write_stored(at, bytes))?;
        }
        let tail = self.tail.get_mut();
        if !tail.is_empty() {
            self.store.write_at(self.tail_start, tail)?;
            tail.clear();
        }
        self.tail_start = u64::MAX;
        Ok(())
    }

    /// Gives the store everything that it lacks. Blanks without fill that lie at or past `clean` are left as holes.
    pub fn flush(&mut self, clean: u64) -> Result<()> {
        self.flush_tail()?;
        let mut buffer = Vec::new();
        let blanks = self.blank.get_mut().inside(0..u64::MAX);
        for blank in blanks.iter().rev() {
            let skips_all = blank.start >= clean && !self.placement.fills();
            for start in (blank.start..if skips_all { 0 } else { blank.end }).step_by(PIECE) {
                let end = blank.end.min(start + PIECE as u64);
                let mut needed = start < clean;
                self.placement.for_each_filled(start..end, |_, _, _| {
                    needed = true;
                    Ok(())
                })?;
                if needed {
                    buffer.resize((end - start) as usize, 0);
                    self.placement.fill(start, &mut buffer)?;
                    self.store.write_at(start, &buffer)?;
                }
            }
        }
        if let Some(last) = blanks.first()
            && self.store.size()? < last.end
        {
            self.store.set_size(last.end)?;
        }
        *self.blank.get_mut() = Ranges::default();
        Ok(())
    }
}

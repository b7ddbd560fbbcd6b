//! Sending a long stream to the disk as it is written, so that no sync has seconds of it to wait for.

use std::fs::File;
use std::ops::Range;
use std::time::{Duration, Instant};

use crate::platform::start_writeback;

/// A job that ends sooner pays nothing.
const QUIET: Duration = Duration::from_secs(1);
/// Smaller writes are mostly patches, which will change again.
pub(crate) const LEAST_WRITE: usize = 32 << 10;
/// How much is sent at once.
const BATCH: std::ops::RangeInclusive<u64> = 8 << 20..=64 << 20;

pub(crate) struct Writeback {
    opened_at: Instant,
    /// Holds all that is not yet on its way.
    unsent: Range<u64>,
    /// How much was written since the last batch.
    written: u64,
}

impl Writeback {
    pub fn new() -> Self {
        Self { opened_at: Instant::now(), unsent: 0..0, written: 0 }
    }

    pub fn note(&mut self, written: Range<u64>) {
        self.written += written.end - written.start;
        self.unsent = match self.unsent.is_empty() {
            true => written,
            false => self.unsent.start.min(written.start)..self.unsent.end.max(written.end),
        };
    }

    pub fn note_sync(&mut self) {
        (self.unsent, self.written) = (0..0, 0);
    }

    /// Sends twice what was written, and so catches up. The sync reports any error.
    pub fn send(&mut self, file: &File) {
        if self.written < *BATCH.start() || self.opened_at.elapsed() < QUIET {
            return;
        }
        let len = (2 * std::mem::take(&mut self.written))
            .min(*BATCH.end())
            .min(self.unsent.end - self.unsent.start);
        start_writeback(file, self.unsent.start..self.unsent.start + len);
        self.unsent.start += len;
    }
}

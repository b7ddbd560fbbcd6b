//! Writing values once, in place and with no copy in the log, where an array still holds only its fill value.
//!
//! The record says what was there, and the trailer announces the record before the values are written. Until the
//! commit point, readers and recovery lay the fill value over them.

use esker_error::Result;
use xxhash_rust::xxh3::Xxh3;

use super::{RUN, Writer};
use crate::format::Extent;
use crate::journal::overlay::{Source, Stage};
use crate::journal::record::{Blank, Piece};
use crate::journal::trailer::Trailer;
use crate::journal::volume::PAGE;

/// Scattered writes that cut the blank space into more pieces than this make the writer forget it.
const MOST_BLANKS: usize = 1 << 16;
/// The undo log tells of blank space for this many fills like the present one, within these bounds.
const FILLS_AHEAD: u64 = 128;
const AHEAD: std::ops::RangeInclusive<u64> = 1 << 20..=256 << 20;

impl Writer {
    /// Notes that the fresh `extent` holds `value` over and over, or zeros if that is empty.
    pub fn note_blank(&mut self, extent: Extent, value: &[u8]) {
        let value = if value.iter().all(|&byte| byte == 0) { &[0] } else { value };
        if extent.len > PAGE && 8 % value.len() == 0 {
            let word = std::array::from_fn(|at| value[(at + 8 - extent.address as usize % 8) % value.len()]);
            self.blanks.put_over(extent.address, Source::Repeated { word, len: extent.len }, Stage::Data);
        }
    }

    /// The blank space that holds all of `extent`.
    fn blank_around(&self, extent: Extent) -> Option<Blank> {
        match self.blanks.around(extent)? {
            (address, &Source::Repeated { word, len }) => {
                Some(Blank { extent: Extent::new(address, len), word })
            }
            _ => None,
        }
    }

    /// The blank space around `extent`, if the commit can write that with no copy in the log. A durable one would
    /// need two more syncs.
    pub fn fillable(&self, extent: Extent) -> Option<Extent> {
        self.blank_around(extent).filter(|_| !self.is_durable()).map(|blank| blank.extent)
    }

    pub(super) fn forget_blank(&mut self, extent: Extent) {
        self.blanks.remove(extent);
    }

    /// What the transaction fills, in the order of the file.
    pub(super) fn fills(&self) -> Vec<Blank> {
        let mut fills: Vec<Blank> = Vec::new();
        for (address, bytes) in self.fill_values() {
            let extent = Extent::of(address, bytes);
            let word = self.blank_around(extent).expect("only the commit or another write ends a blank").word;
            match fills.last_mut() {
                Some(last) if (last.extent.end(), last.word) == (address, word) => {
                    last.extent.len += extent.len
                }
                _ => fills.push(Blank { extent, word }),
            }
        }
        fills
    }

    fn fill_values(&self) -> impl Iterator<Item = (u64, &[u8])> {
        let pieces = (!self.blanks.is_empty()).then(|| self.pending.iter()).into_iter().flatten();
        pieces.filter_map(|(address, piece)| match (&piece.source, piece.stage) {
            (Source::Memory(bytes), Stage::Fill) => Some((address, &bytes[..])),
            _ => None,
        })
    }

    /// Each fill with the checksum of its values.
    pub(super) fn sum_fills(&self, fills: &[Blank]) -> Vec<Piece> {
        let mut values = self.fill_values().peekable();
        let sum = |fill: &Blank| {
            let mut sum = Xxh3::new();
            while let Some((_, bytes)) = values.next_if(|(address, _)| *address < fill.extent.end()) {
                sum.update(bytes);
            }
            (fill.extent, Some(sum.digest()))
        };
        fills.iter().map(sum).collect()
    }

    /// The fills, each with the blank space after it that later commits are likely to fill.
    pub(super) fn with_space_ahead(&self, fills: &[Blank]) -> Vec<Blank> {
        let share = AHEAD.end() / fills.len().max(1) as u64;
        let widen = |&Blank { extent, word }: &Blank| {
            let ahead = extent.len.saturating_mul(FILLS_AHEAD).max(*AHEAD.start()).min(share);
            let last = self.blank_around(Extent::new(extent.end() - 1, 1));
            let end = last.map_or(extent.end(), |last| last.extent.end().min(extent.end() + ahead));
            Blank { extent: Extent::new(extent.address, end - extent.address), word }
        };
        fills.iter().map(widen).collect()
    }

    /// Announces `record`, and writes the values of its `fills`.
    pub(super) fn fill(&mut self, fills: &[Blank], record: Extent, syncs: bool) -> Result<()> {
        let (end, undo) = (self.allocator.end(), self.undo_mark());
        Trailer { announced: record, end, undo, ..self.trailer }.write(&self.volume)?;
        if syncs {
            self.sync()?;
        }
        let (mut start, mut run) = (0, Vec::new());
        for (address, bytes) in self.fill_values() {
            if !run.is_empty() && (address != start + run.len() as u64 || run.len() + bytes.len() > RUN) {
                self.volume.write(start, &run)?;
                run.clear();
            }
            if run.is_empty() && bytes.len() > PAGE as usize {
                self.volume.write(address, bytes)?;
            } else {
                start = address - run.len() as u64;
                run.extend_from_slice(bytes);
            }
        }
        if !run.is_empty() {
            self.volume.write(start, &run)?;
        }
        fills.iter().for_each(|fill| self.blanks.remove(fill.extent));
        // Without an undo log, no checksum shows whether the values reached the disk.
        if syncs && undo == 0 { self.sync() } else { Ok(()) }
    }

    /// Between transactions, bounds the memory that blank space takes.
    pub(super) fn limit_blanks(&mut self) {
        if self.blanks.count() > MOST_BLANKS {
            self.blanks = Default::default();
        }
    }
}

//! `md.idx`: a header, then one record for each step, and one whenever the writers change.

use std::ops::Range;
use std::sync::Arc;

use esker_array::ByteOrder;
use esker_error::{Result, ensure, error, fail};
use smallvec::SmallVec;

use super::{Cursor, put_words, unsigned};

pub const HEADER_SIZE: usize = 64;
/// A record's kind and length.
pub const PREFIX_SIZE: usize = 9;
/// A step of one writer that did not flush. No record is shorter.
pub const SHORTEST_RECORD: u64 = 41;
pub const STEP: u8 = b's';
pub const WRITERS: u8 = b'w';

/// The last byte of the label, which no reader looks at. An active writer of Esker's puts a `C` there, and 0.1.0 an `L`.
const WRITER_AT: usize = 31;
/// The byte before it counts the times that Esker has dropped steps, so that a reader can tell.
const CUTS_AT: usize = 30;
const ACTIVE_AT: usize = 39;
/// The bytes that stock leaves alone hold [`Synced`], in three little-endian numbers of six bytes.
const SYNCED_AT: usize = 46;
const LABEL: &[u8] = b"ADIOS-BP v2.9.0 Index Table";
/// Where a step's record has the length of its metadata.
pub const METADATA_SIZE_AT: u64 = PREFIX_SIZE as u64 + 8;

/// How much of a dataset that Esker has open is known to be on the disk.
#[derive(Clone, Copy)]
pub struct Synced {
    pub index: u64,
    pub formats: u64,
    /// Where the record ends of the last step that the writer found and kept. Only later ones must have seals.
    pub inherited: u64,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Header([u8; HEADER_SIZE]);

impl Header {
    pub fn new() -> Self {
        let mut bytes = [0; HEADER_SIZE];
        bytes[..LABEL.len()].copy_from_slice(LABEL);
        let big_endian = u8::from(ByteOrder::NATIVE == ByteOrder::Big);
        bytes[32..41].copy_from_slice(&[b'2', b'9', b'0', 0, big_endian, 5, 2, 0, b'n']);
        Self(bytes)
    }

    pub fn decode(bytes: &[u8]) -> Result<Self> {
        let Some(&bytes) = bytes.first_chunk::<HEADER_SIZE>() else {
            fail!(Damaged, "the index is truncated: it has {} of its header's 64 bytes", bytes.len());
        };
        match (bytes[36], bytes[37], bytes[38]) {
            (0 | 1, 5, 2) => Ok(Self(bytes)),
            (0 | 1, 5, minor) => fail!(Unsupported, "BP version 5.{minor} is not supported, only 5.2"),
            (0 | 1, major @ (3 | 4), _) => fail!(Unsupported, "BP{major} is not supported, only BP5"),
            _ => fail!(Damaged, "the index does not start with a BP5 header"),
        }
    }

    pub fn bytes(&self) -> &[u8] {
        &self.0
    }

    pub fn order(&self) -> ByteOrder {
        if self.0[36] == 0 { ByteOrder::Little } else { ByteOrder::Big }
    }

    /// Whether a writer has opened the dataset and not closed it.
    pub fn is_active(&self) -> bool {
        self.0[ACTIVE_AT] == 1
    }

    /// Whether the active writer is one that only its lock tells of.
    pub fn writer_locks(&self) -> bool {
        self.0[WRITER_AT] == b'L'
    }

    pub fn synced(&self) -> Option<Synced> {
        let number = |at: usize| unsigned(&self.0[SYNCED_AT + 6 * at..][..6], ByteOrder::Little);
        (self.is_active() && self.0[WRITER_AT] == b'C').then(|| Synced {
            index: number(0),
            formats: number(1),
            inherited: number(2),
        })
    }

    pub fn cuts(&self) -> u8 {
        self.0[CUTS_AT]
    }

    /// Whether the dataset has the label that Esker gives one. So has what ADIOS2 2.9.0 made.
    pub fn has_own_label(&self) -> bool {
        self.0.starts_with(LABEL)
    }

    pub fn is_column_major(&self) -> bool {
        self.0[40] != b'n'
    }

    /// Whether readers are to show all steps as one.
    pub fn flattens_steps(&self) -> bool {
        self.0[41] != 0
    }

    pub fn opened(mut self, Synced { index, formats, inherited }: Synced) -> Self {
        (self.0[ACTIVE_AT], self.0[WRITER_AT]) = (1, b'C');
        for (room, number) in self.0[SYNCED_AT..].chunks_mut(6).zip([index, formats, inherited]) {
            room.copy_from_slice(&number.to_le_bytes()[..6]);
        }
        self
    }

    pub fn cut(mut self) -> Self {
        self.0[CUTS_AT] = self.cuts().wrapping_add(1);
        self
    }

    pub fn closed(mut self) -> Self {
        (self.0[ACTIVE_AT], self.0[WRITER_AT]) = (0, 0);
        self.0[SYNCED_AT..].fill(0);
        self
    }
}

/// A record's kind and its whole length.
#[inline]
pub fn decode_prefix(mut input: Cursor<'_>) -> Result<(u8, u64)> {
    let kind = input.take(1)?[0];
    ensure!(kind == STEP || kind == WRITERS, Damaged, "a record has the unknown kind {kind:#04x}");
    Ok((kind, input.word()?.saturating_add(PREFIX_SIZE as u64)))
}

/// The N of each writer's `data.N`.
pub fn decode_writers(record: Cursor<'_>) -> Result<Arc<[u64]>> {
    let mut input = record.at(PREFIX_SIZE as u64)?;
    let count = input.word()?;
    input.words(2)?;
    let fits = count > 0 && count.checked_mul(8) == Some(input.bytes.len() as u64);
    ensure!(fits, Damaged, "a record of {} bytes cannot list {count} writers", record.bytes.len());
    (0..count).map(|_| input.word()).collect()
}

/// Says that one writer writes the steps that follow, to `data.0`.
pub fn encode_single_writer(out: &mut Vec<u8>) {
    out.push(WRITERS);
    put_words(out, &[32, 1, 1, 1, 0]);
}

pub struct StepRecord<'a> {
    /// The step's bytes in `md.0`.
    pub metadata: Range<u64>,
    flushes: u64,
    segments: Cursor<'a>,
}

impl<'a> StepRecord<'a> {
    #[inline]
    pub fn decode(record: Cursor<'a>, writers: usize) -> Result<Self> {
        let len = record.bytes.len() as u64;
        ensure!(
            decode_prefix(record)? == (STEP, len),
            Damaged,
            "a step's record has the wrong kind or length"
        );
        let mut input = record.at(PREFIX_SIZE as u64)?;
        let (offset, size, flushes) = (input.word()?, input.word()?, input.word()?);
        let needed = flushes.saturating_mul(16).saturating_add(8).saturating_mul(writers as u64);
        ensure!(
            writers > 0 && needed == input.bytes.len() as u64,
            Damaged,
            "a record of {len} bytes cannot hold {flushes} flushes of {writers} writers"
        );
        Ok(Self { metadata: offset..offset.saturating_add(size), flushes, segments: input })
    }

    /// The step's blocks start at `data` in the subfile, and those of the steps before it end at `earlier`.
    ///
    /// A stock writer that drops the step cuts the subfile at its first segment. So if its blocks lie among earlier
    /// ones, an empty segment at their end comes first.
    pub fn encode(out: &mut Vec<u8>, metadata: Range<u64>, data: u64, earlier: u64) {
        let size = metadata.end - metadata.start;
        out.push(STEP);
        match data < earlier {
            true => put_words(out, &[48, metadata.start, size, 1, earlier, 0, data]),
            false => put_words(out, &[32, metadata.start, size, 0, data]),
        }
    }

    pub fn segments(&self, writer: usize) -> Result<Segments> {
        let mut input = self.segments.at(writer as u64 * (16 * self.flushes + 8))?;
        let (mut segments, mut location) = (SmallVec::new(), 0u64);
        for _ in 0..self.flushes {
            segments.push((location, input.word()?));
            location = location.saturating_add(input.word()?);
        }
        segments.push((location, input.word()?));
        Ok(Segments(segments))
    }
}

/// Each piece of one writer's data in one step: where it starts among them, and in the subfile.
pub struct Segments(SmallVec<[(u64, u64); 2]>);

impl Segments {
    /// Where the first lies in the subfile.
    pub fn start(&self) -> u64 {
        self.0[0].1
    }

    /// The offset in the subfile of `len` bytes at `location`.
    pub fn locate(&self, location: u64, len: u64) -> Result<u64> {
        let (start, position) = self.0[self.0.partition_point(|segment| segment.0 <= location) - 1];
        let offset =
            position.checked_add(location - start).filter(|offset| offset.checked_add(len).is_some());
        offset.ok_or_else(|| error!(Damaged, "a block lies past the end of any file"))
    }
}

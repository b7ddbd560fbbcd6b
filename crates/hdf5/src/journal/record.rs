//! A log record: every patch of one commit, with the bytes before it and after.

use esker_error::Result;
use xxhash_rust::xxh3::{Xxh3, xxh3_64};

use super::Volume;
use super::overlay::{Overlay, Source, Stage};
use super::trailer::Trailer;
use crate::format::{Cursor, Encoder, Extent, Sizes};

const MAGIC: &[u8; 8] = b"ESKERREC";
/// That of a record whose commit did not sync, and relies on the undo log.
const UNSYNCED: &[u8; 8] = b"ESKERREU";
/// Set in a patch's length when its bytes lie outside the record.
const SPILLED: u64 = 1 << 63;
/// Set there when it is a fill.
const FILL: u64 = 1 << 62;
/// Set in a piece's length when the commit freed it.
const FREED: u64 = 1 << 63;

pub struct Patch {
    pub address: u64,
    /// `None` if no reader needed them.
    pub old: Option<Source>,
    pub new: Source,
}

/// Space that holds an array's fill value, as in [`Source::Repeated`].
#[derive(Clone, Copy)]
pub struct Blank {
    pub extent: Extent,
    pub word: [u8; 8],
}

impl Blank {
    pub fn source(&self) -> Source {
        Source::Repeated { word: self.word, len: self.extent.len }
    }
}

pub struct Record {
    pub previous: Extent,
    /// What the engine says of the commit, for those who follow it.
    pub notes: Vec<u64>,
    /// In the order in which they are applied.
    pub patches: Vec<Patch>,
    /// The space that the commit wrote in place, before its commit point.
    pub fills: Vec<Blank>,
    /// New data that was not yet synced when the record was written, and its checksum.
    pub unsynced: Vec<Extent>,
    pub unsynced_sum: u64,
    /// The mark of the undo log that the commit relies on, or 0.
    pub undo: u64,
    /// With an undo log: the pieces of new data with their checksums, and those since the checkpoint that it freed.
    pub pieces: Vec<Piece>,
}

pub type Piece = (Extent, Option<u64>);

pub fn sum_of(volume: &Volume, extents: &[Extent]) -> Result<u64> {
    let mut sum = Xxh3::new();
    for &extent in extents {
        volume.scan(extent, |_, bytes| {
            sum.update(bytes);
            Ok(())
        })?;
    }
    Ok(sum.digest())
}

impl Record {
    /// The record of `commit`, unless what lies at `place` is anything else.
    pub fn read(volume: &Volume, place: Extent, commit: u64, size: u64) -> Result<Option<Self>> {
        if place.end() > size {
            return Ok(None);
        }
        let mut bytes = esker_array::zeroed(place.len as usize)?;
        volume.read_up_to(place.address, &mut bytes)?;
        let Some((body, sum)) = bytes.split_last_chunk() else { return Ok(None) };
        let has = |magic: &[u8; 8]| body.starts_with(&[&magic[..], &commit.to_le_bytes()].concat());
        if !(has(MAGIC) || has(UNSYNCED)) || !crate::format::agrees(xxh3_64(body), u64::from_le_bytes(*sum)) {
            return Ok(None);
        }
        Self::decode(Cursor::new(&body[16..], Sizes::EIGHT, "commit log"), size, has(UNSYNCED)).map(Some)
    }

    /// The fills that `trailer` announces, unless their record is not there.
    pub fn announced_fills(volume: &Volume, trailer: &Trailer) -> Result<Option<Vec<Blank>>> {
        if trailer.announced.len == 0 {
            return Ok(Some(Vec::new()));
        }
        Ok(Self::read(volume, trailer.announced, trailer.head + 1, trailer.address)?.map(|it| it.fills))
    }

    /// Lays over `overlay` what the commit replaced.
    pub fn undo_into(self, overlay: &mut Overlay) {
        let patched = self.patches.into_iter().filter_map(|patch| Some((patch.address, patch.old?)));
        let filled = self.fills.iter().map(|fill| (fill.extent.address, fill.source()));
        patched.chain(filled).for_each(|(address, old)| overlay.put_over(address, old, Stage::Data));
    }

    fn decode(mut cursor: Cursor<'_>, size: u64, has_undo: bool) -> Result<Self> {
        let inside = |cursor: &Cursor<'_>, extent: Extent| match extent.end() <= size {
            true => Ok(extent),
            false => Err(cursor.damaged("it names bytes past the end of the file")),
        };
        let previous = Extent::new(cursor.u64()?, cursor.u64()?);
        let notes = (0..cursor.u64()?).map(|_| cursor.u64()).collect::<Result<_>>()?;
        let (mut patches, mut fills) = (Vec::new(), Vec::new());
        loop {
            let len = cursor.u64()?;
            if len == 0 {
                break;
            }
            let address = cursor.u64()?;
            if len & FILL != 0 {
                let extent = inside(&cursor, Extent::new(address, len ^ FILL))?;
                fills.push(Blank { extent, word: cursor.u64()?.to_le_bytes() });
                continue;
            }
            inside(&cursor, Extent::new(address, len & !SPILLED))?;
            let mut source = || match len & SPILLED {
                0 => Ok(Source::Memory(cursor.take(len as usize)?.into())),
                _ => cursor
                    .u64()
                    .and_then(|at| inside(&cursor, Extent::new(at, len & !SPILLED)))
                    .map(Source::Spilled),
            };
            let old =
                Some(source()?).filter(|old| !matches!(old, Source::Spilled(Extent { address: 0, .. })));
            patches.push(Patch { address, old, new: source()? });
        }
        let (mut unsynced, mut pieces, mut end) = (Vec::new(), Vec::new(), 0);
        let (unsynced_sum, undo) = if has_undo { (0, cursor.u64()?) } else { (cursor.u64()?, 0) };
        while has_undo && !cursor.rest().is_empty() {
            let (address, len, sum) = (cursor.u64()?, cursor.u64()?, cursor.u64()?);
            pieces.push((inside(&cursor, Extent::new(address, len & !FREED))?, (len < FREED).then_some(sum)));
        }
        while !cursor.rest().is_empty() {
            let extent = Extent::new(cursor.u64()?, cursor.u64()?);
            if extent.address < std::mem::replace(&mut end, extent.end()) {
                return Err(cursor.damaged("its extents are out of order"));
            }
            unsynced.push(inside(&cursor, extent)?);
        }
        Ok(Self { previous, notes, patches, fills, unsynced, unsynced_sum, undo, pieces })
    }
}

/// A record as it is put together.
pub struct Builder(Encoder);

impl Builder {
    pub fn new(commit: u64, previous: Extent, notes: &[u64], fills: &[Blank], buffer: Vec<u8>) -> Self {
        let mut out = Encoder::reusing(Sizes::EIGHT, buffer, 1024 + 320 * notes.len());
        out.bytes(MAGIC);
        [commit, previous.address, previous.len, notes.len() as u64]
            .iter()
            .chain(notes)
            .for_each(|&field| out.u64(field));
        for Blank { extent, word } in fills {
            [extent.len | FILL, extent.address, u64::from_le_bytes(*word)]
                .into_iter()
                .for_each(|it| out.u64(it));
        }
        Self(out)
    }

    /// Logs the parts in which `old` and `new` differ.
    pub fn changes(&mut self, address: u64, old: &[u8], new: &[u8]) {
        const GRAIN: usize = 16;
        let (old_grains, new_grains) = (old.as_chunks::<GRAIN>(), new.as_chunks::<GRAIN>());
        let mut log = |start: usize, end: usize| {
            self.0.u64((end - start) as u64);
            self.0.u64(address + start as u64);
            self.0.bytes(&old[start..end]);
            self.0.bytes(&new[start..end]);
        };
        let mut changed_from = None;
        for (number, (old, new)) in old_grains.0.iter().zip(new_grains.0).enumerate() {
            if old != new {
                changed_from.get_or_insert(number * GRAIN);
            } else if let Some(start) = changed_from.take() {
                log(start, number * GRAIN);
            }
        }
        let whole = new.len() - new_grains.1.len();
        if old_grains.1 != new_grains.1 {
            log(changed_from.unwrap_or(whole), new.len());
        } else if let Some(start) = changed_from {
            log(start, whole);
        }
    }

    pub fn spilled(&mut self, address: u64, old: Option<u64>, new: Extent) {
        [new.len | SPILLED, address, old.unwrap_or(0), new.address]
            .into_iter()
            .for_each(|field| self.0.u64(field));
    }

    /// The most that the record will take, with `count` extents or pieces.
    pub fn len(&self, count: usize) -> u64 {
        (self.0.len() + 24 * (count + 1)) as u64
    }

    /// Ends the record of a commit that syncs, or needs no sync.
    pub fn finish(self, unsynced: &[Extent], unsynced_sum: u64) -> Vec<u8> {
        let extents = unsynced.iter().flat_map(|extent| [extent.address, extent.len]);
        self.seal(MAGIC, [unsynced_sum].into_iter().chain(extents))
    }

    /// Ends that of a commit that relies on the undo log with the mark `undo`.
    pub fn finish_unsynced(self, undo: u64, pieces: &[Piece]) -> Vec<u8> {
        let fields = |(piece, sum): &Piece| match sum {
            Some(sum) => [piece.address, piece.len, *sum],
            None => [piece.address, piece.len | FREED, 0],
        };
        self.seal(UNSYNCED, [undo].into_iter().chain(pieces.iter().flat_map(fields)))
    }

    fn seal(mut self, magic: &[u8; 8], fields: impl Iterator<Item = u64>) -> Vec<u8> {
        self.0.u64(0);
        fields.for_each(|field| self.0.u64(field));
        let mut bytes = self.0.finish();
        bytes[..8].copy_from_slice(magic);
        bytes.extend_from_slice(&xxh3_64(&bytes).to_le_bytes());
        bytes
    }
}

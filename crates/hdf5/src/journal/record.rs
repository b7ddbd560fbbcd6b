//! A log record: every patch of one commit, with the bytes before it and after.

use esker_error::Result;
use xxhash_rust::xxh3::{Xxh3, xxh3_64};

use super::Volume;
use super::overlay::Source;
use crate::format::{Cursor, Encoder, Extent, Sizes};

const MAGIC: &[u8; 8] = b"ESKERREC";
/// Set in a patch's length when its bytes lie outside the record.
const SPILLED: u64 = 1 << 63;

pub struct Patch {
    pub address: u64,
    pub old: Source,
    pub new: Source,
}

pub struct Record {
    pub previous: Extent,
    /// What the engine says of the commit, for those who follow it.
    pub notes: Vec<u64>,
    /// In the order in which they are applied.
    pub patches: Vec<Patch>,
    /// New data that was not yet synced when the record was written, and its checksum.
    pub unsynced: Vec<Extent>,
    pub unsynced_sum: u64,
}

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
        if !body.starts_with(&[&MAGIC[..], &commit.to_le_bytes()].concat())
            || !crate::format::agrees(xxh3_64(body), u64::from_le_bytes(*sum))
        {
            return Ok(None);
        }
        Self::decode(Cursor::new(&body[16..], Sizes::EIGHT, "commit log"), size).map(Some)
    }

    fn decode(mut cursor: Cursor<'_>, size: u64) -> Result<Self> {
        let inside = |cursor: &Cursor<'_>, extent: Extent| match extent.end() <= size {
            true => Ok(extent),
            false => Err(cursor.damaged("it names bytes past the end of the file")),
        };
        let previous = Extent::new(cursor.u64()?, cursor.u64()?);
        let notes = (0..cursor.u64()?).map(|_| cursor.u64()).collect::<Result<_>>()?;
        let mut patches = Vec::new();
        loop {
            let len = cursor.u64()?;
            if len == 0 {
                break;
            }
            let address = cursor.u64()?;
            inside(&cursor, Extent::new(address, len & !SPILLED))?;
            let mut source = || match len & SPILLED {
                0 => Ok(Source::Memory(cursor.take(len as usize)?.into())),
                _ => cursor
                    .u64()
                    .and_then(|at| inside(&cursor, Extent::new(at, len & !SPILLED)))
                    .map(Source::Spilled),
            };
            patches.push(Patch { address, old: source()?, new: source()? });
        }
        let (mut unsynced, mut end) = (Vec::new(), 0);
        let unsynced_sum = cursor.u64()?;
        while !cursor.rest().is_empty() {
            let extent = Extent::new(cursor.u64()?, cursor.u64()?);
            if extent.address < std::mem::replace(&mut end, extent.end()) {
                return Err(cursor.damaged("its extents are out of order"));
            }
            unsynced.push(inside(&cursor, extent)?);
        }
        Ok(Self { previous, notes, patches, unsynced, unsynced_sum })
    }
}

/// A record as it is put together.
pub struct Builder(Encoder);

impl Builder {
    pub fn new(commit: u64, previous: Extent, notes: &[u64]) -> Self {
        let mut out = Encoder::with_capacity(Sizes::EIGHT, 1024 + 200 * notes.len());
        out.bytes(MAGIC);
        [commit, previous.address, previous.len, notes.len() as u64]
            .iter()
            .chain(notes)
            .for_each(|&field| out.u64(field));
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

    pub fn spilled(&mut self, address: u64, old: u64, new: Extent) {
        [new.len | SPILLED, address, old, new.address].into_iter().for_each(|field| self.0.u64(field));
    }

    pub fn finish(mut self, unsynced: &[Extent], unsynced_sum: u64) -> Vec<u8> {
        self.0.u64(0);
        self.0.u64(unsynced_sum);
        unsynced.iter().flat_map(|extent| [extent.address, extent.len]).for_each(|field| self.0.u64(field));
        let mut bytes = self.0.finish();
        bytes.extend_from_slice(&xxh3_64(&bytes).to_le_bytes());
        bytes
    }
}

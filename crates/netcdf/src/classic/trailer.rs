//! The last sector of a file that has a log. `docs/protocol-classic.md` gives the bytes.

use esker_error::Result;
use esker_store::Store;
use xxhash_rust::xxh3::xxh3_64;

use crate::status::require;

/// A loss of power does not tear a write inside one sector.
pub const SECTOR: u64 = 512;
const MAGIC: &[u8; 8] = b"ESKERCL1";
const SUMMED: usize = SECTOR as usize - 8;

/// A list of words in the log's body.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Part {
    pub at: u64,
    pub len: u64,
    pub sum: u64,
}

impl Part {
    pub fn of(at: u64, words: &[u64]) -> (Self, Vec<u8>) {
        let bytes: Vec<u8> = words.iter().flat_map(|word| word.to_le_bytes()).collect();
        (Self { at, len: bytes.len() as u64, sum: xxh3_64(&bytes) }, bytes)
    }

    pub fn is_some(&self) -> bool {
        self.len > 0
    }
}

#[derive(Clone, Copy, Default, PartialEq)]
pub struct Trailer {
    pub at: u64,
    /// Changes whenever readers must look at the log again.
    pub generation: u64,
    /// Where the log's body begins. Places in the body count from here.
    pub start: u64,
    /// The checksum of the committed header.
    pub header: u64,
    pub synced_records: u64,
    pub records: u64,
    /// How many pieces of the records in between are not all zeros.
    pub pieces: u64,
    /// Places that hold only fill in the last commit, whatever has been written there since.
    pub blanks: Part,
    /// Of what has been written there, but for the bytes from `unsure` to `unsure_end`.
    pub digest: u64,
    pub unsure: u64,
    pub unsure_end: u64,
    /// 1 if a loss of power must leave a commit.
    pub is_protected: u64,
    /// The changes of the commit that is being put in place.
    pub changes: Part,
    /// From here on the values have moved. The `window` bytes before are at `slot`.
    pub moved: u64,
    pub window: u64,
    pub slot: u64,
    /// The longest window.
    pub stride: u64,
    /// The file's [`esker_store::Origin`].
    pub origin: [u64; 3],
    pub claim: [u64; 4],
}

/// The least size of `size` or more that a file with a log can have: whole sectors, and four significant bits.
pub fn rung_from(size: u64) -> u64 {
    size.next_multiple_of(step(size))
}

fn step(size: u64) -> u64 {
    (1 << size.max(1).ilog2().saturating_sub(3)).max(SECTOR)
}

/// Fails unless the file is as this writer left it.
pub fn check_alone(is_same: bool) -> Result<()> {
    require!(is_same, Locked, EIO, "another writer has changed the file, so this one must stop");
    Ok(())
}

pub fn is_zero(bytes: &[u8]) -> bool {
    bytes.chunks(64).all(|part| part.iter().fold(0, |all, byte| all | byte) == 0)
}

impl Trailer {
    fn fields(&mut self) -> impl Iterator<Item = &mut u64> {
        let Self { blanks, changes, .. } = self;
        let place = [&mut self.at, &mut self.generation, &mut self.start, &mut self.header];
        let records = [&mut self.synced_records, &mut self.records, &mut self.pieces];
        let blanks = [&mut blanks.at, &mut blanks.len, &mut blanks.sum];
        let written = [&mut self.digest, &mut self.unsure, &mut self.unsure_end, &mut self.is_protected];
        let changes = [&mut changes.at, &mut changes.len, &mut changes.sum];
        let moving = [&mut self.moved, &mut self.window, &mut self.slot, &mut self.stride];
        let numbers = place.into_iter().chain(records).chain(blanks).chain(written).chain(changes);
        numbers.chain(moving).chain(&mut self.origin).chain(&mut self.claim)
    }

    pub fn write(mut self, store: &dyn Store) -> Result<()> {
        let mut sector = [0; SECTOR as usize];
        let (words, _) = sector.as_chunks_mut();
        words[0] = *MAGIC;
        words[1..].iter_mut().zip(self.fields()).for_each(|(word, field)| *word = field.to_le_bytes());
        let sum = xxh3_64(&sector[..SUMMED]);
        sector[SUMMED..].copy_from_slice(&sum.to_le_bytes());
        store.write_at(self.at, &sector)
    }

    /// The sector before `size`, if a log can end there.
    fn sector(store: &dyn Store, size: u64) -> Result<Option<[u8; SECTOR as usize]>> {
        let mut sector = [0; SECTOR as usize];
        let is_rung = size > SECTOR && size.is_multiple_of(step(size));
        Ok((is_rung && store.read_up_to(size - SECTOR, &mut sector)? == sector.len()).then_some(sector))
    }

    fn decode(sector: &[u8], at: u64) -> Result<Option<Self>> {
        let (mut new, (words, _)) = (Self::default(), sector.as_chunks());
        new.fields().zip(&words[1..]).for_each(|(field, word)| *field = u64::from_le_bytes(*word));
        // A fuzzer cannot guess a checksum.
        let is_whole = cfg!(fuzzing) || sector[SUMMED..] == xxh3_64(&sector[..SUMMED]).to_le_bytes();
        if !sector.starts_with(&MAGIC[..7]) || new.at != at || !is_whole {
            return Ok(None);
        }
        require!(sector.starts_with(MAGIC), Unsupported, ENOTNC, "the file has the log of a later Esker");
        Ok(Some(new).filter(|new| new.start <= at))
    }

    /// The trailer of a store of `size` bytes.
    pub fn last(store: &dyn Store, size: u64) -> Result<Option<Self>> {
        Self::sector(store, size)?.map_or(Ok(None), |sector| Self::decode(&sector, size - SECTOR))
    }

    /// The same or, if a loss of power left a new size without its trailer, the one before. None lies below `floor`.
    pub fn find(store: &dyn Store, mut size: u64, floor: u64) -> Result<Option<Self>> {
        while size > floor
            && let Some(sector) = Self::sector(store, size)?
        {
            if !is_zero(&sector) {
                return Self::decode(&sector, size - SECTOR);
            }
            size -= step(size - 1);
        }
        Ok(None)
    }

    /// Whether the body has room for `len` bytes from `at`.
    pub fn holds(&self, at: u64, len: u64) -> bool {
        at.checked_add(len).is_some_and(|end| end <= self.at - self.start)
    }

    /// The words of a part, if they are as they were written.
    pub fn read(&self, store: &dyn Store, part: Part) -> Result<Option<impl Iterator<Item = u64> + use<>>> {
        if !part.is_some() || !self.holds(part.at, part.len) {
            return Ok(None);
        }
        let mut bytes = esker_array::zeroed(part.len as usize)?;
        store.read_at(self.start + part.at, &mut bytes)?;
        let is_whole = cfg!(fuzzing) || xxh3_64(&bytes) == part.sum;
        Ok(is_whole.then(|| (0..bytes.len() / 8).map(move |n| u64::from_le_bytes(bytes.as_chunks().0[n]))))
    }
}

/// Reads what the store has of `out`, and zeros for the rest.
pub fn read_padded(store: &dyn Store, offset: u64, out: &mut [u8]) -> Result<()> {
    let len = store.read_up_to(offset, out)?;
    out[len..].fill(0);
    Ok(())
}

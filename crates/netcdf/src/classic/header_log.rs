//! Rewriting a header in place so that a crash cannot tear it. `docs/commits.md` gives the bytes.
//!
//! The old header and the new lie past the end of the values for as long as the rewrite takes. They count only if
//! the header is a mixture of the two, so a log that another library has outdated does no harm.

use esker_array::zeroed;
use esker_error::Result;
use esker_store::Store;
use xxhash_rust::xxh3::xxh3_64;

const MAGIC: &[u8; 8] = b"ESKERHD1";
/// The header's length, the checksum and the magic.
const FOOTER: u64 = 24;
/// A loss of power does not tear a write inside one sector, nor a kill one inside one page.
const SECTOR: usize = 512;
const PAGE: usize = 4096;

/// A change to the header that is ready to be made.
pub struct Rewrite {
    offset: usize,
    bytes: Vec<u8>,
    /// Where the log begins, if one was needed.
    log: Option<u64>,
}

impl Rewrite {
    /// Logs the change to `new`, unless it cannot tear. When `durable`, a sync must come before [`Self::apply`].
    pub fn prepare(store: &dyn Store, new: &[u8], durable: bool) -> Result<Self> {
        let mut old = zeroed(new.len())?;
        store.read_up_to(0, &mut old)?;
        let size = store.size()?;
        let differs = |&at: &usize| old[at] != new[at] || at as u64 >= size;
        let first = (0..new.len()).find(differs).unwrap_or(0);
        let last = (0..new.len()).rfind(differs).unwrap_or(0);
        let unit = if durable { SECTOR } else { PAGE };
        let log = (first / unit != last / unit).then_some(size.max(new.len() as u64));
        if let Some(offset) = log {
            let mut bytes = [&old, new, &(new.len() as u64).to_le_bytes()].concat();
            bytes.extend_from_slice(&xxh3_64(&bytes).to_le_bytes());
            bytes.extend_from_slice(MAGIC);
            store.write_at(offset, &bytes)?;
        }
        Ok(Self { offset: first, bytes: new[first..=last].to_vec(), log })
    }

    pub fn apply(&self, store: &dyn Store, durable: bool) -> Result<()> {
        store.write_at(self.offset as u64, &self.bytes)?;
        if durable {
            store.sync()?;
        }
        self.log.map_or(Ok(()), |offset| store.set_size(offset))
    }
}

/// A log that a writer left.
pub struct Log {
    offset: u64,
    /// The new header, if the one in the file is torn.
    pub whole_header: Option<Vec<u8>>,
}

impl Log {
    pub fn find(store: &dyn Store) -> Result<Option<Self>> {
        let (size, mut footer) = (store.size()?, [0; FOOTER as usize]);
        let Some(room) = size.checked_sub(FOOTER) else { return Ok(None) };
        store.read_up_to(room, &mut footer)?;
        let field = |n: usize| u64::from_le_bytes(footer.as_chunks().0[n]);
        if !footer.ends_with(MAGIC) || field(0) > room / 3 {
            return Ok(None);
        }
        let (offset, len) = (room - 2 * field(0), field(0) as usize);
        let (mut logged, mut found) = (zeroed(2 * len + 8)?, zeroed(len)?);
        store.read_up_to(offset, &mut logged)?;
        // A fuzzer cannot guess a checksum.
        if !cfg!(fuzzing) && xxh3_64(&logged) != field(1) {
            return Ok(None);
        }
        store.read_up_to(0, &mut found)?;
        let (old, new) = logged[..2 * len].split_at(len);
        let mut sectors = found.chunks(SECTOR).zip(old.chunks(SECTOR).zip(new.chunks(SECTOR)));
        let torn =
            found != old && found != new && sectors.all(|(found, (old, new))| found == old || found == new);
        Ok(Some(Self { offset, whole_header: torn.then(|| new.to_vec()) }))
    }

    /// Makes the header whole, and removes the log.
    pub fn finish(&self, store: &dyn Store) -> Result<()> {
        self.whole_header.as_ref().map_or(Ok(()), |header| store.write_at(0, header))?;
        store.sync()?;
        store.set_size(self.offset)?;
        store.sync()
    }
}

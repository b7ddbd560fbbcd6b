//! The log that Esker 0.1.0 left if it died while it rewrote a header. `docs/protocol-classic.md` gives the bytes.
//!
//! It counts only if the header is a mixture of the old and the new, so one that another library has outdated does
//! no harm.

use esker_array::zeroed;
use esker_error::Result;
use esker_store::Store;
use xxhash_rust::xxh3::xxh3_64;

const MAGIC: &[u8; 8] = b"ESKERHD1";
/// The header's length, the checksum and the magic.
const FOOTER: u64 = 24;
const SECTOR: usize = 512;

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

//! Reading a little past a structure, where the stock library has put the rest of the same object.

use esker_error::Result;
use parking_lot::Mutex;

use crate::format::Extent;
use crate::journal::Journal;

/// An object's header, and the headers and first leaf of its dense attributes, fit in this.
const LEN: usize = 4096;

/// The bytes of the latest such read, and their address. They are valid for one commit of a reader.
#[derive(Default)]
pub struct ReadAhead(Mutex<(u64, Vec<u8>)>);

/// A writer changes the bytes, and a remote store has larger windows of its own.
fn suits(journal: &Journal) -> bool {
    matches!(journal, Journal::Reader(snapshot) if !snapshot.has_stock_writer())
        && !journal.volume().store.is_remote()
}

impl ReadAhead {
    /// The bytes of `extent`, if they were read already.
    pub fn get(&self, journal: &Journal, extent: Extent) -> Option<Vec<u8>> {
        let (start, bytes) = &*suits(journal).then(|| self.0.lock())?;
        let rest = bytes.get(usize::try_from(extent.address.checked_sub(*start)?).ok()?..)?;
        rest.get(..usize::try_from(extent.len).ok()?).map(<[u8]>::to_vec)
    }

    /// Up to `len` bytes, which is fewer only where the file ends.
    pub fn read_up_to(&self, journal: &Journal, address: u64, len: usize) -> Result<Vec<u8>> {
        if let Some(bytes) = self.get(journal, Extent::new(address, len as u64)) {
            return Ok(bytes);
        }
        let keeps = suits(journal);
        let mut bytes = vec![0; if keeps { LEN.max(len) } else { len }];
        let got = journal.read_up_to(address, &mut bytes)?;
        bytes.truncate(got);
        let wanted = bytes[..len.min(got)].to_vec();
        if keeps {
            *self.0.lock() = (address, bytes);
        }
        Ok(wanted)
    }
}

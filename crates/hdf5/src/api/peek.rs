//! Telling what many objects are without opening them.

use esker_array::Datatype;
use esker_error::Result;

use crate::format::header::{Header, flag, kind};
use crate::format::{Cursor, datatype, is_sealed};
use crate::transaction::Engine;
use crate::{Dataspace, File};

/// Headers this near each other are read together. Copying the gap costs less than another read.
const GAP: u64 = 8192;
/// What is read from the last header's start on. It holds the first block of nearly any header.
const TAIL: usize = 1024;

/// The dataspace and the type in the header that `bytes` begin with, if its first block is whole and has both.
fn decode(engine: &Engine, bytes: &[u8]) -> Option<(Dataspace, Datatype)> {
    let (mut header, prefix) = Header::decode_prefix(bytes).ok()?;
    let block = bytes.get(..header.first_len).filter(|block| header.old_version || is_sealed(block))?;
    let messages = block.get(prefix..block.len() - if header.old_version { 0 } else { 4 })?;
    header.decode_messages(messages, engine.pager.sizes).ok()?;
    let own = |kind| header.find(kind).filter(|message| message.flags & flag::SHARED == 0);
    let stored =
        datatype::decode(&mut Cursor::new(&own(kind::DATATYPE)?.data, engine.pager.sizes, "datatype"));
    Some((Dataspace::decode(&own(kind::DATASPACE)?.data, engine.pager.sizes).ok()?, stored.ok()?))
}

impl File {
    /// The committed dataspace and type of each object that is plainly a dataset. What another is, or what is wrong
    /// with it, takes opening it.
    pub fn peek_datasets(&self, addresses: &[u64]) -> Result<Vec<Option<(Dataspace, Datatype)>>> {
        self.view(|engine| {
            let (mut found, mut window) = (Vec::with_capacity(addresses.len()), Vec::new());
            for run in
                addresses.chunk_by(|&first, &next| next.checked_sub(first).is_some_and(|gap| gap <= GAP))
            {
                let offset = |address: u64| (address - run[0]) as usize;
                window.resize(offset(run[run.len() - 1]) + TAIL, 0);
                let len = engine.pager.journal.read_up_to(run[0], &mut window).unwrap_or(0);
                found
                    .extend(run.iter().map(|&address| decode(engine, window[..len].get(offset(address)..)?)));
            }
            Ok(found)
        })
    }
}

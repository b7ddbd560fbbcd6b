//! Reading an object's header, and the messages that it shares with others.

use std::borrow::Cow;
use std::sync::Arc;

use esker_array::Datatype;
use esker_error::{Result, error, fail};

use crate::format::header::{Header, Message, flag, kind};
use crate::format::shared::{self, Shared};
use crate::format::{Cursor, Extent, datatype};
use crate::pager::{Pager, Structure, Walk};
use crate::structures::heap::fractal::FractalHeap;

pub const CONTINUATION: Structure = Structure::sealed("object header", b"OCHK");

/// The header at `address` as the journal has it.
pub fn header(pager: &Pager, address: u64) -> Result<Header> {
    pager.retrying(|| {
        let first = pager.read_sized(address, |prefix| Ok(Header::decode_prefix(prefix)?.0.first_len))?;
        let (mut header, prefix) = Header::decode_prefix(&first)?;
        if header.old_version {
            header.decode_messages(&first[prefix..], pager.sizes)?;
        } else {
            Pager::verify(Structure::sealed("object header", b"OHDR"), address, &first)?;
            header.decode_messages(&first[prefix..first.len() - 4], pager.sizes)?;
        }
        let (mut walk, mut next, mut total) = (Walk::default(), 0, 0u64);
        while let Some(&extent) = header.continuations.get(next) {
            next += 1;
            total = total.saturating_add(extent.len);
            if next > 4 {
                walk.enter(extent.address, extent.len)?;
                // Blocks that do not overlap are no longer than the file.
                pager.journal.check(Extent::new(0, total))?;
            }
            let block = pager.read_exactly(extent)?;
            if header.old_version {
                header.decode_messages(&block, pager.sizes)?;
            } else {
                Pager::verify(CONTINUATION, extent.address, &block)?;
                header.decode_messages(block.get(4..block.len() - 4).unwrap_or_default(), pager.sizes)?;
            }
        }
        Ok(header)
    })
}

/// The message of `kind` that `pointer` names, and the address of the header that holds it, if one does.
pub fn shared_message(pager: &Pager, kind: u16, pointer: &[u8]) -> Result<(Vec<u8>, Option<u64>)> {
    match Shared::decode(pointer, pager.sizes)? {
        Shared::Header(address) => {
            let header = self::header(pager, address)?;
            let message = header.find(kind).filter(|message| message.flags & flag::SHARED == 0);
            let message = message
                .ok_or_else(|| error!(Damaged, "the shared message at address {address} is missing"))?;
            Ok((message.data.to_vec(), Some(address)))
        }
        Shared::Heap(id) => {
            let Some(table) = pager.superblock.shared_table else {
                fail!(Damaged, "the table of shared messages is missing")
            };
            let table = pager.block(
                Structure::sealed("shared message table", b"SMTB"),
                table.address,
                table.len as usize,
            )?;
            let kind = if kind == kind::OLD_FILL { kind::FILL } else { kind };
            Ok((
                FractalHeap::open(pager, shared::find_heap(&table, pager.sizes, kind)?)?.object(pager, id)?,
                None,
            ))
        }
    }
}

/// A message's bytes, wherever they are.
pub fn message<'a>(pager: &Pager, message: &'a Message) -> Result<Cow<'a, [u8]>> {
    if message.flags & flag::SHARED == 0 {
        return Ok(Cow::Borrowed(&message.data));
    }
    Ok(Cow::Owned(shared_message(pager, message.kind, &message.data)?.0))
}

/// Decodes a datatype message, and gives the address of the named datatype that it points to, if it does.
pub fn datatype(pager: &Pager, bytes: &[u8], is_shared: bool) -> Result<(Arc<Datatype>, Option<u64>)> {
    own_datatype(pager, bytes, is_shared).map(|(datatype, named)| (Arc::new(datatype), named))
}

#[inline]
pub fn own_datatype(pager: &Pager, bytes: &[u8], is_shared: bool) -> Result<(Datatype, Option<u64>)> {
    let decode = |bytes| datatype::decode(&mut Cursor::new(bytes, pager.sizes, "datatype"));
    if !is_shared {
        return Ok((decode(bytes)?, None));
    }
    let (bytes, named) = shared_message(pager, kind::DATATYPE, bytes)?;
    Ok((decode(&bytes)?, named))
}

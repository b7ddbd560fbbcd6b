//! Pointers to shared messages, and the table of their heaps (specification IV.A.2 and III.I).

use esker_error::Result;

use super::{Cursor, Encoder, Sizes};

/// Where a shared message is.
pub enum Shared<'a> {
    /// In another object's header, as a named datatype is.
    Header(u64),
    /// In the file's heap for messages of its type.
    Heap(&'a [u8]),
}

impl<'a> Shared<'a> {
    pub fn decode(bytes: &'a [u8], sizes: Sizes) -> Result<Self> {
        let mut cursor = Cursor::new(bytes, sizes, "shared message");
        let (version, place) = (cursor.version(1..=3)?, cursor.u8()?);
        if version == 3 && place == 1 {
            return Ok(Self::Heap(cursor.take(8)?));
        }
        cursor.skip(if version == 1 { 6 + sizes.of_length() } else { 0 })?;
        Ok(Self::Header(cursor.defined_address()?))
    }
}

pub fn encode_pointer(header: u64, sizes: Sizes) -> Vec<u8> {
    let mut out = Encoder::new(sizes);
    out.bytes(&[2, 2]);
    out.address(Some(header));
    out.finish()
}

/// The table's address and length, from the superblock extension's message.
pub fn decode_table_message(bytes: &[u8], sizes: Sizes) -> Result<(u64, usize)> {
    let mut cursor = Cursor::new(bytes, sizes, "shared message table");
    cursor.version(0..=0)?;
    Ok((cursor.defined_address()?, 8 + usize::from(cursor.u8()?) * (14 + 2 * sizes.of_address())))
}

/// The heap that holds shared messages of `kind`.
pub fn find_heap(table: &[u8], sizes: Sizes, kind: u16) -> Result<u64> {
    let mut cursor = Cursor::new(table, sizes, "shared message table");
    cursor.signature(b"SMTB")?;
    loop {
        cursor.skip(2)?;
        let kinds = cursor.u16()?;
        cursor.skip(10 + sizes.of_address())?;
        if let Some(heap) = cursor.address()?.filter(|_| kind < 16 && kinds >> kind & 1 != 0) {
            return Ok(heap);
        }
    }
}

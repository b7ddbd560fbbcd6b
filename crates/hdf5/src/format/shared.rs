//! Pointers to shared messages, and the table of their heaps (specification IV.A.2 and III.I).

use esker_error::{Result, error};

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

/// One of the table's indexes.
pub struct Index {
    kinds: u16,
    pub address: Option<u64>,
    /// The bytes in use, if the index is a list and not a B-tree.
    pub list_len: Option<u64>,
    pub heap: Option<u64>,
}

pub fn decode_table(table: &[u8], sizes: Sizes) -> Result<Vec<Index>> {
    let mut cursor = Cursor::new(table, sizes, "shared message table");
    cursor.signature(b"SMTB")?;
    let mut indexes = Vec::new();
    while cursor.rest().len() > 4 {
        cursor.skip(1)?;
        let (is_list, kinds) = (cursor.u8()? == 0, cursor.u16()?);
        cursor.skip(8)?;
        let record_len = 5 + (4 + sizes.of_address()).max(12) as u64;
        let list_len = Some(8 + u64::from(cursor.u16()?) * record_len).filter(|_| is_list);
        indexes.push(Index { kinds, list_len, address: cursor.address()?, heap: cursor.address()? });
    }
    Ok(indexes)
}

/// The heap that holds shared messages of `kind`.
pub fn find_heap(table: &[u8], sizes: Sizes, kind: u16) -> Result<u64> {
    let holds = |index: &Index| kind < 16 && index.kinds >> kind & 1 != 0;
    let heap = decode_table(table, sizes)?.into_iter().filter(holds).find_map(|index| index.heap);
    heap.ok_or_else(|| error!(Damaged, "damaged shared message table: it has no heap for type {kind}"))
}

//! The metadata cache image: a block of metadata that stands in for what is at each entry's own address.

use esker_error::Result;

use super::{Cursor, Extent, Sizes};

/// Where the image is, from the superblock extension's message.
pub fn decode_message(bytes: &[u8], sizes: Sizes) -> Result<Option<Extent>> {
    let mut cursor = Cursor::new(bytes, sizes, "cache image");
    cursor.version(0..=0)?;
    let (address, len) = (cursor.address()?, cursor.length()?);
    Ok(address.map(|address| Extent::new(address, len)))
}

/// Each entry's address and bytes.
pub fn decode(bytes: &[u8], sizes: Sizes) -> Result<Vec<(u64, &[u8])>> {
    let mut cursor = Cursor::new(bytes, sizes, "cache image");
    cursor.signature(b"MDCI")?;
    cursor.version(0..=0)?;
    cursor.skip(1 + sizes.of_length())?;
    let count = cursor.u32()?;
    let entry = |_| {
        cursor.skip(8)?;
        let parents = usize::from(cursor.u16()?);
        cursor.skip(4)?;
        let (address, len) = (cursor.defined_address()?, cursor.length()?);
        cursor.skip(parents * sizes.of_address())?;
        Ok((address, cursor.take(len as usize)?))
    };
    (0..count).map(entry).collect()
}

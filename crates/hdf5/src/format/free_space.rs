//! Where a stock writer's free-space managers are (specification III.H, and the file space info message).

use esker_error::Result;

use super::{Cursor, Extent, Sizes};

/// The managers that a file space info message names.
pub fn decode_message(bytes: &[u8], sizes: Sizes) -> Result<Vec<u64>> {
    let mut cursor = Cursor::new(bytes, sizes, "file space info");
    let (version, strategy) = (cursor.version(0..=1)?, cursor.u8()?);
    let persists = if version == 0 { strategy == 1 } else { cursor.u8()? != 0 };
    if !persists {
        return Ok(Vec::new());
    }
    // The threshold, and in version 1 the page size, the page's threshold and the end of the file.
    cursor.skip(sizes.of_length() + usize::from(version) * (sizes.of_length() + 2 + sizes.of_address()))?;
    (0..6 << version).filter_map(|_| cursor.address().transpose()).collect()
}

pub fn header_len(sizes: Sizes) -> u64 {
    (18 + 7 * sizes.of_length() + sizes.of_address()) as u64
}

/// A manager's list of sections, if it has one.
pub fn decode_header(bytes: &[u8], sizes: Sizes) -> Result<Option<Extent>> {
    let mut cursor = Cursor::new(bytes, sizes, "free-space manager");
    cursor.skip(14 + 5 * sizes.of_length())?;
    let (address, len) = (cursor.address()?, cursor.length()?);
    Ok(address.map(|address| Extent::new(address, len)))
}

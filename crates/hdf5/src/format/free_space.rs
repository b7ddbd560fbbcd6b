//! Where a stock writer's free-space managers are (specification III.H, and the file space info message).

use esker_error::Result;

use super::file_space::FileSpace;
use super::{Cursor, Extent, Sizes, get_address};

/// The managers that a file space info message names.
pub fn decode_message(bytes: &[u8], sizes: Sizes) -> Result<Vec<u64>> {
    let addresses = &bytes[FileSpace::decode(bytes, sizes)?.1];
    Ok(addresses.chunks_exact(sizes.of_address()).filter_map(get_address).collect())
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

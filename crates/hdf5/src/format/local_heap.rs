//! Local heaps (specification III.D).

use esker_error::{Result, error};

use super::{Cursor, Encoder, Extent, Sizes, until_nul};

pub fn header_len(sizes: Sizes) -> usize {
    8 + 2 * sizes.of_length() + sizes.of_address()
}

/// Where the heap's data is.
pub fn decode(bytes: &[u8], sizes: Sizes) -> Result<Extent> {
    let mut cursor = Cursor::new(bytes, sizes, "local heap");
    cursor.signature(b"HEAP")?;
    cursor.version(0..=0)?;
    cursor.skip(3)?;
    let len = cursor.length()?;
    cursor.length()?;
    Ok(Extent::new(cursor.defined_address()?, len))
}

pub fn name(data: &[u8], offset: u64) -> Result<&[u8]> {
    data.get(offset as usize..)
        .map(until_nul)
        .ok_or_else(|| error!(Damaged, "a name lies outside its local heap"))
}

/// The data of a heap that holds `names`, and the offset of each.
pub fn pack<'a>(names: impl Iterator<Item = &'a [u8]>) -> (Vec<u8>, Vec<u64>) {
    // Offset 0 holds the empty name.
    let mut data = vec![0; 8];
    let place = |name: &[u8]| {
        let offset = data.len();
        data.extend_from_slice(name);
        data.resize((data.len() + 1).next_multiple_of(8), 0);
        offset as u64
    };
    let offsets = names.map(place).collect();
    (data, offsets)
}

/// A full heap at `address`, with its data after its header.
pub fn encode(address: u64, data: &[u8], sizes: Sizes) -> Vec<u8> {
    const NO_FREE_BLOCK: u64 = 1;
    let mut out = Encoder::new(sizes);
    out.bytes(b"HEAP\0\0\0\0");
    out.length(data.len() as u64);
    out.length(NO_FREE_BLOCK);
    out.address(Some(address + padded_header_len(sizes) as u64));
    out.zeros(padded_header_len(sizes) - out.len());
    out.bytes(data);
    out.finish()
}

/// The header with its padding.
pub fn padded_header_len(sizes: Sizes) -> usize {
    header_len(sizes).next_multiple_of(8)
}

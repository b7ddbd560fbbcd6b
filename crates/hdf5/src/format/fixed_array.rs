//! The fixed array chunk index (specification VII.C).

use esker_error::Result;

use super::{Cursor, Encoder, Sizes};

#[derive(Clone, Copy)]
pub struct Header {
    pub filtered: bool,
    pub element_len: usize,
    pub page_bits: u8,
    pub count: u64,
    pub block: Option<u64>,
    pub sizes: Sizes,
}

impl Header {
    pub fn len(sizes: Sizes) -> usize {
        12 + sizes.of_length() + sizes.of_address()
    }

    pub fn decode(bytes: &[u8], sizes: Sizes) -> Result<Self> {
        let mut cursor = Cursor::new(bytes, sizes, "fixed array");
        cursor.skip(4)?;
        cursor.version(0..=0)?;
        let (filtered, element_len, page_bits) = (cursor.u8()? != 0, cursor.u8()?.into(), cursor.u8()?);
        let (count, block) = (cursor.length()?, cursor.address()?);
        if page_bits > 32 || count > 1 << 48 {
            return Err(cursor.damaged("its size is impossible"));
        }
        Ok(Self { filtered, element_len, page_bits, count, block, sizes })
    }

    pub fn encode(&self) -> Vec<u8> {
        let mut out = Encoder::new(self.sizes);
        out.bytes(b"FAHD\0");
        out.bytes(&[self.filtered.into(), self.element_len as u8, self.page_bits]);
        out.length(self.count);
        out.address(self.block);
        out.checksum();
        out.finish()
    }

    /// The data block's bytes before its elements, or before its bitmap of pages.
    pub fn prefix_len(&self) -> usize {
        6 + self.sizes.of_address()
    }

    /// 0 if the data block holds the elements itself.
    pub fn page_count(&self) -> u64 {
        if self.count > 1 << self.page_bits { self.count.div_ceil(1 << self.page_bits) } else { 0 }
    }

    /// The data block without its pages.
    pub fn block_len(&self) -> usize {
        let pages = self.page_count() as usize;
        self.prefix_len()
            + 4
            + if pages > 0 { pages.div_ceil(8) } else { self.count as usize * self.element_len }
    }

    /// A page's offset from the start of the data block, and how many elements it holds.
    pub fn page(&self, page: u64) -> (u64, usize) {
        let first = page << self.page_bits;
        let offset = self.block_len() as u64 + first * self.element_len as u64 + 4 * page;
        (offset, (self.count - first).min(1 << self.page_bits) as usize)
    }
}

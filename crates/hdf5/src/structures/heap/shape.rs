//! The shape of the fractal heaps that Esker makes, and where their blocks go.
//!
//! netCDF-Java fails at an indirect block below the root. With the stock library's shape that is at 512 KiB, but
//! h5py keeps links and attributes out of heaps, so Java reads its files far beyond that size. A large heap
//! therefore gets a wide table, of which it uses only the row of the largest direct blocks.

use crate::format::fractal_heap::Header;
use crate::pager::Pager;

/// The widths for large heaps. A wider table would need a first block of under 512 bytes.
const WIDTHS: [u64; 2] = [32, 256];
/// A heap that no width holds has the narrow table again, and is not rebuilt once it has this many bytes.
const OUTGROWN: u64 = 8 << 20;

/// The stock library's table.
fn narrow(pager: &Pager, id_len: usize) -> Header {
    let mut header = Header::new(id_len, pager.sizes);
    // netCDF-Java does not add the user block to the address of a huge object.
    if pager.journal.volume().base > 0 {
        header.max_managed = (header.max_block_len - header.block_prefix_len() as u64) as u32;
    }
    header
}

/// The stock library needs the first row of a table to fit the smallest indirect block below the root.
fn wide(narrow: &Header, width: u64) -> Header {
    Header { width, first_block_len: 2 * narrow.max_block_len / width, ..narrow.clone() }
}

/// An empty heap for objects of these lengths, with room for more.
pub fn choose(pager: &Pager, id_len: usize, lens: impl Iterator<Item = usize> + Clone) -> Header {
    let mut narrow = narrow(pager, id_len);
    let expected: usize = lens.clone().filter(|&len| len <= narrow.max_managed as usize).sum();
    narrow.first_block_len =
        ((expected + narrow.block_prefix_len()) as u64).next_power_of_two().clamp(512, 4096);
    let suits = |header: &Header| header.ends_by(header.direct_span() / 8 * 7, 0, lens.clone());
    if suits(&narrow) {
        return narrow;
    }
    let possible = |header: &Header| header.direct_span() < 1 << header.offset_bits;
    WIDTHS.iter().map(|&width| wide(&narrow, width)).filter(possible).find(suits).unwrap_or(narrow)
}

/// Whether a heap has one of these shapes, and should keep it for more objects. Its last block has `room` bytes.
pub fn keeps(pager: &Pager, header: &Header, room: u64, lens: impl Iterator<Item = usize>) -> bool {
    let narrow = narrow(pager, header.id_len.clamp(7, 8));
    let limits = |h: &Header| (h.id_len, h.checksums_blocks, h.max_managed, h.max_block_len, h.offset_bits);
    let table = |h: &Header| (h.width, h.first_block_len);
    let is_narrow = header.width == narrow.width && header.first_block_len <= 4096;
    limits(header) == limits(&narrow)
        && (is_narrow || WIDTHS.iter().any(|&width| table(header) == table(&wide(&narrow, width))))
        && (is_narrow && header.allocated >= OUTGROWN || header.ends_by(header.direct_span(), room, lens))
}

impl Header {
    /// The range of offsets that the root's own direct blocks can cover.
    fn direct_span(&self) -> u64 {
        2 * self.width * self.max_block_len
    }

    pub fn is_widest(&self) -> bool {
        self.width == WIDTHS[1]
    }

    /// The offset from which the next direct block is sought.
    pub fn frontier(&self) -> u64 {
        match (self.root, self.root_rows) {
            (None, _) if self.width >= WIDTHS[0] => self.direct_span() / 2,
            (None, _) => 0,
            (_, 0) => self.first_block_len,
            _ => self.next_block,
        }
    }

    /// The length of the direct block that would start at `offset`.
    fn block_len_at(&self, mut offset: u64) -> u64 {
        loop {
            let cell = self.cell_at(offset);
            if cell.len <= self.max_block_len {
                return cell.len;
            }
            offset -= cell.offset;
        }
    }

    /// The offset and length of the first direct block from `offset` on that holds `room` bytes.
    pub fn block_for(&self, mut offset: u64, room: u64) -> (u64, u64) {
        while self.block_len_at(offset) < self.block_prefix_len() as u64 + room {
            offset += self.block_len_at(offset);
        }
        (offset, self.block_len_at(offset))
    }

    /// Whether the blocks would end by `limit` with objects of these lengths added.
    fn ends_by(&self, limit: u64, mut room: u64, lens: impl Iterator<Item = usize>) -> bool {
        let mut end = self.frontier();
        for len in lens.map(|len| len as u64).filter(|&len| len <= self.max_managed.into()) {
            if len > room {
                if end >= limit {
                    return false;
                }
                let (offset, block_len) = self.block_for(end, len);
                (end, room) = (offset + block_len, block_len - self.block_prefix_len() as u64);
            }
            room -= len;
        }
        end <= limit
    }
}

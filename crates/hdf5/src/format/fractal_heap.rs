//! Fractal heap headers, blocks and object ids (specification III.G).

use esker_codec::Filter;
use esker_error::{Result, ensure};

use super::{Cursor, Encoder, Sizes, bytes_for, get_uint, pipeline, put_uint};

#[derive(Clone)]
pub struct Header {
    pub sizes: Sizes,
    pub id_len: usize,
    pub checksums_blocks: bool,
    /// Larger objects are huge: each lies alone, outside the blocks.
    pub max_managed: u32,
    pub last_huge_id: u64,
    pub huge_tree: Option<u64>,
    /// Bytes in the blocks that hold no object.
    pub unused: u64,
    pub free_space_manager: Option<u64>,
    /// The range of offsets that the root block covers.
    pub span: u64,
    /// Bytes in all direct blocks.
    pub allocated: u64,
    /// The offset of the next direct block, if the root is indirect.
    pub next_block: u64,
    pub managed_count: u64,
    pub huge_bytes: u64,
    pub huge_count: u64,
    pub tiny: [u64; 2],
    pub width: u64,
    pub first_block_len: u64,
    pub max_block_len: u64,
    pub offset_bits: u16,
    pub first_root_rows: u16,
    pub root: Option<u64>,
    /// 0 if the root is a direct block.
    pub root_rows: u64,
    /// A filtered direct root's stored size and filter mask.
    pub filtered_root: (u64, u32),
    pub filters: Vec<Filter>,
}

pub type EncodedId = smallvec::SmallVec<[u8; 8]>;

/// What an object's id says.
pub enum Id<'a> {
    Managed {
        offset: u64,
        len: usize,
    },
    /// The key in the tree of huge objects, or the tree's record itself if the id is long enough.
    Huge(&'a [u8]),
    Tiny(&'a [u8]),
}

/// The entry of an indirect block that covers some offset.
pub struct Cell {
    pub number: u64,
    /// From the start of the indirect block.
    pub offset: u64,
    pub len: u64,
}

impl Header {
    /// An empty heap whose direct blocks have no checksums, so that appending to one changes nothing in use.
    pub fn new(id_len: usize, sizes: Sizes) -> Self {
        Self {
            sizes,
            id_len,
            checksums_blocks: false,
            max_managed: 4096,
            last_huge_id: 0,
            huge_tree: None,
            unused: 0,
            free_space_manager: None,
            span: 0,
            allocated: 0,
            next_block: 0,
            managed_count: 0,
            huge_bytes: 0,
            huge_count: 0,
            tiny: [0; 2],
            width: 4,
            first_block_len: 512,
            max_block_len: if sizes.length > 2 { 65_536 } else { 8192 },
            offset_bits: 8 * (id_len as u16 - 3).min(sizes.length.into()),
            first_root_rows: 1,
            root: None,
            root_rows: 0,
            filtered_root: (0, 0),
            filters: Vec::new(),
        }
    }

    pub fn unfiltered_len(sizes: Sizes) -> usize {
        26 + 12 * sizes.of_length() + 3 * sizes.of_address()
    }

    pub fn len(prefix: &[u8], sizes: Sizes) -> Result<usize> {
        let mut cursor = Cursor::new(prefix, sizes, "fractal heap");
        cursor.signature(b"FRHP")?;
        cursor.skip(3)?;
        let filters = usize::from(cursor.u16()?);
        Ok(Self::unfiltered_len(sizes) + if filters > 0 { sizes.of_length() + 4 + filters } else { 0 })
    }

    pub fn decode(bytes: &[u8], sizes: Sizes) -> Result<Self> {
        let mut cursor = Cursor::new(bytes, sizes, "fractal heap");
        cursor.skip(4)?;
        cursor.version(0..=0)?;
        let (id_len, filters_len) = (cursor.u16()?.into(), cursor.u16()?);
        let mut header = Self {
            sizes,
            id_len,
            checksums_blocks: cursor.u8()? & 2 != 0,
            max_managed: cursor.u32()?,
            last_huge_id: cursor.length()?,
            huge_tree: cursor.address()?,
            unused: cursor.length()?,
            free_space_manager: cursor.address()?,
            span: cursor.length()?,
            allocated: cursor.length()?,
            next_block: cursor.length()?,
            managed_count: cursor.length()?,
            huge_bytes: cursor.length()?,
            huge_count: cursor.length()?,
            tiny: [cursor.length()?, cursor.length()?],
            width: cursor.u16()?.into(),
            first_block_len: cursor.length()?,
            max_block_len: cursor.length()?,
            offset_bits: cursor.u16()?,
            first_root_rows: cursor.u16()?,
            root: cursor.address()?,
            root_rows: cursor.u16()?.into(),
            filtered_root: (0, 0),
            filters: Vec::new(),
        };
        if filters_len > 0 {
            header.filtered_root = (cursor.length()?, cursor.u32()?);
            header.filters = pipeline::decode(cursor.take(filters_len.into())?)?;
        }
        let table = [header.width, header.first_block_len, header.max_block_len];
        let sound = table.iter().all(|size| size.is_power_of_two() && *size <= 1 << 31)
            && header.first_block_len <= header.max_block_len
            && header.offset_bits <= 64
            && header.root_rows + u64::from((header.width * header.first_block_len).ilog2()) <= 64;
        ensure!(sound, Damaged, "damaged fractal heap: its table of blocks is impossible");
        Ok(header)
    }

    /// Encodes a header that has no filters.
    pub fn encode(&self) -> Vec<u8> {
        let mut out = Encoder::with_capacity(self.sizes, 160);
        out.bytes(b"FRHP\0");
        out.u16(self.id_len as u16);
        out.u16(0);
        out.u8(u8::from(self.checksums_blocks) << 1);
        out.u32(self.max_managed);
        out.length(self.last_huge_id);
        out.address(self.huge_tree);
        out.length(self.unused);
        out.address(self.free_space_manager);
        let counts = [
            self.span,
            self.allocated,
            self.next_block,
            self.managed_count,
            self.huge_bytes,
            self.huge_count,
        ];
        counts.into_iter().chain(self.tiny).for_each(|count| out.length(count));
        out.u16(self.width as u16);
        out.length(self.first_block_len);
        out.length(self.max_block_len);
        out.u16(self.offset_bits);
        out.u16(self.first_root_rows);
        out.address(self.root);
        out.u16(self.root_rows as u16);
        out.checksum();
        out.finish()
    }

    fn offset_len(&self) -> usize {
        usize::from(self.offset_bits).div_ceil(8)
    }

    fn size_len(&self) -> usize {
        (self.max_block_len.ilog2() as usize).div_ceil(8).min(bytes_for(self.max_managed.into()))
    }

    pub fn decode_id<'a>(&self, id: &'a [u8]) -> Result<Id<'a>> {
        let mut cursor = Cursor::new(id, self.sizes, "fractal heap id");
        let first = cursor.u8()?;
        match first >> 4 {
            0 => Ok(Id::Managed {
                offset: cursor.uint(self.offset_len())?,
                len: cursor.uint(self.size_len())? as usize,
            }),
            1 => Ok(Id::Huge(cursor.rest())),
            2 => Ok(Id::Tiny(cursor.take(usize::from(first & 15) + 1)?)),
            _ => Err(cursor.damaged("its type is unknown")),
        }
    }

    pub fn managed_id(&self, offset: u64, len: usize) -> EncodedId {
        let mut id = EncodedId::from_elem(0, self.id_len);
        let (start, size) = id[1..].split_at_mut(self.offset_len());
        put_uint(start, offset);
        put_uint(size, len as u64);
        id
    }

    /// The bytes of a huge object's record before its key: address, stored size and, if filtered, mask and size.
    pub fn huge_place_len(&self) -> usize {
        let filtered = if self.filters.is_empty() { 0 } else { 4 + self.sizes.of_length() };
        self.sizes.of_address() + self.sizes.of_length() + filtered
    }

    /// The signature, version, heap address and offset that begin either kind of block.
    pub fn block_prefix_len(&self) -> usize {
        5 + self.sizes.of_address() + self.offset_len()
    }

    pub fn block_prefix(&self, signature: &[u8; 4], heap: u64, offset: u64) -> Vec<u8> {
        let mut out = Encoder::new(self.sizes);
        out.bytes(signature);
        out.u8(0);
        out.address(Some(heap));
        out.uint(offset, self.offset_len());
        out.finish()
    }

    /// Whether `block` says that it lies at `offset` in the heap.
    pub fn is_block_at(&self, block: &[u8], offset: u64) -> bool {
        block.get(5 + self.sizes.of_address()..self.block_prefix_len()).map(get_uint) == Some(offset)
    }

    /// The first two rows hold blocks of the first size, and each later row doubles it.
    pub fn cell_at(&self, offset: u64) -> Cell {
        let first_row = self.width * self.first_block_len;
        let row = (offset / first_row).checked_ilog2().map_or(0, |log| log + 1);
        let len = self.first_block_len << row.saturating_sub(1);
        Cell {
            number: u64::from(row) * self.width + offset / len % self.width,
            offset: offset / len * len,
            len,
        }
    }

    /// The rows of an indirect block that covers `span` bytes.
    pub fn rows_for(&self, span: u64) -> u64 {
        (span / (self.width * self.first_block_len)).checked_ilog2().map_or(0, |log| u64::from(log) + 1)
    }

    /// Where entry `number` begins in an indirect block.
    pub fn entry_at(&self, number: u64) -> usize {
        let direct = (u64::from((self.max_block_len / self.first_block_len).ilog2()) + 2) * self.width;
        let extra = if self.filters.is_empty() { 0 } else { self.sizes.of_length() + 4 };
        self.block_prefix_len()
            + number as usize * self.sizes.of_address()
            + number.min(direct) as usize * extra
    }

    pub fn indirect_len(&self, rows: u64) -> usize {
        self.entry_at(rows * self.width) + 4
    }
}

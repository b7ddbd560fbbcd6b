//! The extensible array chunk index (specification VII.D).

use esker_error::{Result, ensure};

use super::{Cursor, Encoder, Sizes};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Parameters {
    pub max_bits: u8,
    pub index_elements: u8,
    pub min_pointers: u8,
    pub min_elements: u8,
    pub page_bits: u8,
}

impl Parameters {
    /// What the stock library always uses.
    pub const STOCK: Self =
        Self { max_bits: 32, index_elements: 4, min_pointers: 4, min_elements: 16, page_bits: 10 };
}

#[derive(Clone, Copy)]
pub struct Header {
    pub filtered: bool,
    pub element_len: usize,
    pub parameters: Parameters,
    /// The count and the bytes of super blocks, and of data blocks.
    pub super_blocks: [u64; 2],
    pub data_blocks: [u64; 2],
    /// One more than the greatest index ever set.
    pub end: u64,
    /// How many elements the blocks have room for.
    pub capacity: u64,
    pub index_block: Option<u64>,
    pub sizes: Sizes,
}

/// A run of data blocks of one size. The first few runs hang from the index block, the rest from a super block.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Run {
    pub number: u32,
    /// The first element's index, counted after those in the index block.
    pub first: u64,
    pub blocks: u64,
    pub block_elements: u64,
    /// Pages in each data block, or 0.
    pub pages: u64,
}

impl Header {
    pub fn len(sizes: Sizes) -> usize {
        16 + 6 * sizes.of_length() + sizes.of_address()
    }

    pub fn new(filtered: bool, element_len: usize, parameters: Parameters, sizes: Sizes) -> Result<Self> {
        let Parameters { max_bits, min_pointers, min_elements, page_bits, .. } = parameters;
        let (super_blocks, data_blocks, index_block) = ([0; 2], [0; 2], None);
        let header = Self {
            filtered,
            element_len,
            parameters,
            super_blocks,
            data_blocks,
            end: 0,
            capacity: 0,
            index_block,
            sizes,
        };
        let sound = min_pointers.is_power_of_two()
            && min_elements.is_power_of_two()
            && (24..=48).contains(&max_bits)
            && page_bits <= 32
            && u64::from(min_pointers) * u64::from(min_elements) <= 1 << page_bits;
        ensure!(sound, Damaged, "damaged extensible array: its parameters are impossible");
        Ok(header)
    }

    pub fn decode(bytes: &[u8], sizes: Sizes) -> Result<Self> {
        let mut cursor = Cursor::new(bytes, sizes, "extensible array");
        cursor.skip(4)?;
        cursor.version(0..=0)?;
        let (filtered, element_len) = (cursor.u8()? != 0, cursor.u8()?.into());
        let parameters = Parameters {
            max_bits: cursor.u8()?,
            index_elements: cursor.u8()?,
            min_elements: cursor.u8()?,
            min_pointers: cursor.u8()?,
            page_bits: cursor.u8()?,
        };
        Ok(Self {
            super_blocks: [cursor.length()?, cursor.length()?],
            data_blocks: [cursor.length()?, cursor.length()?],
            end: cursor.length()?.min(1 << parameters.max_bits.min(48)),
            capacity: cursor.length()?,
            index_block: cursor.address()?,
            ..Self::new(filtered, element_len, parameters, sizes)?
        })
    }

    pub fn encode(&self) -> Vec<u8> {
        let p = self.parameters;
        let mut out = Encoder::with_capacity(self.sizes, 80);
        out.bytes(b"EAHD\0");
        out.bytes(&[self.filtered.into(), self.element_len as u8]);
        out.bytes(&[p.max_bits, p.index_elements, p.min_elements, p.min_pointers, p.page_bits]);
        let counts = self.super_blocks.into_iter().chain(self.data_blocks).chain([self.end, self.capacity]);
        counts.for_each(|count| out.length(count));
        out.address(self.index_block);
        out.checksum();
        out.finish()
    }

    pub fn run_count(&self) -> u32 {
        1 + u32::from(self.parameters.max_bits) - self.parameters.min_elements.ilog2()
    }

    pub fn run(&self, number: u32) -> Run {
        let min = u64::from(self.parameters.min_elements);
        let block_elements = min << number.div_ceil(2);
        let pages = Some(block_elements >> self.parameters.page_bits).filter(|&pages| pages > 1).unwrap_or(0);
        Run { number, first: ((1 << number) - 1) * min, blocks: 1 << (number / 2), block_elements, pages }
    }

    /// The run that holds `index`, which is counted after the index block's elements.
    pub fn run_of(&self, index: u64) -> Run {
        self.run((index / u64::from(self.parameters.min_elements) + 1).ilog2())
    }

    fn direct_runs(&self) -> u32 {
        2 * self.parameters.min_pointers.ilog2()
    }

    pub fn has_super_block(&self, run: Run) -> bool {
        run.number >= self.direct_runs()
    }

    /// Where the index block's elements begin.
    pub fn index_prefix_len(&self) -> usize {
        6 + self.sizes.of_address()
    }

    /// Where the index block points to the run's super block or, if it has none, to its first data block.
    pub fn pointer_at(&self, number: u32) -> usize {
        let direct: u64 = (0..number.min(self.direct_runs())).map(|run| 1 << (run / 2)).sum();
        let pointers = direct as usize + number.saturating_sub(self.direct_runs()) as usize;
        let elements = usize::from(self.parameters.index_elements) * self.element_len;
        self.index_prefix_len() + elements + pointers * self.sizes.of_address()
    }

    pub fn index_block_len(&self) -> usize {
        self.pointer_at(self.run_count()) + 4
    }

    /// The bytes that begin a super block or a data block.
    pub fn prefix_len(&self) -> usize {
        self.index_prefix_len() + usize::from(self.parameters.max_bits).div_ceil(8)
    }

    /// Where a super block's pointers begin, after its bitmap of the pages that exist.
    pub fn super_pointers_at(&self, run: Run) -> usize {
        self.prefix_len() + (run.blocks * run.pages.div_ceil(8)) as usize
    }

    pub fn super_block_len(&self, run: Run) -> usize {
        self.super_pointers_at(run) + run.blocks as usize * self.sizes.of_address() + 4
    }

    /// A data block with its pages.
    pub fn data_block_len(&self, run: Run) -> u64 {
        self.prefix_len() as u64 + 4 + run.block_elements * self.element_len as u64 + 4 * run.pages
    }

    /// A page's offset from the start of its data block.
    pub fn page_offset(&self, page: u64) -> u64 {
        self.prefix_len() as u64 + 4 + page * (((self.element_len as u64) << self.parameters.page_bits) + 4)
    }
}

//! The header of a Blosc chunk (C-Blosc2, "Blosc Chunk Format").

use esker_error::{Result, ensure};

use crate::buffer::{Cursor, cut_short};

pub const SIZE: usize = 16;
const EXTENDED_SIZE: usize = 32;

/// The format that Blosc 1 writes.
pub const VERSION_1: u8 = 2;
/// The alphas of Blosc2 left the last filter slot undefined.
const VERSION_2_ALPHA: u8 = 3;
const VERSION_2: u8 = 5;

pub mod flag {
    pub const SHUFFLE: u8 = 1;
    pub const VERBATIM: u8 = 2;
    pub const BITSHUFFLE: u8 = 4;
    pub const DELTA: u8 = 8;
    pub const UNSPLIT: u8 = 16;
    pub const EXTENDED: u8 = SHUFFLE | BITSHUFFLE;
}

pub mod stage {
    pub const NONE: u8 = 0;
    pub const SHUFFLE: u8 = 1;
    pub const BITSHUFFLE: u8 = 2;
    pub const DELTA: u8 = 3;
    pub const TRUNCATE_FLOATS: u8 = 4;
    pub const BYTE_DELTA: u8 = 35;
    pub const TRUNCATE_INTEGERS: u8 = 36;
}

pub struct Header {
    pub decoded_size: usize,
    /// Includes the header.
    pub stored_size: usize,
    pub(super) size: usize,
    pub(super) version: u8,
    pub(super) flags: u8,
    pub(super) element_size: usize,
    pub(super) block_size: usize,
    /// Each filter and its argument, in the order in which they were applied.
    pub(super) stages: [(u8, u8); 6],
    pub(super) plugin_codec: u8,
    /// Nonzero if every element has the same value.
    pub(super) special: u8,
}

impl Header {
    /// Reads the header of the chunk that `bytes` starts with, and checks that all of the chunk is there.
    pub fn read(bytes: &[u8]) -> Result<Self> {
        let mut input = Cursor(bytes);
        let [version, _, flags, element_size] = input.array()?;
        ensure!(version <= VERSION_2, Unsupported, "Blosc chunk format {version} is not supported");
        ensure!(element_size > 0, Damaged, "the element size is 0");
        let mut header = Self {
            decoded_size: input.u32_le()? as usize,
            block_size: input.u32_le()? as usize,
            stored_size: input.u32_le()? as usize,
            size: SIZE,
            version,
            flags,
            element_size: element_size.into(),
            stages: Default::default(),
            plugin_codec: 0,
            special: 0,
        };
        if flags & flag::EXTENDED == flag::EXTENDED {
            header.extend(input.array()?)?;
        } else {
            let named = [
                (flag::DELTA, stage::DELTA),
                (flag::SHUFFLE, stage::SHUFFLE),
                (flag::BITSHUFFLE, stage::BITSHUFFLE),
            ];
            for (slot, (bit, stage)) in header.stages.iter_mut().zip(named) {
                slot.0 = if flags & bit != 0 { stage } else { stage::NONE };
            }
        }
        if (header.size..=bytes.len()).contains(&header.stored_size) { Ok(header) } else { Err(cut_short()) }
    }

    fn extend(&mut self, bytes: [u8; EXTENDED_SIZE - SIZE]) -> Result<()> {
        let flags = bytes[15];
        ensure!(flags & 1 == 0, Unsupported, "Blosc2 chunks with a dictionary are not supported");
        ensure!(flags & 0x8E == 0, Unsupported, "Blosc2 chunks with flags {flags:#x} are not supported");
        self.size = EXTENDED_SIZE;
        self.stages = std::array::from_fn(|i| (bytes[i], bytes[8 + i]));
        if self.version == VERSION_2_ALPHA {
            self.stages[5] = (stage::NONE, 0);
        }
        self.plugin_codec = bytes[6];
        self.special = flags >> 4;
        Ok(())
    }
}

/// Whether Blosc 1 can store a block as one stream for each byte of the element.
pub fn can_split(element_size: usize, block_size: usize) -> bool {
    element_size <= 16 && block_size / element_size >= 128
}

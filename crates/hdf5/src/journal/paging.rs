//! Finding out whether a file is paged, which its log must know before any object can be read.

use esker_error::{Result, ensure};

use super::Volume;
use crate::format::Extent;
use crate::format::file_space::FileSpace;
use crate::format::header::Header;
use crate::format::superblock::Superblock;

/// The longest prefix of an object header.
const PREFIX: usize = 34;
/// A superblock extension has a few short messages.
const MOST_BYTES: u64 = 1 << 20;
const MOST_BLOCKS: usize = 64;

impl Volume {
    /// The size of the file's pages, if it is paged. The layers above verify the extension's checksums.
    pub fn page_size(&self, superblock: &Superblock) -> Result<Option<u64>> {
        let Some(address) = superblock.extension else { return Ok(None) };
        let mut prefix = [0; PREFIX];
        self.read_up_to(address, &mut prefix)?;
        let (mut header, start) = Header::decode_prefix(&prefix)?;
        // A block of version 2 ends in a checksum, and a continuation begins with a signature.
        let frame = if header.old_version { 0 } else { 4 };
        let (mut next, mut count) = (Some((Extent::new(address, header.first_len as u64), start)), 0);
        while let Some((block, start)) = next {
            let is_sound = block.len <= MOST_BYTES && count < MOST_BLOCKS;
            ensure!(is_sound, Damaged, "damaged superblock extension: it is too long");
            let mut bytes = vec![0; block.len as usize];
            self.read(block.address, &mut bytes)?;
            let messages = bytes.get(start..bytes.len().saturating_sub(frame)).unwrap_or_default();
            header.decode_messages(messages, superblock.sizes)?;
            (next, count) = (header.continuations.get(count).map(|&block| (block, frame)), count + 1);
        }
        Ok(FileSpace::of(&header, superblock.sizes)?.page())
    }
}

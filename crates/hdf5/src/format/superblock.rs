//! The superblock, versions 0 to 3 (specification II.A).

use esker_error::{Result, ensure, fail};

use super::{Cursor, Encoder, Extent, Sizes, get_uint, is_sealed, put_uint, seal};

pub const SIGNATURE: [u8; 8] = *b"\x89HDF\r\n\x1a\n";
/// No superblock is longer.
pub const MAX_LEN: usize = 160;
/// That of a new file.
pub const NEW_LEN: u64 = 48;

/// A superblock, kept with its bytes so that it can be written back with one field changed.
#[derive(Clone)]
pub struct Superblock {
    pub version: u8,
    pub sizes: Sizes,
    /// The end of the file, counted from the superblock.
    pub end: u64,
    pub root: u64,
    pub extension: Option<u64>,
    /// Where the file driver's block is, in versions 0 and 1.
    pub driver: Option<u64>,
    /// Half of the most children in a node of a version 1 B-tree of chunks. The extension may change this and the rest.
    pub chunk_tree_k: u16,
    /// The same for a group's symbol table nodes, and for the nodes of its tree.
    pub group_tree_k: [u16; 2],
    /// The table of shared messages' heaps.
    pub shared_table: Option<Extent>,
    status: u8,
    base_at: usize,
    bytes: Vec<u8>,
}

impl Superblock {
    pub fn decode(bytes: &[u8]) -> Result<Self> {
        let mut cursor = Cursor::new(bytes, Sizes::EIGHT, "superblock");
        cursor.skip(SIGNATURE.len())?;
        let version = cursor.version(0..=3)?;
        cursor.skip(if version < 2 { 4 } else { 0 })?;
        let sizes = Sizes { address: cursor.u8()?, length: cursor.u8()? };
        for size in [sizes.address, sizes.length] {
            ensure!(
                matches!(size, 2 | 4 | 8 | 16),
                Damaged,
                "damaged superblock: it has fields of {size} bytes"
            );
        }
        let status = cursor.u8()?;
        let base_at = [24, 28, 12, 12][usize::from(version)];

        let mut cursor = Cursor::new(bytes, sizes, "superblock");
        cursor.skip(base_at)?;
        let base = cursor.defined_address()?;
        let extension = cursor.address()?.filter(|_| version >= 2);
        let end = cursor.defined_address()?;
        let mut driver = None;
        if version < 2 {
            driver = cursor.address()?;
            cursor.length()?;
        }
        let root = cursor.defined_address()?;
        cursor.skip(if version < 2 { 24 } else { 4 })?;
        let bytes = bytes[..cursor.position()].to_vec();
        ensure!(version < 2 || is_sealed(&bytes), Damaged, "damaged superblock: its checksum is wrong");
        // The stored end counts from the file's start, as it was before any user block was added or removed.
        let Some(end) = end.checked_sub(base) else {
            fail!(Damaged, "damaged superblock: it ends before its base")
        };
        // Only version 3 gives the status flags a meaning.
        let status = if version == 3 { status } else { 0 };
        let k = |at: usize| get_uint(&bytes[at..at + 2]) as u16;
        let chunk_tree_k = if version == 1 { k(24) } else { 32 };
        let group_tree_k = if version < 2 { [k(16), k(18)] } else { [4, 16] };
        Ok(Self {
            version,
            sizes,
            end,
            root,
            extension,
            driver,
            chunk_tree_k,
            group_tree_k,
            shared_table: None,
            status,
            base_at,
            bytes,
        })
    }

    /// The superblock of a new file.
    pub fn new(version: u8, extension: Option<u64>, root: u64) -> Self {
        let mut out = Encoder::new(Sizes::EIGHT);
        out.bytes(&SIGNATURE);
        out.bytes(&[version, 8, 8, 0]);
        for address in [Some(0), extension, Some(root), Some(root)] {
            out.address(address);
        }
        out.checksum();
        Self::decode(&out.finish()).expect("a new superblock is valid")
    }

    /// Whether a stock writer has the file open, or died with it open.
    pub fn has_stock_writer(&self) -> bool {
        self.status & 0b101 != 0
    }

    /// Whether a stock writer has opened the file since [`Self::encode`], and not closed it. In versions before 3,
    /// the flag may also be far older.
    pub fn is_flagged(&self) -> bool {
        self.bytes[self.status_at()] & 1 != 0
    }

    fn status_at(&self) -> usize {
        if self.version < 2 { 20 } else { 11 }
    }

    pub fn len(&self) -> u64 {
        self.bytes.len() as u64
    }

    /// The bytes of a superblock at offset `base` that ends at `self.end`, with no status flag set.
    pub fn encode(&mut self, base: u64) -> &[u8] {
        let size = self.sizes.of_address();
        put_uint(&mut self.bytes[self.base_at..][..size], base);
        put_uint(&mut self.bytes[self.base_at + 2 * size..][..size], base + self.end);
        self.status = 0;
        let status_at = self.status_at();
        self.bytes[status_at] = 0;
        if self.version >= 2 {
            seal(&mut self.bytes);
        }
        &self.bytes
    }
}

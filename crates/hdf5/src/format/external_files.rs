//! The external data files message (specification IV.A.2.h).

use esker_error::Result;

use super::{Cursor, Encoder, Sizes, get_address};

pub struct ExternalFiles {
    /// The local heap that holds the names.
    pub heap: u64,
    /// For each file: its name's offset in the heap, the data's offset in the file, and the data's size.
    pub files: Vec<[u64; 3]>,
}

impl ExternalFiles {
    pub fn decode(bytes: &[u8], sizes: Sizes) -> Result<Self> {
        let mut cursor = Cursor::new(bytes, sizes, "external file list");
        cursor.version(1..=1)?;
        cursor.skip(5)?;
        let (count, heap) = (cursor.u16()?, cursor.defined_address()?);
        let file = |_| {
            Ok([
                cursor.length()?,
                cursor.length()?,
                get_address(cursor.take(sizes.of_length())?).unwrap_or(u64::MAX),
            ])
        };
        Ok(Self { heap, files: (0..count).map(file).collect::<Result<_>>()? })
    }

    pub fn encode(&self, sizes: Sizes) -> Vec<u8> {
        let mut out = Encoder::new(sizes);
        out.u32(1);
        out.u16(self.files.len() as u16);
        out.u16(self.files.len() as u16);
        out.address(Some(self.heap));
        self.files.iter().flatten().for_each(|&field| out.length(field));
        out.finish()
    }
}

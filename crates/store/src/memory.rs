//! A store in memory.

use esker_error::{Result, error};
use parking_lot::RwLock;

use crate::Store;
use crate::platform::prefer_huge_pages;

/// A file's image in memory.
#[derive(Default)]
pub struct Memory(RwLock<Vec<u8>>);

impl Memory {
    pub fn new(bytes: Vec<u8>) -> Self {
        Self(RwLock::new(bytes))
    }

    pub fn to_vec(&self) -> Vec<u8> {
        self.0.read().clone()
    }
}

fn make_room(bytes: &mut Vec<u8>, size: u64) -> Result<()> {
    if size > bytes.capacity() as u64 {
        let more = size as usize - bytes.len();
        bytes.try_reserve(more).map_err(|_| error!(Io, "cannot allocate {size} bytes of memory"))?;
        prefer_huge_pages(bytes);
    }
    Ok(())
}

impl Store for Memory {
    fn name(&self) -> String {
        "<memory>".into()
    }

    fn size(&self) -> Result<u64> {
        Ok(self.0.read().len() as u64)
    }

    fn read_up_to(&self, offset: u64, buffer: &mut [u8]) -> Result<usize> {
        let bytes = self.0.read();
        let rest = bytes.get(offset as usize..).unwrap_or_default();
        let len = rest.len().min(buffer.len());
        buffer[..len].copy_from_slice(&rest[..len]);
        Ok(len)
    }

    fn write_at(&self, offset: u64, new: &[u8]) -> Result<()> {
        let mut bytes = self.0.write();
        make_room(&mut bytes, offset.saturating_add(new.len() as u64))?;
        let (start, len) = (offset as usize, bytes.len().max(offset as usize));
        bytes.resize(len, 0);
        let (inside, past) = new.split_at(new.len().min(len - start));
        bytes[start..][..inside.len()].copy_from_slice(inside);
        bytes.extend_from_slice(past);
        Ok(())
    }

    fn set_size(&self, size: u64) -> Result<()> {
        let mut bytes = self.0.write();
        make_room(&mut bytes, size).map(|()| bytes.resize(size as usize, 0))
    }
}

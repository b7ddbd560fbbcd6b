//! A store in memory.

use esker_error::{Result, error};
use parking_lot::RwLock;

use crate::Store;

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

fn resize(bytes: &mut Vec<u8>, size: u64) -> Result<()> {
    let more = (size as usize).saturating_sub(bytes.len());
    bytes.try_reserve(more).map_err(|_| error!(Io, "cannot allocate {size} bytes of memory"))?;
    bytes.resize(size as usize, 0);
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
        let end = offset.saturating_add(new.len() as u64);
        if end > bytes.len() as u64 {
            resize(&mut bytes, end)?;
        }
        bytes[offset as usize..end as usize].copy_from_slice(new);
        Ok(())
    }

    fn set_size(&self, size: u64) -> Result<()> {
        resize(&mut self.0.write(), size)
    }
}

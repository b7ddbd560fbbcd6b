//! A store, addressed from its superblock.

use std::sync::Arc;

use esker_error::{Result, ensure, error};
use esker_store::Store;

use crate::format::Extent;
use crate::format::superblock::{MAX_LEN, SIGNATURE, Superblock};

/// A write inside one page of memory is whole or absent, whenever its process is killed.
pub const PAGE: u64 = 4096;
/// The most bytes held at once while a range is copied or summed.
const WINDOW: u64 = 1 << 20;

#[derive(Clone)]
pub struct Volume {
    pub store: Arc<dyn Store>,
    /// The superblock's offset, which is the size of the user block.
    pub base: u64,
}

pub fn ensure_whole(extent: Extent, whole: bool) -> Result<()> {
    let Extent { address, len } = extent;
    ensure!(
        whole,
        Damaged,
        "the file is truncated or damaged: {len} bytes at address {address} lie past its end"
    );
    Ok(())
}

/// The superblock follows a user block of 0, 512, 1024 or any greater power of two bytes.
fn search(store: &dyn Store, bytes: &mut [u8; MAX_LEN]) -> Result<Option<(u64, usize)>> {
    for offset in [0].into_iter().chain((9..62).map(|bits| 1 << bits)) {
        let len = store.read_up_to(offset, bytes)?;
        if bytes[..len].starts_with(&SIGNATURE) {
            return Ok(Some((offset, len)));
        }
        if offset > 0 && len < MAX_LEN {
            break;
        }
    }
    Ok(None)
}

/// The offset of the store's HDF5 superblock, if it has one.
pub fn find_signature(store: &dyn Store) -> Result<Option<u64>> {
    Ok(search(store, &mut [0; MAX_LEN])?.map(|(offset, _)| offset))
}

impl Volume {
    /// Reads the superblock, and then the size.
    pub fn open(store: Arc<dyn Store>, allow_truncated: bool) -> Result<(Self, Superblock, u64)> {
        let attempt = || -> Result<(Self, Superblock, u64)> {
            let mut bytes = [0; MAX_LEN];
            let Some((base, len)) = search(&*store, &mut bytes)? else {
                let len = store.read_up_to(0, &mut bytes)?;
                let why = match bytes[..len] {
                    [] => "it is empty",
                    [0x0e, 0x03, 0x13, 0x01, ..] => "it is HDF4, which Esker does not read",
                    [0x1f, 0x8b, ..] => "it is compressed by gzip, and must be unpacked first",
                    _ => "file signature not found",
                };
                return Err(error!(WrongFormat, "not an HDF5 file: {why}"));
            };
            let volume = Self { store: store.clone(), base };
            let size = volume.size()?;
            let superblock = Superblock::decode(&bytes[..len]).map_err(|error| match len {
                MAX_LEN => error,
                _ => error.context(format_args!("the file is truncated to {} bytes", base + size)),
            })?;
            Ok((volume, superblock, size))
        };
        let whole = || {
            let (volume, superblock, size) = attempt()?;
            volume.ensure_length(&superblock, size).map(|()| (volume, superblock, size))
        };
        // A writer may be changing the superblock or trimming the file at this moment.
        let again = |error: esker_error::Error| match error.kind() {
            esker_error::ErrorKind::Damaged => whole(),
            _ => Err(error),
        };
        whole()
            .or_else(again)
            .or_else(again)
            .or_else(|error| if allow_truncated { attempt() } else { Err(error) })
    }

    /// Checks that a file of `size` bytes has all that its superblock says.
    pub fn ensure_length(&self, superblock: &Superblock, size: u64) -> Result<()> {
        let (has, needs) = (self.base + size, self.base.saturating_add(superblock.end));
        let whole = has >= needs || superblock.has_stock_writer();
        ensure!(whole, Damaged, "the file is truncated: it has {has} of its {needs} bytes");
        Ok(())
    }

    pub fn size(&self) -> Result<u64> {
        Ok(self.store.size()?.saturating_sub(self.base))
    }

    pub fn set_size(&self, size: u64) -> Result<()> {
        self.store.set_size(self.base + size)
    }

    pub fn read_up_to(&self, address: u64, buffer: &mut [u8]) -> Result<usize> {
        self.store.read_up_to(self.base.saturating_add(address), buffer)
    }

    pub fn read(&self, address: u64, buffer: &mut [u8]) -> Result<()> {
        let got = self.read_up_to(address, buffer)?;
        ensure_whole(Extent::of(address, buffer), got == buffer.len())
    }

    pub fn write(&self, address: u64, bytes: &[u8]) -> Result<()> {
        self.store.write_at(self.base + address, bytes)
    }

    /// Gives `visit` the extent's bytes a window at a time, each with its offset in the extent.
    pub fn scan(&self, extent: Extent, mut visit: impl FnMut(u64, &[u8]) -> Result<()>) -> Result<()> {
        let mut window = vec![0; extent.len.min(WINDOW) as usize];
        for offset in (0..extent.len).step_by(WINDOW as usize) {
            let window = &mut window[..(extent.len - offset).min(WINDOW) as usize];
            self.read(extent.address.saturating_add(offset), window)?;
            visit(offset, window)?;
        }
        Ok(())
    }

    pub fn copy(&self, from: Extent, to: u64) -> Result<()> {
        self.scan(from, |offset, bytes| self.write(to + offset, bytes))
    }

    /// The part of the volume that shares a page with `address`.
    pub fn page_of(&self, address: u64) -> Extent {
        let offset = (self.base + address) % PAGE;
        Extent::new(address.saturating_sub(offset), PAGE - offset.saturating_sub(address))
    }

    pub fn is_in_one_page(&self, extent: Extent) -> bool {
        (self.base + extent.address) % PAGE + extent.len <= PAGE
    }
}

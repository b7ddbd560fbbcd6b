//! Settings for the whole process. Only the default format and the alignment have an effect: the others tune
//! HDF5, and are kept so that a program reads back what it set.

use std::collections::BTreeMap;
use std::ffi::{CString, c_char, c_int};

use esker_netcdf::status::EINVAL;
use esker_netcdf::{File, Kind};
use parking_lot::RwLock;

use crate::boundary::{Result, calls, require};
use crate::pointers::{Out, Text, TextOut};

pub const MEGABYTE: usize = 1 << 20;

#[derive(Clone, Copy)]
pub struct ChunkCache {
    pub size: usize,
    pub slots: usize,
    pub preemption: f32,
}

struct Settings {
    kind: Kind,
    cache: ChunkCache,
    alignment: (c_int, c_int),
    meta_block: usize,
    rc: BTreeMap<Vec<u8>, CString>,
}

static SETTINGS: RwLock<Settings> = RwLock::new(Settings {
    kind: Kind::Classic,
    cache: ChunkCache::DEFAULT,
    alignment: (0, 0),
    meta_block: 0,
    rc: BTreeMap::new(),
});

pub fn default_kind() -> Kind {
    SETTINGS.read().kind
}

/// Gives a file that was just created or opened the alignment of `nc_set_alignment`.
pub fn align(file: &File) -> Result {
    let (threshold, interval) = SETTINGS.read().alignment;
    match file.hdf5() {
        Some(hdf5) if interval > 1 && file.is_writable() => {
            Ok(hdf5.set_alignment(threshold as u64, interval as u64)?)
        }
        _ => Ok(()),
    }
}

impl ChunkCache {
    pub const DEFAULT: Self = Self { size: 64 * MEGABYTE, slots: 1000, preemption: 0.75 };

    pub fn current() -> Self {
        SETTINGS.read().cache
    }

    pub fn new(size: usize, slots: usize, preemption: f32) -> Result<Self> {
        require((0.0..=1.0).contains(&preemption), EINVAL).map(|()| Self { size, slots, preemption })
    }

    /// # Safety
    /// Each pointer is good for one value.
    pub unsafe fn give(self, size: Out<usize>, slots: Out<usize>, preemption: Out<f32>) {
        // SAFETY: by this function's contract.
        unsafe {
            size.set(self.size);
            slots.set(self.slots);
            preemption.set(self.preemption);
        }
    }

    /// As Fortran takes them: the size in `unit`s, and the preemption in percent.
    ///
    /// # Safety
    /// Each pointer is good for one value.
    pub unsafe fn give_ints(self, unit: usize, size: Out<c_int>, slots: Out<c_int>, preemption: Out<c_int>) {
        // SAFETY: by this function's contract.
        unsafe {
            size.set((self.size / unit) as c_int);
            slots.set(self.slots as c_int);
            preemption.set((self.preemption * 100.0) as c_int);
        }
    }
}

calls! {
    fn nc_initialize() {
        Ok(())
    }

    fn nc_finalize() {
        Ok(())
    }

    fn nc_set_default_format(format: c_int, old_format: Out<c_int>) {
        let mut settings = SETTINGS.write();
        old_format.set(settings.kind as c_int);
        let kinds = [Kind::Classic, Kind::Offset64, Kind::Netcdf4, Kind::Netcdf4Classic, Kind::Data64];
        settings.kind = kinds.into_iter().find(|&kind| kind as c_int == format).ok_or(EINVAL)?;
        Ok(())
    }

    fn nc_get_default_format() -> c_int = 0 => {
        default_kind() as c_int
    }

    fn nc_set_chunk_cache(size: usize, slots: usize, preemption: f32) {
        ChunkCache::new(size, slots, preemption).map(|cache| SETTINGS.write().cache = cache)
    }

    fn nc_get_chunk_cache(size: Out<usize>, slots: Out<usize>, preemption: Out<f32>) {
        ChunkCache::current().give(size, slots, preemption);
        Ok(())
    }

    fn nc_set_chunk_cache_ints(size: c_int, slots: c_int, percent: c_int) {
        require(size > 0 && slots > 0, EINVAL)?;
        ChunkCache::new(size as usize, slots as usize, percent as f32 / 100.0)
            .map(|cache| SETTINGS.write().cache = cache)
    }

    fn nc_get_chunk_cache_ints(size: Out<c_int>, slots: Out<c_int>, percent: Out<c_int>) {
        ChunkCache::current().give_ints(1, size, slots, percent);
        Ok(())
    }

    /// For the netCDF-4 files that are created or opened afterwards.
    fn nc_set_alignment(threshold: c_int, alignment: c_int) {
        require(threshold >= 0 && alignment >= 0, EINVAL)?;
        SETTINGS.write().alignment = (threshold, alignment);
        Ok(())
    }

    fn nc_get_alignment(threshold: Out<c_int>, alignment: Out<c_int>) {
        let both = SETTINGS.read().alignment;
        threshold.set(both.0);
        alignment.set(both.1);
        Ok(())
    }

    fn nc_set_meta_block_size(size: usize) {
        SETTINGS.write().meta_block = size;
        Ok(())
    }

    fn nc_get_meta_block_size(size: Out<usize>) {
        size.set(SETTINGS.read().meta_block);
        Ok(())
    }

    fn nc_set_meta_block_size_ints(size: c_int) {
        SETTINGS.write().meta_block = usize::try_from(size).map_err(|_| EINVAL)?;
        Ok(())
    }

    fn nc_get_meta_block_size_ints(size: Out<c_int>) {
        size.set(SETTINGS.read().meta_block as c_int);
        Ok(())
    }

    fn nc_rc_set(key: Text, value: Text) {
        let value = CString::new(value.required()?).map_err(|_| EINVAL)?;
        SETTINGS.write().rc.insert(key.required()?.to_vec(), value);
        Ok(())
    }

    /// A copy that the caller frees, or null.
    fn nc_rc_get(key: Text) -> TextOut = Out::<c_char>::NULL => {
        let settings = SETTINGS.read();
        let value = key.bytes().and_then(|key| settings.rc.get(key));
        value.and_then(|value| crate::pointers::duplicate_text(value.as_bytes()).ok()).unwrap_or(Out::NULL)
    }
}

//! The properties whose calls do more than set and get their arguments.

use std::sync::Arc;

use super::Class::*;
use super::wire::Wire;
use super::{Class, Properties, create, edit, read};
use crate::c::*;

/// `H5AC_cache_config_t`, which is kept only to be read back.
#[derive(Clone, Copy, PartialEq)]
#[repr(C)]
pub struct CacheConfig {
    pub version: c_int,
    reports: [u8; 3],
    trace_file: [u8; 1025],
    evicts: u8,
    sets_initial_size: u8,
    pub initial_size: usize,
    pub min_clean_fraction: f64,
    pub max_size: usize,
    pub min_size: usize,
    epoch_length: i64,
    increase: Resizing,
    flash: Flash,
    decrease: Resizing,
    epochs_before_eviction: c_int,
    keeps_reserve: u8,
    reserve: f64,
    dirty_bytes: usize,
    write_strategy: c_int,
}

/// The mode, the hit rate that starts it, the factor, and whether and where it is capped.
#[derive(Clone, Copy, PartialEq)]
#[repr(C)]
struct Resizing(c_int, f64, f64, u8, usize);

/// The mode, the factor and the threshold.
#[derive(Clone, Copy, PartialEq)]
#[repr(C)]
struct Flash(c_int, f64, f64);

impl CacheConfig {
    pub const DEFAULT: Self = Self {
        version: 1,
        reports: [0; 3],
        trace_file: [0; 1025],
        evicts: 1,
        sets_initial_size: 1,
        initial_size: 2 << 20,
        min_clean_fraction: 0.01,
        max_size: 32 << 20,
        min_size: 1 << 20,
        epoch_length: 50_000,
        increase: Resizing(1, 0.9, 2.0, 1, 4 << 20),
        flash: Flash(1, 1.4, 0.25),
        decrease: Resizing(3, 0.999, 0.9, 1, 1 << 20),
        epochs_before_eviction: 3,
        keeps_reserve: 1,
        reserve: 0.1,
        dirty_bytes: 256 << 10,
        write_strategy: 1,
    };

    pub(super) fn unless_default(self) -> Option<Arc<Self>> {
        (self != Self::DEFAULT).then(|| Arc::new(self))
    }

    pub(super) fn pass(&mut self, wire: &mut Wire) -> Result {
        wire.constant(4)?;
        wire.constant(8)?;
        wire.int(&mut self.version)?;
        self.reports.iter_mut().try_for_each(|flag| wire.fixed(flag, 4))?;
        wire.bytes(&mut self.trace_file)?;
        wire.fixed(&mut self.evicts, 4)?;
        wire.fixed(&mut self.sets_initial_size, 4)?;
        wire.size(&mut self.initial_size)?;
        wire.real(&mut self.min_clean_fraction)?;
        wire.size(&mut self.max_size)?;
        wire.size(&mut self.min_size)?;
        wire.fixed(&mut self.epoch_length, 8)?;
        self.increase.pass(wire)?;
        wire.byte(&mut self.flash.0)?;
        wire.real(&mut self.flash.1)?;
        wire.real(&mut self.flash.2)?;
        self.decrease.pass(wire)?;
        wire.int(&mut self.epochs_before_eviction)?;
        wire.fixed(&mut self.keeps_reserve, 4)?;
        wire.real(&mut self.reserve)?;
        wire.fixed(&mut self.dirty_bytes, 4)?;
        wire.int(&mut self.write_strategy)
    }
}

impl Resizing {
    fn pass(&mut self, wire: &mut Wire) -> Result {
        wire.byte(&mut self.0)?;
        wire.real(&mut self.1)?;
        wire.real(&mut self.2)?;
        wire.fixed(&mut self.3, 4)?;
        wire.size(&mut self.4)
    }
}

/// `H5AC_cache_image_config_t`.
#[derive(Clone, Copy, PartialEq)]
#[repr(C)]
pub struct CacheImageConfig {
    version: c_int,
    flags: [u8; 2],
    age: c_int,
}

impl CacheImageConfig {
    pub const DEFAULT: Self = Self { version: 1, flags: [0; 2], age: -1 };

    pub(super) fn pass(&mut self, wire: &mut Wire) -> Result {
        wire.constant(4)?;
        wire.int(&mut self.version)?;
        self.flags.iter_mut().try_for_each(|flag| wire.fixed(flag, 4))?;
        wire.int(&mut self.age)
    }
}

fn set(id: hid_t, class: Class, change: impl FnOnce(&mut Properties)) -> Result {
    edit(id, class, |list| {
        change(list);
        Ok(())
    })
}

fn get<T>(id: hid_t, class: Class, look: impl FnOnce(&Properties) -> T) -> Result<T> {
    Ok(look(&*read(id, class)?))
}

macro_rules! prefixes {
    ($($class:ident $set:ident $get:ident $field:ident;)*) => {$(calls! {
        fn $set(id: hid_t, prefix: Text) {
            set(id, $class, |list| list.$field = prefix.bytes().unwrap_or_default().into())
        }

        fn $get(id: hid_t, prefix: TextOut, room: usize) -> isize {
            get(id, $class, |list| prefix.set_cut(&list.$field, room))
        }
    })*};
}

prefixes! {
    DatasetAccess H5Pset_efile_prefix H5Pget_efile_prefix external_file_prefix;
    DatasetAccess H5Pset_virtual_prefix H5Pget_virtual_prefix virtual_prefix;
    LinkAccess H5Pset_elink_prefix H5Pget_elink_prefix external_link_prefix;
}

calls! {
    /// Here and in `H5Pset_sym_k`, 0 leaves a value as it is.
    fn H5Pset_sizes(id: hid_t, address: usize, length: usize) {
        let valid = [address, length].iter().all(|size| matches!(size, 0 | 2 | 4 | 8 | 16));
        ensure!(valid, ARGS, BADVALUE, "file haddr_t or size_t size is not valid");
        set(id, FileCreate, |list| {
            list.address_size = if address == 0 { list.address_size } else { address };
            list.length_size = if length == 0 { list.length_size } else { length };
        })
    }

    fn H5Pget_sizes(id: hid_t, address: Out<usize>, length: Out<usize>) {
        get(id, FileCreate, |list| {
            address.set(list.address_size);
            length.set(list.length_size);
        })
    }

    fn H5Pset_sym_k(id: hid_t, tree: c_uint, leaf: c_uint) {
        ensure!(tree < 32768, ARGS, BADVALUE, "istore IK value exceeds maximum B-tree entries");
        set(id, FileCreate, |list| {
            list.symbol_tree_k = if tree == 0 { list.symbol_tree_k } else { tree };
            list.symbol_leaf_k = if leaf == 0 { list.symbol_leaf_k } else { leaf };
        })
    }

    fn H5Pget_sym_k(id: hid_t, tree: Out<c_uint>, leaf: Out<c_uint>) {
        get(id, FileCreate, |list| {
            tree.set(list.symbol_tree_k);
            leaf.set(list.symbol_leaf_k);
        })
    }

    fn H5Pget_version(id: hid_t, boot: Out<c_uint>, free: Out<c_uint>, table: Out<c_uint>, shared: Out<c_uint>) {
        get(id, FileCreate, |_| [boot, free, table, shared].into_iter().for_each(|version| version.set(0)))
    }

    fn H5Pset_shared_mesg_index(id: hid_t, index: c_uint, kinds: c_uint, size: c_uint) {
        ensure!(kinds <= 0x182a, ARGS, BADRANGE, "unrecognized flags in mesg_type_flags");
        edit(id, FileCreate, |list| {
            ensure!(index < list.shared_index_count, ARGS, BADVALUE, "index_num is too large; no such index");
            list.shared_indexes[index as usize] = (kinds, size);
            Ok(())
        })
    }

    fn H5Pget_shared_mesg_index(id: hid_t, index: c_uint, kinds: Out<c_uint>, size: Out<c_uint>) {
        let list = read(id, FileCreate)?;
        ensure!(index < list.shared_index_count, ARGS, BADVALUE, "index_num is too large; no such index");
        kinds.set(list.shared_indexes[index as usize].0);
        size.set(list.shared_indexes[index as usize].1);
        Ok(())
    }

    fn H5Pset_file_space_strategy(id: hid_t, strategy: c_int, persists: bool, threshold: hsize_t) {
        ensure!((0..4).contains(&strategy), ARGS, BADVALUE, "invalid strategy");
        set(id, FileCreate, |list| {
            list.space_strategy = strategy;
            // The other two strategies track no free space.
            if strategy < 2 {
                (list.space_persists, list.space_threshold) = (persists, threshold);
            }
        })
    }

    fn H5Pget_file_space_strategy(id: hid_t, strategy: Out<c_int>, persists: Out<bool>, threshold: Out<hsize_t>) {
        get(id, FileCreate, |list| {
            strategy.set(list.space_strategy);
            persists.set(list.space_persists);
            threshold.set(list.space_threshold);
        })
    }

    fn H5Pset_file_space(id: hid_t, old: c_int, threshold: hsize_t) {
        ensure!((0..5).contains(&old), ARGS, BADVALUE, "invalid strategy");
        set(id, FileCreate, |list| {
            if old != 0 {
                (list.space_strategy, list.space_persists) = (if old < 3 { 0 } else { old - 1 }, old == 1);
            }
            if threshold != 0 {
                list.space_threshold = threshold;
            }
        })
    }

    fn H5Pget_file_space(id: hid_t, old: Out<c_int>, threshold: Out<hsize_t>) {
        let list = read(id, FileCreate)?;
        ensure!(list.space_strategy != 1, ARGS, BADVALUE, "invalid file space strategy");
        old.set(if list.space_strategy == 0 { 2 - c_int::from(list.space_persists) } else { list.space_strategy + 1 });
        threshold.set(list.space_threshold);
        Ok(())
    }

    fn H5Pset_cache(id: hid_t, unused: c_int, slots: usize, bytes: usize, preemption: f64) {
        ensure!((0.0..=1.0).contains(&preemption), ARGS, BADVALUE, "raw data cache w0 value must be from 0 to 1");
        set(id, FileAccess, |list| list.file_cache = (slots, bytes, preemption))
    }

    fn H5Pget_cache(id: hid_t, unused: Out<c_int>, slots: Out<usize>, bytes: Out<usize>, preemption: Out<f64>) {
        get(id, FileAccess, |list| {
            unused.set(0);
            slots.set(list.file_cache.0);
            bytes.set(list.file_cache.1);
            preemption.set(list.file_cache.2);
        })
    }

    fn H5Pset_chunk_cache(id: hid_t, slots: usize, bytes: usize, preemption: f64) {
        ensure!(preemption <= 1.0, ARGS, BADVALUE, "raw data cache w0 value must be from 0 to 1, or the default");
        let given = |size| (size != usize::MAX).then_some(size);
        let cache = (given(slots), given(bytes), (preemption >= 0.0).then_some(preemption));
        set(id, DatasetAccess, |list| list.chunk_cache = cache)
    }

    fn H5Pget_chunk_cache(id: hid_t, slots: Out<usize>, bytes: Out<usize>, preemption: Out<f64>) {
        get(id, DatasetAccess, |list| {
            slots.set(list.chunk_cache.0.unwrap_or(list.file_cache.0));
            bytes.set(list.chunk_cache.1.unwrap_or(list.file_cache.1));
            preemption.set(list.chunk_cache.2.unwrap_or(list.file_cache.2));
        })
    }

    fn H5Pset_metadata_read_attempts(id: hid_t, attempts: c_uint) {
        ensure!(attempts > 0, ARGS, BADVALUE, "number of metadata read attempts must be greater than 0");
        set(id, FileAccess, |list| list.read_attempts = attempts)
    }

    fn H5Pget_metadata_read_attempts(id: hid_t, attempts: Out<c_uint>) {
        get(id, FileAccess, |list| attempts.set(list.read_attempts.max(1)))
    }

    fn H5Pset_mdc_config(id: hid_t, config: In<CacheConfig>) {
        let config = config.slice(1)?[0];
        ensure!(config.version == 1 && config.min_size <= config.max_size, ARGS, BADVALUE, "invalid metadata cache configuration");
        set(id, FileAccess, |list| list.metadata_cache = config.unless_default())
    }

    fn H5Pget_mdc_config(id: hid_t, config: Out<CacheConfig>) {
        ensure!(*config.cast::<c_int>().get()? == 1, ARGS, BADVALUE, "Unknown config version.");
        get(id, FileAccess, |list| config.set(*list.metadata_cache.as_deref().unwrap_or(&CacheConfig::DEFAULT)))
    }

    fn H5Pset_mdc_image_config(id: hid_t, config: In<CacheImageConfig>) {
        let config = config.slice(1)?[0];
        ensure!(config.version == 1, ARGS, BADVALUE, "Unknown image config version.");
        set(id, FileAccess, |list| list.metadata_cache_image = config)
    }

    fn H5Pget_mdc_image_config(id: hid_t, config: Out<CacheImageConfig>) {
        ensure!(*config.cast::<c_int>().get()? == 1, ARGS, BADVALUE, "Unknown image config version.");
        get(id, FileAccess, |list| config.set(list.metadata_cache_image))
    }

    fn H5Pset_mdc_log_options(id: hid_t, enabled: bool, path: Text, at_once: bool) {
        let path = path.required()?.into();
        set(id, FileAccess, |list| list.metadata_log = (enabled, path, at_once))
    }

    fn H5Pget_mdc_log_options(id: hid_t, enabled: Out<bool>, path: TextOut, room: Out<usize>, at_once: Out<bool>) {
        get(id, FileAccess, |list| {
            enabled.set(list.metadata_log.0);
            at_once.set(list.metadata_log.2);
            if let Ok(room) = room.get() {
                let len = path.set_cut(&list.metadata_log.1, if path.is_null() { 0 } else { *room }) as usize;
                *room = len + usize::from(len > 0);
            }
        })
    }

    fn H5Pset_append_flush(id: hid_t, rank: c_uint, boundary: In<hsize_t>, callback: Address, data: Address) {
        ensure!((1..=32).contains(&rank), ARGS, BADVALUE, "dimensionality is out of range");
        ensure!(callback != 0 || data == 0, ARGS, BADVALUE, "callback is NULL while user data is not");
        let boundary = boundary.slice(rank as usize)?;
        ensure!(boundary.iter().all(|&size| size < 1 << 32), ARGS, BADRANGE, "all boundary dimensions must be less than 2^32");
        set(id, DatasetAccess, |list| list.append_flush = (boundary.into(), callback, data))
    }

    fn H5Pget_append_flush(id: hid_t, rank: c_uint, boundary: Out<hsize_t>, callback: Out<Address>, data: Out<Address>) {
        get(id, DatasetAccess, |list| {
            boundary.fill(list.append_flush.0.iter().copied().chain(std::iter::repeat(0)).take(rank as usize));
            callback.set(list.append_flush.1);
            data.set(list.append_flush.2);
        })
    }

    fn H5Pset_buffer(id: hid_t, size: usize, conversion: Address, background: Address) {
        ensure!(size > 0, ARGS, BADVALUE, "buffer size must not be zero");
        set(id, Transfer, |list| list.buffers = (size, conversion, background))
    }

    fn H5Pget_buffer(id: hid_t, conversion: Out<Address>, background: Out<Address>) -> usize {
        get(id, Transfer, |list| {
            conversion.set(list.buffers.1);
            background.set(list.buffers.2);
            list.buffers.0
        })
    }

    fn H5Pset_edc_check(id: hid_t, check: c_int) {
        ensure!(check == 0 || check == 1, ARGS, BADVALUE, "not a valid value");
        set(id, Transfer, |list| list.checks_checksums = check == 1)
    }

    fn H5Pget_edc_check(id: hid_t) -> c_int {
        get(id, Transfer, |list| list.checks_checksums.into())
    }

    fn H5Pset_preserve(id: hid_t, preserves: bool) {
        set(id, Transfer, |list| list.preserves = preserves)
    }

    fn H5Pget_preserve(id: hid_t) -> c_int {
        get(id, Transfer, |list| list.preserves.into())
    }

    fn H5Pset_filter_callback(id: hid_t, callback: Address, data: Address) {
        set(id, Transfer, |list| list.filter_callback = (callback, data))
    }

    fn H5Pget_no_selection_io_cause(id: hid_t, cause: Out<u32>) {
        get(id, Transfer, |_| cause.set(0))
    }

    fn H5Pget_actual_selection_io_mode(id: hid_t, mode: Out<u32>) {
        get(id, Transfer, |_| mode.set(0))
    }

    fn H5Pset_create_intermediate_group(id: hid_t, creates: c_uint) {
        set(id, LinkCreate, |list| list.creates_groups = creates > 0)
    }

    fn H5Pget_create_intermediate_group(id: hid_t, creates: Out<c_uint>) {
        get(id, LinkCreate, |list| creates.set(list.creates_groups.into()))
    }

    fn H5Pset_elink_fapl(id: hid_t, access: hid_t) {
        let values = Arc::new(Properties::clone(&*read(access, FileAccess)?));
        set(id, LinkAccess, |list| list.external_link_access = (access != DEFAULT).then_some(values))
    }

    fn H5Pget_elink_fapl(id: hid_t) -> hid_t {
        let list = read(id, LinkAccess)?;
        list.external_link_access.as_deref().map_or(Ok(DEFAULT), |values| create(FileAccess, values.clone()))
    }

    fn H5Padd_merge_committed_dtype_path(id: hid_t, path: Text) {
        let path = name_of(path, "path")?;
        set(id, ObjectCopy, |list| list.merge_paths.push(path.into()))
    }

    fn H5Pfree_merge_committed_dtype_paths(id: hid_t) {
        set(id, ObjectCopy, |list| list.merge_paths.clear())
    }
}

//! `H5Pencode` and `H5Pdecode`: a version, a class, and each property after its name.

use std::sync::Arc;

use super::Class::{self, *};
use super::irregular::CacheConfig;
use super::wire::{Wire, damaged};
use super::{List, Properties, create};
use crate::abi::is_1_14;
use crate::c::*;

/// In the order of their numbers, from 1.
const CLASSES: [Class; 22] = [
    Root,
    ObjectCreate,
    FileCreate,
    FileAccess,
    DatasetCreate,
    DatasetAccess,
    Transfer,
    FileMount,
    GroupCreate,
    GroupAccess,
    DatatypeCreate,
    DatatypeAccess,
    StringCreate,
    AttributeCreate,
    ObjectCopy,
    LinkCreate,
    LinkAccess,
    AttributeAccess,
    ConnectorInitialize,
    MapCreate,
    MapAccess,
    ReferenceAccess,
];

/// HDF5 1.14 refuses a list that has it.
const NEW_PROPERTY: &str = "tree";

type Pass = fn(&mut Wire, &mut Properties) -> Result;

/// Those of MPI and of maps are passed with their defaults, and not kept.
const PROPERTIES: &[(Class, &str, Pass)] = &[
    (ObjectCreate, "pline", |wire, list| list.dataset.pass_filters(wire)),
    (ObjectCreate, "min dense attr", |wire, list| wire.unsigned([&mut list.min_dense_attributes])),
    (ObjectCreate, "max compact attr", |wire, list| wire.unsigned([&mut list.max_compact_attributes])),
    (ObjectCreate, "object header flags", |wire, list| {
        let mut flags = (list.attribute_order & 3) << 2 | c_uint::from(list.tracks_times) << 5;
        wire.byte(&mut flags)
            .map(|()| (list.attribute_order, list.tracks_times) = (flags >> 2 & 3, flags & 32 != 0))
    }),
    (GroupCreate, "link info", |wire, list| wire.unsigned([&mut list.link_order])),
    (GroupCreate, "group info", |wire, list| {
        wire.fixed(&mut list.local_heap_size, 4)?;
        let limits = [&mut list.max_compact_links, &mut list.min_dense_links];
        let estimates = [&mut list.expected_links, &mut list.expected_name];
        limits.into_iter().chain(estimates).try_for_each(|value| wire.fixed(value, 2))
    }),
    (FileCreate, "block_size", |wire, list| wire.size(&mut list.user_block)),
    (FileCreate, "addr_byte_num", |wire, list| wire.byte(&mut list.address_size)),
    (FileCreate, "obj_byte_num", |wire, list| wire.byte(&mut list.length_size)),
    (FileCreate, "symbol_leaf", |wire, list| wire.unsigned([&mut list.symbol_leaf_k])),
    (FileCreate, "btree_rank", |wire, list| wire.unsigned([&mut list.symbol_tree_k, &mut list.chunk_tree_k])),
    (FileCreate, "file_space_strategy", |wire, list| wire.byte(&mut list.space_strategy)),
    (FileCreate, "file_space_page_size", |wire, list| wire.size(&mut list.page_size)),
    (FileCreate, "free_space_persist", |wire, list| wire.flag(&mut list.space_persists)),
    (FileCreate, "free_space_threshold", |wire, list| wire.size(&mut list.space_threshold)),
    (FileCreate, "num_shmsg_indexes", |wire, list| wire.unsigned([&mut list.shared_index_count])),
    (FileCreate, "shmsg_message_types", |wire, list| {
        wire.unsigned(list.shared_indexes.each_mut().map(|it| &mut it.0))
    }),
    (FileCreate, "shmsg_message_minsize", |wire, list| {
        wire.unsigned(list.shared_indexes.each_mut().map(|it| &mut it.1))
    }),
    (FileCreate, "shmsg_btree_min", |wire, list| wire.unsigned([&mut list.min_shared_tree])),
    (FileCreate, "shmsg_list_max", |wire, list| wire.unsigned([&mut list.max_shared_list])),
    (FileAccess, "align", |wire, list| wire.size(&mut list.alignment)),
    (FileAccess, "threshold", |wire, list| wire.size(&mut list.alignment_threshold)),
    (FileAccess, "metadata_read_attempts", |wire, list| wire.unsigned([&mut list.read_attempts])),
    (FileAccess, "page_buffer_size", |wire, list| wire.size(&mut list.page_buffer)),
    (FileAccess, "page_buffer_min_meta_perc", |wire, list| wire.unsigned([&mut list.metadata_share])),
    (FileAccess, "page_buffer_min_raw_perc", |wire, list| wire.unsigned([&mut list.data_share])),
    (FileAccess, "mdc_initCacheImageCfg", |wire, list| list.metadata_cache_image.pass(wire)),
    (FileAccess, "mdc_initCacheCfg", |wire, list| {
        let mut config = *list.metadata_cache.as_deref().unwrap_or(&CacheConfig::DEFAULT);
        config.pass(wire).map(|()| list.metadata_cache = config.unless_default())
    }),
    (FileAccess, "use_mdc_logging", |wire, list| wire.flag(&mut list.metadata_log.0)),
    (FileAccess, "mdc_log_location", |wire, list| wire.counted(&mut list.metadata_log.1)),
    (FileAccess, "start_mdc_log_on_access", |wire, list| wire.flag(&mut list.metadata_log.2)),
    (FileAccess, "rdcc_nslots", |wire, list| wire.size(&mut list.file_cache.0)),
    (FileAccess, "rdcc_nbytes", |wire, list| wire.size(&mut list.file_cache.1)),
    (FileAccess, "rdcc_w0", |wire, list| wire.reals([&mut list.file_cache.2])),
    (FileAccess, "evict_on_close_flag", |wire, list| wire.flag(&mut list.evicts_on_close)),
    (FileAccess, "efc_size", |wire, list| wire.unsigned([&mut list.linked_file_cache])),
    (FileAccess, "close_degree", |wire, list| wire.byte(&mut list.close_degree)),
    (FileAccess, "sdata_block_size", |wire, list| wire.size(&mut list.small_data_block)),
    (FileAccess, "meta_block_size", |wire, list| wire.size(&mut list.metadata_block)),
    (FileAccess, "sieve_buf_size", |wire, list| wire.size(&mut list.sieve_buffer)),
    (FileAccess, "family_offset", |wire, list| wire.size(&mut list.family_offset)),
    (FileAccess, "multi_type", |wire, list| wire.byte(&mut list.multi_type)),
    (FileAccess, "libver_low_bound", |wire, list| wire.byte(&mut list.libver_low)),
    (FileAccess, "libver_high_bound", |wire, list| wire.byte(&mut list.libver_high)),
    (FileAccess, "use_file_locking", |wire, list| wire.flag(&mut list.locks)),
    (FileAccess, "ignore_disabled_file_locks", |wire, list| wire.flag(&mut list.ignores_disabled_locks)),
    (FileAccess, "rfic_flags", |wire, list| {
        wire.constant(8).and_then(|()| wire.fixed(&mut list.relaxed_checks, 8))
    }),
    (FileAccess, "gc_ref", |wire, list| wire.unsigned([&mut list.collects_references])),
    (DatasetCreate, "layout", |wire, list| list.dataset.pass_layout(wire)),
    (DatasetCreate, "efl", |wire, list| list.dataset.pass_external_files(wire)),
    (DatasetCreate, "dset_oh_minimize", |wire, list| wire.flag(&mut list.expects_no_attributes)),
    (DatasetCreate, "fill_value", |wire, list| list.dataset.pass_fill(wire, &mut list.fill_time)),
    (DatasetCreate, "alloc_time_state", |wire, list| list.dataset.pass_allocation(wire)),
    (DatasetAccess, "rdcc_nslots", |wire, list| wire.optional(&mut list.chunk_cache.0)),
    (DatasetAccess, "rdcc_nbytes", |wire, list| wire.optional(&mut list.chunk_cache.1)),
    (DatasetAccess, "rdcc_w0", |wire, list| {
        let mut preemption = list.chunk_cache.2.unwrap_or(-1.0);
        wire.reals([&mut preemption]).map(|()| list.chunk_cache.2 = (preemption >= 0.0).then_some(preemption))
    }),
    (DatasetAccess, "external file prefix", |wire, list| wire.counted(&mut list.external_file_prefix)),
    (DatasetAccess, "vds_prefix", |wire, list| wire.counted(&mut list.virtual_prefix)),
    (DatasetAccess, "vds_view", |wire, list| wire.byte(&mut list.virtual_view)),
    (DatasetAccess, "vds_printf_gap", |wire, list| wire.size(&mut list.virtual_gap)),
    (DatasetAccess, NEW_PROPERTY, |wire, list| wire.flag(&mut list.indexes_mappings)),
    (Transfer, "selection_io_mode", |wire, list| wire.byte(&mut list.selection_io)),
    (Transfer, "btree_split_ratio", |wire, list| {
        wire.reals([&mut list.left_split, &mut list.middle_split, &mut list.right_split])
    }),
    (Transfer, "max_temp_buf", |wire, list| wire.size(&mut list.buffers.0)),
    (Transfer, "err_detect", |wire, list| wire.flag(&mut list.checks_checksums)),
    (Transfer, "modify_write_buf", |wire, list| wire.flag(&mut list.may_change_buffer)),
    (Transfer, "bkgr_buf_type", |wire, list| {
        let mut kind = 2 * u8::from(list.preserves);
        wire.byte(&mut kind).map(|()| list.preserves = kind != 0)
    }),
    (Transfer, "data_transform", |wire, list| list.dataset.pass_transform(wire)),
    (Transfer, "vec_size", |wire, list| wire.size(&mut list.vector_size)),
    (Transfer, "io_xfer_mode", |wire, _| wire.byte(&mut 0)),
    (Transfer, "mpio_collective_opt", |wire, _| wire.byte(&mut 0)),
    (Transfer, "mpio_chunk_opt_hard", |wire, _| wire.byte(&mut 0)),
    (Transfer, "mpio_chunk_opt_num", |wire, _| wire.unsigned([&mut 0])),
    (Transfer, "mpio_chunk_opt_ratio", |wire, _| wire.unsigned([&mut 60])),
    (MapAccess, "key_prefetch_size", |wire, _| wire.size(&mut (16 << 10))),
    (MapAccess, "key_alloc_size", |wire, _| wire.size(&mut (1 << 20))),
    (StringCreate, "character_encoding", |wire, list| wire.byte(&mut list.encoding)),
    (LinkCreate, "intermediate_group", |wire, list| {
        let mut creates = list.creates_groups.into();
        wire.unsigned([&mut creates]).map(|()| list.creates_groups = creates != 0)
    }),
    (LinkAccess, "max soft links", |wire, list| wire.size(&mut list.max_links)),
    (LinkAccess, "external link prefix", |wire, list| wire.counted(&mut list.external_link_prefix)),
    (LinkAccess, "external link flags", |wire, list| wire.unsigned([&mut list.external_link_flags])),
    (LinkAccess, "external link fapl", pass_linked_access),
    (ObjectCopy, "copy object", |wire, list| wire.unsigned([&mut list.copy_flags])),
    (ObjectCopy, "merge committed dtype list", pass_merge_paths),
];

fn pass_linked_access(wire: &mut Wire, list: &mut Properties) -> Result {
    let mut is_set = list.external_link_access.is_some();
    wire.flag(&mut is_set)?;
    match &list.external_link_access {
        _ if !is_set => list.external_link_access = None,
        Some(access) if !wire.is_reading() => wire.counted(&mut encode(FileAccess, access)?)?,
        _ => {
            wire.size(&mut 0)?;
            let FileAccess = read_class(wire)? else { return Err(damaged()) };
            list.external_link_access = Some(Arc::new(read_properties(wire, FileAccess)?));
        }
    }
    Ok(())
}

/// The latest comes first, and an empty one ends them.
fn pass_merge_paths(wire: &mut Wire, list: &mut Properties) -> Result {
    let mut waiting = std::mem::take(&mut list.merge_paths);
    loop {
        let mut path = waiting.pop().unwrap_or_default();
        wire.terminated(&mut path)?;
        if path.is_empty() {
            return Ok(());
        }
        list.merge_paths.insert(0, path);
    }
}

fn encode(class: Class, list: &Properties) -> Result<Vec<u8>> {
    let (mut wire, mut list) = (Wire::writing(), list.clone());
    wire.constant(0)?;
    wire.byte(&mut CLASSES.iter().position(|&it| it == class).map_or(0, |at| at + 1))?;
    for &(owner, name, pass) in PROPERTIES {
        if class.is_a(owner) && !(name == NEW_PROPERTY && is_1_14()) {
            wire.terminated(&mut name.into())?;
            pass(&mut wire, &mut list)?;
        }
    }
    wire.constant(0).map(|()| wire.into_bytes())
}

fn read_class(wire: &mut Wire) -> Result<Class> {
    let mut number = 0usize;
    wire.constant(0)?;
    wire.byte(&mut number)?;
    CLASSES.get(number.wrapping_sub(1)).copied().filter(|&class| class != Root).ok_or_else(damaged)
}

fn read_properties(wire: &mut Wire, class: Class) -> Result<Properties> {
    let (mut list, mut name) = (Properties::default(), Vec::new());
    if class == DatasetCreate {
        list.dataset.expect_allocation();
    }
    loop {
        wire.terminated(&mut name)?;
        if name.is_empty() {
            return list.check().map(|()| list);
        }
        let found =
            PROPERTIES.iter().find(|(owner, known, _)| class.is_a(*owner) && known.as_bytes() == name);
        let unknown = || failure!(PLIST, NOTFOUND, "property doesn't exist: '{}'", name.escape_ascii());
        found.ok_or_else(unknown)?.2(wire, &mut list)?;
    }
}

/// # Safety
/// `buffer` is good for as many bytes as `room` says.
unsafe fn give(id: hid_t, buffer: Out<u8>, room: Out<usize>) -> Result {
    let list = ids::get::<List>(id)?;
    let values = list.values.lock().clone();
    let bytes = encode(list.class.base, &values)?;
    // SAFETY: by this function's contract.
    unsafe {
        if std::mem::replace(room.get()?, bytes.len()) >= bytes.len() {
            buffer.fill(bytes);
        }
    }
    Ok(())
}

calls! {
    fn H5Pencode1(id: hid_t, buffer: Out<u8>, room: Out<usize>) [PLIST CANTENCODE "unable to encode property list"] {
        give(id, buffer, room)
    }

    fn H5Pencode2(id: hid_t, buffer: Out<u8>, room: Out<usize>, access: hid_t) [PLIST CANTENCODE "unable to encode property list"] {
        super::read(access, FileAccess)?;
        give(id, buffer, room)
    }

    fn H5Pdecode(encoded: In<u8>) -> hid_t [PLIST CANTDECODE "unable to decode property list"] {
        let mut wire = Wire::reading(encoded);
        let class = read_class(&mut wire)?;
        create(class, read_properties(&mut wire, class)?)
    }
}

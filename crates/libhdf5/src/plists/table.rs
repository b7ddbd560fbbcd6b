//! The library's properties and their defaults, with each pair of calls that only sets and gets some.

use std::sync::Arc;

use super::irregular::{CacheConfig, CacheImageConfig};
use super::{Class, edit, read};
use crate::abi::is_1_14;
use crate::c::*;
use crate::datasets::DatasetProperties;
use crate::files::DriverProperties;

/// A row is `CLASS SETTER GETTER (FIELD: TYPE = DEFAULT, ...)`, then for each check `, CONDITION => "message"`.
macro_rules! properties {
    (
        { $($(#[doc = $doc:literal])* $other:ident: $other_type:ty = $other_default:expr,)* }
        $($class:ident $set:ident $get:ident ($($field:ident: $type:ty = $default:expr),*)
            $(, $check:expr => $message:literal)*;)*
    ) => {
        /// Enumerations and flags have C's values.
        #[derive(Clone, PartialEq)]
        pub struct Properties {
            $($(#[doc = $doc])* pub $other: $other_type,)*
            $($(pub $field: $type,)*)*
        }

        impl Default for Properties {
            fn default() -> Self {
                Self { $($other: $other_default,)* $($($field: $default,)*)* }
            }
        }

        impl Properties {
            /// Fails if a setter would have refused these values.
            pub(super) fn check(&self) -> Result {
                $($(let $field = self.$field;)*)*
                $($(ensure!($check, ARGS, BADVALUE, $message);)*)*
                let _ = ($($($field,)*)*);
                Ok(())
            }
        }

        $(calls! {
            fn $set(id: hid_t, $($field: $type),*) {
                $(ensure!($check, ARGS, BADVALUE, $message);)*
                edit(id, Class::$class, |list| {
                    $(list.$field = $field;)*
                    Ok(())
                })
            }

            fn $get(id: hid_t, $($field: Out<$type>),*) {
                let list = read(id, Class::$class)?;
                $($field.set(list.$field);)*
                Ok(())
            }
        })*
    };
}

/// `H5F_LIBVER_LATEST`.
pub fn latest_libver() -> c_int {
    if is_1_14() { 4 } else { 5 }
}

properties! {
    {
        /// Layout, chunks, filters, the fill value, and virtual and external storage.
        dataset: DatasetProperties = DatasetProperties::default(),
        /// The driver and the file image.
        driver: DriverProperties = DriverProperties::default(),
        address_size: usize = 8,
        length_size: usize = 8,
        symbol_tree_k: c_uint = 16,
        symbol_leaf_k: c_uint = 4,
        /// The kinds of message in each index of shared messages, and their least size.
        shared_indexes: [(c_uint, c_uint); 8] = [250, 250, 250, 250, 250, 250, 0, 0].map(|size| (0, size)),
        space_strategy: c_int = 0,
        space_persists: bool = false,
        space_threshold: hsize_t = 1,
        /// A file's chunk cache: slots, bytes and preemption.
        file_cache: (usize, usize, f64) = if is_1_14() { (521, 1 << 20, 0.75) } else { (8191, 8 << 20, 0.75) },
        /// A dataset's, where it differs from its file's.
        chunk_cache: (Option<usize>, Option<usize>, Option<f64>) = (None, None, None),
        /// 0 until it is set.
        read_attempts: c_uint = 0,
        metadata_cache: Option<Arc<CacheConfig>> = None,
        metadata_cache_image: CacheImageConfig = CacheImageConfig::DEFAULT,
        metadata_log: (bool, Vec<u8>, bool) = (false, Vec::new(), false),
        external_file_prefix: Vec<u8> = Vec::new(),
        virtual_prefix: Vec<u8> = Vec::new(),
        external_link_prefix: Vec<u8> = Vec::new(),
        external_link_access: Option<Arc<Properties>> = None,
        /// The boundaries, the callback and its datum.
        append_flush: (Vec<hsize_t>, Address, Address) = (Vec::new(), 0, 0),
        /// The size, and the buffers for conversion and for the background.
        buffers: (usize, Address, Address) = (1 << 20, 0, 0),
        checks_checksums: bool = true,
        preserves: bool = false,
        filter_callback: (Address, Address) = (0, 0),
        creates_groups: bool = false,
        merge_paths: Vec<Vec<u8>> = Vec::new(),
    }

    ObjectCreate H5Pset_attr_creation_order H5Pget_attr_creation_order (attribute_order: c_uint = 0),
        attribute_order & 3 != 2 => "tracking creation order is required for index";
    ObjectCreate H5Pset_attr_phase_change H5Pget_attr_phase_change
        (max_compact_attributes: c_uint = 8, min_dense_attributes: c_uint = 6),
        (min_dense_attributes..65536).contains(&max_compact_attributes) => "max compact value is out of range";
    ObjectCreate H5Pset_obj_track_times H5Pget_obj_track_times (tracks_times: bool = true);

    GroupCreate H5Pset_link_creation_order H5Pget_link_creation_order (link_order: c_uint = 0),
        link_order & 3 != 2 => "tracking creation order is required for index";
    GroupCreate H5Pset_link_phase_change H5Pget_link_phase_change
        (max_compact_links: c_uint = 8, min_dense_links: c_uint = 6),
        (min_dense_links..65536).contains(&max_compact_links) => "max compact value is out of range";
    GroupCreate H5Pset_est_link_info H5Pget_est_link_info (expected_links: c_uint = 4, expected_name: c_uint = 8),
        expected_links.max(expected_name) < 65536 => "estimates must be < 65536";
    GroupCreate H5Pset_local_heap_size_hint H5Pget_local_heap_size_hint (local_heap_size: usize = 0);

    FileCreate H5Pset_userblock H5Pget_userblock (user_block: hsize_t = 0),
        user_block == 0 || user_block >= 512 && user_block.is_power_of_two()
            => "userblock size must be 0, or a power of two from 512";
    FileCreate H5Pset_istore_k H5Pget_istore_k (chunk_tree_k: c_uint = 32),
        (1..32768).contains(&chunk_tree_k) => "istore IK value is out of range";
    FileCreate H5Pset_file_space_page_size H5Pget_file_space_page_size (page_size: hsize_t = 4096),
        (512..=1 << 30).contains(&page_size) => "file space page size must be from 512 bytes to 1GB";
    FileCreate H5Pset_shared_mesg_nindexes H5Pget_shared_mesg_nindexes (shared_index_count: c_uint = 0),
        shared_index_count <= 8 => "number of indexes is greater than H5O_SHMESG_MAX_NINDEXES";
    FileCreate H5Pset_shared_mesg_phase_change H5Pget_shared_mesg_phase_change
        (max_shared_list: c_uint = 50, min_shared_tree: c_uint = 40),
        max_shared_list.max(min_shared_tree) <= 5000 && min_shared_tree <= max_shared_list + 1
            => "phase change values are out of range";

    FileAccess H5Pset_alignment H5Pget_alignment (alignment_threshold: hsize_t = 1, alignment: hsize_t = 1),
        alignment > 0 => "alignment must be positive";
    FileAccess H5Pset_libver_bounds H5Pget_libver_bounds
        (libver_low: c_int = (!is_1_14()).into(), libver_high: c_int = latest_libver()),
        (1..=latest_libver()).contains(&libver_high) && (0..=libver_high).contains(&libver_low)
            => "Invalid (low,high) combination of library version bound";
    FileAccess H5Pset_fclose_degree H5Pget_fclose_degree (close_degree: c_int = 0);
    FileAccess H5Pset_file_locking H5Pget_file_locking (locks: bool = true, ignores_disabled_locks: bool = true);
    FileAccess H5Pset_core_write_tracking H5Pget_core_write_tracking
        (tracks_writes: bool = false, tracked_page_size: usize = 512 << 10),
        tracked_page_size > 0 => "page_size cannot be zero";
    FileAccess H5Pset_elink_file_cache_size H5Pget_elink_file_cache_size (linked_file_cache: c_uint = 0);
    FileAccess H5Pset_evict_on_close H5Pget_evict_on_close (evicts_on_close: bool = false);
    FileAccess H5Pset_family_offset H5Pget_family_offset (family_offset: hsize_t = 0);
    FileAccess H5Pset_multi_type H5Pget_multi_type (multi_type: c_int = 0);
    FileAccess H5Pset_gc_references H5Pget_gc_references (collects_references: c_uint = 0);
    FileAccess H5Pset_meta_block_size H5Pget_meta_block_size (metadata_block: hsize_t = 2048);
    FileAccess H5Pset_small_data_block_size H5Pget_small_data_block_size (small_data_block: hsize_t = 2048);
    FileAccess H5Pset_sieve_buf_size H5Pget_sieve_buf_size (sieve_buffer: usize = 64 << 10);
    FileAccess H5Pset_object_flush_cb H5Pget_object_flush_cb (on_flush: Address = 0, on_flush_data: Address = 0),
        on_flush != 0 || on_flush_data == 0 => "callback is NULL while user data is not";
    FileAccess H5Pset_page_buffer_size H5Pget_page_buffer_size
        (page_buffer: usize = 0, metadata_share: c_uint = 0, data_share: c_uint = 0),
        metadata_share.saturating_add(data_share) <= 100 => "the fractions can't sum to more than 100";
    FileAccess H5Pset_relax_file_integrity_checks H5Pget_relax_file_integrity_checks (relaxed_checks: u64 = 0),
        relaxed_checks <= 1 => "invalid flags";

    DatasetCreate H5Pset_fill_time H5Pget_fill_time (fill_time: c_int = 2),
        (0..=2).contains(&fill_time) => "invalid fill time setting";
    DatasetCreate H5Pset_dset_no_attrs_hint H5Pget_dset_no_attrs_hint (expects_no_attributes: bool = false);

    DatasetAccess H5Pset_virtual_view H5Pget_virtual_view (virtual_view: c_int = 1),
        (0..=1).contains(&virtual_view) => "not a valid bounds option";
    DatasetAccess H5Pset_virtual_printf_gap H5Pget_virtual_printf_gap (virtual_gap: hsize_t = 0),
        virtual_gap != hsize_t::MAX => "not a valid printf gap size";
    DatasetAccess H5Pset_virtual_spatial_tree H5Pget_virtual_spatial_tree (indexes_mappings: bool = true);

    Transfer H5Pset_btree_ratios H5Pget_btree_ratios
        (left_split: f64 = 0.1, middle_split: f64 = 0.5, right_split: f64 = 0.9),
        [left_split, middle_split, right_split].iter().all(|ratio| (0.0..=1.0).contains(ratio))
            => "split ratio must satisfy 0.0 <= X <= 1.0";
    Transfer H5Pset_hyper_vector_size H5Pget_hyper_vector_size (vector_size: usize = 1024),
        vector_size > 0 => "vector size too small";
    Transfer H5Pset_type_conv_cb H5Pget_type_conv_cb (on_exception: Address = 0, on_exception_data: Address = 0);
    Transfer H5Pset_vlen_mem_manager H5Pget_vlen_mem_manager
        (allocate: Address = 0, allocate_data: Address = 0, free: Address = 0, free_data: Address = 0);
    Transfer H5Pset_selection_io H5Pget_selection_io (selection_io: c_int = 0);
    Transfer H5Pset_modify_write_buf H5Pget_modify_write_buf (may_change_buffer: bool = false);

    StringCreate H5Pset_char_encoding H5Pget_char_encoding (encoding: c_int = 0),
        (0..=1).contains(&encoding) => "character encoding is not valid";

    LinkAccess H5Pset_nlinks H5Pget_nlinks (max_links: usize = 16),
        max_links > 0 => "number of links must be positive";
    LinkAccess H5Pset_elink_acc_flags H5Pget_elink_acc_flags (external_link_flags: c_uint = 0xffff),
        matches!(external_link_flags, 0 | 1 | 0x21 | 0x40 | 0xffff) => "invalid file open flags";
    LinkAccess H5Pset_elink_cb H5Pget_elink_cb (on_external_link: Address = 0, on_external_link_data: Address = 0),
        on_external_link != 0 || on_external_link_data == 0 => "callback is NULL while user data is not";

    ObjectCopy H5Pset_copy_object H5Pget_copy_object (copy_flags: c_uint = 0),
        copy_flags < 0x80 => "unknown option specified";
    ObjectCopy H5Pset_mcdt_search_cb H5Pget_mcdt_search_cb (on_search: Address = 0, on_search_data: Address = 0),
        on_search != 0 || on_search_data == 0 => "callback is NULL while user data is not";
}

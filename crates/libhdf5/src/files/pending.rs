//! The calls of this area that are not built. Each fails by name.

crate::boundary::absent! {
    "this call", -1:
        H5Aclose H5Acreate1 H5Acreate2 H5Acreate_by_name H5Adelete H5Adelete_by_idx H5Adelete_by_name
        H5Aexists H5Aexists_by_name H5Aget_create_plist H5Aget_info H5Aget_info_by_idx H5Aget_info_by_name
        H5Aget_name H5Aget_name_by_idx H5Aget_num_attrs H5Aget_space H5Aget_type H5Aiterate1 H5Aiterate2
        H5Aiterate_by_name H5Aopen H5Aopen_by_idx H5Aopen_by_name H5Aopen_idx H5Aopen_name H5Aread H5Arename
        H5Arename_by_name H5Awrite H5FD_core_init H5FD_direct_init H5FD_family_init H5FD_log_init
        H5FD_multi_init H5FD_onion_init H5FD_ros3_init H5FD_sec2_init H5FD_splitter_init H5FD_stdio_init
        H5FDalloc H5FDclose H5FDcmp H5FDctl H5FDdelete H5FDdriver_query H5FDflush H5FDfree H5FDget_eoa
        H5FDget_eof H5FDget_vfd_handle H5FDis_driver_registered_by_name H5FDis_driver_registered_by_value
        H5FDlock H5FDperform_init H5FDquery H5FDread H5FDread_from_selection H5FDread_selection
        H5FDread_vector H5FDread_vector_from_selection H5FDregister H5FDset_eoa H5FDtruncate H5FDunlock
        H5FDunregister H5FDwrite H5FDwrite_from_selection H5FDwrite_selection H5FDwrite_vector
        H5FDwrite_vector_from_selection H5Fclear_elink_file_cache H5Fclose H5Fcreate H5Fdelete H5Fflush
        H5Fformat_convert H5Fget_access_plist H5Fget_create_plist H5Fget_dset_no_attrs_hint H5Fget_eoa
        H5Fget_file_image H5Fget_fileno H5Fget_filesize H5Fget_free_sections H5Fget_freespace H5Fget_info1
        H5Fget_info2 H5Fget_intent H5Fget_mdc_config H5Fget_mdc_hit_rate H5Fget_mdc_image_info
        H5Fget_mdc_logging_status H5Fget_mdc_size H5Fget_metadata_read_retry_info H5Fget_name H5Fget_obj_count
        H5Fget_obj_ids H5Fget_page_buffering_stats H5Fget_vfd_handle H5Fincrement_filesize H5Fis_accessible
        H5Fis_hdf5 H5Fmount H5Fopen H5Freopen H5Freset_mdc_hit_rate_stats H5Freset_page_buffering_stats
        H5Fset_dset_no_attrs_hint H5Fset_latest_format H5Fset_libver_bounds H5Fset_mdc_config
        H5Fstart_mdc_logging H5Fstart_swmr_write H5Fstop_mdc_logging H5Funmount H5Gclose H5Gcreate1 H5Gcreate2
        H5Gcreate_anon H5Gflush H5Gget_comment H5Gget_create_plist H5Gget_info H5Gget_info_by_idx
        H5Gget_info_by_name H5Gget_linkval H5Gget_num_objs H5Gget_objinfo H5Gget_objname_by_idx
        H5Gget_objtype_by_idx H5Giterate H5Glink H5Glink2 H5Gmove H5Gmove2 H5Gopen1 H5Gopen2 H5Grefresh
        H5Gset_comment H5Gunlink H5Iget_file_id H5Iget_name H5Lcopy H5Lcreate_external H5Lcreate_hard
        H5Lcreate_soft H5Lcreate_ud H5Ldelete H5Ldelete_by_idx H5Lexists H5Lget_info1 H5Lget_info2
        H5Lget_info_by_idx1 H5Lget_info_by_idx2 H5Lget_name_by_idx H5Lget_val H5Lget_val_by_idx
        H5Lis_registered H5Literate1 H5Literate2 H5Literate_by_name1 H5Literate_by_name2 H5Lmove H5Lregister
        H5Lunpack_elink_val H5Lunregister H5Lvisit1 H5Lvisit2 H5Lvisit_by_name1 H5Lvisit_by_name2
        H5Oare_mdc_flushes_disabled H5Oclose H5Ocopy H5Odecr_refcount H5Odisable_mdc_flushes
        H5Oenable_mdc_flushes H5Oexists_by_name H5Oflush H5Oget_comment H5Oget_comment_by_name H5Oget_info1
        H5Oget_info2 H5Oget_info3 H5Oget_info_by_idx1 H5Oget_info_by_idx2 H5Oget_info_by_idx3
        H5Oget_info_by_name1 H5Oget_info_by_name2 H5Oget_info_by_name3 H5Oget_native_info
        H5Oget_native_info_by_idx H5Oget_native_info_by_name H5Oincr_refcount H5Olink H5Oopen H5Oopen_by_addr
        H5Oopen_by_idx H5Oopen_by_token H5Orefresh H5Oset_comment H5Oset_comment_by_name H5Otoken_cmp
        H5Otoken_from_str H5Otoken_to_str H5Ovisit1 H5Ovisit2 H5Ovisit3 H5Ovisit_by_name1 H5Ovisit_by_name2
        H5Ovisit_by_name3 H5Pget_driver H5Pget_driver_config_str H5Pget_fapl_core H5Pget_fapl_direct
        H5Pget_fapl_ros3 H5Pget_fapl_ros3_block_caching H5Pget_fapl_ros3_endpoint H5Pget_fapl_ros3_token
        H5Pget_file_image H5Pget_file_image_callbacks H5Pset_driver H5Pset_driver_by_name
        H5Pset_driver_by_value H5Pset_fapl_core H5Pset_fapl_direct H5Pset_fapl_log H5Pset_fapl_ros3
        H5Pset_fapl_ros3_block_caching H5Pset_fapl_ros3_endpoint H5Pset_fapl_ros3_token H5Pset_fapl_sec2
        H5Pset_fapl_stdio H5Pset_file_image H5Pset_file_image_callbacks H5VLnative_addr_to_token
        H5VLnative_token_to_addr;
    "this call", 0:
        H5Aget_storage_size H5FDopen H5Pget_driver_info;
}

//! The calls of this area that are not built. Each fails by name.

crate::boundary::absent! {
    "this call", -1:
        H5Dchunk_iter H5Dclose H5Dcreate1 H5Dcreate2 H5Dcreate_anon H5Ddebug H5Dextend H5Dfill H5Dflush
        H5Dformat_convert H5Dgather H5Dget_access_plist H5Dget_chunk_index_type H5Dget_chunk_info
        H5Dget_chunk_info_by_coord H5Dget_chunk_storage_size H5Dget_create_plist H5Dget_num_chunks
        H5Dget_offset H5Dget_space H5Dget_space_status H5Dget_type H5Diterate H5Dopen1 H5Dopen2 H5Dread
        H5Dread_chunk H5Dread_chunk1 H5Dread_chunk2 H5Dread_multi H5Drefresh H5Dscatter H5Dset_extent H5Dwrite
        H5Dwrite_chunk H5Dwrite_multi H5PLappend H5PLget H5PLget_loading_state H5PLinsert H5PLprepend
        H5PLremove H5PLreplace H5PLset_loading_state H5PLsize H5Pall_filters_avail H5Pfill_value_defined
        H5Pget_alloc_time H5Pget_chunk H5Pget_chunk_opts H5Pget_data_transform H5Pget_external
        H5Pget_external_count H5Pget_fill_value H5Pget_filter1 H5Pget_filter2 H5Pget_filter_by_id1
        H5Pget_filter_by_id2 H5Pget_layout H5Pget_nfilters H5Pget_virtual_count H5Pget_virtual_dsetname
        H5Pget_virtual_filename H5Pget_virtual_srcspace H5Pget_virtual_vspace H5Pmodify_filter
        H5Premove_filter H5Pset_alloc_time H5Pset_chunk H5Pset_chunk_opts H5Pset_data_transform
        H5Pset_dataset_io_hyperslab_selection H5Pset_deflate H5Pset_external H5Pset_fill_value H5Pset_filter
        H5Pset_fletcher32 H5Pset_layout H5Pset_nbit H5Pset_scaleoffset H5Pset_shuffle H5Pset_szip
        H5Pset_virtual H5Sclose H5Scombine_hyperslab H5Scombine_select H5Scopy H5Screate H5Screate_simple
        H5Sdecode H5Sencode1 H5Sencode2 H5Sextent_copy H5Sextent_equal H5Sget_regular_hyperslab
        H5Sget_select_bounds H5Sget_select_elem_npoints H5Sget_select_elem_pointlist
        H5Sget_select_hyper_blocklist H5Sget_select_hyper_nblocks H5Sget_select_npoints H5Sget_select_type
        H5Sget_simple_extent_dims H5Sget_simple_extent_ndims H5Sget_simple_extent_npoints
        H5Sget_simple_extent_type H5Sis_regular_hyperslab H5Sis_simple H5Smodify_select H5Soffset_simple
        H5Ssel_iter_close H5Ssel_iter_create H5Ssel_iter_get_seq_list H5Ssel_iter_reset H5Sselect_adjust
        H5Sselect_all H5Sselect_copy H5Sselect_elements H5Sselect_hyperslab H5Sselect_intersect_block
        H5Sselect_none H5Sselect_project_intersection H5Sselect_shape_same H5Sselect_valid H5Sset_extent_none
        H5Sset_extent_simple H5Zfilter_avail H5Zget_filter_info H5Zregister H5Zunregister;
    "this call", 0:
        H5Dget_storage_size;
}

//! The calls of this area that are not built. Each fails by name.

crate::boundary::absent! {
    "this call", -1:
        H5Dvlen_get_buf_size H5Dvlen_reclaim H5Rcopy H5Rcreate H5Rcreate_attr H5Rcreate_object
        H5Rcreate_region H5Rdereference1 H5Rdereference2 H5Rdestroy H5Requal H5Rget_attr_name H5Rget_file_name
        H5Rget_name H5Rget_obj_name H5Rget_obj_type1 H5Rget_obj_type2 H5Rget_obj_type3 H5Rget_region
        H5Rget_type H5Ropen_attr H5Ropen_object H5Ropen_region H5Tarray_create1 H5Tarray_create2 H5Tclose
        H5Tcommit1 H5Tcommit2 H5Tcommit_anon H5Tcommitted H5Tcomplex_create H5Tconvert H5Tcopy H5Tcreate
        H5Tdecode H5Tdecode1 H5Tdecode2 H5Tdetect_class H5Tencode H5Tenum_create H5Tenum_insert H5Tenum_nameof
        H5Tenum_valueof H5Tequal H5Tfind H5Tflush H5Tget_array_dims1 H5Tget_array_dims2 H5Tget_array_ndims
        H5Tget_class H5Tget_create_plist H5Tget_cset H5Tget_fields H5Tget_inpad H5Tget_member_class
        H5Tget_member_index H5Tget_member_type H5Tget_member_value H5Tget_native_type H5Tget_nmembers
        H5Tget_norm H5Tget_offset H5Tget_order H5Tget_pad H5Tget_sign H5Tget_strpad H5Tget_super H5Tinsert
        H5Tis_variable_str H5Tlock H5Topen1 H5Topen2 H5Tpack H5Treclaim H5Trefresh H5Tregister H5Tset_cset
        H5Tset_ebias H5Tset_fields H5Tset_inpad H5Tset_norm H5Tset_offset H5Tset_order H5Tset_pad
        H5Tset_precision H5Tset_sign H5Tset_size H5Tset_strpad H5Tset_tag H5Tunregister H5Tvlen_create;
    "this call", 0:
        H5Tget_ebias H5Tget_member_name H5Tget_member_offset H5Tget_precision H5Tget_size H5Tget_tag;
}

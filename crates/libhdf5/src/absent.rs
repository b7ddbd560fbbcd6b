//! What HDF5 has and Esker has not. Each call fails by name.

crate::boundary::absent! {
    "MPI", -1:
        H5FD_mpio_init H5Fget_mpi_atomicity H5Fset_mpi_atomicity H5Pget_all_coll_metadata_ops
        H5Pget_coll_metadata_write H5Pget_dxpl_mpio H5Pget_fapl_mpio H5Pget_mpi_params
        H5Pget_mpio_actual_chunk_opt_mode H5Pget_mpio_actual_io_mode H5Pget_mpio_no_collective_cause
        H5Pset_all_coll_metadata_ops H5Pset_coll_metadata_write H5Pset_dxpl_mpio H5Pset_dxpl_mpio_chunk_opt
        H5Pset_dxpl_mpio_chunk_opt_num H5Pset_dxpl_mpio_chunk_opt_ratio H5Pset_dxpl_mpio_collective_opt
        H5Pset_fapl_mpio H5Pset_mpi_params;
    "VOL connectors", -1:
        H5ESinsert_request H5Iregister_future H5VL_pass_through_register H5VLattr_close H5VLattr_get
        H5VLattr_optional H5VLattr_optional_op H5VLattr_read H5VLattr_specific H5VLattr_write H5VLblob_get
        H5VLblob_optional H5VLblob_put H5VLblob_specific H5VLclose_lib_context H5VLcmp_connector_info
        H5VLconnector_info_to_str H5VLconnector_str_to_info H5VLcopy_connector_info H5VLdataset_close
        H5VLdataset_get H5VLdataset_optional H5VLdataset_optional_op H5VLdataset_read H5VLdataset_specific
        H5VLdataset_write H5VLdatatype_close H5VLdatatype_get H5VLdatatype_optional H5VLdatatype_optional_op
        H5VLdatatype_specific H5VLfile_close H5VLfile_optional H5VLfile_optional_op
        H5VLfile_specific H5VLfind_opt_operation H5VLfinish_lib_state H5VLfree_lib_state H5VLfree_wrap_ctx
        H5VLget_file_type H5VLget_wrap_ctx H5VLgroup_close H5VLgroup_get H5VLgroup_optional
        H5VLgroup_optional_op H5VLgroup_specific H5VLinitialize H5VLintrospect_get_cap_flags
        H5VLintrospect_get_conn_cls H5VLintrospect_opt_query H5VLlink_copy H5VLlink_create H5VLlink_get
        H5VLlink_move H5VLlink_optional H5VLlink_optional_op H5VLlink_specific H5VLobject_copy H5VLobject_get
        H5VLobject_optional H5VLobject_optional_op H5VLobject_specific H5VLopen_lib_context H5VLoptional
        H5VLpeek_connector_id_by_name H5VLpeek_connector_id_by_value H5VLregister_connector
        H5VLregister_opt_operation H5VLrequest_cancel H5VLrequest_free H5VLrequest_notify H5VLrequest_optional
        H5VLrequest_optional_op H5VLrequest_specific H5VLrequest_wait H5VLrestore_lib_state
        H5VLretrieve_lib_state H5VLstart_lib_state H5VLterminate H5VLtoken_cmp H5VLtoken_from_str
        H5VLtoken_to_str H5VLunregister_connector H5VLunregister_opt_operation H5VLwrap_register;
    "VOL connectors", 0:
        H5VLattr_create H5VLattr_open H5VLdataset_create H5VLdataset_open H5VLdatatype_commit
        H5VLdatatype_open H5VLfile_create H5VLfile_open H5VLget_object H5VLgroup_create H5VLgroup_open
        H5VLobject_open H5VLunwrap_object H5VLwrap_object;
    "drivers for several files", -1:
        H5FDonion_get_revision_count H5Pget_fapl_family H5Pget_fapl_multi H5Pget_fapl_onion
        H5Pget_fapl_splitter H5Pset_fapl_family H5Pset_fapl_multi H5Pset_fapl_onion H5Pset_fapl_split
        H5Pset_fapl_splitter;
    "drivers other than sec2, stdio, core and a program's own", -1:
        H5Pget_fapl_direct H5Pget_fapl_ros3 H5Pget_fapl_ros3_block_caching H5Pget_fapl_ros3_endpoint
        H5Pget_fapl_ros3_token H5Pset_fapl_direct H5Pset_fapl_log H5Pset_fapl_ros3
        H5Pset_fapl_ros3_block_caching H5Pset_fapl_ros3_endpoint H5Pset_fapl_ros3_token;
    "calling a driver directly", -1:
        H5FDalloc H5FDclose H5FDcmp H5FDctl H5FDdelete H5FDflush H5FDfree H5FDget_eoa H5FDget_eof
        H5FDget_vfd_handle H5FDlock H5FDquery H5FDread H5FDread_from_selection H5FDread_selection
        H5FDread_vector H5FDread_vector_from_selection H5FDset_eoa H5FDtruncate H5FDunlock H5FDwrite
        H5FDwrite_from_selection H5FDwrite_selection H5FDwrite_vector H5FDwrite_vector_from_selection;
    "calling a driver directly", 0:
        H5FDopen;
    "user-defined links", -1:
        H5Lregister H5Lunregister;
    "logging the metadata cache", -1:
        H5Fstart_mdc_logging H5Fstop_mdc_logging;
    "changing a file's format or end by hand", -1:
        H5Fformat_convert H5Fincrement_filesize;
    "this aid to HDF5's own tests and tools", -1:
        H5Ddebug H5Dformat_convert;
}

//! `H5VL`: every file is said to be on the native connector, and there is no other.

use esker_array::Datatype;

use crate::c::*;
use crate::files::Location;
use crate::plists::{self, Class};

ids::predefined! { Kind::CONNECTOR, enum Connector { H5VL_NATIVE H5VL_PASSTHRU } }

const NATIVE: hid_t = Connector::H5VL_NATIVE.id();
/// The `H5VL_CAP_FLAG`s of HDF5's native connector.
const CAPABILITIES: u64 = 0x1f_ffff_9ffc;

fn native_if(is: bool) -> Result<hid_t> {
    ensure!(is, VOL, UNSUPPORTED, "Esker does not support VOL connectors other than the native one");
    Ok(NATIVE)
}

/// `H5VL_file_cont_info_t`.
#[repr(C)]
pub struct Container {
    version: c_uint,
    features: u64,
    token_size: usize,
    blob_size: usize,
}

/// `H5VL_file_get_args_t`, for its first operation.
#[repr(C)]
pub struct FileQuery {
    operation: c_int,
    container: Out<Container>,
}

calls! {
    /// The handle is the id itself.
    fn H5VLobject(object: hid_t) -> Address {
        Location::of(object).map(|_| object as Address)
    }

    /// HDF5's tools ask for the size of tokens this way.
    fn H5VLfile_get(object: Address, connector: hid_t, query: Out<FileQuery>, transfer: hid_t, request: Address) {
        let (file, query) = (Location::of(object as hid_t)?.file, query.get()?);
        ensure!(query.operation == 0, VOL, UNSUPPORTED, "Esker does not support this query of H5VLfile_get");
        let token_size = file.engine.fitted(&Datatype::OBJECT_REFERENCE).size;
        query.container.set(Container { version: 1, features: 0, token_size, blob_size: token_size + 4 });
        Ok(())
    }

    fn H5VL_native_register() -> hid_t {
        Ok(NATIVE)
    }

    fn H5VLget_connector_id(object: hid_t) -> hid_t {
        Location::of(object).map(|_| NATIVE)
    }

    fn H5VLget_connector_name(object: hid_t, name: TextOut, room: usize) -> isize {
        Location::of(object).map(|_| name.set_cut(b"native", room))
    }

    fn H5VLobject_is_native(object: hid_t, is: Out<bool>) {
        Location::of(object).map(|_| is.set(true))
    }

    fn H5VLget_connector_id_by_name(name: Text) -> hid_t {
        native_if(name.required()? == b"native")
    }

    fn H5VLget_connector_id_by_value(value: c_int) -> hid_t {
        native_if(value == 0)
    }

    fn H5VLregister_connector_by_name(name: Text) -> hid_t {
        native_if(name.required()? == b"native")
    }

    fn H5VLregister_connector_by_value(value: c_int) -> hid_t {
        native_if(value == 0)
    }

    fn H5VLis_connector_registered_by_name(name: Text) -> htri_t {
        Ok((name.required()? == b"native").into())
    }

    fn H5VLis_connector_registered_by_value(value: c_int) -> htri_t {
        Ok((value == 0).into())
    }

    fn H5VLclose(id: hid_t) {
        native_if(id == NATIVE).map(drop)
    }

    fn H5VLfree_connector_info(id: hid_t) {
        native_if(id == NATIVE).map(drop)
    }

    fn H5VLget_value(id: hid_t, value: Out<c_int>) {
        native_if(id == NATIVE).map(|_| value.set(0))
    }

    fn H5VLget_cap_flags(id: hid_t, flags: Out<u64>) {
        native_if(id == NATIVE).map(|_| flags.set(CAPABILITIES))
    }

    fn H5VLcmp_connector_cls(order: Out<c_int>, one: hid_t, other: hid_t) {
        ensure!([one, other].map(Kind::of) == [Kind::CONNECTOR; 2], ARGS, BADTYPE, "not a VOL connector ID");
        order.set(one.cmp(&other) as c_int);
        Ok(())
    }

    /// The tools ask this before they call what only the native connector has.
    fn H5VLquery_optional(object: hid_t, subclass: c_int, operation: c_int, flags: Out<u64>) {
        const SUPPORTED: u64 = 1;
        Location::of(object).map(|_| flags.set(SUPPORTED))
    }

    fn H5Pset_vol(id: hid_t, connector: hid_t) {
        plists::edit(id, Class::FileAccess, |_| native_if(connector == NATIVE).map(drop))
    }

    fn H5Pget_vol_id(id: hid_t, connector: Out<hid_t>) {
        plists::read(id, Class::FileAccess).map(|_| connector.set(NATIVE))
    }

    fn H5Pget_vol_info(id: hid_t, info: Out<Address>) {
        plists::read(id, Class::FileAccess).map(|_| info.set(0))
    }

    fn H5Pget_vol_cap_flags(id: hid_t, flags: Out<u64>) {
        plists::read(id, Class::FileAccess).map(|_| flags.set(CAPABILITIES))
    }
}

//! Each asynchronous call does its work at once, as on HDF5's native connector, and so is its plain call.

use crate::c::*;

/// The plain call is found by its exported name, and the arguments are only passed on. The event set comes last,
/// and is not read.
macro_rules! forward {
    ($($name:ident => $plain:ident($($argument:ident: $type:ty),*) -> $returns:ty;)*) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name(_file: Text, _function: Text, _line: c_uint, $($argument: $type),*) -> $returns {
            unsafe extern "C" {
                fn $plain($($argument: $type),*) -> $returns;
            }
            // SAFETY: the two calls have one contract.
            unsafe { $plain($($argument),*) }
        }
    )*};
}

forward! {
    H5Aclose_async => H5Aclose(a: hid_t) -> herr_t;
    H5Acreate_async => H5Acreate2(a: hid_t, b: Address, c: hid_t, d: hid_t, e: hid_t, f: hid_t) -> hid_t;
    H5Acreate_by_name_async => H5Acreate_by_name(a: hid_t, b: Address, c: Address, d: hid_t, e: hid_t, f: hid_t, g: hid_t, h: hid_t) -> hid_t;
    H5Aopen_async => H5Aopen(a: hid_t, b: Address, c: hid_t) -> hid_t;
    H5Aopen_by_idx_async => H5Aopen_by_idx(a: hid_t, b: Address, c: c_int, d: c_int, e: u64, f: hid_t, g: hid_t) -> hid_t;
    H5Aopen_by_name_async => H5Aopen_by_name(a: hid_t, b: Address, c: Address, d: hid_t, e: hid_t) -> hid_t;
    H5Aread_async => H5Aread(a: hid_t, b: hid_t, c: Address) -> herr_t;
    H5Arename_async => H5Arename(a: hid_t, b: Address, c: Address) -> herr_t;
    H5Arename_by_name_async => H5Arename_by_name(a: hid_t, b: Address, c: Address, d: Address, e: hid_t) -> herr_t;
    H5Awrite_async => H5Awrite(a: hid_t, b: hid_t, c: Address) -> herr_t;
    H5Dclose_async => H5Dclose(a: hid_t) -> herr_t;
    H5Dcreate_async => H5Dcreate2(a: hid_t, b: Address, c: hid_t, d: hid_t, e: hid_t, f: hid_t, g: hid_t) -> hid_t;
    H5Dget_space_async => H5Dget_space(a: hid_t) -> hid_t;
    H5Dopen_async => H5Dopen2(a: hid_t, b: Address, c: hid_t) -> hid_t;
    H5Dread_async => H5Dread(a: hid_t, b: hid_t, c: hid_t, d: hid_t, e: hid_t, f: Address) -> herr_t;
    H5Dread_multi_async => H5Dread_multi(a: usize, b: Address, c: Address, d: Address, e: Address, f: hid_t, g: Address) -> herr_t;
    H5Dset_extent_async => H5Dset_extent(a: hid_t, b: Address) -> herr_t;
    H5Dwrite_async => H5Dwrite(a: hid_t, b: hid_t, c: hid_t, d: hid_t, e: hid_t, f: Address) -> herr_t;
    H5Dwrite_multi_async => H5Dwrite_multi(a: usize, b: Address, c: Address, d: Address, e: Address, f: hid_t, g: Address) -> herr_t;
    H5Fclose_async => H5Fclose(a: hid_t) -> herr_t;
    H5Fcreate_async => H5Fcreate(a: Address, b: c_int, c: hid_t, d: hid_t) -> hid_t;
    H5Fflush_async => H5Fflush(a: hid_t, b: c_int) -> herr_t;
    H5Fopen_async => H5Fopen(a: Address, b: c_int, c: hid_t) -> hid_t;
    H5Freopen_async => H5Freopen(a: hid_t) -> hid_t;
    H5Gclose_async => H5Gclose(a: hid_t) -> herr_t;
    H5Gcreate_async => H5Gcreate2(a: hid_t, b: Address, c: hid_t, d: hid_t, e: hid_t) -> hid_t;
    H5Gget_info_async => H5Gget_info(a: hid_t, b: Address) -> herr_t;
    H5Gget_info_by_idx_async => H5Gget_info_by_idx(a: hid_t, b: Address, c: c_int, d: c_int, e: u64, f: Address, g: hid_t) -> herr_t;
    H5Gget_info_by_name_async => H5Gget_info_by_name(a: hid_t, b: Address, c: Address, d: hid_t) -> herr_t;
    H5Gopen_async => H5Gopen2(a: hid_t, b: Address, c: hid_t) -> hid_t;
    H5Lcreate_hard_async => H5Lcreate_hard(a: hid_t, b: Address, c: hid_t, d: Address, e: hid_t, f: hid_t) -> herr_t;
    H5Lcreate_soft_async => H5Lcreate_soft(a: Address, b: hid_t, c: Address, d: hid_t, e: hid_t) -> herr_t;
    H5Ldelete_async => H5Ldelete(a: hid_t, b: Address, c: hid_t) -> herr_t;
    H5Ldelete_by_idx_async => H5Ldelete_by_idx(a: hid_t, b: Address, c: c_int, d: c_int, e: u64, f: hid_t) -> herr_t;
    H5Literate_async => H5Literate2(a: hid_t, b: c_int, c: c_int, d: Address, e: Address, f: Address) -> herr_t;
    H5Oclose_async => H5Oclose(a: hid_t) -> herr_t;
    H5Ocopy_async => H5Ocopy(a: hid_t, b: Address, c: hid_t, d: Address, e: hid_t, f: hid_t) -> herr_t;
    H5Oflush_async => H5Oflush(a: hid_t) -> herr_t;
    H5Oget_info_by_name_async => H5Oget_info_by_name3(a: hid_t, b: Address, c: Address, d: c_int, e: hid_t) -> herr_t;
    H5Oopen_async => H5Oopen(a: hid_t, b: Address, c: hid_t) -> hid_t;
    H5Oopen_by_idx_async => H5Oopen_by_idx(a: hid_t, b: Address, c: c_int, d: c_int, e: u64, f: hid_t) -> hid_t;
    H5Orefresh_async => H5Orefresh(a: hid_t) -> herr_t;
    H5Ropen_attr_async => H5Ropen_attr(a: Address, b: hid_t, c: hid_t) -> hid_t;
    H5Ropen_object_async => H5Ropen_object(a: Address, b: hid_t, c: hid_t) -> hid_t;
    H5Ropen_region_async => H5Ropen_region(a: Address, b: hid_t, c: hid_t) -> hid_t;
    H5Tclose_async => H5Tclose(a: hid_t) -> herr_t;
    H5Tcommit_async => H5Tcommit2(a: hid_t, b: Address, c: hid_t, d: hid_t, e: hid_t, f: hid_t) -> herr_t;
    H5Topen_async => H5Topen2(a: hid_t, b: Address, c: hid_t) -> hid_t;
}

/// These give their answer through a pointer, which stands before the access list if there is one.
macro_rules! answer {
    ($($name:ident => $plain:ident($($text:ident),*; $($access:ident)?);)*) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name(
            _file: Text, _function: Text, _line: c_uint, id: hid_t, $($text: Text,)* exists: Out<bool>, $($access: hid_t)?
        ) -> herr_t {
            unsafe extern "C" {
                fn $plain(id: hid_t, $($text: Text,)* $($access: hid_t)?) -> htri_t;
            }
            // SAFETY: the two calls have one contract, and `exists` is good for one value.
            unsafe {
                let answer = $plain(id, $($text,)* $($access)?);
                exists.set(answer > 0);
                answer.min(0)
            }
        }
    )*};
}

answer! {
    H5Aexists_async => H5Aexists(name;);
    H5Aexists_by_name_async => H5Aexists_by_name(object, name; access);
    H5Lexists_async => H5Lexists(name; access);
}

//! What netCDF-C can be built with, and Esker has not. Each call answers as a netCDF-C without it does.

use std::ffi::{c_int, c_void};

use esker_netcdf::status::{ENOPAR, ENOTBUILT};

use crate::boundary::calls;
use crate::pointers::{Out, Text, TextOut};

#[allow(non_camel_case_types, reason = "the header takes this name")]
type NC_Dispatch = c_void;

calls! {
    fn nc_def_user_format(mode: c_int, table: Out<NC_Dispatch>, magic: TextOut) {
        Err(ENOTBUILT.into())
    }

    fn nc_inq_user_format(mode: c_int, table: Out<Out<NC_Dispatch>>, magic: TextOut) {
        Err(ENOTBUILT.into())
    }
}

/// A serial netCDF-C exports these too, and installs no header for them.
mod parallel {
    use super::*;

    calls! {
        fn nc_create_par(path: Text, mode: c_int, communicator: usize, info: usize, ncid: Out<c_int>) {
            Err(ENOPAR.into())
        }

        fn nc_open_par(path: Text, mode: c_int, communicator: usize, info: usize, ncid: Out<c_int>) {
            Err(ENOPAR.into())
        }

        fn nc_create_par_fortran(
            path: Text, mode: c_int, communicator: c_int, info: c_int, ncid: Out<c_int>,
        ) {
            Err(ENOPAR.into())
        }

        fn nc_open_par_fortran(path: Text, mode: c_int, communicator: c_int, info: c_int, ncid: Out<c_int>) {
            Err(ENOPAR.into())
        }

        fn nc_var_par_access(ncid: c_int, varid: c_int, access: c_int) {
            Err(ENOPAR.into())
        }
    }
}

//! The constants of `netcdf.h`. Statuses are in `esker_netcdf::status`.

macro_rules! constants {
    ($($(#[doc = $doc:literal])? $name:ident = $value:expr;)*) => {
        $(
            #[allow(dead_code, reason = "some are only for the header")]
            pub const $name: std::ffi::c_int = $value;
        )*

        /// Each name and value, after the heading of the set that it begins.
        #[cfg(test)]
        pub const ALL: &[(&[&str], &str, std::ffi::c_int)] = &[$((&[$($doc)?], stringify!($name), $name)),*];
    };
}

constants! {
    /// Types, and the classes of user-defined ones.
    NC_NAT = 0;
    NC_BYTE = 1;
    NC_CHAR = 2;
    NC_SHORT = 3;
    NC_INT = 4;
    NC_LONG = NC_INT;
    NC_FLOAT = 5;
    NC_DOUBLE = 6;
    NC_UBYTE = 7;
    NC_USHORT = 8;
    NC_UINT = 9;
    NC_INT64 = 10;
    NC_UINT64 = 11;
    NC_STRING = 12;
    NC_MAX_ATOMIC_TYPE = NC_STRING;
    NC_VLEN = 13;
    NC_OPAQUE = 14;
    NC_ENUM = 15;
    NC_COMPOUND = 16;
    NC_FIRSTUSERTYPEID = esker_netcdf::FIRST_USER_TYPE;

    /// Modes, for nc_create, nc_open and nc_set_fill.
    NC_FILL = 0;
    NC_NOFILL = 0x100;
    NC_NOWRITE = 0;
    NC_WRITE = 0x1;
    NC_CLOBBER = 0;
    NC_NOCLOBBER = 0x4;
    NC_DISKLESS = 0x8;
    NC_MMAP = 0x10;
    NC_64BIT_DATA = 0x20;
    NC_CDF5 = NC_64BIT_DATA;
    NC_CLASSIC_MODEL = 0x100;
    NC_64BIT_OFFSET = 0x200;
    NC_LOCK = 0x400;
    NC_SHARE = 0x800;
    NC_NETCDF4 = 0x1000;
    NC_MPIIO = 0x2000;
    NC_MPIPOSIX = NC_MPIIO;
    NC_PNETCDF = NC_MPIIO;
    NC_PERSIST = 0x4000;
    NC_INMEMORY = 0x8000;
    NC_NOATTCREORD = 0x2_0000;
    NC_NODIMSCALE_ATTACH = 0x4_0000;
    NC_UDF0 = 0x40;
    NC_UDF1 = 0x80;
    NC_UDF2 = 0x1_0000;
    NC_UDF3 = 0x8_0000;
    NC_UDF4 = 0x10_0000;
    NC_UDF5 = 0x20_0000;
    NC_UDF6 = 0x40_0000;
    NC_UDF7 = 0x80_0000;
    NC_UDF8 = 0x100_0000;
    NC_UDF9 = 0x200_0000;
    NC_FORMAT_ALL = NC_64BIT_OFFSET | NC_64BIT_DATA | NC_CLASSIC_MODEL | NC_NETCDF4 | USER_FORMATS;
    NC_MAX_MAGIC_NUMBER_LEN = 8;
    NC_MAX_UDF_FORMATS = 10;
    NC_SIZEHINT_DEFAULT = 0;

    /// What nc_inq_format gives.
    NC_FORMAT_CLASSIC = 1;
    NC_FORMAT_64BIT_OFFSET = 2;
    NC_FORMAT_64BIT = NC_FORMAT_64BIT_OFFSET;
    NC_FORMAT_NETCDF4 = 3;
    NC_FORMAT_NETCDF4_CLASSIC = 4;
    NC_FORMAT_64BIT_DATA = 5;
    NC_FORMAT_CDF5 = NC_FORMAT_64BIT_DATA;

    /// What nc_inq_format_extended gives.
    NC_FORMATX_UNDEFINED = 0;
    NC_FORMATX_NC3 = 1;
    NC_FORMATX_NC_HDF5 = 2;
    NC_FORMATX_NC4 = NC_FORMATX_NC_HDF5;
    NC_FORMATX_NC_HDF4 = 3;
    NC_FORMATX_PNETCDF = 4;
    NC_FORMATX_DAP2 = 5;
    NC_FORMATX_DAP4 = 6;
    NC_FORMATX_UDF0 = 8;
    NC_FORMATX_UDF1 = 9;
    NC_FORMATX_NCZARR = 10;
    NC_FORMATX_ZARR = NC_FORMATX_NCZARR;
    NC_FORMATX_UDF2 = 11;
    NC_FORMATX_UDF3 = 12;
    NC_FORMATX_UDF4 = 13;
    NC_FORMATX_UDF5 = 14;
    NC_FORMATX_UDF6 = 15;
    NC_FORMATX_UDF7 = 16;
    NC_FORMATX_UDF8 = 17;
    NC_FORMATX_UDF9 = 18;
    NC_FORMAT_UNDEFINED = NC_FORMATX_UNDEFINED;
    NC_FORMAT_NC3 = NC_FORMATX_NC3;
    NC_FORMAT_NC_HDF5 = NC_FORMATX_NC_HDF5;
    NC_FORMAT_NC4 = NC_FORMATX_NC4;
    NC_FORMAT_NC_HDF4 = NC_FORMATX_NC_HDF4;
    NC_FORMAT_PNETCDF = NC_FORMATX_PNETCDF;
    NC_FORMAT_DAP2 = NC_FORMATX_DAP2;
    NC_FORMAT_DAP4 = NC_FORMATX_DAP4;

    /// The varid of a group's own attributes, and sizes for a program's arrays.
    NC_GLOBAL = -1;
    NC_MAX_DIMS = 1024;
    NC_MAX_ATTRS = 8192;
    NC_MAX_VARS = 8192;
    NC_MAX_NAME = esker_netcdf::MAX_NAME as _;
    NC_MAX_VAR_DIMS = 1024;
    NC_MAX_HDF4_NAME = NC_MAX_NAME;

    /// Storage.
    NC_ENDIAN_NATIVE = 0;
    NC_ENDIAN_LITTLE = 1;
    NC_ENDIAN_BIG = 2;
    NC_CHUNKED = 0;
    NC_CONTIGUOUS = 1;
    NC_COMPACT = 2;
    NC_UNKNOWN_STORAGE = 3;
    NC_VIRTUAL = 4;
    NC_NOCHECKSUM = 0;
    NC_FLETCHER32 = 1;
    NC_NOSHUFFLE = 0;
    NC_SHUFFLE = 1;
    NC_MIN_DEFLATE_LEVEL = 0;
    NC_MAX_DEFLATE_LEVEL = 9;
    NC_SZIP_EC = 4;
    NC_SZIP_NN = 32;
    NC_NOQUANTIZE = 0;
    NC_QUANTIZE_BITGROOM = 1;
    NC_QUANTIZE_GRANULARBR = 2;
    NC_QUANTIZE_BITROUND = 3;
    NC_QUANTIZE_MAX_FLOAT_NSD = 6;
    NC_QUANTIZE_MAX_FLOAT_NSB = 23;
    NC_QUANTIZE_MAX_DOUBLE_NSD = 15;
    NC_QUANTIZE_MAX_DOUBLE_NSB = 52;

    /// For nc_set_log_level.
    NC_TURN_OFF_LOGGING = -1;

    /// Version 2's limits, and the values of ncopts and ncerr.
    MAX_NC_DIMS = NC_MAX_DIMS;
    MAX_NC_ATTRS = NC_MAX_ATTRS;
    MAX_NC_VARS = NC_MAX_VARS;
    MAX_NC_NAME = NC_MAX_NAME;
    MAX_VAR_DIMS = NC_MAX_VAR_DIMS;
    NC_FATAL = 1;
    NC_VERBOSE = 2;
    NC2_ERR = -1;
    NC_SYSERR = -31;
    NC_EXDR = -32;

    /// Statuses. A positive one is an errno.
    NC_NOERR = 0;
    NC4_FIRST_ERROR = -100;
    NC4_LAST_ERROR = esker_netcdf::status::EZARRMETA;
    NC_EDMR = esker_netcdf::status::EDDS;
    NC_EDATADAP = esker_netcdf::status::EDATADDS;
    NC_EURL = esker_netcdf::status::EDAPURL;
    NC_ECONSTRAINT = esker_netcdf::status::EDAPCONSTRAINT;
    NC_ENTOOL = esker_netcdf::status::EMAXNAME;
}

pub const USER_FORMATS: std::ffi::c_int =
    NC_UDF0 | NC_UDF1 | NC_UDF2 | NC_UDF3 | NC_UDF4 | NC_UDF5 | NC_UDF6 | NC_UDF7 | NC_UDF8 | NC_UDF9;

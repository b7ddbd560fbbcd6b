//! netCDF-C's status codes, which errors carry as [`Error::code`].

use esker_error::{Error, ErrorKind};

macro_rules! statuses {
    ($($name:ident = $code:literal, $text:literal;)*) => {
        $(pub const $name: i32 = $code;)*

        /// Each status's name without `NC_`, its code, and what `nc_strerror` says. Programs look for these words.
        pub const ALL: &[(&str, i32, &std::ffi::CStr)] = &[$((stringify!($name), $code, $text)),*];
    };
}

statuses! {
    EBADID = -33, c"NetCDF: Not a valid ID";
    ENFILE = -34, c"NetCDF: Too many files open";
    EEXIST = -35, c"NetCDF: File exists && NC_NOCLOBBER";
    EINVAL = -36, c"NetCDF: Invalid argument";
    EPERM = -37, c"NetCDF: Write to read only";
    ENOTINDEFINE = -38, c"NetCDF: Operation not allowed in data mode";
    EINDEFINE = -39, c"NetCDF: Operation not allowed in define mode";
    EINVALCOORDS = -40, c"NetCDF: Index exceeds dimension bound";
    EMAXDIMS = -41, c"NetCDF: NC_MAX_DIMS exceeded";
    ENAMEINUSE = -42, c"NetCDF: String match to name in use";
    ENOTATT = -43, c"NetCDF: Attribute not found";
    EMAXATTS = -44, c"NetCDF: NC_MAX_ATTRS exceeded";
    EBADTYPE = -45, c"NetCDF: Not a valid data type or _FillValue type mismatch";
    EBADDIM = -46, c"NetCDF: Invalid dimension ID or name";
    EUNLIMPOS = -47, c"NetCDF: NC_UNLIMITED in the wrong index";
    EMAXVARS = -48, c"NetCDF: NC_MAX_VARS exceeded";
    ENOTVAR = -49, c"NetCDF: Variable not found";
    EGLOBAL = -50, c"NetCDF: Action prohibited on NC_GLOBAL varid";
    ENOTNC = -51, c"NetCDF: Unknown file format";
    ESTS = -52, c"NetCDF: In Fortran, string too short";
    EMAXNAME = -53, c"NetCDF: NC_MAX_NAME exceeded";
    EUNLIMIT = -54, c"NetCDF: NC_UNLIMITED size already in use";
    ENORECVARS = -55, c"NetCDF: nc_rec op when there are no record vars";
    ECHAR = -56, c"NetCDF: Attempt to convert between text & numbers";
    EEDGE = -57, c"NetCDF: Start+count exceeds dimension bound";
    ESTRIDE = -58, c"NetCDF: Illegal stride";
    EBADNAME = -59, c"NetCDF: Name contains illegal characters";
    ERANGE = -60, c"NetCDF: Numeric conversion not representable";
    ENOMEM = -61, c"NetCDF: Memory allocation (malloc) failure";
    EVARSIZE = -62, c"NetCDF: One or more variable sizes violate format constraints";
    EDIMSIZE = -63, c"NetCDF: Invalid dimension size";
    ETRUNC = -64, c"NetCDF: File likely truncated or possibly corrupted";
    EAXISTYPE = -65, c"NetCDF: Illegal axis type";
    EDAP = -66, c"NetCDF: DAP failure";
    ECURL = -67, c"NetCDF: libcurl failure";
    EIO = -68, c"NetCDF: I/O failure";
    ENODATA = -69, c"NetCDF: Variable has no data";
    EDAPSVC = -70, c"NetCDF: DAP server error";
    EDAS = -71, c"NetCDF: Malformed or inaccessible DAP DAS";
    EDDS = -72, c"NetCDF: Malformed or inaccessible DAP2 DDS or DAP4 DMR response";
    EDATADDS = -73, c"NetCDF: Malformed or inaccessible DAP2 DATADDS or DAP4 DAP response";
    EDAPURL = -74, c"NetCDF: Malformed URL";
    EDAPCONSTRAINT = -75, c"NetCDF: Malformed or unexpected Constraint";
    ETRANSLATION = -76, c"NetCDF: Untranslatable construct";
    EACCESS = -77, c"NetCDF: Access failure";
    EAUTH = -78, c"NetCDF: Authorization failure";
    ENOTFOUND = -90, c"NetCDF: file not found";
    ECANTREMOVE = -91, c"NetCDF: cannot delete file";
    EINTERNAL = -92, c"NetCDF: internal library error; Please contact Unidata support";
    EPNETCDF = -93, c"NetCDF: PnetCDF error";
    EHDFERR = -101, c"NetCDF: HDF error";
    ECANTREAD = -102, c"NetCDF: Can't read file";
    ECANTWRITE = -103, c"NetCDF: Can't write file";
    ECANTCREATE = -104, c"NetCDF: Can't create file";
    EFILEMETA = -105, c"NetCDF: Can't add HDF5 file metadata";
    EDIMMETA = -106, c"NetCDF: Can't define dimensional metadata";
    EATTMETA = -107, c"NetCDF: Can't open HDF5 attribute";
    EVARMETA = -108, c"NetCDF: Problem with variable metadata.";
    ENOCOMPOUND = -109, c"NetCDF: Can't create HDF5 compound type";
    EATTEXISTS = -110, c"NetCDF: Attempt to create attribute that already exists";
    ENOTNC4 = -111, c"NetCDF: Attempting netcdf-4 operation on netcdf-3 file";
    ESTRICTNC3 = -112, c"NetCDF: Attempting netcdf-4 operation on strict nc3 netcdf-4 file";
    ENOTNC3 = -113, c"NetCDF: Attempting netcdf-3 operation on netcdf-4 file";
    ENOPAR = -114, c"NetCDF: Parallel operation on file opened for non-parallel access";
    EPARINIT = -115, c"NetCDF: Error initializing for parallel access";
    EBADGRPID = -116, c"NetCDF: Bad group ID";
    EBADTYPID = -117, c"NetCDF: Bad type ID";
    ETYPDEFINED = -118, c"NetCDF: Type has already been defined and may not be edited";
    EBADFIELD = -119, c"NetCDF: Bad field ID";
    EBADCLASS = -120, c"NetCDF: Bad class";
    EMAPTYPE = -121, c"NetCDF: Mapped access for atomic types only";
    ELATEFILL = -122, c"NetCDF: Attempt to define fill value when data already exists.";
    ELATEDEF = -123, c"NetCDF: Attempt to define var properties, like deflate, after enddef.";
    EDIMSCALE = -124, c"NetCDF: Problem with HDF5 dimscales.";
    ENOGRP = -125, c"NetCDF: No group found.";
    ESTORAGE = -126, c"NetCDF: Cannot specify both contiguous and chunking.";
    EBADCHUNK = -127, c"NetCDF: Bad chunk sizes.";
    ENOTBUILT = -128, c"NetCDF: Attempt to use feature that was not turned on when netCDF was built.";
    EDISKLESS = -129, c"NetCDF: Error in using diskless access";
    ECANTEXTEND = -130, c"NetCDF: Attempt to extend dataset during NC_INDEPENDENT I/O operation. Use nc_var_par_access to set mode NC_COLLECTIVE before extending variable.";
    EMPI = -131, c"NetCDF: MPI operation failed.";
    EFILTER = -132, c"NetCDF: Filter error: bad id or parameters or duplicate filter";
    ERCFILE = -133, c"NetCDF: RC File Failure.";
    ENULLPAD = -134, c"NetCDF: File fails strict Null-Byte Header check.";
    EINMEMORY = -135, c"NetCDF: In-memory File operation failed.";
    ENOFILTER = -136, c"NetCDF: Filter error: undefined filter encountered";
    ENCZARR = -137, c"NetCDF: NCZarr error";
    ES3 = -138, c"NetCDF: S3 error";
    EEMPTY = -139, c"NetCDF: Attempt to read empty NCZarr map key";
    EOBJECT = -140, c"NetCDF: Some object exists when it should not";
    ENOOBJECT = -141, c"NetCDF: Some object not found";
    EPLUGIN = -142, c"NetCDF: Unclassified failure in accessing a dynamically loaded plugin";
    ENOTZARR = -143, c"Unknown Error";
    EZARRMETA = -144, c"Unknown Error";
}

/// The status that netCDF-C would return for `error`: its own code, or else one for its kind.
pub fn of(error: &Error) -> i32 {
    error.code().unwrap_or(match error.kind() {
        ErrorKind::WrongFormat => ENOTNC,
        ErrorKind::Exists => ENAMEINUSE,
        ErrorKind::OutOfBounds => EINVALCOORDS,
        ErrorKind::WrongType => EBADTYPE,
        ErrorKind::Misuse => EINVAL,
        ErrorKind::ReadOnly => EPERM,
        ErrorKind::Closed => EBADID,
        ErrorKind::Io => EIO,
        _ => EHDFERR,
    })
}

/// What `nc_strerror` says of a status above.
pub fn text(status: i32) -> Option<&'static str> {
    ALL.iter().find(|known| known.1 == status)?.2.to_str().ok()
}

/// Makes an error from a kind, a status and a format string.
macro_rules! refusal {
    ($kind:ident, $status:ident, $($message:tt)+) => {
        esker_error::error!($kind, $($message)+).with_code($crate::status::$status)
    };
}

/// Returns a [`refusal`] unless the condition holds.
macro_rules! require {
    ($condition:expr, $($error:tt)+) => {
        let holds: bool = $condition;
        if !holds {
            return Err($crate::status::refusal!($($error)+));
        }
    };
}

pub(crate) use {refusal, require};

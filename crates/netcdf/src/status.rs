//! netCDF-C's status codes, which errors carry as [`Error::code`].

use esker_error::{Error, ErrorKind};

pub const EBADID: i32 = -33;
pub const EEXIST: i32 = -35;
pub const EINVAL: i32 = -36;
pub const EPERM: i32 = -37;
pub const ENOTINDEFINE: i32 = -38;
pub const EINDEFINE: i32 = -39;
pub const EINVALCOORDS: i32 = -40;
pub const EMAXDIMS: i32 = -41;
pub const ENAMEINUSE: i32 = -42;
pub const ENOTATT: i32 = -43;
pub const EBADTYPE: i32 = -45;
pub const EBADDIM: i32 = -46;
pub const EUNLIMPOS: i32 = -47;
pub const ENOTVAR: i32 = -49;
pub const EGLOBAL: i32 = -50;
pub const ENOTNC: i32 = -51;
pub const EMAXNAME: i32 = -53;
pub const EUNLIMIT: i32 = -54;
pub const ECHAR: i32 = -56;
pub const EEDGE: i32 = -57;
pub const ESTRIDE: i32 = -58;
pub const EBADNAME: i32 = -59;
pub const ERANGE: i32 = -60;
pub const ENOMEM: i32 = -61;
pub const EVARSIZE: i32 = -62;
pub const EDIMSIZE: i32 = -63;
pub const ETRUNC: i32 = -64;
pub const EIO: i32 = -68;
pub const EHDFERR: i32 = -101;
pub const ECANTWRITE: i32 = -103;
pub const EFILEMETA: i32 = -105;
pub const EDIMMETA: i32 = -106;
pub const EATTMETA: i32 = -107;
pub const EVARMETA: i32 = -108;
pub const ENOTNC4: i32 = -111;
pub const ESTRICTNC3: i32 = -112;
pub const EBADGRPID: i32 = -116;
pub const EBADTYPID: i32 = -117;
pub const ETYPDEFINED: i32 = -118;
pub const EBADFIELD: i32 = -119;
pub const EBADCLASS: i32 = -120;
pub const ELATEFILL: i32 = -122;
pub const ELATEDEF: i32 = -123;
pub const ENOGRP: i32 = -125;
pub const EBADCHUNK: i32 = -127;
pub const EFILTER: i32 = -132;
pub const ENULLPAD: i32 = -134;
pub const ENOFILTER: i32 = -136;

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

/// What `nc_strerror` says of a status above. Programs look for these words.
pub fn text(status: i32) -> Option<&'static str> {
    Some(match status {
        EBADID => "NetCDF: Not a valid ID",
        EEXIST => "NetCDF: File exists && NC_NOCLOBBER",
        EINVAL => "NetCDF: Invalid argument",
        EPERM => "NetCDF: Write to read only",
        ENOTINDEFINE => "NetCDF: Operation not allowed in data mode",
        EINDEFINE => "NetCDF: Operation not allowed in define mode",
        EINVALCOORDS => "NetCDF: Index exceeds dimension bound",
        EMAXDIMS => "NetCDF: NC_MAX_DIMS exceeded",
        ENAMEINUSE => "NetCDF: String match to name in use",
        ENOTATT => "NetCDF: Attribute not found",
        EBADTYPE => "NetCDF: Not a valid data type or _FillValue type mismatch",
        EBADDIM => "NetCDF: Invalid dimension ID or name",
        EUNLIMPOS => "NetCDF: NC_UNLIMITED in the wrong index",
        ENOTVAR => "NetCDF: Variable not found",
        EGLOBAL => "NetCDF: Action prohibited on NC_GLOBAL varid",
        ENOTNC => "NetCDF: Unknown file format",
        EMAXNAME => "NetCDF: NC_MAX_NAME exceeded",
        EUNLIMIT => "NetCDF: NC_UNLIMITED size already in use",
        ECHAR => "NetCDF: Attempt to convert between text & numbers",
        EEDGE => "NetCDF: Start+count exceeds dimension bound",
        ESTRIDE => "NetCDF: Illegal stride",
        EBADNAME => "NetCDF: Name contains illegal characters",
        ERANGE => "NetCDF: Numeric conversion not representable",
        ENOMEM => "NetCDF: Memory allocation (malloc) failure",
        EVARSIZE => "NetCDF: One or more variable sizes violate format constraints",
        EDIMSIZE => "NetCDF: Invalid dimension size",
        ETRUNC => "NetCDF: File likely truncated or possibly corrupted",
        EIO => "NetCDF: I/O failure",
        EHDFERR => "NetCDF: HDF error",
        ECANTWRITE => "NetCDF: Can't write file",
        EFILEMETA => "NetCDF: Can't add HDF5 file metadata",
        EDIMMETA => "NetCDF: Can't define dimensional metadata",
        EATTMETA => "NetCDF: Can't open HDF5 attribute",
        EVARMETA => "NetCDF: Problem with variable metadata.",
        ENOTNC4 => "NetCDF: Attempting netcdf-4 operation on netcdf-3 file",
        ESTRICTNC3 => "NetCDF: Attempting netcdf-4 operation on strict nc3 netcdf-4 file",
        EBADGRPID => "NetCDF: Bad group ID",
        EBADTYPID => "NetCDF: Bad type ID",
        ETYPDEFINED => "NetCDF: Type has already been defined and may not be edited",
        EBADFIELD => "NetCDF: Bad field ID",
        EBADCLASS => "NetCDF: Bad class",
        ELATEFILL => "NetCDF: Attempt to define fill value when data already exists.",
        ELATEDEF => "NetCDF: Attempt to define var properties, like deflate, after enddef.",
        ENOGRP => "NetCDF: No group found.",
        EBADCHUNK => "NetCDF: Bad chunk sizes.",
        EFILTER => "NetCDF: Filter error: bad id or parameters or duplicate filter",
        ENOFILTER => "NetCDF: Filter error: undefined filter encountered",
        ENULLPAD => "NetCDF: File fails strict Null-Byte Header check.",
        _ => return None,
    })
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

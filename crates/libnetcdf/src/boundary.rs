//! The way in from C: statuses, and the macro that exports a function and keeps panics inside it.

use std::ffi::c_int;
use std::io::Write;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicBool, Ordering};

use esker_netcdf::status::{self, EINTERNAL};

/// A status other than `NC_NOERR`: one of netCDF's, or an `errno`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Status(pub c_int);

pub type Result<T = ()> = std::result::Result<T, Status>;

impl From<c_int> for Status {
    fn from(code: c_int) -> Self {
        Self(code)
    }
}

pub static LOGGING: LazyLock<AtomicBool> = LazyLock::new(|| std::env::var_os("NCLOGGING").is_some().into());

/// A status has no room for the file, the object and the cause, so they go to the log.
impl From<esker_error::Error> for Status {
    fn from(error: esker_error::Error) -> Self {
        if LOGGING.load(Ordering::Relaxed) {
            // A log that cannot be written must not fail the call.
            let _ = writeln!(std::io::stderr(), "Esker: {error}");
        }
        Self(status::of(&error))
    }
}

pub fn require(condition: bool, otherwise: c_int) -> Result {
    if condition { Ok(()) } else { Err(Status(otherwise)) }
}

pub fn status_of(call: impl FnOnce() -> Result) -> c_int {
    value_of(EINTERNAL, || call().map_or_else(|status| status.0, |()| 0))
}

/// What a call of this library, made from within it, returned.
pub fn result_of(status: c_int) -> Result {
    require(status == 0, status)
}

pub fn value_of<T>(on_panic: T, call: impl FnOnce() -> T) -> T {
    esker_ffi::guard(call).unwrap_or(on_panic)
}

/// Exports functions, and lists them in `DECLARATIONS` for the headers.
///
/// A body returns a [`Result`], which C gets as a status, unless it is written `-> TYPE = VALUE_ON_PANIC =>`.
/// A leading string ends each exported name.
///
/// Each function is `unsafe`, and its body may rely on its contract: the pointers are good, in the sense of
/// [`crate::pointers`], for what netCDF-C's function of that name reads, writes, keeps or frees.
macro_rules! calls {
    (fn $($rest:tt)*) => { $crate::boundary::calls! { "" fn $($rest)* } };
    (#$first:tt $($rest:tt)*) => { $crate::boundary::calls! { "" #$first $($rest)* } };
    ($suffix:literal $(
        $(#[doc = $doc:literal])*
        fn $name:ident($($argument:ident: $type:ty),* $(,)?) $(-> $returns:ty = $on_panic:expr =>)? $body:block
    )*) => {
        $(
            $(#[doc = $doc])*
            #[unsafe(export_name = concat!(stringify!($name), $suffix))]
            #[allow(non_snake_case, unused_variables, reason = "the names and the arguments are netCDF-C's")]
            #[allow(unused_unsafe, reason = "some calls take no pointer")]
            pub unsafe extern "C" fn $name($($argument: $type),*) -> $crate::boundary::calls!(@type $($returns)?) {
                // SAFETY: the caller keeps netCDF-C's contract for this function.
                unsafe { $crate::boundary::calls!(@run $body $($on_panic)?) }
            }
        )*

        #[cfg(test)]
        #[allow(dead_code, reason = "no header declares what only netCDF-C's programs use")]
        pub const DECLARATIONS: &[$crate::headers::Declaration] = &[$($crate::headers::Declaration {
            doc: &[$($doc),*],
            name: concat!(stringify!($name), $suffix),
            arguments: &[$((stringify!($argument), stringify!($type))),*],
            returns: stringify!($($returns)?),
        }),*];
    };
    (@type) => { std::ffi::c_int };
    (@type $returns:ty) => { $returns };
    (@run $body:block) => { $crate::boundary::status_of(|| $body) };
    (@run $body:block $on_panic:expr) => { $crate::boundary::value_of($on_panic, || $body) };
}

pub(crate) use calls;

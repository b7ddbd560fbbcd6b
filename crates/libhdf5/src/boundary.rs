//! The way in from C: the macros that export functions, and turn failures and panics into error stacks.

use std::ffi::c_int;

use esker_ffi::{In, Out};

use crate::errors::{self, Failure, Result, failure};

/// What C gets from a call that failed.
pub trait Returned {
    const FAILED: Self;
}

macro_rules! returned {
    ($($type:ty = $failed:expr),*) => { $(impl Returned for $type { const FAILED: Self = $failed; })* };
}

returned!(c_int = -1, i64 = -1, isize = -1, u32 = 0, u64 = 0, usize = 0, () = ());

impl<T> Returned for In<T, Failure> {
    const FAILED: Self = Self::NULL;
}

impl<T> Returned for Out<T, Failure> {
    const FAILED: Self = Self::NULL;
}

#[inline]
pub fn enter<T>(
    name: &'static str,
    clears: bool,
    failed: T,
    explain: fn(Failure) -> Failure,
    body: impl FnOnce() -> Result<T>,
) -> T {
    if clears {
        errors::clear();
    }
    match esker_ffi::guard(body) {
        Some(Ok(value)) => return value,
        Some(Err(failure)) => errors::report(name, explain(failure)),
        None => errors::report(name, explain(failure!(INTERNAL, SYSTEM, "a fault in Esker"))),
    }
    failed
}

/// Exports functions: `fn NAME(ARGUMENTS) -> TYPE = FAILED => [MAJOR MINOR "message"] { BODY }`.
///
/// A body returns `Result<TYPE>`. Without a type it returns `Result<()>`, and C gets an `herr_t`. `= FAILED =>`
/// replaces [`Returned::FAILED`]. The part in brackets, if any, tops the stack of every failure. Each call clears the
/// thread's error stack first, unless the list starts with `keeping;`.
///
/// Each function is `unsafe`, and its body may rely on its contract: the pointers are good for what HDF5's function
/// of that name reads, writes, keeps, calls or frees.
macro_rules! calls {
    (@each $clears:literal $(
        $(#[doc = $doc:literal])*
        fn $name:ident($($argument:ident: $type:ty),* $(,)?) $(-> $returns:ty $(= $failed:expr =>)?)?
        $([$major:ident $minor:ident $message:literal])? { $($body:tt)* }
    )*) => {$(
        $(#[doc = $doc])*
        #[unsafe(no_mangle)]
        #[allow(unused_variables, unused_unsafe, reason = "the arguments are HDF5's, and not all are pointers")]
        pub unsafe extern "C" fn $name($($argument: $type),*) -> $crate::boundary::calls!(@type $($returns)?) {
            // SAFETY: the caller keeps HDF5's contract for this function.
            let body = || -> $crate::errors::Result<$($returns)?> { unsafe { $($body)* } };
            $crate::boundary::enter(
                stringify!($name),
                $clears,
                $crate::boundary::calls!(@failed $($($failed)?)?),
                |failure| failure$(.under($crate::errors::Code::$major, $crate::errors::Code::$minor, $message))?,
                $crate::boundary::calls!(@body body $($returns)?),
            )
        }
    )*};
    (@type) => { std::ffi::c_int };
    (@type $returns:ty) => { $returns };
    (@failed) => { $crate::boundary::Returned::FAILED };
    (@failed $failed:expr) => { $failed };
    (@body $body:ident) => { || $body().map(|()| 0) };
    (@body $body:ident $returns:ty) => { $body };
    (keeping; $($rest:tt)*) => { $crate::boundary::calls! { @each false $($rest)* } };
    ($($rest:tt)*) => { $crate::boundary::calls! { @each true $($rest)* } };
}

pub(crate) use calls;

pub fn refuse(name: &'static str, what: &str, failed: i64) -> i64 {
    errors::clear();
    errors::report(name, failure!(FUNC, UNSUPPORTED, "{name}: Esker does not support {what}"));
    failed
}

/// Exports functions that fail by name: `"what is lacking", FAILED: NAME NAME;`. They ignore their arguments, and
/// every type that HDF5 returns comes back in the same register.
macro_rules! absent {
    ($($what:literal, $failed:literal: $($name:ident)*;)*) => {$($(
        #[unsafe(no_mangle)]
        extern "C" fn $name() -> i64 {
            $crate::boundary::refuse(stringify!($name), $what, $failed)
        }
    )*)*};
}

pub(crate) use absent;

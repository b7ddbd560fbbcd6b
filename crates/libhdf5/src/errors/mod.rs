//! Failures, which become entries on the thread's error stack when they reach C.
//!
//! h5py chooses its exception by the codes of the top entry, and quotes the top and bottom entries' messages.

mod calls;
mod classes;
mod codes;
mod stack;

use std::borrow::Cow;
use std::panic::Location;

use esker_error::{Error, ErrorKind};

pub use self::classes::Library;
pub use self::codes::Code;
pub use self::stack::{clear, report};

pub type Result<T = ()> = std::result::Result<T, Failure>;

#[derive(Debug)]
struct Frame {
    major: Code,
    minor: Code,
    message: Cow<'static, str>,
    place: &'static Location<'static>,
}

/// Entries for the error stack, the cause first.
#[derive(Debug)]
#[allow(clippy::box_collection, reason = "a result stays two words long")]
pub struct Failure(Box<Vec<Frame>>);

impl Failure {
    #[cold]
    #[track_caller]
    pub fn new(major: Code, minor: Code, message: impl Into<Cow<'static, str>>) -> Self {
        Self(Box::default()).under(major, minor, message)
    }

    /// Puts another entry on top.
    #[cold]
    #[track_caller]
    pub fn under(mut self, major: Code, minor: Code, message: impl Into<Cow<'static, str>>) -> Self {
        self.0.push(Frame { major, minor, message: message.into(), place: Location::caller() });
        self
    }

    /// The minor code of the cause.
    pub fn cause(&self) -> Code {
        self.0[0].minor
    }
}

impl From<Error> for Failure {
    #[track_caller]
    fn from(error: Error) -> Self {
        use Code::*;
        // The words in front are those that clients look for.
        let (major, minor, words) = match error.kind() {
            _ if error.is_out_of_memory() => (RESOURCE, NOSPACE, ""),
            ErrorKind::WrongFormat => (FILE, NOTHDF5, "file signature not found: "),
            ErrorKind::Damaged => (FILE, READERROR, ""),
            ErrorKind::Unsupported => (FUNC, UNSUPPORTED, ""),
            ErrorKind::Limit | ErrorKind::OutOfBounds => (ARGS, BADRANGE, ""),
            ErrorKind::NotFound => (SYM, NOTFOUND, ""),
            ErrorKind::Exists => (SYM, EXISTS, ""),
            ErrorKind::WrongType => (ARGS, BADTYPE, ""),
            ErrorKind::Misuse => (ARGS, BADVALUE, ""),
            ErrorKind::ReadOnly => (FILE, WRITEERROR, "no write intent on file: "),
            ErrorKind::Locked => (FILE, CANTLOCKFILE, "unable to lock file: "),
            ErrorKind::Closed => (ID, BADID, ""),
            _ => (IO, SYSERRSTR, ""),
        };
        let errno = error.code().filter(|&code| code > 0).map(|code| format!(", errno = {code}"));
        Self::new(major, minor, format!("{words}{error}{}", errno.unwrap_or_default()))
    }
}

impl esker_ffi::Refusal for Failure {
    fn null_pointer() -> Self {
        failure!(ARGS, BADVALUE, "a pointer is NULL, or a length too large")
    }

    fn no_memory() -> Self {
        failure!(RESOURCE, NOSPACE, "memory allocation failed")
    }
}

pub trait Context<T> {
    /// Puts an entry on top of a failure.
    fn under(self, major: Code, minor: Code, message: &'static str) -> Result<T>;
}

impl<T, E: Into<Failure>> Context<T> for std::result::Result<T, E> {
    #[track_caller]
    fn under(self, major: Code, minor: Code, message: &'static str) -> Result<T> {
        match self {
            Ok(value) => Ok(value),
            Err(error) => Err(error.into().under(major, minor, message)),
        }
    }
}

/// `failure!(MAJOR, MINOR, "format", ...)`, with the codes' names less `H5E_`.
macro_rules! failure {
    ($major:ident, $minor:ident, $($message:tt)*) => {
        $crate::errors::Failure::new($crate::errors::Code::$major, $crate::errors::Code::$minor, format!($($message)*))
    };
}

/// An `Err` of [`failure`].
macro_rules! fail {
    ($($failure:tt)*) => { Err($crate::errors::failure!($($failure)*)) };
}

/// Returns a [`failure`] unless the condition holds.
macro_rules! ensure {
    ($condition:expr, $($failure:tt)*) => {
        let holds: bool = $condition;
        if !holds {
            return $crate::errors::fail!($($failure)*);
        }
    };
}

pub(crate) use {ensure, fail, failure};

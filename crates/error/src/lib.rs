//! Internal to Esker: the one error type.

use std::fmt;

/// What went wrong, in the terms that a caller can act on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The file is not in the format that was asked for.
    WrongFormat,
    /// The file breaks its format's rules, or is cut short.
    Damaged,
    /// The file or the request is valid, but Esker does not do it.
    Unsupported,
    /// A stated limit of size or nesting was passed.
    Limit,
    /// No file, object or attribute has that name.
    NotFound,
    /// The name is taken.
    Exists,
    /// An index lies outside the array.
    OutOfBounds,
    /// An object or its elements are of the wrong type for the call.
    WrongType,
    /// An argument is wrong, or the call is not allowed in this state.
    Misuse,
    /// The handle does not allow writing.
    ReadOnly,
    /// Another handle or process holds the file.
    Locked,
    /// The file was closed, or the object no longer exists.
    Closed,
    /// The writer has reused space that this reader's snapshot needs.
    Expired,
    /// The caller asked to stop.
    Interrupted,
    /// The operating system or the server refused.
    Io,
}

/// An error, with the file and the object that it concerns.
#[derive(Clone)]
pub struct Error(Box<Details>);

#[derive(Clone)]
struct Details {
    kind: ErrorKind,
    cause: String,
    file: Option<String>,
    object: Option<String>,
    code: Option<i32>,
    external: bool,
    out_of_memory: bool,
}

/// The result of any call that can fail.
pub type Result<T, E = Error> = std::result::Result<T, E>;

impl Error {
    #[doc(hidden)]
    #[cold]
    pub fn new(kind: ErrorKind, cause: impl Into<String>) -> Self {
        Self(Box::new(Details {
            kind,
            cause: cause.into(),
            file: None,
            object: None,
            code: None,
            external: false,
            out_of_memory: false,
        }))
    }

    /// Which kind of error this is.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// The message without the file's and the object's names.
    #[doc(hidden)]
    pub fn cause(&self) -> &str {
        &self.0.cause
    }

    /// An `errno` when positive, a netCDF status when negative.
    #[doc(hidden)]
    pub fn code(&self) -> Option<i32> {
        self.0.code
    }

    #[doc(hidden)]
    #[must_use]
    pub fn with_code(mut self, code: i32) -> Self {
        self.0.code = Some(code);
        self
    }

    /// Marks a failure of storage outside the file, which leaves the file itself sound.
    #[doc(hidden)]
    #[must_use]
    pub fn external(mut self) -> Self {
        self.0.external = true;
        self
    }

    #[doc(hidden)]
    pub fn is_external(&self) -> bool {
        self.0.external
    }

    /// Marks a limit that the allocator set.
    #[doc(hidden)]
    #[must_use]
    pub fn out_of_memory(mut self) -> Self {
        self.0.out_of_memory = true;
        self
    }

    #[doc(hidden)]
    pub fn is_out_of_memory(&self) -> bool {
        self.0.out_of_memory
    }

    /// The name of the file at fault.
    #[doc(hidden)]
    pub fn file(&self) -> Option<&str> {
        self.0.file.as_deref()
    }

    /// Names the file, unless an inner call has: the innermost file is the one at fault.
    #[doc(hidden)]
    #[must_use]
    pub fn in_file(mut self, name: impl fmt::Display) -> Self {
        self.0.file.get_or_insert_with(|| name.to_string());
        self
    }

    /// Names the object, unless an inner call has.
    #[doc(hidden)]
    #[must_use]
    pub fn in_object(mut self, name: impl fmt::Display) -> Self {
        self.0.object.get_or_insert_with(|| name.to_string());
        self
    }

    /// Puts `context` before the cause.
    #[doc(hidden)]
    #[must_use]
    pub fn context(mut self, context: impl fmt::Display) -> Self {
        self.0.cause = format!("{context}: {}", self.0.cause);
        self
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for place in [&self.0.file, &self.0.object].into_iter().flatten() {
            write!(f, "{place}: ")?;
        }
        f.write_str(&self.0.cause)
    }
}

impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}: {self}", self.0.kind)
    }
}

impl std::error::Error for Error {}

/// Windows has codes of its own. This is the `errno` that means the same, which callers such as Python expect.
fn errno_of(error: &std::io::Error, code: i32) -> i32 {
    use std::io::ErrorKind::*;
    match error.kind() {
        NotFound => 2,
        OutOfMemory => 12,
        PermissionDenied => 13,
        // Another program has the file open, or has locked it.
        _ if matches!(code, 32 | 33) => 13,
        AlreadyExists => 17,
        CrossesDevices => 18,
        NotADirectory => 20,
        IsADirectory => 21,
        InvalidInput | InvalidFilename => 22,
        FileTooLarge => 27,
        StorageFull | QuotaExceeded => 28,
        ReadOnlyFilesystem => 30,
        BrokenPipe => 32,
        // The pipe is no longer connected.
        _ if code == 233 => 32,
        _ => 5,
    }
}

impl From<std::io::Error> for Error {
    fn from(error: std::io::Error) -> Self {
        let kind = match error.kind() {
            std::io::ErrorKind::NotFound => ErrorKind::NotFound,
            std::io::ErrorKind::AlreadyExists => ErrorKind::Exists,
            _ => ErrorKind::Io,
        };
        let mut converted = Self::new(kind, error.to_string());
        converted.0.code =
            error.raw_os_error().map(|code| if cfg!(windows) { errno_of(&error, code) } else { code });
        converted
    }
}

/// Makes an [`Error`] from a kind and a format string.
#[macro_export]
macro_rules! error {
    ($kind:ident, $($message:tt)+) => {
        $crate::Error::new($crate::ErrorKind::$kind, format!($($message)+))
    };
}

/// Returns an [`Error`] made from a kind and a format string.
#[macro_export]
macro_rules! fail {
    ($($error:tt)+) => {
        return Err($crate::error!($($error)+))
    };
}

/// Returns an [`Error`] unless the condition holds.
#[macro_export]
macro_rules! ensure {
    ($condition:expr, $($error:tt)+) => {
        if !$condition {
            $crate::fail!($($error)+);
        }
    };
}

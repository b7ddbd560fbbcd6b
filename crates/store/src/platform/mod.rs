//! Every call that is not the same on Linux, macOS and Windows. Each system's folder defines the same names, and
//! `unix` holds what Linux and macOS share. Nothing here uses the rest of the crate.

#[cfg(target_os = "linux")]
mod linux;
#[cfg(target_os = "macos")]
mod macos;
pub(crate) mod marks;
#[cfg(unix)]
mod unix;
#[cfg(windows)]
mod windows;

#[cfg(not(any(target_os = "linux", target_os = "macos", windows)))]
compile_error!("Esker runs on Linux, macOS and Windows");

use std::ffi::{CStr, c_int, c_longlong};
use std::fs::Metadata;

/// The C library's numbers, which [`esker_error::Error::code`] gives on every system.
pub use libc::{EAGAIN, EINVAL, EIO, EPIPE};

#[cfg(target_os = "linux")]
pub use self::linux::*;
#[cfg(target_os = "macos")]
pub use self::macos::*;
#[cfg(unix)]
pub use self::unix::*;
#[cfg(windows)]
pub use self::windows::*;

/// What the file system says of a file or a folder.
pub struct Stat {
    pub device: u64,
    /// On Windows, the file's id.
    pub inode: u64,
    pub links: u64,
    /// Seconds since 1970, and nanoseconds.
    pub modified: (i64, i64),
    pub metadata: Metadata,
}

impl Stat {
    /// What tells the file from every other on this machine, under any name.
    pub fn identity(&self) -> (u64, u64) {
        (self.device, self.inode)
    }
}

/// What kind of file system a file is on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    /// Only this machine opens its files.
    Local,
    /// SMB: a stock library locks every byte, and the server enforces that against reads and writes.
    Mandatory,
    /// `flock` reaches other machines, but there is no way to ask who holds it.
    #[cfg_attr(not(target_os = "linux"), allow(dead_code))]
    Opaque,
    /// Any other, such as NFS, Lustre and GPFS.
    Network,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Mode {
    Shared,
    Exclusive,
}

/// Whose locks a question is about.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Whose {
    Anyones,
    /// All but those of the open file that asks.
    Others,
}

/// Who is found to read a writer's file without one of Esker's byte locks.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Readers {
    /// Another program does, or may.
    Stock,
    /// Only Esker's, with locking turned off. Not every system shows those.
    #[cfg_attr(windows, expect(dead_code))]
    Own,
    Unseen,
}

/// A value for C's `printf`.
#[derive(Clone, Copy)]
pub enum Printed {
    Int(c_int),
    LongLong(c_longlong),
    Double(f64),
}

/// Prints `value` as the C library does, and ends it with a zero byte.
///
/// # Safety
/// `format` must be exactly one valid conversion, of the C type that `value` has.
pub unsafe fn print_in_c(buffer: &mut [u8], format: &CStr, value: Printed) {
    // MinGW's plain `snprintf` can be that of a runtime from before C99.
    #[cfg(all(windows, target_env = "gnu"))]
    unsafe extern "C" {
        #[link_name = "__mingw_snprintf"]
        fn snprintf(buffer: *mut libc::c_char, len: usize, format: *const libc::c_char, ...) -> c_int;
    }
    #[cfg(not(all(windows, target_env = "gnu")))]
    use libc::snprintf;

    // Microsoft's library aborts at the flag that groups digits, which does nothing in the C locale.
    #[cfg(windows)]
    let format: Vec<u8> = format.to_bytes_with_nul().iter().copied().filter(|&byte| byte != b'\'').collect();
    let (start, len, format) = (buffer.as_mut_ptr().cast(), buffer.len(), format.as_ptr().cast());
    // SAFETY: the caller vouches for the format, and the buffer's length is passed with it.
    unsafe {
        match value {
            Printed::Int(value) => snprintf(start, len, format, value),
            Printed::LongLong(value) => snprintf(start, len, format, value),
            Printed::Double(value) => snprintf(start, len, format, value),
        }
    };
}

/// What a replaced file loses on every system.
fn lost_links(old: &Stat) -> Vec<String> {
    let has_others = old.metadata.is_file() && old.links > 1;
    has_others.then(|| "its other hard links still name the old file".to_owned()).into_iter().collect()
}

//! Windows. The folders `unix` and `linux` say what each name is for.

mod files;
mod heritage;
mod locks;
mod mount;
mod process;
mod program;

use std::io;

pub use self::files::*;
pub use self::heritage::*;
pub(crate) use self::locks::*;
pub(crate) use self::mount::*;
pub(crate) use self::process::*;
pub use self::program::*;

/// For the calls that return 0 when they fail.
fn checked(done: i32) -> io::Result<()> {
    if done == 0 { Err(io::Error::last_os_error()) } else { Ok(()) }
}

fn has_code(error: &io::Error, codes: &[u32]) -> bool {
    error.raw_os_error().is_some_and(|code| codes.contains(&(code as u32)))
}

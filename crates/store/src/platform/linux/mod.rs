//! What only Linux does this way.

mod census;
mod company;
mod files;
mod mount;
mod process;

#[cfg(test)]
pub(crate) use self::census::census;
pub use self::company::*;
pub use self::files::*;
pub(crate) use self::mount::*;
pub(crate) use self::process::*;

/// Whether the loader lets `esker run` replace a program's libraries.
pub const HAS_AUDITORS: bool = true;

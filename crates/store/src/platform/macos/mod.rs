//! What only macOS does this way. Linux's folder says what each name is for.

mod files;
mod process;

pub use self::files::*;
pub use self::process::*;

pub const HAS_AUDITORS: bool = false;

//! What Linux and macOS do alike.

mod files;
mod heritage;
mod locks;
mod program;

pub use self::files::*;
pub use self::heritage::*;
pub(crate) use self::locks::*;
pub use self::program::*;

//! The bytes that Esker's handles lock. They lie far beyond any file's end, so a mandatory lock hinders no read or write.

/// The holder of a [`Claim`](crate::Claim) has a shared lock on one of the 2^60 bytes from here.
pub const CLAIMS: u64 = 1 << 61;
/// A reader holds either this or the byte of commit 0, so that readers can be counted.
pub const MOVED: u64 = WRITER - 2;
pub const WRITER: u64 = READERS - 1;
/// A reader of commit N holds a shared lock on byte `READERS + N`.
pub const READERS: u64 = 1 << 62;
/// Stands for `flock` where that is a byte lock, or is missing.
pub const LAST: u64 = i64::MAX as u64;
/// Only another program's lock on the whole file holds this byte. Windows looks by locking, so there it is not data.
pub const UNUSED: u64 = if cfg!(windows) { CLAIMS - 1 } else { 0 };

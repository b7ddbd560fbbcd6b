//! What tells a file from its copies, and one run of the machine from the next.

use std::fs::{self, File};
use std::os::unix::fs::MetadataExt;
use std::sync::OnceLock;
use std::time::{Duration, UNIX_EPOCH};

use xxhash_rust::xxh3::xxh3_64;

pub struct Origin {
    /// From its inode and its time of birth, which every machine sees alike.
    pub file: u64,
    /// 0 if the system does not say.
    pub boot: u64,
    /// Since 1970.
    pub modified: Duration,
    pub has_holes: bool,
}

impl Origin {
    pub(crate) fn of(file: &File) -> Option<Self> {
        static BOOT: OnceLock<u64> = OnceLock::new();
        let boot = || fs::read("/proc/sys/kernel/random/boot_id").map_or(0, |id| xxh3_64(&id));
        let found = file.metadata().ok()?;
        let born = found.created().ok().and_then(|time| time.duration_since(UNIX_EPOCH).ok());
        Some(Self {
            file: found.ino() ^ xxh3_64(&born.unwrap_or_default().as_nanos().to_le_bytes()),
            boot: *BOOT.get_or_init(boot),
            modified: Duration::new(found.mtime() as u64, found.mtime_nsec() as u32),
            has_holes: found.blocks() * 512 < found.len(),
        })
    }
}

//! What tells a file from its copies, and one run of the machine from the next.

use std::fs::File;
use std::sync::OnceLock;
use std::time::{Duration, UNIX_EPOCH};

use xxhash_rust::xxh3::xxh3_64;

use crate::platform;

pub struct Origin {
    /// From its inode and its time of birth, which every machine sees alike.
    pub file: u64,
    /// 0 if the system does not say.
    pub boot: u64,
    /// Since 1970.
    pub modified: Duration,
    /// True too where the system leaves no holes to go by.
    pub has_holes: bool,
}

impl Origin {
    pub(crate) fn of(file: &File) -> Option<Self> {
        static BOOT: OnceLock<u64> = OnceLock::new();
        let boot = || platform::boot_id().map_or(0, |id| xxh3_64(&id));
        let found = platform::stat(file).ok()?;
        let born = found.metadata.created().ok().and_then(|time| time.duration_since(UNIX_EPOCH).ok());
        Some(Self {
            file: found.inode ^ xxh3_64(&born.unwrap_or_default().as_nanos().to_le_bytes()),
            boot: *BOOT.get_or_init(boot),
            modified: Duration::new(found.modified.0 as u64, found.modified.1 as u32),
            has_holes: platform::may_have_holes(&found),
        })
    }
}

//! What kind of file system a file is on. Each device is examined once.

use std::fs::File;

use esker_error::Result;

use crate::platform::{Kind, kind_of, stat};
use crate::sync::Mutex;

#[derive(Clone, Copy)]
pub(crate) struct Mount {
    device: u64,
    pub kind: Kind,
    /// Whether `flock` has been seen to leave the byte locks alone.
    pub is_plain: bool,
    /// Whether a byte lock that was granted has been seen.
    pub keeps_locks: bool,
}

static MOUNTS: Mutex<Vec<Mount>> = Mutex::new(Vec::new());

impl Mount {
    pub fn of(file: &File) -> Result<Self> {
        let found = stat(file)?;
        let device = found.device;
        let known = MOUNTS.lock().iter().find(|mount| mount.device == device).copied();
        let mount = known.unwrap_or_else(|| {
            let mount = Self { device, kind: kind_of(file, device), is_plain: false, keeps_locks: false };
            MOUNTS.lock().push(mount);
            mount
        });
        // A folder's locks say nothing about a file's.
        Ok(if found.metadata.is_file() { mount } else { Self { device: u64::MAX, ..mount } })
    }

    /// Remembers what has been learnt, for every later file on the device.
    pub fn note(&mut self, learn: fn(&mut Self)) {
        learn(self);
        MOUNTS.lock().iter_mut().filter(|it| it.device == self.device).for_each(learn);
    }
}

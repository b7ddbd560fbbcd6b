//! The writers of a file-based series. Each has a hidden lease beside the files, which tells followers to wait for more.

use std::ffi::OsStr;
use std::path::PathBuf;
use std::time::UNIX_EPOCH;

use esker_error::Result;
use esker_store::{Lease, Presence, process_id};

use crate::Pattern;

fn prefix(pattern: &Pattern) -> String {
    format!(".esker-{:016x}.writer-", xxhash_rust::xxh3::xxh3_64(&pattern.name(0, 0)))
}

fn leases(pattern: &Pattern) -> Result<Vec<PathBuf>> {
    let (prefix, mut found) = (prefix(pattern), Vec::new());
    let is_lease = |name: &OsStr| name.as_encoded_bytes().starts_with(prefix.as_bytes());
    for entry in pattern.folder.read_dir()? {
        found.extend(Some(entry?).filter(|entry| is_lease(&entry.file_name())).map(|entry| entry.path()));
    }
    Ok(found)
}

/// Any number of writers can add to one series.
pub fn join(pattern: &Pattern) -> Result<Lease> {
    let time = UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos();
    Lease::take(pattern.folder.join(format!("{}{}-{time:x}", prefix(pattern), process_id())))
}

/// The lease of a writer that may be at work. The one that was `known` saves a look at the whole folder.
pub fn find(pattern: &Pattern, known: Option<PathBuf>) -> Result<Option<PathBuf>> {
    let is_held = |path: &PathBuf| Lease::presence(path) != Presence::Gone;
    known
        .filter(is_held)
        .map_or_else(|| Ok(leases(pattern)?.into_iter().find(is_held)), |known| Ok(Some(known)))
}

/// Removes the leases of writers that have died, or are on another machine and have long been silent.
pub fn clear_writers(pattern: &Pattern) -> Result<()> {
    leases(pattern)?.iter().try_for_each(|path| Lease::clear(path))
}

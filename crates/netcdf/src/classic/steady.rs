//! Making a read hold one commit's values. A commit that overwrites leaves no trace but the file's time of change.

use std::time::{Duration, SystemTime};

use esker_error::Result;
use esker_store::Store;
use xxhash_rust::xxh3::xxh3_64;

use crate::status::refusal;

const PASSES: usize = 32;

/// The time of the last change, unless the next change could still get the same.
fn settled(store: &dyn Store) -> Option<Duration> {
    let Some(modified) = store.origin().map(|found| found.modified) else { return Some(Duration::ZERO) };
    let tick = Duration::from_millis(if modified.subsec_nanos() == 0 { 2000 } else { 20 });
    (SystemTime::UNIX_EPOCH.elapsed().ok()?.abs_diff(modified) > tick).then_some(modified)
}

/// Reads until the file has not changed meanwhile, or two passes agree: then it held all those values between them.
/// `read` is told the time of change, if that stands for what the file holds.
pub fn read(
    store: &dyn Store,
    out: &mut [u8],
    mut read: impl FnMut(Option<Duration>, &mut [u8]) -> Result<()>,
) -> Result<()> {
    let mut last = None;
    for _ in 0..PASSES {
        let before = settled(store);
        read(before, out)?;
        if before.is_some() && settled(store) == before {
            return Ok(());
        }
        let sum = Some(xxh3_64(out));
        if std::mem::replace(&mut last, sum) == sum {
            return Ok(());
        }
    }
    Err(refusal!(
        Expired,
        EIO,
        "snapshot expired: a writer overwrites the values faster than they can be read"
    ))
}

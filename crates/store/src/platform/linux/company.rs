//! Who else has a file open, by the kernel's leases, its list of locks and each process's list of descriptors.

use std::fs::{File, read_dir, read_link, read_to_string};
use std::os::fd::AsRawFd;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use super::census::census;
use crate::platform::{READER_FLAG, Readers, stat_at};

const F_SETSIG: libc::c_int = 10;

/// Whether this is the file's only description, if the kernel will say. It grants a write lease only then, and only
/// to the file's owner. The caller lets one thread of one process ask at a time.
pub(crate) fn is_only_description(file: &File) -> Option<bool> {
    // SAFETY: the descriptor is open, and these commands take an integer.
    let set = |command, value: libc::c_int| unsafe { libc::fcntl(file.as_raw_fd(), command, value) } == 0;
    // An `open` that meets the lease signals its holder. The end of a lease restores SIGIO, which would kill.
    if !set(F_SETSIG, libc::SIGURG) {
        return None;
    }
    if set(libc::F_SETLEASE, libc::F_WRLCK) {
        set(libc::F_SETLEASE, libc::F_UNLCK);
        return Some(true);
    }
    (std::io::Error::last_os_error().raw_os_error() == Some(libc::EAGAIN)).then_some(false)
}

/// Esker's readers that hold no byte lock, as `/proc` shows them.
#[derive(Default)]
struct Unregistered {
    descriptors: usize,
    flocks: usize,
}

/// Looks at every process that we may inspect. `None` if a program other than Esker has the file open to read.
fn only_own_readers(file: &File) -> Option<Unregistered> {
    let mut own = Unregistered::default();
    let Ok(name) = read_link(format!("/proc/self/fd/{}", file.as_raw_fd())) else { return Some(own) };
    let entries = |folder| read_dir(folder).into_iter().flatten().flatten();
    for process in entries("/proc".into()).filter(|it| it.file_name().as_encoded_bytes()[0].is_ascii_digit())
    {
        let infos = entries(process.path().join("fd"))
            .filter(|descriptor| read_link(descriptor.path()).is_ok_and(|target| target == name))
            .filter_map(|it| read_to_string(process.path().join("fdinfo").join(it.file_name())).ok());
        for info in infos.filter(|info| !info.contains("OFDLCK")) {
            let flags = info
                .lines()
                .find_map(|line| i32::from_str_radix(line.strip_prefix("flags:")?.trim(), 8).ok());
            let Some(flags) = flags.filter(|flags| flags & libc::O_ACCMODE == libc::O_RDONLY) else {
                continue;
            };
            if flags & READER_FLAG == 0 {
                return None;
            }
            // A forked child shows its parent's lock, under the parent's id.
            let taker = info.split_once("FLOCK").and_then(|(_, rest)| rest.split_whitespace().nth(2));
            own.descriptors += 1;
            own.flocks += usize::from(taker.is_some_and(|id| process.file_name() == id));
        }
    }
    Some(own)
}

/// Whether this machine has a writer beside `file`, which has locked the writer's byte.
pub(crate) fn has_rival_writer(file: &File) -> bool {
    census(file, |locks| locks.writers > 1) == Some(true)
}

/// Searches this machine for readers of a writer's file. It can take milliseconds.
pub(crate) fn find_readers(file: &File, has_flock: bool) -> Readers {
    // Counted on both sides of the search, so that one of ours that comes or goes meanwhile hides no stock reader.
    let odd_flocks =
        || census(file, |it| it.flocks.saturating_sub(it.readers + usize::from(has_flock))).unwrap_or(0);
    let before = odd_flocks();
    match only_own_readers(file).filter(|own| before.max(odd_flocks()) <= own.flocks) {
        None => Readers::Stock,
        Some(own) if own.descriptors > 0 => Readers::Own,
        Some(_) => Readers::Unseen,
    }
}

/// Whether this process has the file at `path` open for writing.
pub fn is_written_here(path: &Path) -> bool {
    let identity = |path: &Path| stat_at(path).ok().map(|found| found.identity());
    // The link of a descriptor has the rights that it was opened with.
    let writes = |link: &Path| link.symlink_metadata().is_ok_and(|link| link.mode() & 0o200 != 0);
    let (file, mut own) = (identity(path), read_dir("/proc/self/fd").into_iter().flatten().flatten());
    file.is_some() && own.any(|link| writes(&link.path()) && identity(&link.path()) == file)
}

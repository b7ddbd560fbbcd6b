//! Whether programs other than Esker have a writer's file open.

use std::fs::{File, read_dir, read_link, read_to_string};
use std::os::fd::AsRawFd;

use esker_error::Result;

use crate::locks::{Hold, Sight, listed};
use crate::mount::Kind;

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

/// Whether a process that we may inspect has the file open to read, with none of Esker's locks.
fn has_unmarked_descriptor(file: &File) -> bool {
    let Ok(name) = read_link(format!("/proc/self/fd/{}", file.as_raw_fd())) else { return false };
    let entries = |folder| read_dir(folder).into_iter().flatten().flatten();
    let is_unmarked = |info: String| {
        let flags =
            info.lines().find_map(|line| i32::from_str_radix(line.strip_prefix("flags:")?.trim(), 8).ok());
        flags.is_some_and(|flags| flags & libc::O_ACCMODE == libc::O_RDONLY) && !info.contains("OFDLCK")
    };
    entries("/proc".into()).filter(|it| it.file_name().as_encoded_bytes()[0].is_ascii_digit()).any(
        |process| {
            entries(process.path().join("fd"))
                .filter(|descriptor| read_link(descriptor.path()).is_ok_and(|target| target == name))
                .filter_map(|descriptor| {
                    read_to_string(process.path().join("fdinfo").join(descriptor.file_name())).ok()
                })
                .any(is_unmarked)
        },
    )
}

/// `alone` is what a lease said. The cheap signs come first.
pub(crate) fn has_stock_reader(file: &File, hold: &Hold, alone: Option<bool>) -> Result<bool> {
    if alone == Some(true) {
        return Ok(false);
    }
    if hold.kind(file) == Kind::Opaque || hold.is_covered(file)? {
        return Ok(true);
    }
    if alone == Some(false) && hold.reader(file, 0..u64::MAX)? == Sight::Free {
        return Ok(true);
    }
    // The list comes a page at a time, and can skip a line if locks change meanwhile. So it is read twice.
    let has_odd_flock =
        || listed(file).is_some_and(|listed| listed.flocks > listed.readers + usize::from(hold.has_flock()));
    Ok(has_odd_flock() || has_odd_flock() || has_unmarked_descriptor(file))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Access, Disk, Locking, Locks};

    #[test]
    fn stock_readers_are_told_from_ours() {
        let path = std::env::temp_dir().join(format!("esker-company-{}", std::process::id()));
        let writer = Disk::open(&path, Access::Create, Locking::Default).unwrap();
        // A child that another test is starting holds copies of our descriptors for a moment.
        let sees = |alone, stock| {
            (0..20).any(|_| (writer.is_alone(), writer.has_stock_reader().unwrap()) == (alone, stock))
        };
        let check = |alone| {
            for is_locked in [true, false] {
                assert!(sees(alone, false));
                let stock = File::open(&path).unwrap();
                assert!(!is_locked || stock.try_lock_shared().is_ok());
                assert!(!writer.is_alone() && writer.has_stock_reader().unwrap());
            }
        };
        check(true);
        let reader = Disk::open(&path, Access::Read, Locking::Default).unwrap();
        reader.register(0).unwrap();
        for (from, to) in [(0, 7), (7, 8), (8, 0)] {
            check(false);
            reader.register(to).and_then(|()| reader.unregister(from)).unwrap();
        }
        check(false);
        let listed = listed(writer.file()).unwrap();
        assert_eq!((listed.flocks, listed.readers, listed.writers), (2, 1, 1));
        std::fs::remove_file(&path).unwrap();
    }

    #[test]
    fn an_open_that_meets_the_lease_harms_nobody() {
        let path = std::env::temp_dir().join(format!("esker-lease-{}", std::process::id()));
        let writer = Disk::open(&path, Access::Create, Locking::Default).unwrap();
        std::thread::scope(|scope| {
            let opener = scope.spawn(|| (0..20_000).for_each(|_| drop(File::open(&path).unwrap())));
            while !opener.is_finished() {
                writer.is_alone();
            }
        });
        assert!(File::open(&path).unwrap().try_lock().is_err());
        std::fs::remove_file(&path).unwrap();
    }
}

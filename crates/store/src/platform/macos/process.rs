//! This machine and its processes, by `sysctl` and `libproc`. Only root can look into another user's.

use std::ffi::{c_int, c_void};
use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;
use std::path::Path;
use std::ptr::null_mut;

use crate::platform::{READER_FLAG, Readers, Stat, stat, stat_at};

/// From `sys/proc_info.h` and `sys/fcntl.h`.
const PROC_PIDFDVNODEINFO: c_int = 1;
const FREAD: u32 = 1;
const FWRITE: u32 = 2;

/// `struct vnode_fdinfo`.
#[repr(C)]
struct Opening {
    flags: u32,
    _status: u32,
    _offset: i64,
    _kind: i32,
    _guards: u32,
    file: libc::vnode_info,
}

const _: () = assert!(size_of::<Opening>() == 176);

/// What `call` writes, if that is one whole `T`.
///
/// # Safety
/// Any bytes must be a valid `T`.
unsafe fn one<T>(call: impl FnOnce(*mut c_void, c_int) -> c_int) -> io::Result<T> {
    // SAFETY: zeros are valid.
    let (mut found, size) = (unsafe { std::mem::zeroed::<T>() }, size_of::<T>() as c_int);
    if call((&raw mut found).cast(), size) == size { Ok(found) } else { Err(io::Error::last_os_error()) }
}

/// The list that `call` writes. It gives the length in bytes, and without a buffer the length that it needs.
fn list<T: Clone>(blank: T, call: impl Fn(*mut c_void, c_int) -> c_int) -> Vec<T> {
    let count = |bytes: c_int| bytes.max(0) as usize / size_of::<T>();
    // The list can grow meanwhile.
    let mut found = vec![blank; count(call(null_mut(), 0)) + 64];
    let len = call(found.as_mut_ptr().cast(), size_of_val(&found[..]) as c_int);
    found.truncate(count(len));
    found
}

fn opening(id: c_int, descriptor: c_int) -> io::Result<Opening> {
    // SAFETY: the structure is plain data, and the call writes no more than its size.
    unsafe { one(|found, size| libc::proc_pidfdinfo(id, descriptor, PROC_PIDFDVNODEINFO, found, size)) }
}

fn processes() -> Vec<c_int> {
    const PROC_ALL_PIDS: u32 = 1;
    // SAFETY: the call writes no more than the size.
    list(0, |ids, size| unsafe { libc::proc_listpids(PROC_ALL_PIDS, 0, ids, size) })
}

/// Each descriptor by which a process has `file` open, and its flags.
fn openings(id: c_int, file: &Stat) -> impl Iterator<Item = (c_int, u32)> {
    let blank = libc::proc_fdinfo { proc_fd: 0, proc_fdtype: 0 };
    // SAFETY: the call writes no more than the size.
    let all = list(blank, |all, size| unsafe { libc::proc_pidinfo(id, libc::PROC_PIDLISTFDS, 0, all, size) });
    all.into_iter().filter(|it| it.proc_fdtype == libc::PROX_FDTYPE_VNODE as u32).filter_map(move |it| {
        let found = opening(id, it.proc_fd).ok()?;
        let identity = (found.file.vi_stat.vst_dev, found.file.vi_stat.vst_ino);
        (identity == (file.device as u32, file.inode)).then_some((it.proc_fd, found.flags))
    })
}

/// The kernel grants its leases only to Apple's own programs.
pub(crate) fn is_only_description(_: &File) -> Option<bool> {
    None
}

pub(crate) fn has_rival_writer(file: &File) -> bool {
    let (Ok(found), own) = (stat(file), (std::process::id() as c_int, file.as_raw_fd())) else {
        return false;
    };
    let writes = |id| openings(id, &found).any(|(number, flags)| flags & FWRITE != 0 && (id, number) != own);
    processes().into_iter().any(writes)
}

pub(crate) fn find_readers(file: &File, _has_flock: bool) -> Readers {
    let (Ok(found), mut readers) = (stat(file), Readers::Unseen) else { return Readers::Stock };
    for (_, flags) in processes().into_iter().flat_map(|id| openings(id, &found)) {
        // Watchers of the file system open a file only for its events.
        if flags & (FREAD | FWRITE | libc::O_EVTONLY as u32) == FREAD {
            if flags & READER_FLAG as u32 == 0 {
                return Readers::Stock;
            }
            readers = Readers::Own;
        }
    }
    readers
}

pub fn is_written_here(path: &Path) -> bool {
    stat_at(path).is_ok_and(|file| openings(std::process::id() as c_int, &file).any(|it| it.1 & FWRITE != 0))
}

/// A laptop's name changes with its network, so this is the hardware's id.
pub(crate) fn machine_name() -> Option<Vec<u8>> {
    let (mut id, patience) = (vec![0; 16], libc::timespec { tv_sec: 1, tv_nsec: 0 });
    // SAFETY: the call writes 16 bytes.
    (unsafe { libc::gethostuuid(id.as_mut_ptr(), &raw const patience) } == 0).then_some(id)
}

pub(crate) fn boot_id() -> Option<Vec<u8>> {
    let (mut id, name) = (vec![0; 64], c"kern.bootsessionuuid");
    let mut len = id.len();
    // SAFETY: the call writes no more than the length.
    let code =
        unsafe { libc::sysctlbyname(name.as_ptr(), id.as_mut_ptr().cast(), &raw mut len, null_mut(), 0) };
    (code == 0 && len > 1).then_some(id)
}

pub(crate) fn process_namespace(_own_id: u32) -> Option<u64> {
    Some(0)
}

pub(crate) fn process_status(id: u32) -> Option<(u32, bool)> {
    const WITH_ZOMBIES: u64 = 1;
    // SAFETY: the structure is plain data, and the call writes no more than its size.
    let found: libc::proc_bsdinfo = unsafe {
        one(|found, size| libc::proc_pidinfo(id as c_int, libc::PROC_PIDTBSDINFO, WITH_ZOMBIES, found, size))
            .ok()?
    };
    Some((
        (found.pbi_start_tvsec * 1_000_000 + found.pbi_start_tvusec) as u32,
        found.pbi_status == libc::SZOMB,
    ))
}

pub(crate) fn may_write_through(id: u32, descriptor: u32, file: &Stat) -> bool {
    match opening(id as c_int, descriptor as c_int) {
        Ok(found) => {
            found.file.vi_stat.vst_ino == file.inode && (file.metadata.is_dir() || found.flags & FWRITE != 0)
        }
        Err(error) => !matches!(error.raw_os_error(), Some(libc::EBADF | libc::ESRCH)),
    }
}

/// No launcher can bind a rank to cores here.
pub(crate) fn cores_of_job(available: usize) -> usize {
    available
}

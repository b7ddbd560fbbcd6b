//! The process: forks, signals, standard output, and starting another program.

use std::fs::{File, Metadata};
use std::io::{self, Write};
use std::os::fd::FromRawFd;
use std::os::unix::fs::MetadataExt;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicI32, Ordering::Relaxed};

use rustix::io::Errno;
use rustix::process::{Pid, getgid, getuid, test_kill_process};

use crate::platform::check_close;

pub const HAS_FORK: bool = true;
pub const SHELL_EXPANDS_WILDCARDS: bool = true;

/// # Safety
/// `child` must do only what is safe after a fork.
pub(crate) unsafe fn at_fork(before: extern "C" fn(), parent: extern "C" fn(), child: extern "C" fn()) {
    // SAFETY: the caller vouches for the handlers.
    unsafe { libc::pthread_atfork(Some(before), Some(parent), Some(child)) };
}

/// Whether it is certain that no process has this id.
pub(crate) fn is_no_process(id: u32) -> bool {
    Pid::from_raw(id as i32).is_some_and(|id| test_kill_process(id) == Err(Errno::SRCH))
}

/// The signal that asked the program to end, or 0.
static SIGNAL: AtomicI32 = AtomicI32::new(0);

/// From now on, Ctrl-C and other requests to end only make [`is_asked_to_end`] true.
pub fn catch_requests_to_end() {
    extern "C" fn note(signal: libc::c_int) {
        SIGNAL.store(signal, Relaxed);
    }
    for signal in [libc::SIGINT, libc::SIGTERM, libc::SIGHUP] {
        // SAFETY: the handler only stores to an atomic.
        unsafe {
            // Under `nohup` a signal is ignored on purpose.
            if libc::signal(signal, note as *const () as libc::sighandler_t) == libc::SIG_IGN {
                libc::signal(signal, libc::SIG_IGN);
            }
        }
    }
}

pub fn is_asked_to_end() -> bool {
    SIGNAL.load(Relaxed) != 0
}

/// Ends as if the request had not been caught. A shell stops its loop only then.
pub fn end_as_asked() {
    let signal = SIGNAL.load(Relaxed);
    // SAFETY: this restores the default action.
    unsafe {
        libc::signal(signal, libc::SIG_DFL);
        libc::raise(signal);
    }
}

/// Makes a write past `ulimit -f` fail, where it would kill the program.
pub fn survive_size_limit() {
    // SAFETY: ignoring a signal installs no handler.
    unsafe { libc::signal(libc::SIGXFSZ, libc::SIG_IGN) };
}

/// Runs a program's `main` with the 8 MiB of stack that Unix gives it.
pub fn with_main_stack<T: Send>(main: impl FnOnce() -> T + Send) -> T {
    main()
}

// SAFETY: a static is never dropped, so the descriptor is only borrowed. Closing even a copy of it would use up the
// error that `check_output` must find.
static OUTPUT: LazyLock<File> = LazyLock::new(|| unsafe { File::from_raw_fd(libc::STDOUT_FILENO) });

/// Standard output without the line buffer, for commands that write in large blocks.
pub fn standard_output() -> impl Write + Send {
    &*OUTPUT
}

/// Standard output may be a file on a network, where a full quota shows only at its close.
pub fn check_output() -> io::Result<()> {
    check_close(&OUTPUT)
        .or_else(|error| if error.raw_os_error() == Some(libc::EBADF) { Ok(()) } else { Err(error) })
}

pub fn is_program(file: &Metadata) -> bool {
    file.is_file() && file.mode() & 0o111 != 0
}

/// Whether a program runs as another user or group than this process.
pub fn changes_user(program: &Metadata) -> bool {
    (program.mode() & 0o4000 != 0 && program.uid() != getuid().as_raw())
        || (program.mode() & 0o2000 != 0 && program.gid() != getgid().as_raw())
}

/// Becomes the program, so it returns only if that cannot start.
pub fn exec(command: &mut Command) -> io::Error {
    command.exec()
}

/// For the C libraries: the seconds that this process has computed, by itself and in the system.
pub fn processor_times() -> [f64; 2] {
    // SAFETY: zeros are a valid `rusage`, and the call only fills it.
    let usage = unsafe {
        let mut usage = std::mem::zeroed();
        libc::getrusage(libc::RUSAGE_SELF, &mut usage);
        usage
    };
    [usage.ru_utime, usage.ru_stime].map(|time| time.tv_sec as f64 + time.tv_usec as f64 / 1e6)
}

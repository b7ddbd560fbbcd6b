//! The process: the console and its Ctrl-C.

use std::fs::{File, Metadata};
use std::io::{self, IsTerminal, Write};
use std::os::windows::io::{AsRawHandle, FromRawHandle};
use std::process::Command;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use windows_sys::Win32::Foundation::STATUS_CONTROL_C_EXIT;
use windows_sys::Win32::System::Console::{CTRL_BREAK_EVENT, CTRL_C_EVENT, SetConsoleCtrlHandler};

use super::files::check_close;

pub const HAS_FORK: bool = false;
pub const SHELL_EXPANDS_WILDCARDS: bool = false;
pub const HAS_AUDITORS: bool = false;

static IS_ASKED: AtomicBool = AtomicBool::new(false);

pub fn catch_requests_to_end() {
    /// Runs on a thread of its own.
    extern "system" fn note(event: u32) -> i32 {
        IS_ASKED.store(true, Relaxed);
        if !matches!(event, CTRL_C_EVENT | CTRL_BREAK_EVENT) {
            // The window is closing, and the process ends once this returns.
            std::thread::sleep(Duration::from_secs(5));
        }
        1
    }
    // SAFETY: the handler lives as long as the process.
    unsafe { SetConsoleCtrlHandler(Some(note), 1) };
}

pub fn is_asked_to_end() -> bool {
    IS_ASKED.load(Relaxed)
}

pub fn end_as_asked() {
    std::process::exit(STATUS_CONTROL_C_EXIT);
}

/// A write that is too large just fails here.
pub fn survive_size_limit() {}

/// The first thread has only 1 MiB.
pub fn with_main_stack<T: Send>(main: impl FnOnce() -> T + Send) -> T {
    std::thread::scope(|scope| {
        let thread = std::thread::Builder::new().stack_size(8 << 20).spawn_scoped(scope, main);
        thread
            .expect("a program can start one thread")
            .join()
            .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}

// SAFETY: a static is never dropped, so the handle is only borrowed.
static OUTPUT: LazyLock<File> =
    LazyLock::new(|| unsafe { File::from_raw_handle(io::stdout().as_raw_handle()) });

/// A console takes only whole, valid characters. This holds the start of one that a write has cut short.
struct Console(Vec<u8>);

impl Write for Console {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.extend(bytes);
        let last = self.0.utf8_chunks().last().map_or(&[][..], |chunk| chunk.invalid());
        let is_cut = str::from_utf8(last).is_err_and(|error| error.error_len().is_none());
        let whole = self.0.len() - if is_cut { last.len() } else { 0 };
        io::stdout().write_all(String::from_utf8_lossy(&self.0[..whole]).as_bytes())?;
        self.0.drain(..whole);
        self.flush().map(|()| bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        io::stdout().flush()
    }
}

pub fn standard_output() -> impl Write + Send {
    let output: Box<dyn Write + Send> =
        if io::stdout().is_terminal() { Box::new(Console(Vec::new())) } else { Box::new(&*OUTPUT) };
    output
}

pub fn check_output() -> io::Result<()> {
    check_close(&OUTPUT)
}

pub fn is_program(file: &Metadata) -> bool {
    file.is_file()
}

pub fn changes_user(_: &Metadata) -> bool {
    false
}

pub fn exec(_: &mut Command) -> io::Error {
    io::Error::new(io::ErrorKind::Unsupported, "on Windows a process cannot become another program")
}

//! Error stacks: each thread's own, and those that have ids.

use std::cell::{Cell, RefCell};
use std::ffi::CString;
use std::io::Write;
use std::mem::ManuallyDrop;

use parking_lot::Mutex;

use super::classes::{Class, LIBRARY, Message};
use crate::c::*;

#[derive(Clone)]
pub struct Entry {
    pub class: hid_t,
    pub major: hid_t,
    pub minor: hid_t,
    pub line: c_uint,
    pub function: CString,
    pub file: CString,
    pub message: CString,
}

pub type Report1 = Option<unsafe extern "C" fn(Address) -> herr_t>;
pub type Report2 = Option<unsafe extern "C" fn(hid_t, Address) -> herr_t>;

/// What runs when a call fails.
#[derive(Clone, Copy)]
pub enum Report {
    Print,
    Version1(Report1),
    Version2(Report2),
}

pub struct Stack {
    /// The cause comes first.
    pub entries: Vec<Entry>,
    pub report: Report,
    pub data: Address,
    pub pauses: usize,
}

impl Stack {
    pub const fn new(entries: Vec<Entry>) -> Self {
        Self { entries, report: Report::Print, data: 0, pauses: 0 }
    }

    pub fn push(&mut self, entry: Entry) {
        const DEPTH: usize = 32;
        if self.pauses == 0 && self.entries.len() < DEPTH {
            self.entries.push(entry);
        }
    }
}

impl Payload for Mutex<Stack> {
    const KIND: Kind = Kind::ERROR_STACK;
    const NOUN: &str = "error stack ID";
}

/// Frees the thread's entries as it ends. The stack itself lasts, for the calls that exit handlers make.
struct Sweeper;

impl Drop for Sweeper {
    fn drop(&mut self) {
        OWN.with_borrow_mut(|stack| stack.entries = Vec::new());
    }
}

thread_local! {
    static OWN: RefCell<ManuallyDrop<Stack>> = const { RefCell::new(ManuallyDrop::new(Stack::new(Vec::new()))) };
    static FILLED: Cell<bool> = const { Cell::new(false) };
    static SWEEPER: Sweeper = const { Sweeper };
}

pub fn with_own<T>(work: impl FnOnce(&mut Stack) -> T) -> T {
    let _ = SWEEPER.try_with(|_| ());
    OWN.with_borrow_mut(|stack| {
        let outcome = work(stack);
        FILLED.set(!stack.entries.is_empty());
        outcome
    })
}

/// `work` must not call the program.
pub fn with<T>(id: hid_t, work: impl FnOnce(&mut Stack) -> T) -> Result<T> {
    Ok(if id == DEFAULT { with_own(work) } else { work(&mut ids::get::<Mutex<Stack>>(id)?.lock()) })
}

#[inline]
pub fn clear() {
    if FILLED.get() {
        with_own(|stack| stack.entries.clear());
    }
}

pub fn c_string(text: &[u8]) -> CString {
    CString::new(text.iter().copied().filter(|&byte| byte != 0).collect::<Vec<_>>()).unwrap_or_default()
}

/// # Safety
/// `stream` is null or an open `FILE`.
pub unsafe fn print(id: hid_t, stream: Address) -> Result {
    let (mut text, mut last) = (String::new(), None);
    let message =
        |id| ids::find::<Message>(id).map_or("No description".into(), |message| message.text.clone());
    for (number, entry) in with(id, |stack| stack.entries.clone())?.iter().rev().enumerate() {
        if let Some(class) =
            ids::find::<Class>(entry.class).filter(|_| last.replace(entry.class) != Some(entry.class))
        {
            text +=
                &format!("{}-DIAG: Error detected in {} ({}):\n", class.name, class.library, class.version);
        }
        let [file, function, said] =
            [&entry.file, &entry.function, &entry.message].map(|text| text.to_string_lossy());
        let colon = if said.is_empty() { "" } else { ": " };
        text += &format!("  #{number:03}: {file} line {} in {function}(){colon}{said}\n", entry.line);
        text += &format!("    major: {}\n    minor: {}\n", message(entry.major), message(entry.minor));
    }
    if stream == 0 {
        // A report that cannot be written has nowhere to say so.
        let _ = std::io::stderr().write_all(text.as_bytes());
    } else {
        // SAFETY: by this function's contract.
        unsafe { libc::fwrite(text.as_ptr().cast(), 1, text.len(), stream as *mut libc::FILE) };
    }
    Ok(())
}

/// Pushes the failure of an exported function, and runs the automatic report.
#[cold]
pub fn report(function: &str, failure: Failure) {
    let (report, data, pauses) = with_own(|stack| {
        for frame in *failure.0 {
            stack.push(Entry {
                class: LIBRARY,
                major: frame.major.id(),
                minor: frame.minor.id(),
                line: frame.place.line(),
                function: c_string(function.as_bytes()),
                file: c_string(frame.place.file().as_bytes()),
                message: c_string(frame.message.as_bytes()),
            });
        }
        (stack.report, stack.data, stack.pauses)
    });
    // SAFETY: the program set the function with this datum.
    unsafe {
        match report {
            _ if pauses > 0 => 0,
            Report::Print => print(DEFAULT, data).map_or(-1, |()| 0),
            Report::Version1(report) => report.map_or(0, |report| report(data)),
            Report::Version2(report) => report.map_or(0, |report| report(DEFAULT, data)),
        }
    };
}

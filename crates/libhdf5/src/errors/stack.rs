//! Error stacks: each thread's own, and those that have ids.

use std::cell::{Cell, RefCell};
use std::ffi::CString;
use std::mem::ManuallyDrop;

use parking_lot::Mutex;

use super::calls::{H5Eprint2, LIBRARY};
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
            Report::Print => H5Eprint2(DEFAULT, data),
            Report::Version1(report) => report.map_or(0, |report| report(data)),
            Report::Version2(report) => report.map_or(0, |report| report(DEFAULT, data)),
        }
    };
}

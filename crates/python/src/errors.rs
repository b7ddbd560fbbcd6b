//! The engine's errors as exceptions.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicU16, Ordering};
use std::sync::{Mutex, PoisonError};

use esker_error::{Error, ErrorKind};
use pyo3::exceptions::{
    PyBlockingIOError, PyIndexError, PyKeyError, PyKeyboardInterrupt, PyMemoryError, PyOSError, PyTypeError,
    PyValueError,
};
use pyo3::prelude::*;

/// Exceptions on their way through the engine, perhaps from a worker thread, each with its error's code.
static CARRIED: Mutex<VecDeque<(i32, PyErr)>> = Mutex::new(VecDeque::new());
static TICKET: AtomicU16 = AtomicU16::new(0);
/// The engine drops all but one of the errors of a parallel call, so not every exception is collected.
const MOST_CARRIED: usize = 64;

/// Wraps an exception that Python raised inside the engine, for [`carried`] to give back.
pub fn carry(kind: ErrorKind, exception: PyErr) -> Error {
    let code = i32::MIN + i32::from(TICKET.fetch_add(1, Ordering::Relaxed));
    let error = Error::new(kind, exception.to_string()).with_code(code);
    let mut waiting = CARRIED.lock().unwrap_or_else(PoisonError::into_inner);
    waiting.push_back((code, exception));
    let forgotten = (waiting.len() > MOST_CARRIED).then(|| waiting.pop_front());
    drop(waiting);
    drop(forgotten);
    error
}

/// The exception that caused `error`, such as `KeyboardInterrupt`, if Python raised one.
pub fn carried(error: &Error) -> Option<PyErr> {
    let code = error.code()?;
    let mut waiting = CARRIED.lock().unwrap_or_else(PoisonError::into_inner);
    let place = waiting.iter().position(|entry| entry.0 == code)?;
    waiting.remove(place).map(|entry| entry.1)
}

/// An `OSError`, of the subclass that its `errno` chooses.
pub fn os_error(error: Error) -> PyErr {
    carried(&error).unwrap_or_else(|| match error.code().filter(|&code| code > 0) {
        _ if error.kind() == ErrorKind::Locked => {
            PyBlockingIOError::new_err((esker_store::platform::EAGAIN, error.to_string()))
        }
        Some(errno) => PyOSError::new_err((errno, error.to_string())),
        None => PyOSError::new_err(error.to_string()),
    })
}

/// The exception that h5py raises most often for this kind of error.
pub fn exception(error: Error) -> PyErr {
    carried(&error).unwrap_or_else(|| {
        let message = error.to_string();
        match error.kind() {
            ErrorKind::NotFound => PyKeyError::new_err(message),
            ErrorKind::OutOfBounds => PyIndexError::new_err(message),
            ErrorKind::WrongType => PyTypeError::new_err(message),
            ErrorKind::Exists | ErrorKind::Misuse | ErrorKind::Closed => PyValueError::new_err(message),
            ErrorKind::Interrupted => PyKeyboardInterrupt::new_err(()),
            ErrorKind::Limit if error.is_out_of_memory() => PyMemoryError::new_err(message),
            _ => os_error(error),
        }
    })
}

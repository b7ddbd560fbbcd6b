//! A Python file object as a store.

use std::sync::{Mutex, PoisonError};

use esker_error::{ErrorKind, Result, error};
use esker_store::Store;
use pyo3::exceptions::PyOSError;
use pyo3::prelude::*;
use pyo3::types::{PyByteArray, PyBytes};

use crate::errors;

/// Bounds the copy that each call makes.
const MOST_AT_ONCE: usize = 16 << 20;

pub struct FileObject {
    pub name: String,
    /// Locked from a seek to its read or write, and before the GIL is taken.
    pub object: Mutex<Py<PyAny>>,
}

impl FileObject {
    fn with<T>(&self, call: impl FnOnce(&Bound<'_, PyAny>) -> PyResult<T>) -> Result<T> {
        let object = self.object.lock().unwrap_or_else(PoisonError::into_inner);
        Python::try_attach(|py| call(object.bind(py)).map_err(|error| errors::carry(ErrorKind::Io, error)))
            .unwrap_or_else(|| Err(error!(Io, "the interpreter has ended")))
    }
}

/// Reads once, which may give fewer bytes than are left.
fn read_some(file: &Bound<'_, PyAny>, buffer: &mut [u8]) -> PyResult<usize> {
    let wanted = buffer.len().min(MOST_AT_ONCE);
    let got = if file.hasattr("readinto")? {
        let space = PyByteArray::new_with(file.py(), wanted, |_| Ok(()))?;
        let count = file.call_method1("readinto", (&space,))?.extract()?;
        let mut got = space.to_vec();
        got.truncate(count);
        got
    } else {
        PyByteArray::from(&file.call_method1("read", (wanted,))?)?.to_vec()
    };
    let place = buffer
        .get_mut(..got.len())
        .ok_or_else(|| PyOSError::new_err("read() gave more than was asked for"))?;
    place.copy_from_slice(&got);
    Ok(got.len())
}

impl Store for FileObject {
    fn name(&self) -> String {
        self.name.clone()
    }

    fn size(&self) -> Result<u64> {
        self.with(|file| file.call_method1("seek", (0, 2)).and_then(|_| file.call_method0("tell"))?.extract())
    }

    fn read_up_to(&self, offset: u64, buffer: &mut [u8]) -> Result<usize> {
        self.with(|file| {
            file.call_method1("seek", (offset,))?;
            let mut done = 0;
            while done < buffer.len() {
                match read_some(file, &mut buffer[done..])? {
                    0 => break,
                    count => done += count,
                }
            }
            Ok(done)
        })
    }

    fn write_at(&self, offset: u64, mut bytes: &[u8]) -> Result<()> {
        self.with(|file| {
            file.call_method1("seek", (offset,))?;
            while !bytes.is_empty() {
                let piece = &bytes[..bytes.len().min(MOST_AT_ONCE)];
                match file
                    .call_method1("write", (PyBytes::new(file.py(), piece),))?
                    .extract::<Option<usize>>()?
                {
                    Some(0) => return Err(PyOSError::new_err("write() took no bytes")),
                    count => bytes = &bytes[count.unwrap_or(usize::MAX).min(piece.len())..],
                }
            }
            Ok(())
        })
    }

    fn set_size(&self, size: u64) -> Result<()> {
        // `BytesIO.truncate` never lengthens.
        if size > self.size()? {
            return self.write_at(size - 1, &[0]);
        }
        self.with(|file| file.call_method1("truncate", (size,)).map(drop))
    }

    fn sync(&self) -> Result<()> {
        self.with(|file| file.call_method0("flush").map(drop))
    }
}

//! A Python file object as a store.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, PoisonError, Weak};

use esker_error::{ErrorKind, Result, error};
use esker_store::Store;
use pyo3::exceptions::PyOSError;
use pyo3::prelude::*;
use pyo3::types::{PyByteArray, PyBytes};

use crate::errors;

/// Bounds the copy that each call makes.
const MOST_AT_ONCE: usize = 16 << 20;

pub struct FileObject {
    name: String,
    /// Whether to read through its descriptor, without the position, which forked processes share.
    is_plain: bool,
    /// Locked from a seek to its read or write, and before the GIL is taken.
    object: Mutex<Py<PyAny>>,
}

impl FileObject {
    /// An object has one position, so all the files that are open on it share one store.
    pub fn of(object: &Bound<'_, PyAny>) -> PyResult<Arc<Self>> {
        /// By the object's address, which a live store keeps from reuse. Never locked across a call into Python.
        static OPEN: Mutex<BTreeMap<usize, Weak<FileObject>>> = Mutex::new(BTreeMap::new());
        let (address, name) = (object.as_ptr().addr(), object.repr()?.to_string());
        let is_plain = is_plain(object)?;
        let mut open = OPEN.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(store) = open.get(&address).and_then(Weak::upgrade) {
            return Ok(store);
        }
        let store = Arc::new(Self { name, is_plain, object: object.clone().unbind().into() });
        open.retain(|_, store| store.strong_count() > 0);
        open.insert(address, Arc::downgrade(&store));
        Ok(store)
    }

    fn with<T>(&self, call: impl FnOnce(&Bound<'_, PyAny>) -> PyResult<T>) -> Result<T> {
        let object = self.object.lock().unwrap_or_else(PoisonError::into_inner);
        Python::try_attach(|py| call(object.bind(py)).map_err(|error| errors::carry(ErrorKind::Io, error)))
            .unwrap_or_else(|| Err(error!(Io, "the interpreter has ended")))
    }
}

/// Whether `object` is what `open` gives for a regular file, and holds no bytes that the file lacks.
fn is_plain(object: &Bound<'_, PyAny>) -> PyResult<bool> {
    let io = object.py().import("io")?;
    let is_buffered = object.get_type().is(io.getattr("BufferedReader")?);
    let raw = if is_buffered { object.getattr("raw")? } else { object.clone() };
    if !raw.get_type().is(io.getattr("FileIO")?) {
        return Ok(false);
    }
    Ok(status(object)?.getattr("st_mode")?.extract::<libc::mode_t>()? & libc::S_IFMT == libc::S_IFREG)
}

fn status<'py>(file: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>> {
    file.py().import("os")?.call_method1("fstat", (file.call_method0("fileno")?,))
}

/// Reads once, which may give fewer bytes than are left: `at` an offset of its descriptor, or else at its position.
fn read_some(file: &Bound<'_, PyAny>, at: Option<u64>, buffer: &mut [u8]) -> PyResult<usize> {
    let wanted = buffer.len().min(MOST_AT_ONCE);
    let got = if let Some(offset) = at {
        let arguments = (file.call_method0("fileno")?, wanted, offset);
        file.py().import("os")?.call_method1("pread", arguments)?.cast::<PyBytes>()?.as_bytes().to_vec()
    } else if file.hasattr("readinto")? {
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
        if self.is_plain {
            return self.with(|file| status(file)?.getattr("st_size")?.extract());
        }
        self.with(|file| file.call_method1("seek", (0, 2)).and_then(|_| file.call_method0("tell"))?.extract())
    }

    fn read_up_to(&self, offset: u64, buffer: &mut [u8]) -> Result<usize> {
        self.with(|file| {
            if !self.is_plain {
                file.call_method1("seek", (offset,))?;
            }
            let mut done = 0;
            while done < buffer.len() {
                match read_some(file, self.is_plain.then_some(offset + done as u64), &mut buffer[done..])? {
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

//! A Python file object as a store.

use std::collections::BTreeMap;
use std::ffi::c_int;
use std::mem::ManuallyDrop;
use std::sync::{Arc, Mutex, PoisonError, Weak};

use esker_error::{ErrorKind, Result, ensure, error};
use esker_store::{Store, platform};
use pyo3::exceptions::PyOSError;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyByteArray, PyBytes, PyCFunction, PyType};
use pyo3::{ffi, intern};

use crate::errors;

/// Bounds the copy that each call makes.
const MOST_AT_ONCE: usize = 16 << 20;
/// `PyBUF_READ` and `PyBUF_WRITE`, which the bindings of the stable ABI leave out.
const READ_ONLY: c_int = 0x100;
const WRITABLE: c_int = 0x200;

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    /// What `open` gives for a regular file, with no bytes that the file lacks. It is read through its descriptor,
    /// without the position, which forked processes share.
    Plain,
    /// One of `io`'s own objects, which keeps no view of the memory that it is given.
    BuiltIn,
    /// It may keep what it is given, so it gets copies.
    Foreign,
}

pub struct FileObject {
    name: String,
    kind: Kind,
    /// Whether it writes at its end, wherever it was told to.
    appends: bool,
    object: Py<PyAny>,
    /// Locked from a seek to its read or write, and before the GIL is taken.
    position: Mutex<()>,
}

impl Kind {
    fn of(object: &Bound<'_, PyAny>) -> PyResult<Self> {
        static TYPES: [PyOnceLock<Py<PyType>>; 4] = [const { PyOnceLock::new() }; 4];
        let py = object.py();
        let is = |object: &Bound<'_, PyAny>, n: usize| -> PyResult<bool> {
            let name = ["BytesIO", "FileIO", "BufferedReader", "BufferedRandom"][n];
            Ok(object.get_type().is(TYPES[n].import(py, "io", name)?))
        };
        let (is_image, is_written) = (is(object, 0)?, is(object, 3)?);
        let raw = if is_written || is(object, 2)? { object.getattr("raw")? } else { object.clone() };
        if !is_image && !is(&raw, 1)? {
            return Ok(Self::Foreign);
        }
        // An attribute of the object itself may stand in for a method.
        for layer in [object, &raw] {
            let own = layer.getattr(intern!(py, "__dict__"))?;
            if own.contains(intern!(py, "readinto"))? || own.contains(intern!(py, "write"))? {
                return Ok(Self::Foreign);
            }
        }
        let is_plain = !is_image
            && !is_written
            && descriptor(object)?.map_or(Ok(false), |it| it.metadata().map(|it| it.is_file()))?;
        Ok(if is_plain { Self::Plain } else { Self::BuiltIn })
    }
}

/// The file under `object`, which goes on owning it, where the system can read that without moving its position.
fn descriptor(object: &Bound<'_, PyAny>) -> PyResult<Option<ManuallyDrop<std::fs::File>>> {
    let number: c_int = object.call_method0(intern!(object.py(), "fileno"))?.extract()?;
    // SAFETY: the descriptor is open.
    Ok(unsafe { platform::borrow_descriptor(number) })
}

/// Calls `method` with a view of `len` bytes.
///
/// # Safety
/// The bytes must allow `access`, and `method` must keep no view of them.
unsafe fn lend<'py>(
    method: &Bound<'py, PyAny>,
    (start, len): (*const u8, usize),
    access: c_int,
) -> PyResult<Bound<'py, PyAny>> {
    // SAFETY: the view ends with the call, since nothing keeps it.
    let view = unsafe {
        let view = ffi::PyMemoryView_FromMemory(start.cast_mut().cast(), len as ffi::Py_ssize_t, access);
        Bound::from_owned_ptr_or_err(method.py(), view)?
    };
    method.call1((view,))
}

impl FileObject {
    /// An object has one position, so all the files that are open on it share one store.
    pub fn of(object: &Bound<'_, PyAny>) -> PyResult<Arc<Self>> {
        /// By the object's address, which a live store keeps from reuse. Never locked across a call into Python.
        static OPEN: Mutex<BTreeMap<usize, Weak<FileObject>>> = Mutex::new(BTreeMap::new());
        let (address, name) = (object.as_ptr().addr(), object.repr()?.to_string());
        let kind = Kind::of(object)?;
        let appends = object
            .getattr("mode")
            .and_then(|mode| mode.extract::<String>())
            .is_ok_and(|mode| mode.contains('a'));
        let mut open = OPEN.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(store) = open.get(&address).and_then(Weak::upgrade) {
            return Ok(store);
        }
        let store = Arc::new(Self {
            name,
            kind,
            appends,
            object: object.clone().unbind(),
            position: Mutex::default(),
        });
        open.retain(|_, store| store.strong_count() > 0);
        open.insert(address, Arc::downgrade(&store));
        Ok(store)
    }

    fn check_writes_in_place(&self) -> Result<()> {
        ensure!(
            !self.appends,
            Misuse,
            "a file object in append mode writes only at its end: open it with \"r+b\""
        );
        Ok(())
    }

    fn attached<T>(&self, call: impl FnOnce(&Bound<'_, PyAny>) -> PyResult<T>) -> Result<T> {
        Python::try_attach(|py| {
            call(self.object.bind(py)).map_err(|error| errors::carry(ErrorKind::Io, error))
        })
        .unwrap_or_else(|| Err(error!(Io, "the interpreter has ended")))
    }

    fn with<T>(&self, call: impl FnOnce(&Bound<'_, PyAny>) -> PyResult<T>) -> Result<T> {
        let _position = self.position.lock().unwrap_or_else(PoisonError::into_inner);
        self.attached(call)
    }

    /// Makes system calls on a plain object's descriptor, without the GIL.
    fn directly<T>(&self, call: impl FnOnce(&std::fs::File) -> std::io::Result<T>) -> Result<T> {
        call(&self.attached(descriptor)?.expect("a plain object has one")).or_else(|error| {
            let number = error.raw_os_error().unwrap_or(platform::EIO);
            self.attached(|_| Err(PyOSError::new_err((number, error.to_string()))))
        })
    }

    /// Whether `method` is still one of `io`'s own. A program may put another in its place at any time.
    fn may_lend(&self, method: &Bound<'_, PyAny>) -> bool {
        self.kind != Kind::Foreign
            && method.is_instance_of::<PyCFunction>()
            && method.getattr(intern!(method.py(), "__self__")).is_ok_and(|owner| owner.is(&self.object))
    }

    /// Reads once at the object's position, which may give fewer bytes than are left.
    fn read_some(&self, file: &Bound<'_, PyAny>, buffer: &mut [u8]) -> PyResult<usize> {
        let (py, wanted) = (file.py(), buffer.len().min(MOST_AT_ONCE));
        let read_into = file.getattr_opt(intern!(py, "readinto"))?;
        if let Some(method) = read_into.as_ref().filter(|method| self.may_lend(method)) {
            // SAFETY: the buffer is ours to write.
            return unsafe { lend(method, (buffer.as_mut_ptr(), wanted), WRITABLE) }?.extract();
        }
        let mut take = |got: &[u8]| {
            let place = buffer.get_mut(..got.len());
            place
                .ok_or_else(|| PyOSError::new_err("read() gave more than was asked for"))?
                .copy_from_slice(got);
            Ok(got.len())
        };
        let (space, count) = if let Some(method) = read_into {
            let space = PyByteArray::new_with(py, wanted, |_| Ok(()))?;
            let count = method.call1((&space,))?.extract()?;
            (space, count)
        } else {
            let got = file.call_method1(intern!(py, "read"), (wanted,))?;
            if let Ok(bytes) = got.cast::<PyBytes>() {
                return take(bytes.as_bytes());
            }
            (PyByteArray::from(&got)?, usize::MAX)
        };
        // SAFETY: no Python code runs while the bytes are borrowed.
        take(unsafe { &space.as_bytes()[..count.min(space.len())] })
    }

    /// Writes once at the object's position, and says how many bytes it took.
    fn write_some(&self, file: &Bound<'_, PyAny>, bytes: &[u8]) -> PyResult<usize> {
        let write = file.getattr(intern!(file.py(), "write"))?;
        let (given, taken) = if !self.may_lend(&write) {
            let piece = &bytes[..bytes.len().min(MOST_AT_ONCE)];
            (piece.len(), write.call1((PyBytes::new(file.py(), piece),))?)
        } else {
            // SAFETY: the bytes are only read.
            (bytes.len(), unsafe { lend(&write, (bytes.as_ptr(), bytes.len()), READ_ONLY) }?)
        };
        match taken.extract::<Option<usize>>()? {
            Some(0) => Err(PyOSError::new_err("write() took no bytes")),
            count => Ok(count.unwrap_or(given).min(given)),
        }
    }
}

/// Calls `read` with what is left of `buffer` and how much is done, until it gives nothing or the buffer is full.
fn fill<E>(
    buffer: &mut [u8],
    mut read: impl FnMut(&mut [u8], u64) -> std::result::Result<usize, E>,
) -> std::result::Result<usize, E> {
    let mut done = 0;
    while done < buffer.len() {
        match read(&mut buffer[done..], done as u64)? {
            0 => break,
            count => done += count,
        }
    }
    Ok(done)
}

impl Store for FileObject {
    fn name(&self) -> String {
        self.name.clone()
    }

    fn size(&self) -> Result<u64> {
        if self.kind == Kind::Plain {
            return self.directly(|file| Ok(file.metadata()?.len()));
        }
        self.with(|file| {
            file.call_method1(intern!(file.py(), "seek"), (0, 2))?;
            file.call_method0(intern!(file.py(), "tell"))?.extract()
        })
    }

    fn read_up_to(&self, offset: u64, buffer: &mut [u8]) -> Result<usize> {
        if self.kind == Kind::Plain {
            let read = |file: &std::fs::File, rest: &mut [u8], done: u64| loop {
                match platform::read_at(file, rest, offset.saturating_add(done)) {
                    Err(error) if error.kind() == std::io::ErrorKind::Interrupted => {}
                    result => return result,
                }
            };
            return self.directly(|file| fill(buffer, |rest, done| read(file, rest, done)));
        }
        self.with(|file| {
            file.call_method1(intern!(file.py(), "seek"), (offset,))?;
            fill(buffer, |rest, _| self.read_some(file, rest))
        })
    }

    fn write_at(&self, offset: u64, mut bytes: &[u8]) -> Result<()> {
        self.check_writes_in_place()?;
        self.with(|file| {
            file.call_method1(intern!(file.py(), "seek"), (offset,))?;
            while !bytes.is_empty() {
                bytes = &bytes[self.write_some(file, bytes)?..];
            }
            Ok(())
        })
    }

    fn set_size(&self, size: u64) -> Result<()> {
        self.check_writes_in_place()?;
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

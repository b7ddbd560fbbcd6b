//! Opening a file, and what is done to the whole of one.

use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use esker_error::ErrorKind;
use esker_hdf5::{File, FileSpace, Libver, Options, Release, Strategy, find_signature};
use esker_store::{Access, Locking, Memory, Store, Transactional};
use pyo3::exceptions::{PyRuntimeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyString};

use super::file_object::FileObject;
use super::handles::{CLOSED, Handle};
use super::session::{Session, raise};
use crate::transaction::Block;
use crate::{errors, gil};

#[pyclass(frozen, module = "esker._native.hdf5")]
pub struct FileHandle(pub Arc<Session>);

/// The strategy by its number in the stock library, whether free space persists, its threshold, and the page size.
type Space = (usize, bool, u64, u64);

/// Opens a path (`str`), an image (`bytes`) or a file object, and gives its root group.
#[pyfunction]
pub fn open_file(
    source: &Bound<'_, PyAny>,
    mode: &str,
    origin: Py<PyAny>,
    usage: (Option<String>, bool, bool, Option<usize>),
    creation: (u64, bool, bool, (usize, usize), Space),
    load: bool,
) -> PyResult<Py<PyAny>> {
    let (locking, durable, confine, chunk_cache) = usage;
    let (user_block, track_order, track_times, (low, high), (strategy, persists, threshold, page_size)) =
        creation;
    let py = source.py();
    let access = match mode {
        "r" => Access::Read,
        "r+" => Access::Edit,
        "a" => Access::EditOrCreate,
        "w" => Access::Create,
        "w-" | "x" => Access::CreateNew,
        _ => return Err(PyValueError::new_err("Invalid mode; must be one of r, r+, w, w-, x, a")),
    };
    let locking = match locking.as_deref() {
        None => Locking::Default,
        Some("true") => Locking::Required,
        Some("false") => Locking::declined(),
        Some("best-effort") => Locking::BestEffort,
        Some(other) => return Err(PyValueError::new_err(format!("Unsupported locking value: {other}"))),
    };
    let usual = Options::default();
    let options = Options {
        locking,
        durable,
        confine: confine || usual.confine,
        chunk_cache,
        load,
        user_block,
        track_order,
        track_times,
        space: FileSpace { strategy: Strategy::ALL[strategy], persists, threshold, page_size },
        libver: Libver { low: Release::ALL[low], high: Release::ALL[high] },
        ..usual
    };
    // As in the stock library, an empty file that is opened for editing is a new one.
    let open = |store| {
        File::from_store(store, if access == Access::Edit { Access::EditOrCreate } else { access }, &options)
    };
    let opened = if source.is_instance_of::<PyString>() {
        let path: PathBuf = source.extract()?;
        let is_empty = || access == Access::Edit && path.metadata().is_ok_and(|found| found.len() == 0);
        gil::detach(py, || match File::open_with(&path, access, &options) {
            Err(_) if is_empty() => File::open_with(&path, Access::EditOrCreate, &options),
            opened => opened,
        })
    } else {
        let store: Arc<dyn Store> = match source.cast::<PyBytes>() {
            Ok(image) => {
                let memory = Memory::default();
                memory.write_at(0, image.as_bytes()).map_err(errors::os_error)?;
                Arc::new(memory)
            }
            Err(_) => FileObject::of(source)?,
        };
        gil::detach(py, || open(store))
    };
    let file = opened.map_err(|error| match error.kind() {
        ErrorKind::Misuse => errors::exception(error),
        _ => errors::os_error(error),
    })?;
    let is_file_object = !source.is_instance_of::<PyString>() && !source.is_instance_of::<PyBytes>();
    FileHandle(Session::new(file, origin, None, is_file_object)).root(py)
}

/// Commits what this process has written to a file whose bytes are about to be copied.
#[pyfunction]
pub fn commit_for_reader(py: Python<'_>, path: PathBuf) -> PyResult<()> {
    gil::call(py, || esker_store::commit_for_reader(&path))
}

#[pyfunction]
pub fn is_hdf5(py: Python<'_>, path: PathBuf) -> PyResult<bool> {
    gil::detach(py, || Ok(find_signature(&*esker_store::open(&path, Access::Read, Locking::Off)?)?.is_some()))
        .map_err(errors::os_error)
}

#[pymethods]
impl FileHandle {
    fn root(&self, py: Python<'_>) -> PyResult<Py<PyAny>> {
        Handle::wrap(py, &self.0, super::handles::Opened::Group(self.0.file.root()), Some("/".into()))
    }

    #[getter]
    fn origin(&self, py: Python<'_>) -> Py<PyAny> {
        self.0.origin.clone_ref(py)
    }

    /// Tells the file from the others that are open. Handles that share a writer have the same.
    #[getter]
    fn key(&self) -> usize {
        std::ptr::from_ref(self.0.file.gate()).addr()
    }

    #[getter]
    fn writable(&self) -> bool {
        self.0.file.is_writable()
    }

    #[getter]
    fn user_block(&self) -> u64 {
        self.0.file.user_block()
    }

    fn space(&self, py: Python<'_>) -> PyResult<Space> {
        let FileSpace { strategy, persists, threshold, page_size } = gil::call(py, || self.0.file.space())?;
        Ok((strategy as usize, persists, threshold, page_size))
    }

    /// The size that the stock library would give a page buffer of `asked` bytes.
    fn page_buffer(&self, py: Python<'_>, asked: u64) -> PyResult<u64> {
        gil::call(py, || Ok(self.0.file.space()?.page_buffer(asked)))
    }

    /// The file whose external link led here.
    #[getter]
    fn parent(&self) -> Option<Self> {
        self.0.parent.clone().map(Self)
    }

    #[getter]
    fn path(&self, py: Python<'_>) -> PyResult<OsString> {
        let store = self.0.run(py, &[], || self.0.file.store())?;
        Ok(store.path().map_or_else(|| self.0.file.name().into(), Into::into))
    }

    fn assume_path(&self, py: Python<'_>, path: std::path::PathBuf) -> PyResult<()> {
        self.0.run(py, &[], || self.0.file.assume_path(&path))
    }

    fn locate_linked(&self, py: Python<'_>, name: &[u8]) -> PyResult<Option<OsString>> {
        Ok(self.0.run(py, &[], || self.0.file.locate_linked(None, name))?.map(Into::into))
    }

    fn set_alignment(&self, py: Python<'_>, threshold: u64, interval: u64) -> PyResult<()> {
        self.0.run(py, &[], || self.0.file.set_alignment(threshold, interval))
    }

    fn size(&self, py: Python<'_>) -> PyResult<u64> {
        self.0.run(py, &[], || self.0.file.store()?.size())
    }

    /// The file's bytes, after a commit.
    fn image<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyBytes>> {
        self.flush(py)?;
        PyBytes::new_with(py, self.size(py)? as usize, |image| {
            self.0.run(py, &[], || self.0.file.store()?.read_at(0, image))
        })
    }

    /// Commits, unless a transaction will.
    fn flush(&self, py: Python<'_>) -> PyResult<()> {
        self.0.run(py, CLOSED, || self.0.file.commit())
    }

    fn transaction(&self, target: Py<PyAny>) -> Block {
        let (session, file) = (self.0.clone(), &self.0.file);
        Block::new(
            file.clone(),
            file.is_writable(),
            (target, None),
            Box::new(move |py, work| session.run(py, &[], work)),
        )
    }

    fn start_swmr(&self, py: Python<'_>) -> PyResult<()> {
        self.0.run(py, &[(ErrorKind::ReadOnly, raise::<PyRuntimeError>)], || self.0.file.set_swmr())
    }

    fn refresh(&self, py: Python<'_>) -> PyResult<bool> {
        self.0.run(py, &[], || self.0.file.refresh())
    }

    fn wait(&self, py: Python<'_>, timeout: Option<f64>) -> PyResult<bool> {
        let timeout = timeout.and_then(|seconds| Duration::try_from_secs_f64(seconds.max(0.0)).ok());
        self.0.run(py, &[], || self.0.file.wait(timeout))
    }

    fn close(&self, py: Python<'_>) -> PyResult<()> {
        self.0.run(py, &[], || self.0.file.close())
    }
}

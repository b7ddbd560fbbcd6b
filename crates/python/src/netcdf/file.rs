//! Opening, committing and closing.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use esker_error::{Error, ErrorKind, Result};
use esker_netcdf::{Access, File, Kind, Options, status};
use esker_store::{Ending, Memory, Share, Transactional};
use pyo3::exceptions::{PyOSError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::PyBytes;

use super::group::NcGroup;
use super::{Handle, message};
use crate::exit::{self, Writer};
use crate::hdf5::file_object::FileObject;
use crate::transaction::Block;
use crate::{errors, gil};

#[pyclass(frozen, module = "esker._native.netcdf")]
pub struct NcFile {
    file: File,
    memory: Option<Arc<Memory>>,
    writing: Option<Arc<Writing>>,
}

struct Writing {
    file: File,
    process: u32,
}

impl Writing {
    /// After a fork the file is the parent's, and a thread that no longer exists may hold its lock.
    fn if_open(&self, end: impl FnOnce(&File) -> Result<()>) -> Result<()> {
        if self.process == esker_store::process_id() && self.file.share().is_some_and(Share::is_open) {
            end(&self.file)
        } else {
            Ok(())
        }
    }
}

impl Writer for Writing {
    fn finish_at_exit(&self) -> Result<()> {
        self.if_open(|file| exit::leave(file, Ending::Commit))
    }

    fn close(&self) -> Result<()> {
        self.if_open(|file| exit::leave(file, Ending::Close))
    }
}

impl Drop for Writing {
    fn drop(&mut self) {
        exit::abandon(self);
    }
}

impl Handle for NcFile {
    fn file(&self) -> &File {
        &self.file
    }
}

fn kind(number: u8) -> PyResult<Kind> {
    let kinds = [Kind::Classic, Kind::Offset64, Kind::Netcdf4, Kind::Netcdf4Classic, Kind::Data64];
    kinds
        .into_iter()
        .find(|&kind| kind as u8 == number)
        .ok_or_else(|| PyValueError::new_err("no such format"))
}

/// An `OSError` whose `errno` is the system's, or else netCDF-C's status.
fn open_error(error: Error, path: &Path) -> PyErr {
    errors::carried(&error).unwrap_or_else(|| {
        let code = if error.kind() == ErrorKind::Locked {
            esker_store::platform::EAGAIN
        } else {
            status::of(&error)
        };
        let text = message(&error, error.cause());
        let text = text
            .rsplit_once(" (os error ")
            .filter(|it| it.1.ends_with(')'))
            .map_or(&*text, |it| it.0)
            .to_owned();
        PyOSError::new_err((code, text, esker_store::shown(path)))
    })
}

#[pymethods]
impl NcFile {
    /// `mode` is `r`, `a`, `w` or `x`. With an `image` the file is in memory. `usage` is `durable`, `confine`
    /// and `load`.
    #[new]
    fn new(
        py: Python<'_>,
        location: PathBuf,
        mode: char,
        format: u8,
        image: Option<&[u8]>,
        usage: (bool, bool, bool),
    ) -> PyResult<Self> {
        let (kind, (durable, confine, load)) = (kind(format)?, usage);
        let options = Options { durable, confine, load, ..Options::default() };
        let access = match mode {
            'r' => Access::Read,
            'a' => Access::Edit,
            'w' => Access::Create,
            _ => Access::CreateNew,
        };
        let open = || {
            let memory = image.map(|image| Arc::new(Memory::new(image.to_vec())));
            let file = match (memory.clone(), matches!(access, Access::Read | Access::Edit)) {
                (None, true) => File::open_with(&location, access, &options),
                (None, false) => File::create_with(&location, kind, access, &options),
                (Some(memory), true) => File::from_store(memory, access, &options),
                (Some(memory), false) => File::create_in(memory, kind, &options),
            }?;
            let writing = (access != Access::Read)
                .then(|| Arc::new(Writing { file: file.clone(), process: esker_store::process_id() }));
            writing.iter().for_each(exit::watch);
            Ok(Self { file, memory, writing })
        };
        gil::detach(py, open).map_err(|error| open_error(error, &location))
    }

    /// Reads a Python file object, which messages call `name`.
    #[staticmethod]
    fn reading(py: Python<'_>, object: &Bound<'_, PyAny>, name: PathBuf) -> PyResult<Self> {
        let store = FileObject::of(object)?;
        let file = gil::detach(py, || File::from_store(store, Access::Read, &Options::default()));
        Ok(Self { file: file.map_err(|error| open_error(error, &name))?, memory: None, writing: None })
    }

    fn root<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, NcGroup>> {
        NcGroup::wrap(py, self.file.root())
    }

    /// Tells the file from the others that are open. Handles that share a writer have the same.
    #[getter]
    fn key(&self) -> usize {
        self.file.key()
    }

    fn format(&self, py: Python<'_>) -> PyResult<u8> {
        self.call(py, || Ok(self.file.kind()? as u8))
    }

    fn is_open(&self, py: Python<'_>) -> PyResult<bool> {
        self.call(py, || Ok(self.file.is_open()))
    }

    fn set_fill(&self, py: Python<'_>, fill: bool) -> PyResult<bool> {
        self.call(py, || self.file.set_fill(fill))
    }

    /// Commits, unless a transaction will.
    fn commit(&self, py: Python<'_>) -> PyResult<()> {
        self.call(py, || self.file.commit())
    }

    fn transaction(this: Py<Self>, target: Py<PyAny>, undone: Py<PyAny>) -> Block {
        let (file, writable) = (this.get().file.clone(), this.get().writing.is_some());
        Block::new(
            file,
            writable,
            (target, Some(undone)),
            Box::new(move |py, work| this.get().call(py, work)),
        )
    }

    fn refresh(&self, py: Python<'_>) -> PyResult<bool> {
        self.call(py, || self.file.refresh())
    }

    fn wait(&self, py: Python<'_>, timeout: Option<f64>) -> PyResult<bool> {
        let timeout = timeout.and_then(|seconds| Duration::try_from_secs_f64(seconds.max(0.0)).ok());
        self.call(py, || self.file.wait(timeout))
    }

    fn close(&self, py: Python<'_>) -> PyResult<()> {
        self.call(py, || {
            self.writing.as_ref().map_or_else(|| self.file.close(), |writing| writing.if_open(File::close))
        })
    }

    /// A classic file has no such setting.
    fn set_alignment(&self, py: Python<'_>, threshold: u64, interval: u64) -> PyResult<()> {
        self.call(py, || self.file.hdf5().map_or(Ok(()), |file| file.set_alignment(threshold, interval)))
    }

    /// The bytes of a file in memory.
    fn image<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyBytes>> {
        let image = self.call(py, || Ok(self.memory.as_ref().map(|memory| memory.to_vec())))?;
        Ok(PyBytes::new(py, &image.unwrap_or_default()))
    }

    /// What `ncdump -s` prints.
    fn cdl(&self, py: Python<'_>, name: &str, header_only: bool, coordinates_only: bool) -> PyResult<String> {
        let options = esker_cdl::Options {
            name: name.into(),
            header_only,
            coordinates_only,
            variables: Vec::new(),
            groups: Vec::new(),
            special: true,
            filters_by_number: false,
            time_separator: None,
            annotate_rows: false,
            annotate_values: false,
            indexing: esker_cdl::Indexing::C,
            line_length: 80,
            float_digits: None,
            double_digits: None,
        };
        self.call(py, || {
            let mut text = Vec::new();
            esker_cdl::dump(&self.file, &options, &mut text)?;
            Ok(String::from_utf8_lossy(&text).into_owned())
        })
    }
}

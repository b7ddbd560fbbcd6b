//! What `esker.dask` needs: the writer's side of a copy on a cluster, and the workers'.

use std::ffi::OsString;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use esker_copy::{
    ChunkGoal, Collect, Kind, Options, Precision, Reading, Region, Subset, Workers, parse_kind, parse_memory,
    parse_size, removes_all_filters,
};
use esker_error::{Error, ErrorKind, Result, error};
use numpy::{IntoPyArray, PyArray1};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use crate::ndarray::{self, Array};
use crate::netcdf::NcVariable;
use crate::{errors, gil};

/// Dask sends an array without copying it.
type Answer<'py> = Bound<'py, PyArray1<u8>>;

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(copy, module)?)?;
    module.add_function(wrap_pyfunction!(work, module)?)?;
    module.add_function(wrap_pyfunction!(encode_block, module)?)?;
    module.add_function(wrap_pyfunction!(thread_limit, module)?)?;
    module.add_function(wrap_pyfunction!(reaches, module)?)?;
    module.add("WORTH_A_LEASE", esker_copy::WORTH_A_LEASE)?;
    module.add_class::<Draft>()?;
    module.add_class::<Lessor>()?;
    module.add_class::<Receiver>()
}

#[pyfunction]
fn thread_limit() -> Option<usize> {
    esker_array::parallel::limit()
}

/// A missing file is an `OSError`, and a missing variable a wrong argument.
fn call<T: Send>(py: Python<'_>, work: impl FnOnce() -> Result<T> + Send) -> PyResult<T> {
    gil::detach(py, work).map_err(|error| match (error.kind(), error.code()) {
        (ErrorKind::NotFound, Some(1..)) => errors::os_error(error),
        (ErrorKind::NotFound, _) => PyValueError::new_err(error.to_string()),
        _ => errors::exception(error),
    })
}

/// An `esker.dask._workers.Workers`.
pub struct DaskWorkers {
    object: Py<PyAny>,
    slots: usize,
}

fn attach<T>(work: impl FnOnce(Python<'_>) -> PyResult<T>) -> Result<T> {
    Python::attach(work).map_err(|exception| errors::carry(ErrorKind::Io, exception))
}

impl DaskWorkers {
    fn new(object: Bound<'_, PyAny>) -> PyResult<Self> {
        Ok(Self { slots: object.getattr("slots")?.extract()?, object: object.unbind() })
    }

    /// The workers that `connect(address)` gives.
    pub fn connect(connect: &Py<PyAny>, address: &str) -> Result<Box<dyn Workers>> {
        Python::attach(|py| match connect.bind(py).call1((address,)).and_then(Self::new) {
            Ok(workers) => Ok(Box::new(workers) as _),
            Err(exception) => Err(Error::new(ErrorKind::Io, exception.value(py).to_string())),
        })
    }
}

impl Workers for DaskWorkers {
    fn slots(&self) -> usize {
        self.slots
    }

    fn connect(&self, lessor: Arc<esker_copy::Lessor>) -> Result<bool> {
        attach(|py| self.object.call_method1(py, "connect", (Lessor(lessor),))?.extract(py))
    }

    fn run(&self, order: &[u8], values: &[u8]) -> Result<Collect<'_>> {
        let task = attach(|py| self.object.call_method1(py, "run", (order, values)))?;
        Ok(Box::new(move |receive| {
            attach(|py| {
                let answer = self.object.bind(py).call_method1("collect", (task,))?.cast_into()?;
                ndarray::bytes(&answer).map(|bytes| gil::released(py, || receive(bytes)))
            })?
        }))
    }

    fn stop(&self) {
        // The copy is failing already, and that is the error to report.
        let _ = Python::attach(|py| self.object.call_method0(py, "stop").map(drop));
    }
}

/// The values of `esker copy`'s flags, as they would be typed.
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
struct Flags {
    kind: Option<String>,
    deflate: Option<String>,
    shuffle: bool,
    chunks: Vec<OsString>,
    chunk_size: Option<String>,
    chunk_for: Option<String>,
    cloud: bool,
    filter: Vec<OsString>,
    significant_digits: Vec<String>,
    significant_bits: Vec<String>,
    min_chunk_bytes: Option<String>,
    fix_unlimited: bool,
    variables: Option<OsString>,
    only_variables: Option<OsString>,
    groups: Option<OsString>,
    only_groups: Option<OsString>,
    threads: Option<String>,
    memory: Option<String>,
    verify: bool,
    force: bool,
    join_along: Option<String>,
}

fn parsed<T>(flag: &str, text: Option<String>, parse: impl Fn(&str) -> Result<T>) -> Result<Option<T>> {
    let invalid = |text: &str, why| error!(Misuse, "invalid value '{text}' for '--{flag}': {why}");
    text.map(|text| parse(&text).map_err(|why| invalid(&text, why))).transpose()
}

impl Flags {
    fn options(self) -> Result<Options> {
        let level =
            |text: &str| text.parse().ok().filter(|&it| it <= 9).ok_or_else(|| error!(Misuse, "give 0 to 9"));
        let count = |text: &str| text.parse::<NonZeroUsize>().map_err(|why| error!(Misuse, "{why}"));
        let specs = |specs: &[OsString]| specs.iter().map(|spec| spec.as_encoded_bytes().into()).collect();
        let has_filters = self.filter.iter().any(|spec| !removes_all_filters(spec.as_encoded_bytes()));
        let digits = self.significant_digits.iter().map(|text| Precision::parse(text, false));
        let bits = self.significant_bits.iter().map(|text| Precision::parse(text, true));
        let usual = Options::default();
        Ok(Options {
            kind: has_filters.then_some(Kind::Netcdf4).or(parsed("kind", self.kind, parse_kind)?),
            deflate: parsed("deflate", self.deflate, level)?,
            shuffle: self.shuffle,
            chunks: specs(&self.chunks),
            chunk_goal: ChunkGoal::of(
                parsed("chunk-size", self.chunk_size, ChunkGoal::parse_bytes)?,
                parsed("chunk-for", self.chunk_for, Reading::parse)?,
            ),
            cloud: self.cloud,
            filters: specs(&self.filter),
            precisions: digits.chain(bits).collect::<Result<_>>()?,
            min_chunk_bytes: parsed("min-chunk-bytes", self.min_chunk_bytes, parse_size)?
                .unwrap_or(usual.min_chunk_bytes),
            fix_unlimited: self.fix_unlimited,
            variables: Subset::parse(self.variables.as_deref(), self.only_variables.as_deref()),
            groups: Subset::parse(self.groups.as_deref(), self.only_groups.as_deref()),
            threads: parsed("threads", self.threads, count)?.map_or(usual.threads, usize::from),
            memory: parsed("memory", self.memory, parse_memory)?.unwrap_or(usual.memory),
            verify: self.verify,
            force: self.force,
            join_along: self.join_along.map(Into::into),
            ..usual
        })
    }
}

/// Returns the copy's warnings.
#[pyfunction]
fn copy(
    py: Python<'_>,
    sources: Vec<PathBuf>,
    target: PathBuf,
    flags: Flags,
    workers: Option<Bound<'_, PyAny>>,
) -> PyResult<Vec<String>> {
    let workers = workers.map(DaskWorkers::new).transpose()?;
    let workers = workers.as_ref().map(|workers| workers as &dyn Workers);
    let sources: Vec<&Path> = sources.iter().map(PathBuf::as_path).collect();
    call(py, || {
        let options = flags.options()?;
        Ok(esker_copy::copy_all(&sources, &target, &options, workers, &|_| Ok(()))?.warnings)
    })
}

/// `line` is an `esker.dask._leases.Line`.
fn ask(line: Option<&Py<PyAny>>) -> impl Fn(&[u8]) -> Result<Option<u64>> + Sync {
    move |request| line.map_or(Ok(None), |line| attach(|py| line.call1(py, (request,))?.extract(py)))
}

#[pyfunction]
fn work<'py>(py: Python<'py>, order: &[u8], values: &[u8], line: Option<Py<PyAny>>) -> PyResult<Answer<'py>> {
    Ok(call(py, || esker_copy::work(order, values, &ask(line.as_ref())))?.into_pyarray(py))
}

#[pyfunction]
fn reaches(py: Python<'_>, probe: &[u8]) -> PyResult<bool> {
    call(py, || Ok(esker_copy::reaches(probe)))
}

/// `values` are native and C-contiguous, and have their corner at `start`.
#[pyfunction]
fn encode_block<'py>(
    recipe: &[u8],
    start: Vec<u64>,
    values: &Array<'py>,
    line: Option<Py<PyAny>>,
) -> PyResult<Answer<'py>> {
    let count = numpy::PyUntypedArrayMethods::shape(values).iter().map(|&len| len as u64).collect();
    let (py, block, bytes) = (values.py(), Region { start: start.into(), count }, ndarray::bytes(values)?);
    Ok(call(py, || esker_copy::encode_block(recipe, &block, bytes, &ask(line.as_ref())))?.into_pyarray(py))
}

#[pyclass(frozen, module = "esker._native.cluster")]
struct Lessor(Arc<esker_copy::Lessor>);

#[pymethods]
impl Lessor {
    /// For the file of `variable`, which is being written in `draft`.
    #[staticmethod]
    fn of(py: Python<'_>, draft: &Draft, variable: &NcVariable) -> PyResult<Option<Self>> {
        call(py, || {
            let draft = draft.draft.lock().unwrap_or_else(PoisonError::into_inner);
            let draft = draft.as_ref().ok_or_else(|| error!(Closed, "the draft is gone"))?;
            Ok(esker_copy::Lessor::new(draft, variable.variable().file())?.map(Self))
        })
    }

    #[getter]
    fn path(&self) -> &Path {
        self.0.path()
    }

    fn probe(&self) -> Vec<u8> {
        self.0.probe()
    }

    fn grant(&self, py: Python<'_>, request: &[u8]) -> PyResult<Option<u64>> {
        call(py, || Ok(self.0.grant(request)))
    }
}

#[pyclass(frozen, module = "esker._native.cluster")]
struct Receiver(esker_copy::Receiver);

#[pymethods]
impl Receiver {
    #[staticmethod]
    fn of(
        py: Python<'_>,
        variable: &NcVariable,
        shape: Vec<u64>,
        lessor: Option<&Lessor>,
    ) -> PyResult<Option<Self>> {
        let lessor = lessor.map(|lessor| lessor.0.clone());
        Ok(call(py, || esker_copy::Receiver::new(variable.variable(), &shape, lessor))?.map(Self))
    }

    #[getter]
    fn chunk(&self) -> Vec<u64> {
        self.0.chunk().to_vec()
    }

    #[getter]
    fn recipe(&self) -> &[u8] {
        self.0.recipe()
    }

    fn place(&self, answer: &Array<'_>) -> PyResult<()> {
        let bytes = ndarray::bytes(answer)?;
        call(answer.py(), || self.0.place(bytes))
    }
}

/// A file that takes the target's place whole, or vanishes.
#[pyclass(frozen, module = "esker._native.cluster")]
struct Draft {
    #[pyo3(get)]
    path: PathBuf,
    draft: Mutex<Option<esker_copy::Draft>>,
}

impl Draft {
    fn take(&self) -> Option<esker_copy::Draft> {
        self.draft.lock().unwrap_or_else(PoisonError::into_inner).take()
    }
}

#[pymethods]
impl Draft {
    #[new]
    fn new(py: Python<'_>, target: PathBuf) -> PyResult<Self> {
        let draft = call(py, || esker_copy::Draft::beside(&target))?;
        Ok(Self { path: draft.path().to_owned(), draft: Mutex::new(Some(draft)) })
    }

    #[staticmethod]
    fn check_unread(py: Python<'_>, target: PathBuf) -> PyResult<()> {
        call(py, || esker_copy::Draft::check_unread(&target))
    }

    /// Returns the warnings.
    fn publish(&self, py: Python<'_>, durable: bool) -> PyResult<Vec<String>> {
        call(py, || self.take().ok_or_else(|| error!(Closed, "the draft is gone"))?.publish(durable))
    }

    /// Removes the file, unless it was published.
    fn close(&self) {
        self.take();
    }
}

//! A dataset's chunks as the file has them.

use std::sync::Arc;

use esker_array::Dims;
use esker_error::{ErrorKind, Result, ensure, fail};
use esker_hdf5::{ChunkInfo, Dataset, Layout};
use pyo3::exceptions::{PyRuntimeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyTuple};

use super::handles::{Chunk, DatasetHandle, remembered};
use super::session::{Raises, raise};

const LISTING: Raises = &[(ErrorKind::WrongType, raise::<PyRuntimeError>)];

#[pyclass(frozen, module = "esker._native.hdf5")]
pub struct StoredChunks(pub Py<DatasetHandle>);

fn chunk_shape(dataset: &Dataset) -> Result<Dims> {
    match dataset.layout()? {
        Layout::Chunked(shape) => Ok(shape),
        _ => fail!(WrongType, "the dataset is not chunked"),
    }
}

/// The chunk that begins at `offset`.
fn chunk_at(dataset: &Dataset, offset: &[u64]) -> Result<Dims> {
    let shape = chunk_shape(dataset)?;
    ensure!(offset.len() == shape.len(), WrongType, "the offset must have {} coordinates", shape.len());
    ensure!(
        offset.iter().zip(&shape).all(|(at, len)| at % len == 0),
        Misuse,
        "no chunk begins at {offset:?}"
    );
    Ok(offset.iter().zip(&shape).map(|(at, len)| at / len).collect())
}

fn located(info: ChunkInfo, shape: &[u64]) -> Chunk {
    (info.chunk.iter().zip(shape).map(|(at, len)| at * len).collect(), info.skipped, info.offset, info.size)
}

type Shown<'py> = (Bound<'py, PyTuple>, u32, u64, u64);

fn shown<'py>(py: Python<'py>, (start, mask, offset, size): &Chunk) -> PyResult<Shown<'py>> {
    Ok((PyTuple::new(py, start)?, *mask, *offset, *size))
}

impl StoredChunks {
    fn listed(&self, py: Python<'_>) -> PyResult<Arc<[Chunk]>> {
        let DatasetHandle { dataset, session, known } = self.0.get();
        remembered(&known.chunks, session.run(py, &[], || dataset.revision())?, || {
            session.run(py, LISTING, || {
                let shape = chunk_shape(dataset)?;
                Ok(dataset.chunks()?.into_iter().map(|info| located(info, &shape)).collect())
            })
        })
    }
}

#[pymethods]
impl StoredChunks {
    fn all<'py>(&self, py: Python<'py>) -> PyResult<Vec<Shown<'py>>> {
        self.listed(py)?.iter().map(|chunk| shown(py, chunk)).collect()
    }

    fn count(&self, py: Python<'_>) -> PyResult<u64> {
        let DatasetHandle { dataset, session, .. } = self.0.get();
        session.run(py, LISTING, || chunk_shape(dataset).and_then(|_| dataset.chunk_count()))
    }

    fn nth<'py>(&self, py: Python<'py>, n: usize) -> PyResult<Shown<'py>> {
        let found = self.listed(py)?.get(n).cloned();
        shown(py, &found.ok_or_else(|| PyValueError::new_err("the chunk's number is out of range"))?)
    }

    /// The chunk that holds the element at `point`.
    fn holding<'py>(&self, py: Python<'py>, point: Vec<u64>) -> PyResult<Option<Shown<'py>>> {
        let DatasetHandle { dataset, session, .. } = self.0.get();
        let found = session.run(py, &[], || {
            let shape = chunk_shape(dataset)?;
            ensure!(point.len() == shape.len(), Misuse, "the offset must have {} coordinates", shape.len());
            let chunk: Dims = point.iter().zip(&shape).map(|(at, len)| at / len).collect();
            Ok(dataset.chunk_info(&chunk)?.map(|info| located(info, &shape)))
        })?;
        found.map(|chunk| shown(py, &chunk)).transpose()
    }

    fn read<'py>(&self, py: Python<'py>, offset: Vec<u64>) -> PyResult<(u32, Bound<'py, PyBytes>)> {
        let DatasetHandle { dataset, session, .. } = self.0.get();
        let stored = session.run(py, &[(ErrorKind::OutOfBounds, raise::<PyRuntimeError>)], || {
            dataset.read_chunk(&chunk_at(dataset, &offset)?)
        })?;
        let (bytes, mask) =
            stored.ok_or_else(|| PyRuntimeError::new_err("the chunk's storage is not allocated"))?;
        Ok((mask, PyBytes::new(py, &bytes)))
    }

    fn write(&self, py: Python<'_>, offset: Vec<u64>, stored: &[u8], mask: u32) -> PyResult<()> {
        let DatasetHandle { dataset, session, .. } = self.0.get();
        session.run(py, &[], || dataset.write_chunk(&chunk_at(dataset, &offset)?, stored, mask))
    }
}

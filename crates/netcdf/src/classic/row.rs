//! Short rows, for the C programs that move one value or a few in each call.
//!
//! Such a call would spend most of its time on handles and a selection, so this way needs neither. It declines
//! whatever is unusual or wrong, and leaves that to [`crate::Variable`].

use esker_error::{Error, ErrorKind, Result};
use esker_store::sync::{MappedRwLockReadGuard, MappedRwLockWriteGuard, RwLockReadGuard, RwLockWriteGuard};

use super::handle::Classic;
use super::header::{Variable, swap};
use super::state::State;
use crate::{File, Type};

/// Values that are neighbours along a variable's last axis, and in the file.
pub struct Row {
    pub(super) offset: u64,
    len: usize,
    record: Option<u64>,
}

impl State {
    /// The row that has `range`'s start and count on each axis, if that is one, and inside the fixed dimensions.
    #[inline(always)]
    pub fn row(&self, variable: &Variable, range: impl Fn(usize) -> Option<(u64, u64)>) -> Option<Row> {
        let mut row = Row { offset: variable.begin, len: variable.datatype.size(), record: None };
        let (shape, mut stride) = (&variable.shape[..], row.len as u64);
        for (axis, &len) in shape.iter().enumerate().rev() {
            let (start, count) = range(axis)?;
            if len == 0 && count == 1 {
                row.record = Some(start);
                row.offset = row.offset.saturating_add(start.saturating_mul(self.body.placement.record_size));
            } else if start < len
                && (count == 1 || (axis + 1 == shape.len() && (1..=len - start).contains(&count)))
            {
                row.offset += start * stride;
                row.len *= count as usize;
                stride *= len;
            } else {
                return None;
            }
        }
        Some(row)
    }
}

enum Lock<'a> {
    Shared(MappedRwLockReadGuard<'a, State>),
    Alone(MappedRwLockWriteGuard<'a, State>),
}

/// A variable of a classic file, which is locked until this is dropped.
pub struct Rows<'a> {
    file: &'a Classic,
    lock: Lock<'a>,
    id: usize,
}

impl File {
    /// The variable with this id, if the file is classic and all its variables have their places. A writer gets it
    /// only if no other thread is using the file.
    #[inline(always)]
    pub fn rows(&self, id: usize, writing: bool) -> Option<Rows<'_>> {
        let file = self.0.classic()?;
        let lock = match writing {
            false => Lock::Shared(RwLockReadGuard::try_map(file.state.read(), Option::as_ref).ok()?),
            true => Lock::Alone(RwLockWriteGuard::try_map(file.state.try_write()?, Option::as_mut).ok()?),
        };
        let rows = Rows { file, lock, id };
        let (placed, variables) = (rows.state().body.placement.count, rows.state().header.variables.len());
        let ready = id < variables && variables <= placed;
        (ready && (!writing || file.check_writable().is_ok())).then_some(rows)
    }
}

impl Rows<'_> {
    #[inline]
    fn state(&self) -> &State {
        match &self.lock {
            Lock::Shared(state) => state,
            Lock::Alone(state) => state,
        }
    }

    #[inline]
    fn variable(&self) -> &Variable {
        &self.state().header.variables[self.id]
    }

    #[inline]
    pub fn datatype(&self) -> &Type {
        &self.variable().datatype
    }

    #[inline]
    pub fn rank(&self) -> usize {
        self.variable().shape.len()
    }

    /// The `count` values from `start` on along the last axis, if the variable has them or a writer can add them.
    #[inline(always)]
    pub fn find(&self, start: &[usize], count: usize) -> Option<Row> {
        (start.len() == self.rank() && (count == 1 || !start.is_empty())).then_some(())?;
        let records = match &self.lock {
            Lock::Shared(state) => state.records,
            Lock::Alone(state) => state.most_records(),
        };
        let range = |axis| Some((start[axis] as u64, if axis + 1 == start.len() { count as u64 } else { 1 }));
        self.state()
            .row(self.variable(), range)
            .filter(|row| row.record.is_none_or(|record| record < records))
    }

    fn named(&self, error: Error) -> Error {
        error.in_object(&self.variable().name).in_file(&self.file.name)
    }

    /// Reads a row that [`Self::find`] gave, unless a writer has moved it.
    #[inline]
    pub fn read(&self, row: Row, out: &mut [u8]) -> Option<Result<()>> {
        assert_eq!(out.len(), row.len);
        match self.state().body.read_row(row.offset, out, self.datatype().size()) {
            Ok(()) => {
                swap(out, self.datatype().size());
                Some(Ok(()))
            }
            Err(error) => (error.kind() != ErrorKind::Expired).then(|| Err(self.named(error))),
        }
    }

    /// Writes a row that [`Self::find`] gave, and spoils `values`.
    #[inline]
    pub fn write(&mut self, row: Row, values: &mut [u8]) -> Result<()> {
        assert_eq!(values.len(), row.len);
        swap(values, self.datatype().size());
        let Lock::Alone(state) = &mut self.lock else { panic!("the rows were taken for reading") };
        let records = row.record.map_or(0, |record| record + 1);
        let written = state.grow(records).and_then(|()| state.body.write(row.offset, values));
        self.file.watch(written).map_err(|error| self.named(error))
    }
}

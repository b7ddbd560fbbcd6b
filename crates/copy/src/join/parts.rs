//! Reading a variable from files that are opened only while they are needed.

use std::collections::VecDeque;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use bstr::BString;
use esker_array::convert::swap_bytes;
use esker_array::{Dims, Elements, Selection, zeroed};
use esker_error::{Result, ensure, error};
use esker_netcdf::{Access, File, Variable};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::times::Conversion;
use crate::Options;
use crate::names::variable_at;
use crate::plan::Region;
use crate::run::Source;
use crate::variable::{Form, Reader};

const MOST_OPEN: usize = 8;

/// One file, in terms that hold in any process.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Part {
    path: Vec<u8>,
    version: String,
    /// Which of the joined records it has.
    pub records: Range<u64>,
    /// For the variables whose times are not copied as they are, by path.
    pub conversions: Vec<(Vec<u8>, Conversion)>,
}

impl Part {
    pub fn new(path: &Path, file: &File, records: Range<u64>) -> Result<Self> {
        let path = if esker_store::is_url(path) { path.to_owned() } else { std::path::absolute(path)? };
        Ok(Self {
            path: path.as_os_str().as_encoded_bytes().to_vec(),
            version: file.store()?.version()?,
            records,
            conversions: Vec::new(),
        })
    }
}

pub struct Parts {
    parts: Vec<Part>,
    options: esker_netcdf::Options,
    /// The latest, by number.
    open: Mutex<VecDeque<(usize, File)>>,
}

impl Parts {
    /// `memory` is the whole copy's.
    pub fn new(parts: Vec<Part>, memory: u64) -> Self {
        let memory = memory / parts.len().clamp(1, MOST_OPEN) as u64;
        Self { parts, options: Options { memory, ..Options::default() }.for_files(), open: Mutex::default() }
    }

    pub fn records(&self) -> u64 {
        self.parts.last().map_or(0, |part| part.records.end)
    }

    /// The parts that have some of `records`, each with its number.
    pub fn under(&self, records: Range<u64>) -> impl Iterator<Item = (usize, &Part)> {
        let first = self.parts.partition_point(|part| part.records.end <= records.start);
        let parts = (first..).zip(&self.parts[first..]);
        parts
            .take_while(move |(_, part)| part.records.start < records.end)
            .filter(|it| !it.1.records.is_empty())
    }

    fn file(&self, number: usize) -> Result<File> {
        if let Some((_, file)) = self.open.lock().iter().find(|open| open.0 == number) {
            return Ok(file.clone());
        }
        let Part { path, version, .. } = &self.parts[number];
        let file = File::open_with(esker_store::platform::os_str(path), Access::Read, &self.options)?;
        if file.store()?.version()? != *version {
            return Err(error!(Io, "the file has changed since the copy began").in_file(file.name()));
        }
        let mut open = self.open.lock();
        open.push_front((number, file.clone()));
        open.truncate(MOST_OPEN);
        Ok(file)
    }
}

/// One variable of all the parts.
pub struct Joined {
    pub parts: Arc<Parts>,
    pub path: BString,
    /// `None` if there is one part, which has it all.
    pub axis: Option<usize>,
    pub shape: Dims,
    pub form: Form,
}

impl Joined {
    fn variable(&self, number: usize) -> Result<Variable> {
        let file = self.parts.file(number)?;
        let variable = variable_at(&file.root(), &self.path)?;
        variable.ok_or_else(|| error!(NotFound, "it has no {}", self.path).in_file(file.name()))
    }

    fn reader(&self, number: usize) -> Result<Reader> {
        Reader::new(&self.variable(number)?, &self.form)
    }

    fn read_part(&self, number: usize, selection: &Selection, out: &mut [u8]) -> Result<()> {
        let conversions = &self.parts.parts[number].conversions;
        let Some((_, conversion)) = conversions.iter().find(|(path, _)| *path == self.path) else {
            return self.reader(number)?.read(selection, out);
        };
        conversion.read(&self.variable(number)?, selection, out)?;
        self.form.swap.into_iter().for_each(|size| swap_bytes(out, size));
        Ok(())
    }

    /// For each part that `region` touches: its number, the overlap, and the overlap as the part sees it.
    fn cut(&self, region: &Region) -> Vec<(usize, Region, Region)> {
        let Some(axis) = self.axis else { return vec![(0, region.clone(), region.clone())] };
        let overlap = |(number, part): (usize, &Part)| {
            let mut outer = region.clone();
            outer.start[axis] = region.start[axis].max(part.records.start);
            outer.count[axis] = region.end(axis).min(part.records.end) - outer.start[axis];
            let mut inner = outer.clone();
            inner.start[axis] -= part.records.start;
            (number, outer, inner)
        };
        self.parts.under(region.start[axis]..region.end(axis)).map(overlap).collect()
    }
}

impl Source for Joined {
    fn read(&self, selection: &Selection, out: &mut [u8]) -> Result<()> {
        let region = Region::of(selection);
        let size = out.len() / region.elements() as usize;
        let axis = self.axis.unwrap_or(0);
        let rows = region.count[..axis].iter().product::<u64>() as usize;
        let (row_len, mut done) = (out.len() / rows, 0);
        for (number, _, inner) in self.cut(&region) {
            let len = inner.elements() as usize * size / rows;
            if rows == 1 || len == row_len {
                self.read_part(number, &inner.selection(), &mut out[done..][..len * rows])?;
            } else {
                let mut values = zeroed(len * rows)?;
                self.read_part(number, &inner.selection(), &mut values)?;
                for (row, part) in out.chunks_exact_mut(row_len).zip(values.chunks_exact(len)) {
                    row[done..][..len].copy_from_slice(part);
                }
            }
            done += len;
        }
        Ok(())
    }

    fn pieces(&self, block: &Region) -> Vec<Region> {
        self.cut(block).into_iter().map(|(_, outer, _)| outer).collect()
    }

    fn read_elements(&self, selection: &Selection) -> Result<Elements> {
        let cuts = self.cut(&Region::of(selection));
        ensure!(cuts.len() == 1, Misuse, "values of variable length are read from one file at a time");
        self.reader(cuts[0].0)?.read_elements(&cuts[0].2.selection())
    }

    fn read_chunk(&self, place: &[u64]) -> Result<Option<(Vec<u8>, u32)>> {
        let Some(chunk) = &self.form.chunk else { return Ok(None) };
        let region = crate::plan::Grid::new(&self.shape, chunk).region(place);
        match &self.cut(&region)[..] {
            [(number, _, inner)]
                if inner.start.iter().zip(chunk).all(|(start, extent)| start % extent == 0) =>
            {
                let place: Dims =
                    inner.start.iter().zip(chunk).map(|(start, extent)| start / extent).collect();
                self.reader(*number)?.read_chunk(&place)
            }
            _ => Ok(None),
        }
    }
}

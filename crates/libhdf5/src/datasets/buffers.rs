//! The selected elements of a buffer in a program's memory.

use std::ops::Range;

use esker_array::{Axis, Dims, Plan, Region, Selection, Span, byte_len, repeat_into, zeroed};

use super::runs::Runs;
use super::space::{Selected, with};
use crate::c::*;
use crate::types::{Type, fill_to_memory, fill_to_stored};

/// Where elements lie in a buffer.
pub enum Places {
    /// These bytes.
    Run(Range<usize>),
    Grid {
        plan: Plan,
        len: usize,
    },
    Scattered {
        region: Region,
        shape: Dims,
        size: usize,
        len: usize,
    },
}

/// The elements of a limited hyperslab.
pub fn grid(spans: &[Span]) -> Selection {
    let axis = |span: &Span| match span.is_dense() {
        true => Axis::range(span.start, span.count * span.block),
        false => Axis::blocks(span.start, span.stride, span.block, span.count * span.block),
    };
    spans.iter().map(axis).collect()
}

/// The place of a hyperslab's first element, if all are neighbours in an array of `shape`.
fn run_start(spans: &[Span], shape: &[u64]) -> Option<u64> {
    let (mut start, mut has_begun) = (0, false);
    for (span, &extent) in spans.iter().zip(shape) {
        let len = span.count * span.block;
        if !span.is_dense() || has_begun && len != extent {
            return None;
        }
        (start, has_begun) = (start * extent + span.start, has_begun || len > 1);
    }
    Some(start)
}

impl Places {
    /// For a checked region of `count` elements of `size` bytes.
    pub fn new(region: Region, shape: &[u64], count: u64, size: usize) -> Result<Self> {
        let len = byte_len(&[count], size)?;
        if count == 0 || region == Region::All {
            return Ok(Self::Run(0..len));
        }
        byte_len(shape, size)?;
        let Region::Hyperslab(spans) = &region else {
            return Ok(Self::Scattered { region, shape: shape.into(), size, len });
        };
        Ok(match run_start(spans, shape).map(|start| start as usize * size) {
            Some(start) => Self::Run(start..start + len),
            None => Self::Grid { plan: Plan::new(&grid(spans), shape, size), len },
        })
    }

    pub fn of(selected: &Selected, size: usize) -> Result<Self> {
        if selected.region == Region::All {
            return Ok(Self::Run(0..byte_len(&[selected.extent.element_count()], size)?));
        }
        Self::new(selected.checked()?, &selected.extent.shape, selected.count()?, size)
    }

    /// The bytes of the elements when they are packed.
    pub fn len(&self) -> usize {
        match self {
            Self::Run(run) => run.len(),
            Self::Grid { len, .. } | Self::Scattered { len, .. } => *len,
        }
    }

    /// Calls `visit` with each run's bytes in the buffer, and among the packed elements.
    fn for_each_run(&self, mut visit: impl FnMut(Range<u64>, Range<usize>) -> Result) -> Result {
        let mut done = 0;
        match self {
            Self::Scattered { region, shape, size, .. } => {
                Runs::new(region.clone(), shape)?.try_for_each(|(start, count)| {
                    let (start, len) = (start * *size as u64, count as usize * size);
                    done += len;
                    visit(start..start + len as u64, done - len..done)
                })
            }
            Self::Run(run) => visit(run.start as u64..run.end as u64, 0..run.len()),
            Self::Grid { .. } => unreachable!("a grid moves as a tile"),
        }
    }

    /// # Safety
    /// `buffer` is good for the elements.
    pub unsafe fn gather(&self, buffer: In<u8>) -> Result<Vec<u8>> {
        let mut packed = zeroed(self.len())?;
        // SAFETY: by this function's contract.
        let part = |span: Range<u64>| unsafe {
            buffer.offset(span.start as isize).slice((span.end - span.start) as usize)
        };
        match self {
            Self::Grid { plan, .. } => plan
                .sinks(&mut packed)
                .try_for_each(|mut sink| part(sink.tile().span()).map(|span| sink.gather(span))),
            _ => self.for_each_run(|span, place| part(span).map(|run| packed[place].copy_from_slice(run))),
        }?;
        Ok(packed)
    }

    /// # Safety
    /// `buffer` is good for the elements.
    pub unsafe fn scatter(&self, packed: &[u8], buffer: Out<u8>) -> Result {
        // SAFETY: by this function's contract.
        let part = |span: Range<u64>| unsafe {
            buffer.offset(span.start as isize).slice((span.end - span.start) as usize)
        };
        match self {
            Self::Grid { plan, .. } => {
                plan.tiles().try_for_each(|tile| part(tile.span()).map(|span| tile.scatter(packed, span)))
            }
            _ => self.for_each_run(|span, place| part(span).map(|run| run.copy_from_slice(&packed[place]))),
        }
    }
}

/// The runs of a space's selection, and the size of an element, once `buffer` is known to be one.
fn runs_in(buffer: In<u8>, datatype: hid_t, space: hid_t) -> Result<(Runs, usize)> {
    ensure!(!buffer.is_null(), ARGS, BADVALUE, "invalid buffer");
    let size = ids::get::<Type>(datatype)?.size();
    with(space, |selected| {
        selected.require_extent()?;
        byte_len(&selected.extent.shape, size)?;
        Ok((Runs::of(selected)?, size))
    })
}

type Operator = unsafe extern "C" fn(Out<u8>, hid_t, c_uint, *const hsize_t, Address) -> herr_t;
type Source = unsafe extern "C" fn(*mut In<u8>, *mut usize, Address) -> herr_t;
type Sink = unsafe extern "C" fn(Out<u8>, usize, Address) -> herr_t;

calls! {
    fn H5Dfill(value: In<u8>, value_type: hid_t, buffer: Out<u8>, datatype: hid_t, space: hid_t) {
        let (runs, size) = runs_in(buffer.as_in(), datatype, space)?;
        let (from, to) = (ids::get::<Type>(value_type)?, ids::get::<Type>(datatype)?);
        let (stored, mut element) = (from.stored()?, vec![0; size]);
        let value = value.optional(from.size()).map(|value| fill_to_stored(&from, value, &stored)).transpose()?;
        // Each element gets strings and lists of its own.
        let own = value.as_ref().filter(|_| stored.has_slots());
        if let (Some(value), None) = (&value, own) {
            fill_to_memory(&stored, value, &to, &mut element)?;
        }
        for (start, count) in runs {
            let run = buffer.offset(start as isize * size as isize).slice(count as usize * size)?;
            repeat_into(run, &element);
            if let Some(value) = own {
                run.chunks_mut(size).try_for_each(|element| fill_to_memory(&stored, value, &to, element))?;
            }
        }
        Ok(())
    }

    fn H5Diterate(buffer: Out<u8>, datatype: hid_t, space: hid_t, operator: Option<Operator>, data: Address) -> herr_t {
        let operator = operator.ok_or_else(|| failure!(ARGS, BADVALUE, "invalid operator"))?;
        let ((mut runs, size), mut point) = (runs_in(buffer.as_in(), datatype, space)?, Vec::new());
        while runs.next_in_row(1, &mut point).is_some() {
            let element = buffer.offset(runs.place(&point) as isize * size as isize);
            let answer = operator(element, datatype, point.len() as c_uint, point.as_ptr(), data);
            if answer != 0 {
                return Ok(answer);
            }
        }
        Ok(0)
    }

    fn H5Dscatter(source: Option<Source>, data: Address, datatype: hid_t, space: hid_t, buffer: Out<u8>) {
        let source = source.ok_or_else(|| failure!(ARGS, BADVALUE, "invalid callback function pointer"))?;
        let (mut runs, size) = runs_in(buffer.as_in(), datatype, space)?;
        while !runs.ordinals.is_empty() {
            let (mut given, mut len) = (In::NULL, 0);
            ensure!(source(&mut given, &mut len, data) >= 0, DATASET, CALLBACK, "callback operator returned failure");
            let fits = len > 0 && len % size == 0 && (len / size) as u64 <= runs.ordinals.end - runs.ordinals.start;
            ensure!(fits, ARGS, BADVALUE, "the callback did not give a whole number of the elements that are left");
            let mut rest = given.slice(len)?;
            while let Some((start, count)) = runs.next_up_to((rest.len() / size) as u64) {
                let run;
                (run, rest) = rest.split_at(count as usize * size);
                buffer.offset(start as isize * size as isize).slice(run.len())?.copy_from_slice(run);
            }
        }
        Ok(())
    }

    fn H5Dgather(
        space: hid_t, buffer: In<u8>, datatype: hid_t, room: usize, out: Out<u8>, sink: Option<Sink>, data: Address,
    ) {
        let (mut runs, size) = runs_in(buffer, datatype, space)?;
        ensure!(room >= size && !out.is_null(), ARGS, BADVALUE, "destination buffer is not large enough to hold one element");
        let fits = sink.is_some() || runs.ordinals.end <= (room / size) as u64;
        ensure!(fits, ARGS, BADVALUE, "no callback supplied and destination buffer too small");
        while !runs.ordinals.is_empty() {
            let mut done = 0;
            while let Some((start, count)) = runs.next_up_to(((room - done) / size) as u64) {
                let run = buffer.offset(start as isize * size as isize).slice(count as usize * size)?;
                out.offset(done as isize).slice(run.len())?.copy_from_slice(run);
                done += run.len();
            }
            ensure!(sink.is_none_or(|sink| sink(out, done, data) >= 0), DATASET, CALLBACK, "callback operator returned failure");
        }
        Ok(())
    }
}

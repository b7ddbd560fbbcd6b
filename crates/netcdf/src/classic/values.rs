//! Reading and writing a classic variable's selections.

use esker_array::flat::Slabs;
use esker_array::{Axis, Dims, Selection, strides};
use esker_error::Result;
use esker_store::sync::{RwLock, RwLockWriteGuard};
use esker_store::{GAP, Held, WINDOW, read_slabs};

use super::header::{Variable, swap};
use super::pages::SMALL;
use super::ranges::PIECE;
use super::state::State;
use crate::status::require;
use crate::{Kind, bounds};

/// A record variable with no more bytes than this in a record is taken for a coordinate, such as the time.
const COORDINATE: u64 = 64;
/// So many records are fetched one by one in any case.
const FEW_RECORDS: u64 = 6;
/// The most to fetch needlessly in place of one request, and in place of any number.
const WORTH_A_REQUEST: u64 = 1 << 20;
const WORTH_ANY: u64 = 16 << 20;

impl State {
    pub fn shape(&self, variable: &Variable) -> Dims {
        variable.shape.iter().map(|&len| if len == 0 { self.records } else { len }).collect()
    }

    /// The most records that the format can count.
    pub fn most_records(&self) -> u64 {
        if self.header.kind == Kind::Data64 { bounds::LONGEST } else { u64::from(u32::MAX) - 1 }
    }

    /// The variable's shape with that many.
    pub fn limits(&self, variable: &Variable) -> Dims {
        variable.shape.iter().map(|&len| if len == 0 { self.most_records() } else { len }).collect()
    }

    fn strides(&self, variable: &Variable) -> Dims {
        let mut strides = strides(&variable.shape, variable.datatype.size());
        if variable.is_record() {
            strides[0] = self.body.placement.record_size;
        }
        strides
    }

    /// Checks that a read-only file has the last selected value, before its header's claims size a buffer.
    pub fn check_stored(&self, variable: &Variable, selection: &Selection) -> Result<()> {
        let axes = selection.0.iter().zip(self.strides(variable));
        let last: u64 = axes.map(|(axis, stride)| axis.bounds().map_or(0, |(_, last)| last * stride)).sum();
        let end = variable.begin + last + variable.datatype.size() as u64;
        require!(
            end <= self.body.store.size()?,
            Damaged,
            ETRUNC,
            "the file is truncated: it ends before byte {end}"
        );
        Ok(())
    }

    /// Whether it pays to swap the bytes of whole slabs, while they are in the processor's cache. Then every
    /// element in a slab must lie a whole number of elements from its start.
    fn swaps_slabs(&self, variable: &Variable, selection: &Selection, len: usize) -> bool {
        let size = variable.datatype.size() as u64;
        let spans_records = variable.is_record() && selection.0[0].count() > 1;
        len > PIECE
            && (!spans_records || self.body.placement.record_size.is_multiple_of(size))
            && matches!(selection.0.last(), Some(Axis::Slice { step: 1, count: 8.., .. }))
    }

    /// Where a selection lies if it is a short row, which needs no plan.
    fn short_row(&self, variable: &Variable, selection: &Selection, len: usize) -> Option<u64> {
        let range = |axis: usize| match selection.0[axis] {
            Axis::Slice { start, step, count } if step == 1 || count == 1 => Some((start, count)),
            _ => None,
        };
        self.row(variable, range).filter(|_| len <= SMALL).map(|row| row.offset)
    }

    /// The variable is placed, and the selection is checked and not empty.
    pub fn read(&self, variable: &Variable, selection: &Selection, out: &mut [u8]) -> Result<()> {
        let size = variable.datatype.size();
        if let Some(offset) = self.short_row(variable, selection, out.len()) {
            return self.body.read_row(offset, out, size).map(|()| swap(out, size));
        }
        self.body.read_together(out, |out| self.read_slabs(variable, selection, out))
    }

    /// Spares a remote coordinate a request for each record. Unless the server sends many ranges at once, that means
    /// fetching the records whole, which is done only if they are small.
    fn hold_coordinate(&self, variable: &Variable, selection: &Selection) -> Result<Held> {
        let store = &*self.body.store;
        if !store.is_remote() || !variable.is_record() {
            return Ok(None);
        }
        let len = variable.shape[1..].iter().product::<u64>() * variable.datatype.size() as u64;
        let (count, stride) = (selection.0[0].count(), self.body.placement.record_size);
        let Some((first, last)) = selection.0[0].bounds() else { return Ok(None) };
        let span = variable.begin + first * stride..variable.begin + last * stride + len;
        // The store itself joins records that are shorter than its gap.
        let is_scattered =
            len <= COORDINATE && count > FEW_RECORDS && (span.end - span.start) / count > GAP / 2;
        let is_small =
            span.end - span.start <= count.saturating_mul(WORTH_A_REQUEST).clamp(WORTH_ANY, WINDOW);
        if is_scattered && !store.gathers()? && is_small { store.hold(&[span]) } else { Ok(None) }
    }

    fn read_slabs(&self, variable: &Variable, selection: &Selection, out: &mut [u8]) -> Result<()> {
        let _held = self.hold_coordinate(variable, selection)?;
        let size = variable.datatype.size();
        let (store, slabs) = (&*self.body.store, Slabs::new(selection, &self.strides(variable), size));
        if self.swaps_slabs(variable, selection, out.len()) {
            return read_slabs(store, variable.begin, &slabs, out, |offset, slab| {
                slab.chunks_mut(PIECE)
                    .zip((variable.begin + offset..).step_by(PIECE))
                    .try_for_each(|(piece, at)| self.body.read(at, piece).map(|()| swap(piece, size)))
            });
        }
        read_slabs(store, variable.begin, &slabs, out, |offset, slab| {
            self.body.read(variable.begin + offset, slab)
        })?;
        swap(out, size);
        Ok(())
    }

    /// As for [`Self::read`]. A slab with gaps in it is written back whole, so it holds `gaps` alone.
    pub fn write(
        &self,
        variable: &Variable,
        selection: &Selection,
        values: &[u8],
        gaps: &RwLock<()>,
    ) -> Result<()> {
        let size = variable.datatype.size();
        let mut swapped = smallvec::SmallVec::<[u8; 64]>::new();
        let (values, unit) = if size == 1 || self.swaps_slabs(variable, selection, values.len()) {
            (values, size)
        } else {
            swapped.extend_from_slice(values);
            swap(&mut swapped, size);
            (&swapped[..], 1)
        };
        if let Some(offset) = self.short_row(variable, selection, values.len()) {
            let _shared = gaps.read();
            return self.body.write(offset, values);
        }
        let mut held: (Option<RwLockWriteGuard<'_, ()>>, Vec<u8>) = (None, Vec::new());
        Slabs::new(selection, &self.strides(variable), size).write(
            values,
            &mut held,
            |(alone, _), offset, slab| {
                *alone = Some(gaps.write());
                self.body.read(variable.begin + offset, slab).map(|()| swap(slab, unit))
            },
            |(alone, scratch), offset, slab| {
                let alone = alone.take();
                let _shared = alone.is_none().then(|| gaps.read());
                if unit == 1 {
                    return self.body.write(variable.begin + offset, slab);
                }
                slab.chunks(PIECE).zip((variable.begin + offset..).step_by(PIECE)).try_for_each(
                    |(piece, at)| {
                        scratch.clear();
                        scratch.extend_from_slice(piece);
                        swap(scratch, unit);
                        self.body.write(at, scratch)
                    },
                )
            },
        )
    }
}

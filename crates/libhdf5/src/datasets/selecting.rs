//! Making selections, combining them, and asking what they hold.

use std::ops::Range;

use esker_array::footprint::Footprint;
use esker_array::{Dims, Region, SetOperator, Span};
use esker_hdf5::UNLIMITED;

use super::runs::Runs;
use super::space::{Selected, Space, shift, unite, with};
use crate::c::*;

pub const SET: c_int = 0;
const OR: c_int = 1;
const AND: c_int = 2;
const XOR: c_int = 3;
const NOT_SECOND: c_int = 4;
const NOT_FIRST: c_int = 5;
const APPEND: c_int = 6;
const PREPEND: c_int = 7;

/// # Safety
/// The start, stride, count and block are each good for `rank` values.
pub unsafe fn hyperslab(rank: usize, parts: [In<hsize_t>; 4]) -> Result<Region> {
    ensure!(rank > 0, ARGS, BADTYPE, "hyperslab doesn't support H5S_SCALAR or H5S_NULL space");
    // SAFETY: by this function's contract.
    let [Some(start), stride, Some(count), block] = parts.map(|part| unsafe { part.optional(rank) }) else {
        return fail!(ARGS, BADVALUE, "hyperslab not specified");
    };
    ensure!(stride.is_none_or(|stride| !stride.contains(&0)), ARGS, BADVALUE, "invalid stride==0 value");
    let or_one = |values: Option<&[u64]>, axis: usize| values.map_or(1, |values| values[axis]);
    let region = Region::hyperslab((0..rank).map(|axis| Span {
        start: start[axis],
        stride: or_one(stride, axis),
        count: count[axis],
        block: or_one(block, axis),
    }));
    ensure!(region.fault().is_none(), ARGS, BADVALUE, "hyperslab blocks overlap, or reach too far");
    Ok(region)
}

/// What `operator` makes of two regions of an array of `shape`.
pub fn combine(first: &Region, operator: c_int, second: Region, shape: &[u64]) -> Result<Region> {
    let (operator, [one, other]) = match (operator, first) {
        (SET, _) => return Ok(second),
        (OR..=NOT_FIRST, Region::Points { .. }) => {
            return fail!(ARGS, UNSUPPORTED, "invalid selection operation");
        }
        (OR | XOR | NOT_FIRST, Region::None) | (AND, Region::All) => return Ok(second),
        (AND | NOT_SECOND, Region::None) | (NOT_FIRST, Region::All) => return Ok(Region::None),
        (OR, Region::All) => return Ok(Region::All),
        (OR | XOR | NOT_SECOND, _) if second == Region::None => return Ok(first.clone()),
        (AND | NOT_FIRST, _) if second == Region::None => return Ok(Region::None),
        (OR, _) => (SetOperator::Union, [first, &second]),
        (AND, _) => (SetOperator::Intersection, [first, &second]),
        (XOR, _) => (SetOperator::SymmetricDifference, [first, &second]),
        (NOT_SECOND, _) => (SetOperator::Difference, [first, &second]),
        (NOT_FIRST, _) => (SetOperator::Difference, [&second, first]),
        _ => return fail!(ARGS, UNSUPPORTED, "invalid selection operation"),
    };
    let limit = match (operator, one.unlimited_axis(), other.unlimited_axis()) {
        (_, None, None) => return Ok(one.combine(operator, other, shape)?),
        (SetOperator::Intersection | SetOperator::Difference, None, _) => one,
        (SetOperator::Intersection, _, None) => other,
        _ => return fail!(DATASPACE, UNSUPPORTED, "unsupported operation with unlimited selection"),
    };
    let shape: Dims = limit.bounds(shape)?.unwrap_or_default().iter().map(|&(_, last)| last + 1).collect();
    Ok(one.combine(operator, other, &shape)?)
}

impl Selected {
    fn apply(&mut self, operator: c_int, region: Region) -> Result {
        self.region = combine(&self.region, operator, region, &self.extent.shape)?;
        Ok(())
    }

    fn apply_other(&mut self, operator: c_int, other: Self) -> Result {
        ensure!((OR..=NOT_FIRST).contains(&operator), ARGS, UNSUPPORTED, "invalid selection operation");
        ensure!(
            self.extent.shape.len() == other.extent.shape.len(),
            ARGS,
            BADVALUE,
            "dataspaces not same rank"
        );
        self.require_hyperslabs().and(other.require_hyperslabs())?;
        self.apply(operator, other.region)
    }

    fn require_hyperslabs(&self) -> Result {
        let is_hyperslab = matches!(self.region, Region::Hyperslab(_) | Region::Blocks { .. });
        ensure!(is_hyperslab, ARGS, BADTYPE, "not a hyperslab selection");
        Ok(())
    }

    fn points(&self) -> Result<(usize, &[u64])> {
        let Region::Points { rank, coordinates } = &self.region else {
            return fail!(ARGS, BADTYPE, "not a point selection");
        };
        Ok((*rank, coordinates))
    }

    fn block_count(&self) -> Result<u64> {
        self.require_hyperslabs()?;
        let is_limited = self.region.unlimited_axis().is_none();
        ensure!(is_limited, DATASPACE, UNSUPPORTED, "cannot get number of blocks for unlimited selection");
        Ok(match &self.region {
            Region::Blocks { rank, corners } => (corners.len() / (2 * rank)) as u64,
            region => spans(region).iter().fold(1, |count, span| span.count.saturating_mul(count)),
        })
    }

    /// The first and the last index along each axis.
    pub fn bounds(&self) -> Result<Option<Vec<(u64, u64)>>> {
        Ok(match self.moved()? {
            Region::Hyperslab(spans) => Some(
                spans.iter().map(|span| (span.start, span.end().map_or(UNLIMITED, |end| end - 1))).collect(),
            ),
            Region::All => Some(self.extent.shape.iter().map(|len| (0, len.wrapping_sub(1))).collect()),
            other => other.bounds(&self.extent.shape)?,
        })
    }

    /// The selection as seen from its first corner, in at least `rank` axes, and in the order of its elements.
    fn outline(&self, rank: usize) -> Result<Region> {
        let (own, shape) = (self.extent.shape.len(), &self.extent.shape);
        let corner: Vec<_> = self.region.bounds(shape)?.unwrap_or_default();
        let mut region = if self.region == Region::All {
            Region::block(&vec![0; own], shape)
        } else {
            self.region.clone()
        };
        shift(
            &mut region,
            &corner.iter().map(|&(first, _)| (first as hssize_t).wrapping_neg()).collect::<Vec<_>>(),
        )?;
        let widen = |all: &[u64]| -> Vec<u64> {
            all.chunks(own)
                .flat_map(|point| std::iter::repeat_n(0, rank - own).chain(point.iter().copied()))
                .collect()
        };
        let region = match region {
            Region::Points { coordinates, .. } => {
                let coordinates = widen(&coordinates);
                if !coordinates.chunks(rank).is_sorted_by(|one, next| one < next) {
                    return Ok(Region::Points { rank, coordinates });
                }
                Region::Points { rank, coordinates }
            }
            Region::Blocks { corners, .. } => Region::Blocks { rank, corners: widen(&corners) },
            other => {
                let leading = std::iter::repeat_n(Span::range(0, 1), rank - own);
                Region::hyperslab(leading.chain(spans(&other).iter().copied()))
            }
        };
        Ok(region.combine(SetOperator::Union, &Region::None, &Dims::from_elem(0, rank))?)
    }
}

fn spans(region: &Region) -> &[Span] {
    if let Region::Hyperslab(spans) = region { spans } else { &[] }
}

/// The numbers, among the elements of `source`, of those that `filter` has too.
fn shared_ordinals(source: &Selected, filter: &Region) -> Result<Vec<Range<u64>>> {
    let shape = &source.extent.shape;
    let filter = Footprint::new(&filter.combine(SetOperator::Union, &Region::None, shape)?, shape)?;
    let (mut runs, mut point) = (Runs::unchecked(source.region.clone(), source)?, Vec::new());
    let (mut ordinals, mut done) = (Vec::new(), 0);
    while let Some(len) = runs.next_in_row(u64::MAX, &mut point) {
        let (&start, row) = point.split_last().unwrap_or((&0, &[]));
        let mut next = start;
        while let Some((first, _, count)) = filter.seek(row, next).filter(|found| found.0 < start + len) {
            next = (first + count).min(start + len);
            ordinals.push(done + first - start..done + next - start);
            if next == start + len {
                break;
            }
        }
        done += len;
    }
    Ok(ordinals)
}

/// The elements of `target` that have these numbers.
fn pick(target: &Selected, ordinals: Vec<Range<u64>>) -> Result<Region> {
    let (mut runs, mut point) = (Runs::unchecked(target.region.clone(), target)?, Vec::new());
    let (mut parts, mut coordinates, rank) = (Vec::new(), Vec::new(), target.extent.shape.len());
    for range in ordinals {
        runs.ordinals = range;
        while let Some(len) = runs.next_in_row(u64::MAX, &mut point) {
            let lens: Dims = (1..=rank).map(|axis| if axis == rank { len } else { 1 }).collect();
            match target.region {
                Region::Points { .. } => coordinates.extend(&point),
                _ => parts.push(Region::block(&point, &lens)),
            }
        }
    }
    if coordinates.is_empty() {
        unite(&parts, &target.extent.shape)
    } else {
        Ok(Region::Points { rank, coordinates })
    }
}

fn select(id: hid_t, region: Region) -> Result {
    with(id, |selected| selected.apply(SET, region))
}

calls! {
    fn H5Sselect_all(id: hid_t) {
        select(id, Region::All)
    }

    fn H5Sselect_none(id: hid_t) {
        select(id, Region::None)
    }

    fn H5Sselect_hyperslab(
        id: hid_t, operator: c_int, start: In<hsize_t>, stride: In<hsize_t>, count: In<hsize_t>, block: In<hsize_t>,
    ) {
        let (space, parts) = (ids::get::<Space>(id)?, [start, stride, count, block]);
        if operator == OR && space.add(hyperslab(space.rank(), parts)?).is_none() {
            return Ok(());
        }
        let mut selected = space.lock()?;
        let region = hyperslab(selected.extent.shape.len(), parts)?;
        selected.apply(operator, region)
    }

    fn H5Scombine_hyperslab(
        id: hid_t, operator: c_int, start: In<hsize_t>, stride: In<hsize_t>, count: In<hsize_t>, block: In<hsize_t>,
    ) -> hid_t {
        let mut selected = Selected::of(id)?;
        selected.apply(operator, hyperslab(selected.extent.shape.len(), [start, stride, count, block])?)?;
        selected.register()
    }

    fn H5Scombine_select(one: hid_t, operator: c_int, other: hid_t) -> hid_t {
        let mut selected = Selected::of(one)?;
        selected.apply_other(operator, Selected::of(other)?)?;
        selected.register()
    }

    fn H5Smodify_select(id: hid_t, operator: c_int, other: hid_t) {
        let other = Selected::of(other)?;
        with(id, |selected| selected.apply_other(operator, other))
    }

    fn H5Sselect_elements(id: hid_t, operator: c_int, count: usize, points: In<hsize_t>) {
        with(id, |selected| {
            let rank = selected.extent.shape.len();
            ensure!(rank > 0, ARGS, BADTYPE, "point doesn't support H5S_SCALAR or H5S_NULL space");
            ensure!(count > 0 && !points.is_null(), ARGS, BADVALUE, "elements not specified");
            let points = points.slice(count.saturating_mul(rank))?;
            match (operator, &mut selected.region) {
                (APPEND, Region::Points { coordinates, .. }) => coordinates.extend(points),
                (PREPEND, Region::Points { coordinates, .. }) => drop(coordinates.splice(..0, points.iter().copied())),
                (SET | APPEND | PREPEND, region) => *region = Region::Points { rank, coordinates: points.to_vec() },
                _ => return fail!(ARGS, UNSUPPORTED, "unsupported operation attempted"),
            }
            Ok(())
        })
    }

    fn H5Sselect_copy(to: hid_t, from: hid_t) {
        let from = Selected::of(from)?;
        with(to, |selected| {
            let fits = from.region.rank().is_none_or(|rank| rank == selected.extent.shape.len());
            ensure!(fits, ARGS, BADVALUE, "dataspaces not same rank");
            (selected.region, selected.offset) = (from.region, from.offset);
            Ok(())
        })
    }

    fn H5Soffset_simple(id: hid_t, offset: In<hssize_t>) {
        with(id, |selected| {
            let rank = selected.extent.shape.len();
            ensure!(rank > 0, ID, UNSUPPORTED, "can't set offset on scalar or null dataspace");
            selected.offset = offset.optional(rank).unwrap_or_default().to_vec();
            Ok(())
        })
    }

    fn H5Sselect_adjust(id: hid_t, offset: In<hssize_t>) {
        with(id, |selected| {
            let back: Vec<_> = offset.slice(selected.extent.shape.len())?.iter().map(|by| by.saturating_neg()).collect();
            let mut region = selected.region.clone();
            shift(&mut region, &back).under(Code::ARGS, Code::BADVALUE, "adjustment would move selection below zero offset")?;
            selected.apply(SET, region)
        })
    }

    fn H5Sget_select_type(id: hid_t) -> c_int {
        with(id, |selected| Ok(match selected.region {
            Region::None => 0,
            Region::Points { .. } => 1,
            Region::Hyperslab(_) | Region::Blocks { .. } => 2,
            Region::All => 3,
        }))
    }

    fn H5Sget_select_npoints(id: hid_t) -> hssize_t {
        with(id, |selected| Ok(selected.count()? as hssize_t))
    }

    fn H5Sselect_valid(id: hid_t) -> htri_t {
        with(id, |selected| Ok(selected.checked().is_ok().into()))
    }

    fn H5Sget_select_bounds(id: hid_t, first: Out<hsize_t>, last: Out<hsize_t>) {
        ensure!(!first.is_null() && !last.is_null(), ARGS, BADVALUE, "invalid pointer");
        let bounds = with(id, |selected| selected.bounds())?;
        let bounds = bounds.ok_or_else(|| failure!(DATASPACE, BADSELECT, "an empty selection has no bounds"))?;
        first.fill(bounds.iter().map(|ends| ends.0));
        last.fill(bounds.iter().map(|ends| ends.1));
        Ok(())
    }

    fn H5Sget_select_elem_npoints(id: hid_t) -> hssize_t {
        with(id, |selected| selected.points().map(|(rank, all)| (all.len() / rank) as hssize_t))
    }

    fn H5Sget_select_elem_pointlist(id: hid_t, first: hsize_t, count: hsize_t, buffer: Out<hsize_t>) {
        ensure!(!buffer.is_null(), ARGS, BADVALUE, "invalid pointer");
        with(id, |selected| {
            let (rank, all) = selected.points()?;
            buffer.fill(all.chunks_exact(rank).skip(first as usize).take(count as usize).flatten().copied());
            Ok(())
        })
    }

    fn H5Sget_select_hyper_nblocks(id: hid_t) -> hssize_t {
        with(id, |selected| Ok(selected.block_count()? as hssize_t))
    }

    fn H5Sget_select_hyper_blocklist(id: hid_t, first: hsize_t, count: hsize_t, buffer: Out<hsize_t>) {
        ensure!(!buffer.is_null(), ARGS, BADVALUE, "invalid pointer");
        with(id, |selected| {
            let (rank, end) = (selected.extent.shape.len(), selected.block_count()?.min(first.saturating_add(count)));
            let buffer = buffer.slice((end.saturating_sub(first) as usize).saturating_mul(2 * rank))?;
            for (block, mut number) in buffer.chunks_mut(2 * rank).zip(first..) {
                if let Region::Blocks { corners, .. } = &selected.region {
                    block.copy_from_slice(&corners[number as usize * 2 * rank..][..2 * rank]);
                }
                for (axis, span) in spans(&selected.region).iter().enumerate().rev() {
                    block[axis] = span.start + number % span.count * span.stride;
                    block[rank + axis] = block[axis] + span.block - 1;
                    number /= span.count;
                }
            }
            Ok(())
        })
    }

    fn H5Sis_regular_hyperslab(id: hid_t) -> htri_t {
        with(id, |selected| selected.require_hyperslabs().map(|()| (!spans(&selected.region).is_empty()).into()))
    }

    fn H5Sget_regular_hyperslab(
        id: hid_t, start: Out<hsize_t>, stride: Out<hsize_t>, count: Out<hsize_t>, block: Out<hsize_t>,
    ) {
        with(id, |selected| {
            let spans = spans(&selected.region);
            ensure!(!spans.is_empty(), ARGS, BADTYPE, "not a regular hyperslab selection");
            start.fill(spans.iter().map(|span| span.start));
            stride.fill(spans.iter().map(|span| span.stride));
            count.fill(spans.iter().map(|span| span.count));
            block.fill(spans.iter().map(|span| span.block));
            Ok(())
        })
    }

    fn H5Sselect_shape_same(one: hid_t, other: hid_t) -> htri_t {
        let (one, other) = (Selected::of(one)?, Selected::of(other)?);
        let (count, rank) = (one.count()?, one.extent.shape.len().max(other.extent.shape.len()));
        Ok((count == other.count()? && (count <= 1 || one.outline(rank)? == other.outline(rank)?)).into())
    }

    fn H5Sselect_intersect_block(id: hid_t, first: In<hsize_t>, last: In<hsize_t>) -> htri_t {
        with(id, |selected| {
            let shape = &selected.extent.shape;
            let (first, last) = (first.slice(shape.len())?, last.slice(shape.len())?);
            ensure!(first.iter().zip(last).all(|(first, last)| first <= last), DATASPACE, BADRANGE, "block start > end");
            let Some(bounds) = selected.region.bounds(shape)? else { return Ok(0) };
            let span = |((&first, &last), &(_, end)): ((&u64, &u64), &(u64, u64))| {
                Span::range(first, last.min(end).saturating_add(1).saturating_sub(first))
            };
            let block = Region::hyperslab(first.iter().zip(last).zip(&bounds).map(span));
            Ok((selected.region.combine(SetOperator::Intersection, &block, shape)? != Region::None).into())
        })
    }

    fn H5Sselect_project_intersection(source: hid_t, target: hid_t, filter: hid_t) -> hid_t {
        let (source, target, filter) = (Selected::of(source)?, Selected::of(target)?, Selected::of(filter)?);
        ensure!(source.count()? == target.count()?, DATASPACE, BADVALUE, "the selections differ in their number of points");
        ensure!(source.extent.shape.len() == filter.extent.shape.len(), DATASPACE, BADVALUE, "dataspaces not same rank");
        let region = pick(&target, shared_ordinals(&source, &filter.region)?)?;
        Selected { region, ..Selected::all(target.extent) }.register()
    }
}

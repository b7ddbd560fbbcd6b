//! Which elements of a source go with which places in the caller's buffer.

use std::ops::Range;

use esker_array::footprint::{Footprint, Line};
use esker_array::probe::Probe;
use esker_array::{Axis, Dims, Selection, strides};
use esker_error::{Result, ensure};

use super::sources::Placement;

/// About how many elements are paired by runs at a time.
const BATCH: u64 = 1 << 18;

#[expect(clippy::large_enum_variant, reason = "a piece is passed down, never stored")]
pub enum Piece<'a> {
    /// The elements of `source`, in order, are those at `positions` in the buffer, seen as an array.
    Block { positions: Selection, source: Selection },
    /// Each run of ordinals in the source's footprint goes with neighbours from its position in the flat buffer.
    Scattered { positions: &'a [u64], ordinals: &'a [Range<u64>] },
}

/// Calls `visit` for the selected elements of a mapping's target. `buffer` is the selection's shape.
pub fn pair(
    placement: &Placement,
    probes: &[Probe],
    buffer: &[u64],
    visit: &mut dyn FnMut(Piece<'_>) -> Result<()>,
) -> Result<()> {
    let Placement { source, from, to } = placement;
    let Some(bounds) = to.bounds() else { return Ok(()) };
    let taken = from.count()?;
    if taken != to.count()? {
        return by_runs(to, &bounds, probes, buffer, &mut |piece| {
            let lacks = matches!(piece, Piece::Scattered { ordinals, .. } if ordinals.iter().any(|run| run.end > taken));
            ensure!(!lacks, Damaged, "{}", source.too_small());
            visit(piece)
        });
    }
    if let (Footprint::Product(from), Footprint::Product(to)) = (from, to)
        && !probes.iter().zip(to).any(|(probe, line)| probe.is_costly_to_cut(line))
    {
        let cuts = probes.iter().zip(to).map(|(probe, line)| probe.cut(line));
        let Some((positions, ordinals)) = cuts.collect::<Option<(_, Vec<Axis>)>>() else { return Ok(()) };
        if let Some(source) = axis_by_axis(from, to, &ordinals) {
            return visit(Piece::Block { positions: Selection(positions), source });
        }
    }
    by_runs(to, &bounds, probes, buffer, visit)
}

/// The source's selection for the `ordinals` along each axis of the target, if it has one.
///
/// The axes are matched in groups with equal numbers of elements. In a group that is reshaped, the target's
/// elements must be selected all, or only one.
fn axis_by_axis(from: &[Line], to: &[Line], ordinals: &[Axis]) -> Option<Selection> {
    // An index that is repeated along an axis of length 1 has no counterpart in the source.
    if to.iter().zip(ordinals).any(|(line, picked)| line.count() == 1 && picked.count() > 1) {
        return None;
    }
    let mut source: Selection = from.iter().map(|line| Axis::range(line.index(0), 1)).collect();
    let mut ours = to.iter().zip(ordinals).filter(|(line, _)| line.count() > 1);
    let mut theirs = from.iter().zip(&mut source.0).filter(|(line, _)| line.count() > 1);
    while let Some(first) = ours.next() {
        let (mut targets, mut origins) = (vec![first], Vec::new());
        let (mut placed, mut taken) = (first.0.count(), 1);
        while placed != taken {
            if taken < placed {
                origins.push(theirs.next()?);
                taken *= origins.last()?.0.count();
            } else {
                targets.push(ours.next()?);
                placed *= targets.last()?.0.count();
            }
        }
        if let ([(_, picked)], [(line, axis)]) = (&targets[..], &mut origins[..]) {
            **axis = line.select_cheaply(picked)?;
        } else if targets.iter().all(|(line, picked)| **picked == Axis::range(0, line.count())) {
            for (line, axis) in origins {
                *axis = line.axis()?;
            }
        } else if targets.iter().all(|(_, picked)| picked.count() == 1) {
            let mut ordinal =
                targets.iter().fold(0, |sum, (line, picked)| sum * line.count() + picked.index(0));
            for (line, axis) in origins.into_iter().rev() {
                *axis = Axis::range(line.index(ordinal % line.count()), 1);
                ordinal /= line.count();
            }
        } else {
            return None;
        }
    }
    drop(theirs);
    Some(source)
}

/// Takes the selection a row at a time, and passes over what the target lacks.
fn by_runs(
    to: &Footprint,
    bounds: &[(u64, u64)],
    probes: &[Probe],
    buffer: &[u64],
    visit: &mut dyn FnMut(Piece<'_>) -> Result<()>,
) -> Result<()> {
    let mut near: Vec<_> = probes.iter().zip(bounds).map(|(probe, &bounds)| probe.within(bounds)).collect();
    if near.iter().any(|range| range.is_empty()) {
        return Ok(());
    }
    let (last, leading) = probes.split_last().unwrap_or((&Probe::Slice { start: 0, step: 1, count: 1 }, &[]));
    let (columns, strides) = (near.pop().unwrap_or(0..1), strides(buffer, 1));
    let mut counters: Dims = near.iter().map(|range| range.start).collect();
    let (mut row, mut held) = (counters.clone(), 0);
    let (mut positions, mut ordinals) = (Vec::new(), Vec::new());
    loop {
        let (mut position, mut n) = (0, columns.start);
        for (axis, probe) in leading.iter().enumerate() {
            let (index, place) = probe.pick(counters[axis]);
            row[axis] = index;
            position += place * strides[axis];
        }
        while n < columns.end {
            let (wanted, place) = last.pick(n);
            let Some((index, ordinal, len)) = to.seek(&row, wanted) else { break };
            if index > wanted {
                n = last.within((index, u64::MAX)).start;
                continue;
            }
            if held >= BATCH {
                visit(Piece::Scattered { positions: &positions, ordinals: &ordinals })?;
                (positions, ordinals, held) = Default::default();
            }
            let len = len.min(last.neighbours(n)).min(BATCH);
            positions.push(position + place);
            ordinals.push(ordinal..ordinal + len);
            (n, held) = (n + len, held + len);
        }
        let more = counters.iter_mut().zip(&near).rev().any(|(counter, range)| {
            *counter = if *counter + 1 < range.end { *counter + 1 } else { range.start };
            *counter != range.start
        });
        if !more {
            return if held > 0 {
                visit(Piece::Scattered { positions: &positions, ordinals: &ordinals })
            } else {
                Ok(())
            };
        }
    }
}

//! Spreading values over a larger selection, in bounded memory.

use esker_array::{Axis, Blocks, Dims, Selection, byte_len, repeat_into, zeroed};
use esker_error::{Result, ensure};

use super::index::Resolved;

const MOST_BYTES: usize = 16 << 20;

/// The values' length along each axis of the selection, which is that axis's or 1.
pub fn align(values: &[u64], target: &Resolved) -> Result<Dims> {
    let mut left = values.iter().rev().copied();
    let mut lengths = Dims::from_elem(1, target.kept.len());
    let mut fits = true;
    for (n, axis) in target.selection.0.iter().enumerate().rev().filter(|(n, _)| target.kept[*n]) {
        lengths[n] = left.next().unwrap_or(1);
        fits &= lengths[n] == 1 || lengths[n] == axis.count();
    }
    ensure!(
        fits && left.all(|length| length == 1),
        WrongType,
        "Can't broadcast {values:?} -> {:?}",
        target.shape()
    );
    Ok(lengths)
}

/// A part of more than one block begins where a block does.
fn part(axis: &Axis, from: u64, count: u64) -> Axis {
    match axis {
        Axis::Slice { step, .. } => Axis::Slice { start: axis.index(from), step: *step, count },
        Axis::Blocks(blocks) if count <= blocks.len - from % blocks.len => {
            Axis::range(axis.index(from), count)
        }
        Axis::Blocks(blocks) => Axis::blocks(axis.index(from), blocks.stride, blocks.len, count),
        Axis::List(indices) => Axis::List(indices[from as usize..][..count as usize].into()),
    }
}

fn expand(values: &[u8], lengths: &[u64], shape: &[u64], out: &mut [u8]) {
    if values.len() == out.len() {
        return out.copy_from_slice(values);
    }
    let (row, out_row) = (values.len() / lengths[0] as usize, out.len() / shape[0] as usize);
    for (values, out) in values.chunks_exact(row).zip(out.chunks_exact_mut(out_row)) {
        expand(values, &lengths[1..], &shape[1..], out);
    }
    if lengths[0] == 1 {
        let (first, rest) = out.split_at_mut(out_row);
        repeat_into(rest, first);
    }
}

/// Calls `write` with parts of a selection that is not empty, each with one value of `size` bytes for each element.
pub fn spread(
    selection: &Selection,
    values: &[u8],
    lengths: &[u64],
    size: usize,
    write: &impl Fn(&Selection, &[u8]) -> Result<()>,
) -> Result<()> {
    let shape = selection.shape();
    if *lengths == *shape {
        return write(selection, values);
    }
    let len = byte_len(&shape, size)?;
    let Some(n) = shape.iter().position(|&count| count > 1).filter(|_| len > MOST_BYTES) else {
        let mut expanded = zeroed(len)?;
        expand(values, lengths, &shape, &mut expanded);
        return write(selection, &expanded);
    };
    let half = match selection.0[n] {
        Axis::Blocks(Blocks { len, count, .. }) if count > len => count.div_ceil(len) / 2 * len,
        _ => shape[n] / 2,
    };
    for (from, count) in [(0, half), (half, shape[n] - half)] {
        let (mut piece, mut lengths, mut values) = (selection.clone(), Dims::from_slice(lengths), values);
        piece.0[n] = part(&selection.0[n], from, count);
        if lengths[n] > 1 {
            let row = values.len() / lengths[n] as usize;
            (values, lengths[n]) = (&values[from as usize * row..][..count as usize * row], count);
        }
        esker_array::parallel::check_interrupt()?;
        spread(&piece, values, &lengths, size, write)?;
    }
    Ok(())
}

//! A selection cut into parts that follow each other in its buffer, and share no chunk.

use crate::{Axis, Selection};

/// Cuts a checked selection into bands of about `most` elements. A band is larger if a smaller one would split a chunk.
pub fn bands(selection: &Selection, chunk: &[u64], most: u64) -> Vec<Selection> {
    let mut all = Vec::new();
    cut(selection.clone(), chunk, most, &mut all);
    all
}

fn cut(selection: Selection, chunk: &[u64], most: u64, all: &mut Vec<Selection>) {
    let shape = selection.shape();
    let total: u64 = shape.iter().product();
    let Some(n) = shape.iter().position(|&count| count > 1).filter(|_| total > most) else {
        return all.push(selection);
    };
    let (axis, rows, mut from) = (&selection.0[n], (most / (total / shape[n])).max(1), 0);
    while from < shape[n] {
        let least = (from + rows).min(shape[n]);
        let edge = (axis.index(least - 1) / chunk[n] + 1).saturating_mul(chunk[n]);
        let (end, part) = match *axis {
            Axis::Slice { start, step, count } => {
                let end = (edge - start).div_ceil(step).min(count);
                (end, Axis::Slice { start: axis.index(from), step, count: end - from })
            }
            Axis::List(ref indices) => {
                let end = least + indices[least as usize..].partition_point(|&index| index < edge) as u64;
                (end, Axis::List(indices[from as usize..end as usize].into()))
            }
            Axis::Blocks(_) => (shape[n], axis.clone()),
        };
        let mut band = selection.clone();
        band.0[n] = part;
        if end - from == 1 {
            cut(band, chunk, most, all)
        } else {
            all.push(band)
        }
        from = end;
    }
}

//! The bit transposition of bitshuffle and Blosc: one row for each bit of the element, least significant first.
//!
//! Two byte shuffles line up the same byte of eight neighbouring elements in eight rows. What is left is to
//! transpose 8 by 8 bits across those rows, which takes only shifts and masks on whole vectors.

use crate::buffer::room;
use crate::shuffle::{shuffle, unshuffle};

const STEP: usize = 32;
type Row = [u64; STEP / 8];

/// Elements after the last whole group of eight are copied as they are.
pub fn split(input: &[u8], size: usize, out: &mut [u8], scratch: &mut Vec<u8>) {
    let (input, out, groups) = whole_groups(input, size, out);
    let lined_up = room(scratch, input.len());
    if size == 1 {
        shuffle(input, 8, lined_up);
    } else {
        shuffle(input, size, out);
        shuffle(out, 8, lined_up);
    }
    for byte in 0..size {
        transpose(&lined_up[byte * groups..], size * groups, &mut out[byte * 8 * groups..], groups, groups);
    }
}

/// The inverse of [`split`].
pub fn join(input: &[u8], size: usize, out: &mut [u8], scratch: &mut Vec<u8>) {
    let (input, out, groups) = whole_groups(input, size, out);
    let scratch = room(scratch, input.len());
    let lined_up = if size == 1 { &mut *scratch } else { &mut *out };
    for byte in 0..size {
        transpose(&input[byte * 8 * groups..], groups, &mut lined_up[byte * groups..], size * groups, groups);
    }
    if size == 1 {
        unshuffle(scratch, 8, out);
    } else {
        unshuffle(out, 8, scratch);
        unshuffle(scratch, size, out);
    }
}

fn whole_groups<'a, 'b>(input: &'a [u8], size: usize, out: &'b mut [u8]) -> (&'a [u8], &'b mut [u8], usize) {
    let groups = input.len() / size / 8;
    let length = groups * size * 8;
    out[length..].copy_from_slice(&input[length..]);
    (&input[..length], &mut out[..length], groups)
}

/// Swaps bit `i` of row `j` with bit `j` of row `i`, in each of `length` bytes of eight rows.
fn transpose(from: &[u8], from_stride: usize, to: &mut [u8], to_stride: usize, length: usize) {
    if length >= STEP {
        // The last step overlaps the one before, so that all have the same width.
        for at in (0..length).step_by(STEP).map(|at| at.min(length - STEP)) {
            transpose_step(&from[at..], from_stride, &mut to[at..], to_stride, STEP);
        }
    } else if length > 0 {
        transpose_step(from, from_stride, to, to_stride, length);
    }
}

#[inline(always)]
fn transpose_step(from: &[u8], from_stride: usize, to: &mut [u8], to_stride: usize, width: usize) {
    let mut rows = [Row::default(); 8];
    for (i, row) in rows.iter_mut().enumerate() {
        bytemuck::bytes_of_mut(row)[..width].copy_from_slice(&from[i * from_stride..][..width]);
    }
    exchange::<1>(&mut rows, 0x5555_5555_5555_5555);
    exchange::<2>(&mut rows, 0x3333_3333_3333_3333);
    exchange::<4>(&mut rows, 0x0F0F_0F0F_0F0F_0F0F);
    for (i, row) in rows.iter().enumerate() {
        to[i * to_stride..][..width].copy_from_slice(&bytemuck::bytes_of(row)[..width]);
    }
}

#[inline(always)]
fn exchange<const SPAN: usize>(rows: &mut [Row; 8], mask: u64) {
    for pair in 0..4 {
        let low = pair / SPAN * 2 * SPAN + pair % SPAN;
        let (a, b) = (rows[low], rows[low + SPAN]);
        let moved: Row = std::array::from_fn(|lane| (a[lane] >> SPAN ^ b[lane]) & mask);
        rows[low] = std::array::from_fn(|lane| a[lane] ^ moved[lane] << SPAN);
        rows[low + SPAN] = std::array::from_fn(|lane| b[lane] ^ moved[lane]);
    }
}

//! Encodes a large input on many threads, as one stream.
//!
//! A piece is the same stretch of every plane, so that its [`Effort`] sees what a small chunk's would. Each stretch
//! becomes whole blocks that end at a byte, and may match the bytes before it. The cuts depend only on the input.

use esker_array::parallel;
use esker_error::Result;

use super::bits::BitWriter;
use super::effort::Effort;
use super::{Encoder, Part, WINDOW, block};

/// An input up to this long stays whole.
pub const LONGEST_WHOLE: usize = 4 << 20;
/// A stretch costs about 30 bytes, and the most regular one of this length takes 500.
const STRETCH: usize = 512 << 10;

pub fn encode(input: &[u8], level: u32, planes: usize, bits: &mut BitWriter) -> Result<()> {
    let count = input.len().div_ceil((planes * STRETCH).clamp(2 * STRETCH, LONGEST_WHOLE));
    let (is_shuffled, plane_length) = (planes > 1, input.len() / planes);
    // The planes of very wide elements are too short to cut.
    let (planes, plane_length) =
        if plane_length / count < WINDOW { (1, input.len()) } else { (planes, plane_length) };
    // Elements that were not shuffled keep their alignment.
    let stretch = plane_length / count / 8 * 8;
    let cut = |number: usize| match number {
        _ if number == planes * count => input.len(),
        _ => number / count * plane_length + number % count * stretch,
    };
    let mut pieces = vec![Vec::new(); count];
    let encode_piece = |(encoder, out): &mut (Encoder, Vec<u8>),
                        (piece, stretches): (usize, &mut Vec<Vec<u8>>)| {
        let mut effort = Effort::new(level, input.len() / count);
        let mut bits = BitWriter::new(out);
        for plane in 0..planes {
            let (start, end) = (cut(plane * count + piece), cut(plane * count + piece + 1));
            let history = (start - plane * plane_length).min(WINDOW);
            let part = Part { history, planes: 1, is_shuffled, is_last: false };
            let before = bits.len();
            encoder.encode(&input[start - history..end], part, &mut effort, &mut bits);
            block::write_stored(&[], false, &mut bits);
            stretches.push(bits.written()[before..].to_vec());
        }
        Ok(())
    };
    parallel::for_each(pieces.iter_mut().enumerate(), count, encode_piece)?;
    for plane in 0..planes {
        pieces.iter_mut().for_each(|stretches| bits.put_bytes(&std::mem::take(&mut stretches[plane])));
    }
    block::write_stored(&[], true, bits);
    Ok(())
}

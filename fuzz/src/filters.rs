//! The filters.

use esker_codec::{Coder, Filter};

/// The input is a filter's id, the count of its parameters and the chunk's size, each in two bytes; then the
/// parameters in four bytes each; then the stored chunk.
pub fn filters(input: &[u8]) -> bool {
    let Some((head, rest)) = input.split_first_chunk::<6>() else { return true };
    let [id, count, size] = [0, 2, 4].map(|at| u16::from_le_bytes([head[at], head[at + 1]]));
    let Some((parameters, stored)) = rest.split_at_checked(4 * usize::from(count)) else { return true };
    let parameters: Vec<u32> =
        parameters.as_chunks().0.iter().map(|&word| u32::from_le_bytes(word)).collect();
    let (filters, mut raw, mut coder) =
        ([Filter::new(id, parameters)], vec![0; size.into()], Coder::default());
    // An edit encodes with the parameters that the file gives.
    coder.decode(&filters, 0, stored, &mut raw).is_err() || coder.encode(&filters, &raw).is_err()
}

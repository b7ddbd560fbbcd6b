//! The checksum of metadata, and the hash of names: Bob Jenkins' lookup3 with a seed of zero.

pub fn lookup3(bytes: &[u8]) -> u32 {
    let mut state = [0xdead_beef_u32.wrapping_add(bytes.len() as u32); 3];
    if bytes.is_empty() {
        return state[2];
    }
    let absorb = |state: &mut [u32; 3], block: &[u8; 12]| {
        let word = |at: usize| u32::from_le_bytes([block[at], block[at + 1], block[at + 2], block[at + 3]]);
        *state =
            [state[0].wrapping_add(word(0)), state[1].wrapping_add(word(4)), state[2].wrapping_add(word(8))];
    };
    let (body, tail) = bytes.split_at((bytes.len() - 1) / 12 * 12);
    for block in body.as_chunks::<12>().0 {
        absorb(&mut state, block);
        for (step, turn) in [4, 6, 8, 16, 19, 4].into_iter().enumerate() {
            let (x, y, z) = (step % 3, (step + 1) % 3, (step + 2) % 3);
            state[x] = state[x].wrapping_sub(state[z]) ^ state[z].rotate_left(turn);
            state[z] = state[z].wrapping_add(state[y]);
        }
    }
    let mut last = [0; 12];
    last[..tail.len()].copy_from_slice(tail);
    absorb(&mut state, &last);
    for (step, turn) in [14, 11, 25, 16, 4, 14, 24].into_iter().enumerate() {
        let (x, y) = ((step + 2) % 3, (step + 1) % 3);
        state[x] = (state[x] ^ state[y]).wrapping_sub(state[y].rotate_left(turn));
    }
    state[2]
}

/// Whether a checksum is right. A fuzzer cannot guess one, so for it any is.
pub fn agrees<T: PartialEq>(computed: T, stored: T) -> bool {
    cfg!(fuzzing) || computed == stored
}

/// Whether the last four bytes of `block` are the checksum of the rest.
pub fn is_sealed(block: &[u8]) -> bool {
    block.split_last_chunk().is_some_and(|(body, sum)| agrees(lookup3(body), u32::from_le_bytes(*sum)))
}

/// Sets the last four bytes of `block` to the checksum of the rest.
pub fn seal(block: &mut [u8]) {
    let (body, sum) = block.split_last_chunk_mut().expect("a sealed block has room for its checksum");
    *sum = lookup3(body).to_le_bytes();
}

#[cfg(test)]
mod tests {
    #[test]
    fn matches_the_published_values() {
        assert_eq!(super::lookup3(b""), 0xdead_beef);
        assert_eq!(super::lookup3(b"Four score and seven years ago"), 0x1777_0551);
    }
}

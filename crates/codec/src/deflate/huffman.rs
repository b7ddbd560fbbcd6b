//! Length-limited canonical Huffman codes (RFC 1951, 3.2.2), and an estimate of what they will cost.

const MOST_SYMBOLS: usize = 288;
const SYMBOL_BITS: u32 = 9;

/// Sets each symbol's code length, at most `limit`. Counts must sum to less than 2^23.
///
/// The code is always complete, with two symbols at least, because zlib refuses most incomplete ones.
pub fn code_lengths(counts: &[u32], limit: usize, lengths: &mut [u8]) {
    lengths.fill(0);
    let mut keys = [0u32; MOST_SYMBOLS + 1];
    let mut used = 0;
    for (symbol, &count) in counts.iter().enumerate() {
        keys[used] = count << SYMBOL_BITS | symbol as u32;
        used += usize::from(count > 0);
    }
    let symbol_of = |key: u32| key as usize % (1 << SYMBOL_BITS);
    if used < 2 {
        lengths[0] = 1;
        lengths[if used == 1 { symbol_of(keys[0]).max(1) } else { 1 }] = 1;
        return;
    }
    let keys = &mut keys[..used];
    keys.sort_unstable();
    let mut leaves = leaves_by_depth(keys, limit);
    shorten(&mut leaves, limit);
    let mut rarest_first = keys.iter();
    for length in (1..=limit).rev() {
        for &key in rarest_first.by_ref().take(leaves[length] as usize) {
            lengths[symbol_of(key)] = length as u8;
        }
    }
}

/// Builds the tree from two sorted queues, of leaves and of merged nodes. Deeper leaves count as at `limit`.
fn leaves_by_depth(keys: &[u32], limit: usize) -> [u32; 16] {
    let mut leaves = [u32::MAX; MOST_SYMBOLS + 1];
    for (leaf, key) in leaves.iter_mut().zip(keys) {
        *leaf = key >> SYMBOL_BITS;
    }
    let mut nodes = [u32::MAX; MOST_SYMBOLS];
    // How many nodes had been given a parent before each node was made.
    let mut merged_before = [0u16; MOST_SYMBOLS];
    let (mut leaf, mut node) = (0, 0);
    for made in 0..keys.len() - 1 {
        merged_before[made] = node as u16;
        let mut weight = 0;
        for _ in 0..2 {
            let take_leaf = leaves[leaf] <= nodes[node];
            weight += leaves[leaf].min(nodes[node]);
            leaf += usize::from(take_leaf);
            node += usize::from(!take_leaf);
        }
        nodes[made] = weight;
    }
    // The nodes of one depth are consecutive, and so are their children.
    let mut by_depth = [0; 16];
    let (mut first, mut end, mut depth) = (keys.len() - 2, keys.len() - 1, 1);
    while first < end {
        let first_child = usize::from(merged_before[first]);
        by_depth[limit.min(depth)] += (2 * (end - first) - (first - first_child)) as u32;
        (first, end, depth) = (first_child, first, depth + 1);
    }
    by_depth
}

/// Lengthens codes until those that were cut to `limit` fit. Each step frees one code of that length.
fn shorten(leaves: &mut [u32; 16], limit: usize) {
    let taken: u32 = (1..=limit).map(|length| leaves[length] << (limit - length)).sum();
    for _ in 1 << limit..taken {
        let length = (1..limit).rfind(|&length| leaves[length] > 0).expect("the alphabet fits the limit");
        leaves[length] -= 1;
        leaves[length + 1] += 2;
        leaves[limit] -= 1;
    }
}

/// Assigns the codes, reversed so that they can be written least significant bit first.
pub fn codes(lengths: &[u8], codes: &mut [u32]) {
    let mut of_length = [0u32; 16];
    for &length in lengths.iter().filter(|&&length| length > 0) {
        of_length[usize::from(length) % 16] += 1;
    }
    let mut next = [0u32; 16];
    for length in 1..16 {
        next[length] = (next[length - 1] + of_length[length - 1]) << 1;
    }
    for (code, &length) in codes.iter_mut().zip(lengths).filter(|(_, length)| **length > 0) {
        let next = &mut next[usize::from(length) % 16];
        *code = u32::from((*next as u16).reverse_bits()) >> (16 - length);
        *next += 1;
    }
}

/// The entropy in bits of all the symbols counted, at most 2^17 of them.
#[inline(always)]
pub fn entropy(counts: &[u32]) -> u32 {
    let (mut total, mut sum) = (0, 0);
    for &count in counts {
        total += count;
        sum += count * log2(count);
    }
    (total * log2(total)).saturating_sub(sum) >> 10
}

/// In 1024ths, from the float's exponent and a cubic in its mantissa: exact arithmetic, so the same everywhere.
#[inline(always)]
pub fn log2(value: u32) -> u32 {
    let float = ((value as i32).max(1) as f32).to_bits() - (127 << 23);
    let fraction = (float >> 9) % (1 << 14);
    let bulge = (fraction * ((1 << 14) - fraction)) >> 14;
    ((float >> 9) + ((bulge * (6930 - ((2600 * fraction) >> 14))) >> 14) + 8) >> 4
}

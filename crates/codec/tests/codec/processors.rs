//! The filters that have vector code store the same bytes on every processor.

use esker_array::datatype::Padding;

use super::*;

/// A digest of what the filters store, for elements of many sizes and chunks of many lengths.
fn digest(filters: &[Filter]) -> u32 {
    let (mut rng, mut coder, mut digest) = (Rng::with_seed(1), Coder::default(), libdeflater::Crc::new());
    for size in [1, 2, 3, 4, 8, 12, 16] {
        let datatype = Datatype::text(size, Padding::Nulls, false);
        for count in (1..70).chain([127, 256, 1000, 4099, 30_011]) {
            let raw = any_data(&mut rng, size * count);
            let filters = prepared(filters.to_vec(), &datatype, raw.len());
            digest.update(&encode(&mut coder, &filters, &raw).0);
            assert!(round_trip(&mut coder, &filters, &raw) == raw, "{count} elements of {size} bytes");
        }
    }
    digest.sum()
}

#[test]
fn shuffled_and_deflated_chunks_are_pinned() {
    let digests = [
        digest(&[Filter::shuffle()]),
        digest(&[Filter::new(BITSHUFFLE, [0, 0])]),
        digest(&[Filter::deflate(1)]),
        digest(&[Filter::shuffle(), Filter::deflate(5)]),
        digest(&[Filter::shuffle(), Filter::deflate(9)]),
    ];
    assert_eq!(digests, [3_421_856_680, 483_337_811, 3_723_019_380, 2_614_916_681, 1_221_709_612]);
}

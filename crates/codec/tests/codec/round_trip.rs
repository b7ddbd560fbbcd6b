use esker_array::{ByteOrder, Datatype};
use esker_codec::blosc::{Blosc, Header, Method, Settings, Shuffle};
use esker_codec::id::*;
use esker_codec::{Coder, Filter, prepare};
use esker_error::ErrorKind;
use fastrand::Rng;

use crate::{any_data, any_filter, encode, prepared, round_trip};

#[test]
fn any_pipeline_gives_back_its_input() {
    let (mut rng, mut coder) = (Rng::with_seed(1), Coder::default());
    for case in 0..3000 {
        let order = if rng.bool() { ByteOrder::Big } else { ByteOrder::Little };
        let datatype = Datatype::integer(1 << rng.u8(..4), rng.bool()).with_order(order);
        let length = datatype.size * rng.usize(32..if case % 50 == 0 { 100_000 } else { 1500 });
        let filters = prepared((0..rng.u8(..4)).map(|_| any_filter(&mut rng)).collect(), &datatype, length);
        assert_eq!(prepared(filters.clone(), &datatype, length), filters, "preparing again changes nothing");
        let raw = any_data(&mut rng, length);
        assert!(round_trip(&mut coder, &filters, &raw) == raw, "case {case}: {filters:?}");
    }
}

#[test]
fn noise_skips_an_optional_filter_and_survives_a_mandatory_one() {
    let (mut rng, mut coder) = (Rng::with_seed(2), Coder::default());
    let raw: Vec<u8> = (0..4000).map(|_| rng.u8(..)).collect();
    for filter in [
        Filter::new(LZF, []),
        Filter::new(BLOSC, []),
        Filter::new(SZIP, [32, 8]),
        Filter::new(SCALE_OFFSET, [2, 0]),
    ] {
        let mut filters = prepared(vec![filter], &Datatype::U16.with_order(ByteOrder::Big), raw.len());
        assert_eq!(encode(&mut coder, &filters, &raw), (raw.clone(), 1));
        filters[0].optional = false;
        assert_eq!(encode(&mut coder, &filters, &raw).1, 0);
        assert_eq!(round_trip(&mut coder, &filters, &raw), raw);
    }
}

#[test]
fn strings_of_any_length_are_deflated_but_not_shuffled() {
    let filters = prepared(vec![Filter::shuffle(), Filter::deflate(5)], &Datatype::string(true), 160);
    assert_eq!(encode(&mut Coder::default(), &filters, &[0; 160]).1, 0b01);
    assert!(prepare(&mut [Filter::fletcher32()], &Datatype::string(true), &[10], None).is_err());
}

#[test]
fn bare_blosc_chunks_take_any_length_and_element_size() {
    let (mut rng, mut blosc, mut stored) = (Rng::with_seed(3), Blosc::default(), Vec::new());
    for length in (0..600).chain([70_001, 300_007]) {
        let settings = Settings {
            method: [Method::BloscLz, Method::Lz4, Method::Zstd][rng.usize(..3)],
            level: rng.u32(..4),
            shuffle: [Shuffle::None, Shuffle::Bytes, Shuffle::Bits][rng.usize(..3)],
            element_size: [1, 2, 3, 12, 17, 255, 300][rng.usize(..7)],
        };
        let raw = any_data(&mut rng, length);
        let size = blosc.encode(settings, &raw, &mut stored).unwrap();
        let header = Header::read(&stored).unwrap();
        assert_eq!((header.stored_size, header.decoded_size), (size, length));
        let mut back = vec![0xAA; length];
        assert_eq!(blosc.decode(&stored[..size], &mut back).unwrap(), length);
        assert!(back == raw, "{settings:?} {length}");
    }
}

#[test]
fn a_missing_filter_is_named_and_matters_only_where_it_was_applied() {
    let mut coder = Coder::default();
    let private = Filter { name: "mine; see elsewhere".into(), ..Filter::new(405, []) };
    for (filter, name) in [(Filter::new(32017, []), "32017 (sz)"), (private, "405 (mine)")] {
        let filters = [filter];
        let error = coder.decode(&filters, 0, &[1], &mut [0]).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Unsupported);
        assert!(error.to_string().ends_with(name), "{error}");
        assert!(coder.encode(&filters, &[1]).unwrap_err().to_string().ends_with(name));
        coder.decode(&filters, 1, &[1], &mut [0]).unwrap();
    }
}

#[test]
fn prepare_refuses_what_cannot_be_written() {
    for (filter, cause) in [
        (Filter::new(ZFP, []), "zfp"),
        (Filter::new(BLOSC2, []), "blosc2"),
        (Filter::deflate(10), "level 10"),
        (Filter::new(BZIP2, [0]), "level 0"),
        (Filter::new(SZIP, [32, 7]), "even"),
        (Filter::new(SZIP, [32, 32]), "larger than a chunk"),
        (Filter::new(SCALE_OFFSET, [0, 2]), "does not suit"),
        (Filter::new(SCALE_OFFSET, [2, 33]), "33 bits"),
        (Filter::new(BITSHUFFLE, [12]), "multiple of 8"),
        (Filter::new(BLOSC, [0, 0, 0, 0, 5, 1, 6]), "compressor 6"),
    ] {
        let error = prepare(&mut [filter], &Datatype::I32, &[4, 5], None).unwrap_err();
        assert!(error.to_string().contains(cause), "{error}");
    }
}

#[test]
fn a_coder_that_has_been_used_can_move_to_another_thread() {
    let (mut coder, filters) = (Coder::default(), [Filter::new(ZSTD, [3])]);
    let (stored, _) = encode(&mut coder, &filters, &[7; 100]);
    let there = std::thread::spawn(move || encode(&mut coder, &filters, &[7; 100]).0);
    assert_eq!(there.join().unwrap(), stored);
}

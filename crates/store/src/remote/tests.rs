use super::*;

type Log = Arc<Mutex<Vec<Range<u64>>>>;

/// A store of `size` bytes that differ by position, with the log of its requests.
fn logged(size: usize) -> (Remote, Bytes, Log) {
    let pattern: Vec<u8> = (0..65_521u32).map(|at| (at.wrapping_mul(2_654_435_761) >> 24) as u8).collect();
    let bytes = Bytes::from(pattern.repeat(size / pattern.len() + 1)).slice(..size);
    let (log, object) = (Log::default(), bytes.clone());
    let writer = log.clone();
    let fetch: Fetch = Box::new(move |ranges| {
        writer.lock().extend_from_slice(ranges);
        Ok(ranges.iter().map(|range| object.slice(range.start as usize..range.end as usize)).collect())
    });
    (Remote::new(Path::new("s3://b/k"), size as u64, &bytes[..size.min(FIRST as usize)], fetch), bytes, log)
}

#[test]
fn any_mixture_of_reads_and_batches_gives_the_objects_bytes() {
    let mut rng = fastrand::Rng::with_seed(8);
    for size in [0, 1, 300_001, 50_000_003] {
        let (store, bytes, _) = logged(size);
        let mut range = || {
            let (start, bits) = (rng.usize(..=size), rng.u32(..25));
            start as u64..(start + rng.usize(..1 << bits)).min(size) as u64
        };
        for _ in 0..20 {
            let ranges = [range(), range(), range(), range()];
            let _held = store.hold(&[range(), range()]).unwrap();
            for (range, got) in ranges.iter().zip(store.read_many(&ranges).unwrap()) {
                assert!(got == bytes[range.start as usize..range.end as usize]);
            }
            let start = range().start as usize;
            let mut buffer = vec![0; 70_000];
            let len = store.read_up_to(start as u64, &mut buffer).unwrap();
            assert!(buffer[..len] == bytes[start..size.min(start + 70_000)]);
        }
        assert!(store.read_many(&[0..0, 0..size as u64 + 1]).is_err());
    }
}

#[test]
fn a_forward_reader_makes_few_requests_and_fetches_each_byte_once() {
    let (store, _, log) = logged(8 << 20);
    (0..8 << 20).step_by(4096).for_each(|at| store.read_at(at, &mut [0; 4096]).unwrap());
    let log = log.lock();
    assert!(log.len() <= 6, "{log:?}");
    assert_eq!(log.iter().map(|range| range.end - range.start).sum::<u64>(), (8 << 20) - FIRST);
}

#[test]
fn near_ranges_share_a_request_and_far_ones_do_not() {
    let (store, _, log) = logged(8 << 20);
    store.read_many(&[5_000_000..5_000_010, 1_050_000..1_050_010, 1_000_000..1_000_010]).unwrap();
    assert_eq!(*log.lock(), [1_000_000..1_050_010, 5_000_000..5_000_010]);
}

#[test]
fn expected_reads_are_fetched_together_and_only_once() {
    let (store, bytes, log) = logged(8_000_001);
    let offsets = [7_999_990, 100, 3_000_000, 3_040_000, u64::MAX];
    store.expect(&offsets).and_then(|()| store.expect(&offsets)).unwrap();
    for &at in &offsets[..4] {
        let mut buffer = [0; 11];
        store.read_at(at, &mut buffer).unwrap();
        assert_eq!(buffer, bytes[at as usize..][..11]);
    }
    assert_eq!(log.lock().len(), 2);
}

//! Chunks that another process writes.

use std::sync::Arc;

use esker_array::{Datatype, Selection};
use esker_hdf5::{Dataset, DatasetSpec, Dataspace, File, Layout, Lease, LeasedChunk, Options};
use esker_store::faults::Counting;
use esker_store::{Access, Memory, Store};

const CHUNK: u64 = 300_001;

/// A committed dataset of four chunks that are not written.
fn begin() -> (Arc<Counting>, File, Dataset) {
    let store = Counting::new(Arc::new(Memory::default()));
    let file =
        File::from_store(store.clone(), Access::Create, &Options { durable: true, ..Options::default() })
            .unwrap();
    let spec = DatasetSpec {
        layout: Layout::Chunked([CHUNK][..].into()),
        ..DatasetSpec::new(Datatype::U8, Dataspace::new(&[4 * CHUNK], &[4 * CHUNK]))
    };
    let dataset = file.create_dataset(&spec).unwrap();
    file.root().insert(b"x", &dataset).and_then(|()| file.commit()).unwrap();
    (store, file, dataset)
}

fn entry(place: u64, size: u64) -> LeasedChunk {
    LeasedChunk { chunk: [place][..].into(), size, skipped: 0 }
}

fn filled(store: &Counting, file: &File, len: u64, value: u8) -> Lease {
    let lease = file.lease(len).unwrap();
    store.write_at(lease.offset(), &vec![value; len as usize]).map(|()| lease).unwrap()
}

/// The one value of each chunk, after closing.
fn values(store: Arc<Counting>, file: &File) -> Vec<u8> {
    file.close().unwrap();
    let file = File::from_store(store, Access::Read, &Options::default()).unwrap();
    let mut all = vec![9; 4 * CHUNK as usize];
    let dataset = file.root().get(b"x").unwrap().into_dataset().unwrap();
    dataset.read_into(&Selection::all(&[4 * CHUNK]), &mut all).unwrap();
    assert!(all.chunks(CHUNK as usize).all(|chunk| chunk.iter().all(|&it| it == chunk[0])));
    all.into_iter().step_by(CHUNK as usize).collect()
}

#[test]
fn leased_chunks_are_committed_unread_and_the_rest_of_the_lease_is_reused() {
    let (store, file, dataset) = begin();
    let lease = filled(&store, &file, 4 * CHUNK, 7);
    assert_eq!(lease.offset() % 4096, 0);
    store.take();
    dataset.adopt_chunks(lease, &[entry(2, CHUNK), entry(0, CHUNK)]).and_then(|()| file.commit()).unwrap();
    let counts = store.take();
    assert!(counts.bytes_read + counts.bytes_written < CHUNK / 8, "{counts:?}");
    dataset.write_chunk(&[1], &vec![1; CHUNK as usize], 0).unwrap();
    assert_eq!(values(store.clone(), &file), [7, 1, 7, 0]);
    assert!(store.size().unwrap() < 4 * CHUNK + CHUNK / 8);
}

#[test]
fn a_lost_holder_may_write_after_commits_rollbacks_and_later_writers() {
    let (store, file, dataset) = begin();
    let offset = file.lease(CHUNK).unwrap().offset();
    file.rollback().unwrap();
    dataset.write_chunk(&[0], &vec![1; CHUNK as usize], 0).and_then(|()| file.commit()).unwrap();
    let last = file.lease(CHUNK).unwrap().offset();
    file.close().unwrap();
    let file = File::from_store(store.clone(), Access::Edit, &Options::default()).unwrap();
    let dataset = file.root().get(b"x").unwrap().into_dataset().unwrap();
    dataset.write_chunk(&[1], &vec![2; CHUNK as usize], 0).and_then(|()| file.commit()).unwrap();
    [offset, last].into_iter().for_each(|at| store.write_at(at, &vec![0xff; CHUNK as usize]).unwrap());
    assert_eq!(values(store, &file), [1, 2, 0, 0]);
}

#[test]
fn a_rollback_frees_what_was_adopted() {
    let (store, file, dataset) = begin();
    let lease = filled(&store, &file, CHUNK, 7);
    dataset.adopt_chunks(lease, &[entry(0, CHUNK)]).and_then(|()| file.rollback()).unwrap();
    assert_eq!(values(store.clone(), &file), [0; 4]);
    assert!(store.size().unwrap() < CHUNK / 8);
}

#[test]
fn chunks_that_do_not_fit_and_another_files_lease_are_refused() {
    let ((store, file, dataset), (_, other, _)) = (begin(), begin());
    let wrong = [vec![entry(0, CHUNK), entry(1, CHUNK)], vec![entry(4, CHUNK)], vec![entry(0, 5)]];
    for chunks in wrong {
        assert!(dataset.adopt_chunks(filled(&store, &file, CHUNK, 7), &chunks).is_err());
    }
    assert!(dataset.adopt_chunks(other.lease(CHUNK).unwrap(), &[entry(0, CHUNK)]).is_err());
    assert!(file.lease(u64::MAX).is_err());
    assert_eq!(values(store, &file), [0; 4]);
}

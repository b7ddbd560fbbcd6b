use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use esker_array::Selection;
use esker_netcdf::{Access, File, Kind, Options, Type, status};
use esker_store::faults::{Failure, Injector};

use crate::{CLASSIC, FILL, Image, KINDS, all, create, ints, numbers, put, status_of, variable};

fn sample(kind: Kind) -> Vec<u8> {
    let (image, file) = create(kind);
    let root = file.root();
    let axes = [root.add_dimension("t", None).unwrap(), root.add_dimension("x", Some(4)).unwrap()];
    root.attributes().set_text("title", "sample").unwrap();
    put(&root.add_variable("x", &Type::Int, &axes[1..]).unwrap(), &[0], &[4], 1..5);
    put(&root.add_variable("v", &Type::Int, &axes).unwrap(), &[0, 0], &[3, 4], 1..13);
    file.close().unwrap();
    image.memory.to_vec()
}

#[test]
fn the_specifications_example_is_written_byte_for_byte() {
    let (image, file) = create(Kind::Classic);
    let dim = file.root().add_dimension("dim", Some(5)).unwrap();
    let values = [3i16, 1, 4, 1, 5].map(i16::to_ne_bytes).concat();
    file.root()
        .add_variable("vx", &Type::Short, &[dim])
        .unwrap()
        .write_from(&Selection::all(&[5]), &values)
        .unwrap();
    file.close().unwrap();
    let words: [u32; 23] = [
        0x4344_4601,
        0,
        10,
        1,
        3,
        0x6469_6d00,
        5,
        0,
        0,
        11,
        1,
        2,
        0x7678_0000,
        1,
        0,
        0,
        0,
        3,
        12,
        80,
        0x3_0001,
        0x4_0001,
        0x5_8001,
    ];
    assert_eq!(image.memory.to_vec(), words.map(u32::to_be_bytes).concat());
}

#[test]
fn the_missing_part_of_a_file_is_an_error_and_the_rest_reads() {
    for kind in CLASSIC {
        let bytes = sample(kind);
        for len in 0..bytes.len() {
            let image = Image::of(bytes[..len].to_vec());
            assert!(File::from_store(image.clone(), Access::Edit, &Options::default()).is_err());
            let opened = File::from_store(image, Access::Read, &Options::default());
            assert_eq!(opened.is_ok(), len >= bytes.len() - 64);
            let Ok(file) = opened else { continue };
            for record in 0..3 {
                let read = variable(&file.root(), "v").read(&Selection::block(&[record as u64, 0], &[1, 4]));
                match len + 16 * (2 - record as usize) >= bytes.len() {
                    true => assert!(numbers(&read.unwrap()).into_iter().eq(record * 4 + 1..record * 4 + 5)),
                    false => assert_eq!(status_of(read), status::ETRUNC),
                }
            }
        }
    }
}

#[test]
fn a_changed_byte_gives_values_or_an_error() {
    let mut rng = fastrand::Rng::with_seed(1);
    for kind in KINDS {
        let (bytes, mut refused) = (sample(kind), 0);
        for _ in 0..1500 {
            let mut bytes = bytes.clone();
            let at = rng.usize(..bytes.len());
            bytes[at] = [0, 0xff, 0x7f, rng.u8(..)][rng.usize(..4)];
            let read = || -> esker_error::Result<()> {
                let root = File::from_store(Image::of(bytes), Access::Read, &Options::default())?.root();
                root.attributes().list()?;
                root.variables()?.iter().try_for_each(|variable| variable.read_all().map(drop))
            };
            refused += usize::from(read().is_err());
        }
        assert!(refused > 0);
    }
}

#[test]
fn values_are_written_once_and_small_records_together() {
    let (image, file) = create(Kind::Offset64);
    let root = file.root();
    let (t, x) = (root.add_dimension("t", None).unwrap(), root.add_dimension("x", Some(500_000)).unwrap());
    let fixed = root.add_variable("fixed", &Type::Int, &[x]).unwrap();
    let series =
        ["a", "b"].map(|name| root.add_variable(name, &Type::Int, std::slice::from_ref(&t)).unwrap());
    put(&fixed, &[0], &[499_999], 0..499_999);
    for record in 0..5000 {
        series.iter().for_each(|variable| put(variable, &[record as u64], &[1], [record]));
    }
    file.close().unwrap();
    assert!(image.written.load(Relaxed) <= image.memory.to_vec().len() + 32 + 512);
    assert!(image.writes.load(Relaxed) < 20);
    let root = image.open(Access::Read).root();
    assert!(all(&root, "b").into_iter().eq(0..5000));
    assert!(all(&root, "fixed").into_iter().eq((0..499_999).chain([FILL])));
    assert!(image.reads.load(Relaxed) < 30);
}

#[test]
fn threads_write_interleaved_records_and_large_ones_move() {
    for width in [1, 30_000] {
        let (image, file) = create(Kind::Classic);
        let root = file.root();
        let axes = [root.add_dimension("t", None).unwrap(), root.add_dimension("x", Some(width)).unwrap()];
        let len = 4 * width as i32;
        std::thread::scope(|scope| {
            for n in 0..4 {
                let (root, axes) = (&root, &axes);
                scope.spawn(move || {
                    let added = root.add_variable(format!("v{n}"), &Type::Int, axes).unwrap();
                    (0..2).for_each(|half| put(&added, &[4 * half, 0], &[4, width], n..n + len));
                });
            }
        });
        file.commit().unwrap();
        root.add_variable("late", &Type::Int, &axes).unwrap();
        file.close().unwrap();
        let root = image.open(Access::Read).root();
        (0..4).for_each(|n| {
            assert!(all(&root, &format!("v{n}")).into_iter().eq((n..n + len).chain(n..n + len)))
        });
        assert_eq!(all(&root, "late"), vec![FILL; 2 * len as usize]);
    }
}

#[test]
fn a_grown_header_moves_the_values_in_place_and_only_at_the_commit() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("a b.nc");
    std::fs::write(&path, sample(Kind::Classic)).unwrap();
    let reader = File::open(&path).unwrap();
    let writer =
        File::open_with(&path, Access::Edit, &Options { durable: true, ..Options::default() }).unwrap();
    let t = writer.root().dimension("t").unwrap().unwrap();
    put(&writer.root().add_variable("w", &Type::Int, &[t]).unwrap(), &[3], &[1], [7]);
    assert_eq!(std::fs::read(&path).unwrap(), sample(Kind::Classic));
    let (identity, path) = (esker_store::identity(&path), folder.path().join("renamed.nc"));
    std::fs::rename(folder.path().join("a b.nc"), &path).unwrap();
    writer.commit().unwrap();
    assert_eq!(esker_store::identity(&path), identity);
    assert!(esker_store::open(&path, Access::Edit, Default::default()).is_err());
    assert_eq!(File::open_with(&path, Access::Edit, &Options::default()).unwrap().key(), writer.key());
    assert_eq!(std::fs::read_dir(folder.path()).unwrap().count(), 1);
    assert!(all(&reader.root(), "v").into_iter().eq(1..13));
    std::fs::rename(&path, folder.path().join("a b.nc")).unwrap();
    assert!(reader.refresh().unwrap());
    assert_eq!(all(&reader.root(), "w"), [FILL, FILL, FILL, 7]);
    assert!(all(&reader.root(), "v").into_iter().eq((1..13).chain([FILL; 4])));
}

#[test]
fn rollback_drops_records_and_overwritten_values() {
    let image = Image::of(sample(Kind::Classic));
    let file = image.open(Access::Edit);
    let v = variable(&file.root(), "v");
    put(&v, &[3, 0], &[1, 4], 0..4);
    file.rollback().unwrap();
    assert_eq!(image.memory.to_vec(), sample(Kind::Classic));
    put(&v, &[2, 0], &[2, 1], [0, 0]);
    file.rollback().unwrap();
    assert_eq!(v.shape().unwrap()[..], [3, 4]);
    assert_eq!(image.memory.to_vec(), sample(Kind::Classic));
}

#[test]
fn the_first_values_after_a_commit_are_written_once_and_still_roll_back() {
    const LEN: i32 = 1 << 19;
    let (image, file) = create(Kind::Offset64);
    let x = [file.root().add_dimension("x", Some(LEN as u64)).unwrap()];
    let both = ["a", "b"].map(|name| file.root().add_variable(name, &Type::Int, &x).unwrap());
    file.commit().unwrap();
    let (reader, filled) = (image.open(Access::Read), image.memory.to_vec());
    put(&both[0], &[0], &[LEN as u64], 0..LEN);
    for root in [reader.root(), image.snapshot().open(Access::Read).root()] {
        assert_eq!(all(&root, "a"), vec![FILL; LEN as usize]);
    }
    file.rollback().unwrap();
    assert!(image.memory.to_vec() == filled);
    image.written.store(0, Relaxed);
    put(&both[1], &[0], &[LEN as u64], 0..LEN);
    file.close().unwrap();
    assert!(image.written.load(Relaxed) < LEN as usize * 4 * 102 / 100, "{:?}", image.written);
    assert!(all(&reader.root(), "b").into_iter().eq(0..LEN));
}

#[test]
fn a_move_takes_little_more_room_than_the_file() {
    let (image, file) = create(Kind::Classic);
    let x = [file.root().add_dimension("x", Some(200_000)).unwrap()];
    put(&file.root().add_variable("v", &Type::Int, &x).unwrap(), &[0], &[200_000], 0..200_000);
    file.close().unwrap();
    let store = Injector::new(image.memory.to_vec());
    store.fail(Some(Failure::Beyond(1_100_000)));
    let file = File::from_store(store.clone(), Access::Edit, &Options::default()).unwrap();
    file.root().attributes().set_text("title", "moved").unwrap();
    file.close().unwrap();
    assert!(all(&Image::of(store.to_vec()).open(Access::Read).root(), "v").into_iter().eq(0..200_000));
}

#[test]
fn a_writer_that_no_lock_kept_out_loses_no_commit_of_another() {
    type Change = fn(&File) -> esker_error::Result<()>;
    fn write(file: &File, start: [u64; 2]) -> esker_error::Result<()> {
        variable(&file.root(), "v").write(&Selection::block(&start, &[1, 1]), &ints([-1]))
    }
    let changes: [Change; 5] = [
        |file| write(file, [3, 0]),
        |file| write(file, [30_000, 1]),
        |file| write(file, [0, 2]),
        |file| file.root().attributes().set_text("title", "SAMPLE"),
        |file| file.root().attributes().set_text("history", "grown"),
    ];
    for (one, other) in (0..5).flat_map(|one| (0..5).map(move |other| (one, other))) {
        let (shared, alone) = (Image::of(sample(Kind::Classic)), Image::of(sample(Kind::Classic)));
        let first = shared.open(Access::Edit);
        changes[one](&first).unwrap();
        let commit = |image: &Arc<Image>, change: Change| {
            let file = image.open(Access::Edit);
            change(&file).and_then(|()| file.close()).unwrap();
        };
        [&shared, &alone].into_iter().for_each(|image| commit(image, changes[other]));
        match first.close() {
            Ok(()) => commit(&alone, changes[one]),
            Err(error) => assert!(error.to_string().contains("another writer"), "{error}"),
        }
        assert!(shared.memory.to_vec() == alone.memory.to_vec(), "{one}, {other}");
    }
}

#[test]
fn only_the_last_variable_may_pass_the_size_limit() {
    let (_, file) = create(Kind::Classic);
    assert_eq!(status_of(file.root().add_dimension("x", Some(1 << 31))), status::EDIMSIZE);
    let x = [file.root().add_dimension("x", Some(1 << 30)).unwrap()];
    ["a", "b"].iter().for_each(|name| drop(file.root().add_variable(name, &Type::Int, &x).unwrap()));
    assert_eq!(status_of(file.end_definitions(None)), status::EVARSIZE);
}

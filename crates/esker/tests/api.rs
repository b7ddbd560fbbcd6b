//! The public interface, as a user meets it.

use esker::netcdf::Kind;
use esker::{Axis, BString, ErrorKind, Mode, Options, Selection, Storage, Type, hdf5, netcdf};

fn kind_of<T>(result: esker::Result<T>) -> Option<ErrorKind> {
    result.err().map(|error| error.kind())
}

fn grid(folder: &tempfile::TempDir) -> (hdf5::File, hdf5::Dataset) {
    let file = hdf5::File::create(folder.path().join("é a.h5")).unwrap();
    let grid =
        file.root().create_dataset::<i32>("grid", &[3, 4], &Storage::default().chunks(&[2, 3])).unwrap();
    grid.write(.., &(0..12).collect::<Vec<i32>>()).unwrap();
    (file, grid)
}

#[test]
fn selections_pick_in_row_major_order() {
    let folder = tempfile::tempdir().unwrap();
    let (_file, grid) = grid(&folder);
    let read = |selection: Selection| grid.read::<i32>(selection).unwrap();
    assert_eq!(read((1.., 1..3).into()), [5, 6, 9, 10]);
    assert_eq!(read((2, Axis::every(3, ..)).into()), [8, 11]);
    assert_eq!(read((0, Axis::every(2, vec![3, 2, 1])).into()), [3, 1]);
    assert_eq!(read([2, 3].into_iter().collect()), [11]);
    assert_eq!(read((3..).into()), [0; 0]);
    assert_eq!(read((..1, 1..=2).into()), [1, 2]);
    assert_eq!(read((..=1, 3).into()), [3, 7]);
}

#[test]
fn a_bad_selection_names_the_file_and_the_dataset() {
    let folder = tempfile::tempdir().unwrap();
    let (_file, grid) = grid(&folder);
    let message = grid.read::<i32>(3).unwrap_err().to_string();
    assert!(message.contains("é a.h5: /grid: index 3"), "{message}");
    assert_eq!(kind_of(grid.read::<i32>(u64::MAX)), Some(ErrorKind::OutOfBounds));
    assert_eq!(kind_of(grid.read::<i32>(4..)), Some(ErrorKind::OutOfBounds));
    assert_eq!(kind_of(grid.read::<i32>((0, 0, 0))), Some(ErrorKind::Misuse));
    assert_eq!(kind_of(grid.read::<i32>(Axis::every(0, ..))), Some(ErrorKind::Misuse));
    assert_eq!(kind_of(grid.read_into(0, &mut [0i64; 3])), Some(ErrorKind::Misuse));
    assert_eq!(kind_of(grid.write(0, &[0i16; 5])), Some(ErrorKind::Misuse));
}

#[test]
fn numbers_convert_only_without_loss() {
    let folder = tempfile::tempdir().unwrap();
    let (_file, grid) = grid(&folder);
    grid.write((0, 0..2), &[u16::MAX, 7]).unwrap();
    assert_eq!(grid.read::<f64>((0, 0..2)).unwrap(), [65535., 7.]);
    assert_eq!(grid.read::<i64>((0, 0)).unwrap(), [65535]);
    let refusals = [
        kind_of(grid.read::<f32>(..)),
        kind_of(grid.read::<u64>(..)),
        kind_of(grid.read::<String>(..)),
        kind_of(grid.write((0, 0), &[1u32])),
        kind_of(grid.write((0, 0), &[1f32])),
    ];
    assert_eq!(refusals, [Some(ErrorKind::WrongType); 5]);
}

#[test]
fn text_that_is_not_utf8_reads_as_bytes() {
    let folder = tempfile::tempdir().unwrap();
    let (file, _) = grid(&folder);
    let name = BString::from(b"caf\xe9");
    let text = file.root().create_dataset::<BString>(&name, &[], &Storage::default()).unwrap();
    text.write(.., std::slice::from_ref(&name)).unwrap();
    assert_eq!(file.root().names().unwrap(), [name.clone(), "grid".into()]);
    assert_eq!(text.read::<BString>(..).unwrap(), [name]);
    assert_eq!(kind_of(text.read::<String>(..)), Some(ErrorKind::WrongType));
    assert_eq!(kind_of(text.write(.., &["a\0b".to_owned()])), Some(ErrorKind::Misuse));
}

#[test]
fn a_transaction_that_fails_or_panics_leaves_nothing() {
    let folder = tempfile::tempdir().unwrap();
    let (file, grid) = grid(&folder);
    let failed = file.transaction(|| grid.write((0, 0), &[99]).and_then(|()| file.root().remove("none")));
    assert_eq!(kind_of(failed), Some(ErrorKind::NotFound));
    let change = || -> esker::Result<()> { grid.write((0, 1), &[99]).map(|()| panic!("stop")) };
    assert!(std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| file.transaction(change))).is_err());
    assert_eq!(grid.read::<i32>((0, 0..2)).unwrap(), [0, 1]);
}

#[test]
fn an_inner_commit_does_not_survive_a_failed_transaction() {
    let folder = tempfile::tempdir().unwrap();
    let (file, grid) = grid(&folder);
    let failed = file.transaction(|| {
        grid.write((0, 0), &[99]).and_then(|()| file.commit())?;
        file.transaction(|| grid.write((0, 1), &[99]))?;
        file.root().remove("none")
    });
    assert_eq!(kind_of(failed), Some(ErrorKind::NotFound));
    assert_eq!(grid.read::<i32>((0, 0..2)).unwrap(), [0, 1]);
    file.close().unwrap();
}

#[test]
fn an_inner_failure_fails_the_transaction_around_it() {
    let folder = tempfile::tempdir().unwrap();
    for kind in [Kind::Classic, Kind::Netcdf4] {
        let file = netcdf::File::create(folder.path().join(format!("{kind:?}.nc")), kind).unwrap();
        let notes = file.root().attributes();
        let failed = file.transaction(|| {
            notes.set("first", 1).and_then(|()| file.commit())?;
            assert!(file.transaction(|| file.root().variable("none")).is_err());
            notes.set("second", 2)
        });
        assert!(failed.unwrap_err().to_string().contains("were dropped"));
        file.transaction(|| notes.set("third", 3)).unwrap();
        assert_eq!(notes.names().unwrap(), ["third"]);
    }
}

#[test]
fn every_kind_of_netcdf_file_takes_records_that_a_reader_follows() {
    let folder = tempfile::tempdir().unwrap();
    for kind in [Kind::Classic, Kind::Offset64, Kind::Data64, Kind::Netcdf4, Kind::Netcdf4Classic] {
        let path = folder.path().join(format!("{kind:?}.nc"));
        let file = netcdf::File::create(&path, kind).unwrap();
        file.root().create_dimension("time", None).unwrap();
        let depth = file.root().create_variable::<i16>("depth", &["time"], &Storage::default()).unwrap();
        depth.attributes().set("_FillValue", -1i16).unwrap();
        depth.attributes().set_text("units", "m").unwrap();
        depth.write(1, &[5i16]).unwrap();
        file.close().unwrap();

        let writer = netcdf::File::open_with(&path, &Options::new(Mode::Edit)).unwrap();
        let reader = netcdf::File::open(&path).unwrap();
        let seen = reader.root().variable("depth").unwrap();
        writer.transaction(|| writer.root().variable("depth")?.write(2, &[6i8])).unwrap();
        assert_eq!(seen.read::<f32>(..).unwrap(), [-1., 5.]);
        assert!(reader.wait(None).unwrap());
        assert_eq!(seen.read::<f32>(..).unwrap(), [-1., 5., 6.]);
        assert_eq!((reader.kind().unwrap(), seen.datatype().unwrap()), (kind, Type::I16));
        assert_eq!(seen.attributes().names().unwrap(), ["_FillValue", "units"]);
        assert_eq!(seen.attributes().get("units").unwrap().unwrap().value::<String>().unwrap(), "m");
        assert_eq!(kind_of(reader.root().variable("none")), Some(ErrorKind::NotFound));
    }
}

#[test]
fn a_panic_commits_nothing_in_any_kind_of_file() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("a");
    for kind in [None, Some(Kind::Classic), Some(Kind::Netcdf4)] {
        let half_done = || -> esker::Result<()> {
            let attributes = match kind {
                Some(kind) => netcdf::File::create(&path, kind)?.root().attributes(),
                None => hdf5::File::create(&path)?.root().attributes(),
            };
            attributes.set("half", 1)?;
            panic!("stop")
        };
        assert!(std::panic::catch_unwind(half_done).is_err());
        let names = netcdf::File::open(&path).unwrap().root().attributes().names().unwrap();
        assert_eq!(names, [""; 0], "{kind:?}");
    }
}

#[test]
fn a_dataset_that_cannot_be_made_is_refused() {
    let folder = tempfile::tempdir().unwrap();
    let root = grid(&folder).0.root();
    let (plain, packed) = (Storage::default(), Storage::default().deflate(1));
    let refusals = [
        root.create_growing_dataset::<u8>("a", &[1, 1], &[None], &plain),
        root.create_growing_dataset::<u8>("a", &[1], &[None, None], &plain),
        root.create_growing_dataset::<u8>("a", &[2], &[Some(1)], &plain),
        root.create_dataset::<u8>("a", &[], &packed),
        root.create_dataset::<u8>("a", &[1], &plain.chunks(&[0])),
    ];
    assert_eq!(refusals.each_ref().map(|result| result.is_err()), [true; 5], "{refusals:?}");
    assert_eq!(root.names().unwrap(), ["grid"]);
}

#[test]
fn a_copy_rounds_and_chooses_chunks_as_it_is_asked() -> esker::Result<()> {
    let folder = tempfile::tempdir()?;
    let [source, target] = ["source.nc", "target.nc"].map(|name| folder.path().join(name));
    let file = netcdf::File::create(&source, Kind::Classic)?;
    for name in ["time", "y", "x"] {
        file.root().create_dimension(name, Some(32))?;
    }
    let air = file.root().create_variable::<f32>("air", &["time", "y", "x"], &Storage::default())?;
    air.write(.., &vec![1.1f32; 32 * 32 * 32]).and_then(|()| file.close())?;

    let usual = esker::CopyOptions::default;
    let options = usual().filter("*,shuffle|zstd,3").significant_bits("air=3").verify().cloud();
    esker::copy(&source, &target, &options.chunk_size(16384).chunk_for(esker::Reading::Maps))?;
    let air = netcdf::File::open(&target)?.root().variable("air")?;
    assert_eq!((air.read_value::<f32>((0, 0, 0))?, air.chunks()?), (1.125, Some(vec![4, 32, 32])));

    let again = folder.path().join("again.nc");
    esker::copy(&target, &again, &usual().deflate(0).only_if_smaller())?;
    assert_eq!(std::fs::read(&again)?, std::fs::read(&target)?);
    assert_eq!(
        kind_of(esker::copy(&source, &again, &usual().significant_digits("0"))),
        Some(ErrorKind::Misuse)
    );
    Ok(())
}

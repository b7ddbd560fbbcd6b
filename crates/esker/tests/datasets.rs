//! Building, indexing, growing and linking datasets.

use esker::hdf5::{File, Group, Link};
use esker::ndarray::{Array2, ArrayD, Ix1, Ix2, array};
use esker::{Axis, ErrorKind, Storage, at, netcdf};

fn root() -> (tempfile::TempDir, Group) {
    let folder = tempfile::tempdir().unwrap();
    let root = File::create(folder.path().join("a.h5")).unwrap().root();
    (folder, root)
}

fn kind_of<T>(result: esker::Result<T>) -> Option<ErrorKind> {
    result.err().map(|error| error.kind())
}

/// A second integer type in `Axis::from` would make each of these an `i32`.
#[test]
fn a_plain_number_in_a_selection_is_a_u64() -> esker::Result<()> {
    let (_folder, root) = root();
    let long = root.create_dataset::<u64>("long", &[1 << 33], &Storage::default().chunks(&[4]))?;
    for index in 0..2 {
        long.write(index, &[index])?;
    }
    assert_eq!(long.read::<u64>(vec![5_000_000_000, 1])?, [0, 1]);
    assert_eq!(long.read::<u64>(Axis::every(1 << 32, 1..))?, [1, 0]);
    Ok(())
}

#[test]
fn at_takes_any_integer_and_counts_from_the_end() -> esker::Result<()> {
    let (_folder, root) = root();
    let grid = root.new_dataset().shape([3, 4]).create_from("grid", &Vec::from_iter(0..12))?;
    let (row, step): (usize, usize) = (1, 3);
    assert_eq!(grid.read::<i32>(at![row, ..;step])?, [4, 7]);
    assert_eq!(grid.read::<i32>(at![-1, 1..-1])?, [9, 10]);
    assert_eq!(grid.read::<i32>(at![vec![row, 0], -2..=-1])?, [6, 7, 2, 3]);
    assert_eq!(grid.read::<i32>(at![])?.len(), 12);
    assert_eq!(kind_of(grid.read::<i32>(at![-4])), Some(ErrorKind::OutOfBounds));
    assert_eq!(kind_of(grid.read::<i32>(..=u64::MAX)), Some(ErrorKind::OutOfBounds));
    assert_eq!(kind_of(grid.read::<i32>(at![..;-1])), Some(ErrorKind::Misuse));
    assert_eq!(kind_of(grid.read_value::<i32>(0)), Some(ErrorKind::Misuse));
    Ok(())
}

#[test]
fn arrays_keep_their_shape_whatever_their_order_in_memory() -> esker::Result<()> {
    let (folder, root) = root();
    let given = array![[1, 2, 3], [4, 5, 6]];
    let grid = root.new_dataset().growing().create_from_array("grid", &given.t())?;
    assert_eq!(grid.read_array(..).map(|it: Array2<i32>| it)?, given.t());
    assert_eq!(grid.append_array(&array![7, 8])?, 3);
    assert_eq!(grid.read_array::<i64, Ix1>((.., 1))?, array![4, 5, 6, 8]);
    assert_eq!(grid.read_array(1..2).map(|it: ArrayD<i32>| it)?.shape(), [1, 2]);
    assert_eq!(kind_of(grid.read_array::<i32, Ix1>(..)), Some(ErrorKind::Misuse));
    assert_eq!(kind_of(grid.write_array(..3, &given)), Some(ErrorKind::Misuse));
    assert_eq!(kind_of(grid.append_array(&given)), Some(ErrorKind::Misuse));

    let root = netcdf::File::create(folder.path().join("a.nc"), netcdf::Kind::Classic)?.root();
    root.create_dimension("time", None)?;
    root.create_dimension("x", Some(3))?;
    let records = root.create_variable::<i32>("records", &["time", "x"], &Storage::default())?;
    records.write_array(.., &given)?;
    assert_eq!(kind_of(records.write(2.., &[0; 4])), Some(ErrorKind::Misuse));
    records.write(2.., &[7, 8, 9])?;
    assert_eq!(records.read_array::<i32, Ix1>((.., 2))?, array![3, 6, 9]);
    Ok(())
}

#[test]
fn threads_append_whole_rows_and_a_failure_adds_none() -> esker::Result<()> {
    let (_folder, root) = root();
    let rows = root.new_dataset::<u32>().shape([0, 2]).growing().create("rows")?;
    assert_eq!(rows.chunks()?, Some(vec![2048, 2]));
    std::thread::scope(|scope| {
        for thread in 0..4 {
            let rows = &rows;
            scope.spawn(move || {
                for value in (0..50).map(|turn| 50 * thread + turn) {
                    let at = rows.append(&[value; 2]).unwrap();
                    assert_eq!(rows.read::<u32>(at).unwrap(), [value; 2]);
                }
            });
        }
    });
    assert_eq!(kind_of(rows.append(&[1u32; 3])), Some(ErrorKind::Misuse));
    assert_eq!(kind_of(rows.append(&[0.5; 2])), Some(ErrorKind::WrongType));
    assert_eq!((rows.append::<u32>(&[])?, rows.shape()?), (200, vec![200, 2]));

    let columns = root.new_dataset::<i32>().shape([2, 0]).max_shape([Some(2), None]).create("columns")?;
    columns.append(&[1, 2]).and_then(|_| columns.append(&[3, 4]))?;
    assert_eq!(columns.read::<i32>(..)?, [1, 3, 2, 4]);
    assert_eq!(
        kind_of(root.new_dataset().create_from("fixed", &[1])?.append(&[2])),
        Some(ErrorKind::OutOfBounds)
    );
    Ok(())
}

#[test]
fn a_builder_that_fails_leaves_no_dataset() {
    let (_folder, root) = root();
    let new = || root.new_dataset::<String>();
    let refusals = [
        new().shape([-1]).create("a"),
        new().shape([0; 0]).growing().create("a"),
        new().fill_value("\0".into()).shape([1]).create("a"),
        new().shape([2]).create_from("a", &["one".into()]),
        new().shape([2]).chunks([1, 1]).create("a"),
        root.create_dataset::<f32>("a", &[1], &Storage::default().significant_bits(3)),
    ];
    assert_eq!(refusals.each_ref().map(Result::is_err), [true; 6], "{refusals:?}");
    assert_eq!(root.names().unwrap(), [""; 0]);
    let words = new().fill_value("none".into()).shape([1]).create("a").unwrap();
    assert_eq!([words.read_value::<String>(0).unwrap(), words.fill_value().unwrap()], ["none"; 2]);
}

#[test]
fn a_compressed_chunk_moves_between_datasets_as_it_is() -> esker::Result<()> {
    let (_folder, root) = root();
    let builder = root.new_dataset::<u16>().shape([2, 64]).chunks([1, 64]).bitshuffle_lz4();
    let (source, target) = (builder.create_from("source", &[7; 128])?, builder.create("target")?);
    let (bytes, mask) = source.read_chunk([0, 0])?.unwrap();
    target.write_chunk([1, 0], &bytes, mask)?;
    assert_eq!(target.read::<u16>((.., 5))?, [0, 7]);
    let listed = Vec::from_iter(target.stored_chunks()?.into_iter().map(|it| (it.start, it.size)));
    assert_eq!((listed, target.filters()?[0].0), (vec![(vec![1, 0], bytes.len() as u64)], 32008));
    assert_eq!(kind_of(target.write_chunk([0, 1], &bytes, 0)), Some(ErrorKind::Misuse));
    assert_eq!(kind_of(target.write_chunk([2, 0], &bytes, 0)), Some(ErrorKind::OutOfBounds));
    Ok(())
}

#[test]
fn a_name_or_a_target_that_cannot_be_stored_makes_no_link() {
    let (_folder, root) = root();
    let refusals = [
        root.link_soft("", "/a"),
        root.link_soft("a", ""),
        root.link_soft("a", "b\0c"),
        root.link_external("a", "", "/b"),
        root.link_external("a", "b\0.h5", "/c"),
    ];
    assert_eq!(refusals.map(kind_of), [Some(ErrorKind::Misuse); 5]);
    assert_eq!(root.names().unwrap(), [""; 0]);
}

#[test]
fn a_writer_that_starts_again_finds_its_file_or_makes_it() -> esker::Result<()> {
    let (folder, options) = (tempfile::tempdir()?, esker::Options::new(esker::Mode::EditOrCreate));
    for run in 0..2 {
        let file = File::open_with(folder.path().join("a.h5"), &options)?;
        assert_eq!(file.root().contains("runs")?, run > 0);
        file.root().require_group("runs").and_then(|_| file.close())?;
    }
    assert_eq!(
        kind_of(netcdf::File::open_with(folder.path().join("a.nc"), &options)),
        Some(ErrorKind::Misuse)
    );
    Ok(())
}

#[test]
fn links_are_made_moved_and_removed_by_path() -> esker::Result<()> {
    let ((_folder, root), (_other_folder, other)) = (root(), root());
    let inner = root.create_group("a/é b/")?;
    assert_eq!(inner.new_dataset().create_from("data", &[1])?.path().unwrap(), "/a/é b/data");
    inner.link_hard("/c/hard", "data")?;
    inner.link_soft("soft", "data")?;
    assert_eq!(root.dataset("a/é b/soft")?.read::<i32>(..)?, [1]);
    root.remove("a/é b/data")?;
    assert_eq!((inner.contains("soft")?, inner.link("soft")?), (false, Link::Soft("data".into())));
    root.rename("c/hard", &inner, "d/moved")?;
    root.copy("a", &other, "e/f")?;
    assert_eq!(other.dataset("e/f/é b/d/moved")?.read::<i32>(..)?, [1]);
    assert_eq!(root.require_group("a/é b")?.names()?, ["d", "soft"]);
    assert!(!root.contains("a/é b/d/moved/below")?);
    assert_eq!(kind_of(root.create_group("a")), Some(ErrorKind::Exists));
    assert_eq!(kind_of(root.link("c/hard")), Some(ErrorKind::NotFound));
    assert_eq!(kind_of(inner.create_group("d/moved/below")), Some(ErrorKind::WrongType));
    Ok(())
}

#[test]
fn a_group_lists_its_groups_and_datasets() -> esker::Result<()> {
    let (_folder, root) = root();
    root.new_dataset().create_from("b", &[1])?;
    root.create_group("c/inner")?;
    root.link_soft("a", "b")?;
    root.link_soft("broken", "absent")?;
    let (groups, datasets) = (root.groups()?, root.datasets()?);
    assert_eq!(Vec::from_iter(groups.iter().map(|it| &it.0)), ["c"]);
    assert_eq!(Vec::from_iter(datasets.iter().map(|it| &it.0)), ["a", "b"]);
    assert!(groups[0].1.contains("inner")? && datasets[0].1.read::<i32>(..)? == [1]);
    Ok(())
}

#[test]
fn points_are_read_and_written_in_their_order() -> esker::Result<()> {
    let (_folder, root) = root();
    let grid = root.new_dataset().shape([2, 3]).deflate(1).create_from("grid", &Vec::from_iter(0..6))?;
    assert_eq!(grid.read_points::<f64>(&[[1, 2], [0, 1], [1, 2]])?, [5., 1., 5.]);
    assert_eq!(grid.read_points::<i32>(&[[0; 2]; 0])?, [0; 0]);
    grid.write_points(&[[1, 0], [0, 2]], &[-3i8, -2])?;
    assert_eq!(kind_of(grid.write_points(&[[0, 0], [2, 0]], &[9, 9])), Some(ErrorKind::OutOfBounds));
    assert_eq!(kind_of(grid.write_points(&[[0, 0]], &[9, 9])), Some(ErrorKind::Misuse));
    assert_eq!(kind_of(grid.read_points::<i32>(&[[0], [1]])), Some(ErrorKind::Misuse));
    assert_eq!(grid.read::<i32>(..)?, [0, 1, -2, -3, 4, 5]);
    Ok(())
}

#[test]
fn an_attribute_is_an_array_of_any_shape() -> esker::Result<()> {
    let (_folder, root) = root();
    root.attributes().set_array("turn", &array![[1, 2, 3], [4, 5, 6]].t())?;
    let turn = root.attributes().get("turn")?.unwrap();
    assert_eq!(turn.array::<i64, Ix2>()?, array![[1, 4], [2, 5], [3, 6]]);
    assert_eq!(kind_of(turn.array::<i64, Ix1>()), Some(ErrorKind::Misuse));
    Ok(())
}

#[test]
fn a_limit_on_growth_does_not_make_one_huge_chunk() -> esker::Result<()> {
    let (_folder, root) = root();
    for (limit, rows) in [(1_000_000, 2048), (10, 10)] {
        let builder = root.new_dataset::<u16>().shape([0, 4]).max_shape([Some(limit), Some(4)]);
        assert_eq!(builder.create(limit.to_string())?.chunks()?, Some(vec![rows, 4]));
    }
    Ok(())
}

#[test]
fn raw_files_hold_what_is_appended() -> esker::Result<()> {
    let (folder, root) = root();
    let [first, rest] = ["first.raw", "rest.raw"].map(|name| folder.path().join(name));
    let builder = root.new_dataset::<u16>().growing().big_endian().external(&first, 1, Some(2));
    assert_eq!(kind_of(builder.create("small")), Some(ErrorKind::Misuse));
    let builder = builder.external(&rest, 0, None);
    assert_eq!(kind_of(builder.clone().deflate(1).create("packed")), Some(ErrorKind::Misuse));
    let counts = builder.create("counts")?;
    counts.append(&[0x102u16, 0x304]).and_then(|_| counts.append(&[5u8]))?;
    assert_eq!(counts.read::<u16>(..)?, [0x102, 0x304, 5]);
    assert_eq!([std::fs::read(first)?, std::fs::read(rest)?], [&[0, 1, 2][..], &[3, 4, 0, 5]]);
    Ok(())
}

#[test]
fn a_virtual_part_must_fill_its_place() {
    let (_folder, root) = root();
    let builder = root.new_dataset::<u8>().shape([4]).virtual_part(.., "a.h5", "x", [6], 1..);
    assert_eq!(kind_of(builder.create("short")), Some(ErrorKind::Misuse));
}

#[test]
fn a_write_grows_every_unlimited_dimension_that_is_left_open() -> esker::Result<()> {
    let folder = tempfile::tempdir()?;
    let root = netcdf::File::create(folder.path().join("a.nc"), netcdf::Kind::Netcdf4)?.root();
    root.create_dimension("y", None).and_then(|_| root.create_dimension("x", None))?;
    let grid = root.create_variable::<i32>("grid", &["y", "x"], &Storage::default())?;
    grid.attributes().set("_FillValue", 0)?;
    grid.write_array(.., &array![[1, 2]])?;
    grid.write_array(.., &array![[1, 2, 3], [4, 5, 6]])?;
    assert_eq!(kind_of(grid.read::<i32>(3..)), Some(ErrorKind::OutOfBounds));
    grid.write(3.., &[7, 8, 9])?;
    assert_eq!(kind_of(grid.write(.., &[0; 16])), Some(ErrorKind::Misuse));
    assert_eq!(grid.read_array::<i32, Ix2>(..)?, array![[1, 2, 3], [4, 5, 6], [0, 0, 0], [7, 8, 9]]);
    assert_eq!(root.create_group("a")?.group("/")?.group("a/")?.variable("/grid")?.shape()?, [4, 3]);
    Ok(())
}

#[test]
fn a_netcdf_reader_sees_its_writer_go_and_the_bytes_open() -> esker::Result<()> {
    let folder = tempfile::tempdir()?;
    let path = folder.path().join("a.nc");
    for kind in [netcdf::Kind::Classic, netcdf::Kind::Netcdf4] {
        let writer = netcdf::File::create(&path, kind)?;
        writer.root().create_variable::<i32>("n", &[], &Storage::default())?.write(.., &[7])?;
        writer.commit()?;
        let reader = netcdf::File::open(&path)?;
        assert!(reader.has_writer()?);
        writer.close()?;
        assert!(!reader.has_writer()?);
        assert_eq!(
            netcdf::File::from_bytes(std::fs::read(&path)?)?.root().variable("n")?.read::<i32>(..)?,
            [7]
        );
    }
    assert_eq!(File::from_bytes(std::fs::read(&path)?)?.root().dataset("n")?.read::<i32>(..)?, [7]);
    assert_eq!(kind_of(File::from_bytes(Vec::new())), Some(ErrorKind::WrongFormat));
    Ok(())
}

//! Virtual datasets that grow with their sources.

use esker::hdf5::{Dataset, File};
use esker::{ErrorKind, at};

fn rows(file: &File) -> esker::Result<Dataset> {
    let rows = file.root().new_dataset::<i32>().shape([0, 2]).growing().create("rows")?;
    file.commit().map(|()| rows)
}

#[test]
fn a_reader_follows_sources_that_grow_in_other_files() -> esker::Result<()> {
    let folder = tempfile::tempdir()?;
    let path = |name: &str| folder.path().join(name);
    let file = File::create(path("all.h5"))?;
    let growing = || file.root().new_dataset::<i32>().growing().fill_value(-1);
    let modules = growing().shape([0, 2, 2]).virtual_growing((.., 0), "a.h5", "rows");
    modules.virtual_growing((.., 1), "b%.h5", "rows").create("modules")?;
    let turns = growing().shape([0, 2]).virtual_growing(at![..;2], "a.h5", "rows");
    turns.virtual_growing(at![1..;2], "b%.h5", "rows").create("turns")?;
    file.close()?;

    let viewer = File::open(path("all.h5"))?;
    let (modules, turns) = (viewer.root().dataset("modules")?, viewer.root().dataset("turns")?);
    assert_eq!(modules.shape()?, [0, 2, 2]);
    let (a, b) = (File::create(path("a.h5"))?, File::create(path("b%.h5"))?);
    let (left, right) = (rows(&a)?, rows(&b)?);
    a.transaction(|| left.append(&[1, 2, 3, 4]))?;
    b.transaction(|| right.append(&[5, 6]))?;
    viewer.refresh()?;
    assert_eq!(modules.read::<i32>(..)?, [1, 2, 5, 6, 3, 4, -1, -1]);
    assert_eq!(turns.read::<i32>(..)?, [1, 2, 5, 6, 3, 4]);

    b.transaction(|| right.append(&[7, 8, 9, 10]))?;
    assert_eq!(modules.shape()?, [2, 2, 2]);
    assert!(viewer.wait(Some(std::time::Duration::from_secs(5)))?);
    assert_eq!(modules.read::<i32>(1..)?, [3, 4, 7, 8, -1, -1, 9, 10]);
    assert_eq!(turns.read::<i32>((.., 0))?, [1, 5, 3, 7, -1, 9]);
    Ok(())
}

#[test]
fn numbered_sources_follow_each_other_up_to_a_gap() -> esker::Result<()> {
    let folder = tempfile::tempdir()?;
    let file = File::create(folder.path().join("all.h5"))?;
    file.root().new_dataset::<i32>().growing().virtual_numbered(..2, "%b%%.h5", "x").create("all")?;
    file.close()?;

    let viewer = File::open(folder.path().join("all.h5"))?;
    let all = viewer.root().dataset("all")?;
    for (number, seen) in [(0, &[0, 10][..]), (2, &[0, 10]), (1, &[0, 10, 1, 11, 2, 12])] {
        let part = File::create(folder.path().join(format!("{number}%.h5")))?;
        part.root().new_dataset().create_from("x", &[number, number + 10])?;
        part.close()?;
        viewer.refresh()?;
        assert_eq!(all.read::<i32>(..)?, seen);
    }
    Ok(())
}

#[test]
fn a_place_that_cannot_grow_makes_no_dataset() -> esker::Result<()> {
    let folder = tempfile::tempdir()?;
    let root = File::create(folder.path().join("a.h5"))?.root();
    let fixed = || root.new_dataset::<i32>().shape([0, 4]);
    let growing = || fixed().growing();
    for (builder, kind, words) in [
        (fixed().virtual_growing(.., ".", "x"), ErrorKind::Misuse, "growing()"),
        (growing().virtual_growing(..3, ".", "x"), ErrorKind::Misuse, "without an end"),
        (growing().virtual_growing((.., 4), ".", "x"), ErrorKind::OutOfBounds, "axis 1"),
        (growing().virtual_growing((.., 1..1), ".", "x"), ErrorKind::Misuse, "empty"),
        (growing().virtual_growing((.., vec![0, 1, 3]), ".", "x"), ErrorKind::Misuse, "indices and ranges"),
        (growing().virtual_numbered(.., ".", "%b"), ErrorKind::Misuse, "with an end"),
        (growing().virtual_numbered(..0, ".", "%b"), ErrorKind::Misuse, "with an end"),
        (growing().virtual_numbered(..2, ".", "x"), ErrorKind::Misuse, "%b"),
    ] {
        let error = builder.create("all").unwrap_err();
        assert!(error.kind() == kind && error.to_string().contains(words), "{error}");
    }
    assert!(root.names()?.is_empty());
    Ok(())
}

#[test]
fn only_its_sources_make_it_grow() -> esker::Result<()> {
    let folder = tempfile::tempdir()?;
    let file = File::create(folder.path().join("a.h5"))?;
    let source = rows(&file)?;
    let all = file.root().new_dataset::<i32>().shape([0, 2]).growing().virtual_growing(.., ".", "rows");
    let all = all.create("all")?;
    source.append(&[1, 2])?;
    assert!(all.append(&[3, 4]).is_err());
    assert_eq!((all.read::<i32>(..)?, source.read::<i32>(..)?), (vec![1, 2], vec![1, 2]));
    Ok(())
}

use std::time::{Duration, SystemTime};

use esker::hdf5::File;
use esker::versioned::{History, StageOptions};
use esker::{ErrorKind, Result, Storage, Type};

fn started(folder: &tempfile::TempDir) -> Result<History> {
    let history = History::open(&File::create(folder.path().join("a.h5"))?)?;
    let stage =
        history.stage_with("a", &StageOptions::default().time(SystemTime::UNIX_EPOCH).memory_budget(0))?;
    let storage = Storage::default().chunks(&[2, 2]).shuffle().deflate(1);
    let grid =
        stage.root().create_group("maps")?.create_filled_dataset::<i16>("grid", &[2, 3], &storage, -1)?;
    grid.write(0, &[1i16, 2, 3])?;
    grid.attributes()?.set_text("units", "m")?;
    let words = stage.root().create_dataset::<String>("words", &[2], &Storage::default())?;
    words.write(.., &["a", "bc"].map(String::from))?;
    stage.commit().map(|()| history)
}

#[test]
fn a_reader_finds_each_version_as_it_was_committed() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let history = started(&folder)?;
    let stage = history.stage("b")?;
    stage.root().dataset("/maps/grid")?.resize(&[3, 3])?;
    stage.root().remove("words")?;
    stage.commit()?;
    history.stage("abandoned")?.root().remove("maps")?;

    let seen = History::open(&File::open(folder.path().join("a.h5"))?)?;
    let versions = seen.versions()?;
    assert_eq!(Vec::from_iter(versions.iter().map(|it| it.parent.clone())), [None, Some("a".into())]);
    assert_eq!(versions[0].timestamp, "1970-01-01 00:00:00.000000+0000");
    assert_eq!(seen.as_of(SystemTime::UNIX_EPOCH + Duration::from_secs(9))?.as_ref(), versions.first());
    assert_eq!(seen.get("a")?.dataset("words")?.read::<String>(..)?, ["a", "bc"]);
    assert_eq!(seen.get("b")?.names()?, ["maps"]);
    let grid = seen.get("b")?.group("maps")?.dataset("grid")?;
    assert_eq!((grid.read::<i32>((.., 2))?, grid.chunks()?), (vec![3, -1, -1], vec![2, 2]));
    assert_eq!(grid.attributes()?.get("units")?.unwrap().value::<String>()?, "m");
    assert_eq!(seen.stage("c").err().unwrap().kind(), ErrorKind::ReadOnly);
    Ok(())
}

#[test]
fn only_a_live_stage_can_be_changed() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let history = started(&folder)?;
    let committed = history.get("a")?.dataset("maps/grid")?;
    assert_eq!(committed.write((0, 0), &[9i16]).unwrap_err().kind(), ErrorKind::ReadOnly);
    let stage = history.stage("b")?;
    let staged = stage.root().dataset("maps/grid")?;
    stage.commit()?;
    assert_eq!(staged.write((0, 0), &[9i16]).unwrap_err().kind(), ErrorKind::Closed);
    assert_eq!(history.stage("b").err().unwrap().kind(), ErrorKind::Exists);
    Ok(())
}

#[test]
fn deleting_and_rewriting_reach_every_version() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let history = started(&folder)?;
    let stage = history.stage_with("b", &StageOptions::default().empty())?;
    // The chunks, filters and fill value are those of the first.
    stage.root().create_dataset::<i16>("maps/grid", &[1, 2], &Storage::default())?.write((0, 0), &[5i16])?;
    stage.commit()?;

    let stale = history.get("a")?.dataset("maps/grid")?;
    assert_eq!(
        history.rewrite::<i8>("maps/grid", &Storage::default(), None).unwrap_err().kind(),
        ErrorKind::WrongType
    );
    history.rewrite::<f32>("maps/grid", &Storage::default().chunks(&[1, 3]), Some(0.5))?;
    assert_eq!(stale.read::<f32>(..).unwrap_err().kind(), ErrorKind::Misuse);
    assert_eq!(history.get("a")?.dataset("maps/grid")?.read::<f32>((.., 0))?, [1., 0.5]);

    history.delete(["a"])?;
    let grid = history.get("b")?.dataset("maps/grid")?;
    assert_eq!((grid.read::<f32>(..)?, grid.datatype()?), (vec![5., 0.5], Type::F32));
    history.delete(["b"])?;
    assert_eq!((history.current()?, history.versions()?), (None, Vec::new()));
    Ok(())
}

#[test]
fn strings_take_no_fill_value() {
    let folder = tempfile::tempdir().unwrap();
    let history = History::open(&File::create(folder.path().join("a.h5")).unwrap()).unwrap();
    let stage = history.stage("first").unwrap();
    let names = stage.root().create_dataset::<String>("names", &[2], &Storage::default()).unwrap();
    names.write(0, &["a".to_owned()]).unwrap();
    stage.commit().unwrap();
    let refused = history.rewrite("names", &Storage::default(), Some("none".to_owned()));
    assert_eq!(refused.unwrap_err().kind(), ErrorKind::Misuse);
    history.rewrite::<String>("names", &Storage::default().chunks(&[1]), None).unwrap();
    assert_eq!(
        history.get("first").unwrap().dataset("names").unwrap().read::<String>(..).unwrap(),
        ["a", ""]
    );
}

//! What the tests do to a history, and how they read it back.

use std::collections::BTreeMap;
use std::sync::Arc;

use bstr::BString;
use esker_array::{Datatype, Elements, Selection};
use esker_error::Result;
use esker_hdf5::{Dataset, File, Options, Order};
use esker_store::{Access, Memory, Store};
use esker_versions::{History, Stage, Template};

pub const TIME: &str = "2024-05-01 09:30:00.000000+0000";
pub const FILL: i32 = -1;

pub fn open(store: Arc<dyn Store>, access: Access) -> Result<History> {
    open_with(store, access, &Options::default())
}

pub fn open_with(store: Arc<dyn Store>, access: Access, options: &Options) -> Result<History> {
    History::open_or_create(&File::from_store(store, access, options)?.root(), b"/")
}

/// The bytes of a closed file with a history that has no versions.
pub fn empty_image() -> Vec<u8> {
    let store = Arc::new(Memory::default());
    open(store.clone(), Access::Create).unwrap().file().close().unwrap();
    store.to_vec()
}

pub fn template(chunk: &[u64]) -> Template {
    let fill = FILL.to_ne_bytes().to_vec();
    Template { datatype: Datatype::I32.into(), chunk: chunk.into(), filters: Vec::new(), fill }
}

pub fn bytes(values: impl IntoIterator<Item = i32>) -> Vec<u8> {
    values.into_iter().flat_map(i32::to_ne_bytes).collect()
}

/// Adds a version to the current one, and commits it.
pub fn add(history: &History, name: &str, change: impl FnOnce(&mut Stage) -> Result<()>) -> Result<()> {
    let mut stage = Stage::new(history, name.as_bytes(), None)?;
    change(&mut stage)?;
    stage.finish(TIME, true)?;
    history.file().commit()
}

/// Makes the dataset `x` anew, with values that count up from `first`.
pub fn counting(stage: &mut Stage, shape: &[u64], chunk: &[u64], first: i32) -> Result<()> {
    stage.create_dataset(b"x", template(chunk), shape)?;
    let values = bytes((first..).take(shape.iter().product::<u64>() as usize));
    stage.write(b"x", &Selection::all(shape), &values, &[])
}

pub fn set(stage: &mut Stage, at: &[u64], value: i32) -> Result<()> {
    stage.write(b"x", &Selection::block(at, &vec![1; at.len()]), &bytes([value]), &[])
}

pub fn dataset(history: &History, version: &str) -> Result<Dataset> {
    history.group(version.as_bytes())?.get(b"x")?.into_dataset()
}

/// Each version's parent and the values of its datasets, and the current version.
pub type Contents = (BTreeMap<BString, (Option<BString>, Vec<(BString, Elements)>)>, BString);

pub fn contents(history: &History) -> Result<Contents> {
    let mut versions = BTreeMap::new();
    for name in history.names()? {
        let (group, mut datasets) = (history.group(&name)?, Vec::new());
        for link in group.links(Order::Name)? {
            let dataset = group.follow(&link)?.into_dataset()?;
            datasets.push((link.name, dataset.read(&Selection::all(&dataset.shape()?))?));
        }
        versions.insert(name.clone(), (history.parent(&name)?, datasets));
    }
    Ok((versions, history.current()?))
}

pub fn assert_sound(store: Arc<dyn Store>) {
    esker_hdf5::check(store, &mut |object, error| panic!("{object}: {error}")).unwrap();
}

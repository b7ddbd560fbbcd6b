//! A seeded mix of every kind of edit, and a digest of all that a file holds.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;

use esker_array::{Axis, Datatype, Elements, Selection};
use esker_codec::Filter;
use esker_error::Result;
use esker_hdf5::{
    Dataset, DatasetSpec, Dataspace, File, FileSpace, Fill, Group, Kind, Layout, Libver, Object, Options,
    Order, Release, Target, UNLIMITED,
};
use esker_store::{Access, Memory, Store};
use fastrand::Rng;

/// A file in the oldest format, with the names that [`edit`] uses.
pub const STOCK: &[u8] = include_bytes!("../../../../tests/fixtures/stock.h5");
const DATASETS: u8 = 9;

/// How many seeds a sweep takes. `ESKER_SEEDS` widens it.
pub fn seeds(usual: u64) -> std::ops::Range<u64> {
    0..std::env::var("ESKER_SEEDS").map_or(usual, |count| count.parse().unwrap())
}

/// Every third seed has the chunk indexes of HDF5 1.10.
pub fn libver(seed: u64) -> Libver {
    if seed % 3 == 2 { Release::V110.into() } else { Libver::default() }
}

/// The seeds from this one on have a paged file.
const PAGED: u64 = 1680;

/// As [`seeds`], and so many more with a `paged` file.
pub fn seeds_and(usual: u64, paged: u64) -> impl Iterator<Item = u64> {
    seeds(usual).chain(seeds(paged).map(|seed| PAGED + seed))
}

/// Pages of 1000 bytes do not line up with those of memory.
pub fn space(seed: u64) -> FileSpace {
    let page = [4096, 1000, 65_536, 512][(seed + seed / 4) as usize % 4];
    if seed < PAGED { FileSpace::default() } else { FileSpace::paged(page) }
}

/// The shortest user block that the file can have, or 0 if it can have none.
pub fn user_block(seed: u64) -> u64 {
    space(seed).page().map_or(512, |page| if page.is_power_of_two() { page } else { 0 })
}

/// The bytes of a new file.
pub fn empty(options: &Options) -> Vec<u8> {
    let store = Arc::new(Memory::default());
    File::from_store(store.clone(), Access::Create, options).unwrap().close().unwrap();
    store.to_vec()
}

fn hash_values(datatype: &Datatype, values: &Elements, hasher: &mut DefaultHasher) {
    match datatype.has_slots() {
        true => values.bytes.chunks(datatype.size).for_each(|slot| values.items(slot, 1).hash(hasher)),
        false => values.bytes.hash(hasher),
    }
}

fn hash_object(object: Object, hasher: &mut DefaultHasher) -> Result<()> {
    for attribute in object.attributes(Order::Name)? {
        attribute.name.hash(hasher);
        hash_values(&attribute.datatype, &object.attribute_values(&attribute)?, hasher);
    }
    if object.kind()? == Kind::Dataset {
        let dataset = object.into_dataset()?;
        let shape = dataset.shape()?;
        shape.hash(hasher);
        hash_values(&*dataset.datatype()?, &dataset.read(&Selection::all(&shape))?, hasher);
        return Ok(());
    }
    let group = object.into_group()?;
    for link in group.links(Order::Name)? {
        link.name.hash(hasher);
        if matches!(link.target, Target::Hard(_)) {
            hash_object(group.follow(&link)?, hasher)?;
        }
    }
    Ok(())
}

/// Reads every name, shape and value.
pub fn digest(file: &File) -> Result<u64> {
    let mut hasher = DefaultHasher::new();
    hash_object((*file.root()).clone(), &mut hasher).map(|()| hasher.finish())
}

pub fn faults(store: Arc<dyn Store>) -> Vec<String> {
    let mut faults = Vec::new();
    let mut note = |path: &str, error: &_| {
        faults.push(format!("{path}: {error}"));
        Ok(())
    };
    esker_hdf5::check(store, &mut note).unwrap();
    faults
}

fn values(rng: &mut Rng, strings: bool, count: u64) -> Elements {
    let first = rng.u32(..);
    match strings {
        true => Elements::from_strings((0..count).map(|n| format!("{first}-{n}").repeat(rng.usize(..9)))),
        false => (0..count as u32).flat_map(|n| (first ^ n).to_le_bytes()).collect::<Vec<_>>().into(),
    }
}

/// Between them these have every layout and every index.
fn spec(number: u8) -> DatasetSpec {
    let chunked = |shape: [u64; 2], max: [u64; 2], chunk: [u64; 2], filters| DatasetSpec {
        layout: Layout::Chunked(chunk[..].into()),
        filters,
        ..DatasetSpec::new(Datatype::U32, Dataspace::new(&shape, &max))
    };
    match number {
        0 => chunked([10, 4], [UNLIMITED, 4], [1, 2], vec![]),
        1 => chunked([6, 10], [20, 10], [2, 5], vec![Filter::deflate(1)]),
        2 => DatasetSpec::new(Datatype::string(true), Dataspace::fixed(&[3, 3])),
        3 => DatasetSpec::new(Datatype::U32, Dataspace::fixed(&[70, 50])),
        4 => chunked([8, 8], [UNLIMITED; 2], [2, 2], vec![Filter::fletcher32()]),
        5 => chunked([20, 64], [UNLIMITED, 64], [20, 64], vec![]),
        6 => DatasetSpec {
            layout: Layout::Compact,
            ..DatasetSpec::new(Datatype::U32, Dataspace::fixed(&[2, 3]))
        },
        7 => DatasetSpec {
            datatype: Datatype::string(true).into(),
            ..chunked([4, 2], [UNLIMITED, 2], [3, 2], vec![])
        },
        _ => chunked([5, 5], [5, 5], [5, 5], vec![Filter::deflate(1)]),
    }
}

fn write(rng: &mut Rng, dataset: &Dataset) -> Result<()> {
    let mut part = |&extent: &u64| match rng.u8(..3) {
        _ if extent == 0 => Axis::range(0, 0),
        0 => Axis::range(0, extent),
        _ => {
            let start = rng.u64(..extent.div_ceil(2));
            Axis::range(start, rng.u64(1..=extent - start))
        }
    };
    let selection: Selection = dataset.shape()?.iter().map(&mut part).collect();
    let count = selection.shape().iter().product();
    dataset.write(&selection, &values(rng, dataset.datatype()?.has_slots(), count))
}

fn attributes(rng: &mut Rng, object: &Object) -> Result<()> {
    for _ in 0..[1, 1, 12][rng.usize(..3)] {
        let (name, strings) = (format!("a{}", rng.u8(..14)), rng.u8(..3) == 0);
        if rng.u8(..5) == 0 {
            object.delete_attribute(name.as_bytes())?;
            continue;
        }
        let count = if !strings && rng.u8(..20) == 0 { 1100 } else { 2 };
        let datatype = if strings { Datatype::string(true) } else { Datatype::U32 };
        object.set_attribute(
            name.as_bytes(),
            &datatype.into(),
            &Dataspace::fixed(&[count]),
            &values(rng, strings, count),
        )?;
    }
    Ok(())
}

fn links(rng: &mut Rng, root: &Group, dataset: &Dataset) -> Result<()> {
    // Without creation order, soft links are in a symbol table.
    links_in(&mut rng.clone(), root, (b"t", false), dataset)?;
    links_in(rng, root, (b"g", true), dataset)
}

fn links_in(
    rng: &mut Rng,
    root: &Group,
    (name, track_order): (&[u8], bool),
    dataset: &Dataset,
) -> Result<()> {
    if root.link(name)?.is_none() {
        root.insert(name, &*root.file().create_group(track_order)?)?;
    }
    let group = root.get(name)?.into_group()?;
    for _ in 0..[1, 2, 14][rng.usize(..3)] {
        let (name, other) = (format!("link {}", rng.u8(..20)), format!("link {}", rng.u8(..20)));
        match group.link(name.as_bytes())? {
            Some(_) if group.link(other.as_bytes())?.is_none() => {
                group.move_link(name.as_bytes(), &group, other.as_bytes())?
            }
            Some(_) => group.remove(name.as_bytes())?,
            None if rng.u8(..12) == 0 => group.insert(name.as_bytes(), dataset)?,
            None => group.insert_link(name.as_bytes(), Target::Soft("/d0".into()))?,
        }
    }
    Ok(())
}

/// Writes one of a stack's frames, or a part of one. Most of the stack has never been written.
pub fn frame(rng: &mut Rng, file: &File) -> Result<()> {
    const SHAPE: [u64; 2] = [12, 1500];
    let root = file.root();
    if root.link(b"stack")?.is_some() && rng.u8(..12) == 0 {
        root.remove(b"stack")?;
    }
    if root.link(b"stack")?.is_none() {
        let fill = Fill { value: rng.bool().then(|| vec![1, 2, 3, 4].into()), ..Fill::default() };
        let spec = DatasetSpec { fill, ..DatasetSpec::new(Datatype::U32, Dataspace::fixed(&SHAPE)) };
        root.insert(b"stack", &*file.create_dataset(&spec)?)?;
    }
    let (start, count) = if rng.bool() { (0, SHAPE[1]) } else { (rng.u64(..1000), rng.u64(1..500)) };
    let selection = Selection::block(&[rng.u64(..SHAPE[0]), start], &[1, count]);
    root.get(b"stack")?.into_dataset()?.write(&selection, &values(rng, false, count))
}

/// Makes one transaction's changes. What the file holds stays bounded, however often it is called.
pub fn edit(rng: &mut Rng, file: &File) -> Result<()> {
    let root = file.root();
    (0..rng.u8(..3)).try_for_each(|_| frame(rng, file))?;
    for _ in 0..rng.u8(1..9) {
        let number = rng.u8(..DATASETS);
        let name = format!("d{number}").into_bytes();
        if root.link(&name)?.is_none() {
            root.insert(&name, &*file.create_dataset(&spec(number))?)?;
            write(rng, &root.get(&name)?.into_dataset()?)?;
        }
        let dataset = root.get(&name)?.into_dataset()?;
        match rng.u8(..12) {
            0 => root.remove(&name)?,
            1 | 2 if matches!(dataset.layout()?, Layout::Chunked(_)) => {
                let most = dataset.space()?.max_shape;
                let extent =
                    |&most: &u64| if most == UNLIMITED { rng.u64(..22) } else { rng.u64(most / 2..=most) };
                dataset.resize(&most.iter().map(extent).collect::<Vec<_>>())?;
                write(rng, &dataset)?;
            }
            3 => attributes(rng, &dataset)?,
            4 => attributes(rng, &root)?,
            5 | 6 => links(rng, &root, &dataset)?,
            _ => write(rng, &dataset)?,
        }
    }
    Ok(())
}

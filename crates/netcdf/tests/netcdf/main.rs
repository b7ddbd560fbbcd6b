//! The netCDF model over all five kinds of file.

mod buffering;
mod classic;
mod crashes;
mod editing;
mod laziness;
mod model;
mod power;
mod round_trip;
mod scales;
mod times;

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use esker_array::{Elements, Selection};
use esker_error::Result;
use esker_netcdf::{Access, File, Group, Kind, Options, Variable, status};
use esker_store::{Memory, Store};

const CLASSIC: [Kind; 3] = [Kind::Classic, Kind::Offset64, Kind::Data64];
const KINDS: [Kind; 5] = [Kind::Classic, Kind::Offset64, Kind::Data64, Kind::Netcdf4, Kind::Netcdf4Classic];

/// A file in memory that counts what is done to it.
#[derive(Default)]
struct Image {
    memory: Memory,
    reads: AtomicUsize,
    writes: AtomicUsize,
    written: AtomicUsize,
}

impl Store for Image {
    fn name(&self) -> String {
        "image".into()
    }

    fn size(&self) -> Result<u64> {
        self.memory.size()
    }

    fn read_up_to(&self, offset: u64, buffer: &mut [u8]) -> Result<usize> {
        self.reads.fetch_add(1, Relaxed);
        self.memory.read_up_to(offset, buffer)
    }

    fn write_at(&self, offset: u64, bytes: &[u8]) -> Result<()> {
        self.writes.fetch_add(1, Relaxed);
        self.written.fetch_add(bytes.len(), Relaxed);
        self.memory.write_at(offset, bytes)
    }

    fn set_size(&self, size: u64) -> Result<()> {
        self.memory.set_size(size)
    }
}

impl Image {
    fn of(bytes: Vec<u8>) -> Arc<Self> {
        Arc::new(Self { memory: Memory::new(bytes), ..Self::default() })
    }

    /// What a writer that died now would leave, with the counts at zero.
    fn snapshot(&self) -> Arc<Self> {
        Self::of(self.memory.to_vec())
    }

    fn open(self: &Arc<Self>, access: Access) -> File {
        File::from_store(self.clone(), access, &Options::default()).unwrap()
    }
}

fn create(kind: Kind) -> (Arc<Image>, File) {
    let image = Image::of(Vec::new());
    (image.clone(), File::create_in(image, kind, &Options::default()).unwrap())
}

fn ints(numbers: impl IntoIterator<Item = i32>) -> Elements {
    numbers.into_iter().flat_map(i32::to_ne_bytes).collect::<Vec<u8>>().into()
}

fn numbers(values: &Elements) -> Vec<i32> {
    values.bytes.as_chunks().0.iter().map(|&bytes| i32::from_ne_bytes(bytes)).collect()
}

fn variable(group: &Group, name: &str) -> Variable {
    group.variable(name).unwrap().unwrap()
}

fn all(group: &Group, name: &str) -> Vec<i32> {
    numbers(&variable(group, name).read_all().unwrap())
}

fn put(variable: &Variable, start: &[u64], count: &[u64], values: impl IntoIterator<Item = i32>) {
    variable.write(&Selection::block(start, count), &ints(values)).unwrap();
}

fn status_of<T>(result: Result<T>) -> i32 {
    result.err().map_or(0, |error| status::of(&error))
}

/// Each variable as `name(dimension, ...)`, in order.
fn outline(group: &Group) -> Vec<String> {
    let line = |variable: &Variable| {
        let axes: Vec<String> =
            variable.dimensions().unwrap().iter().map(|d| d.name().unwrap().to_string()).collect();
        format!("{}({})", variable.name().unwrap(), axes.join(","))
    };
    group.variables().unwrap().iter().map(line).collect()
}

const FILL: i32 = -2_147_483_647;

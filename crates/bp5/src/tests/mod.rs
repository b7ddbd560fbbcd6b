//! A folder in memory that counts reads, records writes and fails on demand, and a small dataset to put in it.

mod cost;
mod crashes;
mod damage;
mod live;
mod power;
mod restarts;
mod round_trip;

use std::collections::BTreeMap;
use std::sync::Arc;

use esker_array::Selection;
use esker_error::{Result, error};
use esker_store::sync::Mutex;
use esker_store::{Access, Memory, Store};

use crate::{Folder, Options, Put, Reader, Statistics, Type, Value, Writer};

type Files = BTreeMap<String, Vec<u8>>;

#[derive(Clone)]
enum Event {
    Write(u64, Vec<u8>),
    SetSize(u64),
    Sync,
}

impl Event {
    fn apply(&self, file: &dyn Store) -> Result<()> {
        match self {
            Self::Write(offset, bytes) => file.write_at(*offset, bytes),
            Self::SetSize(size) => file.set_size(*size),
            Self::Sync => file.sync(),
        }
    }
}

#[derive(Default)]
struct Shared {
    files: BTreeMap<String, Arc<Memory>>,
    events: Vec<(String, Event)>,
    /// The event that fails. A write gets halfway.
    failing: Option<usize>,
    is_sync_due: bool,
    has_synced_names: bool,
    reads: u64,
    bytes_read: u64,
}

#[derive(Clone, Default)]
struct Tape(Arc<Mutex<Shared>>);

struct Taped {
    tape: Tape,
    name: String,
    bytes: Arc<Memory>,
}

impl Tape {
    fn of(files: Files) -> Self {
        let files = files.into_iter().map(|(name, bytes)| (name, Arc::new(Memory::new(bytes)))).collect();
        Self(Arc::new(Mutex::new(Shared { files, ..Shared::default() })))
    }

    fn files(&self) -> Files {
        self.0.lock().files.iter().map(|(name, file)| (name.clone(), file.to_vec())).collect()
    }

    fn shared(&self) -> Arc<dyn Folder> {
        Arc::new(self.clone())
    }

    fn reader(&self) -> Reader {
        Reader::in_folder(self.shared()).unwrap()
    }

    fn writer(&self) -> Writer {
        Writer::in_folder(self.shared(), Options::default()).unwrap()
    }

    /// The reads and their bytes since the last call.
    fn take_reads(&self) -> (u64, u64) {
        let shared = &mut *self.0.lock();
        (std::mem::take(&mut shared.reads), std::mem::take(&mut shared.bytes_read))
    }
}

impl Folder for Tape {
    fn name(&self) -> String {
        "tape".into()
    }

    fn open(&self, name: &str, access: Access) -> Result<Arc<dyn Store>> {
        let files = &mut self.0.lock().files;
        if matches!(access, Access::Read | Access::Edit) && !files.contains_key(name) {
            return Err(error!(NotFound, "there is no such file").in_file(name));
        }
        let bytes = files.entry(name.into()).or_default().clone();
        Ok(Arc::new(Taped { tape: self.clone(), name: name.into(), bytes }))
    }

    fn sync_names(&self) -> Result<()> {
        self.0.lock().has_synced_names = true;
        Ok(())
    }
}

impl Taped {
    fn take(&self, mut event: Event) -> Result<()> {
        let shared = &mut *self.tape.0.lock();
        let fails = shared.failing == Some(shared.events.len());
        if let (true, Event::Write(_, bytes)) = (fails, &mut event) {
            bytes.truncate(bytes.len() / 2);
        }
        event.apply(&*self.bytes)?;
        shared.events.push((self.name.clone(), event));
        if fails { Err(error!(Io, "the disk is full")) } else { Ok(()) }
    }
}

impl Store for Taped {
    fn name(&self) -> String {
        self.name.clone()
    }

    fn size(&self) -> Result<u64> {
        self.bytes.size()
    }

    fn read_up_to(&self, offset: u64, buffer: &mut [u8]) -> Result<usize> {
        let (len, shared) = (self.bytes.read_up_to(offset, buffer)?, &mut *self.tape.0.lock());
        shared.reads += 1;
        shared.bytes_read += len as u64;
        Ok(len)
    }

    fn write_at(&self, offset: u64, bytes: &[u8]) -> Result<()> {
        self.take(Event::Write(offset, bytes.to_vec()))
    }

    fn set_size(&self, size: u64) -> Result<()> {
        self.take(Event::SetSize(size))
    }

    fn sync(&self) -> Result<()> {
        self.take(Event::Sync)
    }

    fn is_sync_due(&self) -> bool {
        std::mem::take(&mut self.tape.0.lock().is_sync_due)
    }
}

fn number(value: u64) -> Value {
    Value::scalar(Type::U64, &value.to_ne_bytes())
}

fn numbers(values: impl IntoIterator<Item = u64>) -> Vec<u8> {
    values.into_iter().flat_map(u64::to_ne_bytes).collect()
}

/// A block that is a whole array.
fn whole(shape: &[u64]) -> Put<'_> {
    Put {
        element: Type::U64,
        shape: Some(shape),
        start: &[0; 4][..shape.len()],
        count: shape,
        operator: None,
    }
}

/// Every third step brings a new format.
fn write_step(writer: &mut Writer) -> Result<()> {
    let step = writer.step_count();
    writer.set_attribute("units", &Value::string("m"))?;
    writer.set_attribute("step", &number(step))?;
    writer.put("x", &whole(&[4]), &numbers(step..step + 4))?;
    writer.put_value(format!("value {}", step / 3 % 4), &number(step))?;
    writer.end_step()
}

fn written(steps: u64) -> Tape {
    let tape = Tape::default();
    let mut writer = tape.writer();
    (0..steps).for_each(|_| write_step(&mut writer).unwrap());
    writer.close().unwrap();
    tape
}

#[track_caller]
fn assert_step(reader: &Reader, step: u64) {
    let (found, mut out) = (reader.step(step).unwrap(), [0; 32]);
    reader.read(found.variable("x").unwrap(), &Selection::all(&[4]), &mut out).unwrap();
    assert_eq!(out[..], numbers(step..step + 4));
    let value = found.variable(format!("value {}", step / 3 % 4)).unwrap().blocks[0].value();
    assert_eq!((value, found.variables.len()), (Some(&number(step)), 2));
    let attributes = [("step".into(), number(step)), ("units".into(), Value::string("m"))];
    assert_eq!(*reader.attributes(step).unwrap(), attributes.into());
}

#[track_caller]
fn assert_steps(reader: &Reader, count: u64) {
    assert_eq!(reader.step_count(), count);
    (0..count).for_each(|step| assert_step(reader, step));
}

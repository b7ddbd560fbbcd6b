//! Writing a dataset, as its only writer.
//!
//! A step's blocks, formats and metadata go past the end of what any index record refers to. Its own record comes
//! last, and commits it.

use std::path::Path;
use std::sync::Arc;

use bstr::ByteSlice;
use esker_array::ByteOrder;
use esker_codec::blosc::Blosc;
use esker_error::{Error, ErrorKind, Result, ensure};
use esker_store::sync::Mutex;
use esker_store::{Access, Store, process_id};

use crate::blocks::{Put, Staged, Tail};
use crate::folder::{Folder, INDEX, Location, subfile};
use crate::format::index::{self, Header, StepRecord};
use crate::format::signature::Signature;
use crate::open_step::OpenStep;
use crate::repair::{cut, start};
use crate::replay::Replay;
use crate::restart::forget_later;
use crate::steps::{Steps, is_unborn};
use crate::{Statistics, Type, Value};

#[derive(Clone, Debug)]
pub struct Options {
    /// For new variables. One that exists stays as it is.
    pub statistics: Statistics,
    /// ADIOS2's `AppendAfterSteps`: how many steps to keep, or if negative, one more than how many to drop.
    pub append_after: i32,
    /// Whether a committed step must survive a loss of power too.
    pub durable: bool,
}

impl Default for Options {
    fn default() -> Self {
        Self { statistics: Statistics::On, append_after: -1, durable: false }
    }
}

/// A file that only grows.
struct Log {
    store: Arc<dyn Store>,
    end: u64,
}

impl Log {
    fn push(&mut self, bytes: &[u8], durable: bool) -> Result<()> {
        if !bytes.is_empty() {
            let written = self.store.write_at(self.end, bytes).and_then(|()| sync(&*self.store, durable));
            written.map_err(|error| error.in_file(self.store.name()))?;
            self.end += bytes.len() as u64;
        }
        Ok(())
    }
}

fn sync(store: &dyn Store, durable: bool) -> Result<()> {
    if durable { store.sync() } else { Ok(()) }
}

/// One step is always open. Dropping the writer discards that step, and closes the dataset.
pub struct Writer {
    name: String,
    pub(crate) options: Options,
    header: Header,
    index: Log,
    metadata: Log,
    formats: Log,
    data: Tail,
    /// Where the blocks of the committed steps end.
    listed: u64,
    steps: u64,
    open: OpenStep,
    buffer: Vec<u8>,
    /// Never contended: the lock only makes the writer `Sync`.
    blosc: Mutex<Blosc>,
    /// The write that failed, after which no other is tried.
    failure: Option<Error>,
    /// The process that may write. There is none once the dataset is closed.
    owner: Option<u32>,
}

impl Writer {
    /// Starts a dataset, in place of any that is there.
    pub fn create(path: impl AsRef<Path>, options: Options) -> Result<Self> {
        let folder = Location::make(path.as_ref())?;
        folder.clear()?;
        Self::in_folder(&folder, options)
    }

    /// Adds to a dataset, or starts one. What a killed writer had not committed is dropped.
    pub fn append(path: impl AsRef<Path>, options: Options) -> Result<Self> {
        Self::in_folder(&Location::make(path.as_ref())?, options)
    }

    /// As [`Writer::append`].
    pub fn in_folder(folder: &dyn Folder, options: Options) -> Result<Self> {
        Self::resume(folder, options).map_err(|error| error.in_file(folder.name()))
    }

    fn resume(folder: &dyn Folder, options: Options) -> Result<Self> {
        let index = folder.open(INDEX, Access::EditOrCreate)?;
        let locked = index.locks().is_some_and(|locks| locks.is_enforced());
        let is_new = is_unborn(folder, &*index)?;
        if is_new {
            start(folder, &*index, Header::new().opened(locked))?;
        }
        let mut steps = Steps::open(folder, index.clone(), Access::Edit, false)?;
        if let Some(damage) = &steps.damage {
            return Err(damage.clone().context("cannot append before `esker repair` has cut off the damage"));
        }
        ensure!(
            is_new || !steps.header.is_active() || (locked && steps.writer_locks()),
            Locked,
            "a writer that takes no lock has the dataset open; if that has died, run `esker repair`"
        );
        for (is_so, what) in [
            (steps.header.order() != ByteOrder::NATIVE, "has the other byte order"),
            (steps.header.is_column_major(), "is column-major"),
            (steps.header.flattens_steps(), "shows its steps as one"),
        ] {
            ensure!(!is_so, Unsupported, "appending to a dataset that {what} is not supported");
        }
        let needed = forget_later(&mut steps, options.append_after)?;
        let mut open = OpenStep::default();
        let last = steps.variables(steps.count().saturating_sub(1)..steps.count())?;
        let limit = needed.as_ref().map_or(u64::MAX, |needed| needed.formats);
        let formats_end = steps.layouts.for_each(limit, |id, layout, _| open.inherit_format(id, &layout))?;
        last.variables.values().for_each(|variable| open.inherit_rank(variable));
        let attributes = Replay::default().after(&steps, steps.count())?;
        open.inherit_attributes(Arc::unwrap_or_clone(attributes));

        // An index of nothing but steps lets a reader find them by arithmetic, so say this only if it is news.
        let mut writers = Vec::new();
        if *steps.subfiles != [0] {
            index::encode_single_writer(&mut writers);
        }
        let data = folder.open(&subfile(0), Access::EditOrCreate)?;
        let mut header = steps.header.opened(locked);
        if needed.is_some() {
            // Cutting the index drops the steps. Until that is on the disk, the other files must still hold them.
            index.write_at(0, header.bytes())?;
            index.sync()?;
            cut(&*index, steps.index_end)?;
            header = header.cut();
        }
        header = header.begun_at(steps.index_end + writers.len() as u64);
        index.write_at(0, header.bytes())?;
        if let Some(needed) = needed {
            index.sync()?;
            cut(&*data, needed.data)?;
        }
        steps.close_gaps()?;
        let data = Tail::new(data)?;
        let log =
            |store: &Arc<dyn Store>, end| cut(&**store, end).map(|()| Log { store: store.clone(), end });
        let mut writer = Self {
            name: folder.name(),
            header,
            index: log(&index, steps.index_end)?,
            metadata: log(&steps.metadata, steps.metadata_end)?,
            formats: log(&steps.layouts.store, formats_end)?,
            listed: data.end(),
            data,
            steps: steps.count(),
            open,
            buffer: Vec::new(),
            blosc: Mutex::default(),
            failure: None,
            owner: Some(process_id()),
            options,
        };
        writer.index.push(&writers, false)?;
        if writer.options.durable {
            index.sync()?;
            index.sync_name()?;
        }
        Ok(writer)
    }

    /// How many steps are committed, which is also the number of the open one.
    pub fn step_count(&self) -> u64 {
        self.steps
    }

    /// Whether anything was put or set since the last commit.
    pub fn has_changes(&self) -> bool {
        self.open.has_changes()
    }

    /// The type that an attribute must keep, if the writer remembers it.
    pub fn attribute_type(&self, name: impl AsRef<[u8]>) -> Option<Type> {
        self.open.attribute_type(name.as_ref())
    }

    /// Runs a call on the open step. If the system refuses a write, the step is lost and no later call is tried.
    #[inline]
    fn attempt<T>(&mut self, name: Option<&[u8]>, call: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let result = self.check_usable().and_then(|()| call(self));
        result.map_err(|error| {
            if error.kind() == ErrorKind::Io || name.is_none() {
                self.failure.get_or_insert_with(|| error.clone());
            }
            name.into_iter().fold(error, |error, name| error.in_object(name.as_bstr())).in_file(&self.name)
        })
    }

    fn check_usable(&self) -> Result<()> {
        ensure!(self.owner == Some(process_id()), Misuse, "a forked process cannot use its parent's writer");
        self.failure.clone().map_or(Ok(()), |failure| Err(failure.context("an earlier write failed")))
    }

    /// Sets an attribute from the open step on. A value that has not changed is not written again.
    pub fn set_attribute(&mut self, name: impl AsRef<[u8]>, value: &Value) -> Result<()> {
        self.attempt(Some(name.as_ref()), |this| this.open.set_attribute(name.as_ref(), value))
    }

    /// Writes a variable that is one number or one string.
    pub fn put_value(&mut self, name: impl AsRef<[u8]>, value: &Value) -> Result<()> {
        self.attempt(Some(name.as_ref()), |this| this.open.put_value(name.as_ref(), value))
    }

    /// Writes one block of an array. The last shape that a step is given holds.
    pub fn put(&mut self, name: impl AsRef<[u8]>, block: &Put<'_>, data: &[u8]) -> Result<()> {
        let staged = self.stage(&name, block, data)?;
        self.add(name, &staged)
    }

    /// The first half of [`Writer::put`]: takes the bytes, for this step or a later one to list.
    pub fn stage(&mut self, name: impl AsRef<[u8]>, block: &Put<'_>, data: &[u8]) -> Result<Staged> {
        self.attempt(Some(name.as_ref()), |this| {
            block.check(data.len())?;
            let wanted = Signature {
                kind: block.kind(),
                element: block.element,
                has_operator: block.operator.is_some(),
                statistics: if block.element.is_complex() {
                    Statistics::Off
                } else {
                    this.options.statistics
                },
            };
            let (number, signature) = this.open.declare(name.as_ref(), wanted)?;
            this.open.check_rank(number, block.count.len())?;
            this.data.stage(block, signature, data, this.blosc.get_mut())
        })
    }

    /// The second half of [`Writer::put`]: lists a block that this writer staged in the open step.
    pub fn add(&mut self, name: impl AsRef<[u8]>, block: &Staged) -> Result<()> {
        self.attempt(Some(name.as_ref()), |this| this.open.add(name.as_ref(), block))
    }

    /// Commits the open step, and opens the next.
    pub fn end_step(&mut self) -> Result<()> {
        self.attempt(None, |this| {
            let (durable, start) = (this.options.durable, this.metadata.end);
            let encoded = this.open.finish(this.steps, this.data.end(), &mut this.buffer)?;
            this.data.flush()?;
            sync(&*this.data.store, durable && encoded.data.start < this.data.end())?;
            this.formats.push(&encoded.formats, durable)?;
            this.metadata.push(&this.buffer, durable)?;
            this.buffer.clear();
            StepRecord::encode(&mut this.buffer, start..this.metadata.end, encoded.data.start, this.listed);
            this.index.push(&this.buffer, durable).inspect_err(|_| this.metadata.end = start)?;
            if !encoded.data.is_empty() {
                this.listed = this.listed.max(encoded.data.end);
            }
            this.steps += 1;
            Ok(())
        })
    }

    /// Commits the open step if it has changes, and closes the dataset.
    pub fn close(mut self) -> Result<()> {
        if self.has_changes() && self.owner == Some(process_id()) {
            self.end_step()?;
        }
        self.release().map_err(|error| error.in_file(&self.name))
    }

    fn release(&mut self) -> Result<()> {
        if self.owner.take() != Some(process_id()) {
            return Ok(());
        }
        if self.failure.is_some() {
            for log in [&self.index, &self.metadata, &self.formats] {
                cut(&*log.store, log.end)?;
            }
        }
        self.index.store.write_at(0, self.header.closed().bytes())?;
        sync(&*self.index.store, self.options.durable)
    }
}

impl Drop for Writer {
    fn drop(&mut self) {
        // If this fails, the dataset is left as a kill leaves it.
        let _ = self.release();
    }
}

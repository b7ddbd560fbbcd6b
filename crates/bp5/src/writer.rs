//! Writing a dataset, as its only writer.
//!
//! A step's blocks, formats and metadata go past the end of what any index record refers to. Its own record comes
//! last, and commits it. Every few seconds a commit syncs the files, and notes in the header how far that reached.
//! The steps after that are told from torn ones by their seals.

use std::path::Path;
use std::sync::Arc;

use bstr::ByteSlice;
use esker_array::ByteOrder;
use esker_codec::blosc::Blosc;
use esker_error::{Error, ErrorKind, Result, ensure};
use esker_store::sync::Mutex;
use esker_store::{Access, Lease, process_id};
use xxhash_rust::xxh3::xxh3_64;

use crate::blocks::{Put, Staged, Tail};
use crate::folder::{Folder, INDEX, Location, subfile};
use crate::format::index::{self, HEADER_SIZE, Header, SHORTEST_RECORD, StepRecord, Synced};
use crate::format::seal::{self, Gain};
use crate::format::signature::Signature;
use crate::log::Log;
use crate::open_step::OpenStep;
use crate::repair::start;
use crate::replay::Replay;
use crate::restart::forget_later;
use crate::steps::{State, Steps, is_unborn};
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

/// One step is always open. Dropping the writer discards that step, and closes the dataset.
pub struct Writer {
    folder: Arc<dyn Folder>,
    pub(crate) options: Options,
    header: Header,
    index: Log,
    metadata: Log,
    formats: Log,
    data: Tail,
    /// What the header says.
    synced: Synced,
    /// Whether the dataset has been synced, and so has something to lose.
    is_guarded: bool,
    /// Where the blocks of the committed steps end.
    listed: u64,
    steps: u64,
    open: OpenStep,
    /// For a step's metadata, and for its record in the index.
    buffer: Vec<u8>,
    record: Vec<u8>,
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
        Self::replacing(Location::make(path.as_ref())?, options)
    }

    pub(crate) fn replacing(folder: Location, options: Options) -> Result<Self> {
        let name = folder.name();
        let writer = folder.clear().and_then(|lease| Self::resume(Arc::new(folder), lease, options));
        writer.map_err(|error| error.in_file(name))
    }

    /// Adds to a dataset, or starts one. What a killed writer had not committed is dropped.
    pub fn append(path: impl AsRef<Path>, options: Options) -> Result<Self> {
        Self::in_folder(Arc::new(Location::make(path.as_ref())?), options)
    }

    /// As [`Writer::append`].
    pub fn in_folder(folder: Arc<dyn Folder>, options: Options) -> Result<Self> {
        let writer = folder.lease().and_then(|lease| Self::resume(folder.clone(), lease, options));
        writer.map_err(|error| error.in_file(folder.name()))
    }

    fn resume(folder: Arc<dyn Folder>, lease: Option<Lease>, options: Options) -> Result<Self> {
        let index = folder.open(INDEX, Access::EditOrCreate)?;
        let is_new = is_unborn(&*folder, &*index)?;
        if is_new {
            let synced = Synced { index: HEADER_SIZE as u64 + SHORTEST_RECORD, formats: 0, inherited: 0 };
            start(&*folder, &*index, Header::new().opened(synced))?;
        }
        let mut steps = Steps::open(folder.clone(), index.clone(), Access::Edit, false)?;
        if let Some(damage) = &steps.damage {
            return Err(damage.clone().context("cannot append before `esker repair` has cut off the damage"));
        }
        ensure!(
            steps.state != State::Writing,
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
        let formats = steps.layouts.store.size()?.min(steps.formats_end);
        let index_end = steps.index_end;
        let needed = forget_later(&mut steps, options.append_after)?;
        let mut synced = Synced { index: index_end, formats, inherited: steps.steps_end() };
        let mut open = OpenStep::default();
        let last = steps.variables(steps.count().saturating_sub(1)..steps.count())?;
        let limit = needed.as_ref().map_or(formats, |needed| needed.formats);
        let formats_end = steps.layouts.for_each(limit, |id, layout, _| open.inherit_format(id, &layout))?;
        last.variables.values().for_each(|variable| open.inherit_rank(variable));
        let attributes = Replay::default().after(&steps, steps.count())?;
        open.inherit_attributes(Arc::unwrap_or_clone(attributes));

        let lease = lease.map(Arc::new);
        let log = |store| Log::new(store, lease.clone());
        let (mut index, mut header) = (log(index)?, steps.header);
        let (mut metadata, mut formats) = (log(steps.metadata.clone())?, log(steps.layouts.store.clone())?);
        let mut data = log(folder.open(&subfile(0), Access::EditOrCreate)?)?;
        if !is_new {
            // Whoever wrote the dataset may not have synced it, and the header is about to say that it is.
            [&mut data, &mut formats, &mut metadata, &mut index].into_iter().try_for_each(Log::sync)?;
            folder.sync_names()?;
            header = header.opened(synced);
            index.write_at(0, header.bytes()).and_then(|()| index.sync())?;
            // Cutting the index drops the steps. Until that is on the disk, the other files must still hold them.
            index.cut(steps.index_end).and_then(|()| index.sync())?;
            steps.close_gaps(&mut index)?;
            (synced.index, synced.formats) = (index.end, formats_end);
            header = if needed.is_some() { header.cut() } else { header }.opened(synced);
            if needed.is_some() {
                index.write_at(0, header.bytes()).and_then(|()| index.sync())?;
            }
            // An index of nothing but steps lets a reader find them by arithmetic, so say this only if it is news.
            if *steps.subfiles != [0] {
                let mut record = Vec::new();
                index::encode_single_writer(&mut record);
                index.push(&record)?;
            }
            index.sync()?;
            // What is cut off has seals too, and must not come back among new steps.
            let data_end = needed.map_or(u64::MAX, |needed| needed.data);
            for (log, end) in
                [(&mut metadata, steps.metadata_end), (&mut formats, formats_end), (&mut data, data_end)]
            {
                log.cut(end).and_then(|()| log.sync())?;
            }
        }
        lease.iter().try_for_each(|lease| lease.vouch())?;
        let mut writer = Self {
            folder,
            header,
            index,
            metadata,
            formats,
            synced,
            is_guarded: !is_new,
            listed: data.end,
            data: Tail::new(data),
            steps: steps.count(),
            open,
            buffer: Vec::new(),
            record: Vec::new(),
            blosc: Mutex::default(),
            failure: None,
            owner: Some(process_id()),
            options,
        };
        if writer.options.durable {
            writer.sync_contents().and_then(|()| writer.index.sync())?;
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
            if matches!(error.kind(), ErrorKind::Io | ErrorKind::Locked) || name.is_none() {
                self.failure.get_or_insert_with(|| error.clone());
            }
            name.into_iter()
                .fold(error, |error, name| error.in_object(name.as_bstr()))
                .in_file(self.folder.name())
        })
    }

    fn check_usable(&self) -> Result<()> {
        self.failure.clone().map_or(Ok(()), |failure| Err(failure.context("an earlier write failed")))?;
        ensure!(self.owner == Some(process_id()), Misuse, "a forked process cannot use its parent's writer");
        Ok(())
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
            let encoded = this.open.finish(this.steps, this.data.end(), &mut this.buffer)?;
            let mut gains = [this.data.seal()?, Gain::default()];
            if !encoded.formats.is_empty() {
                let start = this.formats.end;
                this.formats.push(&encoded.formats)?;
                gains[1] = Gain { bytes: start..this.formats.end, hash: xxh3_64(&encoded.formats) };
            }
            seal::begin(&mut this.buffer, &gains);
            let bytes = this.metadata.end..this.metadata.end + this.buffer.len() as u64;
            this.record.clear();
            StepRecord::encode(&mut this.record, bytes.clone(), encoded.data.start, this.listed);
            seal::finish(&mut this.buffer, &this.record, &gains);
            this.metadata.push(&this.buffer)?;
            let syncs = this.options.durable || this.index.store.is_sync_due();
            if syncs {
                this.sync_contents()?;
            } else {
                this.data.log.store.expect_sync();
            }
            this.index.push(&this.record).inspect_err(|_| this.metadata.end = bytes.start)?;
            if syncs {
                this.index.sync().inspect_err(|_| this.owner = None)?;
                // This header may reach the disk late. Until then the last one holds, and more seals are checked.
                (this.synced.index, this.synced.formats) = (this.index.end, this.formats.end);
                this.index.write_at(0, this.header.opened(this.synced).bytes())?;
            }
            if !encoded.data.is_empty() {
                this.listed = this.listed.max(encoded.data.end);
            }
            this.steps += 1;
            Ok(())
        })
    }

    /// Syncs all but the index. After a failure the dataset is never closed, so that readers go by the seals.
    fn sync_contents(&mut self) -> Result<()> {
        let mut synced =
            [&mut self.data.log, &mut self.formats, &mut self.metadata].into_iter().try_for_each(Log::sync);
        if !std::mem::replace(&mut self.is_guarded, true) {
            synced = synced.and_then(|()| self.folder.sync_names());
        }
        synced.inspect_err(|_| self.owner = None)
    }

    /// Commits the open step if it has changes, and closes the dataset.
    pub fn close(mut self) -> Result<()> {
        if self.has_changes() && self.owner == Some(process_id()) {
            self.end_step()?;
        }
        self.release().map_err(|error| error.in_file(self.folder.name()))
    }

    fn release(&mut self) -> Result<()> {
        if self.owner.take() != Some(process_id()) {
            return Ok(());
        }
        let mut logs = [&mut self.index, &mut self.metadata, &mut self.formats, &mut self.data.log];
        if self.failure.is_some() {
            logs[..3].iter_mut().try_for_each(|log| log.cut(log.end))?;
        }
        // Nobody checks the seals of a closed dataset, so it must be whole before it says that it is closed.
        logs.iter().try_for_each(|log| log.check_close())?;
        if self.is_guarded {
            logs.into_iter().rev().try_for_each(Log::sync)?;
        }
        self.index.write_at(0, self.header.closed().bytes())?;
        if self.is_guarded { self.index.sync() } else { self.index.check_close() }
    }
}

impl Drop for Writer {
    fn drop(&mut self) {
        // If this fails, the dataset is left as a kill leaves it.
        let _ = self.release();
    }
}

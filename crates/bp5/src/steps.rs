//! Finding steps: the index as runs of records of one length, and the metadata that they point to.

use std::ops::Range;
use std::sync::Arc;

use esker_array::ByteOrder;
use esker_error::{Error, ErrorKind, Result, ensure, error};
use esker_store::sync::Mutex;
use esker_store::{Access, Presence, Store};
use xxhash_rust::xxh3::Xxh3Default;

use crate::Step;
use crate::folder::{FORMATS, Folder, INDEX, METADATA, subfile};
use crate::format::attributes::keyframes_up_to;
use crate::format::index::{self, HEADER_SIZE, Header, PREFIX_SIZE, SHORTEST_RECORD, StepRecord, Synced};
use crate::format::metadata::Metadata;
use crate::format::variables::Origin;
use crate::format::{Cursor, seal, unsigned};
use crate::layouts::{Layouts, Recent};
use crate::log::Log;
use crate::window::{Pane, Window};

/// An index is read whole up to this size.
const SMALL: u64 = 64 << 10;
/// The most bytes to hash at a time.
const PIECE: u64 = 1 << 20;
const CUT_BACK: &str = "the dataset was cut back or replaced while it was open";

/// Whether more steps may come.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum State {
    Closed,
    /// A writer has the dataset open. A stock one, or one on another machine, looks the same once it has died.
    Writing,
    /// The writer died.
    Abandoned,
}

/// Steps whose records follow each other and have the same length.
#[derive(Clone)]
struct Run {
    steps: Range<u64>,
    offset: u64,
    record_len: u64,
    subfiles: Arc<[u64]>,
}

impl Run {
    fn offset_of(&self, step: u64) -> u64 {
        self.offset + (step - self.steps.start) * self.record_len
    }
}

/// Metadata that a killed writer had not committed, and that a stock writer then appended after.
///
/// Stock readers take the steps' metadata to be contiguous, and go wrong until the step before takes the bytes in.
pub struct Gap {
    /// The step after it.
    pub step: u64,
    /// Where the record of the step before lies in the index, and the length of metadata that it should give.
    record: u64,
    size: u64,
}

pub struct StoredStep<'a> {
    pub number: u64,
    pub record: StepRecord<'a>,
    pub subfiles: &'a [u64],
    pub metadata: Metadata<'a>,
    /// The step as the index and `md.0` hold it.
    bytes: [&'a [u8]; 2],
}

pub struct Steps {
    pub folder: Arc<dyn Folder>,
    pub index: Arc<dyn Store>,
    pub metadata: Arc<dyn Store>,
    pub layouts: Layouts,
    pub header: Header,
    pub state: State,
    pub damage: Option<Error>,
    /// Where the records that are whole and sound end, in the index and in the metadata.
    pub index_end: u64,
    pub metadata_end: u64,
    /// Where the formats end that are known to be whole, if others may not be.
    pub formats_end: u64,
    /// Each writer's subfile, as the last record of writers has them.
    pub subfiles: Arc<[u64]>,
    pub gaps: Vec<Gap>,
    runs: Vec<Run>,
    /// Committed bytes of the index and of the metadata, for a caller that asks for one step after another.
    panes: Mutex<[Pane; 2]>,
    /// Whether to check every record of the index, even those that can be passed over.
    thorough: bool,
    /// Whether this is for the holder of the lease, who knows that no other writer of Esker's is at work.
    is_holder: bool,
    /// The first subfile, once a seal has needed it.
    data: Option<Arc<dyn Store>>,
}

fn read_header(index: &dyn Store) -> Result<Header> {
    let mut bytes = [0; HEADER_SIZE];
    let len = index.read_up_to(0, &mut bytes)?;
    Header::decode(&bytes[..len])
}

/// Whether a writer has yet to write the header, or died before it had.
pub fn is_unborn(folder: &dyn Folder, index: &dyn Store) -> Result<bool> {
    if index.size()? >= HEADER_SIZE as u64 {
        return Ok(false);
    }
    match folder.open(METADATA, Access::Read) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(true),
        metadata => Ok(metadata?.size()? == 0 || index.size()? >= HEADER_SIZE as u64),
    }
}

impl Steps {
    pub fn open(
        folder: Arc<dyn Folder>,
        index: Arc<dyn Store>,
        access: Access,
        thorough: bool,
    ) -> Result<Self> {
        let header = || {
            ensure!(
                index.size()? > 0 && !is_unborn(&*folder, &*index)?,
                NotFound,
                "the index is empty: no writer has committed a step, or it is truncated"
            );
            read_header(&*index)
        };
        let header = header().map_err(|error| error.in_file(index.name()))?;
        let mut steps = Self {
            metadata: folder.open(METADATA, access)?,
            layouts: Layouts::new(folder.open(FORMATS, access)?, header.order()),
            folder,
            index,
            header,
            state: State::Closed,
            damage: None,
            index_end: HEADER_SIZE as u64,
            metadata_end: 0,
            formats_end: u64::MAX,
            subfiles: Arc::default(),
            gaps: Vec::new(),
            runs: Vec::new(),
            panes: Mutex::default(),
            thorough,
            is_holder: access != Access::Read,
            data: None,
        };
        steps.refresh()?;
        Ok(steps)
    }

    pub fn read(folder: Arc<dyn Folder>, thorough: bool) -> Result<Self> {
        Self::open(folder.clone(), folder.open(INDEX, Access::Read)?, Access::Read, thorough)
    }

    pub fn count(&self) -> u64 {
        self.runs.last().map_or(0, |run| run.steps.end)
    }

    /// Where the last step's record ends in the index.
    pub fn steps_end(&self) -> u64 {
        self.runs.last().map_or(0, |run| run.offset_of(run.steps.end))
    }

    /// Forgets all but the first `count` steps, and what the index has after those.
    pub fn keep(&mut self, count: u64) -> Result<()> {
        self.runs.retain(|run| run.steps.start < count);
        self.gaps.retain(|gap| gap.step < count);
        self.panes = Mutex::default();
        self.runs.last_mut().into_iter().for_each(|run| run.steps.end = run.steps.end.min(count));
        self.subfiles = self.runs.last().map(|run| run.subfiles.clone()).unwrap_or_default();
        let ends = self.last_record()?.map(|(record, metadata)| (record.end, metadata.end));
        (self.index_end, self.metadata_end) = ends.unwrap_or((HEADER_SIZE as u64, 0));
        Ok(())
    }

    /// The last step's bytes in the index and in the metadata.
    fn last_record(&self) -> Result<Option<(Range<u64>, Range<u64>)>> {
        let Some(run) = self.runs.last() else { return Ok(None) };
        let (offset, mut bytes) = (run.offset_of(run.steps.end - 1), vec![0; run.record_len as usize]);
        self.index.read_at(offset, &mut bytes)?;
        let record = Cursor { bytes: &bytes, order: self.header.order() };
        Ok(Some((offset..offset + run.record_len, StepRecord::decode(record, run.subfiles.len())?.metadata)))
    }

    /// Has the step before each gap take it in.
    pub fn close_gaps(&self, index: &mut Log) -> Result<()> {
        self.gaps.iter().try_for_each(|&Gap { record, size, .. }| {
            let bytes =
                if self.header.order() == ByteOrder::Big { size.to_be_bytes() } else { size.to_le_bytes() };
            index.write_at(record + index::METADATA_SIZE_AT, &bytes)
        })
    }

    /// Whether `bytes` of the metadata are one step, or as much of one as a kill can leave: that ends with a page.
    fn is_uncommitted_step(&self, bytes: Range<u64>) -> Result<bool> {
        let mut word = [0; 8];
        self.metadata.read_at(bytes.start, &mut word)?;
        let end = unsigned(&word, self.header.order()).saturating_add(bytes.start + 8);
        Ok(end == bytes.end || (end > bytes.end && bytes.end.is_multiple_of(4096)))
    }

    /// Sees that Esker has dropped no steps since these were found.
    pub fn check_uncut(&self) -> Result<()> {
        ensure!(read_header(&*self.index)?.cuts() == self.header.cuts(), Expired, "{CUT_BACK}");
        Ok(())
    }

    /// Takes in the records that were added since the last call.
    pub fn refresh(&mut self) -> Result<()> {
        self.catch_up().map_err(|error| error.in_file(self.index.name()))
    }

    fn catch_up(&mut self) -> Result<()> {
        // The state comes before the sizes, so a dataset that is called closed is seen whole.
        let header = read_header(&*self.index)?;
        ensure!(header.cuts() == self.header.cuts(), Expired, "{CUT_BACK}");
        let was_active = std::mem::replace(&mut self.header, header).is_active();
        let mut presence = self.find_writer()?;
        if presence == Presence::Gone && was_active && !self.is_holder && !self.index.is_remote() {
            // Opening a file makes a network file system forget what it has cached of it.
            for name in [INDEX, METADATA, FORMATS, &subfile(0)] {
                let _ = self.folder.open(name, Access::Read);
            }
            // A writer that closed just now is gone too.
            if read_header(&*self.index)? != header {
                presence = Presence::Unknown;
            }
        }
        let size = self.index.size()?;
        let metadata_size = self.metadata.size()?;
        ensure!(size >= self.index_end, Expired, "{CUT_BACK}");
        let mut is_stock = false;
        // While a writer lives on this machine, all that it wrote can be read.
        let walked = match header.synced().filter(|_| presence != Presence::Alive) {
            Some(synced) => self
                .walk(synced.index.clamp(self.index_end, size), metadata_size, true)
                .and_then(|()| self.walk_unsynced(synced, [size, metadata_size], &mut is_stock)),
            None => self.walk(size, metadata_size, true),
        };
        self.state = match presence {
            Presence::Gone if !header.is_active() => State::Closed,
            Presence::Gone if !is_stock => State::Abandoned,
            _ => State::Writing,
        };
        self.damage = match walked {
            Err(error) if error.kind() != ErrorKind::Damaged => return Err(error),
            Err(error) => Some(error),
            // Only a writer at work, or a killed one, leaves bytes that no step accounts for.
            Ok(())
                if self.state != State::Closed
                    || (self.index_end, self.metadata_end) == (size, metadata_size) =>
            {
                None
            }
            Ok(()) if read_header(&*self.index)?.is_active() || self.index.size()? != size => None,
            Ok(()) if self.index_end < size => {
                Some(error!(Damaged, "the index is truncated inside a record"))
            }
            Ok(()) => Some(error!(Damaged, "the index is truncated: md.0 holds more steps than it lists")),
        }
        .map(|error| {
            let (offset, count) = (self.index_end, self.count());
            let cause =
                format!("at byte {offset}: {}; the {count} steps before that can be read", error.cause());
            Error::new(ErrorKind::Damaged, cause).in_file(self.index.name())
        });
        Ok(())
    }

    fn find_writer(&self) -> Result<Presence> {
        Ok(match self.index.locks().filter(|locks| self.header.writer_locks() && locks.is_enforced()) {
            _ if !self.header.is_active() => Presence::Gone,
            _ if self.header.synced().is_some() && self.is_holder => Presence::Gone,
            _ if self.header.synced().is_some() => self.folder.presence(),
            Some(locks) if !locks.has_writer()? => Presence::Gone,
            _ => Presence::Unknown,
        })
    }

    /// Takes in the steps that a loss of power may have torn, up to the first that is not whole.
    ///
    /// A stock writer that follows a killed one leaves the header as it finds it, and is known by a step with no seal.
    /// Tearing only zeroes bytes, and so cannot make a step's records fill all of its length.
    fn walk_unsynced(&mut self, synced: Synced, sizes: [u64; 2], is_stock: &mut bool) -> Result<()> {
        let unless_torn = |result: Result<()>| match result {
            Err(error) if error.kind() == ErrorKind::Damaged => Ok(()),
            other => other,
        };
        let (first, end, subfiles) = (self.count(), self.index_end, self.subfiles.clone());
        let (walked, mut whole, mut ends) =
            (self.walk(sizes[0], sizes[1], false), first, [0, synced.formats]);
        let mut checked = unless_torn(walked.clone());
        if checked.is_ok() && self.index_end != synced.index && self.steps_end() != synced.inherited {
            checked = unless_torn(self.for_each(self.count().saturating_sub(1)..self.count(), |last| {
                *is_stock = last.metadata.seal.bytes.is_empty();
                Ok(())
            }));
        }
        if checked.is_ok() && !*is_stock {
            checked = unless_torn(self.check_seals(&mut whole, &mut ends, is_stock));
        }
        if *is_stock {
            return walked;
        }
        self.formats_end = ends[1];
        if whole < self.count() {
            self.keep(whole)?;
            if whole == first {
                (self.index_end, self.subfiles) = (end, subfiles);
            }
        }
        checked
    }

    /// Counts the steps from `whole` on that match their seals, and notes where their data and formats end.
    fn check_seals(&mut self, whole: &mut u64, ends: &mut [u64; 2], is_stock: &mut bool) -> Result<()> {
        if *whole < self.count() && self.data.is_none() {
            self.data = Some(self.folder.open(&subfile(0), Access::Read)?);
        }
        let Some(data) = &self.data else { return Ok(()) };
        let window = |store| Ok::<_, Error>(Window::new(store, store.size()?));
        let (mut windows, mut hasher) =
            ([window(&**data)?, window(&*self.layouts.store)?], Xxh3Default::new());
        self.for_each(*whole..self.count(), |stored| {
            *is_stock = stored.metadata.seal.bytes.is_empty();
            let ((mut gains, checksum), mut reached) = (seal::decode(stored.metadata.seal)?, *ends);
            for ((gain, window), end) in gains.iter_mut().zip(&mut windows).zip(&mut reached) {
                if !gain.bytes.is_empty() {
                    ensure!(gain.bytes.start >= *end, Damaged, "two steps seal the same bytes");
                    hasher.reset();
                    for offset in gain.bytes.clone().step_by(PIECE as usize) {
                        hasher.update(window.get(offset, PIECE.min(gain.bytes.end - offset), 0)?);
                    }
                    (gain.hash, *end) = (hasher.digest(), gain.bytes.end);
                }
            }
            let [record, metadata] = stored.bytes;
            let is_whole = cfg!(fuzzing) || checksum == seal::checksum(metadata, record, &gains);
            ensure!(is_whole, Damaged, "the step is torn");
            (*whole, *ends) = (*whole + 1, reached);
            Ok(())
        })
    }

    fn walk(&mut self, size: u64, metadata_size: u64, may_leap: bool) -> Result<()> {
        let (index, order) = (self.index.clone(), self.header.order());
        let mut window = Window::new(&*index, size);
        let mut may_leap = may_leap && !self.thorough && size - self.index_end > SMALL;
        while size - self.index_end >= PREFIX_SIZE as u64 {
            let (offset, ahead) = (self.index_end, if may_leap { 4096 } else { u64::MAX });
            let bytes = window.get(offset, PREFIX_SIZE as u64, ahead)?;
            let (kind, len) = index::decode_prefix(Cursor { bytes, order })?;
            if len > size - offset {
                // A write that is under way leaves part of one record, and no record is as long as the metadata.
                ensure!(len < metadata_size + SMALL, Damaged, "a record claims {len} bytes");
                break;
            }
            let record = Cursor { bytes: window.get(offset, len, ahead)?, order };
            if kind == index::WRITERS {
                self.subfiles = index::decode_writers(record)?;
                self.index_end += len;
                continue;
            }
            let Range { start, end } = StepRecord::decode(record, self.subfiles.len())?.metadata;
            let (expected, number) = (self.metadata_end, self.count());
            let has_gap = number > 0
                && (expected + 8..metadata_size).contains(&start)
                && self.is_uncommitted_step(expected..start)?;
            ensure!(
                start == expected || has_gap,
                Damaged,
                "a step starts at byte {start} of md.0, not at {expected}"
            );
            ensure!(
                end <= metadata_size,
                Damaged,
                "a step ends at byte {end} of md.0, which has {metadata_size}"
            );
            ensure!(end - start >= 24, Damaged, "a step has only {} bytes of md.0", end - start);
            if has_gap && let Some((record, before)) = self.last_record()? {
                self.gaps.push(Gap { step: number, record: record.start, size: start - before.start });
            }
            match self.runs.last_mut().filter(|run| run.record_len == len && run.offset_of(number) == offset)
            {
                Some(run) => run.steps.end += 1,
                None => {
                    let subfiles = self.subfiles.clone();
                    self.runs.push(Run { steps: number..number + 1, offset, record_len: len, subfiles });
                }
            }
            (self.index_end, self.metadata_end) = (offset + len, end);
            if std::mem::take(&mut may_leap) && len == SHORTEST_RECORD {
                self.leap(size, metadata_size)?;
            }
        }
        Ok(())
    }

    /// Guesses that the last run goes on, and extends it to a keyframe that proves it.
    ///
    /// A keyframe names its own step. No record is shorter than those of the run, so if the record of step N lies
    /// where the guess puts it, nothing else can lie between.
    fn leap(&mut self, size: u64, metadata_size: u64) -> Result<()> {
        let (known, last) = (self.count(), self.runs.len() - 1);
        let most = known - 1 + (size - self.index_end) / SHORTEST_RECORD;
        for step in keyframes_up_to(most).take_while(|&step| step >= known) {
            let run = Run { steps: self.runs[last].steps.start..step + 1, ..self.runs[last].clone() };
            if let Some(end) = self.keyframe_end(std::slice::from_ref(&run), step, metadata_size)? {
                (self.index_end, self.metadata_end) = (run.offset_of(step + 1), end);
                self.runs[last] = run;
                break;
            }
        }
        Ok(())
    }

    /// Whether `step` restates every attribute.
    pub fn is_keyframe(&self, step: u64) -> Result<bool> {
        Ok(self.keyframe_end(&self.runs, step, self.metadata_end)?.is_some())
    }

    fn keyframe_end(&self, runs: &[Run], step: u64, metadata_size: u64) -> Result<Option<u64>> {
        let mut end = None;
        let probed = self.visit(runs, step..step + 1, metadata_size, Default::default(), |mut stored| {
            if let Some(record) = stored.metadata.attributes.next().filter(|record| !record.is_empty())
                && self.layouts.recent().attributes(record)?.keyframe(record)? == Some(step)
            {
                end = Some(stored.record.metadata.end);
            }
            Ok(())
        });
        match probed {
            Err(error) if matches!(error.kind(), ErrorKind::Io | ErrorKind::Interrupted) => Err(error),
            // A wrong guess reads nonsense.
            _ => Ok(end),
        }
    }

    pub fn add_variables(
        &self,
        stored: &StoredStep<'_>,
        layouts: &mut Recent<'_>,
        step: &mut Step,
    ) -> Result<()> {
        let (writers, column_major) = (stored.subfiles.len(), self.header.is_column_major());
        let mut records = stored.metadata.variables.enumerate().filter(|(_, record)| !record.is_empty());
        let added = records.try_for_each(|(writer, record)| {
            let (subfile, segments) = (stored.subfiles[writer], stored.record.segments(writer)?);
            let origin = Origin { writer, writers, subfile, segments, column_major };
            layouts.variables(record)?.decode(record, &origin, step)
        });
        added.map_err(|error| at_step(error, stored.number, &*self.metadata))
    }

    /// The variables of `steps`, as if they were one.
    pub fn variables(&self, steps: Range<u64>) -> Result<Step> {
        let (mut step, mut layouts) = (Step::default(), self.layouts.recent());
        self.for_each(steps, |stored| self.add_variables(&stored, &mut layouts, &mut step))?;
        Ok(step)
    }

    /// Visits steps that exist, in order, reading many at a time.
    pub fn for_each(&self, steps: Range<u64>, visit: impl FnMut(StoredStep<'_>) -> Result<()>) -> Result<()> {
        let panes = std::mem::take(&mut *self.panes.lock());
        self.visit(&self.runs, steps, self.metadata_end, panes, visit).map(|panes| *self.panes.lock() = panes)
    }

    fn visit(
        &self,
        runs: &[Run],
        steps: Range<u64>,
        metadata_size: u64,
        [records, contents]: [Pane; 2],
        mut visit: impl FnMut(StoredStep<'_>) -> Result<()>,
    ) -> Result<[Pane; 2]> {
        let index_size = runs.last().map_or(0, |run| run.offset_of(run.steps.end));
        let (mut records, order) = (Window::with(&*self.index, index_size, records), self.header.order());
        let mut contents = Window::with(&*self.metadata, metadata_size, contents);
        let runs = &runs[runs.partition_point(|run| run.steps.end <= steps.start)..];
        for run in runs.iter().take_while(|run| run.steps.start < steps.end) {
            for number in run.steps.start.max(steps.start)..run.steps.end.min(steps.end) {
                let (left, subfiles) = (steps.end - number, &*run.subfiles);
                let (indexed, record) = records
                    .get(run.offset_of(number), run.record_len, left.saturating_mul(run.record_len))
                    .and_then(|bytes| {
                        Ok((bytes, StepRecord::decode(Cursor { bytes, order }, subfiles.len())?))
                    })
                    .map_err(|error| at_step(error, number, &*self.index))?;
                let (start, len) = (record.metadata.start, record.metadata.end - record.metadata.start);
                let (bytes, metadata) = contents
                    .get(start, len, left.saturating_mul(len))
                    .and_then(|bytes| Ok((bytes, Metadata::decode(Cursor { bytes, order }, subfiles.len())?)))
                    .map_err(|error| at_step(error, number, &*self.metadata))?;
                visit(StoredStep { number, record, subfiles, metadata, bytes: [indexed, bytes] })?;
            }
        }
        Ok([records.into_pane(), contents.into_pane()])
    }
}

/// Says where a record was found wanting.
#[cold]
pub fn at_step(error: Error, step: u64, file: &dyn Store) -> Error {
    error.context(format_args!("step {step}")).in_file(file.name())
}

//! The last commit of a file that a writer is changing, or has left unfinished, and how the next writer finishes it.

use std::sync::Arc;

use esker_error::{Error, Result};
use esker_store::{Claim, Presence, Store};

use super::arrival::{self, Gap, History};
use super::blanks::Blanks;
use super::changes::Changes;
use super::header::{HIDDEN, Header, VERSION_AT};
use super::header_log::Log;
use super::placement::Placement;
use super::replay;
use super::shift::{overlap, part};
use super::tally::Tally;
use super::trailer::{SECTOR, Trailer, check_alone, read_padded};
use crate::status::{refusal, require};

/// How often to start again because a writer has changed the log meanwhile.
pub const TRIES: usize = 10_000;

/// What changes whenever values move, or a log has anything new for readers. Values only move in a file that grows.
#[derive(Clone, Copy, PartialEq)]
pub struct Mark {
    pub size: u64,
    generation: Option<u64>,
}

impl Mark {
    pub fn of(store: &dyn Store) -> Result<Self> {
        let size = store.size()?;
        Ok(Self { size, generation: Trailer::last(store, size)?.map(|log| log.generation) })
    }
}

/// What has become of the writer of `log`.
fn presence(store: &dyn Store, log: &Trailer) -> Result<Presence> {
    let claim =
        Claim::from_bytes(log.claim.map(u64::to_le_bytes).as_flattened().try_into().expect("32 bytes"));
    claim.map_or(Ok(Presence::Gone), |claim| store.judge(&claim))
}

/// Whether another handle is writing the file, or may be on another machine.
pub fn has_writer(store: &dyn Store) -> Result<bool> {
    if store.locks().map_or(Ok(false), |locks| locks.has_writer())? {
        return Ok(true);
    }
    Trailer::last(store, store.size()?)?.map_or(Ok(false), |log| Ok(presence(store, &log)? != Presence::Gone))
}

/// What must be laid over a file's bytes to give its last commit.
enum Cover {
    Nothing,
    /// Values in place of fill, which may be a part of a transaction or the work of another library.
    Doubt,
    Header(Vec<u8>),
    Blanks(Blanks),
    Changes(Changes),
}

/// The bytes of the last commit.
pub struct View {
    store: Arc<dyn Store>,
    size: u64,
    log: Option<Trailer>,
    cover: Cover,
}

impl View {
    pub fn is_plain(&self) -> bool {
        matches!(self.cover, Cover::Nothing | Cover::Doubt)
    }

    fn read_changed(&self, log: &Trailer, changes: &Changes, offset: u64, out: &mut [u8]) -> Result<()> {
        let store = &*self.store;
        let (moved, window) = if changes.shift.is_some() { (log.moved, log.window) } else { (0, 0) };
        changes.read(store, log.start, offset, out, &|offset, out| {
            let within = |range| overlap(&range, &(offset..offset + out.len() as u64));
            let [before, logged, after] =
                [0..moved - window, moved - window..moved, moved..u64::MAX].map(within);
            before.map_or(Ok(()), |it| changes.read_moved(store, it.start, part(out, offset, &it)))?;
            let slot = |at: u64| log.start + log.slot + (at - (moved - window));
            logged.map_or(Ok(()), |it| store.read_at(slot(it.start), part(out, offset, &it)))?;
            after.map_or(Ok(()), |it| read_padded(store, it.start, part(out, offset, &it)))
        })?;
        if let Some(version) = VERSION_AT.checked_sub(offset).and_then(|at| out.get_mut(at as usize)) {
            *version &= !HIDDEN;
        }
        Ok(())
    }
}

impl Store for View {
    fn name(&self) -> String {
        self.store.name()
    }

    fn size(&self) -> Result<u64> {
        Ok(self.size)
    }

    fn read_up_to(&self, offset: u64, out: &mut [u8]) -> Result<usize> {
        if let (Cover::Changes(changes), Some(log)) = (&self.cover, &self.log) {
            let len = self.size.saturating_sub(offset).min(out.len() as u64) as usize;
            return self.read_changed(log, changes, offset, &mut out[..len]).map(|()| len);
        }
        let len = self.store.read_up_to(offset, out)?;
        match &self.cover {
            Cover::Blanks(blanks) => blanks.restore(offset, &mut out[..len])?,
            Cover::Header(header) => {
                out.iter_mut().zip(header.iter().skip(offset as usize)).for_each(|(out, new)| *out = *new)
            }
            _ => {}
        }
        Ok(len)
    }
}

/// What a header says.
pub struct Outline {
    pub header: Header,
    pub header_len: u64,
    pub placement: Placement,
    pub records: u64,
    /// It has no count of records, and leaves that to the file's size.
    pub is_stream: bool,
}

impl Outline {
    fn of(store: &dyn Store) -> Result<Self> {
        let (header, header_len, count) = Header::read(store)?;
        let placement = Placement::of(&header, header.variables.len(), header_len)?;
        let records = match count {
            Some(records) => records,
            None => store.size()?.saturating_sub(placement.record_start) / placement.record_size.max(1),
        };
        placement.end(records)?;
        Ok(Self { header, header_len, placement, records, is_stream: count.is_none() })
    }

    /// The file's proper size.
    pub fn end(&self) -> Result<u64> {
        Ok(self.placement.end(self.records)?.max(self.header_len))
    }
}

pub struct Found {
    pub outline: Outline,
    pub view: View,
    pub mark: Mark,
    header_log: Option<Log>,
}

impl Found {
    /// A writer may be at work meanwhile. The records have yet to be [counted](Self::counted).
    pub fn of(store: &Arc<dyn Store>) -> Result<Self> {
        if store.is_remote() {
            return Self::at(store, Mark { size: store.size()?, generation: None });
        }
        for _ in 0..TRIES {
            let mark = Mark::of(&**store)?;
            let found = Self::at(store, mark);
            let now = Mark::of(&**store)?;
            if now == mark || (found.is_ok() && now.generation.or(mark.generation).is_none()) {
                return found;
            }
        }
        Err(refusal!(Expired, EIO, "the writer changes the file faster than it can be read"))
    }

    fn at(store: &Arc<dyn Store>, mark: Mark) -> Result<Self> {
        let mut view = View { store: store.clone(), size: mark.size, log: None, cover: Cover::Nothing };
        let (store, mut outline, mut header_log) = (&**store, Outline::of(&view), None);
        // A file that ends where its values do has no log.
        if outline.as_ref().is_ok_and(|it| it.end().is_ok_and(|end| end == mark.size)) {
            return Ok(Self { outline: outline?, view, mark, header_log });
        }
        let mut magic = [0; 4];
        store.read_up_to(0, &mut magic)?;
        let is_hidden = magic[VERSION_AT as usize] & HIDDEN != 0;
        let floor = outline.as_ref().map_or(0, |it| it.placement.fixed_start);
        view.log = Trailer::find(store, mark.size, floor)?;
        if let Some(log) = &view.log {
            view.cover = Self::cover(store, log, outline.as_ref().ok(), is_hidden)?;
        } else {
            header_log = Log::find(store)?;
            view.cover = header_log
                .as_ref()
                .and_then(|log| log.whole_header.clone())
                .map_or(Cover::Nothing, Cover::Header);
        }
        if matches!(view.cover, Cover::Header(_) | Cover::Changes(_)) {
            outline = Outline::of(&view);
        } else {
            require!(
                !is_hidden,
                Damaged,
                ENOTNC,
                "the file's values were being moved, and the log of that is lost"
            );
        }
        Ok(Self { outline: outline?, view, mark, header_log })
    }

    /// What counts of a log. Another library may have changed the file since, unless it is hidden from them.
    fn cover(store: &dyn Store, log: &Trailer, outline: Option<&Outline>, is_hidden: bool) -> Result<Cover> {
        if let Some(changes) = Changes::of(store, log)?.filter(|changes| changes.shift.is_some() == is_hidden)
        {
            // A sector that is read while it is written can be neither old nor new.
            if is_hidden || changes.are_current(store, log)? || changes.are_current(store, log)? {
                return Ok(Cover::Changes(changes));
            }
        }
        let is_same = |it: &Outline| it.records == log.records && it.header.checksum() == log.header;
        let Some(blanks) = Blanks::of(store, log)?.filter(|_| outline.is_some_and(is_same)) else {
            return Ok(Cover::Nothing);
        };
        let history = if log.is_protected == 0 { History::Unbroken } else { arrival::history(store, log) };
        let counts = history == History::Unknown
            || store.locks().map_or(Ok(false), |locks| locks.has_writer())?
            || blanks.are_current(store, log)?
            // The writer is still at it.
            || Trailer::last(store, log.at + SECTOR)?.is_some_and(|now| now != *log);
        Ok(match history {
            _ if counts => Cover::Blanks(blanks),
            History::Touched => Cover::Doubt,
            _ => Cover::Nothing,
        })
    }

    fn gap(&self) -> Result<Option<Gap>> {
        let Outline { header, placement, records, .. } = &self.outline;
        let log = self.view.log.filter(|log| self.view.is_plain() && log.header == header.checksum());
        log.map_or(Ok(None), |log| arrival::gap(&*self.view.store, &log, placement, *records))
    }

    /// Leaves out the records that a loss of power has spoiled. Fails if another library may have a part in that.
    pub fn counted(mut self) -> Result<Self> {
        require!(
            !matches!(self.view.cover, Cover::Doubt),
            Damaged,
            ENOTNC,
            "the file was changed after its writer died, and a loss of power may have left part of a transaction \
             in its fixed variables: `esker repair` keeps them as they are"
        );
        if let Some(Gap { records, is_shared, is_in_doubt }) = self.gap()? {
            require!(
                !is_in_doubt,
                Damaged,
                ENOTNC,
                "the file was changed after its writer died, and records {} to {} have zeros that a loss of power \
                 may have left: `esker repair` {} those records",
                records.start,
                records.end - 1,
                if is_shared { "keeps" } else { "drops" }
            );
            self.outline.records = records.start;
        }
        Ok(self)
    }

    pub fn has_log(&self) -> bool {
        self.view.log.is_some() || self.header_log.is_some()
    }

    /// Makes the file its last commit, and takes the log away.
    pub fn finish(self) -> Result<Outline> {
        let (store, outline) = (&*self.view.store, self.outline);
        let Some(mut log) = self.view.log else {
            return self.header_log.map_or(Ok(()), |log| log.finish(store)).map(|()| outline);
        };
        // A writer that is overlooked stops at its next step. Half way through a commit, that is too late.
        let is_taken = match presence(store, &log)? {
            Presence::Unknown => log.changes.is_some() && store.is_recently_written()?,
            presence => presence == Presence::Alive,
        };
        require!(!is_taken, Locked, EIO, "another writer has the file open");
        let check = || check_alone(store.size()? == self.mark.size);
        let sync = || store.sync().and_then(|()| check());
        check_alone(Trailer::find(store, self.mark.size, 0)? == Some(log)).and_then(|()| check())?;
        match &self.view.cover {
            // A writer that was killed may not have synced its log.
            Cover::Changes(changes) => {
                sync().and_then(|()| replay::replay(store, &mut log, changes, &sync))?
            }
            Cover::Blanks(blanks) => blanks.refill(store, &log, sync).and_then(|()| sync())?,
            _ => {
                // Without their tally, the records pass for synced.
                sync()?;
                let (tally, mut head) = Tally::stored(store)?;
                let changed = tally.set(&mut head, &outline.header.count(outline.records), 0);
                store.write_at(changed.start as u64, &head[changed]).and_then(|()| sync())?
            }
        }
        store.set_size(outline.end()?.min(self.mark.size))?;
        store.sync().map(|()| outline)
    }
}

/// Recovers a classic file even if it is in doubt, and says what became of values that a loss of power may have spoiled.
pub fn repair_classic(store: &Arc<dyn Store>) -> Result<Option<String>> {
    let repair = || {
        let mut found = Found::of(store)?;
        let note = match found.gap()? {
            Some(Gap { records, is_shared, .. }) => {
                let done = if is_shared { "kept" } else { "dropped" };
                found.outline.records = if is_shared { found.outline.records } else { records.start };
                let (first, last) = (records.start, records.end - 1);
                Some(format!(
                    "{done} records {first} to {last}, in which a loss of power may have left zeros"
                ))
            }
            None => matches!(found.view.cover, Cover::Doubt)
                .then(|| "kept the fixed variables, which may hold part of a transaction".into()),
        };
        found.finish().map(|_| note)
    };
    repair().map_err(|error: Error| error.in_file(store.name()))
}

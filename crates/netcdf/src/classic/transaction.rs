//! Making room for new definitions, and committing.
//!
//! Committed values never move inside their file. When they must move, the transaction goes on in a copy, which
//! the commit renames over the file.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use esker_error::{Result, ensure};
use esker_store::{Access, Disk, Memory, Store};
use tempfile::TempPath;

use super::body::{Body, PIECE, Ranges};
use super::header::{Header, RECORDS_AT, count_size};
use super::header_log::{Log, Rewrite};
use super::placement::Placement;
use crate::status::{refusal, require};
use crate::{Kind, Options, Padding};

/// The file that a copy will replace.
struct Original {
    store: Arc<dyn Store>,
    /// The copy's name, and the name that it will take.
    rename: Option<(TempPath, PathBuf)>,
}

/// An open classic file.
pub struct State {
    pub header: Header,
    pub records: u64,
    pub body: Body,
    pub no_fill: bool,
    pub era: u32,
    pub committed_records: u64,
    pub committed_variables: usize,
    /// The header and the placement of the last commit, kept from the first change to either.
    committed: Option<(Header, Placement)>,
    original: Option<Original>,
    /// The header may already describe the open transaction, so nothing may be cut from the file.
    in_doubt: bool,
    /// From here on the store held nothing when the transaction began, nor has a move left anything there.
    clean: u64,
    path: Option<PathBuf>,
    /// Of the file that is being written, which only its own copy may replace.
    identity: Option<(u64, u64)>,
    options: Options,
}

fn identity(path: &Path) -> Option<(u64, u64)> {
    path.metadata().ok().map(|found| (found.dev(), found.ino()))
}

impl State {
    fn new(
        store: Arc<dyn Store>,
        header: Header,
        placement: Placement,
        records: u64,
        options: &Options,
    ) -> Result<Self> {
        Ok(Self {
            committed_records: records,
            committed_variables: header.variables.len(),
            header,
            records,
            no_fill: false,
            era: 0,
            committed: None,
            original: None,
            in_doubt: false,
            clean: store.size()?,
            path: store.path().map(std::path::absolute).transpose()?,
            identity: None,
            options: options.clone(),
            body: Body::new(store, placement, Ranges::default()).buffered(options.buffered),
        })
    }

    pub fn create(store: Arc<dyn Store>, kind: Kind, options: &Options) -> Result<Self> {
        let header = Header::empty(kind);
        if store.size()? > 0 {
            store.set_size(0)?;
        }
        store.write_at(0, &header.encode(0))?;
        if options.durable {
            store.sync()?;
            store.sync_name()?;
        }
        Self::new(store, header, Placement::default(), 0, options).map(Self::identified)
    }

    fn identified(self) -> Self {
        Self { identity: self.path.as_deref().and_then(identity), ..self }
    }

    fn check_not_moved(&self, path: &Path) -> Result<()> {
        let cause =
            "the file was moved or removed while it was open, and these definitions must rewrite it by name";
        ensure!(identity(path) == self.identity, Io, "{cause}");
        Ok(())
    }

    /// The file as `source` describes it, which is the store itself or its header alone. Also gives its proper size.
    fn read_header(store: &Arc<dyn Store>, source: &dyn Store, options: &Options) -> Result<(Self, u64)> {
        let (header, header_len, records) = Header::read(source)?;
        let placement = Placement::of(&header, header.variables.len(), header_len)?;
        let records = match records {
            Some(records) => records,
            None => store.size()?.saturating_sub(placement.record_start) / placement.record_size.max(1),
        };
        let end = placement.end(records)?;
        Ok((Self::new(store.clone(), header, placement, records, options)?, end.max(header_len)))
    }

    pub fn open(store: Arc<dyn Store>, writable: bool, options: &Options) -> Result<Self> {
        let mut found = Self::read_header(&store, &*store, options);
        // A file that ends where its values do has no log.
        if !found.as_ref().is_ok_and(|(state, end)| state.clean == *end)
            && let Some(log) = Log::find(&*store)?
        {
            if writable {
                log.finish(&*store)?;
                found = Self::read_header(&store, &*store, options);
            } else if let Some(header) = log.whole_header {
                found = Self::read_header(&store, &Memory::new(header), options);
            }
        }
        let (state, end) = found?;
        if writable {
            // A write past the gap would turn it into zeros. Some writers leave out the last padding.
            let placement = &state.body.placement;
            let (end, padding) = state.last_padding(end);
            let whole = state.clean + padding >= end;
            require!(whole, Damaged, ETRUNC, "the file is truncated: it has {} of {end} bytes", state.clean);
            require!(
                placement.is_packed(),
                Unsupported,
                ENOTNC,
                "records with gaps in them cannot be edited"
            );
            if state.clean < end {
                state.body.store.set_size(end)?;
            }
        }
        Ok(if writable { state.identified() } else { state })
    }

    /// Where the last value's padding ends, given that the records end at `end`, and how long it is.
    fn last_padding(&self, end: u64) -> (u64, u64) {
        let stored =
            self.header.variables.iter().filter(|variable| !variable.is_record() || self.records > 0);
        let Some(last) = stored.max_by_key(|variable| variable.begin) else { return (0, 0) };
        let (size, padded) = (last.size(), last.padded_size());
        match last.is_record() {
            true => (end, if self.body.placement.record_size == size { 0 } else { padded - size }),
            false => (last.begin + padded, padded - size),
        }
    }

    /// The store that the file's path names now. Another writer's commit may have renamed a copy over it.
    pub fn reopened(&self, by_path: bool) -> Result<Self> {
        let store = match self.path.as_ref().filter(|_| by_path) {
            Some(path) => Arc::new(Disk::open(path, Access::Read, self.options.locking)?),
            None => self.body.store.clone(),
        };
        Self::open(store, false, &self.options)
    }

    /// The store that the caller gave, or the file that has replaced it.
    pub fn store(&self) -> Arc<dyn Store> {
        self.original.as_ref().map_or(&self.body.store, |original| &original.store).clone()
    }

    /// The header, to change.
    pub fn edit(&mut self) -> &mut Header {
        self.committed.get_or_insert_with(|| (self.header.clone(), self.body.placement.clone()));
        &mut self.header
    }

    /// Runs a change to how placed variables are filled. What is blank keeps the fill that it has now.
    pub fn change_fill(&mut self, change: impl FnOnce(&mut Self)) -> Result<()> {
        self.body.flush(self.clean)?;
        change(self);
        let Placement { count, fixed_start, .. } = self.body.placement;
        self.body.placement = Placement::of(&self.header, count, fixed_start)?;
        Ok(())
    }

    pub fn grow(&mut self, records: u64) -> Result<()> {
        if records > self.records {
            let placement = &self.body.placement;
            self.body.grow(placement.end(self.records)?..placement.end(records)?)?;
            self.records = records;
        }
        Ok(())
    }

    /// Gives every variable a place. Without `padding`, room for the header is left for the commit to make, so
    /// that taking turns to define and to write does not move everything each time.
    pub fn place(&mut self, padding: Option<Padding>) -> Result<()> {
        let (old, count) = (&self.body.placement, self.header.variables.len());
        let unchanged =
            self.committed.is_none() && padding.is_none_or(|padding| padding == Padding::default());
        if count == 0 || unchanged || (padding.is_none() && old.count == count) {
            return Ok(());
        }
        let fit_header = padding.is_some() || old.count == 0;
        let mut header_len = if fit_header { self.header.encode(0).len() as u64 } else { 0 };
        if let Some((committed, _)) = self.committed.as_ref().filter(|_| old.count == 0) {
            // The first values are written while the committed header still counts, and it may be the longer.
            header_len = header_len.max(committed.encode(0).len() as u64);
        }
        let offsets = old.next_offsets(&self.header, header_len, padding.unwrap_or_default())?;
        let former: Vec<u64> = self.header.variables.iter().map(|variable| variable.begin).collect();
        if old.count == count && offsets == former {
            return Ok(());
        }
        self.body.flush_tail()?;
        self.edit().variables.iter_mut().zip(offsets).for_each(|(variable, offset)| variable.begin = offset);
        let moved = self.move_values(&former);
        if moved.is_err() {
            self.rollback()?;
        }
        moved.map_err(|error| error.context("the changes since the last commit were dropped"))
    }

    /// Moves the values from the `former` offsets to the header's.
    fn move_values(&mut self, former: &[u64]) -> Result<()> {
        let new = Placement::of(&self.header, self.header.variables.len(), 0)?;
        let old = self.body.placement.clone();
        let records_move = (old.record_start, old.record_size) != (new.record_start, new.record_size);
        let committed = self.header.variables[..self.committed_variables].iter().zip(former);
        let moves_committed = committed.into_iter().any(|(variable, &offset)| match variable.is_record() {
            true => records_move && self.committed_records > 0,
            false => variable.begin != offset,
        });
        let copies = moves_committed && self.original.is_none();
        let store = if copies { self.start_copy()? } else { self.body.store.clone() };
        self.clean = store.size()?;
        let mut blank = Ranges::default();
        blank.push(new.fixed_start..new.end(self.records)?);
        let target = Body::new(store, new, blank);
        // Everything moves towards the end, so going backwards overwrites nothing that is still to move.
        let mut buffer = Vec::new();
        let mut carry = |from: u64, to: u64, len: u64| -> Result<()> {
            for part in self.body.written(from..from + len) {
                if from == to && !copies {
                    target.keep(part);
                    continue;
                }
                let mut end = part.end;
                while end > part.start {
                    let start = end.saturating_sub(4 * PIECE as u64).max(part.start);
                    buffer.resize((end - start) as usize, 0);
                    self.body.read(start, &mut buffer)?;
                    target.write(to + (start - from), &buffer)?;
                    end = start;
                }
            }
            Ok(())
        };
        let new = &target.placement;
        if old.record_size == new.record_size {
            carry(old.record_start, new.record_start, old.record_size * self.records)?;
        } else if old.record_size > 0 && new.record_size <= PIECE as u64 / 16 {
            widen_records(&self.body, &target, self.records)?;
        } else if old.record_size > 0 {
            for record in (0..self.records).rev() {
                carry(old.end(record)?, new.end(record)?, old.record_size)?;
            }
        }
        let placed = self.header.variables[..old.count].iter().zip(former).rev();
        for (variable, &offset) in placed.filter(|(variable, _)| !variable.is_record()) {
            carry(offset, variable.begin, variable.padded_size())?;
        }
        self.body = target.buffered(self.options.buffered);
        Ok(())
    }

    fn start_copy(&mut self) -> Result<Arc<dyn Store>> {
        let store = self.body.store.clone();
        let Some(path) = &self.path else {
            self.original = Some(Original { store, rename: None });
            return Ok(Arc::new(Memory::default()));
        };
        self.check_not_moved(path)?;
        let target = path.canonicalize()?;
        let folder = target.parent().unwrap_or(Path::new("/"));
        let copy = tempfile::Builder::new().prefix(".esker-").tempfile_in(folder)?.into_temp_path();
        let disk = Disk::open(&copy, Access::Edit, self.options.locking)?.known_as(path);
        let metadata = target.metadata()?;
        // Only some users may give a file away, and the copy is as good without it.
        let _ = std::os::unix::fs::fchown(disk.file(), Some(metadata.uid()), Some(metadata.gid()));
        disk.file().set_permissions(metadata.permissions())?;
        self.original = Some(Original { store, rename: Some((copy, target)) });
        Ok(Arc::new(disk))
    }

    pub fn commit(&mut self) -> Result<()> {
        self.place(Some(Padding::default()))?;
        self.body.flush(self.clean)?;
        let store = self.body.store.clone();
        let durable = self.options.durable;
        let sync = || if durable { store.sync() } else { Ok(()) };
        let header = self.committed.as_ref().map(|_| self.header.encode(self.records));
        let rewrite = header.map(|header| Rewrite::prepare(&*store, &header, durable)).transpose()?;
        sync()?;
        if let Some(Original { rename: Some((_, target)), .. }) = &self.original {
            self.check_not_moved(target)?;
        }
        self.in_doubt = true;
        if let Some(rewrite) = rewrite {
            rewrite.apply(&*store, durable)?;
        } else if self.records != self.committed_records {
            store.write_at(RECORDS_AT, &self.records.to_be_bytes()[8 - count_size(self.header.kind)..])?;
            sync()?;
        }
        self.replace_original()?;
        (self.committed, self.in_doubt) = (None, false);
        self.committed_records = self.records;
        self.committed_variables = self.header.variables.len();
        self.clean = self.clean.max(self.body.placement.end(self.records)?);
        if self.header.variables.is_empty() {
            self.clean = store.size()?;
        }
        Ok(())
    }

    fn replace_original(&mut self) -> Result<()> {
        let Some(original) = &mut self.original else { return Ok(()) };
        if let Some((copy, target)) = &mut original.rename {
            let renamed = identity(copy);
            std::fs::rename(&copy, &target)?;
            self.identity = renamed;
            copy.disable_cleanup(true);
            let folder = target.parent().filter(|_| self.options.durable).map(Path::to_owned);
            self.original = None;
            return folder.map_or(Ok(()), |folder| Ok(std::fs::File::open(folder)?.sync_all()?));
        }
        let mut image = esker_array::zeroed(self.body.store.size()? as usize)?;
        self.body.store.read_at(0, &mut image)?;
        original.store.write_at(0, &image)?;
        if self.options.durable {
            original.store.sync()?;
        }
        self.body.store = original.store.clone();
        self.original = None;
        Ok(())
    }

    /// Drops the records and the definitions since the last commit.
    pub fn rollback(&mut self) -> Result<()> {
        let store = self.store();
        self.original = None;
        let mut placement = self.body.placement.clone();
        if let Some(committed) = self.committed.take() {
            (self.header, placement) = committed;
        }
        (self.records, self.era) = (self.committed_records, self.era + 1);
        let end = placement.end(self.records)?.max(self.header.encode(0).len() as u64);
        self.body = Body::new(store.clone(), placement, Ranges::default()).buffered(self.options.buffered);
        self.clean = store.size()?;
        if self.clean > end && !self.in_doubt {
            store.set_size(end)?;
            self.clean = end;
        }
        Ok(())
    }

    /// Whether values written now go to a copy, which a rollback drops.
    pub fn is_in_copy(&self) -> bool {
        self.original.is_some()
    }
}

/// Moves small records apart, many at a time. An old record is the start of a new one.
fn widen_records(from: &Body, to: &Body, records: u64) -> Result<()> {
    let (narrow, wide) = (from.placement.record_size as usize, to.placement.record_size as usize);
    let (mut old, mut new) = (Vec::new(), Vec::new());
    let mut end = records;
    while end > 0 {
        let first = end.saturating_sub((PIECE / wide) as u64);
        old.resize((end - first) as usize * narrow, 0);
        new.resize((end - first) as usize * wide, 0);
        from.read(from.placement.end(first)?, &mut old)?;
        to.placement.fill(to.placement.end(first)?, &mut new)?;
        new.chunks_exact_mut(wide)
            .zip(old.chunks_exact(narrow))
            .for_each(|(new, old)| new[..narrow].copy_from_slice(old));
        to.write(to.placement.end(first)?, &new)?;
        end = first;
    }
    Ok(())
}

pub fn closed() -> esker_error::Error {
    refusal!(Closed, EBADID, "the file is closed")
}

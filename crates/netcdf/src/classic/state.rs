//! An open classic file, and how it comes to be: created, or opened and recovered.

use std::path::PathBuf;
use std::sync::Arc;

use esker_error::Result;
use esker_store::{Access, Disk, Store};

use super::body::Body;
use super::follower::{Follower, expired};
use super::found::{Found, Outline};
use super::header::{Header, RECORDS_AT};
use super::journal::{Committed, Journal, Writer};
use super::log::Log;
use super::placement::Placement;
use super::ranges::Ranges;
use super::trailer::check_alone;
use crate::status::{refusal, require};
use crate::{Kind, Options};

/// What lies between the values and the store.
pub enum Role {
    Writer(Arc<Journal>),
    Reader {
        follower: Arc<Follower>,
        /// Tells of overwritten values. A file that a writer is in the middle of has none.
        version: Option<String>,
    },
}

/// An open classic file.
pub struct State {
    pub store: Arc<dyn Store>,
    pub role: Role,
    pub header: Header,
    pub records: u64,
    pub body: Body,
    pub no_fill: bool,
    pub era: u32,
    pub committed_records: u64,
    pub committed_variables: usize,
    /// The header and the placement of the last commit, kept from the first change to either.
    pub committed: Option<(Header, Placement)>,
    /// From here on the store held nothing when the transaction began, nor has a move left anything there.
    pub clean: u64,
    /// It had a log when it was opened.
    pub had_log: bool,
    path: Option<PathBuf>,
    pub options: Options,
}

impl State {
    fn new(store: Arc<dyn Store>, role: Role, outline: Outline, options: &Options) -> Result<Self> {
        let values: Arc<dyn Store> = match &role {
            Role::Writer(journal) => journal.clone(),
            Role::Reader { follower, .. } => follower.clone(),
        };
        Ok(Self {
            committed_records: outline.records,
            committed_variables: outline.header.variables.len(),
            clean: outline.end()?,
            header: outline.header,
            records: outline.records,
            no_fill: false,
            era: 0,
            committed: None,
            had_log: false,
            path: store.path().map(std::path::absolute).transpose()?,
            options: options.clone(),
            body: Body::new(values, outline.placement, Ranges::default()).buffered(options.buffered),
            store,
            role,
        })
    }

    fn writer(
        store: Arc<dyn Store>,
        outline: Outline,
        head: Vec<u8>,
        is_new: bool,
        options: &Options,
    ) -> Result<Self> {
        let log = Log::new(store.clone(), head, options.durable || (!is_new && store.outlives_power()))?;
        let committed = Committed {
            end: outline.end()?,
            records: outline.records,
            record_size: outline.placement.record_size,
            header: outline.header.checksum(),
        };
        let journal = Journal::new(Writer::new(log, committed, options));
        Self::new(store, Role::Writer(Arc::new(journal)), outline, options)
    }

    pub fn create(store: Arc<dyn Store>, kind: Kind, options: &Options) -> Result<Self> {
        let header = Header::empty(kind);
        let head = header.encode(0);
        if store.size()? > 0 {
            store.set_size(0)?;
        }
        store.write_at(0, &head)?;
        if options.durable {
            store.sync()?;
            store.sync_name()?;
        }
        let (header_len, placement) = (head.len() as u64, Placement::default());
        let outline = Outline { header, header_len, placement, records: 0, is_stream: false };
        Self::writer(store, outline, head, true, options)
    }

    pub fn open(store: Arc<dyn Store>, writable: bool, options: &Options) -> Result<Self> {
        let found = Found::of(&store)?.counted()?;
        let had_log = found.has_log();
        let state = if writable {
            Self::edit_found(store, found, options)
        } else {
            Self::read_found(store, found, options)
        };
        Ok(Self { had_log, ..state? })
    }

    fn read_found(store: Arc<dyn Store>, found: Found, options: &Options) -> Result<Self> {
        let Found { outline, view, mark, .. } = found;
        let version =
            (mark.size == outline.end()? && !store.is_remote()).then(|| store.version()).transpose()?;
        let follower = Arc::new(Follower::new(store.clone(), outline.placement.clone(), view, mark));
        Self::new(store, Role::Reader { follower, version }, outline, options)
    }

    fn edit_found(store: Arc<dyn Store>, found: Found, options: &Options) -> Result<Self> {
        let outline = found.finish()?;
        // A write past the gap would turn it into zeros. Some writers leave out the last padding.
        let ((end, padding), size) = (last_padding(&outline)?, store.size()?);
        require!(
            size + padding >= end,
            Damaged,
            ETRUNC,
            "the file is truncated: it has {size} of {end} bytes"
        );
        require!(
            outline.placement.is_packed(),
            Unsupported,
            ENOTNC,
            "records with gaps in them cannot be edited"
        );
        if size < end {
            store.set_size(end)?;
        }
        if outline.is_stream {
            // Else whatever comes to lie past the records would count among them.
            store.write_at(RECORDS_AT, &outline.header.count(outline.records))?;
            store.sync()?;
        }
        let mut head = esker_array::zeroed(outline.header_len as usize)?;
        store.read_at(0, &mut head)?;
        // Else the records that another writer has committed meanwhile would pass for junk.
        check_alone(head[RECORDS_AT as usize..].starts_with(&outline.header.count(outline.records)))?;
        Self::writer(store, outline, head, false, options)
    }

    pub fn journal(&self) -> Result<Arc<Journal>> {
        match &self.role {
            Role::Writer(journal) => Ok(journal.clone()),
            Role::Reader { .. } => Err(refusal!(ReadOnly, EPERM, "the file is open only for reading")),
        }
    }

    /// Moves a reader to the last commit of the file that its path names now, and says whether that is a new one.
    pub fn refresh(&mut self, by_path: bool) -> Result<bool> {
        let store = match self.path.as_ref().filter(|_| by_path) {
            Some(path) => Arc::new(Disk::open(path, Access::Read, self.options.locking)?),
            None => self.store.clone(),
        };
        let old = std::mem::replace(self, Self::open(store, false, &self.options)?);
        let mut changed = old.records != self.records || old.header != self.header;
        if let (Role::Reader { version: Some(old), .. }, Role::Reader { version, .. }) =
            (old.role, &mut self.role)
        {
            changed = changed || *version.get_or_insert_with(|| old.clone()) != old;
        }
        Ok(changed)
    }

    /// Finds a reader's values again after a writer has moved them. It keeps its definitions and its records.
    /// Says whether they had moved.
    pub fn follow(&mut self) -> Result<bool> {
        let latest = Self::read_found(self.store.clone(), Found::of(&self.store)?, &self.options)?;
        let (ours, theirs) = (&mut self.header.variables, &latest.header.variables);
        let has_all = ours.len() <= theirs.len()
            && self.records <= latest.records
            && ours
                .iter()
                .zip(theirs)
                .all(|(a, b)| (&a.datatype, &a.shape) == (&b.datatype, &b.shape) && a.begin <= b.begin);
        if !has_all {
            return Err(expired());
        }
        let has_moved = ours.iter().zip(theirs).any(|(ours, theirs)| ours.begin != theirs.begin)
            || self.body.placement.record_size != latest.body.placement.record_size;
        ours.iter_mut().zip(theirs).for_each(|(ours, theirs)| ours.begin = theirs.begin);
        (self.body, self.role) = (latest.body, latest.role);
        Ok(has_moved)
    }
}

/// Where the last value's padding ends, and how long it is.
fn last_padding(outline: &Outline) -> Result<(u64, u64)> {
    let stored =
        outline.header.variables.iter().filter(|variable| !variable.is_record() || outline.records > 0);
    let Some(last) = stored.max_by_key(|variable| variable.begin) else { return Ok((0, 0)) };
    let (size, padded) = (last.size(), last.padded_size());
    Ok(match last.is_record() {
        true => (outline.end()?, if outline.placement.record_size == size { 0 } else { padded - size }),
        false => (last.begin + padded, padded - size),
    })
}

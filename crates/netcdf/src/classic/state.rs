//! An open classic file, and how it comes to be: created, or opened and recovered.

use std::path::PathBuf;
use std::sync::Arc;

use esker_error::Result;
use esker_store::{Access, Disk, Memory, Store};

use super::body::Body;
use super::header::Header;
use super::header_log::Log;
use super::placement::Placement;
use super::ranges::Ranges;
use super::replacement::{Original, identity};
use crate::status::require;
use crate::{Kind, Options};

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
    pub committed: Option<(Header, Placement)>,
    pub original: Option<Original>,
    /// The header may already describe the open transaction, so nothing may be cut from the file.
    pub in_doubt: bool,
    /// From here on the store held nothing when the transaction began, nor has a move left anything there.
    pub clean: u64,
    pub path: Option<PathBuf>,
    /// Of the file that is being written, which only its own copy may replace.
    pub identity: Option<(u64, u64)>,
    pub options: Options,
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
}

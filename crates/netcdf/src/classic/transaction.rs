//! The changes since the last commit: beginning them, committing them and dropping them.

use esker_error::Result;

use super::body::Body;
use super::header::{Header, RECORDS_AT, count_size};
use super::header_log::Rewrite;
use super::placement::Placement;
use super::ranges::Ranges;
use super::state::State;
use crate::Padding;

impl State {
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

    pub fn commit(&mut self) -> Result<()> {
        self.place(Some(Padding::default()))?;
        self.body.flush(self.clean)?;
        let store = self.body.store.clone();
        let durable = self.options.durable;
        let sync = || if durable { store.sync() } else { Ok(()) };
        let header = self.committed.as_ref().map(|_| self.header.encode(self.records));
        let rewrite = header.map(|header| Rewrite::prepare(&*store, &header, durable)).transpose()?;
        sync()?;
        self.check_original()?;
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
}

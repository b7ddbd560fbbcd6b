//! The changes since the last commit: beginning them, committing them and dropping them.

use esker_error::Result;

use super::body::Body;
use super::commit::Head;
use super::header::Header;
use super::journal::Committed;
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
        self.journal()?.lock().filled.places = Ranges::default();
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

    /// The last commit of a new file needs no sync, and that of any file no log to guard its records.
    pub fn commit(&mut self, is_last: bool) -> Result<()> {
        self.place(Some(Padding::default()))?;
        self.body.flush_tail()?;
        let filled = self.body.blank_fixed();
        self.body.flush(self.clean)?;
        let (journal, placement) = (self.journal()?, &self.body.placement);
        let mut writer = journal.lock();
        let end = placement.end(self.records)?;
        // What a longer header left behind may lie where the next records go, and no log can vouch for those.
        let record_size = if end < writer.size { 0 } else { placement.record_size };
        let mut new = Committed { end, records: self.records, record_size, ..writer.committed };
        let mut head = Head::Count(self.header.count(self.records));
        if self.committed.is_some() {
            let whole = self.header.encode(self.records);
            (new.end, new.header) = (end.max(whole.len() as u64), self.header.checksum());
            head = Head::Whole(whole);
        }
        writer.commit(head, new, is_last)?;
        if !filled.is_empty() {
            writer.note_filled(filled, placement);
        }
        (self.committed, self.clean) = (None, writer.size);
        self.committed_records = self.records;
        self.committed_variables = self.header.variables.len();
        Ok(())
    }

    /// Drops the changes since the last commit.
    pub fn rollback(&mut self) -> Result<()> {
        let (journal, mut placement) = (self.journal()?, self.body.placement.clone());
        if let Some(committed) = self.committed.take() {
            (self.header, placement) = committed;
        }
        (self.records, self.era) = (self.committed_records, self.era + 1);
        self.body = Body::new(journal.clone(), placement, Ranges::default()).buffered(self.options.buffered);
        let mut writer = journal.lock();
        self.clean = writer.committed.end;
        writer.rollback()
    }
}

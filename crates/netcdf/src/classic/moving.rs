//! Making room for new definitions. Values that no commit covers move at once, and the others at the commit.

use esker_array::parallel::with_interrupt;
use esker_error::{Result, error};

use super::body::Body;
use super::placement::Placement;
use super::ranges::{PIECE, Ranges};
use super::state::State;
use crate::{Padding, status};

impl State {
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
        with_interrupt(None, || self.move_values(&former)).map_err(|cause| {
            // The first error is the one to report. Its kind ends writing, so that no later commit succeeds.
            let _ = self.rollback();
            error!(Io, "the changes since the last commit were dropped: {}", cause.cause())
                .with_code(status::of(&cause))
        })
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
        let (journal, store) = (self.journal()?, self.body.store.clone());
        if moves_committed || journal.lock().open.changes.shift.is_some() {
            self.body.flush(self.clean)?;
            journal.lock().shift(&old, &new, self.records)?;
            self.clean = store.size()?;
            self.body = Body::new(store, new, Ranges::default()).buffered(self.options.buffered);
            return Ok(());
        }
        self.clean = store.size()?;
        let mut blank = Ranges::default();
        blank.push(new.fixed_start..new.end(self.records)?);
        let target = Body::new(store, new, blank);
        // Everything moves towards the end, so going backwards overwrites nothing that is still to move.
        let mut buffer = Vec::new();
        let mut carry = |from: u64, to: u64, len: u64| -> Result<()> {
            for part in self.body.written(from..from + len) {
                if from == to {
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

//! Where each variable's values lie in a classic file, and what fills the places that were never written.

use std::ops::Range;

use esker_array::repeat_into;
use esker_error::Result;
use smallvec::SmallVec;

use super::header::{Header, Variable, swap};
use crate::status::{refusal, require};
use crate::{Kind, Padding};

/// No offset passes this, so sums of two never overflow.
const FARTHEST: u64 = 1 << 62;

/// One variable's place, or its place in the first record.
#[derive(Clone)]
struct Span {
    bytes: Range<u64>,
    /// One element as it is stored. Empty for no fill.
    fill: SmallVec<[u8; 8]>,
}

/// The places of the first `count` variables.
#[derive(Clone, Default)]
pub struct Placement {
    pub count: usize,
    pub fixed_start: u64,
    pub record_start: u64,
    pub record_size: u64,
    fixed: Vec<Span>,
    record: Vec<Span>,
}

fn too_large(kind: Kind, variable: &Variable) -> esker_error::Error {
    refusal!(
        Limit,
        EVARSIZE,
        "variable {} passes the size limits of the {} format",
        variable.name,
        kind.name()
    )
}

/// Only the last variable of the file may be larger than its size field can say.
fn check_sizes(header: &Header) -> Result<()> {
    let most = match header.kind {
        Kind::Classic => i32::MAX as u64 - 3,
        Kind::Offset64 => u64::from(u32::MAX) - 3,
        _ => FARTHEST,
    };
    let last =
        header.variables.iter().rposition(Variable::is_record).or(header.variables.len().checked_sub(1));
    for (id, variable) in header.variables.iter().enumerate() {
        if variable.size() > if Some(id) == last { FARTHEST } else { most } {
            return Err(too_large(header.kind, variable));
        }
    }
    Ok(())
}

impl Placement {
    /// Follows the offsets of the header's first `count` variables, which must be in order and apart.
    /// `header_len` is the least offset for values.
    pub fn of(header: &Header, count: usize, header_len: u64) -> Result<Self> {
        let mut new = Self { count, ..Self::default() };
        let mut end = header_len;
        for in_records in [false, true] {
            new.record_start = end;
            let variables = header.variables[..count].iter().filter(|v| v.is_record() == in_records);
            for variable in variables {
                let Variable { name, begin, .. } = variable;
                let fits = (end..FARTHEST).contains(begin) && variable.padded_size() <= FARTHEST - begin;
                require!(fits, Damaged, ENOTNC, "variable {name} has an impossible offset or size");
                end = begin + variable.padded_size();
                let mut fill = SmallVec::new();
                if !variable.no_fill {
                    fill.extend_from_slice(&variable.fill_value().bytes);
                    swap(&mut fill, variable.datatype.size());
                }
                let span = Span { bytes: *begin..end, fill };
                if in_records {
                    new.record_size = variable.size();
                    new.record.push(span);
                } else {
                    new.fixed.push(span);
                }
            }
        }
        match &mut new.record[..] {
            // A lone record variable has no padding between its records.
            [lone] => lone.bytes.end = lone.bytes.start + new.record_size,
            spans => new.record_size = spans.iter().map(|span| span.bytes.end - span.bytes.start).sum(),
        }
        new.record_start = new.record.first().map_or(new.record_start, |span| span.bytes.start);
        new.fixed_start = new.fixed.first().map_or(new.record_start, |span| span.bytes.start);
        Ok(new)
    }

    /// The places of the fixed variables.
    pub fn fixed(&self) -> impl Iterator<Item = &Range<u64>> {
        self.fixed.iter().map(|span| &span.bytes)
    }

    /// Whether a later placement has all these values where they are here.
    pub fn is_kept_in(&self, later: &Self) -> bool {
        let records = |it: &Self| (it.record_start, it.record_size);
        self.fixed().eq(later.fixed().take(self.fixed.len()))
            && (self.record.is_empty() || records(self) == records(later))
    }

    /// Takes the fill of the variables that an earlier placement has.
    pub fn filled_as(mut self, earlier: &Self) -> Self {
        let pairs =
            self.fixed.iter_mut().zip(&earlier.fixed).chain(self.record.iter_mut().zip(&earlier.record));
        pairs.for_each(|(span, earlier)| span.fill.clone_from(&earlier.fill));
        self
    }

    pub fn encode(&self, words: &mut Vec<u64>) {
        words.extend([self.record_start, self.fixed.len() as u64, self.record.len() as u64]);
        for Span { bytes, fill } in self.fixed.iter().chain(&self.record) {
            let element = fill.iter().rfold(0, |word, &byte| word << 8 | u64::from(byte));
            words.extend([bytes.start, bytes.end, fill.len() as u64, element]);
        }
    }

    pub fn decode(words: &mut impl Iterator<Item = u64>) -> Option<Self> {
        let (record_start, fixed, record) = (words.next()?, words.next()?, words.next()?);
        let (mut new, mut last) = (Self { record_start, ..Self::default() }, 0);
        for number in 0..fixed.checked_add(record)? {
            let (bytes, len, element) = (words.next()?..words.next()?, words.next()?, words.next()?);
            let (spans, room) = match number < fixed {
                true => (&mut new.fixed, last..record_start),
                false => (&mut new.record, last.max(record_start)..FARTHEST),
            };
            (room.start <= bytes.start && bytes.start < bytes.end && bytes.end <= room.end).then_some(())?;
            last = bytes.end;
            spans.push(Span { bytes, fill: element.to_le_bytes().get(..len as usize)?.into() });
        }
        new.record_size = last.saturating_sub(record_start);
        (record_start <= FARTHEST).then_some(new)
    }

    /// Whether the record variables follow each other with no gaps, as every library writes them.
    pub fn is_packed(&self) -> bool {
        self.record.last().is_none_or(|last| last.bytes.end == self.record_start + self.record_size)
    }

    /// The offset for each of the header's variables, as netCDF-C picks them. None moves towards the start.
    pub fn next_offsets(&self, header: &Header, header_len: u64, padding: Padding) -> Result<Vec<u64>> {
        check_sizes(header)?;
        let start = |old: u64, least: u64, align: u64| {
            let align = align.clamp(1, 1 << 32);
            old.max(least).min(FARTHEST).next_multiple_of(align)
        };
        let placed = |start: u64| if self.count == 0 { 0 } else { start };
        let least = header_len.saturating_add(padding.header_free);
        let mut at = start(placed(self.fixed_start), least, padding.fixed_align);
        let mut offsets = vec![0; header.variables.len()];
        for in_records in [false, true] {
            if in_records {
                at = start(
                    placed(self.record_start),
                    at.saturating_add(padding.fixed_free),
                    padding.record_align,
                );
            }
            for (id, variable) in
                header.variables.iter().enumerate().filter(|(_, v)| v.is_record() == in_records)
            {
                if id < self.count && !in_records {
                    at = at.max(variable.begin);
                }
                offsets[id] = at;
                let farthest = if header.kind == Kind::Classic { i32::MAX as u64 } else { FARTHEST };
                if at > farthest || at + variable.padded_size() >= FARTHEST {
                    return Err(too_large(header.kind, variable));
                }
                at += variable.padded_size();
            }
        }
        Ok(offsets)
    }

    /// The end of the values when there are `records` records.
    pub fn end(&self, records: u64) -> Result<u64> {
        if self.record.is_empty() {
            return Ok(self.fixed.last().map_or(0, |last| last.bytes.end));
        }
        let size = records.checked_mul(self.record_size).filter(|&size| size <= FARTHEST - self.record_start);
        let size =
            size.ok_or_else(|| refusal!(Limit, EVARSIZE, "{records} records pass the largest file size"))?;
        Ok(self.record_start + size)
    }

    /// Whether any variable is filled.
    pub fn fills(&self) -> bool {
        self.fixed.iter().chain(&self.record).any(|span| !span.fill.is_empty())
    }

    /// Calls `visit` with each part of `bytes` that belongs to a filled variable, the offset of the variable's
    /// first value before it, and the fill value.
    pub fn for_each_filled(
        &self,
        bytes: Range<u64>,
        mut visit: impl FnMut(Range<u64>, u64, &[u8]) -> Result<()>,
    ) -> Result<()> {
        let mut visit_spans = |spans: &[Span], shift: u64| {
            let first = spans.partition_point(|span| span.bytes.end + shift <= bytes.start);
            let touched = spans[first..].iter().take_while(|span| span.bytes.start + shift < bytes.end);
            touched.filter(|span| !span.fill.is_empty()).try_for_each(|span| {
                let (start, end) = (span.bytes.start + shift, span.bytes.end + shift);
                visit(start.max(bytes.start)..end.min(bytes.end), start, &span.fill)
            })
        };
        visit_spans(&self.fixed, 0)?;
        if self.record.iter().any(|span| !span.fill.is_empty()) {
            let first = bytes.start.saturating_sub(self.record_start) / self.record_size;
            let end = bytes.end.saturating_sub(self.record_start).div_ceil(self.record_size);
            (first..end).try_for_each(|record| visit_spans(&self.record, record * self.record_size))?;
        }
        Ok(())
    }

    /// Sets `out` to what the bytes from `offset` hold before they are written.
    pub fn fill(&self, offset: u64, out: &mut [u8]) -> Result<()> {
        // Records repeat, so one is worked out and then copied.
        let period = self.record_size as usize;
        if offset >= self.record_start && period > 0 && out.len() > period {
            self.fill(offset, &mut out[..period])?;
            let mut done = period;
            while done < out.len() {
                let len = done.min(out.len() - done);
                out.copy_within(..len, done);
                done += len;
            }
            return Ok(());
        }
        let mut done = 0;
        self.for_each_filled(offset..offset + out.len() as u64, |part, origin, fill| {
            let (start, end) = ((part.start - offset) as usize, (part.end - offset) as usize);
            let mut element = SmallVec::<[u8; 8]>::from_slice(fill);
            element.rotate_left(((part.start - origin) % fill.len() as u64) as usize);
            out[done.min(start)..start].fill(0);
            repeat_into(&mut out[start..end], &element);
            done = end;
            Ok(())
        })?;
        out[done..].fill(0);
        Ok(())
    }
}

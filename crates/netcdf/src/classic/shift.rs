//! Where values go when definitions make them move.

use std::ops::Range;

use esker_error::Result;

use super::placement::Placement;

/// Reads the bytes at an offset.
pub type Source<'a> = &'a dyn Fn(u64, &mut [u8]) -> Result<()>;

/// Everything moves towards the end, and an old record is the start of a new one.
pub struct Shift {
    pub from: Placement,
    pub to: Placement,
    /// How many records there are to move.
    pub records: u64,
}

pub fn overlap(one: &Range<u64>, other: &Range<u64>) -> Option<Range<u64>> {
    Some(one.start.max(other.start)..one.end.min(other.end)).filter(|both| !both.is_empty())
}

/// The part of `bytes`, which begin at `offset`, that lies in `range`.
pub fn part<'a>(bytes: &'a mut [u8], offset: u64, range: &Range<u64>) -> &'a mut [u8] {
    &mut bytes[(range.start - offset) as usize..(range.end - offset) as usize]
}

/// Where a byte of `from`'s records lies among `to`'s.
fn among_records(from: &Placement, to: &Placement, offset: u64) -> u64 {
    let (record, at) =
        ((offset - from.record_start) / from.record_size, (offset - from.record_start) % from.record_size);
    to.record_start + record * to.record_size + at.min(to.record_size)
}

impl Shift {
    /// Nothing changes before this offset.
    pub fn floor(&self) -> u64 {
        let kept = self.from.fixed().zip(self.to.fixed()).take_while(|(from, to)| from == to).count();
        let first =
            |placement: &Placement| placement.fixed().nth(kept).map_or(placement.record_start, |it| it.start);
        first(&self.from).min(first(&self.to))
    }

    fn records_of(&self, placement: &Placement) -> Range<u64> {
        let records = if self.from.record_size == 0 { 0 } else { self.records };
        placement.record_start..placement.record_start + records * placement.record_size
    }

    /// The parts of `old` that hold values, each with its new place. That is longer if records move apart in it.
    pub fn places(&self, old: Range<u64>) -> impl Iterator<Item = (Range<u64>, Range<u64>)> {
        let records = overlap(&self.records_of(&self.from), &old).map(|old| {
            let new = |offset| among_records(&self.from, &self.to, offset);
            (old.clone(), new(old.start)..new(old.end - 1) + 1)
        });
        let fixed = self.from.fixed().zip(self.to.fixed()).filter_map(move |(from, to)| {
            let (old, by) = (overlap(from, &old)?, to.start - from.start);
            Some((old.clone(), old.start + by..old.end + by))
        });
        fixed.chain(records)
    }

    /// Reads the file as it is after the move from `source`, which is the file before. New places hold fill.
    pub fn read(&self, offset: u64, out: &mut [u8], source: Source<'_>) -> Result<()> {
        let wanted = offset..offset + out.len() as u64;
        self.to.fill(offset, out)?;
        let floor = self.floor();
        if let Some(kept) = overlap(&(0..floor), &wanted) {
            source(offset, part(out, offset, &kept))?;
        }
        for (from, to) in self.from.fixed().zip(self.to.fixed()).filter(|(_, to)| to.start >= floor) {
            if let Some(new) = overlap(to, &wanted) {
                source(from.start + (new.start - to.start), part(out, offset, &new))?;
            }
        }
        let Some(new) = overlap(&self.records_of(&self.to), &wanted) else { return Ok(()) };
        let [start, end] = [new.start, new.end].map(|offset| among_records(&self.to, &self.from, offset));
        let (narrow, wide) = (self.from.record_size, self.to.record_size);
        if narrow == wide {
            return source(start, part(out, offset, &new));
        }
        let mut old = vec![0; (end - start) as usize];
        source(start, &mut old)?;
        let mut at = start;
        while at < end {
            let piece = at..end.min(at + narrow - (at - self.from.record_start) % narrow);
            let to = among_records(&self.from, &self.to, at);
            part(out, offset, &(to..to + piece.end - at)).copy_from_slice(part(&mut old, start, &piece));
            at = piece.end;
        }
        Ok(())
    }

    pub fn encode(&self, words: &mut Vec<u64>) {
        words.push(self.records);
        self.from.encode(words);
        self.to.encode(words);
    }

    /// All its places lie before `limit`.
    pub fn decode(words: &mut impl Iterator<Item = u64>, limit: u64) -> Option<Self> {
        let (records, from, to) = (words.next()?, Placement::decode(words)?, Placement::decode(words)?);
        let is_later = |(from, to): (&Range<u64>, &Range<u64>)| {
            from.start <= to.start && from.end - from.start == to.end - to.start
        };
        let is_sound = from.fixed().zip(to.fixed()).all(is_later)
            && from.record_size <= to.record_size
            && from.end(records).ok()?.max(to.end(records).ok()?) <= limit;
        is_sound.then_some(Self { from, to, records })
    }
}

//! A writer's record of the variables that it wrote in one step.

use std::ops::Range;

use bstr::BString;
use esker_array::{Dims, MAX_RANK, byte_len};
use esker_error::{Result, ensure, error};
use foldhash::HashMap;
use smallvec::smallvec;

use super::description::{Description, Id, Struct};
use super::index::Segments;
use super::record::{Body, Builder, Framing, Integers, Member};
use super::signature::{self, Signature};
use crate::variable::{Place, Source};
use crate::{Block, Kind, Step, Type, Value, Variable};

/// Stands in a joined array's shape for the axis along which its blocks are joined.
const JOINED: u64 = u64::MAX - 1;
/// The location of a derived variable's block, if only its statistics were kept.
const NOT_STORED: u64 = u64::MAX;
/// The fields before the first variable, and their bytes.
const FIXED_FIELDS: usize = 3;
const FIXED_SIZE: usize = 24;

pub struct Layout {
    framing: Framing,
    /// One bit for each variable says whether it was written.
    words: Member,
    bits: Member,
    data_size: Option<Member>,
    variables: Vec<Entry>,
}

struct Entry {
    name: BString,
    signature: Result<Signature>,
    offset: u64,
    array: Option<Array>,
}

#[derive(Clone, Copy)]
struct Array {
    rank: Member,
    blocks: Member,
    shape: Member,
    counts: Member,
    starts: Member,
    locations: Member,
    sizes: Option<Member>,
    min_max: Option<u64>,
}

impl Array {
    fn new(fields: &Struct) -> Result<Self> {
        let member = |name| Member::of(fields.field(name)?);
        Ok(Self {
            rank: member("Dims")?,
            blocks: member("BlockCount")?,
            shape: member("Shape")?,
            counts: member("Count")?,
            starts: member("Offset")?,
            locations: member("DataBlockLocation")?,
            sizes: fields.find("DataBlockSize").map(Member::of).transpose()?,
            min_max: fields.find("MinMax").map(|field| field.offset),
        })
    }
}

/// Who wrote a record, and where its data lies.
pub struct Origin {
    pub writer: usize,
    pub writers: usize,
    pub subfile: u64,
    pub segments: Segments,
    pub column_major: bool,
}

impl Layout {
    pub fn new(description: &Description) -> Result<Self> {
        let top = &description.structs[0];
        let (mut variables, mut arrays) = (Vec::new(), HashMap::default());
        for field in top.fields.iter().skip(FIXED_FIELDS) {
            let (name, signature) = signature::decode(field)?;
            let is_array = signature.as_ref().is_ok_and(|signature| !signature.kind.is_value());
            if is_array && !arrays.contains_key(&field.kind) {
                arrays.insert(&field.kind, Array::new(description.find(&field.kind)?)?);
            }
            let array = is_array.then(|| arrays[&field.kind]);
            variables.push(Entry { name, signature, offset: field.offset, array });
        }
        let (words, bits) = (Member::of(top.field("BitFieldCount")?)?, Member::of(top.field("BitField")?)?);
        let data_size = top.find("DataBlockSize").map(Member::of).transpose()?;
        Ok(Self { framing: Framing::of(description), words, bits, data_size, variables })
    }

    /// How many bytes of its subfile a record's blocks span.
    pub fn data_size(&self, record: &[u8]) -> Result<u64> {
        let member = self.data_size.ok_or_else(|| error!(Damaged, "a record lacks the size of its data"))?;
        self.framing.body(record)?.integer(0, member)
    }

    pub fn signatures(&self) -> impl Iterator<Item = (&BString, Signature)> {
        self.variables.iter().filter_map(|entry| Some((&entry.name, *entry.signature.as_ref().ok()?)))
    }

    /// Adds the record's blocks to `step`.
    pub fn decode(&self, record: &[u8], origin: &Origin, step: &mut Step) -> Result<()> {
        let body = self.framing.body(record)?;
        let words = body.integer(0, self.words)?;
        let bits = body.integers(0, self.bits, words)?;
        for (index, entry) in self.variables.iter().enumerate().take(64 * words as usize) {
            if bits.get(index / 64) >> (index % 64) & 1 == 0 {
                continue;
            }
            match entry.decode(&body, origin, step) {
                Err(error) if error.kind() == esker_error::ErrorKind::Unsupported => {
                    step.variables.remove(&entry.name);
                    step.unsupported.insert(entry.name.clone(), error);
                }
                other => other.map_err(|error| error.in_object(&entry.name))?,
            }
        }
        Ok(())
    }
}

impl Entry {
    fn decode(&self, body: &Body<'_>, origin: &Origin, step: &mut Step) -> Result<()> {
        let Signature { kind, element, statistics, .. } = self.signature.clone()?;
        // What one writer wrote beyond our reach spoils the whole variable.
        step.unsupported.get(&self.name).cloned().map_or(Ok(()), Err)?;
        let new = || Variable {
            name: self.name.clone(),
            element,
            kind,
            shape: Dims::new(),
            blocks: Vec::new(),
            statistics,
        };
        let variable = step.variables.entry(self.name.clone()).or_insert_with(new);
        ensure!(
            (variable.kind, variable.element) == (kind, element),
            Damaged,
            "its writers disagree on its type"
        );
        if let Some(array) = &self.array {
            return array.decode(body, self.offset, origin, variable);
        }
        let (mut start, mut count) = (Dims::new(), Dims::new());
        if kind == Kind::LocalValue {
            // Where steps are shown as one, stock takes each writer's first value.
            if variable.blocks.last().is_some_and(|last| last.writer as usize >= origin.writer) {
                return Ok(());
            }
            let writers = variable.shape.first().map_or(0, |&writers| writers).max(origin.writers as u64);
            (variable.shape, start, count) =
                (smallvec![writers], smallvec![origin.writer as u64], smallvec![1]);
        }
        let source = Source::Value(body.scalar(self.offset, element)?);
        variable.blocks.push(Block { writer: origin.writer as u32, start, count, min_max: None, source });
        Ok(())
    }
}

impl Array {
    fn decode(&self, body: &Body<'_>, base: u64, origin: &Origin, variable: &mut Variable) -> Result<()> {
        let (rank, blocks) = (body.integer(base, self.rank)?, body.integer(base, self.blocks)?);
        ensure!(rank <= MAX_RANK as u64, Limit, "it has {rank} axes, and at most {MAX_RANK} are supported");
        let (kind, element, size) = (variable.kind, variable.element, variable.element.size());
        let per_axis = |member| body.integers(base, member, rank.saturating_mul(blocks));
        let axes = |integers: Integers<'_>, block: usize| -> Dims {
            let mut axes: Dims =
                (0..rank as usize).map(|axis| integers.get(block * rank as usize + axis)).collect();
            if origin.column_major {
                axes.reverse();
            }
            axes
        };
        let shape = (kind != Kind::LocalArray).then(|| body.integers(base, self.shape, rank)).transpose()?;
        let shape = shape.map(|shape| axes(shape, 0)).unwrap_or_default();
        let joined = (kind == Kind::JoinedArray).then(|| shape.iter().position(|&extent| extent == JOINED));
        let joined =
            joined.map(|axis| axis.ok_or_else(|| error!(Damaged, "it has no joined axis"))).transpose()?;
        if variable.blocks.is_empty() {
            variable.shape = shape;
            joined.inspect(|&axis| variable.shape[axis] = 0);
        }
        let agrees = kind == Kind::LocalArray || variable.shape.len() as u64 == rank;
        ensure!(agrees, Damaged, "its writers disagree on its number of axes");

        let counts = per_axis(self.counts)?;
        let starts = (kind == Kind::GlobalArray).then(|| per_axis(self.starts)).transpose()?;
        let locations = body.integers(base, self.locations, blocks)?;
        let sizes = self.sizes.map(|sizes| body.integers(base, sizes, blocks)).transpose()?;
        let pairs = self.min_max.map(|at| body.optional(base + at, blocks, 2 * size as u64));
        let pairs = pairs.transpose()?.flatten().filter(|_| !element.is_complex());
        for block in 0..blocks as usize {
            let count = axes(counts, block);
            let mut start = starts.map_or_else(|| smallvec![0; count.len()], |starts| axes(starts, block));
            if let Some(axis) = joined {
                start[axis] = variable.shape[axis];
                variable.shape[axis] = start[axis].saturating_add(count[axis]);
            }
            let (location, raw) = (locations.get(block), byte_len(&count, size)? as u64);
            ensure!(
                location != NOT_STORED,
                Unsupported,
                "derived variables that are not stored are not supported"
            );
            let len = sizes.map_or(raw, |sizes| sizes.get(block));
            let offset = origin.segments.locate(location, len)?;
            let source =
                Source::Stored(Place { subfile: origin.subfile, offset, len, has_operator: sizes.is_some() });
            let min_max = pairs.filter(|_| raw > 0).map(|pairs| -> Result<_> {
                let value =
                    |at| Value::stored(element, &pairs[at * size..][..size], body.order())?.shaped(false);
                Ok((value(2 * block)?, value(2 * block + 1)?))
            });
            let writer = origin.writer as u32;
            variable.blocks.push(Block { writer, start, count, min_max: min_max.transpose()?, source });
        }
        Ok(())
    }
}

/// What one step holds of one variable, as the arrays of its record.
#[derive(Default)]
pub struct Written {
    pub value: Option<Value>,
    pub rank: usize,
    pub shape: Vec<u8>,
    pub counts: Vec<u8>,
    pub starts: Vec<u8>,
    /// In the subfile.
    pub offsets: Vec<u64>,
    pub sizes: Vec<u8>,
    pub min_max: Vec<u8>,
}

impl Written {
    pub fn clear(&mut self) {
        let Self { shape, counts, starts, offsets, sizes, min_max, .. } = self;
        [shape, counts, starts, sizes, min_max].into_iter().for_each(Vec::clear);
        offsets.clear();
    }
}

/// Where a field of `size` bytes goes in a struct that has `end` so far.
fn place(end: &mut usize, size: usize) -> usize {
    let offset = end.next_multiple_of(if size == 16 { 16 } else { 8 });
    *end = offset + size.next_multiple_of(8);
    offset
}

/// The format of a record that holds exactly these variables.
pub fn structs<'a>(variables: impl Iterator<Item = (&'a [u8], Signature)>) -> Vec<Struct> {
    let fixed = [
        ("BitFieldCount", "integer", 8),
        ("BitField", "integer[BitFieldCount]", 8),
        ("DataBlockSize", "integer", 8),
    ];
    let (mut structs, mut end) = (vec![Struct::of_words("MetaData", &fixed)], FIXED_SIZE);
    for (name, signature) in variables {
        let fields = signature.fields();
        structs[0].fields.push(signature.field(
            name,
            fields.as_ref(),
            place(&mut end, signature.size()) as u64,
        ));
        structs.extend(fields.filter(|new| structs.iter().all(|known| known.name != new.name)));
    }
    structs[0].size = end as u64;
    structs
}

/// Appends a record and returns its length. `data` is the part of the subfile that holds its blocks.
pub fn encode<'a>(
    out: &mut Vec<u8>,
    id: Id,
    data: Range<u64>,
    variables: impl ExactSizeIterator<Item = (Signature, &'a Written)> + Clone,
) -> u64 {
    let (count, mut end) = (variables.len(), FIXED_SIZE);
    variables.clone().for_each(|(signature, _)| _ = place(&mut end, signature.size()));
    let mut record = Builder::new(out, id, end);
    let words = count.div_ceil(64);
    record.set(0, words as u64);
    record.set(16, data.end - data.start);
    let bits = record.reserve(8, 8 * words);
    (0..words)
        .for_each(|word| record.set(bits + 8 * word, u64::MAX >> (64 * (word + 1)).saturating_sub(count)));

    let mut end = FIXED_SIZE;
    for (signature, written) in variables {
        let at = place(&mut end, signature.size());
        match &written.value {
            Some(value) if value.element() == Type::String => record.attach(at, &[value.bytes()]),
            Some(value) => record.set_bytes(at, value.bytes()),
            None => {
                record.set(at, written.rank as u64);
                record.set(at + 8, written.offsets.len() as u64);
                record.set(at + 16, written.counts.len() as u64 / 8);
                record.attach(at + 24, &[&written.shape]);
                record.attach(at + 32, &[&written.counts]);
                record.attach(at + 40, &[&written.starts]);
                let locations = record.reserve(at + 48, 8 * written.offsets.len());
                for (offset, at) in written.offsets.iter().zip((locations..).step_by(8)) {
                    record.set(at, offset - data.start);
                }
                record.attach(at + 56, &[&written.sizes]);
                record.attach(at + signature.size() - 8, &[&written.min_max]);
            }
        }
    }
    record.finish()
}

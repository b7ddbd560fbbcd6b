//! The step that is being written, and the metadata that it comes to.

use std::ops::Range;

use esker_error::{Result, ensure};
use foldhash::HashSet;

use crate::blocks::{Staged, check_place};
use crate::format::description::{self, Id, Struct};
use crate::format::signature::Signature;
use crate::format::variables::{self, Written};
use crate::format::{attributes, metadata, put_words};
use crate::layouts::Layout;
use crate::names::{Names, Weigh};
use crate::{Attributes, Kind, Statistics, Type, Value, Variable};

/// The most formats to remember as written. Writing one again does no harm.
const MOST_FORMATS: usize = 1 << 14;

struct Declared {
    signature: Signature,
    written: Written,
}

impl Weigh for Declared {
    fn weight(&self) -> usize {
        size_of::<Self>()
    }
}

impl Weigh for Value {
    fn weight(&self) -> usize {
        self.bytes().len()
    }
}

#[derive(Default)]
pub struct OpenStep {
    attributes: Names<Value>,
    variables: Names<Declared>,
    /// The part of the subfile that holds the step's blocks.
    data: Option<Range<u64>>,
    formats: Formats,
    /// The variables of the last step, and their format.
    last_variables: Option<(Vec<usize>, Id)>,
    /// For plain steps and for keyframes.
    attribute_formats: [Option<Id>; 2],
}

#[derive(Default)]
struct Formats {
    written: HashSet<Id>,
    /// Entries that `mmd.0` must gain before the step is committed.
    new: Vec<u8>,
}

impl Formats {
    /// Says whether the format is new.
    fn note(&mut self, id: Id) -> bool {
        if self.written.len() >= MOST_FORMATS {
            self.written.clear();
        }
        self.written.insert(id)
    }

    fn id(&mut self, structs: &[Struct]) -> Result<Id> {
        let (id, entry) = description::encode(structs)?;
        if self.note(id) {
            self.new.extend(entry);
        }
        Ok(id)
    }
}

/// What committing a step adds to the files.
pub struct Encoded {
    pub formats: Vec<u8>,
    /// The part of the subfile that holds its blocks.
    pub data: Range<u64>,
}

fn check_name(name: &[u8]) -> Result<()> {
    ensure!(
        !name.is_empty() && !name.contains(&0),
        Misuse,
        "a BP5 name cannot be empty or hold a NUL character"
    );
    Ok(())
}

fn check_type(old: Type, new: Type) -> Result<()> {
    ensure!(
        old == new,
        WrongType,
        "it is of type {}, and BP5 cannot change that to {}",
        old.adios_name(),
        new.adios_name()
    );
    Ok(())
}

impl OpenStep {
    /// Takes in a format of the dataset that is being appended to.
    pub fn inherit_format(&mut self, id: Id, layout: &Layout) {
        self.formats.note(id);
        if let Layout::Variables(layout) = layout {
            for (name, signature) in layout.signatures() {
                if self.variables.find(name).is_none() {
                    self.variables.insert(name, Declared { signature, written: Written::default() });
                }
            }
            self.variables.end_step();
        }
    }

    /// Formats do not say how many axes an array has, so that is known only of those in the last step.
    pub fn inherit_rank(&mut self, variable: &Variable) {
        if let Some((number, block)) = self.variables.find(&variable.name).zip(variable.blocks.first()) {
            self.variables.amend(number).written.rank = block.count.len();
        }
    }

    pub fn inherit_attributes(&mut self, attributes: Attributes) {
        attributes.into_iter().for_each(|(name, value)| _ = self.attributes.insert(&name, value));
    }

    pub fn has_changes(&self) -> bool {
        !self.attributes.changed.is_empty() || !self.variables.changed.is_empty()
    }

    pub fn attribute_type(&self, name: &[u8]) -> Option<Type> {
        self.attributes.peek(name).map(Value::element)
    }

    pub fn set_attribute(&mut self, name: &[u8], value: &Value) -> Result<()> {
        value.check()?;
        let Some(number) = self.attributes.find(name) else {
            check_name(name)?;
            let number = self.attributes.insert(name, value.clone());
            self.attributes.change(number, |_| ());
            return Ok(());
        };
        let old = &self.attributes.entries()[number].item;
        if old != value {
            check_type(old.element(), value.element())?;
            self.attributes.change(number, |old| old.clone_from(value));
        }
        Ok(())
    }

    /// Finds or adds a variable. It keeps the signature that it first had, which must be able to hold `wanted`.
    pub fn declare(&mut self, name: &[u8], wanted: Signature) -> Result<(usize, Signature)> {
        let Some(number) = self.variables.find(name) else {
            check_name(name)?;
            let declared = Declared { signature: wanted, written: Written::default() };
            return Ok((self.variables.insert(name, declared), wanted));
        };
        let old = self.variables.entries()[number].item.signature;
        // A format cannot tell one char from an int8_t, and openPMD-api stores NumPy's int8 as char.
        if !matches!((old.element, wanted.element), (Type::I8, Type::Char) | (Type::Char, Type::I8)) {
            check_type(old.element, wanted.element)?;
        }
        let kinds = (old.kind.name(), wanted.kind.name());
        ensure!(
            old.kind == wanted.kind,
            WrongType,
            "BP5 cannot change its kind from {} to {}",
            kinds.0,
            kinds.1
        );
        let fits = old.has_operator || !wanted.has_operator;
        ensure!(fits, Misuse, "it was first written without an operator, and BP5 cannot add one");
        Ok((number, old))
    }

    pub fn put_value(&mut self, name: &[u8], value: &Value) -> Result<()> {
        value.check()?;
        ensure!(!value.is_array(), Misuse, "an array is written in blocks");
        let (kind, element) = (Kind::GlobalValue, value.element());
        let (number, _) = self
            .declare(name, Signature { kind, element, has_operator: false, statistics: Statistics::Off })?;
        self.variables.change(number, |declared| declared.written.value = Some(value.clone()));
        Ok(())
    }

    pub fn check_rank(&self, number: usize, rank: usize) -> Result<()> {
        let old = self.variables.entries()[number].item.written.rank;
        ensure!(old == 0 || old == rank, Misuse, "it has {old} axes, and BP5 cannot change that to {rank}");
        Ok(())
    }

    pub fn add(&mut self, name: &[u8], block: &Staged) -> Result<()> {
        let (number, signature) = self.declare(name, block.signature)?;
        let fits =
            signature == block.signature && block.shape.is_some() == (signature.kind == Kind::GlobalArray);
        ensure!(fits, Misuse, "the block was staged for another variable");
        check_place(block.shape.as_deref(), &block.start, &block.count)?;
        let rank = block.count.len();
        self.check_rank(number, rank)?;
        self.variables.change(number, |Declared { written, .. }| {
            written.rank = rank;
            if let Some(shape) = &block.shape {
                written.shape.clear();
                put_words(&mut written.shape, shape);
                put_words(&mut written.starts, &block.start);
            }
            put_words(&mut written.counts, &block.count);
            written.offsets.push(block.offset);
            if signature.has_operator {
                put_words(&mut written.sizes, &[block.len]);
            }
            written.min_max.extend_from_slice(&block.min_max);
        });
        let Range { start, end } = self.data.take().unwrap_or(block.offset..block.offset);
        self.data = Some(start.min(block.offset)..end.max(block.offset + block.len));
        Ok(())
    }

    /// Puts the step's metadata in `out`, and begins the next step. `data_end` is the size of the subfile.
    pub fn finish(&mut self, step: u64, data_end: u64, out: &mut Vec<u8>) -> Result<Encoded> {
        let data = self.data.take().unwrap_or(data_end..data_end);
        out.clear();
        out.resize(metadata::HEADER_SIZE, 0);
        let sizes = (self.encode_variables(data.clone(), out)?, self.encode_attributes(step, out)?);
        metadata::set_header(out, sizes.0, sizes.1);
        self.attributes.end_step();
        for at in 0..self.variables.changed.len() {
            self.variables.change(self.variables.changed[at], |declared| declared.written.clear());
        }
        if self.variables.end_step() {
            self.last_variables = None;
        }
        Ok(Encoded { formats: std::mem::take(&mut self.formats.new), data })
    }

    /// A step's format holds only its own variables, so its cost does not follow those of earlier steps.
    fn encode_variables(&mut self, data: Range<u64>, out: &mut Vec<u8>) -> Result<u64> {
        self.variables.changed.sort_unstable();
        let (changed, entries) = (&self.variables.changed, self.variables.entries());
        let written = changed.iter().map(|&number| &entries[number]);
        let id = match &self.last_variables {
            Some((last, id)) if last == changed => *id,
            _ => {
                let structs =
                    variables::structs(written.clone().map(|entry| (&*entry.name, entry.item.signature)));
                self.last_variables.insert((changed.clone(), self.formats.id(&structs)?)).1
            }
        };
        Ok(variables::encode(out, id, data, written.map(|entry| (entry.item.signature, &entry.item.written))))
    }

    fn encode_attributes(&mut self, step: u64, out: &mut Vec<u8>) -> Result<u64> {
        let Names { ref changed, bytes, is_complete, .. } = self.attributes;
        let is_keyframe = is_complete && attributes::is_keyframe_due(step, bytes as u64);
        if changed.is_empty() && !is_keyframe {
            return Ok(0);
        }
        let id = match &mut self.attribute_formats[usize::from(is_keyframe)] {
            Some(id) => *id,
            empty => *empty.insert(self.formats.id(&attributes::structs(is_keyframe))?),
        };
        let entries = self.attributes.entries();
        let pair = |number: usize| (&*entries[number].name, &entries[number].item);
        Ok(match is_keyframe {
            true => attributes::encode(out, id, Some(step), (0..entries.len()).map(pair)),
            false => attributes::encode(out, id, None, changed.iter().copied().map(pair)),
        })
    }
}

//! A writer's record of the attributes that it set in one step.

use bstr::{BString, ByteSlice};
use esker_error::{Result, error};

use super::description::{Description, Id, Struct};
use super::record::{Builder, Framing, Member};
use super::signature::{split_type, type_of_field};
use crate::{Type, Value};

/// Added to the type code that starts the name of an array.
const ARRAY: u8 = 18;
/// A field of Esker's, which stock readers pass over. The record holds every attribute as of the step that it names.
const KEYFRAME: &str = "AllAttributesAtStep";
/// The fewest steps from one keyframe to the next.
pub const KEYFRAME_STEPS: u64 = 256;
/// The most bytes that keyframes add to a step, on average.
const KEYFRAME_SHARE: u64 = 64;

/// Whether `step` is due to restate attributes that take `bytes`. Larger keyframes are rarer, by powers of two.
pub fn is_keyframe_due(step: u64, bytes: u64) -> bool {
    step > 0 && step.is_multiple_of(bytes.div_ceil(KEYFRAME_SHARE).next_power_of_two().max(KEYFRAME_STEPS))
}

/// The latest step up to `step` that can be a keyframe, for each size of keyframe, latest first.
pub fn keyframes_up_to(step: u64) -> impl Iterator<Item = u64> {
    let earlier = |&step: &u64| Some(step & step.wrapping_sub(1));
    std::iter::successors(Some(step - step % KEYFRAME_STEPS), earlier).take_while(|&step| step > 0)
}

pub struct Layout {
    framing: Framing,
    form: Form,
}

enum Form {
    Tables {
        numbers: Table,
        strings: Table,
        keyframe: Option<Member>,
    },
    /// One field for each attribute, after another with its length if it is an array.
    Fields(Vec<(BString, Type, u64, Option<Member>)>),
}

struct Table {
    count: Member,
    rows: u64,
    row_size: u64,
    name: u64,
    len: Member,
    values: u64,
}

impl Table {
    fn new(description: &Description, row: &str, len: &str) -> Result<Self> {
        let (top, fields) = (&description.structs[0], description.find(row.as_bytes())?);
        Ok(Self {
            count: Member::of(top.field(&format!("{row}Count"))?)?,
            rows: top.field(&format!("{row}s"))?.offset,
            row_size: fields.size,
            name: fields.field("name")?.offset,
            len: Member::of(fields.field(len)?)?,
            values: fields.field("Values")?.offset,
        })
    }
}

impl Layout {
    pub fn of_tables(description: &Description) -> Result<Self> {
        let form = Form::Tables {
            numbers: Table::new(description, "PrimAttr", "TotalElementSize")?,
            strings: Table::new(description, "StrAttr", "ElementCount")?,
            keyframe: description.structs[0].find(KEYFRAME).map(Member::of).transpose()?,
        };
        Ok(Self { framing: Framing::of(description), form })
    }

    pub fn of_fields(description: &Description) -> Result<Self> {
        let (mut fields, mut attributes) = (description.structs[0].fields.iter(), Vec::new());
        while let Some(field) = fields.next() {
            let unknown = || error!(Damaged, "the field {} is no attribute", field.name);
            attributes.push(if field.name.starts_with(b"BPG_") {
                let values = fields.next().ok_or_else(unknown)?;
                let name = values.name.get(4..).ok_or_else(unknown)?;
                (name.into(), type_of_field(values)?, values.offset, Some(Member::of(field)?))
            } else {
                let (_, code, name) = field.name.get(4..).and_then(split_type).ok_or_else(unknown)?;
                (name.into(), Type::from_code(code)?, field.offset, None)
            });
        }
        Ok(Self { framing: Framing::of(description), form: Form::Fields(attributes) })
    }

    /// The step as of which the record holds every attribute, if it does.
    pub fn keyframe(&self, record: &[u8]) -> Result<Option<u64>> {
        match self.form {
            Form::Tables { keyframe: Some(step), .. } => {
                self.framing.body(record)?.integer(0, step).map(Some)
            }
            _ => Ok(None),
        }
    }

    /// Zeros over the record's numbers, and ones over the rest. Records that agree there set the same attributes.
    pub fn mask(&self, record: &[u8]) -> Result<Vec<u8>> {
        let (body, mut mask) = (self.framing.body(record)?, vec![0xff; record.len()]);
        if let Form::Tables { numbers: table, .. } = &self.form {
            for row in body.table(table.rows, body.integer(0, table.count)?, table.row_size)? {
                let values = body.array(row + table.values, body.integer(row, table.len)?, 1)?;
                if !values.is_empty() {
                    mask[values.as_ptr().addr() - record.as_ptr().addr()..][..values.len()].fill(0);
                }
            }
        }
        Ok(mask)
    }

    /// Visits the attributes whose names are `wanted`.
    pub fn decode(
        &self,
        record: &[u8],
        wanted: impl Fn(&[u8]) -> bool,
        mut visit: impl FnMut(&[u8], Value) -> Result<()>,
    ) -> Result<()> {
        let body = self.framing.body(record)?;
        let numbers_at = |at, len, element| Value::stored(element, body.array(at, len, 1)?, body.order());
        let mut found = |name: &[u8], value: Result<Value>| {
            visit(name, value.map_err(|error| error.in_object(name.as_bstr()))?)
        };
        match &self.form {
            Form::Tables { numbers, strings, .. } => {
                for (table, has_strings) in [(numbers, false), (strings, true)] {
                    for row in body.table(table.rows, body.integer(0, table.count)?, table.row_size)? {
                        let named = body.string(row + table.name)?.split_first();
                        let (code, name) =
                            named.ok_or_else(|| error!(Damaged, "an attribute has no name"))?;
                        if wanted(name) {
                            let code = code.wrapping_sub(b'0');
                            let (at, len) = (row + table.values, body.integer(row, table.len)?);
                            let element =
                                Type::from_code(if code > ARRAY { code - ARRAY } else { code }.into());
                            let value = element.and_then(|element| {
                                if has_strings { body.strings(at, len) } else { numbers_at(at, len, element) }
                            });
                            found(name, value.and_then(|value| value.shaped(code > ARRAY)))?;
                        }
                    }
                }
            }
            Form::Fields(attributes) => {
                for &(ref name, element, at, count) in attributes.iter().filter(|entry| wanted(&entry.0)) {
                    let value = match count.map(|count| body.integer(0, count)).transpose()? {
                        None => body.scalar(at, element),
                        Some(count) if element == Type::String => body.strings(at, count),
                        Some(count) => numbers_at(at, count.saturating_mul(element.size() as u64), element),
                    };
                    found(name, value)?;
                }
            }
        }
        Ok(())
    }
}

/// The format of the records that [`encode`] writes.
pub fn structs(keyframe: bool) -> [Struct; 3] {
    let top = [
        ("PrimAttrCount", "integer", 8),
        ("PrimAttrs", "PrimAttr[PrimAttrCount]", 24),
        ("StrAttrCount", "integer", 8),
        ("StrAttrs", "StrAttr[StrAttrCount]", 24),
        (KEYFRAME, "integer", 8),
    ];
    let name = ("name", "string", 8);
    [
        Struct::of_words("GenericAttributes", &top[..4 + usize::from(keyframe)]),
        Struct::of_words(
            "PrimAttr",
            &[name, ("TotalElementSize", "integer", 8), ("Values", "char[TotalElementSize]", 1)],
        ),
        Struct::of_words(
            "StrAttr",
            &[name, ("ElementCount", "integer", 8), ("Values", "string[ElementCount]", 8)],
        ),
    ]
}

/// Appends a record and returns its length.
pub fn encode<'a>(
    out: &mut Vec<u8>,
    id: Id,
    keyframe: Option<u64>,
    attributes: impl Iterator<Item = (&'a [u8], &'a Value)> + Clone,
) -> u64 {
    let mut record = Builder::new(out, id, if keyframe.is_some() { 40 } else { 32 });
    if let Some(step) = keyframe {
        record.set(32, step);
    }
    for (at, has_strings) in [(0, false), (16, true)] {
        let rows = attributes.clone().filter(|(_, value)| (value.element() == Type::String) == has_strings);
        let count = rows.clone().count();
        record.set(at, count as u64);
        let table = record.reserve(at + 8, 24 * count);
        for ((name, value), row) in rows.zip((table..).step_by(24)) {
            let code = b'0' + value.element().code() + if value.is_array() { ARRAY } else { 0 };
            record.attach(row, &[&[code], name, &[0]]);
            if has_strings {
                record.set(row + 8, value.count() as u64);
                let pointers = record.reserve(row + 16, 8 * value.count());
                for (text, at) in value.texts().zip((pointers..).step_by(8)) {
                    record.attach(at, &[text, &[0]]);
                }
            } else {
                record.set(row + 8, value.bytes().len() as u64);
                record.attach(row + 16, &[value.bytes()]);
            }
        }
    }
    record.finish()
}

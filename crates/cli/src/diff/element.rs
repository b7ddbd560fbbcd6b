//! What an element means, apart from how it is stored: byte order, padding, the kind of string, and addresses.

use bstr::ByteSlice;
use esker_array::convert::Converter;
use esker_array::datatype::{Bits, Float, Padding};
use esker_array::{ByteOrder, Class, Datatype, Elements};
use esker_error::{Result, error};
use esker_hdf5::Reference;

use super::object::{Attribute, Form};

/// The most elements of an attribute, and characters of a string, to show.
const MOST_ELEMENTS: usize = 6;
const MOST_CHARACTERS: usize = 60;

/// Two types have the same name exactly when their elements can be compared.
pub fn type_name(datatype: &Datatype) -> String {
    named(datatype, true)
}

/// The same, with one name for all integers and floats.
pub fn outline(datatype: &Datatype) -> String {
    named(datatype, false)
}

pub fn is_number(datatype: &Datatype) -> bool {
    matches!(datatype.class, Class::Integer { .. } | Class::Float(_))
}

fn named(datatype: &Datatype, is_exact: bool) -> String {
    let (datatype, type_name) =
        (datatype.clone().with_order(ByteOrder::Little), |part| named(part, is_exact));
    match &datatype.class {
        Class::Integer { .. } | Class::Float(_) if !is_exact => "number".into(),
        Class::Complex(_) if !is_exact => "complex".into(),
        Class::Text(_) | Class::String(_) => "string".into(),
        Class::Sequence(base) => format!("vlen<{}>", type_name(base)),
        Class::Array { shape, base } => format!("{}{shape:?}", type_name(base)),
        Class::Compound(members) => {
            let fields =
                members.iter().map(|member| format!("{}: {}", member.name, type_name(&member.datatype)));
            format!("{{{}}}", Vec::from_iter(fields).join(", "))
        }
        Class::Enum { base, members } => {
            let named = |(name, value): &(_, Vec<u8>)| {
                format!("{name} = {}", number(base, value).unwrap_or_default())
            };
            let mut members: Vec<String> = members.iter().map(named).collect();
            members.sort_unstable();
            format!("enum<{base}> {{{}}}", members.join(", "))
        }
        _ => datatype.to_string(),
    }
}

fn number(datatype: &Datatype, element: &[u8]) -> Option<String> {
    fn as_bytes<const N: usize>(from: &Datatype, to: &Datatype, element: &[u8]) -> Option<[u8; N]> {
        let mut bytes = [0; N];
        Converter::new(from, to).and_then(|it| it.convert_into(element, &mut bytes)).ok().map(|()| bytes)
    }
    Some(match datatype.class {
        Class::Integer { signed: true, .. } => {
            i64::from_ne_bytes(as_bytes(datatype, &Datatype::I64, element)?).to_string()
        }
        Class::Integer { .. } => u64::from_ne_bytes(as_bytes(datatype, &Datatype::U64, element)?).to_string(),
        Class::Float(_) if datatype.size <= 4 => {
            format!("{:?}", f32::from_ne_bytes(as_bytes(datatype, &Datatype::F32, element)?))
        }
        Class::Float(_) => format!("{:?}", f64::from_ne_bytes(as_bytes(datatype, &Datatype::F64, element)?)),
        _ => return None,
    })
}

/// The characters of a string of either kind.
fn text<'a>(datatype: &Datatype, element: &'a [u8], all: &'a Elements) -> Option<&'a [u8]> {
    let without_last =
        |padding| &element[..element.iter().rposition(|&byte| byte != padding).map_or(0, |last| last + 1)];
    Some(match datatype.class {
        Class::String(_) => all.items(element, 1).unwrap_or_default(),
        Class::Text(encoding) => match encoding.padding {
            Padding::NullTerminated => &element[..element.find_byte(0).unwrap_or(element.len())],
            Padding::Nulls => without_last(0),
            Padding::Spaces => without_last(b' '),
        },
        _ => return None,
    })
}

/// An attribute's values as text, if they are a few numbers or strings.
pub fn shown(Attribute { form, values }: &Attribute) -> Option<String> {
    let show = |element| match text(&form.datatype, element, values) {
        Some(text) => (text.len() <= MOST_CHARACTERS).then(|| format!("{:?}", text.as_bstr())),
        None => number(&form.datatype, element),
    };
    let elements =
        Some(values.bytes.chunks_exact(form.datatype.size)).filter(|all| all.len() <= MOST_ELEMENTS)?;
    match &elements.map(show).collect::<Option<Vec<_>>>()?[..] {
        [only] => Some(only.clone()),
        all => Some(format!("[{}]", all.join(", "))),
    }
}

/// Elements of one side, ready to be compared.
pub struct Meanings<'a> {
    form: &'a Form,
    /// Little-endian.
    pub datatype: Datatype,
    values: Elements,
}

impl<'a> Meanings<'a> {
    pub fn new(form: &'a Form, mut values: Elements) -> Result<Self> {
        let datatype = form.datatype.clone().with_order(ByteOrder::Little);
        if datatype != form.datatype {
            values = Converter::new(&form.datatype, &datatype)?.convert(&values)?;
        }
        Ok(Self { form, datatype, values })
    }

    pub fn count(&self) -> usize {
        self.values.bytes.len() / self.datatype.size
    }

    pub fn bytes(&self, elements: std::ops::Range<usize>) -> &[u8] {
        &self.values.bytes[elements.start * self.datatype.size..elements.end * self.datatype.size]
    }

    /// The items of a list that is one of these elements, or part of one.
    pub fn list<'s>(&'s self, element: &'s [u8], base: &Datatype) -> &'s [u8] {
        self.values.items(element, base.size).unwrap_or_default()
    }

    pub fn is_stored_like(&self, other: &Self) -> bool {
        self.datatype == other.datatype
            && is_literal(&self.datatype)
            && self.values.bytes == other.values.bytes
    }

    /// Calls `visit` with the place of each element that differs in `other`, in order.
    pub fn compare(&self, other: &Self, mut visit: impl FnMut(usize)) -> Result<()> {
        const STRETCH: usize = 256;
        let is_literal = self.datatype == other.datatype && is_literal(&self.datatype);
        let is_number = match self.datatype.class {
            Class::Integer { bits, .. } | Class::Float(Float { bits, .. }) => {
                usize::from(bits.precision) == 8 * self.datatype.size
            }
            _ => false,
        };
        let (mut ours, mut theirs) = (Vec::new(), Vec::new());
        for first in (0..self.count()).step_by(STRETCH) {
            let stretch = first..self.count().min(first + STRETCH);
            if is_literal && self.bytes(stretch.clone()) == other.bytes(stretch.clone()) {
                continue;
            }
            for place in stretch {
                let (a, b) = (self.bytes(place..place + 1), other.bytes(place..place + 1));
                if is_literal && is_number {
                    if a != b {
                        visit(place);
                    }
                    continue;
                }
                ours.clear();
                theirs.clear();
                self.spell(&self.datatype, a, &mut ours)?;
                other.spell(&other.datatype, b, &mut theirs)?;
                if ours != theirs {
                    visit(place);
                }
            }
        }
        Ok(())
    }

    /// Appends bytes that are equal for two elements exactly when those mean the same.
    pub fn spell(&self, datatype: &Datatype, element: &[u8], out: &mut Vec<u8>) -> Result<()> {
        let mut counted = |bytes: &[u8]| {
            out.extend(bytes.len().to_le_bytes());
            out.extend(bytes);
        };
        match &datatype.class {
            Class::Text(_) | Class::String(_) => {
                counted(text(datatype, element, &self.values).unwrap_or_default())
            }
            Class::Opaque { .. } => counted(element),
            Class::Reference(kind) => {
                let paths =
                    self.form.paths.as_ref().ok_or_else(|| error!(Unsupported, "it holds references"))?;
                let named = match paths.file.decode_reference(*kind, element)? {
                    Some(Reference { file: None, address, referent, .. }) => {
                        format!("{:?} {referent:?}", paths.get(address)?)
                    }
                    other => format!("{other:?}"),
                };
                counted(named.as_bytes());
            }
            Class::Integer { bits, .. } | Class::Time(bits) | Class::Bitfield(bits) => {
                significant(*bits, element, out)
            }
            Class::Float(float) => significant(float.bits, element, out),
            Class::Compound(members) => {
                for member in members {
                    self.spell(&member.datatype, &element[member.offset..][..member.datatype.size], out)?;
                }
            }
            Class::Enum { base, .. } | Class::Array { base, .. } | Class::Complex(base) => {
                element.chunks_exact(base.size).try_for_each(|item| self.spell(base, item, out))?;
            }
            Class::Sequence(base) => {
                let items = self.list(element, base);
                out.extend((items.len() / base.size).to_le_bytes());
                items.chunks_exact(base.size).try_for_each(|item| self.spell(base, item, out))?;
            }
        }
        Ok(())
    }
}

/// Whether equal bytes mean the same in any file.
pub fn is_literal(datatype: &Datatype) -> bool {
    !datatype.contains(&|class| matches!(class, Class::String(_) | Class::Sequence(_) | Class::Reference(_)))
}

fn significant(Bits { offset, precision, .. }: Bits, element: &[u8], out: &mut Vec<u8>) {
    let bits = usize::from(offset)..usize::from(offset) + usize::from(precision);
    if bits.len() == 8 * element.len() {
        out.extend(element);
    } else {
        out.extend(bits.map(|bit| element[bit / 8] >> (bit % 8) & 1));
    }
}

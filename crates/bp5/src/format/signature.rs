//! How a variable appears in a format: a field whose name and kind spell out what the variable is.

use bstr::{BString, ByteSlice};
use esker_error::{Result, ensure, error};

use super::description::{Field, Struct};
use crate::{Kind, Statistics, Type};

const LETTERS: [(u8, Kind); 5] = [
    (b'g', Kind::GlobalValue),
    (b'l', Kind::LocalValue),
    (b'G', Kind::GlobalArray),
    (b'L', Kind::LocalArray),
    (b'J', Kind::JoinedArray),
];

/// What the name of an array's struct says of its statistics. Stock readers look only for an `M`.
const STATISTICS: [(Statistics, &str); 2] = [(Statistics::On, "MM"), (Statistics::Unannounced, "Range")];

/// What a variable keeps from step to step. Stock readers go by the first that they see for a name.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Signature {
    pub kind: Kind,
    pub element: Type,
    pub has_operator: bool,
    pub statistics: Statistics,
}

/// The type of a field that holds a value, or points to values.
pub fn type_of_field(field: &Field) -> Result<Type> {
    let kind = field.kind.split_once_str("[").map_or(&field.kind[..], |parts| parts.0);
    let fits = |&element: &Type| {
        element.field_kind().as_bytes() == kind
            && (element == Type::String || element.size() as u64 == field.size)
    };
    let unsupported = || error!(Unsupported, "a {} of {} bytes is not supported", field.kind, field.size);
    Type::all().map(Type::stored).find(fits).ok_or_else(unsupported)
}

fn split_number<'a>(text: &'a [u8], end: &str) -> Option<(u64, &'a [u8])> {
    let (digits, rest) = text.split_once_str(end)?;
    Some((digits.to_str().ok()?.parse().ok()?, rest))
}

/// The parts of `<size>_<type code>_<name>`.
pub fn split_type(text: &[u8]) -> Option<(u64, u64, &[u8])> {
    let (size, rest) = split_number(text, "_")?;
    let (code, name) = split_number(rest, "_")?;
    Some((size, code, name))
}

/// The variable's name, and its signature or why it cannot be read.
pub fn decode(field: &Field) -> Result<(BString, Result<Signature>)> {
    let unknown = || error!(Damaged, "the field {} is no variable", field.name);
    let [b'B', b'P', letter, separator, rest @ ..] = &field.name[..] else { return Err(unknown()) };
    let kind = LETTERS.iter().find(|entry| entry.0 == *letter).ok_or_else(unknown)?.1;
    let rest = match separator {
        b'_' => Some(rest),
        // A derived variable has its expression here: `-<length>-<base64>-`.
        _ => split_number(rest, "-").and_then(|(len, rest)| rest.get(len as usize..)?.get(1..)),
    };
    let rest = rest.ok_or_else(unknown)?;
    if kind.is_value() {
        let signature =
            |element| Signature { kind, element, has_operator: false, statistics: Statistics::Off };
        return Ok((rest.into(), type_of_field(field).map(signature)));
    }
    let (size, code, name) = split_type(rest).ok_or_else(unknown)?;
    // A struct has its format's id before its name.
    let name = name.split_once_str("_").filter(|_| code == 16).map_or(name, |parts| parts.1);
    let signature = Type::from_code(code).and_then(|element| {
        let fits = element != Type::String && element.size() as u64 == size;
        ensure!(fits, Unsupported, "arrays of {} in {size} bytes are not supported", element.adios_name());
        let marked = STATISTICS.iter().find(|entry| field.kind.contains_str(entry.1));
        let statistics = marked.map_or(Statistics::Off, |entry| entry.0);
        Ok(Signature { kind, element, has_operator: field.kind.contains_str("Op"), statistics })
    });
    Ok((name.into(), signature))
}

impl Signature {
    /// The bytes that the variable's field takes.
    pub fn size(self) -> usize {
        match self.element {
            _ if !self.kind.is_value() => {
                56 + 8 * usize::from(self.has_operator) + 8 * usize::from(self.statistics.are_stored())
            }
            Type::String => 8,
            element => element.size(),
        }
    }

    /// The struct that the variable's field is, if it is one.
    pub fn fields(self) -> Option<Struct> {
        let size = self.element.size() as u64;
        if self.kind.is_value() {
            let part = |name: &str, offset| Field {
                name: name.into(),
                kind: "float".into(),
                size: size / 2,
                offset,
            };
            let fields = vec![part("real", 0), part("imag", size / 2)];
            return self.element.is_complex().then(|| Struct {
                name: self.element.field_kind().into(),
                size,
                fields,
            });
        }
        let mut name = String::from("MetaArray");
        let pairs = format!("char[{}][BlockCount]", 2 * size);
        let mut fields = vec![
            ("Dims", "integer", 8),
            ("BlockCount", "integer", 8),
            ("DBCount", "integer", 8),
            ("Shape", "integer[Dims]", 8),
            ("Count", "integer[DBCount]", 8),
            ("Offset", "integer[DBCount]", 8),
            ("DataBlockLocation", "integer[BlockCount]", 8),
        ];
        if self.has_operator {
            name += "Op";
            fields.push(("DataBlockSize", "integer[BlockCount]", 8));
        }
        if let Some((_, mark)) = STATISTICS.iter().find(|entry| entry.0 == self.statistics) {
            name += &format!("{mark}{size}");
            fields.push(("MinMax", &pairs, 1));
        }
        Some(Struct::of_words(&name, &fields))
    }

    /// `fields` is what [`Signature::fields`] gave.
    pub fn field(self, name: &[u8], fields: Option<&Struct>, offset: u64) -> Field {
        let letter = LETTERS[self.kind as usize].0 as char;
        let prefix = match self.kind.is_value() {
            true => format!("BP{letter}_"),
            false => format!("BP{letter}_{}_{}_", self.element.size(), self.element.code()),
        };
        let kind = fields.map_or_else(|| self.element.field_kind().into(), |fields| fields.name.clone());
        Field { name: [prefix.as_bytes(), name].concat().into(), kind, size: self.size() as u64, offset }
    }
}

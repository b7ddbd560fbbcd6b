//! Short names of types, for messages and listings.

use std::fmt;

use crate::datatype::{Bits, ReferenceKind};
use crate::{ByteOrder, Class, Datatype};

impl fmt::Display for Datatype {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let size = self.size;
        match &self.class {
            Class::Integer { bits, signed } => number(f, if *signed { "int" } else { "uint" }, bits, size),
            Class::Bitfield(bits) => number(f, "bits", bits, size),
            Class::Time(bits) => number(f, "time", bits, size),
            Class::Float(float) => {
                let (exponent, mantissa) = (float.exponent_bits, float.mantissa_bits);
                let name = match (float.bits.precision, exponent) {
                    (16, 8) => "bfloat16".into(),
                    (width @ 16, 5) | (width @ 32, 8) | (width @ 64, 11) => format!("float{width}"),
                    (width @ (80 | 128), 15) => format!("float{width}"),
                    (width, _) => format!("float{width}e{exponent}m{mantissa}"),
                };
                write!(f, "{name}{}", order(&float.bits, size))
            }
            Class::Text(_) if size == 1 => f.write_str("char"),
            Class::Text(_) => write!(f, "string({size})"),
            Class::String(_) => f.write_str("string"),
            Class::Opaque { .. } => write!(f, "opaque({size})"),
            Class::Reference(ReferenceKind::Object) => f.write_str("object reference"),
            Class::Reference(ReferenceKind::Region) => f.write_str("region reference"),
            Class::Reference(ReferenceKind::Revised(_)) => f.write_str("reference"),
            Class::Enum { base, .. } => write!(f, "enum<{base}>"),
            Class::Sequence(base) => write!(f, "vlen<{base}>"),
            Class::Complex(base) => write!(f, "complex<{base}>"),
            Class::Array { shape, base } => write!(f, "{base}{shape:?}"),
            Class::Compound(members) => {
                const SHOWN: usize = 4;
                f.write_str("{")?;
                for (number, member) in members.iter().take(SHOWN).enumerate() {
                    write!(f, "{}{}: {}", if number > 0 { ", " } else { "" }, member.name, member.datatype)?;
                }
                if members.len() > SHOWN {
                    write!(f, ", {} more", members.len() - SHOWN)?;
                }
                f.write_str("}")
            }
        }
    }
}

fn number(f: &mut fmt::Formatter<'_>, kind: &str, bits: &Bits, size: usize) -> fmt::Result {
    write!(f, "{kind}{}{}", size * 8, order(bits, size))?;
    if usize::from(bits.precision) != size * 8 {
        write!(f, ":{}", bits.precision)?;
    }
    Ok(())
}

fn order(bits: &Bits, size: usize) -> &'static str {
    match bits.order {
        ByteOrder::Big if size > 1 => "be",
        ByteOrder::Vax => "vax",
        _ => "",
    }
}

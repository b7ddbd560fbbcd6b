//! The predefined datatypes.

use esker_array::datatype::{Bits, Padding, ReferenceKind};
use esker_array::{ByteOrder, Class, Datatype};

use super::layout::{OBJECT_KIND, REFERENCE_SIZE};
use crate::c::*;

ids::predefined! { Kind::DATATYPE, enum Predefined {
    H5T_IEEE_F16BE H5T_IEEE_F16LE H5T_IEEE_F32BE H5T_IEEE_F32LE H5T_IEEE_F64BE H5T_IEEE_F64LE H5T_STD_I8BE
    H5T_STD_I8LE H5T_STD_I16BE H5T_STD_I16LE H5T_STD_I32BE H5T_STD_I32LE H5T_STD_I64BE H5T_STD_I64LE
    H5T_STD_U8BE H5T_STD_U8LE H5T_STD_U16BE H5T_STD_U16LE H5T_STD_U32BE H5T_STD_U32LE H5T_STD_U64BE
    H5T_STD_U64LE H5T_STD_B8BE H5T_STD_B8LE H5T_STD_B16BE H5T_STD_B16LE H5T_STD_B32BE H5T_STD_B32LE
    H5T_STD_B64BE H5T_STD_B64LE H5T_STD_REF_OBJ H5T_STD_REF_DSETREG H5T_STD_REF H5T_UNIX_D32BE H5T_UNIX_D32LE
    H5T_UNIX_D64BE H5T_UNIX_D64LE H5T_C_S1 H5T_FORTRAN_S1 H5T_VAX_F32 H5T_VAX_F64 H5T_NATIVE_SCHAR
    H5T_NATIVE_UCHAR H5T_NATIVE_SHORT H5T_NATIVE_USHORT H5T_NATIVE_INT H5T_NATIVE_UINT H5T_NATIVE_LONG
    H5T_NATIVE_ULONG H5T_NATIVE_LLONG H5T_NATIVE_ULLONG H5T_NATIVE_FLOAT16 H5T_NATIVE_FLOAT H5T_NATIVE_DOUBLE
    H5T_NATIVE_LDOUBLE H5T_NATIVE_B8 H5T_NATIVE_B16 H5T_NATIVE_B32 H5T_NATIVE_B64 H5T_NATIVE_OPAQUE
    H5T_NATIVE_HADDR H5T_NATIVE_HSIZE H5T_NATIVE_HSSIZE H5T_NATIVE_HERR H5T_NATIVE_HBOOL H5T_NATIVE_INT8
    H5T_NATIVE_UINT8 H5T_NATIVE_INT_LEAST8 H5T_NATIVE_UINT_LEAST8 H5T_NATIVE_INT_FAST8 H5T_NATIVE_UINT_FAST8
    H5T_NATIVE_INT16 H5T_NATIVE_UINT16 H5T_NATIVE_INT_LEAST16 H5T_NATIVE_UINT_LEAST16 H5T_NATIVE_INT_FAST16
    H5T_NATIVE_UINT_FAST16 H5T_NATIVE_INT32 H5T_NATIVE_UINT32 H5T_NATIVE_INT_LEAST32 H5T_NATIVE_UINT_LEAST32
    H5T_NATIVE_INT_FAST32 H5T_NATIVE_UINT_FAST32 H5T_NATIVE_INT64 H5T_NATIVE_UINT64 H5T_NATIVE_INT_LEAST64
    H5T_NATIVE_UINT_LEAST64 H5T_NATIVE_INT_FAST64 H5T_NATIVE_UINT_FAST64 H5T_FLOAT_BFLOAT16BE
    H5T_FLOAT_BFLOAT16LE H5T_FLOAT_F8E4M3 H5T_FLOAT_F8E5M2 H5T_FLOAT_F6E2M3 H5T_FLOAT_F6E3M2 H5T_FLOAT_F4E2M1
    H5T_COMPLEX_IEEE_F16BE H5T_COMPLEX_IEEE_F16LE H5T_COMPLEX_IEEE_F32BE H5T_COMPLEX_IEEE_F32LE
    H5T_COMPLEX_IEEE_F64BE H5T_COMPLEX_IEEE_F64LE H5T_NATIVE_FLOAT_COMPLEX H5T_NATIVE_DOUBLE_COMPLEX
    H5T_NATIVE_LDOUBLE_COMPLEX
} }

fn bitfield(size: usize) -> Datatype {
    Datatype { size, class: Class::Bitfield(Bits::whole(size)) }
}

fn time(size: usize) -> Datatype {
    Datatype { size, class: Class::Time(Bits::whole(size)) }
}

fn complex(base: Datatype) -> Datatype {
    Datatype { size: 2 * base.size, class: Class::Complex(base.into()) }
}

/// A float in the low bits of one byte.
fn small_float(exponent_bits: u8, mantissa_bits: u8) -> Datatype {
    let mut datatype = Datatype::ieee(1, exponent_bits);
    if let Class::Float(float) = &mut datatype.class {
        (float.exponent_at, float.mantissa_bits) = (mantissa_bits, mantissa_bits);
        float.sign_at = exponent_bits + mantissa_bits;
        float.bits.precision = u16::from(float.sign_at) + 1;
    }
    datatype
}

fn vax(mut datatype: Datatype) -> Datatype {
    if let Class::Float(float) = &mut datatype.class {
        (float.bits.order, float.bias) = (ByteOrder::Vax, float.bias + 2);
    }
    datatype
}

impl Predefined {
    pub fn datatype(self) -> Datatype {
        match &format!("{self:?}")[..] {
            name if name.ends_with("BE") => self.native().with_order(ByteOrder::Big),
            name if name.ends_with("LE") && !name.ends_with("DOUBLE") => {
                self.native().with_order(ByteOrder::Little)
            }
            _ => self.native(),
        }
    }

    /// The type, but for a byte order that ends its name.
    fn native(self) -> Datatype {
        use Predefined::*;
        match self {
            H5T_STD_I8BE
            | H5T_STD_I8LE
            | H5T_NATIVE_SCHAR
            | H5T_NATIVE_INT8
            | H5T_NATIVE_INT_LEAST8
            | H5T_NATIVE_INT_FAST8 => Datatype::I8,
            H5T_STD_U8BE
            | H5T_STD_U8LE
            | H5T_NATIVE_UCHAR
            | H5T_NATIVE_UINT8
            | H5T_NATIVE_UINT_LEAST8
            | H5T_NATIVE_UINT_FAST8
            | H5T_NATIVE_HBOOL => Datatype::U8,
            H5T_STD_I16BE | H5T_STD_I16LE | H5T_NATIVE_SHORT | H5T_NATIVE_INT16 | H5T_NATIVE_INT_LEAST16 => {
                Datatype::I16
            }
            H5T_STD_U16BE
            | H5T_STD_U16LE
            | H5T_NATIVE_USHORT
            | H5T_NATIVE_UINT16
            | H5T_NATIVE_UINT_LEAST16 => Datatype::U16,
            H5T_STD_I32BE
            | H5T_STD_I32LE
            | H5T_NATIVE_INT
            | H5T_NATIVE_INT32
            | H5T_NATIVE_INT_LEAST32
            | H5T_NATIVE_HERR => Datatype::I32,
            H5T_STD_U32BE | H5T_STD_U32LE | H5T_NATIVE_UINT | H5T_NATIVE_UINT32 | H5T_NATIVE_UINT_LEAST32 => {
                Datatype::U32
            }
            H5T_STD_I64BE
            | H5T_STD_I64LE
            | H5T_NATIVE_LONG
            | H5T_NATIVE_LLONG
            | H5T_NATIVE_HSSIZE
            | H5T_NATIVE_INT64
            | H5T_NATIVE_INT_LEAST64
            | H5T_NATIVE_INT_FAST16
            | H5T_NATIVE_INT_FAST32
            | H5T_NATIVE_INT_FAST64 => Datatype::I64,
            H5T_STD_U64BE
            | H5T_STD_U64LE
            | H5T_NATIVE_ULONG
            | H5T_NATIVE_ULLONG
            | H5T_NATIVE_HSIZE
            | H5T_NATIVE_HADDR
            | H5T_NATIVE_UINT64
            | H5T_NATIVE_UINT_LEAST64
            | H5T_NATIVE_UINT_FAST16
            | H5T_NATIVE_UINT_FAST32
            | H5T_NATIVE_UINT_FAST64 => Datatype::U64,
            H5T_IEEE_F16BE | H5T_IEEE_F16LE | H5T_NATIVE_FLOAT16 => Datatype::F16,
            H5T_IEEE_F32BE | H5T_IEEE_F32LE | H5T_NATIVE_FLOAT => Datatype::F32,
            H5T_IEEE_F64BE | H5T_IEEE_F64LE | H5T_NATIVE_DOUBLE => Datatype::F64,
            H5T_NATIVE_LDOUBLE => Datatype::long_double(),
            H5T_VAX_F32 => vax(Datatype::F32),
            H5T_VAX_F64 => vax(Datatype::F64),
            H5T_FLOAT_BFLOAT16BE | H5T_FLOAT_BFLOAT16LE => Datatype::ieee(2, 8),
            H5T_FLOAT_F8E4M3 => small_float(4, 3),
            H5T_FLOAT_F8E5M2 => small_float(5, 2),
            H5T_FLOAT_F6E2M3 => small_float(2, 3),
            H5T_FLOAT_F6E3M2 => small_float(3, 2),
            H5T_FLOAT_F4E2M1 => small_float(2, 1),
            H5T_COMPLEX_IEEE_F16BE | H5T_COMPLEX_IEEE_F16LE => complex(Datatype::F16),
            H5T_COMPLEX_IEEE_F32BE | H5T_COMPLEX_IEEE_F32LE | H5T_NATIVE_FLOAT_COMPLEX => {
                complex(Datatype::F32)
            }
            H5T_COMPLEX_IEEE_F64BE | H5T_COMPLEX_IEEE_F64LE | H5T_NATIVE_DOUBLE_COMPLEX => {
                complex(Datatype::F64)
            }
            H5T_NATIVE_LDOUBLE_COMPLEX => complex(Datatype::long_double()),
            H5T_STD_B8BE | H5T_STD_B8LE | H5T_NATIVE_B8 => bitfield(1),
            H5T_STD_B16BE | H5T_STD_B16LE | H5T_NATIVE_B16 => bitfield(2),
            H5T_STD_B32BE | H5T_STD_B32LE | H5T_NATIVE_B32 => bitfield(4),
            H5T_STD_B64BE | H5T_STD_B64LE | H5T_NATIVE_B64 => bitfield(8),
            H5T_UNIX_D32BE | H5T_UNIX_D32LE => time(4),
            H5T_UNIX_D64BE | H5T_UNIX_D64LE => time(8),
            H5T_C_S1 => Datatype::text(1, Padding::NullTerminated, false),
            H5T_FORTRAN_S1 => Datatype::text(1, Padding::Spaces, false),
            H5T_NATIVE_OPAQUE => Datatype { size: 1, class: Class::Opaque { tag: "".into() } },
            H5T_STD_REF_OBJ => Datatype::OBJECT_REFERENCE,
            H5T_STD_REF_DSETREG => Datatype::REGION_REFERENCE,
            H5T_STD_REF => Datatype {
                size: REFERENCE_SIZE,
                class: Class::Reference(ReferenceKind::Revised(OBJECT_KIND)),
            },
        }
    }
}

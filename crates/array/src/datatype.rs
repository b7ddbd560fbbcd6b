//! Element types. The model is HDF5's, which holds netCDF's and BP5's.

use bstr::BString;

/// The type of one element, as it is laid out in a file or a buffer.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Datatype {
    /// Bytes in one element.
    pub size: usize,
    pub class: Class,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Class {
    Integer {
        bits: Bits,
        signed: bool,
    },
    Float(Float),
    Time(Bits),
    /// A string of fixed length.
    Text(Encoding),
    Bitfield(Bits),
    Opaque {
        tag: BString,
    },
    Compound(Vec<Member>),
    Reference(ReferenceKind),
    /// Each value is `base.size` bytes in the base type's byte order.
    Enum {
        base: Box<Datatype>,
        members: Vec<(BString, Vec<u8>)>,
    },
    /// A list of any length. The element is a [`Slot`](crate::Slot).
    Sequence(Box<Datatype>),
    /// A string of any length. The element is a [`Slot`](crate::Slot).
    String(Encoding),
    Array {
        shape: Vec<u64>,
        base: Box<Datatype>,
    },
    /// A real and an imaginary part, each of the base type.
    Complex(Box<Datatype>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum ByteOrder {
    Little,
    Big,
    /// Floats only.
    Vax,
}

impl ByteOrder {
    pub const NATIVE: Self = if cfg!(target_endian = "big") { Self::Big } else { Self::Little };
}

/// Where the significant bits lie in an element.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Bits {
    pub order: ByteOrder,
    pub offset: u16,
    pub precision: u16,
}

impl Bits {
    /// Every bit of `size` bytes, in native order.
    pub const fn whole(size: usize) -> Self {
        Self { order: ByteOrder::NATIVE, offset: 0, precision: (size * 8) as u16 }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Float {
    pub bits: Bits,
    pub sign_at: u8,
    pub exponent_at: u8,
    pub exponent_bits: u8,
    pub mantissa_at: u8,
    pub mantissa_bits: u8,
    pub bias: u32,
    pub normalization: Normalization,
}

/// How a float holds the leading bit of its mantissa.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Normalization {
    None,
    LeadingBitSet,
    Implied,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Encoding {
    pub padding: Padding,
    pub utf8: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Padding {
    NullTerminated,
    Nulls,
    Spaces,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Member {
    pub name: BString,
    pub offset: usize,
    pub datatype: Datatype,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum ReferenceKind {
    /// An object header's address.
    Object,
    /// A global heap object that holds a dataset's address and a selection.
    Region,
    /// The encoding of HDF5 1.12, which can name an object, a region or an attribute in any file.
    /// Holds the type code of the datatype message.
    Revised(u8),
}

impl Datatype {
    pub const I8: Self = Self::integer(1, true);
    pub const I16: Self = Self::integer(2, true);
    pub const I32: Self = Self::integer(4, true);
    pub const I64: Self = Self::integer(8, true);
    pub const U8: Self = Self::integer(1, false);
    pub const U16: Self = Self::integer(2, false);
    pub const U32: Self = Self::integer(4, false);
    pub const U64: Self = Self::integer(8, false);
    pub const F16: Self = Self::ieee(2, 5);
    pub const F32: Self = Self::ieee(4, 8);
    pub const F64: Self = Self::ieee(8, 11);
    pub const OBJECT_REFERENCE: Self = Self { size: 8, class: Class::Reference(ReferenceKind::Object) };
    pub const REGION_REFERENCE: Self = Self { size: 12, class: Class::Reference(ReferenceKind::Region) };

    /// An integer in native byte order.
    pub const fn integer(size: usize, signed: bool) -> Self {
        Self { size, class: Class::Integer { bits: Bits::whole(size), signed } }
    }

    /// An IEEE 754 style float in native byte order.
    pub const fn ieee(size: usize, exponent_bits: u8) -> Self {
        let sign_at = (size * 8 - 1) as u8;
        let mantissa_bits = sign_at - exponent_bits;
        let float = Float {
            bits: Bits::whole(size),
            sign_at,
            exponent_at: mantissa_bits,
            exponent_bits,
            mantissa_at: 0,
            mantissa_bits,
            bias: (1 << (exponent_bits - 1)) - 1,
            normalization: Normalization::Implied,
        };
        Self { size, class: Class::Float(float) }
    }

    /// C's `long double` on Linux. macOS and Windows have none of 16 bytes, so there it is x86's, which most files hold.
    pub fn long_double() -> Self {
        let mut datatype = Self::ieee(16, 15);
        let is_x87 = cfg!(target_arch = "x86_64") || !cfg!(target_os = "linux");
        if let (Class::Float(float), true) = (&mut datatype.class, is_x87) {
            (float.bits.precision, float.sign_at, float.exponent_at, float.mantissa_bits) = (80, 79, 64, 64);
            float.normalization = Normalization::None;
        }
        datatype
    }

    /// A string of `size` bytes.
    pub const fn text(size: usize, padding: Padding, utf8: bool) -> Self {
        Self { size, class: Class::Text(Encoding { padding, utf8 }) }
    }

    /// A string of any length.
    pub const fn string(utf8: bool) -> Self {
        Self { size: 16, class: Class::String(Encoding { padding: Padding::NullTerminated, utf8 }) }
    }

    /// A list of any length.
    pub fn sequence(base: Self) -> Self {
        Self { size: 16, class: Class::Sequence(Box::new(base)) }
    }

    /// The byte order of a number, or of the numbers in an enum, array, list or complex number.
    pub fn order(&self) -> Option<ByteOrder> {
        match &self.class {
            Class::Integer { bits, .. } | Class::Time(bits) | Class::Bitfield(bits) => Some(bits.order),
            Class::Float(float) => Some(float.bits.order),
            Class::Enum { base, .. } | Class::Array { base, .. } => base.order(),
            Class::Sequence(base) | Class::Complex(base) => base.order(),
            _ => None,
        }
    }

    /// The same type with every number in it in `order`.
    #[must_use]
    pub fn with_order(mut self, order: ByteOrder) -> Self {
        self.set_order(order);
        self
    }

    fn set_order(&mut self, order: ByteOrder) {
        match &mut self.class {
            Class::Integer { bits, .. } | Class::Time(bits) | Class::Bitfield(bits) => bits.order = order,
            Class::Float(float) => float.bits.order = order,
            Class::Enum { base, members } => {
                if base.order() != Some(order) {
                    members.iter_mut().for_each(|(_, value)| value.reverse());
                }
                base.set_order(order);
            }
            Class::Array { base, .. } | Class::Sequence(base) | Class::Complex(base) => base.set_order(order),
            Class::Compound(members) => members.iter_mut().for_each(|m| m.datatype.set_order(order)),
            _ => {}
        }
    }

    /// Whether this type, or any type inside it, passes `test`.
    pub fn contains(&self, test: &impl Fn(&Class) -> bool) -> bool {
        test(&self.class)
            || match &self.class {
                Class::Compound(members) => members.iter().any(|m| m.datatype.contains(test)),
                Class::Array { base, .. } | Class::Sequence(base) => base.contains(test),
                _ => false,
            }
    }

    /// Whether an element has parts of variable length, which lie outside it.
    pub fn has_slots(&self) -> bool {
        self.contains(&|class| matches!(class, Class::Sequence(_) | Class::String(_)))
    }

    /// Calls `visit` with the offset and type of each part of an element that is neither a compound nor an
    /// array, and that passes `wanted`.
    pub fn for_each_leaf<'a, E>(
        &'a self,
        offset: usize,
        wanted: &impl Fn(&Class) -> bool,
        visit: &mut impl FnMut(usize, &'a Datatype) -> Result<(), E>,
    ) -> Result<(), E> {
        match &self.class {
            Class::Compound(members) => {
                members.iter().try_for_each(|m| m.datatype.for_each_leaf(offset + m.offset, wanted, visit))
            }
            Class::Array { base, .. } if base.contains(wanted) => (0..self.size / base.size)
                .try_for_each(|i| base.for_each_leaf(offset + i * base.size, wanted, visit)),
            Class::Array { .. } => Ok(()),
            class if wanted(class) => visit(offset, self),
            _ => Ok(()),
        }
    }
}

//! Element types, and the small values that live in the metadata.

use esker_array::convert::{Converter, swap_bytes};
use esker_array::{ByteOrder, Class, Datatype};
use esker_error::{Result, ensure, error};
use smallvec::SmallVec;

/// The type of an element. The discriminant is its code in a dataset.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Type {
    I8 = 1,
    I16,
    I32,
    I64,
    U8,
    U16,
    U32,
    U64,
    F32,
    F64,
    LongDouble,
    ComplexF32,
    ComplexF64,
    String,
    Char,
}

/// Each type with its size and its name in ADIOS2, in the order of their codes.
const TYPES: [(Type, usize, &str); 15] = [
    (Type::I8, 1, "int8_t"),
    (Type::I16, 2, "int16_t"),
    (Type::I32, 4, "int32_t"),
    (Type::I64, 8, "int64_t"),
    (Type::U8, 1, "uint8_t"),
    (Type::U16, 2, "uint16_t"),
    (Type::U32, 4, "uint32_t"),
    (Type::U64, 8, "uint64_t"),
    (Type::F32, 4, "float"),
    (Type::F64, 8, "double"),
    (Type::LongDouble, 16, "long double"),
    (Type::ComplexF32, 8, "float complex"),
    (Type::ComplexF64, 16, "double complex"),
    (Type::String, 1, "string"),
    (Type::Char, 1, "char"),
];

impl Type {
    #[inline]
    pub(crate) fn from_code(code: u64) -> Result<Self> {
        ensure!(code != 16, Unsupported, "structs are not supported");
        let entry = TYPES.get((code as usize).wrapping_sub(1));
        entry.map(|entry| entry.0).ok_or_else(|| error!(Damaged, "type code {code} is unknown"))
    }

    pub(crate) fn all() -> impl Iterator<Item = Self> {
        TYPES.iter().map(|entry| entry.0)
    }

    /// Bytes in one element, a power of two. A string counts as its characters.
    #[inline]
    pub fn size(self) -> usize {
        TYPES[self as usize - 1].1
    }

    /// What ADIOS2 calls the type.
    pub fn name(self) -> &'static str {
        TYPES[self as usize - 1].2
    }

    pub fn datatype(self) -> Datatype {
        let complex = |part| Datatype { size: self.size(), class: Class::Complex(Box::new(part)) };
        match self {
            Self::I8 | Self::I16 | Self::I32 | Self::I64 | Self::Char => Datatype::integer(self.size(), true),
            Self::U8 | Self::U16 | Self::U32 | Self::U64 => Datatype::integer(self.size(), false),
            Self::F32 => Datatype::F32,
            Self::F64 => Datatype::F64,
            Self::LongDouble => Datatype::long_double(),
            Self::ComplexF32 => complex(Datatype::F32),
            Self::ComplexF64 => complex(Datatype::F64),
            Self::String => Datatype::string(true),
        }
    }

    pub(crate) fn is_complex(self) -> bool {
        matches!(self, Self::ComplexF32 | Self::ComplexF64)
    }

    /// Rewrites elements that were stored in `order`.
    pub(crate) fn make_native(self, order: ByteOrder, bytes: &mut [u8]) -> Result<()> {
        match self {
            _ if order == ByteOrder::NATIVE => {}
            Self::LongDouble => {
                // A dataset does not say what its long double is. Big-endian Linux has IEEE quadruples.
                let converter = Converter::new(&Datatype::ieee(16, 15).with_order(order), &self.datatype())?;
                let stored = bytes.to_vec();
                converter.convert_into(&stored, bytes)?;
            }
            _ => swap_bytes(bytes, self.size() >> u8::from(self.is_complex())),
        }
        Ok(())
    }
}

/// The value of an attribute, or of a variable that is not an array. Numbers are in native byte order.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Value {
    element: Type,
    is_array: bool,
    count: usize,
    /// Each string ends in a NUL.
    bytes: SmallVec<[u8; 24]>,
}

impl Value {
    pub fn scalar(element: Type, bytes: &[u8]) -> Self {
        Self { is_array: false, ..Self::array(element, bytes) }
    }

    #[inline]
    pub fn array(element: Type, bytes: &[u8]) -> Self {
        Self {
            element,
            is_array: true,
            count: bytes.len() >> element.size().trailing_zeros(),
            bytes: SmallVec::from_slice(bytes),
        }
    }

    pub fn string(text: impl AsRef<[u8]>) -> Self {
        Self { is_array: false, ..Self::strings([text]) }
    }

    pub fn strings<S: AsRef<[u8]>>(texts: impl IntoIterator<Item = S>) -> Self {
        let mut value = Self::array(Type::String, &[]);
        for text in texts {
            value.bytes.extend_from_slice(text.as_ref());
            value.bytes.push(0);
            value.count += 1;
        }
        value
    }

    /// Numbers as a dataset in `order` holds them.
    #[inline]
    pub(crate) fn stored(element: Type, bytes: &[u8], order: ByteOrder) -> Result<Self> {
        ensure!(
            element != Type::String && bytes.len() & (element.size() - 1) == 0,
            Damaged,
            "{} bytes are no whole number of {} elements",
            bytes.len(),
            element.name()
        );
        let mut value = Self::array(element, bytes);
        if order != ByteOrder::NATIVE {
            element.make_native(order, &mut value.bytes)?;
        }
        Ok(value)
    }

    /// The same elements, as an array or as a single one.
    #[inline]
    pub(crate) fn shaped(self, is_array: bool) -> Result<Self> {
        ensure!(is_array || self.count == 1, Damaged, "a single value has {} elements", self.count);
        Ok(Self { is_array, ..self })
    }

    pub fn element(&self) -> Type {
        self.element
    }

    pub fn is_array(&self) -> bool {
        self.is_array
    }

    pub fn count(&self) -> usize {
        self.count
    }

    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// The strings, if it holds strings.
    pub fn texts(&self) -> impl Iterator<Item = &[u8]> {
        self.bytes.split(|&byte| byte == 0).take(if self.element == Type::String { self.count } else { 0 })
    }

    /// The elements that are integers and not negative.
    pub fn unsigned(&self) -> impl Iterator<Item = u64> {
        let code = self.element as u8;
        let integers = if code <= Type::U64 as u8 { self.bytes() } else { &[] };
        integers.chunks_exact(self.element.size()).filter_map(move |bytes| {
            let number = crate::format::unsigned(bytes, ByteOrder::NATIVE);
            (code >= Type::U8 as u8 || number >> (8 * bytes.len() - 1) == 0).then_some(number)
        })
    }

    /// Checks that a dataset can hold the value.
    pub(crate) fn check(&self) -> Result<()> {
        let (len, name) = (self.bytes.len(), self.element.name());
        if self.element == Type::String {
            let ends = self.bytes.iter().filter(|&&byte| byte == 0).count();
            ensure!(ends == self.count, Misuse, "a BP5 string cannot hold a NUL character");
        } else {
            let whole = len == self.count * self.element.size() && (self.is_array || self.count == 1);
            ensure!(whole, Misuse, "{len} bytes do not make a value of type {name}");
        }
        Ok(())
    }
}

//! Element types, and the small values that live in the metadata.

use esker_array::convert::{Converter, swap_bytes};
use esker_array::{ByteOrder, Class, Datatype};
use esker_error::{Result, ensure, error};
use smallvec::SmallVec;

/// Defines [`Type`], with each one's size and its names in NumPy, in ADIOS2 and in a format's field.
macro_rules! types {
    ($($type:ident $size:literal $($name:literal)*,)*) => {
        /// The type of an element. BP5 stores all but the last two, which openPMD adds, and numbers them from 1.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum Type { $($type,)* }

        const TYPES: &[(Type, usize, [&str; 3])] = &[$((Type::$type, $size, [$($name),*]),)*];
    };
}

types! {
    I8 1 "int8" "int8_t" "integer",
    I16 2 "int16" "int16_t" "integer",
    I32 4 "int32" "int32_t" "integer",
    I64 8 "int64" "int64_t" "integer",
    U8 1 "uint8" "uint8_t" "unsigned integer",
    U16 2 "uint16" "uint16_t" "unsigned integer",
    U32 4 "uint32" "uint32_t" "unsigned integer",
    U64 8 "uint64" "uint64_t" "unsigned integer",
    F32 4 "float32" "float" "float",
    F64 8 "float64" "double" "float",
    LongDouble 16 "longdouble" "long double" "float",
    ComplexF32 8 "complex64" "float complex" "complex4",
    ComplexF64 16 "complex128" "double complex" "complex8",
    String 1 "string" "string" "string",
    Char 1 "char" "char" "integer",
    Bool 1 "bool" "" "",
    ComplexLongDouble 32 "clongdouble" "" "",
}

impl Type {
    #[inline]
    pub(crate) fn from_code(code: u64) -> Result<Self> {
        ensure!(code != 16, Unsupported, "structs are not supported");
        let entry = TYPES[..=Self::Char as usize].get((code as usize).wrapping_sub(1));
        entry.map(|entry| entry.0).ok_or_else(|| error!(Damaged, "type code {code} is unknown"))
    }

    pub(crate) fn code(self) -> u8 {
        self as u8 + 1
    }

    pub fn all() -> impl Iterator<Item = Self> {
        TYPES.iter().map(|entry| entry.0)
    }

    /// The type in which BP5 holds the same bytes.
    pub fn stored(self) -> Self {
        match self {
            Self::Bool => Self::U8,
            Self::ComplexLongDouble => Self::LongDouble,
            same => same,
        }
    }

    pub fn check_dataset(self) -> Result<()> {
        ensure!(self == self.stored(), Unsupported, "BP5 has no datasets of type {}", self.name());
        Ok(())
    }

    /// Bytes in one element, a power of two. A string counts as its characters.
    #[inline]
    pub fn size(self) -> usize {
        TYPES[self as usize].1
    }

    pub fn name(self) -> &'static str {
        TYPES[self as usize].2[0]
    }

    pub fn adios_name(self) -> &'static str {
        TYPES[self as usize].2[1]
    }

    pub(crate) fn field_kind(self) -> &'static str {
        TYPES[self as usize].2[2]
    }

    pub fn datatype(self) -> Datatype {
        let complex = |part| Datatype { size: self.size(), class: Class::Complex(Box::new(part)) };
        match self {
            Self::I8 | Self::I16 | Self::I32 | Self::I64 | Self::Char => Datatype::integer(self.size(), true),
            Self::U8 | Self::U16 | Self::U32 | Self::U64 | Self::Bool => {
                Datatype::integer(self.size(), false)
            }
            Self::F32 => Datatype::F32,
            Self::F64 => Datatype::F64,
            Self::LongDouble => Datatype::long_double(),
            Self::ComplexF32 => complex(Datatype::F32),
            Self::ComplexF64 => complex(Datatype::F64),
            Self::ComplexLongDouble => complex(Datatype::long_double()),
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
        let element = element.stored();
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
            element.adios_name()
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
            let number = unsigned(bytes, ByteOrder::NATIVE);
            (code >= Type::U8 as u8 || number >> (8 * bytes.len() - 1) == 0).then_some(number)
        })
    }

    /// Checks that a dataset can hold the value.
    pub(crate) fn check(&self) -> Result<()> {
        let (len, name) = (self.bytes.len(), self.element.adios_name());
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

/// An integer of at most eight bytes.
#[inline]
pub fn unsigned(bytes: &[u8], order: ByteOrder) -> u64 {
    let push = |number: u64, &byte: &u8| number << 8 | u64::from(byte);
    match (<[u8; 8]>::try_from(bytes), order) {
        (Ok(word), ByteOrder::Big) => u64::from_be_bytes(word),
        (Ok(word), _) => u64::from_le_bytes(word),
        (_, ByteOrder::Big) => bytes.iter().fold(0, push),
        _ => bytes.iter().rev().fold(0, push),
    }
}

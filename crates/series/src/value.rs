//! The values of attributes.

use esker_array::Elements;
use esker_array::convert::Converter;
use esker_bp5::{Type, Value as StoredValue};
use esker_error::{Result, ensure};

/// One element or a list of them. Numbers are in native byte order.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Value {
    element: Type,
    stored: StoredValue,
}

impl Value {
    /// `bytes` are those of whole elements, and of just one unless `is_list`.
    pub fn new(element: Type, bytes: &[u8], is_list: bool) -> Self {
        let stored = match is_list {
            true => StoredValue::array(element, bytes),
            false => StoredValue::scalar(element, bytes),
        };
        Self { element, stored }
    }

    pub fn string(text: impl AsRef<[u8]>) -> Self {
        StoredValue::string(text).into()
    }

    pub fn strings<S: AsRef<[u8]>>(texts: impl IntoIterator<Item = S>) -> Self {
        StoredValue::strings(texts).into()
    }

    /// Takes elements of the type's [`Type::datatype`].
    pub fn of(element: Type, elements: &Elements, is_list: bool) -> Self {
        if element != Type::String {
            return Self::new(element, &elements.bytes, is_list);
        }
        let slots = elements.bytes.chunks(element.datatype().size);
        let mut texts = slots.map(|slot| elements.items(slot, 1).unwrap_or_default());
        if is_list { Self::strings(texts) } else { Self::string(texts.next().unwrap_or_default()) }
    }

    pub fn elements(&self) -> Elements {
        if self.element == Type::String {
            Elements::from_strings(self.texts())
        } else {
            self.bytes().to_vec().into()
        }
    }

    pub(crate) fn double(number: f64) -> Self {
        Self::new(Type::F64, &number.to_ne_bytes(), false)
    }

    pub(crate) fn doubles(numbers: &[f64]) -> Self {
        Self::new(Type::F64, bytemuck::cast_slice(numbers), true)
    }

    pub(crate) fn unsigned_list(numbers: &[u64]) -> Self {
        Self::new(Type::U64, bytemuck::cast_slice(numbers), true)
    }

    pub fn element(&self) -> Type {
        self.element
    }

    pub fn is_list(&self) -> bool {
        self.stored.is_array()
    }

    pub fn count(&self) -> usize {
        self.stored.count() >> u8::from(self.element == Type::ComplexLongDouble)
    }

    pub fn bytes(&self) -> &[u8] {
        self.stored.bytes()
    }

    /// The strings, if it holds strings.
    pub fn texts(&self) -> impl Iterator<Item = &[u8]> {
        self.stored.texts()
    }

    /// The string, if it holds just one.
    pub fn text(&self) -> Option<&[u8]> {
        self.texts().next().filter(|_| self.count() == 1)
    }

    /// The elements, if all are integers and none is negative.
    pub(crate) fn unsigned<C: FromIterator<u64>>(&self) -> Option<C> {
        (self.stored.unsigned().count() == self.count()).then(|| self.stored.unsigned().collect())
    }

    pub(crate) fn stored(&self) -> &StoredValue {
        &self.stored
    }

    /// The same numbers in another type, rounded or clamped if need be.
    pub(crate) fn converted(&self, element: Type) -> Result<Self> {
        if element == self.element {
            return Ok(self.clone());
        }
        let (from, to) = (self.element.name(), element.name());
        ensure!(self.element != Type::String && element != Type::String, WrongType, "{from} is not {to}");
        let mut bytes = vec![0; self.count() * element.size()];
        Converter::new(&self.element.datatype(), &element.datatype())?
            .convert_into(self.bytes(), &mut bytes)?;
        Ok(Self::new(element, &bytes, self.is_list()))
    }

    /// Checks that both formats can hold the value.
    pub(crate) fn check(&self) -> Result<()> {
        ensure!(
            self.count() > 0,
            Unsupported,
            "an attribute cannot be an empty list, which openPMD-api cannot read"
        );
        let ends = || self.bytes().iter().filter(|&&byte| byte == 0).count();
        ensure!(self.element != Type::String || ends() == self.count(), Misuse, "a string cannot hold a NUL");
        Ok(())
    }
}

impl From<StoredValue> for Value {
    fn from(stored: StoredValue) -> Self {
        Self { element: stored.element(), stored }
    }
}

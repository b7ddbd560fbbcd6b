//! Reading and writing, which every kind of array does alike.

use esker_array::convert::Converter;
use esker_array::{Datatype, Elements, Selection, byte_len, zeroed};
use esker_error::Result;

use crate::conversion::Rules;
use crate::element::Element;
use crate::selection::Resolved;

/// Something that elements are read from, in its own type.
pub(crate) trait Source {
    /// Reads elements that have no part of variable length.
    fn fill(&self, selection: &Selection, out: &mut [u8]) -> Result<()>;

    fn elements(&self, selection: &Selection, size: usize) -> Result<Elements> {
        let mut bytes = zeroed(byte_len(&selection.shape(), size)?)?;
        self.fill(selection, &mut bytes).map(|()| bytes.into())
    }

    fn fill_as(&self, selection: &Selection, converter: &Converter, out: &mut [u8]) -> Result<()> {
        converter.convert_over(&self.elements(selection, converter.sizes().0)?.bytes, out)
    }
}

/// A [`Source`] that can also be written.
pub(crate) trait Array: Source {
    /// Writes elements that have no part of variable length.
    fn put_bytes(&self, selection: &Selection, bytes: &[u8]) -> Result<()>;

    fn put(&self, selection: &Selection, values: &Elements) -> Result<()> {
        self.put_bytes(selection, &values.bytes)
    }
}

/// The selected elements of an array.
pub(crate) struct Transfer<'a, A: ?Sized = dyn Array + 'a> {
    pub array: &'a A,
    pub selection: Resolved,
    pub datatype: &'a Datatype,
    pub rules: Rules<'a>,
}

impl<A: Source + ?Sized> Transfer<'_, A> {
    pub fn elements(&self) -> Result<Elements> {
        self.array.elements(&self.selection.indices, self.datatype.size)
    }

    pub fn read<T: Element>(&self) -> Result<Vec<T>> {
        match T::stored_zeros(self.selection.count()?).transpose()? {
            Some(mut values) => self.read_into(&mut values).map(|()| values),
            None => self.rules.decode(self.datatype, || self.elements()),
        }
    }

    pub fn read_into<T: Element>(&self, out: &mut [T]) -> Result<()> {
        self.selection.check_len(out.len())?;
        let Some(bytes) = T::stored_bytes_mut(out) else {
            return self.rules.decode_with::<T, _>(
                self.datatype,
                || self.elements(),
                |input, _| out.iter_mut().try_for_each(|it| T::load_element(input).map(|value| *it = value)),
            );
        };
        match self.rules.reader(self.datatype, &T::stored_form().datatype)? {
            same if same.is_identity() => self.array.fill(&self.selection.indices, bytes),
            converter => self.array.fill_as(&self.selection.indices, &converter, bytes),
        }
    }
}

impl Transfer<'_> {
    pub fn write<T: Element>(&self, values: &[T]) -> Result<()> {
        self.selection.check_len(values.len())?;
        let Self { array, selection: Resolved { indices, .. }, datatype, rules } = self;
        match T::stored_bytes(values) {
            Some(bytes) if rules.writer(&T::stored_form().datatype, datatype)?.is_identity() => {
                array.put_bytes(indices, bytes)
            }
            _ => array.put(indices, &rules.encode(values, datatype)?),
        }
    }
}

/// Adds the reads and writes to a type that has a field `lossy`, and a method `transfer` that makes a [`Transfer`].
/// That is told the Rust type, and the shape of the values if they are to be written.
macro_rules! transfer_methods {
    () => {
        /// Reads the selected elements, in row-major order. For `usize` indices, see [`at!`](crate::at).
        pub fn read<T: Element>(&self, selection: impl Into<Selection>) -> Result<Vec<T>> {
            self.transfer::<T, _>(selection.into(), None, |it| it.read())
        }

        /// Reads one element, such as a scalar's. It is an error to select more, or none.
        pub fn read_value<T: Element>(&self, selection: impl Into<Selection>) -> Result<T> {
            self.transfer::<T, _>(selection.into(), None, |it| {
                let count = it.selection.count()?;
                esker_error::ensure!(count == 1, Misuse, "the selection has {count} elements, not one");
                Ok(it.read()?.remove(0))
            })
        }

        /// Reads the selected elements into a slice of just their number. Numbers of the stored type, and arrays of
        /// them, go straight into it.
        pub fn read_into<T: Element>(&self, selection: impl Into<Selection>, out: &mut [T]) -> Result<()> {
            self.transfer::<T, _>(selection.into(), None, |it| it.read_into(out))
        }

        /// Writes one value to each selected element, in row-major order.
        pub fn write<T: Element>(&self, selection: impl Into<Selection>, values: &[T]) -> Result<()> {
            self.transfer::<T, _>(selection.into(), Some(&[values.len()]), |it| it.write(values))
        }

        /// Reads the selected elements as an array. As in NumPy, an axis with a single index is left out.
        #[cfg(feature = "ndarray")]
        pub fn read_array<T: Element, D: ndarray::Dimension>(
            &self,
            selection: impl Into<Selection>,
        ) -> Result<ndarray::Array<T, D>> {
            self.transfer::<T, _>(selection.into(), None, |it| {
                crate::arrays::shaped(&it.selection.shape(), || it.read())
            })
        }

        /// Writes an array or a view, which must have the selection's shape but for axes of length 1.
        #[cfg(feature = "ndarray")]
        pub fn write_array<T: Element + Clone, D: ndarray::Dimension>(
            &self,
            selection: impl Into<Selection>,
            array: &ndarray::ArrayRef<T, D>,
        ) -> Result<()> {
            self.transfer::<T, _>(selection.into(), Some(array.shape()), |it| {
                crate::arrays::check_shape(array.shape(), &it.selection.shape())?;
                it.write(&crate::arrays::flat(array))
            })
        }

        /// Another handle, which converts between any two types of number, by HDF5's rules.
        ///
        /// A float rounds to the nearest narrower one, or overflows to infinity. As an integer it is cut towards zero,
        /// and NaN is 0. A value outside an integer's range becomes the nearest inside it.
        #[must_use]
        pub fn lossy(&self) -> Self {
            let mut other = self.clone();
            other.lossy = true;
            other
        }
    };
}

pub(crate) use transfer_methods;

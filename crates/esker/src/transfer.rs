//! What a dataset and a variable do alike.

/// Adds the reads and writes to a type whose `transfer` makes a `Selected`.
macro_rules! transfer_methods {
    () => {
        /// Reads the selected elements, in row-major order.
        pub fn read<T: Element>(&self, selection: impl Into<Selection>) -> Result<Vec<T>> {
            self.transfer(selection.into(), |it| T::read(it, it.selection.count()?))
        }

        /// Reads the selected elements into a slice of just their number.
        pub fn read_into<T: Number>(&self, selection: impl Into<Selection>, out: &mut [T]) -> Result<()> {
            self.transfer(selection.into(), |it| {
                it.selection.check_len(out.len()).and_then(|()| element::read_into(it, out))
            })
        }

        /// Writes one value to each selected element, in row-major order.
        pub fn write<T: Element>(&self, selection: impl Into<Selection>, values: &[T]) -> Result<()> {
            self.transfer(selection.into(), |Selected { selection, datatype, .. }| {
                selection.check_len(values.len())?;
                match element::as_stored(values, datatype)? {
                    Some(bytes) => self.0.write_from(&selection.0, &bytes),
                    None => self.0.write(&selection.0, &element::encode(values, datatype)?),
                }
            })
        }
    };
}

/// Defines `Selected`, the selected elements of one of the engine's arrays.
macro_rules! selected {
    ($array:ty) => {
        struct Selected<'a> {
            array: &'a $array,
            selection: crate::selection::Resolved,
            datatype: &'a esker_array::Datatype,
        }

        impl element::Source for Selected<'_> {
            fn datatype(&self) -> &esker_array::Datatype {
                self.datatype
            }

            fn elements(&self) -> Result<esker_array::Elements> {
                self.array.read(&self.selection.0)
            }

            fn fill(&self, out: &mut [u8]) -> Result<()> {
                self.array.read_into(&self.selection.0, out)
            }
        }
    };
}

pub(crate) use {selected, transfer_methods};

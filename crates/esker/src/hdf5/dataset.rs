//! Reading, writing and growing a dataset.

use bstr::BString;
use esker_array::convert::Converter;
use esker_array::datatype::Member;
use esker_array::{Class, Dims, Elements, element_count};
use esker_error::{Error, Result, ensure, error};
use esker_hdf5::{Dataspace, Layout, UNLIMITED, scales};

use super::Dataset;
use crate::attribute::Owner;
use crate::conversion::Rules;
use crate::transfer::{Array, Source, Transfer, transfer_methods};
use crate::{Attributes, Axis, Element, Selection, Type};

impl Source for esker_hdf5::Dataset {
    fn fill(&self, selection: &esker_array::Selection, out: &mut [u8]) -> Result<()> {
        self.read_into(selection, out)
    }

    fn elements(&self, selection: &esker_array::Selection, _: usize) -> Result<Elements> {
        self.read(selection)
    }

    fn fill_as(
        &self,
        selection: &esker_array::Selection,
        converter: &Converter,
        out: &mut [u8],
    ) -> Result<()> {
        self.read_as(selection, Some(converter), out)
    }
}

impl Array for esker_hdf5::Dataset {
    fn put_bytes(&self, selection: &esker_array::Selection, bytes: &[u8]) -> Result<()> {
        self.write_from(selection, bytes)
    }

    fn put(&self, selection: &esker_array::Selection, values: &Elements) -> Result<()> {
        self.write(selection, values)
    }
}

impl Dataset {
    /// The path by which it was first opened. It has none if that was through a reference.
    pub fn path(&self) -> Option<BString> {
        self.inner.path().map(BString::from)
    }

    /// Its length along each axis. A scalar has none, and a dataset with a null dataspace has one of 0.
    pub fn shape(&self) -> Result<Vec<u64>> {
        self.inner.space().map(|space| if space.null { vec![0] } else { space.shape.to_vec() })
    }

    /// How far it can grow along each axis, where `None` is no limit.
    pub fn max_shape(&self) -> Result<Vec<Option<u64>>> {
        let space = self.inner.space()?;
        let limits = space.max_shape.iter().map(|&len| (len != UNLIMITED).then_some(len));
        Ok(if space.null { vec![Some(0)] } else { limits.collect() })
    }

    /// The type of its elements.
    pub fn datatype(&self) -> Result<Type> {
        Ok(Type::of(&*self.inner.datatype()?))
    }

    /// The shape of its chunks, if it has any.
    pub fn chunks(&self) -> Result<Option<Vec<u64>>> {
        Ok(if let Layout::Chunked(chunks) = self.inner.layout()? { Some(chunks.to_vec()) } else { None })
    }

    /// Its filters, in the order in which they encode: each one's registered number and its parameters.
    pub fn filters(&self) -> Result<Vec<(u16, Vec<u32>)>> {
        self.inner.filters().map(crate::storage::listed)
    }

    /// What an element that was never written holds.
    pub fn fill_value<T: Element>(&self) -> Result<T> {
        let (datatype, fill) = (self.inner.datatype()?, self.inner.fill()?.value);
        let fill = || fill.map_or_else(|| esker_array::zeroed(datatype.size).map(Elements::from), Ok);
        Ok(self.rules().decode(&datatype, fill).map_err(|error| self.blame(error))?.remove(0))
    }

    /// The bytes that its elements take in the file, without the contents of strings and lists of variable length.
    pub fn stored_size(&self) -> Result<u64> {
        self.inner.stored_size()
    }

    /// Its attributes.
    pub fn attributes(&self) -> Attributes {
        Attributes::of(Owner::Hdf5(esker_hdf5::Object::clone(&self.inner)))
    }

    /// Makes `scale` the coordinates along one axis, as a dimension scale.
    pub fn attach_scale(&self, axis: usize, scale: &Self) -> Result<()> {
        scales::attach(&self.inner, axis, &scale.inner).map_err(|error| self.blame(error))
    }

    /// Grows or shrinks it. Elements that it gains hold the fill value.
    pub fn resize(&self, shape: &[u64]) -> Result<()> {
        self.inner.resize(shape)
    }

    transfer_methods!();

    /// Adds whole rows, frames or records at the end, and returns the index of the first.
    ///
    /// It grows the first axis that has no limit, or else the first axis. Threads can append at the same time. After
    /// an error the dataset has its old shape.
    pub fn append<T: Element>(&self, values: &[T]) -> Result<u64> {
        self.append_checked(values, |_| Ok(()))
    }

    /// As [`Self::append`], for an array that is one row or frame, or several.
    #[cfg(feature = "ndarray")]
    pub fn append_array<T: Element + Clone, D: ndarray::Dimension>(
        &self,
        array: &ndarray::ArrayRef<T, D>,
    ) -> Result<u64> {
        self.append_checked(&crate::arrays::flat(array), |block| {
            crate::arrays::check_shape(array.shape(), &Vec::from_iter(block.iter().map(|&len| len as usize)))
        })
    }

    /// `check` may refuse the shape of the block that the values would fill.
    fn append_checked<T: Element>(
        &self,
        values: &[T],
        check: impl FnOnce(&[u64]) -> Result<()>,
    ) -> Result<u64> {
        let append = || {
            let Dataspace { shape, max_shape, .. } = self.inner.space()?;
            ensure!(!shape.is_empty(), Misuse, "it has no axis to append along");
            let axis = max_shape.iter().position(|&len| len == UNLIMITED).unwrap_or(0);
            let (mut block, mut grown, len) = (shape.clone(), Dims::clone(&shape), values.len() as u64);
            block[axis] = 1;
            let row = element_count(&block)?;
            ensure!(len.is_multiple_of(row), Misuse, "{len} values are not whole rows of shape {block:?}");
            block[axis] = len.checked_div(row).unwrap_or(0);
            check(&block)?;
            grown[axis] = shape[axis].saturating_add(block[axis]);
            ensure!(
                grown[axis] <= max_shape[axis],
                OutOfBounds,
                "it cannot grow past {}: create it with growing() or max_shape()",
                max_shape[axis]
            );
            self.resize(&grown)?;
            let part = |at| if at == axis { Axis::from(shape[axis]..grown[axis]) } else { Axis::from(..) };
            let written = self.write((0..=axis).map(part).collect::<Selection>(), values);
            // The first error is the one to report.
            written.inspect_err(|_| drop(self.resize(&shape))).map(|()| shape[axis])
        };
        // No other thread can append or commit between the growth and the write.
        self.inner.file().as_one_step(append).map_err(|error| self.blame(error))
    }

    /// Reads one field of the selected elements of a compound type.
    pub fn read_field<T: Element>(
        &self,
        field: impl AsRef<[u8]>,
        selection: impl Into<Selection>,
    ) -> Result<Vec<T>> {
        self.transfer::<T, _>(selection.into(), None, |it| {
            let name = BString::from(field.as_ref());
            let members = if let Class::Compound(members) = &it.datatype.class { &members[..] } else { &[] };
            let found = members.iter().find(|member| member.name == name);
            let Member { offset, datatype, .. } =
                found.ok_or_else(|| error!(NotFound, "there is no field {name}"))?;
            it.rules.decode(datatype, || {
                let Elements { bytes, heap } = it.elements()?;
                let fields =
                    bytes.chunks(it.datatype.size).flat_map(|whole| &whole[*offset..][..datatype.size]);
                Ok(Elements { bytes: fields.copied().collect(), heap })
            })
        })
    }

    pub(super) fn rules(&self) -> Rules<'_> {
        Rules { lossy: self.lossy, file: Some(self.inner.file()) }
    }

    pub(super) fn blame(&self, error: Error) -> Error {
        let error = error.in_file(self.inner.file().name());
        if let Some(path) = self.inner.path() { error.in_object(path) } else { error }
    }

    #[expect(clippy::extra_unused_type_parameters, reason = "only netCDF asks what the Rust type is")]
    fn transfer<T, R>(
        &self,
        selection: Selection,
        _: Option<&[usize]>,
        run: impl FnOnce(&Transfer) -> Result<R>,
    ) -> Result<R> {
        let transfer = || {
            let (space, datatype) = (self.inner.space()?, self.inner.datatype()?);
            ensure!(!space.null, WrongType, "it has a null dataspace, so no elements");
            let selection = selection.within(&space.shape)?;
            run(&Transfer { array: &self.inner, selection, datatype: &datatype, rules: self.rules() })
        };
        transfer().map_err(|error| self.blame(error))
    }
}

//! A dataset of a version, staged or committed.

use std::sync::Arc;

use esker_array::{Datatype, Dims, Elements};
use esker_error::Result;
use esker_versions::{Draft, Template, check_linked, raw_data_of};

use super::group::Place;
use crate::transfer::{selected, transfer_methods};
use crate::{Attributes, Element, Number, Selection, Type, element};

type Array = Place<esker_hdf5::Dataset>;

impl Array {
    fn either<T>(
        &self,
        committed: impl FnOnce(&esker_hdf5::Dataset) -> Result<T>,
        staged: impl FnOnce(&Draft) -> Result<T>,
    ) -> Result<T> {
        match self {
            Self::Committed(dataset) => check_linked(dataset).and_then(|()| committed(dataset)),
            Self::Staged(stage, path) => stage.with(|stage| staged(stage.dataset(path)?)),
        }
    }

    fn form(&self) -> Result<(Dims, Arc<Datatype>)> {
        self.either(
            |dataset| Ok((dataset.shape()?, dataset.datatype()?)),
            |draft| Ok((draft.shape().into(), draft.template().datatype.clone())),
        )
    }

    fn read(&self, selection: &esker_array::Selection) -> Result<Elements> {
        self.either(|dataset| dataset.read(selection), |draft| draft.read(selection))
    }

    fn read_into(&self, selection: &esker_array::Selection, out: &mut [u8]) -> Result<()> {
        match self {
            Self::Committed(dataset) => dataset.read_into(selection, out),
            Self::Staged(stage, path) => stage.with(|stage| stage.dataset(path)?.read_into(selection, out)),
        }
    }

    fn write(&self, selection: &esker_array::Selection, values: &Elements) -> Result<()> {
        let (stage, path) = self.staged()?;
        stage.with(|stage| stage.write(path, selection, &values.bytes, &values.heap))
    }

    fn write_from(&self, selection: &esker_array::Selection, values: &[u8]) -> Result<()> {
        let (stage, path) = self.staged()?;
        stage.with(|stage| stage.write(path, selection, values, &[]))
    }
}

/// An array of a version. It can be changed only while it is staged.
#[derive(Clone)]
pub struct Dataset(pub(super) Array);

selected!(Array);

impl Dataset {
    /// Its length along each axis.
    pub fn shape(&self) -> Result<Vec<u64>> {
        Ok(self.0.form()?.0.to_vec())
    }

    /// The type of its elements.
    pub fn datatype(&self) -> Result<Type> {
        Ok(Type::of(&self.0.form()?.1))
    }

    /// The shape of its chunks, which are what versions share.
    pub fn chunks(&self) -> Result<Vec<u64>> {
        self.0.either(
            |dataset| Ok(Template::of(&raw_data_of(dataset)?)?.chunk.to_vec()),
            |draft| Ok(draft.template().chunk.to_vec()),
        )
    }

    /// Its attributes. `chunks` and `raw_data` belong to the layout.
    pub fn attributes(&self) -> Result<Attributes> {
        self.0.attributes()
    }

    /// Grows or shrinks it along any axes. Elements that it gains hold the fill value.
    pub fn resize(&self, shape: &[u64]) -> Result<()> {
        let (stage, path) = self.0.staged()?;
        stage.with(|stage| stage.resize(path, shape))
    }

    transfer_methods!();

    fn transfer<T>(&self, selection: Selection, run: impl FnOnce(&Selected) -> Result<T>) -> Result<T> {
        let transfer = || {
            let (shape, datatype) = self.0.form()?;
            run(&Selected { array: &self.0, selection: selection.within(&shape)?, datatype: &datatype })
        };
        transfer().map_err(|error| match &self.0 {
            Place::Committed(dataset) => {
                error.in_object(dataset.path().unwrap_or_default()).in_file(dataset.file().name())
            }
            Place::Staged(stage, path) => error.in_object(path).in_file(stage.history().file().name()),
        })
    }
}

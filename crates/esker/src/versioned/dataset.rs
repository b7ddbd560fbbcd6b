//! A dataset of a version, staged or committed.

use std::sync::Arc;

use esker_array::{Datatype, Dims, Elements};
use esker_error::Result;
use esker_versions::{Draft, Template, check_linked, raw_data_of};

use super::group::Place;
use crate::conversion::Rules;
use crate::transfer::{self, Source, Transfer, transfer_methods};
use crate::{Attributes, Element, Selection, Type};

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
}

impl Source for Array {
    fn elements(&self, selection: &esker_array::Selection, _: usize) -> Result<Elements> {
        self.either(|dataset| dataset.read(selection), |draft| draft.read(selection))
    }

    fn fill(&self, selection: &esker_array::Selection, out: &mut [u8]) -> Result<()> {
        match self {
            Self::Committed(dataset) => dataset.read_into(selection, out),
            Self::Staged(stage, path) => stage.with(|stage| stage.dataset(path)?.read_into(selection, out)),
        }
    }
}

impl transfer::Array for Array {
    fn put(&self, selection: &esker_array::Selection, values: &Elements) -> Result<()> {
        let (stage, path) = self.staged()?;
        stage.with(|stage| stage.write(path, selection, &values.bytes, &values.heap))
    }

    fn put_bytes(&self, selection: &esker_array::Selection, values: &[u8]) -> Result<()> {
        let (stage, path) = self.staged()?;
        stage.with(|stage| stage.write(path, selection, values, &[]))
    }
}

/// An array of a version. It can be changed only while it is staged.
#[derive(Clone)]
pub struct Dataset {
    pub(super) place: Array,
    pub(super) lossy: bool,
}

impl Dataset {
    /// Its length along each axis.
    pub fn shape(&self) -> Result<Vec<u64>> {
        Ok(self.place.form()?.0.to_vec())
    }

    /// The type of its elements.
    pub fn datatype(&self) -> Result<Type> {
        Ok(Type::of(&self.place.form()?.1))
    }

    /// The shape of its chunks, which are what versions share.
    pub fn chunks(&self) -> Result<Vec<u64>> {
        self.place.either(
            |dataset| Ok(Template::of(&raw_data_of(dataset)?)?.chunk.to_vec()),
            |draft| Ok(draft.template().chunk.to_vec()),
        )
    }

    /// Its attributes. `chunks` and `raw_data` belong to the layout.
    pub fn attributes(&self) -> Result<Attributes> {
        self.place.attributes()
    }

    /// Grows or shrinks it along any axes. Elements that it gains hold the fill value.
    pub fn resize(&self, shape: &[u64]) -> Result<()> {
        let (stage, path) = self.place.staged()?;
        stage.with(|stage| stage.resize(path, shape))
    }

    transfer_methods!();

    #[expect(clippy::extra_unused_type_parameters, reason = "only netCDF asks what the Rust type is")]
    fn transfer<T, R>(
        &self,
        selection: Selection,
        _: Option<&[usize]>,
        run: impl FnOnce(&Transfer) -> Result<R>,
    ) -> Result<R> {
        let transfer = || {
            let (shape, datatype) = self.place.form()?;
            let rules = Rules { lossy: self.lossy, file: None };
            run(&Transfer {
                array: &self.place,
                selection: selection.within(&shape)?,
                datatype: &datatype,
                rules,
            })
        };
        transfer().map_err(|error| match &self.place {
            Place::Committed(dataset) => {
                error.in_object(dataset.path().unwrap_or_default()).in_file(dataset.file().name())
            }
            Place::Staged(stage, path) => error.in_object(path).in_file(stage.history().file().name()),
        })
    }
}

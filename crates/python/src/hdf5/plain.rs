//! Values that are stored as they are, so that the Python layer need not look at them.

use std::sync::Arc;

use esker_array::convert::Converter;
use esker_array::{Datatype, Dims, Elements, Selection};
use esker_error::Result;
use esker_hdf5::{Dataset, DatasetSpec, Dataspace, File, FillTime, Object};
use numpy::{PyArrayDescrMethods, PyUntypedArray, PyUntypedArrayMethods};
use pyo3::prelude::*;
use pyo3::types::PyString;

use crate::form::Form;
use crate::ndarray;

pub enum Plain<'a> {
    Text(&'a str),
    Array { form: Arc<Form>, shape: Dims, bytes: &'a [u8] },
}

impl Plain<'_> {
    /// Calls `store` if `value` is a `str`, a number, or a C-contiguous array that holds no objects.
    pub fn with<T>(
        value: &Bound<'_, PyAny>,
        store: impl FnOnce(&Plain<'_>) -> PyResult<Option<T>>,
    ) -> PyResult<Option<T>> {
        if let Ok(text) = value.cast_exact::<PyString>() {
            let text = text.to_str().ok().filter(|text| !text.contains('\0'));
            return text.map_or(Ok(None), |text| store(&Plain::Text(text)));
        }
        let array = match value.cast_exact::<PyUntypedArray>() {
            Ok(array) => Some(array.clone()),
            Err(_) => ndarray::of_number(value)?,
        };
        let array = array.filter(|array| array.is_c_contiguous() && !array.dtype().has_object());
        let Some((form, array)) = array.and_then(|array| Some((Form::of(&array.dtype()).ok()?, array)))
        else {
            return Ok(None);
        };
        let shape = array.shape().iter().map(|&extent| extent as u64).collect();
        store(&Plain::Array { form, shape, bytes: ndarray::bytes(&array)? })
    }

    fn describe(&self) -> (Datatype, Dataspace) {
        match self {
            Self::Text(_) => (Datatype::string(true), Dataspace::scalar()),
            Self::Array { form, shape, .. } => (form.datatype.clone(), Dataspace::fixed(shape)),
        }
    }

    pub fn set_attribute(&self, object: &Object, name: &[u8]) -> Result<()> {
        let (datatype, space) = self.describe();
        let elements = match self {
            Self::Text(text) => Elements::from_strings([text]),
            Self::Array { bytes, .. } => bytes.to_vec().into(),
        };
        object.set_attribute(name, &datatype.into(), &space, &elements)
    }

    /// A contiguous dataset that has these values, and no name yet.
    pub fn create_dataset(&self, file: &File) -> Result<Dataset> {
        let (datatype, space) = self.describe();
        let all = Selection::all(&space.shape);
        let mut spec = DatasetSpec::new(datatype, space);
        spec.fill.time = FillTime::IfSet;
        let dataset = file.create_dataset(&spec)?;
        match self {
            Self::Text(text) => {
                // The size of a slot follows that of the file's addresses.
                let converter = Converter::new(&Datatype::string(true), &*dataset.datatype()?)?;
                dataset.write(&all, &converter.convert(&Elements::from_strings([text]))?)?;
            }
            Self::Array { bytes, .. } => dataset.write_from(&all, bytes)?,
        }
        Ok(dataset)
    }
}

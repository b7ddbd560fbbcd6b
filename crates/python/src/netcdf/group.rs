//! Groups.

use bstr::BString;
use esker_error::Result;
use esker_netcdf::{
    Dimension, Endian, FILL_VALUE, Field, File, Group, Layout, Quantize, Storage, Type, TypeClass,
};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedStr;

use super::attributes::NcOwner;
use super::dimension::NcDimension;
use super::member::Member;
use super::variable::{Found, NcVariable};
use super::{Handle, types};
use crate::dtype::{decode, encode};

type Object<'py> = Bound<'py, PyAny>;

#[pyclass(frozen, extends = NcOwner, module = "esker._native.netcdf")]
pub struct NcGroup(Group);

impl Handle for NcGroup {
    fn file(&self) -> &File {
        self.0.file()
    }
}

/// A new variable's filters, whether it is contiguous, its chunks, its byte order, whether it is never filled, and
/// the digits that it keeps.
#[derive(FromPyObject)]
struct Settings(Vec<(u16, Vec<u32>)>, bool, Option<Vec<u64>>, PyBackedStr, bool, Option<(u32, String)>);

impl From<Settings> for Storage {
    fn from(Settings(filters, contiguous, chunks, endian, no_fill, quantize): Settings) -> Self {
        let mut storage = Self {
            layout: match chunks {
                Some(chunks) => Layout::Chunked(chunks.into()),
                None if contiguous => Layout::Contiguous,
                None => Layout::Default,
            },
            endian: match &*endian {
                "little" => Endian::Little,
                "big" => Endian::Big,
                _ => Endian::Native,
            },
            no_fill,
            quantize: quantize.map(|(kept, mode)| match &*mode {
                "BitGroom" => Quantize::BitGroom(kept),
                "BitRound" => Quantize::BitRound(kept),
                _ => Quantize::GranularBitRound(kept),
            }),
            filters: Vec::with_capacity(filters.len()),
            ..Self::default()
        };
        for (id, parameters) in filters {
            storage.add_filter(id, &parameters);
        }
        storage
    }
}

fn named<T>(members: Vec<T>, name: fn(&T) -> Result<BString>) -> Result<Vec<(BString, T)>> {
    members.into_iter().map(|member| Ok((name(&member)?, member))).collect()
}

impl NcGroup {
    pub fn wrap(py: Python<'_>, group: Group) -> PyResult<Bound<'_, Self>> {
        let owner = NcOwner::over(Member::Group(group.clone()), group.attributes());
        Bound::new(py, owner.add_subclass(Self(group)))
    }

    /// The dimension that each name means here. A handle stands for itself.
    fn axes(&self, py: Python<'_>, given: &[Object<'_>]) -> PyResult<Vec<Dimension>> {
        let is_name = |each: &&Object<'_>| !each.is_instance_of::<NcDimension>();
        let names = given.iter().filter(is_name).map(encode).collect::<PyResult<Vec<_>>>()?;
        let find = || names.iter().map(|name| self.0.visible_dimension(name)).collect::<Result<Vec<_>>>();
        let mut found = self.call(py, find)?.into_iter();
        let axis = |each: &Object<'_>| match each.cast::<NcDimension>() {
            Ok(handle) => Ok(handle.get().0.clone()),
            Err(_) => found.next().flatten().ok_or_else(|| {
                PyValueError::new_err(format!("cannot find dimension {each} in this group or parent groups"))
            }),
        };
        given.iter().map(axis).collect()
    }

    fn add_type(&self, name: &Object<'_>, class: impl FnOnce() -> Result<TypeClass> + Send) -> PyResult<i32> {
        let (py, name) = (name.py(), encode(name)?);
        self.call(py, || Ok(self.0.add_type(name, class()?)?.id()))
    }
}

#[pymethods]
impl NcGroup {
    fn groups<'py>(&self, py: Python<'py>) -> PyResult<Vec<(Object<'py>, Bound<'py, Self>)>> {
        let groups = self.call(py, || named(self.0.groups()?, Group::name))?;
        groups.into_iter().map(|(name, group)| Ok((decode(py, &name)?, Self::wrap(py, group)?))).collect()
    }

    fn group<'py>(&self, name: &Object<'py>) -> PyResult<Option<Bound<'py, Self>>> {
        let (py, name) = (name.py(), encode(name)?);
        self.call(py, || self.0.group(name))?.map(|group| Self::wrap(py, group)).transpose()
    }

    fn add_group<'py>(&self, name: &Object<'py>) -> PyResult<Bound<'py, Self>> {
        let (py, name) = (name.py(), encode(name)?);
        Self::wrap(py, self.call(py, || self.0.add_group(name))?)
    }

    fn dimensions<'py>(&self, py: Python<'py>) -> PyResult<Vec<(Object<'py>, Bound<'py, NcDimension>)>> {
        let dimensions = self.call(py, || named(self.0.dimensions()?, Dimension::name))?;
        dimensions
            .into_iter()
            .map(|(name, found)| Ok((decode(py, &name)?, NcDimension::wrap(py, found)?)))
            .collect()
    }

    fn dimension<'py>(&self, name: &Object<'py>) -> PyResult<Option<Bound<'py, NcDimension>>> {
        let (py, name) = (name.py(), encode(name)?);
        self.call(py, || self.0.dimension(name))?.map(|found| NcDimension::wrap(py, found)).transpose()
    }

    fn visible_dimensions<'py>(
        &self,
        py: Python<'py>,
        given: Vec<Object<'py>>,
    ) -> PyResult<Vec<Bound<'py, NcDimension>>> {
        self.axes(py, &given)?.into_iter().map(|axis| NcDimension::wrap(py, axis)).collect()
    }

    fn add_dimension<'py>(&self, name: &Object<'py>, len: Option<u64>) -> PyResult<Bound<'py, NcDimension>> {
        let (py, name) = (name.py(), encode(name)?);
        NcDimension::wrap(py, self.call(py, || self.0.add_dimension(name, len))?)
    }

    fn variables<'py>(&self, py: Python<'py>) -> PyResult<Vec<(Object<'py>, Bound<'py, NcVariable>)>> {
        let list =
            || self.0.variables()?.into_iter().map(|found| Ok((found.name()?, Found::new(found)?))).collect();
        let variables: Vec<(BString, Found)> = self.call(py, list)?;
        variables.into_iter().map(|(name, found)| Ok((decode(py, &name)?, found.wrap(py)?))).collect()
    }

    fn variable<'py>(&self, name: &Object<'py>) -> PyResult<Option<Bound<'py, NcVariable>>> {
        let (py, name) = (name.py(), encode(name)?);
        self.call(py, || self.0.variable(name)?.map(Found::new).transpose())?
            .map(|found| found.wrap(py))
            .transpose()
    }

    fn add_variable<'py>(
        &self,
        name: &Object<'py>,
        type_id: i32,
        axes: Vec<Object<'py>>,
        settings: Settings,
        fill: Option<Object<'py>>,
    ) -> PyResult<Bound<'py, NcVariable>> {
        let (py, name) = (name.py(), encode(name)?);
        let axes = self.axes(py, &axes)?;
        let (storage, fill) = (settings.into(), fill.map(|fill| types::elements(&fill, 1)).transpose()?);
        let add = || {
            let datatype = types::by_id(self.0.file(), type_id)?;
            let variable = self.0.add_variable_with(name, &datatype, &axes, storage)?;
            fill.map_or(Ok(()), |fill| variable.attributes().put(FILL_VALUE.as_bytes(), datatype, fill))?;
            Found::new(variable)
        };
        self.call(py, add)?.wrap(py)
    }

    fn types<'py>(&self, py: Python<'py>) -> PyResult<Vec<Object<'py>>> {
        self.call(py, || self.0.types())?
            .into_iter()
            .map(|user| types::describe(py, &Type::User(user)))
            .collect()
    }

    /// A field is its name, offset, type id and shape.
    fn add_compound(
        &self,
        name: &Object<'_>,
        size: usize,
        fields: Vec<(String, usize, i32, Vec<u64>)>,
    ) -> PyResult<i32> {
        let field = |(name, offset, id, shape): (String, _, _, _)| {
            Ok(Field { name: name.into(), offset, datatype: types::by_id(self.0.file(), id)?, shape })
        };
        self.add_type(name, || {
            Ok(TypeClass::Compound { size, fields: fields.into_iter().map(field).collect::<Result<_>>()? })
        })
    }

    fn add_enum(&self, name: &Object<'_>, base: i32, members: Vec<(Object<'_>, i128)>) -> PyResult<i32> {
        let members = members
            .iter()
            .map(|(name, value)| Ok((encode(name)?, *value as i64)))
            .collect::<PyResult<_>>()?;
        self.add_type(name, || Ok(TypeClass::Enum { base: types::by_id(self.0.file(), base)?, members }))
    }

    fn add_vlen(&self, name: &Object<'_>, base: i32) -> PyResult<i32> {
        self.add_type(name, || Ok(TypeClass::Vlen { base: types::by_id(self.0.file(), base)? }))
    }
}

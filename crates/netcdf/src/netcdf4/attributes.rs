//! netCDF attributes as HDF5 attributes, and those that netCDF keeps for itself.

use std::collections::hash_map::Entry;
use std::sync::Arc;

use bstr::{BString, ByteSlice};
use esker_array::convert::Converter;
use esker_array::datatype::Padding;
use esker_array::{Class, Datatype, Elements};
use esker_error::Result;
use esker_hdf5::{AttributeRef, Dataspace, FirstAttribute, Object, Order};

use super::datatypes::{atomic, is_user_class};
use super::tree::{Forms, Tree};
use super::values::Codec;
use crate::attribute::AttributeList;
use crate::model::{Key, Owner, ROOT};
use crate::status::require;
use crate::{Attribute, FILL_VALUE, Kind, Type};

pub const COORDINATES: &[u8] = b"_Netcdf4Coordinates";
pub const DIMENSION_ID: &[u8] = b"_Netcdf4Dimid";
pub const CLASSIC_MODEL: &[u8] = b"_nc3_strict";
pub const PROVENANCE: &[u8] = b"_NCProperties";

/// How many attributes tie a variable to its dimensions.
const MOST_HIDDEN: usize = 2;
/// A change of one attribute copies all that are in the header, so that holds no more bytes of names and values.
const MOST_IN_HEADER: usize = 2048;

/// No listing shows these, and no caller may set them.
const RESERVED: [&[u8]; 17] = [
    b"CLASS",
    b"DIMENSION_LIST",
    b"NAME",
    b"REFERENCE_LIST",
    b"_ARRAY_DIMENSIONS",
    b"_Codecs",
    b"_Format",
    b"_IsNetcdf4",
    PROVENANCE,
    COORDINATES,
    DIMENSION_ID,
    b"_SuperblockVersion",
    CLASSIC_MODEL,
    b"_nczarr_attr",
    b"_nczarr_group",
    b"_nczarr_array",
    b"_nczarr_superblock",
];

fn is_reserved(name: &[u8]) -> bool {
    !name.first().is_some_and(u8::is_ascii_lowercase) && RESERVED.contains(&name)
}

fn check_unreserved(name: &[u8]) -> Result<()> {
    require!(!is_reserved(name), Exists, ENAMEINUSE, "netCDF-4 reserves the name {}", name.as_bstr());
    Ok(())
}

/// The values of an integer attribute. There are none if it is missing or of another type.
pub fn numbers(object: &Object, name: &[u8]) -> Result<Vec<i32>> {
    let found = object.attribute(name)?.filter(|found| matches!(found.datatype.class, Class::Integer { .. }));
    let Some(attribute) = found else { return Ok(Vec::new()) };
    let mut values = object.attribute_values(&attribute)?;
    if *attribute.datatype != Datatype::I32 {
        values = Converter::new(&attribute.datatype, &Datatype::I32)?.convert(&values)?;
    }
    Ok(values.bytes.as_chunks().0.iter().map(|&number| i32::from_ne_bytes(number)).collect())
}

pub fn integers(numbers: &[i32]) -> Elements {
    numbers.iter().flat_map(|number| number.to_ne_bytes()).collect::<Vec<u8>>().into()
}

pub fn set_scalar(object: &Object, name: &[u8], number: i32) -> Result<()> {
    object.modify_attribute(name, &Datatype::I32.into(), &Dataspace::scalar(), &integers(&[number]))
}

/// Text is one HDF5 string, anything else is a list, and an empty attribute has a null dataspace.
fn form(attribute: &Attribute) -> (Datatype, Dataspace) {
    match (attribute.datatype(), attribute.len()) {
        (datatype, 0) => (datatype.datatype(), Dataspace::null()),
        (Type::Char, len) => (Datatype::text(len, Padding::NullTerminated, false), Dataspace::scalar()),
        (datatype, len) => (datatype.datatype(), Dataspace::fixed(&[len as u64])),
    }
}

pub fn store(object: &Object, attribute: &Attribute) -> Result<()> {
    let (datatype, space) = form(attribute);
    object.modify_attribute(attribute.name(), &datatype.into(), &space, attribute.values())
}

/// Stores a new variable's attributes. If they are few and short they lie in its header, and need no heap or index.
pub fn store_first(object: &Object, attributes: &[Attribute], forms: &mut Forms) -> Result<()> {
    let bytes: usize = attributes.iter().map(|it| it.name().len() + it.values().bytes.len()).sum();
    let mut first = Vec::new();
    if !attributes.is_empty()
        && attributes.len() + MOST_HIDDEN <= FirstAttribute::MOST
        && bytes <= MOST_IN_HEADER
    {
        first.reserve(attributes.len());
        for attribute in attributes {
            let known = match forms.entry((attribute.datatype().id(), attribute.values().bytes.len())) {
                Entry::Occupied(known) => known.into_mut(),
                Entry::Vacant(new) => {
                    let (datatype, space) = form(attribute);
                    new.insert(object.file().attribute_form(&datatype, &space)?)
                }
            };
            let Some(known) = known else { break };
            let Some(encoded) = known.with(attribute.name(), attribute.values())? else { break };
            first.push(encoded);
        }
    }
    let rest = &attributes[first.len()..];
    if !first.is_empty() {
        object.set_first_attributes(first)?;
    }
    rest.iter().try_for_each(|attribute| store(object, attribute))
}

/// The attribute, if its elements are stored as they lie in memory, as nearly all are.
fn as_stored(stored: &AttributeRef<'_>) -> Option<Attribute> {
    let (datatype, rank) = (atomic(&stored.datatype)?, stored.space.shape.len());
    let is_same = match datatype {
        Type::Char => rank == 0,
        Type::String => false,
        _ => rank <= 1 && stored.datatype == datatype.datatype(),
    };
    is_same.then(|| Attribute::new(stored.name, datatype, stored.data.to_vec().into()))
}

impl Tree {
    /// The object that holds the attributes, unless it is still to be made, and their list if that was read.
    fn holder(&mut self, owner: Owner) -> Result<(Option<&Object>, &mut Option<AttributeList>)> {
        Ok(match owner {
            Owner::Group(key) => {
                let node = self.group(key)?;
                (Some(&*node.object), &mut node.contents.attributes)
            }
            Owner::Variable(key) => {
                let node = self.variable(key)?;
                (node.dataset.as_deref(), &mut node.attributes)
            }
        })
    }

    /// `None` for an attribute that netCDF does not show.
    fn convert(&mut self, object: &Object, stored: esker_hdf5::Attribute) -> Result<Option<Attribute>> {
        if is_reserved(&stored.name) {
            return Ok(None);
        }
        let rank = stored.space.shape.len();
        let datatype = match &stored.datatype.class {
            Class::Text(_) if rank > 0 => Some(Type::String),
            _ if is_user_class(&stored.datatype) => {
                self.survey().map(|()| self.found.types.matching(&stored.datatype))?
            }
            _ => atomic(&stored.datatype),
        };
        let Some(datatype) = datatype else { return Ok(None) };
        let flat = rank <= 1 || datatype == Type::String;
        require!(
            flat,
            Unsupported,
            EATTMETA,
            "attribute {} of {} has {rank} dimensions, and netCDF allows one",
            stored.name,
            object.path().unwrap_or_default()
        );
        let mut values = match (stored.space.null, stored.datatype.has_slots()) {
            (true, _) => Elements::default(),
            (false, true) => object.attribute_values(&stored)?,
            (false, false) => stored.data.into(),
        };
        if datatype != Type::Char {
            values = Codec::new(&stored.datatype, &datatype)?.decode(values)?;
        }
        Ok(Some(Attribute::new(&stored.name, datatype, values)))
    }

    pub fn attributes(&mut self, owner: Owner) -> Result<Arc<Vec<Attribute>>> {
        let object = match self.holder(owner)? {
            (Some(object), None) => object.clone(),
            (_, list) => return Ok(list.get_or_insert_default().list().clone()),
        };
        let (mut plain, mut others) = (Vec::with_capacity(16), Vec::new());
        object.visit_attributes(
            |name| !is_reserved(name),
            |stored| match as_stored(&stored) {
                Some(attribute) => plain.push(attribute),
                None => others.push((plain.len(), esker_hdf5::Attribute::from(stored))),
            },
        )?;
        if !others.is_empty() {
            let (mut rest, mut taken) = (std::mem::take(&mut plain).into_iter(), 0);
            for (place, stored) in others {
                plain.extend(rest.by_ref().take(place - std::mem::replace(&mut taken, place)));
                plain.extend(self.convert(&object, stored)?);
            }
            plain.extend(rest);
        }
        Ok(self.holder(owner)?.1.insert(AttributeList::new(plain)).list().clone())
    }

    pub fn attribute(&mut self, owner: Owner, name: &[u8]) -> Result<Option<Attribute>> {
        match self.holder(owner)? {
            (_, Some(list)) => Ok(list.get(name).cloned()),
            (None, None) => Ok(None),
            (Some(object), None) => {
                let object = object.clone();
                object.attribute(name)?.map_or(Ok(None), |stored| self.convert(&object, stored))
            }
        }
    }

    /// netCDF-C reads any `_FillValue`, but sets only one element of the variable's type.
    pub fn check_fill_value(&mut self, owner: Owner, attribute: &Attribute) -> Result<()> {
        if let (Owner::Variable(key), true) = (owner, attribute.name() == FILL_VALUE) {
            self.check_type(attribute.datatype())?;
            require!(attribute.len() == 1, Misuse, EINVAL, "_FillValue must be one element");
            // That it comes too late is the first fault to report.
            let own =
                self.variable(key)?.draft.is_none() || self.variable_type(key)? == *attribute.datatype();
            require!(own, WrongType, EBADTYPE, "_FillValue must have its variable's type");
        }
        Ok(())
    }

    pub fn set_attribute(&mut self, owner: Owner, attribute: Attribute) -> Result<()> {
        check_unreserved(attribute.name())?;
        self.check_type(attribute.datatype())?;
        let fits = attribute.len() <= i32::MAX as usize;
        require!(fits, Limit, EINVAL, "attribute {} has too many elements", attribute.name());
        if let (Owner::Variable(key), true) = (owner, attribute.name() == FILL_VALUE) {
            let unwritten = self.variable(key)?.draft.is_some();
            require!(unwritten, Misuse, ELATEFILL, "_FillValue must be set before the variable is written");
            self.drop_dataset(key)?;
        }
        let (object, list) = self.holder(owner)?;
        object.map_or(Ok(()), |object| store(object, &attribute))?;
        if let Some(list) = list {
            list.set(attribute);
        }
        Ok(())
    }

    pub fn delete_attribute(&mut self, owner: Owner, name: &[u8]) -> Result<()> {
        let (object, list) = self.holder(owner)?;
        object.map(|object| object.delete_attribute(name)).transpose()?;
        list.iter_mut().for_each(|list| list.delete(name));
        Ok(())
    }

    pub fn rename_attribute(&mut self, owner: Owner, old: &[u8], new: BString) -> Result<()> {
        check_unreserved(&new)?;
        let (object, list) = self.holder(owner)?;
        object.map_or(Ok(()), |object| object.rename_attribute(old, &new))?;
        list.iter_mut().for_each(|list| list.rename(old, new.clone()));
        Ok(())
    }

    pub fn kind(&mut self) -> Result<Kind> {
        if let Some(kind) = self.found.kind {
            return Ok(kind);
        }
        let classic = self.groups[ROOT].object.attribute(CLASSIC_MODEL)?.is_some();
        Ok(*self.found.kind.insert(if classic { Kind::Netcdf4Classic } else { Kind::Netcdf4 }))
    }

    pub fn special_attribute(&mut self, name: &[u8]) -> Result<Option<Attribute>> {
        let root = self.groups[ROOT].object.clone();
        let (datatype, values) = match name {
            PROVENANCE => {
                let found =
                    root.attribute(name)?.filter(|found| matches!(found.datatype.class, Class::Text(_)));
                let Some(found) = found else { return Ok(None) };
                let mut text = root.attribute_values(&found)?.bytes;
                text.truncate(text.find_byte(0).unwrap_or(text.len()));
                (Type::Char, text.into())
            }
            b"_SuperblockVersion" => (Type::Int, integers(&[self.file.superblock_version().into()])),
            b"_IsNetcdf4" => {
                let marked = self.kind()? == Kind::Netcdf4Classic || root.attribute(PROVENANCE)?.is_some();
                (Type::Int, integers(&[i32::from(marked || self.count_reserved(ROOT, 2)? >= 2)]))
            }
            _ => return Ok(None),
        };
        Ok(Some(Attribute::new(name, datatype, values)))
    }

    /// How many reserved attributes the datasets in and below a group have, counted until there are `enough`.
    fn count_reserved(&mut self, group: Key, enough: usize) -> Result<usize> {
        self.scan(group)?;
        let contents = &self.groups[group].contents;
        let variables =
            contents.variables.keys.iter().filter_map(|&key| self.variables[key].dataset.as_ref());
        let mut count = 0;
        // A scale with no variable has `CLASS` and `NAME`, and one with a variable is met among the variables.
        for dataset in
            variables.chain(contents.dimensions.keys.iter().filter_map(|&key| self.bare_scale(key)))
        {
            let stored = dataset.attributes(Order::Name)?;
            count += stored.iter().filter(|attribute| is_reserved(&attribute.name)).count();
            if count >= enough {
                return Ok(count);
            }
        }
        for child in contents.groups.keys.clone() {
            if count < enough {
                count += self.count_reserved(child, enough - count)?;
            }
        }
        Ok(count)
    }

    fn bare_scale(&self, dimension: Key) -> Option<&esker_hdf5::Dataset> {
        self.scale(dimension)
            .filter(|_| matches!(self.dimensions[dimension].scale, super::tree::Scale::Bare { .. }))
    }
}

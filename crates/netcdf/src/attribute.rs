//! Attributes.

use std::sync::Arc;

use bstr::{BStr, BString, ByteSlice};
use esker_array::Elements;
use esker_array::convert::Converter;
use esker_error::Result;
use smallvec::SmallVec;

use crate::model::{Owner, ROOT};
use crate::status::require;
use crate::{File, Type, name};

/// The attribute that holds a variable's fill value.
pub const FILL_VALUE: &str = "_FillValue";

/// An attribute as it was when it was read.
#[derive(Clone, Debug, PartialEq)]
pub struct Attribute(Arc<(SmallVec<[u8; 24]>, Type, Elements)>);

impl Attribute {
    pub(crate) fn new(name: &[u8], datatype: Type, values: Elements) -> Self {
        Self(Arc::new((SmallVec::from_slice(name), datatype, values)))
    }

    #[inline]
    pub fn name(&self) -> &BStr {
        self.0.0.as_bstr()
    }

    pub fn datatype(&self) -> &Type {
        &self.0.1
    }

    /// In native byte order.
    pub fn values(&self) -> &Elements {
        &self.0.2
    }

    /// How many elements it has.
    pub fn len(&self) -> usize {
        self.values().bytes.len() / self.datatype().size()
    }

    pub fn is_empty(&self) -> bool {
        self.values().bytes.is_empty()
    }

    /// The same numbers in another type, if that holds each of them exactly.
    pub fn exactly_as(&self, datatype: &Type) -> Option<Self> {
        let is_number = |it: &Type| it.is_integer() || matches!(it, Type::Float | Type::Double);
        if !is_number(self.datatype()) || !is_number(datatype) {
            return None;
        }
        let convert = |values, from: &Type, to: &Type| {
            Converter::new(&from.datatype(), &to.datatype()).and_then(|way| way.convert(values)).ok()
        };
        let values = convert(self.values(), self.datatype(), datatype)?;
        let exact = convert(&values, datatype, self.datatype())? == *self.values();
        exact.then(|| Self::new(self.name(), datatype.clone(), values))
    }

    /// The bytes of a `char` attribute, nulls included, or of a single string.
    pub fn text(&self) -> Option<&BStr> {
        let values = self.values();
        match self.datatype() {
            Type::Char => Some(values.bytes.as_bstr()),
            Type::String if self.len() == 1 => {
                Some(values.items(&values.bytes, 1).unwrap_or_default().as_bstr())
            }
            _ => None,
        }
    }
}

/// The attributes of a group or a variable.
#[derive(Clone)]
pub struct Attributes {
    pub(crate) file: File,
    pub(crate) owner: Owner,
}

impl Attributes {
    /// In netCDF-C's order. The list is cached, so indexing it again and again is cheap.
    pub fn list(&self) -> Result<Arc<Vec<Attribute>>> {
        self.file.named(self.file.0.attributes(self.owner))
    }

    /// At a netCDF-4 root this also finds `_NCProperties`, `_SuperblockVersion` and `_IsNetcdf4`, which no list has.
    pub fn get(&self, name: impl AsRef<[u8]>) -> Result<Option<Attribute>> {
        let name = name.as_ref();
        self.file.named(match name::find(name, |name| self.file.0.attribute(self.owner, name)) {
            Ok(None) if self.owner == Owner::Group(ROOT) => self.file.0.special_attribute(name),
            found => found,
        })
    }

    /// Adds an attribute, or replaces one in its place. A variable's `_FillValue` is one element of its type.
    pub fn set(&self, name: impl AsRef<[u8]>, datatype: &Type, values: &Elements) -> Result<()> {
        self.put(name.as_ref(), datatype.clone(), values.clone())
    }

    /// As [`Self::set`], without a copy.
    pub fn put(&self, name: &[u8], datatype: Type, values: Elements) -> Result<()> {
        let set = || {
            // Old files hold names that are no longer legal, such as Latin-1 ones.
            let name = name::legal(name)
                .or_else(|illegal| self.existing(name).map(|it| Vec::from(it).into()).map_err(|_| illegal))?;
            let (len, size) = (values.bytes.len(), datatype.size());
            require!(
                len.is_multiple_of(size),
                Misuse,
                EINVAL,
                "{len} bytes are not whole elements of {}",
                name.as_bstr()
            );
            self.file.edit(|| self.file.0.set_attribute(self.owner, Attribute::new(&name, datatype, values)))
        };
        self.file.named(set())
    }

    /// Sets an attribute that another file has, as `datatype`, which is this file's like of its type. Unlike
    /// [`Self::set`] this takes any `_FillValue`. One that is not an element of its variable fills nothing.
    pub fn adopt(&self, attribute: &Attribute, datatype: &Type) -> Result<()> {
        let adopt = |name: BString| {
            self.file.edit(|| {
                self.file.0.adopt_attribute(
                    self.owner,
                    Attribute::new(&name, datatype.clone(), attribute.values().clone()),
                )
            })
        };
        self.file.named(name::checked(attribute.name()).and_then(adopt))
    }

    /// Sets a `char` attribute.
    pub fn set_text(&self, name: impl AsRef<[u8]>, text: impl AsRef<[u8]>) -> Result<()> {
        self.put(name.as_ref(), Type::Char, text.as_ref().to_vec().into())
    }

    /// The name under which the attribute is stored.
    fn existing(&self, name: &[u8]) -> Result<BString> {
        let found = name::find(name, |name| self.file.0.attribute(self.owner, name))?;
        require!(found.is_some(), NotFound, ENOTATT, "there is no attribute {}", name.as_bstr());
        Ok(found.map(|found| found.name().to_owned()).unwrap_or_default())
    }

    pub fn delete(&self, name: impl AsRef<[u8]>) -> Result<()> {
        self.file.named(
            self.existing(name.as_ref())
                .and_then(|name| self.file.edit(|| self.file.0.delete_attribute(self.owner, &name))),
        )
    }

    /// The attribute keeps its place.
    pub fn rename(&self, old: impl AsRef<[u8]>, new: impl AsRef<[u8]>) -> Result<()> {
        let rename = || {
            let new = name::checked(new.as_ref())?;
            let taken = self.file.0.attribute(self.owner, &new)?.is_some();
            require!(!taken, Exists, ENAMEINUSE, "there is already an attribute {new}");
            self.file.edit(|| self.file.0.rename_attribute(self.owner, &self.existing(old.as_ref())?, new))
        };
        self.file.named(rename())
    }
}

/// An owner's attributes in memory, in order.
#[derive(Clone, Debug, Default)]
pub(crate) struct AttributeList {
    list: Arc<Vec<Attribute>>,
    /// Empty while the list is short enough to search.
    places: foldhash::HashMap<BString, usize>,
}

impl PartialEq for AttributeList {
    fn eq(&self, other: &Self) -> bool {
        self.list == other.list
    }
}

impl AttributeList {
    const SHORT: usize = 32;

    pub fn new(list: Vec<Attribute>) -> Self {
        let mut new = Self { list: Arc::new(list), places: Default::default() };
        new.index();
        new
    }

    fn index(&mut self) {
        self.places.clear();
        if self.list.len() > Self::SHORT {
            self.places.extend(self.list.iter().enumerate().rev().map(|(at, a)| (a.name().to_owned(), at)));
        }
    }

    fn place(&self, name: &[u8]) -> Option<usize> {
        if self.places.is_empty() {
            return self.list.iter().position(|attribute| attribute.name() == name);
        }
        self.places.get(name.as_bstr()).copied()
    }

    pub fn list(&self) -> &Arc<Vec<Attribute>> {
        &self.list
    }

    pub fn get(&self, name: &[u8]) -> Option<&Attribute> {
        self.place(name).map(|at| &self.list[at])
    }

    /// The value of `_FillValue`, if it is one element of `datatype`.
    pub fn fill_value(&self, datatype: &Type) -> Option<&Elements> {
        let fill = self.get(FILL_VALUE.as_bytes())?;
        (fill.datatype() == datatype && fill.len() == 1).then(|| fill.values())
    }

    pub fn set(&mut self, attribute: Attribute) {
        if let Some(at) = self.place(attribute.name()) {
            Arc::make_mut(&mut self.list)[at] = attribute;
        } else if self.places.is_empty() {
            let list = Arc::make_mut(&mut self.list);
            if list.is_empty() {
                list.reserve(Self::SHORT / 2);
            }
            list.push(attribute);
            self.index();
        } else {
            self.places.insert(attribute.name().to_owned(), self.list.len());
            Arc::make_mut(&mut self.list).push(attribute);
        }
    }

    pub fn delete(&mut self, name: &[u8]) {
        if let Some(at) = self.place(name) {
            Arc::make_mut(&mut self.list).remove(at);
            self.places.remove(name.as_bstr());
            self.places.values_mut().for_each(|place| *place -= usize::from(*place > at));
        }
    }

    pub fn rename(&mut self, old: &[u8], new: BString) {
        let Some(at) = self.place(old) else { return };
        if self.places.remove(old.as_bstr()).is_some() {
            self.places.insert(new.clone(), at);
        }
        let attribute = &mut Arc::make_mut(&mut self.list)[at];
        Arc::make_mut(&mut attribute.0).0 = SmallVec::from_slice(&new);
    }
}

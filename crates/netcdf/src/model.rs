//! What a format provides under the handles. Names arrive checked and normalised.

use std::sync::Arc;

use bstr::BString;
use esker_array::{Dims, Elements, Selection};
use esker_error::Result;
use esker_store::{Gate, Store};

use crate::status::refusal;
use crate::{Attribute, Endian, Kind, Padding, Storage, Type, TypeClass, UserType};

/// Names a group, a dimension or a variable among those of its sort for as long as the file is open.
pub(crate) type Key = usize;

pub(crate) const ROOT: Key = 0;

/// What attributes belong to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Owner {
    Group(Key),
    Variable(Key),
}

fn needs_netcdf4<T>(what: &str) -> Result<T> {
    Err(refusal!(Unsupported, ENOTNC4, "only netCDF-4 files have {what}"))
}

/// The methods with a body say what a classic file does.
pub(crate) trait Model: Send + Sync {
    fn name(&self) -> String;
    fn kind(&self) -> Result<Kind>;
    fn store(&self) -> Result<Arc<dyn Store>>;
    fn is_writable(&self) -> bool;
    fn is_open(&self) -> bool;
    fn set_fill(&self, fill: bool) -> Result<bool>;
    fn end_definitions(&self, padding: Option<Padding>) -> Result<()>;
    fn gate(&self) -> &Gate;
    fn check_sound(&self) -> Result<()>;
    fn commit(&self) -> Result<()>;
    fn rollback(&self) -> Result<()>;
    fn refresh(&self) -> Result<bool>;
    /// Commits first, or else rolls back.
    fn close(&self, keep: bool) -> Result<()>;
    /// But for this, which says what a netCDF-4 file does.
    fn classic(&self) -> Option<&crate::classic::Classic> {
        None
    }
    /// And this.
    fn had_log(&self) -> bool {
        false
    }
    fn hdf5(&self) -> Option<&esker_hdf5::File> {
        None
    }
    fn special_attribute(&self, _name: &[u8]) -> Result<Option<Attribute>> {
        Ok(None)
    }

    fn group_name(&self, _group: Key) -> Result<BString> {
        Ok("/".into())
    }
    fn group_id(&self, _group: Key) -> Result<i32> {
        Ok(0)
    }
    fn group_by_id(&self, id: i32) -> Result<Option<Key>> {
        Ok((id == 0).then_some(ROOT))
    }
    fn parent(&self, _group: Key) -> Option<Key> {
        None
    }
    fn groups(&self, _group: Key) -> Result<Vec<Key>> {
        Ok(Vec::new())
    }
    fn find_group(&self, _group: Key, _name: &[u8]) -> Result<Option<Key>> {
        Ok(None)
    }
    fn add_group(&self, _parent: Key, _name: BString) -> Result<Key> {
        needs_netcdf4("groups")
    }
    fn rename_group(&self, _group: Key, _name: BString) -> Result<()> {
        needs_netcdf4("groups")
    }

    fn types(&self, _group: Key) -> Result<Vec<UserType>> {
        Ok(Vec::new())
    }
    fn type_count(&self) -> Result<usize> {
        Ok(0)
    }
    /// With the group that defines it.
    fn type_by_id(&self, _id: i32) -> Result<Option<(UserType, Key)>> {
        Ok(None)
    }
    fn add_type(&self, _group: Key, _name: BString, _class: TypeClass) -> Result<UserType> {
        needs_netcdf4("user-defined types")
    }

    fn dimensions(&self, group: Key) -> Result<Vec<Key>>;
    fn find_dimension(&self, group: Key, name: &[u8]) -> Result<Option<Key>>;
    fn dimension_by_id(&self, id: i32) -> Result<Option<Key>>;
    fn add_dimension(&self, group: Key, name: BString, len: Option<u64>) -> Result<Key>;
    fn dimension_id(&self, dimension: Key) -> Result<i32>;
    fn dimension_name(&self, dimension: Key) -> Result<BString>;
    fn dimension_group(&self, _dimension: Key) -> Key {
        ROOT
    }
    fn dimension_len(&self, dimension: Key) -> Result<u64>;
    fn is_unlimited(&self, dimension: Key) -> Result<bool>;
    fn rename_dimension(&self, dimension: Key, name: BString) -> Result<()>;

    fn variables(&self, group: Key) -> Result<Vec<Key>>;
    fn variable_count(&self, group: Key) -> Result<usize>;
    fn find_variable(&self, group: Key, name: &[u8]) -> Result<Option<Key>>;
    fn variable_by_id(&self, group: Key, id: usize) -> Result<Option<Key>>;
    fn add_variable(
        &self,
        group: Key,
        name: BString,
        datatype: &Type,
        axes: &[Key],
        storage: Storage,
    ) -> Result<Key>;
    fn variable_id(&self, variable: Key) -> Result<i32>;
    fn variable_name(&self, variable: Key) -> Result<BString>;
    fn variable_group(&self, _variable: Key) -> Key {
        ROOT
    }
    fn variable_type(&self, variable: Key) -> Result<Type>;
    fn variable_dimensions(&self, variable: Key) -> Result<Vec<Key>>;
    fn extent(&self, variable: Key) -> Result<Dims>;
    fn extend(&self, variable: Key, extent: &[u64]) -> Result<()>;
    fn storage(&self, variable: Key) -> Result<Storage>;
    fn endian(&self, _variable: Key) -> Result<Endian> {
        Ok(Endian::Native)
    }
    fn set_storage(&self, variable: Key, storage: Storage) -> Result<()>;
    fn fill_value(&self, variable: Key) -> Result<Elements>;
    fn rename_variable(&self, variable: Key, name: BString) -> Result<()>;
    fn dataset(&self, _variable: Key) -> Result<Option<esker_hdf5::Dataset>> {
        Ok(None)
    }
    fn read(&self, variable: Key, selection: &Selection) -> Result<Elements>;
    fn read_into(&self, variable: Key, selection: &Selection, out: &mut [u8]) -> Result<()>;
    fn write(&self, variable: Key, selection: &Selection, values: &Elements) -> Result<()> {
        self.write_from(variable, selection, &values.bytes)
    }
    fn write_from(&self, variable: Key, selection: &Selection, values: &[u8]) -> Result<()>;

    fn attributes(&self, owner: Owner) -> Result<Arc<Vec<Attribute>>>;
    fn attribute(&self, owner: Owner, name: &[u8]) -> Result<Option<Attribute>>;
    fn set_attribute(&self, owner: Owner, attribute: Attribute) -> Result<()>;
    /// The same, but a `_FillValue` may have any type and length.
    fn adopt_attribute(&self, owner: Owner, attribute: Attribute) -> Result<()> {
        self.set_attribute(owner, attribute)
    }
    fn delete_attribute(&self, owner: Owner, name: &[u8]) -> Result<()>;
    fn rename_attribute(&self, owner: Owner, old: &[u8], new: BString) -> Result<()>;
}

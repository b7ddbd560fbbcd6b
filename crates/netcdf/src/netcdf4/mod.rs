//! netCDF-4 files, and plain HDF5 as netCDF-C sees it.

mod attributes;
mod axes;
mod datasets;
mod datatypes;
mod define;
mod ids;
mod members;
mod outline;
mod store;
mod survey;
mod tree;
mod users;
mod values;

use std::sync::Arc;

use bstr::BString;
use esker_array::{Dims, Elements, Selection};
use esker_error::{ErrorKind, Result};
use esker_store::sync::{Mutex, MutexGuard};
use esker_store::{Access, Gate, Store, Transactional};

pub use attributes::{CLASSIC_MODEL, COORDINATES, DIMENSION_ID, PROVENANCE};
pub use members::{BARE_SCALE, NON_COORDINATE};
use tree::Tree;

use crate::model::{Key, Model, Owner, ROOT};
use crate::status::{refusal, require};
use crate::{Attribute, Endian, Kind, Options, Padding, Storage, Type, TypeClass, UserType};

pub struct Netcdf4 {
    file: esker_hdf5::File,
    tree: Mutex<Tree>,
}

impl Netcdf4 {
    pub fn open(store: Arc<dyn Store>, access: Access, options: &Options) -> Result<Self> {
        let &Options { locking, durable, confine, embeds, memory, load, .. } = options;
        // netCDF-C writes the messages of HDF5 1.8.
        let libver = esker_hdf5::Release::V108.into();
        let mut options = esker_hdf5::Options {
            locking,
            durable,
            confine,
            embeds,
            libver,
            load,
            track_order: true,
            ..Default::default()
        };
        if let Some(bytes) = memory {
            (options.chunk_cache, options.working_memory) = (Some(bytes), bytes);
        }
        let file =
            esker_hdf5::File::from_store(store, access, &options).map_err(|error| match error.kind() {
                ErrorKind::WrongFormat => {
                    refusal!(WrongFormat, ENOTNC, "not a netCDF file, and {}", error.cause())
                }
                _ => error,
            })?;
        Ok(Self { tree: Mutex::new(Tree::new(file.clone())), file })
    }

    pub fn create(store: Arc<dyn Store>, kind: Kind, options: &Options) -> Result<Self> {
        let new = Self::open(store, Access::Create, options)?;
        let root = new.file.root();
        if kind == Kind::Netcdf4Classic {
            attributes::set_scalar(&root, CLASSIC_MODEL, 1)?;
        }
        let provenance = concat!("version=2,esker=", env!("CARGO_PKG_VERSION")).as_bytes().to_vec();
        attributes::store(&root, &Attribute::new(PROVENANCE, Type::Char, provenance.into()))?;
        new.file.commit()?;
        Ok(new)
    }

    fn tree(&self) -> Result<MutexGuard<'_, Tree>> {
        let tree = self.tree.lock();
        require!(self.file.is_open(), Closed, EBADID, "the file is closed");
        Ok(tree)
    }

    fn editing(&self) -> Result<MutexGuard<'_, Tree>> {
        let tree = self.tree()?;
        require!(self.file.is_writable(), ReadOnly, EPERM, "the file is open only for reading");
        Ok(tree)
    }

    fn surveyed(&self) -> Result<MutexGuard<'_, Tree>> {
        let mut tree = self.tree()?;
        tree.survey().map(|()| tree)
    }
}

impl Drop for Netcdf4 {
    fn drop(&mut self) {
        // A reader's datasets may outlive it. Nobody is left to hear of a writer's error.
        if self.file.is_writable() {
            let _ = self.close(self.gate().may_commit_on_drop());
        }
    }
}

/// Defines calls that take the tree through `$lock`, and are then its own method of that name.
macro_rules! through {
    ($lock:ident $(fn $name:ident($($argument:ident: $type:ty),*) -> $result:ty;)*) => {$(
        fn $name(&self, $($argument: $type),*) -> $result {
            self.$lock()?.$name($($argument),*)
        }
    )*};
}

impl Model for Netcdf4 {
    through! { tree
        fn kind() -> Result<Kind>;
        fn special_attribute(name: &[u8]) -> Result<Option<Attribute>>;
        fn find_group(group: Key, name: &[u8]) -> Result<Option<Key>>;
        fn find_dimension(group: Key, name: &[u8]) -> Result<Option<Key>>;
        fn dimension_len(dimension: Key) -> Result<u64>;
        fn find_variable(group: Key, name: &[u8]) -> Result<Option<Key>>;
        fn variable_type(variable: Key) -> Result<Type>;
        fn extent(variable: Key) -> Result<Dims>;
        fn storage(variable: Key) -> Result<Storage>;
        fn endian(variable: Key) -> Result<Endian>;
        fn fill_value(variable: Key) -> Result<Elements>;
        fn attributes(owner: Owner) -> Result<Arc<Vec<Attribute>>>;
        fn attribute(owner: Owner, name: &[u8]) -> Result<Option<Attribute>>;
    }

    through! { editing
        fn add_group(parent: Key, name: BString) -> Result<Key>;
        fn rename_group(group: Key, name: BString) -> Result<()>;
        fn add_type(group: Key, name: BString, class: TypeClass) -> Result<UserType>;
        fn add_dimension(group: Key, name: BString, len: Option<u64>) -> Result<Key>;
        fn rename_dimension(dimension: Key, name: BString) -> Result<()>;
        fn add_variable(group: Key, name: BString, of: &Type, axes: &[Key], storage: Storage) -> Result<Key>;
        fn set_storage(variable: Key, storage: Storage) -> Result<()>;
        fn rename_variable(variable: Key, name: BString) -> Result<()>;
        fn delete_attribute(owner: Owner, name: &[u8]) -> Result<()>;
        fn rename_attribute(owner: Owner, old: &[u8], new: BString) -> Result<()>;
    }

    fn name(&self) -> String {
        self.file.name().to_owned()
    }

    fn store(&self) -> Result<Arc<dyn Store>> {
        self.file.store()
    }

    fn is_writable(&self) -> bool {
        self.file.is_writable()
    }

    fn is_open(&self) -> bool {
        self.file.is_open()
    }

    fn set_fill(&self, fill: bool) -> Result<bool> {
        Ok(!std::mem::replace(&mut self.editing()?.no_fill, !fill))
    }

    fn end_definitions(&self, _: Option<Padding>) -> Result<()> {
        self.editing()?.store_definitions()
    }

    fn gate(&self) -> &Gate {
        self.file.gate()
    }

    fn check_sound(&self) -> Result<()> {
        self.tree().and_then(|_| self.file.check_sound())
    }

    fn commit(&self) -> Result<()> {
        let mut tree = self.tree()?;
        if self.file.is_writable() {
            tree.store_definitions()?;
            tree.list_users().map_err(|error| tree.abandon(error))?;
            self.file.commit().inspect_err(|_| tree.forget())?;
            tree.transaction += 1;
        }
        Ok(())
    }

    fn rollback(&self) -> Result<()> {
        let mut tree = self.tree()?;
        if self.file.is_writable() {
            tree.forget();
            self.file.rollback()?;
        }
        Ok(())
    }

    fn refresh(&self) -> Result<bool> {
        let mut tree = self.tree()?;
        let changed = self.file.refresh()?;
        if changed {
            tree.forget();
        }
        Ok(changed)
    }

    fn close(&self, keep: bool) -> Result<()> {
        let Ok(mut tree) = self.tree() else { return Ok(()) };
        if !keep {
            return self.file.discard();
        }
        let mut stored = Ok(());
        if self.file.is_writable() {
            // Half a definition must not be committed, and the first error is the one to report.
            stored =
                tree.store_definitions().and_then(|()| tree.list_users()).and_then(|()| tree.trim_lists());
            stored = stored.inspect_err(|_| drop(self.file.rollback()));
        }
        stored.and(self.file.close())
    }

    fn hdf5(&self) -> Option<&esker_hdf5::File> {
        Some(&self.file)
    }

    fn group_name(&self, group: Key) -> Result<BString> {
        Ok(self.tree()?.group(group)?.name.clone())
    }

    fn group_id(&self, group: Key) -> Result<i32> {
        if group == ROOT { Ok(0) } else { self.tree()?.group_id(group) }
    }

    fn group_by_id(&self, id: i32) -> Result<Option<Key>> {
        if id == 0 {
            Ok(Some(ROOT))
        } else {
            Ok(self.surveyed()?.found.groups_by_id.get(id as usize).copied())
        }
    }

    fn parent(&self, group: Key) -> Option<Key> {
        self.tree.lock().groups[group].parent
    }

    fn groups(&self, group: Key) -> Result<Vec<Key>> {
        let mut tree = self.tree()?;
        tree.scan(group).map(|()| tree.contents(group).groups.keys.clone())
    }

    fn types(&self, group: Key) -> Result<Vec<UserType>> {
        let mut tree = self.tree()?;
        tree.variables_in(group)?;
        if tree.contents(group).members.values().any(|member| matches!(member, tree::Member::Type(_))) {
            tree.survey()?;
        }
        Ok(tree.contents(group).types.clone())
    }

    fn type_count(&self) -> Result<usize> {
        Ok(self.surveyed()?.found.types.count())
    }

    fn type_by_id(&self, id: i32) -> Result<Option<(UserType, Key)>> {
        Ok(self.surveyed()?.found.types.by_id(id))
    }

    fn dimensions(&self, group: Key) -> Result<Vec<Key>> {
        self.tree()?.dimensions_in(group)
    }

    fn dimension_by_id(&self, id: i32) -> Result<Option<Key>> {
        let mut tree = self.tree()?;
        if !tree.found.dimensions_by_id.contains_key(&id) {
            tree.survey()?;
        }
        Ok(tree.found.dimensions_by_id.get(&id).copied())
    }

    fn dimension_id(&self, dimension: Key) -> Result<i32> {
        let mut tree = self.tree()?;
        if tree.dimension(dimension)?.id.is_none() {
            tree.survey()?;
        }
        tree.dimensions[dimension].id.ok_or_else(|| refusal!(Damaged, EDIMMETA, "the dimension has no id"))
    }

    fn dimension_name(&self, dimension: Key) -> Result<BString> {
        Ok(self.tree()?.dimension(dimension)?.name.clone())
    }

    fn dimension_group(&self, dimension: Key) -> Key {
        self.tree.lock().dimensions[dimension].group
    }

    fn is_unlimited(&self, dimension: Key) -> Result<bool> {
        Ok(self.tree()?.dimension(dimension)?.unlimited)
    }

    fn variables(&self, group: Key) -> Result<Vec<Key>> {
        Ok(self.tree()?.variables_in(group)?.to_vec())
    }

    fn variable_count(&self, group: Key) -> Result<usize> {
        Ok(self.tree()?.variables_in(group)?.len())
    }

    fn variable_by_id(&self, group: Key, id: usize) -> Result<Option<Key>> {
        Ok(self.tree()?.variables_in(group)?.get(id).copied())
    }

    fn variable_id(&self, variable: Key) -> Result<i32> {
        Ok(self.tree()?.variable_id(variable)? as i32)
    }

    fn variable_name(&self, variable: Key) -> Result<BString> {
        Ok(self.tree()?.variable(variable)?.name.clone())
    }

    fn variable_group(&self, variable: Key) -> Key {
        self.tree.lock().variables[variable].group
    }

    fn variable_dimensions(&self, variable: Key) -> Result<Vec<Key>> {
        Ok(self.tree()?.axes(variable)?.to_vec())
    }

    fn extend(&self, variable: Key, extent: &[u64]) -> Result<()> {
        self.editing()?.grow(variable, &Selection::all(extent))
    }

    fn dataset(&self, variable: Key) -> Result<Option<esker_hdf5::Dataset>> {
        self.tree()?.dataset_to_write(variable).map(Some)
    }

    fn read(&self, variable: Key, selection: &Selection) -> Result<Elements> {
        self.read_elements(variable, selection)
    }

    fn read_into(&self, variable: Key, selection: &Selection, out: &mut [u8]) -> Result<()> {
        self.read_bytes(variable, selection, out)
    }

    fn write(&self, variable: Key, selection: &Selection, values: &Elements) -> Result<()> {
        self.write_values(variable, selection, &values.bytes, Some(values))
    }

    fn write_from(&self, variable: Key, selection: &Selection, values: &[u8]) -> Result<()> {
        self.write_values(variable, selection, values, None)
    }

    fn set_attribute(&self, owner: Owner, attribute: Attribute) -> Result<()> {
        let mut tree = self.editing()?;
        tree.check_fill_value(owner, &attribute).and_then(|()| tree.set_attribute(owner, attribute))
    }

    fn adopt_attribute(&self, owner: Owner, attribute: Attribute) -> Result<()> {
        self.editing()?.set_attribute(owner, attribute)
    }
}

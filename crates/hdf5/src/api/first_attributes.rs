//! Making an object with its attributes already in its header, which is several times quicker than adding them.

use esker_array::{Datatype, Elements};
use esker_error::{Result, ensure};

use crate::api::attribute::check_name;
use crate::format::attribute::AttributeMessage;
use crate::format::header::{Header, Message, kind};
use crate::format::{Release, datatype};
use crate::object::catalog::{Catalog, MOST_IN_NEW_HEADER};
use crate::transaction::{Engine, GROUP_SPARE, group_header};
use crate::{Dataset, DatasetSpec, Dataspace, File, Group, Object};

/// The most bytes of one attribute that suit a header.
const MOST_BYTES: usize = 4096;

/// An attribute that refers to nothing else in its file, so that any number of objects can be given it.
#[derive(Clone)]
pub struct FirstAttribute(Message);

impl FirstAttribute {
    pub const MOST: usize = MOST_IN_NEW_HEADER;

    /// The header does not record a higher limit on compact attributes, since pyfive refuses one that does. The
    /// stock library moves attributes to a heap only as their count passes the limit, and leaves these alone.
    pub(crate) fn put_all(attributes: Vec<Self>, engine: &Engine, header: &mut Header) {
        header.messages.extend(attributes.into_iter().map(|attribute| attribute.0));
        Catalog::upgrade(&engine.pager, header);
    }
}

impl Object {
    /// Gives an object that has no attributes yet some whose names differ, in this order. They lie in a block of
    /// their own, so a dataset that grows has no more of its header patched than one without them.
    pub fn set_first_attributes(&self, attributes: Vec<FirstAttribute>) -> Result<()> {
        self.edit(|engine| {
            let mut node = engine.change(&self.slot)?;
            ensure!(attributes.len() <= FirstAttribute::MOST, Limit, "too many attributes for a header");
            engine.hold(attributes.len() / 4);
            let messages = attributes.into_iter().map(|attribute| attribute.0);
            Catalog::fill_header(&engine.pager, &mut node, messages)
        })
    }
}

/// What attributes of one type and shape have in common, encoded.
pub struct AttributeForm {
    datatype: Vec<u8>,
    dataspace: Vec<u8>,
    len: u64,
    low: Release,
}

impl AttributeForm {
    /// `None` if the attribute must be added with [`Object::set_attribute`].
    pub fn with(&self, name: &[u8], values: &Elements) -> Result<Option<FirstAttribute>> {
        check_name(name)?;
        if values.bytes.len() as u64 != self.len || name.len() + values.bytes.len() > MOST_BYTES {
            return Ok(None);
        }
        let message = AttributeMessage {
            name,
            datatype: &self.datatype,
            datatype_is_shared: false,
            dataspace: &self.dataspace,
            dataspace_is_shared: false,
            data: &values.bytes,
        };
        Ok(Some(FirstAttribute(Message::owning(kind::ATTRIBUTE, message.encode(self.low)?))))
    }
}

impl File {
    /// `None` if such attributes must be added with [`Object::set_attribute`].
    pub fn attribute_form(&self, datatype: &Datatype, space: &Dataspace) -> Result<Option<AttributeForm>> {
        let (sizes, libver) = (self.sizes(), self.libver());
        space.check(sizes)?;
        if datatype.has_slots() || datatype::for_file(datatype, sizes) != *datatype {
            return Ok(None);
        }
        Ok(Some(AttributeForm {
            datatype: datatype::encode(datatype, libver)?,
            dataspace: space.encode(sizes, libver.low),
            len: space.element_count().saturating_mul(datatype.size as u64),
            low: libver.low,
        }))
    }

    /// `None` if the attribute must be added with [`Object::set_attribute`].
    pub fn first_attribute(
        &self,
        name: &[u8],
        datatype: &Datatype,
        space: &Dataspace,
        values: &Elements,
    ) -> Result<Option<FirstAttribute>> {
        self.attribute_form(datatype, space)?.map_or(Ok(None), |form| form.with(name, values))
    }

    /// As [`File::create_group`], with attributes whose names differ.
    pub fn create_group_having(&self, attributes: Vec<FirstAttribute>) -> Result<Group> {
        self.edit(|engine| {
            let mut header = group_header(engine.pager.sizes, false, false);
            FirstAttribute::put_all(attributes, engine, &mut header);
            Ok(Group(Object { file: self.clone(), slot: engine.create_object(header, GROUP_SPARE)? }))
        })
    }

    /// As [`File::create_dataset`], with attributes whose names differ. Their order is not tracked.
    pub fn create_dataset_having(
        &self,
        spec: &DatasetSpec,
        attributes: Vec<FirstAttribute>,
    ) -> Result<Dataset> {
        let dataset = self.create_foreign_dataset(spec, attributes)?;
        if let crate::Layout::External(files) = &spec.layout {
            self.view(|engine| {
                files.iter().for_each(|file| engine.search_path.define(&file.name));
                Ok(())
            })?;
        }
        Ok(dataset)
    }

    /// For a definition that came from a file: its external storage is not of this process's choosing.
    pub(crate) fn create_foreign_dataset(
        &self,
        spec: &DatasetSpec,
        attributes: Vec<FirstAttribute>,
    ) -> Result<Dataset> {
        assert!(attributes.is_empty() || !spec.track_order, "first attributes have no creation order");
        let stored_type = spec.datatype.stored_in(self)?;
        let slot = self.edit(|engine| super::new_dataset::create(engine, spec, &stored_type, attributes))?;
        Ok(Dataset::new(Object { file: self.clone(), slot }))
    }
}

//! The objects of an HDF5 file, or of one version in it.

use std::collections::BTreeMap;
use std::rc::Rc;

use bstr::BString;
use esker_error::Result;
use esker_hdf5::{Dataspace, File, Group, Kind, Link, Order, Target};
use esker_versions::History;

use super::element::type_name;
use super::object::{Array, Attribute, Form, Object, Stored};
use super::paths::Paths;

#[derive(Clone)]
pub struct Tree {
    pub paths: Rc<Paths>,
    pub is_version: bool,
}

pub fn root(file: &File) -> Result<Object> {
    Tree { paths: Paths::new(file), is_version: false }.object(&file.root())
}

pub fn version(history: &History, name: &[u8]) -> Result<Object> {
    let group = history.group(name).map_err(|error| error.in_file(history.file().name()))?;
    let mut top = Tree { paths: Paths::new(history.file()), is_version: true }.object(&group)?;
    top.attributes.retain(|name, _| !matches!(&name[..], b"committed" | b"prev_version" | b"timestamp"));
    Ok(top)
}

impl Tree {
    fn form(&self, datatype: &esker_array::Datatype, space: Dataspace) -> Form {
        let shape = (!space.null).then_some(space.shape);
        Form { datatype: datatype.clone(), shape, paths: Some(self.paths.clone()) }
    }

    pub fn attributes(
        &self,
        object: &esker_hdf5::Object,
        wanted: impl Fn(&BString) -> bool,
    ) -> Result<BTreeMap<BString, Attribute>> {
        let read = |attribute: esker_hdf5::Attribute| {
            let values = object.attribute_values(&attribute)?;
            Ok((attribute.name, Attribute { form: self.form(&attribute.datatype, attribute.space), values }))
        };
        object.attributes(Order::Name)?.into_iter().filter(|it| wanted(&it.name)).map(read).collect()
    }

    pub fn add_link(&self, to: &mut Object, group: &Group, link: Link) {
        let (tree, group) = (self.clone(), group.clone());
        to.add(link.name.clone(), move || match &link.target {
            Target::Hard(_) => tree.object(&group.follow(&link)?),
            Target::Soft(path) => Ok(Object::new("soft link").with("target", format!("{path:?}"))),
            Target::External { file, path } => {
                Ok(Object::new("external link").with("target", format!("{path:?} in {file:?}")))
            }
            Target::UserDefined { class, data } => {
                Ok(Object::new("user link").with("class", class).with("target", format!("{data:?}")))
            }
        });
    }

    fn object(&self, source: &esker_hdf5::Object) -> Result<Object> {
        let mut object = match source.kind()? {
            Kind::Group => {
                let (mut object, group) = (Object::new("group"), source.clone().into_group()?);
                group
                    .links(Order::Name)?
                    .into_iter()
                    .for_each(|link| self.add_link(&mut object, &group, link));
                object
            }
            Kind::Datatype => Object::new("datatype").with("type", type_name(&*source.named_datatype()?)),
            Kind::Dataset => {
                let dataset = source.clone().into_dataset()?;
                let form = self.form(&*dataset.datatype()?, dataset.space()?);
                let stored = if self.is_version { Stored::Versioned } else { Stored::In }(dataset.clone());
                let array = Array { form, stored, read: Box::new(move |part| dataset.read(part)) };
                Object { array: Some(array), ..Object::new("dataset") }
            }
        };
        object.address = Some(source.address());
        object.attributes = self.attributes(source, |_| true)?;
        Ok(object)
    }
}

//! The objects of a netCDF file of any kind. Whatever netCDF cannot name in a netCDF-4 file is taken as HDF5.

use bstr::ByteSlice;
use esker_array::datatype::Padding;
use esker_array::{Datatype, Dims};
use esker_error::{ErrorKind, Result};
use esker_hdf5::Order;
use esker_netcdf::container::{Shown, hidden_attributes, shown};
use esker_netcdf::{Attributes, File, Group, Type, Variable};

use super::element::type_name;
use super::hdf5::Tree;
use super::object::{Array, Attribute, Form, Object, Stored};
use super::paths::Paths;

pub fn root(file: &File) -> Result<Object> {
    let tree = file.hdf5().map(|container| Tree { paths: Paths::new(container), is_version: false });
    group(&file.root(), tree.as_ref())
}

fn add_attributes(
    to: &mut Object,
    all: &Attributes,
    stored: Option<(&Tree, &esker_hdf5::Object)>,
) -> Result<()> {
    // netCDF shows no attributes of an object that has one with several axes.
    let listed = match all.list() {
        Err(error) if stored.is_some() && error.kind() == ErrorKind::Unsupported => None,
        listed => Some(listed?),
    };
    for attribute in listed.iter().flat_map(|list| list.iter()) {
        let (mut values, mut datatype) = (attribute.values().clone(), attribute.datatype().datatype());
        let mut shape = Dims::from_slice(&[attribute.len() as u64]);
        if *attribute.datatype() == Type::Char {
            values.bytes.push(0);
            (datatype, shape[0]) = (Datatype::text(values.bytes.len(), Padding::Nulls, true), 1);
        }
        let form = Form { datatype, shape: Some(shape), paths: None };
        to.attributes.insert(attribute.name().into(), Attribute { form, values });
    }
    if let Some((tree, object)) = stored {
        let hidden = hidden_attributes(listed.and(Some(all)), object)?;
        to.attributes.append(&mut tree.attributes(object, |name| hidden.binary_search(name).is_ok())?);
    }
    Ok(())
}

fn group(source: &Group, tree: Option<&Tree>) -> Result<Object> {
    let mut object = Object::new("group");
    for dimension in source.dimensions()? {
        let unlimited = if dimension.is_unlimited()? { " (unlimited)" } else { "" };
        object = object
            .with(format!("dimension {}", dimension.name()?), format!("{}{unlimited}", dimension.len()?));
    }
    for inner in source.groups()? {
        let tree = tree.cloned();
        object.add(inner.name()?, move || group(&inner, tree.as_ref()));
    }
    for inner in source.variables()? {
        let tree = tree.cloned();
        object.add(inner.name()?, move || variable(inner, tree.as_ref()));
    }
    // A type that has no link in one file may have one in its copy. A link takes its place below.
    for user in source.types()? {
        let described = type_name(user.datatype());
        object.add(user.name().into(), move || Ok(Object::new("datatype").with("type", described)));
    }
    let stored = tree.map(|tree| tree.paths.file.root().get(&source.path()?)?.into_group()).transpose()?;
    if let Some((tree, stored)) = tree.zip(stored.as_ref()) {
        for link in stored.links(Order::Name)? {
            if matches!(shown(source, stored, &link)?, Shown::Type | Shown::Not) {
                tree.add_link(&mut object, stored, link);
            }
        }
    }
    add_attributes(&mut object, &source.attributes(), tree.zip(stored.as_deref()))?;
    Ok(object)
}

fn variable(source: Variable, tree: Option<&Tree>) -> Result<Object> {
    let axes = source.dimensions()?.iter().map(|axis| axis.name()).collect::<Result<Vec<_>>>()?;
    let mut object =
        Object::new("variable").with("dimensions", format!("({})", bstr::join(", ", axes).as_bstr()));
    let (shape, dataset) = (source.shape()?, source.dataset()?);
    add_attributes(&mut object, &source.attributes(), tree.zip(dataset.as_deref()))?;
    let stored = match dataset {
        Some(dataset) if dataset.shape()? == shape => Stored::In(dataset),
        _ => Stored::Unknown,
    };
    let datatype = source.datatype()?;
    // Any byte may be data.
    if datatype.is_number() && datatype.size() > 1 {
        object.default_fill = datatype.default_fill().bytes;
    }
    let form = Form { datatype: datatype.datatype(), shape: Some(shape), paths: None };
    object.array = Some(Array { form, stored, read: Box::new(move |part| source.read(part)) });
    Ok(object)
}

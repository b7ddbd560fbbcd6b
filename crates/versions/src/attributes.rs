//! The few kinds of attribute that the layout uses, as h5py stores them.

use bstr::BString;
use esker_array::convert::Converter;
use esker_array::{Class, Datatype, Elements};
use esker_error::{Result, error};
use esker_hdf5::{Attribute, Dataset, Dataspace, Object, Order, TypeSpec};

fn converted(object: &Object, name: &str, to: &Datatype) -> Result<Option<Elements>> {
    let Some(attribute) = object.attribute(name.as_bytes())? else { return Ok(None) };
    Converter::new(&attribute.datatype, to)?.convert(&object.attribute_values(&attribute)?).map(Some)
}

pub fn text(object: &Object, name: &str) -> Result<Option<BString>> {
    let values = converted(object, name, &Datatype::string(true))?.filter(|values| !values.bytes.is_empty());
    Ok(values.map(|values| values.items(&values.bytes, 1).unwrap_or_default().into()))
}

pub fn required_text(object: &Object, name: &str) -> Result<BString> {
    let missing = || error!(Damaged, "{} has no attribute {name}", object.path().unwrap_or_default());
    text(object, name)?.ok_or_else(|| missing().in_file(object.file().name()))
}

pub fn number(object: &Object, name: &str) -> Result<Option<u64>> {
    Ok(converted(object, name, &Datatype::U64)?
        .and_then(|values| values.bytes.first_chunk().copied())
        .map(u64::from_ne_bytes))
}

pub fn set_text(object: &Object, name: &str, text: &[u8]) -> Result<()> {
    object.set_attribute(
        name.as_bytes(),
        &Datatype::string(true).into(),
        &Dataspace::scalar(),
        &Elements::from_strings([text]),
    )
}

pub fn set_numbers(object: &Object, name: &str, space: &Dataspace, numbers: &[u64]) -> Result<()> {
    let bytes: Vec<u8> = numbers.iter().flat_map(|number| number.to_ne_bytes()).collect();
    object.set_attribute(name.as_bytes(), &Datatype::I64.into(), space, &bytes.into())
}

pub fn set_flag(object: &Object, name: &str, flag: bool) -> Result<()> {
    let members = vec![("FALSE".into(), vec![0]), ("TRUE".into(), vec![1])];
    let boolean = Datatype { size: 1, class: Class::Enum { base: Box::new(Datatype::I8), members } };
    object.set_attribute(name.as_bytes(), &boolean.into(), &Dataspace::scalar(), &vec![flag.into()].into())
}

pub fn set_chunks(object: &Object, chunk: &[u64]) -> Result<()> {
    set_numbers(object, "chunks", &Dataspace::fixed(&[chunk.len() as u64]), chunk)
}

/// Says where a version's dataset has its chunks.
pub fn set_storage(object: &Object, raw_data: &[u8], chunk: &[u64]) -> Result<()> {
    set_text(object, "raw_data", raw_data)?;
    set_chunks(object, chunk)
}

pub fn copy(from: &Object, to: &Object) -> Result<()> {
    from.attributes(Order::Creation)?.iter().try_for_each(|attribute| {
        let datatype = TypeSpec::Inline((*attribute.datatype).clone());
        to.set_attribute(&attribute.name, &datatype, &attribute.space, &from.attribute_values(attribute)?)
    })
}

pub fn are_equal(a: &Object, b: &Object) -> Result<bool> {
    let all = |object: &Object| {
        let whole = |it: Attribute| Ok((object.attribute_values(&it)?, it.name, it.datatype, it.space));
        object.attributes(Order::Name)?.into_iter().map(whole).collect::<Result<Vec<_>>>()
    };
    Ok(all(a)? == all(b)?)
}

/// The stack that holds the chunks of a version's dataset.
pub fn raw_data_of(dataset: &Dataset) -> Result<Dataset> {
    dataset.file().root().get(&required_text(dataset, "raw_data")?)?.into_dataset()
}

//! The objects of a BP5 dataset: its steps, and in each its variables and the attributes as they then stand.

use std::path::Path;
use std::rc::Rc;

use esker_array::{Dims, Elements, Selection, byte_len, zeroed};
use esker_bp5::{Block, Kind, Reader, Type, Value, Variable};
use esker_error::Result;

use super::object::{Array, Attribute, Form, Object, Stored};

pub fn root(path: &Path) -> Result<Object> {
    let reader = Rc::new(Reader::open(path)?);
    reader.damage().cloned().map_or(Ok(()), Err)?;
    let mut root = Object { has_steps: true, ..Object::new("group") };
    for number in 0..reader.step_count() {
        let reader = reader.clone();
        root.members
            .insert((number, format!("step {number}").into()), Box::new(move || step(&reader, number)));
    }
    Ok(root)
}

/// `values` end to end.
fn joined<'a>(element: Type, values: impl Iterator<Item = &'a Value>) -> Attribute {
    let (values, datatype) = match element {
        Type::String => (Elements::from_strings(values.flat_map(Value::texts)), element.datatype()),
        _ => (values.flat_map(Value::bytes).copied().collect::<Vec<u8>>().into(), element.datatype()),
    };
    let shape = Dims::from_slice(&[(values.bytes.len() / datatype.size) as u64]);
    Attribute { form: Form { datatype, shape: Some(shape), paths: None }, values }
}

fn step(reader: &Rc<Reader>, number: u64) -> Result<Object> {
    let (mut object, step) = (Object::new("step"), reader.step(number)?);
    for (name, value) in reader.attributes(number)?.iter() {
        object.attributes.insert(name.clone(), joined(value.element(), [value].into_iter()));
    }
    for (name, found) in step.variables {
        let reader = reader.clone();
        object.add(name, move || Ok(variable(&reader, &Rc::new(found))));
    }
    step.unsupported.into_iter().for_each(|(name, why)| object.add(name, || Err(why)));
    Ok(object)
}

fn variable(reader: &Rc<Reader>, variable: &Rc<Variable>) -> Object {
    let mut object = Object::new(variable.kind.name());
    match variable.kind {
        Kind::GlobalArray | Kind::JoinedArray => object.array = Some(array(reader, variable, None)),
        Kind::LocalArray => {
            for number in 0..variable.blocks.len() {
                let block =
                    Object { array: Some(array(reader, variable, Some(number))), ..Object::new("block") };
                object
                    .members
                    .insert((number as u64, format!("block {number}").into()), Box::new(|| Ok(block)));
            }
        }
        Kind::GlobalValue | Kind::LocalValue => {
            // Every writer may repeat a global value.
            let count = if variable.kind == Kind::GlobalValue { 1 } else { usize::MAX };
            let values = variable.blocks.iter().take(count).filter_map(Block::value);
            object.value = Some(joined(variable.element, values));
        }
    }
    object
}

fn array(reader: &Rc<Reader>, variable: &Rc<Variable>, block: Option<usize>) -> Array {
    let shape = block.map_or(&variable.shape, |number| &variable.blocks[number].count).clone();
    let form = Form { datatype: variable.element.datatype(), shape: Some(shape), paths: None };
    let (reader, variable) = (reader.clone(), variable.clone());
    let read = move |part: &Selection| {
        let mut bytes = zeroed(byte_len(&part.shape(), variable.element.size())?)?;
        match block {
            Some(number) => reader.read_block(&variable, number, part, &mut bytes)?,
            None => reader.read(&variable, part, &mut bytes)?,
        }
        Ok(bytes.into())
    };
    Array { form, read: Box::new(read), stored: Stored::Unknown }
}

//! Dimension scales ("HDF5 Dimension Scale Specification and Design Notes").
//!
//! A dataset lists the scales of each axis in `DIMENSION_LIST`, and a scale lists its users in `REFERENCE_LIST`.
//! [`attach`] and [`detach`] keep the two in step. A writer that attaches many datasets at once sets each side whole.

use bstr::BString;
use esker_array::convert::Converter;
use esker_array::datatype::{Member, Padding};
use esker_array::{Class, Datatype, Elements};
use esker_error::{Result, ensure, error, fail};

use crate::format::until_nul;
pub use crate::object::{DIMENSION_LIST, REFERENCE_LIST};
use crate::{Dataset, Dataspace, Object};

pub const CLASS: &[u8] = b"CLASS";
pub const NAME: &[u8] = b"NAME";
const DIMENSION_LABELS: &[u8] = b"DIMENSION_LABELS";
const SCALE_CLASS: &[u8] = b"DIMENSION_SCALE\0";
/// A list of so many users takes about a page, and is simply written again.
const FEW_USERS: usize = 256;

/// One axis of one dataset, to which a scale is attached.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct User {
    pub address: u64,
    pub axis: u32,
}

/// The strings in an attribute, of fixed or variable length. An attribute of another type has none.
fn strings(object: &Object, name: &[u8]) -> Result<Vec<Option<BString>>> {
    let Some(attribute) = object.attribute(name)? else { return Ok(Vec::new()) };
    let values = object.attribute_values(&attribute)?;
    let elements = values.bytes.chunks_exact(attribute.datatype.size);
    Ok(match attribute.datatype.class {
        Class::Text(_) => elements.map(|text| Some(until_nul(text).into())).collect(),
        Class::String(_) => elements.map(|slot| values.items(slot, 1).map(BString::from)).collect(),
        _ => Vec::new(),
    })
}

fn set_text(object: &Object, name: &[u8], terminated: &[u8]) -> Result<()> {
    let datatype = Datatype::text(terminated.len(), Padding::NullTerminated, false);
    object.modify_attribute(name, &datatype.into(), &Dataspace::scalar(), &terminated.to_vec().into())
}

/// The address that an object reference of either encoding holds.
fn address(object: &Object, datatype: &Datatype, element: &[u8]) -> Result<Option<u64>> {
    let Class::Reference(kind) = datatype.class else {
        fail!(Damaged, "a list of dimension scales holds {datatype}, not references");
    };
    Ok(object.file().decode_reference(kind, &element[..datatype.size])?.map(|reference| reference.address))
}

fn check_axis(dataset: &Dataset, axis: usize) -> Result<usize> {
    let rank = dataset.shape()?.len();
    ensure!(axis < rank, OutOfBounds, "the dataset has no axis {axis}");
    Ok(rank)
}

pub fn is_scale(object: &Object) -> Result<bool> {
    Ok(object.attribute(CLASS)?.is_some_and(|class| {
        matches!(class.datatype.class, Class::Text(text) if text.padding == Padding::NullTerminated)
            && class.datatype.size == SCALE_CLASS.len()
            && class.data.starts_with(SCALE_CLASS)
    }))
}

/// Makes a dataset a scale, or renames one.
pub fn make_scale(dataset: &Dataset, name: Option<&[u8]>) -> Result<()> {
    ensure!(dataset.attribute(DIMENSION_LIST)?.is_none(), Misuse, "a dataset that has scales cannot be one");
    set_text(dataset, CLASS, SCALE_CLASS)?;
    name.map_or(Ok(()), |name| set_text(dataset, NAME, &[name, b"\0"].concat()))
}

/// Makes a scale a plain dataset. Its users still list it.
pub fn unmake_scale(dataset: &Dataset) -> Result<()> {
    [CLASS, NAME, REFERENCE_LIST].into_iter().try_for_each(|name| dataset.delete_attribute(name).map(drop))
}

pub fn name(scale: &Object) -> Result<Option<BString>> {
    Ok(strings(scale, NAME)?.into_iter().next().flatten())
}

/// The addresses of each axis's scales. There are no lists at all if the dataset has no scales.
pub fn attached(dataset: &Object) -> Result<Vec<Vec<u64>>> {
    let Some(attribute) = dataset.attribute(DIMENSION_LIST)? else { return Ok(Vec::new()) };
    let Class::Sequence(item) = &attribute.datatype.class else { return Ok(Vec::new()) };
    let values = dataset.attribute_values(&attribute)?;
    let list = |slot| {
        let items = values.items(slot, item.size).unwrap_or_default().chunks_exact(item.size);
        items.filter_map(|element| address(dataset, item, element).transpose()).collect()
    };
    values.bytes.chunks_exact(attribute.datatype.size).map(list).collect()
}

/// Sets what [`attached`] returns, and not the scales' side.
pub fn set_attached(dataset: &Object, lists: &[Vec<u64>]) -> Result<()> {
    if lists.iter().all(Vec::is_empty) {
        return dataset.delete_attribute(DIMENSION_LIST).map(drop);
    }
    let mut values = Elements::default();
    for list in lists {
        values.push_slot(
            list.len(),
            &list.iter().flat_map(|address| address.to_le_bytes()).collect::<Vec<_>>(),
        );
    }
    let datatype = Datatype::sequence(Datatype::OBJECT_REFERENCE);
    dataset.modify_attribute(
        DIMENSION_LIST,
        &datatype.into(),
        &Dataspace::fixed(&[lists.len() as u64]),
        &values,
    )
}

/// The axes that a scale is attached to.
pub fn users(scale: &Object) -> Result<Vec<User>> {
    let Some(attribute) = scale.attribute(REFERENCE_LIST)? else { return Ok(Vec::new()) };
    let damaged = || error!(Damaged, "a scale's REFERENCE_LIST is not a list of datasets and axes");
    let Class::Compound(members) = &attribute.datatype.class else { return Err(damaged()) };
    let [dataset, axis] = &members[..] else { return Err(damaged()) };
    let to_number = Converter::new(&axis.datatype, &Datatype::U32)?;
    let mut users = Vec::new();
    for element in scale.attribute_values(&attribute)?.bytes.chunks_exact(attribute.datatype.size) {
        let mut number = [0; 4];
        to_number.convert_into(&element[axis.offset..][..axis.datatype.size], &mut number)?;
        let address = address(scale, &dataset.datatype, &element[dataset.offset..])?;
        users.extend(address.map(|address| User { address, axis: u32::from_ne_bytes(number) }));
    }
    Ok(users)
}

fn encode_users(users: &[User]) -> (Datatype, Vec<u8>) {
    let members = vec![
        Member { name: "dataset".into(), offset: 0, datatype: Datatype::OBJECT_REFERENCE },
        Member { name: "dimension".into(), offset: 8, datatype: Datatype::U32 },
    ];
    let mut bytes = vec![0; users.len() * 16];
    for (element, user) in bytes.chunks_exact_mut(16).zip(users) {
        element[..8].copy_from_slice(&user.address.to_le_bytes());
        element[8..12].copy_from_slice(&user.axis.to_ne_bytes());
    }
    (Datatype { size: 16, class: Class::Compound(members) }, bytes)
}

/// Sets what [`users`] returns, and not the datasets' side.
pub fn set_users(scale: &Object, users: &[User]) -> Result<()> {
    if users.is_empty() {
        return scale.delete_attribute(REFERENCE_LIST).map(drop);
    }
    let (datatype, bytes) = encode_users(users);
    let space = Dataspace::fixed(&[users.len() as u64]);
    scale.set_attribute(REFERENCE_LIST, &datatype.into(), &space, &bytes.into())
}

/// Adds to what [`users`] returns. Over many commits this costs only what is added, because a long list that grows
/// gets room for more. Says whether it got that now. [`set_users`] gives the room back.
pub fn add_users(scale: &Object, more: &[User]) -> Result<bool> {
    let (datatype, bytes) = encode_users(more);
    if scale.extend_attribute(REFERENCE_LIST, &datatype.into(), &bytes)? {
        return Ok(false);
    }
    let listed = users(scale)?;
    set_users(scale, &[&listed, more].concat())?;
    let is_long = listed.len() > FEW_USERS;
    if is_long {
        scale.leave_room_in_attribute(REFERENCE_LIST)?;
    }
    Ok(is_long)
}

/// Attaches `scale` to an axis, making it a scale if it is not one yet. Attaching it again changes nothing.
pub fn attach(dataset: &Dataset, axis: usize, scale: &Dataset) -> Result<()> {
    let rank = check_axis(dataset, axis)?;
    ensure!(dataset.file() == scale.file(), Misuse, "a scale must be in its dataset's file");
    ensure!(dataset.address() != scale.address(), Misuse, "a dataset cannot be its own scale");
    ensure!(!is_scale(dataset)?, Misuse, "a scale cannot have scales");
    let (mut lists, mut users) = (attached(dataset)?, users(scale)?);
    if !is_scale(scale)? {
        make_scale(scale, None)?;
    }
    let user = User { address: dataset.address(), axis: axis as u32 };
    if !users.contains(&user) {
        users.push(user);
        set_users(scale, &users)?;
    }
    lists.resize(rank, Vec::new());
    if !lists[axis].contains(&scale.address()) {
        lists[axis].push(scale.address());
        set_attached(dataset, &lists)?;
    }
    Ok(())
}

pub fn detach(dataset: &Dataset, axis: usize, scale: &Dataset) -> Result<()> {
    check_axis(dataset, axis)?;
    let (mut lists, mut users) = (attached(dataset)?, users(scale)?);
    let list = lists.get_mut(axis).filter(|list| list.contains(&scale.address()));
    let list = list.ok_or_else(|| error!(NotFound, "the scale is not attached to axis {axis}"))?;
    list.retain(|&address| address != scale.address());
    users.retain(|&user| user != User { address: dataset.address(), axis: axis as u32 });
    set_attached(dataset, &lists)?;
    set_users(scale, &users)
}

/// An axis's label, which is empty if it has none.
pub fn label(dataset: &Dataset, axis: usize) -> Result<BString> {
    check_axis(dataset, axis)?;
    Ok(strings(dataset, DIMENSION_LABELS)?.into_iter().nth(axis).flatten().unwrap_or_default())
}

pub fn set_label(dataset: &Dataset, axis: usize, label: &[u8]) -> Result<()> {
    let mut labels = strings(dataset, DIMENSION_LABELS)?;
    labels.resize(check_axis(dataset, axis)?, None);
    labels[axis] = Some(label.into());
    let mut values = Elements::default();
    for label in &labels {
        match label {
            Some(label) => values.push_slot(label.len(), label),
            None => values.bytes.extend([0; 16]),
        }
    }
    let space = Dataspace::fixed(&[labels.len() as u64]);
    dataset.modify_attribute(DIMENSION_LABELS, &Datatype::string(false).into(), &space, &values)
}

//! Making types, and the members of compounds and enums.

use bstr::BString;
use esker_array::datatype::{Member, Padding};
use esker_array::{Class, Datatype, MAX_RANK};
use esker_ffi::duplicate_text;

use super::layout::{self, class, class_of};
use super::{Access, Type, datatype, edit, look};
use crate::c::*;
use crate::datasets::Dataset;

/// `H5T_VARIABLE`.
pub const VARIABLE: usize = usize::MAX;
/// What comes before the message in an encoded type: the kind of message, and a version.
const ENCODED: [u8; 2] = [3, 0];

type Names = Vec<(BString, Vec<u8>)>;

fn enumeration(base: Datatype) -> Datatype {
    Datatype { size: base.size, class: Class::Enum { base: base.into(), members: Vec::new() } }
}

fn create(class: c_int, size: usize) -> Result<Datatype> {
    let class = match class {
        class::STRING if size == VARIABLE => {
            return Ok(Datatype { size: size_of::<usize>(), ..Datatype::string(false) });
        }
        class::STRING => return Ok(Datatype::text(size, Padding::NullTerminated, false)),
        _ if size == VARIABLE => return fail!(ARGS, BADVALUE, "only strings may be variable length"),
        class::OPAQUE => Class::Opaque { tag: "".into() },
        class::COMPOUND => Class::Compound(Vec::new()),
        class::ENUM if [1, 2, 4, 8].contains(&size) => return Ok(enumeration(Datatype::integer(size, true))),
        class::ENUM => return fail!(DATATYPE, CANTINIT, "no applicable native integer type"),
        _ => {
            return fail!(DATATYPE, UNSUPPORTED, "type class is not appropriate: copy a type, or derive one");
        }
    };
    Ok(Datatype { size, class })
}

/// # Safety
/// `shape` is good for `rank` values.
unsafe fn create_array(base: hid_t, rank: usize, shape: In<hsize_t>) -> Result<hid_t> {
    ensure!((1..=MAX_RANK).contains(&rank), ARGS, BADVALUE, "invalid dimensionality");
    // SAFETY: by this function's contract.
    let shape = unsafe { shape.slice(rank) }?.to_vec();
    ensure!(!shape.contains(&0), ARGS, BADVALUE, "zero-sized dimension specified");
    let base = Datatype::clone(&*datatype(base)?);
    Type::editable(array(shape, base)?)
}

pub fn array(shape: Vec<u64>, base: Datatype) -> Result<Datatype> {
    let size = shape.iter().try_fold(base.size, |size, &extent| size.checked_mul(extent as usize));
    let size = size.ok_or_else(|| failure!(ARGS, BADVALUE, "the array type is too large"))?;
    Ok(Datatype { size, class: Class::Array { shape, base: base.into() } })
}

fn array_shape(id: hid_t) -> Result<Vec<u64>> {
    look(id, |datatype| match &datatype.class {
        Class::Array { shape, .. } => Ok(shape.clone()),
        _ => fail!(ARGS, BADTYPE, "not an array datatype"),
    })
}

fn detect(datatype: &Datatype, wanted: c_int) -> bool {
    class_of(datatype) == wanted
        || match &datatype.class {
            Class::String(_) => false,
            // HDF5 takes a member that is a string of any length for a list as well.
            Class::Compound(members) => members.iter().any(|member| {
                layout::inner_class(&member.datatype) == wanted || detect(&member.datatype, wanted)
            }),
            _ => layout::base(datatype).is_some_and(|base| detect(base, wanted)),
        }
}

fn pack(datatype: &mut Datatype) {
    match &mut datatype.class {
        Class::Compound(members) => {
            members.iter_mut().for_each(|member| pack(&mut member.datatype));
            if members.iter().map(|member| member.datatype.size).sum::<usize>() == datatype.size {
                return;
            }
            members.sort_by_key(|member| member.offset);
            let mut end = 0;
            for member in members {
                (member.offset, end) = (end, end + member.datatype.size);
            }
            datatype.size = end.max(1);
        }
        Class::Array { base, .. } => {
            let count = datatype.size / base.size;
            pack(base);
            datatype.size = count * base.size;
        }
        Class::Sequence(base) => pack(base),
        _ => {}
    }
}

fn member<T>(id: hid_t, index: c_uint, read: impl FnOnce(&Member) -> T) -> Result<T> {
    look(id, |datatype| match &datatype.class {
        Class::Compound(members) => members.get(index as usize).map(read).ok_or_else(no_member),
        _ => fail!(ARGS, BADTYPE, "not a compound datatype"),
    })
}

fn no_member() -> Failure {
    failure!(ARGS, BADVALUE, "invalid member number")
}

fn no_members() -> Failure {
    failure!(ARGS, BADTYPE, "operation not supported for type class")
}

fn names<T>(id: hid_t, read: impl FnOnce(&Names) -> Result<T>) -> Result<T> {
    look(id, |datatype| match &datatype.class {
        Class::Enum { members, .. } => read(members),
        _ => fail!(ARGS, BADTYPE, "not an enumeration data type"),
    })
}

fn encode(datatype: &Datatype) -> Result<Vec<u8>> {
    Ok([&ENCODED[..], &esker_hdf5::encode_datatype(datatype)?].concat())
}

/// An encoded list holds a fill value's own bytes, and nothing that they point to.
pub fn encode_fill_type(datatype: &Datatype) -> Result<Vec<u8>> {
    let is_whole = !layout::has_pointers(datatype);
    ensure!(is_whole, FUNC, UNSUPPORTED, "Esker does not support encoding a fill value that has pointers");
    encode(datatype)
}

pub fn decode_type(bytes: &[u8]) -> Result<Datatype> {
    let message =
        bytes.strip_prefix(&ENCODED).ok_or_else(|| failure!(DATATYPE, BADMESG, "not an encoded datatype"))?;
    Ok(esker_hdf5::decode_datatype(message)?)
}

fn decode(bytes: &[u8]) -> Result<hid_t> {
    Type::editable(layout::in_memory(decode_type(bytes)?.into()))
}

/// # Safety
/// `bytes` is what `H5Tencode` made.
unsafe fn decode_unsized(bytes: In<u8>) -> Result<hid_t> {
    // SAFETY: the old call has no length to give. The message says where it ends, and no byte after that is read.
    decode(unsafe { bytes.slice(i32::MAX as usize) }?)
}

calls! {
    fn H5Tcreate(class: c_int, size: usize) -> hid_t {
        ensure!(size > 0, ARGS, BADVALUE, "size must be positive");
        Type::editable(create(class, size).under(Code::DATATYPE, Code::CANTINIT, "unable to create type")?)
    }

    fn H5Tcopy(id: hid_t) -> hid_t {
        if let Some(dataset) = ids::find::<Dataset>(id) {
            return Type::editable(layout::in_memory(dataset.engine.datatype()?));
        }
        let original = ids::find::<Type>(id).ok_or_else(|| failure!(ARGS, BADTYPE, "not a datatype or dataset"))?;
        Type::editable(original.datatype())
    }

    fn H5Tclose(id: hid_t) {
        ensure!(ids::get::<Type>(id)?.access() != Access::Locked, ARGS, BADVALUE, "immutable datatype");
        ids::close::<Type>(id)
    }

    fn H5Tlock(id: hid_t) {
        let locked = ids::get::<Type>(id)?;
        ensure!(locked.committed().is_none(), ARGS, BADVALUE, "unable to lock named datatype");
        locked.change_state(|state| state.access = Access::Locked);
        Ok(())
    }

    fn H5Tequal(one: hid_t, other: hid_t) -> htri_t {
        let one = datatype(one)?;
        look(other, |other| Ok(layout::equal(&one, other).into()))
    }

    fn H5Tget_class(id: hid_t) -> c_int {
        look(id, |datatype| Ok(class_of(datatype)))
    }

    fn H5Tdetect_class(id: hid_t, wanted: c_int) -> htri_t {
        ensure!((wanted as usize) < class::COUNT, ARGS, BADTYPE, "not a datatype class");
        look(id, |datatype| Ok(detect(datatype, wanted).into()))
    }

    fn H5Tis_variable_str(id: hid_t) -> htri_t {
        look(id, |datatype| Ok(matches!(datatype.class, Class::String(_)).into()))
    }

    fn H5Tget_super(id: hid_t) -> hid_t {
        let base = look(id, |datatype| Ok(layout::base(datatype).cloned()))?;
        Type::editable(base.ok_or_else(|| failure!(ARGS, BADTYPE, "not a derived data type"))?)
    }

    fn H5Tvlen_create(base: hid_t) -> hid_t {
        Type::editable(Datatype::sequence(Datatype::clone(&*datatype(base)?)))
    }

    fn H5Tcomplex_create(base: hid_t) -> hid_t {
        let base = Datatype::clone(&*datatype(base)?);
        ensure!(class_of(&base) == class::FLOAT, DATATYPE, BADTYPE, "base datatype is not a H5T_FLOAT datatype");
        Type::editable(Datatype { size: 2 * base.size, class: Class::Complex(base.into()) })
    }

    fn H5Tarray_create1(base: hid_t, rank: c_int, shape: In<hsize_t>, permutation: Address) -> hid_t {
        create_array(base, rank as usize, shape)
    }

    fn H5Tarray_create2(base: hid_t, rank: c_uint, shape: In<hsize_t>) -> hid_t {
        create_array(base, rank as usize, shape)
    }

    fn H5Tget_array_ndims(id: hid_t) -> c_int {
        Ok(array_shape(id)?.len() as c_int)
    }

    fn H5Tget_array_dims1(id: hid_t, out: Out<hsize_t>, permutation: Address) -> c_int {
        array_shape(id).inspect(|shape| out.fill(shape.iter().copied())).map(|shape| shape.len() as c_int)
    }

    fn H5Tget_array_dims2(id: hid_t, out: Out<hsize_t>) -> c_int {
        array_shape(id).inspect(|shape| out.fill(shape.iter().copied())).map(|shape| shape.len() as c_int)
    }

    fn H5Tinsert(id: hid_t, name: Text, offset: usize, member: hid_t) {
        ensure!(id != member, ARGS, BADVALUE, "can't insert compound datatype within itself");
        let (name, datatype) = (name_of(name, "name")?, Datatype::clone(&*datatype(member)?));
        let end = offset.saturating_add(datatype.size);
        edit(id, |compound| {
            let Class::Compound(members) = &mut compound.class else {
                return fail!(ARGS, BADTYPE, "not a compound datatype");
            };
            let overlaps = |other: &Member| other.offset < end && offset < other.offset + other.datatype.size;
            let fault = if members.iter().any(|other| other.name == name) {
                "member name is not unique"
            } else if members.iter().any(overlaps) {
                "member overlaps with another member"
            } else if end > compound.size {
                "member extends past end of compound type"
            } else {
                members.push(Member { name: name.into(), offset, datatype });
                return Ok(());
            };
            fail!(DATATYPE, CANTINSERT, "{fault}").under(Code::DATATYPE, Code::CANTINSERT, "unable to insert member")
        })
    }

    fn H5Tpack(id: hid_t) {
        let before = datatype(id)?;
        ensure!(detect(&before, class::COMPOUND), ARGS, BADTYPE, "not a compound datatype");
        let mut packed = Datatype::clone(&before);
        pack(&mut packed);
        if packed == *before {
            return Ok(());
        }
        edit(id, |datatype| {
            *datatype = packed;
            Ok(())
        })
    }

    fn H5Tget_nmembers(id: hid_t) -> c_int [ARGS BADTYPE "cannot return member number"] {
        look(id, |datatype| match &datatype.class {
            Class::Compound(members) => Ok(members.len() as c_int),
            Class::Enum { members, .. } => Ok(members.len() as c_int),
            _ => Err(no_members()),
        })
    }

    fn H5Tget_member_name(id: hid_t, index: c_uint) -> TextOut [ARGS BADTYPE "unable to get member name"] {
        look(id, |datatype| {
            let name = match &datatype.class {
                Class::Compound(members) => members.get(index as usize).map(|member| &member.name),
                Class::Enum { members, .. } => members.get(index as usize).map(|member| &member.0),
                _ => return Err(no_members()),
            };
            duplicate_text(name.ok_or_else(no_member)?)
        })
    }

    fn H5Tget_member_index(id: hid_t, name: Text) -> c_int {
        let name = name.required()?;
        let index = look(id, |datatype| match &datatype.class {
            Class::Compound(members) => Ok(members.iter().position(|member| member.name == name)),
            Class::Enum { members, .. } => Ok(members.iter().position(|member| member.0 == name)),
            _ => Err(no_members()),
        })?;
        // HDF5 puts nothing on the error stack for a name that is missing.
        Ok(index.map_or(-1, |index| index as c_int))
    }

    fn H5Tget_member_offset(id: hid_t, index: c_uint) -> usize {
        member(id, index, |member| member.offset)
    }

    fn H5Tget_member_class(id: hid_t, index: c_uint) -> c_int {
        member(id, index, |member| layout::inner_class(&member.datatype))
    }

    fn H5Tget_member_type(id: hid_t, index: c_uint) -> hid_t {
        Type::editable(member(id, index, |member| member.datatype.clone())?)
    }

    fn H5Tenum_create(base: hid_t) -> hid_t {
        let base = Datatype::clone(&*datatype(base)?);
        ensure!(class_of(&base) == class::INTEGER, ARGS, BADTYPE, "not an integer data type");
        Type::editable(enumeration(base))
    }

    fn H5Tenum_insert(id: hid_t, name: Text, value: In<u8>) {
        let name = name_of(name, "name")?;
        edit(id, |datatype| {
            let Class::Enum { members, .. } = &mut datatype.class else {
                return fail!(ARGS, BADTYPE, "not an enumeration data type");
            };
            let value = value.slice(datatype.size)?;
            if let Some(other) = members.iter().find(|other| other.0 == name || other.1 == value) {
                let what = if other.0 == name { "name" } else { "value" };
                let failure = fail!(DATATYPE, CANTINIT, "{what} redefinition");
                return failure.under(Code::DATATYPE, Code::CANTINIT, "unable to insert new enumeration member");
            }
            members.push((name.into(), value.into()));
            Ok(())
        })
    }

    fn H5Tget_member_value(id: hid_t, index: c_uint, out: Out<u8>) {
        names(id, |members| {
            let (_, value) = members.get(index as usize).ok_or_else(no_member)?;
            out.slice(value.len()).map(|out| out.copy_from_slice(value))
        })
    }

    fn H5Tenum_nameof(id: hid_t, value: In<u8>, out: TextOut, room: usize) [DATATYPE CANTINIT "nameof query failed"] {
        let value = value.slice(ids::get::<Type>(id)?.size())?;
        ensure!(!out.is_null(), ARGS, BADVALUE, "no name buffer supplied");
        out.set_cut(b"", room);
        names(id, |members| {
            let found = members.iter().find(|member| member.1 == value);
            let (name, _) = found.ok_or_else(|| failure!(DATATYPE, NOTFOUND, "value is currently not defined"))?;
            out.cast::<u8>().fill(name.iter().copied().chain([0]).take(room));
            ensure!(name.len() < room, DATATYPE, NOSPACE, "name has been truncated");
            Ok(())
        })
    }

    fn H5Tenum_valueof(id: hid_t, name: Text, out: Out<u8>) [DATATYPE CANTINIT "valueof query failed"] {
        let name = name_of(name, "name")?;
        names(id, |members| {
            let found = members.iter().find(|member| member.0 == name);
            let (_, value) = found.ok_or_else(|| failure!(DATATYPE, NOTFOUND, "string doesn't exist in the enumeration type"))?;
            out.slice(value.len()).map(|out| out.copy_from_slice(value))
        })
    }

    fn H5Tencode(id: hid_t, out: Out<u8>, room: Out<usize>) {
        let (bytes, room) = (encode(&*datatype(id)?)?, room.get()?);
        if out.is_null() || *room < bytes.len() {
            *room = bytes.len();
        } else {
            out.fill(bytes);
        }
        Ok(())
    }

    fn H5Tdecode(bytes: In<u8>) -> hid_t [DATATYPE CANTDECODE "can't decode object"] {
        decode_unsized(bytes)
    }

    fn H5Tdecode1(bytes: In<u8>) -> hid_t [DATATYPE CANTDECODE "can't decode object"] {
        decode_unsized(bytes)
    }

    fn H5Tdecode2(bytes: In<u8>, len: usize) -> hid_t [DATATYPE CANTDECODE "can't decode object"] {
        decode(bytes.slice(len)?)
    }
}

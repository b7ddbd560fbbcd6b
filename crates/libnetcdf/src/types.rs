//! User-defined types.

use std::ffi::{c_int, c_longlong, c_void};

use bstr::BString;
use esker_netcdf::status::*;
use esker_netcdf::{Field, Group, Type, TypeClass, checked_name, enum_value, normalized_name};

use crate::boundary::{Result, calls, require, result_of};
use crate::constants::*;
use crate::elements::{bytes_of, nc_vlen_t};
use crate::groups::{lineage, qualified};
use crate::place::Place;
use crate::pointers::{In, NameOut, Out, Text, TextOut, nc_type, set_list};

/// Looks at a type's name and members, without ending its definition.
pub fn describe<T>(
    place: &Place,
    id: nc_type,
    look: impl FnOnce(&[u8], &TypeClass) -> Result<T>,
) -> Result<T> {
    place.require_netcdf4()?;
    let draft = place.state().drafts.get(id).map(|draft| (draft.name.clone(), draft.class.clone()));
    match (draft, place.file.type_by_id(id)?) {
        (Some((name, class)), _) => look(&name, &class),
        (None, Some(Type::User(user))) => look(user.name(), user.class()),
        _ => Err(EBADTYPE.into()),
    }
}

/// The ids and names of a group's own types.
pub fn types_in(place: &Place, group: &Group) -> Result<Vec<(nc_type, BString)>> {
    let drafts = &place.state().drafts;
    let old = group.types()?.into_iter().filter(|user| drafts.precede(user.id()));
    let new = drafts.in_group(group).map(|(id, draft)| (id, draft.name.clone()));
    Ok(old.map(|user| (user.id(), user.name().to_owned())).chain(new).collect())
}

/// Searches a group and those above it, and then the whole file from the root down.
pub fn search(place: &Place, mut wanted: impl FnMut(nc_type, &[u8]) -> Result<bool>) -> Result<nc_type> {
    let mut look = |group: &Group| {
        for (id, name) in types_in(place, group)? {
            if wanted(id, &name)? {
                return Result::Ok(Some(id));
            }
        }
        Ok(None)
    };
    if let Some(found) = lineage(&place.group).find_map(|group| look(&group).transpose()) {
        return found;
    }
    let mut groups = vec![place.file.root()];
    while let Some(group) = groups.pop() {
        if let Some(found) = look(&group)? {
            return Ok(found);
        }
        groups.extend(group.groups()?.into_iter().rev());
    }
    Err(EBADTYPE.into())
}

/// # Safety
/// `name` is good for a string, and `id` for one value.
unsafe fn define(
    ncid: c_int,
    name: Text,
    id: Out<nc_type>,
    class: impl FnOnce(&Place) -> Result<TypeClass>,
) -> Result {
    let place = Place::of_netcdf4(ncid)?;
    // SAFETY: by this function's contract.
    let name = checked_name(unsafe { name.required() }?)?;
    require(!place.is_strict()?, ESTRICTNC3)?;
    place.begin_defining()?;
    let (class, group) = (class(&place)?, &place.group);
    let taken = group.group(&name)?.is_some()
        || group.variable(&name)?.is_some()
        || group.dimension(&name)?.is_some()
        || types_in(&place, group)?.iter().any(|other| other.1 == name);
    require(!taken, ENAMEINUSE)?;
    // SAFETY: by this function's contract.
    place.state().drafts.add(group, name, class).map(|new| unsafe { id.set(new) })
}

/// # Safety
/// `name` is good for a string.
unsafe fn insert_field(
    ncid: c_int,
    xtype: nc_type,
    name: Text,
    offset: usize,
    of: nc_type,
    shape: &[c_int],
) -> Result {
    let place = Place::of_netcdf4(ncid)?;
    // SAFETY: by this function's contract.
    let name = checked_name(unsafe { name.required() }?)?;
    describe(&place, xtype, |_, class| {
        require(matches!(class, TypeClass::Compound { .. }) && of != xtype, EBADTYPE)
    })?;
    place.state().drafts.open(xtype)?;
    require(shape.iter().all(|&len| len > 0), EINVAL)?;
    let (datatype, shape) =
        (place.member_type(of, Some(xtype))?, shape.iter().map(|&len| len as u64).collect());
    if let TypeClass::Compound { fields, .. } = place.state().drafts.open(xtype)? {
        require(fields.iter().all(|field| field.name != name), ENAMEINUSE)?;
        fields.push(Field { name, offset, datatype, shape });
    }
    Ok(())
}

/// As `nc_inq_user_type`, for a type that must be of one class.
///
/// # Safety
/// `name` is good for a name, and the other pointers for one value each.
unsafe fn inquire_class(
    wanted: c_int,
    (ncid, xtype): (c_int, nc_type),
    name: TextOut,
    size: Out<usize>,
    base: Out<nc_type>,
    count: Out<usize>,
) -> Result {
    let mut class = 0;
    // SAFETY: by this function's contract.
    result_of(unsafe { nc_inq_user_type(ncid, xtype, name, size, base, count, Out::from(&raw mut class)) })?;
    require(class == wanted, EBADTYPE)
}

fn with_field(ncid: c_int, xtype: nc_type, id: c_int, look: impl FnOnce(&Place, &Field)) -> Result {
    let place = Place::of(ncid)?;
    describe(&place, xtype, |_, class| {
        let TypeClass::Compound { fields, .. } = class else { return Err(EBADTYPE.into()) };
        look(&place, fields.get(id as usize).ok_or(EBADFIELD)?);
        Ok(())
    })
}

fn with_members(
    ncid: c_int,
    xtype: nc_type,
    look: impl FnOnce(&Type, &[(BString, i64)]) -> Result,
) -> Result {
    describe(&Place::of(ncid)?, xtype, |_, class| match class {
        TypeClass::Enum { base, members } => look(base, members),
        _ => Err(EBADTYPE.into()),
    })
}

/// Whether two types have the same members, whatever they are themselves called.
pub fn are_equal(one: &TypeClass, other: &TypeClass) -> bool {
    let same = |one: &Type, other: &Type| match (one, other) {
        (Type::User(one), Type::User(other)) => are_equal(one.class(), other.class()),
        _ => one == other,
    };
    match (one, other) {
        (TypeClass::Vlen { base: one }, TypeClass::Vlen { base: other }) => same(one, other),
        (TypeClass::Compound { fields: one, .. }, TypeClass::Compound { fields: other, .. }) => {
            let pair = |(a, b): (&Field, &Field)| {
                a.name == b.name && a.shape == b.shape && same(&a.datatype, &b.datatype)
            };
            one.len() == other.len() && one.iter().zip(other).all(pair)
        }
        _ => one == other,
    }
}

calls! {
    fn nc_def_compound(ncid: c_int, size: usize, name: Text, xtype: Out<nc_type>) {
        define(ncid, name, xtype, |_| {
            require(size > 0, EINVAL).map(|()| TypeClass::Compound { size, fields: Vec::new() })
        })
    }

    fn nc_def_opaque(ncid: c_int, size: usize, name: Text, xtype: Out<nc_type>) {
        define(ncid, name, xtype, |_| require(size > 0, EINVAL).map(|()| TypeClass::Opaque { size }))
    }

    fn nc_def_vlen(ncid: c_int, name: Text, base: nc_type, xtype: Out<nc_type>) {
        define(ncid, name, xtype, |place| Ok(TypeClass::Vlen { base: place.datatype(base)? }))
    }

    fn nc_def_enum(ncid: c_int, base: nc_type, name: Text, xtype: Out<nc_type>) {
        define(ncid, name, xtype, |_| {
            Ok(TypeClass::Enum {
                base: Type::atomic(base).filter(Type::is_integer).ok_or(EBADTYPE)?,
                members: Vec::new(),
            })
        })
    }

    /// A type takes members until a variable, an attribute or another type uses it or a later one.
    fn nc_insert_compound(ncid: c_int, xtype: nc_type, name: Text, offset: usize, field_type: nc_type) {
        insert_field(ncid, xtype, name, offset, field_type, &[])
    }

    fn nc_insert_array_compound(
        ncid: c_int, xtype: nc_type, name: Text, offset: usize, field_type: nc_type, ndims: c_int,
        shape: In<c_int>,
    ) {
        insert_field(
            ncid,
            xtype,
            name,
            offset,
            field_type,
            shape.slice(ndims.try_into().map_err(|_| EINVAL)?)?,
        )
    }

    fn nc_insert_enum(ncid: c_int, xtype: nc_type, name: Text, value: In<c_void>) {
        let place = Place::of_netcdf4(ncid)?;
        let name = checked_name(name.required()?)?;
        with_members(ncid, xtype, |_, _| Ok(()))?;
        if let TypeClass::Enum { base, members } = place.state().drafts.open(xtype)? {
            members.push((name, enum_value(bytes_of(base, value, 1)?, base)));
        }
        Ok(())
    }

    fn nc_inq_type(ncid: c_int, xtype: nc_type, name: TextOut, size: Out<usize>) {
        if let Some(atomic) = Type::atomic(xtype) {
            name.set_name(atomic.name());
            size.set(atomic.c_size());
            return Ok(());
        }
        require(Place::of(ncid).is_ok_and(|place| !place.is_classic()), EBADTYPE)?;
        result_of(nc_inq_user_type(ncid, xtype, name, size, Out::NULL, Out::NULL, Out::NULL))
    }

    fn nc_inq_typeids(ncid: c_int, count: Out<c_int>, xtypes: Out<c_int>) {
        let place = Place::of(ncid)?;
        let ids: Vec<nc_type> = types_in(&place, &place.group)?.into_iter().map(|found| found.0).collect();
        set_list(count, xtypes, &ids);
        Ok(())
    }

    fn nc_inq_typeid(ncid: c_int, name: Text, xtype: Out<nc_type>) {
        let (place, name) = (Place::of(ncid)?, normalized_name(name.required()?));
        if let Some(atomic) = Type::ATOMIC.iter().find(|atomic| atomic.name() == &*name) {
            xtype.set(atomic.id());
            return Ok(());
        }
        place.require_netcdf4()?;
        xtype.set(match qualified(&place, &name)? {
            (Some(group), name) => {
                types_in(&place, &group)?.iter().find(|own| own.1 == name).ok_or(EBADTYPE)?.0
            }
            (None, name) => search(&place, |_, other| Ok(other == name))?,
        });
        Ok(())
    }

    fn nc_inq_type_equal(ncid1: c_int, xtype1: nc_type, ncid2: c_int, xtype2: nc_type, equal: Out<c_int>) {
        let place = Place::of(ncid1)?;
        equal.set_with(|| {
            require(xtype1 > NC_NAT && xtype2 > NC_NAT, EINVAL)?;
            if xtype1.min(xtype2) <= NC_MAX_ATOMIC_TYPE || place.is_classic() {
                return Ok((xtype1 == xtype2 && xtype1 <= NC_MAX_ATOMIC_TYPE).into());
            }
            let other = Place::of(ncid2)?;
            describe(&place, xtype1, |_, one| {
                describe(&other, xtype2, |_, other| Ok(are_equal(one, other).into()))
            })
        })
    }

    fn nc_inq_user_type(
        ncid: c_int, xtype: nc_type, name: TextOut, size: Out<usize>, base: Out<nc_type>,
        members: Out<usize>, type_class: Out<c_int>,
    ) {
        let place = Place::of(ncid)?;
        describe(&place, xtype, |own, class| {
            let facts = match class {
                TypeClass::Compound { size, fields } => (NC_COMPOUND, *size, None, fields.len()),
                TypeClass::Enum { base, members } => (NC_ENUM, base.size(), Some(base), members.len()),
                TypeClass::Opaque { size } => (NC_OPAQUE, *size, None, 0),
                TypeClass::Vlen { base } => (NC_VLEN, size_of::<nc_vlen_t>(), Some(base), 0),
            };
            name.set_name(own);
            type_class.set(facts.0);
            size.set(facts.1);
            base.set(facts.2.map_or(NC_NAT, |base| place.type_id(base)));
            members.set(facts.3);
            Ok(())
        })
    }

    fn nc_inq_compound(ncid: c_int, xtype: nc_type, name: TextOut, size: Out<usize>, fields: Out<usize>) {
        inquire_class(NC_COMPOUND, (ncid, xtype), name, size, Out::NULL, fields)
    }

    fn nc_inq_compound_name(ncid: c_int, xtype: nc_type, name: TextOut) {
        result_of(nc_inq_compound(ncid, xtype, name, Out::NULL, Out::NULL))
    }

    fn nc_inq_compound_size(ncid: c_int, xtype: nc_type, size: Out<usize>) {
        result_of(nc_inq_compound(ncid, xtype, Out::NULL, size, Out::NULL))
    }

    fn nc_inq_compound_nfields(ncid: c_int, xtype: nc_type, fields: Out<usize>) {
        result_of(nc_inq_compound(ncid, xtype, Out::NULL, Out::NULL, fields))
    }

    fn nc_inq_compound_field(
        ncid: c_int, xtype: nc_type, fieldid: c_int, name: TextOut, offset: Out<usize>,
        field_type: Out<nc_type>, ndims: Out<c_int>, shape: Out<c_int>,
    ) {
        with_field(ncid, xtype, fieldid, |place, field| {
            name.set_name(&field.name);
            offset.set(field.offset);
            field_type.set(place.type_id(&field.datatype));
            ndims.set(field.shape.len() as c_int);
            shape.fill(field.shape.iter().map(|&len| len as c_int));
        })
    }

    fn nc_inq_compound_fieldname(ncid: c_int, xtype: nc_type, fieldid: c_int, name: TextOut) {
        with_field(ncid, xtype, fieldid, |_, field| name.set_name(&field.name))
    }

    fn nc_inq_compound_fieldoffset(ncid: c_int, xtype: nc_type, fieldid: c_int, offset: Out<usize>) {
        with_field(ncid, xtype, fieldid, |_, field| offset.set(field.offset))
    }

    fn nc_inq_compound_fieldtype(ncid: c_int, xtype: nc_type, fieldid: c_int, field_type: Out<nc_type>) {
        with_field(ncid, xtype, fieldid, |place, field| field_type.set(place.type_id(&field.datatype)))
    }

    fn nc_inq_compound_fieldndims(ncid: c_int, xtype: nc_type, fieldid: c_int, ndims: Out<c_int>) {
        with_field(ncid, xtype, fieldid, |_, field| ndims.set(field.shape.len() as c_int))
    }

    fn nc_inq_compound_fielddim_sizes(ncid: c_int, xtype: nc_type, fieldid: c_int, shape: Out<c_int>) {
        with_field(ncid, xtype, fieldid, |_, field| shape.fill(field.shape.iter().map(|&len| len as c_int)))
    }

    fn nc_inq_compound_fieldindex(ncid: c_int, xtype: nc_type, name: Text, fieldid: Out<c_int>) {
        describe(&Place::of(ncid)?, xtype, |_, class| {
            let TypeClass::Compound { fields, .. } = class else { return Err(EBADTYPE.into()) };
            let name = normalized_name(name.required()?);
            fieldid.set(fields.iter().position(|field| field.name == *name).ok_or(EBADFIELD)? as c_int);
            Ok(())
        })
    }

    fn nc_inq_opaque(ncid: c_int, xtype: nc_type, name: TextOut, size: Out<usize>) {
        inquire_class(NC_OPAQUE, (ncid, xtype), name, size, Out::NULL, Out::NULL)
    }

    fn nc_inq_vlen(ncid: c_int, xtype: nc_type, name: TextOut, size: Out<usize>, base: Out<nc_type>) {
        inquire_class(NC_VLEN, (ncid, xtype), name, size, base, Out::NULL)
    }

    fn nc_inq_enum(
        ncid: c_int, xtype: nc_type, name: TextOut, base: Out<nc_type>, size: Out<usize>, members: Out<usize>,
    ) {
        inquire_class(NC_ENUM, (ncid, xtype), name, size, base, members)
    }

    fn nc_inq_enum_member(ncid: c_int, xtype: nc_type, index: c_int, name: TextOut, value: Out<c_void>) {
        with_members(ncid, xtype, |base, members| {
            let member = members.get(index as usize).ok_or(EINVAL)?;
            name.set_name(&member.0);
            value.cast().fill(esker_netcdf::enum_bytes(member.1, base.size()));
            Ok(())
        })
    }

    fn nc_inq_enum_ident(ncid: c_int, xtype: nc_type, value: c_longlong, name: TextOut) {
        with_members(ncid, xtype, |_, members| {
            let found = members.iter().find(|member| member.1 == value).map(|member| &member.0[..]);
            name.set_name(found.or((value == 0).then_some(b"_UNDEFINED")).ok_or(EINVAL)?);
            Ok(())
        })
    }
}

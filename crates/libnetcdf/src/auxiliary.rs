//! The conveniences of `netcdf_aux.h`.

use std::ffi::{CString, OsStr, c_int, c_void};
use std::os::unix::ffi::OsStrExt;

use bstr::ByteSlice;
use esker_error::Error;
use esker_netcdf::status::{EINVAL, ENOTBUILT};
use esker_netcdf::{Type, TypeClass};

use crate::boundary::{Result, calls, require, result_of};
use crate::constants::*;
use crate::elements::{nc_copy_data, nc_copy_data_all, nc_reclaim_data, nc_reclaim_data_all, nc_vlen_t};
use crate::place::Place;
use crate::pointers::{In, Out, Text, TextOut, duplicate, duplicate_text, nc_type};
use crate::types::{nc_def_compound, nc_inq_type, nc_inq_user_type, nc_insert_array_compound};

fn alignment(datatype: &Type) -> usize {
    let Type::User(user) = datatype else { return datatype.c_size() };
    match user.class() {
        TypeClass::Compound { fields, .. } => {
            fields.iter().map(|field| alignment(&field.datatype)).max().unwrap_or(1)
        }
        TypeClass::Enum { base, .. } => alignment(base),
        TypeClass::Opaque { .. } => 1,
        TypeClass::Vlen { .. } => align_of::<nc_vlen_t>(),
    }
}

/// A compound type whose fields are placed as a C compiler would place them.
struct Compound {
    ncid: c_int,
    name: CString,
    size: usize,
    alignment: usize,
    /// The name, the offset, the type and the shape of each.
    fields: Vec<(CString, usize, nc_type, Vec<c_int>)>,
}

fn owned(text: &[u8]) -> Result<CString> {
    Ok(CString::new(text).map_err(|_| EINVAL)?)
}

/// # Safety
/// `tag` is null or comes from `ncaux_begin_compound`, and is not used again.
unsafe fn take(tag: Out<c_void>) -> Result<Box<Compound>> {
    require(!tag.is_null(), EINVAL)?;
    // SAFETY: by this function's contract.
    Ok(unsafe { Box::from_raw(tag.raw().cast()) })
}

/// Splits at the first of `marks` that no backslash escapes.
fn cut<'a>(text: &'a [u8], marks: &[u8]) -> (&'a [u8], &'a [u8]) {
    let mut escaped = false;
    let at = text.iter().position(|byte| {
        let was_escaped = std::mem::replace(&mut escaped, false);
        escaped = !was_escaped && *byte == b'\\';
        !was_escaped && marks.contains(byte)
    });
    at.map_or((text, b""), |at| (&text[..at], &text[at + 1..]))
}

fn unescaped(text: &[u8]) -> Vec<u8> {
    bstr::join("\\", text.split_str("\\\\").map(|part| part.replace("\\", "")))
}

calls! {
    fn ncaux_reclaim_data(ncid: c_int, xtype: c_int, values: Out<c_void>, count: usize) {
        result_of(nc_reclaim_data(ncid, xtype, values, count))
    }

    fn ncaux_reclaim_data_all(ncid: c_int, xtype: c_int, values: Out<c_void>, count: usize) {
        result_of(nc_reclaim_data_all(ncid, xtype, values, count))
    }

    fn ncaux_copy_data(ncid: c_int, xtype: c_int, values: Out<c_void>, count: usize, copy: Out<c_void>) {
        result_of(nc_copy_data(ncid, xtype, values.as_in(), count, copy))
    }

    fn ncaux_copy_data_all(
        ncid: c_int, xtype: c_int, values: Out<c_void>, count: usize, copy: Out<Out<c_void>>,
    ) {
        result_of(nc_copy_data_all(ncid, xtype, values.as_in(), count, copy))
    }

    /// An aid to debugging netCDF-C, which Esker does not have: it returns NC_ENOTBUILT.
    fn ncaux_dump_data(ncid: c_int, xtype: nc_type, values: Out<c_void>, count: usize, text: Out<TextOut>) {
        Err(ENOTBUILT.into())
    }

    /// As nc_inq_user_type. An atomic type is its own class.
    fn ncaux_inq_any_type(
        ncid: c_int, xtype: nc_type, name: TextOut, size: Out<usize>, base: Out<nc_type>,
        members: Out<usize>, type_class: Out<c_int>,
    ) {
        if xtype > NC_MAX_ATOMIC_TYPE {
            return result_of(nc_inq_user_type(ncid, xtype, name, size, base, members, type_class));
        }
        base.set(NC_NAT);
        members.set(0);
        type_class.set(xtype);
        result_of(nc_inq_type(ncid, xtype, name, size))
    }

    fn ncaux_readfile(path: Text, size: Out<usize>, content: Out<Out<c_void>>) {
        let bytes = std::fs::read(OsStr::from_bytes(path.required()?)).map_err(Error::from)?;
        size.set(bytes.len());
        content.set_with(|| duplicate_text(&bytes).map(Out::cast))
    }

    fn ncaux_writefile(path: Text, size: usize, content: Out<c_void>) {
        let bytes: &[u8] = content.as_in().cast().slice(size)?;
        Ok(std::fs::write(OsStr::from_bytes(path.required()?), bytes).map_err(Error::from)?)
    }

    fn ncaux_type_alignment(xtype: c_int, ncid: c_int, bytes: Out<usize>) {
        let datatype = Type::atomic(xtype).map_or_else(|| Place::of(ncid)?.datatype(xtype), Ok)?;
        bytes.set(alignment(&datatype));
        Ok(())
    }

    fn ncaux_class_alignment(type_class: c_int, bytes: Out<usize>) {
        bytes.set(match type_class {
            NC_VLEN => align_of::<nc_vlen_t>(),
            NC_OPAQUE => 1,
            _ => alignment(&Type::atomic(type_class).ok_or(EINVAL)?),
        });
        Ok(())
    }

    /// Begins a compound type whose fields are placed as a C compiler would place them.
    fn ncaux_begin_compound(ncid: c_int, name: Text, align_mode: c_int, tag: Out<Out<c_void>>) {
        let name = owned(name.required()?)?;
        let compound = Compound { ncid, name, size: 0, alignment: 1, fields: Vec::new() };
        tag.set_with(|| Ok(Out::from(Box::into_raw(Box::new(compound))).cast()))
    }

    fn ncaux_add_field(tag: Out<c_void>, name: Text, xtype: nc_type, ndims: c_int, shape: In<c_int>) {
        let (compound, shape) =
            (tag.cast::<Compound>().get()?, shape.slice(ndims.try_into().map_err(|_| EINVAL)?)?);
        require(shape.iter().all(|&len| len > 0), EINVAL)?;
        let datatype = Place::of(compound.ncid)?.datatype(xtype)?;
        let offset = compound.size.next_multiple_of(alignment(&datatype));
        let len = shape.iter().try_fold(datatype.c_size(), |bytes, &len| bytes.checked_mul(len as usize));
        compound.size = len.and_then(|len| len.checked_add(offset)).ok_or(EINVAL)?;
        compound.alignment = compound.alignment.max(alignment(&datatype));
        compound.fields.push((owned(name.required()?)?, offset, xtype, shape.to_vec()));
        Ok(())
    }

    fn ncaux_end_compound(tag: Out<c_void>, xtype: Out<nc_type>) {
        let Compound { ncid, name, size, alignment, fields } = *take(tag)?;
        let mut id = 0;
        result_of(nc_def_compound(
            ncid,
            size.next_multiple_of(alignment),
            name.as_ptr().into(),
            Out::from(&raw mut id),
        ))?;
        xtype.set(id);
        fields.iter().try_for_each(|(name, offset, of, shape)| {
            let (name, rank) = (name.as_ptr().into(), shape.len() as c_int);
            result_of(nc_insert_array_compound(ncid, id, name, *offset, *of, rank, shape.as_ptr().into()))
        })
    }

    fn ncaux_abort_compound(tag: Out<c_void>) {
        drop(take(tag));
        Ok(())
    }

    /// Splits the text of _NCProperties into keys and values in turn. Two nulls end the list.
    fn ncaux_parse_provenance(text: Text, pairs: Out<Out<TextOut>>) {
        let (mut rest, mut words) = (text.bytes().unwrap_or_default(), Vec::new());
        while !rest.is_empty() {
            let pair;
            (pair, rest) = cut(rest, b",|");
            require(!pair.is_empty(), EINVAL)?;
            words.extend(<[_; 2]>::from(cut(pair, b"=")).map(unescaped));
        }
        pairs.set_with(|| {
            let copies = words.iter().map(|word| duplicate_text(word)).chain([Ok(Out::NULL); 2]);
            if words.is_empty() { Ok(Out::NULL) } else { duplicate(&copies.collect::<Result<Vec<_>>>()?) }
        })
    }
}

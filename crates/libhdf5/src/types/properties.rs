//! The sizes, bits, byte orders and encodings of types. A derived type answers for its base.

use esker_array::datatype::{Bits, Encoding, Float, Normalization, Padding};
use esker_array::{ByteOrder, Class, Datatype};
use esker_ffi::duplicate_text;

use super::building::VARIABLE;
use super::layout::base;
use super::{Type, edit, look};
use crate::c::*;

/// Each in the order of HDF5's numbers.
const ORDERS: [ByteOrder; 3] = [ByteOrder::Little, ByteOrder::Big, ByteOrder::Vax];
const NORMALIZATIONS: [Normalization; 3] =
    [Normalization::Implied, Normalization::LeadingBitSet, Normalization::None];
const PADDINGS: [Padding; 3] = [Padding::NullTerminated, Padding::Nulls, Padding::Spaces];
const MIXED_ORDER: c_int = 3;
const NO_ORDER: c_int = 4;

fn number_of<T: PartialEq>(table: &[T], value: T) -> c_int {
    table.iter().position(|entry| *entry == value).map_or(-1, |number| number as c_int)
}

fn numbered<T: Copy>(table: &[T], number: c_int, what: &str) -> Result<T> {
    table.get(number as usize).copied().ok_or_else(|| failure!(ARGS, BADVALUE, "illegal {what}"))
}

fn narrow<T: TryFrom<usize>>(value: usize) -> Result<T> {
    value.try_into().map_err(|_| failure!(ARGS, BADVALUE, "{value} is more than the format holds"))
}

fn undefined<T>() -> Result<T> {
    fail!(DATATYPE, UNSUPPORTED, "operation not defined for datatype class")
}

fn innermost(datatype: &Datatype) -> &Datatype {
    base(datatype).map_or(datatype, innermost)
}

/// Changes the innermost type, or a string, and gives the types around it their new sizes.
fn change_base(datatype: &mut Datatype, change: impl FnOnce(&mut Datatype) -> Result) -> Result {
    match &mut datatype.class {
        Class::Enum { members, .. } if !members.is_empty() => {
            fail!(DATATYPE, CANTINIT, "operation not allowed after members are defined")
        }
        Class::Enum { base, .. } | Class::Array { base, .. } | Class::Complex(base) => {
            let count = datatype.size / base.size;
            change_base(base, change).map(|()| datatype.size = count.saturating_mul(base.size))
        }
        Class::Sequence(base) => change_base(base, change),
        _ => change(datatype),
    }
}

fn edit_base(id: hid_t, change: impl FnOnce(&mut Datatype) -> Result) -> Result {
    edit(id, |datatype| change_base(datatype, change))
}

fn bits(datatype: &Datatype) -> Option<Bits> {
    match datatype.class {
        Class::Integer { bits, .. } | Class::Time(bits) | Class::Bitfield(bits) => Some(bits),
        Class::Float(float) => Some(float.bits),
        _ => None,
    }
}

fn bits_mut(datatype: &mut Datatype) -> Result<&mut Bits> {
    match &mut datatype.class {
        Class::Integer { bits, .. } | Class::Time(bits) | Class::Bitfield(bits) => Ok(bits),
        Class::Float(float) => Ok(&mut float.bits),
        _ => undefined(),
    }
}

/// The offset and the precision.
fn extent(datatype: &Datatype) -> Result<(usize, usize)> {
    let datatype = innermost(datatype);
    match (bits(datatype), &datatype.class) {
        (Some(bits), _) => Ok((bits.offset.into(), bits.precision.into())),
        (None, Class::Text(_) | Class::Reference(_)) => Ok((0, datatype.size.saturating_mul(8))),
        _ => undefined(),
    }
}

/// Gives a number this size and precision, and moves its bits down as far as they need.
fn reshape(datatype: &mut Datatype, size: usize, precision: usize) -> Result {
    let offset = extent(datatype)?.0.min(size.saturating_mul(8) - precision);
    if let Class::Float(float) = &datatype.class {
        let fields = [
            (float.sign_at, 1),
            (float.exponent_at, float.exponent_bits),
            (float.mantissa_at, float.mantissa_bits),
        ];
        let fit = fields.iter().all(|&(at, bits)| usize::from(at) + usize::from(bits) <= offset + precision);
        ensure!(fit, ARGS, BADVALUE, "adjust sign, mantissa, and exponent fields first");
    }
    let bits = bits_mut(datatype)?;
    (bits.offset, bits.precision) = (narrow(offset)?, narrow(precision)?);
    datatype.size = size;
    Ok(())
}

fn resize(datatype: &mut Datatype, size: usize) -> Result {
    match &datatype.class {
        &(Class::Text(encoding) | Class::String(encoding)) if size == VARIABLE => {
            *datatype = Datatype { size: size_of::<usize>(), class: Class::String(encoding) };
        }
        &(Class::Text(encoding) | Class::String(encoding)) => {
            *datatype = Datatype { size, class: Class::Text(encoding) }
        }
        _ if size == VARIABLE => return fail!(ARGS, BADVALUE, "only strings may be variable length"),
        Class::Opaque { .. } => datatype.size = size,
        Class::Compound(members) => {
            let fit = members.iter().all(|member| member.offset + member.datatype.size <= size);
            ensure!(fit, ARGS, BADVALUE, "size shrinking will cut off last member");
            datatype.size = size;
        }
        Class::Array { .. } | Class::Sequence(_) | Class::Complex(_) | Class::Reference(_) => {
            return undefined();
        }
        _ => change_base(datatype, |number| {
            reshape(number, size, extent(number)?.1.min(size.saturating_mul(8)))
        })?,
    }
    Ok(())
}

fn order(datatype: &Datatype) -> c_int {
    let datatype = innermost(datatype);
    let Class::Compound(members) = &datatype.class else {
        return bits(datatype).map_or(NO_ORDER, |bits| number_of(&ORDERS, bits.order));
    };
    let orders = members.iter().map(|member| order(&member.datatype)).filter(|&order| order != NO_ORDER);
    orders.reduce(|one, other| if one == other { one } else { MIXED_ORDER }).unwrap_or(NO_ORDER)
}

fn set_order(datatype: &mut Datatype, order: c_int) -> Result {
    change_base(datatype, |datatype| match &mut datatype.class {
        Class::Text(_) | Class::Opaque { .. } | Class::Reference(_) => Ok(()),
        Class::String(_) => numbered(&ORDERS, order, "byte order for type").map(drop),
        Class::Compound(members) => {
            ensure!(!members.is_empty(), DATATYPE, UNINITIALIZED, "no member is in the compound data type");
            members.iter_mut().try_for_each(|member| set_order(&mut member.datatype, order))
        }
        _ => numbered(&ORDERS, order, "byte order for type")
            .and_then(|order| bits_mut(datatype).map(|bits| bits.order = order)),
    })
}

fn float(id: hid_t) -> Result<Float> {
    look(
        id,
        |datatype| if let Class::Float(float) = innermost(datatype).class { Ok(float) } else { undefined() },
    )
}

fn edit_float(id: hid_t, change: impl FnOnce(Float) -> Result<Float>) -> Result {
    edit_base(id, |datatype| match &mut datatype.class {
        Class::Float(float) => change(*float).map(|changed| *float = changed),
        _ => undefined(),
    })
}

fn encoding(datatype: &Datatype) -> Result<Encoding> {
    match datatype.class {
        Class::Text(encoding) | Class::String(encoding) => Ok(encoding),
        _ => base(datatype).map_or_else(undefined, encoding),
    }
}

fn edit_encoding(id: hid_t, change: impl FnOnce(Encoding) -> Encoding) -> Result {
    edit_base(id, |datatype| {
        let (Class::Text(encoding) | Class::String(encoding)) = &mut datatype.class else {
            return undefined();
        };
        *encoding = change(*encoding);
        Ok(())
    })
}

/// The engine's types have zeros in their unused bits.
fn set_pads(id: hid_t, pads: &[c_int]) -> Result {
    ensure!(
        pads.iter().all(|&pad| pad == 0),
        DATATYPE,
        UNSUPPORTED,
        "Esker does not support padding other than zeros"
    );
    edit_base(id, |datatype| extent(datatype).map(drop))
}

calls! {
    fn H5Tget_size(id: hid_t) -> usize {
        Ok(ids::get::<Type>(id)?.size())
    }

    fn H5Tset_size(id: hid_t, size: usize) {
        ensure!(size > 0, ARGS, BADVALUE, "size must be positive");
        edit(id, |datatype| resize(datatype, size))
    }

    fn H5Tget_precision(id: hid_t) -> usize {
        Ok(look(id, extent)?.1)
    }

    fn H5Tset_precision(id: hid_t, precision: usize) {
        ensure!(precision > 0, ARGS, BADVALUE, "precision must be positive");
        narrow::<u16>(precision)?;
        edit_base(id, |number| reshape(number, number.size.max(precision.div_ceil(8)), precision))
    }

    fn H5Tget_offset(id: hid_t) -> c_int {
        Ok(look(id, extent)?.0 as c_int)
    }

    fn H5Tset_offset(id: hid_t, offset: usize) {
        edit_base(id, |datatype| {
            if let Class::Text(_) | Class::String(_) = datatype.class {
                ensure!(offset == 0, ARGS, BADVALUE, "offset must be zero for this type");
                return Ok(());
            }
            let bits = bits_mut(datatype)?;
            bits.offset = narrow(offset)?;
            let end = offset + usize::from(bits.precision);
            datatype.size = datatype.size.max(end.div_ceil(8));
            Ok(())
        })
    }

    fn H5Tget_order(id: hid_t) -> c_int {
        look(id, |datatype| Ok(order(datatype)))
    }

    fn H5Tset_order(id: hid_t, order: c_int) {
        ensure!((0..=NO_ORDER).contains(&order) && order != MIXED_ORDER, DATATYPE, BADVALUE, "illegal byte order");
        edit(id, |datatype| set_order(datatype, order))
    }

    fn H5Tget_sign(id: hid_t) -> c_int {
        look(id, |datatype| match innermost(datatype).class {
            Class::Integer { signed, .. } => Ok(signed.into()),
            _ => undefined(),
        })
    }

    fn H5Tset_sign(id: hid_t, sign: c_int) {
        edit_base(id, |datatype| match &mut datatype.class {
            Class::Integer { signed, .. } => numbered(&[false, true], sign, "sign type").map(|sign| *signed = sign),
            _ => undefined(),
        })
    }

    fn H5Tget_fields(
        id: hid_t,
        sign_at: Out<usize>,
        exponent_at: Out<usize>,
        exponent_bits: Out<usize>,
        mantissa_at: Out<usize>,
        mantissa_bits: Out<usize>,
    ) {
        let float = float(id)?;
        sign_at.set(float.sign_at.into());
        exponent_at.set(float.exponent_at.into());
        exponent_bits.set(float.exponent_bits.into());
        mantissa_at.set(float.mantissa_at.into());
        mantissa_bits.set(float.mantissa_bits.into());
        Ok(())
    }

    fn H5Tset_fields(
        id: hid_t,
        sign_at: usize,
        exponent_at: usize,
        exponent_bits: usize,
        mantissa_at: usize,
        mantissa_bits: usize,
    ) {
        edit_float(id, |float| {
            let changed = Float {
                sign_at: narrow(sign_at)?,
                exponent_at: narrow(exponent_at)?,
                exponent_bits: narrow(exponent_bits)?,
                mantissa_at: narrow(mantissa_at)?,
                mantissa_bits: narrow(mantissa_bits)?,
                ..float
            };
            let mut fields = [(sign_at, 1), (exponent_at, exponent_bits), (mantissa_at, mantissa_bits)];
            fields.sort_unstable();
            let end = usize::from(float.bits.offset) + usize::from(float.bits.precision);
            ensure!(fields[2].0 + fields[2].1 <= end, ARGS, BADVALUE, "bit field size/location is invalid");
            let apart = fields.windows(2).all(|pair| pair[0].0 + pair[0].1 <= pair[1].0);
            ensure!(apart, ARGS, BADVALUE, "sign, exponent and mantissa fields overlap");
            Ok(changed)
        })
    }

    fn H5Tget_ebias(id: hid_t) -> usize {
        Ok(float(id)?.bias as usize)
    }

    fn H5Tset_ebias(id: hid_t, bias: usize) {
        edit_float(id, |float| Ok(Float { bias: narrow(bias)?, ..float }))
    }

    fn H5Tget_norm(id: hid_t) -> c_int {
        Ok(number_of(&NORMALIZATIONS, float(id)?.normalization))
    }

    fn H5Tset_norm(id: hid_t, norm: c_int) {
        edit_float(id, |float| Ok(Float { normalization: numbered(&NORMALIZATIONS, norm, "normalization")?, ..float }))
    }

    fn H5Tget_pad(id: hid_t, low: Out<c_int>, high: Out<c_int>) {
        look(id, extent)?;
        low.set(0);
        high.set(0);
        Ok(())
    }

    fn H5Tset_pad(id: hid_t, low: c_int, high: c_int) {
        set_pads(id, &[low, high])
    }

    fn H5Tget_inpad(id: hid_t) -> c_int {
        float(id).map(|_| 0)
    }

    fn H5Tset_inpad(id: hid_t, pad: c_int) {
        float(id).and_then(|_| set_pads(id, &[pad]))
    }

    fn H5Tget_cset(id: hid_t) -> c_int {
        Ok(look(id, encoding)?.utf8.into())
    }

    fn H5Tset_cset(id: hid_t, set: c_int) {
        let utf8 = numbered(&[false, true], set, "character set type")?;
        edit_encoding(id, |encoding| Encoding { utf8, ..encoding })
    }

    fn H5Tget_strpad(id: hid_t) -> c_int {
        Ok(number_of(&PADDINGS, look(id, encoding)?.padding))
    }

    fn H5Tset_strpad(id: hid_t, padding: c_int) {
        let padding = numbered(&PADDINGS, padding, "string pad type")?;
        edit_encoding(id, |encoding| Encoding { padding, ..encoding })
    }

    fn H5Tget_tag(id: hid_t) -> TextOut {
        look(id, |datatype| match &innermost(datatype).class {
            Class::Opaque { tag } => duplicate_text(tag),
            _ => undefined(),
        })
    }

    fn H5Tset_tag(id: hid_t, text: Text) {
        let text = text.required()?;
        ensure!(text.len() < 256, ARGS, BADVALUE, "tag too long");
        edit_base(id, |datatype| {
            let Class::Opaque { tag } = &mut datatype.class else {
                return fail!(ARGS, BADTYPE, "not an opaque data type");
            };
            *tag = text.into();
            Ok(())
        })
    }
}

//! The rules that a type obeys before any other code sees it, whether it comes from a file or a caller.

use esker_array::datatype::{Bits, Float, Member};
use esker_array::{ByteOrder, Class, Datatype, MAX_RANK};

/// The rule that the outermost layer of `datatype` breaks, if any. The types inside it were checked already.
pub fn fault(datatype: &Datatype) -> Option<&'static str> {
    let size = datatype.size;
    if size == 0 || size > u32::MAX as usize {
        return Some("an element must have between 1 byte and 4 GiB");
    }
    match &datatype.class {
        Class::Integer { bits, .. } | Class::Time(bits) | Class::Bitfield(bits) => {
            bits_fault(bits, size).or((bits.order == ByteOrder::Vax).then_some("only floats have VAX order"))
        }
        Class::Float(float) => bits_fault(&float.bits, size).or_else(|| float_fault(float, size)),
        Class::Compound(members) => compound_fault(members, size),
        Class::Enum { base, members } => {
            let fits = matches!(base.class, Class::Integer { .. } | Class::Bitfield(_))
                && base.size == size
                && members.iter().all(|(_, value)| value.len() == size);
            (!fits).then_some("an enum must hold integers of its own size")
        }
        Class::Array { shape, base } => {
            let bytes = shape.iter().try_fold(base.size as u64, |bytes, &extent| bytes.checked_mul(extent));
            if !(1..=MAX_RANK).contains(&shape.len()) {
                return Some("an array type must have between 1 and 32 axes");
            }
            (bytes != Some(size as u64)).then_some("an array type's size does not match its shape")
        }
        Class::Complex(base) => (!matches!(base.class, Class::Float(_)) || base.size * 2 != size)
            .then_some("a complex number must be two floats"),
        _ => None,
    }
}

fn bits_fault(bits: &Bits, size: usize) -> Option<&'static str> {
    let end = usize::from(bits.offset) + usize::from(bits.precision);
    (bits.precision == 0 || end > size * 8).then_some("a number's bits lie outside its element")
}

fn float_fault(float: &Float, size: usize) -> Option<&'static str> {
    let fields = [
        (float.sign_at, 1),
        (float.exponent_at, float.exponent_bits),
        (float.mantissa_at, float.mantissa_bits),
    ];
    let mut fields = fields.map(|(at, bits)| (usize::from(at), usize::from(at) + usize::from(bits)));
    fields.sort_unstable();
    if fields.iter().any(|&(start, end)| start == end || end > size * 8) {
        return Some("a float's sign, exponent or mantissa lies outside its element");
    }
    if fields.windows(2).any(|pair| pair[0].1 > pair[1].0) {
        return Some("a float's sign, exponent and mantissa overlap");
    }
    (float.bits.order == ByteOrder::Vax && !size.is_multiple_of(2)).then_some("a VAX float has an odd size")
}

fn compound_fault(members: &[Member], size: usize) -> Option<&'static str> {
    if members.is_empty() {
        return Some("a compound must have a member");
    }
    let mut sorted: Vec<&Member> = members.iter().collect();
    sorted.sort_unstable_by_key(|member| member.offset);
    let end = |member: &Member| member.offset.saturating_add(member.datatype.size);
    if sorted.iter().any(|member| end(member) > size) {
        return Some("a member lies outside its compound");
    }
    if sorted.windows(2).any(|pair| end(pair[0]) > pair[1].offset) {
        return Some("two members of a compound overlap");
    }
    sorted.sort_unstable_by_key(|member| &member.name);
    sorted.windows(2).any(|pair| pair[0].name == pair[1].name).then_some("two members have the same name")
}

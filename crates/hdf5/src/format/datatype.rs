//! The datatype message (specification IV.A.2.d), versions 1 to 5.

mod check;
mod decode;
mod encode;

use esker_array::datatype::ReferenceKind;
use esker_array::{Class, Datatype};

pub use decode::decode;
pub use encode::encode;

use super::{Sizes, bytes_for};

/// How deep types may lie inside one another.
const MAX_DEPTH: usize = 64;

/// The class codes of the message.
mod class {
    pub const INTEGER: u8 = 0;
    pub const FLOAT: u8 = 1;
    pub const TIME: u8 = 2;
    pub const TEXT: u8 = 3;
    pub const BITFIELD: u8 = 4;
    pub const OPAQUE: u8 = 5;
    pub const COMPOUND: u8 = 6;
    pub const REFERENCE: u8 = 7;
    pub const ENUM: u8 = 8;
    pub const VARIABLE: u8 = 9;
    pub const ARRAY: u8 = 10;
    pub const COMPLEX: u8 = 11;
}

/// The bytes of a member's offset in a compound of `size` bytes, from version 3 on.
fn offset_width(size: usize) -> usize {
    bytes_for(size as u64)
}

/// The type as a file with addresses of these sizes stores it. Slots and references hold addresses, so they
/// take the file's size, and the members after them move.
pub fn for_file(datatype: &Datatype, sizes: Sizes) -> Datatype {
    let mut stored = datatype.clone();
    fit(&mut stored, usize::from(sizes.address));
    stored
}

fn fit(datatype: &mut Datatype, address: usize) {
    resize_leaves(datatype, &|class| match class {
        Class::Reference(ReferenceKind::Object) => address,
        Class::Reference(ReferenceKind::Region) => address + 4,
        Class::Reference(ReferenceKind::Revised(_)) => address + 10,
        _ => address + 8,
    });
}

/// Gives each string, list and reference the size that `size_of` says, and moves the members after it.
pub fn resize_leaves(datatype: &mut Datatype, size_of: &impl Fn(&Class) -> usize) {
    if let Class::Sequence(base) = &mut datatype.class {
        resize_leaves(base, size_of);
    }
    datatype.size = match &mut datatype.class {
        class @ (Class::Reference(_) | Class::String(_) | Class::Sequence(_)) => size_of(class),
        Class::Array { base, .. } => {
            let count = datatype.size / base.size.max(1);
            resize_leaves(base, size_of);
            count.saturating_mul(base.size)
        }
        Class::Compound(members) => {
            let mut by_offset: Vec<_> = members.iter_mut().collect();
            by_offset.sort_by_key(|member| member.offset);
            let mut shift = 0isize;
            for member in by_offset {
                let before = member.datatype.size;
                resize_leaves(&mut member.datatype, size_of);
                member.offset = member.offset.saturating_add_signed(shift);
                shift = shift.saturating_add(member.datatype.size.wrapping_sub(before) as isize);
            }
            datatype.size.saturating_add_signed(shift)
        }
        _ => return,
    };
}

#[cfg(test)]
mod tests {
    use esker_array::ByteOrder;
    use esker_array::datatype::{Bits, Member, Padding};

    use super::super::{Cursor, Libver, Release};
    use super::*;

    const WIDE: Sizes = Sizes { address: 8, length: 8 };

    fn encoded(datatype: &Datatype) -> esker_error::Result<Vec<u8>> {
        encode(datatype, Libver::default())
    }

    fn packed(types: Vec<Datatype>) -> Datatype {
        let mut size = 0;
        let member = |(number, datatype): (usize, Datatype)| {
            let offset = size;
            size += datatype.size;
            Member { name: format!("m{number}").into(), offset, datatype }
        };
        let members = types.into_iter().enumerate().map(member).collect();
        Datatype { size, class: Class::Compound(members) }
    }

    fn every_class() -> Datatype {
        let members = vec![("no".into(), vec![0, 0]), ("yes".into(), vec![1, 0])];
        packed(vec![
            Datatype::I32.with_order(ByteOrder::Big),
            Datatype::F64.with_order(ByteOrder::Vax),
            Datatype { size: 4, class: Class::Time(Bits::whole(4)) },
            Datatype::text(300, Padding::Spaces, true),
            Datatype { size: 2, class: Class::Bitfield(Bits::whole(2)) },
            Datatype { size: 3, class: Class::Opaque { tag: "8 letter".into() } },
            Datatype::REGION_REFERENCE,
            Datatype { size: 18, class: Class::Reference(ReferenceKind::Revised(2)) },
            Datatype { size: 2, class: Class::Enum { base: Box::new(Datatype::U16), members } },
            Datatype::sequence(Datatype::string(true)),
            Datatype { size: 12, class: Class::Array { shape: vec![2, 3], base: Box::new(Datatype::F16) } },
            Datatype { size: 8, class: Class::Complex(Box::new(Datatype::F32)) },
        ])
    }

    #[test]
    fn every_class_survives_encoding() {
        for low in [Release::Earliest, Release::V108] {
            let bytes = encode(&every_class(), low.into()).unwrap();
            assert_eq!(decode(&mut Cursor::new(&bytes, WIDE, "datatype")).unwrap(), every_class());
        }
    }

    #[test]
    fn a_compound_has_the_oldest_version_that_holds_it() {
        let array =
            Datatype { size: 2, class: Class::Array { shape: vec![2], base: Box::new(Datatype::U8) } };
        for (members, version) in [(vec![Datatype::U8], 1), (vec![array], 2), (vec![Datatype::U8; 2000], 3)] {
            let datatype = packed(members);
            let bytes = encoded(&datatype).unwrap();
            assert_eq!(bytes[0] >> 4, version);
            assert_eq!(decode(&mut Cursor::new(&bytes, WIDE, "datatype")).unwrap(), datatype);
        }
    }

    #[test]
    fn whatever_decodes_from_a_damaged_message_is_sound() {
        let bytes = encoded(&every_class()).unwrap();
        for at in 0..bytes.len() {
            assert!(decode(&mut Cursor::new(&bytes[..at], WIDE, "datatype")).is_err());
            for value in [0, 1, 0x7f, 0xff] {
                let mut damaged = bytes.clone();
                damaged[at] = value;
                if let Ok(datatype) = decode(&mut Cursor::new(&damaged, WIDE, "datatype")) {
                    assert_eq!(check::fault(&datatype), None);
                }
            }
        }
    }

    #[test]
    fn narrow_addresses_shrink_slots_and_move_later_members() {
        let wide = packed(vec![Datatype::string(true), Datatype::OBJECT_REFERENCE, Datatype::U8]);
        assert_eq!(for_file(&wide, WIDE), wide);
        let narrow = for_file(&wide, Sizes { address: 4, length: 8 });
        let Class::Compound(members) = &narrow.class else { unreachable!() };
        assert_eq!(members.iter().map(|member| member.offset).collect::<Vec<_>>(), [0, 12, 16]);
        assert_eq!(narrow.size, 17);
    }

    #[test]
    fn what_the_format_cannot_hold_is_refused() {
        let deep = (0..=MAX_DEPTH).fold(Datatype::U8, |base, _| Datatype::sequence(base));
        let long_tag = Datatype { size: 1, class: Class::Opaque { tag: vec![b'x'; 249].into() } };
        for datatype in [deep, long_tag, packed(Vec::new()), Datatype::text(0, Padding::Nulls, false)] {
            assert!(encoded(&datatype).is_err());
        }
    }
}

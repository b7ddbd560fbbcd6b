//! The attribute message (specification IV.A.2.m).

use esker_error::{Result, ensure};

use super::{Cursor, Encoder, Release, Sizes, until_nul};

/// An attribute's parts, each still encoded. A shared part is a pointer to the message.
pub struct AttributeMessage<'a> {
    pub name: &'a [u8],
    pub datatype: &'a [u8],
    pub datatype_is_shared: bool,
    pub dataspace: &'a [u8],
    pub dataspace_is_shared: bool,
    /// The elements, and perhaps padding.
    pub data: &'a [u8],
}

impl<'a> AttributeMessage<'a> {
    /// False only if the message is of a known version and has another name. That takes no decoding.
    #[inline]
    pub fn may_be_named(bytes: &[u8], name: &[u8]) -> bool {
        match bytes {
            [1 | 2, _, _, _, _, _, _, _, rest @ ..] | [3, _, _, _, _, _, _, _, _, rest @ ..] => {
                rest.first() == name.first() && rest.starts_with(name) || name.is_empty()
            }
            _ => true,
        }
    }

    pub fn decode(bytes: &'a [u8]) -> Result<Self> {
        let mut cursor = Cursor::new(bytes, Sizes::EIGHT, "attribute");
        let version = cursor.version(1..=3)?;
        let flags = cursor.u8()? * u8::from(version > 1);
        let lens = [usize::from(cursor.u16()?), cursor.u16()?.into(), cursor.u16()?.into()];
        cursor.skip(usize::from(version == 3))?;
        let room = |part: usize| if version == 1 { lens[part].next_multiple_of(8) } else { lens[part] };
        let parts = cursor.take(room(0) + room(1) + room(2))?;
        Ok(Self {
            name: until_nul(&parts[..lens[0]]),
            datatype: &parts[room(0)..][..lens[1]],
            datatype_is_shared: flags & 1 != 0,
            dataspace: &parts[room(0) + room(1)..][..lens[2]],
            dataspace_is_shared: flags & 2 != 0,
            data: cursor.rest(),
        })
    }

    pub fn encode(&self, low: Release) -> Result<Vec<u8>> {
        let lens = [self.name.len() + 1, self.datatype.len(), self.dataspace.len()];
        ensure!(
            lens.iter().all(|&len| len <= 65_535),
            Limit,
            "an attribute's name or type is over 65,534 bytes"
        );
        let shared = u8::from(self.datatype_is_shared) | u8::from(self.dataspace_is_shared) << 1;
        let utf8 = !self.name.is_ascii() && std::str::from_utf8(self.name).is_ok();
        // Version 2 would do for a shared part, but pyfive does not read it.
        let version = if utf8 || shared != 0 || low > Release::Earliest { 3 } else { 1 };
        let room = if version == 1 { 32 } else { 9 } + lens.iter().sum::<usize>() + self.data.len();
        let mut out = Encoder::with_capacity(Sizes::EIGHT, room);
        out.bytes(&[version, shared]);
        for len in lens {
            out.u16(len as u16);
        }
        if version == 3 {
            out.u8(utf8.into());
        }
        let pad = |out: &mut Encoder| {
            if version == 1 {
                out.zeros(out.len().next_multiple_of(8) - out.len());
            }
        };
        out.bytes(self.name);
        out.u8(0);
        pad(&mut out);
        out.bytes(self.datatype);
        pad(&mut out);
        out.bytes(self.dataspace);
        pad(&mut out);
        out.bytes(self.data);
        Ok(out.finish())
    }
}

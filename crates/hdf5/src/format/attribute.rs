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
    pub fn decode(bytes: &'a [u8]) -> Result<Self> {
        let mut cursor = Cursor::new(bytes, Sizes::EIGHT, "attribute");
        let version = cursor.version(1..=3)?;
        let flags = cursor.u8()? * u8::from(version > 1);
        let lens = [cursor.u16()?, cursor.u16()?, cursor.u16()?].map(usize::from);
        cursor.skip(usize::from(version == 3))?;
        let mut part = |len: usize| -> Result<&'a [u8]> {
            Ok(&cursor.take(if version == 1 { len.next_multiple_of(8) } else { len })?[..len])
        };
        Ok(Self {
            name: until_nul(part(lens[0])?),
            datatype: part(lens[1])?,
            datatype_is_shared: flags & 1 != 0,
            dataspace: part(lens[2])?,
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
        let mut out = Encoder::with_capacity(Sizes::EIGHT, 32 + lens.iter().sum::<usize>() + self.data.len());
        out.bytes(&[version, shared]);
        lens.into_iter().for_each(|len| out.u16(len as u16));
        if version == 3 {
            out.u8(utf8.into());
        }
        for (part, len) in [self.name, self.datatype, self.dataspace].into_iter().zip(lens) {
            out.bytes(part);
            out.zeros(if version == 1 { len.next_multiple_of(8) } else { len } - part.len());
        }
        out.bytes(self.data);
        Ok(out.finish())
    }
}

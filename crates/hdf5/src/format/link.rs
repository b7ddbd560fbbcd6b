//! The link message (specification IV.A.2.g).

use bstr::BString;
use esker_error::{Result, ensure};

use super::{Cursor, Encoder, Sizes, bytes_for, until_nul};

pub const SOFT: u8 = 1;
const EXTERNAL: u8 = 64;

/// A name in a group.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Link {
    pub name: BString,
    /// Its place in creation order, in a group that tracks it.
    pub order: Option<u64>,
    pub target: Target,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Target {
    /// An object header's address.
    Hard(u64),
    Soft(BString),
    External {
        file: BString,
        path: BString,
    },
    UserDefined {
        class: u8,
        data: Vec<u8>,
    },
}

/// Reads up to the link's value: its class, its order and its name.
pub fn decode_name<'a>(cursor: &mut Cursor<'a>) -> Result<(u8, Option<u64>, &'a [u8])> {
    cursor.version(1..=1)?;
    let flags = cursor.u8()?;
    let class = if flags & 0x08 != 0 { cursor.u8()? } else { 0 };
    let order = if flags & 0x04 != 0 { Some(cursor.u64()?) } else { None };
    cursor.skip(usize::from(flags & 0x10 != 0))?;
    let len = cursor.uint(1 << (flags & 3))?;
    Ok((class, order, until_nul(cursor.take(len as usize)?)))
}

impl Link {
    pub(crate) fn decode(bytes: &[u8], sizes: Sizes) -> Result<Self> {
        let mut cursor = Cursor::new(bytes, sizes, "link");
        let (class, order, name) = decode_name(&mut cursor)?;
        if class == 0 {
            return Ok(Self { name: name.into(), order, target: Target::Hard(cursor.defined_address()?) });
        }
        let len = cursor.u16()?;
        let value = cursor.take(len.into())?;
        let target = match class {
            SOFT => Target::Soft(until_nul(value).into()),
            EXTERNAL => {
                let mut value = Cursor::new(value, sizes, "external link");
                value.version(0..=0)?;
                Target::External { file: value.c_string()?.into(), path: until_nul(value.rest()).into() }
            }
            65.. => Target::UserDefined { class, data: value.to_vec() },
            _ => return Err(cursor.damaged(format_args!("link type {class} is unknown"))),
        };
        Ok(Self { name: name.into(), order, target })
    }

    pub(crate) fn encode(&self, sizes: Sizes) -> Result<Vec<u8>> {
        let (class, value) = match &self.target {
            Target::Hard(_) => (0, Vec::new()),
            Target::Soft(path) => (SOFT, path.to_vec()),
            Target::External { file, path } => (EXTERNAL, [&[0][..], file, &[0], path, &[0]].concat()),
            Target::UserDefined { class, data } => (*class, data.clone()),
        };
        ensure!(value.len() <= 65_535, Limit, "a link's target is at most 65,535 bytes long");
        let width = bytes_for(self.name.len() as u64).next_power_of_two();
        let utf8 = !self.name.is_ascii() && std::str::from_utf8(&self.name).is_ok();
        let mut out = Encoder::new(sizes);
        let present = u8::from(self.order.is_some()) << 2 | u8::from(class != 0) << 3 | u8::from(utf8) << 4;
        out.bytes(&[1, width.ilog2() as u8 | present]);
        if class != 0 {
            out.u8(class);
        }
        self.order.inspect(|&order| out.u64(order));
        if utf8 {
            out.u8(1);
        }
        out.uint(self.name.len() as u64, width);
        out.bytes(&self.name);
        if let Target::Hard(address) = self.target {
            out.address(Some(address));
        } else {
            out.u16(value.len() as u16);
            out.bytes(&value);
        }
        Ok(out.finish())
    }
}

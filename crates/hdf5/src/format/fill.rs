//! The fill value messages, old and new (specification IV.A.2.e and f).

use esker_error::Result;

use super::{Cursor, Encoder, Release, Sizes};

/// When storage is set to the fill value.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum FillTime {
    Alloc,
    Never,
    #[default]
    IfSet,
}

#[derive(Clone, Debug, Default)]
pub struct FillMessage {
    /// One element as stored. Empty means zeros.
    pub value: Vec<u8>,
    pub time: FillTime,
    pub undefined: bool,
    pub allocation: Option<Allocation>,
}

/// When a stock writer allocates a dataset's storage.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Allocation {
    Early = 1,
    Late = 2,
    Incremental = 3,
}

fn value(cursor: &mut Cursor<'_>) -> Result<Vec<u8>> {
    // Early releases stored a size of -1 for a value that is undefined.
    let len = cursor.u32()?.cast_signed().max(0);
    Ok(cursor.take(len as usize)?.to_vec())
}

impl FillMessage {
    pub fn decode_old(bytes: &[u8]) -> Result<Self> {
        let value = value(&mut Cursor::new(bytes, Sizes::EIGHT, "fill value"))?;
        Ok(Self { undefined: value.is_empty(), value, ..Self::default() })
    }

    pub fn decode(bytes: &[u8]) -> Result<Self> {
        let mut cursor = Cursor::new(bytes, Sizes::EIGHT, "fill value");
        let (allocation, time, undefined, present) = if cursor.version(1..=3)? < 3 {
            let (allocation, time, defined) = (cursor.u8()?, cursor.u8()?, cursor.u8()? != 0);
            (allocation, time, !defined, defined)
        } else {
            let flags = cursor.u8()?;
            (flags & 3, flags >> 2 & 3, flags & 0x10 != 0, flags & 0x20 != 0)
        };
        let time = match time {
            0 => FillTime::Alloc,
            1 => FillTime::Never,
            _ => FillTime::IfSet,
        };
        let known = [Allocation::Early, Allocation::Late, Allocation::Incremental];
        let allocation = known.into_iter().find(|&known| known as u8 == allocation);
        Ok(Self {
            value: if present { value(&mut cursor)? } else { Vec::new() },
            time,
            undefined,
            allocation,
        })
    }

    pub fn encode(&self, usual: Allocation, low: Release) -> Vec<u8> {
        let allocation = self.allocation.unwrap_or(usual);
        let mut present = !self.value.is_empty();
        let mut out = Encoder::new(Sizes::EIGHT);
        if low == Release::Earliest {
            // The default is a value of no bytes.
            present |= !self.undefined;
            out.bytes(&[2, allocation as u8, self.time as u8, present.into()]);
        } else {
            let state = if present { 0x20 } else { u8::from(self.undefined) << 4 };
            out.bytes(&[3, allocation as u8 | (self.time as u8) << 2 | state]);
        }
        if present {
            out.u32(self.value.len() as u32);
            out.bytes(&self.value);
        }
        out.finish()
    }
}

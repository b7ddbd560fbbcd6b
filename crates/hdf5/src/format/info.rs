//! The link info and attribute info messages, which differ in one field's width, and the group info message
//! (specification IV.A.2.c, v and k).

use esker_error::Result;

use super::{Cursor, Encoder, Sizes};

/// How many links or attributes a header holds itself, unless it says otherwise.
pub const MAX_COMPACT: usize = 8;

#[derive(Clone, Copy, Debug, Default)]
pub struct Info {
    /// The creation order of the next entry, if order is tracked.
    pub next_order: Option<u64>,
    pub indexes_order: bool,
    pub dense: Option<Dense>,
}

/// Entries in a fractal heap, with B-trees over them.
#[derive(Clone, Copy, Debug)]
pub struct Dense {
    pub heap: u64,
    pub by_name: u64,
    pub by_order: Option<u64>,
}

impl Info {
    pub fn decode(bytes: &[u8], sizes: Sizes, order_width: usize) -> Result<Self> {
        let mut cursor = Cursor::new(bytes, sizes, "link or attribute info");
        cursor.version(0..=0)?;
        let flags = cursor.u8()?;
        let next_order = if flags & 1 != 0 { Some(cursor.uint(order_width)?) } else { None };
        let indexes_order = flags & 2 != 0;
        let Some(heap) = cursor.address()? else {
            return Ok(Self { next_order, indexes_order, dense: None });
        };
        let by_name = cursor.defined_address()?;
        let by_order = if indexes_order { cursor.address()? } else { None };
        Ok(Self { next_order, indexes_order, dense: Some(Dense { heap, by_name, by_order }) })
    }

    pub fn encode(&self, sizes: Sizes, order_width: usize) -> Vec<u8> {
        let mut out = Encoder::new(sizes);
        out.bytes(&[0, u8::from(self.next_order.is_some()) | u8::from(self.indexes_order) << 1]);
        self.next_order.inspect(|&order| out.uint(order, order_width));
        out.address(self.dense.map(|dense| dense.heap));
        out.address(self.dense.map(|dense| dense.by_name));
        if self.indexes_order {
            out.address(self.dense.and_then(|dense| dense.by_order));
        }
        out.finish()
    }
}

/// A group info message that leaves everything at its default.
pub const DEFAULT_GROUP_INFO: [u8; 2] = [0, 0];

/// The most compact links that a group info message allows.
pub fn max_compact_links(group_info: &[u8]) -> usize {
    match *group_info {
        [0, flags, low, high, ..] if flags & 1 != 0 => u16::from_le_bytes([low, high]).into(),
        _ => MAX_COMPACT,
    }
}

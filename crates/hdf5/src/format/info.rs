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

/// A group info message. `None` stands for the defaults.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct GroupInfo {
    /// The most compact links and the fewest dense ones.
    pub limits: Option<[u16; 2]>,
    /// The expected number of links, and length of their names.
    pub estimates: Option<[u16; 2]>,
}

impl GroupInfo {
    pub(crate) fn decode(bytes: &[u8]) -> Self {
        let [0, flags, rest @ ..] = bytes else { return Self::default() };
        let mut pairs =
            rest.chunks_exact(4).map(|pair| [0, 2].map(|at| u16::from_le_bytes([pair[at], pair[at + 1]])));
        let [limits, estimates] = [1, 2].map(|bit| if flags & bit != 0 { pairs.next() } else { None });
        Self { limits, estimates }
    }

    pub(crate) fn encode(self) -> Vec<u8> {
        let flags = u8::from(self.limits.is_some()) | u8::from(self.estimates.is_some()) << 1;
        let fields = self.limits.into_iter().chain(self.estimates).flatten();
        [0, flags].into_iter().chain(fields.flat_map(u16::to_le_bytes)).collect()
    }

    pub(crate) fn most_compact(self) -> usize {
        self.limits.map_or(MAX_COMPACT, |[most, _]| most.into())
    }
}

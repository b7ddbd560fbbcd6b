//! Elements in memory, with their parts of variable length.

/// Elements of some [`Datatype`](crate::Datatype), in row-major order.
///
/// A string or list of variable length is a [`Slot`] in `bytes` that points into `heap`. The items of a list
/// may hold slots themselves, which point into the same heap.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Elements {
    pub bytes: Vec<u8>,
    pub heap: Vec<u8>,
}

/// Where the items of one string or list lie in [`Elements::heap`].
///
/// It is encoded in ten bytes, the least that a file gives such an element, so that elements have one
/// layout in the file and in memory. All zeros is the null string, which differs from the empty one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Slot {
    /// Bytes of a string, or items of a list.
    pub count: usize,
    pub offset: usize,
}

impl Slot {
    /// Reads the slot at the start of `element`. `None` is null.
    pub fn get(element: &[u8]) -> Option<Self> {
        let count = u32::from_le_bytes([element[0], element[1], element[2], element[3]]) as usize;
        let mut position = [0; 8];
        position[..6].copy_from_slice(&element[4..10]);
        let offset = u64::from_le_bytes(position).checked_sub(1)? as usize;
        Some(Self { count, offset })
    }

    /// Writes the slot over `element`. Formats count items in 32 bits, so callers refuse longer values first.
    pub fn put(self, element: &mut [u8]) {
        let count = u32::try_from(self.count).expect("a slot counts its items in 32 bits");
        element.fill(0);
        element[..4].copy_from_slice(&count.to_le_bytes());
        element[4..10].copy_from_slice(&(self.offset as u64 + 1).to_le_bytes()[..6]);
    }
}

impl Elements {
    /// Elements of [`Datatype::string`](crate::Datatype::string).
    pub fn from_strings<S: AsRef<[u8]>>(strings: impl IntoIterator<Item = S>) -> Self {
        let mut elements = Self::default();
        for string in strings {
            elements.push_slot(string.as_ref().len(), string.as_ref());
        }
        elements
    }

    /// Appends a 16-byte element that holds `count` items, whose bytes are `items`.
    pub fn push_slot(&mut self, count: usize, items: &[u8]) {
        let mut element = [0; 16];
        Slot { count, offset: self.heap.len() }.put(&mut element);
        self.bytes.extend_from_slice(&element);
        self.heap.extend_from_slice(items);
    }

    /// The bytes that the slot at the start of `element` points to. `None` is null.
    pub fn items(&self, element: &[u8], item_size: usize) -> Option<&[u8]> {
        Slot::get(element).map(|slot| &self.heap[slot.offset..][..slot.count * item_size])
    }
}

impl From<Vec<u8>> for Elements {
    fn from(bytes: Vec<u8>) -> Self {
        Self { bytes, heap: Vec::new() }
    }
}

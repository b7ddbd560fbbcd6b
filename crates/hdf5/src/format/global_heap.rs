//! Global heap collections (specification III.E).

use esker_error::Result;

use super::{Cursor, Encoder, Sizes, get_address, get_uint, put_uint};

/// The least size of a collection.
pub const MIN_LEN: usize = 4096;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct HeapId {
    pub collection: u64,
    pub index: u32,
}

impl HeapId {
    /// Reads an id from the start of `field`, if it is long enough. A null id is `None`.
    pub fn get(field: &[u8], sizes: Sizes) -> Option<Self> {
        let (address, index) = field.get(..sizes.of_address() + 4)?.split_at(sizes.of_address());
        let collection = get_address(address).filter(|&address| address != 0)?;
        Some(Self { collection, index: get_uint(index) as u32 })
    }

    pub fn put(self, field: &mut [u8], sizes: Sizes) {
        let (address, index) = field.split_at_mut(sizes.of_address());
        put_uint(address, self.collection);
        put_uint(index, self.index.into());
    }
}

/// The collection's header and each object's are of one size.
fn header_len(sizes: Sizes) -> usize {
    (8 + sizes.of_length()).next_multiple_of(8)
}

/// A collection's objects, without the free space after them.
#[derive(Clone)]
pub struct Collection {
    /// The whole size in the file.
    pub len: usize,
    bytes: Vec<u8>,
    /// For each index, where its object's bytes are.
    objects: Vec<Option<(usize, usize)>>,
    count: usize,
}

impl Collection {
    pub fn decode_len(prefix: &[u8], sizes: Sizes) -> Result<usize> {
        let mut cursor = Cursor::new(prefix, sizes, "global heap");
        cursor.signature(b"GCOL")?;
        cursor.version(1..=1)?;
        cursor.skip(3)?;
        Ok(cursor.length()? as usize)
    }

    pub fn decode(mut bytes: Vec<u8>, sizes: Sizes) -> Result<Self> {
        let (len, header) = (bytes.len(), header_len(sizes));
        let mut cursor = Cursor::new(&bytes, sizes, "global heap");
        cursor.skip(header)?;
        let (mut objects, mut count) = (Vec::new(), 0);
        while cursor.rest().len() >= header && !cursor.rest().starts_with(&[0, 0]) {
            let fields = cursor.take(header)?;
            let (index, size) =
                (get_uint(&fields[..2]) as usize, get_uint(&fields[8..][..sizes.of_length()]) as usize);
            objects.resize(objects.len().max(index + 1), None);
            count += usize::from(objects[index].replace((cursor.position(), size)).is_none());
            cursor.skip(size)?;
            cursor.skip((size.next_multiple_of(8) - size).min(cursor.rest().len()))?;
        }
        bytes.truncate(cursor.position());
        Ok(Self { len, bytes, objects, count })
    }

    /// An empty collection with room for an object of `size` bytes.
    pub fn new(size: usize, sizes: Sizes) -> Self {
        Self::empty((2 * header_len(sizes) + size.next_multiple_of(8)).max(MIN_LEN), sizes)
    }

    fn empty(len: usize, sizes: Sizes) -> Self {
        let mut out = Encoder::with_capacity(sizes, len + 8);
        out.bytes(b"GCOL\x01\0\0\0");
        out.length(len as u64);
        out.zeros(header_len(sizes) - out.len());
        Self { len, bytes: out.finish(), objects: Vec::new(), count: 0 }
    }

    pub fn count(&self) -> usize {
        self.count
    }

    pub fn get(&self, index: u32) -> Option<&[u8]> {
        let (start, size) = (*self.objects.get(index as usize)?)?;
        Some(&self.bytes[start..][..size])
    }

    /// Adds an object if there is room, and gives its index.
    pub fn push(&mut self, object: &[u8], sizes: Sizes) -> Option<u32> {
        let index = self.objects.len().max(1);
        let fits = self.bytes.len() + header_len(sizes) + object.len().next_multiple_of(8) <= self.len;
        fits.then(|| self.place(index, object, sizes))
    }

    fn place(&mut self, index: usize, object: &[u8], sizes: Sizes) -> u32 {
        put_object_header(&mut self.bytes, index, object.len(), sizes);
        self.objects.resize(index, None);
        self.objects.push(Some((self.bytes.len(), object.len())));
        self.bytes.extend_from_slice(object);
        self.bytes.resize(self.bytes.len().next_multiple_of(8), 0);
        self.count += 1;
        index as u32
    }

    /// The same collection with only the objects that pass `keep`.
    pub fn retain(&self, keep: impl Fn(u32) -> bool, sizes: Sizes) -> Self {
        let mut kept = Self::empty(self.len, sizes);
        for index in (0..self.objects.len() as u32).filter(|&index| keep(index)) {
            self.get(index).map(|object| kept.place(index as usize, object, sizes));
        }
        kept
    }

    pub fn encode(&self, sizes: Sizes) -> Vec<u8> {
        let mut bytes = Vec::with_capacity(self.len);
        bytes.extend_from_slice(&self.bytes);
        let free = self.len.saturating_sub(bytes.len());
        if free >= header_len(sizes) {
            put_object_header(&mut bytes, 0, free, sizes);
        }
        bytes.resize(self.len, 0);
        bytes
    }
}

fn put_object_header(bytes: &mut Vec<u8>, index: usize, size: usize, sizes: Sizes) {
    let start = bytes.len();
    bytes.resize(start + header_len(sizes), 0);
    put_uint(&mut bytes[start..][..2], index as u64);
    put_uint(&mut bytes[start + 8..], size as u64);
}

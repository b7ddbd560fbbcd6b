//! What a reference names (specification VIII), and which addresses this process holds references to.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

use bstr::BString;
use esker_array::Region;
use esker_array::datatype::ReferenceKind;
use esker_error::Result;
use esker_store::sync::{Mutex, MutexGuard};

use crate::format::global_heap::HeapId;
use crate::format::{Cursor, Sizes, selection};

/// The kinds that a revised reference records in its first byte.
pub const OBJECT: u8 = 2;
pub const REGION: u8 = 3;
pub const ATTRIBUTE: u8 = 4;
pub const EXTERNAL: u8 = 1;
const WHAT: &str = "reference";

/// What an element of a reference type names.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Reference {
    /// The object's file, unless that is the one that holds the reference.
    pub file: Option<BString>,
    pub address: u64,
    pub referent: Referent,
    pin: Option<Pin>,
}

/// The part of an object that a reference names.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Referent {
    Object,
    Region(Region),
    Attribute(BString),
}

/// The device and inode of an object's file. `None` may be any file.
pub type Home = Option<(u64, u64)>;
type Pins = BTreeMap<(u64, Home), usize>;

/// Counts the references in memory. They outlive their files' handles, so the count is the process's. It is split
/// by address, so that threads seldom meet.
static PINS: [Mutex<Pins>; 61] = [const { Mutex::new(Pins::new()) }; 61];

fn pins(address: u64) -> MutexGuard<'static, Pins> {
    PINS[(address % PINS.len() as u64) as usize].lock()
}

#[derive(Debug, Eq)]
struct Pin(u64, Home);

impl Pin {
    fn new(address: u64, home: Home) -> Self {
        *pins(address).entry((address, home)).or_default() += 1;
        Self(address, home)
    }
}

impl PartialEq for Pin {
    fn eq(&self, other: &Self) -> bool {
        self.0 == other.0
    }
}

impl Clone for Pin {
    fn clone(&self) -> Self {
        Self::new(self.0, self.1)
    }
}

impl Drop for Pin {
    fn drop(&mut self) {
        if let Entry::Occupied(count) = pins(self.0).entry((self.0, self.1)).and_modify(|count| *count -= 1)
            && *count.get() == 0
        {
            count.remove();
        }
    }
}

/// Whether a reference in memory may name `address` in the file `home`.
pub fn is_pinned(address: u64, home: Home) -> bool {
    let pins = pins(address);
    let mut same = pins.range((address, None)..).take_while(|(pin, _)| pin.0 == address);
    same.any(|(pin, _)| home.is_none() || pin.1.is_none() || pin.1 == home)
}

/// Gives an object of the global heap.
type Fetch<'a> = &'a dyn Fn(HeapId) -> Result<Vec<u8>>;

fn counted_string(cursor: &mut Cursor<'_>) -> Result<BString> {
    let len = cursor.u16()?;
    Ok(cursor.take(len.into())?.into())
}

impl Reference {
    pub(crate) fn new(file: Option<BString>, address: u64, referent: Referent) -> Self {
        Self { file, address, referent, pin: None }
    }

    /// Keeps the address from reuse for as long as this lives. `home` is the file that it came from.
    pub(crate) fn pinned(self, home: Home) -> Self {
        Self { pin: Some(Pin::new(self.address, home.filter(|_| self.file.is_none()))), ..self }
    }

    /// Decodes one element. `None` is the null reference.
    pub(crate) fn decode(
        sizes: Sizes,
        heap_object: Fetch<'_>,
        kind: ReferenceKind,
        element: &[u8],
    ) -> Result<Option<Self>> {
        let mut cursor = Cursor::new(element, sizes, WHAT);
        let local = |address: Option<u64>, referent| {
            address.filter(|&address| address != 0).map(|address| Self::new(None, address, referent))
        };
        match kind {
            ReferenceKind::Object => Ok(local(cursor.address()?, Referent::Object)),
            ReferenceKind::Region => {
                let Some(id) = HeapId::get(element, sizes) else { return Ok(None) };
                let stored = heap_object(id)?;
                let mut cursor = Cursor::new(&stored, sizes, WHAT);
                Ok(local(cursor.address()?, Referent::Region(selection::decode(&mut cursor)?)))
            }
            ReferenceKind::Revised(_) => Self::decode_revised(sizes, heap_object, &mut cursor),
        }
    }

    fn decode_revised(
        sizes: Sizes,
        heap_object: Fetch<'_>,
        element: &mut Cursor<'_>,
    ) -> Result<Option<Self>> {
        let (kind, external) = (element.u8()?, element.u8()? & EXTERNAL != 0);
        // Only a reference to an object in the same file fits in the element. The others go on in the heap.
        let stored = match kind {
            0 => return Ok(None),
            OBJECT if !external => element.rest().to_vec(),
            OBJECT | REGION | ATTRIBUTE => {
                element.skip(4)?;
                let id = HeapId::get(element.rest(), sizes);
                heap_object(id.ok_or_else(|| element.damaged("it points nowhere"))?)?
            }
            _ => return Err(element.damaged(format!("its kind is {kind}"))),
        };
        let mut cursor = Cursor::new(&stored, sizes, WHAT);
        let address_size = cursor.u8()?;
        let address = cursor.uint(address_size.into())?;
        let file = external.then(|| counted_string(&mut cursor)).transpose()?;
        let referent = match kind {
            OBJECT => Referent::Object,
            // The selection's length and the dataset's rank come first.
            REGION => Referent::Region(cursor.skip(8).and_then(|()| selection::decode(&mut cursor))?),
            _ => Referent::Attribute(counted_string(&mut cursor)?),
        };
        Ok(Some(Self::new(file, address, referent)))
    }
}

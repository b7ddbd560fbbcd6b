//! The formats in `mmd.0`, found by id and decoded when a record first needs them.

use std::ops::Range;
use std::sync::Arc;

use esker_array::ByteOrder;
use esker_error::{Error, ErrorKind, Result, error, fail};
use esker_store::Store;
use esker_store::sync::Mutex;
use foldhash::HashMap;

use crate::format::description::{self, Description, Id, PREFIX_SIZE};
use crate::format::{Cursor, attributes, record, variables};
use crate::window::Window;

/// The most bytes of descriptions to keep decoded.
const CACHE: u64 = 8 << 20;

pub enum Layout {
    Variables(variables::Layout),
    Attributes(attributes::Layout),
    /// A user's struct.
    Other,
}

impl Layout {
    fn decode(bytes: &[u8]) -> Result<Self> {
        let description = Description::decode(bytes)?;
        Ok(match &description.structs[0].name[..] {
            b"MetaData" => Self::Variables(variables::Layout::new(&description)?),
            b"GenericAttributes" => Self::Attributes(attributes::Layout::of_tables(&description)?),
            b"Attributes" => Self::Attributes(attributes::Layout::of_fields(&description)?),
            _ => Self::Other,
        })
    }
}

pub struct Layouts {
    pub store: Arc<dyn Store>,
    order: ByteOrder,
    known: Mutex<Known>,
}

#[derive(Default)]
struct Known {
    places: HashMap<Id, Range<u64>>,
    /// The end of the last entry in `places`.
    scanned: u64,
    decoded: HashMap<Id, Arc<Layout>>,
    decoded_bytes: u64,
}

/// Where the description at `offset` lies, unless the file ends first.
fn entry(
    window: &mut Window<'_>,
    order: ByteOrder,
    offset: u64,
    size: u64,
) -> Result<Option<(Id, Range<u64>)>> {
    let start = offset + PREFIX_SIZE as u64;
    if start > size {
        return Ok(None);
    }
    let bytes = window.get(offset, PREFIX_SIZE as u64, offset.max(16 << 10))?;
    let (id, len) = description::decode_prefix(Cursor { bytes, order })?;
    Ok((len <= size - start).then(|| (id, start..start + len)))
}

impl Layouts {
    pub fn new(store: Arc<dyn Store>, order: ByteOrder) -> Self {
        Self { store, order, known: Mutex::default() }
    }

    fn get(&self, id: Id) -> Result<Arc<Layout>> {
        let known = &mut *self.known.lock();
        if let Some(layout) = known.decoded.get(&id) {
            return Ok(layout.clone());
        }
        let size = self.store.size()?;
        let mut window = Window::new(&*self.store, size);
        while !known.places.contains_key(&id) {
            let Some((id, place)) = entry(&mut window, self.order, known.scanned, size)? else {
                fail!(
                    Damaged,
                    "a record's format is missing: this file is truncated, or the record is damaged"
                );
            };
            known.scanned = place.end;
            known.places.insert(id, place);
        }
        let Range { start, end } = known.places[&id];
        let layout = Arc::new(Layout::decode(window.get(start, end - start, 0)?)?);
        known.decoded_bytes += end - start;
        if known.decoded_bytes > CACHE {
            (known.decoded, known.decoded_bytes) = (HashMap::default(), end - start);
        }
        known.decoded.insert(id, layout.clone());
        Ok(layout)
    }

    /// Visits every whole entry in the first `limit` bytes with where it ends, and says where the last one does.
    pub fn for_each(&self, limit: u64, mut visit: impl FnMut(Id, Layout, u64)) -> Result<u64> {
        let mut walk = || -> Result<u64> {
            let (size, mut end) = (self.store.size()?.min(limit), 0);
            let mut window = Window::new(&*self.store, size);
            while let Some((id, place)) = entry(&mut window, self.order, end, size)? {
                visit(
                    id,
                    Layout::decode(window.get(place.start, place.end - place.start, place.start)?)?,
                    place.end,
                );
                end = place.end;
            }
            Ok(end)
        };
        walk().map_err(|error| error.in_file(self.store.name()))
    }

    /// Where the entries that can be found end, and the damage there, if it is more than a torn write.
    pub fn end(&self, limit: u64) -> Result<(u64, Option<Error>)> {
        let (size, mut end) = (self.store.size()?.min(limit), 0);
        let mut window = Window::new(&*self.store, size);
        loop {
            match entry(&mut window, self.order, end, size).map_err(|error| error.in_file(self.store.name()))
            {
                Ok(Some((_, place))) => end = place.end,
                Err(error) if error.kind() != ErrorKind::Damaged => return Err(error),
                last => return Ok((end, last.err())),
            }
        }
    }

    pub fn recent(&self) -> Recent<'_> {
        Recent { layouts: self, last: None }
    }
}

/// Remembers the last layout, which the next record nearly always has too.
pub struct Recent<'a> {
    layouts: &'a Layouts,
    last: Option<(Id, Arc<Layout>)>,
}

impl Recent<'_> {
    #[inline]
    fn of(&mut self, record: &[u8]) -> Result<&Layout> {
        let id = record::id(record)?;
        self.last.take_if(|last| last.0 != id);
        match &mut self.last {
            Some(last) => Ok(&last.1),
            empty => {
                let layout =
                    self.layouts.get(id).map_err(|error| error.in_file(self.layouts.store.name()))?;
                Ok(&empty.insert((id, layout)).1)
            }
        }
    }

    pub fn variables(&mut self, record: &[u8]) -> Result<&variables::Layout> {
        match self.of(record)? {
            Layout::Variables(layout) => Ok(layout),
            _ => Err(error!(Damaged, "a record of variables has the format of something else")),
        }
    }

    #[inline]
    pub fn attributes(&mut self, record: &[u8]) -> Result<&attributes::Layout> {
        match self.of(record)? {
            Layout::Attributes(layout) => Ok(layout),
            _ => Err(error!(Damaged, "a record of attributes has the format of something else")),
        }
    }
}

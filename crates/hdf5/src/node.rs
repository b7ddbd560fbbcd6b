//! An object in memory: its header, and what has been changed in it but not yet settled.

use std::borrow::Cow;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock, Weak};

use bstr::BString;
use esker_array::Datatype;
use esker_error::{Result, ensure, error, fail};
use foldhash::HashMap;
use parking_lot::{
    MappedRwLockReadGuard, MappedRwLockWriteGuard, Mutex, RwLock, RwLockReadGuard, RwLockWriteGuard,
};

use crate::catalog::Changes;
use crate::dataset::Description;
use crate::engine::{Engine, Structure, Walk};
use crate::format::header::{Header, Message, flag, kind};
use crate::format::shared::{self, Shared};
use crate::format::{Cursor, datatype};
use crate::heap::fractal::FractalHeap;

pub const CONTINUATION: Structure = Structure::sealed("object header", b"OCHK");

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Group,
    Dataset,
    Datatype,
}

#[derive(Default)]
pub struct Node {
    pub header: Header,
    /// Whether the header differs from the journal's.
    pub header_changed: bool,
    /// Whether the transaction lists the object as one to settle.
    pub listed: bool,
    /// Whether elements have been written since it was last settled.
    pub written: bool,
    /// Links, then attributes.
    pub changes: [Option<Box<Changes>>; 2],
    pub dataset: OnceLock<Box<Description>>,
}

impl Node {
    pub fn kind(&self) -> Result<Kind> {
        let has = |kind| self.header.find(kind).is_some();
        if has(kind::SYMBOL_TABLE) || has(kind::LINK_INFO) {
            Ok(Kind::Group)
        } else if has(kind::DATATYPE) {
            Ok(if has(kind::DATASPACE) { Kind::Dataset } else { Kind::Datatype })
        } else {
            fail!(Damaged, "damaged object header: it is of no group, dataset or datatype")
        }
    }

    pub fn description(&self, engine: &Engine) -> Result<&Description> {
        if let Some(description) = self.dataset.get() {
            return Ok(description);
        }
        let description = Box::new(Description::decode(engine, &self.header)?);
        Ok(self.dataset.get_or_init(|| description))
    }

    pub fn description_mut(&mut self, engine: &Engine) -> Result<&mut Description> {
        self.description(engine)?;
        Ok(self.dataset.get_mut().expect("it was just decoded"))
    }
}

/// What all handles on one object share. The node lives as long as a handle or an open transaction needs it.
pub struct Slot {
    pub address: u64,
    /// The path by which the object was first opened or linked.
    pub path: OnceLock<BString>,
    /// Where a dataset's external files or virtual sources are looked for.
    pub prefix: Mutex<Option<Arc<Path>>>,
    node: RwLock<Option<Node>>,
    gone: AtomicBool,
}

impl Slot {
    fn load(&self, engine: &Engine) -> Result<Node> {
        ensure!(!self.is_gone(), Closed, "the object was deleted, moved by another process, or rolled back");
        Ok(Node { header: engine.header(self.address)?, ..Node::default() })
    }

    pub fn read(&self, engine: &Engine) -> Result<MappedRwLockReadGuard<'_, Node>> {
        loop {
            if let Ok(node) = RwLockReadGuard::try_map(self.node.read_recursive(), Option::as_ref) {
                return Ok(node);
            }
            let node = self.load(engine)?;
            // Another thread may have loaded it meanwhile, and be reading it for long.
            if let Some(mut empty) = self.node.try_write() {
                empty.get_or_insert(node);
            }
        }
    }

    /// For a caller that has the engine to itself.
    pub fn write(&self, engine: &Engine) -> Result<MappedRwLockWriteGuard<'_, Node>> {
        let mut node = self.node.write();
        if node.is_none() {
            *node = Some(self.load(engine)?);
        }
        Ok(RwLockWriteGuard::map(node, |node| node.as_mut().expect("it was just loaded")))
    }

    pub fn is_gone(&self) -> bool {
        self.gone.load(Ordering::Relaxed)
    }

    pub fn is_listed(&self) -> bool {
        self.node.read().as_ref().is_some_and(|node| node.listed)
    }

    pub fn is_unlinked(&self) -> bool {
        self.node.read().as_ref().is_some_and(|node| node.header.link_count == 0)
    }

    pub fn blame(&self, error: esker_error::Error) -> esker_error::Error {
        match self.path.get() {
            Some(path) => error.in_object(path),
            None => error.in_object(format_args!("the object at address {}", self.address)),
        }
    }

    pub fn replace(&self, node: Option<Node>) {
        *self.node.write() = node;
    }
}

/// The objects that are open, by address.
#[derive(Default)]
pub struct Slots(Mutex<HashMap<u64, Weak<Slot>>>);

impl Slots {
    pub fn get(&self, address: u64) -> Arc<Slot> {
        let mut slots = self.0.lock();
        if let Some(slot) = slots.get(&address).and_then(Weak::upgrade) {
            return slot;
        }
        if slots.len() == slots.capacity() && slots.len() > 32 {
            slots.retain(|_, slot| slot.strong_count() > 0);
            let live = slots.len();
            slots.reserve(live);
        }
        let slot = Arc::new(Slot {
            address,
            path: OnceLock::new(),
            prefix: Mutex::default(),
            node: RwLock::new(None),
            gone: false.into(),
        });
        slots.insert(address, Arc::downgrade(&slot));
        slot
    }

    /// The slot of a new object. A reference to a deleted one may have left a slot at the same address.
    pub fn create(&self, address: u64) -> Arc<Slot> {
        let stale = self.0.lock().get(&address).and_then(Weak::upgrade);
        stale.inspect(|stale| self.retire(stale));
        self.get(address)
    }

    pub fn open(&self) -> Vec<Arc<Slot>> {
        self.0.lock().values().filter_map(Weak::upgrade).collect()
    }

    /// Ends every handle on the object, so that its address can become another's.
    pub fn retire(&self, slot: &Slot) {
        slot.gone.store(true, Ordering::Relaxed);
        slot.replace(None);
        self.0.lock().remove(&slot.address);
    }
}

impl Engine {
    /// The header at `address` as the journal has it.
    pub fn header(&self, address: u64) -> Result<Header> {
        self.steadily(|| {
            let first = self.read_sized(address, |prefix| Ok(Header::decode_prefix(prefix)?.0.first_len))?;
            let (mut header, prefix) = Header::decode_prefix(&first)?;
            if header.old_version {
                header.decode_messages(&first[prefix..], self.sizes)?;
            } else {
                Self::verify(Structure::sealed("object header", b"OHDR"), address, &first)?;
                header.decode_messages(&first[prefix..first.len() - 4], self.sizes)?;
            }
            let (mut walk, mut next, mut total) = (Walk::default(), 0, 0u64);
            while let Some(&extent) = header.continuations.get(next) {
                next += 1;
                total = total.saturating_add(extent.len);
                if next > 4 {
                    walk.enter(extent.address, extent.len)?;
                    // Blocks that do not overlap are no longer than the file.
                    self.journal.check(crate::format::Extent::new(0, total))?;
                }
                let block = self.journal.read_vec(extent)?;
                if header.old_version {
                    header.decode_messages(&block, self.sizes)?;
                } else {
                    Self::verify(CONTINUATION, extent.address, &block)?;
                    header.decode_messages(block.get(4..block.len() - 4).unwrap_or_default(), self.sizes)?;
                }
            }
            Ok(header)
        })
    }

    pub fn glance(&self, address: u64) -> Result<Option<(crate::Dataspace, Arc<Datatype>)>> {
        let header = self.header(address)?;
        let (Some(space), Some(stored)) = (header.find(kind::DATASPACE), header.find(kind::DATATYPE)) else {
            return Ok(None);
        };
        let (stored, _) = self.datatype(&stored.data, stored.flags & flag::SHARED != 0)?;
        Ok(Some((crate::Dataspace::decode(&self.message(space)?, self.sizes)?, stored)))
    }

    /// The message of `kind` that `pointer` names, and the address of the header that holds it, if one does.
    pub fn shared_message(&self, kind: u16, pointer: &[u8]) -> Result<(Vec<u8>, Option<u64>)> {
        match Shared::decode(pointer, self.sizes)? {
            Shared::Header(address) => {
                let header = self.header(address)?;
                let message = header.find(kind).filter(|message| message.flags & flag::SHARED == 0);
                let message = message
                    .ok_or_else(|| error!(Damaged, "the shared message at address {address} is missing"))?;
                Ok((message.data.to_vec(), Some(address)))
            }
            Shared::Heap(id) => {
                let Some(table) = self.shared_table else {
                    fail!(Damaged, "the table of shared messages is missing")
                };
                let table = self.block(
                    Structure::sealed("shared message table", b"SMTB"),
                    table.address,
                    table.len as usize,
                )?;
                let kind = if kind == kind::OLD_FILL { kind::FILL } else { kind };
                Ok((
                    FractalHeap::open(self, shared::find_heap(&table, self.sizes, kind)?)?
                        .object(self, id)?,
                    None,
                ))
            }
        }
    }

    /// A message's bytes, wherever they are.
    pub fn message<'a>(&self, message: &'a Message) -> Result<Cow<'a, [u8]>> {
        if message.flags & flag::SHARED == 0 {
            return Ok(Cow::Borrowed(&message.data));
        }
        Ok(Cow::Owned(self.shared_message(message.kind, &message.data)?.0))
    }

    /// Decodes a datatype message, and gives the address of the named datatype that it points to, if it does.
    pub fn datatype(&self, bytes: &[u8], is_shared: bool) -> Result<(Arc<Datatype>, Option<u64>)> {
        let decode = |bytes| datatype::decode(&mut Cursor::new(bytes, self.sizes, "datatype")).map(Arc::new);
        if !is_shared {
            return Ok((decode(bytes)?, None));
        }
        let (bytes, named) = self.shared_message(kind::DATATYPE, bytes)?;
        Ok((decode(&bytes)?, named))
    }
}

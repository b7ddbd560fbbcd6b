//! The objects that are open.

use std::ops::{Deref, DerefMut};
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock, Weak};

use bstr::BString;
use esker_error::{Result, ensure};
use foldhash::HashMap;
use parking_lot::{
    MappedRwLockReadGuard, MappedRwLockWriteGuard, Mutex, RwLock, RwLockReadGuard, RwLockWriteGuard,
};

use super::sources::KnownSources;
use crate::dataset::external::Lookup;
use crate::dataset::{Description, SearchPath};
use crate::object::Metadata;
use crate::pager::Pager;

/// An open object: its metadata and, once they are needed, what only a dataset has.
#[derive(Default)]
pub struct Node {
    pub metadata: Metadata,
    /// Whether the transaction lists the object as changed.
    pub listed: bool,
    /// Counts the edits since the node was loaded.
    pub edits: u64,
    /// Whether elements have been written since it was last stored.
    pub written: bool,
    pub dataset: OnceLock<Box<Description>>,
    pub sources: KnownSources,
}

impl Deref for Node {
    type Target = Metadata;

    fn deref(&self) -> &Metadata {
        &self.metadata
    }
}

impl DerefMut for Node {
    fn deref_mut(&mut self) -> &mut Metadata {
        &mut self.metadata
    }
}

impl From<Metadata> for Node {
    fn from(metadata: Metadata) -> Self {
        Self { metadata, ..Self::default() }
    }
}

impl Node {
    pub fn description(&self, pager: &Pager) -> Result<&Description> {
        if let Some(description) = self.dataset.get() {
            return Ok(description);
        }
        let description = Box::new(Description::decode(pager, &self.header)?);
        Ok(self.dataset.get_or_init(|| description))
    }

    pub fn description_mut(&mut self, pager: &Pager) -> Result<&mut Description> {
        self.description(pager)?;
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
    pub view: Mutex<super::View>,
    node: RwLock<Option<Node>>,
    gone: AtomicBool,
    /// See [`crate::Object::revoke`].
    pub revoked: AtomicBool,
}

impl Slot {
    fn load(&self, pager: &Pager) -> Result<Node> {
        ensure!(!self.is_gone(), Closed, "the object was deleted, moved by another process, or rolled back");
        Metadata::read(pager, self.address).map(Node::from)
    }

    pub fn read(&self, pager: &Pager) -> Result<MappedRwLockReadGuard<'_, Node>> {
        loop {
            if let Ok(node) = RwLockReadGuard::try_map(self.node.read_recursive(), Option::as_ref) {
                return Ok(node);
            }
            let node = self.load(pager)?;
            // Another thread may have loaded it meanwhile, and be reading it for long.
            if let Some(mut empty) = self.node.try_write() {
                empty.get_or_insert(node);
            }
        }
    }

    /// For a caller that has the file to itself.
    pub fn write(&self, pager: &Pager) -> Result<MappedRwLockWriteGuard<'_, Node>> {
        let mut node = self.node.write();
        if node.is_none() {
            *node = Some(self.load(pager)?);
        }
        Ok(RwLockWriteGuard::map(node, |node| node.as_mut().expect("it was just loaded")))
    }

    pub fn lookup<'a>(&'a self, search_path: &'a SearchPath) -> Lookup<'a> {
        Lookup { search_path, prefix: &self.prefix }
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

    pub fn check_not_revoked(&self) -> Result<()> {
        let stale = self.revoked.load(Ordering::Acquire) && self.is_unlinked();
        ensure!(!stale, Misuse, "it was deleted or replaced, and its sources have changed: open it again");
        Ok(())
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
            view: Mutex::default(),
            node: RwLock::new(None),
            gone: false.into(),
            revoked: false.into(),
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

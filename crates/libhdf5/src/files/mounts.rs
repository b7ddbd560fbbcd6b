//! Files that stand in for groups of other files.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Weak};

use esker_hdf5::Object;
use parking_lot::Mutex;

use super::{File, Location, Opened};
use crate::c::*;
use crate::plists::{self, Class};

/// The files that are mounted in one, each with the group that it covers.
#[derive(Default)]
pub struct Mounts {
    is_used: AtomicBool,
    children: Mutex<Vec<(Object, Arc<Opened>)>>,
}

impl Mounts {
    pub fn on(&self, object: &Object) -> Option<Arc<Opened>> {
        let children = self.is_used.load(Ordering::Acquire).then(|| self.children.lock())?;
        children.iter().find(|(group, _)| group == object).map(|(_, child)| child.clone())
    }
}

impl Opened {
    fn parent(&self) -> Option<Arc<Self>> {
        self.parent.lock().upgrade()
    }

    /// The file whose root absolute paths start from.
    pub(super) fn top(self: &Arc<Self>) -> Arc<Self> {
        self.parent().map_or_else(|| self.clone(), |parent| parent.top())
    }

    /// This file, and all that are mounted below it.
    pub(super) fn family(self: &Arc<Self>) -> Vec<Arc<Self>> {
        let children: Vec<_> = self.mounts.children.lock().iter().map(|(_, child)| child.clone()).collect();
        [self.clone()].into_iter().chain(children.iter().flat_map(Self::family)).collect()
    }
}

impl Location {
    /// The root of the file that is mounted here, if one is.
    pub(super) fn uncovered(self) -> Self {
        match self.file.mounts.on(&self.object) {
            Some(child) => Self { name: self.name, ..child.root() }.uncovered(),
            None => self,
        }
    }
}

calls! {
    fn H5Fmount(id: hid_t, name: Text, child: hid_t, list: hid_t) [FILE MOUNT "unable to mount file"] {
        // Held so that two calls cannot close a cycle between them.
        static MOUNTING: Mutex<()> = Mutex::new(());
        plists::read(list, Class::FileMount)?;
        let (point, child) = (Location::at(id, name, DEFAULT)?, ids::get::<File>(child)?.0.clone());
        let (_mounting, parent) = (MOUNTING.lock(), &point.file);
        point.group()?;
        ensure!(child.parent().is_none(), FILE, MOUNT, "file is already mounted");
        let is_taken = parent.mounts.on(&point.object).is_some()
            || parent.parent().is_some() && point.object == *parent.engine.root();
        ensure!(!is_taken, FILE, MOUNT, "mount point is already in use");
        let is_cycle = child.family().iter().any(|file| file.number == parent.number);
        ensure!(!is_cycle, FILE, MOUNT, "mount would introduce a cycle");
        ensure!(child.degree == parent.degree, FILE, MOUNT, "mounted file has different file close degree than parent");
        *child.parent.lock() = Arc::downgrade(parent);
        child.family().iter().for_each(|file| file.note_stale_paths());
        parent.mounts.children.lock().push((point.object.clone(), child));
        parent.mounts.is_used.store(true, Ordering::Release);
        Ok(())
    }

    fn H5Funmount(id: hid_t, name: Text) [FILE MOUNT "unable to unmount file"] {
        let root = Location::at(id, name, DEFAULT)?.uncovered();
        let parent = root.file.parent().filter(|_| root.object == *root.file.engine.root());
        let parent = parent.ok_or_else(|| failure!(FILE, MOUNT, "not a mount point"))?;
        parent.mounts.children.lock().retain(|(_, child)| !Arc::ptr_eq(child, &root.file));
        *root.file.parent.lock() = Weak::new();
        root.close()
    }
}

//! The handle on any object: a group, a dataset or a named datatype.

use std::sync::Arc;

use bstr::{BStr, BString};
use esker_array::Datatype;
use esker_error::{Error, Result, ensure, error};

use crate::format::header::{MAX_MESSAGE, flag, kind};
use crate::format::until_nul;
use crate::object::{Kind, messages};
use crate::transaction::{Engine, Node, Slot};
use crate::{Dataset, File, Group};

/// An open object. Handles on one object are equal, and see each other's changes.
#[derive(Clone)]
pub struct Object {
    pub(crate) file: File,
    pub(crate) slot: Arc<Slot>,
}

impl PartialEq for Object {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.slot, &other.slot)
    }
}

impl Eq for Object {}

impl Object {
    pub fn file(&self) -> &File {
        &self.file
    }

    /// The header's address, which never changes. It is also the value of a reference to the object.
    pub fn address(&self) -> u64 {
        self.slot.address
    }

    /// The path by which the object was first opened or linked, for messages.
    pub fn path(&self) -> Option<&BStr> {
        self.slot.path.get().map(|path| path.as_ref())
    }

    /// Whether the file is open and the object still exists.
    pub fn is_valid(&self) -> bool {
        self.file.is_open() && !self.slot.is_gone()
    }

    /// For a virtual dataset that is about to lose its last name, and whose sources will then hold other values.
    /// Its handles refuse to transfer elements, and to be linked or copied, unless a rollback gives it a name again.
    pub fn revoke(&self) {
        self.slot.revoked.store(true, std::sync::atomic::Ordering::Release);
    }

    pub(crate) fn blame(&self, error: Error) -> Error {
        self.slot.blame(error).in_file(self.file.name())
    }

    pub(crate) fn view<T>(&self, read: impl FnOnce(&Engine, &Node) -> Result<T>) -> Result<T> {
        self.file
            .view(|engine| read(engine, &*self.slot.read(&engine.pager)?))
            .map_err(|error| self.blame(error))
    }

    pub(crate) fn edit<T>(&self, change: impl FnOnce(&mut Engine) -> Result<T>) -> Result<T> {
        self.file.edit(change).map_err(|error| self.blame(error))
    }

    pub fn kind(&self) -> Result<Kind> {
        self.view(|_, node| node.kind())
    }

    /// How many hard links name the object, and how many datasets and attributes use it as their type.
    pub fn link_count(&self) -> Result<u32> {
        self.view(|_, node| Ok(node.header.link_count))
    }

    /// Whether every path in the file that has led anywhere since it was opened still leads there.
    pub fn paths_hold(&self) -> Result<bool> {
        self.file.view(|engine| Ok(engine.stamp() == (0, 0)))
    }

    pub fn tracks_times(&self) -> Result<bool> {
        self.view(|_, node| {
            Ok(node.header.times.is_some() || node.header.find(kind::MODIFICATION_TIME).is_some())
        })
    }

    fn expect(self, kind: Kind, name: &str) -> Result<Self> {
        if self.kind()? == kind { Ok(self) } else { Err(self.blame(error!(WrongType, "it is not a {name}"))) }
    }

    pub fn into_group(self) -> Result<Group> {
        self.expect(Kind::Group, "group").map(Group)
    }

    pub fn into_dataset(self) -> Result<Dataset> {
        self.expect(Kind::Dataset, "dataset").map(Dataset::new)
    }

    pub fn named_datatype(&self) -> Result<Arc<Datatype>> {
        self.view(|engine, node| {
            let message =
                node.header.find(kind::DATATYPE).filter(|_| node.header.find(kind::DATASPACE).is_none());
            let message = message.ok_or_else(|| error!(WrongType, "it is not a named datatype"))?;
            Ok(messages::datatype(&engine.pager, &message.data, message.flags & flag::SHARED != 0)?.0)
        })
    }

    pub fn comment(&self) -> Result<Option<BString>> {
        self.view(|_, node| {
            Ok(node.header.find(kind::COMMENT).map(|message| until_nul(&message.data).into()))
        })
    }

    pub fn set_comment(&self, comment: &[u8]) -> Result<()> {
        self.edit(|engine| {
            ensure!(comment.len() < MAX_MESSAGE, Limit, "a comment must be under 64 KiB");
            let mut node = engine.change(&self.slot)?;
            node.header.set(kind::COMMENT, 0, &[comment, &[0]].concat());
            node.header_changed = true;
            Ok(())
        })
    }
}

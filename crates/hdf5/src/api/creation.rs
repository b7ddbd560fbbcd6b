//! What an object's header says of the object itself: how it was made, and how it is stored.

use esker_error::{Result, ensure};

use crate::format::header::{flag, kind};
use crate::format::info::{GroupInfo, Info};
use crate::object::catalog::Catalog;
use crate::{File, Group, Kind, Object};

/// Whether creation order is recorded.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Tracking {
    pub is_tracked: bool,
    pub is_indexed: bool,
}

/// The choices that are made once for an object. Only a group has those about links.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Creation {
    pub tracks_times: bool,
    pub attribute_order: Tracking,
    /// The most compact attributes and the fewest dense ones, if not the defaults.
    pub attribute_limits: Option<[u16; 2]>,
    pub link_order: Tracking,
    pub links: GroupInfo,
}

/// An object's header, in numbers.
#[derive(Clone, Copy, Debug)]
pub struct Summary {
    pub kind: Kind,
    pub link_count: u32,
    /// Access, modification, change and birth, in seconds. 0 if not recorded.
    pub times: [u32; 4],
    pub version: u8,
    pub messages: usize,
    pub blocks: usize,
    /// The bytes of all blocks, and of the messages' data.
    pub size: u64,
    pub used: u64,
    /// A bit for each kind of message that is there, and for each that is shared.
    pub present: u64,
    pub shared: u64,
}

/// How a group holds its links.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LinkStorage {
    SymbolTable,
    Compact,
    Dense,
}

impl Object {
    pub fn creation(&self) -> Result<Creation> {
        self.view(|engine, node| {
            let (header, links) = (&node.header, Catalog::Links.info(&engine.pager, node)?);
            Ok(Creation {
                tracks_times: header.times.is_some() || header.find(kind::MODIFICATION_TIME).is_some(),
                attribute_order: Tracking {
                    is_tracked: header.tracks_order,
                    is_indexed: header.indexes_order,
                },
                attribute_limits: header.phase_change,
                link_order: Tracking {
                    is_tracked: links.next_order.is_some(),
                    is_indexed: links.indexes_order,
                },
                links: header
                    .find(kind::GROUP_INFO)
                    .map(|it| GroupInfo::decode(&it.data))
                    .unwrap_or_default(),
            })
        })
    }

    /// For an object that has just been made, with or without times, and has no links or attributes yet.
    pub fn set_creation(&self, creation: &Creation) -> Result<()> {
        if self.creation()? == *creation {
            return Ok(());
        }
        self.edit(|engine| {
            let mut node = engine.change(&self.slot)?;
            let total = |catalog: Catalog| catalog.total(&engine.pager, &node);
            ensure!(
                total(Catalog::Links)? + total(Catalog::Attributes)? == 0,
                Misuse,
                "the object is not new"
            );
            let Creation { attribute_order, attribute_limits, link_order, links, .. } = *creation;
            node.header.tracks_order = attribute_order.is_tracked;
            node.header.indexes_order = attribute_order.is_indexed;
            node.header.phase_change = attribute_limits;
            if node.kind()? == Kind::Group {
                let next_order = link_order.is_tracked.then_some(0);
                let info = Info { next_order, indexes_order: link_order.is_indexed, dense: None };
                node.header.set(kind::LINK_INFO, 0, &info.encode(engine.pager.sizes, 8));
                node.header.set(kind::GROUP_INFO, flag::CONSTANT, &links.encode());
            }
            node.header_changed = true;
            Ok(())
        })
    }

    pub fn summary(&self) -> Result<Summary> {
        self.view(|_, node| {
            let header = &node.header;
            let kinds = |flags: u8| {
                let messages = header.messages.iter().filter(|it| it.flags & flags == flags && it.kind < 64);
                messages.fold(0, |kinds, message| kinds | 1 << message.kind)
            };
            let changed = header.find(kind::MODIFICATION_TIME).and_then(|it| it.data.get(4..)?.first_chunk());
            Ok(Summary {
                kind: node.kind()?,
                link_count: header.link_count,
                times: header.times.unwrap_or([0, 0, changed.map_or(0, |&it| u32::from_le_bytes(it)), 0]),
                version: if header.old_version { 1 } else { 2 },
                messages: header.messages.len(),
                blocks: 1 + header.continuations.len(),
                size: header.first_len as u64 + header.continuations.iter().map(|it| it.len).sum::<u64>(),
                used: header.messages.iter().map(|it| it.data.len() as u64).sum(),
                present: kinds(0),
                shared: kinds(flag::SHARED),
            })
        })
    }

    /// While the object is open and this stays the same, so do its links, attributes and chunks.
    pub fn revision(&self) -> Result<(u64, u64)> {
        self.view(|engine, node| Ok((engine.generation(), node.edits)))
    }

    /// Counts one more or one fewer use that is no link. At 0 the object goes.
    pub fn count_use(&self, change: i32) -> Result<()> {
        self.edit(|engine| engine.count_link(self.address(), change))
    }
}

impl Group {
    /// Where the links are, or will be after the commit if they have outgrown the header.
    pub fn link_storage(&self) -> Result<LinkStorage> {
        self.view(|engine, node| {
            let Some(info) = node.header.find(kind::GROUP_INFO) else { return Ok(LinkStorage::SymbolTable) };
            let is_dense = Catalog::Links.info(&engine.pager, node)?.dense.is_some()
                || Catalog::Links.total(&engine.pager, node)?
                    > GroupInfo::decode(&info.data).most_compact() as u64;
            Ok(if is_dense { LinkStorage::Dense } else { LinkStorage::Compact })
        })
    }
}

impl File {
    /// The bytes of an address and of a length.
    pub fn field_sizes(&self) -> (usize, usize) {
        (self.sizes().of_address(), self.sizes().of_length())
    }
}

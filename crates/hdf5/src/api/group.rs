//! The handle on a group: its links, and the paths through them.

use std::ops::Deref;

use bstr::{BStr, BString};
use esker_error::{ErrorKind, Result, ensure, error, fail};

use crate::Object;
use crate::dataset::Purpose;
use crate::format::link::{Link, Target};
use crate::journal::Volume;
use crate::object::Kind;
use crate::object::catalog::{Catalog, Entry};
use crate::pager::unless_damaged;
use crate::transaction::{Engine, Slot, components};

/// The most soft and external links that one path may pass, as in the stock library.
const MAX_LINK_DEPTH: u32 = 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Order {
    Name,
    /// Where it is not tracked, links come by name and attributes as they are stored.
    Creation,
}

#[derive(Clone)]
pub struct Group(pub(crate) Object);

impl Deref for Group {
    type Target = Object;

    fn deref(&self) -> &Object {
        &self.0
    }
}

fn missing(name: &[u8]) -> esker_error::Error {
    error!(NotFound, "object '{}' doesn't exist", BStr::new(name))
}

fn link_in(engine: &Engine, group: &Slot, name: &[u8]) -> Result<Option<Link>> {
    Catalog::Links
        .find(&engine.pager, &*group.read(&engine.pager)?, name)?
        .map(|entry| Link::decode(&entry.bytes, engine.pager.sizes))
        .transpose()
}

/// Whether `group` is the object at `top` or lies below it, and is not known to have a path that avoids it.
fn depends_on(engine: &Engine, group: &Slot, top: u64) -> Result<bool> {
    let step = |at: u64, name: &[u8]| match link_in(engine, &engine.slots.get(at), name).ok()??.target {
        Target::Hard(next) if next != top => Some(next),
        _ => None,
    };
    let around =
        group.path.get().and_then(|path| components(path).try_fold(engine.pager.superblock.root, step));
    if around == Some(group.address) {
        return Ok(false);
    }
    // Its path is where it was first opened, and may have changed since.
    let (mut waiting, mut seen) = (vec![top], foldhash::HashSet::default());
    while let Some(address) = waiting.pop() {
        if address == group.address {
            return Ok(true);
        }
        for entry in Catalog::Links.list(&engine.pager, &*engine.slots.get(address).read(&engine.pager)?)? {
            if let Target::Hard(child) = Link::decode(&entry.bytes, engine.pager.sizes)?.target {
                waiting.extend(seen.insert(child).then_some(child));
            }
        }
    }
    Ok(false)
}

impl Group {
    /// Finds one link through the index of names.
    pub fn link(&self, name: &[u8]) -> Result<Option<Link>> {
        self.file.view(|engine| link_in(engine, &self.slot, name)).map_err(|error| self.blame(error))
    }

    pub fn links(&self, order: Order) -> Result<Vec<Link>> {
        self.view(|engine, node| {
            let mut links = Catalog::links(&engine.pager, node)?;
            if order == Order::Name || Catalog::Links.info(&engine.pager, node)?.next_order.is_none() {
                links.sort_by(|a, b| a.name.cmp(&b.name));
            }
            Ok(links)
        })
    }

    /// As [`Group::links`], for a caller that will open them all. A remote file fetches their headers together.
    pub fn links_to_follow(&self, order: Order) -> Result<Vec<Link>> {
        let links = self.links(order)?;
        self.file.view(|engine| {
            let Volume { store, base } = engine.pager.journal.volume();
            let address = |link: &Link| match link.target {
                Target::Hard(address) => Some(base.saturating_add(address)),
                _ => None,
            };
            store.expect(&links.iter().filter_map(address).collect::<Vec<_>>())
        })?;
        Ok(links)
    }

    /// How many links the group has.
    pub fn link_total(&self) -> Result<u64> {
        self.view(|engine, node| Catalog::Links.total(&engine.pager, node))
    }

    pub fn tracks_link_order(&self) -> Result<bool> {
        Ok(self.next_link_order()?.is_some())
    }

    /// The creation order that the next link would get. It equals [`Group::link_total`] if none was ever removed.
    pub fn next_link_order(&self) -> Result<Option<u64>> {
        self.view(|engine, node| Ok(Catalog::Links.info(&engine.pager, node)?.next_order))
    }

    pub fn link_by_order(&self, order: u64) -> Result<Option<Link>> {
        self.view(|engine, node| {
            Catalog::Links
                .find_by_order(&engine.pager, node, order)?
                .map(|entry| Link::decode(&entry.bytes, engine.pager.sizes))
                .transpose()
        })
    }

    /// Opens what one of this group's links leads to.
    pub fn follow(&self, link: &Link) -> Result<Object> {
        self.step(link, &mut 0)
    }

    /// Opens the object at `path`, which starts at the root if it begins with a slash.
    pub fn get(&self, path: &[u8]) -> Result<Object> {
        self.walk(path, &mut 0)
    }

    fn walk(&self, path: &[u8], depth: &mut u32) -> Result<Object> {
        let start = if path.starts_with(b"/") { self.file.root().0 } else { self.0.clone() };
        components(path).try_fold(start, |object, name| {
            let group = Group(object);
            // One look at the file, so that no refresh comes between the link and its object.
            let found = group.file.view(|engine| {
                let link = link_in(engine, &group.slot, name)?.ok_or_else(|| missing(name))?;
                Ok(match link.target {
                    Target::Hard(address) => Ok(group.child(engine, name, address)?),
                    _ => Err(link),
                })
            });
            found.map_err(|error| group.blame(error))?.or_else(|link| group.step(&link, depth))
        })
    }

    fn name_child(&self, child: &Slot, name: &[u8]) {
        // The paths in a deep chain of groups would add up to its square.
        if let Some(path) = self.slot.path.get().filter(|path| path.len() <= 4096) {
            child.path.get_or_init(|| {
                BString::from([path.strip_suffix(b"/").unwrap_or(path), b"/", name].concat())
            });
        }
    }

    fn child(&self, engine: &Engine, name: &[u8], address: u64) -> Result<Object> {
        let slot = engine.slots.get(address);
        self.name_child(&slot, name);
        drop(slot.read(&engine.pager).map_err(|error| slot.blame(error))?);
        Ok(Object { file: self.file.clone(), slot })
    }

    fn step(&self, link: &Link, depth: &mut u32) -> Result<Object> {
        let mut step = || {
            *depth += u32::from(!matches!(link.target, Target::Hard(_)));
            ensure!(
                *depth <= MAX_LINK_DEPTH,
                Limit,
                "too many links: {} passes more than {MAX_LINK_DEPTH}, or a cycle",
                link.name
            );
            match &link.target {
                Target::Hard(address) => self.file.view(|engine| self.child(engine, &link.name, *address)),
                Target::Soft(path) => self.walk(path, depth),
                Target::External { file, path } => match self.file.linked(file, Purpose::ExternalLink)? {
                    Some(file) => file.root().walk(path, depth),
                    None => fail!(
                        NotFound,
                        "the external link {} names the file {file}, which was not found",
                        link.name
                    ),
                },
                Target::UserDefined { class, .. } => {
                    fail!(Unsupported, "{} is a user-defined link, of class {class}", link.name)
                }
            }
        };
        step().map_err(|error| self.blame(error))
    }

    fn add(&self, engine: &mut Engine, name: &[u8], target: Target) -> Result<()> {
        let valid = components(name).next() == Some(name) && !name.contains(&0);
        ensure!(valid, Misuse, "{:?} cannot be a link's name", BStr::new(name));
        let mut node = engine.change(&self.slot)?;
        ensure!(
            Catalog::Links.find(&engine.pager, &node, name)?.is_none(),
            Exists,
            "name already exists: {}",
            BStr::new(name)
        );
        let changes = Catalog::Links.changes(&engine.pager, &mut node)?;
        let order = changes.next_order();
        let link = Link { name: name.into(), order: changes.tracks_order().then_some(order), target };
        changes.insert(Entry::new(name, order, link.encode(engine.pager.sizes)?));
        engine.hold(1);
        Ok(())
    }

    /// Gives `object` one more name.
    pub fn insert(&self, name: &[u8], object: &Object) -> Result<()> {
        self.edit(|engine| {
            ensure!(object.file == self.file, Misuse, "a hard link cannot lead to another file");
            object.slot.check_not_revoked().map_err(|error| object.slot.blame(error))?;
            let node = engine.change(&object.slot)?;
            let may_close_cycle = node.header.link_count > 0 && matches!(node.kind(), Ok(Kind::Group));
            drop(node);
            self.add(engine, name, Target::Hard(object.address()))?;
            if may_close_cycle {
                let mut node = engine.change(&self.slot)?;
                Catalog::Links.changes(&engine.pager, &mut node)?.may_close_cycle = true;
            }
            self.name_child(&object.slot, name);
            engine.count_link(object.address(), 1)
        })
    }

    /// Opens the group `name`, or makes it. Threads that ask at once get the same one.
    pub fn require_group(&self, name: &[u8], track_order: bool) -> Result<Group> {
        if self.link(name)?.is_none() {
            let made = self.file.create_group(track_order)?;
            match self.insert(name, &made) {
                Err(error) if error.kind() == ErrorKind::Exists => {}
                inserted => return inserted.map(|()| made),
            }
        }
        self.get(name)?.into_group()
    }

    pub fn insert_link(&self, name: &[u8], target: Target) -> Result<()> {
        match target {
            Target::Hard(address) => self.insert(name, &self.file.object_at(address)?),
            target => self.edit(|engine| self.add(engine, name, target)),
        }
    }

    fn take(&self, engine: &mut Engine, name: &[u8]) -> Result<()> {
        engine.note_unlink();
        let mut node = engine.change(&self.slot)?;
        Catalog::Links.changes(&engine.pager, &mut node).map(|changes| changes.remove(name))
    }

    /// Fails now if a later [`Group::take`] would.
    fn begin_changes(&self, engine: &mut Engine) -> Result<()> {
        let mut node = engine.change(&self.slot)?;
        Catalog::Links.changes(&engine.pager, &mut node).map(drop)
    }

    /// Removes a link. An object goes, and its space is reused, once no link and no handle has it.
    pub fn remove(&self, name: &[u8]) -> Result<()> {
        self.edit(|engine| {
            let link = link_in(engine, &self.slot, name)?.ok_or_else(|| missing(name))?;
            self.take(engine, name)?;
            if let Target::Hard(address) = link.target {
                unless_damaged(engine.count_link(address, -1))?;
            }
            Ok(())
        })
    }

    /// Moves a link to group `to`, where it goes last in creation order.
    pub fn move_link(&self, name: &[u8], to: &Group, new_name: &[u8]) -> Result<()> {
        self.edit(|engine| {
            ensure!(to.file == self.file, Misuse, "a link cannot be moved to another file");
            let link = link_in(engine, &self.slot, name)?.ok_or_else(|| missing(name))?;
            if self.0 == to.0 && name == new_name {
                return Ok(());
            }
            if let Target::Hard(moved) = link.target {
                // It would be lost, with all that it holds.
                let inside = self.0 != to.0 && depends_on(engine, &to.slot, moved)?;
                ensure!(!inside, Misuse, "a group cannot be moved into itself");
            }
            self.begin_changes(engine)?;
            to.add(engine, new_name, link.target)?;
            self.take(engine, name)
        })
    }
}

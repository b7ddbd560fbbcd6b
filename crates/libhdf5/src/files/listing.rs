//! Links and attributes in order: by number, one after another, and all through a tree of groups.
//!
//! A file keeps its last few listings while their objects stay the same, so a loop by number lists once.

use std::collections::VecDeque;
use std::ffi::CStr;
use std::sync::Arc;

use bstr::BString;
use esker_hdf5::{Link, Object, Order, Target};
use foldhash::HashSet;
use parking_lot::Mutex;

use super::Location;
use crate::c::*;
use crate::plists;

const MOST_KEPT: usize = 16;

/// `H5_index_t` and `H5_iter_order_t`. The native direction is upwards.
#[derive(Clone, Copy)]
pub struct Index {
    order: Order,
    descends: bool,
}

impl Index {
    pub const BY_NAME: Self = Self { order: Order::Name, descends: false };
    pub const BY_CREATION: Self = Self { order: Order::Creation, descends: false };

    pub fn new(index: c_int, direction: c_int) -> Result<Self> {
        ensure!((0..=1).contains(&index), ARGS, BADVALUE, "invalid index type specified");
        ensure!((0..=2).contains(&direction), ARGS, BADVALUE, "invalid iteration order specified");
        Ok(Self { order: if index == 0 { Order::Name } else { Order::Creation }, descends: direction == 1 })
    }
}

struct Kept<T> {
    object: Object,
    revision: (u64, u64),
    order: Order,
    items: Arc<VecDeque<T>>,
}

/// The latest last.
pub struct Cache<T>(Mutex<Vec<Kept<T>>>);

impl<T> Default for Cache<T> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<T: Clone> Cache<T> {
    fn get(
        &self,
        object: &Object,
        index: Index,
        list: impl FnOnce() -> Result<Vec<T>>,
    ) -> Result<Listing<T>> {
        let (revision, Index { order, descends }) = (object.revision()?, index);
        let mut all = self.0.lock();
        let old =
            all.iter().rposition(|it| it.object == *object && it.order == order).map(|at| all.remove(at));
        let items = match old.filter(|old| old.revision == revision) {
            Some(old) => old.items,
            None => {
                drop(all);
                let items = Arc::new(list()?.into());
                all = self.0.lock();
                items
            }
        };
        if all.len() >= MOST_KEPT {
            all.remove(0);
        }
        all.push(Kept { object: object.clone(), revision, order, items: Arc::clone(&items) });
        Ok(Listing { items, descends })
    }

    /// Lets go of the objects that are quick to list again. One that is held cannot give up its space when it is deleted.
    pub fn forget_short(&self) {
        self.0.lock().retain(|kept| kept.items.len() > 256);
    }

    /// Runs `remove`, which takes one item from the object, and takes it from the listings too.
    pub fn remove(
        &self,
        object: &Object,
        is_it: impl Fn(&T) -> bool,
        remove: impl FnOnce() -> Result,
    ) -> Result {
        let before = object.revision()?;
        remove()?;
        let after = object.revision()?;
        let is_alone = after == (before.0, before.1 + 1);
        for kept in
            self.0.lock().iter_mut().filter(|it| is_alone && it.object == *object && it.revision == before)
        {
            let items = Arc::make_mut(&mut kept.items);
            if items.back().is_some_and(&is_it) {
                items.pop_back();
            } else if let Some(at) = items.iter().position(&is_it) {
                items.remove(at);
            }
            kept.revision = after;
        }
        Ok(())
    }

    fn drop_unlinked(&self) {
        let all = std::mem::take(&mut *self.0.lock());
        let linked: Vec<_> =
            all.into_iter().filter(|it| it.object.link_count().is_ok_and(|count| count > 0)).collect();
        *self.0.lock() = linked;
    }
}

#[derive(Default)]
pub struct Listings {
    pub links: Cache<Link>,
    pub attributes: Cache<BString>,
    /// Where the last search for a name met each object, by its address.
    pub paths: Mutex<foldhash::HashMap<u64, BString>>,
}

impl Listings {
    /// Lets go of the objects that were deleted, so that a commit can free them.
    pub fn drop_unlinked(&self) {
        self.links.drop_unlinked();
        self.attributes.drop_unlinked();
    }
}

/// Items as they were at one moment.
pub struct Listing<T> {
    items: Arc<VecDeque<T>>,
    descends: bool,
}

impl<T> Listing<T> {
    pub fn get(&self, number: hsize_t) -> Result<&T> {
        let (number, len) = (number as usize, self.items.len());
        ensure!(number < len, ARGS, BADVALUE, "index out of bound");
        Ok(&self.items[if self.descends { len - 1 - number } else { number }])
    }

    /// Calls `each` from `*next` on until it gives other than 0, and counts in `*next`.
    pub fn iterate(&self, next: &mut hsize_t, mut each: impl FnMut(&T) -> Result<herr_t>) -> Result<herr_t> {
        if *next > 0 {
            self.get(*next)?;
        }
        for number in *next..self.items.len() as hsize_t {
            let status = each(self.get(number)?)?;
            *next = number + 1;
            if status != 0 {
                return verdict(status);
            }
        }
        Ok(0)
    }
}

pub fn verdict(status: herr_t) -> Result<herr_t> {
    ensure!(status >= 0, SYM, CANTNEXT, "iteration operator failed");
    Ok(status)
}

pub fn operator<F>(callback: Option<F>) -> Result<F> {
    callback.ok_or_else(|| failure!(ARGS, BADVALUE, "no operator specified"))
}

impl Location {
    pub(super) fn links(&self, index: Index) -> Result<Listing<Link>> {
        self.file.listings.links.get(&self.object, index, || {
            let group = self.group()?;
            let is_known = index.order == Order::Name || group.tracks_link_order()?;
            ensure!(is_known, SYM, NOTFOUND, "creation order not tracked for links in group");
            Ok(group.links(index.order)?)
        })
    }

    pub(super) fn attribute_names(&self, index: Index) -> Result<Listing<BString>> {
        self.file
            .listings
            .attributes
            .get(&self.object, index, || Ok(self.object.attribute_names(index.order)?))
    }
}

/// Calls `each` with every link below a group, depth first, until it gives other than 0. It gets the link's path, and
/// the object of a hard link if that was not met before. A group that tracks no creation order goes by name.
pub fn visit(
    start: &Location,
    index: Index,
    mut each: impl FnMut(&CStr, &Link, Option<&Location>) -> Result<herr_t>,
) -> Result<herr_t> {
    let enter = |location: Location, path_len: usize| -> Result<_> {
        let group = location.group()?;
        let mut links = group.links_to_follow(index.order)?;
        if !index.descends {
            links.reverse();
        }
        Ok((Location { name: None, ..location }, group, links, path_len))
    };
    let key = |location: &Location| (location.file.number, location.object.address());
    let (mut open, mut seen) = (vec![enter(start.clone(), 0)?], HashSet::from_iter([key(start)]));
    let (mut path, access) = (Vec::new(), plists::defaults());
    while let Some((parent, group, links, path_len)) = open.last_mut() {
        let Some(link) = links.pop() else {
            open.pop();
            continue;
        };
        path.truncate(*path_len);
        path.extend(link.name.iter().chain(&[0]));
        let child = matches!(link.target, Target::Hard(_)).then(|| parent.follow(group, &link, &access));
        let child = child.transpose()?.filter(|child| seen.insert(key(child)));
        let status = each(CStr::from_bytes_until_nul(&path).unwrap_or_default(), &link, child.as_ref())?;
        if status != 0 {
            return verdict(status);
        }
        if let Some(child) =
            child.filter(|it| it.object.kind().is_ok_and(|kind| kind == esker_hdf5::Kind::Group))
        {
            path.pop();
            path.push(b'/');
            open.push(enter(child, path.len())?);
        }
    }
    Ok(0)
}

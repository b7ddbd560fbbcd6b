//! The other files that a file names: in external links, virtual datasets and external storage.
//!
//! Such a file is open, and so locked, only while something needs it: a handle on one of its objects, a handle on a
//! virtual dataset that has read it, or changes that wait for a commit.

use std::collections::VecDeque;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, OnceLock, Weak};

use bstr::{BStr, BString};
use esker_error::{ErrorKind, Result};
use esker_store::sync::Mutex;
use esker_store::{Access, DecodedChunks, Locking, is_url};
use foldhash::HashMap;
use smallvec::{SmallVec, smallvec};

use crate::Dataset;
use crate::api::file::{File, WeakFile};
use crate::dataset::Purpose;
use crate::format::Libver;
use crate::journal::Journal;
use crate::pager::Chunks;
use crate::transaction::{Engine, Options};

/// The most sources that virtual datasets keep open between reads, and the most files that stay open only for their
/// changes. Each takes a descriptor.
const MOST_KEPT: usize = 64;
/// The id of the file that the caller opened.
const HEAD: u64 = 0;

/// The id of the file that holds a name, the name, what it is for, and the dataset's prefix.
type Name = (u64, BString, Purpose, Option<Arc<Path>>);
/// The address of a [`Claim`], and the id of its dataset's file.
type ClaimId = (usize, u64);

#[derive(PartialEq, Eq)]
enum Identity {
    Inode(u64, u64),
    Url(PathBuf),
}

/// One file's place among those that were opened from one another.
#[derive(Default)]
pub struct Linked {
    place: OnceLock<Place>,
    /// Whether it is among [`Kept::edited`].
    is_edited: AtomicBool,
}

struct Place {
    family: Arc<Family>,
    id: u64,
    /// The files whose links led here. It commits, rolls back and closes with each of them.
    owners: Vec<WeakFile>,
}

/// The files that were opened from one another, so that each is open once.
struct Family {
    /// Held while a file is opened.
    table: Mutex<Table>,
    /// Held for no I/O, since a handle may be dropped on any thread. So no file is dropped under it.
    kept: Mutex<Kept>,
    /// Counts the times that a member other than the head was seen to change.
    changes: AtomicU64,
    /// A writer has no snapshot, so neither have the files that it can only read.
    is_writers: bool,
    /// The head's cache. If that was given a size, the size is for them all.
    chunks: Weak<DecodedChunks>,
}

#[derive(Default)]
struct Table {
    members: Vec<Member>,
    last_id: u64,
    by_name: HashMap<Name, (PathBuf, WeakFile)>,
    /// Each path that was tried, as it was then or at the last refresh. `None` if there was no file.
    versions: HashMap<PathBuf, Option<Version>>,
}

struct Member {
    id: u64,
    identity: Identity,
    file: WeakFile,
}

#[derive(Default)]
struct Kept {
    /// Oldest first, each with the claims on it.
    sources: VecDeque<(File, SmallVec<[ClaimId; 1]>)>,
    edited: Vec<File>,
    /// Nothing is left to commit what is edited, so each file does that as its last handle goes.
    is_headless: bool,
}

/// What tells whether a file has changed, without keeping it open.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Version {
    inode: (u64, u64),
    /// The size and the time of the last change.
    stamp: (u64, (i64, i64)),
    commit: Option<u64>,
}

/// Keeps a virtual dataset's sources open for as long as its handle lives.
#[derive(Default)]
pub(crate) struct Claim(OnceLock<(Arc<Family>, u64)>);

impl Version {
    /// The commit is left for the caller to find.
    fn of(path: &Path) -> Option<Self> {
        let found = esker_store::platform::stat_at(path).ok().filter(|found| found.metadata.is_file())?;
        let stamp = (found.metadata.len(), found.modified);
        Some(Self { inode: found.identity(), stamp, commit: None })
    }

    /// Brings `known` up to date, and says whether the file's contents may have changed.
    fn update(known: &mut Option<Self>, path: &Path) -> bool {
        let mut now = Self::of(path);
        if now == *known {
            return false;
        }
        if let Some(now) = &mut now {
            let unlocked = Options { locking: Locking::Off, ..Options::default() };
            let store = esker_store::open(path, Access::Read, Locking::Off);
            let file = store.and_then(|store| File::from_store(store, Access::Read, &unlocked));
            now.commit = file.ok().and_then(|it| it.logged_commit());
        }
        let commit = |version: Option<Self>| version?.commit;
        let before = std::mem::replace(known, now);
        commit(now).is_none() || commit(now) != commit(before)
    }
}

impl Table {
    /// Forgets the files that have closed.
    fn prune(&mut self) {
        self.members.retain(|member| !member.file.is_dropped());
        if self.by_name.len() == self.by_name.capacity() {
            self.by_name.retain(|_, (_, file)| !file.is_dropped());
        }
    }

    fn find(&self, identity: &Identity, is_wanted: impl Fn(&File) -> bool) -> Option<File> {
        let same = self.members.iter().filter(|member| member.identity == *identity);
        same.filter_map(|member| member.file.upgrade()).find(is_wanted)
    }
}

impl Family {
    fn release(&self, is_released: impl Fn(&File, &ClaimId) -> bool) {
        let mut kept = self.kept.lock();
        kept.sources.iter_mut().for_each(|(file, claims)| claims.retain(|claim| !is_released(file, claim)));
        let unclaimed: VecDeque<_>;
        (unclaimed, kept.sources) = kept.sources.drain(..).partition(|(_, claims)| claims.is_empty());
        drop(kept);
        drop(unclaimed);
    }

    /// Commits the oldest files that only their changes keep open, which closes them, to make room for one more.
    fn commit_oldest(&self) {
        let kept = self.kept.lock();
        let idle =
            kept.edited.iter().filter(|file| Arc::strong_count(&file.0) == 1 && !file.0.gate.is_held());
        let oldest: Vec<_> = idle.rev().skip(MOST_KEPT - 1).cloned().collect();
        drop(kept);
        // One that fails stays among the edited, for the next commit to report.
        oldest.into_iter().for_each(|file| _ = file.commit());
    }

    fn lose_head(&self) {
        let mut kept = self.kept.lock();
        kept.is_headless = true;
        let edited = std::mem::take(&mut kept.edited);
        drop(kept);
        drop(edited);
    }
}

impl Claim {
    /// `holder` has the mapping that names `source`. A writer is not kept, since it would keep others out.
    fn keep(&self, holder: &File, source: &File) {
        let Some(place) = holder.0.linked.place.get().filter(|_| holder != source && !source.is_writable())
        else {
            return;
        };
        let (family, id) = self.0.get_or_init(|| (place.family.clone(), place.id));
        let (mut kept, claim) = (family.kept.lock(), (std::ptr::from_ref(self).addr(), *id));
        match kept.sources.iter_mut().rev().find(|(file, _)| file == source) {
            Some((_, claims)) if claims.contains(&claim) => {}
            Some((_, claims)) => claims.push(claim),
            None => kept.sources.push_back((source.clone(), smallvec![claim])),
        }
        let oldest = if kept.sources.len() > MOST_KEPT { kept.sources.pop_front() } else { None };
        drop(kept);
        drop(oldest);
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        if let Some((family, _)) = self.0.get() {
            let address = std::ptr::from_ref(self).addr();
            family.release(|_, claim| claim.0 == address);
        }
    }
}

impl Linked {
    /// How many times a file that this one may read from was seen to change.
    pub fn changes(&self) -> u64 {
        self.place.get().map_or(0, |place| place.family.changes.load(Ordering::Acquire))
    }

    /// Whether the file has looked for another, or was found by one.
    pub fn has_family(&self) -> bool {
        self.place.get().is_some()
    }

    pub(crate) fn owners(&self) -> &[WeakFile] {
        self.place.get().map_or(&[], |place| &place.owners)
    }
}

impl Drop for Linked {
    fn drop(&mut self) {
        if let Some(place) = self.place.get().filter(|place| place.id == HEAD) {
            place.family.lose_head();
        }
    }
}

/// `None` if there is no such file. Of a URL, only opening it tells.
fn identity(path: &Path) -> Option<Identity> {
    if is_url(path) {
        return Some(Identity::Url(path.to_owned()));
    }
    Version::of(path).map(|Version { inode, .. }| Identity::Inode(inode.0, inode.1))
}

impl Dataset {
    /// The file that one of this virtual dataset's mappings names, if it exists.
    pub(crate) fn source_file(&self, name: &[u8], to_write: bool) -> Result<Option<File>> {
        let prefix = self.slot.prefix.lock().clone();
        let source = self.file().linked_under(prefix, name, Purpose::VirtualSource, to_write)?;
        Ok(source.inspect(|source| self.keep_open(source)))
    }

    /// Keeps a file that this virtual dataset reads open for its handle's later reads.
    pub(crate) fn keep_open(&self, source: &File) {
        self.1.keep(self.file(), source);
    }

    /// Makes this a source of `outer`, whose handle then keeps this one's own sources open too.
    pub(crate) fn under(self, outer: &Self) -> Self {
        Self(self.0, outer.1.clone())
    }
}

impl File {
    /// Lets a file in memory name other files, as if it lay at `path`. Only the first call counts.
    pub fn assume_path(&self, path: &Path) -> Result<()> {
        let path = std::path::absolute(path)?;
        self.view(|engine| {
            engine.search_path.assume(path);
            Ok(())
        })
    }

    /// Where an external link to `name` leads, if there is such a file. It is not opened.
    pub fn locate_linked(&self, prefix: Option<&Path>, name: &[u8]) -> Result<Option<PathBuf>> {
        let places = self.view(|engine| engine.search_path.places(prefix, name, Purpose::ExternalLink))?;
        Ok(places.into_iter().find(|path| identity(path).is_some()))
    }

    /// The file that `name` means here, if it exists. A virtual dataset calls its own file `.`.
    pub fn linked(&self, name: &[u8], purpose: Purpose) -> Result<Option<File>> {
        self.linked_under(None, name, purpose, true)
    }

    fn linked_under(
        &self,
        prefix: Option<Arc<Path>>,
        name: &[u8],
        purpose: Purpose,
        to_write: bool,
    ) -> Result<Option<File>> {
        if name == b"." && purpose == Purpose::VirtualSource {
            return Ok(Some(self.clone()));
        }
        let _busy = esker_store::hold_forks();
        let Place { family, id, .. } = self.place()?;
        let key = (*id, BStr::new(name).to_owned(), purpose, prefix);
        let known = family.table.lock().by_name.get(&key).cloned();
        let file = match known.and_then(|(path, file)| Some((path, file.upgrade()?))) {
            // A reader keeps its snapshot, but a writer must find what the path leads to now.
            Some((_, file)) if !family.is_writers => Some(file),
            known => self.search(key, known.as_ref().map(|known| &*known.0), to_write)?,
        };
        let Some(file) = file else { return Ok(None) };
        if family.is_writers && file != *self && !file.is_writable() {
            file.store()?.path().map_or(Ok(()), esker_store::commit_for_reader)?;
            if file.is_behind()? {
                file.advance(false)?;
                family.changes.fetch_add(1, Ordering::Release);
            }
        }
        Ok(Some(file))
    }

    /// The file's place, which is at the head of a new family unless another opened it.
    fn place(&self) -> Result<&Place> {
        if let Some(place) = self.0.linked.place.get().filter(|_| self.is_open()) {
            return Ok(place);
        }
        let (own, chunks) = self
            .view(|engine| Ok((engine.search_path.path().and_then(identity), engine.pager.chunks.cache())))?;
        Ok(self.0.linked.place.get_or_init(|| {
            let head = own.map(|identity| Member { id: HEAD, identity, file: self.downgrade() });
            let family = Family {
                table: Mutex::new(Table { members: head.into_iter().collect(), ..Table::default() }),
                kept: Mutex::default(),
                changes: 0.into(),
                is_writers: self.is_writable(),
                chunks,
            };
            Place { family: Arc::new(family), id: HEAD, owners: Vec::new() }
        }))
    }

    /// Looks where the name `led` the last time, and then along the search path.
    fn search(&self, key: Name, led: Option<&Path>, to_write: bool) -> Result<Option<File>> {
        let (search_path, family) =
            (self.view(|engine| Ok(engine.search_path.clone()))?, &self.place()?.family);
        // What is done through a file in memory must not last, and a forked child only reads.
        let may_edit = self.0.writer == Some(esker_store::process_id()) && search_path.path().is_some();
        if may_edit {
            family.commit_oldest();
        }
        let mut table = family.table.lock();
        table.prune();
        for path in
            led.map(Into::into).into_iter().chain(search_path.places(key.3.as_deref(), &key.1, key.2)?)
        {
            let is_new = !is_url(&path) && !table.versions.contains_key(&path);
            if is_new {
                table.versions.insert(path.clone(), Version::of(&path));
            }
            let file = match self.member_at(&mut table, &path, may_edit, to_write) {
                Err(error) if error.kind() == ErrorKind::NotFound => continue,
                Ok(None) => continue,
                Ok(Some(file)) => file,
                failed => return failed,
            };
            if let Some(Some(version)) = table.versions.get_mut(&path).filter(|_| is_new) {
                version.commit = file.logged_commit();
            }
            let path = if is_url(&path) { path } else { std::path::absolute(path)? };
            table.by_name.insert(key, (path, file.downgrade()));
            return Ok(Some(file));
        }
        Ok(None)
    }

    /// The family's file at `path`, opened as this one was. It is a writer if the process has one to share, or if it
    /// is wanted `to_write` and can be had. It is never loaded, since it may be open for one read.
    fn member_at(
        &self,
        table: &mut Table,
        path: &Path,
        may_edit: bool,
        to_write: bool,
    ) -> Result<Option<File>> {
        let (Place { family, owners, .. }, Some(identity)) = (self.place()?, identity(path)) else {
            return Ok(None);
        };
        if let Some(head) = table.find(&identity, |file| file.0.linked.owners().is_empty()) {
            return Ok(Some(head));
        }
        let has_writer = family.is_writers && esker_store::writer_of(path).is_some();
        if let Some(writer) = table.find(&identity, |file| file.is_writable() && file.0.gate.has_handles()) {
            return Ok(Some(writer));
        }
        let libver = if has_writer { Libver::default() } else { self.libver() };
        let open = |access| {
            File::open_with(path, access, &Options { load: false, libver, ..self.0.options.clone() })
        };
        let reader = table.find(&identity, |file| !file.is_writable());
        let file = match (may_edit && (to_write || has_writer) && !is_url(path)).then(|| open(Access::Edit)) {
            Some(Ok(writer)) => {
                family.release(|file, _| Some(file) == reader.as_ref());
                writer
            }
            Some(Err(error)) if !matches!(error.kind(), ErrorKind::Locked | ErrorKind::Io) => {
                return Err(error);
            }
            _ if reader.is_some() => return Ok(reader),
            _ => open(Access::Read)?,
        };
        let has_size = self.0.options.chunk_cache.is_some() && !file.0.gate.is_shared();
        if let Some(cache) = family.chunks.upgrade().filter(|_| has_size) {
            file.with_engine(|engine| {
                engine.pager.chunks = Chunks::new(cache);
                Ok(())
            })?;
        }
        table.last_id += 1;
        table.members.push(Member { id: table.last_id, identity, file: file.downgrade() });
        let owners = owners.iter().cloned().chain([self.downgrade()]).collect();
        file.0.linked.place.get_or_init(|| Place { family: family.clone(), id: table.last_id, owners });
        Ok(Some(file))
    }

    fn logged_commit(&self) -> Option<u64> {
        let of = |engine: &Engine| match &engine.pager.journal {
            Journal::Reader(snapshot) => Ok(snapshot.logged_commit()),
            Journal::Writer(_) => Ok(None),
        };
        self.view(of).ok()?
    }

    /// Moves the family's other readers, but for its head, to their last commits. Says whether any file has a new
    /// one, even if it is not open, or has appeared, gone or been replaced.
    pub(crate) fn refresh_linked(&self) -> Result<bool> {
        let Some(Place { family, id, .. }) = self.0.linked.place.get() else { return Ok(false) };
        let (mut table, mut is_stale, mut changed) = (family.table.lock(), false, false);
        let Table { members, by_name, versions, .. } = &mut *table;
        let open: Vec<_> =
            members.iter().filter_map(|member| Some((member, member.file.upgrade()?))).collect();
        for (path, version) in versions {
            let before = version.map(|version| version.inode);
            if Version::update(version, path) {
                // A file that is open knows better.
                let inode = before.filter(|_| before == version.map(|version| version.inode));
                let identity = inode.map(|(device, inode)| Identity::Inode(device, inode));
                is_stale = true;
                changed |= !open.iter().any(|(member, _)| identity.as_ref() == Some(&member.identity));
            }
        }
        if is_stale {
            by_name.clear();
        }
        let others: Vec<_> = (open.into_iter())
            .filter_map(|(member, file)| (![HEAD, *id].contains(&member.id)).then_some(file))
            .collect();
        drop(table);
        // A writer's own commits change the files that it links to.
        changed &= !family.is_writers;
        let refreshed: Result<()> = others.iter().try_for_each(|file| {
            let advance = file.advance(false).inspect_err(|_| is_stale = true)?;
            is_stale |= advance.is_some();
            changed |= advance.is_some_and(|advance| advance.changed);
            Ok(())
        });
        family.changes.fetch_add(is_stale.into(), Ordering::Release);
        refreshed.map(|()| changed)
    }

    /// Keeps a file that another opened from closing while that one has something to commit in it, or to report.
    pub(crate) fn keep_if_edited(&self, engine: Option<&Engine>) {
        let Some(place) = self.0.linked.place.get().filter(|place| place.id != HEAD) else { return };
        let is_edited = engine.is_some_and(|engine| {
            let has_failed = matches!(&engine.pager.journal, Journal::Writer(it) if it.has_failed());
            engine.has_changes()
                || has_failed
                || self.0.gate.check_no_loss().and(self.0.share.check_not_undone()).is_err()
        });
        if self.0.linked.is_edited.swap(is_edited, Ordering::Relaxed) != is_edited {
            let mut kept = place.family.kept.lock();
            kept.edited.retain(|file| file != self);
            if is_edited && !kept.is_headless {
                kept.edited.push(self.clone());
            }
        }
    }

    fn owns(&self, file: &File) -> bool {
        file.0.linked.owners().iter().any(|owner| owner.is(self))
    }

    /// The open files that this one has led to, the latest first.
    pub(crate) fn opened(&self) -> Vec<File> {
        let Some(place) = self.0.linked.place.get() else { return Vec::new() };
        let open: Vec<_> =
            place.family.table.lock().members.iter().filter_map(|it| it.file.upgrade()).collect();
        open.into_iter().rev().filter(|file| self.owns(file)).collect()
    }

    /// Those of them that have something to commit, or to report.
    pub(crate) fn edited(&self) -> Vec<File> {
        let Some(place) = self.0.linked.place.get() else { return Vec::new() };
        place.family.kept.lock().edited.iter().filter(|file| self.owns(file)).cloned().collect()
    }

    /// For a file that is closing: lets go of all that it keeps open.
    pub(crate) fn let_go(&self) {
        if let Some(Place { family, id, .. }) = self.0.linked.place.get() {
            family.release(|_, claim| claim.1 == *id);
            self.keep_if_edited(None);
        }
    }
}

//! Which iterations a series has in memory, and when they reach its files.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Weak};

use esker_error::{Error, Result, ensure, error};
use esker_store::sync::Mutex;
use foldhash::HashMap;

use crate::container::{Borrowed, Container};
use crate::standard::{self, reconcile};
use crate::tree::{TOP, Tree};
use crate::{Access, Format, Indices};

/// Locked only while the series is, so the lock is never contended.
pub type Shared = Arc<Mutex<Tree>>;

pub struct State {
    pub access: Access,
    format: Format,
    /// `None` once the series is closed.
    container: Option<Box<dyn Container>>,
    /// A reader's is read when it is asked for.
    root: Option<Tree>,
    /// The iterations that a writer can reach, or that a linear reader has passed.
    pub known: Indices,
    open: BTreeMap<u64, Shared>,
    /// Those of `open` that have changed since the last flush.
    pub unflushed: BTreeSet<u64>,
    /// A writer's closed iterations, while handles keep them.
    closed: HashMap<u64, Weak<Mutex<Tree>>>,
    /// The iteration that a linear reader or writer has come to, and the one that a reader last asked for.
    pub current: Option<Shared>,
    recent: Option<Shared>,
    /// Whether a writer keeps one iteration open at a time.
    pub is_linear: bool,
    /// Whether the files have anything that the root's paths and encoding must agree with.
    pub has_written: bool,
    /// Whether the encoding is more than a default.
    pub has_encoding: bool,
}

fn closed_series() -> Error {
    error!(Closed, "the series is closed")
}

fn index_of(tree: &Shared) -> Option<u64> {
    tree.lock().index
}

impl State {
    pub fn new(access: Access, format: Format, container: Box<dyn Container>, root: Option<Tree>) -> Self {
        let (known, open, unflushed, closed, current, recent) = Default::default();
        let (container, is_linear, has_written, has_encoding) = (Some(container), false, false, false);
        Self {
            access,
            format,
            container,
            root,
            known,
            open,
            unflushed,
            closed,
            current,
            recent,
            is_linear,
            has_written,
            has_encoding,
        }
    }

    pub fn is_open(&self) -> bool {
        self.container.is_some()
    }

    pub fn container(&mut self) -> Result<&mut dyn Container> {
        Ok(&mut **self.container.as_mut().ok_or_else(closed_series)?)
    }

    pub fn check_writable(&self) -> Result<()> {
        ensure!(!self.access.is_reading(), ReadOnly, "the series is open for reading only");
        if self.is_open() { Ok(()) } else { Err(closed_series()) }
    }

    pub fn root(&mut self) -> Result<&mut Tree> {
        if self.root.is_none() {
            self.root = Some(self.container()?.root()?.unwrap_or_else(|| Tree::new(None)));
        }
        Ok(self.root.as_mut().expect("it was just read"))
    }

    /// For a writer, whose root is always in memory.
    fn parts(&mut self) -> Result<(&mut dyn Container, &mut Tree)> {
        let (container, root) = self.container.as_mut().zip(self.root.as_mut()).ok_or_else(closed_series)?;
        Ok((&mut **container, root))
    }

    pub fn open_trees(&self) -> impl Iterator<Item = &Shared> {
        self.open.values()
    }

    pub fn indices(&mut self) -> Result<&Indices> {
        if self.access.is_reading() && self.is_open() { self.container()?.indices() } else { Ok(&self.known) }
    }

    pub fn contains(&mut self, index: u64) -> Result<bool> {
        if self.access.is_reading() {
            self.container()?.contains(index)
        } else {
            Ok(self.known.contains(index))
        }
    }

    /// Finds an iteration. A writer makes it if it is new.
    pub fn iteration(&mut self, index: u64) -> Result<Shared> {
        self.container()?;
        if self.access.is_reading() {
            return self.find(index);
        }
        if !self.known.contains(index) {
            let mut tree = Tree::new(Some(index));
            standard::set_defaults(&mut tree[TOP]);
            tree.touch(TOP);
            self.known.insert(index);
            self.unflushed.extend((!self.is_linear).then_some(index));
            return Ok(self.open.entry(index).or_insert(Arc::new(Mutex::new(tree))).clone());
        }
        if let Some(tree) = self.open.get(&index) {
            return Ok(tree.clone());
        }
        let tree = match self.closed.get(&index).and_then(Weak::upgrade) {
            Some(tree) => tree,
            None => {
                let tree = Arc::new(Mutex::new(self.container()?.load(index)?));
                tree.lock().is_closed = true;
                self.remember(index, &tree);
                tree
            }
        };
        if self.access == Access::ReadWrite && self.format == Format::Hdf5 {
            self.reopen(&tree)?;
        }
        Ok(tree)
    }

    fn find(&mut self, index: u64) -> Result<Shared> {
        let kept =
            [&self.current, &self.recent].into_iter().flatten().find(|tree| index_of(tree) == Some(index));
        if let Some(tree) = kept {
            return Ok(tree.clone());
        }
        let container = self.container()?;
        if !container.contains(index)? {
            let missing = || error!(NotFound, "there is no iteration {index}");
            return Err(container.damage().map_or_else(missing, |damage| damage.context(missing())));
        }
        let tree = Arc::new(Mutex::new(container.load(index)?));
        Ok(self.recent.insert(tree).clone())
    }

    fn remember(&mut self, index: u64, tree: &Shared) {
        if self.closed.len() == self.closed.capacity() {
            self.closed.retain(|_, tree| tree.strong_count() > 0);
            self.closed.reserve(self.closed.len().max(4));
        }
        self.closed.insert(index, Arc::downgrade(tree));
    }

    /// Makes `index` a linear writer's one open iteration.
    pub fn advance_to(&mut self, index: u64) -> Result<Shared> {
        let previous = self.current.clone().filter(|tree| index_of(tree) != Some(index));
        let is_committed =
            self.format == Format::Bp5 && self.known.contains(index) && !self.open.contains_key(&index);
        if let Some(previous) = &previous {
            ensure!(!is_committed, Closed, "iteration {index} is closed, and BP5 cannot reopen it");
            self.close_iteration(previous)?;
        }
        let tree = self.iteration(index)?;
        if !is_committed {
            self.reopen(&tree)?;
        }
        Ok(self.current.insert(tree).clone())
    }

    /// Closes a linear reader's iteration, and opens the next if the files have it.
    pub fn advance(&mut self) -> Result<Option<Shared>> {
        self.current.iter().for_each(|tree| tree.lock().is_closed = true);
        let Some(tree) = self.container.as_mut().ok_or_else(closed_series)?.next(&self.known)? else {
            return Ok(None);
        };
        self.known.insert(tree.index.expect("it is an iteration"));
        self.root = None;
        Ok(Some(self.current.insert(Arc::new(Mutex::new(tree))).clone()))
    }

    /// Takes in what a writer has committed, and says whether it may commit more.
    pub fn refresh(&mut self) -> Result<bool> {
        (self.root, self.recent) = (None, None);
        self.container()?.refresh()
    }

    pub fn reopen(&mut self, shared: &Shared) -> Result<()> {
        self.container()?;
        let mut tree = shared.lock();
        let Some(index) = tree.index.filter(|_| tree.is_closed) else { return Ok(()) };
        ensure!(!tree[TOP].is_removed, Closed, "iteration {index} was removed");
        if !self.access.is_reading() {
            if tree.is_frozen {
                // An editor can still read it.
                ensure!(
                    self.access == Access::ReadWrite,
                    Closed,
                    "iteration {index} is closed, and BP5 cannot reopen it"
                );
                return Ok(());
            }
            self.open.insert(index, shared.clone());
        }
        tree.is_closed = false;
        Ok(())
    }

    pub fn close_iteration(&mut self, shared: &Shared) -> Result<()> {
        let mut tree = shared.lock();
        let Some(index) = tree.index.filter(|_| !tree.is_closed) else { return Ok(()) };
        if self.access.is_reading() {
            self.recent.take_if(|recent| Arc::ptr_eq(recent, shared));
        } else {
            let (container, root) = self.parts()?;
            reconcile(root, &mut tree)?;
            container.commit(root, &mut tree)?;
            self.has_written = true;
            self.open.remove(&index);
            self.unflushed.remove(&index);
            self.remember(index, shared);
        }
        tree.is_closed = true;
        Ok(())
    }

    pub fn remove(&mut self, index: u64) -> Result<()> {
        self.check_writable()?;
        ensure!(self.known.contains(index), NotFound, "there is no iteration {index}");
        // What an appender has only begun must not take an older iteration of that number with it.
        match self.open.get(&index).is_some_and(|tree| !tree.lock()[TOP].is_written) {
            true => self.container()?.discard(index),
            false => self.container()?.remove(index)?,
        }
        self.known.remove(index);
        self.unflushed.remove(&index);
        let kept = [self.open.remove(&index), self.closed.remove(&index).and_then(|tree| tree.upgrade())];
        kept.into_iter().flatten().for_each(|tree| tree.lock().clear());
        Ok(())
    }

    /// Writes an open iteration's chunks without committing them.
    pub fn stage(&mut self, tree: &mut Tree, borrowed: Borrowed<'_>) -> Result<()> {
        self.has_written = true;
        let (container, root) = self.parts()?;
        reconcile(root, tree)?;
        container.stage(root, tree, borrowed)
    }

    /// A linear writer commits only when it closes an iteration, so that its readers never see half of one.
    pub fn flush(&mut self) -> Result<()> {
        if self.access.is_reading() {
            return self.container().map(drop);
        }
        while let Some(&index) = self.unflushed.first() {
            if let Some(tree) = self.open.get(&index).cloned() {
                self.stage(&mut tree.lock(), None)?;
            }
            self.unflushed.remove(&index);
        }
        let is_held = self.is_linear && !self.open.is_empty();
        let (container, root) = self.parts()?;
        if is_held { Ok(()) } else { container.publish(root) }
    }

    /// Commits every open iteration that can be, and closes the files.
    pub fn close(&mut self) -> Result<()> {
        if !self.is_open() {
            return Ok(());
        }
        let open = std::mem::take(&mut self.open).into_values();
        let committed = open.map(|tree| self.close_iteration(&tree)).fold(Ok(()), Result::and);
        let container = self.container.take().expect("the series is open");
        (self.current, self.recent) = (None, None);
        let closed =
            self.root.as_ref().filter(|_| !self.access.is_reading()).map(|root| container.close(root));
        committed.and(closed.unwrap_or(Ok(())))
    }

    /// Lets go of the files, and commits nothing.
    pub fn abandon(&mut self) {
        self.container = None;
    }
}

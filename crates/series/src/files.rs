//! A file-based series. An iteration's file appears when it is committed, so a reader never meets half of one.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use esker_bp5::Draft;
use esker_error::{Error, Result, ensure};
use esker_store::{Access, Disk, Lease, Store, sync_file_system, sync_path};
use foldhash::HashMap;

use crate::container::{Borrowed, Container, Source};
use crate::pattern::Pattern;
use crate::tree::{Id, TOP, Tree};
use crate::{Format, Indices, Options, bp5, hdf5, writers};

/// Past this many files, it is quicker to sync their whole file system.
const MOST_SYNCED_ALONE: usize = 128;

/// Opens one HDF5 file or one BP5 dataset.
pub fn open_one(
    path: &Path,
    format: Format,
    access: Access,
    options: &Options,
) -> Result<Box<dyn Container>> {
    Ok(match format {
        Format::Hdf5 => Box::new(hdf5::File::open(path, access, options)?),
        Format::Bp5 => Box::new(bp5::Folder::open(path, access, options)?),
    })
}

struct Writing {
    container: Box<dyn Container>,
    draft: Option<Draft>,
}

pub struct Files {
    pattern: Pattern,
    format: Format,
    access: Access,
    options: Options,
    indices: Indices,
    /// Of the numbers that the files have, where it is not the pattern's.
    widths: HashMap<u64, usize>,
    /// Of the number of a new file.
    width: usize,
    writing: BTreeMap<u64, Writing>,
    reading: Option<(u64, Box<dyn Container>)>,
    /// The last iteration that was written, and the revision of the root that went with it.
    written: Option<(u64, u64)>,
    /// It knows when it was last synced.
    folder: Disk,
    /// The files that got their names since then.
    unsynced: Vec<u64>,
    /// Whether the series is an old one or has been synced, and so must be synced when it is closed.
    is_guarded: bool,
    lease: Option<Lease>,
    /// For a reader, the lease of the writer that it last saw.
    followed: Option<PathBuf>,
}

impl Files {
    pub fn open(pattern: Pattern, format: Format, access: Access, options: &Options) -> Result<Self> {
        if format == Format::Bp5 {
            options.check_bp5(access != Access::Read)?;
        }
        let (indices, widths, writing, reading, written, unsynced, is_guarded, lease, followed) =
            Default::default();
        let (folder, width) = (Disk::unlocked(&pattern.folder, false)?, pattern.width);
        let options = options.clone();
        let mut files = Self {
            pattern,
            format,
            access,
            options,
            indices,
            widths,
            width,
            writing,
            reading,
            written,
            folder,
            unsynced,
            is_guarded,
            lease,
            followed,
        };
        if access != Access::Create {
            files.list()?;
        }
        files.is_guarded = !files.indices.is_empty();
        if access != Access::Read {
            // An editor needs no right to the folder. Without it no iteration is added, so nobody need wait.
            files.lease = writers::join(&files.pattern)
                .map(Some)
                .or_else(|error| if access == Access::Edit { Ok(None) } else { Err(error) })?;
            // Another user's may not be ours to remove.
            let _ = writers::clear_writers(&files.pattern);
        }
        Ok(files)
    }

    fn sync(&mut self) -> Result<()> {
        if self.unsynced.len() <= MOST_SYNCED_ALONE || !sync_file_system(&self.folder)? {
            self.unsynced.iter().try_for_each(|&index| sync_path(&self.path(index)))?;
        }
        (self.unsynced, self.is_guarded) = (Vec::new(), true);
        self.folder.sync()
    }

    fn list(&mut self) -> Result<()> {
        let found = self.pattern.list()?;
        self.indices = found.iter().map(|number| number.0).collect();
        if self.pattern.width == 0 {
            self.width = found.iter().map(|number| number.1).max().unwrap_or(0);
            let is_odd = |&(index, width): &(u64, usize)| {
                width != self.width && self.pattern.name(index, width) != self.pattern.name(index, self.width)
            };
            self.widths = found.into_iter().filter(is_odd).collect();
        }
        Ok(())
    }

    fn path(&self, index: u64) -> PathBuf {
        self.pattern.path(index, self.widths.get(&index).copied().unwrap_or(self.width))
    }

    /// Calls on an iteration's file, and names that file in an error.
    fn with_file<T>(&mut self, index: u64, call: impl FnOnce(&mut dyn Container) -> Result<T>) -> Result<T> {
        let result = if let Some(writing) = self.writing.get_mut(&index) {
            call(&mut *writing.container)
        } else {
            let kept = self.reading.take().filter(|reading| reading.0 == index).map(|reading| Ok(reading.1));
            let open = || open_one(&self.path(index), self.format, Access::Read, &self.options);
            let container = kept.unwrap_or_else(open)?;
            call(&mut *self.reading.insert((index, container)).1)
        };
        result.map_err(|error: Error| error.in_file(self.path(index).display()))
    }

    /// Opens an iteration's file to write it.
    fn begin(&mut self, index: u64, is_new: bool) -> Result<&mut dyn Container> {
        if !self.writing.contains_key(&index) {
            self.reading = None;
            let path = self.path(index);
            let mut draft = is_new.then(|| Draft::new(&path)).transpose()?;
            let (path, access) =
                draft.as_ref().map_or((&path, Access::Edit), |draft| (&draft.path, Access::Create));
            let container = open_one(path, self.format, access, &self.options)?;
            draft.iter_mut().for_each(Draft::own);
            self.writing.insert(index, Writing { container, draft });
        }
        Ok(&mut *self.writing.get_mut(&index).expect("it was just opened").container)
    }

    /// Closes an iteration's file, and gives it its name.
    fn end(&mut self, root: &Tree, index: u64) -> Result<()> {
        let Some(Writing { container, draft }) = self.writing.remove(&index) else { return Ok(()) };
        container.close(root)?;
        if self.lease.as_ref().is_some_and(|lease| lease.renew().is_err()) {
            // A writer on another machine has taken this one's silence for its death.
            self.lease = Some(writers::join(&self.pattern)?);
        }
        if let Some(draft) = draft {
            let is_due = self.folder.is_sync_due();
            draft.place(self.options.durable || is_due)?;
            self.unsynced.extend((!self.options.durable && !is_due).then_some(index));
        }
        self.indices.insert(index);
        self.written = Some((index, root.revision));
        if self.folder.is_sync_due() { self.sync() } else { Ok(()) }
    }
}

fn index_of(tree: &Tree) -> u64 {
    tree.index.expect("only an iteration has a file")
}

impl Container for Files {
    fn check(&mut self) -> Result<bool> {
        let has_files = !self.indices.is_empty();
        let is_expected =
            has_files || !matches!(self.access, Access::Read | Access::Edit) || self.refresh()?;
        ensure!(is_expected || !self.indices.is_empty(), NotFound, "no file matches the pattern");
        Ok(!self.indices.is_empty())
    }

    /// As the last file that can be read has it.
    fn root(&mut self) -> Result<Option<Tree>> {
        let Some(last) = self.indices.last() else { return Ok(None) };
        let found = self.with_file(last, |file| file.root());
        if matches!(found, Ok(Some(_))) {
            return found;
        }
        let earlier: Vec<_> = self.indices.iter().collect();
        let root =
            earlier.into_iter().rev().find_map(|index| self.with_file(index, |file| file.root()).ok()?);
        if root.is_some() { Ok(root) } else { found }
    }

    fn indices(&mut self) -> Result<&Indices> {
        Ok(&self.indices)
    }

    fn load(&mut self, index: u64) -> Result<Tree> {
        self.with_file(index, |file| file.check().and_then(|_| file.load(index)))
    }

    fn refresh(&mut self) -> Result<bool> {
        // Asked first, so that a writer that is said to be gone has been seen whole.
        self.followed = writers::find(&self.pattern, self.followed.take())?;
        self.list().map(|()| self.followed.is_some())
    }

    fn source(&mut self, tree: &Tree, id: Id) -> Result<Source> {
        self.with_file(index_of(tree), |file| file.source(tree, id))
    }

    fn stage(&mut self, root: &Tree, tree: &mut Tree, borrowed: Borrowed<'_>) -> Result<()> {
        self.begin(index_of(tree), !tree[TOP].is_written)?.stage(root, tree, borrowed)
    }

    fn publish(&mut self, root: &Tree) -> Result<()> {
        let open: Vec<_> = self.writing.keys().copied().filter(|_| self.format == Format::Hdf5).collect();
        open.into_iter().try_for_each(|index| self.end(root, index))
    }

    fn commit(&mut self, root: &Tree, tree: &mut Tree) -> Result<()> {
        let index = index_of(tree);
        if tree[TOP].is_changed
            || self.writing.contains_key(&index)
            || (root[TOP].is_changed && self.access != Access::Edit)
        {
            self.begin(index, !tree[TOP].is_written)?.commit(root, tree)?;
        }
        self.end(root, index)
    }

    fn discard(&mut self, index: u64) {
        self.writing.remove(&index);
    }

    fn remove(&mut self, index: u64) -> Result<()> {
        self.reading = None;
        let is_draft = self.writing.remove(&index).is_some_and(|writing| writing.draft.is_some());
        if !is_draft {
            esker_bp5::remove(&self.path(index))
                .map_err(|error| error.in_file(self.path(index).display()))?;
            self.indices.remove(index);
        }
        Ok(())
    }

    /// An editor's changes to the root go to every file. Another writer's go to the last, if no file has them yet.
    fn close(mut self: Box<Self>, root: &Tree) -> Result<()> {
        let due: Vec<_> = match self.written {
            _ if !root[TOP].is_changed => Vec::new(),
            _ if self.access == Access::Edit => self.indices.iter().collect(),
            Some((_, revision)) if revision == root.revision => Vec::new(),
            _ => self.indices.last().into_iter().collect(),
        };
        due.into_iter()
            .try_for_each(|index| self.begin(index, false).map(drop).and_then(|()| self.end(root, index)))?;
        let _ = writers::clear_writers(&self.pattern);
        if self.is_guarded && !self.unsynced.is_empty() { self.sync() } else { Ok(()) }
    }
}

//! Reading many files side by side, and telling of them in order.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use esker_array::parallel;
use esker_error::{Error, Result, error};
use parking_lot::Mutex;

use crate::folders::{Found, find};
use crate::format::{check_is_file, is_bp5};

/// A larger file gets all the threads to itself.
const LARGE: u64 = 16 << 20;

pub struct Item {
    pub path: PathBuf,
    /// Why it cannot be read, if that is known already.
    pub trouble: Option<Error>,
}

impl Item {
    pub fn new(path: PathBuf) -> Self {
        Self { path, trouble: None }
    }

    pub fn readable(&self) -> Result<&Path> {
        self.trouble.clone().map_or(Ok(&self.path), Err)
    }

    pub fn is_small(&self) -> bool {
        self.path.metadata().is_ok_and(|found| found.is_file() && found.len() < LARGE)
    }
}

/// Whether `path` is a folder of files, and not itself one dataset.
pub fn is_folder(path: &Path) -> bool {
    path.is_dir() && !is_bp5(path) && check_is_file(path).is_ok()
}

pub fn files_in(folder: &Path) -> Vec<Item> {
    find(folder).into_iter().map(|Found { path, content }| Item { path, trouble: content.err() }).collect()
}

pub fn nothing_in(folder: &Path) -> Error {
    error!(NotFound, "the folder holds no HDF5 file, netCDF file or BP5 dataset").in_file(folder.display())
}

/// What an argument stands for: the files in a folder, or else itself.
pub fn items(path: &Path) -> Vec<Item> {
    if !is_folder(path) {
        return vec![Item::new(path.into())];
    }
    let found = Some(files_in(path)).filter(|found| !found.is_empty());
    found.unwrap_or_else(|| vec![Item { path: path.into(), trouble: Some(nothing_in(path)) }])
}

/// Calls `work` on each of `items`, the small ones on all threads, and `tell` with each result in the items' order.
pub fn in_order<T: Sync, R: Send>(
    items: &[T],
    is_small: impl Fn(&T) -> bool,
    work: impl Fn(&T) -> R + Sync,
    tell: impl FnMut(&T, R) -> Result<()> + Send,
) -> Result<()> {
    let (sizes, state) =
        (Vec::from_iter(items.iter().map(is_small).enumerate()), Mutex::new((0, BTreeMap::new(), tell)));
    let each = |(): &mut (), &(number, _): &(usize, bool)| {
        let result = work(&items[number]);
        let (next, waiting, tell) = &mut *state.lock();
        waiting.insert(number, result);
        while let Some(result) = waiting.remove(next) {
            tell(&items[*next], result)?;
            *next += 1;
        }
        Ok(())
    };
    sizes.chunk_by(|a, b| a.1 && b.1).try_for_each(|run| parallel::for_each(run.iter(), run.len(), each))
}

/// Among many files, a message must name its own.
pub fn complain_of(item: &Item, error: Error) {
    let name = esker_store::shown(&item.path);
    let is_named = error.to_string().starts_with(&name);
    crate::complain(&if is_named { error.to_string() } else { format!("{name}: {error}") });
}

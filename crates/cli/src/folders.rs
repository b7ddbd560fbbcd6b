//! Walking a folder, and telling its files apart by their content.

use std::fs::{self, Metadata};
use std::path::{Path, PathBuf};

use esker_error::{Error, Result, error};
use esker_store::{Access, Locking};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Content {
    /// With netCDF-4.
    Hdf5,
    Classic,
    Bp5,
}

pub struct Found {
    pub path: PathBuf,
    /// An error if the file or folder could not be read.
    pub content: Result<Content>,
}

pub struct Entry {
    pub path: PathBuf,
    /// Of a symbolic link itself. A folder that cannot be listed has an error.
    pub metadata: Result<Metadata>,
}

/// `root` and all under it in the order of names, each folder before what it holds. It lists only the folders that
/// `enters` allows, follows no symbolic link but `root`, and leaves out unfinished outputs.
pub fn walk(root: &Path, enters: impl Fn(&Path) -> bool) -> Vec<Entry> {
    let (mut entries, mut waiting) = (Vec::new(), vec![(root.to_owned(), fs::metadata(root))]);
    while let Some((path, mut metadata)) = waiting.pop() {
        if metadata.as_ref().is_ok_and(Metadata::is_dir) && enters(&path) {
            match fs::read_dir(&path).and_then(Iterator::collect::<std::io::Result<Vec<_>>>) {
                Ok(mut inner) => {
                    inner.retain(|entry| !esker_copy::Draft::is_name(&entry.file_name()));
                    inner.sort_by_cached_key(fs::DirEntry::file_name);
                    waiting.extend(inner.iter().rev().map(|entry| (entry.path(), entry.metadata())));
                }
                Err(error) => metadata = Err(error),
            }
        }
        let metadata = metadata.map_err(|error| Error::from(error).in_file(path.display()));
        entries.push(Entry { path, metadata });
    }
    entries
}

/// What a regular file holds, by its signature alone.
pub fn content(path: &Path) -> Result<Option<Content>> {
    let sniff = || {
        let store = esker_store::open(path, Access::Read, Locking::Off)?;
        // HDF5's signature follows a user block, whose size is a power of two.
        for offset in std::iter::once(0).chain((9..64).map(|power| 1 << power)) {
            let mut start = [0; 8];
            let len = store.read_up_to(offset, &mut start)?;
            match (offset, &start) {
                (0, [b'C', b'D', b'F', 1 | 2 | 5, ..]) => return Ok(Some(Content::Classic)),
                (_, b"\x89HDF\r\n\x1a\n") => return Ok(Some(Content::Hdf5)),
                _ if len < start.len() => break,
                _ => {}
            }
        }
        Ok(None)
    };
    sniff().map_err(|error: Error| error.in_file(path.display()))
}

/// As [`content`], but it fails for another file whose name promises HDF5 or netCDF, as that of a failed download may.
pub fn promised_content(path: &Path) -> Result<Option<Content>> {
    match content(path)? {
        None if is_named_as_data(path) => {
            Err(error!(WrongFormat, "it is neither HDF5 nor netCDF, whatever its name says")
                .in_file(path.display()))
        }
        found => Ok(found),
    }
}

fn is_named_as_data(path: &Path) -> bool {
    let endings = ["nc", "nc3", "nc4", "netcdf", "h5", "hdf5", "he5", "nwb", "h5ad", "nxs"];
    path.extension().is_some_and(|ending| endings.iter().any(|known| ending.eq_ignore_ascii_case(known)))
}

/// The HDF5 files, netCDF files and BP5 datasets under `root`, and what could not be read there. A symbolic link to a
/// file counts as that file.
pub fn find(root: &Path) -> Vec<Found> {
    let classify = |Entry { path, metadata }| {
        let content = metadata.and_then(|metadata| match metadata.is_dir() {
            true => Ok(esker_bp5::is_bp5(&path).then_some(Content::Bp5)),
            false if path.is_file() => promised_content(&path),
            false => Ok(None),
        });
        Some(Found { content: content.transpose()?, path })
    };
    walk(root, |folder| !esker_bp5::is_bp5(folder)).into_iter().filter_map(classify).collect()
}

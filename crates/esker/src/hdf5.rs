//! HDF5 files.
//!
//! ```
//! use esker::hdf5::File;
//! # let folder = tempfile::tempdir().unwrap();
//! # std::env::set_current_dir(&folder).unwrap();
//!
//! let file = File::create("shots.h5")?;
//! let builder = file.root().new_dataset::<f32>().shape([0, 3]).growing().shuffle().deflate(4);
//! let current = builder.create("probes/current")?;
//! file.transaction(|| {
//!     current.append(&[1f32, 2., 3., 4., 5., 6.])?;
//!     current.attributes().set_text("units", "kA")
//! })?;
//!
//! // A reader sees the last commit while the writer is still open.
//! let seen = File::open("shots.h5")?.root().dataset("probes/current")?;
//! assert_eq!(seen.read::<f64>((.., 1))?, [2., 5.]);
//! file.close()?;
//! # Ok::<(), esker::Error>(())
//! ```

mod builder;
mod chunks;
mod dataset;
mod group;
mod points;
mod reference;
mod sources;

use std::path::Path;
use std::sync::Arc;

pub use builder::DatasetBuilder;
pub use chunks::Chunk;
use esker_error::{Result, ensure};
use esker_store::{Access, Memory};
pub use group::Link;
pub use reference::{Reference, RegionReference};

use crate::commits::commit_methods;
use crate::{Mode, Options, Type};

/// An open file. Clones share it.
#[derive(Clone)]
pub struct File(pub(crate) esker_hdf5::File);

impl File {
    /// Opens a file, or a URL, to read.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        Self::open_with(path, &Options::default())
    }

    /// Opens the bytes of a file, to read.
    pub fn from_bytes(bytes: Vec<u8>) -> Result<Self> {
        esker_hdf5::File::from_store(Arc::new(Memory::new(bytes)), Access::Read, &Default::default())
            .map(Self)
    }

    /// Makes a file. It replaces one that exists, unless that is open elsewhere.
    pub fn create(path: impl AsRef<Path>) -> Result<Self> {
        Self::open_with(path, &Options::new(Mode::Create))
    }

    /// Opens or makes a file as `options` say.
    pub fn open_with(path: impl AsRef<Path>, options: &Options) -> Result<Self> {
        let Options { locking, durable, confine, .. } = *options;
        let settings = esker_hdf5::Options { locking, durable, confine, ..Default::default() };
        esker_hdf5::File::open_with(path, options.access(), &settings).map(Self)
    }

    /// The group `/`.
    pub fn root(&self) -> Group {
        Group(self.0.root())
    }

    commit_methods!();

    /// Commits, and from then on lets a stock library's SWMR reader follow appends. Freed space is no longer reused.
    /// Esker's own readers do not need this.
    pub fn start_swmr(&self) -> Result<()> {
        self.0.set_swmr()
    }
}

/// The name of a file or an object, as a link or a virtual dataset stores it.
fn target_name(name: &[u8]) -> Result<bstr::BString> {
    let name = bstr::BString::from(name);
    ensure!(!name.is_empty() && !name.contains(&0), Misuse, "{name:?} cannot name a file or an object");
    Ok(name)
}

/// What a name in a group leads to.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Object {
    /// A group.
    Group(Group),
    /// A dataset.
    Dataset(Dataset),
    /// A named datatype.
    Datatype(Type),
}

impl Object {
    fn of(object: esker_hdf5::Object) -> Result<Self> {
        Ok(match object.kind()? {
            esker_hdf5::Kind::Group => Self::Group(Group(object.into_group()?)),
            esker_hdf5::Kind::Dataset => Self::Dataset(Dataset::of(object.into_dataset()?)),
            esker_hdf5::Kind::Datatype => Self::Datatype(Type::of(&*object.named_datatype()?)),
        })
    }
}

/// A group. A path that is given to it starts at the root if it begins with a slash, and follows links. A call that
/// makes a name also makes the groups above it that are missing.
#[derive(Clone)]
pub struct Group(esker_hdf5::Group);

/// An array in a file.
#[derive(Clone)]
pub struct Dataset {
    inner: esker_hdf5::Dataset,
    lossy: bool,
}

impl Dataset {
    fn of(inner: esker_hdf5::Dataset) -> Self {
        Self { inner, lossy: false }
    }
}

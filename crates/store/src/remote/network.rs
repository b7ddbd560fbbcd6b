//! The way to `esker-remote`, which a build for local files alone may leave out.

use std::fs::File;
use std::path::Path;

use bytes::Bytes;
use esker_error::{Result, error};

use super::{Fetch, Gather};

/// Sends a finished file to the URL that it was made for.
pub type Upload = Box<dyn FnOnce(&File) -> Result<()> + Send + Sync>;

#[cfg(feature = "remote")]
mod calls {
    use esker_array::parallel::check_interrupt;
    use esker_remote::{Object, Target};

    use super::*;

    fn text(url: &Path) -> Result<&str> {
        url.to_str().ok_or_else(|| error!(Misuse, "a URL must be UTF-8"))
    }

    /// An object's size and version, its first `len` bytes, and the ways to the others.
    pub fn connect(url: &Path, len: u64) -> Result<(u64, String, Bytes, Fetch, Gather)> {
        let (object, first) = Object::open(text(url)?, len, &check_interrupt)?;
        let (size, version) = (object.size(), object.version());
        let object = std::sync::Arc::new(object);
        let same = object.clone();
        let fetch: Fetch = Box::new(move |ranges| object.fetch(ranges, &check_interrupt));
        Ok((size, version, first, fetch, Box::new(move |ranges| same.gather(ranges, &check_interrupt))))
    }

    /// Checks that `url` can be written, before any work is spent on what goes there.
    pub fn upload_to(url: &Path) -> Result<Upload> {
        let target = Target::new(text(url)?, &check_interrupt)?;
        Ok(Box::new(|file| target.upload(file, crate::WINDOW, &check_interrupt)))
    }
}

#[cfg(not(feature = "remote"))]
mod calls {
    use super::*;

    fn absent<T>() -> Result<T> {
        Err(error!(Unsupported, "Esker was built without its `remote` feature, which URLs need"))
    }

    pub fn connect(_: &Path, _: u64) -> Result<(u64, String, Bytes, Fetch, Gather)> {
        absent()
    }

    pub fn upload_to(_: &Path) -> Result<Upload> {
        absent()
    }
}

pub use calls::{connect, upload_to};

//! Which format a path holds, for the commands that work on every one.

use std::path::Path;
use std::sync::Arc;

use esker_error::{Result, ensure};
use esker_store::{Access, Locking, Store};

pub enum Opened {
    Hdf5(Arc<dyn Store>),
    Classic(Arc<dyn Store>),
    /// A folder, whose files are opened by its path.
    Bp5,
}

pub fn is_named_bp5(path: &Path) -> bool {
    let name = esker_store::shown(path).to_ascii_lowercase();
    [".bp", ".bp5"].iter().any(|ending| name.trim_end_matches(std::path::is_separator).ends_with(ending))
}

/// A URL is judged by its name alone, which spares the other formats a request.
pub fn is_bp5(path: &Path) -> bool {
    match esker_store::is_url(path) {
        true => is_named_bp5(path),
        false => path.is_dir() && (is_named_bp5(path) || esker_bp5::is_bp5(path)),
    }
}

/// For a command that is about to open `path` as one file. The system's own errors would not say what is amiss.
pub fn check_is_file(path: &Path) -> Result<()> {
    let check = || -> Result<()> {
        ensure!(!crate::series::is_pattern(path), Misuse, "this command takes one file, not a pattern");
        let Ok(kind) = path.metadata().map(|found| found.file_type()) else { return Ok(()) };
        ensure!(
            !esker_store::platform::is_pipe(kind),
            Misuse,
            "it is a pipe, and these formats cannot be streamed"
        );
        if kind.is_dir() {
            ensure!(!is_bp5(path), WrongFormat, "it is a BP5 dataset, which this command does not take");
            let is_zarr = [".zgroup", ".zarray", "zarr.json"].iter().any(|name| path.join(name).exists());
            ensure!(!is_zarr, Unsupported, "it is a Zarr store, which Esker does not read");
        }
        Ok(())
    };
    check().map_err(|error| error.in_file(path.display()))
}

pub fn open_netcdf(path: &Path) -> Result<esker_netcdf::File> {
    check_is_file(path).and_then(|()| esker_netcdf::File::open(path))
}

pub fn open(path: &Path, access: Access) -> Result<Opened> {
    if is_bp5(path) {
        return Ok(Opened::Bp5);
    }
    check_is_file(path)?;
    let store = esker_store::open(path, access, Locking::Default)?;
    let mut magic = [0; 3];
    store.read_up_to(0, &mut magic).map_err(|error| error.in_file(store.name()))?;
    Ok(if magic == *b"CDF" { Opened::Classic(store) } else { Opened::Hdf5(store) })
}

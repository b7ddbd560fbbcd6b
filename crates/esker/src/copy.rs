//! The netCDF copy.

use std::path::Path;

use esker_error::Result;

use crate::netcdf::Kind;

/// What [`copy`] changes. Each setting means what its flag means to `esker copy` and to nccopy.
#[derive(Clone, Debug, Default)]
pub struct CopyOptions(esker_copy::Options);

impl CopyOptions {
    fn with(mut self, change: impl FnOnce(&mut esker_copy::Options)) -> Self {
        change(&mut self.0);
        self
    }

    /// `-k`: the kind of the copy.
    #[must_use]
    pub fn kind(self, kind: Kind) -> Self {
        self.with(|it| it.kind = Some(kind.into_engine()))
    }

    /// `-d`: the deflate level, from 1 to 9. Level 0 removes compression.
    #[must_use]
    pub fn deflate(self, level: u32) -> Self {
        self.with(|it| it.deflate = Some(level))
    }

    /// `-s`: shuffles before deflating.
    #[must_use]
    pub fn shuffle(self) -> Self {
        self.with(|it| it.shuffle = true)
    }

    /// `-c`: chunk lengths, such as `time/4,lat/10`. It can be given more than once.
    #[must_use]
    pub fn chunks(self, specification: &str) -> Self {
        self.with(|it| it.chunks.push(specification.into()))
    }

    /// `-F`: a filter, such as `*,32015,3`. It can be given more than once.
    #[must_use]
    pub fn filter(self, specification: &str) -> Self {
        self.with(|it| it.filters.push(specification.into()))
    }

    /// `-u`: makes unlimited dimensions fixed.
    #[must_use]
    pub fn fix_unlimited(self) -> Self {
        self.with(|it| it.fix_unlimited = true)
    }

    /// `-V`: copies only these variables.
    #[must_use]
    pub fn variables(self, names: impl IntoIterator<Item = impl AsRef<[u8]>>) -> Self {
        let names = names.into_iter().map(|name| name.as_ref().into()).collect();
        self.with(|it| it.variables = Some(esker_copy::Subset { names, define_others: false }))
    }

    /// `--threads`: how many. The default is one for each core, unless the environment limits them.
    #[must_use]
    pub fn threads(self, threads: usize) -> Self {
        self.with(|it| it.threads = threads)
    }

    /// `--memory`: the budget in bytes. The default is 512 MB.
    #[must_use]
    pub fn memory(self, bytes: u64) -> Self {
        self.with(|it| it.memory = bytes)
    }

    /// `--verify`: reads both files again and compares them before the target is replaced.
    #[must_use]
    pub fn verify(self) -> Self {
        self.with(|it| it.verify = true)
    }

    /// `--force`: lets a copy of only some [variables](Self::variables) replace its source.
    #[must_use]
    pub fn force(self) -> Self {
        self.with(|it| it.force = true)
    }
}

/// Copies a netCDF file, and returns a warning for each thing that the copy could not keep.
///
/// `target` may be `source`. After an error it is as it was. Values that lie outside the source's folder are
/// refused, unless the environment has `ESKER_CONFINE=0`.
///
/// ```
/// # let folder = tempfile::tempdir().unwrap();
/// # std::env::set_current_dir(&folder).unwrap();
/// # esker::netcdf::File::create("ocean.nc", esker::netcdf::Kind::Classic)?.close()?;
/// esker::copy("ocean.nc", "small.nc", &esker::CopyOptions::default().deflate(5).shuffle())?;
/// assert_eq!(esker::netcdf::File::open("small.nc")?.kind()?, esker::netcdf::Kind::Netcdf4Classic);
/// # Ok::<(), esker::Error>(())
/// ```
pub fn copy(
    source: impl AsRef<Path>,
    target: impl AsRef<Path>,
    options: &CopyOptions,
) -> Result<Vec<String>> {
    Ok(esker_copy::copy(source.as_ref(), target.as_ref(), &options.0, &|_| Ok(()))?.warnings)
}

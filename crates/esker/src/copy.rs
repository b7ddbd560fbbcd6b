//! The netCDF copy.

use std::path::Path;

use esker_copy::{ChunkGoal, Precision};
use esker_error::Result;

use crate::netcdf::Kind;

/// What [`copy`] changes. Each setting means what its flag means to `esker copy` and to nccopy.
#[derive(Clone, Debug, Default)]
pub struct CopyOptions(esker_copy::Options, Option<esker_error::Error>);

/// What readers of a copy are expected to ask for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Reading {
    /// A whole map at one time.
    Maps,
    /// All times at one point.
    Series,
    /// Either, at about the same cost.
    Balanced,
}

impl CopyOptions {
    fn with(mut self, change: impl FnOnce(&mut esker_copy::Options)) -> Self {
        change(&mut self.0);
        self
    }

    /// Keeps the first setting that is wrong, for the copy to report.
    fn with_parsed<T>(self, parsed: Result<T>, change: impl FnOnce(&mut esker_copy::Options, T)) -> Self {
        match parsed {
            Ok(value) => self.with(|it| change(it, value)),
            Err(error) => Self(self.0, self.1.or(Some(error))),
        }
    }

    fn checked(&self) -> Result<&esker_copy::Options> {
        self.1.clone().map_or(Ok(&self.0), Err)
    }

    fn precision(self, specification: &str, in_bits: bool) -> Self {
        let parsed = Precision::parse(specification, in_bits);
        let parsed = parsed.map_err(|error| error.context(format_args!("the precision {specification:?}")));
        self.with_parsed(parsed, |it, precision| it.precisions.push(precision))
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

    /// `-s`: shuffles before compressing.
    #[must_use]
    pub fn shuffle(self) -> Self {
        self.with(|it| it.shuffle = true)
    }

    /// `-c`: chunk lengths, such as `time/4,lat/10`. It can be given more than once.
    #[must_use]
    pub fn chunks(self, specification: &str) -> Self {
        self.with(|it| it.chunks.push(specification.into()))
    }

    /// `--chunk-for`: chooses the chunk lengths that [`Self::chunks`] leaves open, for a way of reading.
    #[must_use]
    pub fn chunk_for(self, reading: Reading) -> Self {
        self.with(|it| {
            it.chunk_goal.get_or_insert_default().reading = match reading {
                Reading::Maps => esker_copy::Reading::Maps,
                Reading::Series => esker_copy::Reading::Series,
                Reading::Balanced => esker_copy::Reading::Balanced,
            }
        })
    }

    /// `--chunk-size`: chooses those lengths so that a chunk has at most so many bytes before compression.
    #[must_use]
    pub fn chunk_size(self, bytes: u64) -> Self {
        let parsed =
            ChunkGoal::parse_bytes(&bytes.to_string()).map_err(|error| error.context("the chunk size"));
        self.with_parsed(parsed, |it, bytes| it.chunk_goal.get_or_insert_default().bytes = Some(bytes))
    }

    /// `--significant-digits`: rounds floats, as in `3` for all or `sst,sss=4`. It can be given more than once.
    #[must_use]
    pub fn significant_digits(self, specification: &str) -> Self {
        self.precision(specification, false)
    }

    /// `--significant-bits`: as [`Self::significant_digits`], in bits of mantissa.
    #[must_use]
    pub fn significant_bits(self, specification: &str) -> Self {
        self.precision(specification, true)
    }

    /// `--cloud`: writes a paged file with its metadata first, which a remote reader opens in few requests.
    #[must_use]
    pub fn cloud(self) -> Self {
        self.with(|it| it.cloud = true)
    }

    /// `--only-if-smaller`: gives the target the source's own bytes if the copy would be no smaller.
    #[must_use]
    pub fn only_if_smaller(self) -> Self {
        self.with(|it| it.only_if_smaller = true)
    }

    /// `-F`: filters, such as `*,shuffle|zstd,3`. It can be given more than once.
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
    Ok(esker_copy::copy(source.as_ref(), target.as_ref(), options.checked()?, &|_| Ok(()))?.warnings)
}

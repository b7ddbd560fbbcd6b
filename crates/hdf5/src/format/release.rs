//! The releases of HDF5 that brought new structures, and which of them a writer may use.

use esker_error::{Result, ensure};

/// As the stock library's `H5F_libver_t` has them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Release {
    Earliest,
    V108,
    V110,
    V112,
    V114,
    V200,
}

impl Release {
    pub const ALL: [Self; 6] = [Self::Earliest, Self::V108, Self::V110, Self::V112, Self::V114, Self::V200];

    fn number(self) -> &'static str {
        ["1.6", "1.8", "1.10", "1.12", "1.14", "2.0"][self as usize]
    }
}

/// Bounds on what is written. Object headers and groups are those of HDF5 1.8 whatever the bounds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Libver {
    /// Messages and chunk indexes have the versions that this release prefers, unless a feature needs a later one.
    pub low: Release,
    /// A feature that this release cannot read is refused.
    pub high: Release,
}

impl Default for Libver {
    fn default() -> Self {
        Self::from(Release::Earliest)
    }
}

impl From<Release> for Libver {
    fn from(low: Release) -> Self {
        Self { low, high: Release::V200 }
    }
}

impl Libver {
    /// Checks that `feature`, which came with `release`, may be written.
    pub(crate) fn allow(self, release: Release, feature: &str) -> Result<()> {
        let (needed, high) = (release.number(), self.high.number());
        ensure!(release <= self.high, Misuse, "{feature} needs HDF5 {needed}, and libver ends at {high}");
        Ok(())
    }
}

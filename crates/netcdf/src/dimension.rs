//! Dimensions.

use bstr::BString;
use esker_error::Result;

use crate::handle::handle;
use crate::{Group, name};

handle! {
    /// A named axis that variables share.
    Dimension
}

#[expect(clippy::len_without_is_empty, reason = "a dimension has a length, but holds nothing")]
impl Dimension {
    /// netCDF-C's id, which is unique in the file.
    pub fn id(&self) -> Result<i32> {
        self.file.named(self.file.0.dimension_id(self.key))
    }

    pub fn name(&self) -> Result<BString> {
        self.file.named(self.file.0.dimension_name(self.key))
    }

    /// The group that defines it.
    pub fn group(&self) -> Group {
        Group { file: self.file.clone(), key: self.file.0.dimension_group(self.key) }
    }

    /// In a netCDF-4 file, an unlimited dimension is as long as its longest variable, so the first call visits
    /// them all.
    pub fn len(&self) -> Result<u64> {
        self.file.named(self.file.0.dimension_len(self.key))
    }

    pub fn is_unlimited(&self) -> Result<bool> {
        self.file.named(self.file.0.is_unlimited(self.key))
    }

    pub fn rename(&self, name: impl AsRef<[u8]>) -> Result<()> {
        let renamed = name::checked(name.as_ref())
            .and_then(|name| self.file.edit(|| self.file.0.rename_dimension(self.key, name)));
        self.file.named(renamed)
    }
}

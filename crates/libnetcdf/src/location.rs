//! What netCDF-C takes a path or a URL to mean.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use bstr::ByteSlice;
use esker_netcdf::status::ENOTBUILT;

use crate::boundary::{Result, require};

/// The parts of `[directives]scheme://rest#fragment`.
pub struct Url<'a> {
    pub scheme: &'a [u8],
    pub rest: &'a [u8],
    fragment: &'a [u8],
    has_directives: bool,
}

impl<'a> Url<'a> {
    pub fn parse(text: &'a [u8]) -> Option<Self> {
        let (head, rest) = text.split_once_str("://")?;
        let has_directives = head.starts_with(b"[");
        let scheme = if has_directives { head.rsplit_once_str("]")?.1 } else { head };
        let (rest, fragment) = rest.split_once_str("#").unwrap_or((rest, b""));
        (!scheme.is_empty() && scheme.iter().all(u8::is_ascii_alphanumeric)).then_some(Self {
            scheme,
            rest,
            fragment,
            has_directives,
        })
    }

    fn asks_for(&self, words: &[&str]) -> bool {
        let mut asked = self.fragment.split(|c| b"&,=".contains(c));
        asked.any(|asked| words.iter().any(|word| asked.eq_ignore_ascii_case(word.as_bytes())))
    }
}

pub struct Location<'a> {
    pub path: &'a Path,
    /// netCDF-C would speak DAP to this address. Esker tries it as a plain file.
    pub may_be_dap: bool,
}

/// Refuses the URLs that can only mean DAP or Zarr.
pub fn locate(text: &[u8]) -> Result<Location<'_>> {
    let text = &text[text.iter().take_while(|&&byte| byte <= b' ').count()..];
    let path = Path::new(OsStr::from_bytes(text));
    let Some(url) = Url::parse(text) else { return Ok(Location { path, may_be_dap: false }) };
    let foreign =
        url.has_directives || url.asks_for(&["dap2", "dap4", "zarr", "nczarr", "xarray", "noxarray"]);
    require(!foreign, ENOTBUILT)?;
    let bytes = url.asks_for(&["bytes"]);
    if url.scheme == b"file" && bytes {
        return Ok(Location { path: Path::new(OsStr::from_bytes(url.rest)), may_be_dap: false });
    }
    require(esker_store::is_url(path), ENOTBUILT)?;
    Ok(Location { path, may_be_dap: !bytes && !url.scheme.eq_ignore_ascii_case(b"s3") })
}

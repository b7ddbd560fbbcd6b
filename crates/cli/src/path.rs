//! Paths as people type them.

use std::path::{Path, PathBuf};

use bstr::ByteSlice;
use clap::builder::{PathBufValueParser, TypedValueParser};
use esker_error::{Result, ensure};

/// Refuses what was surely not meant as the name of a file, before a file or a folder of that name is made.
pub fn parser() -> impl TypedValueParser<Value = PathBuf> {
    PathBufValueParser::new().try_map(|path| check(&path).map(|()| path))
}

fn check(path: &Path) -> Result<()> {
    let bytes = path.as_os_str().as_encoded_bytes();
    ensure!(bytes != b"-", Misuse, "these formats cannot be streamed: give a file");
    ensure!(!bytes.starts_with(b"~/"), Misuse, "the shell has not expanded ~/: leave it outside the quotes");
    let is_scheme = |(start, _): (&[u8], _)| !start.is_empty() && start.iter().all(u8::is_ascii_alphanumeric);
    ensure!(
        esker_store::is_url(path) || !bytes.split_once_str("://").is_some_and(is_scheme),
        Misuse,
        "a URL must start with s3://, http:// or https://"
    );
    Ok(())
}

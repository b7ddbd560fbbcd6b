//! Paths as people type them.

use std::path::{Component, Path, PathBuf};

use bstr::ByteSlice;
use clap::builder::{PathBufValueParser, TypedValueParser};
use esker_error::{Result, ensure};
use esker_store::platform::SHELL_EXPANDS_WILDCARDS;
use glob::MatchOptions;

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

/// Expands `*` and `?` where the shell leaves that to the program. No file's name can hold them there.
pub fn expanded(paths: Vec<PathBuf>) -> Result<Vec<PathBuf>> {
    if SHELL_EXPANDS_WILDCARDS {
        return Ok(paths);
    }
    Ok(paths.into_iter().map(matches).collect::<Result<Vec<_>>>()?.concat())
}

/// What `path` matches, in the order of names and in any letter case, or itself if it is no pattern.
fn matches(path: PathBuf) -> Result<Vec<PathBuf>> {
    // Only names count, and not a prefix such as `\\?\`.
    let is_wild =
        |part| matches!(part, Component::Normal(name) if name.to_string_lossy().contains(['*', '?']));
    let is_pattern = path.components().any(is_wild) && !esker_store::is_url(&path);
    let Some(pattern) = path.to_str().filter(|_| is_pattern) else { return Ok(vec![path]) };
    let options =
        MatchOptions { case_sensitive: false, require_literal_leading_dot: true, ..MatchOptions::new() };
    // A bracket is an ordinary letter.
    let found = glob::glob_with(&pattern.replace('[', "[[]"), options).ok();
    // A folder that cannot be listed stays, to be reported.
    let found = found.into_iter().flatten().map(|it| it.unwrap_or_else(|error| error.path().to_owned()));
    let found = Vec::from_iter(found);
    ensure!(!found.is_empty(), NotFound, "no file matches {pattern}");
    Ok(found)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn wildcards_match_in_order_and_a_pattern_must_match() {
        let top = tempfile::tempdir().unwrap();
        let folder = top.path().join("été [1]");
        std::fs::create_dir(&folder).unwrap();
        for name in ["b.NC", "a 1.nc", "a.nc4", ".hidden.nc"] {
            std::fs::write(folder.join(name), "").unwrap();
        }
        let within = |names: &[&str]| Vec::from_iter(names.iter().map(|name| folder.join(name)));
        assert_eq!(matches(folder.join("*.nc")).unwrap(), within(&["a 1.nc", "b.NC"]));
        assert_eq!(matches(folder.join("?.nc?")).unwrap(), within(&["a.nc4"]));
        let error = matches(folder.join("*.h5")).unwrap_err().to_string();
        assert!(error.starts_with("no file matches ") && error.ends_with("*.h5"), "{error}");
        // On Windows it starts with `\\?\`.
        let series = folder.canonicalize().unwrap().join("data_%T.h5");
        for path in [folder.join("B.nc"), series, "https://127.0.0.1/*.nc?a=b".into()] {
            assert_eq!(matches(path.clone()).unwrap(), [path]);
        }
    }
}

//! What the name of a series says: its format, and where iteration numbers go.

use std::path::{Path, PathBuf};

use bstr::ByteSlice;
use esker_error::{Result, ensure, error, fail};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Hdf5,
    Bp5,
}

impl Format {
    pub fn name(self) -> &'static str {
        if self == Self::Hdf5 { "HDF5" } else { "BP5" }
    }

    fn extension(self) -> &'static str {
        if self == Self::Hdf5 { "h5" } else { "bp5" }
    }

    /// The format that a name's ending stands for, if it stands for one.
    pub fn of(path: &Path) -> Result<Option<Self>> {
        let name = esker_store::shown(path).to_ascii_lowercase();
        Ok(match name.trim_end_matches('/').rsplit_once('.').map_or("", |(_, ending)| ending) {
            "h5" | "hdf5" | "hdf" => Some(Self::Hdf5),
            "bp" | "bp5" => Some(Self::Bp5),
            ending @ ("sst" | "ssc") => fail!(Unsupported, "the streaming engine {ending} is not supported"),
            ending @ ("bp4" | "json" | "toml") => {
                fail!(Unsupported, "series in {ending} files are not supported: use .bp5 or .h5")
            }
            _ => None,
        })
    }
}

/// The longest number that a pattern may ask for.
const MOST_DIGITS: usize = 64;

/// The names of the files of a file-based series, such as `data_%06T.h5`.
#[derive(Clone, Debug)]
pub struct Pattern {
    pub folder: PathBuf,
    before: Vec<u8>,
    /// The fewest digits. With 0, any number of leading zeros matches.
    pub width: usize,
    after: Vec<u8>,
}

/// A number, and its width if it has leading zeros.
pub fn parse_number(digits: &[u8]) -> Option<(u64, usize)> {
    let number = digits.to_str().ok().filter(|_| digits.iter().all(u8::is_ascii_digit))?.parse().ok()?;
    Some((number, if digits.len() > 1 && digits[0] == b'0' { digits.len() } else { 0 }))
}

fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

impl Pattern {
    pub fn of(path: &Path) -> Option<Self> {
        let name = path.file_name()?.as_encoded_bytes();
        name.rfind_iter("%").find_map(|at| {
            let digits = name[at + 1..].iter().take_while(|byte| byte.is_ascii_digit()).count();
            let after = name[at + 1 + digits..].strip_prefix(b"T")?.to_vec();
            let width = parse_number(&name[at + 1..][..digits]).map_or(0, |(width, _)| width as usize);
            let (folder, before) = (folder_of(path).into(), name[..at].to_vec());
            Some(Self { folder, before, width: width.min(MOST_DIGITS), after })
        })
    }

    pub fn name(&self, index: u64, width: usize) -> Vec<u8> {
        [&self.before[..], format!("{index:0width$}").as_bytes(), &self.after].concat()
    }

    pub fn path(&self, index: u64, width: usize) -> PathBuf {
        self.folder.join(esker_store::platform::os_str(&self.name(index, width)))
    }

    fn find(&self, name: &[u8]) -> Option<(u64, usize)> {
        let digits = name.strip_prefix(&self.before[..])?.strip_suffix(&self.after[..])?;
        parse_number(digits).filter(|&(index, _)| self.width == 0 || self.name(index, self.width) == name)
    }

    /// The numbers of the files that match, each with its width.
    pub fn list(&self) -> Result<Vec<(u64, usize)>> {
        let mut found = Vec::new();
        for entry in std::fs::read_dir(&self.folder)? {
            found.extend(self.find(entry?.file_name().as_encoded_bytes()));
        }
        Ok(found)
    }

    /// The files that match, in the order of their numbers.
    pub fn files(&self) -> Result<Vec<PathBuf>> {
        let mut found = self.list()?;
        found.sort_unstable();
        Ok(found.into_iter().map(|(index, width)| self.path(index, width)).collect())
    }
}

/// Works out a series' path and format. The ending `.%E` stands for that of the files that exist, or else of `chosen`.
pub fn resolve(path: &Path, chosen: Option<Format>, is_new: bool) -> Result<(PathBuf, Format)> {
    if esker_store::is_url(path) {
        ensure!(
            Pattern::of(path).is_none(),
            Unsupported,
            "the files of a file-based series cannot be listed at a URL"
        );
    } else if path.extension().is_some_and(|ending| ending == "%E") {
        let exists = |path: &PathBuf| match Pattern::of(path) {
            Some(pattern) => pattern.list().is_ok_and(|found| !found.is_empty()),
            None => path.exists(),
        };
        let found: Vec<_> = ["h5", "bp5", "bp"]
            .map(|ending| path.with_extension(ending))
            .into_iter()
            .filter(exists)
            .collect();
        return match (&found[..], chosen) {
            ([only], None) if !is_new => resolve(only, None, false),
            (_, Some(format)) => {
                let is_so = |path: &&PathBuf| !is_new && Format::of(path).ok().flatten() == chosen;
                Ok((
                    found.iter().find(is_so).cloned().unwrap_or(path.with_extension(format.extension())),
                    format,
                ))
            }
            ([], None) if !is_new => fail!(NotFound, "no .h5, .bp5 or .bp file has that name"),
            _ => fail!(Misuse, "the ending .%E leaves the format open: give the option backend"),
        };
    }
    let is_bp5 =
        || (!is_new && path.exists()).then(|| if path.is_dir() { Format::Bp5 } else { Format::Hdf5 });
    let format =
        chosen.map_or_else(|| Format::of(path).map(|format| format.or_else(is_bp5)), |f| Ok(Some(f)))?;
    let format =
        format.ok_or_else(|| error!(Misuse, "the name does not say which format: end it in .bp5 or .h5"))?;
    Ok((path.into(), format))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pattern_matches_its_own_names_only() {
        let find = |pattern: &str, name: &str| Pattern::of(Path::new(pattern)).unwrap().find(name.as_bytes());
        assert_eq!(find("d/a_%T.h5", "a_007.h5"), Some((7, 3)));
        assert_eq!(find("50%_%03T.h5", "50%_1234.h5"), Some((1234, 0)));
        for name in ["a_07.h5", "a_0007.h5", "a_.h5", "a_+07.h5", "a_007.h5.tmp", "a_99999999999999999999.h5"]
        {
            assert_eq!(find("a_%03T.h5", name), None, "{name}");
        }
        assert!(Pattern::of(Path::new("run_%T/50%.h5")).is_none());
    }
}

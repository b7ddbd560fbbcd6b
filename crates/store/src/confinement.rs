//! What keeps a stranger's file or dataset to its own folder, and the one switch that lifts that.

use std::path::{Component, Path, PathBuf, Prefix};

use esker_error::{Error, ErrorKind};

/// `None` if the switch is not set. Any value confines but these, so a misspelt one errs on the safe side.
pub fn switch() -> Option<bool> {
    let value = std::env::var_os("ESKER_CONFINE").filter(|value| !value.is_empty())?;
    Some(!["0", "false", "no", "off"].iter().any(|off| value.eq_ignore_ascii_case(off)))
}

/// Where `place` really leads, if that is inside one of `folders`. The last parts need not exist.
pub fn inside(folders: &[impl AsRef<Path>], place: &Path) -> Option<PathBuf> {
    let existing = place.ancestors().find(|path| path.symlink_metadata().is_ok())?;
    let (mut real, rest) = (existing.canonicalize().ok()?, place.strip_prefix(existing).ok()?);
    real.extend(rest);
    let descends = rest.components().all(|part| matches!(part, Component::Normal(_)));
    let holds = |folder: &Path| folder.canonicalize().is_ok_and(|folder| real.starts_with(folder));
    (descends && folders.iter().any(|folder| holds(folder.as_ref()))).then_some(real)
}

/// Whether `name` starts like `\\host\share` on Windows, and `folder` does not lie there. Merely asking whether such a
/// file exists would log the user in to that host.
pub fn is_on_another_host(name: &Path, folder: &Path) -> bool {
    let Some(start @ Component::Prefix(prefix)) = name.components().next() else { return false };
    !matches!(prefix.kind(), Prefix::Disk(_) | Prefix::VerbatimDisk(_))
        && !std::path::absolute(folder).is_ok_and(|folder| folder.starts_with(start))
}

/// For a name that leads outside, where the switch would allow it.
pub fn refusal(name: &Path) -> Error {
    let (name, advice) = (crate::shown(name), "if you trust the file, set ESKER_CONFINE=0");
    Error::new(ErrorKind::Io, format!("the file names {name}, which is outside its folder; {advice}"))
}

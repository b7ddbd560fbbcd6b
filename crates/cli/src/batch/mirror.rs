//! The output's folders and symbolic links, which follow the input's.

use std::fs::{self, Metadata};
use std::path::{Path, PathBuf};

use esker_copy::Draft;
use esker_error::{Error, Result, ensure};
use esker_store::{heritage, identity, platform};

use crate::folders::Entry;

pub struct Mirror<'a> {
    input: &'a Path,
    output: &'a Path,
    pub is_in_place: bool,
    /// The output as a walk of the input meets it, if it lies inside that.
    inner_output: Option<PathBuf>,
    /// An output folder that was there before keeps its own owner and permissions.
    is_new: bool,
}

/// With its symbolic links resolved, though its last names need not exist.
fn resolved(path: &Path) -> Result<PathBuf> {
    let path = std::path::absolute(path)?;
    let known = |above: &Path| Some(above.canonicalize().ok()?.join(path.strip_prefix(above).ok()?));
    Ok(path.ancestors().find_map(known).unwrap_or_else(|| path.clone()))
}

fn named(path: &Path) -> impl Fn(std::io::Error) -> Error {
    move |error| Error::from(error).in_file(path.display())
}

/// Gives a folder the owner and the permissions of `model`, and returns it.
fn resemble(model: &Path, folder: &Path) -> Result<fs::File> {
    let folder = platform::open_any(folder)?;
    heritage::imitate(&platform::open_any(model)?, &folder).map(|()| folder).map_err(Into::into)
}

impl<'a> Mirror<'a> {
    pub fn new(input: &'a Path, output: &'a Path) -> Result<Self> {
        for path in [input, output] {
            let shown = esker_store::shown(path);
            ensure!(!esker_store::is_url(path), Unsupported, "{shown}: --recursive takes folders, not URLs");
            ensure!(
                path.is_dir() || !path.exists(),
                Misuse,
                "{shown}: --recursive takes folders, and this is not one"
            );
        }
        let (from, to) = (input.canonicalize().map_err(named(input))?, resolved(output)?);
        let is_in_place = identity(input) == identity(output);
        let is_above = !is_in_place && from.starts_with(&to);
        ensure!(
            !is_above,
            Misuse,
            "{}: the input lies inside the output, which could replace it",
            input.display()
        );
        let inner_output = to.strip_prefix(&from).ok().filter(|_| !is_in_place).map(|name| input.join(name));
        Ok(Self { input, output, is_in_place, inner_output, is_new: !output.exists() })
    }

    pub fn is_inner_output(&self, path: &Path) -> bool {
        self.inner_output.as_deref() == Some(path)
    }

    pub fn name_of<'p>(&self, path: &'p Path) -> &'p Path {
        path.strip_prefix(self.input).expect("the walk started there")
    }

    pub fn output_of(&self, path: &Path) -> PathBuf {
        self.output.join(self.name_of(path))
    }

    /// A folder that cannot be made fails each of its files.
    pub fn make_folders(&self, folders: &[Entry]) -> Result<()> {
        fs::create_dir_all(self.output).map_err(named(self.output))?;
        for Entry { path, .. } in if self.is_in_place { &[] } else { folders } {
            let (twin, is_top) = (self.output_of(path), path == self.input);
            // It may be from an earlier run, and lead anywhere.
            if !is_top && twin.is_symlink() {
                platform::remove_file(&twin).map_err(named(&twin))?;
            }
            let open = || Ok(platform::let_owner_fill(&resemble(path, &twin)?)?);
            if if is_top { self.is_new } else { fs::create_dir(&twin).is_ok() } {
                open().map_err(|error: Error| error.in_file(twin.display()))?;
            } else if !is_top && twin.is_dir() {
                // It may be another user's.
                _ = open();
            }
        }
        Ok(())
    }

    /// Gives the folders the times and the permissions that they had, where the system allows it.
    pub fn finish_folders(&self, folders: &[Entry]) {
        for Entry { path, metadata } in folders {
            let is_sealed = metadata.as_ref().is_ok_and(|it| it.permissions().readonly());
            if is_sealed && !self.is_in_place && path != self.input && self.output_of(path).is_dir() {
                _ = resemble(path, &self.output_of(path));
            }
            if let Some(time) = metadata.as_ref().ok().and_then(|it| it.modified().ok()) {
                _ = platform::set_modified(&self.output_of(path), time);
            }
        }
    }

    pub fn remove_drafts(&self, folders: &[Entry]) {
        let found =
            folders.iter().flat_map(|folder| fs::read_dir(self.output_of(&folder.path))).flatten().flatten();
        found
            .filter(|it| Draft::is_name(&it.file_name()))
            .for_each(|draft| _ = fs::remove_file(draft.path()));
    }

    /// Takes away a link, which the copy would follow, and an earlier output that is read-only as its input is.
    pub fn clear(&self, input: &Path, metadata: &Metadata, output: &Path, is_known: bool) -> Result<()> {
        let Some(found) = output.symlink_metadata().ok().filter(|_| !self.is_in_place) else { return Ok(()) };
        let is_sealed = found.is_file()
            && found.permissions().readonly()
            && (is_known || metadata.permissions().readonly());
        // A folder on the way may be mounted twice.
        let is_input = resolved(output)? == resolved(input)? && !found.is_symlink();
        ensure!(!is_input, Misuse, "its output, {}, is the same file", output.display());
        if found.is_symlink() || is_sealed {
            platform::remove_file(output).map_err(named(output))?;
        }
        Ok(())
    }

    /// Makes the same link in the output, in place of a link or of a file that `is_known` as a run's.
    pub fn link(&self, input: &Path, output: &Path, is_known: bool) -> Result<()> {
        if output.read_link().ok() != Some(input.read_link()?) {
            if output.is_symlink() || (is_known && output.is_file()) {
                platform::remove_file(output).map_err(named(output))?;
            }
            platform::copy_link(input, output).map_err(named(output))?;
        }
        Ok(())
    }

    /// A warning if the link leads out of the folder.
    pub fn warnings_of_link(&self, input: &Path) -> Result<Vec<String>> {
        let text = input.read_link()?;
        let stays = text.is_relative() && resolved(input)?.starts_with(resolved(self.input)?);
        let warning =
            format!("it is a link to {}, and the link is kept, not what it leads to", text.display());
        Ok(Vec::from_iter((!stays && !self.is_in_place).then_some(warning)))
    }
}

//! Where a name in a file may lead: the stock library's order of search, and what keeps a file to its folder.

use std::collections::BTreeSet;
use std::path::{Component, Path, PathBuf};
use std::sync::OnceLock;

use esker_error::{Error, Result, error, fail};
use esker_store::confinement::{self, inside};
use esker_store::platform::os_str;
use esker_store::sync::Mutex;
use esker_store::{child, identity, is_url, parent, shown};

/// A file's device and inode. Files in memory have none.
type Identity = Option<(u64, u64)>;

/// The names of the external storage that this process has defined, each with the file that holds it.
static DEFINED: Mutex<BTreeSet<(Identity, Vec<u8>)>> = Mutex::new(BTreeSet::new());

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Purpose {
    ExternalLink,
    VirtualSource,
    ExternalStorage,
}

/// Where the names in a file are looked for.
#[derive(Clone)]
pub struct SearchPath {
    /// The file's own path or URL.
    path: Option<PathBuf>,
    /// Where `path` led when the file was opened, if it is a symbolic link.
    real: Option<PathBuf>,
    /// What stands for the path of a file in memory. A store with neither can name no other file.
    assumed: OnceLock<PathBuf>,
    identity: OnceLock<Identity>,
    confine: bool,
    /// Whether links and virtual sources are kept to the folder, as external storage is.
    embeds: bool,
}

impl SearchPath {
    pub fn new(path: Option<PathBuf>, confine: bool, embeds: bool) -> Self {
        let link = path.as_deref().filter(|path| !is_url(path) && path.is_symlink());
        let real = link.and_then(|link| link.canonicalize().ok());
        Self { path, real, assumed: OnceLock::new(), identity: OnceLock::new(), confine, embeds }
    }

    pub fn path(&self) -> Option<&Path> {
        self.path.as_deref()
    }

    pub fn assume(&self, path: PathBuf) {
        self.assumed.get_or_init(|| path);
    }

    fn key(&self, name: &[u8]) -> (Identity, Vec<u8>) {
        (*self.identity.get_or_init(|| self.path().and_then(identity)), name.to_vec())
    }

    /// Notes that this process has chosen `name` for external storage in this file, so that it may lead anywhere.
    pub fn define(&self, name: &[u8]) {
        let key = self.key(name);
        DEFINED.lock().insert(key);
    }

    pub fn is_defined(&self, name: &[u8]) -> bool {
        let key = self.key(name);
        DEFINED.lock().contains(&key)
    }

    /// The paths that `name` may mean, in the stock library's order. `prefix` is the dataset's own.
    pub fn places(&self, prefix: Option<&Path>, name: &[u8], purpose: Purpose) -> Result<Vec<PathBuf>> {
        let name = os_str(name);
        let name = Path::new(&name);
        if let Some(url) = self.path().filter(|path| is_url(path)) {
            let prefixed = prefix.map(|prefix| expand(prefix, Path::new(".")).join(name));
            let plain = (prefixed.is_none() || purpose != Purpose::ExternalStorage).then_some(name);
            let places: Vec<_> = prefixed
                .as_deref()
                .into_iter()
                .chain(plain)
                .filter_map(|name| beside_url(url, name))
                .collect();
            return match places.is_empty() || is_url(name) {
                true => Err(outside(name, "the folder that a remote file is confined to")),
                false => Ok(places),
            };
        }
        let Some(folder) = self.path.as_ref().or(self.assumed.get()).and_then(|path| path.parent()) else {
            fail!(
                NotFound,
                "the file names {}, but has no folder to look in: open it by its path",
                shown(name)
            );
        };
        let real_folder = self.real.as_deref().and_then(Path::parent);
        let folders: Vec<&Path> = [folder].into_iter().chain(real_folder).collect();
        let switch = confinement::switch();
        if self.confine || switch == Some(true) {
            return confined(&folders, prefix.map(|prefix| expand(prefix, folder)), name, purpose);
        }
        let variable = ["HDF5_EXT_PREFIX", "HDF5_VDS_PREFIX", "HDF5_EXTFILE_PREFIX"][purpose as usize];
        let variable = std::env::var_os(variable).unwrap_or_default();
        // The variable, taken whole, replaces the dataset's prefix.
        let replaces = !variable.is_empty() && purpose != Purpose::ExternalLink;
        let prefix = if replaces { Some(Path::new(&variable)) } else { prefix };
        let listed: Vec<_> =
            std::env::split_paths(&variable).filter(|entry| !entry.as_os_str().is_empty()).collect();
        let chosen = listed.iter().map(PathBuf::as_path).chain(prefix).map(|prefix| expand(prefix, folder));
        let prefix = prefix.filter(|prefix| prefix.as_os_str() != ".");
        let prefix = prefix.map(|prefix| expand(prefix, folder));
        let places: Vec<PathBuf> = if purpose == Purpose::ExternalStorage {
            let name = prefix.unwrap_or_default().join(name);
            [Path::new("")].iter().chain(&folders).map(|folder| folder.join(&name)).collect()
        } else {
            let stock = (listed.iter().cloned().chain(prefix))
                .chain([folder.to_owned(), PathBuf::new()])
                .chain(real_folder.map(Path::to_owned));
            // The stock library leaves `${ORIGIN}` in a list as it is, and gives up before these.
            let folders = stock.chain(listed.iter().map(|entry| expand(entry, folder)));
            let relative = name.file_name().filter(|_| name.has_root()).map_or(name, Path::new);
            let whole = name.has_root().then(|| name.to_owned());
            whole.into_iter().chain(folders.map(|folder| folder.join(relative))).collect()
        };
        if is_url(name) || places.iter().any(|place| is_url(place)) {
            return Err(outside(name, "this machine: only the caller can name a URL"));
        }
        let is_free = match purpose {
            Purpose::ExternalStorage => self.is_defined(name.as_os_str().as_encoded_bytes()),
            _ => !self.embeds,
        };
        if is_free || switch == Some(false) {
            return Ok(places);
        }
        if confinement::is_on_another_host(name, folder) {
            return Err(confinement::refusal(name).external());
        }
        // A prefix is the user's choice. An image that was never on disk has no folder of its own.
        let mut allowed: Vec<_> = chosen.flat_map(|prefix| [folder.join(&prefix), prefix]).collect();
        if self.path.is_some() || self.assumed.get().is_some_and(|path| path.is_file()) {
            allowed.extend(folders.iter().map(PathBuf::from));
        }
        guarded(&places, &allowed, purpose).ok_or_else(|| confinement::refusal(name).external())
    }
}

/// Those of `places` that lie in the `allowed` folders. `None` if the name means a file elsewhere.
fn guarded(places: &[PathBuf], allowed: &[PathBuf], purpose: Purpose) -> Option<Vec<PathBuf>> {
    let is_allowed =
        |place: &&PathBuf| std::path::absolute(place).is_ok_and(|it| inside(allowed, &it).is_some());
    let kept: Vec<_> = places.iter().filter(is_allowed).cloned().collect();
    let sound = match places.iter().find(|place| place.exists()) {
        // No namesake stands in for the file that the name's maker, or the stock library, would use.
        Some(first) => kept.contains(first),
        None => purpose != Purpose::ExternalStorage || !kept.is_empty(),
    };
    sound.then_some(kept)
}

fn outside(name: &Path, what: &str) -> Error {
    error!(Misuse, "the file names {}, which is outside {what}", shown(name))
}

/// `prefix`, with `folder` for a leading `${ORIGIN}`.
fn expand(prefix: &Path, folder: &Path) -> PathBuf {
    match prefix.as_os_str().as_encoded_bytes().strip_prefix(b"${ORIGIN}") {
        Some(rest) => {
            os_str(&[folder.as_os_str().as_encoded_bytes(), b"/", rest].concat()).into_owned().into()
        }
        None => prefix.to_owned(),
    }
}

/// The places of `name` inside a file's `folders`. One that leads outside is an error, unless another exists.
fn confined(
    folders: &[&Path],
    prefix: Option<PathBuf>,
    name: &Path,
    purpose: Purpose,
) -> Result<Vec<PathBuf>> {
    if confinement::is_on_another_host(name, folders[0]) {
        return Err(outside(name, "the folder that it is confined to"));
    }
    let relative = name.file_name().filter(|_| name.has_root() && !name.exists()).map_or(name, Path::new);
    let named = match prefix {
        Some(prefix) if purpose == Purpose::ExternalStorage => prefix.join(name),
        Some(prefix) if prefix.join(relative).exists() => prefix.join(relative),
        _ => name.to_owned(),
    };
    let places: Vec<_> = folders.iter().filter_map(|folder| inside(folders, &folder.join(&named))).collect();
    let sound = places.len() == folders.len() || places.iter().any(|place| place.exists());
    match sound && !is_url(name) && !is_url(&named) {
        true => Ok(places),
        false => Err(outside(&named, "the folder that it is confined to")),
    }
}

/// The URL of `name` in the folder of `url`, if the name only descends.
fn beside_url(url: &Path, name: &Path) -> Option<PathBuf> {
    let parts = name.components().filter(|part| *part != Component::CurDir);
    let plain = |part| if let Component::Normal(part) = part { part.to_str() } else { None };
    let parts: Vec<&str> = parts.map(plain).collect::<Option<_>>()?;
    (!is_url(name) && !parts.is_empty()).then(|| child(&parent(url), &parts.join("/")))
}

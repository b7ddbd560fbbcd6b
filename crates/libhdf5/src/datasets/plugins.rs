//! The search for filters in shared libraries.

use std::ffi::{CString, OsStr};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use bstr::ByteSlice;
use parking_lot::Mutex;

use super::foreign::{Foreign, TURN};
use crate::c::*;

/// `H5PL_FILTER_PLUGIN`.
const FILTERS: c_uint = 1;

struct Settings {
    folders: Vec<Vec<u8>>,
    /// The kinds of plugin that may be loaded.
    kinds: c_uint,
    /// Whether the environment lets any be.
    is_allowed: bool,
}

static SETTINGS: LazyLock<Mutex<Settings>> = LazyLock::new(|| {
    let path = std::env::var_os("HDF5_PLUGIN_PATH").unwrap_or_else(|| default_folder().into()).into_vec();
    let folders = path.split_str(":").filter(|folder| !folder.is_empty()).map(Vec::from).collect();
    let is_allowed = std::env::var_os("HDF5_PLUGIN_PRELOAD").is_none_or(|value| value != "::");
    Mutex::new(Settings { folders, kinds: if is_allowed { 0xffff } else { 0 }, is_allowed })
});

/// Where the library that this one replaces would look. conda's and Debian's folders lie beside their libraries, of
/// which the loader knows the paths: of `libhdf5_hl` and its like, and under `esker run` of the replaced one.
fn default_folder() -> PathBuf {
    unsafe extern "C" fn note(object: *mut libc::dl_phdr_info, _: usize, paths: *mut c_void) -> c_int {
        // SAFETY: the loader describes an object, and the datum is the vector below.
        let (name, paths) =
            unsafe { (Text::from((*object).dlpi_name).bytes(), &mut *paths.cast::<Vec<PathBuf>>()) };
        paths.extend(name.map(|name| OsStr::from_bytes(name).into()));
        0
    }
    let mut loaded = Vec::<PathBuf>::new();
    // SAFETY: the function takes this datum.
    unsafe { libc::dl_iterate_phdr(Some(note), (&raw mut loaded).cast()) };
    loaded.retain(|path| path.file_name().is_some_and(|name| name.as_bytes().starts_with(b"libhdf5")));
    let mut folders = loaded
        .iter()
        .flat_map(|path| ["hdf5/plugin", "hdf5/serial/plugins"].map(|it| path.with_file_name(it)));
    folders.find(|folder| folder.is_dir()).unwrap_or_else(|| "/usr/local/hdf5/lib/plugin".into())
}

/// The filter in a library, if it has this number. The library then stays loaded.
fn open(path: &Path, number: u16) -> Option<Foreign> {
    let name = path.file_name()?.as_bytes();
    let path = CString::new(path.as_os_str().as_bytes())
        .ok()
        .filter(|_| name.starts_with(b"lib") && name.contains_str(".so"))?;
    // SAFETY: whoever named the folder vouches for its libraries, whose two functions have these types.
    unsafe {
        let library = Some(libc::dlopen(path.as_ptr(), libc::RTLD_LAZY | libc::RTLD_LOCAL))
            .filter(|it| !it.is_null())?;
        let kind: Option<unsafe extern "C" fn() -> c_int> =
            std::mem::transmute(libc::dlsym(library, c"H5PLget_plugin_type".as_ptr()));
        let class: Option<unsafe extern "C" fn() -> In<c_int>> =
            std::mem::transmute(libc::dlsym(library, c"H5PLget_plugin_info".as_ptr()));
        let class = class.filter(|_| kind.is_some_and(|kind| kind() == 0));
        let filter =
            class.and_then(|class| Foreign::new(class()).ok()).filter(|filter| filter.number == number);
        if filter.is_none() {
            libc::dlclose(library);
        }
        filter
    }
}

pub fn search(number: u16) -> Option<Foreign> {
    let folders = Some(SETTINGS.lock()).filter(|settings| settings.kinds & FILTERS != 0)?.folders.clone();
    let _turn = TURN.lock();
    let mut entries =
        folders.iter().filter_map(|folder| std::fs::read_dir(OsStr::from_bytes(folder)).ok()).flatten();
    entries.find_map(|entry| open(&entry.ok()?.path(), number))
}

fn edit<T>(index: c_uint, change: impl FnOnce(&mut Vec<Vec<u8>>, usize) -> T) -> Result<T> {
    let folders = &mut SETTINGS.lock().folders;
    ensure!((index as usize) < folders.len(), ARGS, BADRANGE, "index path out of bounds for table");
    Ok(change(folders, index as usize))
}

calls! {
    fn H5PLset_loading_state(kinds: c_uint) {
        let mut settings = SETTINGS.lock();
        settings.kinds = if settings.is_allowed { kinds } else { 0 };
        Ok(())
    }

    fn H5PLget_loading_state(kinds: Out<c_uint>) {
        *kinds.get()? = SETTINGS.lock().kinds;
        Ok(())
    }

    fn H5PLappend(folder: Text) {
        name_of(folder, "plugin_path").map(|folder| SETTINGS.lock().folders.push(folder.into()))
    }

    fn H5PLprepend(folder: Text) {
        name_of(folder, "plugin_path").map(|folder| SETTINGS.lock().folders.insert(0, folder.into()))
    }

    fn H5PLinsert(folder: Text, index: c_uint) {
        let (folder, folders) = (name_of(folder, "plugin_path")?, &mut SETTINGS.lock().folders);
        ensure!(index == 0 || (index as usize) < folders.len(), ARGS, BADRANGE, "index path out of bounds for table");
        folders.insert(index as usize, folder.into());
        Ok(())
    }

    fn H5PLreplace(folder: Text, index: c_uint) {
        let folder = name_of(folder, "plugin_path")?;
        edit(index, |folders, index| folders[index] = folder.into())
    }

    fn H5PLremove(index: c_uint) {
        edit(index, Vec::remove).map(drop)
    }

    fn H5PLget(index: c_uint, folder: TextOut, room: usize) -> isize {
        edit(index, |folders, index| folder.set_cut(&folders[index], room))
    }

    fn H5PLsize(count: Out<c_uint>) {
        *count.get()? = SETTINGS.lock().folders.len() as c_uint;
        Ok(())
    }
}

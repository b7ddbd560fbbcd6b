//! The list of folders that netCDF-C searches for filters. Esker's are built in, so it is only kept.

use std::ffi::{c_char, c_int};
use std::os::unix::ffi::OsStrExt;
use std::sync::LazyLock;

use bstr::BString;
use esker_netcdf::status::EINVAL;
use parking_lot::Mutex;

use crate::boundary::{Result, calls, require};
use crate::pointers::{In, Out, Text, TextOut, duplicate, duplicate_text};

#[repr(C)]
#[derive(Clone, Copy)]
pub struct NCPluginList {
    ndirs: usize,
    dirs: Out<TextOut>,
}

static FOLDERS: LazyLock<Mutex<Vec<BString>>> = LazyLock::new(|| {
    Mutex::new(split(std::env::var_os("HDF5_PLUGIN_PATH").unwrap_or_default().as_bytes(), 0))
});

fn separator(given: c_char) -> u8 {
    if given == 0 { b':' } else { given as u8 }
}

fn split(text: &[u8], by: c_char) -> Vec<BString> {
    text.split(|&byte| byte == separator(by)).filter(|_| !text.is_empty()).map(BString::from).collect()
}

/// # Safety
/// `list` is good for one value, whose `dirs` is good for `ndirs` good strings.
unsafe fn read(list: Out<NCPluginList>) -> Result<Vec<BString>> {
    // SAFETY: by this function's contract.
    unsafe {
        let list = list.get()?;
        Ok(list
            .dirs
            .slice(list.ndirs)?
            .iter()
            .map(|dir| dir.as_in().bytes().unwrap_or_default().into())
            .collect())
    }
}

/// Fills the caller's array if the list has one.
///
/// # Safety
/// `list` is good for one value, whose `dirs` is good for all of `folders`.
unsafe fn give(folders: &[BString], list: Out<NCPluginList>) -> Result {
    // SAFETY: by this function's contract.
    let list = unsafe { list.get() }?;
    let copies: Vec<TextOut> = folders.iter().map(|folder| duplicate_text(folder)).collect::<Result<_>>()?;
    list.ndirs = copies.len();
    if list.dirs.is_null() && !copies.is_empty() {
        list.dirs = duplicate(&copies)?;
    }
    // SAFETY: by this function's contract.
    unsafe { list.dirs.fill(copies) };
    Ok(())
}

/// # Safety
/// `list` is good for one value, whose `dirs` is good for `ndirs` strings. They and `dirs` come from `malloc`.
unsafe fn clear(list: Out<NCPluginList>) -> Result {
    // SAFETY: by this function's contract.
    unsafe {
        let Ok(list) = list.get() else { return Ok(()) };
        list.dirs.slice(list.ndirs).into_iter().flatten().for_each(|dir| dir.free());
        list.dirs.free();
        *list = NCPluginList { ndirs: 0, dirs: Out::NULL };
        Ok(())
    }
}

/// # Safety
/// As for [`clear`], and `folder` is good for a string.
unsafe fn insert(list: Out<NCPluginList>, folder: Text, first: bool) -> Result {
    // SAFETY: by this function's contract.
    unsafe {
        let mut folders = read(list)?;
        folders.insert(if first { 0 } else { folders.len() }, folder.required()?.into());
        clear(list).and_then(|()| give(&folders, list))
    }
}

fn joined() -> Vec<u8> {
    bstr::join(";", FOLDERS.lock().iter())
}

calls! {
    fn nc_plugin_path_ndirs(count: Out<usize>) {
        count.set(FOLDERS.lock().len());
        Ok(())
    }

    fn nc_plugin_path_get(list: Out<NCPluginList>) {
        give(&FOLDERS.lock(), list)
    }

    fn nc_plugin_path_set(list: Out<NCPluginList>) {
        read(list).map(|folders| *FOLDERS.lock() = folders)
    }
}

pub mod auxiliary {
    use super::*;

    calls! {
        fn ncaux_plugin_path_parsen(len: usize, text: Text, separator: c_char, list: Out<NCPluginList>) {
            give(&split(text.cast().optional(len).unwrap_or_default(), separator), list)
        }

        fn ncaux_plugin_path_parse(text: Text, separator: c_char, list: Out<NCPluginList>) {
            give(&split(text.bytes().unwrap_or_default(), separator), list)
        }

        fn ncaux_plugin_path_tostring(list: In<NCPluginList>, between: c_char, text: Out<TextOut>) {
            let folders = read(list.raw().cast_mut().into())?;
            text.set_with(|| duplicate_text(&bstr::join([separator(between)], folders)))
        }

        fn ncaux_plugin_path_clear(list: Out<NCPluginList>) {
            clear(list)
        }

        fn ncaux_plugin_path_reclaim(list: Out<NCPluginList>) {
            clear(list).map(|()| list.free())
        }

        fn ncaux_plugin_path_append(list: Out<NCPluginList>, folder: Text) {
            insert(list, folder, false)
        }

        fn ncaux_plugin_path_prepend(list: Out<NCPluginList>, folder: Text) {
            insert(list, folder, true)
        }

        fn ncaux_plugin_path_stringlen() -> c_int = -1 => {
            joined().len() as c_int
        }

        fn ncaux_plugin_path_stringget(len: c_int, text: TextOut) {
            require(len > 0 && !text.is_null(), EINVAL)?;
            text.cast().fill(joined().into_iter().chain(std::iter::repeat(0)).take(len as usize));
            Ok(())
        }

        fn ncaux_plugin_path_stringset(len: c_int, text: Text) {
            require(len > 0, EINVAL)?;
            *FOLDERS.lock() = split(text.cast().slice(len as usize)?, 0);
            Ok(())
        }
    }
}

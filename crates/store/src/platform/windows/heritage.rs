//! Owners and access lists.

use std::fs::File;
use std::io;
use std::os::windows::io::AsRawHandle;

use windows_sys::Win32::Security::{
    DACL_SECURITY_INFORMATION, GetKernelObjectSecurity, OWNER_SECURITY_INFORMATION, SetKernelObjectSecurity,
};
use windows_sys::Win32::Storage::FileSystem::{WRITE_DAC, WRITE_OWNER};

use super::checked;
use super::files::{open_for, place_of, stat};
use crate::platform::lost_links;

/// One part of a file's security descriptor, in words since it must be aligned. FAT has none.
fn read(file: &File, part: u32) -> Option<Vec<u32>> {
    // An access list takes at most 64 KiB.
    let (mut found, mut len) = (vec![0u32; 17 << 10], 0);
    let size = size_of_val(&found[..]) as u32;
    // SAFETY: the handle is open, and the call writes no more than the size.
    let done = unsafe {
        GetKernelObjectSecurity(file.as_raw_handle(), part, found.as_mut_ptr().cast(), size, &raw mut len)
    };
    (done != 0).then_some(found)
}

fn copy(old: &File, new: &File, part: u32, right: u32) -> io::Result<()> {
    let Some(mut wanted) = read(old, part).filter(|wanted| Some(wanted) != read(new, part).as_ref()) else {
        return Ok(());
    };
    let new = open_for(right, &place_of(new).ok_or(io::ErrorKind::NotFound)?)?;
    // SAFETY: the handle is open, and the descriptor is one that the system made.
    checked(unsafe { SetKernelObjectSecurity(new.as_raw_handle(), part, wanted.as_mut_ptr().cast()) })
}

pub fn hand_down(old: &File, new: &File) -> io::Result<Vec<String>> {
    let mut lost = lost_links(&stat(old)?);
    for (part, right, name) in [
        (DACL_SECURITY_INFORMATION, WRITE_DAC, "access list"),
        (OWNER_SECURITY_INFORMATION, WRITE_OWNER, "owner"),
    ] {
        lost.extend(copy(old, new, part, right).err().map(|_| format!("its {name} could not be kept")));
    }
    Ok(lost)
}

/// A copy keeps its new folder's access list, as with Windows's own tools. The model's may let this user only read.
pub fn imitate(_model: &File, _copy: &File) -> io::Result<()> {
    Ok(())
}

/// It has its parent's access list.
pub fn let_owner_fill(_: &File) -> io::Result<()> {
    Ok(())
}

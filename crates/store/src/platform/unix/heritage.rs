//! Owners, permissions and extended attributes.

use std::ffi::OsStr;
use std::fs::{File, Permissions};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, PermissionsExt, fchown};

use rustix::fs::{XattrFlags, fgetxattr, fgetxattr_query, flistxattr, fsetxattr};

use crate::platform::{NOT_HANDED_DOWN, lost_links, stat, with_access_list};

/// Linux's bound on a list of extended attributes.
const MOST_BYTES: usize = 1 << 16;

/// Gives `new` the owner, group, extended attributes and permissions of `old`. Returns what it could not keep.
pub fn hand_down(old: &File, new: &File) -> io::Result<Vec<String>> {
    let was = stat(old)?;
    let (mut lost, was) = (lost_links(&was), was.metadata);
    // Only root can give a file away, and only a member can give it to a group.
    let _ = fchown(new, Some(was.uid()), Some(was.gid())).or_else(|_| fchown(new, None, Some(was.gid())));
    let now = new.metadata()?;
    for (role, was, now) in [("owner", was.uid(), now.uid()), ("group", was.gid(), now.gid())] {
        lost.extend((was != now).then(|| format!("its {role} was {was} and is now {now}")));
    }
    let (refused, has_list) = with_access_list(old, new, || copy_attributes(old, new));
    lost.extend(refused.iter().map(|name| format!("its extended attribute {name} could not be kept")));
    let mut mode = was.mode() & 0o7777;
    if was.gid() != now.gid() || !has_list {
        // The group's rights were meant for other people, so it gets no more than everybody had.
        mode &= !0o070 | (mode & 0o007) << 3;
    }
    // Some file systems give all files one mode, and refuse to change it.
    if new.metadata()?.mode() & 0o7777 != mode && new.set_permissions(Permissions::from_mode(mode)).is_err() {
        lost.push(format!("its permissions, {mode:o}, could not be kept"));
    }
    Ok(lost)
}

/// Gives a `copy` in another place what it can of the same.
pub fn imitate(model: &File, copy: &File) -> io::Result<()> {
    hand_down(model, copy).map(drop)
}

/// Returns the names of those that could not be copied.
fn copy_attributes(old: &File, new: &File) -> Vec<String> {
    let read = |file: &File, name: &OsStr| {
        // macOS would cut a resource fork to fit the buffer.
        let mut value = vec![0; fgetxattr_query(file, name)?];
        fgetxattr(file, name, &mut value[..]).map(|len| value[..len].to_vec())
    };
    let copy = |name: &OsStr| match read(old, name)? {
        value if read(new, name).is_ok_and(|present| present == value) => Ok(()),
        value => fsetxattr(new, name, &value, XattrFlags::empty()),
    };
    let mut list = vec![0; MOST_BYTES];
    // The file system may have none.
    let len = flistxattr(old, &mut list[..]).unwrap_or(0);
    let mut names: Vec<_> = list[..len].split(|&byte| byte == 0).filter(|name| !name.is_empty()).collect();
    names.retain(|name| !NOT_HANDED_DOWN.iter().any(|start| name.starts_with(start.as_bytes())));
    // An access list can take away the right to set the others.
    names.sort_by_key(|name| name.starts_with(b"system."));
    names.retain(|name| copy(OsStr::from_bytes(name)).is_err());
    names.iter().map(|name| String::from_utf8_lossy(name).into_owned()).collect()
}

/// Leaves a folder's owner the right to fill it, if the file system allows.
pub fn let_owner_fill(folder: &File) -> io::Result<()> {
    let mode = folder.metadata()?.mode();
    let _ = folder.set_permissions(Permissions::from_mode(mode | 0o700));
    Ok(())
}

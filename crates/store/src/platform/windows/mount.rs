//! Kinds of file system.

use std::fs::File;
use std::os::windows::io::AsRawHandle;
use std::ptr::null_mut;

use windows_sys::Win32::Storage::FileSystem::{
    FILE_REMOTE_PROTOCOL_INFO, FileRemoteProtocolInfo, GetFileInformationByHandleEx,
    GetVolumeInformationByHandleW,
};

use crate::platform::Kind;

const WNNC_NET_SMB: u32 = 0x0002_0000;

/// `None` for a file on this machine.
pub(super) fn remote_protocol(file: &File) -> Option<u32> {
    let size = size_of::<FILE_REMOTE_PROTOCOL_INFO>();
    let mut found =
        FILE_REMOTE_PROTOCOL_INFO { StructureVersion: 2, StructureSize: size as u16, ..Default::default() };
    // SAFETY: the handle is open, and the call writes no more than the size.
    let done = unsafe {
        GetFileInformationByHandleEx(
            file.as_raw_handle(),
            FileRemoteProtocolInfo,
            (&raw mut found).cast(),
            size as u32,
        )
    };
    (done != 0).then_some(found.Protocol)
}

fn file_system(file: &File) -> String {
    let (mut name, none) = ([0; 64], null_mut());
    // SAFETY: the handle is open, and the call writes no more than the length. Zeros stay if it fails.
    unsafe {
        let (start, len) = (name.as_mut_ptr(), name.len() as u32);
        GetVolumeInformationByHandleW(file.as_raw_handle(), null_mut(), 0, none, none, none, start, len)
    };
    String::from_utf16_lossy(&name).trim_end_matches('\0').to_owned()
}

pub fn kind_of(file: &File, _device: u64) -> Kind {
    match remote_protocol(file) {
        Some(WNNC_NET_SMB) => Kind::Mandatory,
        // A cluster's file system can pass for a disk.
        None if ["NTFS", "ReFS", "exFAT", "FAT32", "FAT"].contains(&&*file_system(file)) => Kind::Local,
        _ => Kind::Network,
    }
}

pub fn merges_pages(_: &File) -> bool {
    false
}

//! This machine and its processes.

use std::io;
use std::os::windows::io::{AsRawHandle, FromRawHandle, OwnedHandle};

use windows_sys::Wdk::System::SystemInformation::{NtQuerySystemInformation, SystemTimeOfDayInformation};
use windows_sys::Win32::Foundation::{ERROR_INVALID_PARAMETER, FILETIME, WAIT_OBJECT_0};
use windows_sys::Win32::System::SystemInformation::{ComputerNamePhysicalDnsHostname, GetComputerNameExW};
use windows_sys::Win32::System::Threading::{
    GetProcessTimes, OpenProcess, PROCESS_QUERY_LIMITED_INFORMATION, PROCESS_SYNCHRONIZE, WaitForSingleObject,
};

use super::{checked, has_code};
use crate::platform::Stat;

pub fn machine_name() -> Option<Vec<u8>> {
    let mut name = [0u16; 256];
    let mut len = name.len() as u32;
    // SAFETY: the call writes no more than the length.
    checked(unsafe { GetComputerNameExW(ComputerNamePhysicalDnsHostname, name.as_mut_ptr(), &raw mut len) })
        .ok()?;
    Some(name[..len as usize].iter().flat_map(|unit| unit.to_le_bytes()).collect())
}

/// The machine's name, and when it started.
pub fn boot_id() -> Option<Vec<u8>> {
    let (mut times, mut len) = ([0i64; 6], 0);
    // SAFETY: the call writes no more than the size.
    let status = unsafe {
        let size = size_of_val(&times) as u32;
        NtQuerySystemInformation(SystemTimeOfDayInformation, times.as_mut_ptr().cast(), size, &raw mut len)
    };
    // Setting the clock moves the time of the boot, and adds as much to the bias.
    let [boot, _, _, _, bias, _] = Some(times).filter(|times| status == 0 && times[0] != 0)?;
    Some([machine_name()?, boot.wrapping_sub(bias).to_le_bytes().into()].concat())
}

/// A container has a name of its own, and so counts as another machine.
pub fn process_namespace(_own_id: u32) -> Option<u64> {
    Some(0)
}

fn open(id: u32) -> io::Result<OwnedHandle> {
    // SAFETY: the call takes no pointer.
    let handle = unsafe { OpenProcess(PROCESS_QUERY_LIMITED_INFORMATION | PROCESS_SYNCHRONIZE, 0, id) };
    // SAFETY: a handle that the call gives is ours to close.
    checked((!handle.is_null()).into()).map(|()| unsafe { OwnedHandle::from_raw_handle(handle) })
}

pub fn process_status(id: u32) -> Option<(u32, bool)> {
    let (process, mut times) = (open(id).ok()?, [FILETIME::default(); 4]);
    let (handle, [start, end, kernel, user]) = (process.as_raw_handle(), &mut times);
    // SAFETY: the handle is open, and the first call fills the four times.
    unsafe {
        checked(GetProcessTimes(handle, start, end, kernel, user)).ok()?;
        Some((start.dwLowDateTime, WaitForSingleObject(handle, 0) == WAIT_OBJECT_0))
    }
}

pub fn is_no_process(id: u32) -> bool {
    open(id).is_err_and(|error| has_code(&error, &[ERROR_INVALID_PARAMETER]))
}

/// Windows does not list a process's files.
pub fn may_write_through(_id: u32, _descriptor: u32, _: &Stat) -> bool {
    true
}

/// The count of cores here is the machine's, whatever the process is bound to.
pub fn cores_of_job(available: usize) -> usize {
    available
}

/// # Safety
/// As on Unix.
pub unsafe fn at_fork(_: extern "C" fn(), _: extern "C" fn(), _: extern "C" fn()) {}

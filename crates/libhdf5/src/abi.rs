//! Which release of HDF5 this copy of the library stands for. Copies differ only in their soname.

use std::ffi::{CStr, c_char, c_uint};
use std::sync::LazyLock;

#[repr(C)]
struct Dynamic {
    tag: isize,
    value: usize,
}

unsafe extern "C" {
    /// The linker defines these two in each shared object: its dynamic section, and its start.
    static _DYNAMIC: Dynamic;
    static __ehdr_start: u8;
}

fn soname() -> Option<&'static CStr> {
    const STRING_TABLE: isize = 5;
    const SONAME: isize = 14;
    let entry = |tag| {
        // SAFETY: the section ends with an entry whose tag is 0, and nothing after that is read.
        let entries = (0..).map(|at| unsafe { (&raw const _DYNAMIC).wrapping_add(at).read_volatile() });
        entries.take_while(|entry| entry.tag != 0).find(|entry| entry.tag == tag).map(|entry| entry.value)
    };
    let (start, strings) = (&raw const __ehdr_start as usize, entry(STRING_TABLE)?);
    // glibc's loader turns the offset into an address, and musl's does not.
    let strings = if strings < start { start + strings } else { strings };
    // SAFETY: the soname is an offset into the string table, which stays mapped.
    Some(unsafe { CStr::from_ptr((strings + entry(SONAME)?) as *const c_char) })
}

pub fn is_1_14() -> bool {
    static OLD: LazyLock<bool> =
        LazyLock::new(|| soname().is_some_and(|name| name.to_string_lossy().contains(".so.310")));
    *OLD
}

pub fn version() -> [c_uint; 3] {
    if is_1_14() { [1, 14, 6] } else { [2, 2, 0] }
}

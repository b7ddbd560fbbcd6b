//! A list of pointers, whose length the programs read directly.

use std::ffi::{c_int, c_void};

use crate::boundary::calls;
use crate::pointers::Out;

/// The first three fields are netCDF-C's.
#[repr(C)]
pub struct List {
    content: *mut Out<c_void>,
    capacity: usize,
    length: usize,
    items: Vec<Out<c_void>>,
}

/// # Safety
/// `list` is null or comes from `nclistnew`, and nothing else is using it.
unsafe fn change<T>(list: Out<List>, change: impl FnOnce(&mut Vec<Out<c_void>>) -> T) -> Option<T> {
    // SAFETY: by this function's contract.
    let list = unsafe { list.get() }.ok()?;
    let result = change(&mut list.items);
    (list.content, list.capacity, list.length) =
        (list.items.as_mut_ptr(), list.items.capacity(), list.items.len());
    Some(result)
}

calls! {
    fn nclistnew() -> Out<List> = Out::NULL => {
        Box::into_raw(Box::new(List {
            content: std::ptr::null_mut(),
            capacity: 0,
            length: 0,
            items: Vec::new(),
        }))
        .into()
    }

    fn nclistfree(list: Out<List>) -> c_int = 0 => {
        if !list.is_null() {
            // SAFETY: a list comes from `nclistnew`, and is freed once.
            drop(unsafe { Box::from_raw(list.raw()) });
        }
        1
    }

    fn nclistpush(list: Out<List>, item: Out<c_void>) -> c_int = 0 => {
        change(list, |items| items.push(item)).is_some().into()
    }

    fn nclistremove(list: Out<List>, at: usize) -> Out<c_void> = Out::NULL => {
        change(list, |items| (at < items.len()).then(|| items.remove(at))).flatten().unwrap_or(Out::NULL)
    }
}

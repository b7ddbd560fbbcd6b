//! `H5ES`: event sets. Each call does its work before it returns, so they are always empty.

use crate::c::*;

struct EventSet;

impl Payload for EventSet {
    const KIND: Kind = Kind::EVENT_SET;
    const NOUN: &str = "event set";
}

/// Each row lists the arguments after the id, and then the results, which are all zero.
macro_rules! empty {
    ($($name:ident($($argument:ident: $type:ty),*) $($result:ident: $result_type:ty),*;)*) => {$(calls! {
        fn $name(id: hid_t, $($argument: $type,)* $($result: Out<$result_type>),*) {
            if id != DEFAULT {
                ids::get::<EventSet>(id)?;
            }
            $($result.set(Default::default());)*
            Ok(())
        }
    })*};
}

empty! {
    H5ESwait(timeout: u64) running: usize, failed: bool;
    H5EScancel() running: usize, failed: bool;
    H5ESget_count() count: usize;
    H5ESget_op_counter() count: u64;
    H5ESget_err_status() failed: bool;
    H5ESget_err_count() count: usize;
    H5ESget_err_info(room: usize, errors: Address) count: usize;
    H5ESget_requests(order: c_int, connectors: Address, requests: Address, room: usize) count: usize;
    H5ESregister_insert_func();
    H5ESregister_complete_func();
}

calls! {
    fn H5EScreate() -> hid_t {
        ids::register(EventSet)
    }

    fn H5ESclose(id: hid_t) {
        if id == DEFAULT { Ok(()) } else { ids::close::<EventSet>(id) }
    }

    fn H5ESfree_err_info() {
        Ok(())
    }
}

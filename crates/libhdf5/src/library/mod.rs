//! The library as a whole: its version, its memory, and its start and end.

mod connector;
mod events;
mod forward;
mod tools;

use std::io::Write;
use std::sync::atomic::{AtomicBool, Ordering};

use parking_lot::Mutex;

pub use self::connector::Connector;
use crate::c::*;
use crate::{abi, files};

/// HDF5's headers call `H5open` before they read an id, unless the first of these is set.
#[unsafe(no_mangle)]
static H5_libinit_g: bool = true;
#[unsafe(no_mangle)]
static H5_libterm_g: bool = false;

type AtClose = unsafe extern "C" fn(Address);

static AT_CLOSE: Mutex<Vec<(AtClose, Address)>> = Mutex::new(Vec::new());
static CLOSING: AtomicBool = AtomicBool::new(false);
static CLOSES_AT_EXIT: AtomicBool = AtomicBool::new(true);

fn closing(close: impl FnOnce() -> Result) -> Result {
    if CLOSING.swap(true, Ordering::SeqCst) {
        return Ok(());
    }
    let callbacks = std::mem::take(&mut *AT_CLOSE.lock());
    // SAFETY: the program registered each function with its datum.
    callbacks.into_iter().rev().for_each(|(callback, data)| unsafe { callback(data) });
    let outcome = close();
    CLOSING.store(false, Ordering::SeqCst);
    outcome
}

/// The loader runs this after the program's own exit handlers, which may still use their files.
#[used]
#[unsafe(link_section = ".fini_array")]
static AT_EXIT: extern "C" fn() = {
    extern "C" fn at_exit() {
        if CLOSES_AT_EXIT.load(Ordering::SeqCst) {
            crate::boundary::enter("exit", true, (), |failure| failure, || closing(files::close_at_exit));
        }
    }
    at_exit
};

calls! {
    keeping;

    fn H5open() {
        Ok(())
    }

    fn H5close() {
        closing(|| {
            crate::types::forget_conversions();
            let closed = ids::destroy_all();
            crate::datasets::forget_filters();
            closed
        })
    }

    fn H5dont_atexit() {
        ensure!(CLOSES_AT_EXIT.swap(false, Ordering::SeqCst), LIB, ALREADYINIT, "it has been called before");
        Ok(())
    }

    fn H5atclose(callback: Option<AtClose>, data: Address) {
        AT_CLOSE.lock().push((callback.ok_or_else(|| failure!(ARGS, BADVALUE, "NULL func pointer"))?, data));
        Ok(())
    }

    fn H5is_library_terminating(is: Out<bool>) {
        is.get().map(|is| *is = CLOSING.load(Ordering::SeqCst))
    }

    fn H5is_library_threadsafe(is: Out<bool>) {
        is.get().map(|is| *is = true)
    }

    fn H5get_libversion(major: Out<c_uint>, minor: Out<c_uint>, release: Out<c_uint>) {
        [major, minor, release].into_iter().zip(abi::version()).for_each(|(out, part)| out.set(part));
        Ok(())
    }

    /// A program built for another ABI would misread structures, and does not look at the result, so it is stopped.
    fn H5check_version(major: c_uint, minor: c_uint, release: c_uint) {
        let fits = if abi::is_1_14() { (major, minor) == (1, 14) } else { major == 2 };
        if !fits && std::env::var_os("HDF5_DISABLE_VERSION_CHECK").is_none_or(|level| level == "0") {
            let [a, b, c] = abi::version();
            let _ = writeln!(
                std::io::stderr(),
                "Esker: this program was built for HDF5 {major}.{minor}.{release}, and the library stands for {a}.{b}.{c}. \
                 HDF5_DISABLE_VERSION_CHECK=1 lets it run."
            );
            std::process::abort();
        }
        Ok(())
    }

    fn H5allocate_memory(size: usize, clear: bool) -> Out<c_void> {
        Ok(if size == 0 { Out::NULL } else if clear { libc::calloc(1, size).into() } else { libc::malloc(size).into() })
    }

    fn H5resize_memory(memory: Out<c_void>, size: usize) -> Out<c_void> {
        if size == 0 {
            memory.free();
            return Ok(Out::NULL);
        }
        Ok(libc::realloc(memory.raw(), size).into())
    }

    fn H5free_memory(memory: Out<c_void>) {
        memory.free();
        Ok(())
    }

    fn H5garbage_collect() {
        Ok(())
    }

    fn H5set_free_list_limits() {
        Ok(())
    }

    fn H5get_free_list_sizes(regular: Out<usize>, array: Out<usize>, block: Out<usize>, factory: Out<usize>) {
        [regular, array, block, factory].into_iter().for_each(|size| size.set(0));
        Ok(())
    }

    /// There is no global lock to take.
    fn H5TSmutex_acquire(count: c_uint, acquired: Out<bool>) {
        acquired.get().map(|acquired| *acquired = true)
    }

    fn H5TSmutex_release(count: Out<c_uint>) {
        count.get().map(|count| *count = 1)
    }

    fn H5TSmutex_get_attempt_count(count: Out<c_uint>) {
        count.get().map(|count| *count = 0)
    }
}

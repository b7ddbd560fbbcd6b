//! What Esker's C libraries share: a caller's pointers, and the way in from C.

use std::panic::{AssertUnwindSafe, catch_unwind};

mod pointers;

pub use pointers::{In, Out, Refusal, allocate, duplicate, duplicate_text};

/// Runs an exported function's body, which a fork waits for. Gives `None` if it panics.
#[inline]
pub fn guard<T>(call: impl FnOnce() -> T) -> Option<T> {
    let _busy = esker_store::hold_forks();
    catch_unwind(AssertUnwindSafe(call)).ok()
}

/// Exports a variadic function that is written in C. Only symbols that Rust defines leave a library, so this one
/// jumps there.
#[macro_export]
macro_rules! variadic {
    ($name:ident => $target:ident) => {
        unsafe extern "C" {
            fn $target();
        }

        #[unsafe(no_mangle)]
        #[unsafe(naked)]
        extern "C" fn $name() {
            #[cfg(target_arch = "x86_64")]
            std::arch::naked_asm!("jmp {}", sym $target);
            #[cfg(target_arch = "aarch64")]
            std::arch::naked_asm!("b {}", sym $target);
        }
    };
}

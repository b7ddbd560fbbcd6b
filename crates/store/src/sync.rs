//! Locks that a forked child never finds held: a [fork] waits for whoever holds or awaits one.
//!
//! The outermost lock on anything that a reader uses is one of these. A lock that is only taken under it need not be.

use esker_array::fork;
use parking_lot::lock_api::{self, GuardNoSend, RawMutex, RawRwLock};

use crate::process::watch_forks;

pub type Mutex<T> = lock_api::Mutex<ForkSafe<parking_lot::RawMutex>, T>;
pub type MutexGuard<'a, T> = lock_api::MutexGuard<'a, ForkSafe<parking_lot::RawMutex>, T>;

type Shared = ForkSafe<parking_lot::RawRwLock>;
pub type RwLock<T> = lock_api::RwLock<Shared, T>;
pub type RwLockReadGuard<'a, T> = lock_api::RwLockReadGuard<'a, Shared, T>;
pub type RwLockWriteGuard<'a, T> = lock_api::RwLockWriteGuard<'a, Shared, T>;
pub type MappedRwLockReadGuard<'a, T> = lock_api::MappedRwLockReadGuard<'a, Shared, T>;
pub type MappedRwLockWriteGuard<'a, T> = lock_api::MappedRwLockWriteGuard<'a, Shared, T>;

pub struct ForkSafe<R>(R);

/// Defines one way of locking by the inner lock's.
macro_rules! forward {
    ($lock:ident, $try_lock:ident, $unlock:ident) => {
        #[inline]
        fn $lock(&self) {
            watch_forks();
            fork::enter();
            self.0.$lock();
        }

        #[inline]
        fn $try_lock(&self) -> bool {
            watch_forks();
            fork::enter();
            let locked = self.0.$try_lock();
            if !locked {
                fork::leave();
            }
            locked
        }

        #[inline]
        unsafe fn $unlock(&self) {
            // SAFETY: the caller holds this lock, and so the inner one.
            unsafe { self.0.$unlock() };
            fork::leave();
        }
    };
}

// SAFETY: the inner lock does the excluding.
unsafe impl<R: RawMutex> RawMutex for ForkSafe<R> {
    const INIT: Self = Self(R::INIT);
    type GuardMarker = GuardNoSend;

    forward!(lock, try_lock, unlock);
}

// SAFETY: the inner lock does the excluding.
unsafe impl<R: RawRwLock> RawRwLock for ForkSafe<R> {
    const INIT: Self = Self(R::INIT);
    type GuardMarker = GuardNoSend;

    forward!(lock_shared, try_lock_shared, unlock_shared);
    forward!(lock_exclusive, try_lock_exclusive, unlock_exclusive);
}

//! Keeping a fork from cutting through another thread's work.
//!
//! A child has only the thread that forked, so a lock that another held would stay held for ever. A thread is
//! therefore [`Busy`] while it holds one, and a fork first waits until no thread is, while no other can become so.
//! Threads count themselves apart, and wait for nothing but a fork.

use std::cell::Cell;
use std::marker::PhantomData;
use std::sync::OnceLock;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{Relaxed, Release, SeqCst};
use std::time::Duration;

const PAUSE: Duration = Duration::from_micros(50);

/// In a cache line of its own.
#[repr(align(128))]
struct Counter(AtomicUsize);

/// The busy threads. Each thread keeps to one counter.
static BUSY: [Counter; 128] = [const { Counter(AtomicUsize::new(0)) }; 128];
static THREADS_SEEN: AtomicUsize = AtomicUsize::new(0);
/// The forks that are under way.
static FORKS: AtomicUsize = AtomicUsize::new(0);
static HOST: OnceLock<fn() -> bool> = OnceLock::new();

struct Thread {
    /// How many times over it is busy, and how many of those are a [`call`].
    depth: Cell<u32>,
    calls: Cell<u32>,
    counter: Cell<Option<&'static AtomicUsize>>,
    is_forking: Cell<bool>,
}

thread_local! {
    static THREAD: Thread = const {
        Thread { depth: Cell::new(0), calls: Cell::new(0), counter: Cell::new(None), is_forking: Cell::new(false) }
    };
}

impl Thread {
    #[inline]
    fn counter(&self) -> &'static AtomicUsize {
        self.counter.get().unwrap_or_else(|| {
            let counter = &BUSY[THREADS_SEEN.fetch_add(1, Relaxed) % BUSY.len()].0;
            self.counter.set(Some(counter));
            counter
        })
    }

    #[inline]
    fn enter(&self, is_call: bool) {
        if self.depth.replace(self.depth.get() + 1) == 0 {
            self.counter().fetch_add(1, SeqCst);
            if FORKS.load(SeqCst) > 0 {
                self.give_way(is_call);
            }
        }
    }

    #[cold]
    fn give_way(&self, is_call: bool) {
        if self.is_forking.get() || (!is_call && HOST.get().is_some_and(|is_hosts| is_hosts())) {
            return;
        }
        while FORKS.load(SeqCst) > 0 {
            self.counter().fetch_sub(1, Release);
            while FORKS.load(Relaxed) > 0 {
                std::thread::sleep(PAUSE);
            }
            self.counter().fetch_add(1, SeqCst);
        }
    }

    #[inline]
    fn leave(&self) {
        if self.depth.replace(self.depth.get() - 1) == 1 {
            self.counter().fetch_sub(1, Release);
        }
    }
}

/// Makes this thread busy until the matching [`leave`].
#[inline]
pub fn enter() {
    THREAD.with(|thread| thread.enter(false));
}

#[inline]
pub fn leave() {
    THREAD.with(Thread::leave);
}

/// Keeps this thread busy for one call of a front end's.
pub struct Busy(PhantomData<*const ()>);

/// Holds forks back until the result is dropped, except while the call is [`idle`].
#[inline]
pub fn call() -> Busy {
    THREAD.with(|thread| {
        thread.enter(true);
        thread.calls.set(thread.calls.get() + 1);
    });
    Busy(PhantomData)
}

impl Drop for Busy {
    #[inline]
    fn drop(&mut self) {
        THREAD.with(|thread| {
            thread.calls.set(thread.calls.get() - 1);
            thread.leave();
        });
    }
}

/// Lets forks through while `wait` runs, unless this thread holds a lock.
pub fn idle<T>(wait: impl FnOnce() -> T) -> T {
    struct Resume(u32);
    impl Drop for Resume {
        fn drop(&mut self) {
            THREAD.with(|thread| {
                thread.enter(true);
                thread.depth.set(self.0);
                thread.calls.set(self.0);
            });
        }
    }
    let _resume = THREAD.with(|thread| {
        (thread.calls.get() > 0 && thread.calls.get() == thread.depth.get()).then(|| {
            thread.depth.set(1);
            thread.leave();
            Resume(thread.calls.replace(0))
        })
    });
    wait()
}

/// Wraps `work` for a new thread that this one will join. If a fork waits for this one, it must not stop that one.
pub(crate) fn on_behalf(work: impl FnOnce() + Send) -> impl FnOnce() + Send {
    let depth = THREAD.with(|thread| thread.depth.get().min(1));
    move || {
        THREAD.with(|thread| thread.depth.set(depth));
        work();
    }
}

/// Says that an interpreter calls [`prepare`] itself, and brackets its work with [`call`]. A thread that it runs may
/// hold a lock that the fork needs, so only such a call makes it wait. `is_hosts` recognises those threads.
pub fn set_host(is_hosts: fn() -> bool) {
    HOST.get_or_init(|| is_hosts);
}

pub fn has_host() -> bool {
    HOST.get().is_some()
}

/// Returns once no other thread is busy. None becomes so until [`resume_parent`] or [`resume_child`].
pub fn prepare() {
    THREAD.with(|thread| {
        // A callback or a signal handler forks, and the others may be waiting for a lock of this thread's.
        if thread.depth.get() > 0 || thread.is_forking.replace(true) {
            return;
        }
        FORKS.fetch_add(1, SeqCst);
        for Counter(busy) in &BUSY {
            while busy.load(SeqCst) > 0 {
                std::thread::sleep(PAUSE);
            }
        }
    });
}

pub fn resume_parent() {
    if THREAD.with(|thread| thread.is_forking.replace(false)) {
        FORKS.fetch_sub(1, SeqCst);
    }
}

/// Forgets the parent's other threads. It only stores to memory, which is safe after a fork.
pub fn resume_child() {
    BUSY.iter().for_each(|Counter(busy)| busy.store(0, Relaxed));
    THREAD.with(|thread| {
        thread.is_forking.set(false);
        if let Some(counter) = thread.counter.get() {
            counter.store(usize::from(thread.depth.get() > 0), Relaxed);
        }
    });
    FORKS.store(0, SeqCst);
}

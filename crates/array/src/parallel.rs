//! Spreading one call's work over threads, and stopping it early.
//!
//! Threads live only as long as the call, so a forked child misses none. The settings belong to the calling
//! thread, and work that is already on a worker does not spread again.

use std::cell::Cell;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Mutex, OnceLock, PoisonError};
use std::time::{Duration, Instant};

use esker_error::{Result, error};

use crate::{cores, fork};

const MOST_THREADS: usize = 4096;

/// Asked between pieces of work on the calling thread. An error ends the call.
pub type Interrupt = fn() -> Result<()>;

thread_local! {
    static THREADS: Cell<usize> = const { Cell::new(0) };
    static INTERRUPT: Cell<Option<Interrupt>> = const { Cell::new(None) };
}

struct Restore<F: FnMut()>(F);

impl<F: FnMut()> Drop for Restore<F> {
    fn drop(&mut self) {
        self.0();
    }
}

/// What `ESKER_THREADS` said when a file was last opened, or 0.
static ASKED: AtomicUsize = AtomicUsize::new(0);

static CORES: OnceLock<(usize, Option<usize>)> = OnceLock::new();

fn cores() -> (usize, Option<usize>) {
    static GUESS: OnceLock<(usize, Option<usize>)> = OnceLock::new();
    *CORES.get().unwrap_or_else(|| GUESS.get_or_init(|| cores::survey(|own| own)))
}

/// Settles the number of cores, once. From this process's cores, `of_job` gives those of all the job's ranks on the
/// node, which only the system knows. Until then they count as the same.
pub fn learn_cores(of_job: fn(usize) -> usize) {
    CORES.get_or_init(|| cores::survey(of_job));
}

/// Reads `ESKER_THREADS`, as each opening of a file does.
pub fn read_environment() -> Result<()> {
    let text = std::env::var_os("ESKER_THREADS").filter(|text| !text.is_empty());
    let count = text.map_or(Ok(0), |text| {
        let count = text.to_str().and_then(cores::count).filter(|&count| count <= MOST_THREADS);
        count
            .ok_or_else(|| error!(Misuse, "ESKER_THREADS is {text:?}, not a number from 1 to {MOST_THREADS}"))
    })?;
    if ASKED.load(Relaxed) != count {
        ASKED.store(count, Relaxed);
    }
    Ok(())
}

/// The most threads that the environment allows a call, if it has a say. Threads that only wait have no other bound.
pub fn limit() -> Option<usize> {
    Some(ASKED.load(Relaxed)).filter(|&asked| asked > 0).or_else(|| cores().1)
}

/// How many threads a call on this thread may use.
pub fn threads() -> usize {
    match THREADS.get() {
        0 => limit().unwrap_or_else(|| cores().0),
        chosen => chosen,
    }
}

/// Runs `body` with at most `count` threads for each call in it. 0 means the usual number.
pub fn with_threads<T>(count: usize, body: impl FnOnce() -> T) -> T {
    let before = THREADS.replace(count);
    let _restore = Restore(|| THREADS.set(before));
    body()
}

/// Runs `body` so that long calls in it ask `interrupt` whether to go on.
pub fn with_interrupt<T>(interrupt: Option<Interrupt>, body: impl FnOnce() -> T) -> T {
    let before = INTERRUPT.replace(interrupt);
    let _restore = Restore(|| INTERRUPT.set(before));
    body()
}

/// Asks this thread's [`Interrupt`], if it has one.
pub fn check_interrupt() -> Result<()> {
    INTERRUPT.get().map_or(Ok(()), |interrupt| interrupt())
}

/// Asks `is_ready` again and again, less often as time passes. Says whether it became so in time.
pub fn poll(timeout: Option<Duration>, mut is_ready: impl FnMut() -> Result<bool>) -> Result<bool> {
    let (start, mut pause) = (Instant::now(), Duration::from_micros(50));
    while !is_ready()? {
        let left = timeout.map_or(Duration::MAX, |timeout| timeout.saturating_sub(start.elapsed()));
        if left.is_zero() {
            return Ok(false);
        }
        fork::idle(|| check_interrupt().map(|()| std::thread::sleep(pause.min(left))))?;
        pause = (pause * 2).min(Duration::from_millis(5));
    }
    Ok(true)
}

/// Calls `work` on every item, on at most `most` threads, this one among them. Each thread has one scratch
/// value. The first error stops them all.
pub fn for_each<T, S: Default>(
    items: impl Iterator<Item = T> + Send,
    most: usize,
    work: impl Fn(&mut S, T) -> Result<()> + Sync,
) -> Result<()> {
    let count = if most > 1 { most.min(threads()) } else { 1 };
    if count == 1 {
        let mut scratch = S::default();
        for (number, item) in items.enumerate() {
            if number > 0 {
                check_interrupt()?;
            }
            work(&mut scratch, item)?;
        }
        return Ok(());
    }
    let queue = Mutex::new(Ok(items.fuse()));
    let lock = || queue.lock().unwrap_or_else(PoisonError::into_inner);
    let worker = || {
        let mut scratch = S::default();
        loop {
            let Some(item) = lock().as_mut().ok().and_then(Iterator::next) else { return };
            if let Err(error) = with_threads(1, || work(&mut scratch, item)).and_then(|()| check_interrupt())
            {
                let mut queue = lock();
                if queue.is_ok() {
                    *queue = Err(error);
                }
            }
        }
    };
    std::thread::scope(|scope| {
        for _ in 1..count {
            // A thread that the system refuses leaves its share to the others.
            let _ = std::thread::Builder::new().spawn_scoped(scope, fork::on_behalf(worker));
        }
        worker();
    });
    queue.into_inner().unwrap_or_else(PoisonError::into_inner).map(drop)
}

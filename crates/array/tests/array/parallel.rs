//! Work is spread once, and stops at the first error.

use std::collections::HashSet;
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering};

use esker_array::parallel::{for_each, threads, with_interrupt, with_threads};
use esker_error::{ErrorKind, ensure, error};

#[test]
fn every_item_is_done_once_on_no_more_threads_than_allowed() {
    for (allowed, most) in [(1, 8), (4, 1), (4, 2), (3, 8)] {
        let done = Mutex::new(Vec::new());
        let work = |(): &mut (), item| {
            assert!(allowed.min(most) == 1 || threads() == 1, "a worker does not spread again");
            done.lock().unwrap().push((item, std::thread::current().id()));
            Ok(())
        };
        with_threads(allowed, || for_each(0..1000, most, work)).unwrap();
        let (mut items, used): (Vec<_>, HashSet<_>) = done.into_inner().unwrap().into_iter().unzip();
        items.sort_unstable();
        assert!(items.into_iter().eq(0..1000) && used.len() <= allowed.min(most));
    }
}

#[test]
fn an_error_or_an_interrupt_ends_endless_work() {
    for count in [1, 4] {
        let done = AtomicUsize::new(0);
        let failing = |(): &mut (), _: u64| {
            ensure!(done.fetch_add(1, Ordering::Relaxed) != 50, Damaged, "the fiftieth");
            Ok(())
        };
        let failed = with_threads(count, || for_each(0.., count, failing));
        assert_eq!(failed.unwrap_err().kind(), ErrorKind::Damaged);

        let endless = || with_threads(count, || for_each(0u64.., count, |(): &mut (), _| Ok(())));
        let stopped = with_interrupt(Some(|| Err(error!(Interrupted, "stop"))), endless);
        assert_eq!(stopped.unwrap_err().kind(), ErrorKind::Interrupted);
    }
}

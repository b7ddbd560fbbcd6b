//! Forks while other threads are in calls. A program of its own, since a child shares the locks of every open file.
#![cfg(unix)]

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use esker_array::{Datatype, Selection};
use esker_hdf5::{DatasetSpec, Dataspace, File, Options};
use esker_store::{Access, Memory};

unsafe extern "C" {
    fn fork() -> i32;
    fn alarm(seconds: u32) -> u32;
    fn waitpid(child: i32, status: *mut i32, options: i32) -> i32;
    fn _exit(status: i32) -> !;
}

fn succeeds_in_a_child(work: impl Fn() -> bool) -> bool {
    let mut status = -1;
    // SAFETY: the child only runs `work`, and `status` outlives the wait.
    unsafe {
        let child = fork();
        if child == 0 {
            alarm(20);
            _exit(i32::from(!work()));
        }
        waitpid(child, &raw mut status, 0);
    }
    status == 0
}

#[test]
fn a_child_reads_through_a_handle_that_other_threads_were_using() {
    let file = File::from_store(Arc::new(Memory::default()), Access::Create, &Options::default());
    let file = file.unwrap();
    let dataset = file.create_dataset(&DatasetSpec::new(Datatype::U8, Dataspace::fixed(&[3]))).unwrap();
    let (all, stop) = (Selection::all(&[3]), AtomicBool::new(false));
    let write = || dataset.write_from(&all, &[1, 2, 3]).unwrap();
    let read = || dataset.read(&all).is_ok_and(|found| found.bytes == [1, 2, 3]);
    write();
    let succeeded = std::thread::scope(|scope| {
        for _ in 0..2 {
            scope.spawn(|| {
                while !stop.load(Ordering::Relaxed) && read() {
                    write();
                }
            });
        }
        let succeeded = (0..30).all(|_| succeeds_in_a_child(read));
        stop.store(true, Ordering::Relaxed);
        succeeded
    });
    assert!(succeeded);
}

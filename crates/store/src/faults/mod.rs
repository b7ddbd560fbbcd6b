//! Stores for tests: one that crashes and fails on purpose, and one that counts.

mod counting;
mod injector;

pub use counting::{Counting, Counts};
pub use injector::{Crash, Failure, Injector};

//! Seeded property tests against naive models.

mod convert;
mod parallel;
mod selections;

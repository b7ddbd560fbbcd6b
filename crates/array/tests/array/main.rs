//! Seeded property tests against naive models.

mod convert;
mod parallel;
mod regions;
mod selections;

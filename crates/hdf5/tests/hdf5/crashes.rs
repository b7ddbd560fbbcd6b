//! A writer stopped at every write and sync. The file must reopen at the last commit or at the one in flight.

use std::sync::Arc;

use esker_error::{ErrorKind, Result};
use esker_hdf5::{File, Options};
use esker_store::faults::{Crash, Failure, Injector};
use esker_store::{Access, Memory};
use fastrand::Rng;

use crate::workload::{STOCK, digest, edit, empty, faults, libver, seeds, seeds_and, space, user_block};

const COMMITS: usize = 7;

/// One run of the workload. The seed picks the file that it starts from, and how soon a transaction spills.
struct Run {
    seed: u64,
    options: Options,
    store: Arc<Injector>,
}

impl Run {
    fn new(seed: u64, durable: bool) -> Self {
        let working_memory = if seed % 3 == 1 { 128 << 20 } else { 12 << 10 };
        let (user_block, libver) = (user_block(seed) * (seed % 4 / 2), libver(seed));
        let options =
            Options { durable, working_memory, user_block, libver, space: space(seed), ..Options::default() };
        let is_stock = seed % 2 == 1 && options.space.page().is_none();
        Self { seed, store: Injector::new(if is_stock { STOCK.to_vec() } else { empty(&options) }), options }
    }

    /// Calls `committed` at the start, and when each commit has returned.
    fn work(&self, mut committed: impl FnMut(&File)) -> Result<()> {
        let (rng, open) = (&mut Rng::with_seed(self.seed), || {
            File::from_store(self.store.clone(), Access::Edit, &self.options)
        });
        let mut file = open()?;
        committed(&file);
        for round in 0..COMMITS {
            if round == 2 {
                edit(rng, &file)?;
                file.rollback()?;
            }
            if let Err(error) = edit(rng, &file).and_then(|()| file.commit()) {
                assert!(
                    edit(rng, &file).and_then(|()| file.commit()).is_err(),
                    "a failed handle writes no more"
                );
                return Err(error);
            }
            committed(&file);
            if round == 3 {
                file.close()?;
                file = open()?;
            }
        }
        file.close()
    }

    /// Each commit's digest, after how many steps it had returned.
    fn commits(&self) -> Vec<(usize, u64)> {
        let mut commits = Vec::new();
        self.work(|file| commits.push((self.store.steps(), digest(file).unwrap()))).unwrap();
        commits
    }
}

pub fn read(image: &[u8]) -> Result<u64> {
    digest(&File::from_store(Arc::new(Memory::new(image.to_vec())), Access::Read, &Options::default())?)
}

/// Checks that `image` holds commit `last` or the next, and returns which.
fn assert_commit(image: &[u8], commits: &[(usize, u64)], last: usize, what: &str) -> u64 {
    let found = read(image).unwrap_or_else(|error| panic!("{what}: {error}"));
    assert!(
        commits[last..].iter().take(2).any(|commit| commit.1 == found),
        "{what}: not commit {last} or the next"
    );
    found
}

fn last_commit(commits: &[(usize, u64)], steps: usize) -> usize {
    commits.partition_point(|commit| commit.0 <= steps) - 1
}

/// The next writer finds the same, and leaves a plain, sound file after one more commit.
pub fn assert_recovers(image: Vec<u8>, expected: u64, what: &str) {
    let store = Arc::new(Memory::new(image));
    let file = File::from_store(store.clone(), Access::Edit, &Options::default()).unwrap();
    assert_eq!(digest(&file).unwrap(), expected, "{what}");
    edit(&mut Rng::with_seed(expected), &file).unwrap();
    file.commit().unwrap();
    let expected = digest(&file).unwrap();
    assert_eq!(read(&as_stock_sees(&store.to_vec())).unwrap(), expected, "{what}");
    file.close().unwrap();
    assert_eq!(faults(store.clone()), [""; 0], "{what}");
    assert_eq!(read(&store.to_vec()).unwrap(), expected, "{what}");
}

/// The bytes before the end that the superblock records, which cuts the log's trailer short.
fn as_stock_sees(image: &[u8]) -> Vec<u8> {
    let base = if image.starts_with(b"\x89HDF") { 0 } else { 512 };
    let field = base + if image[base + 8] == 0 { 40 } else { 28 };
    image[..u64::from_le_bytes(*image[field..].first_chunk().unwrap()) as usize].to_vec()
}

#[test]
fn a_kill_at_any_step_leaves_a_commit() {
    for seed in seeds_and(3, 2) {
        let run = Run::new(seed, seed % 5 == 4);
        let commits = run.commits();
        run.store.kills(|Crash { steps, image }| {
            let what = format!("seed {seed}, step {steps}");
            let found = assert_commit(&image, &commits, last_commit(&commits, steps), &what);
            read(&as_stock_sees(&image)).unwrap_or_else(|error| panic!("{what}, without the log: {error}"));
            let end = as_stock_sees(&image).len() as u64 - run.options.user_block;
            assert!(run.options.space.page().is_none_or(|page| end.is_multiple_of(page)), "{what}");
            if (steps as u64 + seed).is_multiple_of(3) {
                assert_recovers(image, found, &what);
            }
        });
    }
}

#[test]
fn a_loss_of_power_at_any_step_leaves_a_durable_commit() {
    for seed in seeds_and(3, 1) {
        let run = Run::new(seed, true);
        let (commits, mut count) = (run.commits(), 0);
        run.store.power_losses(seed, 2, |Crash { steps, image }| {
            let what = format!("seed {seed}, step {steps}");
            let found = assert_commit(&image, &commits, last_commit(&commits, steps), &what);
            count += 1;
            if count % 8 == 0 {
                assert_recovers(image, found, &what);
            }
        });
    }
}

#[test]
fn a_crash_during_recovery_leaves_the_same_commit() {
    for seed in seeds(1) {
        let (run, mut count, mut replays) = (Run::new(seed + 1, true), 0, 0);
        run.commits();
        run.store.power_losses(seed, 1, |Crash { steps, image }| {
            count += 1;
            if count % 9 != 0 {
                return;
            }
            let (expected, store) = (read(&image).unwrap(), Injector::new(image));
            replays += u32::from(esker_hdf5::repair(store.clone()).unwrap().replayed);
            let same = |again: Crash| {
                assert_eq!(
                    read(&again.image).unwrap(),
                    expected,
                    "seed {seed}, step {steps}, then {}",
                    again.steps
                )
            };
            store.kills(same);
            store.power_losses(seed, 1, same);
            assert_eq!(faults(store), [""; 0]);
        });
        assert!(replays > 0);
    }
}

fn fail(seed: u64, durable: bool, commits: &[(usize, u64)], failure: Failure) -> Result<()> {
    let (run, mut returned) = (Run::new(seed, durable), 0);
    run.store.fail(Some(failure));
    let outcome = run.work(|_| returned += 1);
    let what = format!("seed {seed}, {failure:?}");
    assert!(outcome.as_ref().err().is_none_or(|error| error.kind() == ErrorKind::Io), "{what}: {outcome:?}");
    let found = assert_commit(&run.store.to_vec(), commits, returned - 1, &what);
    if matches!(failure, Failure::Beyond(_)) {
        assert_eq!(found, commits[returned - 1].1, "{what}: a commit that had no room did not happen");
    }
    assert_eq!(faults(run.store), [""; 0], "{what}");
    outcome
}

#[test]
fn an_error_at_any_step_leaves_a_commit() {
    for seed in seeds(1) {
        let durable = seed % 4 < 2;
        let run = Run::new(seed, durable);
        let commits = run.commits();
        for step in 0..run.store.steps() {
            let _ = fail(
                seed,
                durable,
                &commits,
                if (step as u64 + seed).is_multiple_of(3) { Failure::From(step) } else { Failure::At(step) },
            );
        }
    }
}

#[test]
fn a_full_disk_leaves_the_last_commit() {
    for seed in seeds(2) {
        let run = Run::new(seed, false);
        let (first, commits) = (run.store.to_vec().len() as u64, run.commits());
        let last = run.store.to_vec().len() as u64;
        let refused = |&size: &u64| fail(seed, false, &commits, Failure::Beyond(size)).is_err();
        assert!((first..last).step_by((last - first) as usize / 12).filter(refused).count() > 6);
        // Padding that cannot be had is no error.
        fail(seed, false, &commits, Failure::Beyond(last + (40 << 10))).unwrap();
    }
}

#[test]
fn a_log_of_a_later_version_is_refused_and_kept() {
    let store = Arc::new(Memory::default());
    let file = File::from_store(store.clone(), Access::Create, &Options::default()).unwrap();
    edit(&mut Rng::with_seed(0), &file).and_then(|()| file.commit()).unwrap();
    let mut image = store.to_vec();
    let trailer = image.last_chunk_mut::<128>().unwrap();
    trailer[8] = 3;
    trailer[24..112].fill(0xff);
    let checksum = xxhash_rust::xxh3::xxh3_64(&trailer[..112]);
    trailer[112..120].copy_from_slice(&checksum.to_le_bytes());

    let later = Arc::new(Memory::new(image.clone()));
    let open = |access| File::from_store(later.clone(), access, &Options::default()).err();
    for refusal in [open(Access::Read), open(Access::Edit), esker_hdf5::repair(later.clone()).err()] {
        assert_eq!(refusal.map(|error| error.kind()), Some(ErrorKind::Unsupported));
    }
    assert!(later.to_vec() == image);
}

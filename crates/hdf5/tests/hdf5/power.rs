//! The power cut at every write, with what was not synced dropped, torn and out of order.

use std::sync::Arc;

use esker_array::{Datatype, Selection};
use esker_codec::Filter;
use esker_error::Result;
use esker_hdf5::{DatasetSpec, Dataspace, File, Layout, Options, UNLIMITED};
use esker_store::faults::{Crash, Injector};
use esker_store::{Access, Memory, Store};
use fastrand::Rng;

use crate::crashes::{assert_recovers, read};
use crate::workload::{
    STOCK, digest, edit, empty, faults, frame, libver, seeds, seeds_and, space, user_block,
};

/// Appends to a plain and a compressed dataset, and now and then enough to make the file grow.
fn append(rng: &mut Rng, file: &File, large: bool) -> Result<()> {
    for (name, filters) in [(b"plain", vec![]), (b"small", vec![Filter::deflate(1)])] {
        let (root, is_plain) = (file.root(), filters.is_empty());
        if root.link(name)?.is_none() {
            let spec = DatasetSpec::new(Datatype::U8, Dataspace::new(&[0], &[UNLIMITED]));
            let layout = Layout::Chunked([if large { 40_000 } else { 700 }][..].into());
            root.insert(name, &*file.create_dataset(&DatasetSpec { layout, filters, ..spec })?)?;
        }
        let dataset = root.get(name)?.into_dataset()?;
        let len = if large && is_plain && rng.u8(..4) == 0 { 400_000 } else { rng.u64(1..300) };
        let start = dataset.shape()?[0];
        dataset.resize(&[start + len])?;
        dataset.write_from(&Selection::block(&[start], &[len]), &vec![rng.u8(1..); len as usize])?;
    }
    Ok(())
}

struct Run {
    store: Arc<Injector>,
    /// Each commit's digest, after how many steps it had returned.
    commits: Vec<(usize, u64)>,
    /// After how many steps each of some commits had to be safe.
    promises: Vec<(usize, usize)>,
}

impl Run {
    /// The seed picks the file to start from, the kind of edits, and when the seconds pass.
    fn new(seed: u64, skipped_sync: Option<usize>) -> Self {
        let working_memory = if seed % 4 == 3 { 12 << 10 } else { 128 << 20 };
        let (user_block, libver) = (user_block(seed) * (seed % 7 / 5), libver(seed));
        let options =
            Options { working_memory, user_block, libver, space: space(seed), ..Options::default() };
        let is_new = seed % 5 == 4;
        let old = || if options.space.page().is_some() { empty(&options) } else { STOCK.to_vec() };
        let store = Injector::new(if is_new { Vec::new() } else { old() });
        skipped_sync.inspect(|&others| store.skip_sync(others));
        let open = || File::from_store(store.clone(), Access::EditOrCreate, &options).unwrap();
        let (rng, mut file) = (&mut Rng::with_seed(seed), open());
        let mut commits = vec![(store.steps(), digest(&file).unwrap())];
        let mut promises = if is_new { vec![] } else { vec![(0, 0)] };
        for round in 0..12 {
            if rng.u8(..8) == 0 {
                edit(rng, &file).and_then(|()| file.rollback()).unwrap();
            }
            match seed % 2 == 1 || rng.u8(..6) == 0 {
                true => edit(rng, &file).unwrap(),
                false => frame(rng, &file).and_then(|()| append(rng, &file, seed % 8 == 6)).unwrap(),
            }
            let (is_due, closes) =
                (round == 1 && is_new || rng.u8(..7) == 0, round == 11 || rng.u8(..9) == 0);
            if is_due {
                store.let_time_pass();
            }
            let before = store.steps();
            file.commit().unwrap();
            let is_due = is_due && store.steps() > before;
            commits.push((store.steps(), digest(&file).unwrap()));
            if is_due {
                promises.push((store.steps(), round + 1));
            }
            if closes && !promises.is_empty() {
                file.close().unwrap();
                promises.push((store.steps(), round + 1));
                file = open();
            }
        }
        Self { store, commits, promises }
    }

    /// The digest of the commit that a crash has left, or why it is none that it may be.
    fn judge(&self, Crash { steps, image }: &Crash) -> Result<Option<u64>, String> {
        let Some(&(_, least)) = self.promises.iter().rfind(|promise| promise.0 <= *steps) else {
            return Ok(None);
        };
        let found = read(image).map_err(|error| error.to_string())?;
        let begun = self.commits.partition_point(|commit| commit.0 <= *steps) + 1;
        let is_allowed = self.commits.iter().take(begun).skip(least).any(|commit| commit.1 == found);
        if is_allowed { Ok(Some(found)) } else { Err(format!("it is not commit {least} or a later one")) }
    }
}

#[test]
fn a_loss_of_power_at_any_step_leaves_a_recent_commit() {
    let mut points = 0;
    for seed in seeds_and(5, 2) {
        let run = Run::new(seed, None);
        run.store.power_losses(seed, 1, |crash| {
            let what = format!("seed {seed}, step {}", crash.steps);
            let Some(found) = run.judge(&crash).unwrap_or_else(|why| panic!("{what}: {why}")) else { return };
            points += 1;
            if points % 16 == 0 {
                assert_recovers(crash.image, found, &what);
            }
        });
    }
    println!("cut the power at {points} points");
    assert!(points > 300);
}

#[test]
fn a_kill_between_checkpoints_loses_no_commit() {
    for seed in seeds(1) {
        let run = Run::new(2 * seed, None);
        run.store.kills(|Crash { steps, image }| {
            let Some(last) = run.commits.iter().rposition(|commit| commit.0 <= steps) else { return };
            let found = read(&image).unwrap();
            assert!(run.commits[last..].iter().take(2).any(|it| it.1 == found), "seed {seed}, step {steps}");
        });
    }
}

#[test]
fn a_loss_of_power_while_recovering_from_one_leaves_a_recent_commit() {
    for seed in seeds(1) {
        let (run, mut count) = (Run::new(seed + 1, None), 0);
        run.store.power_losses(seed, 1, |crash| {
            count += 1;
            if count % 16 != 0 || run.judge(&crash) == Ok(None) {
                return;
            }
            let (steps, store) = (crash.steps, Injector::new(crash.image));
            let file = File::from_store(store.clone(), Access::Edit, &Options::default()).unwrap();
            append(&mut Rng::with_seed(count), &file, false).and_then(|()| file.commit()).unwrap();
            let next = digest(&file).unwrap();
            file.close().unwrap();
            store.power_losses(seed, 1, |Crash { steps: again, image }| {
                if read(&image).ok() != Some(next) {
                    let judged = run.judge(&Crash { steps, image });
                    judged.unwrap_or_else(|why| panic!("seed {seed}, step {steps}, then {again}: {why}"));
                }
            });
            assert_eq!(faults(store), [""; 0]);
        });
    }
}

#[test]
fn the_proof_fails_without_any_one_kind_of_sync() {
    // In order: the trailer's move, the undo log's first entry, and the checkpoint.
    for skipped in 0..3 {
        let breaks = |seed: u64| {
            let (run, mut is_broken) = (Run::new(10 * seed, Some(skipped)), false);
            run.store.power_losses(seed, 3, |crash| is_broken = is_broken || run.judge(&crash).is_err());
            is_broken
        };
        assert!((0..8).any(breaks), "sync {skipped}");
    }
}

#[test]
fn overwriting_a_large_array_seldom_syncs_and_needs_little_room() {
    for count in [800_000, 760_000] {
        let (store, start) = (Injector::new(STOCK.to_vec()), std::time::Instant::now());
        let file = File::from_store(store.clone(), Access::Edit, &Options::default()).unwrap();
        let state =
            file.create_dataset(&DatasetSpec::new(Datatype::U8, Dataspace::fixed(&[800_000]))).unwrap();
        file.root().insert(b"state", &state).unwrap();
        for round in 0..64 {
            state.write_from(&Selection::block(&[0], &[count]), &vec![round; count as usize]).unwrap();
            file.commit().unwrap();
            assert!(store.size().unwrap() < if round < 2 { 6 << 20 } else { 32 << 20 }, "{count}, {round}");
        }
        // An emulator is slow enough for the checkpoint that is due every four seconds.
        let by_clock = 3 * (start.elapsed().as_secs() / 4);
        assert!((store.syncs() as u64) < 32 + by_clock, "{count}: {}", store.syncs());
    }
}

#[test]
fn few_commits_sync_and_none_of_a_short_job_on_a_new_file() {
    let (store, rng) = (Injector::new(Vec::new()), &mut Rng::with_seed(0));
    let mut work = |access| {
        let file = File::from_store(store.clone(), access, &Options::default()).unwrap();
        (0..400).for_each(|_| append(rng, &file, false).and_then(|()| file.commit()).unwrap());
        file.close().unwrap();
        store.syncs()
    };
    assert_eq!(work(Access::Create), 0);
    let syncs = work(Access::Edit);
    assert!((3..12).contains(&syncs), "{syncs}");

    // The log leaves no holes behind.
    let (plain, rng) = (Arc::new(Memory::default()), &mut Rng::with_seed(0));
    let file = File::from_store(plain.clone(), Access::Create, &Options::default()).unwrap();
    (0..800).for_each(|_| append(rng, &file, false).and_then(|()| file.commit()).unwrap());
    file.close().unwrap();
    assert!(store.to_vec().len() < plain.to_vec().len() + (16 << 10));
}

//! Seeded writers of classic files, killed and cut off from power at every step. `ESKER_SEEDS` says how many.

use std::sync::Arc;

use esker_array::{Axis, Selection};
use esker_error::Result;
use esker_netcdf::{Access, File, Kind, Options, Padding, Type};
use esker_store::faults::{Crash, Injector};
use esker_store::{Memory, Store};
use fastrand::Rng;

use crate::{CLASSIC, FILL, ints, numbers, variable};

/// What a file holds: an attribute, and for each variable whether it has records, and its values.
#[derive(Clone, Default, PartialEq)]
struct Contents {
    history: Vec<u8>,
    variables: Vec<(bool, Vec<i32>)>,
}

fn contents(file: &File) -> Result<Contents> {
    let history = file.root().attributes().list()?.first().map(|found| found.values().bytes.clone());
    let read = |it: &esker_netcdf::Variable| Ok((it.shape()?.len() == 2, numbers(&it.read_all()?)));
    let variables = file.root().variables()?.iter().map(read).collect::<Result<_>>()?;
    Ok(Contents { history: history.unwrap_or_default(), variables })
}

fn read(image: &[u8]) -> Result<Contents> {
    contents(&File::from_store(Arc::new(Memory::new(image.to_vec())), Access::Read, &Options::default())?)
}

struct Commit {
    /// How many steps there had been when it returned.
    steps: usize,
    contents: Contents,
    /// No loss of power may take it from then on.
    is_promised: bool,
}

struct Run {
    rng: Rng,
    store: Arc<Injector>,
    options: Options,
    file: File,
    /// The length of a fixed variable, and of a record.
    lengths: [usize; 2],
    model: Contents,
    commits: Vec<Commit>,
    is_new: bool,
}

impl Run {
    fn new(seed: u64) -> Self {
        let mut rng = Rng::with_seed(seed);
        let lengths = [[5, 700, 3000][rng.usize(..3)], [1, 37, 600][rng.usize(..3)]];
        let memory = [None, Some(2000), Some(20_000)][rng.usize(..3)];
        let options = Options { durable: seed % 7 == 6, buffered: rng.bool(), memory, ..Options::default() };
        let store = Injector::new(Vec::new());
        let file = File::create_in(store.clone(), CLASSIC[rng.usize(..3)], &options).unwrap();
        for (name, len) in [("x", Some(lengths[0] as u64)), ("y", Some(lengths[1] as u64)), ("t", None)] {
            file.root().add_dimension(name, len).unwrap();
        }
        let (model, commits) = Default::default();
        let mut run = Self { rng, store, options, file, lengths, model, commits, is_new: true };
        [false, true, false].into_iter().for_each(|has_records| run.define(has_records));
        let header_free = [0, 0, 3000][run.rng.usize(..3)];
        run.file.end_definitions(Some(Padding { header_free, ..Padding::default() })).unwrap();
        run.commit(false);
        if !seed.is_multiple_of(3) {
            run.append();
            run.file.close().unwrap();
            run.store = Injector::new(run.store.to_vec());
            run.commits.clear();
            run.open(true);
        }
        run
    }

    fn open(&mut self, is_promised: bool) {
        self.file = File::from_store(self.store.clone(), Access::Edit, &self.options).unwrap();
        self.is_new = false;
        self.note(is_promised);
    }

    fn note(&mut self, is_promised: bool) {
        self.commits.push(Commit { steps: self.store.steps(), contents: self.model.clone(), is_promised });
    }

    fn commit(&mut self, is_late: bool) {
        if is_late {
            self.store.let_time_pass();
        }
        let is_change = self.commits.last().is_none_or(|last| last.contents != self.model);
        let is_promised = is_change && (self.store.is_sync_due() || self.options.durable);
        self.file.commit().unwrap();
        self.is_new &= !is_promised;
        self.note(is_promised);
    }

    fn forget(&mut self) {
        self.model = self.commits.last().unwrap().contents.clone();
    }

    fn records(&self) -> usize {
        self.model.variables[1].1.len() / self.lengths[1]
    }

    fn define(&mut self, has_records: bool) {
        let (root, id) = (self.file.root(), self.model.variables.len());
        let names = if has_records { &["t", "y"][..] } else { &["x"] };
        let axes: Vec<_> = names.iter().map(|name| root.dimension(name).unwrap().unwrap()).collect();
        root.add_variable(format!("v{id}"), &Type::Int, &axes).unwrap();
        let len = if has_records {
            self.model.variables.get(1).map_or(0, |it| it.1.len())
        } else {
            self.lengths[0]
        };
        self.model.variables.push((has_records, vec![FILL; len]));
    }

    /// Writes part of a variable, or of some of its records.
    fn write(&mut self, id: usize, records: std::ops::Range<usize>) {
        let has_records = self.model.variables[id].0;
        let (len, rng) = (self.lengths[usize::from(has_records)], &mut self.rng);
        let (start, step) =
            if rng.bool() { (0, 1) } else { (rng.usize(..len), [1, 1, 3, 400][rng.usize(..4)]) };
        let most = (len - start).div_ceil(step);
        let count = if rng.u8(..4) > 0 { most } else { rng.usize(1..=most) };
        let (rows, zeros) = (if has_records { records } else { 0..1 }, rng.u8(..6) == 0);
        for (_, values) in self.model.variables.iter_mut().filter(|it| it.0 && has_records) {
            values.resize(values.len().max(rows.end * len), FILL);
        }
        let new: Vec<_> = (0..rows.len() * count).map(|_| if zeros { 0 } else { rng.i32(..) }).collect();
        let places = rows.clone().flat_map(|row| (0..count).map(move |n| row * len + start + n * step));
        places.zip(&new).for_each(|(at, value)| self.model.variables[id].1[at] = *value);
        let slice =
            |start, step, count| Axis::Slice { start: start as u64, step: step as u64, count: count as u64 };
        let axes = has_records.then(|| slice(rows.start, 1, rows.len())).into_iter();
        let selection: Selection = axes.chain([slice(start, step, count)]).collect();
        variable(&self.file.root(), &format!("v{id}")).write(&selection, &ints(new)).unwrap();
    }

    fn append(&mut self) {
        let first = self.records();
        let count = if self.lengths[1] > 100 || self.rng.bool() { 1 } else { self.rng.usize(1..20) };
        for id in 0..self.model.variables.len() {
            if self.model.variables[id].0 && (id == 1 || self.rng.bool()) {
                self.write(id, first..first + count);
            }
        }
    }

    fn change(&mut self) {
        let id = self.rng.usize(..self.model.variables.len());
        match self.rng.u8(..8) {
            0..4 => {
                let first = self.rng.usize(..=self.records());
                let end = first + self.rng.usize(1..4);
                self.write(id, first..end);
            }
            4 => self.append(),
            5 if self.model.variables.len() < 7 => {
                let has_records = self.rng.bool();
                self.define(has_records);
                self.write(self.model.variables.len() - 1, 0..2);
            }
            _ => {
                let len = [self.model.history.len().max(1), self.rng.usize(1..60), self.rng.usize(1..5000)];
                self.model.history = vec![self.rng.lowercase() as u8; len[self.rng.usize(..3)]];
                self.file.root().attributes().set_text("history", &self.model.history).unwrap();
            }
        }
    }

    /// Each round is a run of appends or a transaction of other changes, and some way to end it.
    fn work(mut self, rounds: usize) -> (Arc<Injector>, Vec<Commit>) {
        let reader = File::from_store(self.store.clone(), Access::Read, &Options::default()).unwrap();
        for _ in 0..rounds {
            if self.rng.bool() {
                for _ in 0..self.rng.usize(..5) {
                    self.append();
                    self.commit(false);
                }
                self.append();
            } else {
                (0..self.rng.usize(1..5)).for_each(|_| self.change());
            }
            assert!(contents(&self.file).unwrap() == self.model);
            // A reader that has not refreshed has fewer variables and records, and only committed values.
            let committed = &self.commits.last().unwrap().contents.variables;
            let seen = contents(&reader).unwrap().variables;
            assert!(seen.iter().zip(committed).all(|(seen, committed)| committed.1.starts_with(&seen.1)));
            if self.rng.u8(..4) == 0 {
                reader.refresh().unwrap();
                assert!(contents(&reader).unwrap() == self.commits.last().unwrap().contents);
            }
            match self.rng.u8(..10) {
                0 | 1 => {
                    self.file.rollback().unwrap();
                    self.forget();
                }
                2 => {
                    let is_change = self.commits.last().unwrap().contents != self.model;
                    self.file.close().unwrap();
                    self.note(is_change && !self.is_new);
                    self.open(false);
                }
                3 => {
                    std::mem::forget(self.file.clone());
                    self.forget();
                    self.open(false);
                }
                ending => self.commit(ending == 4),
            }
        }
        self.file.close().unwrap();
        self.note(false);
        (self.store, self.commits)
    }
}

/// Counts the crashes, and describes the first that left anything but a commit that it may leave.
#[derive(Default)]
struct Verdict {
    points: usize,
    fault: Option<String>,
}

impl Verdict {
    fn judge(&mut self, image: &[u8], allowed: &[&Contents], at: impl Fn() -> String) -> Option<Contents> {
        self.points += 1;
        let found = read(image);
        if !found.as_ref().is_ok_and(|found| allowed.contains(&found)) {
            self.fault.get_or_insert_with(|| format!("{}: {:?}", at(), found.as_ref().err()));
        }
        found.ok()
    }

    fn crash(&mut self, commits: &[Commit], Crash { steps, image }: Crash, is_kill: bool) {
        let returned = commits.partition_point(|commit| commit.steps <= steps);
        let oldest = commits[..returned].iter().rposition(|commit| is_kill || commit.is_promised);
        let Some(oldest) = oldest.filter(|_| self.fault.is_none()) else { return };
        let allowed: Vec<_> = commits.iter().take(returned + 1).skip(oldest).map(|it| &it.contents).collect();
        let at = || format!("step {steps}, kill: {is_kill}");
        let Some(found) = self.judge(&image, &allowed, at).filter(|_| self.points.is_multiple_of(16)) else {
            return;
        };
        let store = Injector::new(image);
        File::from_store(store.clone(), Access::Edit, &Options::default()).unwrap().close().unwrap();
        let mut same = |again: Crash| drop(self.judge(&again.image, &[&found], || at() + ", in recovery"));
        same(Crash { steps, image: store.to_vec() });
        store.power_losses(steps as u64, 1, same);
    }
}

/// In the first, the log grows just before a commit of values that replace fill.
fn seeds() -> impl Iterator<Item = u64> {
    [84].into_iter().chain(0..std::env::var("ESKER_SEEDS").map_or(7, |seeds| seeds.parse().unwrap()))
}

#[test]
fn a_loss_of_power_at_any_step_leaves_a_recent_commit() {
    let mut verdict = Verdict::default();
    for seed in seeds() {
        let (store, commits) = Run::new(seed).work(10);
        store.power_losses(seed, 2, |crash| verdict.crash(&commits, crash, false));
        assert_eq!(verdict.fault, None, "seed {seed}");
    }
    println!("{} losses of power", verdict.points);
}

#[test]
fn a_kill_at_any_step_leaves_the_last_commit() {
    let mut verdict = Verdict::default();
    for seed in seeds() {
        let (store, commits) = Run::new(seed).work(10);
        store.kills(|crash| verdict.crash(&commits, crash, true));
        assert_eq!(verdict.fault, None, "seed {seed}");
    }
    println!("{} kills", verdict.points);
}

#[test]
fn a_sync_that_is_left_out_is_noticed() {
    let is_noticed = |&(seed, sync): &(u64, usize)| {
        let (run, mut verdict) = (Run::new(seed), Verdict::default());
        run.store.skip_sync(sync);
        let (store, commits) = run.work(3);
        store.power_losses(0, 4, |crash| verdict.crash(&commits, crash, false));
        verdict.fault.is_some()
    };
    let syncs = |seed| (0..Run::new(seed).work(3).0.syncs()).map(move |sync| (seed, sync));
    let all: Vec<_> = [1, 2, 4].into_iter().flat_map(syncs).collect();
    // The others come where the workload happens to have nothing at stake.
    let noticed = all.iter().filter(|it| is_noticed(it)).count();
    println!("{noticed} of {} syncs", all.len());
    assert!(noticed * 2 >= all.len());
}

#[test]
fn appends_are_synced_every_few_seconds_and_a_short_new_file_never() {
    for width in [1, 300, 30_000] {
        let mut store = Injector::new(Vec::new());
        let mut file = File::create_in(store.clone(), Kind::Classic, &Options::default()).unwrap();
        let root = file.root();
        let axes = [root.add_dimension("t", None).unwrap(), root.add_dimension("x", Some(width)).unwrap()];
        ["a", "b"].iter().for_each(|name| drop(root.add_variable(name, &Type::Int, &axes).unwrap()));
        // The first commit, the one that reaches the log, the one that is late and the close.
        for (records, most) in [(0..4, 0), (4..64, 8)] {
            for record in records {
                for name in ["a", "b"] {
                    crate::put(&variable(&file.root(), name), &[record, 0], &[1, width], 0..width as i32);
                }
                if record == 40 {
                    store.let_time_pass();
                }
                file.commit().unwrap();
            }
            file.close().unwrap();
            assert!(store.syncs() <= most, "{} syncs", store.syncs());
            store = Injector::new(store.to_vec());
            file = File::from_store(store.clone(), Access::Edit, &Options::default()).unwrap();
        }
    }
}

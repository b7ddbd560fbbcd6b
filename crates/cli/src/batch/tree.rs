//! A run over a folder: which files there are, in what order they go, and on how many threads.

use std::cmp::Reverse;
use std::fs::Metadata;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use esker_array::parallel;
use esker_copy::{Options, Progress, Report};
use esker_error::{Error, ErrorKind, Result, ensure, error, fail};
use indicatif::ProgressBar;
use parking_lot::Mutex;

use super::mirror::Mirror;
use super::outcome::{Action, Outcome, Summary};
use super::record::{self, Item, Record};
use super::task::{Task, Way};
use super::{BatchFlags, progress_bar};
use crate::folders::{Entry, content, promised_content, walk};
use crate::signals::check_signal;
use crate::text::{counted, unless_unread};

/// A larger file gets all the threads and all the memory. Smaller ones go side by side.
const LARGE: u64 = 16 << 20;
/// The least memory for each of those.
const LEAST_SHARE: u64 = 24_000_000;
/// How often a run that has no terminal to draw on says how far it is.
const BETWEEN_NOTES: Duration = Duration::from_secs(30);

struct Run<'a> {
    mirror: &'a Mirror<'a>,
    flags: &'a BatchFlags,
    record: &'a Record,
    bar: ProgressBar,
    total: usize,
    /// With the time of the last note on progress.
    summary: Mutex<(Summary, Instant)>,
    /// In place, two names of one file must not be replaced at once.
    turns: [Mutex<()>; 64],
}

fn size(entry: &Entry) -> u64 {
    entry.metadata.as_ref().map_or(0, Metadata::len)
}

pub fn run(task: &Task, input: &Path, output: &Path, flags: &BatchFlags) -> Result<()> {
    let (start, mirror) = (Instant::now(), Mirror::new(input, output)?);
    let mut entries = walk(input, |folder| !mirror.is_inner_output(folder));
    entries.retain(|it| !it.path.ends_with(record::NAME) && !mirror.is_inner_output(&it.path));
    entries[0].metadata.as_ref().map_err(Clone::clone)?;
    let (folders, mut files): (Vec<_>, Vec<_>) =
        entries.into_iter().partition(|it| it.metadata.as_ref().is_ok_and(Metadata::is_dir));
    let task = Task { options: Options { in_a_tree: true, ..task.options.clone() }, ..*task };
    check_names(&task, &files)?;
    let mut record = Record::open(output, task.settings(), flags.dry_run)?;
    if !task.options.force && !mirror.is_in_place {
        check_direction(input, &record, &mirror, &files)?;
    }
    if !flags.dry_run {
        mirror.make_folders(&folders)?;
        record.begin()?;
        if record.was_cut_off {
            mirror.remove_drafts(&folders);
        }
    }
    let (bar, summary) = (progress_bar(), Mutex::new((Summary::default(), start)));
    bar.set_length(files.iter().map(size).sum());
    let turns = std::array::from_fn(|_| Mutex::new(()));
    let run = Run { mirror: &mirror, flags, record: &record, bar, total: files.len(), summary, turns };
    let ended = if flags.dry_run {
        run.side_by_side(&task, &files, 1)
    } else {
        // The large ones go first, so that the run does not end on one core.
        files.sort_by_key(|entry| Reverse(size(entry).checked_ilog2()));
        let (large, small) = files.split_at(files.partition_point(|entry| size(entry) >= LARGE));
        run.side_by_side(&task, large, 1).and_then(|()| run.side_by_side(&task, small, usize::MAX))
    };
    run.bar.finish_and_clear();
    let (summary, _) = run.summary.into_inner();
    let closed = record.close();
    if !flags.dry_run {
        mirror.finish_folders(&folders);
    }
    let text = summary.text(start.elapsed(), flags.dry_run);
    if flags.json {
        crate::complain(&text)
    } else {
        unless_unread(writeln!(std::io::stdout(), "{text}").map_err(Into::into))?
    }
    let left = counted((files.len() as u64).saturating_sub(summary.files()), "file");
    let stop = |why: Error| match why.kind() {
        ErrorKind::Interrupted => {
            error!(Interrupted, "interrupted with {left} left; the same command goes on")
        }
        _ => why,
    };
    ended.map_err(stop).and(closed)?;
    ensure!(summary.failed == 0, Io, "{}: {} failed", input.display(), counted(summary.failed, "file"));
    Ok(())
}

/// One file need not have every variable and dimension that the flags name, but a name that none has is a mistake.
fn check_names(task: &Task, files: &[Entry]) -> Result<()> {
    let mut unseen: Option<Vec<String>> = None;
    for Entry { path, .. } in files.iter().filter(|it| it.metadata.as_ref().is_ok_and(Metadata::is_file)) {
        check_signal()?;
        match task.lacking(task.way_for(content(path).unwrap_or(None)), path) {
            Some(Ok(lacking)) => {
                unseen.get_or_insert_with(|| lacking.clone()).retain(|it| lacking.contains(it))
            }
            // It may have the name, and will say what is wrong with the flag.
            Some(Err(error)) if error.kind() == ErrorKind::Misuse => return Ok(()),
            _ => {}
        }
        if unseen.as_ref().is_some_and(Vec::is_empty) {
            break;
        }
    }
    unseen.iter().flatten().try_for_each(|name| fail!(NotFound, "no file in the folder has a {name}"))
}

/// Refuses to replace originals by the copies that a run made, as swapped arguments would.
fn check_direction(input: &Path, to: &Record, mirror: &Mirror<'_>, files: &[Entry]) -> Result<()> {
    let Ok(from) = Record::open(input, String::new(), true) else { return Ok(()) };
    let is_reversed = |path: &&PathBuf| {
        let name = mirror.name_of(path);
        from.knows(name) && !to.knows(name) && mirror.output_of(path).is_file()
    };
    // A killed run may have made a file and not noted it.
    let Some(path) = files.iter().map(|it| &it.path).find(is_reversed).filter(|_| !to.was_cut_off) else {
        return Ok(());
    };
    let (copy, original) = (path.display(), mirror.output_of(path));
    let advice = "name the input folder first, or give --force";
    fail!(
        Exists,
        "{copy} is a copy that Esker made, and would replace {}, which is not; {advice}",
        original.display()
    )
}

impl Run<'_> {
    /// Shares the threads and the memory among at most `most` files at a time.
    fn side_by_side(&self, task: &Task, files: &[Entry], most: usize) -> Result<()> {
        let (threads, memory) = (task.options.budget().threads, task.options.memory);
        let lanes = most.min(threads).min(files.len()).min((memory / LEAST_SHARE) as usize).max(1);
        let options =
            Options { threads: threads / lanes, memory: memory / lanes as u64, ..task.options.clone() };
        let task = Task { options, ..*task };
        let each = |(): &mut (), entry| self.file(&task, entry);
        parallel::with_threads(lanes, || parallel::for_each(files.iter(), lanes, each))
    }

    /// Fails only if the whole run must end.
    fn file(&self, task: &Task, entry: &Entry) -> Result<()> {
        let (start, input, output) = (Instant::now(), &entry.path, self.mirror.output_of(&entry.path));
        let shown = AtomicU64::new(0);
        let advance = |to: u64| self.bar.inc(to.saturating_sub(shown.fetch_max(to, Relaxed)));
        let observe = |Progress { verifying, done, total }| {
            let part = (done as f64 / total.max(1) as f64 + f64::from(verifying))
                / (1.0 + f64::from(task.options.verify));
            advance((part * size(entry) as f64) as u64);
            check_signal()
        };
        let result = entry.metadata.as_ref().map_err(Clone::clone);
        let result = result.and_then(|metadata| self.work(task, input, metadata, &output, &observe));
        advance(size(entry));
        let result = match result {
            Err(error) if error.kind() == ErrorKind::Interrupted => return Err(error),
            result => result.map_err(|error| error.in_file(input.display())),
        };
        let input_size = entry.metadata.as_ref().ok().map(Metadata::len);
        self.tell(&Outcome { input, output: &output, input_size, time: start.elapsed(), result })
    }

    fn tell(&self, outcome: &Outcome<'_>) -> Result<()> {
        let (summary, noted) = &mut *self.summary.lock();
        summary.add(outcome);
        let done = format!("{} of {} files", summary.files(), self.total);
        let notes = match &outcome.result {
            Err(error) => vec![error.to_string()],
            Ok((_, report)) => report
                .warnings
                .iter()
                .map(|it| format!("warning: {}: {it}", outcome.input.display()))
                .collect(),
        };
        if self.bar.is_hidden() && noted.elapsed() >= BETWEEN_NOTES {
            *noted = Instant::now();
            crate::complain(&done);
        }
        self.bar.set_message(done);
        if notes.is_empty() && !self.flags.json && !self.flags.dry_run {
            return Ok(());
        }
        self.bar.suspend(|| {
            notes.iter().for_each(|note| crate::complain(note));
            outcome.print(self.flags)
        })
    }

    fn work(
        &self,
        task: &Task,
        input: &Path,
        metadata: &Metadata,
        output: &Path,
        observer: esker_copy::Observer<'_>,
    ) -> Result<(Action, Report)> {
        let (mirror, is_dry) = (self.mirror, self.flags.dry_run);
        let is_known = self.record.knows(mirror.name_of(input));
        let unchanged = Report { size: metadata.len(), ..Report::default() };
        if metadata.is_symlink() {
            if !is_dry && !mirror.is_in_place {
                mirror.link(input, output, is_known)?;
            }
            let warnings = mirror.warnings_of_link(input)?;
            return Ok((Action::Link, Report { warnings, ..unchanged }));
        }
        ensure!(
            metadata.is_file() || mirror.is_in_place,
            Unsupported,
            "it is a device, a pipe or a socket, not a file"
        );
        let item =
            Item { name: mirror.name_of(input), input: (!mirror.is_in_place).then_some(metadata), output };
        if let Some((size, is_verified)) = self.record.done(item, task.options.verify) {
            return Ok((
                Action::Skipped,
                Report { size, verified: is_verified.then(Default::default), ..unchanged },
            ));
        }
        let content = if metadata.is_file() { promised_content(input)? } else { None };
        let turn = mirror.is_in_place.then(|| esker_store::identity(input)).flatten();
        let _turn = turn.map(|file| self.turns[file.1 as usize % self.turns.len()].lock());
        let way = task.way_for(content);
        if way == Way::AsItIs && mirror.is_in_place {
            return Ok((Action::Other, unchanged));
        }
        // A run's own output may be replaced, whatever it holds.
        let forced =
            is_known.then(|| Task { options: Options { force: true, ..task.options.clone() }, ..*task });
        let task = forced.as_ref().unwrap_or(task);
        if is_dry {
            return task.rehearse(way, &[input], output).map(|report| (Action::of(way, &report), report));
        }
        mirror.clear(input, metadata, output, is_known)?;
        let report = task.run(way, input, output, observer)?;
        self.record.add(item, report.verified.is_some())?;
        Ok((Action::of(way, &report), report))
    }
}

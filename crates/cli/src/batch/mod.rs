//! What `esker copy` and `esker repack` do around one file's work: folders, dry runs and reports.

mod mirror;
mod outcome;
mod record;
mod task;
mod tree;

use std::path::Path;
use std::time::Instant;

use esker_copy::{Observer, Progress, Report};
use esker_error::{Result, ensure};
use indicatif::{ProgressBar, ProgressStyle};

use crate::signals::{check_signal, until_signal};
use outcome::{Action, Outcome};
pub use task::{Task, Way, name_input};

#[derive(clap::Args)]
pub struct BatchFlags {
    /// Mirror a folder, or work in place if both are the same, as in --recursive -d 5 -s raw archive. A second run
    /// skips what is done
    #[arg(long)]
    pub recursive: bool,
    /// Keep the input's bytes where the result is no smaller, as in --only-if-smaller -d 5 a.nc a.nc
    #[arg(long)]
    pub only_if_smaller: bool,
    /// Say what would be done, and write nothing, as in --dry-run --recursive raw archive
    #[arg(long)]
    dry_run: bool,
    /// Print a line of JSON for each file, with sizes, time and what --verify found, as in --json >report.jsonl
    #[arg(long)]
    json: bool,
}

impl BatchFlags {
    /// Runs `task` on a folder, or else `work` on one file.
    pub fn run(
        &self,
        task: &Task,
        inputs: &[&Path],
        output: &Path,
        work: impl FnOnce(Observer<'_>) -> Result<Report>,
    ) -> Result<()> {
        let input = inputs[0];
        task.options.check(inputs.len())?;
        if self.recursive {
            return until_signal(|| tree::run(task, input, output, self));
        }
        crate::format::check_is_file(input)?;
        ensure!(
            !input.is_dir(),
            Misuse,
            "{}: it is a folder; give --recursive for all its files",
            input.display()
        );
        let start = Instant::now();
        let input_size = self.json.then(|| inputs.iter().copied().map(size_of_file).sum()).flatten();
        let report = match self.dry_run {
            true => task.rehearse(task.way, inputs, output),
            false => with_progress(work),
        };
        let report = report.map_err(|error| name_input(error, input, output));
        let result = report.map(|report| (Action::of(task.way, &report), report));
        let outcome = Outcome { input, output, input_size, time: start.elapsed(), result };
        outcome.print(self)?;
        let (action, report) = outcome.result?;
        crate::warn(&report.warnings);
        if action == Action::Kept && !self.json {
            crate::complain(&format!(
                "{}: kept as it was, as the result is no smaller",
                esker_store::shown(input)
            ));
        }
        Ok(())
    }
}

fn size_of_file(path: &Path) -> Option<u64> {
    esker_store::open(path, esker_store::Access::Read, esker_store::Locking::Off)
        .and_then(|it| it.size())
        .ok()
}

/// It draws only if standard error is a terminal.
fn progress_bar() -> ProgressBar {
    let style =
        ProgressStyle::with_template("{msg} {wide_bar} {percent}% {decimal_bytes_per_sec} {eta} left");
    ProgressBar::no_length().with_style(style.expect("the template is valid"))
}

fn with_progress(work: impl FnOnce(Observer<'_>) -> Result<Report>) -> Result<Report> {
    let bar = progress_bar();
    let observe = |Progress { verifying, done, total }| {
        if done == 0 {
            bar.set_length(total);
            bar.set_message(if verifying { "verifying" } else { "copying" });
            bar.reset();
        }
        bar.set_position(done);
        check_signal()
    };
    until_signal(|| {
        let report = work(&observe);
        bar.finish_and_clear();
        report
    })
}

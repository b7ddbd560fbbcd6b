//! `esker copy`: the choice of a way to copy, and the netCDF copy with its progress bar.

mod bp5;
mod flags;
mod series;

use std::path::{Path, PathBuf};

use esker_copy::{Progress, Workers, copy_all};
use esker_error::{Error, ErrorKind, Result, ensure, fail};
use esker_store::{Access, Locking};
pub use flags::Args;
use flags::Flags;
use indicatif::{ProgressBar, ProgressStyle};

use crate::signals::{check_signal, until_signal};

/// Reaches the workers of the scheduler at an address.
pub type Connect<'a> = &'a dyn Fn(&str) -> Result<Box<dyn Workers>>;

pub fn run(Args { flags, given }: Args, connect: Connect<'_>) -> Result<()> {
    copy(&flags, &given, connect).map_err(|error| name_input(error, &flags.input[0], &flags.output))
}

/// Where the output refuses something, it is the input that holds it.
pub fn name_input(error: Error, input: &Path, output: &Path) -> Error {
    let [input, output] = [input, output].map(esker_store::shown);
    let is_refusal = matches!(error.kind(), ErrorKind::Misuse | ErrorKind::OutOfBounds | ErrorKind::Limit);
    match is_refusal && input != output && error.file() == Some(&output) {
        true => Error::new(error.kind(), format!("cannot be copied to {error}")).in_file(input),
        false => error,
    }
}

fn copy(flags: &Flags, given: &[String], connect: Connect<'_>) -> Result<()> {
    if series::is_asked_for(flags) {
        return series::run(flags, given);
    }
    if crate::format::is_bp5(&flags.input[0]) {
        return bp5::run(&flags.input[0], &flags.output, flags.operator.as_ref(), given);
    }
    ensure!(flags.operator.is_none(), Misuse, "--operator is only for BP5 datasets");
    flags.input.iter().try_for_each(|input| crate::format::check_is_file(input))?;
    // Else `esker copy --join *.nc`, with the output forgotten, would replace the last of them.
    if flags.join && !flags.force && exists(&flags.output) {
        let output = esker_store::shown(&flags.output);
        fail!(Exists, "{output}: the output exists; name a new one last, or give --force to replace it");
    }
    let workers = flags.scheduler.as_deref().map(connect).transpose()?;
    let inputs: Vec<&Path> = flags.input.iter().map(PathBuf::as_path).collect();
    let style =
        ProgressStyle::with_template("{msg} {wide_bar} {percent}% {decimal_bytes_per_sec} {eta} left");
    // It draws only if standard error is a terminal.
    let bar = ProgressBar::no_length().with_style(style.expect("the template is valid"));
    let observe = |Progress { verifying, done, total }| {
        if done == 0 {
            bar.set_length(total);
            bar.set_message(if verifying { "verifying" } else { "copying" });
            bar.reset();
        }
        bar.set_position(done);
        check_signal()
    };
    let outcome = until_signal(|| {
        let outcome = copy_all(&inputs, &flags.output, &flags.options(), workers.as_deref(), &observe);
        bar.finish_and_clear();
        outcome
    });
    outcome.map(|report| crate::warn(&report.warnings))
}

fn exists(path: &Path) -> bool {
    match esker_store::is_url(path) {
        true => esker_store::open(path, Access::Read, Locking::Off).is_ok(),
        false => path.exists(),
    }
}

//! Internal to Esker: the `esker` program, as a library so that the Python package can run it too.

mod batch;
mod bp5;
mod check;
mod chunk_flags;
mod completions;
mod copy;
mod diff;
mod dump;
mod folders;
mod format;
mod log;
mod ls;
mod many;
mod path;
mod repack;
mod repair;
mod run;
mod series;
mod signals;
mod text;
mod watch;

use std::ffi::OsString;
use std::io::Write;
use std::path::Path;

use clap::error::ErrorKind as Complaint;
use clap::{Parser, Subcommand};
use esker_error::{Error, ErrorKind, Result};
use esker_store::platform::{self, standard_output};

pub use copy::Connect;

/// Read, copy and inspect HDF5 and netCDF files.
#[derive(Parser)]
#[command(name = "esker", bin_name = "esker", version, args_override_self = true)]
struct Program {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Show what an HDF5 file, a netCDF file or a BP5 dataset holds
    Ls(ls::Args),
    /// Convert, compress or rechunk a netCDF file or a folder of them, as nccopy does
    Copy(copy::Args),
    /// Print a file as CDL text, as ncdump does
    Dump(dump::Args),
    /// Compress, rechunk or compact an HDF5 file or a folder of them, as h5repack does
    Repack(repack::Args),
    /// Read all of a file, and name each damaged object
    Check(check::Args),
    /// Finish what a dead writer left in a file
    Repair(repair::Args),
    /// Print what each commit to a file changes
    Watch(watch::Args),
    /// List the versions in a file
    Log(log::Args),
    /// Compare two files, folders or versions, exactly or within a tolerance
    Diff(diff::Args),
    /// Run a program on Esker's libhdf5 and libnetcdf
    Run(run::Args),
    /// Print a script that makes a shell complete esker's commands
    Completions(completions::Args),
}

impl Command {
    /// Returns the exit status.
    fn run(self, connect: Connect<'_>) -> u8 {
        if !matches!(self, Self::Run(_)) {
            // The command can then clean up after itself.
            platform::survive_size_limit();
            esker_store::learn_cores();
        }
        let outcome = match self {
            Self::Copy(args) => copy::run(args, connect),
            Self::Ls(args) => ls::run(args),
            Self::Dump(args) => dump::run(args),
            Self::Repack(args) => repack::run(args),
            Self::Check(args) => check::run(args),
            Self::Repair(args) => repair::run(args),
            Self::Watch(args) => watch::run(args),
            Self::Log(args) => log::run(args),
            Self::Diff(args) => return diff::run(args),
            Self::Run(args) => return run::run(args),
            Self::Completions(args) => completions::run(args),
        };
        outcome.and_then(|()| check_output()).map_or_else(|error| report(&error), |()| 0)
    }
}

const FAILED: u8 = 1;
const MISUSED: u8 = 2;
const INTERRUPTED: u8 = 130;

/// Runs the program and returns its exit status. The first argument is the program's own name.
pub fn run(args: impl IntoIterator<Item = OsString>) -> u8 {
    let advice = "--scheduler needs the Python package's command: pip install 'esker[dask]'";
    run_with_dask(args, &|_| Err(Error::new(ErrorKind::Unsupported, advice)))
}

/// As [`run`], with a way to serve `--scheduler`.
pub fn run_with_dask(args: impl IntoIterator<Item = OsString>, connect: Connect<'_>) -> u8 {
    match Program::try_parse_from(args) {
        Ok(program) => program.command.run(connect),
        Err(complaint) => report_usage(&complaint),
    }
}

fn report(error: &Error) -> u8 {
    // The reader has all that it wants, as in `esker dump FILE | head`.
    if error.code() == Some(platform::EPIPE) {
        return 0;
    }
    complain(&error.to_string());
    if error.kind() == ErrorKind::Interrupted { INTERRUPTED } else { FAILED }
}

fn report_usage(complaint: &clap::Error) -> u8 {
    if !complaint.use_stderr() || complaint.kind() == Complaint::DisplayHelpOnMissingArgumentOrSubcommand {
        return match complaint.print() {
            Err(error) => report(&error.into()),
            Ok(()) if complaint.use_stderr() => MISUSED,
            Ok(()) => 0,
        };
    }
    complain(&format!("{} (see --help)", cause_of(complaint)));
    MISUSED
}

/// The complaint as one line.
fn cause_of(complaint: &clap::Error) -> String {
    let text = complaint.to_string();
    let lines = text.trim_start_matches("error: ").lines().map(str::trim);
    let cause: Vec<&str> = lines
        .take_while(|line| !line.starts_with("Usage:") && !line.starts_with("For more information"))
        .filter(|line| !line.is_empty())
        .collect();
    // It may quote an argument, and that may be a URL with a secret in it.
    let shown = |text: &str| {
        if esker_store::is_url(Path::new(text)) { esker_store::shown(Path::new(text)) } else { text.into() }
    };
    cause.join(" ").replace(" tip: ", "; ").split('\'').map(shown).collect::<Vec<String>>().join("'")
}

fn check_output() -> Result<()> {
    platform::check_output().map_err(|error| Error::from(error).in_file("standard output"))
}

fn warn(warnings: &[String]) {
    warnings.iter().for_each(|warning| complain(&format!("warning: {warning}")));
}

/// Writes one line to standard error, whatever the names in it hold.
fn complain(message: &str) {
    let _ = writeln!(std::io::stderr(), "esker: {}", text::printable(message));
}

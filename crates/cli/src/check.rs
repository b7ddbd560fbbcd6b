//! `esker check`: all of a file is read, and each damaged object is named.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use esker_array::{Axis, Selection};
use esker_bp5::State;
use esker_error::{Error, ErrorKind, Result, ensure};
use esker_netcdf::Variable;
use esker_series::{Series, missing_attributes};
use esker_store::{Access, Store};

use crate::format::{self, Opened};
use crate::many::{self, Item};
use crate::text::{counted, printable};

/// About the most bytes of a classic variable to hold at once.
const WINDOW: u64 = 4 << 20;

#[derive(clap::Args)]
pub struct Args {
    /// HDF5 files, netCDF files of any kind, BP5 datasets, folders of them, or a series' files as in data_%T.h5
    #[arg(required = true, value_parser = crate::path::parser())]
    files: Vec<PathBuf>,
}

/// What is wrong with one file.
#[derive(Default)]
struct Findings {
    /// The lines that wait for other files' to be printed. Without it, each is printed as it is found.
    held: Option<String>,
    file: String,
    faults: u64,
    unchecked: u64,
}

impl Findings {
    fn add(&mut self, object: &str, error: &Error) -> Result<()> {
        let beyond_us = matches!(error.kind(), ErrorKind::Unsupported | ErrorKind::Limit);
        *if beyond_us { &mut self.unchecked } else { &mut self.faults } += 1;
        self.say(&format!("{object}: {}{}", if beyond_us { "not checked: " } else { "" }, error.cause()))
    }

    fn say(&mut self, text: &str) -> Result<()> {
        let line = printable(&format!("{}: {text}", self.file)) + "\n";
        match &mut self.held {
            Some(held) => *held += &line,
            None => print(&line)?,
        }
        Ok(())
    }
}

fn print(lines: &str) -> Result<()> {
    match std::io::stdout().write_all(lines.as_bytes()) {
        // The exit status must still tell the truth, as in `esker check FILE | head -1`.
        Err(error) if error.kind() == std::io::ErrorKind::BrokenPipe => Ok(()),
        written => Ok(written?),
    }
}

pub fn run(Args { files }: Args) -> Result<()> {
    let files = crate::path::expanded(files)?;
    let files = files.iter().map(|path| crate::series::files(path)).collect::<Result<Vec<_>>>()?.concat();
    let items = Vec::from_iter(files.iter().flat_map(|path| many::items(path)));
    if let [only] = &items[..]
        && only.path == files[0]
    {
        return check(only.readable()?, &mut Findings::default());
    }
    let work = |item: &Item| {
        let mut findings = Findings { held: Some(String::new()), ..Findings::default() };
        (item.readable().and_then(|path| check(path, &mut findings)), findings)
    };
    let (total, mut failed, mut partly) = (counted(items.len() as u64, "file"), 0, 0);
    many::in_order(&items, Item::is_small, work, |item, (outcome, findings)| {
        print(&findings.held.unwrap_or_default())?;
        partly += u64::from(findings.unchecked > 0);
        if let Err(error) = outcome {
            failed += 1;
            many::complain_of(item, error);
        }
        Ok(())
    })?;
    ensure!(failed == 0, Damaged, "{failed} of {total} did not pass");
    let rest =
        if partly > 0 { format!(", {partly} with parts that were not checked") } else { String::new() };
    print(&format!("{total} passed{rest}\n"))
}

fn check(path: &Path, findings: &mut Findings) -> Result<()> {
    findings.file = esker_store::shown(path);
    let mut read = match format::open(path, Access::Read)? {
        Opened::Hdf5(store) => hdf5(store, path, findings)?,
        Opened::Bp5 => bp5(path, findings)?,
        Opened::Classic(store) => classic(store, findings)?,
    };
    if let Some(series) = crate::series::recognise(path).filter(|_| findings.faults == 0) {
        read += &format!(", in {}", self::series(&series, findings)?);
    }
    ensure!(
        findings.faults == 0,
        Damaged,
        "{}: damaged: {} in {read}",
        findings.file,
        counted(findings.faults, "fault")
    );
    match findings.unchecked {
        0 => findings.say(&format!("sound: {read}")),
        count => findings.say(&format!("sound but for {} not checked: {read}", counted(count, "part"))),
    }
}

fn hdf5(store: Arc<dyn Store>, path: &Path, findings: &mut Findings) -> Result<String> {
    let tally = esker_hdf5::check(store, &mut |object, error| findings.add(object, error))?;
    if tally.has_log {
        findings.say("it has a commit log, which the next writer to close it or `esker repair` removes")?;
    } else if crate::repair::has_unlisted_users(path) {
        findings
            .say("its netCDF writer died, and stock netCDF cannot change a dimension until `esker repair`")?;
    }
    Ok(format!("{} and {}", counted(tally.objects, "object"), counted(tally.chunks, "chunk")))
}

fn bp5(path: &Path, findings: &mut Findings) -> Result<String> {
    let report = esker_bp5::check(path, |object, error| findings.add(object, error))?;
    match report.state {
        State::Closed => {}
        State::Writing => {
            findings.say("its writer has not closed it; if that has died, run `esker repair`")?
        }
        State::Abandoned => {
            findings.say("its writer died, and stock readers wait for it until `esker repair`")?
        }
    }
    Ok(format!("{} and {}", counted(report.steps, "step"), counted(report.blocks, "block")))
}

/// Reads each iteration as openPMD. What only the standard requires is mentioned once, and is no fault.
fn series(series: &Series, findings: &mut Findings) -> Result<String> {
    let (mut first, mut count) = (None, 0);
    for index in series.with_indices(Clone::clone)?.iter() {
        match series.iteration(index).and_then(|iteration| missing_attributes(&iteration)) {
            Ok(missing) => {
                count += missing.len() as u64;
                first = first.or(missing.into_iter().next());
            }
            Err(error) if error.kind() == ErrorKind::Io => return Err(error),
            Err(error) => findings.add(&format!("iteration {index}"), &error)?,
        }
    }
    if let Some(first) = first {
        findings.say(&format!(
            "it lacks {} that openPMD requires, such as {first}",
            counted(count, "attribute")
        ))?;
    }
    crate::series::contents(series)
}

fn classic(store: Arc<dyn Store>, findings: &mut Findings) -> Result<String> {
    let file = esker_netcdf::File::from_store(store, Access::Read, &Default::default())?;
    let variables = file.root().variables()?;
    if file.had_log() {
        findings.say("it has a commit log, which the next writer or `esker repair` finishes and removes")?;
    }
    for variable in &variables {
        match read_all(variable) {
            Err(error) if error.kind() != ErrorKind::Io => {
                findings.add(&format!("/{}", variable.name()?), &error)?
            }
            other => other?,
        }
    }
    Ok(counted(variables.len() as u64, "variable"))
}

/// Reads every value, in blocks of whole rows where those fit the window.
fn read_all(variable: &Variable) -> Result<()> {
    let shape = variable.shape()?;
    let (mut block, mut room) = (shape.clone(), WINDOW / variable.datatype()?.size() as u64);
    for len in block.iter_mut().rev() {
        *len = room.min(*len).max(1);
        room /= *len;
    }
    let mut start = vec![0; shape.len()];
    while !shape.contains(&0) {
        let axis = |axis: usize| Axis::range(start[axis], block[axis].min(shape[axis] - start[axis]));
        variable.read(&(0..shape.len()).map(axis).collect::<Selection>())?;
        let Some(axis) = (0..shape.len()).rfind(|&axis| start[axis] + block[axis] < shape[axis]) else {
            break;
        };
        start[axis] += block[axis];
        start[axis + 1..].fill(0);
    }
    Ok(())
}

//! `esker diff`: what differs between two files, two folders of them, or two versions in one.
//!
//! Each format gives its contents as [`Object`]s, and one walk compares those.

mod blocks;
mod bp5;
mod choice;
mod element;
mod gauge;
mod hdf5;
mod netcdf;
mod object;
mod paths;
mod regions;
mod report;
mod values;
mod walk;

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use choice::Choice;
use esker_error::{Result, ensure, error, fail};
use esker_netcdf::container::is_netcdf;
use esker_store::shown;
use gauge::Tolerance;
use object::Object;
use report::{Report, Style, Verdict};
use walk::Rules;

use crate::format::{is_bp5, open_netcdf};
use crate::many::{self, Item};
use crate::text::{counted, printable, unless_unread};

const DIFFERENT: u8 = 1;
const TROUBLE: u8 = 2;

#[derive(clap::Args)]
#[command(
    override_usage = "esker diff [OPTIONS] FILE OTHER_FILE\n       esker diff [OPTIONS] FOLDER OTHER_FOLDER\n       \
                      esker diff [OPTIONS] FILE VERSION OTHER_VERSION"
)]
pub struct Args {
    /// Let numbers differ by this absolute tolerance, as in --atol 0.01 [default: each bit counts]
    #[arg(long, value_name = "NUMBER", value_parser = parse_tolerance, allow_negative_numbers = true)]
    atol: Option<f64>,
    /// Let numbers differ by this relative tolerance too, a share of the second file's value, as in --rtol 1e-6
    #[arg(long, value_name = "NUMBER", value_parser = parse_tolerance, allow_negative_numbers = true)]
    rtol: Option<f64>,
    /// Compare only these variables or groups, as in --variables temp,/forecast/wind
    #[arg(short, long, value_name = "NAME,...", value_delimiter = ',')]
    variables: Vec<OsString>,
    /// Leave out these attributes, where * is any text, as in --ignore-attributes 'history,_Quantize*'
    #[arg(long, value_name = "NAME,...", value_delimiter = ',')]
    ignore_attributes: Vec<OsString>,
    /// Print a line of JSON for each pair of files, with every variable's errors, as in esker diff --json a.nc b.nc
    #[arg(long, conflicts_with = "quiet")]
    json: bool,
    /// Print nothing, and stop at the first object that differs, as in esker diff -q a.nc b.nc && echo same
    #[arg(short, long)]
    quiet: bool,
    /// The most regions to print for one dataset, as in --regions 100
    #[arg(long, value_name = "N", default_value_t = 10)]
    regions: usize,
    /// An HDF5 file, a netCDF file of any kind, a BP5 dataset, or a folder of them
    #[arg(value_parser = crate::path::parser())]
    file: PathBuf,
    /// Another file or folder, or two versions in the first
    #[arg(required = true, num_args = 1..=2, value_name = "OTHER")]
    others: Vec<OsString>,
}

fn parse_tolerance(text: &str) -> Result<f64> {
    let number = text.parse().ok().filter(|number| (0.0..f64::INFINITY).contains(number));
    number.ok_or_else(|| error!(Misuse, "give a number that is 0 or more, as in 1e-6"))
}

fn files(paths: [&Path; 2]) -> Result<[Object; 2]> {
    if paths.into_iter().any(is_bp5) {
        // A path that leads nowhere is reported as that.
        paths
            .into_iter()
            .try_for_each(|path| crate::format::open(path, esker_store::Access::Read).map(drop))?;
        ensure!(
            paths.into_iter().all(is_bp5),
            Unsupported,
            "a BP5 dataset can only be compared with another"
        );
        return Ok([bp5::root(paths[0])?, bp5::root(paths[1])?]);
    }
    let [a, b] = [open_netcdf(paths[0])?, open_netcdf(paths[1])?];
    // One mark is enough: an old netCDF-4 file may have none, and its copy always has.
    if let Some((a, b)) = a.hdf5().zip(b.hdf5())
        && !(is_netcdf(&a.root())? || is_netcdf(&b.root())?)
    {
        return Ok([hdf5::root(a)?, hdf5::root(b)?]);
    }
    Ok([netcdf::root(&a)?, netcdf::root(&b)?])
}

/// Returns whether they differ.
fn pair(
    roots: Result<[Object; 2]>,
    names: [String; 2],
    rules: &Rules,
    mut report: Report<'_>,
) -> Result<bool> {
    let walked = roots.and_then(|roots| walk::compare(roots, &names, rules, &mut report));
    let finished = report.finish([Some(&names[0]), Some(&names[1])], walked.as_ref().err());
    walked.and(finished)?;
    let Verdict { differs, failures } = report.verdict;
    ensure!(
        failures == 0,
        Damaged,
        "{}: {} could not be compared",
        names.join(" and "),
        counted(failures, "object")
    );
    Ok(differs)
}

/// Compares the files that have the same path in each.
fn folders(roots: [&Path; 2], rules: &Rules) -> Result<bool> {
    let listed = roots.map(|root| {
        let name = |item: &Item| item.path.strip_prefix(root).unwrap_or(&item.path).to_owned();
        BTreeMap::from_iter(many::files_in(root).into_iter().map(|item| (name(&item), item)))
    });
    let pairs = Vec::from_iter(walk::paired(listed));
    if pairs.is_empty() {
        return Err(many::nothing_in(roots[0]));
    }
    let (differs, mut failed) = (AtomicBool::new(false), 0);
    let compare = |name: &Path, items: &[Option<Item>; 2], out: &mut Vec<u8>| {
        let names = items.each_ref().map(|item| item.as_ref().map(|item| shown(&item.path)));
        match (items, names) {
            _ if rules.style == Style::Quiet && differs.load(Relaxed) => {
                rules.choice.give_up();
                Ok(false)
            }
            ([Some(a), Some(b)], names) => {
                let roots = a.readable().and_then(|a| files([a, b.readable()?]));
                let report = Report::new(rules.style, out, format!("{}: ", name.display()));
                pair(roots, names.map(Option::unwrap_or_default), rules, report)
            }
            (_, names) => {
                if rules.style == Style::Text {
                    let root = roots[usize::from(items[0].is_none())];
                    writeln!(
                        out,
                        "{}",
                        printable(&format!("{}: only in {}", name.display(), root.display()))
                    )?;
                }
                let mut report = Report::new(rules.style, out, String::new());
                report.verdict.differs = true;
                report.finish(names.each_ref().map(Option::as_deref), None).map(|()| true)
            }
        }
    };
    let work = |(name, items): &(PathBuf, _)| {
        let mut text = Vec::new();
        (compare(name, items, &mut text), text)
    };
    many::in_order(
        &pairs,
        |(_, items)| items.iter().flatten().all(Item::is_small),
        work,
        |_, (outcome, text)| {
            unless_unread(crate::standard_output().write_all(&text).map_err(Into::into))?;
            match outcome {
                Ok(found) => _ = differs.fetch_or(found, Relaxed),
                Err(error) => {
                    failed += 1;
                    crate::complain(&error.to_string());
                }
            }
            Ok(())
        },
    )?;
    ensure!(
        failed == 0,
        Damaged,
        "{failed} of {} could not be compared",
        counted(pairs.len() as u64, "file")
    );
    Ok(differs.into_inner())
}

fn compare(args: Args) -> Result<u8> {
    let Args { atol, rtol, file, .. } = &args;
    let rules = Rules {
        choice: Choice::new(&args.variables, &args.ignore_attributes),
        tolerance: atol
            .or(*rtol)
            .map(|_| Tolerance { absolute: atol.unwrap_or(0.), relative: rtol.unwrap_or(0.) }),
        most_regions: args.regions,
        style: match (args.quiet, args.json) {
            (true, _) => Style::Quiet,
            (_, true) => Style::Json,
            _ => Style::Text,
        },
    };
    let mut out = BufWriter::new(crate::standard_output());
    let (report, paths) =
        (Report::new(rules.style, &mut out, String::new()), [file, Path::new(&args.others[0])]);
    let differs = match (&args.others[..], paths.map(many::is_folder)) {
        ([old, new], _) => {
            let history = crate::log::open_history(file)?;
            let open = |name: &OsString| hdf5::version(&history, name.as_encoded_bytes());
            let names = [old, new].map(|name| name.display().to_string());
            pair(Ok([open(old)?, open(new)?]), names, &rules, report)?
        }
        (_, [true, true]) => folders(paths, &rules)?,
        (_, [false, false]) => pair(files(paths), paths.map(shown), &rules, report)?,
        (_, [is_first, _]) => {
            let other = paths[usize::from(is_first)];
            crate::format::open(other, esker_store::Access::Read)?;
            fail!(Misuse, "{}: a folder can only be compared with another folder", shown(other))
        }
    };
    unless_unread(crate::check_output())?;
    if let Some(name) = rules.choice.unmatched() {
        fail!(NotFound, "there is no variable {name:?} to compare");
    }
    Ok(if differs { DIFFERENT } else { 0 })
}

/// Returns the exit status, which is as `diff` has it.
pub fn run(args: Args) -> u8 {
    compare(args).unwrap_or_else(|error| {
        crate::complain(&error.to_string());
        TROUBLE
    })
}

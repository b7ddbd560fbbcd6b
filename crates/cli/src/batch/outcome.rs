//! What became of each file, as a line of text or JSON, and the summary of them all.

use std::io::Write;
use std::path::Path;
use std::time::Duration;

use esker_copy::{Report, Verified};
use esker_error::Result;
use serde_json::{Map, Value, json};

use super::BatchFlags;
use super::task::Way;
use crate::text::{bytes, counted, printable, unless_unread};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Action {
    Copied,
    Repacked,
    /// The result was no smaller.
    Kept,
    /// An earlier run did it.
    Skipped,
    /// It is not a file that the command works on.
    Other,
    Link,
}

/// For each action in order: its name in JSON, in the summary, and in a dry run.
const WORDS: [[&str; 3]; 6] = [
    ["copied", "copied", "copy"],
    ["repacked", "repacked", "repack"],
    ["kept", "kept as no smaller", "keep"],
    ["skipped", "done before", "skip"],
    ["other", "of other kinds, unchanged", "leave unchanged"],
    ["link", "kept as links", "keep the link"],
];

impl Action {
    pub fn of(way: Way, report: &Report) -> Self {
        match way {
            Way::AsItIs => Self::Other,
            _ if report.is_original => Self::Kept,
            _ if report.is_repacked => Self::Repacked,
            _ => Self::Copied,
        }
    }
}

pub struct Outcome<'a> {
    pub input: &'a Path,
    pub output: &'a Path,
    pub input_size: Option<u64>,
    pub time: Duration,
    pub result: Result<(Action, Report)>,
}

fn findings(action: Action, verified: &Verified) -> Value {
    if action == Action::Skipped {
        return json!({"result": "verified before"});
    }
    let errors = verified.rounded.iter().map(|(name, errors)| {
        (name.clone(), json!({"largest_error": errors.absolute, "largest_relative_error": errors.relative}))
    });
    let result = if verified.rounded.is_empty() { "same" } else { "within precision" };
    json!({"result": result, "variables": verified.variables, "quantised": Map::from_iter(errors)})
}

impl Outcome<'_> {
    /// Prints the file's line, if the flags ask for one.
    pub fn print(&self, flags: &BatchFlags) -> Result<()> {
        let shown = esker_store::shown;
        let line = match (&self.result, flags.json) {
            (result, true) => {
                let report = result.as_ref().ok().map(|it| &it.1);
                // The record does not say what an earlier run rounded.
                let is_skipped = matches!(result, Ok((Action::Skipped, _)));
                let rounded = (!is_skipped).then(|| report.map_or(&[][..], |it| &it.rounded));
                json!({
                    "input": shown(self.input),
                    "output": shown(self.output),
                    "status": result.as_ref().map_or("failed", |it| WORDS[it.0 as usize][0]),
                    "dry_run": flags.dry_run,
                    "input_size": self.input_size,
                    "output_size": report.filter(|_| !flags.dry_run).map(|it| it.size),
                    "seconds": self.time.as_micros() as f64 / 1e6,
                    "quantised": rounded,
                    "verify": result.as_ref().ok().and_then(|(action, it)| Some(findings(*action, it.verified.as_ref()?))),
                    "warnings": report.map_or(&[][..], |it| &it.warnings),
                    "error": result.as_ref().err().map(ToString::to_string),
                })
                .to_string()
            }
            (Ok((action, report)), false) if flags.dry_run => {
                let (input, output) = (shown(self.input), shown(self.output));
                let place = if input == output { input } else { format!("{input} -> {output}") };
                let and = if report.rounded.is_empty() { "" } else { ", and quantise " };
                printable(&format!(
                    "would {}: {place}{and}{}",
                    WORDS[*action as usize][2],
                    report.rounded.join(", ")
                ))
            }
            _ => return Ok(()),
        };
        unless_unread(writeln!(std::io::stdout().lock(), "{line}").map_err(Into::into))
    }
}

#[derive(Default)]
pub struct Summary {
    counts: [u64; WORDS.len()],
    pub failed: u64,
    quantised: u64,
    verified: u64,
    /// Of the files that this run copied, repacked or kept: before and after.
    sizes: [u64; 2],
}

impl Summary {
    pub fn add(&mut self, outcome: &Outcome<'_>) {
        let Ok((action, report)) = &outcome.result else { return self.failed += 1 };
        self.counts[*action as usize] += 1;
        self.quantised += u64::from(!report.rounded.is_empty());
        self.verified += u64::from(report.verified.is_some());
        if matches!(action, Action::Copied | Action::Repacked | Action::Kept) {
            self.sizes = [self.sizes[0] + outcome.input_size.unwrap_or(0), self.sizes[1] + report.size];
        }
    }

    pub fn files(&self) -> u64 {
        self.counts.iter().sum::<u64>() + self.failed
    }

    pub fn text(&self, time: Duration, is_dry: bool) -> String {
        let counts = WORDS.iter().map(|words| words[1]).zip(self.counts).chain([("failed", self.failed)]);
        let counts =
            Vec::from_iter(counts.filter(|it| it.1 > 0).map(|(what, count)| format!("{count} {what}")));
        let mut text =
            counted(self.files(), "file") + if counts.is_empty() { "" } else { ": " } + &counts.join("; ");
        if self.quantised > 0 {
            text += &format!(". {} quantised", self.quantised);
        }
        if is_dry {
            return format!("a dry run, which wrote nothing, of {text}");
        }
        if let [before @ (1..), after @ (1..)] = self.sizes {
            text += &format!(
                ". {} became {} ({:.2}:1)",
                bytes(before),
                bytes(after),
                before as f64 / after as f64
            );
        }
        if self.verified > 0 {
            text += &format!(". {} verified", self.verified);
        }
        format!("{text}. It took {:.1} s", time.as_secs_f64())
    }
}

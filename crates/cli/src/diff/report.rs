//! What was found of each object, as text or as JSON.

use std::io::Write;

use esker_error::{Error, Result};
use serde_json::{Value, json};

use super::gauge::Errors;
use crate::text::{counted, printable, unless_unread};

#[derive(Clone, Copy, PartialEq)]
pub enum Style {
    /// Only the verdict is wanted.
    Quiet,
    Text,
    Json,
}

/// Of the values that both arrays have.
pub struct Tally {
    pub compared: u64,
    pub differing: u64,
    /// `None` if they hold no numbers.
    pub errors: Option<Errors>,
}

#[derive(Default)]
pub struct Finding {
    /// A line that starts with two spaces belongs to the one before it.
    pub differences: Vec<String>,
    /// What a tolerance lets pass.
    pub remarks: Vec<String>,
    pub values: Option<Tally>,
    pub failure: Option<Error>,
}

#[derive(Clone, Copy, Default)]
pub struct Verdict {
    pub differs: bool,
    /// How many objects could not be compared.
    pub failures: u64,
}

pub struct Report<'a> {
    pub style: Style,
    out: &'a mut dyn Write,
    /// What comes before each path.
    prefix: String,
    objects: Vec<Value>,
    pub verdict: Verdict,
}

/// To six digits.
fn rounded(number: f64) -> String {
    let number: f64 = format!("{number:.5e}").parse().unwrap_or(number);
    format!("{number:?}").trim_end_matches(".0").into()
}

impl Tally {
    fn lines(&self) -> Vec<String> {
        let Some(errors) = &self.errors else { return Vec::new() };
        let sizes = (errors.largest > 0.).then(|| {
            let (largest, mean) = (rounded(errors.largest), rounded(errors.root_mean_square()));
            let verdict = if self.differing == 0 { ", within tolerance" } else { "" };
            format!("largest error {largest}, root-mean-square error {mean}{verdict}")
        });
        let unmatched =
            format!("{} missing or infinite on one side only", counted(errors.unmatched, "value"));
        sizes.into_iter().chain((errors.unmatched > 0).then_some(unmatched)).collect()
    }
}

impl Finding {
    fn json(self, path: &str) -> Value {
        let mut object = json!({"path": path, "differences": self.differences});
        if let Some(Tally { compared, differing, errors }) = self.values {
            (object["compared"], object["differing"]) = (compared.into(), differing.into());
            if let Some(errors) = errors {
                object["max_error"] = crate::bp5::float(errors.largest);
                object["rms_error"] = crate::bp5::float(errors.root_mean_square());
                object["unmatched"] = errors.unmatched.into();
            }
        }
        self.failure.into_iter().for_each(|error| object["error"] = error.to_string().into());
        object
    }
}

impl<'a> Report<'a> {
    pub fn new(style: Style, out: &'a mut dyn Write, prefix: String) -> Self {
        Self { style, out, prefix, objects: Vec::new(), verdict: Verdict::default() }
    }

    /// Once nobody reads, only the verdict is wanted.
    fn write(&mut self, line: &str) -> Result<()> {
        unless_unread(
            writeln!(self.out, "{line}").map_err(Into::into).inspect_err(|_| self.style = Style::Quiet),
        )
    }

    pub fn add(&mut self, path: &str, finding: Finding) -> Result<()> {
        self.verdict.differs |= !finding.differences.is_empty();
        self.verdict.failures += u64::from(finding.failure.is_some());
        let has_news =
            !finding.differences.is_empty() || finding.values.is_some() || finding.failure.is_some();
        match self.style {
            Style::Json if has_news => self.objects.push(finding.json(path)),
            Style::Text => {
                let Finding { differences, remarks, values, failure } = finding;
                let lines =
                    differences.into_iter().chain(remarks).chain(values.iter().flat_map(Tally::lines));
                for line in lines.chain(failure.map(|error| format!("not compared: {error}"))) {
                    let line =
                        if line.starts_with("  ") { line } else { format!("{}{path}: {line}", self.prefix) };
                    self.write(&printable(&line))?;
                }
            }
            _ => {}
        }
        Ok(())
    }

    /// `names` are those of the two files or versions. One that does not exist has none.
    pub fn finish(&mut self, names: [Option<&str>; 2], error: Option<&Error>) -> Result<()> {
        if self.style == Style::Json {
            let result = match self.verdict {
                Verdict { failures, .. } if failures > 0 || error.is_some() => "failed",
                Verdict { differs: true, .. } => "different",
                _ => "same",
            };
            let mut line = json!({"file": names[0], "other": names[1], "result": result});
            line["objects"] = std::mem::take(&mut self.objects).into();
            error.into_iter().for_each(|error| line["error"] = error.to_string().into());
            self.write(&line.to_string())?;
        }
        unless_unread(self.out.flush().map_err(Into::into))
    }
}

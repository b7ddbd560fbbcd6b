//! The walk over two trees of objects, and what it prints.

use std::collections::{BTreeMap, HashSet};
use std::fmt::Display;
use std::io::Write;

use bstr::{BString, ByteSlice};
use esker_array::Dims;
use esker_error::Result;

use super::element::{Meanings, shown, type_name};
use super::object::{Array, Attribute, Form, Object, Opener};
use super::values;
use crate::text::{counted, printable, sides};

pub struct Report<'a, W> {
    /// `None` if only the verdict is wanted.
    out: Option<&'a mut W>,
    /// Of the two files or versions.
    names: [String; 2],
    most_regions: usize,
    pub differs: bool,
    /// How many objects could not be compared.
    pub failures: u64,
}

/// What two maps have under one key.
enum Pair<T> {
    Both(T, T),
    /// On this side.
    Only(usize),
}

fn paired<K: Ord, T>(a: BTreeMap<K, T>, mut b: BTreeMap<K, T>) -> BTreeMap<K, Pair<T>> {
    let pair = |(key, a)| {
        let pair = b.remove(&key).map_or(Pair::Only(0), |b| Pair::Both(a, b));
        (key, pair)
    };
    let mut pairs: BTreeMap<_, _> = a.into_iter().map(pair).collect();
    pairs.extend(b.into_keys().map(|key| (key, Pair::Only(1))));
    pairs
}

fn shape_name(form: &Form) -> String {
    match form.shape.as_deref() {
        None => "null".into(),
        Some([]) => "scalar".into(),
        Some(shape) => sides(shape),
    }
}

/// How two attributes differ, if they do.
fn change_of(a: Attribute, b: Attribute) -> Result<Option<String>> {
    let changed = |what, [a, b]: [String; 2]| (a != b).then(|| format!("{what}{a} -> {b}"));
    let values = shown(&a).zip(shown(&b)).and_then(|both| changed("", both.into()));
    if let Some(types) = changed("type ", [&a, &b].map(|side| type_name(&side.form.datatype))) {
        return Ok(Some(types));
    }
    if let Some(shapes) = changed("shape ", [&a.form, &b.form].map(shape_name)) {
        return Ok(values.or(Some(shapes)));
    }
    let (ours, mut count) = (Meanings::new(&a.form, a.values)?, 0);
    ours.compare(&Meanings::new(&b.form, b.values)?, |_| count += 1)?;
    Ok((count > 0).then(|| values.unwrap_or_else(|| differ(count, ours.count() as u64))))
}

fn differ(count: u64, of: u64) -> String {
    format!("{count} of {} differ{}", counted(of, "value"), if count == 1 { "s" } else { "" })
}

impl<'a, W: Write> Report<'a, W> {
    pub fn new(out: Option<&'a mut W>, names: [String; 2], most_regions: usize) -> Self {
        Self { out, names, most_regions, differs: false, failures: 0 }
    }

    fn write(&mut self, lines: &[String]) -> Result<()> {
        let Some(out) = &mut self.out else { return Ok(()) };
        Ok(lines.iter().try_for_each(|line| writeln!(out, "{}", printable(line)))?)
    }

    fn only(&self, side: usize) -> String {
        format!("only in {}", self.names[side])
    }

    /// Adds a line for each way in which two objects differ, apart from their members.
    fn objects(&self, a: Object, b: Object, say: &mut Vec<String>) -> Result<()> {
        for (name, pair) in paired(a.properties, b.properties) {
            match pair {
                Pair::Only(side) => say.push(format!("{name}: {}", self.only(side))),
                Pair::Both(a, b) => say.extend((a != b).then(|| format!("{name}: {a} -> {b}"))),
            }
        }
        for (name, pair) in paired(a.attributes, b.attributes) {
            let change = match pair {
                Pair::Only(side) => Some(self.only(side)),
                Pair::Both(a, b) => change_of(a, b)?,
            };
            say.extend(change.map(|change| format!("attribute {name}: {change}")));
        }
        if let Some((a, b)) = a.value.zip(b.value) {
            say.extend(change_of(a, b)?);
        }
        a.array.zip(b.array).map_or(Ok(()), |(a, b)| self.arrays(&a, &b, say))
    }

    fn arrays(&self, a: &Array, b: &Array, say: &mut Vec<String>) -> Result<()> {
        let mut same = |what, [a, b]: [String; 2]| {
            say.extend((a != b).then(|| format!("{what}: {a} -> {b}")));
            a == b
        };
        let comparable = same("type", [a, b].map(|side| type_name(&side.form.datatype)));
        same("shape", [&a.form, &b.form].map(shape_name));
        let shapes = a.form.shape.as_ref().zip(b.form.shape.as_ref());
        let Some((ours, theirs)) = shapes.filter(|(a, b)| comparable && a.len() == b.len()) else {
            return Ok(());
        };
        let shape: Dims = ours.iter().zip(theirs).map(|(a, b)| *a.min(b)).collect();
        let total = shape.iter().fold(1, |count: u64, &len| count.saturating_mul(len));
        let mut found = values::compare(a, b, shape, self.out.is_none())?;
        let (count, Some(around)) = (found.count, found.around.clone()) else { return Ok(()) };
        let mut text = differ(count, total);
        match found.boxes() {
            _ if around.start.is_empty() => {}
            Some([only]) if self.most_regions > 0 => text += &format!(" at {only}"),
            boxes => {
                text += &format!(" within {around}");
                let (all, most) = (boxes.unwrap_or_default(), self.most_regions);
                say.push(std::mem::take(&mut text));
                say.extend(all.iter().take(most).map(|region| format!("  {region}")));
                if most > 0 && all.len() > most {
                    say.push(format!("  and {}", counted((all.len() - most) as u64, "more region")));
                }
            }
        }
        say.extend(Some(text).filter(|text| !text.is_empty()));
        Ok(())
    }

    fn say(&mut self, path: impl Display, lines: &[String]) -> Result<()> {
        self.differs |= !lines.is_empty();
        let line =
            |line: &String| if line.starts_with("  ") { line.clone() } else { format!("{path}: {line}") };
        self.write(&Vec::from_iter(lines.iter().map(line)))
    }
}

pub fn compare([a, b]: [Object; 2], report: &mut Report<'_, impl Write>) -> Result<()> {
    let roots = Pair::<Opener>::Both(Box::new(|| Ok(a)), Box::new(|| Ok(b)));
    // Each waits with its name, and with how much of `path` is its group's.
    let mut pending = vec![(0, BString::default(), roots)];
    let (mut path, mut seen) = (BString::default(), HashSet::new());
    while let Some((above, name, pair)) = pending.pop().filter(|_| report.out.is_some() || !report.differs) {
        path.truncate(above);
        path.push(b'/');
        // The name of a BP5 variable may start with a slash.
        path.extend(name.trim_start_with(|c| c == '/'));
        let mut lines = Vec::new();
        let compared = match pair {
            Pair::Only(side) => {
                lines.push(report.only(side));
                Ok(())
            }
            Pair::Both(a, b) => a().and_then(|a| Ok((a, b()?))).and_then(|(mut a, mut b)| {
                if a.kind != b.kind {
                    lines.push(format!("{} -> {}", a.kind, b.kind));
                    return Ok(());
                }
                // Objects with several names are compared under the first, and so cycles end.
                if a.address.zip(b.address).is_some_and(|addresses| !seen.insert(addresses)) {
                    return Ok(());
                }
                let members = paired(std::mem::take(&mut a.members), std::mem::take(&mut b.members));
                let above = path.trim_end_with(|c| c == '/').len();
                pending.extend(members.into_iter().rev().map(|((_, name), pair)| (above, name, pair)));
                report.objects(a, b, &mut lines)
            }),
        };
        report.say(&path, &lines)?;
        if let Err(error) = compared {
            report.failures += 1;
            report.write(&[format!("{path}: not compared: {error}")])?;
        }
    }
    Ok(())
}

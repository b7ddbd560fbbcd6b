//! The walk over two trees of objects.

use std::collections::{BTreeMap, HashSet};

use bstr::{BString, ByteSlice};
use esker_array::Dims;
use esker_error::Result;

use super::choice::Choice;
use super::element::{Meanings, outline, shown, type_name};
use super::gauge::{Convention, Gauge, Tolerance, numbers_in};
use super::object::{Array, Attribute, Form, Object, Opener};
use super::report::{Finding, Report, Style, Tally};
use super::values;
use crate::text::{counted, sides};

pub struct Rules {
    pub choice: Choice,
    pub tolerance: Option<Tolerance>,
    pub most_regions: usize,
    pub style: Style,
}

struct Walk<'a> {
    rules: &'a Rules,
    /// Of the two files or versions.
    names: &'a [String; 2],
}

/// What each of two maps has under each key.
pub fn paired<K: Ord, T>(maps: [BTreeMap<K, T>; 2]) -> BTreeMap<K, [Option<T>; 2]> {
    let mut pairs = BTreeMap::<K, [Option<T>; 2]>::new();
    for (side, map) in maps.into_iter().enumerate() {
        map.into_iter().for_each(|(key, value)| pairs.entry(key).or_default()[side] = Some(value));
    }
    pairs
}

fn shape_name(form: &Form) -> String {
    match form.shape.as_deref() {
        None => "null".into(),
        Some([]) => "scalar".into(),
        Some(shape) => sides(shape),
    }
}

fn changed(what: &str, [a, b]: [String; 2]) -> Option<String> {
    (a != b).then(|| format!("{what}{a} -> {b}"))
}

/// Under a tolerance, numbers of any two types can be compared.
fn are_comparable(forms: [&Form; 2], gauge: &Gauge) -> bool {
    let [a, b] =
        forms.map(|form| if gauge.tolerance.is_some() { outline } else { type_name }(&form.datatype));
    a == b
}

fn tally(form: &Form, compared: u64, differing: u64, gauge: Gauge) -> Tally {
    Tally { compared, differing, errors: (numbers_in(&form.datatype) > 0).then_some(gauge.errors) }
}

/// How two attributes, or two values that are as small, differ if they do.
fn change_of(a: Attribute, b: Attribute, mut gauge: Gauge) -> Result<(Option<String>, Option<Tally>)> {
    let values = shown(&a).zip(shown(&b)).and_then(|both| changed("", both.into()));
    if !are_comparable([&a.form, &b.form], &gauge) {
        return Ok((changed("type ", [&a, &b].map(|side| type_name(&side.form.datatype))), None));
    }
    if let Some(shapes) = changed("shape ", [&a.form, &b.form].map(shape_name)) {
        return Ok((values.or(Some(shapes)), None));
    }
    let (ours, mut count) = (Meanings::new(&a.form, a.values)?, 0);
    gauge.compare(&ours, &Meanings::new(&b.form, b.values)?, |_| count += 1)?;
    let change = (count > 0).then(|| values.unwrap_or_else(|| differ(count, ours.count() as u64)));
    Ok((change, Some(tally(&a.form, ours.count() as u64, count, gauge))))
}

fn differ(count: u64, of: u64) -> String {
    format!("{count} of {} differ{}", counted(of, "value"), if count == 1 { "s" } else { "" })
}

impl Walk<'_> {
    fn only<T>(&self, pair: &[Option<T>; 2]) -> String {
        format!("only in {}", self.names[usize::from(pair[0].is_none())])
    }

    /// The tolerance is for data. But a `_FillValue` changes its type with its variable, and that may round it.
    fn attribute_gauge(&self, attributes: [&Attribute; 2]) -> Gauge {
        let [a, b] = attributes.map(|it| type_name(&it.form.datatype));
        let relative = if a == "float32" || b == "float32" { f32::EPSILON.into() } else { 0. };
        let tolerance = self.rules.tolerance.filter(|_| a != b).map(|_| Tolerance { absolute: 0., relative });
        Gauge::new(tolerance, Default::default())
    }

    /// Notes each way in which two objects differ, apart from their members.
    fn objects(&self, a: Object, b: Object, finding: &mut Finding) -> Result<()> {
        let convention = |it: &Object| match &it.array {
            Some(array) => Convention::of(&it.attributes, &array.form.datatype, &it.default_fill),
            None => Ok(Convention::default()),
        };
        let gauge = Gauge::new(self.rules.tolerance, [convention(&a)?, convention(&b)?]);
        for (name, pair) in paired([a.properties, b.properties]) {
            finding.differences.extend(match pair {
                [Some(a), Some(b)] => changed(&format!("{name}: "), [a, b]),
                pair => Some(format!("{name}: {}", self.only(&pair))),
            });
        }
        for (name, pair) in paired([a.attributes, b.attributes]) {
            let change = match pair {
                _ if self.rules.choice.ignores(&name) => None,
                [Some(a), Some(b)] => {
                    let gauge = self.attribute_gauge([&a, &b]);
                    change_of(a, b, gauge)?.0
                }
                pair => Some(self.only(&pair)),
            };
            finding.differences.extend(change.map(|change| format!("attribute {name}: {change}")));
        }
        if let Some((a, b)) = a.value.zip(b.value) {
            let change;
            (change, finding.values) = change_of(a, b, gauge)?;
            finding.differences.extend(change);
            return Ok(());
        }
        a.array.zip(b.array).map_or(Ok(()), |(a, b)| self.arrays(&a, &b, gauge, finding))
    }

    fn arrays(&self, a: &Array, b: &Array, mut gauge: Gauge, finding: &mut Finding) -> Result<()> {
        let (forms, say) = ([&a.form, &b.form], &mut finding.differences);
        let (types, comparable) =
            (changed("type: ", forms.map(|it| type_name(&it.datatype))), are_comparable(forms, &gauge));
        match comparable {
            true => finding.remarks.extend(types.map(|types| format!("{types}, compared as numbers"))),
            false => say.extend(types),
        }
        say.extend(changed("shape: ", forms.map(shape_name)));
        let shapes = a.form.shape.as_ref().zip(b.form.shape.as_ref());
        let Some((ours, theirs)) = shapes.filter(|(a, b)| comparable && a.len() == b.len()) else {
            return Ok(());
        };
        let shape: Dims = ours.iter().zip(theirs).map(|(a, b)| *a.min(b)).collect();
        let total = shape.iter().fold(1, |count: u64, &len| count.saturating_mul(len));
        let mut found = values::compare(a, b, shape, &mut gauge, self.rules.style == Style::Quiet)?;
        finding.values = Some(tally(&a.form, total, found.count, gauge));
        let (count, Some(around)) = (found.count, found.around.clone()) else { return Ok(()) };
        let (text, most) = (differ(count, total), self.rules.most_regions);
        match found.boxes() {
            _ if around.start.is_empty() => say.push(text),
            Some([only]) if most > 0 => say.push(format!("{text} at {only}")),
            boxes => {
                let all = boxes.unwrap_or_default();
                say.push(format!("{text} within {around}"));
                say.extend(all.iter().take(most).map(|region| format!("  {region}")));
                if most > 0 && all.len() > most {
                    say.push(format!("  and {}", counted((all.len() - most) as u64, "more region")));
                }
            }
        }
        Ok(())
    }
}

pub fn compare(
    roots: [Object; 2],
    names: &[String; 2],
    rules: &Rules,
    report: &mut Report<'_>,
) -> Result<()> {
    let (walk, choice, has_steps) = (Walk { rules, names }, &rules.choice, roots[0].has_steps);
    // Each waits with its name, and with how much of `path` is its group's.
    let mut pending = vec![(0, BString::default(), roots.map(|root| Some(Box::new(|| Ok(root)) as Opener)))];
    let (mut path, mut seen) = (BString::default(), HashSet::new());
    while let Some((above, name, pair)) = pending.pop() {
        if report.style == Style::Quiet && report.verdict.differs {
            choice.give_up();
            break;
        }
        path.truncate(above);
        path.push(b'/');
        // The name of a BP5 variable may start with a slash.
        path.extend(name.trim_start_with(|c| c == '/'));
        // A name means the variable in every step.
        let own = if has_steps { path[1..].split_once_str("/").unwrap_or_default().1 } else { &path[..] };
        let is_chosen = choice.takes(own);
        let is_on_the_way = !is_chosen && choice.leads_through(own);
        let mut finding = Finding::default();
        let visit = || -> Result<()> {
            if is_chosen && pair.iter().any(Option::is_none) {
                finding.differences.push(walk.only(&pair));
                return Ok(());
            }
            let [a, b] = pair.map(|open| open.map(|open| open()).transpose());
            let mut objects = [a?, b?];
            if let ([Some(a), Some(b)], true) = (&objects, is_chosen)
                && a.kind != b.kind
            {
                finding.differences.push(format!("{} -> {}", a.kind, b.kind));
                return Ok(());
            }
            // Objects with several names are compared under the first, and so cycles end.
            let addresses = objects.each_ref().map(|object| object.as_ref().and_then(|it| it.address));
            let has_all = objects.iter().flatten().all(|it| it.address.is_some());
            let is_known = if is_chosen { has_all } else { addresses != [None; 2] && !is_on_the_way };
            if is_known && !seen.insert((is_chosen, addresses)) {
                return Ok(());
            }
            let members = objects.each_mut().map(|it| it.as_mut().map(|it| std::mem::take(&mut it.members)));
            let above = path.trim_end_with(|c| c == '/').len();
            let members = paired(members.map(Option::unwrap_or_default));
            pending.extend(members.into_iter().rev().map(|((_, name), pair)| (above, name, pair)));
            match objects {
                [Some(a), Some(b)] if is_chosen => walk.objects(a, b, &mut finding),
                _ => Ok(()),
            }
        };
        if is_chosen || is_on_the_way || choice.searches() {
            finding.failure = visit().err();
            report.add(&path.to_string(), finding)?;
        }
    }
    Ok(())
}

//! Listing a BP5 dataset: its variables over all steps or in one, and its attributes.

use std::collections::BTreeMap;
use std::io::Write;
use std::sync::Arc;

use bstr::BString;
use esker_bp5::{Attributes, Block, Kind, Reader, State, Variable};
use esker_error::{Error, Result};
use serde_json::{Value as Json, json};

use crate::bp5::{elements, shown, to_json};
use crate::text::{counted, printable, sides, write_table};

/// A variable as the last step that has it shows it.
struct Seen {
    variable: Result<Variable>,
    steps: u64,
    last_step: u64,
}

pub struct Listing {
    file: String,
    reader: Reader,
    variables: BTreeMap<BString, Seen>,
    attributes: Arc<Attributes>,
    /// What cut the listing short.
    damage: Option<Error>,
}

impl Listing {
    pub fn new(file: String, reader: Reader, step: Option<u64>) -> Result<Self> {
        let steps =
            step.map_or(0..reader.step_count(), |step| step.min(u64::MAX - 1)..step.saturating_add(1));
        let (mut variables, mut last) = (BTreeMap::<_, Seen>::new(), None);
        let listed = reader.for_each_step(steps, |step| {
            let readable = step.variables.into_iter().map(|(name, variable)| (name, Ok(variable)));
            for (name, variable) in
                readable.chain(step.unsupported.into_iter().map(|(name, why)| (name, Err(why))))
            {
                let steps = variables.get(&name).map_or(0, |seen| seen.steps) + 1;
                variables.insert(name, Seen { variable, steps, last_step: step.number });
            }
            last = Some(step.number);
            Ok(())
        });
        let damage = match listed {
            Err(error) if last.is_none() => return Err(error),
            listed => listed.err().or(reader.damage().filter(|_| step.is_none()).cloned()),
        };
        let attributes = last.map(|step| reader.attributes(step)).transpose()?.unwrap_or_default();
        Ok(Self { file, reader, variables, attributes, damage })
    }

    pub fn finish(self) -> Result<()> {
        self.damage.map_or(Ok(()), Err)
    }

    fn state(&self) -> (&'static str, &'static str) {
        match self.reader.state() {
            State::Closed => ("closed", ""),
            State::Writing => ("open", ", not closed by its writer"),
            State::Abandoned => ("abandoned", ", left open by a writer that died"),
        }
    }

    pub fn write_text(&self, out: &mut impl Write) -> Result<()> {
        let steps = counted(self.reader.step_count(), "step");
        writeln!(out, "{}  BP5, {steps}{}", printable(&self.file), self.state().1)?;
        let variables = self.variables.iter().map(|(name, seen)| {
            let variable = match &seen.variable {
                Ok(variable) => variable,
                Err(why) => return vec![name.to_string(), format!("unreadable: {}", why.cause())],
            };
            let shape = match variable.kind {
                Kind::GlobalValue => "scalar".into(),
                Kind::LocalArray => "local".into(),
                _ => sides(&variable.shape),
            };
            let detail = match variable.blocks.first().and_then(Block::value) {
                Some(value) if variable.kind == Kind::GlobalValue => format!("= {}", shown(value)),
                _ => counted(variable.blocks.len() as u64, "block"),
            };
            vec![
                name.to_string(),
                shape,
                variable.element.adios_name().into(),
                counted(seen.steps, "step"),
                detail,
            ]
        });
        let attributes = self.attributes.iter().map(|(name, value)| {
            vec![name.to_string(), value.element().adios_name().into(), format!("= {}", shown(value))]
        });
        for (title, mut rows) in
            [("variables", Vec::from_iter(variables)), ("attributes", attributes.collect())]
        {
            if !rows.is_empty() {
                rows.iter_mut().for_each(|row| row[0].insert_str(0, "  "));
                writeln!(out, "{title}")?;
                write_table(rows, out)?;
            }
        }
        Ok(())
    }

    pub fn write_json(&self, values: bool, out: &mut impl Write) -> Result<()> {
        let (file, steps, state) = (json!(self.file), self.reader.step_count(), self.state().0);
        write!(out, r#"{{"file":{file},"format":"BP5","steps":{steps},"state":"{state}","objects":["#)?;
        let variables = self.variables.iter().map(|(name, seen)| match &seen.variable {
            Ok(variable) => self.variable(variable, seen, values),
            Err(why) => Ok(json!({"path": name.to_string(), "kind": "unreadable", "error": why.cause()})),
        });
        let attributes = self.attributes.iter().map(|(name, value)| {
            let (path, element) = (name.to_string(), value.element().adios_name());
            Ok(json!({"path": path, "kind": "attribute", "type": element, "value": to_json(value)}))
        });
        for (n, object) in variables.chain(attributes).enumerate() {
            write!(out, "{}\n{}", if n > 0 { "," } else { "" }, object?)?;
        }
        Ok(writeln!(out, "\n]}}")?)
    }

    fn variable(&self, variable: &Variable, seen: &Seen, values: bool) -> Result<Json> {
        let block = |(number, block): (usize, &Block)| {
            let mut object =
                json!({"writer": block.writer, "start": block.start[..], "count": block.count[..]});
            if let Some((min, max)) = &block.min_max {
                (object["min"], object["max"]) = (to_json(min), to_json(max));
            }
            if let Some(value) = block.value() {
                object["value"] = to_json(value);
            } else if values {
                object["values"] =
                    elements(variable.element, &self.reader.whole_block(variable, number)?).collect();
            }
            Ok(object)
        };
        Ok(json!({
            "path": variable.name.to_string(),
            "kind": "variable",
            "type": variable.element.adios_name(),
            "layout": variable.kind.name(),
            "shape": (variable.kind != Kind::LocalArray).then_some(&variable.shape[..]),
            "steps": seen.steps,
            "last_step": seen.last_step,
            "blocks": variable.blocks.iter().enumerate().map(block).collect::<Result<Vec<_>>>()?,
        }))
    }
}

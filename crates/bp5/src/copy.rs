//! Copying a dataset as a single writer would have written it.

use std::path::Path;

use esker_array::parallel::check_interrupt;
use esker_error::{Result, ensure};

use crate::folder::Location;
use crate::{Draft, Kind, Operator, Options, Put, Reader, Statistics, Type, Variable, Writer};

/// Copies every step, block by block, with `operator` in place of any that the input has.
///
/// The copy takes the place of `output` only once it is whole. Returns warnings.
pub fn copy(input: &Path, output: &Path, operator: Option<&Operator>) -> Result<Vec<String>> {
    let reader = Reader::open(input)?;
    reader.damage().cloned().map_or(Ok(()), Err)?;
    let keeps_statistics = !is_own_series(&reader)?;
    let name = esker_store::shown(output);
    ensure!(!output.is_file(), Exists, "{name}: a BP5 dataset is a folder, and a file is in its way");
    let mut draft = Draft::new(output)?;
    let mut folder = Location::make(&draft.path)?;
    folder.name = name;
    let mut writer = Writer::replacing(folder, Options::default())?;
    draft.own();
    reader.for_each_step(0..reader.step_count(), |step| {
        let number = step.number;
        reader.changes(number..number + 1, |_, name, value| writer.set_attribute(name, &value))?;
        for name in step.unsupported.keys().chain(step.variables.keys()) {
            let variable = step.variable(name)?;
            let has_them = variable.statistics == Statistics::On || variable.kind.is_value();
            writer.options.statistics =
                if has_them && keeps_statistics { Statistics::On } else { Statistics::Unannounced };
            copy_variable(&reader, variable, &mut writer, operator)?;
        }
        check_interrupt()?;
        writer.end_step()
    })?;
    writer.close()?;
    reader.check_uncut()?;
    draft.place(false)
}

/// Esker 0.1.0 announced a series' statistics unasked, and openPMD-api cannot append to that with its defaults.
fn is_own_series(reader: &Reader) -> Result<bool> {
    let is_own = reader.steps.header.has_own_label() && reader.step_count() > 0;
    Ok(is_own && reader.attribute(0, "/openPMD")?.is_some())
}

fn copy_variable(
    reader: &Reader,
    variable: &Variable,
    writer: &mut Writer,
    operator: Option<&Operator>,
) -> Result<()> {
    let Variable { ref name, element, kind, ref shape, ref blocks, .. } = *variable;
    if let (Kind::GlobalValue, Some(value)) = (kind, blocks.first().and_then(|block| block.value())) {
        return writer.put_value(name, value);
    }
    ensure!(
        element != Type::String,
        Unsupported,
        "{name} is a string for each writer, which one writer cannot hold"
    );
    let shape = (kind != Kind::LocalArray).then_some(&shape[..]);
    for (number, block) in blocks.iter().enumerate() {
        let data = reader.whole_block(variable, number)?;
        writer.put(
            name,
            &Put { element, shape, start: &block.start, count: &block.count, operator },
            &data,
        )?;
    }
    Ok(())
}

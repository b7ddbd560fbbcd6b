//! What is done to each file of a folder, by its content.

use std::path::Path;

use esker_copy::{Observer, Options, Report};
use esker_error::{Error, ErrorKind, Result};

use crate::folders::Content;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Way {
    Copy,
    Repack,
    /// Byte for byte.
    AsItIs,
}

#[derive(Clone, Debug)]
pub struct Task {
    /// The command.
    pub way: Way,
    pub options: Options,
}

impl Task {
    pub fn way_for(&self, content: Option<Content>) -> Way {
        match (content, self.way) {
            (Some(Content::Hdf5), way) | (Some(Content::Classic), way @ Way::Copy) => way,
            _ => Way::AsItIs,
        }
    }

    /// What the flags name and the file lacks.
    pub fn lacking(&self, way: Way, input: &Path) -> Option<Result<Vec<String>>> {
        match way {
            Way::Copy => Some(esker_copy::lacking_names(input, &self.options)),
            Way::Repack => Some(esker_copy::lacking_in_repack(input, &self.options)),
            Way::AsItIs => None,
        }
    }

    pub fn rehearse(&self, way: Way, inputs: &[&Path], output: &Path) -> Result<Report> {
        match way {
            Way::Copy => esker_copy::rehearse(inputs, output, &self.options),
            Way::Repack => esker_copy::rehearse_repack(inputs[0], output, &self.options),
            Way::AsItIs => Ok(Report::default()),
        }
    }

    pub fn run(&self, way: Way, input: &Path, output: &Path, observer: Observer<'_>) -> Result<Report> {
        let report = match way {
            Way::Copy => esker_copy::copy(input, output, &self.options, observer),
            Way::Repack => esker_copy::repack(input, output, &self.options, observer),
            Way::AsItIs => esker_copy::copy_as_it_is(input, output, &self.options),
        };
        report.map_err(|error| name_input(error, input, output))
    }

    /// All that decides an output's bytes.
    pub fn settings(&self) -> String {
        let options = Options { threads: 0, memory: 0, verify: false, force: false, ..self.options.clone() };
        format!("{:?}", Self { options, ..*self })
    }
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

//! `esker copy` from one BP5 dataset to another.

use std::path::Path;

use esker_bp5::Operator;
use esker_error::{Result, ensure, error};

use crate::format::is_named_bp5;
use crate::signals::until_signal;

/// `NAME,KEY=VALUE,...`, in ADIOS2's words.
pub fn parse_operator(text: &str) -> Result<Operator> {
    let mut parts = text.split(',').map(str::trim);
    let name = parts.next().unwrap_or_default();
    let parameters = parts.map(|part| match part.split_once('=') {
        Some((key, value)) => Ok((key.trim(), value.trim())),
        None => Err(error!(Misuse, "{part} is not KEY=VALUE")),
    });
    Operator::new(name, parameters.collect::<Result<Vec<_>>>()?)
}

/// `given` holds the long names of the flags that were typed.
pub fn run(input: &Path, output: &Path, operator: Option<&Operator>, given: &[String]) -> Result<()> {
    let other = given.iter().find(|flag| *flag != "operator");
    other.map_or(Ok(()), |flag| Err(error!(Misuse, "--{flag} does not apply to a BP5 dataset")))?;
    ensure!(is_named_bp5(output), Misuse, "the copy of a BP5 dataset needs a name that ends in .bp or .bp5");
    until_signal(|| esker_bp5::copy(input, output, operator)).map(|warnings| crate::warn(&warnings))
}

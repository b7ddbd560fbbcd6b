//! `esker copy` of an openPMD series to another format or encoding.

use esker_codec::Filter;
use esker_error::{ErrorKind, Result, ensure, error};
use esker_series::Options;
use indicatif::{ProgressBar, ProgressStyle};

use super::flags::Flags;
use crate::format::{is_bp5, is_named_bp5};
use crate::series::is_pattern;
use crate::signals::until_signal;

/// Other copies keep a file's format and layout, and need not know that it is a series.
pub fn is_asked_for(Flags { input, output, encoding, .. }: &Flags) -> bool {
    encoding.is_some()
        || is_pattern(&input[0])
        || is_pattern(output)
        || is_bp5(&input[0]) != is_named_bp5(output)
}

/// `given` holds the long names of the flags that were typed.
pub fn run(flags: &Flags, given: &[String]) -> Result<()> {
    let (format, allowed) = match is_named_bp5(&flags.output) {
        true => ("BP5", &["encoding", "operator"][..]),
        false => ("HDF5", &["encoding", "deflate", "shuffle"][..]),
    };
    let other = given.iter().find(|flag| !allowed.contains(&flag.as_str()));
    other.map_or(Ok(()), |flag| {
        Err(error!(Misuse, "--{flag} does not apply to an openPMD series in {format}"))
    })?;
    ensure!(!esker_store::is_url(&flags.output), Unsupported, "a series cannot be copied to a URL");

    let mut options = Options::default();
    let deflate = flags.deflate.filter(|&level| level > 0).map(Filter::deflate);
    options
        .compress(flags.operator, flags.shuffle.then(Filter::shuffle).into_iter().chain(deflate).collect());
    options.encoding = flags.encoding;
    let style = ProgressStyle::with_template("copying {wide_bar} {pos} of {len} iterations, {eta} left");
    // It draws only if standard error is a terminal.
    let bar = ProgressBar::no_length().with_style(style.expect("the template is valid"));
    let mut progress = |done, total| {
        bar.set_length(total);
        bar.set_position(done);
    };
    until_signal(|| {
        let copied = esker_series::copy(&flags.input[0], &flags.output, options, &mut progress);
        bar.finish_and_clear();
        copied.map_err(|error| match error.kind() {
            ErrorKind::WrongFormat => error.context("only an openPMD series can be converted"),
            _ => error,
        })
    })
    .map(|warnings| crate::warn(&warnings))
}

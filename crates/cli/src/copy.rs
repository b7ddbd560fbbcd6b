//! `esker copy`: the choice of a way to copy.

mod bp5;
mod flags;
mod series;

use std::path::{Path, PathBuf};

use esker_copy::{Workers, copy_all};
use esker_error::{Result, ensure, fail};
use esker_store::{Access, Locking};
pub use flags::Args;

use crate::batch::{Task, Way, name_input};

/// Reaches the workers of the scheduler at an address.
pub type Connect<'a> = &'a dyn Fn(&str) -> Result<Box<dyn Workers>>;

pub fn run(Args { flags, given }: Args, connect: Connect<'_>) -> Result<()> {
    let (input, output) = (&flags.input[0], &flags.output);
    if !flags.batch.recursive {
        let named = |error| name_input(error, input, output);
        if series::is_asked_for(&flags) {
            return series::run(&flags, &given).map_err(named);
        }
        if crate::format::is_bp5(input) {
            return bp5::run(input, output, flags.operator.as_ref(), &given).map_err(named);
        }
    }
    ensure!(flags.operator.is_none(), Misuse, "--operator is only for BP5 datasets");
    flags.input[1..].iter().try_for_each(|input| crate::format::check_is_file(input))?;
    // Else `esker copy --join *.nc`, with the output forgotten, would replace the last of them.
    if flags.join && !flags.force && exists(&flags.output) {
        let output = esker_store::shown(&flags.output);
        fail!(Exists, "{output}: the output exists; name a new one last, or give --force to replace it");
    }
    let task = Task { way: Way::Copy, options: flags.options() };
    let inputs: Vec<&Path> = flags.input.iter().map(PathBuf::as_path).collect();
    let workers = flags.scheduler.as_deref().map(connect).transpose()?;
    flags.batch.run(&task, &inputs, output, |observer| {
        copy_all(&inputs, output, &task.options, workers.as_deref(), observer)
    })
}

fn exists(path: &Path) -> bool {
    match esker_store::is_url(path) {
        true => esker_store::open(path, Access::Read, Locking::Off).is_ok(),
        false => path.exists(),
    }
}

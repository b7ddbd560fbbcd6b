//! The esker program.

use std::process::ExitCode;

fn main() -> ExitCode {
    esker_store::platform::with_main_stack(|| esker_cli::run(std::env::args_os())).into()
}

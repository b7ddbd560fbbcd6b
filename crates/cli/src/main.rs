//! The esker program.

use std::process::ExitCode;

fn main() -> ExitCode {
    esker_cli::run(std::env::args_os()).into()
}

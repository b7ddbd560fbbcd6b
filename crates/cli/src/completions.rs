//! `esker completions`.

use std::io::Write;

use clap::CommandFactory;
use clap_complete::Shell;
use esker_error::Result;

#[derive(clap::Args)]
pub struct Args {
    /// The shell that will read the script
    #[arg(ignore_case = true)]
    shell: Shell,
}

pub fn run(args: Args) -> Result<()> {
    // The generator panics when a write fails, so it writes to memory.
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut crate::Program::command(), "esker", &mut script);
    Ok(std::io::stdout().write_all(&script)?)
}

//! `esker run`. The replacing is done in each process by `launcher/audit.c`.

use std::env;
use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::process::Command;

use bstr::ByteSlice;
use esker_error::{Error, ErrorKind, Result, ensure};
use esker_store::platform;

const AUDITOR: &str = "esker-audit.so";
const VERBOSE: &str = "ESKER_RUN_VERBOSE";

/// The statuses of `env`, which a program's own are unlikely to be.
const NOT_STARTED: u8 = 125;
const NOT_EXECUTABLE: u8 = 126;
const NOT_FOUND: u8 = 127;

#[derive(clap::Args)]
pub struct Args {
    /// Name each library that is replaced, on standard error
    #[arg(short, long)]
    verbose: bool,
    /// The program and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "PROGRAM", value_hint = clap::ValueHint::CommandWithArguments)]
    command: Vec<OsString>,
}

/// Becomes the program, so it returns only if that cannot start.
pub fn run(args: Args) -> u8 {
    let auditor = match find_auditor() {
        Ok(auditor) => auditor,
        Err(error) => {
            crate::complain(&error.to_string());
            return NOT_STARTED;
        }
    };
    let program = Path::new(&args.command[0]);
    if let Some(reason) = find_program(program).and_then(|path| why_out_of_reach(&path)) {
        crate::complain(&format!("kept the libraries of {}: {reason}", program.display()));
    }
    let mut command = Command::new(program);
    command.args(&args.command[1..]);
    // An outer `esker run` may have named an auditor of ours already.
    let is_ours = |entry: &[u8]| entry.ends_with_str(format!("/{AUDITOR}"));
    command.env("LD_AUDIT", appended("LD_AUDIT", is_ours, auditor.as_os_str()));
    // Under an auditor glibc fixes the size of thread-local storage before it loads a program's libraries, and one
    // such as jemalloc does not fit in what it leaves spare.
    let spare = "glibc.rtld.optional_static_tls=";
    if !env::var_os("GLIBC_TUNABLES").is_some_and(|tunables| tunables.as_encoded_bytes().contains_str(spare))
    {
        command
            .env("GLIBC_TUNABLES", appended("GLIBC_TUNABLES", |_| false, format!("{spare}32768").as_ref()));
    }
    if args.verbose {
        command.env(VERBOSE, "1");
    }
    let error = platform::exec(&mut command);
    let status = if error.kind() == std::io::ErrorKind::NotFound { NOT_FOUND } else { NOT_EXECUTABLE };
    crate::complain(&Error::from(error).in_file(program.display()).to_string());
    status
}

/// The list in an environment variable, without the entries that `drop` picks, and with `last`.
fn appended(variable: &str, drop: impl Fn(&[u8]) -> bool, last: &OsStr) -> OsString {
    let list = env::var_os(variable).unwrap_or_default();
    let kept = list.as_encoded_bytes().split_str(":").filter(|entry| !entry.is_empty() && !drop(entry));
    platform::os_str(&bstr::join(":", kept.chain([last.as_encoded_bytes()]))).into_owned()
}

fn find_auditor() -> Result<PathBuf> {
    ensure!(platform::HAS_AUDITORS, Unsupported, "`esker run` needs Linux");
    let folders = match env::var_os("ESKER_LAUNCHER").filter(|folder| !folder.is_empty()) {
        Some(folder) => vec![PathBuf::from(folder)],
        // In a prefix, and in cargo's target folder.
        None => {
            let program = env::current_exe()?;
            ["../lib/esker", "launcher"].map(|folder| program.with_file_name(folder)).into()
        }
    };
    let Some(auditor) = folders.iter().find_map(|folder| folder.join(AUDITOR).canonicalize().ok()) else {
        let advice = "the libraries for `esker run` are not here. Use the `esker` that `pip install .` or \
            `scripts/install-libhdf5 PREFIX` installs, or in a checkout run scripts/build-launcher";
        return Err(Error::new(ErrorKind::Unsupported, advice).in_file(folders[0].display()));
    };
    // The loader would ignore it, and the program would run on stock without a word.
    let path = auditor.as_os_str().as_encoded_bytes();
    ensure!(
        path.len() < 255 && !path.contains(&b':'),
        Unsupported,
        "the loader cannot use {}: install Esker at a path with no colon, of under 255 bytes",
        auditor.display()
    );
    Ok(auditor)
}

fn find_program(name: &Path) -> Option<PathBuf> {
    if name.as_os_str().as_encoded_bytes().contains(&b'/') {
        return Some(name.into());
    }
    let can_run = |path: &PathBuf| path.metadata().is_ok_and(|it| platform::is_program(&it));
    env::split_paths(&env::var_os("PATH")?).map(|folder| folder.join(name)).find(can_run)
}

/// Why no auditor will be loaded into this program, if that can be seen from its file.
fn why_out_of_reach(program: &Path) -> Option<&'static str> {
    let about = program.metadata().ok().filter(|about| about.is_file())?;
    if platform::changes_user(&about) {
        return Some("it runs as another user or group");
    }
    // The loader itself names none.
    if program.file_name()?.as_encoded_bytes().starts_with(b"ld-linux") {
        return None;
    }
    let mut start = Vec::new();
    File::open(program).ok()?.take(4096).read_to_end(&mut start).ok()?;
    (!names_a_loader(&start)?).then_some("it is linked statically")
}

/// Whether a 64-bit, little-endian ELF file has a `PT_INTERP` segment. `None` for any other file.
fn names_a_loader(start: &[u8]) -> Option<bool> {
    const SEGMENT: usize = 56;
    let header = start.first_chunk::<64>().filter(|header| header.starts_with(b"\x7fELF\x02\x01"))?;
    let offset = usize::try_from(u64::from_le_bytes(*header[32..].first_chunk()?)).ok()?;
    let count = usize::from(u16::from_le_bytes([header[56], header[57]]));
    let segments = start.get(offset..)?.get(..count * SEGMENT)?;
    Some(segments.chunks(SEGMENT).any(|segment| segment.starts_with(&3u32.to_le_bytes())))
}

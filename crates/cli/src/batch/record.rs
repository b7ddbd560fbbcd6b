//! The record of what is done, which a run keeps in its output folder for the next run.
//!
//! It is text. A run adds `begin`, a line for each finished file, and `end`. A file's line has four hexadecimal
//! numbers: hashes of its path, of the settings with both files' sizes and times, and of the output's bytes, and 1 if it
//! was verified. A line that cannot be read is passed over, so that its file is done again.

use std::fs::{self, File, Metadata, TryLockError};
use std::io::{ErrorKind, Read, Write};
use std::path::{Path, PathBuf};

use esker_error::{Error, Result, fail};
use foldhash::HashMap;
use parking_lot::Mutex;
use xxhash_rust::xxh3::xxh3_128;

pub const NAME: &str = ".esker-done";
/// A loss of power may keep a line and lose its file's bytes. Up to this size, hashing those is cheaper than a sync.
const MOST_HASHED: u64 = 8 << 20;

#[derive(Clone, Copy)]
struct Line {
    state: u128,
    /// 0 if the output was synced.
    bytes: u128,
    is_verified: bool,
}

impl Line {
    fn parse(text: &str) -> Option<(u128, Self)> {
        let numbers: Option<Vec<_>> = text.split(' ').map(|it| u128::from_str_radix(it, 16).ok()).collect();
        let [path, state, bytes, verified] = numbers?[..] else { return None };
        Some((path, Self { state, bytes, is_verified: verified == 1 }))
    }

    fn text(self, path: u128) -> String {
        format!("{path:x} {:x} {:x} {}\n", self.state, self.bytes, u8::from(self.is_verified))
    }
}

pub struct Record {
    path: PathBuf,
    /// `None` in a dry run, and for a new record until the run begins.
    file: Option<File>,
    lines: Mutex<HashMap<u128, Line>>,
    /// How many lines the file had.
    length: usize,
    settings: String,
    /// Whether the last run was killed, and so may have left drafts.
    pub was_cut_off: bool,
}

/// One file of a run.
#[derive(Clone, Copy)]
pub struct Item<'a> {
    /// The path from the folder.
    pub name: &'a Path,
    /// As it was before the file was read. `None` if the output replaces it.
    pub input: Option<&'a Metadata>,
    pub output: &'a Path,
}

/// A file that was changed in place is not a copy of another, so its key differs.
fn key(name: &Path, is_in_place: bool) -> u128 {
    xxh3_128(name.as_os_str().as_encoded_bytes()) ^ u128::from(is_in_place)
}

impl Item<'_> {
    fn key(&self) -> u128 {
        key(self.name, self.input.is_none())
    }
}

impl Record {
    /// Reads the folder's record, if it has one, and locks it unless the run `is_dry`. Nothing is written yet.
    pub fn open(folder: &Path, settings: String, is_dry: bool) -> Result<Self> {
        let (path, lines) = (folder.join(NAME), Mutex::default());
        let mut record = Self { path, file: None, lines, length: 0, settings, was_cut_off: false };
        record.load(is_dry, false).map(|()| record)
    }

    /// Marks the start of a run, once the folder exists.
    pub fn begin(&mut self) -> Result<()> {
        if self.file.is_none() {
            self.load(false, true)?;
        }
        self.append(if self.was_cut_off { "\nbegin\n" } else { "begin\n" })
    }

    fn load(&mut self, is_dry: bool, creates: bool) -> Result<()> {
        let open = || {
            let mut file = match File::options().read(true).append(!is_dry).create(creates).open(&self.path) {
                Err(error) if !creates && error.kind() == ErrorKind::NotFound => {
                    return Ok((None, Vec::new()));
                }
                opened => opened?,
            };
            // Some file systems have no locks.
            if !is_dry && matches!(file.try_lock(), Err(TryLockError::WouldBlock)) {
                fail!(Locked, "another run is writing to this folder");
            }
            let mut text = Vec::new();
            file.read_to_end(&mut text)?;
            Ok(((!is_dry).then_some(file), text))
        };
        let (file, text) = open().map_err(|error: Error| error.in_file(self.path.display()))?;
        let text = String::from_utf8_lossy(&text);
        self.lines = Mutex::new(text.lines().filter_map(Line::parse).collect());
        self.was_cut_off = !text.is_empty() && !text.ends_with("end\n");
        (self.file, self.length) = (file, text.lines().count());
        Ok(())
    }

    fn append(&self, text: &str) -> Result<()> {
        let written = self.file.as_ref().map_or(Ok(()), |mut file| file.write_all(text.as_bytes()));
        written.map_err(|error| Error::from(error).in_file(self.path.display()))
    }

    fn state(&self, item: Item<'_>, output: &Metadata) -> u128 {
        let stamp = |it: &Metadata| (it.len(), it.modified().ok(), esker_store::platform::time_of_change(it));
        xxh3_128(format!("{} {:?} {:?}", self.settings, item.input.map(stamp), stamp(output)).as_bytes())
    }

    /// Whether a run made the file of this name, from another folder's.
    pub fn knows(&self, name: &Path) -> bool {
        self.lines.lock().contains_key(&key(name, false))
    }

    /// The output's size and whether it was verified, if it was made from this input with these settings, and has not changed since.
    pub fn done(&self, item: Item<'_>, must_be_verified: bool) -> Option<(u64, bool)> {
        let line =
            self.lines.lock().get(&item.key()).copied().filter(|it| it.is_verified || !must_be_verified)?;
        let output =
            fs::metadata(item.output).ok().filter(|output| self.state(item, output) == line.state)?;
        (line.bytes == 0 || xxh3_128(&fs::read(item.output).ok()?) == line.bytes)
            .then_some((output.len(), line.is_verified))
    }

    pub fn add(&self, item: Item<'_>, is_verified: bool) -> Result<()> {
        let describe = || {
            let output = fs::metadata(item.output)?;
            let bytes = match (item.input, output.len()) {
                // A file is synced before it replaces another.
                (None, _) => 0,
                (_, ..=MOST_HASHED) => xxh3_128(&fs::read(item.output)?),
                _ => esker_store::sync_path(item.output).map(|()| 0)?,
            };
            Ok(Line { state: self.state(item, &output), bytes, is_verified })
        };
        let line = describe().map_err(|error: Error| error.in_file(item.output.display()))?;
        let mut lines = self.lines.lock();
        lines.insert(item.key(), line);
        self.append(&line.text(item.key()))
    }

    /// Marks the run as ended, and drops outdated lines once they are most of the file.
    pub fn close(self) -> Result<()> {
        let lines = self.lines.lock();
        if let Some(file) = self.file.as_ref().filter(|_| self.length > 2 * lines.len() + 100)
            && file.set_len(0).is_ok()
        {
            self.append(&String::from_iter(lines.iter().map(|(&path, line)| line.text(path))))?;
        }
        self.append("end\n")
    }
}

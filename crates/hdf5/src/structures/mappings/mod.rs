//! The global heap block of a virtual dataset (specification III.F), in version 0 and HDF5 2.0's version 1.

pub mod check;
pub mod index;
pub mod phases;
pub mod stored;

use std::fmt;
use std::ops::Range;
use std::sync::OnceLock;

use bstr::BString;
use esker_array::Region;
use esker_error::{Result, ensure};
use foldhash::HashMap;

use crate::format::{Cursor, Encoder, Sizes, lookup3, selection};
use index::Index;

const FILE_IS_SHARED: u64 = 1;
const DATASET_IS_SHARED: u64 = 2;
const SAME_FILE: u64 = 4;
/// Selections hold no addresses or lengths, so any sizes do for them.
const ANY_SIZES: Sizes = Sizes { address: 8, length: 8 };
const WHAT: &str = "a virtual dataset's mappings";

/// Says that the elements of `target` are, in row-major order, those of `source` in another dataset.
///
/// The names are as stored: `%%` is a percent sign, `%b` a block's number, and the file `.` is this one.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Mapping {
    pub file: BString,
    pub dataset: BString,
    pub source: Region,
    pub target: Region,
}

/// The mappings of a virtual dataset. Where two overlap, the later one wins.
///
/// Selections stay encoded until they are asked for, so decoding and encoding are little more than copies.
#[derive(Default)]
pub struct Mappings {
    names: Vec<BString>,
    numbers: HashMap<BString, u32>,
    entries: Vec<Entry>,
    encoded: Vec<u8>,
    pub(crate) index: OnceLock<Result<Index>>,
}

#[derive(Clone)]
struct Entry {
    /// The file's and the dataset's place in `names`.
    names: [u32; 2],
    /// The source's selection, then the target's, in `encoded`.
    regions: Range<usize>,
}

impl Mappings {
    pub fn new(mappings: impl IntoIterator<Item = Mapping>) -> Result<Self> {
        let mut all = Self::default();
        mappings.into_iter().try_for_each(|mapping| all.push(&mapping))?;
        Ok(all)
    }

    pub fn len(&self) -> usize {
        self.entries.len()
    }

    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    pub fn get(&self, number: usize) -> Result<Mapping> {
        let ([file, dataset], (source, target)) = (self.names(number), self.regions(number)?);
        Ok(Mapping { file: file.into(), dataset: dataset.into(), source, target })
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = Result<Mapping>> {
        (0..self.len()).map(|number| self.get(number))
    }

    /// The names of one mapping's file and dataset.
    pub fn names(&self, number: usize) -> [&[u8]; 2] {
        self.entries[number].names.map(|name| &self.names[name as usize][..])
    }

    /// Equal for two mappings exactly when their names are.
    pub(crate) fn source_key(&self, number: usize) -> [u32; 2] {
        self.entries[number].names
    }

    /// One mapping's source and target.
    pub fn regions(&self, number: usize) -> Result<(Region, Region)> {
        let mut cursor = Cursor::new(&self.encoded[self.entries[number].regions.clone()], ANY_SIZES, WHAT);
        Ok((selection::decode(&mut cursor)?, selection::decode(&mut cursor)?))
    }

    pub fn push(&mut self, mapping: &Mapping) -> Result<()> {
        let entry = self.entry(mapping)?;
        self.entries.push(entry);
        Ok(())
    }

    /// Replaces one mapping, and leaves the others encoded.
    pub fn set(&mut self, number: usize, mapping: &Mapping) -> Result<()> {
        let (entry, old) = (self.entry(mapping)?, self.entries[number].regions.clone());
        if entry.regions.len() == old.len() {
            self.encoded.copy_within(entry.regions.clone(), old.start);
            self.encoded.truncate(entry.regions.start);
            self.entries[number].names = entry.names;
        } else {
            self.entries[number] = entry;
        }
        Ok(())
    }

    /// Keeps the mappings whose number passes `keep`.
    pub fn retain(&mut self, mut keep: impl FnMut(usize) -> bool) {
        let mut numbers = 0..;
        self.entries.retain(|_| numbers.next().is_some_and(&mut keep));
        self.index.take();
    }

    fn entry(&mut self, mapping: &Mapping) -> Result<Entry> {
        check::check_mapping(mapping)?;
        let mut out = Encoder::new(ANY_SIZES);
        selection::encode(&mapping.source, &mut out)?;
        selection::encode(&mapping.target, &mut out)?;
        let start = self.encoded.len();
        self.encoded.extend(out.finish());
        self.index.take();
        let names = [self.intern(&mapping.file, 0), self.intern(&mapping.dataset, 1)];
        Ok(Entry { names, regions: start..self.encoded.len() })
    }

    fn intern(&mut self, name: &[u8], which: usize) -> u32 {
        let previous = self.entries.last().map(|entry| entry.names[which]);
        let known = previous.filter(|&number| self.names[number as usize] == name);
        known.or_else(|| self.numbers.get(name).copied()).unwrap_or_else(|| {
            let number = self.names.len() as u32;
            self.names.push(name.into());
            self.numbers.insert(name.into(), number);
            number
        })
    }

    pub fn decode(bytes: &[u8], sizes: Sizes) -> Result<Self> {
        let mut cursor = Cursor::new(bytes, sizes, WHAT);
        let version = cursor.uint(1)?;
        ensure!(version <= 1, Unsupported, "version {version} of {WHAT} is unknown");
        let count = cursor.length()?;
        let mut all = Self { encoded: bytes.to_vec(), ..Self::default() };
        all.entries.reserve((count as usize).min(bytes.len() / 32));
        for _ in 0..count {
            let flags = if version == 0 { 0 } else { cursor.uint(1)? };
            if flags > FILE_IS_SHARED | DATASET_IS_SHARED | SAME_FILE {
                return Err(cursor.damaged(format!("a mapping has the flags {flags:#x}")));
            }
            let file = match flags & SAME_FILE {
                0 => all.decode_name(&mut cursor, flags & FILE_IS_SHARED != 0, 0)?,
                _ => all.intern(b".", 0),
            };
            let dataset = all.decode_name(&mut cursor, flags & DATASET_IS_SHARED != 0, 1)?;
            let start = cursor.position();
            selection::skip(&mut cursor)?;
            selection::skip(&mut cursor)?;
            all.entries.push(Entry { names: [file, dataset], regions: start..cursor.position() });
        }
        if !crate::format::agrees(lookup3(&bytes[..cursor.position()]).into(), cursor.uint(4)?) {
            return Err(cursor.damaged("its checksum is wrong"));
        }
        Ok(all)
    }

    /// A name that is spelled out, or `shared` with an earlier mapping.
    fn decode_name(&mut self, cursor: &mut Cursor<'_>, shared: bool, which: usize) -> Result<u32> {
        if !shared {
            return Ok(self.intern(cursor.c_string()?, which));
        }
        let earlier = self.entries.get(cursor.length()? as usize);
        earlier
            .map(|entry| entry.names[which])
            .ok_or_else(|| cursor.damaged("a name is shared with a later mapping"))
    }

    /// Encodes version 0, which every release with virtual datasets reads.
    pub fn encode(&self, sizes: Sizes) -> Result<Vec<u8>> {
        let fits = sizes.length >= 8 || (self.len() as u64) < 1 << (8 * sizes.length);
        ensure!(fits, Limit, "this file cannot count {} mappings", self.len());
        let names: usize =
            (0..self.len()).flat_map(|number| self.names(number)).map(|name| name.len() + 1).sum();
        let mut out = Encoder::with_capacity(sizes, self.encoded.len() + names + 16);
        out.uint(0, 1);
        out.length(self.len() as u64);
        for (number, entry) in self.entries.iter().enumerate() {
            for name in self.names(number) {
                out.bytes(name);
                out.zeros(1);
            }
            out.bytes(&self.encoded[entry.regions.clone()]);
        }
        out.checksum();
        Ok(out.finish())
    }
}

/// A copy is made to be changed, so it leaves the index behind.
impl Clone for Mappings {
    fn clone(&self) -> Self {
        Self {
            names: self.names.clone(),
            numbers: self.numbers.clone(),
            entries: self.entries.clone(),
            encoded: self.encoded.clone(),
            index: OnceLock::new(),
        }
    }
}

impl PartialEq for Mappings {
    fn eq(&self, other: &Self) -> bool {
        let same = |(n, (a, b)): (usize, (&Entry, &Entry))| {
            self.names(n) == other.names(n)
                && (self.encoded[a.regions.clone()] == other.encoded[b.regions.clone()]
                    || matches!((self.regions(n), other.regions(n)), (Ok(a), Ok(b)) if a == b))
        };
        self.len() == other.len() && self.entries.iter().zip(&other.entries).enumerate().all(same)
    }
}

impl Eq for Mappings {}

impl fmt::Debug for Mappings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.iter()).finish()
    }
}

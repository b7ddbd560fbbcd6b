//! The forms of `-F`: `none`, or `VARIABLES,none`, or `VARIABLES,id,parameter,...|id,parameter,...`.

use bstr::{BString, ByteSlice};
use esker_codec::spec::{Overflow, parse_filter};
use esker_codec::{Filter, can_encode, id};
use esker_error::{Result, ensure, error, fail};
use foldhash::HashMap;

use crate::names::Lacking;
use crate::options::{split, unescape};

/// Whether the specification removes every filter, which is the one that asks for no netCDF-4 file.
pub fn removes_all_filters(spec: &[u8]) -> bool {
    spec == b"none" || spec.eq_ignore_ascii_case(b"*,none")
}

/// `K` tells one variable or dataset from the others.
#[derive(Default)]
pub struct FilterSpecs<K> {
    removes_all: bool,
    /// An empty chain is `none`.
    chains: Vec<Vec<Filter>>,
    /// Which chains apply to each variable. `None` is `*`.
    uses: HashMap<Option<K>, Vec<usize>>,
}

/// What `-F` says of one variable.
pub struct Wish {
    pub unfiltered: bool,
    /// Whether only `*` gives it filters, and it has a `none` of its own.
    pub is_exempt: bool,
    pub filters: Vec<Filter>,
    /// nccopy chunks a variable when some `-F` names a different one.
    pub names_another: bool,
}

/// Looks a path up.
type Find<'a, K> = dyn FnMut(&[u8]) -> Result<Option<K>> + 'a;

impl<K: Copy + Default + Eq + std::hash::Hash> FilterSpecs<K> {
    /// `sort` is the word for what the paths name.
    pub fn parse(
        specs: &[BString],
        sort: &str,
        find: &mut Find<'_, K>,
        lacking: &mut Lacking,
    ) -> Result<Self> {
        let mut parsed = Self::default();
        for spec in specs.iter().filter(|spec| !spec.is_empty()) {
            let added = parsed.add(spec, sort, find, lacking);
            added.map_err(|error| error.context(format_args!("bad filter specification {spec:?}")))?;
        }
        Ok(parsed)
    }

    fn add(&mut self, spec: &[u8], sort: &str, find: &mut Find<'_, K>, lacking: &mut Lacking) -> Result<()> {
        if removes_all_filters(spec) {
            self.removes_all = true;
            return Ok(());
        }
        let names = split(spec, b',').next().unwrap_or_default();
        let chain = spec.get(names.len() + 1..).filter(|chain| !chain.is_empty() && !names.is_empty());
        let chain = chain.ok_or_else(|| {
            error!(Misuse, "it must be VARIABLE,ID,PARAMETER,... or VARIABLE,none, as in '*,zstd,3'")
        })?;
        for name in split(names, b'&').filter(|name| !name.is_empty()) {
            let variable = match (name, unescape(name)) {
                (b"*", _) => None,
                (_, path) => {
                    let found = find(&path)?;
                    let is_filter = found.is_none() && path.to_str().ok().and_then(filter_named).is_some();
                    ensure!(!is_filter, NotFound, "the {sort}s come first, as in '*,{}'", spec.as_bstr());
                    let Some(variable) = lacking.note(found, sort, &path)? else { continue };
                    Some(variable)
                }
            };
            self.uses.entry(variable).or_default().push(self.chains.len());
        }
        self.chains.push(parse_chain(&chain.to_str_lossy())?);
        Ok(())
    }

    pub fn wish(&self, variable: K) -> Wish {
        let own = [None, Some(variable)].map(|key| self.uses.get(&key));
        let mut numbers: Vec<usize> = own.iter().flatten().copied().flatten().copied().collect();
        numbers.sort_unstable();
        let chains = numbers.iter().map(|&number| &self.chains[number]);
        Wish {
            unfiltered: self.removes_all || chains.clone().any(Vec::is_empty),
            is_exempt: own[1].is_some_and(|own| own.iter().all(|&number| self.chains[number].is_empty())),
            filters: chains.flatten().cloned().collect(),
            names_another: self.uses.len() > own.iter().flatten().count(),
        }
    }
}

/// Other names that filters go by.
const ALIASES: [(u16, &str); 4] =
    [(id::DEFLATE, "gzip"), (id::DEFLATE, "zlib"), (id::BZIP2, "bz2"), (id::ZSTD, "zstandard")];

fn filter_named(name: &str) -> Option<u16> {
    let plain = |name: &str| name.trim().to_ascii_lowercase().replace(['-', '_'], "");
    id::NAMES.iter().chain(&ALIASES).find(|known| plain(known.1) == plain(name)).map(|known| known.0)
}

/// For a name that stands alone. netCDF-C cannot describe these filters without their parameters.
fn usual_parameters(id: u16) -> &'static [u32] {
    match id {
        id::DEFLATE => &[4],
        id::SZIP => &[32, 32],
        id::BZIP2 => &[9],
        id::ZSTD => &[3],
        // Level 5, with a shuffle, by LZ4.
        id::BLOSC => &[0, 0, 0, 0, 5, 1, 1],
        // With LZ4.
        id::BITSHUFFLE => &[0, 2],
        _ => &[],
    }
}

/// Filters by name or number, each with its parameters, and with `|` between them.
pub fn parse_chain(text: &str) -> Result<Vec<Filter>> {
    if text.eq_ignore_ascii_case("none") {
        return Ok(Vec::new());
    }
    let filter = |text: &str| {
        let (word, rest) = text.split_at(text.find(',').unwrap_or(text.len()));
        let (id, parameters) = match filter_named(word) {
            Some(id) if rest.is_empty() => (id, usual_parameters(id).to_vec()),
            Some(id) => parse_filter(&format!("{id}{rest}"), Overflow::Refuse)?,
            None if word.trim().starts_with(char::is_alphabetic) => {
                let known = Vec::from_iter(id::NAMES.iter().filter(|it| can_encode(it.0)).map(|it| it.1));
                fail!(Misuse, "there is no filter {word:?}; Esker writes {}", known.join(", "))
            }
            None => parse_filter(text, Overflow::Refuse)?,
        };
        ensure!(can_encode(id), Unsupported, "Esker cannot write with filter {}", word.trim());
        Ok(Filter::new(id, parameters))
    };
    text.split_terminator('|').map(filter).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn typed_parameters_become_words() {
        let chain = parse_chain("2|32015,-17b,23ub,-25S,77,-1,789f,1.5d,4294967298UL").unwrap();
        assert_eq!((chain[0].id, chain[1].id), (2, 32015));
        assert_eq!(chain[1].parameters, [239, 23, 65511, 77, u32::MAX, 0x4445_4000, 0, 0x3ff8_0000, 2, 1]);
        assert_eq!(parse_chain("Shuffle | zstd,3").unwrap(), parse_chain("2|32015,3").unwrap());
        for bad in ["zest,3", "zfp", "zstd,", "32015,", "32015,3x", "32015,300b", "12345"] {
            assert!(parse_chain(bad).is_err(), "{bad}");
        }
    }
}

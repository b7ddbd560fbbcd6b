//! Which variables and attributes are compared.

use std::ffi::OsString;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use bstr::{BStr, BString, ByteSlice};

pub struct Choice {
    /// Each with whether anything has matched it. Empty for everything.
    variables: Vec<(BString, AtomicBool)>,
    ignored: Vec<BString>,
}

/// A `*` in `pattern` stands for any text.
fn fits(pattern: &[u8], name: &[u8]) -> bool {
    let Some((start, rest)) = pattern.split_once_str("*") else { return pattern == name };
    let (middle, end) = rest.rsplit_once_str("*").unwrap_or((b"", rest));
    let between = name.strip_prefix(start).and_then(|name| name.strip_suffix(end));
    let find = |text| {
        middle.split_str("*").try_fold(text, |text: &[u8], it| Some(&text[text.find(it)? + it.len()..]))
    };
    between.and_then(find).is_some()
}

/// With a slash at each end.
fn enclosed(path: &[u8]) -> Vec<u8> {
    let names = path.split_str("/").filter(|name| !name.is_empty());
    names.fold(b"/".to_vec(), |path, name| [&path, name, b"/"].concat())
}

impl Choice {
    pub fn new(variables: &[OsString], ignored: &[OsString]) -> Self {
        let name = |name: &OsString| BString::from(name.as_encoded_bytes());
        let variables = variables.iter().map(|it| (name(it), AtomicBool::new(false))).collect();
        Self { variables, ignored: ignored.iter().map(name).collect() }
    }

    pub fn ignores(&self, attribute: &[u8]) -> bool {
        self.ignored.iter().any(|pattern| fits(pattern, attribute))
    }

    /// Whether `path` is a chosen object or lies under one. `x` and `a/x` match in any group, and `/a/x` in one.
    pub fn takes(&self, path: &[u8]) -> bool {
        if self.variables.is_empty() {
            return true;
        }
        let path = enclosed(path);
        let matching = self.variables.iter().filter(|(name, _)| {
            let at = path.find(enclosed(name));
            !name.is_empty() && if name.starts_with(b"/") { at == Some(0) } else { at.is_some() }
        });
        matching.inspect(|(_, matched)| matched.store(true, Relaxed)).count() > 0
    }

    /// Whether a name from the root leads through `path`.
    pub fn leads_through(&self, path: &[u8]) -> bool {
        let path = enclosed(path);
        self.variables.iter().any(|(name, _)| name.starts_with(b"/") && enclosed(name).starts_with(&path))
    }

    /// Whether a name may match in any group.
    pub fn searches(&self) -> bool {
        self.variables.iter().any(|(name, _)| !name.starts_with(b"/"))
    }

    /// For a search that ends early, and so cannot tell that a name matches nothing.
    pub fn give_up(&self) {
        self.variables.iter().for_each(|(_, matched)| matched.store(true, Relaxed));
    }

    pub fn unmatched(&self) -> Option<&BStr> {
        self.variables.iter().find(|(_, matched)| !matched.load(Relaxed)).map(|(name, _)| name.as_bstr())
    }
}

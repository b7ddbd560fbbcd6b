//! The syntax of the AWS tools' shared files, which is that of Python's `configparser`.

use std::collections::BTreeMap;

use esker_error::{Result, ensure, error};

/// By key, in lower case. An entry of a nested table has the key `table.key`.
pub type Section = BTreeMap<String, String>;

/// The sections by heading, with single spaces and no quotes. No message quotes a line, which may hold a secret.
pub fn parse(text: &str) -> Result<BTreeMap<String, Section>> {
    let mut sections = BTreeMap::<String, Section>::new();
    // The last key that was not nested, with its indentation.
    let (mut heading, mut last) = (None, None::<(String, usize)>);
    for (number, whole) in (1..).zip(text.trim_start_matches('\u{feff}').lines()) {
        let (line, indent) = (whole.trim(), whole.len() - whole.trim_start().len());
        if line.is_empty() || line.starts_with(['#', ';']) {
            continue;
        }
        let table = last.as_ref().filter(|last| indent > last.1).map(|last| last.0.clone());
        if let Some((name, _)) = line.strip_prefix('[').and_then(|rest| rest.split_once(']')) {
            let name = name.replace(['"', '\''], "").split_whitespace().collect::<Vec<_>>().join(" ");
            let is_new = sections.insert(name.clone(), Section::new()).is_none();
            ensure!(is_new, Misuse, "line {number} begins a section for the second time");
            (heading, last) = (Some(name), None);
            continue;
        }
        let section = heading.as_ref().and_then(|heading| sections.get_mut(heading));
        let (section, (key, value)) = section
            .zip(line.split_once(['=', ':']))
            .ok_or_else(|| error!(Misuse, "line {number} is not a setting in a section"))?;
        let mut key = key.trim().to_ascii_lowercase();
        match table {
            Some(table) => {
                ensure!(section[&table].is_empty(), Misuse, "line {number} is indented under a value");
                key = format!("{table}.{key}");
            }
            None => last = Some((key.clone(), indent)),
        }
        let is_new = section.insert(key, value.trim().to_owned()).is_none();
        ensure!(is_new, Misuse, "line {number} gives a setting for the second time");
    }
    let common = sections.remove("DEFAULT").unwrap_or_default();
    for section in sections.values_mut() {
        *section = common.clone().into_iter().chain(std::mem::take(section)).collect();
    }
    Ok(sections)
}

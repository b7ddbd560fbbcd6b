//! Which dimension to join along.

use bstr::{BString, ByteSlice};
use esker_error::{Result, ensure, error};
use esker_netcdf::{Dimension, File, Group};

use super::times::{Scale, text};
use crate::names::all_groups;

const ADVICE: &str = "name one with --join-along";

pub fn path_of(dimension: &Dimension) -> Result<BString> {
    let group = dimension.group().path()?;
    Ok(bstr::join("/", [group.trim_end_with(|c| c == '/'), &dimension.name()?]).into())
}

fn all(groups: &[Group]) -> Result<Vec<Dimension>> {
    Ok(groups.iter().map(Group::dimensions).collect::<Result<Vec<_>>>()?.concat())
}

/// `name` is a path from the root, or its end.
pub fn named(file: &File, name: &[u8]) -> Result<Dimension> {
    let (mut found, end) = (Vec::new(), [b"/", name].concat());
    for dimension in all(&all_groups(&file.root())?)? {
        let path = path_of(&dimension)?;
        found.extend((path == name || path.ends_with(&end)).then_some(dimension));
    }
    let name = name.as_bstr();
    ensure!(
        found.len() <= 1,
        Misuse,
        "it has several dimensions {name}: give the path of one, as in /{name}"
    );
    found.pop().ok_or_else(|| error!(Misuse, "it has no dimension {name} to join along"))
}

fn is_time(dimension: &Dimension) -> Result<bool> {
    let name = dimension.name()?;
    let says_so = match dimension.group().variable(&name)? {
        Some(it) => {
            Scale::of(&it, None)?.has_dates()
                || text(&it, "axis")? == "T"
                || text(&it, "standard_name")? == "time"
        }
        None => false,
    };
    Ok(says_so || name.eq_ignore_ascii_case(b"time"))
}

/// The only unlimited dimension, or else the only time. Of several, the only one that comes first in a variable.
pub fn usual(file: &File) -> Result<Dimension> {
    let groups = all_groups(&file.root())?;
    let those = |is: &dyn Fn(&Dimension) -> Result<bool>| -> Result<Vec<_>> {
        all(&groups)?.into_iter().filter_map(|it| is(&it).map(|is| is.then_some(it)).transpose()).collect()
    };
    let (mut found, mut sort) = (those(&Dimension::is_unlimited)?, "unlimited");
    if found.is_empty() {
        (found, sort) = (those(&is_time)?, "time");
    }
    ensure!(!found.is_empty(), Misuse, "it has no unlimited dimension, and none for time: {ADVICE}");
    if found.len() > 1 {
        let mut leading = Vec::new();
        for variable in groups.iter().map(Group::variables).collect::<Result<Vec<_>>>()?.concat() {
            let axes = variable.dimensions()?;
            leading.extend(axes.first().filter(|_| axes.len() > 1).cloned());
        }
        found.retain(|dimension| leading.contains(dimension));
    }
    ensure!(found.len() == 1, Misuse, "it has several {sort} dimensions: {ADVICE}");
    Ok(found.remove(0))
}

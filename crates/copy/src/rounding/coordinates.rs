//! Which variables say where or when the data lies.

use bstr::{BString, ByteSlice};
use esker_error::Result;
use esker_netcdf::{Attributes, Group, Type, Variable};

/// CF's attributes that name the variables which say where the data lies.
const PLACING: [&str; 8] = [
    "coordinates",
    "bounds",
    "climatology",
    "formula_terms",
    "cell_measures",
    "grid_mapping",
    "node_coordinates",
    "edges",
];

/// The bytes of a `char` attribute, or all of its strings, with spaces for nulls and between the strings.
fn text(attributes: &Attributes, name: &str) -> Result<Vec<u8>> {
    let Some(found) = attributes.get(name)? else { return Ok(Vec::new()) };
    let values = found.values();
    Ok(match found.datatype() {
        Type::Char => values.bytes.replace(b"\0", b" "),
        Type::String => {
            let slots = values.bytes.chunks(Type::String.size());
            bstr::join(" ", slots.map(|slot| values.items(slot, 1).unwrap_or_default()))
        }
        _ => Vec::new(),
    })
}

/// The names of a group's dimensions, and those in its [`PLACING`] attributes.
pub fn named_in(group: &Group) -> Result<Vec<BString>> {
    let mut names = group.dimensions()?.iter().map(|it| it.name()).collect::<Result<Vec<_>>>()?;
    for attributes in group.variables()?.iter().map(Variable::attributes).chain([group.attributes()]) {
        for placing in PLACING {
            let words = text(&attributes, placing)?.replace(b",", b" ");
            let paths = words.fields_with(char::is_whitespace);
            names.extend(paths.filter_map(|path| path.rsplit_str("/").next()).map(BString::from));
        }
    }
    Ok(names)
}

/// In lower case, and cut at all that is not a letter.
fn words(text: &[u8]) -> Vec<String> {
    let text = text.to_str_lossy().to_lowercase();
    text.split(|it: char| !it.is_alphabetic()).filter(|word| !word.is_empty()).map(String::from).collect()
}

/// Models put a letter for the grid before some, as in `XLAT` and `TLONG`.
fn is_place(word: &str) -> bool {
    let whole = ["lat", "lats", "lon", "lons", "latitude", "longitude", "time", "times", "bnds", "bounds"];
    whole.contains(&word)
        || matches!(word.get(1..), Some("lat" | "lon" | "long"))
        || word.starts_with("coord")
}

/// Whether a variable that nothing names as a coordinate still reads as one. A doubt counts as yes.
pub fn is_apparent(variable: &Variable) -> Result<bool> {
    let attributes = variable.attributes();
    let of = |name| text(&attributes, name).map(|text| words(&text));
    let (units, standard_name) = (of("units")?, of("standard_name")?);
    let is_direction = |word: &str| {
        matches!(word, "north" | "east" | "south" | "west" | "n" | "e" | "w" | "latitude" | "longitude")
    };
    let is_angle = units
        .concat()
        .strip_prefix("degree")
        .is_some_and(|rest| is_direction(rest) || rest.strip_prefix('s').is_some_and(is_direction));
    let is_titled =
        |title: Vec<String>| title.first().is_some_and(|it| it == "latitude" || it == "longitude");
    Ok(is_angle
        || units.iter().any(|word| word == "since")
        || words(&variable.name()?).iter().any(|word| is_place(word))
        || standard_name.last().is_some_and(|word| is_place(word))
        || is_titled(of("long_name")?)
        || is_titled(of("description")?)
        || attributes.get("axis")?.is_some()
        || attributes.get("_CoordinateAxisType")?.is_some())
}

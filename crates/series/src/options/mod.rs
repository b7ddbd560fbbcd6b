//! openPMD-api's options, in JSON or TOML.

mod engine;
mod environment;
mod unheeded;

use std::sync::Arc;
use std::time::Duration;

use esker_array::Dims;
use esker_bp5::{Operator, Statistics};
use esker_codec::{Filter, id};
use esker_error::{Error, Result, ensure, error};
use regex_lite::Regex;
use serde_json::{Map, Value as Json};

use self::unheeded::Scope;
use crate::{Encoding, Format};

/// How one dataset is stored. What is `None` is as the series has it.
#[derive(Clone, Default)]
pub struct DatasetOptions {
    pub(crate) resizable: Option<bool>,
    /// An operator that cannot be written is an error only once BP5 needs it.
    pub(crate) operator: Option<Result<Option<Operator>>>,
    pub(crate) chunks: Option<Chunks>,
    pub(crate) filters: Option<Vec<Filter>>,
    /// The keys that mean nothing here.
    pub unused: Vec<String>,
}

#[derive(Clone, PartialEq)]
pub enum Chunks {
    Auto,
    None,
    Shape(Dims),
}

#[derive(Clone)]
pub struct Options {
    pub format: Option<Format>,
    pub encoding: Option<Encoding>,
    /// Whether a closed iteration must survive a loss of power too.
    pub durable: bool,
    /// Whether what is read goes into a copy, which takes nothing from outside the file's folder unasked.
    pub(crate) embeds: bool,
    pub(crate) statistics: Statistics,
    /// ADIOS2's `AppendAfterSteps`.
    pub(crate) append_after: Option<i32>,
    /// ADIOS2's engine, if it is named.
    engine: Option<String>,
    /// How long a linear reader waits for the series to appear.
    pub(crate) open_timeout: Option<Duration>,
    /// For the datasets whose path matches, or with no pattern, for the others.
    datasets: Vec<(Format, Option<Regex>, DatasetOptions)>,
    resizable: Option<bool>,
    /// What the environment asks of HDF5's datasets.
    chunks: Option<Chunks>,
    /// The keys that mean nothing here.
    pub unused: Vec<String>,
    /// What openPMD-api would act on, and Esker does not: a key or a variable, and where it matters.
    unheeded: Vec<(Scope, String)>,
}

impl Default for Options {
    fn default() -> Self {
        let (format, encoding, durable, engine, open_timeout, datasets, resizable, unused) =
            Default::default();
        let (append_after, chunks, unheeded) = Default::default();
        Self {
            format,
            encoding,
            durable,
            embeds: false,
            statistics: Statistics::Unannounced,
            append_after,
            chunks,
            unheeded,
            engine,
            open_timeout,
            datasets,
            resizable,
            unused,
        }
    }
}

/// Keys that tune openPMD-api and its libraries, and change nothing in a file.
const TUNING: [&str; 9] = [
    "defer_iteration_parsing",
    "hint_lazy_parsing_timeout",
    "dont_warn_unused_keys",
    "adios1",
    "json",
    "toml",
    "usesteps",
    "use_span_based_put",
    "independent_stores",
];

/// The filters that openPMD-api knows by name.
const FILTERS: [(&str, u16); 6] = [
    ("deflate", id::DEFLATE),
    ("shuffle", id::SHUFFLE),
    ("fletcher32", id::FLETCHER32),
    ("szip", id::SZIP),
    ("nbit", id::NBIT),
    ("scaleoffset", id::SCALE_OFFSET),
];

/// Reads JSON, which begins with a brace, or TOML, or either from the file named after an `@`. Says which it was.
fn read(text: &str) -> Result<(Json, bool)> {
    let (text, is_json) = match text.trim().strip_prefix('@').map(str::trim) {
        Some(path) => {
            let text = std::fs::read_to_string(path).map_err(|error| Error::from(error).in_file(path))?;
            (text, !path.to_ascii_lowercase().ends_with(".toml"))
        }
        None => (text.to_owned(), text.trim_start().starts_with('{')),
    };
    let parsed = match is_json {
        true => {
            serde_json::from_str(&text).map_err(|error| error!(Misuse, "the options are not JSON: {error}"))
        }
        false => toml::from_str(&text).map_err(|error| error!(Misuse, "the options are not TOML: {error}")),
    };
    Ok((parsed?, is_json))
}

/// Lays `over` on `base`, where a null removes a key. The answer is in the language of `base`.
pub fn merge_options(base: &str, over: &str) -> Result<String> {
    fn merge(base: &mut Json, over: Json) {
        let (Json::Object(keys), Json::Object(_)) = (&mut *base, &over) else { return *base = over };
        for (key, value) in if let Json::Object(over) = over { over } else { Map::new() } {
            merge(keys.entry(key).or_insert(Json::Null), value);
        }
        keys.retain(|_, value| !value.is_null());
    }
    let (mut merged, is_json) = read(base)?;
    merge(&mut merged, read(over)?.0);
    if is_json { Ok(merged.to_string()) } else { toml::to_string(&merged).map_err(|e| error!(Misuse, "{e}")) }
}

/// A part of the options, with the keys that lead to it.
#[derive(Clone)]
struct Part<'a>(String, &'a Json);

impl<'a> Part<'a> {
    fn wrong(&self, wanted: &str) -> Error {
        error!(Misuse, "the option {} must be {wanted}, not {}", self.0, self.1)
    }

    /// The members, with their keys in lower case.
    fn members(&self) -> Result<Vec<(String, Self)>> {
        let keys = self.1.as_object().ok_or_else(|| self.wrong("a table"))?;
        let dot = if self.0.is_empty() { "" } else { "." };
        let member =
            |(key, value): (&String, _)| (key.to_lowercase(), Self(format!("{}{dot}{key}", self.0), value));
        Ok(keys.iter().map(member).collect())
    }

    fn member(&self, key: &str) -> Result<Option<Self>> {
        Ok(self.members()?.into_iter().find(|member| member.0 == key).map(|member| member.1))
    }

    /// The items of a list. Anything else is a list of one.
    fn items(&self) -> Vec<Self> {
        let items = self.1.as_array().map_or(std::slice::from_ref(self.1), |items| items);
        items.iter().map(|item| Self(self.0.clone(), item)).collect()
    }

    fn text(&self) -> String {
        self.1.as_str().map_or_else(|| self.1.to_string(), String::from)
    }

    fn parse<T: std::str::FromStr>(&self, wanted: &str) -> Result<T> {
        self.text().trim().to_lowercase().parse().map_err(|_| self.wrong(wanted))
    }

    fn flag(&self) -> Result<bool> {
        self.parse("true or false")
    }

    /// Whether a switch is on, in any of the ways that openPMD-api and ADIOS2 have of saying so.
    fn is_on(&self) -> bool {
        !["", "0", "false", "off", "no"].contains(&&*self.text().trim().to_lowercase())
    }

    /// The whole number that the text begins with, as C++ reads one.
    fn integer(&self) -> Option<i32> {
        let text = self.1.as_bool().map_or_else(|| self.text(), |flag| u8::from(flag).to_string());
        let text = text.trim_start();
        let sign = usize::from(text.starts_with(['+', '-']));
        text[..sign + text[sign..].bytes().take_while(u8::is_ascii_digit).count()].parse().ok()
    }

    fn numbers<T: std::str::FromStr, C: FromIterator<T>>(&self) -> Result<C> {
        self.items().iter().map(|item| item.parse("a list of whole numbers")).collect()
    }

    fn skip(self, key: &str, unused: &mut Vec<String>) {
        unused.extend((!TUNING.contains(&key)).then_some(self.0));
    }

    /// Notes the members of a table that are not `known`.
    fn skip_others(&self, known: &[&str], unused: &mut Vec<String>) -> Result<()> {
        let others = self.members()?.into_iter().filter(|member| !known.contains(&&*member.0));
        unused.extend(others.map(|member| member.1.0));
        Ok(())
    }

    fn operator(&self) -> Result<Option<Operator>> {
        let items = self.items();
        let mut operators = items.iter().map(|item| {
            let name = item.member("type")?.ok_or_else(|| item.wrong("a table with a type"))?.text();
            let parameters = item.member("parameters")?.map(|part| part.members()).transpose()?;
            let parameters: Vec<_> =
                parameters.into_iter().flatten().map(|(key, part)| (key, part.text())).collect();
            Operator::new(&name, parameters.iter().map(|(key, value)| (&**key, &**value)))
        });
        let first = operators.next().transpose()?;
        ensure!(operators.next().transpose()?.is_none(), Unsupported, "BP5 takes one operator for a dataset");
        Ok(first)
    }

    fn filter(&self, unused: &mut Vec<String>) -> Result<Filter> {
        let kind = self.member("type")?.map(|kind| kind.text().to_lowercase());
        let mut filter = match (kind.as_deref(), self.member("id")?) {
            (Some("zlib"), _) => {
                self.skip_others(&["type", "aggression", "flags"], unused)?;
                Filter::deflate(self.member("aggression")?.map_or(Ok(1), |part| part.parse("0 to 9"))?)
            }
            (None | Some("by_id"), Some(id)) => {
                let parameters = self.member("cd_values")?.map_or(Ok(Vec::new()), |part| part.numbers())?;
                self.skip_others(&["type", "id", "cd_values", "flags"], unused)?;
                let named = FILTERS.iter().find(|entry| id.text().eq_ignore_ascii_case(entry.0));
                Filter::new(
                    named.map_or_else(|| id.parse("a filter's number or name"), |entry| Ok(entry.1))?,
                    parameters,
                )
            }
            _ => return Err(self.wrong("of the type zlib, or have an id")),
        };
        if let Some(flags) = self.member("flags")? {
            filter.optional = match &*flags.text().to_lowercase() {
                "optional" | "1" => true,
                "mandatory" | "0" => false,
                _ => return Err(flags.wrong("optional or mandatory")),
            };
        }
        Ok(filter)
    }

    /// Reads the table `adios2.dataset` or `hdf5.dataset`.
    fn dataset(&self, format: Format, options: &mut DatasetOptions) -> Result<()> {
        for (key, part) in self.members()? {
            match (format, &*key) {
                (Format::Bp5, "operators") => {
                    for item in part.items().iter().filter(|item| item.1.is_object()) {
                        item.skip_others(&["type", "parameters"], &mut options.unused)?;
                    }
                    options.operator = Some(part.operator())
                }
                (Format::Hdf5, "permanent_filters") => {
                    let filters = part.items().into_iter().map(|item| item.filter(&mut options.unused));
                    options.filters = Some(filters.collect::<Result<_>>()?)
                }
                (Format::Hdf5, "chunks") => {
                    options.chunks = Some(match &*part.text().to_lowercase() {
                        "auto" => Chunks::Auto,
                        "none" => Chunks::None,
                        _ => Chunks::Shape(
                            part.numbers().map_err(|_| part.wrong("auto, none or a list of lengths"))?,
                        ),
                    })
                }
                (_, "resizable") => options.resizable = Some(part.flag()?),
                _ => part.skip(&key, &mut options.unused),
            }
        }
        Ok(())
    }
}

fn format_named(name: &str) -> Option<Format> {
    [("adios2", Format::Bp5), ("hdf5", Format::Hdf5)]
        .into_iter()
        .find(|entry| entry.0 == name)
        .map(|entry| entry.1)
}

impl DatasetOptions {
    pub fn parse(text: &str) -> Result<Self> {
        let (json, mut options) = (read(text)?.0, Self::default());
        for (key, part) in Part(String::new(), &json).members()? {
            match format_named(&key) {
                None if key == "resizable" => options.resizable = Some(part.flag()?),
                None => part.skip(&key, &mut options.unused),
                Some(format) => part.members()?.into_iter().try_for_each(|(key, part)| match &*key {
                    "dataset" => part.dataset(format, &mut options),
                    _ => {
                        part.skip(&key, &mut options.unused);
                        Ok(())
                    }
                })?,
            }
        }
        Ok(options)
    }
}

impl Options {
    /// Reads `text`, and for what that leaves open, openPMD-api's environment variables.
    pub fn parse(text: &str) -> Result<Self> {
        let (json, mut options) = (read(text)?.0, Self::default());
        for (key, part) in Part(String::new(), &json).members()? {
            match (&*key, format_named(&key)) {
                (_, Some(format)) => options.read_backend(format, &part)?,
                ("backend", _) => {
                    let name = part.text().to_lowercase();
                    let unknown = || match &*name {
                        "json" | "toml" | "adios1" => {
                            error!(Unsupported, "the {name} backend is not supported")
                        }
                        _ => part.wrong("adios2 or hdf5"),
                    };
                    options.format = Some(format_named(&name).ok_or_else(unknown)?);
                }
                ("iteration_encoding", _) => {
                    let wrong = || part.wrong("file_based, group_based or variable_based");
                    options.encoding = Some(Encoding::parse(part.text().as_bytes()).ok_or_else(wrong)?);
                }
                ("resizable", _) => options.resizable = Some(part.flag()?),
                ("durable", _) => options.durable = part.flag()?,
                ("verify_homogeneous_extents", _) => options.note_if(part.is_on(), Scope::Any, &part),
                _ => part.skip(&key, &mut options.unused),
            }
        }
        options.read_environment(&Part(String::new(), &json));
        Ok(options)
    }

    fn read_backend(&mut self, format: Format, backend: &Part<'_>) -> Result<()> {
        for (key, part) in backend.members()? {
            match &*key {
                "engine" if format == Format::Bp5 => self.read_engine(&part)?,
                "dataset" => part.items().iter().try_for_each(|item| self.read_dataset(format, item))?,
                "use_group_table" => self.note_if(!part.is_on(), Scope::Bp5, &part),
                "modifiable_attributes" => self.note_if(!part.is_on(), Scope::Bp5Writer, &part),
                _ => part.skip(&key, &mut self.unused),
            }
        }
        Ok(())
    }

    fn read_dataset(&mut self, format: Format, item: &Part<'_>) -> Result<()> {
        let pattern = item.member("select")?.map(|select| {
            let choices: Vec<_> = select.items().iter().map(|item| format!("(?:{})", item.text())).collect();
            Regex::new(&format!("^(?:{})$", choices.join("|")))
                .map_err(|_| select.wrong("a regular expression"))
        });
        let mut options = DatasetOptions::default();
        let inner = item.member("cfg")?;
        inner.as_ref().unwrap_or(item).dataset(format, &mut options)?;
        inner.map_or(Ok(()), |_| item.skip_others(&["select", "cfg"], &mut self.unused))?;
        self.unused.append(&mut options.unused);
        self.datasets.push((format, pattern.transpose()?, options));
        Ok(())
    }

    /// Has every dataset compressed: by `operator` in BP5, and by `filters` in HDF5.
    pub fn compress(&mut self, operator: Option<Operator>, filters: Vec<Filter>) {
        let options =
            DatasetOptions { operator: Some(Ok(operator)), filters: Some(filters), ..Default::default() };
        self.datasets = [Format::Bp5, Format::Hdf5].map(|format| (format, None, options.clone())).into();
    }

    /// The options of one dataset. `paths` gives its path from the root, and from its iteration.
    pub(crate) fn for_dataset(
        &self,
        format: Format,
        own: Option<&DatasetOptions>,
        paths: impl Fn() -> [String; 2],
    ) -> Result<Option<Arc<DatasetOptions>>> {
        if own.is_none() && self.datasets.is_empty() && self.resizable.is_none() && self.chunks.is_none() {
            return Ok(None);
        }
        let rules = || self.datasets.iter().filter(|rule| rule.0 == format);
        let matches = |pattern: &Regex| paths().iter().any(|path| pattern.is_match(path));
        let chosen = rules().find(|rule| rule.1.as_ref().is_some_and(matches));
        let layers =
            [own, chosen.map(|rule| &rule.2), rules().find(|rule| rule.1.is_none()).map(|rule| &rule.2)];
        let layers = || layers.iter().flatten();
        let options = DatasetOptions {
            resizable: layers().find_map(|layer| layer.resizable).or(self.resizable),
            operator: layers().find_map(|layer| layer.operator.clone()),
            chunks: layers().find_map(|layer| layer.chunks.clone()).or_else(|| self.chunks.clone()),
            filters: layers().find_map(|layer| layer.filters.clone()),
            unused: Vec::new(),
        };
        options.operator.clone().filter(|_| format == Format::Bp5).transpose()?;
        Ok(Some(Arc::new(options)))
    }
}

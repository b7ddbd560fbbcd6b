//! openPMD-api's environment variables. Those that are not here only tune it, or need MPI.

use serde_json::Value as Json;

use super::{Chunks, Options, Part, Scope, engine};

type Apply = fn(&mut Options, &Part<'_>);

/// Each variable, the key that overrides it, and what it does. As in openPMD-api, a number that is none is ignored.
const VARIABLES: [(&str, Option<&str>, Apply); 8] = [
    ("OPENPMD_ADIOS2_ENGINE", Some("adios2.engine.type"), |options, part| {
        options.engine = Some(part.text().to_lowercase())
    }),
    ("OPENPMD_ADIOS2_STATS_LEVEL", Some("adios2.engine.parameters.statslevel"), |options, part| {
        options.statistics = part.integer().map_or(options.statistics, engine::statistics)
    }),
    ("OPENPMD_HDF5_CHUNKS", None, |options, part| match &*part.text() {
        "none" => options.chunks = Some(Chunks::None),
        other => options.note_if(other != "auto", Scope::Hdf5Writer, part),
    }),
    ("OPENPMD_ADIOS2_PRETEND_ENGINE", None, |options, part| options.note_if(true, Scope::Bp5, part)),
    ("OPENPMD2_ADIOS2_USE_GROUP_TABLE", Some("adios2.use_group_table"), |options, part| {
        options.note_if(part.integer() == Some(0), Scope::Bp5, part)
    }),
    ("OPENPMD_ADIOS2_HAVE_PROFILING", Some("adios2.engine.parameters.profile"), |options, part| {
        options.note_if(part.integer() == Some(1), Scope::Bp5Writer, part)
    }),
    ("OPENPMD_BP5_GROUPENCODING_MAX_STEPS", None, |options, part| {
        options.note_if(part.integer() > Some(0), Scope::Bp5Writer, part)
    }),
    ("OPENPMD_VERIFY_HOMOGENEOUS_EXTENTS", Some("verify_homogeneous_extents"), |options, part| {
        options.note_if(part.integer().is_some_and(|number| number != 0), Scope::Any, part)
    }),
];

impl Options {
    pub(super) fn read_environment(&mut self, given: &Part<'_>) {
        let is_given = |key: &str| {
            key.split('.').try_fold(given.clone(), |part, name| part.member(name).ok()?).is_some()
        };
        for (name, key, apply) in VARIABLES {
            let value =
                std::env::var_os(name).filter(|value| !value.is_empty() && !key.is_some_and(is_given));
            if let Some(value) = value {
                apply(self, &Part(name.into(), &Json::from(value.to_string_lossy())));
            }
        }
    }
}

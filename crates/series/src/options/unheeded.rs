//! Naming what openPMD-api would act on, and Esker does not.

use std::path::Path;

use super::{Options, Part};
use crate::{Access, Format, Pattern, pattern};

/// The series for which an option would have made a difference. One set of options often serves them all.
#[derive(Clone, Copy)]
pub enum Scope {
    Any,
    Bp5,
    Bp5Reader,
    Bp5Writer,
    Hdf5Writer,
    /// Those to which `AppendAfterSteps` does not apply, though their writer adds to what is there.
    Restart,
}

impl Options {
    /// The value is left out, since it may be a secret.
    pub(super) fn note_if(&mut self, is_unheeded: bool, scope: Scope, part: &Part<'_>) {
        self.unheeded.extend(is_unheeded.then(|| (scope, part.0.clone())));
    }

    /// Says which options and environment variables a series would be opened in spite of, if any.
    pub fn unheeded(&self, path: &Path, access: Access) -> Option<String> {
        if self.unheeded.is_empty() {
            return None;
        }
        // If the name is no good, opening says so.
        let is_bp5 = pattern::resolve(path, self.format, access.is_creating()).ok()?.1 == Format::Bp5;
        let matters = |scope| match scope {
            Scope::Any => true,
            Scope::Bp5 => is_bp5,
            Scope::Bp5Reader => is_bp5 && (access.is_reading() || access == Access::ReadWrite),
            Scope::Bp5Writer => is_bp5 && !access.is_reading(),
            Scope::Hdf5Writer => !is_bp5 && !access.is_reading(),
            // An appender writes a file of a file-based series anew, which is what 0 asks for.
            Scope::Restart if access.is_appending() => {
                is_bp5 && Pattern::of(path).is_some() && self.append_after != Some(0)
            }
            Scope::Restart => is_bp5 && access == Access::ReadWrite,
        };
        let names: Vec<_> =
            self.unheeded.iter().filter(|entry| matters(entry.0)).map(|entry| &*entry.1).collect();
        (!names.is_empty())
            .then(|| format!("Esker does not honour these for this series: {}", names.join(", ")))
    }
}

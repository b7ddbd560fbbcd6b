//! The attributes that openPMD-api keeps in a BP5 dataset for itself.

/// The numbers of the iterations in a step.
pub const SNAPSHOT: &[u8] = b"/data/snapshot";
/// Before the path of a group: the last step that had it. Groups are not otherwise stored.
pub const GROUPS: &[u8] = b"__openPMD_groups";
/// Before the path of an attribute that is a byte: 1 if it is a boolean.
pub const BOOLEAN: &[u8] = b"__is_boolean__";
pub const USES_STEPS: &[u8] = b"__openPMD_internal/useSteps";
pub const MODIFIABLE: &[u8] = b"__openPMD_internal/useModifiableAttributes";
pub const SCHEMA: &[u8] = b"__openPMD_internal/openPMD2_adios2_schema";

/// Esker's own, which spares a reader the steps of iterations whose numbers rise evenly. It holds the first such
/// step, its iteration, the stride, and the step that says so. Other readers pass over it.
pub const RUN: &[u8] = b"__openPMD_internal/esker_run";
/// A step whose number is a multiple of this sets [`RUN`].
pub const RUN_STEPS: u64 = 256;

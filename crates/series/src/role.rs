//! The place of a group or an array in the openPMD hierarchy.

/// What a group or an array is in a series.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Role {
    Series,
    Iterations,
    Iteration,
    Meshes,
    Mesh,
    MeshComponent,
    Particles,
    Species,
    Record,
    Component,
    Patches,
    PatchRecord,
    PatchComponent,
    /// The standard leaves it to the application.
    #[default]
    Other,
}

pub const PATCHES: &[u8] = b"particlePatches";

/// For meshes and for particles: the role, the attribute that says where they are, and its usual value.
pub const CONTAINERS: [(Role, &str, &str); 2] =
    [(Role::Meshes, "meshesPath", "meshes/"), (Role::Particles, "particlesPath", "particles/")];

impl Role {
    pub(crate) fn of_child(self, name: &[u8]) -> Self {
        match self {
            Self::Meshes => Self::Mesh,
            Self::Mesh => Self::MeshComponent,
            Self::Particles => Self::Species,
            Self::Species if name == PATCHES => Self::Patches,
            Self::Species => Self::Record,
            Self::Record => Self::Component,
            Self::Patches => Self::PatchRecord,
            Self::PatchRecord => Self::PatchComponent,
            _ => Self::Other,
        }
    }

    /// A record either has components or is one.
    pub fn is_record(self) -> bool {
        matches!(self, Self::Mesh | Self::Record | Self::PatchRecord)
    }

    pub fn is_component(self) -> bool {
        matches!(self, Self::MeshComponent | Self::Component | Self::PatchComponent)
    }
}

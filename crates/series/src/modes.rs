//! The ways to open a series, and to lay it out.

/// openPMD-api's access modes, in its order.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    ReadOnly,
    /// One iteration after another, waiting for those that a writer is yet to commit.
    ReadLinear,
    ReadWrite,
    Create,
    CreateLinear,
    /// Adds iterations without reading those that are there.
    Append,
    AppendLinear,
}

impl Access {
    pub fn is_reading(self) -> bool {
        matches!(self, Self::ReadOnly | Self::ReadLinear)
    }

    pub(crate) fn is_creating(self) -> bool {
        matches!(self, Self::Create | Self::CreateLinear)
    }

    pub(crate) fn is_appending(self) -> bool {
        matches!(self, Self::Append | Self::AppendLinear)
    }

    pub(crate) fn of_files(self) -> esker_store::Access {
        match self {
            Self::ReadOnly | Self::ReadLinear => esker_store::Access::Read,
            Self::ReadWrite => esker_store::Access::Edit,
            Self::Create | Self::CreateLinear => esker_store::Access::Create,
            Self::Append | Self::AppendLinear => esker_store::Access::EditOrCreate,
        }
    }
}

/// How iterations are kept apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Encoding {
    /// A file for each.
    FileBased,
    /// A group for each.
    GroupBased,
    /// A BP5 step for each, all with the same names.
    VariableBased,
}

impl Encoding {
    const ALL: [(Self, &str, &str); 3] = [
        (Self::FileBased, "fileBased", "file_based"),
        (Self::GroupBased, "groupBased", "group_based"),
        (Self::VariableBased, "variableBased", "variable_based"),
    ];

    /// As the attribute `iterationEncoding` has it.
    pub fn attribute(self) -> &'static str {
        Self::ALL[self as usize].1
    }

    /// As the option `iteration_encoding` has it.
    pub fn option(self) -> &'static str {
        Self::ALL[self as usize].2
    }

    /// Takes either spelling, in any letter case.
    pub fn parse(text: &[u8]) -> Option<Self> {
        let is = |name: &str| name.as_bytes().eq_ignore_ascii_case(text);
        Self::ALL.iter().find(|entry| is(entry.1) || is(entry.2)).map(|entry| entry.0)
    }
}

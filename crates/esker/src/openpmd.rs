//! openPMD series, in BP5 and HDF5.
//!
//! ```
//! use esker::openpmd::{Access, Series};
//!
//! # let folder = tempfile::tempdir()?;
//! # let path = folder.path().join("run.bp5");
//! let series = Series::open(&path, Access::Create)?;
//! for index in 0..3 {
//!     let iteration = series.iteration(index)?;
//!     iteration.attributes().set("time", 0.5 * index as f64)?;
//!     let rho = iteration.meshes()?.get("rho")?;
//!     rho.define::<f64>(&[2, 2])?;
//!     rho.write(.., &[index as f64; 4])?;
//!     iteration.close()?;
//! }
//! series.close()?;
//!
//! let series = Series::open(&path, Access::Read)?;
//! assert_eq!(series.indices()?, [0, 1, 2]);
//! assert_eq!(series.iteration(2)?.meshes()?.get("rho")?.read::<f64>(1)?, [2.0, 2.0]);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

use std::path::Path;
use std::time::Duration;

use bstr::BString;
use esker_array::{Axis, Dims};
use esker_error::{Result, ensure, error};
use esker_series::{Description, Options, Role, Value};

use crate::attribute::Owner;
use crate::conversion::Rules;
use crate::datatype::in_openpmd;
use crate::element::{Number, bytes_of};
use crate::transfer::{Source, Transfer};
use crate::{Attributes, Selection, Type};

/// What a series is opened for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Access {
    /// Reading, in any order or with [`Series::follow`].
    Read,
    /// Writing one iteration after another, in place of any series of that name.
    Create,
    /// Writing one iteration after another, after those that are there.
    Append,
    /// Reading and changing an HDF5 series in any order. A BP5 series can only gain iterations.
    Edit,
}

/// An open series. It closes when the last handle on it or on any part of it goes.
#[derive(Clone)]
pub struct Series(esker_series::Series);

impl Series {
    /// Opens a `.bp5` dataset, an `.h5` file, or with `%T` in the name, one of either for each iteration.
    pub fn open(path: impl AsRef<Path>, access: Access) -> Result<Self> {
        Self::open_with(path, access, "")
    }

    /// Takes openPMD-api's options too, in JSON or TOML. One that Esker does not honour is an error, and so is such
    /// an environment variable.
    pub fn open_with(path: impl AsRef<Path>, access: Access, options: &str) -> Result<Self> {
        let options = Options::parse(options)?;
        ensure!(
            options.unused.is_empty(),
            Misuse,
            "these options are unknown: {}",
            options.unused.join(", ")
        );
        let mode = match access {
            Access::Read => esker_series::Access::ReadOnly,
            Access::Create => esker_series::Access::CreateLinear,
            Access::Append => esker_series::Access::AppendLinear,
            Access::Edit => esker_series::Access::ReadWrite,
        };
        options
            .unheeded(path.as_ref(), mode)
            .map_or(Ok(()), |message| Err(error!(Unsupported, "{message}")))?;
        let series = Self(esker_series::Series::open(path, mode, options)?);
        if series.is_linear() { series.0.make_linear().map(|()| series) } else { Ok(series) }
    }

    fn is_linear(&self) -> bool {
        matches!(self.0.access(), esker_series::Access::CreateLinear | esker_series::Access::AppendLinear)
    }

    /// The series' own attributes, such as `author`.
    pub fn attributes(&self) -> Attributes {
        Attributes::of(Owner::Series(self.0.root()))
    }

    /// The numbers of the iterations, in order. An appender has only its own.
    pub fn indices(&self) -> Result<Vec<u64>> {
        self.0.with_indices(|indices| indices.iter().collect())
    }

    /// Finds an iteration, or for a writer, makes it. When creating or appending, that closes the one before.
    pub fn iteration(&self, index: u64) -> Result<Iteration> {
        let node = if self.is_linear() { self.0.advance_to(index) } else { self.0.iteration(index) };
        Ok(Iteration { node: node?, index })
    }

    /// Gives a reader the next iteration that this call has not yet given, and waits for it while a writer is at
    /// work. `None` means that there are no more, or that the time is over.
    pub fn follow(&self, timeout: Option<Duration>) -> Result<Option<Iteration>> {
        Ok(self
            .0
            .next(timeout)?
            .map(|node| Iteration { index: node.index().expect("it is an iteration"), node }))
    }

    /// Commits the iterations that are open, and ends every handle.
    pub fn close(self) -> Result<()> {
        self.0.close()
    }
}

/// The meshes and particles at one time.
#[derive(Clone)]
pub struct Iteration {
    node: esker_series::Node,
    index: u64,
}

impl Iteration {
    /// Its number.
    pub fn index(&self) -> u64 {
        self.index
    }

    /// Its attributes, such as `time`. Those that the standard requires begin with their usual values.
    pub fn attributes(&self) -> Attributes {
        Attributes::of(Owner::Series(self.node.clone()))
    }

    /// The group of its meshes.
    pub fn meshes(&self) -> Result<Node> {
        self.node.part(Role::Meshes).map(Node)
    }

    /// The group of its particle species. A species has its patches as the member `particlePatches`.
    pub fn particles(&self) -> Result<Node> {
        self.node.part(Role::Particles).map(Node)
    }

    /// Commits it, and has the series forget it.
    pub fn close(self) -> Result<()> {
        self.node.close()
    }
}

/// A part of an iteration: a mesh, a species, a record, a component, or a group of those.
///
/// A component has elements, and so does a scalar record.
#[derive(Clone)]
pub struct Node(esker_series::Node);

impl Source for esker_series::Node {
    fn fill(&self, selection: &esker_array::Selection, out: &mut [u8]) -> Result<()> {
        self.read(selection, out)
    }
}

fn stored_as<T: Number>() -> Result<esker_series::Type> {
    in_openpmd(&T::stored_form().datatype)
}

impl Node {
    /// Its attributes, such as `unitSI`.
    pub fn attributes(&self) -> Attributes {
        Attributes::of(Owner::Series(self.0.clone()))
    }

    /// The names of its members, in order.
    pub fn names(&self) -> Result<Vec<BString>> {
        self.0.names()
    }

    /// Finds a member, or for a writer, makes it.
    pub fn get(&self, name: impl AsRef<[u8]>) -> Result<Self> {
        self.0.member(name.as_ref()).map(Self)
    }

    fn description(&self) -> Result<Description> {
        self.0
            .describe()?
            .ok_or_else(|| error!(WrongType, "it has no elements").in_file(self.0.series().name()))
    }

    /// Its length along each axis.
    pub fn shape(&self) -> Result<Vec<u64>> {
        Ok(self.description()?.shape.to_vec())
    }

    /// The type of its elements.
    pub fn datatype(&self) -> Result<Type> {
        Ok(Type::of(&self.description()?.element.datatype()))
    }

    /// Gives it a type and a shape. Once it has been written to, it can only grow.
    pub fn define<T: Number>(&self, shape: &[u64]) -> Result<()> {
        self.0.define(Some(stored_as::<T>()?), shape, None)
    }

    /// Gives it a shape, and one value for every element.
    pub fn define_constant<T: Number>(&self, shape: &[u64], value: T) -> Result<()> {
        self.define::<T>(shape)?;
        self.0.make_constant(&Value::new(stored_as::<T>()?, bytes_of(&[value]), false))
    }

    /// Reads the selected elements, in row-major order.
    pub fn read<T: Number>(&self, selection: impl Into<Selection>) -> Result<Vec<T>> {
        let Description { element, shape, .. } = self.description()?;
        let selection = selection.into().within(&shape)?;
        Transfer { array: &self.0, selection, datatype: &element.datatype(), rules: Rules::default() }.read()
    }

    /// Writes a box of elements, which must have the type that it was defined with.
    pub fn write<T: Number>(&self, selection: impl Into<Selection>, values: &[T]) -> Result<()> {
        let selection = selection.into().within(&self.description()?.shape)?.indices;
        let start = selection.0.iter().map(|axis| match *axis {
            Axis::Slice { start, step: 1, .. } => Ok(start),
            _ => Err(error!(Unsupported, "openPMD writes only boxes, not steps or lists")),
        });
        let start = start.collect::<Result<Dims>>()?;
        self.0.write(stored_as::<T>()?, Some(&start), &selection.shape(), bytes_of(values))
    }
}

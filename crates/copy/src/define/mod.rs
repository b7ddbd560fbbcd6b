//! The output's definitions: groups, types, dimensions, attributes and variables, in nccopy's order.

mod chunk_spec;
mod filter_spec;
mod omissions;
mod pipeline;
mod storage;

use esker_array::Class;
use esker_error::{Result, ensure, error, fail};
use esker_netcdf::{
    Attributes, Dimension, FILL_VALUE, File, Group, Kind, Storage, Type, TypeClass, UserType, Variable,
};
use foldhash::HashMap;

pub use chunk_spec::{ChunkSpecs, variable_spec};
pub use filter_spec::{FilterSpecs, parse_chain, removes_all_filters};
pub use omissions::is_plain;
pub use pipeline::{compresses, is_same_filter, pipeline};

use crate::Options;
use crate::gaps::keep_gaps;
use crate::join::{Join, Span};
use crate::names::{self, Chosen, Lacking, VariableId};
use crate::pair::{self, Pair};
use crate::report::{Report, in_vain, summary};
use crate::rounding::{Choice, QUANTISED};
use storage::Rules;

/// Attributes in which a netCDF-4 file describes itself. They would be false of a copy.
const PROVENANCE: [&str; 3] = ["_NCProperties", "_IsNetcdf4", "_SuperblockVersion"];

/// The options, checked against one input file.
pub struct Request<'a> {
    pub input: &'a File,
    /// The files that follow it.
    join: Option<&'a Join>,
    /// The groups to define, parents first.
    groups: Vec<Group>,
    chosen_groups: Chosen<i32>,
    chosen_variables: Chosen<VariableId>,
    rules: Rules<'a>,
    roundings: Choice,
    kind: Kind,
    /// What the options name and the file lacks, where that is allowed.
    pub lacking: Vec<String>,
}

/// What is left to do once the output is defined.
#[derive(Default)]
pub struct Definitions {
    /// The variables whose values are to be copied.
    pub pairs: Vec<Pair>,
    /// The variables that did not get a filter that `-F` named.
    passed_over: Vec<String>,
    /// Those that did not get the chunks that `-c` gave.
    unchunked: Vec<String>,
    /// Those that are quantised, and not compressed.
    rounded_in_vain: Vec<String>,
    /// Whether `-s` is given, and an output that could be compressed is not.
    is_shuffle_idle: bool,
}

impl Definitions {
    pub fn report(&self, options: &Options) -> Report {
        let least = options.min_chunk_bytes;
        let overridden = summary(&self.passed_over)
            .map(|names| format!("as in nccopy, -F has no effect on {names}: -d and `none` override it"));
        let dropped = summary(&self.unchunked).map(|names| {
            format!(
                "the chunks given for variable {names} are under {least} bytes, so they are not used; -M 0 keeps them"
            )
        });
        let in_vain = in_vain(&self.rounded_in_vain);
        let is_idle = self.is_shuffle_idle && options.deflate.is_none() && options.filters.is_empty();
        let idle = is_idle.then(|| "-s has no effect without compression; give -d or -F too".to_owned());
        let rounded = self.pairs.iter().filter(|pair| pair.rounding.is_some()).map(|pair| pair.name.clone());
        let warnings = [overridden, dropped, in_vain, idle].into_iter().flatten().collect();
        Report { warnings, rounded: rounded.collect(), ..Report::default() }
    }
}

impl<'a> Request<'a> {
    pub fn new(input: &'a File, join: Option<&'a Join>, options: &'a Options) -> Result<Self> {
        let root = input.root();
        let mut lacking = Lacking { is_allowed: options.in_a_tree, names: Vec::new() };
        let chunks = ChunkSpecs::parse(&options.chunks, &root, &mut lacking)?;
        let mut find = |path: &[u8]| names::variable_at(&root, path)?.as_ref().map(names::id_of).transpose();
        let filters = FilterSpecs::parse(&options.filters, "variable", &mut find, &mut lacking)?;
        let kind = input.kind()?;
        ensure!(
            options.groups.is_none() || kind == Kind::Netcdf4,
            Misuse,
            "a {} file has no groups",
            kind.name()
        );
        let all = names::all_groups(&root)?;
        let mut request = Self {
            input,
            join,
            groups: vec![root],
            chosen_groups: names::choose_groups(options.groups.as_ref(), &all)?,
            chosen_variables: names::choose_variables(options.variables.as_ref(), &all)?,
            rules: Rules { options, chunks, filters },
            roundings: Choice::new(&options.precisions, &all, &mut lacking)?,
            kind,
            lacking: lacking.names,
        };
        for (group, parent) in all.iter().filter_map(|group| Some((group, group.parent()?))) {
            if request.chosen_groups.is_defined(&group.id()?) {
                let held = parent == all[0] || request.chosen_groups.is_defined(&parent.id()?);
                ensure!(held, Misuse, "group {} cannot be copied without its parent", group.path()?);
                request.groups.push(group.clone());
            }
        }
        request.kind = options.kind.map_or_else(|| request.infer_kind(), Ok)?;
        let kind = request.kind.name();
        ensure!(
            request.kind.is_hdf5() || options.precisions.is_empty(),
            Misuse,
            "a {kind} file cannot be quantised"
        );
        ensure!(
            request.kind.is_hdf5() || options.chunk_goal.is_none(),
            Misuse,
            "a {kind} file has no chunks"
        );
        ensure!(
            request.kind.is_hdf5() || !options.cloud,
            Misuse,
            "a {kind} file has no pages: --cloud needs netCDF-4"
        );
        Ok(request)
    }

    pub fn options(&self) -> &Options {
        self.rules.options
    }

    /// The kind of file to make.
    pub fn kind(&self) -> Kind {
        self.kind
    }

    /// A warning if the output is classic, and flags ask for what only netCDF-4 has.
    pub fn ignored_flags(&self) -> Option<String> {
        let options = self.rules.options;
        let flags = [
            ("-d", options.deflate.is_some_and(|level| level > 0)),
            ("-s", options.shuffle),
            ("-c", !options.chunks.iter().all(|spec| spec.is_empty() || ChunkSpecs::removes_all(spec))),
            ("-F", !options.filters.iter().all(|spec| removes_all_filters(spec))),
        ];
        let flags = Vec::from_iter(flags.into_iter().filter(|it| it.1).map(|it| it.0));
        (!self.kind.is_hdf5() && !flags.is_empty()).then(|| {
            format!(
                "a {} file has no chunks or filters, so it ignores {}",
                self.kind.name(),
                flags.join(", ")
            )
        })
    }

    fn infer_kind(&self) -> Result<Kind> {
        let options = self.rules.options;
        if !options.filters.iter().all(|spec| removes_all_filters(spec)) {
            return Ok(Kind::Netcdf4);
        }
        let is_chunked = !options.chunks.is_empty() || options.chunk_goal.is_some();
        let is_rounded = !options.precisions.is_empty();
        let needs_hdf5 =
            is_rounded || options.deflate.unwrap_or(0) > 0 || options.shuffle || is_chunked || options.cloud;
        if self.kind.is_hdf5() || !needs_hdf5 {
            return Ok(self.kind);
        }
        // The classic model lacks CDF-5's types.
        let (root, holds) = (self.input.root(), |datatype: &Type| Kind::Netcdf4Classic.holds(datatype));
        let holds_all =
            |attributes: Attributes| attributes.list().map(|it| it.iter().all(|a| holds(a.datatype())));
        let mut classic = holds_all(root.attributes())?;
        for variable in root.variables()? {
            if self.chosen_variables.is_defined(&names::id_of(&variable)?) {
                classic &= holds(&variable.datatype()?) && holds_all(variable.attributes())?;
            }
        }
        Ok(if classic { Kind::Netcdf4Classic } else { Kind::Netcdf4 })
    }

    /// Defines everything in `output`, an empty file of [`Request::kind`].
    pub fn define(&self, output: &File) -> Result<Definitions> {
        // A classic file would else be written twice.
        output.set_fill(self.kind.is_hdf5())?;
        let mut twins =
            Twins { request: self, groups: <_>::default(), types: <_>::default(), axes: <_>::default() };
        for group in &self.groups {
            let twin = match group.parent() {
                None => output.root(),
                Some(parent) => {
                    self.needs(Kind::Netcdf4, "groups").map_err(|error| error.in_object(path_of(group)))?;
                    twins.groups[&parent.id()?].add_group(group.name()?)?
                }
            };
            twins.groups.insert(group.id()?, twin);
        }
        for group in &self.groups {
            for user in group.types()? {
                twins.user_type(&user)?;
            }
        }
        let is_shuffle_idle = self.options().shuffle && self.kind.is_hdf5();
        let mut definitions = Definitions { is_shuffle_idle, ..Definitions::default() };
        for group in &self.groups {
            twins.fill_group(group, &mut definitions)?;
        }
        output.end_definitions(None)?;
        Ok(definitions)
    }

    fn needs(&self, kind: Kind, what: impl std::fmt::Display) -> Result<()> {
        if self.kind == kind {
            return Ok(());
        }
        let refusal = error!(Unsupported, "a {} file cannot hold {what}", self.kind.name());
        Err(refusal.in_file(self.input.name()))
    }
}

fn path_of(group: &Group) -> String {
    group.path().unwrap_or_default().to_string()
}

/// The output's counterparts of what the input has, by the input's ids.
struct Twins<'a> {
    request: &'a Request<'a>,
    groups: HashMap<i32, Group>,
    types: HashMap<i32, UserType>,
    axes: HashMap<Dimension, Dimension>,
}

impl Twins<'_> {
    fn datatype(&mut self, datatype: &Type) -> Result<Type> {
        if let Type::User(user) = datatype {
            return self.user_type(user).map(Type::User);
        }
        if !self.request.kind.holds(datatype) {
            self.request.needs(Kind::Netcdf4, format_args!("the type {}", datatype.name()))?;
        }
        Ok(datatype.clone())
    }

    /// Defines the type on first need, after those that it is made of.
    fn user_type(&mut self, user: &UserType) -> Result<UserType> {
        if let Some(twin) = self.types.get(&user.id()) {
            return Ok(twin.clone());
        }
        self.request.needs(Kind::Netcdf4, format_args!("the user-defined type {}", user.name()))?;
        let mut class = user.class().clone();
        match &mut class {
            TypeClass::Compound { fields, .. } => {
                let Class::Compound(members) = &user.datatype().class else { unreachable!("it has fields") };
                if let Some(member) = members.get(fields.len()) {
                    fail!(Unsupported, "netCDF has no type for member {} of {}", member.name, user.name());
                }
                for (field, member) in fields.iter_mut().zip(members) {
                    // netCDF-C shows a plain HDF5 file's string of fixed length as its first character.
                    let width = member.datatype.size as u64 / field.shape.iter().product::<u64>().max(1);
                    field.shape.extend((field.datatype == Type::Char && width > 1).then_some(width));
                    field.datatype = self.datatype(&field.datatype)?;
                }
            }
            TypeClass::Vlen { base } => *base = self.datatype(base)?,
            TypeClass::Enum { .. } | TypeClass::Opaque { .. } => {}
        }
        let home = self.request.input.group_of_type(user)?;
        let left_out =
            || error!(Misuse, "type {} is in group {}, which is left out", user.name(), path_of(&home));
        let twin = self.groups.get(&home.id()?).ok_or_else(left_out)?.add_type(user.name(), class)?;
        self.types.insert(user.id(), twin.clone());
        Ok(twin)
    }

    /// `element` is the type of the variable that has them. Those that are `outdated` are left out.
    fn attributes(
        &mut self,
        from: &Attributes,
        to: &Attributes,
        element: Option<&Type>,
        outdated: &[&str],
    ) -> Result<()> {
        for attribute in from.list()?.iter().filter(|it| !outdated.iter().any(|name| it.name() == name)) {
            let name = attribute.name();
            // h5py stores a Python integer in 64 bits, which the classic model lacks.
            let too_wide = name == FILL_VALUE && !self.request.kind.holds(attribute.datatype());
            let narrowed = element.filter(|_| too_wide).and_then(|element| attribute.exactly_as(element));
            let attribute = narrowed.as_ref().unwrap_or(attribute);
            if !PROVENANCE.iter().any(|own| name == own) {
                let datatype = self.datatype(attribute.datatype());
                let set = datatype.and_then(|datatype| to.adopt(attribute, &datatype));
                set.map_err(|error| error.context(format_args!("attribute {name}")))?;
            }
        }
        Ok(())
    }

    fn fill_group(&mut self, group: &Group, definitions: &mut Definitions) -> Result<()> {
        let request = self.request;
        let twin = self.groups[&group.id()?].clone();
        for axis in group.dimensions()? {
            let fixed = request.rules.options.fix_unlimited || !axis.is_unlimited()?;
            let joined = request.join.filter(|join| join.dimension == axis);
            let len = || joined.map_or_else(|| axis.len(), |join| Ok(join.records()));
            let added = twin.add_dimension(axis.name()?, fixed.then(len).transpose()?)?;
            self.axes.insert(axis, added);
        }
        self.attributes(&group.attributes(), &twin.attributes(), None, &[])?;
        let group_has_values = request.chosen_groups.has_values(&group.id()?);
        for input in group.variables()? {
            let id = names::id_of(&input)?;
            if request.chosen_variables.is_defined(&id) {
                let name = names::shown_name(&input)?;
                let has_values = group_has_values && request.chosen_variables.has_values(&id);
                let added = self.variable(input, &twin, &name, has_values, definitions);
                added.map_err(|error| error.in_object(name))?;
            }
        }
        Ok(())
    }

    fn variable(
        &mut self,
        input: Variable,
        group: &Group,
        name: &str,
        has_values: bool,
        definitions: &mut Definitions,
    ) -> Result<()> {
        let span = self.request.join.map_or(Ok(None), |join| join.span(&input))?;
        let widened = span.as_ref().and_then(Span::widened);
        let datatype = self.datatype(widened.as_ref().unwrap_or(&input.datatype()?))?;
        let twin = |axis: &Dimension| match self.axes.get(axis) {
            Some(twin) => Ok(twin.clone()),
            None => Err(error!(Unsupported, "its dimension {} is not in a group above it", axis.name()?)),
        };
        let axes: Vec<Dimension> = input.dimensions()?.iter().map(twin).collect::<Result<_>>()?;
        let (mut storage, mut written) = (Storage::default(), None);
        let shape = pair::joined_shape(&input, span.as_ref())?;
        let mut outdated = span.as_ref().map_or(Vec::new(), |span| span.outdated.clone());
        let is_mixed = QUANTISED.iter().any(|name| outdated.contains(name));
        let rounding = self.request.roundings.rounding(&input, is_mixed)?;
        outdated.extend(rounding.iter().flat_map(|_| QUANTISED));
        ensure!(
            rounding.is_none() || widened.is_none(),
            Unsupported,
            "times that a join widens cannot be quantised"
        );
        if self.request.kind.is_hdf5() {
            let unmet;
            (storage, unmet) = self.request.rules.storage(&input, &datatype, &axes, shape.clone())?;
            span.iter().for_each(|span| span.adapt(&mut storage));
            storage.quantize = rounding.as_ref().map(|rounding| rounding.quantize());
            let is_compressed = storage.filters.iter().any(compresses);
            let is_in_vain = rounding.is_some() && !is_compressed;
            definitions.is_shuffle_idle &= !is_compressed;
            definitions.passed_over.extend(unmet.filter.then(|| name.to_owned()));
            definitions.unchunked.extend(unmet.chunks.then(|| name.to_owned()));
            definitions.rounded_in_vain.extend(is_in_vain.then(|| name.to_owned()));
            if has_values && span.is_none() {
                written = keep_gaps(&input, &mut storage)?;
            }
        }
        let output = group.add_variable_with(input.name()?, &datatype, &axes, storage)?;
        self.attributes(&input.attributes(), &output.attributes(), Some(&datatype), &outdated)?;
        span.iter().try_for_each(|span| span.amend(&output, &input))?;
        if has_values && !shape.contains(&0) {
            definitions.pairs.push(Pair { name: name.to_owned(), input, output, written, span, rounding });
        }
        Ok(())
    }
}

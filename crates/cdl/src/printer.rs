//! The walk over a file's groups, and the declarations in each.

use bstr::BString;
use esker_error::Result;
use esker_netcdf::{Attributes, Dimension, Group, Kind, Type, TypeClass, UserType, Variable};

use crate::page::Page;
use crate::value::Speller;
use crate::{Options, choice};

pub struct Printer<'a> {
    pub page: Page<'a>,
    pub options: &'a Options,
    pub kind: Kind,
    pub speller: Speller,
    /// The name in the latest `bounds` attribute, and the attributes beside it. ncdump forgets earlier ones.
    pub bounds: Option<(BString, Attributes)>,
    /// The names of the types in the current group and in each above it.
    scopes: Vec<foldhash::HashSet<BString>>,
    root: Group,
}

impl<'a> Printer<'a> {
    pub fn new(page: Page<'a>, root: Group, kind: Kind, options: &'a Options) -> Self {
        let speller = Speller::new(options);
        Self { page, options, kind, speller, bounds: None, scopes: Vec::new(), root }
    }

    pub fn file(&mut self) -> Result<()> {
        self.page.put("netcdf ").name(&self.options.name).put(" {\n");
        self.group(&self.root.clone())?;
        self.page.put("}\n");
        Ok(())
    }

    fn group(&mut self, group: &Group) -> Result<()> {
        let types = group.types()?;
        self.scopes.push(types.iter().map(|user| user.name().to_owned()).collect());
        self.types(&types)?;
        self.dimensions(&group.dimensions()?)?;
        let variables = group.variables()?;
        self.heading("variables", &variables);
        for variable in &variables {
            self.declaration(group, variable)?;
        }
        self.group_attributes(group)?;
        if !self.options.header_only && choice::wants_group(group, self.options)? {
            self.heading("data", &variables);
            for variable in choice::variables(group, self.options)? {
                self.data(&variable)?;
            }
        }
        for child in group.groups()? {
            let name = child.name()?;
            self.page.put("\n").margin().put("group: ").name(&name).put(" {\n");
            self.page.indent += 2;
            self.group(&child)?;
            self.page.margin().put("} // group ").name(&name).put("\n");
            self.page.indent -= 2;
        }
        self.scopes.pop();
        self.page.drain()
    }

    fn heading<T>(&mut self, title: &str, entries: &[T]) {
        if !entries.is_empty() {
            self.page.margin().put(title).put(":\n");
        }
    }

    fn types(&mut self, types: &[UserType]) -> Result<()> {
        self.heading("types", types);
        self.page.indent += 2;
        for user in types {
            self.page.margin();
            self.definition(user)?;
        }
        self.page.indent -= 2;
        Ok(())
    }

    fn definition(&mut self, user: &UserType) -> Result<()> {
        let name = user.name();
        match user.class() {
            TypeClass::Vlen { base } => {
                self.type_name(base)?.put("(*) ").name(name).put(" ;\n");
            }
            TypeClass::Opaque { size } => {
                self.page.put("opaque(").integer(*size).put(") ").name(name).put(" ;\n");
            }
            TypeClass::Enum { base, members } => {
                let start = self.page.text.len();
                self.page.put(base.name()).put(" enum ").name(name).put(" {").wrap_from(start);
                for (n, (member, value)) in members.iter().enumerate() {
                    let (start, end) =
                        (self.page.text.len(), if n + 1 < members.len() { ", " } else { "} ;\n" });
                    self.page.name(member).put(" = ").integer(*value).put(end).wrap_from(start);
                }
            }
            TypeClass::Compound { fields, .. } => {
                self.page.put("compound ").name(name).put(" {\n");
                for field in fields {
                    self.page.margin().put("  ");
                    self.type_name(&field.datatype)?.put(" ").name(&field.name);
                    if !field.shape.is_empty() {
                        self.page.put("(").integers(field.shape.iter().copied(), ", ").put(")");
                    }
                    self.page.put(" ;\n");
                }
                self.page.margin().put("}; // ").name(name).put("\n");
            }
        }
        Ok(())
    }

    /// A type has its path only if nothing of its name is in scope.
    pub fn type_name(&mut self, datatype: &Type) -> Result<&mut Page<'a>> {
        if let Type::User(user) = datatype
            && !self.scopes.iter().any(|names| names.contains(user.name()))
        {
            self.page.name(&self.root.file().group_of_type(user)?.path()?).put("/");
        }
        Ok(self.page.name(datatype.name()))
    }

    fn dimensions(&mut self, dimensions: &[Dimension]) -> Result<()> {
        self.heading("dimensions", dimensions);
        for dimension in dimensions {
            let (before, after) = if dimension.is_unlimited()? {
                (" = UNLIMITED ; // (", " currently)\n")
            } else {
                (" = ", " ;\n")
            };
            self.page
                .margin()
                .put("\t")
                .name(&dimension.name()?)
                .put(before)
                .integer(dimension.len()?)
                .put(after);
        }
        Ok(())
    }

    fn declaration(&mut self, group: &Group, variable: &Variable) -> Result<()> {
        let name = variable.name()?;
        self.page.margin().put("\t");
        self.type_name(&variable.datatype()?)?.put(" ").name(&name);
        let dimensions = variable.dimensions()?;
        for (n, dimension) in dimensions.iter().enumerate() {
            self.page.put(if n == 0 { "(" } else { ", " });
            self.dimension_name(group, dimension)?;
        }
        self.page.put(if dimensions.is_empty() { " ;\n" } else { ") ;\n" });
        self.attributes(Some(&name), &variable.attributes())?;
        if self.options.special && !matches!(self.kind, Kind::Classic | Kind::Offset64) {
            self.storage_attributes(variable)?;
        }
        self.page.drain()
    }

    /// A dimension that its bare name would not find gets the path of the nearest group where it does.
    fn dimension_name(&mut self, group: &Group, dimension: &Dimension) -> Result<()> {
        let name = dimension.name()?;
        let mut place = dimension.group();
        if place != *group {
            for candidate in std::iter::successors(Some(group.clone()), Group::parent) {
                if candidate.visible_dimension(&name)?.as_ref() == Some(dimension) {
                    place = candidate;
                    break;
                }
            }
        }
        if place != *group {
            self.page.name(&place.path()?).put(if place == self.root { "" } else { "/" });
        }
        self.page.name(&name);
        Ok(())
    }

    fn group_attributes(&mut self, group: &Group) -> Result<()> {
        let (attributes, is_root) = (group.attributes(), *group == self.root);
        if self.options.special || !attributes.list()?.is_empty() {
            let heading = if is_root { "// global attributes:\n" } else { "// group attributes:\n" };
            self.page.put("\n").margin().put(heading);
        }
        self.attributes(None, &attributes)?;
        if self.options.special && is_root {
            self.format_attributes(&attributes)?;
        }
        Ok(())
    }

    /// Whether the walk is in the root group.
    pub fn at_root(&self) -> bool {
        self.scopes.len() == 1
    }
}

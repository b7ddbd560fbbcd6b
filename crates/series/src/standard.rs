//! What the openPMD standard, version 1.1, says of a series' hierarchy and attributes.

use bstr::ByteSlice;
use esker_error::{Result, ensure, error, fail};

use crate::role::{CONTAINERS, Role};
use crate::tree::{Array, Entry, Id, Storage, TOP, Tree};
use crate::{Encoding, Type, Value};

fn one() -> Value {
    Value::double(1.0)
}

/// It has openPMD-api's type, so that either library can append to the other's steps.
fn no_offset() -> Value {
    Value::new(Type::F32, &[0; 4], false)
}

/// Gives a new entry the attributes that its role requires.
pub fn set_defaults(entry: &mut Entry) {
    let (zero, role) = (|| Value::double(0.0), entry.role);
    if role.is_record() {
        let is_length = role == Role::Record && matches!(&*entry.name, b"position" | b"positionOffset");
        entry.attributes.reserve(10);
        entry.set_default("unitDimension", || Value::doubles(&[is_length.into(), 0., 0., 0., 0., 0., 0.]));
    }
    match role {
        Role::Iteration => {
            entry.set_default("dt", one);
            entry.set_default("time", zero);
            entry.set_default("timeUnitSI", one);
        }
        Role::Mesh => {
            entry.set_default("axisLabels", || Value::strings(["x"]));
            entry.set_default("dataOrder", || Value::string("C"));
            entry.set_default("geometry", || Value::string("cartesian"));
            entry.set_default("gridGlobalOffset", || Value::doubles(&[0.0]));
            entry.set_default("gridSpacing", || Value::doubles(&[1.0]));
            entry.set_default("gridUnitSI", one);
            entry.set_default("timeOffset", no_offset);
        }
        Role::Record => entry.set_default("timeOffset", no_offset),
        _ if role.is_component() => set_component_defaults(entry),
        _ => {}
    }
}

pub fn set_component_defaults(entry: &mut Entry) {
    if matches!(entry.role, Role::Mesh | Role::MeshComponent) {
        entry.set_default("position", || Value::doubles(&[0.0]));
    }
    entry.set_default("unitSI", one);
}

pub fn new_root() -> Tree {
    let mut root = Tree::new(None);
    let entry = &mut root[TOP];
    entry.set_default("openPMD", || Value::string("1.1.0"));
    entry.set_default("openPMDextension", || Value::new(Type::U32, &[0; 4], false));
    entry.set_default("date", || Value::string(chrono::Utc::now().format("%F %T %z").to_string()));
    entry.set_default("software", || Value::string("Esker"));
    entry.set_default("softwareVersion", || Value::string(env!("CARGO_PKG_VERSION")));
    root
}

/// Records an encoding. `pattern` is the name of the files of a file-based series.
pub fn set_encoding(root: &mut Tree, encoding: Encoding, pattern: &[u8]) {
    let base: &[u8] = if encoding == Encoding::VariableBased { b"/data" } else { b"/data/%T/" };
    let format = if encoding == Encoding::FileBased { pattern } else { base };
    root[TOP].set(b"basePath", Value::string(base));
    root[TOP].set(b"iterationEncoding", Value::string(encoding.attribute()));
    root[TOP].set(b"iterationFormat", Value::string(format));
    root.touch(TOP);
}

/// What a root's attributes say of where things are.
#[derive(Clone)]
pub struct Outline {
    pub encoding: Encoding,
    /// Of meshes and of particles, from the iteration's group.
    paths: [Option<Vec<u8>>; 2],
}

/// A path without slashes at its ends.
pub fn trimmed(path: &[u8]) -> &[u8] {
    path.trim_with(|character| character == '/')
}

/// Version 2.0 is a draft, whose series are laid out as those of 1.1 are.
pub fn check_version(version: &[u8]) -> Result<()> {
    let is_known = version.starts_with(b"1.") || version.starts_with(b"2.0");
    ensure!(is_known, Unsupported, "openPMD version {:?} is not supported", version.as_bstr());
    Ok(())
}

impl Outline {
    /// `attribute` looks up one of the root's.
    pub fn read(attribute: impl Fn(&str) -> Option<Value>) -> Result<Self> {
        let text = |name: &str| attribute(name).and_then(|value| value.text().map(<[u8]>::to_vec));
        let required = |name: &str| {
            text(name).ok_or_else(|| {
                error!(WrongFormat, "it is not an openPMD series: it lacks the attribute {name}")
            })
        };
        let (version, base) = (required("openPMD")?, required("basePath")?);
        check_version(&version)?;
        let is_usual = matches!(trimmed(&base), b"data/%T" | b"data");
        ensure!(is_usual, Unsupported, "the basePath {} is not supported: only /data/%T/ is", base.as_bstr());
        let name = required("iterationEncoding")?;
        let Some(encoding) = Encoding::parse(&name) else {
            fail!(Damaged, "the iterationEncoding {} is unknown", name.as_bstr())
        };
        Ok(Self { encoding, paths: CONTAINERS.map(|(_, name, _)| text(name)) })
    }

    pub fn of(root: &Tree) -> Result<Self> {
        Self::read(|name| root[TOP].value(name).cloned())
    }

    /// Works out the role of each entry of an iteration that has just been read, and finds its constants.
    pub fn interpret(&self, tree: &mut Tree) {
        for ((role, _, usual), path) in CONTAINERS.into_iter().zip(&self.paths) {
            let mut names = trimmed(path.as_deref().unwrap_or(usual.as_bytes())).split_str("/");
            if let Some(id) = names.try_fold(TOP, |id, name| tree.child(id, name)) {
                tree[id].role = role;
            }
        }
        // A child comes after its parent.
        for id in tree.ids() {
            if tree[id].role == Role::Other {
                tree[id].role = tree[tree[id].parent].role.of_child(&tree[id].name);
            }
            let entry = &mut tree[id];
            entry.is_written = true;
            if (entry.role.is_record() || entry.role.is_component()) && entry.children.is_empty() {
                find_constant(entry);
            }
        }
    }
}

fn find_constant(entry: &mut Entry) {
    let (None, Some(value), Some(shape)) = (&entry.array, entry.value("value"), entry.value("shape")) else {
        return;
    };
    match shape.unsigned().filter(|_| value.count() == 1 && value.element() != Type::String) {
        Some(shape) => {
            entry.array =
                Some(Array { is_constant: true, ..Array::new(value.element(), shape, Storage::Nowhere) })
        }
        None => entry.fault = Some(error!(Damaged, "a constant needs one number and a shape of lengths")),
    }
}

/// The group of an iteration's meshes or particles, if it has one.
pub fn container(tree: &Tree, role: Role) -> Option<Id> {
    tree.ids().find(|&id| tree[id].role == role)
}

/// Finds or adds the group of an iteration's meshes or particles.
pub fn container_or_new(root: &Tree, tree: &mut Tree, role: Role) -> Result<Id> {
    if let Some(id) = container(tree, role) {
        return Ok(id);
    }
    let (_, name, usual) = CONTAINERS[usize::from(role == Role::Particles)];
    let path = root[TOP].value(name).and_then(Value::text).unwrap_or(usual.as_bytes());
    let id = tree.child_or_new(TOP, trimmed(path))?;
    ensure!(tree[id].role == Role::Other, Unsupported, "meshes and particles cannot share one group");
    tree[id].role = role;
    Ok(id)
}

/// Makes an iteration that is about to be written agree with the root: a path that the root names must exist, and
/// one that is in use must be named.
pub fn reconcile(root: &mut Tree, tree: &mut Tree) -> Result<()> {
    for (role, name, usual) in CONTAINERS {
        if root[TOP].value(name).is_some() {
            let id = container_or_new(root, tree, role)?;
            if !tree[id].is_written {
                tree.touch(id);
            }
        } else if container(tree, role).is_some_and(|id| tree[id].is_changed) {
            root[TOP].set(name.as_bytes(), Value::string(usual));
            root.touch(TOP);
        }
    }
    Ok(())
}

/// Whether an entry belongs in the file. One that was only looked at does not, nor a component with no dataset.
pub fn is_wanted(entry: &Entry) -> bool {
    entry.is_written || (entry.is_changed && (entry.array.is_some() || !entry.role.is_component()))
}

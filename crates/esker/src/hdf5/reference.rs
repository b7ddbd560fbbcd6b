//! References to objects and to parts of datasets.

use std::fmt;

use esker_array::{Class, Datatype, Region};
use esker_error::{Result, ensure, error, fail};
use esker_hdf5::Referent;

use super::{Dataset, Group, Object};
use crate::element::{Decoder, Element, Encoder, Form};
use crate::selection::Selection;

/// Points to a group or a dataset, whatever its name becomes. The default is the null reference.
///
/// It can be stored only in the file that it points into. Like any handle, it keeps that file open.
///
/// ```
/// use esker::hdf5::{File, Object, Reference};
/// # let folder = tempfile::tempdir().unwrap();
/// # let root = File::create(folder.path().join("a.h5"))?.root();
///
/// let dark = root.new_dataset().create_from("dark", &[3, 1, 4])?;
/// root.attributes().set("calibration", dark.reference())?;
///
/// let Object::Dataset(found) = root.attributes().value::<Reference>("calibration")?.open()? else { panic!() };
/// assert_eq!(found.read::<i32>(..)?, [3, 1, 4]);
/// # Ok::<(), esker::Error>(())
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Reference(Option<Pointer>);

/// Points to some elements of a dataset, and is otherwise like a [`Reference`]. [`Dataset::region`] makes one.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct RegionReference(Option<Pointer>);

#[derive(Clone, PartialEq, Eq)]
struct Pointer {
    file: esker_hdf5::File,
    target: esker_hdf5::Reference,
}

impl fmt::Debug for Pointer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} at {}", self.file.name(), self.target.address)
    }
}

impl Pointer {
    fn to(object: &esker_hdf5::Object, referent: Referent) -> Option<Self> {
        Some(Self { file: object.file().clone(), target: esker_hdf5::Reference::to(object, referent) })
    }
}

fn follow(pointer: &Option<Pointer>) -> Result<(esker_hdf5::Object, &Referent)> {
    let Pointer { file, target } =
        pointer.as_ref().ok_or_else(|| error!(NotFound, "the reference is null"))?;
    Ok((file.dereference(target)?, &target.referent))
}

impl Group {
    /// A reference to it.
    pub fn reference(&self) -> Reference {
        Reference(Pointer::to(&self.0, Referent::Object))
    }
}

impl Dataset {
    /// A reference to it.
    pub fn reference(&self) -> Reference {
        Reference(Pointer::to(&self.inner, Referent::Object))
    }

    /// A reference to the selected elements. A list of indices must rise.
    pub fn region(&self, selection: impl Into<Selection>) -> Result<RegionReference> {
        let region =
            selection.into().within(&self.inner.shape()?).and_then(|it| Region::from_selection(&it.indices));
        Ok(RegionReference(Pointer::to(
            &self.inner,
            Referent::Region(region.map_err(|error| self.blame(error))?),
        )))
    }
}

impl Reference {
    /// Whether it points nowhere.
    pub fn is_null(&self) -> bool {
        self.0.is_none()
    }

    /// Opens what it points to.
    pub fn open(&self) -> Result<Object> {
        Object::of(follow(&self.0)?.0)
    }
}

impl RegionReference {
    /// Whether it points nowhere.
    pub fn is_null(&self) -> bool {
        self.0.is_none()
    }

    /// Opens the dataset that it points into.
    pub fn dataset(&self) -> Result<Dataset> {
        follow(&self.0)?.0.into_dataset().map(Dataset::of)
    }

    /// Reads the elements that it points to.
    pub fn read<T: Element>(&self) -> Result<Vec<T>> {
        let (object, Referent::Region(region)) = follow(&self.0)? else {
            unreachable!("only regions are loaded")
        };
        let dataset = Dataset::of(object.into_dataset()?);
        let values =
            dataset.rules().decode(&*dataset.inner.datatype()?, || dataset.inner.read_region(region));
        values.map_err(|error| dataset.blame(error))
    }
}

fn holder(file: Option<&esker_hdf5::File>) -> Result<&esker_hdf5::File> {
    file.ok_or_else(|| error!(Unsupported, "only the datasets and attributes of esker::hdf5 hold references"))
}

/// In `own` an address has 8 bytes, and in the file it may have fewer.
fn store(pointer: &Option<Pointer>, own: &Datatype, out: &mut Encoder<'_>) -> Result<()> {
    let (file, Class::Reference(kind)) = (holder(out.file)?, &own.class) else { unreachable!() };
    let mut element = vec![0; own.size];
    if let Some(pointer) = pointer {
        ensure!(
            pointer.file == *file,
            Misuse,
            "a reference from another open file cannot be stored in this one"
        );
        let stored = file.encode_reference(*kind, &pointer.target)?;
        let (address, rest) = stored.split_at(stored.len() - (own.size - 8));
        element.iter_mut().zip(address).for_each(|(to, from)| *to = *from);
        element[8..].copy_from_slice(rest);
    }
    out.put(&element);
    Ok(())
}

fn load(own: &Datatype, input: &mut Decoder<'_>) -> Result<Option<Pointer>> {
    let (file, datatype) = (holder(input.file)?, input.references.unwrap_or(own));
    let (mut element, Class::Reference(kind)) = (input.take(datatype.size).to_vec(), &datatype.class) else {
        unreachable!()
    };
    if input.references.is_none() {
        element.drain(file.fitted(&Datatype::OBJECT_REFERENCE).size.min(8)..8);
    }
    let Some(target) = file.decode_reference(*kind, &element)? else { return Ok(None) };
    match (&target.referent, *own == Datatype::REGION_REFERENCE) {
        (Referent::Object, false) | (Referent::Region(_), true) => {
            Ok(Some(Pointer { file: file.clone(), target }))
        }
        (Referent::Object, true) => fail!(WrongType, "a reference points to a whole object: read Reference"),
        (Referent::Region(_), false) => {
            fail!(WrongType, "a reference points to a region: read RegionReference")
        }
        (Referent::Attribute(_), _) => fail!(Unsupported, "a reference points to an attribute"),
    }
}

macro_rules! references {
    ($($rust:ty => $datatype:expr),*) => {$(
        impl Element for $rust {
            fn stored_form() -> Form {
                Form::of($datatype)
            }

            fn store_element(value: &Self, out: &mut Encoder<'_>) -> Result<()> {
                store(&value.0, &$datatype, out)
            }

            fn load_element(input: &mut Decoder<'_>) -> Result<Self> {
                load(&$datatype, input).map(Self)
            }
        }
    )*};
}

references!(Reference => Datatype::OBJECT_REFERENCE, RegionReference => Datatype::REGION_REFERENCE);

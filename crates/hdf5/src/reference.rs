//! References to objects, regions and attributes (specification VIII), and reading through a region.

use bstr::BString;
use esker_array::datatype::ReferenceKind;
use esker_array::{Axis, Dims, Elements, Selection, byte_len, element_count};
use esker_error::{Result, ensure, error, fail};

use crate::footprint::Footprint;
use crate::format::global_heap::HeapId;
use crate::format::selection::{Region, Span};
use crate::format::{Cursor, Encoder};
use crate::{Dataset, File, Object, Purpose};

/// The kinds that a revised reference records in its first byte.
const OBJECT: u8 = 2;
const REGION: u8 = 3;
const ATTRIBUTE: u8 = 4;
const EXTERNAL: u8 = 1;
const WHAT: &str = "reference";

/// What an element of a reference type names.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Reference {
    /// The object's file, unless that is the one that holds the reference.
    pub file: Option<BString>,
    pub address: u64,
    pub referent: Referent,
}

/// The part of an object that a reference names.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Referent {
    Object,
    Region(Region),
    Attribute(BString),
}

impl Reference {
    /// A reference to be stored in the object's own file.
    pub fn to(object: &Object, referent: Referent) -> Self {
        Self { file: None, address: object.address(), referent }
    }
}

fn counted_string(cursor: &mut Cursor<'_>) -> Result<BString> {
    let len = cursor.u16()?;
    Ok(cursor.take(len.into())?.into())
}

fn put_counted_string(out: &mut Encoder, string: &[u8]) -> Result<()> {
    out.u16(
        u16::try_from(string.len()).map_err(|_| error!(Limit, "a reference's name is over 65,535 bytes"))?,
    );
    out.bytes(string);
    Ok(())
}

impl File {
    /// Decodes one element of this file. `None` is the null reference.
    pub fn decode_reference(&self, kind: ReferenceKind, element: &[u8]) -> Result<Option<Reference>> {
        let sizes = self.sizes();
        let mut cursor = Cursor::new(element, sizes, WHAT);
        let local = |address: Option<u64>, referent| {
            address.filter(|&address| address != 0).map(|address| Reference { file: None, address, referent })
        };
        match kind {
            ReferenceKind::Object => Ok(local(cursor.address()?, Referent::Object)),
            ReferenceKind::Region => {
                let Some(id) = HeapId::get(element, sizes) else { return Ok(None) };
                let stored = self.heap_object(id)?;
                let mut cursor = Cursor::new(&stored, sizes, WHAT);
                Ok(local(cursor.address()?, Referent::Region(Region::decode(&mut cursor)?)))
            }
            ReferenceKind::Revised(_) => self.decode_revised(&mut cursor),
        }
    }

    fn decode_revised(&self, element: &mut Cursor<'_>) -> Result<Option<Reference>> {
        let (kind, external) = (element.u8()?, element.u8()? & EXTERNAL != 0);
        // Only a reference to an object in the same file fits in the element. The others go on in the heap.
        let stored = match kind {
            0 => return Ok(None),
            OBJECT if !external => element.rest().to_vec(),
            OBJECT | REGION | ATTRIBUTE => {
                element.skip(4)?;
                let id = HeapId::get(element.rest(), self.sizes());
                self.heap_object(id.ok_or_else(|| element.damaged("it points nowhere"))?)?
            }
            _ => return Err(element.damaged(format!("its kind is {kind}"))),
        };
        let mut cursor = Cursor::new(&stored, self.sizes(), WHAT);
        let address_size = cursor.u8()?;
        let address = cursor.uint(address_size.into())?;
        let file = external.then(|| counted_string(&mut cursor)).transpose()?;
        let referent = match kind {
            OBJECT => Referent::Object,
            // The selection's length and the dataset's rank come first.
            REGION => Referent::Region(cursor.skip(8).and_then(|()| Region::decode(&mut cursor))?),
            _ => Referent::Attribute(counted_string(&mut cursor)?),
        };
        Ok(Some(Reference { file, address, referent }))
    }

    /// Makes an element of this file. All but a plain reference to an object is stored in the file's heap, so the
    /// file must be writable.
    pub fn encode_reference(&self, kind: ReferenceKind, reference: &Reference) -> Result<Vec<u8>> {
        let sizes = self.sizes();
        let mut out = Encoder::new(sizes);
        match (kind, &reference.referent, &reference.file) {
            (ReferenceKind::Object, Referent::Object, None) => out.address(Some(reference.address)),
            (ReferenceKind::Region, Referent::Region(region), None) => {
                let mut stored = Encoder::new(sizes);
                stored.address(Some(reference.address));
                region.encode(&mut stored)?;
                self.put_in_heap(&stored.finish(), &mut out)?;
            }
            (ReferenceKind::Revised(_), ..) => self.encode_revised(reference, &mut out)?,
            _ => fail!(WrongType, "the reference is not of the kind that the datatype holds"),
        }
        Ok(out.finish())
    }

    fn encode_revised(&self, reference: &Reference, out: &mut Encoder) -> Result<()> {
        let sizes = self.sizes();
        let mut stored = Encoder::new(sizes);
        stored.u8(sizes.address);
        stored.address(Some(reference.address));
        reference.file.as_ref().map_or(Ok(()), |file| put_counted_string(&mut stored, file))?;
        let kind = match &reference.referent {
            Referent::Object => OBJECT,
            Referent::Attribute(name) => put_counted_string(&mut stored, name).map(|()| ATTRIBUTE)?,
            Referent::Region(region) => {
                let mut selection = Encoder::new(sizes);
                region.encode(&mut selection)?;
                let rank = match region.rank() {
                    Some(rank) => rank,
                    None => self.dereference(reference)?.into_dataset()?.shape()?.len(),
                };
                stored.u32(selection.len() as u32);
                stored.u32(rank as u32);
                stored.bytes(&selection.finish());
                REGION
            }
        };
        let stored = stored.finish();
        out.bytes(&[kind, if reference.file.is_some() { EXTERNAL } else { 0 }]);
        if kind == OBJECT && reference.file.is_none() {
            out.bytes(&stored);
            out.zeros(sizes.of_address() + 10 - out.len());
            return Ok(());
        }
        out.u32(u32::try_from(stored.len()).map_err(|_| error!(Limit, "a reference takes over 4 GiB"))?);
        self.put_in_heap(&stored, out)
    }

    fn put_in_heap(&self, object: &[u8], out: &mut Encoder) -> Result<()> {
        let id = self.add_heap_object(object)?;
        out.address(Some(id.collection));
        out.u32(id.index);
        Ok(())
    }

    /// The object that a reference stored in this file names.
    pub fn dereference(&self, reference: &Reference) -> Result<Object> {
        let Some(name) = &reference.file else { return self.object_at(reference.address) };
        match self.linked(name, Purpose::ExternalLink)? {
            Some(file) => file.object_at(reference.address),
            None => fail!(NotFound, "a reference points into {name:?}, which cannot be found"),
        }
    }
}

impl Region {
    /// The region of a selection whose lists rise strictly.
    pub fn from_selection(selection: &Selection) -> Result<Self> {
        let span = |axis: &Axis| match *axis {
            Axis::Slice { start, step: 1, count } => Some(Span::range(start, count)),
            Axis::Slice { start, step, count } => Some(Span { start, stride: step, count, block: 1 }),
            Axis::List(_) => None,
        };
        if let Some(spans) = selection.0.iter().map(span).collect::<Option<Vec<_>>>() {
            return Ok(Self::hyperslab(spans));
        }
        let runs = selection.0.iter().map(runs).collect::<Result<Vec<_>>>()?;
        let (rank, counts) = (runs.len(), runs.iter().map(|runs| runs.len() as u64).collect::<Dims>());
        let mut corners = reserve(element_count(&counts)?, 2 * rank)?;
        for mut block in 0..element_count(&counts)? {
            let start = corners.len();
            corners.resize(start + 2 * rank, 0);
            for (axis, runs) in runs.iter().enumerate().rev() {
                (corners[start + axis], corners[start + rank + axis]) = runs[(block % counts[axis]) as usize];
                block /= counts[axis];
            }
        }
        Ok(if corners.is_empty() { Self::None } else { Self::Blocks { rank, corners } })
    }

    /// The first and the last index along each axis of an array of `shape`, unless the region is empty.
    pub fn bounds(&self, shape: &[u64]) -> Result<Option<Vec<(u64, u64)>>> {
        let Self::Points { rank, coordinates } = self else {
            return Ok(Footprint::new(self, shape)?.bounds());
        };
        let along = |axis| coordinates.iter().copied().skip(axis).step_by(*rank);
        Ok((0..*rank).map(|axis| along(axis).min().zip(along(axis).max())).collect())
    }

    /// The shape of the region's elements in an array of `shape`: one axis, unless they form a grid.
    pub fn selected_shape(&self, shape: &[u64]) -> Result<Dims> {
        Ok(match self {
            Self::Points { rank, coordinates } => Dims::from_elem((coordinates.len() / rank) as u64, 1),
            Self::None => Dims::from_elem(0, shape.len().max(1)),
            _ => match Footprint::new(self, shape)? {
                Footprint::Product(lines) => lines.iter().map(|line| line.len()).collect(),
                tree => Dims::from_elem(tree.count()?, 1),
            },
        })
    }

    /// The region as a selection if it forms a grid, or else as the coordinates of points.
    fn resolve(&self, shape: &[u64]) -> Result<Result<Selection, Vec<u64>>> {
        let rank = shape.len();
        ensure!(
            self.rank().is_none_or(|given| given == rank),
            Misuse,
            "the region does not have {rank} axes"
        );
        let inside =
            self.bounds(shape)?.iter().flatten().zip(shape).all(|(&(_, last), &extent)| last < extent);
        ensure!(inside, OutOfBounds, "the region reaches outside the dataset, of shape {shape:?}");
        if let Self::Points { coordinates, .. } = self {
            return Ok(Err(coordinates.clone()));
        }
        let footprint = Footprint::new(self, shape)?;
        if let Some(selection) = footprint.as_selection() {
            return Ok(Ok(selection));
        }
        let mut coordinates = reserve(footprint.count()?, rank)?;
        (0..footprint.count()?).for_each(|ordinal| footprint.push_point(ordinal, &mut coordinates));
        Ok(Err(coordinates))
    }
}

/// Room for `count` rows of `width` coordinates.
fn reserve(count: u64, width: usize) -> Result<Vec<u64>> {
    let mut coordinates = Vec::new();
    let reserved = coordinates.try_reserve_exact(byte_len(&[count], width)?);
    reserved
        .map(|()| coordinates)
        .map_err(|_| error!(Limit, "cannot hold a region of {count} parts in memory"))
}

/// The first and the last index of each run of neighbours.
fn runs(axis: &Axis) -> Result<Vec<(u64, u64)>> {
    let mut runs: Vec<(u64, u64)> = Vec::new();
    for index in (0..axis.count()).map(|n| axis.index(n)) {
        match runs.last_mut() {
            Some((_, last)) if index <= *last => fail!(Misuse, "the indices of a region must increase"),
            Some((_, last)) if index == *last + 1 => *last = index,
            _ => runs.push((index, index)),
        }
    }
    Ok(runs)
}

impl Dataset {
    /// The elements of a region, which have [`Region::selected_shape`].
    pub fn read_region(&self, region: &Region) -> Result<Elements> {
        match region.resolve(&self.shape()?)? {
            Ok(selection) => self.read(&selection),
            Err(coordinates) if coordinates.is_empty() => Ok(Elements::default()),
            Err(coordinates) => self.read_points(&coordinates),
        }
    }

    pub fn write_region(&self, region: &Region, values: &Elements) -> Result<()> {
        match region.resolve(&self.shape()?)? {
            Ok(selection) => self.write(&selection, values),
            Err(coordinates) if coordinates.is_empty() && values.bytes.is_empty() => Ok(()),
            Err(coordinates) => self.write_points(&coordinates, values),
        }
    }
}

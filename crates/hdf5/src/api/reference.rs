//! References to objects, regions and attributes (specification VIII).

use bstr::BString;
use esker_array::datatype::ReferenceKind;
use esker_error::{Result, error, fail};

use crate::format::global_heap::HeapId;
use crate::format::selection::Region;
use crate::format::{Cursor, Encoder, Release};
use crate::{File, Object, Purpose};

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
                let listed = (self.libver().low < Release::V110).then(|| region.listed()).flatten();
                if listed.is_none() {
                    self.libver()
                        .allow(Release::V110, "a region of so many blocks, or so far along an axis,")?;
                }
                listed.as_ref().unwrap_or(region).encode(&mut stored)?;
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

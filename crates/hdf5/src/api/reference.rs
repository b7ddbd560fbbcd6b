//! References to objects, regions and attributes (specification VIII).

use esker_array::datatype::ReferenceKind;
use esker_error::{Result, error, fail};

use crate::format::{Encoder, Release, selection};
use crate::object::reference::{ATTRIBUTE, EXTERNAL, OBJECT, REGION, Reference, Referent};
use crate::{File, Object, Purpose};

impl Reference {
    /// A reference to be stored in the object's own file.
    pub fn to(object: &Object, referent: Referent) -> Self {
        Self::new(None, object.address(), referent).pinned(object.file.0.home)
    }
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
        let found = Reference::decode(self.sizes(), &|id| self.heap_object(id), kind, element)?;
        Ok(found.map(|reference| reference.pinned(self.0.home)))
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
                let listed = (self.libver().low < Release::V110).then(|| selection::listed(region)).flatten();
                if listed.is_none() {
                    self.libver()
                        .allow(Release::V110, "a region of so many blocks, or so far along an axis,")?;
                }
                selection::encode(listed.as_ref().unwrap_or(region), &mut stored)?;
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
                selection::encode(region, &mut selection)?;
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

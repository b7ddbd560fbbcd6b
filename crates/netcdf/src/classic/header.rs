//! The header of a classic file: "The NetCDF Classic Format Specification", and PnetCDF's for CDF-5.

use bstr::{BString, ByteSlice};
use esker_array::{ByteOrder, Dims, Elements};
use esker_error::Result;
use esker_store::{Memory, Store};
use foldhash::HashMap;

use crate::attribute::AttributeList;
use crate::status::{refusal, require};
use crate::{Attribute, Kind, Type};

const DIMENSIONS: u64 = 10;
const VARIABLES: u64 = 11;
const ATTRIBUTES: u64 = 12;

/// The most dimensions that a variable can have.
pub const MAX_RANK: usize = 1024;
/// Where the record count lies.
pub const RECORDS_AT: u64 = 4;
pub const VERSION_AT: u64 = 3;
/// Set in the version while values move, so that no other library reads the file.
pub const HIDDEN: u8 = 0x80;

/// Turns big-endian elements into native ones, or back.
pub fn swap(bytes: &mut [u8], size: usize) {
    if ByteOrder::NATIVE == ByteOrder::Little && size > 1 {
        esker_array::convert::swap_bytes(bytes, size);
    }
}

#[derive(Clone, PartialEq)]
pub struct Dimension {
    pub name: BString,
    /// 0 for the record dimension.
    pub len: u64,
    /// How many rollbacks came before the definition. It tells a dropped handle from a new one with the same id.
    pub era: u32,
}

#[derive(Clone, PartialEq)]
pub struct Variable {
    pub name: BString,
    pub dimensions: Vec<usize>,
    pub attributes: AttributeList,
    pub datatype: Type,
    pub begin: u64,
    /// With 0 for the record dimension.
    pub shape: Dims,
    pub no_fill: bool,
    pub era: u32,
}

impl Variable {
    pub fn is_record(&self) -> bool {
        self.shape.first() == Some(&0)
    }

    /// The bytes of the values, or of one record's. Saturates below 2^63.
    pub fn size(&self) -> u64 {
        let fixed = self.shape.iter().filter(|&&len| len > 0);
        fixed.fold(self.datatype.size() as u64, |size, &len| size.saturating_mul(len)).min(i64::MAX as u64)
    }

    pub fn padded_size(&self) -> u64 {
        self.size().next_multiple_of(4)
    }

    /// A `_FillValue` of the wrong type or length does not count.
    pub fn fill_value(&self) -> Elements {
        self.attributes.fill_value(&self.datatype).cloned().unwrap_or_else(|| self.datatype.default_fill())
    }
}

#[derive(Clone, PartialEq)]
pub struct Header {
    pub kind: Kind,
    pub dimensions: Vec<Dimension>,
    pub attributes: AttributeList,
    pub variables: Vec<Variable>,
    pub dimension_ids: HashMap<BString, usize>,
    pub variable_ids: HashMap<BString, usize>,
}

/// Whether a file that begins with these bytes is a classic one, hidden or not.
pub fn is_classic([c, d, f, version]: [u8; 4]) -> bool {
    kind_of(&[c, d, f, version & !HIDDEN]).is_some()
}

/// The kind that a file's first four bytes name.
fn kind_of(magic: &[u8]) -> Option<Kind> {
    match magic {
        b"CDF\x01" => Some(Kind::Classic),
        b"CDF\x02" => Some(Kind::Offset64),
        b"CDF\x05" => Some(Kind::Data64),
        _ => None,
    }
}

/// The bytes in a count or a length.
fn count_size(kind: Kind) -> usize {
    if kind == Kind::Data64 { 8 } else { 4 }
}

fn offset_size(kind: Kind) -> usize {
    if kind == Kind::Classic { 4 } else { 8 }
}

impl Header {
    pub fn empty(kind: Kind) -> Self {
        Self {
            kind,
            dimensions: Vec::new(),
            attributes: AttributeList::default(),
            variables: Vec::new(),
            dimension_ids: HashMap::default(),
            variable_ids: HashMap::default(),
        }
    }

    pub fn push_dimension(&mut self, dimension: Dimension) {
        self.dimension_ids.entry(dimension.name.clone()).or_insert(self.dimensions.len());
        self.dimensions.push(dimension);
    }

    pub fn push_variable(&mut self, variable: Variable) {
        self.variable_ids.entry(variable.name.clone()).or_insert(self.variables.len());
        self.variables.push(variable);
    }

    /// The shape of a variable over `dimensions`, which must exist and have the record dimension only first.
    pub fn shape_over(&self, dimensions: &[usize]) -> Result<Dims> {
        let len = |(axis, &id): (usize, &usize)| {
            let missing =
                || refusal!(Damaged, EBADDIM, "a variable uses dimension {id}, which does not exist");
            let Dimension { name, len, .. } = self.dimensions.get(id).ok_or_else(missing)?;
            require!(
                *len > 0 || axis == 0,
                Misuse,
                EUNLIMPOS,
                "the unlimited dimension {name} must come first"
            );
            Ok(*len)
        };
        dimensions.iter().enumerate().map(len).collect()
    }

    /// Returns the header, its length, and the record count unless the file is marked as a stream.
    pub fn read(store: &dyn Store) -> Result<(Self, u64, Option<u64>)> {
        Self::parse(&mut Input::new(store, store.size()?))
    }

    /// The places of the bytes that pad the names in the start of a header.
    pub fn padding(start: &[u8]) -> Vec<usize> {
        let store = Memory::new(start.to_vec());
        let mut input = Input::new(&store, start.len() as u64);
        // It stops where the bytes end.
        let _ = Self::parse(&mut input);
        input.padding
    }

    fn parse(input: &mut Input<'_>) -> Result<(Self, u64, Option<u64>)> {
        let kind =
            kind_of(input.take(4)?).ok_or_else(|| refusal!(WrongFormat, ENOTNC, "not a netCDF file"))?;
        input.kind = kind;
        let records = Some(input.count()?).filter(|&count| count != u64::MAX >> (64 - 8 * count_size(kind)));
        let mut header = Self::empty(kind);
        for _ in 0..input.list(DIMENSIONS)? {
            header.push_dimension(Dimension { name: input.name()?, len: input.count()?, era: 0 });
        }
        header.attributes = input.attributes()?;
        for _ in 0..input.list(VARIABLES)? {
            let (name, rank) = (input.name()?, input.count()?);
            require!(rank <= MAX_RANK as u64, Damaged, EMAXDIMS, "variable {name} has {rank} dimensions");
            let dimensions = (0..rank).map(|_| Ok(input.count()? as usize)).collect::<Result<Vec<_>>>()?;
            let (attributes, datatype) = (input.attributes()?, input.datatype()?);
            // The stored size can overflow its field, so it is worked out instead.
            input.count()?;
            let begin = input.number(offset_size(kind))?;
            let shape = header.shape_over(&dimensions).map_err(|error| error.in_object(&name))?;
            let (no_fill, era) = (false, 0);
            header.push_variable(Variable {
                name,
                dimensions,
                attributes,
                datatype,
                begin,
                shape,
                no_fill,
                era,
            });
        }
        Ok((header, input.at as u64, records))
    }

    /// A count of records, as it is stored.
    pub fn count(&self, records: u64) -> Vec<u8> {
        records.to_be_bytes()[8 - count_size(self.kind)..].to_vec()
    }

    /// Of all but the count of records.
    pub fn checksum(&self) -> u64 {
        xxhash_rust::xxh3::xxh3_64(&self.encode(0))
    }

    pub fn encode(&self, records: u64) -> Vec<u8> {
        let mut output = Output { bytes: b"CDF".to_vec(), kind: self.kind };
        output.bytes.push(self.kind as u8);
        output.count(records);
        output.list(DIMENSIONS, self.dimensions.len());
        for dimension in &self.dimensions {
            output.name(&dimension.name);
            output.count(dimension.len);
        }
        output.attributes(&self.attributes);
        output.list(VARIABLES, self.variables.len());
        for variable in &self.variables {
            output.name(&variable.name);
            output.count(variable.dimensions.len() as u64);
            variable.dimensions.iter().for_each(|&id| output.count(id as u64));
            output.attributes(&variable.attributes);
            output.number(variable.datatype.id() as u64, 4);
            let most = if self.kind == Kind::Data64 { u64::MAX } else { u32::MAX.into() };
            output.count(variable.padded_size().min(most));
            output.number(variable.begin, offset_size(self.kind));
        }
        output.bytes
    }
}

/// The start of a file, read as far as it is needed.
struct Input<'a> {
    store: &'a dyn Store,
    size: u64,
    buffer: Vec<u8>,
    at: usize,
    kind: Kind,
    /// The places of the names' padding.
    padding: Vec<usize>,
}

impl<'a> Input<'a> {
    fn new(store: &'a dyn Store, size: u64) -> Self {
        Self { store, size, buffer: Vec::new(), at: 0, kind: Kind::Classic, padding: Vec::new() }
    }

    /// Takes `len` bytes and their padding.
    fn take(&mut self, len: u64) -> Result<&[u8]> {
        let fits = len <= self.size && self.at as u64 + len.next_multiple_of(4) <= self.size;
        require!(
            fits,
            Damaged,
            ETRUNC,
            "the file is truncated: it ends inside its header, at byte {}",
            self.size
        );
        let (start, have) = (self.at, self.buffer.len());
        self.at += len.next_multiple_of(4) as usize;
        if self.at > have {
            self.buffer.resize(self.at.max(have * 4).max(8192).min(self.size as usize), 0);
            self.store.read_at(have as u64, &mut self.buffer[have..])?;
        }
        Ok(&self.buffer[start..start + len as usize])
    }

    fn number(&mut self, size: usize) -> Result<u64> {
        Ok(self.take(size as u64)?.iter().fold(0, |number, &byte| number << 8 | u64::from(byte)))
    }

    fn count(&mut self) -> Result<u64> {
        self.number(count_size(self.kind))
    }

    fn list(&mut self, tag: u64) -> Result<u64> {
        let (at, found, count) = (self.at, self.number(4)?, self.count()?);
        require!(count == 0 || found == tag, Damaged, EINVAL, "the header has a wrong tag at byte {at}");
        Ok(count)
    }

    fn name(&mut self) -> Result<BString> {
        let (at, len) = (self.at, self.count()?);
        require!((1..=1 << 16).contains(&len), Damaged, EMAXNAME, "the name at byte {at} has {len} bytes");
        let name = self.take(len)?;
        let name = name[..name.find_byte(0).unwrap_or(name.len())].into();
        self.padding.extend(self.at - (len.wrapping_neg() % 4) as usize..self.at);
        Ok(name)
    }

    fn datatype(&mut self) -> Result<Type> {
        let (at, id) = (self.at, self.number(4)?);
        let datatype = Type::atomic(id as i32).filter(|datatype| Kind::Data64.holds(datatype));
        datatype
            .ok_or_else(|| refusal!(Damaged, EBADTYPE, "the header has the unknown type {id} at byte {at}"))
    }

    fn attributes(&mut self) -> Result<AttributeList> {
        let mut list = Vec::new();
        for _ in 0..self.list(ATTRIBUTES)? {
            let (name, datatype, count) = (self.name()?, self.datatype()?, self.count()?);
            let mut bytes = self.take(count.saturating_mul(datatype.size() as u64))?.to_vec();
            swap(&mut bytes, datatype.size());
            list.push(Attribute::new(&name, datatype, bytes.into()));
        }
        Ok(AttributeList::new(list))
    }
}

struct Output {
    bytes: Vec<u8>,
    kind: Kind,
}

impl Output {
    fn number(&mut self, number: u64, size: usize) {
        self.bytes.extend_from_slice(&number.to_be_bytes()[8 - size..]);
    }

    fn count(&mut self, count: u64) {
        self.number(count, count_size(self.kind));
    }

    fn list(&mut self, tag: u64, count: usize) {
        self.number(if count == 0 { 0 } else { tag }, 4);
        self.count(count as u64);
    }

    fn values(&mut self, values: &[u8], size: usize) {
        self.count((values.len() / size) as u64);
        let start = self.bytes.len();
        self.bytes.extend_from_slice(values);
        swap(&mut self.bytes[start..], size);
        self.bytes.resize(self.bytes.len().next_multiple_of(4), 0);
    }

    fn name(&mut self, name: &[u8]) {
        self.values(name, 1);
    }

    fn attributes(&mut self, attributes: &AttributeList) {
        self.list(ATTRIBUTES, attributes.list().len());
        for attribute in attributes.list().iter() {
            self.name(attribute.name());
            self.number(attribute.datatype().id() as u64, 4);
            self.values(&attribute.values().bytes, attribute.datatype().size());
        }
    }
}

//! `mmd.0`: FFS format descriptions, which give the layout of the records in `md.0`.

use std::hash::{DefaultHasher, Hasher};

use bstr::{BString, ByteSlice};
use esker_array::ByteOrder;
use esker_error::{Result, ensure, error};

use super::{Cursor, cut_short, pad, put_words, unsigned};

pub type Id = [u8; 12];

/// The two lengths and the id that stand before each description.
pub const PREFIX_SIZE: usize = 28;
const STRUCT_HEADER_SIZE: usize = 28;

pub struct Description {
    pub order: ByteOrder,
    pub pointer_size: u64,
    /// The record's own struct, then those that it uses.
    pub structs: Vec<Struct>,
}

pub struct Struct {
    pub name: BString,
    pub size: u64,
    pub fields: Vec<Field>,
}

pub struct Field {
    pub name: BString,
    /// `T[Field]` is a pointer to as many `T` as that sibling says.
    pub kind: BString,
    /// Of one `T`, for a pointer.
    pub size: u64,
    pub offset: u64,
}

impl Struct {
    /// A struct of eight-byte members, from the name, kind and size of each.
    pub fn of_words(name: &str, fields: &[(&str, &str, u64)]) -> Self {
        let field = |(&(name, kind, size), at): (&(&str, &str, u64), u64)| Field {
            name: name.into(),
            kind: kind.into(),
            size,
            offset: 8 * at,
        };
        Self {
            name: name.into(),
            size: 8 * fields.len() as u64,
            fields: fields.iter().zip(0..).map(field).collect(),
        }
    }

    pub fn find(&self, name: &str) -> Option<&Field> {
        self.fields.iter().find(|field| field.name == name)
    }

    pub fn field(&self, name: &str) -> Result<&Field> {
        self.find(name).ok_or_else(|| error!(Damaged, "the struct {} has no field {name}", self.name))
    }

    fn decode(entry: Cursor<'_>) -> Result<Self> {
        // Strings that overlap could make a small description take much memory.
        let mut budget = entry.bytes.len();
        let mut string = |offset| -> Result<BString> {
            let rest = entry.at(offset)?.bytes;
            let len = rest.find_byte(0).ok_or_else(cut_short)?;
            budget = budget.checked_sub(len).ok_or_else(cut_short)?;
            Ok(rest[..len].into())
        };
        let mut input = entry.at(4)?;
        let (name, count, size) = (string(input.unsigned(4)?)?, input.unsigned(4)?, input.unsigned(4)?);
        let mut input = entry.at(input.take(2)?[1].into())?;
        let field = |_| {
            let (name, kind) = (string(input.unsigned(4)?)?, string(input.unsigned(4)?)?);
            Ok(Field { name, kind, size: input.unsigned(4)?, offset: input.unsigned(4)? })
        };
        Ok(Self { name, size, fields: (0..count).map(field).collect::<Result<_>>()? })
    }

    fn encode(&self, out: &mut Vec<u8>) {
        let strings_at = STRUCT_HEADER_SIZE + 16 * self.fields.len();
        let mut strings = Vec::new();
        let mut string = |text: &[u8]| {
            let at = strings_at + strings.len();
            strings.extend_from_slice(text);
            strings.push(0);
            at as u64
        };
        let head = [string(&self.name), self.fields.len() as u64, self.size];
        let row = |field: &Field| [string(&field.name), string(&field.kind), field.size, field.offset];
        let rows: Vec<u64> = self.fields.iter().flat_map(row).collect();
        pad(&mut strings, 4);
        let options_at = strings_at + strings.len();
        let [len_high, len_low] = halves(options_at + 12).map(u16::to_be_bytes);
        let [options_high, options_low] = halves(options_at).map(u16::to_ne_bytes);
        let float_format = (2 - u16::from(BIG_ENDIAN)).to_ne_bytes();

        out.extend([len_low, [2, BIG_ENDIAN]].as_flattened());
        out.extend(head.iter().flat_map(|&number| (number as u32).to_ne_bytes()));
        let sizes = [8, STRUCT_HEADER_SIZE as u8];
        out.extend([sizes, float_format, options_low, [0, 8], len_high, options_high].as_flattened());
        out.extend(rows.iter().flat_map(|&number| (number as u32).to_ne_bytes()));
        out.extend(strings);
        out.extend([0; 12]);
    }
}

const BIG_ENDIAN: u8 = cfg!(target_endian = "big") as u8;

fn halves(number: usize) -> [u16; 2] {
    [(number >> 16) as u16, number as u16]
}

/// The id of the description that follows, and its length.
pub fn decode_prefix(mut input: Cursor<'_>) -> Result<(Id, u64)> {
    let (id_len, len) = (input.word()?, input.word()?);
    ensure!(id_len == 12, Damaged, "a format's id has {id_len} bytes, not 12");
    Ok((*input.bytes.first_chunk().ok_or_else(cut_short)?, len))
}

impl Description {
    pub fn decode(bytes: &[u8]) -> Result<Self> {
        let &[_, _, big_endian, version, more, ..] = bytes else { return Err(cut_short()) };
        ensure!(version == 2, Unsupported, "FFS format descriptions of version {version} are not supported");
        let order = if big_endian == 0 { ByteOrder::Little } else { ByteOrder::Big };
        let mut input = Cursor { bytes, order }.at(8)?;
        let mut description = Self { order, pointer_size: 0, structs: Vec::new() };
        for _ in 0..=more {
            let head = input.bytes.first_chunk::<STRUCT_HEADER_SIZE>().ok_or_else(cut_short)?;
            ensure!(matches!(head[16], 4 | 8), Damaged, "pointers cannot have {} bytes", head[16]);
            description.pointer_size = head[16].into();
            let len = unsigned(&[head[24], head[25], head[0], head[1]], ByteOrder::Big);
            description.structs.push(Struct::decode(Cursor { bytes: input.take(len)?, order })?);
        }
        Ok(description)
    }

    pub fn find(&self, name: &[u8]) -> Result<&Struct> {
        let found = self.structs.iter().find(|entry| entry.name == name);
        found.ok_or_else(|| error!(Damaged, "the format has no struct {}", name.as_bstr()))
    }

    pub fn has_pointers(&self) -> bool {
        let points = |field: &Field| field.kind == "string" || field.kind.ends_with(b"]");
        self.structs.iter().any(|entry| entry.fields.iter().any(points))
    }
}

/// A new format's id, and its entry in `mmd.0`.
pub fn encode(structs: &[Struct]) -> Result<(Id, Vec<u8>)> {
    let mut bytes = vec![0, 0, BIG_ENDIAN, 2, structs.len() as u8 - 1, 0, 0, 0];
    structs.iter().for_each(|entry| entry.encode(&mut bytes));
    ensure!(bytes.len() < 1 << 26, Limit, "the names of one step's variables take more than 64 MiB");
    let [high, low] = halves(bytes.len()).map(u16::to_be_bytes);
    bytes[..2].copy_from_slice(&low);
    bytes[6..8].copy_from_slice(&high);

    // Readers use the id only as a key, so any hash of the description will do.
    let mut hasher = DefaultHasher::new();
    hasher.write(&bytes);
    let mut id = [0; 12];
    id[..4].copy_from_slice(&(2 << 24 | bytes.len() as u32 >> 2).to_be_bytes());
    id[4..].copy_from_slice(&hasher.finish().to_be_bytes());

    pad(&mut bytes, 8);
    let mut entry = Vec::with_capacity(PREFIX_SIZE + bytes.len());
    put_words(&mut entry, &[12, bytes.len() as u64]);
    entry.extend(id);
    entry.extend(bytes);
    Ok((id, entry))
}

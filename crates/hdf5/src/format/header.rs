//! Object headers (specification IV.A.1). Both versions are read; version 2 is written.

use esker_error::{Result, ensure, fail};
use smallvec::SmallVec;

use super::{Cursor, Encoder, Extent, Sizes, bytes_for};

/// Message types.
pub mod kind {
    pub const NIL: u16 = 0;
    pub const DATASPACE: u16 = 1;
    pub const LINK_INFO: u16 = 2;
    pub const DATATYPE: u16 = 3;
    pub const OLD_FILL: u16 = 4;
    pub const FILL: u16 = 5;
    pub const LINK: u16 = 6;
    pub const EXTERNAL_FILES: u16 = 7;
    pub const LAYOUT: u16 = 8;
    pub const GROUP_INFO: u16 = 10;
    pub const PIPELINE: u16 = 11;
    pub const ATTRIBUTE: u16 = 12;
    pub const COMMENT: u16 = 13;
    pub const SHARED_TABLE: u16 = 15;
    pub const CONTINUATION: u16 = 16;
    pub const SYMBOL_TABLE: u16 = 17;
    pub const MODIFICATION_TIME: u16 = 18;
    pub const BTREE_K: u16 = 19;
    pub const DRIVER_INFO: u16 = 20;
    pub const ATTRIBUTE_INFO: u16 = 21;
    pub const LINK_COUNT: u16 = 22;
    pub const FILE_SPACE_INFO: u16 = 23;
    pub const CACHE_IMAGE: u16 = 24;
}

/// Message flags.
pub mod flag {
    pub const CONSTANT: u8 = 0x01;
    pub const SHARED: u8 = 0x02;
    pub const DO_NOT_SHARE: u8 = 0x04;
    pub const FAIL_IF_UNKNOWN_AND_WRITING: u8 = 0x08;
    pub const MARK_IF_UNKNOWN: u8 = 0x10;
    pub const WAS_UNKNOWN: u8 = 0x20;
    pub const FAIL_IF_UNKNOWN: u8 = 0x80;
}

/// The most bytes that one message can hold.
pub const MAX_MESSAGE: usize = 65_535;

#[derive(Debug, PartialEq, Eq)]
pub struct Message {
    pub kind: u16,
    pub flags: u8,
    /// An attribute's creation order, in a header that tracks it.
    pub order: u16,
    pub data: SmallVec<[u8; 56]>,
}

/// The derived one would copy a byte at a time.
impl Clone for Message {
    fn clone(&self) -> Self {
        Self { order: self.order, ..Self::new(self.kind, self.flags, &self.data) }
    }
}

impl Message {
    pub fn new(kind: u16, flags: u8, data: &[u8]) -> Self {
        Self { kind, flags, order: 0, data: SmallVec::from_slice(data) }
    }

    pub fn owning(kind: u16, data: Vec<u8>) -> Self {
        Self { kind, flags: 0, order: 0, data: SmallVec::from_vec(data) }
    }

    #[inline]
    fn is_unknown(&self) -> bool {
        self.kind > kind::CACHE_IMAGE || self.kind == 9
    }
}

/// An object's messages, and the blocks that hold them.
#[derive(Clone, Debug, Default)]
pub struct Header {
    pub old_version: bool,
    /// The bytes of the first block, which never moves or changes size.
    pub first_len: usize,
    pub continuations: SmallVec<[Extent; 1]>,
    pub link_count: u32,
    pub tracks_order: bool,
    pub indexes_order: bool,
    /// Access, modification, change and birth, in seconds.
    pub times: Option<[u32; 4]>,
    /// The most compact attributes and the fewest dense ones, if not the defaults.
    pub phase_change: Option<[u16; 2]>,
    /// All but the nil, continuation and link count messages.
    pub messages: Vec<Message>,
}

fn now() -> u32 {
    std::time::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs() as u32
}

impl Header {
    /// The header of a new object, which no link names yet.
    pub fn new(track_order: bool, track_times: bool) -> Self {
        let times = track_times.then(|| [now(); 4]);
        let messages = Vec::with_capacity(6);
        Self { tracks_order: track_order, indexes_order: track_order, times, messages, ..Self::default() }
    }

    /// Notes the time of a change, if the header keeps times.
    pub fn touch(&mut self) {
        if let Some([access, _, change, _]) = &mut self.times {
            (*access, *change) = (now(), now());
        }
    }

    /// Reads the fields before the first message, and says how long they are.
    pub fn decode_prefix(bytes: &[u8]) -> Result<(Self, usize)> {
        let mut cursor = Cursor::new(bytes, Sizes::EIGHT, "object header");
        let mut header = Self { link_count: 1, ..Self::default() };
        let len = if bytes.starts_with(b"OHDR") {
            cursor.skip(4)?;
            cursor.version(2..=2)?;
            let flags = cursor.u8()?;
            header.tracks_order = flags & 0x04 != 0;
            header.indexes_order = flags & 0x08 != 0;
            if flags & 0x20 != 0 {
                header.times = Some([cursor.u32()?, cursor.u32()?, cursor.u32()?, cursor.u32()?]);
            }
            if flags & 0x10 != 0 {
                header.phase_change = Some([cursor.u16()?, cursor.u16()?]);
            }
            cursor.uint(1 << (flags & 3))?.saturating_add(4)
        } else {
            ensure!(cursor.u8()? == 1, Damaged, "damaged object header: its signature is wrong");
            cursor.skip(3)?;
            header.old_version = true;
            header.link_count = cursor.u32()?;
            let len = cursor.u32()?;
            cursor.skip(4)?;
            len.into()
        };
        header.first_len = cursor.position().saturating_add(len as usize);
        Ok((header, cursor.position()))
    }

    /// Adds the messages of one block, given without its prefix and checksum.
    pub fn decode_messages(&mut self, bytes: &[u8], sizes: Sizes) -> Result<()> {
        let mut cursor = Cursor::new(bytes, sizes, "object header");
        let prefix = if self.old_version { 8 } else { self.message_prefix() };
        self.messages.reserve(if self.messages.is_empty() { 8 } else { bytes.len().min(2048) / 64 });
        while cursor.rest().len() >= prefix {
            let kind = if self.old_version { cursor.u16()? } else { cursor.u8()?.into() };
            let (len, flags) = (cursor.u16()?, cursor.u8()?);
            cursor.skip(if self.old_version { 3 } else { 0 })?;
            let order = if self.tracks_order { cursor.u16()? } else { 0 };
            let data = cursor.take(len.into())?;
            let mut fields = Cursor::new(data, sizes, "object header");
            match kind {
                kind::NIL => {}
                kind::CONTINUATION => {
                    self.continuations.push(Extent::new(fields.defined_address()?, fields.length()?))
                }
                kind::LINK_COUNT => {
                    fields.version(0..=0)?;
                    self.link_count = fields.u32()?;
                }
                _ => {
                    let message = Message { order, ..Message::new(kind, flags, data) };
                    if message.is_unknown() && flags & flag::FAIL_IF_UNKNOWN != 0 {
                        fail!(Unsupported, "the object needs header message type {kind}, which is unknown");
                    }
                    self.messages.push(message);
                }
            }
        }
        Ok(())
    }

    #[inline]
    pub fn find(&self, kind: u16) -> Option<&Message> {
        self.messages.iter().find(|message| message.kind == kind)
    }

    /// Replaces the message of `kind`, or adds it.
    pub fn set(&mut self, kind: u16, flags: u8, data: &[u8]) {
        let new = Message::new(kind, flags, data);
        match self.messages.iter_mut().find(|message| message.kind == kind) {
            Some(message) => *message = new,
            None => self.messages.push(new),
        }
    }

    pub fn remove(&mut self, kind: u16) {
        self.messages.retain(|message| message.kind != kind);
    }

    /// Does what unknown messages ask of a writer.
    pub fn allow_writing(&mut self) -> Result<()> {
        for message in self.messages.iter_mut().filter(|message| message.is_unknown()) {
            let allowed = message.flags & flag::FAIL_IF_UNKNOWN_AND_WRITING == 0 && message.kind < 256;
            ensure!(allowed, Unsupported, "unknown header message type {} forbids changes", message.kind);
            if message.flags & flag::MARK_IF_UNKNOWN != 0 {
                message.flags |= flag::WAS_UNKNOWN;
            }
        }
        Ok(())
    }

    fn message_prefix(&self) -> usize {
        if self.tracks_order { 6 } else { 4 }
    }

    fn continuation_len(&self, sizes: Sizes) -> usize {
        self.message_prefix() + sizes.of_address() + sizes.of_length()
    }

    /// The first block's bytes besides its messages and the field that counts them.
    fn overhead(&self) -> usize {
        10 + self.times.map_or(0, |_| 16) + self.phase_change.map_or(0, |_| 4)
    }

    /// Sizes a new header's first block for its present messages, a continuation and `spare` bytes more. It returns
    /// how many of the block's last bytes can change.
    pub fn fix_first_len(&mut self, sizes: Sizes, spare: usize) -> usize {
        let mut room = self.continuation_len(sizes) + spare;
        // pyfive knows a named type by its first message, so that stays here whatever its size. It never changes.
        if let ([only], None) = (&self.messages[..], self.times)
            && only.kind == kind::DATATYPE
            && only.data.len() > 1024
        {
            // The field that counts the messages' bytes takes up to 4, and so does the checksum.
            self.first_len = self.overhead() + 4 + self.message_prefix() + only.data.len() + room;
            return room + 8;
        }
        for message in &self.messages {
            // What does not fit a page goes to the continuation, which is never patched.
            if room + message.data.len() > 2048 {
                break;
            }
            room += self.message_prefix() + message.data.len();
        }
        self.first_len = self.overhead() + room + 2;
        self.first_len
    }

    fn put(&self, out: &mut Encoder, message: &Message) {
        let [low, high] = (message.data.len() as u16).to_le_bytes();
        out.bytes(&[message.kind as u8, low, high, message.flags]);
        if self.tracks_order {
            out.u16(message.order);
        }
        out.bytes(&message.data);
    }

    /// Encodes the first block. If the messages overflow it, `place` says where the one continuation block is
    /// stored. It is given the number of the first message there, and the means to encode that block.
    pub fn encode(
        &self,
        sizes: Sizes,
        place: impl FnOnce(usize, &dyn Fn() -> Vec<u8>) -> Result<Extent>,
    ) -> Result<Vec<u8>> {
        let prefix = self.message_prefix();
        let space = self.first_len.saturating_sub(self.overhead());
        let width = bytes_for(space.saturating_sub(1) as u64).next_power_of_two();
        let room = space.saturating_sub(width);
        let count = (self.link_count > 1).then(|| {
            Message::new(
                kind::LINK_COUNT,
                flag::DO_NOT_SHARE,
                &[&[0][..], &self.link_count.to_le_bytes()].concat(),
            )
        });
        let messages = self.messages.iter().chain(&count);

        let mut out = Encoder::with_capacity(sizes, self.first_len + 8);
        out.bytes(b"OHDR\x02");
        let bits = [self.tracks_order, self.indexes_order, self.phase_change.is_some(), self.times.is_some()];
        out.u8(bits
            .iter()
            .zip(2..)
            .fold(width.ilog2() as u8, |flags, (&set, bit)| flags | u8::from(set) << bit));
        self.times.iter().flatten().for_each(|&time| out.u32(time));
        self.phase_change.iter().flatten().for_each(|&limit| out.u16(limit));
        out.uint(room as u64, width);

        let end = out.len() + room;
        let total: usize = messages.clone().map(|message| prefix + message.data.len()).sum();
        let overflows = total > room;
        let reserved = if overflows { self.continuation_len(sizes) } else { 0 };
        ensure!(reserved <= room, Unsupported, "the object's header is too small to be continued");
        let mut placed = 0;
        for message in messages.clone() {
            if out.len() + prefix + message.data.len() + reserved > end {
                break;
            }
            self.put(&mut out, message);
            placed += 1;
        }
        if overflows {
            let rest = total - (out.len() + room - end);
            let block = place(placed, &|| {
                let mut more = Encoder::with_capacity(sizes, rest + 8);
                more.bytes(b"OCHK");
                messages.clone().skip(placed).for_each(|message| self.put(&mut more, message));
                more.checksum();
                more.finish()
            })?;
            let mut pointer = Encoder::new(sizes);
            pointer.address(Some(block.address));
            pointer.length(block.len);
            self.put(&mut out, &Message::new(kind::CONTINUATION, 0, &pointer.finish()));
        }
        while end - out.len() >= prefix {
            let left = end - out.len() - prefix;
            let len = if left > MAX_MESSAGE { MAX_MESSAGE / 2 } else { left };
            out.u8(kind::NIL as u8);
            out.u16(len as u16);
            out.zeros(prefix - 3 + len);
        }
        out.zeros(end - out.len());
        out.checksum();
        Ok(out.finish())
    }
}

//! The bytes of an encoded list. Each value is *passed*: written if the list is being encoded, and else read.

use crate::c::*;

pub struct Wire {
    written: Vec<u8>,
    /// What is still to be read, of a list that is being decoded.
    unread: Option<In<u8>>,
}

pub fn damaged() -> Failure {
    failure!(PLIST, CANTDECODE, "the encoded property list is damaged")
}

impl Wire {
    pub fn writing() -> Self {
        Self { written: Vec::new(), unread: None }
    }

    /// # Safety
    /// `encoded` is good for all that its own bytes announce, for as long as the result lasts.
    pub unsafe fn reading(encoded: In<u8>) -> Self {
        Self { written: Vec::new(), unread: Some(encoded) }
    }

    pub fn is_reading(&self) -> bool {
        self.unread.is_some()
    }

    pub fn into_bytes(self) -> Vec<u8> {
        self.written
    }

    /// The next bytes, which stay unread.
    pub fn peek(&self, len: usize) -> Result<&[u8]> {
        // SAFETY: by the contract of `reading`.
        unsafe { self.unread.unwrap_or(In::NULL).slice(len) }
    }

    pub fn bytes(&mut self, bytes: &mut [u8]) -> Result {
        match self.unread {
            Some(unread) => {
                bytes.copy_from_slice(self.peek(bytes.len())?);
                self.unread = Some(unread.offset(bytes.len() as isize));
            }
            None => self.written.extend_from_slice(bytes),
        }
        Ok(())
    }

    /// Bytes whose length has been passed.
    pub fn run(&mut self, bytes: &mut Vec<u8>, len: usize) -> Result {
        if self.is_reading() {
            *bytes = esker_array::zeroed(len)?;
        }
        self.bytes(bytes)
    }

    /// A number in `len` bytes.
    pub fn fixed<T: Copy + TryFrom<u64> + TryInto<u64>>(&mut self, value: &mut T, len: usize) -> Result {
        let number = (*value).try_into().ok().filter(|&number: &u64| len == 8 || number >> (8 * len) == 0);
        ensure!(
            number.is_some() || self.is_reading(),
            PLIST,
            CANTENCODE,
            "a property is too large to encode"
        );
        let mut bytes = number.unwrap_or(0).to_le_bytes();
        self.bytes(&mut bytes[..len])?;
        *value = u64::from_le_bytes(bytes).try_into().map_err(|_| damaged())?;
        Ok(())
    }

    pub fn byte<T: Copy + TryFrom<u64> + TryInto<u64>>(&mut self, value: &mut T) -> Result {
        self.fixed(value, 1)
    }

    /// A byte that has only one value.
    pub fn constant(&mut self, wanted: u8) -> Result {
        let mut found = wanted;
        self.byte(&mut found)?;
        if found == wanted { Ok(()) } else { Err(damaged()) }
    }

    pub fn flag(&mut self, flag: &mut bool) -> Result {
        let mut byte = u8::from(*flag);
        self.byte(&mut byte).map(|()| *flag = byte != 0)
    }

    pub fn int(&mut self, value: &mut c_int) -> Result {
        let mut bytes = value.to_le_bytes();
        self.bytes(&mut bytes).map(|()| *value = c_int::from_le_bytes(bytes))
    }

    pub fn real(&mut self, value: &mut f64) -> Result {
        let mut bytes = value.to_le_bytes();
        self.bytes(&mut bytes).map(|()| *value = f64::from_le_bytes(bytes))
    }

    /// Their size, and then each.
    pub fn reals<const N: usize>(&mut self, values: [&mut f64; N]) -> Result {
        self.constant(8)?;
        values.into_iter().try_for_each(|value| self.real(value))
    }

    /// Their size, and then each.
    pub fn unsigned<const N: usize>(&mut self, values: [&mut c_uint; N]) -> Result {
        self.constant(4)?;
        values.into_iter().try_for_each(|value| self.fixed(value, 4))
    }

    /// A number in as few bytes as it needs, after their count. `None` has no bytes.
    pub fn optional<T: Copy + TryFrom<u64> + TryInto<u64>>(&mut self, value: &mut Option<T>) -> Result {
        let given = value.and_then(|value| value.try_into().ok()).filter(|_| !self.is_reading());
        let (mut number, mut len) = given.map_or((0, 0), |it: u64| (it, it.max(1).ilog2() as usize / 8 + 1));
        self.byte(&mut len)?;
        if len > 8 {
            return Err(damaged());
        }
        self.fixed(&mut number, len)?;
        *value = (len > 0).then(|| number.try_into().map_err(|_| damaged())).transpose()?;
        Ok(())
    }

    pub fn size<T: Copy + TryFrom<u64> + TryInto<u64>>(&mut self, value: &mut T) -> Result {
        let mut given = Some(*value);
        self.optional(&mut given)?;
        given.map(|given| *value = given).ok_or_else(damaged)
    }

    /// Bytes after their length.
    pub fn counted(&mut self, bytes: &mut Vec<u8>) -> Result {
        let mut len = bytes.len();
        self.size(&mut len)?;
        self.run(bytes, len)
    }

    /// Bytes before a terminator.
    pub fn terminated(&mut self, text: &mut Vec<u8>) -> Result {
        // SAFETY: by the contract of `reading`.
        let found = self.unread.map(|unread| unsafe { unread.cast::<c_char>().required() }).transpose()?;
        self.run(text, found.map_or(text.len(), <[u8]>::len))?;
        self.constant(0)
    }

    /// Items whose count has been passed. Each that is read starts as `blank`.
    pub fn items<T: Clone>(
        &mut self,
        items: &mut Vec<T>,
        count: usize,
        blank: T,
        mut pass: impl FnMut(&mut Self, &mut T) -> Result,
    ) -> Result {
        if self.is_reading() {
            items.clear();
        }
        for number in 0..count {
            items.resize(items.len().max(number + 1), blank.clone());
            pass(self, &mut items[number])?;
        }
        Ok(())
    }
}

//! The output: a buffer, the indentation of nested groups, and line wrapping.

use std::io::Write;

use esker_error::{Error, Result};

use crate::{escape, number};

const FLUSH_AT: usize = 1 << 16;

pub struct Page<'a> {
    pub text: Vec<u8>,
    /// Spaces before each line of the current group.
    pub indent: usize,
    /// The column as ncdump reckons it. Only wrapped items move it, so it is often not the true one.
    pub column: usize,
    pub line_length: usize,
    sink: &'a mut dyn Write,
}

impl<'a> Page<'a> {
    pub fn new(sink: &'a mut dyn Write, line_length: usize) -> Self {
        Self { text: Vec::new(), indent: 0, column: 0, line_length, sink }
    }

    #[inline]
    pub fn put(&mut self, text: impl AsRef<[u8]>) -> &mut Self {
        self.text.extend_from_slice(text.as_ref());
        self
    }

    pub fn name(&mut self, name: &[u8]) -> &mut Self {
        escape::push_name(&mut self.text, name);
        self
    }

    pub fn integer(&mut self, value: impl itoa::Integer) -> &mut Self {
        number::push_integer(&mut self.text, value);
        self
    }

    pub fn integers(&mut self, values: impl IntoIterator<Item: itoa::Integer>, separator: &str) -> &mut Self {
        for (n, value) in values.into_iter().enumerate() {
            self.put(if n > 0 { separator } else { "" }).integer(value);
        }
        self
    }

    /// Starts a line with the group's indentation.
    pub fn margin(&mut self) -> &mut Self {
        self.text.resize(self.text.len() + self.indent, b' ');
        self
    }

    /// Treats the text from `start` on as one item, and moves it to a new line if it does not fit.
    #[inline]
    pub fn wrap_from(&mut self, start: usize) {
        let len = self.text.len() - start;
        if self.column + len + 2 > self.line_length && len > 2 {
            self.column = self.indent + 4;
            self.text.resize(start + len + 1 + self.column, b' ');
            self.text.copy_within(start..start + len, start + 1 + self.column);
            self.text[start..=start + self.column].fill(b' ');
            self.text[start] = b'\n';
        }
        self.column = if self.text[start..].last() == Some(&b'\n') { self.indent } else { self.column + len };
    }

    pub fn put_wrapped(&mut self, item: &str) {
        let start = self.text.len();
        self.put(item).wrap_from(start);
    }

    /// Writes the buffer out if it is full. Not to be called in the middle of an item.
    #[inline]
    pub fn drain(&mut self) -> Result<()> {
        if self.text.len() >= FLUSH_AT { self.flush() } else { Ok(()) }
    }

    pub fn flush(&mut self) -> Result<()> {
        let written = self.sink.write_all(&self.text).and_then(|()| self.sink.flush());
        self.text.clear();
        written.map_err(|error| Error::from(error).in_file("standard output"))
    }
}

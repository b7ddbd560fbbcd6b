//! Lays a variable's values out in rows, with their braces, separators and annotations.

use esker_array::Dims;
use esker_error::Result;

use crate::escape::{Quoting, without_trailing_nulls};
use crate::page::Page;
use crate::{Indexing, Options};

/// The Fortran index that ncdump gives a scalar on 64-bit Linux, where it reads before its list of indices.
const SCALAR_FORTRAN_INDEX: u64 = 34;

/// Takes a variable's values in row-major order. A scalar is a row of one.
pub struct Rows<'p, 'a> {
    page: &'p mut Page<'a>,
    options: &'p Options,
    name: &'p [u8],
    shape: &'p [u64],
    /// The unlimited axes after the first axis. A run along one of them stands in braces.
    braced: Vec<usize>,
    /// The current row's indices along all axes but the last.
    row: Dims,
    row_len: u64,
    /// How many of the current row's values have been taken.
    taken: u64,
    /// Nulls that are printed only if the row goes on with something else.
    held_nulls: u64,
}

impl<'p, 'a> Rows<'p, 'a> {
    pub fn begin(
        page: &'p mut Page<'a>,
        options: &'p Options,
        name: &'p [u8],
        shape: &'p [u64],
        braced: Vec<usize>,
    ) -> Self {
        page.put("\n").margin().put(" ").name(name).put(if shape.len() > 1 { " =\n  " } else { " = " });
        page.column = page.indent + if shape.len() > 1 { 2 } else { name.len() + 4 };
        let (row, row_len) = (shape.iter().skip(1).map(|_| 0).collect(), shape.last().map_or(1, |&len| len));
        Self { page, options, name, shape, braced, row, row_len, taken: 0, held_nulls: 0 }
    }

    /// Takes one value, which `spell` appends.
    #[inline(always)]
    pub fn value(&mut self, spell: impl FnOnce(&mut Vec<u8>) -> Result<()>) -> Result<()> {
        if self.taken == 0 {
            self.open_row();
        }
        let start = self.page.text.len();
        spell(&mut self.page.text)?;
        self.taken += 1;
        if self.taken == self.row_len {
            self.close_row(start);
        } else if self.options.annotate_values {
            self.page.put(", ");
            self.annotate_value();
        } else {
            self.page.put(", ").wrap_from(start);
        }
        self.page.drain()
    }

    /// Takes characters. Each row is one text, without the nulls at its end.
    pub fn text(&mut self, mut text: &[u8]) -> Result<()> {
        while !text.is_empty() {
            if self.taken == 0 {
                self.open_row();
                self.page.put("\"");
            }
            let part;
            (part, text) = text.split_at((self.row_len - self.taken).min(text.len() as u64) as usize);
            let visible = without_trailing_nulls(part);
            if !visible.is_empty() {
                for _ in 0..std::mem::take(&mut self.held_nulls) {
                    self.page.put("\\000").drain()?;
                }
                Quoting::Row.push(&mut self.page.text, visible);
            }
            self.held_nulls += (part.len() - visible.len()) as u64;
            self.taken += part.len() as u64;
            if self.taken == self.row_len {
                self.held_nulls = 0;
                let end = self.page.put("\"").text.len();
                self.close_row(end);
            }
            self.page.drain()?;
        }
        Ok(())
    }

    /// Whether the row is the last of a run along `axis`.
    fn ends(&self, axis: usize) -> bool {
        self.row.iter().zip(self.shape).skip(axis).all(|(index, len)| index + 1 == *len)
    }

    fn open_row(&mut self) {
        for &axis in &self.braced {
            if self.row[axis..].iter().all(|&index| index == 0) {
                self.page.put_wrapped("{");
            }
        }
        if self.options.annotate_rows && !self.row.is_empty() {
            self.annotate_row();
        }
    }

    /// The row's last value stands from `start` on.
    fn close_row(&mut self, start: usize) {
        for &axis in &self.braced {
            if self.ends(axis) {
                self.page.put("}");
            }
        }
        let last = self.ends(0);
        if self.options.annotate_values {
            self.page.put(if last { ";" } else { "," });
            self.annotate_value();
        } else {
            self.page.wrap_from(start);
            self.page.put(if last { " ;\n" } else { ",\n  " });
            self.page.column = self.page.indent + if last { 0 } else { 2 };
        }
        self.taken = 0;
        for (index, len) in self.row.iter_mut().zip(self.shape).rev() {
            *index += 1;
            if *index < *len {
                break;
            }
            *index = 0;
        }
    }

    fn annotate_row(&mut self) {
        let (page, len) = (&mut *self.page, self.row_len);
        page.put("// ").name(self.name).put("(");
        let (c, fortran) = (self.row.iter().copied(), self.row.iter().rev().map(|index| index + 1));
        match (self.options.indexing, len) {
            (Indexing::C, 1) => page.integers(c, ",").put(",0"),
            (Indexing::C, _) => page.integers(c, ",").put(", 0-").integer(len - 1),
            (Indexing::Fortran, 1) => page.put("1,").integers(fortran, ","),
            (Indexing::Fortran, _) => page.put("1-").integer(len).put(" ,").integers(fortran, ","),
        };
        page.put(")\n").margin().put("    ");
        page.column = page.indent + 4;
    }

    fn annotate_value(&mut self) {
        let indices = self.row.iter().copied().chain([self.taken - 1]);
        let page = self.page.put("  // ").name(self.name).put("(");
        match self.options.indexing {
            Indexing::C => page.integers(indices, ","),
            Indexing::Fortran if self.shape.is_empty() => page.integer(SCALAR_FORTRAN_INDEX),
            Indexing::Fortran => page.integers(indices.rev().map(|index| index + 1), ","),
        };
        page.put(")\n    ");
    }
}

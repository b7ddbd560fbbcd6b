//! Names and text with CDL's escapes.

/// The text as C sees it.
pub fn until_null(text: &[u8]) -> &[u8] {
    &text[..text.iter().position(|&byte| byte == 0).unwrap_or(text.len())]
}

pub fn without_trailing_nulls(text: &[u8]) -> &[u8] {
    &text[..text.iter().rposition(|&byte| byte != 0).map_or(0, |last| last + 1)]
}

pub fn push_name(out: &mut Vec<u8>, name: &[u8]) {
    if name.first().is_some_and(u8::is_ascii_digit) {
        out.push(b'\\');
    }
    for &byte in name {
        if byte.is_ascii_control() {
            out.extend_from_slice(format!("\\%{byte:02x}").as_bytes());
        } else if byte == b' ' || byte.is_ascii_punctuation() && !b"%+-./@_".contains(&byte) {
            out.extend_from_slice(&[b'\\', byte]);
        } else {
            out.push(byte);
        }
    }
}

/// Where a text stands. ncdump escapes each a little differently.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Quoting {
    /// An attribute of a netCDF-4 file.
    Attribute,
    /// An attribute in the classic model, where a text may go on in a second pair of quotes.
    ClassicAttribute,
    /// A row of a `char` variable.
    Row,
    /// A `string` value, other than directly in an attribute.
    String,
    /// A `char` field of a compound.
    Field,
}

impl Quoting {
    /// Appends `text` in quotes, without the nulls at its end.
    pub fn push_quoted(self, out: &mut Vec<u8>, text: &[u8]) {
        out.push(b'"');
        self.push(out, without_trailing_nulls(text));
        out.push(b'"');
    }

    pub fn push(self, out: &mut Vec<u8>, text: &[u8]) {
        for &byte in text {
            match (byte, self) {
                (b'\\' | b'\'' | b'"', _) | (0x08..=0x0d, Self::Field) => {
                    out.extend_from_slice(&[b'\\', byte])
                }
                (b' '..=b'~', _) | (0x80.., Self::Attribute | Self::ClassicAttribute | Self::String) => {
                    out.push(byte)
                }
                (b'\n', Self::ClassicAttribute) => out.extend_from_slice(b"\\n\",\n\t\t\t\""),
                (b'\n', Self::Row) => out.extend_from_slice(b"\\n\",\n    \""),
                // A vertical tab, which ncdump spells as a newline here.
                (0x0b, Self::String) => out.extend_from_slice(b"\\n"),
                (0x08..=0x0d, _) => out.extend_from_slice(&[b'\\', b"btnvfr"[usize::from(byte - 0x08)]]),
                _ => out.extend_from_slice(&[
                    b'\\',
                    b'0' + (byte >> 6),
                    b'0' + (byte >> 3 & 7),
                    b'0' + (byte & 7),
                ]),
            }
        }
    }
}

//! The entries of a `.netrc` file, read as curl reads them.
//!
//! The file serves other programs too, so what is not understood is passed over and spoils no other entry.

#[derive(Debug, Default, PartialEq)]
pub struct Entry {
    pub machine: String,
    pub login: Vec<u8>,
    pub password: Option<Vec<u8>>,
}

/// Takes the next word off `text`. One in double quotes may hold spaces and backslash escapes.
fn word(text: &mut &[u8]) -> Option<Vec<u8>> {
    *text = text.trim_ascii_start();
    if *text.first()? != b'"' {
        let end = text.iter().position(u8::is_ascii_whitespace).unwrap_or(text.len());
        return text.split_off(..end).map(Vec::from);
    }
    let (mut word, mut bytes) = (Vec::new(), text[1..].iter());
    while let Some(&byte) = bytes.next().filter(|&&byte| byte != b'"' && byte != b'\n') {
        word.push(match if byte == b'\\' { bytes.next() } else { None } {
            Some(b'n') => b'\n',
            Some(b'r') => b'\r',
            Some(b't') => b'\t',
            escaped => *escaped.unwrap_or(&byte),
        });
    }
    *text = bytes.as_slice();
    Some(word)
}

/// Takes the rest of the line off `text`, and says whether that was blank.
fn skip_line(text: &mut &[u8]) -> bool {
    let end = text.iter().position(|&byte| byte == b'\n').map_or(text.len(), |at| at + 1);
    text.split_off(..end).is_none_or(|line| line.trim_ascii().is_empty())
}

/// The `default` entry is left out: it would give its password to any host that a link or a redirect names.
pub fn entries(text: &[u8]) -> Vec<Entry> {
    let text = &mut text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text);
    let (mut entries, mut entry) = (Vec::new(), Entry::default());
    while let Some(keyword) = word(text) {
        match &keyword.to_ascii_lowercase()[..] {
            b"machine" => {
                let machine = String::from_utf8_lossy(&word(text).unwrap_or_default()).into_owned();
                entries.push(std::mem::replace(&mut entry, Entry { machine, ..Entry::default() }));
            }
            b"default" => entries.push(std::mem::take(&mut entry)),
            b"login" | b"user" => entry.login = word(text).unwrap_or_default(),
            b"password" => entry.password = word(text),
            b"account" => drop(word(text)),
            b"macdef" => {
                skip_line(text);
                while !skip_line(text) {}
            }
            [b'#', ..] => _ = skip_line(text),
            _ => {}
        }
    }
    entries.into_iter().chain([entry]).filter(|it| !it.machine.is_empty() && it.password.is_some()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quotes_comments_and_macros_are_understood_and_the_default_is_dropped() {
        let text = "# machine no login x password y\r\nmachine a\r\n  login me password \"p \\\"q\\\\\" # why\n\
                    macdef init\nmachine inside login x password y\n\n\
                    machine bare login me\ndefault login all password secret\n\
                    MACHINE b account machine password #1\\x login default";
        let entry = |machine: &str, login: &str, password: &str| Entry {
            machine: machine.into(),
            login: login.into(),
            password: Some(password.into()),
        };
        assert_eq!(entries(text.as_bytes()), [entry("a", "me", "p \"q\\"), entry("b", "default", "#1\\x")]);
        assert!((0..text.len()).all(|len| entries(&text.as_bytes()[..len]).len() <= 2));
    }
}

//! What a path names: a local file, or an object behind a URL.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use esker_error::{Result, ensure};

use crate::{Access, Disk, Locking, Store};

/// Opens what `path` names. A URL can only be read.
pub fn open(path: &Path, access: Access, locking: Locking) -> Result<Arc<dyn Store>> {
    if !is_url(path) {
        return Ok(Arc::new(Disk::open(path, access, locking)?));
    }
    let open = || {
        let advice = "write a local file, and send it to s3:// with `esker copy`";
        ensure!(access == Access::Read, ReadOnly, "a URL can only be opened for reading: {advice}");
        crate::remote::open(path)
    };
    open().map_err(|error| error.in_file(shown(path)))
}

/// The scheme in lower case, and what follows its `://`.
fn split(path: &Path) -> Option<(&'static str, &[u8])> {
    let text = path.as_os_str().as_encoded_bytes();
    ["s3", "http", "https"].into_iter().find_map(|scheme| {
        let (head, rest) = text.split_at_checked(scheme.len())?;
        Some((scheme, rest.strip_prefix(b"://").filter(|_| head.eq_ignore_ascii_case(scheme.as_bytes()))?))
    })
}

/// Whether `path` begins with `s3://`, `http://` or `https://`.
pub fn is_url(path: &Path) -> bool {
    split(path).is_some()
}

/// What to call `path` in messages: a URL loses its user, password, query and fragment.
pub fn shown(path: &Path) -> String {
    let Some((scheme, rest)) = split(path) else { return path.display().to_string() };
    let rest = String::from_utf8_lossy(rest);
    let authority = &rest[..rest.find(['/', '?', '#']).unwrap_or(rest.len())];
    let host = authority.rsplit('@').next().unwrap_or_default();
    let port = host.rsplit_once(':').map(|(_, port)| port).filter(|port| !port.ends_with(']'));
    // What is not a port is the start of a password with a separator in it.
    let start = match port.is_some_and(|port| port.parse::<u16>().is_err()) {
        true => rest.rfind('@').map_or(0, |at| at + 1),
        false => authority.len() - host.len(),
    };
    let (head, _) = cut(scheme, &rest[start..]);
    // A signed query may have been pasted after an S3 key.
    format!("{scheme}://{}", head.split('?').next().unwrap_or_default())
}

/// A URL up to the end of its path, and its query and fragment. In an S3 key, those marks are plain text.
fn cut<'a>(scheme: &str, url: &'a str) -> (&'a str, &'a str) {
    let end = if scheme == "s3" { url.find("#mode=") } else { url.find(['?', '#']) };
    url.split_at(end.unwrap_or(url.len()))
}

/// The path of `name` in `folder`. A URL keeps its query.
pub fn child(folder: &Path, name: &str) -> PathBuf {
    let (Some((scheme, _)), Some(url)) = (split(folder), folder.to_str()) else { return folder.join(name) };
    let (head, tail) = cut(scheme, url);
    let escape = |byte: u8| match byte.is_ascii_alphanumeric() || b"-._~/".contains(&byte) {
        true => char::from(byte).to_string(),
        false => format!("%{byte:02X}"),
    };
    let name = if scheme == "s3" { name.to_owned() } else { name.bytes().map(escape).collect() };
    format!("{}/{name}{tail}", head.trim_end_matches('/')).into()
}

/// The folder that holds what `path` names. A URL keeps its query, and its host or bucket.
pub fn parent(path: &Path) -> PathBuf {
    let (Some((scheme, _)), Some(url)) = (split(path), path.to_str()) else {
        return path.parent().unwrap_or(path).to_owned();
    };
    let (head, tail) = cut(scheme, url);
    let end = head.rfind('/').filter(|&at| at >= scheme.len() + "://".len()).unwrap_or(head.len());
    format!("{}{tail}", &head[..end]).into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn secrets_are_not_shown() {
        for (path, expected) in [
            ("https://me:pw@host:8443/a@b.nc?X-Amz-Signature=f00", "https://host:8443/a@b.nc"),
            ("HTTP://token@[::1]/a", "http://[::1]/a"),
            ("http://me:p/w?d@host/a?t=1", "http://host/a"),
            ("s3://KEY:se/cret@bucket/a", "s3://bucket/a"),
            ("https://host/a#mode=s3&token=t", "https://host/a"),
            ("s3://bucket/a#1#mode=s3&token=t", "s3://bucket/a#1"),
            ("http/a?b", "http/a?b"),
        ] {
            assert_eq!(shown(Path::new(path)), expected);
        }
    }

    #[test]
    fn a_neighbour_keeps_the_host_and_the_query() {
        for (path, name, expected) in [
            ("https://host/d/a.h5?t=x/y", "é #%2e\\.h5", "https://host/d/%C3%A9%20%23%252e%5C.h5?t=x/y"),
            ("https://host", "b", "https://host/b"),
            ("s3://bucket/d?/a#mode=bytes", "b c", "s3://bucket/d?/b c#mode=bytes"),
            ("d/a", "b", &format!("d{}b", std::path::MAIN_SEPARATOR)),
        ] {
            assert_eq!(child(&parent(Path::new(path)), name).to_str(), Some(expected));
        }
    }
}

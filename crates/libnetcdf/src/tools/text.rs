//! Strings, paths, URLs and the log.

use std::ffi::{c_int, c_uint, c_ushort};
use std::io::Write;
use std::sync::atomic::{AtomicI32, Ordering};

use bstr::ByteSlice;
use esker_netcdf::status::{EBADNAME, EDAPURL};

use crate::boundary::{calls, require};
use crate::location::Url;
use crate::pointers::{Out, Text, TextOut, duplicate, duplicate_text};

static LOG_LEVEL: AtomicI32 = AtomicI32::new(0);

esker_ffi::variadic!(nclog => esker_nclog);

fn copy(text: Option<impl AsRef<[u8]>>) -> TextOut {
    text.and_then(|text| duplicate_text(text.as_ref()).ok()).unwrap_or(Out::NULL)
}

calls! {
    fn nc_strlcat(target: TextOut, source: Text, size: usize) -> usize = 0 => {
        let source = source.bytes().unwrap_or_default();
        let used = (0..size)
            .find(|&at| target.offset(at as isize).get().is_ok_and(|byte| *byte == 0))
            .unwrap_or(size);
        if used < size {
            target.offset(used as isize).set_text(&source[..source.len().min(size - used - 1)]);
        }
        used + source.len()
    }

    fn NC_shellUnescape(text: Text) -> TextOut = Out::NULL => {
        copy(text.bytes().map(|text| text.replace("\\#", "#")))
    }

    fn NCpathcanonical(path: Text, canonical: Out<TextOut>) {
        canonical.set_with(|| Ok(copy(path.bytes().map(|path| path.replace("\\", "/")))))
    }

    /// Whether the path is a URL. If so, it gives the last name in it, without its extension.
    fn NC__testurl(path: Text, stem: Out<TextOut>, is_file: Out<c_int>) -> c_int = 0 => {
        let url = path.bytes().and_then(Url::parse);
        is_file.set(url.as_ref().is_some_and(|url| url.scheme == b"file").into());
        let Some(url) = url else { return 0 };
        let path = url.rest.split_once_str("?").map_or(url.rest, |parts| parts.0);
        let name = path.rsplit_once_str("/").map_or(&b""[..], |parts| parts.1);
        if !stem.is_null() {
            stem.set(copy(Some(&name[..name.rfind_byte(b'.').filter(|&at| at > 0).unwrap_or(name.len())])));
        }
        1
    }

    /// ncdump parses a URL only to ask a DAP client to cache. There is no such client, so a URL is kept as its text.
    fn ncuriparse(text: Text, url: Out<TextOut>) {
        require(text.bytes().and_then(Url::parse).is_some(), EDAPURL)?;
        url.set_with(|| duplicate_text(text.required()?))
    }

    fn ncuriappendfragmentkey(url: TextOut, key: Text, value: Text) {
        Ok(())
    }

    fn ncuribuild(url: Text, prefix: Text, suffix: Text, parts: c_uint) -> TextOut = Out::NULL => {
        copy(Some([prefix, url, suffix].map(|part| part.bytes().unwrap_or_default()).concat()))
    }

    fn ncurifree(url: TextOut) -> () = () => {
        url.free();
    }

    fn nc_utf8_to_utf16(text: Text, units: Out<Out<c_ushort>>, count: Out<usize>) {
        let text = str::from_utf8(text.required()?).map_err(|_| EBADNAME)?;
        require(text.chars().all(|c| c.len_utf16() == 1), EBADNAME)?;
        count.set(text.chars().count());
        units.set_with(|| duplicate(&text.encode_utf16().chain([0]).collect::<Vec<_>>()))
    }

    fn ncsetloglevel(level: c_int) -> c_int = 0 => {
        match level {
            0..=4 => LOG_LEVEL.swap(level, Ordering::Relaxed),
            _ => LOG_LEVEL.load(Ordering::Relaxed),
        }
    }

    fn esker_log(level: c_int, message: Text) -> () = () => {
        if level <= LOG_LEVEL.load(Ordering::Relaxed).max(1) {
            let tag = ["OFF", "ERR", "WARN", "NOTE"].get(level as usize).unwrap_or(&"DEBUG");
            // A log that cannot be written must not stop the program.
            let _ = writeln!(std::io::stderr(), "{tag}: {}", message.bytes().unwrap_or_default().as_bstr());
        }
    }
}

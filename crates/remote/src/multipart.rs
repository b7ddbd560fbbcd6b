//! Many ranges in one request, and the `multipart/byteranges` answer (RFC 9110, section 14.6).

use std::ops::Range;

use bytes::Bytes;

/// Apache sends the whole file if it is asked for more.
pub const MOST_RANGES: usize = 200;
/// More than the lines before a part take.
pub const MOST_HEAD: usize = 1024;

pub fn header(ranges: &[Range<u64>]) -> String {
    let each: Vec<_> = ranges.iter().map(|range| format!("{}-{}", range.start, range.end - 1)).collect();
    format!("bytes={}", each.join(","))
}

/// The bytes of each range, if `body` has just those parts, in order, of an object of `size` bytes.
pub fn parts(mut body: Bytes, content_type: &str, ranges: &[Range<u64>], size: u64) -> Option<Vec<Bytes>> {
    let boundary = content_type.strip_prefix("multipart/byteranges")?.split_once("boundary=")?.1;
    let delimiter = format!("\r\n--{}", boundary.split(';').next()?.trim().trim_matches('"'));
    let part = |range: &Range<u64>| {
        let end = body.windows(4).take(MOST_HEAD).skip(1).position(|it| it == b"\r\n\r\n")? + 5;
        let head = String::from_utf8_lossy(&body.split_to(end)).to_ascii_lowercase();
        let (_, sent) = head.split_once("\ncontent-range:")?;
        let is_asked =
            sent.lines().next()?.trim() == format!("bytes {}-{}/{size}", range.start, range.end - 1);
        let len = (range.end - range.start) as usize;
        (is_asked && body.get(len..)?.starts_with(delimiter.as_bytes())).then(|| body.split_to(len))
    };
    ranges.iter().map(part).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_parts_that_were_asked_for_are_taken() {
        let body = "\r\n--b\r\nContent-Type: a/b\r\nContent-Range: bytes 0-1/90\r\n\r\nxy\
                    \r\n--b\r\nContent-range: bytes 80-83/90\r\n\r\n\r\n\r\n\r\n--b--\r\n";
        let take = |body: &'static str, ranges: &[Range<u64>], size| {
            parts(body.into(), "multipart/byteranges; boundary=\"b\"", ranges, size)
        };
        assert_eq!(take(body, &[0..2, 80..84], 90).unwrap(), ["xy", "\r\n\r\n"]);
        assert!(take(body, &[0..2, 80..84], 91).or(take(body, &[0..2, 81..85], 90)).is_none());
        assert!((0..body.len() - 4).all(|len| take(&body[..len], &[0..2, 80..84], 90).is_none()));
    }
}

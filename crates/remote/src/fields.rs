//! The header fields of an answer, in all the forms that RFC 9110 allows.

use std::ops::RangeInclusive;
use std::time::{Duration, SystemTime};

use chrono::{DateTime, NaiveDateTime, Utc};
use http::header::{ETAG, LAST_MODIFIED, LOCATION};
use http::{HeaderMap, HeaderValue};
use percent_encoding::{CONTROLS, percent_encode};
use reqwest::{Response, Url};

use crate::failure::Failure;

pub fn text<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name)?.to_str().ok()
}

/// With other bytes escaped as in a URL.
fn ascii(value: &HeaderValue) -> String {
    percent_encode(value.as_bytes(), CONTROLS).to_string()
}

/// The usual form, and the two obsolete ones, of section 5.6.7. The day of the week is not checked.
fn date(text: &str) -> Option<DateTime<Utc>> {
    let rest = text.split_once(' ')?.1.trim();
    let forms = ["%d %b %Y %T GMT", "%d-%b-%y %T GMT", "%b %e %T %Y"];
    let found = forms.iter().find_map(|form| NaiveDateTime::parse_from_str(rest, form).ok());
    found.map(|date| date.and_utc()).or_else(|| Some(DateTime::parse_from_rfc2822(text).ok()?.to_utc()))
}

pub fn date_text(date: DateTime<Utc>) -> String {
    date.format("%a, %d %b %Y %T GMT").to_string()
}

/// `ETag` and `Last-Modified`, in the only forms that `object_store` reads. What has no such form becomes a weak tag,
/// which is compared but never sent back.
pub fn validators(headers: &HeaderMap) -> HeaderMap {
    let modified = text(headers, "last-modified").and_then(date);
    let odd = headers.get(ETAG).or(headers.get(LAST_MODIFIED).filter(|_| modified.is_none()));
    let weak = || odd.map(|value| format!("W/{}", ascii(value).trim_start_matches("W/")));
    let both = [
        (ETAG, text(headers, "etag").map(String::from).or_else(weak)),
        (LAST_MODIFIED, modified.map(date_text)),
    ];
    both.into_iter().filter_map(|(name, value)| Some((name, value?.parse().ok()?))).collect()
}

/// The bytes that `bytes=0-9` or `bytes 0-9/100` names, and the object's size unless that is `*`.
pub fn range(header: &str) -> Option<(RangeInclusive<u64>, Option<u64>)> {
    let rest =
        header.split_at_checked("bytes=".len()).filter(|it| it.0[..5].eq_ignore_ascii_case("bytes"))?.1;
    let (bounds, size) = rest.split_once('/').unwrap_or((rest, "*"));
    let (number, (first, last)) = (|text: &str| text.trim().parse::<u64>().ok(), bounds.split_once('-')?);
    let (first, last) = (number(first)?, number(last)?);
    let size = if size.trim() == "*" { None } else { Some(number(size)?) };
    (first <= last && last < size.unwrap_or(u64::MAX)).then_some((first..=last, size))
}

/// A date counts from the server's own clock, if that is given.
pub fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let value = text(headers, "retry-after").filter(|value| !value.is_empty())?;
    if value.bytes().all(|byte| byte.is_ascii_digit()) {
        return Some(Duration::from_secs(value.parse().unwrap_or(u64::MAX)));
    }
    let now = text(headers, "date").and_then(date).unwrap_or_else(|| SystemTime::now().into());
    (date(value)? - now).to_std().ok()
}

/// Objects also carry words here that change no byte, such as `aws-chunked` and `utf-8`.
pub fn is_compressed(headers: &HeaderMap) -> bool {
    let codings = ["gzip", "x-gzip", "deflate", "br", "zstd", "compress", "x-compress"];
    let mut lines = headers.get_all("content-encoding").iter().map(|line| ascii(line).to_ascii_lowercase());
    lines.any(|line| line.split(',').any(|word| codings.contains(&word.trim())))
}

pub fn is_html(headers: &HeaderMap) -> bool {
    let kind = headers.get("content-type").map(ascii).unwrap_or_default().to_ascii_lowercase();
    kind.starts_with("text/html") || kind.starts_with("application/xhtml")
}

pub fn redirect(response: &Response) -> Result<Option<Url>, Failure> {
    let is_redirect = matches!(response.status().as_u16(), 300..=303 | 307 | 308);
    let Some(location) = response.headers().get(LOCATION).filter(|_| is_redirect) else { return Ok(None) };
    let next =
        response.url().join(&ascii(location)).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    next.map(Some).ok_or_else(|| Failure::Lasting("a redirect names no http or https URL".into()))
}

//! Reading ranges of one version of an object.

use std::ops::Range;

use bytes::Bytes;
use esker_error::{Result, error};
use futures_util::{StreamExt, TryStreamExt, stream};
use http::header::RANGE;
use object_store::{GetOptions, ObjectMeta};

use crate::failure::{Failure, explain};
use crate::fields::{self, text};
use crate::multipart::{self, MOST_HEAD, MOST_RANGES};
use crate::place::Place;
use crate::session::wait;
use crate::transport::UNKNOWN_SIZE;
use crate::{CONCURRENCY, Interrupt};

pub struct Object {
    place: Place,
    /// `None` if the object is empty.
    version: Option<ObjectMeta>,
}

async fn get(
    place: &Place,
    range: Range<u64>,
    options: GetOptions,
) -> object_store::Result<(ObjectMeta, Bytes)> {
    let answer =
        place.client.get_opts(&place.key, GetOptions { range: Some(range.into()), ..options }).await?;
    Ok((answer.meta.clone(), answer.bytes().await?))
}

/// What tells one version from another. Some servers call a tag weak for its first second only.
fn identity(version: &ObjectMeta) -> (u64, Result<&str, i64>) {
    let tag = version.e_tag.as_deref().map(|tag| tag.trim_start_matches("W/"));
    (version.size, tag.ok_or(version.last_modified.timestamp()))
}

/// No weak tag ever matches, so a date stands in for one. A missing date is given as 1970.
fn conditions(version: &ObjectMeta) -> GetOptions {
    let if_match = version.e_tag.clone().filter(|tag| !tag.starts_with("W/"));
    let date = Some(version.last_modified).filter(|date| if_match.is_none() && date.timestamp() != 0);
    GetOptions { if_match, if_unmodified_since: date, ..GetOptions::default() }
}

/// One request for many `ranges`. `None` unless the answer has just those, and says that it is of this `version`.
async fn get_list(place: &Place, version: &ObjectMeta, ranges: &[Range<u64>]) -> Option<Vec<Bytes>> {
    let mut request = http::Request::get("/").header(RANGE, multipart::header(ranges));
    let date = fields::date_text(version.last_modified);
    let GetOptions { if_match, if_unmodified_since, .. } = conditions(version);
    for (name, value) in
        [("if-match", if_match), ("if-unmodified-since", if_unmodified_since.map(|_| date.clone()))]
    {
        request = value.into_iter().fold(request, |request, value| request.header(name, value));
    }
    let most = ranges.iter().map(|range| range.end - range.start + MOST_HEAD as u64).sum();
    let (headers, body) =
        place.server.as_ref()?.partial(&request.body(()).ok()?.into_parts().0, most).await?;
    let validators = fields::validators(&headers);
    let is_same = match identity(version).1 {
        Ok(tag) => text(&validators, "etag")?.trim_start_matches("W/") == tag,
        Err(seconds) => seconds == 0 || text(&validators, "last-modified")? == date,
    };
    multipart::parts(body.into(), text(&headers, "content-type")?, ranges, version.size).filter(|_| is_same)
}

impl Object {
    /// Opens the object by one request, which also gives its first `len` bytes, or all if it has fewer.
    pub fn open(url: &str, len: u64, interrupt: Interrupt<'_>) -> Result<(Self, Bytes)> {
        let mut place = Place::of(url)?;
        let request = |place| async move {
            match get(&place, 0..len, GetOptions::default()).await {
                Err(error) if matches!(Failure::inside(&error), Some(Failure::Empty)) => Ok(None),
                outcome => outcome.map(Some),
            }
        };
        let (mut version, bytes) = place.first(request, interrupt)?.unzip();
        if let Some(version) = version.as_mut().filter(|version| version.size == UNKNOWN_SIZE) {
            let size = place.server.as_ref().map(|server| wait(server.measure(), interrupt)).transpose()?;
            let size = size.flatten().filter(|&size| size >= len);
            version.size = size.ok_or_else(|| error!(Io, "the server does not say how long the file is"))?;
        }
        Ok((Self { place, version }, bytes.unwrap_or_default()))
    }

    pub fn size(&self) -> u64 {
        self.version.as_ref().map_or(0, |version| version.size)
    }

    /// Differs between any two versions that the server tells apart.
    pub fn version(&self) -> String {
        format!("{:?}", self.version.as_ref().map(identity))
    }

    /// Fetches two or more ranges, which rise and lie apart, by a request for each 200. `None` if the server cannot do
    /// that, as S3 cannot, or anything goes wrong. [`Object::fetch`] then tries again, and says what it was.
    pub fn gather(&self, ranges: &[Range<u64>], interrupt: Interrupt<'_>) -> Result<Option<Vec<Bytes>>> {
        let Some(opened) = self.version.as_ref().filter(|_| self.place.server.is_some()) else {
            return Ok(None);
        };
        // A list of one would get a plain answer.
        let (count, len) = (ranges.len().div_ceil(MOST_RANGES), ranges.len());
        let list = |number: usize| &ranges[number * len / count..(number + 1) * len / count];
        let one = |list| async move { get_list(&self.place, opened, list).await.ok_or(()) };
        let requests: Vec<_> = (0..count).map(list).map(one).collect();
        Ok(wait(stream::iter(requests).buffered(CONCURRENCY).try_concat(), interrupt)?.ok())
    }

    /// Fetches each range by a request of its own, concurrently. The ranges lie in the object and are not empty.
    pub fn fetch(&self, ranges: &[Range<u64>], interrupt: Interrupt<'_>) -> Result<Vec<Bytes>> {
        let Some(opened) = &self.version else { return Ok(Vec::new()) };
        let one = |(number, range)| async move {
            let answer = get(&self.place, range, conditions(opened)).await;
            let (mut version, bytes) = answer.map_err(|error| {
                let mut error = explain(&error, self.place.anonymous);
                if error.kind() == esker_error::ErrorKind::NotFound {
                    // To a caller that would mean a name which the file does not have.
                    error = error!(Io, "the object was deleted after it was opened: {}", error.cause());
                }
                error
            })?;
            if version.size == UNKNOWN_SIZE {
                version.size = opened.size;
            }
            // A server may ignore the condition.
            let same = identity(&version) == identity(opened);
            if same { Ok((number, bytes)) } else { Err(error!(Io, "{}", Failure::Changed)) }
        };
        let requests: Vec<_> = ranges.iter().cloned().enumerate().map(one).collect();
        let all = stream::iter(requests).buffer_unordered(CONCURRENCY).try_collect();
        let mut bodies: Vec<(usize, Bytes)> = wait(all, interrupt)??;
        bodies.sort_by_key(|(number, _)| *number);
        Ok(bodies.into_iter().map(|(_, bytes)| bytes).collect())
    }
}

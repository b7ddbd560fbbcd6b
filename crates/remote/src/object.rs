//! Reading ranges of one version of an object.

use std::ops::Range;

use bytes::Bytes;
use esker_error::{Result, error};
use futures_util::{StreamExt, TryStreamExt, stream};
use object_store::{GetOptions, ObjectMeta};

use crate::failure::{Failure, explain};
use crate::place::Place;
use crate::session::wait;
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
        let (version, bytes) = place.first(request, interrupt)?.unzip();
        Ok((Self { place, version }, bytes.unwrap_or_default()))
    }

    pub fn size(&self) -> u64 {
        self.version.as_ref().map_or(0, |version| version.size)
    }

    /// Differs between any two versions that the server tells apart.
    pub fn version(&self) -> String {
        format!("{:?}", self.version.as_ref().map(identity))
    }

    /// Fetches each range by a request of its own, concurrently. The ranges lie in the object and are not empty.
    pub fn fetch(&self, ranges: &[Range<u64>], interrupt: Interrupt<'_>) -> Result<Vec<Bytes>> {
        let Some(opened) = &self.version else { return Ok(Vec::new()) };
        let one = |(number, range)| async move {
            let answer = get(&self.place, range, conditions(opened)).await;
            let (version, bytes) = answer.map_err(|error| {
                let mut error = explain(&error, self.place.anonymous);
                if error.kind() == esker_error::ErrorKind::NotFound {
                    // To a caller that would mean a name which the file does not have.
                    error = error!(Io, "the object was deleted after it was opened: {}", error.cause());
                }
                error
            })?;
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

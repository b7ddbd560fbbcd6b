//! Sending a finished file to S3, where it appears whole or not at all.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::time::Duration;

use esker_error::{Result, ensure};
use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use object_store::{MultipartUpload, ObjectStoreExt, PutPayload};

use crate::Interrupt;
use crate::failure::explain;
use crate::place::Place;
use crate::session::wait;

const LEAST_PART: u64 = 8 << 20;
/// S3's limit.
const MOST_PARTS: u64 = 10_000;
/// How long abandoning an upload may take.
const FAREWELL: Duration = Duration::from_secs(5);

/// Where an object is to go.
pub struct Target(Place);

fn part(mut file: &File, offset: u64, len: u64) -> Result<PutPayload> {
    let mut bytes = vec![0; len as usize];
    file.seek(SeekFrom::Start(offset))?;
    file.read_exact(&mut bytes)?;
    Ok(bytes.into())
}

/// An upload's parts would be stored, and charged for, though no listing shows them. A key that may write need not
/// be one that may do this, so a failure is none of the caller's.
fn abandon(mut upload: Box<dyn MultipartUpload>) {
    // The user may have pressed Ctrl-C already, so only time ends the wait.
    let _ = wait(async { tokio::time::timeout(FAREWELL, upload.abort()).await }, &|| Ok(()));
}

impl Target {
    /// Checks that the object may be written, by beginning an upload and abandoning it. That changes no object.
    pub fn new(url: &str, interrupt: Interrupt<'_>) -> Result<Self> {
        let mut target = Self(Place::of(url)?);
        ensure!(target.0.bucket.is_some(), Unsupported, "of URLs, only s3:// can be written");
        abandon(target.begin(interrupt)?);
        Ok(target)
    }

    fn begin(&mut self, interrupt: Interrupt<'_>) -> Result<Box<dyn MultipartUpload>> {
        self.0.first(|place: Place| async move { place.client.put_multipart(&place.key).await }, interrupt)
    }

    /// Sends `file` in parts, as many at a time as fit in `memory` bytes, but at least one.
    pub fn upload(mut self, file: &File, memory: u64, interrupt: Interrupt<'_>) -> Result<()> {
        let size = file.metadata()?.len();
        if size <= LEAST_PART {
            let whole = &part(file, 0, size)?;
            let put = |place: Place| async move { place.client.put(&place.key, whole.clone()).await };
            return self.0.first(put, interrupt).map(drop);
        }
        let mut upload = self.begin(interrupt)?;
        self.send(&mut *upload, file, size, memory, interrupt).inspect_err(|_| abandon(upload))
    }

    fn send(
        &self,
        upload: &mut dyn MultipartUpload,
        file: &File,
        size: u64,
        memory: u64,
        interrupt: Interrupt<'_>,
    ) -> Result<()> {
        let named = |error| explain(&error, self.0.anonymous);
        let len = size.div_ceil(MOST_PARTS).max(LEAST_PART);
        let most = (memory / len).clamp(1, 8) as usize;
        let (mut offsets, mut under_way) = ((0..size).step_by(len as usize), FuturesUnordered::new());
        loop {
            interrupt()?;
            for offset in offsets.by_ref().take(most - under_way.len()) {
                under_way.push(upload.put_part(part(file, offset, len.min(size - offset))?));
            }
            match wait(under_way.next(), interrupt)? {
                Some(sent) => sent.map_err(named)?,
                None => return wait(upload.complete(), interrupt)?.map(drop).map_err(named),
            }
        }
    }
}

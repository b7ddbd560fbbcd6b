//! Sending a finished file to S3, where it appears whole or not at all.

use std::fs::File;
use std::os::unix::fs::FileExt;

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

/// Where an object is to go.
pub struct Target(Place);

fn part(file: &File, offset: u64, len: u64) -> Result<PutPayload> {
    let mut bytes = vec![0; len as usize];
    file.read_exact_at(&mut bytes, offset)?;
    Ok(bytes.into())
}

impl Target {
    /// Checks the URL and the settings. It makes no request.
    pub fn new(url: &str) -> Result<Self> {
        let place = Place::of(url)?;
        ensure!(place.bucket.is_some(), Unsupported, "of URLs, only s3:// can be written");
        Ok(Self(place))
    }

    /// Sends `file` in parts, as many at a time as fit in `memory` bytes, but at least one.
    pub fn upload(mut self, file: &File, memory: u64, interrupt: Interrupt<'_>) -> Result<()> {
        let size = file.metadata()?.len();
        if size <= LEAST_PART {
            let whole = &part(file, 0, size)?;
            let put = |place: Place| async move { place.client.put(&place.key, whole.clone()).await };
            return self.0.first(put, interrupt).map(drop);
        }
        let begin = |place: Place| async move { place.client.put_multipart(&place.key).await };
        let mut upload = self.0.first(begin, interrupt)?;
        self.send(&mut *upload, file, size, memory, interrupt).inspect_err(|_| {
            // The parts would be stored, and charged for, though no listing shows them.
            let _ = wait(upload.abort(), &|| Ok(()));
        })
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

//! Workers that write their own chunks into the draft.
//!
//! A worker that has made its chunks asks for a lease of just their length, writes and syncs them, and answers with
//! a receipt. It names the lease by a hash of all that goes there. So a repeated task gets the same space only if
//! it writes the same bytes, and no order of writes can do harm.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

use esker_error::{Result, ensure, error};
use esker_hdf5::{Dataset, Lease};
use esker_netcdf::File;
use esker_store::{Guest, Sighting};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::Xxh3;

use super::answer::{Answer, Made};
use crate::draft::Draft;
use crate::run::Sink;
use crate::variable::Writer;

/// Fewer bytes cost the writer no more to receive than to lease, and are not worth a sync.
pub const WORTH_A_LEASE: usize = 1 << 20;
/// A receipt quotes this many of the last bytes written, which the writer must find in the file.
const PROOF: usize = 16;

type Key = [u8; 16];

/// Takes a request to [`Lessor::grant`], and brings back what that gave.
pub type Ask<'a> = &'a (dyn Fn(&[u8]) -> Result<Option<u64>> + Sync);

/// Lets workers find the draft, and ask for leases for one variable.
#[derive(Serialize, Deserialize)]
pub struct Ticket {
    path: Vec<u8>,
    sighting: [u64; 4],
    /// Keeps apart the leases of variables that have the same values.
    number: u64,
}

impl Ticket {
    fn enter(&self) -> Option<Guest> {
        Guest::open(
            Path::new(&esker_store::platform::os_str(&self.path)),
            Sighting::from_words(self.sighting),
        )
    }

    /// Writes the chunks into the draft and returns the receipt, unless they are better sent.
    pub fn deliver(&self, Made { body, table }: &Made, ask: Ask<'_>) -> Result<Option<Vec<u8>>> {
        let Some(guest) = (body.len() >= WORTH_A_LEASE).then(|| self.enter()).flatten() else {
            return Ok(None);
        };
        let mut hash = Xxh3::new();
        [&self.number.to_le_bytes()[..], table, body].into_iter().for_each(|part| hash.update(part));
        let key: Key = hash.digest128().to_le_bytes();
        let Some(offset) = ask(&[&key[..], &(body.len() as u64).to_le_bytes()].concat())? else {
            return Ok(None);
        };
        guest.write(offset, body).map_err(|error| error.context("a worker cannot write to the target"))?;
        Ok(Some([&key, &body[body.len() - PROOF..]].concat()))
    }
}

/// Whether this process could write to the draft of [`Lessor::probe`].
pub fn reaches(probe: &[u8]) -> bool {
    serde_json::from_slice(probe).is_ok_and(|ticket: Ticket| ticket.enter().is_some())
}

/// The writer's side.
pub struct Lessor {
    file: esker_hdf5::File,
    path: PathBuf,
    sighting: Sighting,
    tickets: AtomicU64,
    /// `None` once the chunks are in the index.
    leases: Mutex<HashMap<Key, Option<Lease>>>,
    guests: Arc<AtomicU64>,
}

impl Lessor {
    /// For `file`, which is being written in `draft`. `None` if its format has no chunks.
    pub fn new(draft: &Draft, file: &File) -> Result<Option<Arc<Self>>> {
        let Some(file) = file.hdf5().cloned() else { return Ok(None) };
        let (path, (sighting, guests)) = (std::path::absolute(draft.path())?, draft.admit_guests()?);
        Ok(Some(Arc::new(Self { file, path, sighting, tickets: 0.into(), leases: Mutex::default(), guests })))
    }

    /// The draft's. Once nothing is there, no lease will be granted.
    pub fn path(&self) -> &Path {
        &self.path
    }

    pub(super) fn ticket(&self) -> Ticket {
        let (path, number) =
            (self.path.as_os_str().as_encoded_bytes().into(), self.tickets.fetch_add(1, SeqCst));
        Ticket { path, sighting: self.sighting.to_words(), number }
    }

    /// What [`reaches`] takes.
    pub fn probe(&self) -> Vec<u8> {
        serde_json::to_vec(&self.ticket()).expect("a ticket has only numbers and lists")
    }

    /// Where a worker may write. With `None` it sends its chunks, and placing those reports what is wrong.
    pub fn grant(&self, request: &[u8]) -> Option<u64> {
        let (key, len) = request.split_first_chunk()?;
        let len = u64::from_le_bytes(len.try_into().ok()?);
        let mut leases = self.leases.lock();
        // The guest counts from before the lease, so a draft whose file has closed knows of every one.
        self.guests.fetch_add(1, SeqCst);
        if !leases.contains_key(key) {
            leases.extend(self.file.lease(len).ok().map(|lease| (*key, Some(lease))));
        }
        let offset = leases.get(key).and_then(Option::as_ref).map(Lease::offset);
        self.guests.fetch_sub(offset.is_none().into(), SeqCst);
        offset
    }

    fn settle(&self, Answer { body, chunks, .. }: &Answer<'_>, dataset: &Dataset) -> Result<()> {
        let receipt = body
            .split_first_chunk()
            .and_then(|(key, proof): (&Key, _)| Some((self.leases.lock().get_mut(key)?.take()?, proof)));
        let (lease, proof) = receipt.ok_or_else(|| error!(Io, "a worker has a receipt for no lease"))?;
        let offset = lease.offset();
        dataset.adopt_chunks(lease, chunks)?;
        let (end, mut found) = (offset + chunks.iter().map(|chunk| chunk.size).sum::<u64>(), [0; PROOF]);
        self.file.store()?.read_at(end.saturating_sub(PROOF as u64), &mut found)?;
        ensure!(found == proof, Io, "the file system does not show what a worker has written and synced");
        self.guests.fetch_sub(1, SeqCst);
        Ok(())
    }
}

/// Puts the chunks of an answer in the file, or only in its index.
pub fn place(answer: &Answer<'_>, writer: &Writer, lessor: Option<&Lessor>) -> Result<()> {
    if answer.is_receipt {
        let (lessor, dataset) =
            lessor.zip(writer.dataset.as_ref()).ok_or_else(|| error!(Io, "no worker was given a lease"))?;
        return lessor.settle(answer, dataset);
    }
    let mut rest = answer.body;
    answer.chunks.iter().try_for_each(|chunk| {
        let stored;
        (stored, rest) = rest.split_at(chunk.size as usize);
        writer.write_chunk(&chunk.chunk, stored, chunk.skipped)
    })
}

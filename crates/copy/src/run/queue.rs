//! Writes in the order of the blocks, whichever thread is ready first.
//!
//! A file places what it is given end to end, so this order decides its bytes. A chunk that is early is kept, and the
//! thread that writes the one before it writes it too. If there is no room to keep it, its own thread waits.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::mpsc::{self, Sender};

use esker_array::Dims;
use esker_error::Result;
use parking_lot::{Mutex, MutexGuard};

use super::Job;

/// What keeping a chunk costs besides its bytes.
const ENTRY: u64 = 256;

/// The number of a block, and of a write within it.
type Position = (u64, u64);

enum Early<'a> {
    Chunk { job: &'a Job<'a>, place: Dims, stored: Vec<u8>, skipped: u32 },
    Waiter(Sender<()>),
    EndOfBlock,
}

#[derive(Default)]
struct State<'a> {
    /// Only whoever has this position writes, or moves it on.
    next: Position,
    early: BTreeMap<Position, Early<'a>>,
    /// For more buffers.
    room: u64,
    /// Buffers to use again. Freed ones would stay with the allocator of each thread that made one.
    idle: Vec<Vec<u8>>,
    /// Some thread has failed, and reports why. Nothing more is written, and nobody waits.
    is_abandoned: bool,
}

impl State<'_> {
    /// One that holds `len` bytes, if there is room for it.
    fn buffer(&mut self, len: usize) -> Option<Vec<u8>> {
        while let Some(buffer) = self.idle.pop() {
            if buffer.capacity() >= len {
                return Some(buffer);
            }
            self.room += buffer.capacity() as u64 + ENTRY;
        }
        // The next chunk may be a little longer.
        let capacity = len + len / 8;
        self.room = self.room.checked_sub(capacity as u64 + ENTRY)?;
        Some(Vec::with_capacity(capacity))
    }
}

pub struct Queue<'a>(Mutex<State<'a>>);

impl<'a> Queue<'a> {
    /// It keeps up to `room` bytes of chunks.
    pub fn new(room: u64) -> Self {
        Self(Mutex::new(State { room, ..State::default() }))
    }

    /// Runs `work` on a block. Blocks count from 0, and none may wait for a thread while a later one has one.
    pub fn block(&self, number: u64, work: impl FnOnce(&Tickets<'_, 'a>) -> Result<()>) -> Result<()> {
        let mut end = Ticket { queue: self, position: (number, 0), is_used: false };
        let tickets = Tickets { queue: self, block: number, issued: AtomicU64::new(0) };
        work(&tickets)?;
        end.position.1 = tickets.issued.into_inner();
        let mut state = self.0.lock();
        if state.next == end.position {
            self.go_on(state, (number + 1, 0))?;
        } else {
            state.early.insert(end.position, Early::EndOfBlock);
        }
        end.is_used = true;
        Ok(())
    }

    /// Whether every write of the first `count` blocks is done.
    pub fn has_written(self, count: u64) -> bool {
        self.0.into_inner().next == (count, 0)
    }

    /// Does all that is ready from `next` on.
    fn go_on(&self, mut state: MutexGuard<'_, State<'a>>, mut next: Position) -> Result<()> {
        loop {
            state.next = next;
            match state.early.remove(&next) {
                None => return Ok(()),
                Some(Early::Waiter(waiter)) => {
                    _ = waiter.send(());
                    return Ok(());
                }
                Some(Early::EndOfBlock) => next = (next.0 + 1, 0),
                Some(Early::Chunk { job, place, stored, skipped }) => {
                    MutexGuard::unlocked(&mut state, || job.sink.write_chunk(&place, &stored, skipped))
                        .map_err(|error| error.in_object(job.name))?;
                    state.idle.push(stored);
                    next.1 += 1;
                }
            }
        }
    }
}

/// Numbers one block's writes.
pub struct Tickets<'q, 'a> {
    queue: &'q Queue<'a>,
    block: u64,
    issued: AtomicU64,
}

impl<'q, 'a> Tickets<'q, 'a> {
    pub fn take(&self) -> Ticket<'q, 'a> {
        Ticket {
            queue: self.queue,
            position: (self.block, self.issued.fetch_add(1, Relaxed)),
            is_used: false,
        }
    }
}

/// The right to one write. One that is dropped unused abandons the queue, since all later ones would wait for ever.
pub struct Ticket<'q, 'a> {
    queue: &'q Queue<'a>,
    position: Position,
    is_used: bool,
}

impl<'a> Ticket<'_, 'a> {
    /// Calls `write` once all earlier writes are done.
    pub fn in_turn(mut self, write: impl FnOnce() -> Result<()>) -> Result<()> {
        let mut state = self.queue.0.lock();
        if state.is_abandoned {
            return Ok(());
        }
        let wait = (state.next != self.position).then(|| {
            let (sender, receiver) = mpsc::channel();
            state.early.insert(self.position, Early::Waiter(sender));
            receiver
        });
        drop(state);
        if wait.is_some_and(|receiver| receiver.recv().is_err()) {
            return Ok(());
        }
        write()?;
        self.queue.go_on(self.queue.0.lock(), (self.position.0, self.position.1 + 1))?;
        self.is_used = true;
        Ok(())
    }

    pub fn write_chunk(mut self, job: &'a Job<'a>, place: Dims, stored: &[u8], skipped: u32) -> Result<()> {
        let mut state = self.queue.0.lock();
        let is_early = state.next != self.position && !state.is_abandoned;
        let Some(mut buffer) = is_early.then(|| state.buffer(stored.len())).flatten() else {
            drop(state);
            return self.in_turn(|| job.sink.write_chunk(&place, stored, skipped));
        };
        buffer.clear();
        MutexGuard::unlocked(&mut state, || buffer.extend_from_slice(stored));
        state.early.insert(self.position, Early::Chunk { job, place, stored: buffer, skipped });
        // Its turn may have come meanwhile.
        if state.next == self.position {
            self.queue.go_on(state, self.position)?;
        }
        self.is_used = true;
        Ok(())
    }
}

impl Drop for Ticket<'_, '_> {
    fn drop(&mut self) {
        if !self.is_used {
            let mut state = self.queue.0.lock();
            state.is_abandoned = true;
            state.early.clear();
        }
    }
}

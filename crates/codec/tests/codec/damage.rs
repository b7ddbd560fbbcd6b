//! Damaged chunks and wild parameters end in an error or in data, and never in a panic or a large allocation.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

use esker_array::Datatype;
use esker_codec::{Coder, Filter, id, prepare};
use esker_error::ErrorKind;
use fastrand::Rng;

use crate::{any_data, any_filter, encode, prepared, stock};

thread_local!(static LARGEST: Cell<usize> = const { Cell::new(0) });

struct Watched;

// SAFETY: every call goes to the system's allocator unchanged.
unsafe impl GlobalAlloc for Watched {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        LARGEST.set(LARGEST.get().max(layout.size()));
        // SAFETY: the caller's contract is the system allocator's.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        // SAFETY: the system allocator made this block.
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Watched = Watched;

fn wild(rng: &mut Rng) -> u32 {
    match rng.u8(..4) {
        0 => rng.u32(..10),
        1 => rng.u32(..300),
        2 => (1u32 << rng.u8(..32)).wrapping_add_signed(rng.i32(-2..=1)),
        _ => rng.u32(..),
    }
}

#[test]
fn mutations_never_panic_or_allocate_much() {
    const ROUNDS: usize = 200_000;
    let (mut rng, mut coder) = (Rng::with_seed(7), Coder::default());
    let mut seeds = stock::chunks();
    for _ in 0..seeds.len() * 2 {
        let filters = prepared(vec![any_filter(&mut rng), any_filter(&mut rng)], &Datatype::U16, 288);
        let (stored, skipped) = encode(&mut coder, &filters, &any_data(&mut rng, 288));
        let applied = filters.into_iter().enumerate().filter(|(index, _)| skipped >> index & 1 == 0);
        seeds.push((applied.map(|(_, filter)| filter).collect(), stored));
    }
    let (mut refused, values) = (0, stock::values());
    for round in 0..ROUNDS {
        let (mut filters, mut stored) = seeds[round % seeds.len()].clone();
        for _ in 0..rng.u8(1..4) {
            let at = rng.usize(..stored.len());
            let parameters = rng.choice(&mut filters).map(|filter| &mut filter.parameters);
            match (rng.u8(..8), parameters.filter(|parameters| !parameters.is_empty())) {
                (0, _) => stored.truncate(at + 1),
                (1, Some(parameters)) => parameters.truncate(rng.usize(..parameters.len())),
                (2 | 3, Some(parameters)) => *rng.choice(parameters).unwrap() = wild(&mut rng),
                (4, _) => {
                    let word = wild(&mut rng);
                    let word = if rng.bool() { word.to_be_bytes() } else { word.to_le_bytes() };
                    stored[at..].iter_mut().zip(word).for_each(|(byte, new)| *byte = new);
                }
                (5, _) => stored[at] = wild(&mut rng) as u8,
                _ => stored[at] ^= 1 << rng.u8(..8),
            }
        }
        refused += usize::from(coder.decode(&filters, 0, &stored, &mut [0; 288]).is_err());
        if round % 23 == 0 {
            let _ = coder.encode(&filters, &values);
            let _ = prepare(&mut filters, &Datatype::I32, &[wild(&mut rng).into(), 9], None);
        }
    }
    assert!(refused > ROUNDS / 2, "only {refused} were refused");
    assert!(LARGEST.get() < 20 << 20, "{} bytes were allocated at once", LARGEST.get());
}

#[test]
fn a_chunk_of_the_wrong_size_is_damaged() {
    let mut coder = Coder::default();
    for (filters, stored) in stock::chunks() {
        let whole = stored.len();
        for (kept, declared) in [(whole, 0), (whole, 284), (whole, 292), (whole / 2, 288), (0, 288)] {
            let result = coder.decode(&filters, 0, &stored[..kept], &mut vec![0; declared]);
            assert_eq!(
                result.map_err(|error| error.kind()),
                Err(ErrorKind::Damaged),
                "{filters:?} {kept} {declared}"
            );
        }
    }
}

#[test]
fn a_bomb_is_refused_without_room_being_made_for_it() {
    let (mut rng, mut coder, zeros) = (Rng::with_seed(8), Coder::default(), vec![0; 1 << 20]);
    for _ in 0..40 {
        let filters = prepared(vec![Filter::shuffle(), any_filter(&mut rng)], &Datatype::I32, zeros.len());
        let (stored, skipped) = encode(&mut coder, &filters, &zeros);
        LARGEST.set(0);
        let error = Coder::default().decode(&filters, skipped, &stored, &mut [0; 100]).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Damaged);
        // The tables of bzip2 take up to 3.6 MB, whatever the stream holds.
        assert!(filters[1].id == id::BZIP2 || LARGEST.get() < 1 << 17, "{filters:?}");
    }
}

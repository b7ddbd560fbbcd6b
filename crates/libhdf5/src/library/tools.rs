//! The private helpers of libhdf5 that its own tools call: options, a timer and a sorted list.

use std::io::Write;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicI32, AtomicPtr, AtomicUsize};

use crate::c::*;

#[unsafe(no_mangle)]
static H5_optind: AtomicI32 = AtomicI32::new(1);
#[unsafe(no_mangle)]
static H5_optarg: AtomicPtr<u8> = AtomicPtr::new(std::ptr::null_mut());
/// How far into a word of short options the last call came.
static LETTER: AtomicUsize = AtomicUsize::new(1);

#[repr(C)]
pub struct LongOption {
    name: Text,
    /// None, a required one, or an optional one.
    takes_value: c_int,
    letter: u8,
}

/// An option's letter and value, or what is wrong with it.
type Parsed<'a> = std::result::Result<(u8, Option<&'a [u8]>), &'static str>;

/// Takes the next word if it is a value.
fn take_value<'a>(words: &[&'a [u8]], at: &mut usize, may_be_dashed: bool) -> Option<&'a [u8]> {
    words.get(*at).copied().filter(|word| may_be_dashed || !word.starts_with(b"-")).inspect(|_| *at += 1)
}

fn long<'a>(
    words: &[&'a [u8]],
    at: &mut usize,
    mut known: impl Iterator<Item = (&'a [u8], c_int, u8)>,
) -> Parsed<'a> {
    let mut parts = words[*at][2..].splitn(2, |&byte| byte == b'=');
    let (name, value) = (parts.next(), parts.next());
    *at += 1;
    let (_, takes_value, letter) = known.find(|option| Some(option.0) == name).ok_or("unknown option")?;
    match (takes_value, value) {
        (0, Some(_)) => Err("no value is expected for"),
        (1, None) => Ok((letter, take_value(words, at, false))),
        _ => Ok((letter, value)),
    }
}

/// In `known`, `:` follows a letter that needs a value, and `*` one that may have one.
fn short<'a>(words: &[&'a [u8]], at: &mut usize, known: &[u8]) -> Parsed<'a> {
    let place = LETTER.load(Relaxed);
    let (&letter, rest) = words[*at].get(place..).and_then(<[u8]>::split_first).ok_or("unknown option")?;
    let mark = known.iter().position(|&own| own == letter && own != b':').map(|found| known.get(found + 1));
    let ends = rest.is_empty() || matches!(mark, Some(Some(b':' | b'*')));
    LETTER.store(if ends { 1 } else { place + 1 }, Relaxed);
    *at += usize::from(ends);
    match mark.ok_or("unknown option")? {
        Some(b':') if rest.is_empty() => {
            Ok((letter, Some(take_value(words, at, true).ok_or("value expected for option")?)))
        }
        Some(b':') => Ok((letter, Some(rest))),
        // The last word is the file.
        Some(b'*') => Ok((letter, take_value(&words[..words.len() - 1], at, false))),
        _ => Ok((letter, None)),
    }
}

/// User, system and elapsed seconds.
type Times = [f64; 3];

#[derive(Default)]
#[repr(C)]
pub struct Timer {
    start: Times,
    last: Times,
    total: Times,
    running: bool,
}

fn since(start: Times) -> Times {
    let [user, system] = esker_store::platform::processor_times();
    let clock = std::time::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs_f64();
    [user - start[0], system - start[1], clock - start[2]]
}

type Compare = unsafe extern "C" fn(Address, Address) -> c_int;

pub struct Sorted {
    compare: Compare,
    /// Keys and their items.
    pairs: Vec<(Address, Address)>,
}

impl Sorted {
    fn search(&self, key: Address) -> std::result::Result<usize, usize> {
        // SAFETY: the program gave this function for its keys.
        self.pairs.binary_search_by(|pair| unsafe { (self.compare)(pair.0, key) }.cmp(&0))
    }
}

calls! {
    keeping;

    fn H5_get_option(count: c_int, words: In<Text>, letters: Text, names: In<LongOption>) -> c_int {
        let words = words.slice(count as usize)?.iter().map(|word| word.required()).collect::<Result<Vec<_>>>()?;
        let mut at = H5_optind.load(Relaxed) as usize;
        let Some(&word) = words.get(at).filter(|word| word.len() > 1 && word[0] == b'-') else { return Ok(libc::EOF) };
        if word == b"--" {
            H5_optind.fetch_add(1, Relaxed);
            return Ok(libc::EOF);
        }
        let names = (0..).map_while(|number| names.offset(number).optional(1)?.first());
        let names = names.map_while(|option| Some((option.name.bytes()?, option.takes_value, option.letter)));
        let parsed = if word[1] == b'-' { long(&words, &mut at, names) } else { short(&words, &mut at, letters.required()?) };
        let (letter, value) = parsed.unwrap_or_else(|fault| {
            let _ = writeln!(std::io::stderr(), "{}: {fault} \"{}\"", words[0].escape_ascii(), word.escape_ascii());
            (b'?', None)
        });
        H5_optind.store(at as c_int, Relaxed);
        H5_optarg.store(value.map_or(std::ptr::null(), <[u8]>::as_ptr).cast_mut(), Relaxed);
        Ok(letter.into())
    }

    fn H5_timer_init(timer: Out<Timer>) {
        timer.set_with(|| Ok(Timer::default()))
    }

    fn H5_timer_start(timer: Out<Timer>) {
        timer.get().map(|timer| (timer.start, timer.running) = (since([0.0; 3]), true))
    }

    fn H5_timer_stop(timer: Out<Timer>) {
        timer.get().map(|timer| (timer.last, timer.running) = (since(timer.start), false))
    }

    fn H5_timer_get_times(timer: Timer, times: Out<Times>) {
        times.set_with(|| Ok(if timer.running { since(timer.start) } else { timer.last }))
    }

    fn H5SL_create(kind: c_int, compare: Option<Compare>) -> Out<Sorted> {
        let compare = compare.ok_or_else(|| failure!(SLIST, UNSUPPORTED, "a list needs a function that compares"))?;
        Ok(Box::into_raw(Box::new(Sorted { compare, pairs: Vec::new() })).into())
    }

    fn H5SL_insert(list: Out<Sorted>, item: Address, key: Address) {
        let list = list.get()?;
        let at = list.search(key).err().ok_or_else(|| failure!(SLIST, CANTINSERT, "can't insert duplicate key"))?;
        list.pairs.insert(at, (key, item));
        Ok(())
    }

    fn H5SL_search(list: Out<Sorted>, key: Address) -> Address {
        list.get().map(|list| list.search(key).map_or(0, |at| list.pairs[at].1))
    }

    fn H5SL_destroy(
        list: Out<Sorted>, free: Option<unsafe extern "C" fn(Address, Address, Address) -> herr_t>, data: Address,
    ) {
        for (key, item) in Box::from_raw(list.get()?).pairs {
            if let Some(free) = free {
                free(item, key, data);
            }
        }
        Ok(())
    }
}

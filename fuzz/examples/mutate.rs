//! `mutate TARGET ROUNDS FILE...` gives each file to the target, and then so many seeded mutations of it.
//!
//! It prints how many inputs met an error. After a crash or ten seconds, `last-input` holds the one at fault.

use std::sync::mpsc;
use std::time::Duration;

use fastrand::Rng;

fn mutate(rng: &mut Rng, bytes: &mut Vec<u8>) {
    // Files are mostly zeros and values, and their structures are neither.
    let places: Vec<usize> = (0..bytes.len()).filter(|&at| bytes[at] != 0).collect();
    for _ in 0..rng.u8(1..4) {
        let at = rng.choice(&places).map_or(0, |at| at + rng.usize(..4) * usize::from(rng.bool()));
        let Some(rest) = bytes.get_mut(at..).filter(|rest| !rest.is_empty()) else { continue };
        match rng.u8(..12) {
            0 => bytes.truncate(at),
            1 => rest.iter_mut().take(rng.usize(1..9)).for_each(|byte| *byte = 0xff),
            2 => rest[0] = 0,
            3 | 4 => rest[0] = rng.u8(..),
            _ => rest[0] ^= 1 << rng.u8(..8),
        }
    }
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let [name, rounds, files @ ..] = &arguments[..] else {
        return Err("usage: mutate TARGET ROUNDS FILE...".into());
    };
    let target = esker_fuzz::TARGETS.iter().find(|it| it.0 == name).ok_or("there is no such target")?.1;
    let (progress, watch) = mpsc::channel();
    std::thread::spawn(move || {
        while watch.recv_timeout(Duration::from_secs(10)).is_ok() {}
        if watch.try_recv() != Err(mpsc::TryRecvError::Disconnected) {
            eprintln!("an input took over ten seconds");
            std::process::abort();
        }
    });
    let (mut rng, mut errors) = (Rng::with_seed(1), 0);
    for file in files {
        let seed = std::fs::read(file)?;
        for round in 0..=rounds.parse::<u32>()? {
            let mut input = seed.clone();
            if round > 0 {
                mutate(&mut rng, &mut input);
            }
            std::fs::write("last-input", &input)?;
            errors += u32::from(target(&input));
            progress.send(())?;
        }
    }
    println!("{errors}");
    Ok(())
}

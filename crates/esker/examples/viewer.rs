//! A live viewer for the file that the example `detector` writes. It ends when the writer does.
//!
//! `cargo run -p esker --example viewer -- run.h5`

use std::time::Duration;

use esker::hdf5::File;
use esker::{Element, at};

/// A reader names only the fields that it needs.
#[derive(Element)]
struct Hit {
    frame: usize,
    #[esker(rename = "energy_keV")]
    energy: f64,
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let file = File::open(std::env::args().nth(1).ok_or("usage: viewer FILE")?)?;
    let root = file.root();
    while !root.contains("entry/data/data")? {
        if !next_commit(&file)? {
            return Err("the file has no frames".into());
        }
    }
    let (frames, hits) = (root.dataset("entry/data/data")?, root.dataset("entry/instrument/detector/hits")?);
    let shape = frames.shape()?;
    let mut image = vec![0u16; (shape[1] * shape[2]) as usize];
    let (mut frames_seen, mut hits_seen) = (0, 0);
    loop {
        // Until the next commit is asked for, the file stays as it is: both datasets are from the same moment.
        let new_hits: Vec<Hit> = hits.read(at![hits_seen..])?;
        let count = frames.shape()?[0] as usize;
        for frame in frames_seen..count {
            frames.read_into(at![frame], &mut image)?;
            let energy: f64 = new_hits.iter().filter(|hit| hit.frame == frame).map(|hit| hit.energy).sum();
            println!("frame {frame}: peak {}, {energy} keV", image.iter().max().unwrap_or(&0));
        }
        (frames_seen, hits_seen) = (count, hits_seen + new_hits.len());
        if !next_commit(&file)? {
            return Ok(());
        }
    }
}

/// Moves to a later commit. Says no once the writer has gone and its last commit has been seen.
fn next_commit(file: &File) -> esker::Result<bool> {
    while file.has_writer()? {
        if file.wait(Some(Duration::from_millis(200)))? {
            return Ok(true);
        }
    }
    file.refresh()
}

//! A detector's writer. It appends frames and their hits, while the example `viewer` shows them as they arrive.
//!
//! `cargo run -p esker --example detector -- run.h5 200` writes 200 frames, about 50 a second.

use std::time::Duration;

use esker::hdf5::File;
use esker::{Element, FixedString};

const HEIGHT: usize = 48;
const WIDTH: usize = 64;

#[derive(Element, Clone, Copy)]
#[repr(u8)]
enum Gain {
    Low,
    High,
}

/// One photon. It is stored as a compound type, which h5py reads as a structured array.
#[derive(Element)]
struct Hit {
    frame: u64,
    pixel: [usize; 2],
    #[esker(rename = "energy_keV")]
    energy: f32,
    gain: Gain,
    saturated: bool,
    module: FixedString<8>,
}

/// Stands in for the hardware: a dim background, and a few bright pixels.
fn expose(frame: u64) -> esker::Result<(Vec<u16>, Vec<Hit>)> {
    let (mut image, mut hits) = (vec![10; HEIGHT * WIDTH], Vec::new());
    for number in 0..=frame as usize % 3 {
        let (y, x) = ((frame as usize * 7 + number * 11) % HEIGHT, frame as usize * 13 % WIDTH);
        let counts = 1000 * (number as u16 + 1);
        image[y * WIDTH + x] = counts;
        let gain = if counts > 1000 { Gain::Low } else { Gain::High };
        let module = FixedString::new(if y < HEIGHT / 2 { "top" } else { "bottom" })?;
        let (energy, saturated) = (f32::from(counts) / 125.0, counts >= 3000);
        hits.push(Hit { frame, pixel: [y, x], energy, gain, saturated, module });
    }
    Ok((image, hits))
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let [path, count] = &arguments[..] else { return Err("usage: detector FILE FRAMES".into()) };
    let count: u64 = count.parse()?;

    let file = File::create(path)?;
    let detector = file.root().create_group("entry/instrument/detector")?;
    detector.attributes().set("NX_class", "NXdetector")?;
    detector.attributes().set("pixel_size", [75e-6, 75e-6])?;
    let frames = detector
        .new_dataset::<u16>()
        .shape([0, HEIGHT, WIDTH])
        .growing()
        .chunks([1, HEIGHT, WIDTH])
        .shuffle()
        .deflate(1)
        .create("data")?;
    let hits = detector.new_dataset::<Hit>().growing().create("hits")?;
    file.root().link_soft("entry/data/data", "/entry/instrument/detector/data")?;
    file.commit()?;

    for frame in 0..count {
        let (image, found) = expose(frame)?;
        // A reader gets a frame and its hits together or not at all, even if this program is killed.
        file.transaction(|| frames.append(&image).and_then(|_| hits.append(&found)))?;
        std::thread::sleep(Duration::from_millis(20));
    }
    Ok(file.close()?)
}

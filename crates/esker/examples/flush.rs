//! Many signals each gain 300 pairs of a value and a timestamp, and then the file is committed.
//!
//! `flush FILE DATASETS ROUNDS` prints the seconds that each round took. `bench/flush.c` is the same job.

use std::time::Instant;

use esker::Storage;
use esker::hdf5::File;

const STEP: u64 = 2 * 300;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let [path, datasets, rounds] = &arguments[..] else {
        return Err("usage: flush FILE DATASETS ROUNDS".into());
    };
    let (file, storage) = (File::create(path)?, Storage::default().chunks(&[1, STEP]));
    let create = |n| {
        file.root().create_growing_dataset::<i64>(format!("dset_{n}"), &[1, 0], &[Some(1), None], &storage)
    };
    let signals = (0..datasets.parse::<u64>()?).map(create).collect::<Result<Vec<_>, _>>()?;
    file.commit()?;
    for round in 0..rounds.parse::<u64>()? {
        let (first, end) = (round * STEP, (round + 1) * STEP);
        let block: Vec<i64> = (first as i64..end as i64).collect();
        let start = Instant::now();
        for signal in &signals {
            signal.resize(&[1, end])?;
            signal.write((.., first..end), &block)?;
        }
        file.commit()?;
        println!("{}", start.elapsed().as_secs_f64());
    }
    Ok(file.close()?)
}

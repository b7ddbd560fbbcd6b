//! `esker repack`: an HDF5 file written afresh, without its unused space.

use std::ffi::OsString;
use std::num::NonZeroUsize;
use std::path::PathBuf;

use esker_copy::{Options, parse_memory, repack};
use esker_error::{Result, ensure};

use crate::batch::{BatchFlags, Task, Way};
use crate::chunk_flags::ChunkFlags;
use crate::folders::{Content, content};

#[derive(clap::Args)]
pub struct Args {
    /// An HDF5 or netCDF-4 file, or with --recursive a folder
    #[arg(value_parser = crate::path::parser())]
    input: PathBuf,
    /// The file or folder to make or to replace [default: the input]
    #[arg(value_parser = crate::path::parser())]
    output: Option<PathBuf>,
    /// Compress at this level, 1 to 9, or not at all with 0, as in -d 5 [default: as the input is]
    #[arg(short, long, value_name = "LEVEL", value_parser = clap::value_parser!(u32).range(..=9))]
    deflate: Option<u32>,
    /// Shuffle bytes before compressing, which helps with numbers, as in -d 5 -s
    #[arg(short, long)]
    shuffle: bool,
    /// Filters by name or HDF5 number, as in -F '*,shuffle|zstd,3' or '/a/x&/a/y,lzf' or X,none or none
    #[arg(short = 'F', long, value_name = "SPEC")]
    filter: Vec<OsString>,
    /// Chunk lengths, as in -c /a/x:100,64 or X:contiguous, or by netCDF's dimensions, as in -c time/1,lat/90; / for no
    /// chunks
    #[arg(short, long, value_name = "SPEC")]
    chunks: Vec<OsString>,
    #[command(flatten)]
    chunk_goal: ChunkFlags,
    /// Write a paged file with its metadata first, which opens in one or two requests, as in --cloud a.h5
    /// s3://bucket/a.h5
    #[arg(long)]
    cloud: bool,
    /// Read both files again and compare their datasets' values before replacing the output, as in --verify -d 5 a.h5
    #[arg(long)]
    verify: bool,
    /// How many threads to use, as in --threads 4 [default: ESKER_THREADS, OMP_NUM_THREADS, or one for each core]
    #[arg(long, value_name = "N")]
    threads: Option<NonZeroUsize>,
    /// How much memory to use, as in --memory 4GiB
    #[arg(long, value_name = "SIZE", value_parser = parse_memory, default_value = "512MB")]
    memory: u64,
    /// Use the structures of HDF5 1.10, which a stock SWMR writer needs and many readers lack, as in --latest run.h5
    #[arg(short = 'L', long)]
    latest: bool,
    /// Replace an output that holds what the input lacks, as in --force a.h5 b.h5
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    batch: BatchFlags,
}

pub fn run(args: Args) -> Result<()> {
    let Args { input, output, deflate, shuffle, cloud, verify, memory, latest, force, batch, .. } = args;
    let specs = |specs: &[OsString]| specs.iter().map(|spec| spec.as_encoded_bytes().into()).collect();
    let output = output.as_ref().unwrap_or(&input);
    let options = Options {
        deflate,
        shuffle,
        filters: specs(&args.filter),
        chunks: specs(&args.chunks),
        chunk_goal: args.chunk_goal.goal(),
        cloud,
        verify,
        threads: args.threads.map_or(0, usize::from),
        memory,
        latest,
        force,
        only_if_smaller: batch.only_if_smaller,
        ..Options::default()
    };
    let is_classic = input.is_file() && content(&input).is_ok_and(|it| it == Some(Content::Classic));
    ensure!(
        !is_classic,
        WrongFormat,
        "{}: it is classic netCDF, not an HDF5 file; use `esker copy`",
        input.display()
    );
    let task = Task { way: Way::Repack, options };
    batch.run(&task, &[&input], output, |observer| repack(&input, output, &task.options, observer))
}

//! The flags of `esker copy`, which are nccopy's and a few more.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::num::NonZeroUsize;
use std::path::PathBuf;

use clap::parser::ValueSource;
use clap::{Arg, ArgAction, ArgMatches, FromArgMatches};
use esker_copy::{
    Kind, Options, Precision, Subset, parse_kind, parse_memory, parse_size, removes_all_filters,
};
use esker_error::{Result, error};
use esker_series::Encoding;

use super::bp5;
use crate::batch::BatchFlags;
use crate::chunk_flags::ChunkFlags;

const FOR_NCCOPY: &str = "Accepted from nccopy, and not needed";

#[derive(clap::Args)]
#[command(disable_help_flag = true, override_usage = "esker copy [OPTIONS] <INPUT>... <OUTPUT>")]
pub struct Flags {
    /// The input: a netCDF file of any kind or a BP5 dataset, its URL, or a folder. Then the output: the file, s3:// object
    /// or folder to make or to replace, which may be the input
    #[arg(required = true, value_name = "FILE", value_parser = crate::path::parser())]
    pub input: Vec<PathBuf>,
    /// It is parsed as the last input, so that flags may come between the two.
    #[arg(skip)]
    pub output: PathBuf,
    /// Take several inputs, and put their records end to end, as in --join jan.nc feb.nc winter.nc
    #[arg(long, conflicts_with = "recursive")]
    pub join: bool,
    /// Join along this dimension, which may be fixed, as in --join-along station [default: the unlimited one, or else
    /// the time]
    #[arg(long, value_name = "DIM", conflicts_with = "recursive")]
    join_along: Option<OsString>,
    /// Do what was refused as a likely slip, such as replacing a file by part of itself, as in --force -V temp a.nc a.nc
    #[arg(long)]
    pub force: bool,
    #[command(flatten)]
    pub batch: BatchFlags,

    /// The output's kind: nc3, nc6, nc5, nc4, nc7, or nccopy's long names [default: the input's, if it can be]
    #[arg(short, long, value_parser = parse_kind)]
    kind: Option<Kind>,
    /// Write a classic file
    #[arg(short = '3', long)]
    classic: bool,
    /// Write a 64-bit offset file
    #[arg(short = '6', long = "64-bit-offset")]
    offset64: bool,
    /// Write a CDF-5 file
    #[arg(short = '5', long)]
    cdf5: bool,
    /// Write a netCDF-4 file
    #[arg(short = '4', long)]
    netcdf4: bool,
    /// Write a netCDF-4 file of the classic model
    #[arg(short = '7', long)]
    netcdf4_classic: bool,

    /// Compress at this level, 1 to 9, or not at all with 0 [default: as the input is]
    #[arg(short, long, value_name = "LEVEL", value_parser = clap::value_parser!(u32).range(..=9))]
    pub deflate: Option<u32>,
    /// Shuffle bytes before compressing, which helps with numbers
    #[arg(short, long)]
    pub shuffle: bool,
    /// Chunk lengths, by dimension or variable, as in -c time/1,lat/90 or temp:1,90,180 or temp:contiguous or
    /// temp:compact; / for no chunks
    #[arg(short, long, value_name = "SPEC")]
    chunks: Vec<OsString>,
    #[command(flatten)]
    chunk_goal: ChunkFlags,
    /// Write a paged file with its metadata first, which opens in one or two requests, as in --cloud -d 5
    #[arg(long)]
    cloud: bool,
    /// Filters by name or HDF5 number, as in -F '*,shuffle|zstd,3' or 'u&v,32015,3' or temp,none or none
    #[arg(short = 'F', long, value_name = "SPEC")]
    filter: Vec<OsString>,
    /// Round floats to this many decimal digits, as in --significant-digits 4 or temp,salt=3. Coordinates, bounds and
    /// fill values stay
    #[arg(long, value_name = "[VAR,...=]N", value_parser = |text: &str| Precision::parse(text, false))]
    significant_digits: Vec<Precision>,
    /// Round floats to this many bits of mantissa, as in --significant-bits 12 or temp,salt=9
    #[arg(long, value_name = "[VAR,...=]N", value_parser = |text: &str| Precision::parse(text, true))]
    significant_bits: Vec<Precision>,
    /// Those two, in the order in which they were typed.
    #[arg(skip)]
    precisions: Vec<Precision>,
    /// Compress a BP5 dataset's arrays, as in blosc,compressor=zstd,clevel=3 or bzip2 [default: not at all]
    #[arg(long, value_name = "NAME,KEY=VALUE", value_parser = bp5::parse_operator, conflicts_with = "recursive")]
    pub operator: Option<esker_bp5::Operator>,
    /// Copy an openPMD series as file_based, group_based or variable_based [default: what suits the output]
    #[arg(long, value_name = "ENCODING", value_parser = parse_encoding, conflicts_with = "recursive")]
    pub encoding: Option<Encoding>,
    /// Do not use chunks smaller than this, except along an unlimited dimension. -M 0 allows any
    #[arg(short = 'M', long, value_name = "BYTES", value_parser = parse_size, default_value = "8192")]
    min_chunk_bytes: u64,
    /// Make unlimited dimensions fixed
    #[arg(short = 'u', long)]
    fix_unlimited: bool,

    /// Copy the values of these variables only, but define all
    #[arg(short = 'v', long, value_name = "VAR,...", overrides_with = "only_variables")]
    variables: Option<OsString>,
    /// Copy these variables only
    #[arg(short = 'V', long, value_name = "VAR,...")]
    only_variables: Option<OsString>,
    /// Copy the values in these groups only, but define all
    #[arg(short = 'g', long, value_name = "GROUP,...", overrides_with = "only_groups")]
    groups: Option<OsString>,
    /// Copy these groups only, and the root's definitions
    #[arg(short = 'G', long, value_name = "GROUP,...")]
    only_groups: Option<OsString>,

    /// How many threads to use, as in --threads 4 [default: ESKER_THREADS, OMP_NUM_THREADS, or one for each core]
    #[arg(long, value_name = "N")]
    threads: Option<NonZeroUsize>,
    /// How much memory to use, such as 200M or 4GiB
    #[arg(long, value_name = "SIZE", value_parser = parse_memory, default_value = "512MB")]
    memory: u64,
    /// Read both files again and compare their values, or check the promised error, before replacing the output, as in
    /// --verify -d 5
    #[arg(long)]
    verify: bool,
    /// Have the workers of this Dask scheduler decode and compress
    #[arg(long, value_name = "ADDRESS", conflicts_with = "recursive")]
    pub scheduler: Option<String>,
    /// Print help
    #[arg(long, action = ArgAction::Help)]
    help: (),

    #[arg(short = 'm', long, value_name = "SIZE", value_parser = parse_size, help_heading = FOR_NCCOPY)]
    buffer: Option<u64>,
    #[arg(short = 'h', long, value_name = "SIZE", value_parser = parse_size, help_heading = FOR_NCCOPY)]
    chunk_cache: Option<u64>,
    #[arg(short = 'e', long, value_name = "N", value_parser = parse_size, help_heading = FOR_NCCOPY)]
    cache_entries: Option<u64>,
    #[arg(short = 'x', long, help_heading = FOR_NCCOPY)]
    estimate_caches: bool,
    #[arg(short = 'r', long, help_heading = FOR_NCCOPY)]
    read_diskless: bool,
    #[arg(short = 'w', long, help_heading = FOR_NCCOPY)]
    write_diskless: bool,
}

fn parse_encoding(text: &str) -> Result<Encoding> {
    let name = text.replace('-', "_");
    Encoding::parse(name.as_bytes())
        .ok_or_else(|| error!(Misuse, "give file_based, group_based or variable_based"))
}

/// The flags, with `kind` set by whichever came last of those that choose one.
pub struct Args {
    pub flags: Box<Flags>,
    /// The long names of those that were typed.
    pub given: Vec<String>,
}

impl FromArgMatches for Args {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let mut flags = Flags::from_arg_matches(matches)?;
        flags.output = flags.input.pop().filter(|_| !flags.input.is_empty()).ok_or_else(|| {
            let message = "a copy takes an input and an output, and <OUTPUT> is missing";
            clap::Error::raw(clap::error::ErrorKind::MissingRequiredArgument, message)
        })?;
        flags.input = crate::path::expanded(flags.input)
            .map_err(|error| clap::Error::raw(clap::error::ErrorKind::InvalidValue, error))?;
        flags.join |= flags.join_along.is_some();
        // Else `esker copy *.nc` would replace the last of them.
        if flags.input.len() > 1 && !flags.join {
            let message = "a copy takes one input and one output; give --join to join several inputs";
            return Err(clap::Error::raw(clap::error::ErrorKind::TooManyValues, message));
        }
        let named = [
            ("kind", flags.kind),
            ("classic", flags.classic.then_some(Kind::Classic)),
            ("offset64", flags.offset64.then_some(Kind::Offset64)),
            ("cdf5", flags.cdf5.then_some(Kind::Data64)),
            ("netcdf4", flags.netcdf4.then_some(Kind::Netcdf4)),
            ("netcdf4_classic", flags.netcdf4_classic.then_some(Kind::Netcdf4Classic)),
        ];
        let named = named.into_iter().filter_map(|(id, kind)| matches.index_of(id).zip(kind));
        let filters = matches.indices_of("filter").into_iter().flatten().zip(&flags.filter);
        let implied = filters.filter(|(_, spec)| !removes_all_filters(spec.as_encoded_bytes()));
        let last = named.chain(implied.map(|(at, _)| (at, Kind::Netcdf4))).max_by_key(|(at, _)| *at);
        flags.kind = last.map(|(_, kind)| kind);
        // The last word on a variable stands, whichever of the two flags has it.
        let places = ["significant_digits", "significant_bits"].map(|id| matches.indices_of(id));
        let typed = flags.significant_digits.drain(..).chain(flags.significant_bits.drain(..));
        let typed = BTreeMap::from_iter(places.into_iter().flatten().flatten().zip(typed));
        flags.precisions = typed.into_values().collect();
        let command = <Flags as clap::Args>::augment_args(clap::Command::new("copy"));
        let is_given =
            |flag: &&Arg| matches.value_source(flag.get_id().as_str()) == Some(ValueSource::CommandLine);
        let given =
            command.get_arguments().filter(is_given).filter_map(|flag| flag.get_long().map(String::from));
        Ok(Self { flags: Box::new(flags), given: given.collect() })
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|args| *self = args)
    }
}

impl clap::Args for Args {
    fn augment_args(command: clap::Command) -> clap::Command {
        Flags::augment_args(command)
    }

    fn augment_args_for_update(command: clap::Command) -> clap::Command {
        Flags::augment_args_for_update(command)
    }
}

impl Flags {
    pub fn options(&self) -> Options {
        let specs = |specs: &[OsString]| specs.iter().map(|spec| spec.as_encoded_bytes().into()).collect();
        Options {
            kind: self.kind,
            deflate: self.deflate,
            shuffle: self.shuffle,
            chunks: specs(&self.chunks),
            chunk_goal: self.chunk_goal.goal(),
            cloud: self.cloud,
            filters: specs(&self.filter),
            min_chunk_bytes: self.min_chunk_bytes,
            precisions: self.precisions.clone(),
            only_if_smaller: self.batch.only_if_smaller,
            in_a_tree: false,
            fix_unlimited: self.fix_unlimited,
            variables: Subset::parse(self.variables.as_deref(), self.only_variables.as_deref()),
            groups: Subset::parse(self.groups.as_deref(), self.only_groups.as_deref()),
            threads: self.threads.map_or(0, usize::from),
            memory: self.memory,
            verify: self.verify,
            force: self.force,
            join_along: self.join_along.as_ref().map(|name| name.as_encoded_bytes().into()),
            ..Options::default()
        }
    }
}

//! Plain bzip2 streams.

use bzip2::{Action, Compress, Compression, Decompress, Status};
use esker_error::{Result, ensure, error};

use crate::buffer::{cut_short, room, too_long};

/// `level` is the block size, in units of 100 kB. Returns the length of the stream at the start of `out`.
pub fn compress(input: &[u8], level: u32, out: &mut Vec<u8>) -> Result<usize> {
    check_level(level)?;
    ensure!(input.len() < 1 << 31, Limit, "{} bytes are too many for one bzip2 stream", input.len());
    // A block larger than the input gains nothing, and its tables cost 8 times its size.
    let level = level.min((input.len() / 75_000 + 1) as u32);
    let mut stream = Compress::new(Compression::new(level), 0);
    let status = stream.compress(input, room(out, input.len() + input.len() / 100 + 600), Action::Finish);
    ensure!(status == Ok(Status::StreamEnd), Limit, "the bzip2 stream outgrew its bound");
    Ok(stream.total_out() as usize)
}

pub(crate) fn check_level(level: u32) -> Result<()> {
    ensure!((1..=9).contains(&level), Misuse, "bzip2 level {level} is not between 1 and 9");
    Ok(())
}

/// Returns the decoded length. A stream that outgrows `out` is damaged.
pub fn decompress(input: &[u8], out: &mut [u8]) -> Result<usize> {
    let mut stream = Decompress::new(false);
    loop {
        let before = (stream.total_in(), stream.total_out());
        let status = stream.decompress(&input[before.0 as usize..], &mut out[before.1 as usize..]);
        match status.map_err(|_| error!(Damaged, "the bzip2 stream is corrupt"))? {
            Status::StreamEnd => return Ok(stream.total_out() as usize),
            _ if before != (stream.total_in(), stream.total_out()) => {}
            _ if before.0 == input.len() as u64 => return Err(cut_short()),
            _ => return Err(too_long()),
        }
    }
}

//! Runs a chunk through a pipeline, between two buffers that are kept from chunk to chunk.

use esker_error::{Result, ensure, error};

use crate::deflate::{Deflater, Inflater};
use crate::id::*;
use crate::{Filter, fletcher32, shuffle};

#[derive(Default)]
pub struct Coder {
    buffers: [Vec<u8>; 2],
    deflater: Deflater,
    inflater: Inflater,
}

impl Coder {
    /// Returns the bytes to store, and the mask of the filters that were skipped.
    pub fn encode<'a>(&'a mut self, filters: &[Filter], raw: &'a [u8]) -> Result<(&'a [u8], u32)> {
        let (mut length, mut planes) = (raw.len(), 1);
        for (index, filter) in filters.iter().enumerate() {
            let [held, out] = &mut self.buffers;
            let input = if index == 0 { raw } else { &held[..length] };
            out.resize(out.len().max(length + 4), 0);
            match filter.id {
                DEFLATE => length = self.deflater.compress(input, filter.required(0)?, planes, out)?,
                SHUFFLE => shuffle::shuffle(input, filter.required(0)? as usize, &mut out[..length]),
                FLETCHER32 => {
                    out[..length].copy_from_slice(input);
                    out[length..length + 4].copy_from_slice(&fletcher32::checksum(input).to_le_bytes());
                    length += fletcher32::SIZE;
                }
                _ => return Err(filter.unsupported("write")),
            }
            planes = if filter.id == SHUFFLE { filter.required(0)? as usize } else { 1 };
            self.buffers.swap(0, 1);
        }
        Ok((if filters.is_empty() { raw } else { &self.buffers[0][..length] }, 0))
    }

    /// Fills `raw` exactly: a chunk of any other size is damaged.
    pub fn decode(&mut self, filters: &[Filter], skipped: u32, stored: &[u8], raw: &mut [u8]) -> Result<()> {
        let mut data = stored.to_vec();
        for (_, filter) in filters.iter().enumerate().rev().filter(|(i, _)| skipped >> (i % 32) & 1 == 0) {
            let mut out = vec![0; data.len().max(raw.len() + 4)];
            let length = match filter.id {
                DEFLATE => self.inflater.decompress(&data, &mut out)?.ok_or_else(|| error!(Damaged, "too long"))?,
                SHUFFLE => {
                    shuffle::unshuffle(&data, filter.required(0)? as usize, &mut out[..data.len()]);
                    data.len()
                }
                FLETCHER32 => {
                    data.truncate(fletcher32::verify(&data)?);
                    continue;
                }
                _ => return Err(filter.unsupported("read")),
            };
            out.truncate(length);
            data = out;
        }
        ensure!(data.len() == raw.len(), Damaged, "a chunk has the wrong size");
        raw.copy_from_slice(&data);
        Ok(())
    }
}

//! The deflate filter: zlib streams (RFC 1950 and 1951), from an encoder made for arrays of numbers.
//!
//! The input is cut into segments that never straddle a byte plane. [`survey`] samples each one and picks the
//! cheapest method that loses next to nothing, [`parse`] turns it into [`tokens`], and [`block`] groups those into
//! Huffman blocks. No choice depends on the processor or on an earlier call, so equal inputs give equal streams.
//! A large input is encoded in [`pieces`], on threads.

mod bits;
mod block;
mod chains;
mod effort;
mod elements;
mod huffman;
mod inflate;
mod parse;
mod pieces;
mod scan;
mod skim;
mod survey;
#[cfg(test)]
mod tests;
mod tokens;

use std::ops::Range;

use esker_error::{Result, ensure};

use bits::BitWriter;
use block::Blocks;
use chains::Chains;
use effort::Effort;
use elements::Elements;
pub use inflate::Inflater;
use skim::Skimmer;
use survey::{Method, Surveyor};

/// The farthest that a match may reach back.
const WINDOW: usize = 32768;
/// The most bytes that one choice of method covers.
const SEGMENT: usize = 8192;
/// A shorter plane cannot pay for a block header of its own.
const SHORTEST_PLANE: usize = 128;

/// One thread's compressor. Making one costs nothing.
#[derive(Default)]
pub struct Deflater(Option<Box<Encoder>>);

impl Deflater {
    /// Writes one zlib stream at the start of `out`, which only grows, and returns its length. `planes` is the
    /// element size if `input` was just shuffled, and otherwise 1.
    pub fn compress(&mut self, input: &[u8], level: u32, planes: usize, out: &mut Vec<u8>) -> Result<usize> {
        ensure!(level <= 9, Misuse, "deflate level {level} is not between 0 and 9");
        let mut bits = BitWriter::new(out);
        // The second byte records the class of the level, as zlib's does.
        bits.put_bytes(&[0x78, [1, 1, 0x5e, 0x5e, 0x5e, 0x5e, 0x9c, 0xda, 0xda, 0xda][level as usize]]);
        if level == 0 {
            block::write_stored(input, true, &mut bits);
        } else if input.len() > pieces::LONGEST_WHOLE {
            pieces::encode(input, level, planes.max(1), &mut bits)?;
        } else {
            let mut effort = Effort::new(level, input.len());
            self.0.get_or_insert_default().encode(input, Part::whole(planes), &mut effort, &mut bits);
        }
        bits.put_bytes(&libdeflater::adler32(input).to_be_bytes());
        Ok(bits.len())
    }
}

/// What an input is to its stream.
#[derive(Clone, Copy)]
struct Part {
    /// So many of its first bytes are in the stream already.
    history: usize,
    planes: usize,
    is_shuffled: bool,
    is_last: bool,
}

impl Part {
    fn whole(planes: usize) -> Self {
        Self { history: 0, planes: planes.max(1), is_shuffled: planes > 1, is_last: true }
    }
}

#[derive(Default)]
struct Encoder {
    surveyor: Surveyor,
    chains: Chains,
    elements: Elements,
    skimmer: Skimmer,
    blocks: Blocks,
}

impl Encoder {
    fn encode(&mut self, input: &[u8], part: Part, effort: &mut Effort, bits: &mut BitWriter) {
        #[cfg(target_arch = "x86_64")]
        if is_x86_feature_detected!("avx2")
            && is_x86_feature_detected!("bmi1")
            && is_x86_feature_detected!("bmi2")
            && is_x86_feature_detected!("lzcnt")
            && is_x86_feature_detected!("popcnt")
        {
            // SAFETY: the processor has each feature that the function enables.
            return unsafe { self.encode_avx2(input, part, effort, bits) };
        }
        self.encode_portable(input, part, effort, bits);
    }

    /// The same code with wider vectors: every hot function below is `inline(always)` so that it is compiled here.
    #[cfg(target_arch = "x86_64")]
    #[target_feature(enable = "avx2,bmi1,bmi2,lzcnt,popcnt")]
    fn encode_avx2(&mut self, input: &[u8], part: Part, effort: &mut Effort, bits: &mut BitWriter) {
        self.encode_portable(input, part, effort, bits);
    }

    #[inline(always)]
    fn encode_portable(&mut self, input: &[u8], part: Part, effort: &mut Effort, bits: &mut BitWriter) {
        self.surveyor.reset(input.len(), part.is_shuffled);
        self.chains.reset(input.len(), effort.is_thorough() || !part.is_shuffled);
        self.elements.reset(input.len());
        self.skimmer.reset();
        self.blocks.reset(part.history, part.is_last);
        let plane_length = input.len() / part.planes;
        let planes = if plane_length < SHORTEST_PLANE { 1 } else { part.planes };
        let mut at = part.history;
        for plane in 0..planes {
            let first = plane * plane_length;
            let last = if plane + 1 == planes { input.len() } else { first + plane_length };
            effort.start_plane(bits.len() + self.blocks.pending_bytes());
            while at < last {
                let end = at + (last - at).div_ceil((last - at).div_ceil(SEGMENT));
                at = self.encode_segment(input, at..end, first, effort, bits);
                self.blocks.consider_split(input, at, at >= last, bits);
            }
        }
        self.blocks.finish(input, bits);
    }

    /// Returns where the next segment starts, which is past the end of this one if a match ran on.
    #[inline(always)]
    fn encode_segment(
        &mut self,
        input: &[u8],
        segment: Range<usize>,
        plane_start: usize,
        effort: &mut Effort,
        bits: &mut BitWriter,
    ) -> usize {
        let survey = self.surveyor.survey(input, segment.clone(), effort);
        let (start, before) = (segment.start, self.blocks.tokens().len());
        let end = match survey.method {
            Method::Store => {
                self.blocks.store(input, segment.clone(), bits);
                effort.note_unsearched(segment.len());
                return segment.end;
            }
            Method::Runs => {
                let end =
                    parse::runs(input, segment, survey.width, survey.literal_cost, self.blocks.tokens());
                effort.note_unsearched(
                    (self.blocks.tokens().len() - before) * survey.literal_cost as usize / 128,
                );
                return end;
            }
            Method::Matches { .. } if effort.may_skim(survey.mostly_runs) => {
                let end = self.skimmer.parse(input, segment, self.blocks.tokens());
                effort.pay_for_skim(self.blocks.tokens().len() - before);
                end
            }
            Method::Matches { earliest_source } => {
                let tokens = self.blocks.tokens();
                let by_element = match (survey.width, effort.is_thorough()) {
                    (4, false) => self.elements.try_parse::<4>(input, segment.clone(), tokens),
                    (8, false) => self.elements.try_parse::<8>(input, segment.clone(), tokens),
                    _ => None,
                };
                if let Some(end) = by_element {
                    end
                } else {
                    let (history, cost) = (earliest_source.unwrap_or(plane_start), survey.literal_cost);
                    self.chains.extend(input, history, segment.clone(), cost);
                    parse::matches(input, segment, &self.chains, cost, effort.depth(survey.width > 1), tokens)
                }
            }
        };
        effort.note_density(self.blocks.tokens().len() - before, end - start);
        end
    }
}

/// A table on the heap whose length the compiler knows, so that masked indices need no check.
struct Table<T, const N: usize>(Box<[T; N]>);

impl<T: Copy + Default, const N: usize> Default for Table<T, N> {
    fn default() -> Self {
        Self(vec![T::default(); N].try_into().unwrap_or_else(|_| unreachable!()))
    }
}

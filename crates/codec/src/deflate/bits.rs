//! Packs bits into bytes, least significant first (RFC 1951, 3.1.1).

use super::tokens::TOKEN_VALUES;

/// The bits that stand for each token, and how many they are.
pub struct Codebook {
    pub codes: [u32; TOKEN_VALUES],
    pub widths: [u8; TOKEN_VALUES],
}

pub struct BitWriter<'a> {
    out: &'a mut Vec<u8>,
    at: usize,
    /// Fewer than eight bits between calls. They are also in `out[at]` already.
    pending: u64,
    count: u32,
}

impl<'a> BitWriter<'a> {
    pub fn new(out: &'a mut Vec<u8>) -> Self {
        Self { out, at: 0, pending: 0, count: 0 }
    }

    /// Whole bytes written.
    pub fn len(&self) -> usize {
        self.at
    }

    pub fn written(&self) -> &[u8] {
        &self.out[..self.at]
    }

    /// Makes room for `bytes` more, and for the whole word that each write stores.
    pub fn reserve(&mut self, bytes: usize) {
        if self.out.len() < self.at + bytes + 16 {
            self.out.resize(self.at + bytes + 16, 0);
        }
    }

    /// Writes up to 56 bits into reserved room.
    #[inline(always)]
    pub fn put(&mut self, value: u64, width: u32) {
        self.pending |= value << self.count;
        self.count += width;
        self.out[self.at..self.at + 8].copy_from_slice(&self.pending.to_le_bytes());
        self.at += self.count as usize / 8;
        self.pending >>= self.count & 56;
        self.count &= 7;
    }

    /// Pads to a byte boundary first.
    pub fn put_bytes(&mut self, bytes: &[u8]) {
        self.reserve(bytes.len());
        self.at += usize::from(self.count > 0);
        (self.pending, self.count) = (0, 0);
        self.out[self.at..self.at + bytes.len()].copy_from_slice(bytes);
        self.at += bytes.len();
    }

    #[inline(always)]
    pub fn put_tokens(&mut self, tokens: &[u16], book: &Codebook) {
        let look_up = |token: u16| {
            let token = usize::from(token) % TOKEN_VALUES;
            (u64::from(book.codes[token]), u32::from(book.widths[token]))
        };
        let (mut fours, rest) = tokens.as_chunks::<4>();
        loop {
            // Local copies stay in registers.
            let (mut at, mut pending, mut count) = (self.at, self.pending, self.count);
            let out = &mut self.out[..];
            while let [four, later @ ..] = fours {
                let (a, b) = (look_up(four[0]), look_up(four[1]));
                let (c, d) = (look_up(four[2]), look_up(four[3]));
                let half = a.1 + b.1;
                let width = half + c.1 + d.1;
                if width > 56 {
                    break;
                }
                pending |= (a.0 | b.0 << a.1 | (c.0 | d.0 << c.1) << half) << count;
                count += width;
                out[at..at + 8].copy_from_slice(&pending.to_le_bytes());
                at += count as usize / 8;
                pending >>= count & 56;
                count &= 7;
                fours = later;
            }
            (self.at, self.pending, self.count) = (at, pending, count);
            for &token in fours.first().map_or(rest, |four| four) {
                let (code, width) = look_up(token);
                self.put(code, width);
            }
            let [_, later @ ..] = fours else { return };
            fours = later;
        }
    }
}

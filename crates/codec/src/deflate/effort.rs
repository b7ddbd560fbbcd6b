//! How hard to work. A level promises the size of the whole stream, so once the noisy planes have made most of it, the
//! regular planes that follow can be searched less: a few percent more of very little is nothing.

pub struct Effort {
    level: u32,
    input_length: usize,
    /// The stream's length when this plane began.
    written: usize,
    /// About how much of the stream is noise that no search would shrink.
    unsearched: usize,
    /// An estimate of the bytes lost by skimming.
    spent: usize,
    /// Whether the last segment came to few tokens.
    sparse: bool,
}

impl Effort {
    pub fn new(level: u32, input_length: usize) -> Self {
        Self { level, input_length, written: 0, unsearched: 0, spent: 0, sparse: false }
    }

    pub fn is_thorough(&self) -> bool {
        self.level > 5
    }

    pub fn start_plane(&mut self, written: usize) {
        (self.written, self.sparse) = (written, false);
    }

    pub fn note_unsearched(&mut self, bytes: usize) {
        self.unsearched += bytes;
        self.sparse = false;
    }

    pub fn note_density(&mut self, tokens: usize, bytes: usize) {
        self.sparse = tokens * 5 < bytes;
    }

    /// How many rivals each match is compared with.
    pub fn depth(&self, interleaved: bool) -> u32 {
        let level = self.level as usize;
        if level <= 5 && self.unsearched > self.input_length / 4 {
            0
        } else if self.unsearched > self.input_length / 8 {
            [0, 1, 1, 1, 1, 1, 4, 8, 32, 64][level]
        } else if interleaved || self.sparse {
            // Whole elements have many near misses, and few tokens make depth cheap.
            [0, 4, 6, 8, 10, 16, 32, 64, 256, 1024][level]
        } else {
            [0, 2, 2, 2, 3, 5, 16, 32, 128, 512][level]
        }
    }

    /// The part of a segment's size, in 1024ths, that may be given up to spare a search.
    pub fn tolerance(&self, interleaved: bool) -> i32 {
        // The survey sees less of what whole elements would save.
        match (self.is_thorough(), interleaved) {
            (false, false) => 24,
            (false, true) => 18,
            (true, false) => 16,
            (true, true) => 6,
        }
    }

    pub fn may_skim(&self, mostly_runs: bool) -> bool {
        // The reserve is about what one segment may cost.
        let budget = self.written / if self.level <= 5 { 64 } else { 256 };
        (mostly_runs || self.sparse) && self.spent + 100 <= budget
    }

    /// A token takes about half a byte, of which a full search might have saved a third.
    pub fn pay_for_skim(&mut self, tokens: usize) {
        self.spent += tokens / 6;
    }
}

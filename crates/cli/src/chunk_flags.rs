//! The flags by which `esker copy` and `esker repack` choose chunks.

use esker_copy::{ChunkGoal, Reading};

#[derive(clap::Args)]
pub struct ChunkFlags {
    /// Choose chunks of up to this size before compression, as in --chunk-size 1MB [default with --chunk-for: 4MB]
    #[arg(long, value_name = "SIZE", value_parser = ChunkGoal::parse_bytes)]
    chunk_size: Option<u64>,
    /// Choose chunks for reading maps, series or balanced, as in --chunk-for series [default with --chunk-size:
    /// balanced]
    #[arg(long, value_name = "READING", value_parser = Reading::parse)]
    chunk_for: Option<Reading>,
}

impl ChunkFlags {
    pub fn goal(&self) -> Option<ChunkGoal> {
        ChunkGoal::of(self.chunk_size, self.chunk_for)
    }
}

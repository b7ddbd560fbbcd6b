//! How a file's space is handed out: the file space info message (specification IV.A.2.x).

use esker_error::{Result, ensure, error};

use super::header::{Header, flag, kind};
use super::superblock::NEW_LEN;
use super::{Cursor, Encoder, Extent, Sizes, get_uint};

const PAGE_SIZES: std::ops::RangeInclusive<u64> = 512..=1 << 30;

/// In the order of `H5F_fspace_strategy_t`. All but paging differ only in how a stock writer reuses space.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Strategy {
    Managed,
    Paged,
    Aggregated,
    Appended,
}

impl Strategy {
    pub const ALL: [Self; 4] = [Self::Managed, Self::Paged, Self::Aggregated, Self::Appended];
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FileSpace {
    pub strategy: Strategy,
    /// Whether a stock writer records its free space in the file.
    pub persists: bool,
    /// The least free space that a stock writer keeps track of.
    pub threshold: u64,
    pub page_size: u64,
}

impl Default for FileSpace {
    fn default() -> Self {
        Self { strategy: Strategy::Managed, persists: false, threshold: 1, page_size: 4096 }
    }
}

impl FileSpace {
    pub fn paged(page_size: u64) -> Self {
        Self { strategy: Strategy::Paged, page_size, ..Self::default() }
    }

    /// The size of a page, if the file is paged.
    pub fn page(&self) -> Option<u64> {
        (self.strategy == Strategy::Paged).then_some(self.page_size)
    }

    /// The size that the stock library gives a page buffer of `asked` bytes: whole pages, and at least one.
    pub fn page_buffer(&self, asked: u64) -> u64 {
        self.page().filter(|_| asked > 0).map_or(0, |page| (asked / page).max(1) * page)
    }

    /// Whether a `user_block` is whole pages. A stock writer counts pages now from the start of the file and now from
    /// the superblock, and so damages a file where those differ.
    pub(crate) fn suits(&self, user_block: u64) -> bool {
        self.page().is_none_or(|page| user_block.is_multiple_of(page))
    }

    /// The same, with smaller pages if a new file with this `user_block` needs them.
    pub fn after(self, user_block: u64) -> Self {
        let page_size = user_block.min(1 << self.page_size.max(1).ilog2());
        if self.suits(user_block) { self } else { Self { page_size, ..self } }
    }

    pub(crate) fn check(&self, user_block: u64) -> Result<()> {
        let size = self.page_size;
        ensure!(PAGE_SIZES.contains(&size), Misuse, "a file space page has 512 bytes to 1 GiB, not {size}");
        ensure!(
            self.suits(user_block),
            Misuse,
            "a paged file's user block must be whole pages, but has {user_block} bytes, and a page has {size}"
        );
        Ok(())
    }

    /// What a superblock `extension` says. A library that did not know the message has marked it, and so voided it.
    pub(crate) fn of(extension: &Header, sizes: Sizes) -> Result<Self> {
        let message = extension.find(kind::FILE_SPACE_INFO).filter(|it| it.flags & flag::WAS_UNKNOWN == 0);
        message.map_or(Ok(Self::default()), |message| Ok(Self::decode(&message.data, sizes)?.0))
    }

    /// Also gives the place of the addresses of the stock writer's free-space managers.
    pub(crate) fn decode(bytes: &[u8], sizes: Sizes) -> Result<(Self, std::ops::Range<usize>)> {
        let mut cursor = Cursor::new(bytes, sizes, "file space info");
        let (version, code) = (cursor.version(0..=1)?, usize::from(cursor.u8()?));
        let (strategy, persists) = match (version, code) {
            (0, 1 | 2) => (Some(&Strategy::Managed), code == 1),
            (0, _) => (Strategy::ALL.get(code.wrapping_sub(1)), false),
            _ => (Strategy::ALL.get(code), cursor.u8()? != 0),
        };
        let strategy =
            *strategy.ok_or_else(|| error!(Damaged, "damaged file space info: no such strategy"))?;
        let mut space = Self { strategy, persists, threshold: cursor.length()?, ..Self::default() };
        if version == 1 {
            space.page_size = cursor.length()?;
            // The threshold for the ends of pages, and the end of the file before the managers.
            cursor.skip(2 + sizes.of_address())?;
        }
        let is_sound = PAGE_SIZES.contains(&space.page_size);
        ensure!(is_sound, Damaged, "damaged file space info: it has pages of {} bytes", space.page_size);
        let start = cursor.position();
        cursor.skip(if persists { (6 << version) * sizes.of_address() } else { 0 })?;
        Ok((space, start..cursor.position()))
    }

    /// The same message with no managers, and no record of where the file ended before them. Releases of HDF5 1.10 cut
    /// the file there before they write to it.
    pub(crate) fn without_managers(bytes: &[u8], sizes: Sizes) -> Result<Vec<u8>> {
        let ((space, managers), mut bytes) = (Self::decode(bytes, sizes)?, bytes.to_vec());
        let end_len = if space.persists && bytes[0] == 1 { sizes.of_address() } else { 0 };
        bytes[managers.start - end_len..managers.end].fill(0xff);
        Ok(bytes)
    }

    /// The message of a new file, which is [without managers](Self::without_managers).
    pub(crate) fn encode(&self, sizes: Sizes) -> Vec<u8> {
        let mut out = Encoder::new(sizes);
        out.bytes(&[1, self.strategy as u8, self.persists.into()]);
        out.length(self.threshold);
        out.length(self.page_size);
        out.u16(0);
        (0..if self.persists { 13 } else { 1 }).for_each(|_| out.address(None));
        out.finish()
    }
}

/// What follows the superblock of a file that was written with its metadata first: a magic, and where that metadata
/// ends. To other libraries it is unused space.
pub mod front {
    use super::{Extent, NEW_LEN, get_uint};

    const MAGIC: &[u8; 8] = b"ESKERTOP";
    pub const PLACE: Extent = Extent { address: NEW_LEN, len: 16 };

    pub fn encode(end: u64) -> Vec<u8> {
        [*MAGIC, end.to_le_bytes()].concat()
    }

    pub fn decode(bytes: &[u8]) -> Option<u64> {
        bytes.strip_prefix(MAGIC).map(get_uint)
    }
}

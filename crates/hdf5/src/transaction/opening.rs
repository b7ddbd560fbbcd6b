//! Making an engine for a store: a new file, or one that exists.

use std::sync::Arc;

use esker_error::{Result, ensure, fail};
use esker_store::{Access, DecodedChunks, Loaded, Locking, Store};

use crate::dataset::SearchPath;
use crate::format::file_space::{FileSpace, front};
use crate::format::header::{Header, flag, kind};
use crate::format::info::{DEFAULT_GROUP_INFO, Info};
use crate::format::superblock::{self, Superblock};
use crate::format::{Extent, Libver, Release, Sizes, btree1, cache_image, shared};
use crate::journal::{Journal, Stage, Volume, Writer};
use crate::object::messages;
use crate::pager::{Cache, Pager, Structure};
use crate::structures::heap::global::GlobalHeap;
use crate::structures::mappings::stored::StoredMappings;
use crate::transaction::Engine;

#[derive(Clone, Debug)]
pub struct Options {
    pub locking: Locking,
    /// Whether each commit is synced, so that it survives a loss of power.
    pub durable: bool,
    /// The most bytes of decoded chunks to keep for later reads. Without it, the process's budget is the only bound.
    pub chunk_cache: Option<usize>,
    /// About the most bytes to hold of metadata that was read, and of edits that are not yet in the file.
    pub working_memory: usize,
    /// Whether the files that this one names must lie in its folder. `ESKER_CONFINE` turns it on too.
    pub confine: bool,
    /// Whether what is read goes into a copy. Links and virtual sources then keep to the folder, as storage does.
    pub embeds: bool,
    /// Whether to read a file that is shorter than its superblock says. What lies past its end is an error still.
    pub allow_truncated: bool,
    /// Whether to read the whole file into memory, and from there afterwards. Commits still go to the file.
    pub load: bool,
    /// Whether the store must be used only by the thread that makes a call.
    pub keeps_to_caller: bool,
    /// For a new file: the bytes left free before the superblock.
    pub user_block: u64,
    /// For a new file: whether the root group tracks creation order.
    pub track_order: bool,
    /// For a new file: whether the root group records when it changes.
    pub track_times: bool,
    /// For a new file: whether it is paged, and what a stock writer is to do with its free space.
    pub space: FileSpace,
    /// For a new paged file: how many of its first bytes are kept for metadata and for attributes' global heaps.
    pub front: Option<u64>,
    /// Which releases' structures to write. From 1.10 on, a stock SWMR writer can take a new file over.
    pub libver: Libver,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            locking: Locking::Default,
            durable: false,
            chunk_cache: None,
            working_memory: 128 << 20,
            confine: false,
            embeds: false,
            allow_truncated: false,
            load: false,
            keeps_to_caller: false,
            user_block: 0,
            track_order: false,
            track_times: false,
            space: FileSpace::default(),
            front: None,
            libver: Libver::default(),
        }
    }
}

/// Room in a new group's header for a link or two, or for the info message of its attributes.
pub const GROUP_SPARE: usize = 48;

pub fn group_header(sizes: Sizes, track_order: bool, track_times: bool) -> Header {
    let mut header = Header::new(track_order, track_times);
    let info = Info { next_order: track_order.then_some(0), indexes_order: track_order, dense: None };
    header.set(kind::LINK_INFO, 0, &info.encode(sizes, 8));
    header.set(kind::GROUP_INFO, flag::CONSTANT, &DEFAULT_GROUP_INFO);
    header
}

impl Options {
    pub(crate) fn check(&self) -> Result<()> {
        let Self { user_block, .. } = *self;
        let valid = user_block == 0 || (user_block.is_power_of_two() && (512..1 << 60).contains(&user_block));
        ensure!(valid, Misuse, "a user block is 0 bytes, or a power of two from 512, not {user_block}");
        self.space.page().map_or(Ok(()), |_| self.libver.allow(Release::V110, "a paged file"))?;
        self.space.check(user_block)
    }
}

fn create(store: Arc<dyn Store>, options: &Options) -> Result<(Journal, Superblock)> {
    options.check()?;
    if store.size()? > 0 {
        store.set_size(0)?;
    }
    let encode = |mut header: Header, spare| {
        header.fix_first_len(Sizes::EIGHT, spare);
        header.encode(Sizes::EIGHT, |_, _| unreachable!("the header was sized to fit"))
    };
    let (mut bytes, mut extension) = (options.front.map_or(Vec::new(), front::encode), None);
    // Releases before 1.10 have no such message, and the other strategies change nothing in the file.
    if options.space != FileSpace::default() && options.libver.high >= Release::V110 {
        let (mut header, flags) = (Header::new(false, false), flag::DO_NOT_SHARE | flag::MARK_IF_UNKNOWN);
        header.set(kind::FILE_SPACE_INFO, flags, &options.space.encode(Sizes::EIGHT));
        extension = Some(superblock::NEW_LEN + bytes.len() as u64);
        bytes.extend(encode(header, 0)?);
    }
    let version = if options.libver.low < Release::V110 { 2 } else { 3 };
    let superblock = Superblock::new(version, extension, superblock::NEW_LEN + bytes.len() as u64);
    bytes.extend(encode(group_header(Sizes::EIGHT, options.track_order, options.track_times), GROUP_SPARE)?);
    let volume = Volume { store, base: options.user_block };
    let writer = Writer::create(volume, superblock.clone(), &bytes, options.front, options.durable)?;
    Ok((Journal::Writer(Box::new(writer)), superblock))
}

impl Engine {
    pub fn open(store: Arc<dyn Store>, access: Access, options: &Options) -> Result<Self> {
        let chunks = DecodedChunks::new(options.chunk_cache)?;
        let home = store.path().and_then(esker_store::identity);
        // The working directory may change before another file is looked for.
        let path = store.path().map(std::path::absolute).transpose()?.or_else(|| store.url().map(Into::into));
        // A writer may be at work beside a local reader, which so loads its snapshot instead.
        let loads_snapshot = options.load && access == Access::Read && !store.is_remote();
        let store = if options.load && !loads_snapshot { Arc::new(Loaded::new(store)?) } else { store };
        let (mut journal, superblock) = match access {
            Access::Read => Journal::read_only(store, options.allow_truncated)?,
            Access::Create | Access::CreateNew => create(store, options)?,
            Access::EditOrCreate if store.size()? == 0 => create(store, options)?,
            Access::EditOrCreate | Access::Edit => {
                let (volume, superblock, size) = Volume::open(store, false)?;
                let (writer, _) = Writer::open(volume, superblock.clone(), size, options.durable)?;
                (Journal::Writer(Box::new(writer)), superblock)
            }
        };
        if let Journal::Reader(snapshot) = &mut journal {
            snapshot.loads = loads_snapshot;
            snapshot.load()?;
        }
        let quarter = options.working_memory / 4;
        if let Journal::Writer(writer) = &mut journal {
            writer.limit_pending(quarter);
        }
        let mut engine = Self {
            pager: Pager::new(journal, superblock, options.libver, quarter, chunks),
            heap: GlobalHeap::new(quarter),
            slots: Default::default(),
            search_path: SearchPath::new(path, options.confine, options.embeds),
            home,
            mappings: StoredMappings(Cache::new(quarter)),
            held: Default::default(),
            staging: Default::default(),
            overwritten: Default::default(),
            working_memory: options.working_memory,
            space: FileSpace::default(),
            has_space_managers: false,
            generation: 0,
            unlinks: 0,
            must_roll_back: false,
        };
        if let Some(address) = engine.pager.superblock.driver {
            let block = engine.pager.block(Structure::unsealed("driver information", b""), address, 16)?;
            refuse_driver(&block[8..])?;
        }
        engine.pager.superblock.extension.map_or(Ok(()), |address| engine.read_extension(address))?;
        Ok(engine)
    }

    /// Where the metadata ended, if the file was written with that first.
    pub fn front(&self) -> Result<Option<u64>> {
        let may_have =
            self.space.page().is_some() && self.pager.superblock.extension == Some(front::PLACE.end());
        Ok(if may_have { front::decode(&self.pager.journal.read_vec(front::PLACE)?) } else { None })
    }

    fn read_extension(&mut self, address: u64) -> Result<()> {
        let header = messages::header(&self.pager, address)?;
        header
            .find(kind::DRIVER_INFO)
            .map_or(Ok(()), |message| refuse_driver(message.data.get(1..9).unwrap_or_default()))?;
        // A reader can do without the message. A writer has refused a damaged one already.
        self.space = FileSpace::of(&header, self.pager.sizes).unwrap_or_default();
        self.has_space_managers = header.find(kind::FILE_SPACE_INFO).is_some_and(|it| {
            FileSpace::without_managers(&it.data, self.pager.sizes)
                .is_ok_and(|blank| blank[..] != it.data[..])
        });
        let Volume { store, base } = self.pager.journal.volume();
        if store.is_remote()
            && let Some(end) = self.front()?
        {
            store.expect_front(base.saturating_add(end))?;
        }
        if let Some(message) = header.find(kind::BTREE_K) {
            self.pager.superblock.chunk_tree_k = btree1::decode_chunk_k(&message.data)?;
            self.pager.superblock.group_tree_k = btree1::decode_group_k(&message.data)?;
        }
        if let Some(message) = header.find(kind::SHARED_TABLE) {
            let (address, len) = shared::decode_table_message(&message.data, self.pager.sizes)?;
            self.pager.superblock.shared_table = Some(Extent::new(address, len as u64));
        }
        let image = header
            .find(kind::CACHE_IMAGE)
            .map(|message| cache_image::decode_message(&message.data, self.pager.sizes));
        let Some(place) = image.transpose()?.flatten() else { return Ok(()) };
        let image = self.pager.journal.read_vec(place)?;
        Pager::verify(Structure::sealed("cache image", b"MDCI"), place.address, &image)?;
        for (at, bytes) in cache_image::decode(&image, self.pager.sizes)? {
            self.pager.journal.check(Extent::of(at, bytes))?;
            match &mut self.pager.journal {
                Journal::Reader(snapshot) => snapshot.add_to_image(at, bytes),
                Journal::Writer(writer) => writer.write(at, bytes, Stage::Data)?,
            }
        }
        self.forget_all();
        // Like a stock writer, ours first puts the image's entries in their places.
        if matches!(self.pager.journal, Journal::Writer(_)) {
            self.remove_message(address, kind::CACHE_IMAGE)?;
            self.pager.free(place)?;
            self.commit(false)?;
        }
        Ok(())
    }
}

fn refuse_driver(name: &[u8]) -> Result<()> {
    match name {
        b"NCSAfami" => {
            fail!(Unsupported, "the file is one of a family, and the family driver is not supported")
        }
        b"NCSAmult" => fail!(
            Unsupported,
            "the file is in several parts, and the multi and split drivers are not supported"
        ),
        _ => fail!(
            Unsupported,
            "the file needs the driver {:?}, which is not supported",
            bstr::BStr::new(name)
        ),
    }
}

//! Opening, creating, define mode, commits and closing.

use std::ffi::c_int;
use std::io::Read;
use std::path::Path;
use std::sync::Arc;

use esker_error::{Error, ErrorKind};
use esker_netcdf::status::*;
use esker_netcdf::{Access, File, Kind, Options, Padding};
use esker_store::{Disk, Locking, Memory, Transactional, identity, writer_of};

use crate::boundary::{Result, Status, calls, require, result_of};
use crate::constants::*;
use crate::lent::{Lent, NC_memio};
use crate::location::{Location, locate};
use crate::place::Place;
use crate::pointers::{Out, Text, TextOut, allocate};
use crate::session::{Mode, Session};
use crate::{settings, table};

/// netCDF-C's usual size hint, which is also the alignment that `NC_ALIGN_CHUNK` stands for.
const CHUNK: usize = 8192;

/// Checks that the mode names at most one place other than a file.
pub fn check_place(flags: c_int) -> Result {
    require(flags & NC_DISKLESS == 0 || flags & (NC_INMEMORY | NC_MMAP) == 0, EDISKLESS)?;
    require(flags & NC_INMEMORY == 0 || flags & NC_MMAP == 0, EINMEMORY)?;
    require(flags & NC_MMAP == 0 || flags & NC_NETCDF4 == 0, EINVAL)
}

/// Whether changes are never to reach the disk.
fn is_transient(flags: c_int) -> bool {
    flags & NC_INMEMORY != 0 || (flags & (NC_DISKLESS | NC_MMAP) != 0 && flags & NC_PERSIST == 0)
}

fn options(flags: c_int) -> Options {
    Options { buffered: flags & NC_SHARE == 0 && !is_transient(flags), ..Options::default() }
}

fn kind_flags(kind: Kind) -> c_int {
    match kind {
        Kind::Classic => 0,
        Kind::Offset64 => NC_64BIT_OFFSET,
        Kind::Data64 => NC_64BIT_DATA,
        Kind::Netcdf4 => NC_NETCDF4,
        Kind::Netcdf4Classic => NC_NETCDF4 | NC_CLASSIC_MODEL,
    }
}

fn kind_to_create(flags: c_int) -> Result<Kind> {
    require(flags & USER_FORMATS == 0, ENOTBUILT)?;
    Ok(match (flags & (NC_NETCDF4 | NC_64BIT_OFFSET | NC_64BIT_DATA), flags & NC_CLASSIC_MODEL != 0) {
        (0, false) => settings::default_kind(),
        (0, true) => Kind::Classic,
        (NC_64BIT_OFFSET, _) => Kind::Offset64,
        (NC_64BIT_DATA, _) => Kind::Data64,
        (NC_NETCDF4, false) => Kind::Netcdf4,
        (NC_NETCDF4, true) => Kind::Netcdf4Classic,
        _ => return Err(EINVAL.into()),
    })
}

/// Frees the name of a file that only readers hold, since netCDF-C creates a classic file over those. They go on
/// with the old one.
fn evict_readers(path: &Path) -> esker_error::Result<()> {
    let _only_writer = Disk::open(path, Access::Edit, Locking::Default)?;
    Ok(std::fs::remove_file(path.canonicalize()?)?)
}

fn sessions_writing(path: &Path) -> impl Iterator<Item = Arc<Session>> {
    let writer = writer_of(path);
    table::sessions()
        .filter(move |it| writer.as_ref().is_some_and(|writer| std::ptr::eq(writer.gate(), it.file.gate())))
}

fn create_on_disk(path: &Path, kind: Kind, flags: c_int) -> Result<File> {
    let access = if flags & NC_NOCLOBBER == 0 { Access::Create } else { Access::CreateNew };
    let create = || File::create_with(path, kind, access, &options(flags));
    let created = create().or_else(|error| match error.kind() {
        ErrorKind::Locked if !kind.is_hdf5() && writer_of(path).is_none() => {
            evict_readers(path).and_then(|()| create())
        }
        _ => Err(error),
    });
    // netCDF-C has one status for whatever keeps HDF5 from creating a file.
    created
        .map_err(Status::from)
        .map_err(|status| if kind.is_hdf5() && status.0 > 0 { Status(libc::EACCES) } else { status })
}

/// # Safety
/// `text` is good for a string, and `ncid` for one value.
pub unsafe fn create(text: Text, flags: c_int, ncid: Out<c_int>) -> Result {
    // SAFETY: by this function's contract.
    let (text, kind) = (unsafe { text.required() }?, kind_to_create(flags)?);
    check_place(flags)?;
    let (file, created) = if is_transient(flags) {
        (File::create_in(Arc::new(Memory::default()), kind, &options(flags))?, None)
    } else {
        let path = locate(text)?.path;
        (create_on_disk(path, kind, flags)?, std::path::absolute(path).ok().zip(identity(path)))
    };
    // SAFETY: by this function's contract.
    table::add(Session::new(file, text, flags | kind_flags(kind), Mode::Creating, None, created)?)
        .map(|id| unsafe { ncid.set(id) })
}

fn is_hdf4(path: &Path) -> bool {
    let mut magic = [0; 4];
    std::fs::File::open(path).and_then(|mut file| file.read_exact(&mut magic)).is_ok()
        && magic == [14, 3, 19, 1]
}

fn refusal(error: Error, location: &Location) -> Status {
    let (kind, status) = (error.kind(), Status::from(error));
    match kind {
        ErrorKind::ReadOnly => status,
        _ if location.may_be_dap => Status(ENOTBUILT),
        ErrorKind::WrongFormat if is_hdf4(location.path) => Status(ENOTBUILT),
        ErrorKind::Locked => Status(EHDFERR),
        _ if status.0 == libc::EISDIR => Status(ENOTNC),
        _ => status,
    }
}

fn open_path(path: &Path, flags: c_int) -> esker_error::Result<File> {
    // netCDF-C maps the file itself, so changes reach it even without `NC_PERSIST`.
    let flags = flags & !NC_MMAP;
    let options = Options { load: flags & NC_DISKLESS != 0 && flags & NC_WRITE == 0, ..options(flags) };
    let copies = flags & NC_WRITE == 0 || is_transient(flags);
    // A commit would keep what `nc_abort` may yet have to drop.
    if copies && !sessions_writing(path).any(|session| session.is_defining()) {
        esker_store::commit_for_reader(path)?;
    }
    if flags & NC_WRITE == 0 {
        return File::open_last_commit(path, &options);
    }
    if is_transient(flags) {
        return File::from_store(Arc::new(Memory::new(std::fs::read(path)?)), Access::Edit, &options);
    }
    File::open_with(path, Access::Edit, &options)
}

/// # Safety
/// As for [`create`].
unsafe fn open(text: Text, flags: c_int, ncid: Out<c_int>) -> Result {
    // SAFETY: by this function's contract.
    let text = unsafe { text.required() }?;
    check_place(flags)?;
    require(flags & NC_INMEMORY == 0, EINMEMORY)?;
    require(flags & USER_FORMATS == 0, ENOTBUILT)?;
    let location = locate(text)?;
    let file = open_path(location.path, flags).map_err(|error| refusal(error, &location))?;
    // SAFETY: by this function's contract.
    table::add(Session::new(file, text, flags, Mode::Data, None, None)?).map(|id| unsafe { ncid.set(id) })
}

/// Takes a file from the table, in order to close it. One with an unfinished type stays, so that it can be finished.
pub fn take_root(ncid: c_int) -> Result<Arc<Session>> {
    let place = Place::of(ncid)?;
    require(place.group_id() == 0, EBADGRPID)?;
    place.state().drafts.finish()?;
    table::take(ncid)
}

/// Closes a file in memory, and gives its bytes if they are `wanted` or have a locked place to return to.
///
/// # Safety
/// The session has left the table, and no other call is using it.
pub unsafe fn close(session: &Session, wanted: bool) -> Result<Option<NC_memio>> {
    let locked = session.lent.filter(Lent::is_locked);
    // SAFETY: by this function's contract nothing reads what is released, as a writer works on a copy. The image is
    // new memory, or locked memory that is long enough.
    unsafe {
        if !session.file.is_writable() || !(wanted || locked.is_some()) {
            let closed = session.close();
            if closed.is_err() || !wanted {
                session.lent.iter().for_each(|lent| lent.release());
            }
            return closed.map(|()| session.lent.map(Lent::image));
        }
        session.lent.iter().for_each(|lent| lent.release());
        // A commit may move a classic file to another store.
        session.file.commit()?;
        let store = session.file.store()?;
        session.close()?;
        let size = store.size()? as usize;
        let image = match locked.map(Lent::image) {
            Some(room) => require(size <= room.size, EINMEMORY).map(|()| NC_memio { size, ..room })?,
            None => NC_memio { size, memory: allocate::<u8>(size)?.cast(), flags: 0 },
        };
        store.read_at(0, image.memory.cast().slice(size)?)?;
        Ok(Some(image))
    }
}

fn end_definitions(ncid: c_int, padding: Padding) -> Result {
    let place = Place::of(ncid)?;
    let mut state = place.state();
    state.unended.remove(&place.group_id());
    require(state.mode != Mode::Data, ENOTINDEFINE)?;
    place.leave_define_mode(&mut state, Some(padding))?;
    Ok(place.file.commit()?)
}

/// # Safety
/// `hint` is good for one value.
unsafe fn give_size_hint(hint: Out<usize>) {
    // SAFETY: by this function's contract.
    if let Ok(hint @ 0) = unsafe { hint.get() } {
        *hint = CHUNK;
    }
}

calls! {
    fn nc_create(path: Text, mode: c_int, ncid: Out<c_int>) {
        create(path, mode, ncid)
    }

    fn nc__create(path: Text, mode: c_int, initial_size: usize, size_hint: Out<usize>, ncid: Out<c_int>) {
        create(path, mode, ncid).map(|()| give_size_hint(size_hint))
    }

    fn nc__create_mp(
        path: Text, mode: c_int, initial_size: usize, base_pe: c_int, size_hint: Out<usize>, ncid: Out<c_int>,
    ) {
        create(path, mode, ncid).map(|()| give_size_hint(size_hint))
    }

    /// Reads only the start of the file. Damage elsewhere is reported by the call that meets it.
    fn nc_open(path: Text, mode: c_int, ncid: Out<c_int>) {
        open(path, mode, ncid)
    }

    fn nc__open(path: Text, mode: c_int, size_hint: Out<usize>, ncid: Out<c_int>) {
        open(path, mode, ncid).map(|()| give_size_hint(size_hint))
    }

    fn nc__open_mp(path: Text, mode: c_int, base_pe: c_int, size_hint: Out<usize>, ncid: Out<c_int>) {
        open(path, mode, ncid).map(|()| give_size_hint(size_hint))
    }

    /// Commits first, so that nc_abort can drop the new definitions alone.
    fn nc_redef(ncid: c_int) {
        let place = Place::of(ncid)?;
        place.require_writable()?;
        let mut state = place.state();
        if state.mode != Mode::Data {
            return require(!place.is_strict()?, EINDEFINE);
        }
        state.foreign_changes = place.file.foreign_changes();
        place.file.commit()?;
        state.mode = Mode::Redefining;
        Ok(())
    }

    /// Commits.
    fn nc_enddef(ncid: c_int) {
        end_definitions(ncid, Padding::default())
    }

    fn nc__enddef(
        ncid: c_int, header_free: usize, fixed_align: usize, fixed_free: usize, record_align: usize,
    ) {
        let align = |align: usize| if align == usize::MAX { CHUNK } else { align.max(1) } as u64;
        end_definitions(
            ncid,
            Padding {
                header_free: header_free as u64,
                fixed_align: align(fixed_align),
                fixed_free: fixed_free as u64,
                record_align: align(record_align),
            },
        )
    }

    /// A writer commits. A reader moves to the latest commit.
    fn nc_sync(ncid: c_int) {
        let place = Place::of(ncid)?;
        if place.is_defining() {
            place.begin_data()?;
            place.state().unended.remove(&place.group_id());
        }
        if place.file.is_writable() { Ok(place.file.commit()?) } else { place.refresh() }
    }

    /// Commits. The id is free afterwards, even if the commit fails.
    fn nc_close(ncid: c_int) {
        close(&*take_root(ncid)?, false).map(drop)
    }

    /// Removes a file that was being created, and drops what was defined since nc_redef. If another id has changed
    /// the file meanwhile, it keeps everything.
    fn nc_abort(ncid: c_int) {
        let session = table::take(ncid)?;
        let is_sole_author = session.file.foreign_changes() == session.state().foreign_changes;
        let mode = if is_sole_author { session.state().mode } else { Mode::Data };
        if matches!(mode, Mode::Creating | Mode::Redefining) {
            session.state().drafts = Default::default();
            session.file.rollback()?;
        }
        close(&session, false)?;
        let is_unwanted = mode == Mode::Creating && !session.file.gate().has_handles();
        let Some((path, created)) = session.created.as_ref().filter(|_| is_unwanted) else { return Ok(()) };
        // Whatever the working folder is now, no other file is removed.
        require(identity(path) == Some(*created) && std::fs::remove_file(path).is_ok(), ECANTREMOVE)
    }

    fn nc_delete(path: Text) {
        let mut ncid = 0;
        open(path, NC_NOWRITE, Out::from(&raw mut ncid))?;
        result_of(nc_close(ncid))?;
        Ok(std::fs::remove_file(locate(path.required()?)?.path).map_err(|_| EIO)?)
    }

    fn nc_delete_mp(path: Text, base_pe: c_int) {
        require(base_pe == 0, EINVAL).and_then(|()| result_of(nc_delete(path)))
    }

    fn nc_set_fill(ncid: c_int, mode: c_int, old_mode: Out<c_int>) {
        let place = Place::of(ncid)?;
        place.require_writable()?;
        require(mode == NC_FILL || mode == NC_NOFILL, EINVAL)?;
        old_mode.set(if place.file.set_fill(mode == NC_FILL)? { NC_FILL } else { NC_NOFILL });
        Ok(())
    }

    fn nc_inq_path(ncid: c_int, len: Out<usize>, path: TextOut) {
        let session = table::get(ncid)?;
        len.set(session.path.len());
        path.set_text(&session.path);
        Ok(())
    }

    fn nc_inq_format(ncid: c_int, format: Out<c_int>) {
        let place = Place::of(ncid)?;
        format.set_with(|| Ok(place.file.kind()? as c_int))
    }

    fn nc_inq_format_extended(ncid: c_int, format: Out<c_int>, mode: Out<c_int>) {
        let place = Place::of(ncid)?;
        format.set(if place.is_classic() { NC_FORMATX_NC3 } else { NC_FORMATX_NC_HDF5 });
        // netCDF-C does not note that a file it opens keeps to the classic model.
        mode.set(place.flags & !NC_NETCDF4 | kind_flags(place.file.kind()?) & !NC_CLASSIC_MODEL);
        Ok(())
    }

    fn nc_set_base_pe(ncid: c_int, pe: c_int) {
        table::get(ncid).map(drop)
    }

    fn nc_inq_base_pe(ncid: c_int, pe: Out<c_int>) {
        table::get(ncid).map(|_| pe.set(0))
    }

    /// Prints nothing, as in a netCDF-C that was built without logging.
    fn nc_show_metadata(ncid: c_int) {
        Place::of(ncid).map(drop)
    }
}

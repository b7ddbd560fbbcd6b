//! `H5O`: any object's information, tokens, comments and copies.

use esker_hdf5::{CopyOptions, Link, Summary, Target};

use super::Location;
use super::links::{named, value_of};
use super::listing::{Index, operator, verdict, visit};
use crate::c::*;
use crate::plists::{self, Class};

const BASIC: c_uint = 0x01;
const TIMES: c_uint = 0x02;
const ATTRIBUTES: c_uint = 0x04;
const HEADER: c_uint = 0x08;
const EVERYTHING: c_uint = 0x1f;
/// `H5O_COPY_MERGE_COMMITTED_DTYPE_FLAG`.
const MERGE_TYPES: c_uint = 0x40;

/// `H5O_token_t`: an address, and zeros.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Token([u8; 16]);

#[unsafe(no_mangle)]
static H5O_TOKEN_UNDEF_g: Token = Token([0xff; 16]);

impl From<haddr_t> for Token {
    fn from(address: haddr_t) -> Self {
        Self(u128::from(address).to_le_bytes())
    }
}

impl Token {
    fn address(self) -> haddr_t {
        u128::from_le_bytes(self.0) as haddr_t
    }
}

/// `H5O_info2_t` with a token, and the start of `H5O_info1_t` with an address.
#[repr(C)]
pub struct Info<Id> {
    file: u64,
    id: Id,
    kind: c_int,
    link_count: c_uint,
    times: [i64; 4],
    attributes: hsize_t,
}

/// `H5O_native_info_t`.
#[derive(Default)]
#[repr(C)]
pub struct Native {
    version: c_uint,
    messages: c_uint,
    blocks: c_uint,
    flags: c_uint,
    /// In all, of the header's own, of messages, and free.
    space: [hsize_t; 4],
    present: u64,
    shared: u64,
    /// The sizes of indexes and heaps, which are not measured.
    others: [hsize_t; 4],
}

/// `H5O_info1_t`.
#[repr(C)]
pub struct OldInfo(Info<haddr_t>, Native);

/// `H5G_stat_t`.
#[derive(Default)]
#[repr(C)]
pub struct Status {
    file: [u64; 2],
    object: [u64; 2],
    link_count: c_uint,
    kind: c_int,
    changed: i64,
    value_size: usize,
    size: hsize_t,
    free: hsize_t,
    messages: c_uint,
    blocks: c_uint,
}

/// A structure that describes an object.
trait Form: Sized {
    const FIELDS: c_uint;

    fn new(location: &Location, summary: &Summary, fields: c_uint) -> Result<Self>;

    fn of(location: &Location, fields: c_uint) -> Result<Self> {
        ensure!(fields & !Self::FIELDS == 0, ARGS, BADVALUE, "unknown fields");
        Self::new(location, &location.object.summary()?, fields)
    }
}

impl<Id: From<haddr_t>> Form for Info<Id> {
    const FIELDS: c_uint = EVERYTHING;

    fn new(location: &Location, summary: &Summary, fields: c_uint) -> Result<Self> {
        Ok(Self {
            file: location.file.number,
            id: location.object.address().into(),
            kind: summary.kind as c_int,
            link_count: summary.link_count,
            times: if fields & TIMES == 0 { [0; 4] } else { summary.times.map(Into::into) },
            attributes: if fields & ATTRIBUTES == 0 { 0 } else { location.object.attribute_count()? },
        })
    }
}

impl Form for Native {
    const FIELDS: c_uint = EVERYTHING & !(BASIC | TIMES | ATTRIBUTES);

    fn new(_: &Location, summary: &Summary, fields: c_uint) -> Result<Self> {
        let &Summary { version, messages, blocks, size, used, present, shared, .. } = summary;
        let (size, messages, blocks) = (size.max(used), messages as c_uint, blocks as c_uint);
        let space = [size, size - used, used, 0];
        let header =
            Self { version: version.into(), messages, blocks, space, present, shared, ..Self::default() };
        Ok(if fields & HEADER == 0 { Self::default() } else { header })
    }
}

impl Form for OldInfo {
    const FIELDS: c_uint = EVERYTHING;

    fn new(location: &Location, summary: &Summary, fields: c_uint) -> Result<Self> {
        Ok(Self(Info::new(location, summary, fields)?, Native::new(location, summary, fields)?))
    }
}

impl Form for Status {
    const FIELDS: c_uint = EVERYTHING;

    fn new(location: &Location, summary: &Summary, _: c_uint) -> Result<Self> {
        Ok(Self {
            file: [location.file.number, 0],
            object: [location.object.address(), 0],
            link_count: summary.link_count,
            kind: summary.kind as c_int,
            changed: summary.times[2].into(),
            size: summary.size,
            messages: summary.messages as c_uint,
            blocks: summary.blocks as c_uint,
            ..Self::default()
        })
    }
}

/// `H5G_obj_t` of a link that is not hard.
fn old_kind(link: &Link) -> Option<c_int> {
    match link.target {
        Target::Hard(_) => None,
        Target::Soft(_) => Some(3),
        _ => Some(4),
    }
}

type Callback<T> = Option<unsafe extern "C" fn(hid_t, *const c_char, &T, Address) -> herr_t>;

/// What the arguments of a call `by_idx` lead to.
///
/// # Safety
/// `group` is good for a string.
pub unsafe fn numbered(
    id: hid_t,
    group: Text,
    index: Index,
    number: hsize_t,
    access: hid_t,
) -> Result<Location> {
    // SAFETY: by this function's contract.
    let parent = unsafe { Location::at(id, group, access) }?;
    parent.follow(
        &parent.group()?,
        parent.links(index)?.get(number)?,
        &*plists::read(access, Class::LinkAccess)?,
    )
}

/// # Safety
/// `out` is good for one value.
unsafe fn describe<T: Form>(location: &Location, out: Out<T>, fields: c_uint) -> Result {
    ensure!(!out.is_null(), ARGS, BADVALUE, "oinfo parameter cannot be NULL");
    // SAFETY: by this function's contract.
    unsafe { out.set_with(|| T::of(location, fields)) }
}

/// # Safety
/// The callback takes this datum.
unsafe fn visit_objects<T: Form>(
    start: &Location,
    index: Index,
    callback: Callback<T>,
    data: Address,
    fields: c_uint,
) -> Result<herr_t> {
    let callback = operator(callback)?;
    start.with_id(|id| {
        // SAFETY: by this function's contract.
        let each = |path, object: &Location| Ok(unsafe { callback(id, path, &T::of(object, fields)?, data) });
        let status = each(c".".as_ptr(), start)?;
        if status != 0 || start.object.kind()? != esker_hdf5::Kind::Group {
            return verdict(status);
        }
        visit(start, index, |path, _, object| object.map_or(Ok(0), |object| each(path.as_ptr(), object)))
    })
}

/// The whole of `H5Xflush`: commits the object's file, and tells the program if it has asked.
pub fn flush_object(id: hid_t) -> Result {
    let file = Location::of(id)?.file;
    file.commit()?;
    // SAFETY: the program gave this function for this datum.
    let status = unsafe {
        let call = std::mem::transmute::<Address, Option<unsafe extern "C" fn(hid_t, Address) -> herr_t>>(
            file.access.on_flush,
        );
        call.map_or(0, |call| call(id, file.access.on_flush_data))
    };
    ensure!(status >= 0, FILE, CANTINIT, "object flush callback returns error");
    Ok(())
}

/// The whole of `H5Xrefresh`: moves a reader to the file's last commit.
pub fn refresh_object(id: hid_t) -> Result {
    let file = Location::of(id)?.file;
    if !file.engine.is_writable() {
        file.engine.refresh()?;
    }
    Ok(())
}

/// # Safety
/// `comment` is good for a string.
unsafe fn set_comment(location: &Location, comment: Text) -> Result {
    // SAFETY: by this function's contract.
    Ok(location.object.set_comment(unsafe { comment.bytes() }.unwrap_or_default())?)
}

/// # Safety
/// `comment` is good for `size` bytes.
unsafe fn get_comment(location: &Location, comment: TextOut, size: usize) -> Result<isize> {
    let text = location.object.comment()?.unwrap_or_default();
    // SAFETY: by this function's contract. h5dump leaves no room for a terminator, and HDF5 then writes none.
    unsafe { comment.cast::<u8>().fill(text.iter().copied().chain([0]).take(size)) };
    Ok(text.len() as isize)
}

/// The calls that fill one [`Form`]. Those of the first version take no choice of fields.
macro_rules! describers {
    ($($form:ty, ($($fields:ident)?) $chosen:expr => $own:ident $by_name:ident $by_number:ident;)*) => {$(
        calls! {
            fn $own(id: hid_t, info: Out<$form>, $($fields: c_uint)?) [OHDR CANTGET "can't get data model info for object"] {
                describe(&Location::of(id)?, info, $chosen)
            }

            fn $by_name(id: hid_t, name: Text, info: Out<$form>, $($fields: c_uint,)? access: hid_t)
            [OHDR CANTGET "can't synchronously retrieve object info"] {
                describe(&Location::at(id, name, access)?, info, $chosen)
            }

            fn $by_number(id: hid_t, group: Text, index: c_int, order: c_int, number: hsize_t, info: Out<$form>, $($fields: c_uint,)? access: hid_t)
            [OHDR CANTGET "can't get data model info for object"] {
                describe(&numbered(id, group, Index::new(index, order)?, number, access)?, info, $chosen)
            }
        }
    )*};
}

describers! {
    OldInfo, () EVERYTHING => H5Oget_info1 H5Oget_info_by_name1 H5Oget_info_by_idx1;
    OldInfo, (fields) fields => H5Oget_info2 H5Oget_info_by_name2 H5Oget_info_by_idx2;
    Info<Token>, (fields) fields => H5Oget_info3 H5Oget_info_by_name3 H5Oget_info_by_idx3;
    Native, (fields) fields => H5Oget_native_info H5Oget_native_info_by_name H5Oget_native_info_by_idx;
}

macro_rules! visitors {
    ($($form:ty, ($($fields:ident)?) $chosen:expr => $own:ident $by_name:ident;)*) => {$(calls! {
        fn $own(id: hid_t, index: c_int, order: c_int, callback: Callback<$form>, data: Address, $($fields: c_uint)?) -> herr_t
        [OHDR BADITER "object iteration failed"] {
            visit_objects(&Location::of(id)?, Index::new(index, order)?, callback, data, $chosen)
        }

        fn $by_name(
            id: hid_t, name: Text, index: c_int, order: c_int, callback: Callback<$form>, data: Address, $($fields: c_uint,)? access: hid_t,
        ) -> herr_t [OHDR BADITER "object iteration failed"] {
            visit_objects(&Location::at(id, name, access)?, Index::new(index, order)?, callback, data, $chosen)
        }
    })*};
}

visitors! {
    OldInfo, () EVERYTHING => H5Ovisit1 H5Ovisit_by_name1;
    OldInfo, (fields) fields => H5Ovisit2 H5Ovisit_by_name2;
    Info<Token>, (fields) fields => H5Ovisit3 H5Ovisit_by_name3;
}

calls! {
    fn H5Oopen(id: hid_t, name: Text, access: hid_t) -> hid_t [OHDR CANTOPENOBJ "unable to synchronously open object"] {
        Location::at(id, name, access)?.register()
    }

    fn H5Oopen_by_idx(id: hid_t, group: Text, index: c_int, order: c_int, number: hsize_t, access: hid_t) -> hid_t
    [OHDR CANTOPENOBJ "unable to synchronously open object"] {
        numbered(id, group, Index::new(index, order)?, number, access)?.register()
    }

    fn H5Oopen_by_token(id: hid_t, token: Token) -> hid_t [OHDR CANTOPENOBJ "unable to open object"] {
        Location::of(id)?.at_address(token.address())?.register()
    }

    fn H5Oopen_by_addr(id: hid_t, address: haddr_t) -> hid_t [OHDR CANTOPENOBJ "unable to open object"] {
        Location::of(id)?.at_address(address)?.register()
    }

    fn H5Oclose(id: hid_t) {
        let is_object = matches!(Kind::of(id), Kind::GROUP | Kind::DATASET | Kind::DATATYPE) && ids::count(id).is_some();
        ensure!(is_object, ARGS, CANTRELEASE, "not a valid file object ID (dataset, group, or datatype)");
        ids::release(id).map(drop)
    }

    fn H5Oexists_by_name(id: hid_t, name: Text, access: hid_t) -> htri_t [OHDR CANTGET "unable to determine if the object exists"] {
        let Some(place) = named(id, name, access)?.find()? else { return Ok(1) };
        let Some(link) = place.group.link(place.name)? else { return Ok(0) };
        match place.parent.follow(&place.group, &link, &*plists::read(access, Class::LinkAccess)?) {
            Err(failure) if matches!(failure.cause(), Code::NOTFOUND | Code::CANTOPENFILE) => Ok(0),
            found => found.map(|_| 1),
        }
    }

    fn H5Ocopy(from: hid_t, old: Text, to: hid_t, new: Text, options: hid_t, creation: hid_t)
    [OHDR CANTCOPY "unable to synchronously copy object"] {
        let flags = plists::read(options, Class::ObjectCopy)?.copy_flags;
        ensure!(flags & MERGE_TYPES == 0, FUNC, UNSUPPORTED, "Esker does not support merging committed datatypes");
        let [shallow, expand_soft, expand_external, expand_references, without_attributes] =
            std::array::from_fn(|bit| flags >> bit & 1 != 0);
        let options = CopyOptions { shallow, expand_soft, expand_external, expand_references, without_attributes };
        let (original, place) = (Location::at(from, old, DEFAULT)?, named(to, new, DEFAULT)?.vacancy(creation)?);
        original.object.copy_to(&place.group, place.name, options)?;
        Ok(())
    }

    fn H5Oflush(id: hid_t) [OHDR CANTFLUSH "unable to synchronously flush object"] {
        flush_object(id)
    }

    fn H5Orefresh(id: hid_t) [OHDR CANTLOAD "unable to synchronously refresh object"] {
        refresh_object(id)
    }

    fn H5Oincr_refcount(id: hid_t) [OHDR LINKCOUNT "modifying object link count failed"] {
        Ok(Location::of(id)?.object.count_use(1)?)
    }

    fn H5Odecr_refcount(id: hid_t) [OHDR LINKCOUNT "modifying object link count failed"] {
        let location = Location::of(id)?;
        ensure!(location.object.link_count()? > 0, OHDR, LINKCOUNT, "link count would be negative");
        Ok(location.object.count_use(-1)?)
    }

    fn H5Oset_comment(id: hid_t, comment: Text) {
        set_comment(&Location::of(id)?, comment)
    }

    fn H5Oset_comment_by_name(id: hid_t, name: Text, comment: Text, access: hid_t) {
        set_comment(&Location::at(id, name, access)?, comment)
    }

    fn H5Gset_comment(id: hid_t, name: Text, comment: Text) {
        set_comment(&Location::at(id, name, DEFAULT)?, comment)
    }

    fn H5Oget_comment(id: hid_t, comment: TextOut, size: usize) -> isize {
        get_comment(&Location::of(id)?, comment, size)
    }

    fn H5Oget_comment_by_name(id: hid_t, name: Text, comment: TextOut, size: usize, access: hid_t) -> isize {
        get_comment(&Location::at(id, name, access)?, comment, size)
    }

    fn H5Gget_comment(id: hid_t, name: Text, size: usize, comment: TextOut) -> c_int {
        get_comment(&Location::at(id, name, DEFAULT)?, comment, size).map(|len| len as c_int)
    }

    fn H5Gget_objinfo(id: hid_t, name: Text, follows: bool, status: Out<Status>) [SYM CANTGET "can't get info for object"] {
        if !follows && let Some(place) = named(id, name, DEFAULT)?.find()? {
            let link = place.link()?;
            if let Some((kind, value)) = old_kind(&link).zip(value_of(&link)) {
                status.set(Status { file: [place.parent.file.number, 0], kind, value_size: value.len(), ..Status::default() });
                return Ok(());
            }
        }
        Status::of(&Location::at(id, name, DEFAULT)?, EVERYTHING).map(|found| status.set(found))
    }

    fn H5Gget_objtype_by_idx(id: hid_t, number: hsize_t) -> c_int [SYM BADTYPE "can't determine object type"] {
        let parent = Location::of(id)?;
        let links = parent.links(Index::BY_NAME)?;
        let link = links.get(number)?;
        old_kind(link).map_or_else(|| Ok(parent.group()?.follow(link)?.kind()? as c_int), Ok)
    }

    fn H5Otoken_cmp(id: hid_t, first: In<Token>, second: In<Token>, order: Out<c_int>) {
        let [first, second] = [first, second].map(|token| token.optional(1).map(|token| token[0].0));
        *order.get()? = Location::of(id).map(|_| first.cmp(&second) as c_int)?;
        Ok(())
    }

    fn H5Otoken_to_str(id: hid_t, token: In<Token>, text: Out<TextOut>) {
        let (address, text) = (Location::of(id).and_then(|_| Ok(token.slice(1)?[0].address()))?, text.get()?);
        *text = esker_ffi::duplicate_text(address.to_string().as_bytes())?;
        Ok(())
    }

    fn H5Otoken_from_str(id: hid_t, text: Text, token: Out<Token>) {
        Location::of(id)?;
        let address = str::from_utf8(text.required()?).ok().and_then(|text| text.trim().parse::<haddr_t>().ok());
        *token.get()? = address.ok_or_else(|| failure!(ARGS, BADVALUE, "not an object token"))?.into();
        Ok(())
    }

    fn H5VLnative_addr_to_token(id: hid_t, address: haddr_t, token: Out<Token>) {
        *token.get()? = Location::of(id).map(|_| address.into())?;
        Ok(())
    }

    fn H5VLnative_token_to_addr(id: hid_t, token: Token, address: Out<haddr_t>) {
        *address.get()? = Location::of(id).map(|_| token.address())?;
        Ok(())
    }
}

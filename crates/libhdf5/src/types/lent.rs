//! Strings and lists in a program's memory, which its own functions may allocate and free.

use esker_array::{Class, Datatype, byte_len};

use super::layout::{base, has_pointers, is_pointer, word};
use super::{Conversion, Type, datatype, references};
use crate::c::*;
use crate::datasets::{Dataset, Runs, Space};
use crate::plists::{self, Properties};

type Allocate = unsafe extern "C" fn(usize, Address) -> Out<u8>;
type Free = unsafe extern "C" fn(Address, Address);

/// The items of a `char *` or an `hvl_t`, which have `size` bytes each. `None` is null.
///
/// # Safety
/// The element is good for them during `'a`.
pub unsafe fn items<'a>(element: &[u8], is_string: bool, size: usize) -> Result<Option<&'a [u8]>> {
    let pointer = |bytes| In::from(word(bytes) as *const u8);
    // SAFETY: by this function's contract.
    unsafe {
        if is_string {
            return Ok(pointer(element).cast::<c_char>().bytes());
        }
        let (count, items) = (word(element), pointer(&element[size_of::<usize>()..]));
        if count == 0 || items.is_null() {
            Ok(None)
        } else {
            items.slice(count.saturating_mul(size)).map(Some)
        }
    }
}

/// Makes `element` a `char *` or an `hvl_t` that points to a copy of `count` items.
///
/// # Safety
/// The list's allocator keeps its contract.
pub unsafe fn lend(
    items: &[u8],
    count: usize,
    is_string: bool,
    transfer: &Properties,
    element: &mut [u8],
) -> Result {
    let len = items.len() + usize::from(is_string);
    element.fill(0);
    if len == 0 {
        return Ok(());
    }
    // SAFETY: by this function's contract, and the memory has `len` bytes.
    let memory = unsafe {
        let memory = match std::mem::transmute::<Address, Option<Allocate>>(transfer.allocate) {
            Some(allocate) => allocate(len, transfer.allocate_data),
            None => Out::from(libc::malloc(len).cast::<u8>()),
        };
        ensure!(!memory.is_null(), RESOURCE, NOSPACE, "memory allocation failed for VL data");
        let (copy, terminator) = memory.slice(len)?.split_at_mut(items.len());
        copy.copy_from_slice(items);
        terminator.fill(0);
        memory.raw() as usize
    };
    let (head, pointer) = element.split_at_mut(element.len() - size_of::<usize>());
    head.copy_from_slice(&count.to_ne_bytes()[..head.len()]);
    pointer.copy_from_slice(&memory.to_ne_bytes());
    Ok(())
}

/// Frees all that some elements point to.
///
/// # Safety
/// Their pointers are good, come from the list's allocator, and are not used again.
unsafe fn reclaim(datatype: &Datatype, elements: &[u8], transfer: &Properties) -> Result {
    elements.chunks_exact(datatype.size).try_for_each(|element| {
        datatype.for_each_leaf(0, &is_pointer, &mut |offset, leaf| {
            let element = &element[offset..][..leaf.size];
            // SAFETY: by this function's contract.
            unsafe {
                let Some(base) = base(leaf) else { return references::destroy(element) };
                let is_string = matches!(leaf.class, Class::String(_));
                let Some(items) = items(element, is_string, base.size)? else { return Ok(()) };
                if has_pointers(base) {
                    reclaim(base, items, transfer)?;
                }
                let memory = word(&element[leaf.size - size_of::<usize>()..]);
                match std::mem::transmute::<Address, Option<Free>>(transfer.free) {
                    Some(free) => free(memory, transfer.free_data),
                    None => libc::free(memory as *mut c_void),
                }
            }
            Ok(())
        })
    })
}

/// # Safety
/// As for [`reclaim`], of the selected elements.
unsafe fn reclaim_selected(id: hid_t, space: hid_t, transfer: hid_t, buffer: In<u8>) -> Result {
    let (datatype, space) = (datatype(id)?, ids::get::<Space>(space)?);
    let transfer = plists::read(transfer, plists::Class::Transfer)?;
    ensure!(!buffer.is_null(), ARGS, BADVALUE, "'buf' pointer is NULL");
    space.require_extent()?;
    let (extent, region) = (space.extent(), space.region()?);
    if !has_pointers(&datatype) || extent.null {
        return Ok(());
    }
    region.check(&extent.shape)?;
    Runs::new(region, &extent.shape)?.try_for_each(|(start, count)| {
        let [start, len] = [start, count].map(|count| byte_len(&[count], datatype.size));
        // SAFETY: by this function's contract.
        unsafe { reclaim(&datatype, buffer.offset(start? as isize).slice(len?)?, &transfer) }
    })
}

unsafe extern "C" fn count_bytes(len: usize, tally: Address) -> Out<u8> {
    // SAFETY: `H5Dvlen_get_buf_size` gives its own tally, which outlives the conversion.
    let (total, scratch) = unsafe { &mut *(tally as *mut (hsize_t, Vec<u8>)) };
    *total += len as hsize_t;
    scratch.resize(len.max(scratch.len()), 0);
    Out::from(scratch.as_mut_ptr())
}

calls! {
    fn H5Treclaim(id: hid_t, space: hid_t, transfer: hid_t, buffer: In<u8>) {
        reclaim_selected(id, space, transfer, buffer)
    }

    fn H5Dvlen_reclaim(id: hid_t, space: hid_t, transfer: hid_t, buffer: In<u8>) {
        reclaim_selected(id, space, transfer, buffer)
    }

    fn H5Dvlen_get_buf_size(dataset: hid_t, id: hid_t, space: hid_t, size: Out<hsize_t>) {
        let (dataset, memory, size) = (ids::get::<Dataset>(dataset)?, ids::get::<Type>(id)?, size.get()?);
        let (stored, mut tally) = (dataset.engine.datatype()?, (0, Vec::<u8>::new()));
        let space = ids::get::<Space>(space)?;
        space.require_extent()?;
        let elements = dataset.engine.read_region(&space.region()?)?;
        let mut buffer = esker_array::zeroed(byte_len(&[(elements.bytes.len() / stored.size) as u64], memory.size())?)?;
        let (allocate, allocate_data) = (count_bytes as Allocate as Address, &raw mut tally as Address);
        let transfer = Properties { allocate, allocate_data, ..Properties::default() };
        Conversion { memory: &memory, stored: &stored, location: &dataset.location, transfer: &transfer }
            .to_memory(elements, &mut buffer)?;
        *size = tally.0;
        Ok(())
    }
}

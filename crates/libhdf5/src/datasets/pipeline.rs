//! The filters in a property list.

use esker_codec::{Filter, id};

use super::{filters, foreign};
use crate::c::*;
use crate::plists::{self, Class};

pub const MOST_FILTERS: usize = 32;

fn edit(list: hid_t, change: impl FnOnce(&mut Vec<Filter>) -> Result) -> Result {
    plists::edit(list, Class::ObjectCreate, |list| change(&mut list.dataset.filters))
}

fn append(list: hid_t, filter: Filter) -> Result {
    edit(list, |filters| {
        ensure!(filters.len() < MOST_FILTERS, PLINE, CANTINIT, "too many filters in pipeline");
        filters.push(filter);
        Ok(())
    })
}

fn position(filters: &[Filter], number: c_int) -> Result<usize> {
    let position = filters.iter().position(|filter| c_int::from(filter.id) == number);
    position.ok_or_else(|| failure!(PLINE, NOTFOUND, "filter not in pipeline"))
}

/// # Safety
/// `values` is good for `count` of them.
unsafe fn given(number: c_int, flags: c_uint, count: usize, values: In<c_uint>) -> Result<Filter> {
    ensure!(flags <= 0xff, ARGS, BADVALUE, "invalid flags");
    ensure!(count <= 16_000, ARGS, BADVALUE, "too many client data values");
    // SAFETY: by this function's contract.
    let parameters = unsafe { values.slice(count) }?.to_vec();
    Ok(Filter { id: foreign::number(number)?, optional: flags & 1 != 0, name: String::new(), parameters })
}

/// Where a program wants a filter described.
struct Answer {
    flags: Out<c_uint>,
    count: Out<usize>,
    values: Out<c_uint>,
    room: usize,
    name: TextOut,
    abilities: Out<c_uint>,
}

impl Answer {
    /// # Safety
    /// The pointers are good, `values` for as many as `count` says and `name` for `room` bytes.
    unsafe fn give(self, list: hid_t, choose: impl FnOnce(&[Filter]) -> Result<usize>) -> Result<c_int> {
        let list = plists::read(list, Class::ObjectCreate)?;
        let filter = &list.dataset.filters[choose(&list.dataset.filters)?];
        // SAFETY: by this function's contract.
        unsafe {
            if let Ok(count) = self.count.get() {
                ensure!(*count <= 256, ARGS, BADVALUE, "probable uninitialized *cd_nelmts argument");
                ensure!(
                    *count == 0 || !self.values.is_null(),
                    ARGS,
                    BADVALUE,
                    "client data values not supplied"
                );
                self.values.fill(filter.parameters.iter().copied().take(*count));
                *count = filter.parameters.len();
            }
            self.flags.set(filter.optional.into());
            self.name.set_cut(filters::name(filter).as_bytes(), self.room);
            self.abilities.set_with(|| Ok(filters::abilities(filter.id)))?;
        }
        Ok(filter.id.into())
    }
}

fn nth(index: c_uint) -> impl FnOnce(&[Filter]) -> Result<usize> {
    move |filters| {
        ensure!((index as usize) < filters.len(), ARGS, BADVALUE, "filter number is invalid");
        Ok(index as usize)
    }
}

calls! {
    fn H5Pset_filter(list: hid_t, number: c_int, flags: c_uint, count: usize, values: In<c_uint>) {
        let filter = given(number, flags, count, values)?;
        filters::find(filter.id);
        append(list, filter)
    }

    fn H5Pmodify_filter(list: hid_t, number: c_int, flags: c_uint, count: usize, values: In<c_uint>) {
        let Filter { optional, parameters, .. } = given(number, flags, count, values)?;
        edit(list, |filters| {
            let at = position(filters, number)?;
            (filters[at].optional, filters[at].parameters) = (optional, parameters);
            Ok(())
        })
    }

    fn H5Premove_filter(list: hid_t, number: c_int) {
        edit(list, |filters| {
            match number == 0 || filters.is_empty() {
                true => filters.clear(),
                false => drop(filters.remove(position(filters, number)?)),
            }
            Ok(())
        })
    }

    fn H5Pset_deflate(list: hid_t, level: c_uint) {
        ensure!(level <= 9, ARGS, BADVALUE, "invalid deflate level");
        append(list, Filter::deflate(level))
    }

    fn H5Pset_shuffle(list: hid_t) {
        append(list, Filter::shuffle())
    }

    fn H5Pset_fletcher32(list: hid_t) {
        append(list, Filter::fletcher32())
    }

    fn H5Pset_nbit(list: hid_t) {
        append(list, Filter::new(id::NBIT, []))
    }

    fn H5Pset_scaleoffset(list: hid_t, kind: c_int, factor: c_int) {
        ensure!(factor >= 0, ARGS, BADVALUE, "scale factor must be >= 0");
        ensure!((0..=2).contains(&kind), ARGS, BADTYPE, "invalid scale type");
        append(list, Filter::new(id::SCALE_OFFSET, [kind as u32, factor as u32]))
    }

    fn H5Pset_szip(list: hid_t, options: c_uint, pixels: c_uint) {
        const CHIP_AND_ORDERS: c_uint = 2 | 8 | 16;
        const K13_AND_RAW: c_uint = 1 | 128;
        ensure!(pixels.is_multiple_of(2), ARGS, BADVALUE, "pixels_per_block is not even");
        ensure!(pixels <= 32, ARGS, BADVALUE, "pixels_per_block is too large");
        append(list, Filter::new(id::SZIP, [options & !CHIP_AND_ORDERS | K13_AND_RAW, pixels]))
    }

    fn H5Pget_nfilters(list: hid_t) -> c_int {
        Ok(plists::read(list, Class::ObjectCreate)?.dataset.filters.len() as c_int)
    }

    fn H5Pall_filters_avail(list: hid_t) -> htri_t {
        let list = plists::read(list, Class::DatasetCreate)?;
        Ok(list.dataset.filters.iter().all(|filter| filters::abilities(filter.id) != 0).into())
    }

    fn H5Pget_filter1(
        list: hid_t, index: c_uint, flags: Out<c_uint>, count: Out<usize>, values: Out<c_uint>, room: usize, name: TextOut,
    ) -> c_int {
        Answer { flags, count, values, room, name, abilities: Out::NULL }.give(list, nth(index))
    }

    fn H5Pget_filter2(
        list: hid_t, index: c_uint, flags: Out<c_uint>, count: Out<usize>, values: Out<c_uint>, room: usize, name: TextOut,
        abilities: Out<c_uint>,
    ) -> c_int {
        Answer { flags, count, values, room, name, abilities }.give(list, nth(index))
    }

    fn H5Pget_filter_by_id1(
        list: hid_t, number: c_int, flags: Out<c_uint>, count: Out<usize>, values: Out<c_uint>, room: usize, name: TextOut,
    ) [PLIST CANTGET "can't get filter info"] {
        let answer = Answer { flags, count, values, room, name, abilities: Out::NULL };
        answer.give(list, |filters| position(filters, number)).map(drop)
    }

    fn H5Pget_filter_by_id2(
        list: hid_t, number: c_int, flags: Out<c_uint>, count: Out<usize>, values: Out<c_uint>, room: usize, name: TextOut,
        abilities: Out<c_uint>,
    ) [PLIST CANTGET "can't get filter info"] {
        Answer { flags, count, values, room, name, abilities }.give(list, |filters| position(filters, number)).map(drop)
    }
}

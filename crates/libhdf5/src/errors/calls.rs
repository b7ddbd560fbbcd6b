//! `H5E`: classes, messages, and the calls that fill, walk and print stacks.

use esker_ffi::duplicate_text;
use parking_lot::Mutex;

use super::classes::{Class, LIBRARY, MAJOR, MINOR, Message};
use super::stack::{self, Entry, Report, Report1, Report2, Stack, c_string, print};
use crate::c::*;

const UPWARD: c_int = 0;

#[repr(C)]
struct Walked1 {
    major: hid_t,
    minor: hid_t,
    function: *const c_char,
    file: *const c_char,
    line: c_uint,
    message: *const c_char,
}

#[repr(C)]
pub struct Walked2 {
    class: hid_t,
    major: hid_t,
    minor: hid_t,
    line: c_uint,
    function: *const c_char,
    file: *const c_char,
    message: *const c_char,
}

/// Visits the entries with no lock held. A visitor may keep pointers to their strings for as long as they are on the
/// stack, as h5py does, so it gets the stack's own strings, and the entries go back afterwards.
fn walk(id: hid_t, direction: c_int, mut visit: impl FnMut(c_uint, &Entry) -> herr_t) -> Result {
    let entries = stack::with(id, |stack| {
        let copy = stack.entries.clone();
        std::mem::replace(&mut stack.entries, copy)
    })?;
    let at = |step: usize| if direction == UPWARD { step } else { entries.len() - 1 - step };
    let stop =
        (0..entries.len()).map(|step| visit(step as c_uint, &entries[at(step)])).find(|&status| status != 0);
    stack::with(id, |stack| stack.entries = entries)?;
    ensure!(stop.unwrap_or(0) >= 0, ERROR, CANTLIST, "can't walk error stack");
    Ok(())
}

fn text_of(id: hid_t, rank: c_int) -> Result<TextOut> {
    let message = ids::get::<Message>(id)?;
    ensure!(message.rank == rank, ERROR, CANTGET, "the message is of the other rank");
    duplicate_text(message.text.as_bytes())
}

/// # Safety
/// `text` is good for a string.
unsafe fn owned(text: Text) -> Result<String> {
    // SAFETY: by this function's contract.
    Ok(String::from_utf8_lossy(unsafe { text.required() }?).into())
}

esker_ffi::variadic!(H5Epush2 => esker_H5Epush2);

calls! {
    fn H5Eregister_class(name: Text, library: Text, version: Text) -> hid_t {
        ids::register(Class { name: owned(name)?, library: owned(library)?, version: owned(version)? })
    }

    fn H5Eunregister_class(id: hid_t) {
        ids::close::<Class>(id)?;
        let is_its = |&message: &hid_t| ids::find::<Message>(message).is_some_and(|message| message.class == id);
        let orphans = ids::list(Kind::ERROR_MESSAGE).into_iter().filter(|_| ids::find::<Class>(id).is_none());
        orphans.filter(is_its).try_for_each(ids::destroy)
    }

    fn H5Ecreate_msg(class: hid_t, rank: c_int, text: Text) -> hid_t {
        ensure!(rank == MAJOR || rank == MINOR, ARGS, BADVALUE, "unknown message type");
        ids::get::<Class>(class)?;
        ids::register(Message { class, rank, text: owned(text)? })
    }

    fn H5Eclose_msg(id: hid_t) {
        ids::close::<Message>(id)
    }

    fn H5Ecreate_stack() -> hid_t {
        ids::register(Mutex::new(Stack::new(Vec::new())))
    }

    fn H5Eclose_stack(id: hid_t) {
        if id == DEFAULT { Ok(()) } else { ids::close::<Mutex<Stack>>(id) }
    }

    fn H5Eset_current_stack(id: hid_t) {
        if id == DEFAULT {
            return Ok(());
        }
        let entries = stack::with(id, |stack| stack.entries.clone())?;
        stack::with_own(|stack| stack.entries = entries);
        ids::close::<Mutex<Stack>>(id)
    }

    fn H5Eappend_stack(to: hid_t, from: hid_t, close: bool) {
        let target = ids::get::<Mutex<Stack>>(to)?;
        let entries = ids::get::<Mutex<Stack>>(from)?.lock().entries.clone();
        entries.into_iter().for_each(|entry| target.lock().push(entry));
        if close { ids::close::<Mutex<Stack>>(from) } else { Ok(()) }
    }
}

calls! {
    keeping;

    fn esker_push_error(
        id: hid_t, file: Text, function: Text, line: c_uint, class: hid_t, major: hid_t, minor: hid_t, message: Text,
    ) {
        let [file, function, message] = [file, function, message].map(|text| c_string(text.bytes().unwrap_or_default()));
        stack::with(id, |stack| stack.push(Entry { class, major, minor, line, function, file, message }))
    }

    fn H5Epush1(file: Text, function: Text, line: c_uint, major: hid_t, minor: hid_t, message: Text) -> herr_t {
        Ok(esker_push_error(DEFAULT, file, function, line, LIBRARY, major, minor, message))
    }

    fn H5Eget_class_name(id: hid_t, name: TextOut, room: usize) -> isize {
        Ok(name.set_cut(ids::get::<Class>(id)?.name.as_bytes(), room))
    }

    fn H5Eget_msg(id: hid_t, rank: Out<c_int>, text: TextOut, room: usize) -> isize {
        let message = ids::get::<Message>(id)?;
        rank.set(message.rank);
        Ok(text.set_cut(message.text.as_bytes(), room))
    }

    fn H5Eget_major(id: hid_t) -> TextOut {
        text_of(id, MAJOR)
    }

    fn H5Eget_minor(id: hid_t) -> TextOut {
        text_of(id, MINOR)
    }

    fn H5Eget_current_stack() -> hid_t {
        ids::register(Mutex::new(stack::with_own(|stack| {
            Stack { entries: std::mem::take(&mut stack.entries), pauses: 0, ..*stack }
        })))
    }

    fn H5Eget_num(id: hid_t) -> isize {
        stack::with(id, |stack| stack.entries.len() as isize)
    }

    fn H5Epop(id: hid_t, count: usize) {
        stack::with(id, |stack| stack.entries.truncate(stack.entries.len().saturating_sub(count)))
    }

    fn H5Eclear1() {
        stack::with(DEFAULT, |stack| stack.entries.clear())
    }

    fn H5Eclear2(id: hid_t) {
        stack::with(id, |stack| stack.entries.clear())
    }

    fn H5Eis_paused(id: hid_t, paused: Out<bool>) {
        stack::with(id, |stack| paused.set(stack.pauses > 0))
    }

    fn H5Epause_stack(id: hid_t) {
        stack::with(id, |stack| stack.pauses += 1)
    }

    fn H5Eresume_stack(id: hid_t) {
        let resumed = stack::with(id, |stack| stack.pauses.checked_sub(1).map(|left| stack.pauses = left))?;
        resumed.ok_or_else(|| failure!(ERROR, BADRANGE, "the stack is not paused"))
    }

    fn H5Eprint1(stream: Address) {
        print(DEFAULT, stream)
    }

    fn H5Eprint2(id: hid_t, stream: Address) {
        print(id, stream)
    }

    fn H5Ewalk1(
        direction: c_int, visit: Option<unsafe extern "C" fn(c_uint, *const c_void, Address) -> herr_t>, data: Address,
    ) {
        walk(DEFAULT, direction, |number, &Entry { major, minor, line, ref function, ref file, ref message, .. }| {
            let [function, file, message] = [function, file, message].map(|text| text.as_ptr());
            let entry = Walked1 { major, minor, function, file, line, message };
            visit.map_or(0, |visit| visit(number, (&raw const entry).cast(), data))
        })
    }

    fn H5Ewalk2(
        id: hid_t, direction: c_int, visit: Option<unsafe extern "C" fn(c_uint, &Walked2, Address) -> herr_t>,
        data: Address,
    ) {
        walk(id, direction, |number, &Entry { class, major, minor, line, ref function, ref file, ref message }| {
            let [function, file, message] = [function, file, message].map(|text| text.as_ptr());
            let entry = Walked2 { class, major, minor, line, function, file, message };
            visit.map_or(0, |visit| visit(number, &entry, data))
        })
    }

    fn H5Eset_auto1(report: Report1, data: Address) {
        let prints = report.is_some_and(|report| report as Address == H5Eprint1 as *const () as Address);
        let report = if prints { Report::Print } else { Report::Version1(report) };
        stack::with(DEFAULT, |stack| (stack.report, stack.data) = (report, data))
    }

    fn H5Eset_auto2(id: hid_t, report: Report2, data: Address) {
        let prints = report.is_some_and(|report| report as Address == H5Eprint2 as *const () as Address);
        let report = if prints { Report::Print } else { Report::Version2(report) };
        stack::with(id, |stack| (stack.report, stack.data) = (report, data))
    }

    fn H5Eget_auto1(report: Out<Report1>, data: Out<Address>) {
        let (set, datum) = stack::with_own(|stack| (stack.report, stack.data));
        report.set(match set {
            Report::Print => Some(H5Eprint1),
            Report::Version1(set) => set,
            Report::Version2(_) => return fail!(ERROR, CANTGET, "wrong API function, H5Eset_auto2 has been called"),
        });
        data.set(datum);
        Ok(())
    }

    fn H5Eget_auto2(id: hid_t, report: Out<Report2>, data: Out<Address>) {
        let (set, datum) = stack::with(id, |stack| (stack.report, stack.data))?;
        report.set(match set {
            Report::Print => Some(H5Eprint2),
            Report::Version1(_) => return fail!(ERROR, CANTGET, "wrong API function, H5Eset_auto1 has been called"),
            Report::Version2(set) => set,
        });
        data.set(datum);
        Ok(())
    }

    fn H5Eauto_is_v2(id: hid_t, is: Out<c_uint>) {
        stack::with(id, |stack| is.set((!matches!(stack.report, Report::Version1(_))).into()))
    }
}

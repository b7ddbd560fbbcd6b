//! Lists and classes as such, and the properties that programs add to them by name.

use std::collections::BTreeMap;
use std::ffi::{CStr, CString};
use std::sync::{Arc, LazyLock};

use esker_ffi::duplicate_text;
use parking_lot::Mutex;

use super::{Class, List, defaults};
use crate::c::*;

type OnValue = Option<unsafe extern "C" fn(*const c_char, usize, *mut u8) -> herr_t>;
type OnListValue = Option<unsafe extern "C" fn(hid_t, *const c_char, usize, *mut u8) -> herr_t>;
type Compare = Option<unsafe extern "C" fn(*const u8, *const u8, usize) -> c_int>;
type OnList = Option<unsafe extern "C" fn(hid_t, Address) -> herr_t>;
type OnCopy = Option<unsafe extern "C" fn(hid_t, hid_t, Address) -> herr_t>;

#[derive(Clone)]
pub struct Property {
    value: Vec<u8>,
    create: OnValue,
    set: OnListValue,
    get: OnListValue,
    delete: OnListValue,
    copy: OnValue,
    compare: Compare,
    close: OnValue,
}

pub type UserProperties = BTreeMap<CString, Property>;

fn checked(status: herr_t) -> Result {
    ensure!(status >= 0, PLIST, CALLBACK, "a property's callback failed");
    Ok(())
}

impl Property {
    fn run(&mut self, callback: OnValue, name: &CStr) -> Result {
        // SAFETY: the program registered the callback for a value of this size.
        checked(
            callback
                .map_or(0, |run| unsafe { run(name.as_ptr(), self.value.len(), self.value.as_mut_ptr()) }),
        )
    }

    fn run_in(&mut self, callback: OnListValue, id: hid_t, name: &CStr) -> Result {
        // SAFETY: as above.
        checked(
            callback.map_or(0, |run| unsafe {
                run(id, name.as_ptr(), self.value.len(), self.value.as_mut_ptr())
            }),
        )
    }
}

impl PartialEq for Property {
    fn eq(&self, other: &Self) -> bool {
        let (ours, theirs) = (&self.value, &other.value);
        match self.compare {
            // SAFETY: the program registered the callback for values of this size.
            Some(compare) if ours.len() == theirs.len() => unsafe {
                compare(ours.as_ptr(), theirs.as_ptr(), ours.len()) == 0
            },
            _ => ours == theirs,
        }
    }
}

pub struct ListClass {
    name: Vec<u8>,
    /// The nearest of the library's classes.
    pub base: Class,
    parent: Option<Held<ListClass>>,
    properties: Mutex<UserProperties>,
    create: (OnList, Address),
    copy: (OnCopy, Address),
    close: (OnList, Address),
}

impl ListClass {
    pub fn of(class: Class) -> &'static Self {
        static CLASSES: LazyLock<Vec<&ListClass>> = LazyLock::new(|| {
            let mut classes: Vec<&ListClass> = Vec::new();
            for &(base, name, parent) in Class::ALL {
                let parent = classes.get(parent as usize).map(|&parent| Held::Forever(parent));
                let (name, properties) = (name.into(), Mutex::default());
                let class = ListClass {
                    name,
                    base,
                    parent,
                    properties,
                    create: (None, 0),
                    copy: (None, 0),
                    close: (None, 0),
                };
                classes.push(Box::leak(Box::new(class)));
            }
            classes
        });
        CLASSES[class as usize]
    }

    /// Itself, then its ancestors.
    fn line(&self) -> impl Iterator<Item = &Self> {
        std::iter::successors(Some(self), |class| class.parent.as_deref())
    }

    fn inherited(&self) -> UserProperties {
        let mut all = self.parent.as_ref().map(|parent| parent.inherited()).unwrap_or_default();
        all.extend(self.properties.lock().clone());
        all
    }

    fn own(&self) -> UserProperties {
        self.properties.lock().clone()
    }

    fn equals(&self, other: &Self) -> bool {
        std::ptr::eq(self, other)
            || self.name == other.name && self.base == other.base && self.own() == other.own()
    }
}

/// Several ids can name one class.
impl Payload for Held<ListClass> {
    const KIND: Kind = Kind::LIST_CLASS;
    const NOUN: &str = "property list class";

    fn predefined(number: usize) -> Option<&'static Self> {
        static CLASSES: LazyLock<Vec<Held<ListClass>>> = LazyLock::new(|| {
            Class::ALL.iter().map(|&(class, ..)| Held::Forever(ListClass::of(class))).collect()
        });
        CLASSES.get(number)
    }
}

fn class_of(id: hid_t) -> Result<Held<ListClass>> {
    ids::get::<Held<ListClass>>(id).map(|class| (*class).clone())
}

pub fn close_properties(list: &List) {
    let properties = std::mem::take(&mut *list.user.lock());
    for (name, mut property) in properties {
        // The list has gone, whatever the callback says.
        let _ = property.run(property.close, &name);
    }
}

/// A copy of a list's properties, or of a class's with those that it inherits.
fn properties_of(id: hid_t) -> Result<UserProperties> {
    if Kind::of(id) == Kind::LIST_CLASS {
        Ok(class_of(id)?.inherited())
    } else {
        Ok(ids::get::<List>(id)?.user.lock().clone())
    }
}

fn missing() -> Failure {
    failure!(PLIST, NOTFOUND, "property doesn't exist")
}

/// # Safety
/// `name` is good for a string.
unsafe fn key(name: Text) -> Result<CString> {
    // SAFETY: by this function's contract.
    Ok(CString::new(unsafe { name_of(name, "name") }?).unwrap_or_default())
}

fn in_list(id: hid_t, name: &CStr) -> Result<(Held<List>, Property)> {
    let list = ids::get::<List>(id)?;
    let property = list.user.lock().get(name).cloned().ok_or_else(missing)?;
    Ok((list, property))
}

fn add(properties: &Mutex<UserProperties>, name: CString, property: Property) -> Result {
    let mut properties = properties.lock();
    ensure!(!properties.contains_key(&name), PLIST, EXISTS, "property already exists");
    properties.insert(name, property);
    Ok(())
}

/// Registers a list, and runs its classes' callbacks on the id.
fn announce(list: List, run: impl Fn(&ListClass, hid_t) -> herr_t) -> Result<hid_t> {
    let class = list.class.clone();
    let id = ids::register(list)?;
    let outcome = class.line().try_for_each(|class| checked(run(class, id)));
    outcome.map(|()| id).or_else(|failure| ids::destroy(id).and(Err(failure)))
}

calls! {
    fn H5Pcreate(class: hid_t) -> hid_t {
        let class = class_of(class)?;
        let mut user = class.inherited();
        user.iter_mut().try_for_each(|(name, property)| property.run(property.create, name))?;
        let list = List { class, values: defaults().into(), user: user.into() };
        announce(list, |class, id| class.create.0.map_or(0, |create| create(id, class.create.1)))
    }

    fn H5Pcopy(id: hid_t) -> hid_t {
        if id == DEFAULT {
            return Ok(DEFAULT);
        }
        if Kind::of(id) == Kind::LIST_CLASS {
            let class = class_of(id)?;
            let (name, parent, properties) = (class.name.clone(), class.parent.clone(), class.own().into());
            return ids::register(Held::Counted(Arc::new(ListClass { name, parent, properties, ..*class })));
        }
        let old = ids::get::<List>(id)?;
        let mut user = old.user.lock().clone();
        user.iter_mut().try_for_each(|(name, property)| property.run(property.copy, name))?;
        let values = old.values.lock().clone();
        let list = List { class: old.class.clone(), values: values.into(), user: user.into() };
        announce(list, |class, new| class.copy.0.map_or(0, |copy| copy(new, id, class.copy.1)))
    }

    fn H5Pclose(id: hid_t) {
        if id == DEFAULT {
            return Ok(());
        }
        for class in ids::get::<List>(id)?.class.line() {
            if let Some(close) = class.close.0.filter(|_| ids::count(id) == Some(1)) {
                close(id, class.close.1);
            }
        }
        ids::close::<List>(id)
    }

    fn H5Pcreate_class(
        parent: hid_t, name: Text, create: OnList, create_data: Address, copy: OnCopy, copy_data: Address,
        close: OnList, close_data: Address,
    ) -> hid_t {
        let parent = (parent != DEFAULT).then(|| class_of(parent)).transpose()?;
        ids::register(Held::Counted(Arc::new(ListClass {
            name: name_of(name, "name")?.into(),
            base: parent.as_ref().map_or(Class::Root, |parent| parent.base),
            parent,
            properties: Mutex::default(),
            create: (create, create_data),
            copy: (copy, copy_data),
            close: (close, close_data),
        })))
    }

    fn H5Pclose_class(id: hid_t) {
        ids::close::<Held<ListClass>>(id)
    }

    fn H5Pget_class(id: hid_t) -> hid_t {
        ids::register(ids::get::<List>(id)?.class.clone())
    }

    fn H5Pget_class_name(id: hid_t) -> TextOut {
        duplicate_text(&class_of(id)?.name)
    }

    fn H5Pget_class_parent(id: hid_t) -> hid_t {
        ids::register(class_of(id)?.parent.clone().ok_or_else(|| failure!(PLIST, NOTFOUND, "the class has no parent"))?)
    }

    fn H5Pisa_class(id: hid_t, class: hid_t) -> htri_t {
        let (list, class) = (ids::get::<List>(id)?, class_of(class)?);
        Ok(list.class.line().any(|ancestor| ancestor.equals(&class)).into())
    }

    fn H5Pequal(one: hid_t, other: hid_t) -> htri_t {
        if Kind::of(one) == Kind::LIST_CLASS {
            return Ok(class_of(one)?.equals(&*class_of(other)?).into());
        }
        let lists = [ids::get::<List>(one)?, ids::get::<List>(other)?];
        let [ours, theirs] = lists.each_ref().map(|list| list.values.lock().clone());
        let alike = lists[0].class.equals(&lists[1].class) && *ours == *theirs;
        Ok((alike && properties_of(one)? == properties_of(other)?).into())
    }

    fn H5Pregister2(
        class: hid_t, name: Text, size: usize, value: In<u8>, create: OnValue, set: OnListValue, get: OnListValue,
        delete: OnListValue, copy: OnValue, compare: Compare, close: OnValue,
    ) {
        let property = Property { value: value.slice(size)?.into(), create, set, get, delete, copy, compare, close };
        add(&class_of(class)?.properties, key(name)?, property)
    }

    fn H5Pregister1(
        class: hid_t, name: Text, size: usize, value: In<u8>, create: OnValue, set: OnListValue, get: OnListValue,
        delete: OnListValue, copy: OnValue, close: OnValue,
    ) -> herr_t {
        Ok(H5Pregister2(class, name, size, value, create, set, get, delete, copy, None, close))
    }

    fn H5Pinsert2(
        id: hid_t, name: Text, size: usize, value: In<u8>, set: OnListValue, get: OnListValue, delete: OnListValue,
        copy: OnValue, compare: Compare, close: OnValue,
    ) {
        let property = Property { value: value.slice(size)?.into(), create: None, set, get, delete, copy, compare, close };
        add(&ids::get::<List>(id)?.user, key(name)?, property)
    }

    fn H5Pinsert1(
        id: hid_t, name: Text, size: usize, value: In<u8>, set: OnListValue, get: OnListValue, delete: OnListValue,
        copy: OnValue, close: OnValue,
    ) -> herr_t {
        Ok(H5Pinsert2(id, name, size, value, set, get, delete, copy, None, close))
    }

    fn H5Punregister(class: hid_t, name: Text) {
        class_of(class)?.properties.lock().remove(&key(name)?).map(drop).ok_or_else(missing)
    }

    fn H5Premove(id: hid_t, name: Text) {
        let name = key(name)?;
        let (list, mut property) = in_list(id, &name)?;
        property.run_in(property.delete, id, &name)?;
        list.user.lock().remove(&name);
        Ok(())
    }

    fn H5Pset(id: hid_t, name: Text, value: In<u8>) {
        let name = key(name)?;
        let (list, mut old) = in_list(id, &name)?;
        ensure!(!old.value.is_empty(), PLIST, BADVALUE, "property has zero size");
        let mut new = Property { value: value.slice(old.value.len())?.into(), ..old };
        new.run_in(new.set, id, &name)?;
        old.run_in(old.delete, id, &name)?;
        list.user.lock().insert(name, new);
        Ok(())
    }

    fn H5Pget(id: hid_t, name: Text, value: Out<u8>) {
        let name = key(name)?;
        let (_, mut property) = in_list(id, &name)?;
        ensure!(!property.value.is_empty(), PLIST, BADVALUE, "property has zero size");
        property.run_in(property.get, id, &name)?;
        value.slice(property.value.len())?.copy_from_slice(&property.value);
        Ok(())
    }

    fn H5Pexist(id: hid_t, name: Text) -> htri_t {
        Ok(properties_of(id)?.contains_key(&key(name)?).into())
    }

    fn H5Pget_size(id: hid_t, name: Text, size: Out<usize>) {
        *size.get()? = properties_of(id)?.get(&key(name)?).ok_or_else(missing)?.value.len();
        Ok(())
    }

    fn H5Pget_nprops(id: hid_t, count: Out<usize>) {
        *count.get()? = if Kind::of(id) == Kind::LIST_CLASS { class_of(id)?.own() } else { properties_of(id)? }.len();
        Ok(())
    }

    fn H5Piterate(
        id: hid_t, position: Out<c_int>, visit: Option<unsafe extern "C" fn(hid_t, *const c_char, Address) -> herr_t>,
        data: Address,
    ) -> c_int {
        let visit = visit.ok_or_else(|| failure!(ARGS, BADVALUE, "invalid iteration callback"))?;
        let properties = if Kind::of(id) == Kind::LIST_CLASS { class_of(id)?.own() } else { properties_of(id)? };
        let start = position.as_in().optional(1).map_or(0, |start| start[0]) as usize;
        let mut visits = properties.keys().enumerate().skip(start).map(|(at, name)| (at, visit(id, name.as_ptr(), data)));
        let (at, status) = visits.find(|&(_, status)| status != 0).unwrap_or((properties.len(), 0));
        position.set(at as c_int);
        Ok(status)
    }

    fn H5Pcopy_prop(to: hid_t, from: hid_t, name: Text) {
        ensure!(Kind::of(to) == Kind::of(from), ARGS, BADTYPE, "not the same kind of property objects");
        let name = key(name)?;
        let mut property = properties_of(from)?.remove(&name).ok_or_else(missing)?;
        if Kind::of(to) == Kind::LIST_CLASS {
            class_of(to)?.properties.lock().insert(name, property);
            return Ok(());
        }
        match in_list(to, &name) {
            Ok((_, mut old)) => old.run_in(old.delete, to, &name).and_then(|()| property.run(property.copy, &name))?,
            Err(_) => property.run(property.create, &name)?,
        }
        ids::get::<List>(to)?.user.lock().insert(name, property);
        Ok(())
    }
}

//! Structures grown past the sizes at which their shape changes, and transactions larger than memory allows.

use std::collections::BTreeSet;
use std::sync::Arc;

use esker_array::{Axis, Datatype, Selection};
use esker_codec::Filter;
use esker_hdf5::{Dataset, DatasetSpec, Dataspace, File, Layout, Options, Order, Release, Target, UNLIMITED};
use esker_store::{Access, Memory, Store};

fn open(store: &Arc<Memory>, access: Access) -> File {
    File::from_store(store.clone(), access, &Options { track_order: true, ..Options::default() }).unwrap()
}

fn create(file: &File, space: Dataspace, layout: Layout, filters: Vec<Filter>) -> Dataset {
    let dataset = file
        .create_dataset(&DatasetSpec { layout, filters, ..DatasetSpec::new(Datatype::U8, space) })
        .unwrap();
    file.root().insert(b"data", &dataset).unwrap();
    dataset
}

fn read_all(store: &Arc<Memory>) -> Vec<u8> {
    let dataset = open(store, Access::Read).root().get(b"data").unwrap().into_dataset().unwrap();
    dataset.read(&Selection::all(&dataset.shape().unwrap())).unwrap().bytes
}

#[test]
fn a_group_keeps_its_names_through_growth_and_removal() {
    let (store, mut rng) = (Arc::new(Memory::default()), fastrand::Rng::with_seed(1));
    let (file, mut names) = (open(&store, Access::Create), BTreeSet::new());
    for round in 0..40 {
        for _ in 0..300 {
            let name = format!("{:0100}", rng.u32(..9000));
            if round < 30 && names.insert(name.clone()) {
                file.root().insert_link(name.as_bytes(), Target::Soft("/".into())).unwrap();
            } else if names.remove(&name) {
                file.root().remove(name.as_bytes()).unwrap();
            }
        }
        file.commit().unwrap();
    }
    file.close().unwrap();
    let root = open(&store, Access::Read).root();
    let links = root.links(Order::Name).unwrap();
    assert!(links.iter().map(|link| link.name.to_string()).eq(names));
    for link in links.into_iter().step_by(7) {
        assert_eq!(root.link(&link.name).unwrap().as_ref(), Some(&link));
        assert_eq!(root.link_by_order(link.order.unwrap()).unwrap(), Some(link));
    }
}

#[test]
fn each_index_finds_chunks_that_lie_far_apart() {
    let newer = [[UNLIMITED, 2], [150_000, 2], [UNLIMITED, UNLIMITED]].map(|shape| (shape, Release::V110));
    for (max_shape, low) in newer.into_iter().chain([([UNLIMITED, 2], Release::Earliest)]) {
        let (store, options) =
            (Arc::new(Memory::default()), Options { libver: low.into(), ..Options::default() });
        let file = File::from_store(store.clone(), Access::Create, &options).unwrap();
        let layout = Layout::Chunked([1, 2][..].into());
        let dataset =
            create(&file, Dataspace::new(&[150_000, 2], &max_shape), layout, vec![Filter::fletcher32()]);
        let mut expected = vec![0; 300_000];
        for round in 1..=6 {
            let rows = Axis::Slice { start: round, step: 293, count: 511 };
            dataset
                .write_from(&Selection::from_iter([rows.clone(), Axis::range(1, 1)]), &[round as u8; 511])
                .unwrap();
            (0..511).for_each(|n| expected[2 * rows.index(n) as usize + 1] = round as u8);
            file.commit().unwrap();
        }
        assert_eq!(dataset.chunks().unwrap().len(), 6 * 511);
        file.close().unwrap();
        assert!(read_all(&store) == expected);
    }
}

#[test]
fn chunks_written_a_row_at_a_time_spill_and_are_stored_once() {
    const WIDTH: u64 = 20 << 20;
    let store = Arc::new(Memory::default());
    let file = open(&store, Access::Create);
    let dataset = create(
        &file,
        Dataspace::fixed(&[4, WIDTH]),
        Layout::Chunked([4, 1 << 20][..].into()),
        vec![Filter::deflate(1)],
    );
    for row in 0..4 {
        dataset
            .write_from(&Selection::block(&[row, 0], &[1, WIDTH]), &vec![row as u8 + 1; WIDTH as usize])
            .unwrap();
    }
    assert_eq!(dataset.read(&Selection::block(&[0, 5], &[4, 1])).unwrap().bytes, [1, 2, 3, 4]);
    file.close().unwrap();
    assert!(store.size().unwrap() < 1 << 20, "the spilled chunks' space is given back");
    assert!(
        read_all(&store)
            .chunks(WIDTH as usize)
            .zip(1..)
            .all(|(row, value)| row == vec![value; WIDTH as usize])
    );
}

#[test]
fn an_overwrite_larger_than_memory_allows_commits_and_rolls_back() {
    const LEN: usize = 40 << 20;
    let store = Arc::new(Memory::default());
    let file = open(&store, Access::Create);
    let dataset = create(&file, Dataspace::fixed(&[LEN as u64 + 1]), Layout::Contiguous, Vec::new());
    let most = Selection::block(&[1], &[LEN as u64]);
    for (value, keep) in [(1, true), (2, true), (3, false)] {
        dataset.write_from(&most, &vec![value; LEN]).unwrap();
        assert!(dataset.read(&most).unwrap().bytes == vec![value; LEN]);
        if keep { file.commit() } else { file.rollback() }.unwrap();
    }
    file.close().unwrap();
    assert!(read_all(&store) == [&[0][..], &vec![2; LEN]].concat());
}

#[test]
fn a_transaction_that_spills_takes_no_more_space() {
    let size = |working_memory| {
        let store = Arc::new(Memory::default());
        let options = Options { working_memory, ..Options::default() };
        let file = File::from_store(store.clone(), Access::Create, &options).unwrap();
        let groups: Vec<_> = (0..200).map(|_| file.create_group(true).unwrap()).collect();
        for names in [0..12, 12..14] {
            for (group, name) in groups.iter().flat_map(|group| names.clone().map(move |name| (group, name)))
            {
                let (name, value) = (format!("attribute {name}"), vec![1].into());
                group
                    .set_attribute(name.as_bytes(), &Datatype::U8.into(), &Dataspace::scalar(), &value)
                    .unwrap();
            }
        }
        for (number, group) in groups.iter().enumerate() {
            file.root().insert(number.to_string().as_bytes(), group).unwrap();
        }
        file.close().unwrap();
        store.size().unwrap()
    };
    let (early, late) = (size(1 << 20), size(128 << 20));
    assert!(early < late + late / 25, "{early} bytes, not {late}");
}

#[test]
fn a_heap_is_rebuilt_wider_as_it_grows_and_then_narrow_for_good() {
    let store = Arc::new(Memory::default());
    let (file, name) = (open(&store, Access::Create), |n: usize| format!("{n:04000}"));
    for n in 0..4600 {
        file.root().insert_link(name(n).as_bytes(), Target::Soft("/".into())).unwrap();
        if n % 50 == 0 {
            file.commit().unwrap();
        }
    }
    file.close().unwrap();
    assert!(store.size().unwrap() < 40 << 20, "each shape is built once, and its space is used again");
    let root = open(&store, Access::Read).root();
    assert!(
        root.links(Order::Name).unwrap().iter().map(|link| link.name.to_string()).eq((0..4600).map(name))
    );
}

#[test]
fn a_symbol_table_gives_its_space_back_and_becomes_a_heap_when_large() {
    let store = Arc::new(Memory::default());
    let open = |access| File::from_store(store.clone(), access, &Options::default()).unwrap();
    let add = |names: std::ops::Range<u32>, access| {
        let file = open(access);
        for n in names {
            file.root()
                .insert_link(format!("{n:05}").as_bytes(), Target::Soft(format!("/{n}").into()))
                .unwrap();
        }
        file.close().unwrap();
        store.size().unwrap()
    };
    let first = add(0..300, Access::Create);
    let last = (300..340).map(|n| add(n..n + 1, Access::Edit)).max().unwrap();
    assert!(last < 4 * first, "{first} bytes have become {last}");
    for (names, total) in [(340..5000, 5000), (5000..5001, 5001)] {
        add(names, Access::Edit);
        let root = open(Access::Read).root();
        assert_eq!(root.link_total().unwrap(), total);
        for n in (0..total).step_by(13) {
            let link = root.link(format!("{n:05}").as_bytes()).unwrap().unwrap();
            assert_eq!(link.target, Target::Soft(format!("/{n}").into()));
        }
    }
}

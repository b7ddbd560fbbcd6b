//! Random edits, against a model in memory.

use std::collections::HashMap;

use esker_array::{Axis, Selection};
use esker_netcdf::{Access, Group, Kind, Type};
use fastrand::Rng;

use crate::{FILL, KINDS, create, ints, numbers};

#[derive(Clone, Default)]
struct Model {
    /// Name, length, and whether it is unlimited.
    dimensions: Vec<(String, u64, bool)>,
    variables: Vec<Values>,
    attributes: Vec<(String, Vec<i32>)>,
}

#[derive(Clone)]
struct Values {
    name: String,
    axes: Vec<usize>,
    written: HashMap<Vec<u64>, i32>,
}

fn indices(selection: &Selection) -> Vec<Vec<u64>> {
    selection.0.iter().fold(vec![Vec::new()], |heads, axis| {
        heads
            .iter()
            .flat_map(|head| (0..axis.count()).map(move |n| [&head[..], &[axis.index(n)]].concat()))
            .collect()
    })
}

impl Model {
    fn check(&self, root: &Group) {
        let dimensions = root.dimensions().unwrap();
        let found = dimensions
            .iter()
            .map(|d| (d.name().unwrap().to_string(), d.len().unwrap(), d.is_unlimited().unwrap()));
        assert_eq!(found.collect::<Vec<_>>(), self.dimensions);
        let list = root.attributes().list().unwrap();
        assert_eq!(
            list.iter().map(|a| (a.name().to_string(), numbers(a.values()))).collect::<Vec<_>>(),
            self.attributes
        );
        assert_eq!(root.variable_count().unwrap(), self.variables.len());
        for (id, values) in self.variables.iter().enumerate() {
            let found = root.variable(&values.name).unwrap().unwrap();
            assert_eq!(found.id().unwrap(), id as i32);
            let axes: Vec<usize> =
                found.dimensions().unwrap().iter().map(|d| d.id().unwrap() as usize).collect();
            assert_eq!(axes, values.axes);
            let all = indices(&Selection::all(&found.shape().unwrap()));
            let expected: Vec<i32> =
                all.iter().map(|at| values.written.get(at).copied().unwrap_or(FILL)).collect();
            assert_eq!(numbers(&found.read_all().unwrap()), expected, "{}", values.name);
        }
    }

    fn define(&mut self, root: &Group, kind: Kind, rng: &mut Rng) {
        // Few names, so that dimensions and variables often share one.
        let name = "abcdefg"[rng.usize(..7)..][..1].repeat(if rng.u8(..8) == 0 { 30 } else { 1 });
        let no_dimension = self.dimensions.iter().all(|dimension| dimension.0 != name);
        let no_variable = self.variables.iter().all(|variable| variable.name != name);
        let attribute = self.attributes.iter().position(|attribute| attribute.0 == name);
        match rng.u8(..8) {
            0 if no_dimension => {
                let unlimited = rng.bool() && (kind == Kind::Netcdf4 || self.dimensions.iter().all(|d| !d.2));
                let len = if unlimited { 0 } else { rng.u64(1..6) };
                root.add_dimension(&name, Some(len)).unwrap();
                self.dimensions.push((name, len, unlimited));
            }
            1 | 2 if no_variable && !self.dimensions.is_empty() => {
                let mut axes: Vec<usize> =
                    (0..rng.usize(..3)).map(|_| rng.usize(..self.dimensions.len())).collect();
                if kind != Kind::Netcdf4 && axes.get(1).is_some_and(|&axis| self.dimensions[axis].2) {
                    axes.pop();
                }
                let dimensions = root.dimensions().unwrap();
                let chosen: Vec<_> = axes.iter().map(|&axis| dimensions[axis].clone()).collect();
                root.add_variable(&name, &Type::Int, &chosen).unwrap();
                self.variables.push(Values { name, axes, written: HashMap::new() });
            }
            3 if no_dimension && !self.dimensions.is_empty() => {
                let at = rng.usize(..self.dimensions.len());
                root.dimension(&self.dimensions[at].0).unwrap().unwrap().rename(&name).unwrap();
                self.dimensions[at].0 = name;
            }
            4 if no_variable && !self.variables.is_empty() => {
                let at = rng.usize(..self.variables.len());
                root.variable(&self.variables[at].name).unwrap().unwrap().rename(&name).unwrap();
                self.variables[at].name = name;
            }
            5 => {
                let values: Vec<i32> = (0..rng.usize(..40)).map(|_| rng.i32(..)).collect();
                root.attributes().set(&name, &Type::Int, &ints(values.clone())).unwrap();
                match attribute {
                    Some(at) => self.attributes[at].1 = values,
                    None => self.attributes.push((name, values)),
                }
            }
            6 if !self.attributes.is_empty() => match attribute {
                Some(at) => root.attributes().delete(self.attributes.remove(at).0).unwrap(),
                None => root
                    .attributes()
                    .rename(std::mem::replace(&mut self.attributes[0].0, name.clone()), name)
                    .unwrap(),
            },
            _ => {}
        }
    }

    fn write(&mut self, root: &Group, rng: &mut Rng) {
        let Some(values) = rng.choice(self.variables.iter_mut()) else { return };
        let mut pick = |&axis: &usize| {
            let (_, len, unlimited) = &mut self.dimensions[axis];
            let room = if *unlimited { (*len + 3).min(12) } else { *len };
            let (start, step) = (rng.u64(..room), rng.u64(1..3));
            let axis = match rng.u8(..4) {
                0 => Axis::List((0..3).map(|_| rng.u64(..room)).collect()),
                _ => Axis::Slice { start, step, count: rng.u64(1..=(room - start).div_ceil(step)) },
            };
            *len = (*len).max(axis.bounds().unwrap().1 + 1);
            axis
        };
        let selection: Selection = values.axes.iter().map(&mut pick).collect();
        let new: Vec<(Vec<u64>, i32)> = indices(&selection).into_iter().map(|at| (at, rng.i32(..))).collect();
        let target = root.variable(&values.name).unwrap().unwrap();
        target.write(&selection, &ints(new.iter().map(|pair| pair.1))).unwrap();
        values.written.extend(new);
    }
}

#[test]
fn random_edits_match_a_model() {
    for seed in 0..100 {
        let (kind, mut rng) = (KINDS[seed as usize % 5], Rng::with_seed(seed));
        let (image, mut file) = create(kind);
        let (mut model, mut committed, mut wrote) = (Model::default(), Model::default(), false);
        for _ in 0..120 {
            match rng.u8(..20) {
                0 => {
                    file.close().unwrap();
                    file = image.open(Access::Edit);
                    (committed, wrote) = (model.clone(), false);
                }
                1 => {
                    file.commit().unwrap();
                    model.check(&image.snapshot().open(Access::Read).root());
                    (committed, wrote) = (model.clone(), false);
                }
                2 if kind.is_hdf5() || !wrote => {
                    file.rollback().unwrap();
                    model = committed.clone();
                }
                3 => model.check(&file.root()),
                4..9 => {
                    model.write(&file.root(), &mut rng);
                    wrote = true;
                }
                _ => model.define(&file.root(), kind, &mut rng),
            }
        }
        file.close().unwrap();
        model.check(&image.open(Access::Read).root());
    }
}

//! Which datasets are quantised when a copy turns into a repack, and how their values and attributes then change.

use std::sync::Arc;

use esker_array::{ByteOrder, Datatype};
use esker_error::{Result, ensure, fail};
use esker_hdf5::{Dataset, Dataspace, File, Layout};
use esker_netcdf::container::is_netcdf;
use esker_netcdf::{Access, Variable};
use foldhash::{HashMap, HashSet};
use parking_lot::Mutex;

use crate::Options;
use crate::names::{Lacking, all_groups, dataset_at, shown_name, variable_at};
use crate::report::summary;
use crate::rounding::{Choice, Errors, QUANTISED, Rounded, Rounding};
use crate::run::Source;
use crate::variable::{Form, Reader};

pub struct Quantised {
    pub name: String,
    /// The dataset as netCDF sees it.
    variable: Variable,
    rounding: Rounding,
    swap: Option<usize>,
}

impl Quantised {
    fn new(name: String, variable: Variable, rounding: Rounding, dataset: &Dataset) -> Result<Self> {
        let (stored, layout) = (dataset.datatype()?, dataset.layout()?);
        let is_held = !matches!(layout, Layout::Virtual(_) | Layout::External(_));
        ensure!(is_held, Unsupported, "{name} has its values elsewhere, so it cannot be quantised");
        let is_usual = [Datatype::F32, Datatype::F64].into_iter().any(|float| {
            [ByteOrder::Little, ByteOrder::Big]
                .into_iter()
                .any(|order| float.clone().with_order(order) == *stored)
        });
        ensure!(is_usual, Unsupported, "{name} is stored as an unusual float, so it cannot be quantised");
        let swap = (stored.order() != Some(ByteOrder::NATIVE)).then_some(stored.size);
        Ok(Self { name, variable, rounding, swap })
    }

    /// The rounded values, in the file's byte order. With `errors`, each is checked against the promise.
    pub fn source(&self, errors: Option<Arc<Mutex<Errors>>>) -> Result<Box<dyn Source>> {
        let source = Box::new(Reader::new(&self.variable, &Form::default())?);
        Ok(Box::new(Rounded { source, rounding: self.rounding.clone(), swap: self.swap, errors }))
    }

    /// Says so in an attribute of the copy, as netCDF-C does.
    pub fn record(&self, copy: &Dataset) -> Result<()> {
        for outdated in QUANTISED {
            copy.delete_attribute(outdated.as_bytes())?;
        }
        let quantize = self.rounding.quantize();
        let kept = (quantize.precision() as i32).to_ne_bytes().to_vec();
        let (name, space) = (quantize.attribute_name().as_bytes(), Dataspace::fixed(&[1]));
        copy.set_attribute(name, &Datatype::I32.into(), &space, &kept.into())
    }
}

/// Notes the names that the file lacks, and returns whether anything is asked of it.
pub fn is_asked_for(file: &File, options: &Options, lacking: &mut Lacking) -> Result<bool> {
    let mut is_asked = false;
    for precision in &options.precisions {
        is_asked |= precision.names.is_empty();
        for name in &precision.names {
            is_asked |= lacking.note(dataset_at(file, name)?, "dataset", name)?.is_some();
        }
    }
    Ok(is_asked)
}

/// By the dataset's address. Plain HDF5 does not say which floats are times or places, so its datasets must be named.
pub fn choose(file: &File, options: &Options) -> Result<HashMap<u64, Quantised>> {
    let mut lacking = Lacking { is_allowed: true, names: Vec::new() };
    if !is_asked_for(file, options, &mut lacking)? {
        return Ok(HashMap::default());
    }
    let view = esker_netcdf::File::from_store(file.store()?, Access::Read, &options.for_files())?;
    for name in options.precisions.iter().flat_map(|precision| &precision.names) {
        let is_hidden = dataset_at(file, name)?.is_some() && variable_at(&view.root(), name)?.is_none();
        ensure!(!is_hidden, Misuse, "{name} is no float or double, so it cannot be quantised");
    }
    let groups = all_groups(&view.root())?;
    let choice = Choice::new(&options.precisions, &groups, &mut lacking)?;
    // One dataset may have several names. One that the flags give decides, and else any that spares it.
    let (mut named, mut others, mut spared) = (HashMap::default(), Vec::new(), HashSet::default());
    for group in &groups {
        for variable in group.variables()? {
            let Some(dataset) = variable.dataset()?.filter(|it| Some(it.file()) == view.hdf5()) else {
                continue;
            };
            let space = dataset.space()?;
            let has_values = !space.null && !space.shape.contains(&0);
            let rounding = choice.rounding(&variable, false)?.filter(|_| has_values);
            let (address, is_named) = (dataset.address(), choice.names(&variable)?);
            spared.extend((is_named || rounding.is_none()).then_some(address));
            let Some(rounding) = rounding else { continue };
            let name = shown_name(&variable)?;
            if is_named {
                named.insert(address, Quantised::new(name, variable, rounding, &dataset)?);
            } else {
                others.push((name, variable, rounding, dataset));
            }
        }
    }
    others.retain(|(.., dataset)| spared.insert(dataset.address()));
    if let Some(names) = summary(&Vec::from_iter(others.iter().map(|it| it.0.clone())))
        && !is_netcdf(&file.root())?
    {
        let why = "plain HDF5 does not say which floats are coordinates";
        let advice = format!("name the datasets to round, as in {}=N", others[0].0);
        fail!(Misuse, "a number alone would quantise {names}, but {why}; {advice}");
    }
    for (name, variable, rounding, dataset) in others {
        named.insert(dataset.address(), Quantised::new(name, variable, rounding, &dataset)?);
    }
    Ok(named)
}

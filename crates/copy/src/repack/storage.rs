//! Which datasets a repack stores in another way, and how, from `-F`, `-d`, `-s` and the chunk flags.

use bstr::BString;
use esker_array::Dims;
use esker_codec::{Filter, can_encode, id};
use esker_error::{Error, Result, ensure, fail};
use esker_hdf5::{Dataset, Dataspace, File, Layout, Recoding, UNLIMITED};
use esker_netcdf::container::is_netcdf;
use esker_store::Access;
use foldhash::{HashMap, HashSet};

use super::datasets::all_datasets;
use super::rounding::{self, Quantised};
use crate::Options;
use crate::chunk_goal::time_axis;
use crate::define::{ChunkSpecs, FilterSpecs, compresses, is_same_filter, pipeline, variable_spec};
use crate::names::{Lacking, all_groups, dataset_at};
use crate::report::{in_vain, summary};

/// A contiguous dataset that gets a filter gets chunks of this size, which fit any release's chunk cache.
const USUAL_CHUNK: u64 = 1 << 20;

#[derive(Default)]
pub struct Choice {
    /// By the dataset's address.
    pub recodings: HashMap<u64, Recoding>,
    /// Those of them whose values are rounded.
    pub quantised: HashMap<u64, Quantised>,
    pub warnings: Vec<String>,
}

/// What a dataset's netCDF dimensions say of its chunks.
#[derive(Default)]
struct Axes {
    lengths: Vec<Option<u64>>,
    time: Option<usize>,
}

/// The options, checked against one file. Datasets are known by their addresses.
struct Rules<'a> {
    options: &'a Options,
    filters: FilterSpecs<u64>,
    layouts: HashMap<u64, esker_netcdf::Layout>,
    /// `-c /`.
    unchunked: bool,
    axes: HashMap<u64, Axes>,
    /// Those that a flag names.
    named: HashSet<u64>,
}

enum Verdict {
    Kept,
    Recoded(Recoding),
    /// It cannot have what is asked for, and stays as it is.
    Unfit,
    /// The same, for the filter's own reason.
    Refused(Error),
}

/// As many whole rows as fit the usual size, so that the values stay in their order.
fn rows(shape: &[u64], element_size: u64) -> Dims {
    let (mut chunk, mut room) = (Dims::from_slice(shape), (USUAL_CHUNK / element_size).max(1));
    for length in chunk.iter_mut().rev() {
        *length = length.div_ceil(length.div_ceil(room));
        room /= *length;
    }
    chunk
}

impl<'a> Rules<'a> {
    fn new(file: &File, options: &'a Options, lacking: &mut Lacking) -> Result<Self> {
        options.check(1)?;
        let mut named = HashSet::default();
        let mut find = |path: &[u8]| dataset_at(file, path).inspect(|found| named.extend(*found));
        let filters = FilterSpecs::parse(&options.filters, "dataset", &mut find, lacking)?;
        let (mut layouts, mut by_dimension) = (HashMap::default(), Vec::<BString>::new());
        for spec in options.chunks.iter().filter(|spec| !spec.is_empty()) {
            let mut add = || -> Result<()> {
                let Some((path, layout)) = variable_spec(spec)? else {
                    by_dimension.push(spec.clone());
                    return Ok(());
                };
                if let Some(address) = lacking.note(find(&path)?, "dataset", &path)? {
                    layouts.entry(address).or_insert(layout);
                }
                Ok(())
            };
            add().map_err(|error| error.context(format_args!("bad chunk specification {spec:?}")))?;
        }
        let unchunked = by_dimension.last().is_some_and(|spec| ChunkSpecs::removes_all(spec));
        let mut rules = Self { options, filters, layouts, unchunked, axes: HashMap::default(), named };
        if (!by_dimension.is_empty() && !unchunked)
            || (options.chunk_goal.is_some() && is_netcdf(&file.root())?)
        {
            rules.read_dimensions(file, &by_dimension, lacking)?;
        }
        Ok(rules)
    }

    fn read_dimensions(&mut self, file: &File, specs: &[BString], lacking: &mut Lacking) -> Result<()> {
        let view = esker_netcdf::File::from_store(file.store()?, Access::Read, &Default::default())?;
        let asked = ChunkSpecs::parse(specs, &view.root(), lacking)?;
        for group in all_groups(&view.root())? {
            for variable in group.variables()? {
                let dimensions = variable.dimensions()?;
                let lengths =
                    dimensions.iter().map(|dimension| asked.dimensions.get(dimension).copied()).collect();
                let axes = Axes { lengths, time: time_axis(&dimensions)? };
                let dataset = variable.dataset()?.filter(|it| Some(it.file()) == view.hdf5());
                self.axes.extend(dataset.map(|dataset| (dataset.address(), axes)));
            }
        }
        Ok(())
    }

    /// The filters that the flags ask for, if they say anything of this dataset's.
    fn asked_filters(&self, address: u64, stored: &[Filter], passed_over: &mut bool) -> Option<Vec<Filter>> {
        let (wish, options) = (self.filters.wish(address), self.options);
        let shuffles = options.shuffle && !stored.iter().any(|filter| filter.id == id::SHUFFLE);
        (wish.unfiltered || !wish.filters.is_empty() || options.deflate.is_some() || shuffles).then(|| {
            let mut filters;
            (filters, *passed_over) = pipeline(stored, &wish, options);
            // As h5py has it. Filters that take whole elements would fail on the checksum's four bytes.
            filters.sort_by_key(|filter| filter.id == id::FLETCHER32);
            filters
        })
    }

    /// The chunks that the flags ask for, if they say anything of this dataset's. `usual` fills in what they leave open.
    fn asked_chunks(
        &self,
        address: u64,
        space: &Dataspace,
        size: u64,
        usual: &[u64],
    ) -> Result<Option<Dims>> {
        let Dataspace { shape, max_shape, .. } = space;
        let axes = self.axes.get(&address).filter(|axes| axes.lengths.len() == shape.len());
        let mut asked = axes.map_or_else(|| vec![None; shape.len()], |axes| axes.lengths.clone());
        if let Some(esker_netcdf::Layout::Chunked(own)) = self.layouts.get(&address) {
            let (given, rank) = (own.len(), shape.len());
            ensure!(given == rank, Misuse, "it has {rank} dimensions, and -c gives {given} lengths");
            let fits =
                self.options.in_a_tree || own.iter().zip(max_shape).all(|(length, most)| length <= most);
            let most =
                max_shape.iter().map(|&it| if it == UNLIMITED { "unlimited".into() } else { it.to_string() });
            ensure!(
                fits,
                Misuse,
                "chunks of {own:?} exceed its maximum shape, [{}]",
                Vec::from_iter(most).join(", ")
            );
            asked.iter_mut().zip(own).for_each(|(asked, &own)| *asked = Some(own));
        }
        let is_asked = asked.iter().any(Option::is_some);
        let asked = Vec::from_iter(asked.iter().map(|length| length.filter(|&length| length > 0)));
        let time =
            axes.map_or_else(|| max_shape.iter().position(|&most| most == UNLIMITED), |axes| axes.time);
        let least = self.options.min_chunk_bytes;
        let chosen = self.options.chunk_goal.and_then(|goal| goal.around(shape, &asked, time, size, least));
        let open = chosen.as_deref().unwrap_or(usual);
        let length = |axis: usize| asked[axis].unwrap_or(open[axis]).min(max_shape[axis]);
        Ok((is_asked || chosen.is_some()).then(|| (0..shape.len()).map(length).collect()))
    }

    /// One that `is_rounded` is written again even if it is stored as before.
    fn judge(&self, dataset: &Dataset, is_rounded: bool, passed_over: &mut bool) -> Result<Verdict> {
        let (address, layout, stored) = (dataset.address(), dataset.layout()?, dataset.filters()?);
        if matches!(layout, Layout::Virtual(_) | Layout::External(_)) {
            return Ok(Verdict::Unfit);
        }
        let (space, datatype) = (dataset.space()?, dataset.datatype()?);
        // The dimensions of a netCDF file that have no coordinates are such scales.
        let is_placeholder = dataset.stored_size()? == 0 && esker_hdf5::scales::is_scale(dataset)?;
        if space.null || space.shape.is_empty() || space.shape.contains(&0) || is_placeholder {
            return Ok(if is_rounded {
                Verdict::Recoded(Recoding { layout, filters: stored })
            } else {
                Verdict::Unfit
            });
        }
        let asked = self.asked_filters(address, &stored, passed_over);
        if !dataset.has_plain_values()? {
            // A filter would see only addresses, and netCDF-C hides such a variable that has one.
            return Ok(match asked {
                Some(filters) if filters.is_empty() && !stored.is_empty() => {
                    Verdict::Recoded(Recoding { layout, filters })
                }
                _ => Verdict::Unfit,
            });
        }
        let size = datatype.size as u64;
        let usual =
            if let Layout::Chunked(chunk) = &layout { chunk.clone() } else { rows(&space.shape, size) };
        let wants_filters = asked.as_ref().is_some_and(|filters| !filters.is_empty());
        let may_be_whole = space.shape == space.max_shape && !wants_filters;
        let new_layout = match (self.layouts.get(&address), self.asked_chunks(address, &space, size, &usual)?)
        {
            (Some(esker_netcdf::Layout::Contiguous), _) => Layout::Contiguous,
            (Some(esker_netcdf::Layout::Compact), _) => Layout::Compact,
            (None, _) if self.unchunked && may_be_whole => Layout::Contiguous,
            (_, Some(chunk)) => Layout::Chunked(chunk),
            _ if wants_filters => Layout::Chunked(usual),
            _ => layout.clone(),
        };
        let Layout::Chunked(chunk) = &new_layout else {
            ensure!(space.shape == space.max_shape, Misuse, "it can grow, and so must have chunks");
            let recoding = Recoding { layout: new_layout, filters: Vec::new() };
            return Ok(if recoding.layout == layout && !is_rounded {
                Verdict::Kept
            } else {
                Verdict::Recoded(recoding)
            });
        };
        let mut filters = asked.unwrap_or_else(|| stored.clone());
        let is_stored = |filter: &Filter| stored.iter().any(|old| is_same_filter(old, filter));
        if !is_rounded
            && new_layout == layout
            && filters.len() == stored.len()
            && filters.iter().all(is_stored)
        {
            return Ok(Verdict::Kept);
        }
        // Over other chunks, or a second time, scale-offset would round the values again.
        filters.retain(|filter| filter.id != id::SCALE_OFFSET || !is_stored(filter));
        if let Some(filter) = filters.iter().find(|filter| !can_encode(filter.id)) {
            fail!(
                Unsupported,
                "Esker cannot write with {} (filter {}): give -d or -F",
                filter.label(),
                filter.id
            );
        }
        let bytes = chunk.iter().fold(size, |bytes, &length| bytes.saturating_mul(length));
        ensure!(bytes < 1 << 32, Limit, "a chunk of {chunk:?} takes 4 GiB or more, which the format forbids");
        Ok(match esker_codec::prepare(&mut filters.clone(), &datatype, chunk, None) {
            Ok(()) => Verdict::Recoded(Recoding { layout: new_layout, filters }),
            Err(error) if is_rounded || self.named.contains(&address) => return Err(error),
            Err(error) => Verdict::Refused(error),
        })
    }
}

/// What the options name and the file lacks, where that is allowed.
pub fn lacking(file: &File, options: &Options) -> Result<Vec<String>> {
    let mut lacking = Lacking { is_allowed: options.in_a_tree, names: Vec::new() };
    rounding::is_asked_for(file, options, &mut lacking)?;
    Rules::new(file, options, &mut lacking).map(|_| lacking.names)
}

pub fn choose(file: &File, options: &Options) -> Result<Choice> {
    let is_chunked = !options.chunks.is_empty() || options.chunk_goal.is_some();
    let mut lacking = Lacking { is_allowed: options.in_a_tree, names: Vec::new() };
    let rules = Rules::new(file, options, &mut lacking)?;
    let mut choice = Choice { quantised: rounding::choose(file, options)?, ..Choice::default() };
    let is_filtered = !options.filters.is_empty() || options.deflate.is_some() || options.shuffle;
    if !is_filtered && !is_chunked && choice.quantised.is_empty() {
        return Ok(choice);
    }
    let (mut overridden, mut unfit, mut refused, mut reason) = (Vec::new(), Vec::new(), Vec::new(), None);
    let mut uncompressed = Vec::new();
    for (path, address) in all_datasets(file)? {
        let (dataset, mut passed_over) = (file.object_at(address)?.into_dataset()?, false);
        let quantised = choice.quantised.get(&address);
        let verdict = rules
            .judge(&dataset, quantised.is_some(), &mut passed_over)
            .map_err(|error| error.in_object(&path))?;
        overridden.extend(passed_over.then(|| path.clone()));
        match verdict {
            Verdict::Kept => {}
            Verdict::Recoded(recoding) => {
                let is_compressed = recoding.filters.iter().any(compresses);
                uncompressed.extend(quantised.filter(|_| !is_compressed).map(|it| it.name.clone()));
                choice.recodings.insert(address, recoding);
            }
            Verdict::Unfit => unfit.extend(rules.named.contains(&address).then_some(path)),
            Verdict::Refused(error) => {
                reason.get_or_insert(error.in_object(&path));
                refused.push(path);
            }
        }
    }
    if let Some((names, reason)) = summary(&refused).zip(reason) {
        // A filter that suits no dataset more likely has wrong parameters.
        if choice.recodings.is_empty() {
            return Err(reason);
        }
        choice.warnings.push(format!("the storage of {names} is unchanged: {}", reason.cause()));
    }
    choice.warnings.extend(summary(&unfit).map(|names| {
        let sorts =
            "scalar, empty, virtual and external datasets, or those of references or of variable length";
        format!("the storage of {names} is unchanged: filters and chunks do not apply to {sorts}")
    }));
    let overridden =
        summary(&overridden).map(|names| format!("-F has no effect on {names}: -d and `none` override it"));
    choice.warnings.extend(overridden.into_iter().chain(in_vain(&uncompressed)));
    Ok(choice)
}

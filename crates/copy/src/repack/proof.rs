//! Checking a finished repack by reading the datasets of both files again.

use std::sync::Arc;

use esker_array::{Class, parallel};
use esker_codec::can_decode;
use esker_error::{Result, ensure};
use esker_hdf5::{Dataset, File, FillTime, Layout};
use foldhash::HashMap;

use super::datasets::{Array, all_datasets};
use super::rounding::Quantised;
use crate::plan::Budget;
use crate::report::Verified;
use crate::run::{Progress, Source};
use crate::verify::{Side, compare};

/// `rounded` stands for the values of the dataset.
fn side(dataset: Dataset, rounded: Option<Box<dyn Source>>) -> Result<Side> {
    let (datatype, fill, array) = (dataset.datatype()?, dataset.fill()?, Array(dataset));
    let gap = fill.value.filter(|_| fill.time != FillTime::Never || datatype.has_slots());
    let gap = gap.unwrap_or_else(|| vec![0; datatype.size].into());
    let (geometry, written) = (array.geometry()?, array.written()?);
    Ok(Side::of((geometry, rounded.unwrap_or(Box::new(array))), (*datatype).clone(), written, Some(&gap)))
}

/// This needs no decoding, and so holds for any filter.
fn has_same_chunks(original: &Dataset, copy: &Dataset) -> Result<bool> {
    let chunks = original.chunks()?;
    for info in &chunks {
        parallel::check_interrupt()?;
        if original.read_chunk(&info.chunk)? != copy.read_chunk(&info.chunk)? {
            return Ok(false);
        }
    }
    Ok(chunks.len() as u64 == copy.chunk_count()?)
}

/// Compares the values that the files hold themselves, but for references, which differ by design.
pub fn verify(
    input: &File,
    output: &File,
    quantised: &HashMap<u64, Quantised>,
    budget: Budget,
    progress: Progress<'_>,
) -> Result<Verified> {
    let (originals, copies) = (all_datasets(input)?, all_datasets(output)?);
    let has_all = originals.iter().map(|it| &it.0).eq(copies.iter().map(|it| &it.0));
    ensure!(has_all, Damaged, "verification failed: the copy has other datasets");
    let (mut sides, mut rounded, mut unchanged) = (Vec::new(), Vec::new(), 0);
    for ((name, original), &(_, copy)) in originals.iter().zip(&copies) {
        let (original, copy) =
            (input.object_at(*original)?.into_dataset()?, output.object_at(copy)?.into_dataset()?);
        let layout = original.layout()?;
        if matches!(layout, Layout::Virtual(_) | Layout::External(_)) {
            continue;
        }
        let space = original.space()?;
        ensure!(space.shape == copy.shape()?, Damaged, "verification failed: {name} has another shape");
        let refers = original.datatype()?.contains(&|class| matches!(class, Class::Reference(_)));
        if refers || space.null || space.shape.contains(&0) {
            continue;
        }
        let is_alike = matches!(layout, Layout::Chunked(_))
            && (layout, original.filters()?) == (copy.layout()?, copy.filters()?)
            && original.has_plain_values()?;
        // Decoding also finds damage that the input had already.
        let is_opaque = original.filters()?.iter().any(|filter| !can_decode(filter.id));
        if is_alike && is_opaque && has_same_chunks(&original, &copy)? {
            unchanged += 1;
        } else {
            let source = quantised.get(&original.address()).map(|it| {
                let errors = Arc::default();
                rounded.push((&it.name, Arc::clone(&errors)));
                it.source(Some(errors))
            });
            sides.push((name, [side(original, source.transpose()?)?, side(copy, None)?]));
        }
    }
    compare(&sides, budget, progress)?;
    let rounded = rounded.into_iter().map(|(name, errors)| (name.clone(), *errors.lock())).collect();
    Ok(Verified { variables: unchanged + sides.len(), rounded })
}

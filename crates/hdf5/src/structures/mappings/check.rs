//! What a mapping must be like, and the patterns in its source's names.

use bstr::{BString, ByteSlice};
use esker_array::footprint::Footprint;
use esker_array::{Dims, Region};
use esker_error::{Result, ensure, fail};

use super::Mapping;

/// Refuses a new mapping that the stock library could not open.
pub(crate) fn check_mapping(mapping: &Mapping) -> Result<()> {
    let Mapping { file, dataset, source, target } = mapping;
    let mut numbered = false;
    for name in [file, dataset] {
        ensure!(!name.is_empty() && !name.contains(&0), Misuse, "{name:?} cannot name a virtual source");
        numbered |= is_numbered(name)?;
    }
    let points = [source, target].iter().any(|region| matches!(region, Region::Points { .. }));
    ensure!(!points, Unsupported, "a virtual dataset cannot map a list of points");
    let (from, to) = (source.unlimited_axis(), target.unlimited_axis());
    ensure!(to.is_some() || from.is_none(), Misuse, "an unlimited source needs an unlimited target");
    let wanted = to.is_some() && from.is_none();
    ensure!(numbered == wanted, Misuse, "a name has %b exactly when only the target is unlimited");
    if let (Some(from), Some(to)) = (finite_count(source, false)?, finite_count(target, numbered)?) {
        ensure!(from == to, Misuse, "a mapping takes {from} elements but places {to}");
    }
    Ok(())
}

/// The elements of a region, where it says; of one block or else one index along an unlimited axis.
fn finite_count(region: &Region, whole_block: bool) -> Result<Option<u64>> {
    match region {
        Region::All => Ok(None),
        Region::Hyperslab(spans) => {
            let endless = spans.iter().any(|span| span.block == u64::MAX);
            ensure!(!(whole_block && endless), Misuse, "a name with %b needs blocks of a fixed size");
            let lens = spans.iter().map(|span| match (span.is_unlimited(), whole_block) {
                (false, _) => span.count.saturating_mul(span.block),
                (true, true) => span.block,
                (true, false) => 1,
            });
            esker_array::element_count(&lens.collect::<Dims>()).map(Some)
        }
        _ => Footprint::new(region, &Dims::from_elem(0, region.rank().unwrap_or(0)))?.count().map(Some),
    }
}

/// A stored name with `%%` and `%b` filled in.
pub fn expand(name: &[u8], block: u64) -> Result<BString> {
    let (mut expanded, mut bytes) = (BString::default(), name.iter());
    while let Some(&byte) = bytes.next() {
        match (byte == b'%').then(|| bytes.next()) {
            None | Some(Some(b'%')) => expanded.push(byte),
            Some(Some(b'b')) => expanded.extend(block.to_string().bytes()),
            Some(_) => fail!(Misuse, "in the source name {:?}, % must be followed by b or %", name.as_bstr()),
        }
    }
    Ok(expanded)
}

/// Whether a stored name holds a block's number.
pub fn is_numbered(name: &[u8]) -> Result<bool> {
    Ok(name.contains(&b'%') && expand(name, 0)? != expand(name, 1)?)
}

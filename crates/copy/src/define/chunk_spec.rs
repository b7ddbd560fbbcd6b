//! The two forms of `-c`: `dim/length,dim/length` and `variable:length,length`.

use bstr::{BString, ByteSlice};
use esker_array::Dims;
use esker_error::{Result, ensure, error};
use esker_netcdf::{Dimension, Group, Layout};
use foldhash::HashMap;

use crate::names::{Lacking, VariableId, id_of, locate, variable_at};
use crate::options::{split, unescape};

#[derive(Default)]
pub struct ChunkSpecs {
    /// `-c /`.
    pub unchunked: bool,
    /// A length of 0 asks for chunks, and leaves their length open.
    pub dimensions: HashMap<Dimension, u64>,
    pub variables: HashMap<VariableId, Layout>,
}

impl ChunkSpecs {
    /// As in nccopy, a list of dimensions replaces an earlier list, but the first word on a name stands.
    pub fn parse(specs: &[BString], root: &Group, lacking: &mut Lacking) -> Result<Self> {
        let mut parsed = Self::default();
        for spec in specs.iter().filter(|spec| !spec.is_empty()) {
            let added = variable_spec(spec).and_then(|own| match own {
                Some((path, layout)) => parsed.add_variable(&path, layout, root, lacking),
                None => parsed.set_dimensions(spec, root, lacking),
            });
            added.map_err(|error| error.context(format_args!("bad chunk specification {spec:?}")))?;
        }
        Ok(parsed)
    }

    pub fn removes_all(spec: &[u8]) -> bool {
        matches!(spec, b"/" | b"//")
    }

    fn set_dimensions(&mut self, spec: &[u8], root: &Group, lacking: &mut Lacking) -> Result<()> {
        self.dimensions.clear();
        self.unchunked = Self::removes_all(spec);
        if self.unchunked {
            return Ok(());
        }
        for part in split(spec, b',') {
            let halves = part.rsplit_once_str("/");
            let (path, length) =
                halves.ok_or_else(|| error!(Misuse, "{:?} is not DIMENSION/LENGTH", part.as_bstr()))?;
            let path = unescape(path);
            let found =
                locate(root, &path)?.map_or(Ok(None), |(group, name)| group.visible_dimension(name))?;
            let Some(dimension) = lacking.note(found, "dimension", &path)? else { continue };
            let length = if length.is_empty() { dimension.len()? } else { dimension_length(length)? };
            self.dimensions.entry(dimension).or_insert(length);
        }
        Ok(())
    }

    fn add_variable(
        &mut self,
        path: &BString,
        layout: Layout,
        root: &Group,
        lacking: &mut Lacking,
    ) -> Result<()> {
        let Some(variable) = lacking.note(variable_at(root, path)?, "variable", path)? else { return Ok(()) };
        if let Layout::Chunked(chunk) = &layout {
            let axes = variable.dimensions()?;
            let (given, rank) = (chunk.len(), axes.len());
            ensure!(given == rank, Misuse, "{path} has {rank} dimensions, not {given}");
            for (&length, axis) in chunk.iter().zip(&axes).filter(|_| !lacking.is_allowed) {
                check_length(length, axis)?;
            }
        }
        self.variables.entry(id_of(&variable)?).or_insert(layout);
        Ok(())
    }
}

/// The path and the layout in a specification of the second form.
pub fn variable_spec(spec: &[u8]) -> Result<Option<(BString, Layout)>> {
    let path = split(spec, b':').next().unwrap_or_default();
    let Some(lengths) = spec.get(path.len() + 1..) else { return Ok(None) };
    let layout = match &lengths.to_ascii_lowercase()[..] {
        b"" | b"contiguous" => Layout::Contiguous,
        b"compact" => Layout::Compact,
        lengths => {
            let lengths = lengths.strip_suffix(b",").unwrap_or(lengths).split_str(",");
            Layout::Chunked(lengths.map(|length| number(length, 10)).collect::<Result<Dims>>()?)
        }
    };
    Ok(Some((unescape(path), layout)))
}

pub fn check_length(length: u64, axis: &Dimension) -> Result<()> {
    let most = axis.len()?;
    ensure!(
        length <= most,
        Misuse,
        "a chunk of {length} is longer than dimension {}, of {most}",
        axis.name()?
    );
    Ok(())
}

/// This form takes C's notations for hexadecimal and octal too.
fn dimension_length(text: &[u8]) -> Result<u64> {
    let length = match text {
        [b'0', b'x' | b'X', digits @ ..] => number(digits, 16),
        [b'0', ..] => number(text, 8),
        _ => number(text, 10),
    }?;
    ensure!(length > 0, Misuse, "a chunk length must be at least 1");
    Ok(length)
}

fn number(text: &[u8], radix: u32) -> Result<u64> {
    let parsed = u64::from_str_radix(text.to_str_lossy().trim(), radix);
    parsed.map_err(|_| error!(Misuse, "{:?} is not a chunk length", text.as_bstr()))
}

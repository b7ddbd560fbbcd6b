//! A variable whose chunks workers make from values that they have computed.

use std::sync::Arc;

use esker_array::Dims;
use esker_error::{Result, ensure};
use esker_netcdf::Variable;

use super::answer::Answer;
use super::lease::{Ask, Lessor, place};
use super::order::Order;
use crate::pair::geometry;
use crate::plan::{Geometry, Grid, Region};
use crate::variable::Writer;

pub struct Receiver {
    grid: Grid,
    recipe: Vec<u8>,
    writer: Writer,
    lessor: Option<Arc<Lessor>>,
}

impl Receiver {
    /// Grows `variable` to `shape`. `None` if it has no chunks, or its values must pass through its own `write`.
    pub fn new(variable: &Variable, shape: &[u64], lessor: Option<Arc<Lessor>>) -> Result<Option<Self>> {
        variable.extend(shape)?;
        let geometry = Geometry { shape: shape.into(), ..geometry(variable)? };
        let writer = Writer::new(variable)?;
        let encoding = if variable.storage()?.quantize.is_none() { writer.encoding()? } else { None };
        Ok(encoding.map(|encoding| {
            let grid = Grid::new(shape, &encoding.chunk);
            let mut order = Order::new(&geometry, &grid.whole(), Some(&encoding));
            order.swap = writer.swap.is_some();
            order.ticket = lessor.as_deref().map(Lessor::ticket);
            Self { grid, recipe: order.encode(), writer, lessor }
        }))
    }

    pub fn chunk(&self) -> &Dims {
        &self.grid.cell
    }

    /// What [`encode_block`] needs to know of the variable.
    pub fn recipe(&self) -> &[u8] {
        &self.recipe
    }

    /// Writes what [`encode_block`] made.
    pub fn place(&self, answer: &[u8]) -> Result<()> {
        place(&Answer::decode(answer, &self.grid)?, &self.writer, self.lessor.as_deref())
    }
}

/// Makes the chunks of `block`, which is whole chunks, from `values` in native byte order.
pub fn encode_block(recipe: &[u8], block: &Region, values: &[u8], ask: Ask<'_>) -> Result<Vec<u8>> {
    let mut order = Order::decode(recipe)?;
    let whole = order.grid().is_some_and(|Grid { shape, cell }| {
        let ends = |axis| block.end(axis) == shape[axis] || block.end(axis).is_multiple_of(cell[axis]);
        let fits =
            |axis: usize| block.start[axis].is_multiple_of(cell[axis]) && block.end(axis) <= shape[axis];
        block.start.len() == shape.len() && (0..shape.len()).all(|axis| fits(axis) && ends(axis))
    });
    ensure!(whole, Misuse, "a block must be a whole number of chunks");
    (order.start, order.count) = (block.start.to_vec(), block.count.to_vec());
    order.carry_out(values, ask)
}

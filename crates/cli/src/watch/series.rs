//! Following an openPMD series, iteration by iteration.

use esker_error::Result;
use esker_series::{Indices, Series};

use super::{Change, POLL, Watcher};
use crate::series::{component_lines, contents};

pub struct Iterations {
    series: Series,
    contents: String,
    seen: Indices,
    has_writer: bool,
}

impl Iterations {
    pub fn new(series: Series) -> Result<Self> {
        let has_writer = series.refresh()?;
        Ok(Self {
            contents: contents(&series)?,
            seen: series.with_indices(Clone::clone)?,
            series,
            has_writer,
        })
    }

    /// The first and the last of the iterations that are new, and how many they are.
    fn news(&self, now: &Indices) -> Option<(u64, u64, u64)> {
        let later = || std::iter::successors(now.after(self.seen.last()), |&index| now.after(Some(index)));
        let span = |numbers: &mut dyn Iterator<Item = u64>| {
            let first = numbers.next()?;
            Some(numbers.fold((first, first, 1), |(first, _, count), last| (first, last, count + 1)))
        };
        match self.seen.len() + later().count() as u64 == now.len() {
            true => span(&mut later()),
            false => span(&mut now.iter().filter(|&index| !self.seen.contains(index))),
        }
    }
}

impl Watcher for Iterations {
    fn contents(&self) -> String {
        self.contents.clone()
    }

    fn next(&mut self) -> Result<Change> {
        std::thread::sleep(POLL);
        let had_writer = std::mem::replace(&mut self.has_writer, self.series.refresh()?);
        let (now, mut lines) = (self.series.with_indices(Clone::clone)?, Vec::new());
        let news = self.news(&now);
        if let Some((first, last, count)) = news {
            lines.push(match count {
                1 => format!("iteration {last}"),
                _ => format!("iterations {first} to {last}, the last with"),
            });
            lines.extend(component_lines(&self.series.iteration(last)?)?);
        } else if let Some(damage) = self.series.damage() {
            return Err(damage);
        }
        self.seen = now;
        lines.extend((had_writer && !self.has_writer).then(|| "the writer has gone".into()));
        Ok(Change { commits: news.map(|news| news.2), lines })
    }
}

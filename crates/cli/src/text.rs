//! Names, counts, shapes, sizes and tables, as every command prints them.

use std::io::Write;

use esker_error::{Result, ensure};
use esker_store::platform::EPIPE;

/// A longer cell overruns its column, so that one long name does not push every line apart.
const MAX_ALIGNED: usize = 56;

/// For output in which each line names all the groups above it, and which so grows with the square of their number.
pub fn check_depth(groups: usize) -> Result<()> {
    const MAX_DEPTH: usize = 1024;
    ensure!(groups <= MAX_DEPTH, Limit, "groups are nested more than {MAX_DEPTH} deep");
    Ok(())
}

/// Escapes control characters, which would break a line or drive the terminal.
pub fn printable(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for c in text.chars() {
        if c.is_control() { shown.extend(c.escape_default()) } else { shown.push(c) }
    }
    shown
}

/// `count` with its noun, in the plural if need be.
pub fn counted(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

pub fn sides(shape: &[u64]) -> String {
    shape.iter().map(u64::to_string).collect::<Vec<_>>().join("×")
}

/// Writes rows with their cells in columns.
pub fn write_table(mut rows: Vec<Vec<String>>, out: &mut impl Write) -> std::io::Result<()> {
    rows.iter_mut().flatten().for_each(|cell| *cell = printable(cell));
    let mut widths = Vec::new();
    for row in &rows {
        widths.resize(widths.len().max(row.len()), 0);
        for (width, cell) in widths.iter_mut().zip(&row[..row.len() - 1]) {
            *width = Some(cell.chars().count()).filter(|&len| len <= MAX_ALIGNED).unwrap_or(0).max(*width);
        }
    }
    for row in rows {
        let used = row.iter().zip(&widths).filter(|(cell, width)| **width > 0 || !cell.is_empty());
        let line: String = used.map(|(cell, &width)| format!("{cell:width$}  ")).collect();
        writeln!(out, "{}", line.trim_end())?;
    }
    Ok(())
}

/// To three significant digits, in powers of 1000.
pub fn bytes(count: u64) -> String {
    if count < 1000 {
        return format!("{count} B");
    }
    let (mut value, mut unit) = (count as f64 / 1000.0, 0);
    while value >= 999.5 {
        (value, unit) = (value / 1000.0, unit + 1);
    }
    let decimals = usize::from(value < 99.95) + usize::from(value < 9.995);
    format!("{value:.decimals$} {}B", ['k', 'M', 'G', 'T', 'P', 'E'][unit])
}

/// Passes over a reader that went away, as in `esker diff A B | head -1`, so that the work and the exit status stand.
pub fn unless_unread(written: Result<()>) -> Result<()> {
    written.or_else(|error| if error.code() == Some(EPIPE) { Ok(()) } else { Err(error) })
}

#[cfg(test)]
mod tests {
    #[test]
    fn sizes_keep_three_digits_across_units() {
        let sizes = [999, 1000, 9996, 99_960, 999_600, u64::MAX].map(super::bytes);
        assert_eq!(sizes, ["999 B", "1.00 kB", "10.0 kB", "100 kB", "1.00 MB", "18.4 EB"]);
    }
}

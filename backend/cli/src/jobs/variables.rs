//! Lays out the variables of the ranks at a failure or a deadlock.

use skep_model::{VariableRow, VariableTable};

use crate::output::aligned;

/// The columns of values share about this many characters.
const WIDTH: usize = 100;
const MIN_CELL_CHARS: usize = 16;

pub(super) fn describe(tables: &[VariableTable]) -> Vec<String> {
    let mut lines = Vec::new();
    for table in tables {
        lines.push(format!("Variables in {}:", table.function));
        let text = aligned(&cells_of(table));
        let omission = table.omission();
        lines.extend(
            text.lines()
                .chain(omission.as_deref())
                .map(|line| format!("    {line}")),
        );
    }
    lines.extend(VariableTable::advice(tables));
    lines
}

fn cells_of(table: &VariableTable) -> Vec<Vec<String>> {
    let mut headings = vec![String::new()];
    let mut places = vec![String::new()];
    for column in &table.columns {
        headings.push(column.heading());
        places.push(
            column
                .line
                .map(|line| format!("line {line}"))
                .unwrap_or_default(),
        );
    }
    let cell_chars = (WIDTH / table.columns.len().max(1)).max(MIN_CELL_CHARS);
    let mut rows = vec![headings, places];
    rows.extend(table.known_rows().map(|row| cells_of_row(row, cell_chars)));
    rows
}

fn cells_of_row(row: &VariableRow, cell_chars: usize) -> Vec<String> {
    let mut cells = vec![row.name.clone()];
    for value in &row.values {
        let value = value.as_deref().unwrap_or(VariableTable::OPTIMISED_AWAY);
        cells.push(match value.char_indices().nth(cell_chars) {
            Some((end, _)) => format!("{}…", &value[..end]),
            None => value.to_owned(),
        });
    }
    cells
}

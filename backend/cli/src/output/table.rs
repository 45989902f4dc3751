//! Text in aligned columns.

use std::fmt::{self, Display};

use comfy_table::presets;

/// A table of `N` columns, with no borders.
pub(crate) struct Table<const N: usize> {
    rows: Vec<[String; N]>,
    hidden: Vec<usize>,
}

impl<const N: usize> Table<N> {
    pub fn untitled() -> Self {
        Self {
            rows: Vec::new(),
            hidden: Vec::new(),
        }
    }

    pub fn titled(titles: [&str; N]) -> Self {
        Self {
            rows: vec![titles.map(String::from)],
            hidden: Vec::new(),
        }
    }

    pub fn add(&mut self, row: [String; N]) {
        self.rows.push(row);
    }

    /// Leaves out the column with this title if all of its cells are empty.
    pub fn hide_if_empty(&mut self, title: &str) {
        let is_empty = |&column: &usize| {
            self.rows[0][column] == title && self.rows[1..].iter().all(|row| row[column].is_empty())
        };
        self.hidden.extend((0..N).find(is_empty));
    }
}

impl<const N: usize> Display for Table<N> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let shown = |row: &[String; N]| -> Vec<String> {
            (0..N)
                .filter(|column| !self.hidden.contains(column))
                .map(|column| row[column].clone())
                .collect()
        };
        f.write_str(&aligned(&Vec::from_iter(self.rows.iter().map(shown))))
    }
}

/// Returns rows of any length as a table with no borders.
pub(crate) fn aligned(rows: &[impl AsRef<[String]>]) -> String {
    let mut table = comfy_table::Table::new();
    table.load_style(presets::NOTHING);
    for row in rows {
        table.add_row(
            row.as_ref()
                .iter()
                .map(|cell| without_control_characters(cell)),
        );
    }
    for column in table.column_iter_mut() {
        column.set_padding((0, 2));
    }
    table.trim_fmt()
}

/// Names and messages are other people's text, so they must not be able to steer this terminal.
fn without_control_characters(text: &str) -> String {
    text.replace(
        |character: char| character.is_control() && character != '\n',
        "\u{fffd}",
    )
}

/// Labelled values, one below the other. A value that is empty is left out with its label.
pub(crate) struct Facts(Table<2>);

impl Facts {
    pub fn new() -> Self {
        Self(Table::untitled())
    }

    pub fn add(&mut self, label: &str, value: impl ToString) {
        let value = value.to_string();
        if !value.is_empty() {
            self.0.add([label.to_owned(), value]);
        }
    }

    pub fn add_optional(&mut self, label: &str, value: Option<impl ToString>) {
        self.add(label, super::or_blank(value));
    }
}

impl Display for Facts {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cell_cannot_send_an_escape_sequence() {
        let mut table = Table::untitled();
        table.add(["red\u{1b}[31m".into()]);
        assert_eq!(table.to_string(), "red\u{fffd}[31m");
    }

    #[test]
    fn an_empty_fact_is_left_out() {
        let mut facts = Facts::new();
        facts.add("Ranks", 4);
        facts.add("Nodes", "");
        assert_eq!(facts.to_string(), "Ranks  4");
    }
}

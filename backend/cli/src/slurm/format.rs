//! The format strings of `squeue` and `sinfo`: `%.8j` after `-o`, and `name:.8` after `-O`.

use std::cmp::Reverse;
use std::io::{self, Write};

use super::times::Times;

/// A field of `-O` that names no width has this one.
const DEFAULT_LONG_WIDTH: usize = 20;
const MAX_WIDTH: usize = 10_000;

/// Something that can be shown of a `T`.
pub(super) struct Field<T> {
    /// The field's letter for `-o`, its name for `-O` and its title, with spaces between them. A
    /// hyphen stands for a letter or a name that it lacks.
    pub spelling: &'static str,
    pub value: fn(&T, &Times) -> String,
    /// A value that is too long for its column is cut off.
    is_cut: bool,
}

/// Makes a field. The tables of fields are lists of calls to this.
pub(super) const fn field<T>(spelling: &'static str, value: fn(&T, &Times) -> String) -> Field<T> {
    Field {
        spelling,
        value,
        is_cut: true,
    }
}

/// Makes a field whose value is shown whole even in a column that is too narrow.
pub(super) const fn uncut_field<T>(
    spelling: &'static str,
    value: fn(&T, &Times) -> String,
) -> Field<T> {
    Field {
        spelling,
        value,
        is_cut: false,
    }
}

impl<T> Field<T> {
    fn word(&self, place: usize) -> &'static str {
        self.spelling.split(' ').nth(place).unwrap_or_default()
    }

    pub fn letter(&self) -> Option<char> {
        self.word(0).chars().next().filter(|&letter| letter != '-')
    }

    fn is_named(&self, name: &str) -> bool {
        name != "-" && self.word(1).eq_ignore_ascii_case(name)
    }

    fn title(&self) -> &'static str {
        self.word(2)
    }
}

struct Column<T: 'static> {
    field: &'static Field<T>,
    /// With a width of 0, the text stays as it is.
    width: usize,
    is_right_aligned: bool,
    /// The text that follows the column.
    suffix: String,
}

impl<T> Column<T> {
    fn write(&self, out: &mut impl Write, text: &str, is_cut: bool) -> io::Result<()> {
        let Self { width, suffix, .. } = self;
        let kept = if is_cut && *width > 0 {
            *width
        } else {
            text.len().min(MAX_WIDTH)
        };
        if self.is_right_aligned {
            write!(out, "{text:>width$.kept$}{suffix}")
        } else {
            write!(out, "{text:<width$.kept$}{suffix}")
        }
    }
}

/// A parsed format string.
pub(super) struct Format<T: 'static> {
    prefix: String,
    columns: Vec<Column<T>>,
    /// The letters or names that stand for no field. Slurm reports them, and carries on.
    pub unknown: Vec<String>,
}

/// The `[.][WIDTH]` at the start of a text, and the rest of that text.
struct Size<'a> {
    width: usize,
    is_right_aligned: bool,
    rest: &'a str,
}

impl<'a> Size<'a> {
    fn read(text: &'a str) -> Self {
        let from_width = text.strip_prefix('.').unwrap_or(text);
        let rest = from_width.trim_start_matches(|character: char| character.is_ascii_digit());
        let digits = &from_width[..from_width.len() - rest.len()];
        Self {
            width: digits.parse().unwrap_or(0).min(MAX_WIDTH),
            is_right_aligned: text.starts_with('.'),
            rest,
        }
    }
}

impl<T> Format<T> {
    /// Reads the value of `-o`.
    pub fn from_letters(text: &str, fields: &'static [Field<T>]) -> Self {
        if text == "%all" {
            let all: Vec<String> = fields
                .iter()
                .filter_map(Field::letter)
                .map(|letter| format!("%{letter}"))
                .collect();
            return Self::from_letters(&all.join("|"), fields);
        }

        let mut parts = text.split('%');
        let mut format = Self {
            prefix: parts.next().unwrap_or_default().into(),
            columns: Vec::new(),
            unknown: Vec::new(),
        };
        for part in parts.filter(|part| !part.is_empty()) {
            let size = Size::read(part);
            let mut rest = size.rest.chars();
            let letter = rest.next();
            match fields
                .iter()
                .find(|field| letter.is_some() && field.letter() == letter)
            {
                Some(field) => format.add(field, &size, rest.as_str()),
                None => {
                    format
                        .unknown
                        .push(letter.map(String::from).unwrap_or_default());
                    let text_so_far = format
                        .columns
                        .last_mut()
                        .map_or(&mut format.prefix, |column| &mut column.suffix);
                    *text_so_far += &format!("%{part}");
                }
            }
        }
        format
    }

    /// Reads the value of `-O`.
    pub fn from_names(text: &str, fields: &'static [Field<T>]) -> Self {
        let mut format = Self {
            prefix: String::new(),
            columns: Vec::new(),
            unknown: Vec::new(),
        };
        for item in text.split(',').filter(|item| !item.is_empty()) {
            let (name, size) = match item.split_once(':') {
                Some((name, size)) => (name, Size::read(size)),
                None => (
                    item,
                    Size {
                        width: DEFAULT_LONG_WIDTH,
                        is_right_aligned: false,
                        rest: "",
                    },
                ),
            };
            match fields.iter().find(|field| field.is_named(name)) {
                Some(field) => format.add(field, &size, size.rest),
                None => format.unknown.push(name.into()),
            }
        }
        format
    }

    fn add(&mut self, field: &'static Field<T>, size: &Size, suffix: &str) {
        self.columns.push(Column {
            field,
            width: size.width,
            is_right_aligned: size.is_right_aligned,
            suffix: suffix.into(),
        });
    }

    pub fn fields(&self) -> impl Iterator<Item = &'static Field<T>> {
        self.columns.iter().map(|column| column.field)
    }

    pub fn write_header(&self, out: &mut impl Write) -> io::Result<()> {
        write!(out, "{}", self.prefix)?;
        for column in &self.columns {
            column.write(out, column.field.title(), true)?;
        }
        writeln!(out)
    }

    pub fn write_row(&self, out: &mut impl Write, item: &T, times: &Times) -> io::Result<()> {
        write!(out, "{}", self.prefix)?;
        for column in &self.columns {
            // A comment or a folder's name is another user's text, which an admin's terminal must
            // not obey.
            let text = (column.field.value)(item, times).replace(char::is_control, " ");
            column.write(out, &text, column.field.is_cut)?;
        }
        writeln!(out)
    }
}

/// Sorts by a list of letters such as `P,t,-p`, in which a minus reverses the order. The items are
/// compared by the fields' texts, with the shorter first if both begin with a digit.
pub(super) fn sort<T>(items: &mut [T], order: &str, fields: &[Field<T>], times: &Times) {
    for key in order.rsplit(',') {
        let letter = key.trim_start_matches(['+', '-', '#']).chars().next();
        let Some(field) = fields
            .iter()
            .find(|field| letter.is_some() && field.letter() == letter)
        else {
            continue;
        };
        let sort_key = |item: &T| {
            let text = (field.value)(item, times);
            let number = text.split('_').next().unwrap_or_default();
            let is_number = number.starts_with(|first: char| first.is_ascii_digit());
            (if is_number { number.len() } else { usize::MAX }, text)
        };
        if key.starts_with('-') {
            items.sort_by_cached_key(|item| Reverse(sort_key(item)));
        } else {
            items.sort_by_cached_key(sort_key);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixtures::written;

    const FIELDS: &[Field<u32>] = &[
        field("i jobid JOBID", |id, _| id.to_string()),
        field("j name NAME", |_, _| "runner".into()),
    ];

    fn shown(format: &Format<u32>) -> String {
        written(|out| {
            format.write_header(out)?;
            format.write_row(out, &1, &Times::system())
        })
    }

    #[test]
    fn a_letter_has_a_width_a_side_and_a_suffix() {
        let format = Format::from_letters("ab%5ix %.3j%! %", FIELDS);
        assert_eq!(shown(&format), "abJOBIDx NAM%! \nab1    x run%! \n");
        assert_eq!(format.unknown, ["!"]);
    }

    #[test]
    fn a_name_has_them_after_a_colon() {
        let format = Format::from_names("JobID:.5|,bogus,name:", FIELDS);
        assert_eq!(shown(&format), "JOBID|NAME\n    1|runner\n");
        assert_eq!(format.unknown, ["bogus"]);
    }

    #[test]
    fn numbers_are_sorted_by_their_values() {
        let mut ids = vec![9, 100, 10];
        sort(&mut ids, "j,-i", FIELDS, &Times::system());
        assert_eq!(ids, [100, 10, 9]);
    }
}

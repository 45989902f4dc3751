//! Reads a list of people from CSV, as spreadsheets and course systems save it.

#[cfg(test)]
mod tests;

use std::collections::HashMap;

use skep_model::{Email, Invalid, Name, Role, UserName, parse_memory_mb};

pub const MAX_ROSTER_BYTES: usize = 512 << 10;
const MAX_PEOPLE: usize = 2000;
/// Canvas adds these rows to a gradebook.
const NOT_PEOPLE: [&str; 2] = ["Points Possible", "Student, Test"];
/// The words with which a spreadsheet's row of sums begins.
const SUMS: [&str; 10] = [
    "total", "totals", "subtotal", "grand", "sum", "count", "average", "mean", "median", "overall",
];
const MAX_REPORTED_LINES: usize = 10;
/// The titles of the column of user names, the best first. Beside a "Username", a "Name" is the
/// person's own.
const NAME_TITLES: [&str; 9] = [
    "username",
    "user",
    "login",
    "loginid",
    "sisloginid",
    "netid",
    "uid",
    "account",
    "name",
];

/// Course systems give these roles to people who are not students.
const STAFF_ROLES: [&str; 8] = [
    "teacher",
    "editingteacher",
    "non-editing teacher",
    "instructor",
    "ta",
    "assistant",
    "designer",
    "observer",
];

/// What a list is read for.
#[derive(Clone, Copy, PartialEq)]
enum Purpose {
    Accounts,
    Students,
}

pub struct Person {
    pub line: u64,
    pub name: UserName,
    pub email: Option<Email>,
    pub groups: Vec<Name>,
    pub role: Role,
    pub password: Option<String>,
    pub shares: Option<u32>,
    pub home_quota_mb: Option<u32>,
}

pub struct Roster {
    pub people: Vec<Person>,
    pub ignored_columns: Vec<String>,
    /// There is a note for each row that was left out.
    pub notes: Vec<String>,
}

/// The position of each column that Skep knows.
#[derive(Default)]
struct Columns {
    name: Option<usize>,
    email: Option<usize>,
    groups: Option<usize>,
    role: Option<usize>,
    password: Option<usize>,
    shares: Option<usize>,
    quota: Option<usize>,
}

impl Columns {
    /// Titles are compared in lower case, and without blanks or punctuation.
    fn find(titles: &Row) -> Self {
        let is_ignored = |character: char| !character.is_alphanumeric();
        let titles: Vec<String> = titles
            .cells
            .iter()
            .map(|title| title.to_lowercase().replace(is_ignored, ""))
            .collect();
        let position = |names: &[&str]| {
            names
                .iter()
                .find_map(|name| titles.iter().position(|title| title == name))
        };
        Self {
            name: position(&NAME_TITLES),
            email: position(&["email", "emailaddress", "mail", "mailaddress"]),
            groups: position(&["groups", "group"]),
            role: position(&["role"]),
            password: position(&["password"]),
            shares: position(&["shares", "share"]),
            quota: position(&["quota"]),
        }
    }

    fn positions(&self) -> impl Iterator<Item = usize> {
        [
            self.name,
            self.email,
            self.groups,
            self.role,
            self.password,
            self.shares,
            self.quota,
        ]
        .into_iter()
        .flatten()
    }
}

#[derive(Default)]
struct Row {
    line: u64,
    cells: csv::StringRecord,
}

impl Row {
    /// Returns the trimmed text of a cell, unless it is missing or blank.
    fn cell(&self, column: Option<usize>) -> Option<&str> {
        self.cells
            .get(column?)
            .map(str::trim)
            .filter(|cell| !cell.is_empty())
    }

    /// Returns the first cell that is not blank.
    fn first_text(&self) -> &str {
        self.cells
            .iter()
            .map(str::trim)
            .find(|cell| !cell.is_empty())
            .unwrap_or_default()
    }

    /// Returns whether the row sums up the others. A row with an address or a password is a
    /// person's, whatever their name.
    fn is_sum(&self, columns: &Columns) -> bool {
        let first = self.first_text().to_lowercase();
        let word = first.split([' ', ':']).next().unwrap_or_default();
        let has_address = self.cells.iter().any(|cell| cell.contains('@'));
        SUMS.contains(&word) && self.cell(columns.password).is_none() && !has_address
    }

    fn is_staff(&self, columns: &Columns) -> bool {
        self.cell(columns.role)
            .is_some_and(|role| STAFF_ROLES.contains(&role.to_lowercase().as_str()))
    }

    fn check_quotes(&self, columns: &Columns, title_count: usize) -> Result<(), Invalid> {
        if self
            .cells
            .iter()
            .skip(title_count)
            .any(|cell| !cell.trim().is_empty())
        {
            return Err(Invalid(
                "It has more cells than there are titles. Is a pair of quotes missing?".into(),
            ));
        }
        let spans_lines = self.cells.iter().any(|cell| cell.trim().contains('\n'));
        if spans_lines && columns.positions().any(|column| column >= self.cells.len()) {
            return Err(Invalid("A quote is never closed.".into()));
        }
        Ok(())
    }

    fn person(&self, columns: &Columns, title_count: usize) -> Result<Person, Invalid> {
        self.check_quotes(columns, title_count)?;
        let password = self.cell(columns.password);
        if password.is_some_and(|password| password.contains('\u{fffd}')) {
            return Err(Invalid(
                "The password is not UTF-8. Save the file as \"CSV UTF-8\".".into(),
            ));
        }
        let Some(name) = self.cell(columns.name.or(columns.email)) else {
            return Err(Invalid("It has no user name.".into()));
        };
        let role = match self.cell(columns.role).map(str::to_lowercase).as_deref() {
            None | Some("user" | "student") => Role::User,
            Some("admin") => Role::Admin,
            Some(other) => {
                return Err(Invalid(format!(
                    "\"{other}\" is not a role. Write user or admin."
                )));
            }
        };

        Ok(Person {
            line: self.line,
            name: name.parse().map_err(|Invalid(cause)| {
                Invalid(format!(
                    "{cause} A column titled \"username\" wins over any other."
                ))
            })?,
            email: self.cell(columns.email).map(str::parse).transpose()?,
            groups: parse_groups(self.cell(columns.groups).unwrap_or_default())?,
            role,
            password: password.map(Into::into),
            shares: self.cell(columns.shares).map(parse_shares).transpose()?,
            home_quota_mb: self.cell(columns.quota).map(parse_quota).transpose()?,
        })
    }
}

/// Blanks within a group's name become hyphens.
fn parse_groups(list: &str) -> Result<Vec<Name>, Invalid> {
    list.split([',', ';'])
        .filter(|group| !group.trim().is_empty())
        .map(|group| Vec::from_iter(group.split_whitespace()).join("-").parse())
        .collect()
}

fn parse_shares(text: &str) -> Result<u32, Invalid> {
    match text.parse() {
        Ok(shares) if shares > 0 => Ok(shares),
        _ => Err(Invalid(format!("\"{text}\" is not a number of shares."))),
    }
}

fn parse_quota(text: &str) -> Result<u32, Invalid> {
    Ok(parse_memory_mb(text)?.try_into().unwrap_or(u32::MAX))
}

/// Returns the rows that have anything in them.
fn rows(text: &str, delimiter: u8) -> impl Iterator<Item = Row> {
    let reader = csv::ReaderBuilder::new()
        .delimiter(delimiter)
        .has_headers(false)
        .flexible(true)
        .from_reader(text.as_bytes());
    reader
        .into_records()
        .flatten()
        .map(move |cells| Row {
            line: line_number(&cells, text),
            cells,
        })
        .filter(|row| !row.first_text().is_empty() && !row.cells[0].starts_with("sep="))
}

fn line_number(record: &csv::StringRecord, text: &str) -> u64 {
    let Some(position) = record.position() else {
        return 1;
    };
    // The reader's position is before any empty lines that it skipped.
    let rest = &text[position.byte() as usize..];
    let empty_lines = rest.bytes().take_while(|&byte| byte == b'\n').count();
    position.line() + empty_lines as u64
}

/// Returns the delimiter under which the first row has the most titles that Skep knows.
fn choose_delimiter(text: &str) -> u8 {
    let known_titles = |delimiter: &u8| {
        let titles = rows(text, *delimiter).next()?;
        Some(Columns::find(&titles).positions().count())
    };
    [b'\t', b';', b',']
        .into_iter()
        .max_by_key(known_titles)
        .unwrap_or(b',')
}

/// A column titled "Name" may have user names or people's own. Beside addresses, the latter are not
/// needed.
fn has_personal_names(titles: &Row, column: usize, rows: &[Row]) -> bool {
    let title = titles.cells[column].trim().trim_end_matches(':');
    let is_personal = |name: &str| name.contains([' ', ',', '\'']) || !name.is_ascii();
    let mut names = rows.iter().filter_map(|row| row.cell(Some(column)));
    title.eq_ignore_ascii_case("name") && names.any(is_personal)
}

/// Reads a class list. `check` may refuse a person for reasons of its own. The error names every
/// bad line, up to a few.
pub fn read_roster(
    bytes: &[u8],
    check: impl Fn(&Person) -> Result<(), Invalid>,
) -> Result<Roster, Invalid> {
    read_list(bytes, Purpose::Accounts, check)
}

/// Reads only the names and addresses of a list's students. It leaves out the rows of staff.
pub fn read_students(bytes: &[u8]) -> Result<Roster, Invalid> {
    read_list(bytes, Purpose::Students, |_| Ok(()))
}

fn read_list(
    bytes: &[u8],
    purpose: Purpose,
    check: impl Fn(&Person) -> Result<(), Invalid>,
) -> Result<Roster, Invalid> {
    if bytes.starts_with(b"PK\x03\x04") || bytes.starts_with(b"\xd0\xcf\x11\xe0") {
        return Err(Invalid(
            "This is a spreadsheet's own file. Save it as CSV first.".into(),
        ));
    }

    // Names and addresses are ASCII, so what an older encoding does to other columns does not
    // matter.
    let (text, ..) = encoding_rs::UTF_8.decode(bytes);
    let text = text.replace("\r\n", "\n").replace('\r', "\n");
    let mut rows = rows(&text, choose_delimiter(&text));
    let titles = rows.next().unwrap_or_default();
    let mut columns = Columns::find(&titles);
    if columns.name.is_none() && columns.email.is_none() {
        return Err(Invalid(format!(
            "Line {}: The first row must have the columns' titles, and one must be \"username\" \
             or \"email\".",
            titles.line.max(1)
        )));
    }

    let (left_out, mut rows): (Vec<Row>, Vec<Row>) =
        rows.partition(|row| NOT_PEOPLE.contains(&row.cells[0].trim()) || row.is_sum(&columns));
    if purpose == Purpose::Students {
        rows.retain(|row| !row.is_staff(&columns));
        columns = Columns {
            name: columns.name,
            email: columns.email,
            ..Columns::default()
        };
    }
    if columns.email.is_some()
        && let Some(column) = columns.name
        && has_personal_names(&titles, column, &rows)
    {
        columns.name = None;
    }

    let people = read_people(&rows, &columns, titles.cells.len(), check)?;
    if !(1..=MAX_PEOPLE).contains(&people.len()) {
        return Err(Invalid(format!(
            "The file has {} people. It needs from 1 to {MAX_PEOPLE}.",
            people.len()
        )));
    }

    let notes = left_out
        .iter()
        .take(MAX_REPORTED_LINES)
        .map(|row| {
            format!(
                "Line {}: \"{:.60}\" is not a person, and was left out.",
                row.line,
                row.first_text()
            )
        })
        .collect();
    let ignored_columns = (0..titles.cells.len())
        .filter(|&column| columns.positions().all(|known| known != column))
        .filter_map(|column| titles.cell(Some(column)))
        .map(str::to_owned)
        .collect();
    Ok(Roster {
        people,
        ignored_columns,
        notes,
    })
}

fn read_people(
    rows: &[Row],
    columns: &Columns,
    title_count: usize,
    check: impl Fn(&Person) -> Result<(), Invalid>,
) -> Result<Vec<Person>, Invalid> {
    let mut lines_by_name = HashMap::new();
    let mut read_person = |row: &Row| {
        let person = row.person(columns, title_count)?;
        if let Some(earlier) = lines_by_name.insert(person.name.as_str().to_lowercase(), row.line) {
            return Err(Invalid(format!(
                "{} is also on line {earlier}.",
                person.name
            )));
        }
        check(&person)?;
        Ok(person)
    };

    let mut people = Vec::new();
    let mut errors = Vec::new();
    for row in rows {
        match read_person(row) {
            Ok(person) => people.push(person),
            Err(Invalid(cause)) => errors.push(format!("Line {}: {cause:.260}", row.line)),
        }
    }
    if errors.is_empty() {
        return Ok(people);
    }

    if errors.len() > MAX_REPORTED_LINES {
        let more = errors.len() - MAX_REPORTED_LINES;
        errors.truncate(MAX_REPORTED_LINES);
        errors.push(format!("And {more} more."));
    }
    Err(Invalid(format!("{}\nNobody was added.", errors.join("\n"))))
}

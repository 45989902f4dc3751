//! Writes grades for spreadsheets, Canvas and Moodle.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::iter::once;

use skep_model::UserName;

use crate::Slug;
use crate::grades::rounded;
use crate::rest::{GradeFormat, GradeRow};
use crate::spreadsheet::{text_cell, write_csv};

/// Canvas needs these columns first, in this order.
const CANVAS_COLUMNS: [&str; 5] = ["Student", "ID", "SIS User ID", "SIS Login ID", "Section"];

/// Canvas takes a column whose title holds one of these for a total of its own, and drops it.
const CANVAS_TOTALS: [&str; 9] = [
    "Current Score",
    "Current Points",
    "Current Grade",
    "Final Score",
    "Final Points",
    "Final Grade",
    "Override Score",
    "Override Grade",
    "Override Status",
];

pub fn export(format: GradeFormat, rows: &[GradeRow]) -> Vec<u8> {
    match format {
        GradeFormat::Csv => plain(rows),
        GradeFormat::Canvas => canvas(&Table::new(rows)),
        GradeFormat::Moodle => moodle(&Table::new(rows)),
    }
}

fn number_cell(points: f64) -> String {
    rounded(points).to_string()
}

/// Writes one row for each student and assignment.
fn plain(rows: &[GradeRow]) -> Vec<u8> {
    let titles = [
        "user",
        "assignment",
        "points",
        "max_points",
        "title",
        "kind",
        "graded",
        "attempts",
        "late_penalty",
        "adjustment",
    ];
    let rows = rows.iter().map(|row| {
        [
            text_cell(row.user.as_str()),
            text_cell(row.assignment.as_str()),
            number_cell(row.points),
            number_cell(row.max_points),
            text_cell(&row.title),
            row.kind.to_string(),
            row.graded.to_string(),
            row.attempts.to_string(),
            number_cell(row.late_penalty),
            number_cell(row.adjustment),
        ]
    });
    write_csv(titles, rows)
}

/// Canvas finds each student by the login, since Skep knows none of its other ids.
fn canvas(table: &Table) -> Vec<u8> {
    let leading = |student: &str, login: &str| [student, "", "", login, ""].map(text_cell);
    let keep_from_totals = |title: &str| {
        CANVAS_TOTALS.iter().fold(title.to_owned(), |title, total| {
            title.replace(total, &total.replace(' ', "-"))
        })
    };

    let titles = CANVAS_COLUMNS
        .map(String::from)
        .into_iter()
        .chain(table.titles(keep_from_totals));
    let mut possible = leading("Points Possible", "").to_vec();
    possible.extend(
        table
            .columns
            .iter()
            .map(|column| number_cell(column.max_points)),
    );
    let students = table.students.keys().map(|user| {
        let mut row = leading(user.as_str(), user.as_str()).to_vec();
        row.extend(table.points_of(user));
        row
    });
    write_csv(titles, once(possible).chain(students))
}

/// Moodle's importer lets the teacher say that the first column holds user names.
fn moodle(table: &Table) -> Vec<u8> {
    let titles = once("username".to_owned()).chain(table.titles(str::to_owned));
    let students = table
        .students
        .keys()
        .map(|user| once(text_cell(user.as_str())).chain(table.points_of(user)));
    write_csv(titles, students)
}

/// The grades with a row for each student and a column for each assignment or quiz.
struct Table<'a> {
    /// The first grade of each assignment or quiz stands for its column.
    columns: Vec<&'a GradeRow>,
    /// Work without a grade has no entry.
    students: BTreeMap<&'a UserName, HashMap<&'a Slug, f64>>,
}

impl<'a> Table<'a> {
    fn new(rows: &'a [GradeRow]) -> Self {
        let mut seen = HashSet::new();
        let columns = rows
            .iter()
            .filter(|row| seen.insert(&row.assignment))
            .collect();
        let mut students: BTreeMap<_, HashMap<_, _>> = BTreeMap::new();
        for row in rows {
            let grades = students.entry(&row.user).or_default();
            if row.graded {
                grades.insert(&row.assignment, row.points);
            }
        }
        Self { columns, students }
    }

    /// Importers tell columns apart by their titles, so a title that is used twice gets the name.
    fn titles(&self, adapt: impl Fn(&str) -> String) -> impl Iterator<Item = String> {
        self.columns.iter().map(move |column| {
            let alike = self
                .columns
                .iter()
                .filter(|other| other.title == column.title);
            let title = match alike.count() {
                1 => column.title.clone(),
                _ => format!("{} [{}]", column.title, column.assignment),
            };
            text_cell(&adapt(&title))
        })
    }

    /// Both importers read an empty cell as no grade.
    fn points_of(&self, user: &UserName) -> impl Iterator<Item = String> {
        let grades = &self.students[user];
        self.columns.iter().map(|column| {
            grades
                .get(&column.assignment)
                .copied()
                .map(number_cell)
                .unwrap_or_default()
        })
    }
}

//! Reads a list of people from CSV, as spreadsheets and course systems save it.

use std::collections::HashMap;

use skep_model::{Email, Invalid, Name, Role, UserName, parse_memory_mb};

pub const MAX_ROSTER_BYTES: usize = 512 << 10;
const MAX_PEOPLE: usize = 2000;
/// Rows that Canvas adds to a gradebook.
const NOT_PEOPLE: [&str; 2] = ["Points Possible", "Student, Test"];
/// Words with which a spreadsheet's row of sums begins.
const SUMS: [&str; 10] = [
    "total", "totals", "subtotal", "grand", "sum", "count", "average", "mean", "median", "overall",
];
const FAULTS_NAMED: usize = 10;

/// Each column's titles, the best first, in lower case and without blanks or punctuation. Beside a
/// "Username", a "Name" is the person's own.
const COLUMNS: [&[&str]; 7] = [
    &[
        "username",
        "user",
        "login",
        "loginid",
        "sisloginid",
        "netid",
        "uid",
        "account",
        "name",
    ],
    &["email", "emailaddress", "mail", "mailaddress"],
    &["groups", "group"],
    &["role"],
    &["password"],
    &["shares", "share"],
    &["quota"],
];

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
    /// One for each row that was left out.
    pub notes: Vec<String>,
}

fn places(titles: &csv::StringRecord) -> [Option<usize>; 7] {
    let plain: Vec<String> = titles
        .iter()
        .map(|title| {
            title
                .to_lowercase()
                .replace(|c: char| !c.is_alphanumeric(), "")
        })
        .collect();
    COLUMNS.map(|names| {
        names
            .iter()
            .find_map(|name| plain.iter().position(|title| title == name))
    })
}

/// Those that have anything in them, each with its line.
fn records(text: &str, delimiter: u8) -> impl Iterator<Item = (u64, csv::StringRecord)> {
    let reader = csv::ReaderBuilder::new()
        .delimiter(delimiter)
        .has_headers(false)
        .flexible(true)
        .from_reader(text.as_bytes());
    let numbered = reader.into_records().flatten().map(move |record| {
        // The reader's position is before any empty lines that it skipped.
        let (line, rest) = record
            .position()
            .map_or((1, ""), |at| (at.line(), &text[at.byte() as usize..]));
        (
            line + rest.bytes().take_while(|&byte| byte == b'\n').count() as u64,
            record,
        )
    });
    numbered.filter(|(_, record)| {
        record.iter().any(|cell| !cell.trim().is_empty()) && !record[0].starts_with("sep=")
    })
}

fn person(
    line: u64,
    record: &csv::StringRecord,
    places: [Option<usize>; 7],
    columns: usize,
) -> Result<Person, Invalid> {
    if record
        .iter()
        .skip(columns)
        .any(|cell| !cell.trim().is_empty())
    {
        return Err(Invalid(
            "It has more cells than there are titles. Is a pair of quotes missing?".into(),
        ));
    } else if record.iter().any(|cell| cell.trim().contains('\n'))
        && places.iter().flatten().any(|&at| record.get(at).is_none())
    {
        return Err(Invalid("A quote is never closed.".into()));
    }
    let [name, email, groups, role, password, shares, quota] = places.map(|at| {
        record
            .get(at?)
            .map(str::trim)
            .filter(|cell| !cell.is_empty())
    });
    if password.is_some_and(|password| password.contains('\u{fffd}')) {
        return Err(Invalid(
            "The password is not UTF-8. Save the file as \"CSV UTF-8\".".into(),
        ));
    }
    let name = if places[0].is_some() { name } else { email }
        .ok_or(Invalid("It has no user name.".into()))?;
    let role = match role.map(str::to_lowercase).as_deref() {
        None | Some("user" | "student") => Role::User,
        Some("admin") => Role::Admin,
        Some(other) => {
            return Err(Invalid(format!(
                "\"{other}\" is not a role. Write user or admin."
            )));
        }
    };
    let count = |text: &str| {
        text.parse()
            .ok()
            .filter(|&shares| shares > 0)
            .ok_or(Invalid(format!("\"{text}\" is not a number of shares.")))
    };
    Ok(Person {
        line,
        name: name.parse().map_err(|Invalid(cause)| {
            Invalid(format!(
                "{cause} A column titled \"username\" wins over any other."
            ))
        })?,
        email: email.map(str::parse).transpose()?,
        groups: groups
            .unwrap_or_default()
            .split([',', ';'])
            .filter(|group| !group.trim().is_empty())
            .map(|group| {
                group
                    .split_whitespace()
                    .collect::<Vec<_>>()
                    .join("-")
                    .parse()
            })
            .collect::<Result<_, _>>()?,
        role,
        password: password.map(Into::into),
        shares: shares.map(count).transpose()?,
        home_quota_mb: quota
            .map(parse_memory_mb)
            .transpose()?
            .map(|size| size.try_into().unwrap_or(u32::MAX)),
    })
}

/// Whether the row sums up the others. A row with an address or a password is a person's, whatever their name.
fn is_sum(record: &csv::StringRecord, places: [Option<usize>; 7]) -> bool {
    let first = record
        .iter()
        .map(str::trim)
        .find(|cell| !cell.is_empty())
        .unwrap_or_default()
        .to_lowercase();
    let word = first.split([' ', ':']).next().unwrap_or_default();
    let has_password = places[4]
        .and_then(|at| record.get(at))
        .is_some_and(|cell| !cell.trim().is_empty());
    SUMS.contains(&word) && !has_password && !record.iter().any(|cell| cell.contains('@'))
}

/// A column titled "Name" may have user names or people's own. Beside addresses, the latter are not needed.
fn has_personal_names(title: &str, place: usize, rows: &[(u64, csv::StringRecord)]) -> bool {
    let is_personal = |name: &str| name.contains([' ', ',', '\'']) || !name.is_ascii();
    let mut names = rows.iter().filter_map(|(_, record)| record.get(place));
    title
        .trim()
        .trim_end_matches(':')
        .eq_ignore_ascii_case("name")
        && names.any(|name| is_personal(name.trim()))
}

/// `check` may refuse a person for reasons of its own. The error names every bad line, up to a few.
pub fn read_roster(
    bytes: &[u8],
    check: impl Fn(&Person) -> Result<(), Invalid>,
) -> Result<Roster, Invalid> {
    if bytes.starts_with(b"PK\x03\x04") || bytes.starts_with(b"\xd0\xcf\x11\xe0") {
        return Err(Invalid(
            "This is a spreadsheet's own file. Save it as CSV first.".into(),
        ));
    }
    // Names and addresses are ASCII, so what an older encoding does to other columns does not matter.
    let text = encoding_rs::UTF_8
        .decode(bytes)
        .0
        .replace("\r\n", "\n")
        .replace('\r', "\n");
    let known = |delimiter: &u8| {
        records(&text, *delimiter)
            .next()
            .map(|(_, titles)| places(&titles).iter().flatten().count())
    };
    let mut rows = records(
        &text,
        [b'\t', b';', b',']
            .into_iter()
            .max_by_key(known)
            .unwrap_or(b','),
    );
    let (first_line, titles) = rows.next().unwrap_or_default();
    let mut places = places(&titles);
    if places[0].or(places[1]).is_none() {
        return Err(Invalid(format!(
            "Line {}: The first row must have the columns' titles, and one must be \"username\" or \"email\".",
            first_line.max(1)
        )));
    }

    let is_no_person = |(_, record): &(u64, csv::StringRecord)| {
        NOT_PEOPLE.contains(&record[0].trim()) || is_sum(record, places)
    };
    let (left_out, rows): (Vec<_>, Vec<_>) = rows.partition(is_no_person);
    let notes = left_out.iter().take(FAULTS_NAMED).map(|(line, record)| {
        let first = record
            .iter()
            .map(str::trim)
            .find(|cell| !cell.is_empty())
            .unwrap_or_default();
        format!("Line {line}: \"{first:.60}\" is not a person, and was left out.")
    });
    if let (Some(name), Some(_)) = (places[0], places[1])
        && has_personal_names(&titles[name], name, &rows)
    {
        places[0] = None;
    }

    let mut people = Vec::new();
    let mut faults = Vec::new();
    let mut lines = HashMap::new();
    for (line, record) in rows {
        let read = person(line, &record, places, titles.len()).and_then(|person| {
            match lines.insert(person.name.as_str().to_lowercase(), line) {
                Some(earlier) => Err(Invalid(format!(
                    "{} is also on line {earlier}.",
                    person.name
                ))),
                None => check(&person).map(|()| person),
            }
        });
        match read {
            Ok(person) => people.push(person),
            Err(fault) => faults.push(format!("Line {line}: {:.260}", fault.0)),
        }
    }
    if !faults.is_empty() {
        let more = faults.drain(faults.len().min(FAULTS_NAMED)..).count();
        faults.extend((more > 0).then(|| format!("And {more} more.")));
        return Err(Invalid(format!("{}\nNobody was added.", faults.join("\n"))));
    } else if !(1..=MAX_PEOPLE).contains(&people.len()) {
        return Err(Invalid(format!(
            "The file has {} people. It needs from 1 to {MAX_PEOPLE}.",
            people.len()
        )));
    }
    let ignored = titles
        .iter()
        .enumerate()
        .filter(|(at, title)| !places.contains(&Some(*at)) && !title.trim().is_empty());
    Ok(Roster {
        people,
        notes: notes.collect(),
        ignored_columns: ignored.map(|(_, title)| title.trim().to_owned()).collect(),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(bytes: &[u8]) -> Result<String, String> {
        let show = |person: &Person| {
            format!(
                "{} {:?} {:?}",
                person.name,
                person.email.as_ref().map(Email::as_str),
                person.groups.iter().map(Name::as_str).collect::<Vec<_>>()
            )
        };
        read_roster(bytes, |_| Ok(()))
            .map(|roster| roster.people.iter().map(show).collect::<Vec<_>>().join("|"))
            .map_err(|fault| fault.0)
    }

    #[test]
    fn a_list_reads_the_same_however_it_was_saved() {
        let clean = "Name,Username,E-mail,Group\n\"Zoë, A\",ada,ada@example.org,\"a,b\"\nB,007,,\n";
        let semicolons = "sep=;\r\nName;User name ;Email address;Groups;;\r\nZoë, A; ada\u{a0};ada@example.org;a,b;;\r\n;;;;;\r\nB;007\r\n\r\n";
        let tabs = "\u{feff}NAME\tLOGIN\tMAIL\tGROUP\rZoë\tada\tada@example.org\ta; b\rB\t007\t\t";
        let (utf16, latin): (Vec<u8>, Vec<u8>) = (
            tabs.encode_utf16().flat_map(u16::to_le_bytes).collect(),
            clean.chars().map(|c| c as u8).collect(),
        );
        for bytes in [
            clean.as_bytes(),
            semicolons.as_bytes(),
            tabs.as_bytes(),
            &utf16,
            &latin,
        ] {
            assert_eq!(
                read(bytes).unwrap(),
                r#"ada Some("ada@example.org") ["a", "b"]|007 None []"#
            );
        }
    }

    #[test]
    fn a_course_systems_own_rows_and_blanks_in_groups_are_no_trouble() {
        let canvas = "Student,SIS Login ID,Groups\n    Points Possible,,\n\"L, Ada\",ada,\"Group A, Lab 2\"\n\"Student, Test\",8f3c,\n";
        assert_eq!(
            read(canvas.as_bytes()).unwrap(),
            r#"ada None ["Group-A", "Lab-2"]"#
        );
    }

    #[test]
    fn peoples_own_names_beside_their_addresses_are_not_taken_for_user_names() {
        assert_eq!(
            read(b"Name,Email\nAda Lovelace,ada@example.org\nBob,bob@example.org\n").unwrap(),
            r#"ada@example.org Some("ada@example.org") []|bob@example.org Some("bob@example.org") []"#
        );
        assert_eq!(
            read(b"Name,Email\nada,ada@example.org\n").unwrap(),
            r#"ada Some("ada@example.org") []"#
        );
    }

    #[test]
    fn a_row_of_sums_is_left_out_and_named() {
        for sums in ["Total,", "TOTAL:,2", "Grand total,2", ",Count: 2"] {
            let sheet = format!("username,email\nada,\nsum,sum@example.org\n{sums}\n");
            let roster = read_roster(sheet.as_bytes(), |_| Ok(())).unwrap();
            assert_eq!(roster.people.len(), 2, "{sums}");
            assert!(roster.notes[0].starts_with("Line 4: "), "{sums}");
        }
    }

    #[test]
    fn every_bad_row_is_named_with_its_line() {
        let refusal =
            read(b"user,email\r\nada,\r\n\r\n1.2E+08,\r\nADA,\r\ncy,cy@\r\n,x@example.org\r\ndi,,x\r\n\"eve,\r\nfay,")
                .unwrap_err();
        let causes = [
            "4: \"1.2E+08\" cannot be",
            "5: ADA is also on line 2",
            "6: \"cy@\" is not a mail",
            "7: It has no user",
            "8: It has more cells",
            "9: A quote",
        ];
        assert!(
            causes
                .iter()
                .all(|cause| refusal.contains(&format!("Line {cause}"))),
            "{refusal}"
        );
        assert!(
            read(b"ada\nbob").unwrap_err().contains("titles")
                && read(b"").is_err()
                && read(b"user\n").is_err()
        );
    }
}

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
    let semicolons = "sep=;\r\nName;User name ;Email address;Groups;;\r\nZoë, A; \
        ada\u{a0};ada@example.org;a,b;;\r\n;;;;;\r\nB;007\r\n\r\n";
    let tabs = "\u{feff}NAME\tLOGIN\tMAIL\tGROUP\rZoë\tada\tada@example.org\ta; b\rB\t007\t\t";
    let utf16: Vec<u8> = tabs.encode_utf16().flat_map(u16::to_le_bytes).collect();
    let latin: Vec<u8> = clean.chars().map(|character| character as u8).collect();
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
    let canvas = "Student,SIS Login ID,Groups\n    Points Possible,,\n\"L, Ada\",ada,\"Group A, \
        Lab 2\"\n\"Student, Test\",8f3c,\n";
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
    let sheet = b"user,email\r\nada,\r\n\r\n1.2E+08,\r\nADA,\r\ncy,cy@\r\n\
        ,x@example.org\r\ndi,,x\r\n\"eve,\r\nfay,";
    let refusal = read(sheet).unwrap_err();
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
}

#[test]
fn a_list_without_titles_or_people_is_refused() {
    assert!(read(b"ada\nbob").unwrap_err().contains("titles"));
    assert!(read(b"").is_err());
    assert!(read(b"user\n").is_err());
}

#[test]
fn a_list_of_students_leaves_out_staff_and_the_columns_of_accounts() {
    let list = "login;role;groups;quota\nada;Student;Übung 1/2;none\ntom;Teacher;;\nbob;Hörer;;\n";
    let students = read_students(list.as_bytes()).unwrap().people;
    let names = Vec::from_iter(students.iter().map(|person| person.name.as_str()));
    assert_eq!(names, ["ada", "bob"]);
}

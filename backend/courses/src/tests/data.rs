//! Which data files each check gets.

use skep_model::words::join;

use super::read;

/// Returns each check's files, and then the notes on them. A file's text is its own path.
fn given(checks: &[&str], data: &[&str], task: &str) -> (Vec<String>, String) {
    let paths: Vec<String> = data.iter().map(|name| format!("data/{name}")).collect();
    let mut files: Vec<(&str, &str)> = paths.iter().map(|path| (&**path, &**path)).collect();
    files.extend([
        ("README.md", task),
        ("starter/main.c", "fopen(\"table.dat\")"),
    ]);
    let read = read(
        format!("title = 'T'\n[[check]]\n{}", checks.join("\n[[check]]\n")),
        &files,
    )
    .unwrap();
    let given = read
        .assignment
        .checks
        .iter()
        .map(|check| join(&check.files));
    (given.collect(), read.notes.join("\n"))
}

#[test]
fn a_named_file_goes_only_to_the_checks_that_name_it() {
    let checks = [
        "files = ['data/a.txt', 'more']",
        "input_file = 'b.txt'",
        "args = ['./data/c.txt', '--in=d.txt']",
        "args = ['e']",
        "ranks = [1, 2]\nargs = ['f{ranks}.txt']\nhidden = true",
    ];
    let data = [
        "a.txt", "more/x", "b.txt", "c.txt", "d.txt", "e.txt", "f1.txt", "f2.txt",
    ];
    let (given, notes) = given(&checks, &data, "Read f1.txt.");
    assert_eq!(
        given,
        [
            "a.txt, more/x",
            "b.txt",
            "c.txt, d.txt",
            "e.txt",
            "f1.txt, f2.txt"
        ]
    );
    assert_eq!(
        notes,
        "Visible checks get these data files, so students can read them: a.txt, b.txt, c.txt, \
         d.txt, e.txt, more/x."
    );
}

#[test]
fn an_argument_that_happens_to_be_a_stem_does_not_get_a_hidden_input() {
    let checks = ["args = [4]", "hidden = true\ninput_file = '4.txt'"];
    assert_eq!(given(&checks, &["4.txt"], "Task.").0, ["", "4.txt"]);
}

#[test]
fn an_unnamed_file_is_hidden_unless_students_are_told_of_it() {
    let data = ["a.txt", "data.txt", "table.dat"];
    let (with_hidden, notes) = given(&["", "hidden = true"], &data, "Read data.txt.");
    assert_eq!(
        with_hidden,
        ["data.txt, table.dat", "a.txt, data.txt, table.dat"]
    );
    assert!(
        notes.contains("only hidden checks get them: a.txt."),
        "{notes}"
    );
    assert_eq!(
        given(&[""], &data, "Task.").0,
        ["a.txt, data.txt, table.dat"]
    );
}

#[test]
fn no_run_gets_an_answer() {
    let checks = [
        "expect_file = 'out.txt'\nargs = ['out.txt']",
        "output_file = 'sum.txt'",
    ];
    assert_eq!(
        given(&checks, &["out.txt", "sum.txt"], "Write out.txt.").0,
        ["sum.txt", ""]
    );

    let files = [("data/out.txt", "\u{feff}42\r\n")];
    let definition = "title = 'T'\n[[check]]\nexpect_file = 'out.txt'\n";
    assert_eq!(
        read(definition, &files).unwrap().assignment.checks[0]
            .expect
            .as_deref(),
        Some("42\n")
    );
    let refusal = read(format!("{definition}[[check]]\nfiles = 'out.txt'"), &files).unwrap_err();
    assert!(
        refusal.contains("line 4: This check's runs would get data/out.txt"),
        "{refusal}"
    );
}

//! Reading assignment.toml.

use proptest::prelude::*;
use skep_model::FilePath;

use super::{check, read, seeded, time, zone};
use crate::assignment::{Order, Rules, read_folder, skeleton};

const EXAMPLE: &str = r#"title = "Shift round a ring, à la “Cannon”"
due = 2027-02-01T23:59:00+01:00     # optional

[[check]]
name = "four ranks"
ranks = [2, 4]
args = ["3"]
input = """
1 2
3 4
"""
points = 4
order = "any"
tolerance = 1e-9
hidden = true
strict = true
require = ["MPI_Sendrecv|MPI_Isend"]
forbid = ["MPI_Bcast"]
"#;

#[test]
fn every_key_of_the_example_is_read() {
    let assignment = read(EXAMPLE, &[("README.md", "Shift.")])
        .unwrap()
        .assignment;
    assert_eq!(assignment.task, "Shift.");
    assert_eq!(assignment.schedule.due, Some(time("2027-02-01T22:59:00Z")));
    assert_eq!(assignment.max_points(), 4.0);

    let check = &assignment.checks[0];
    assert!(check.hidden && check.strict && !check.seeded);
    assert_eq!((check.order, check.tolerance), (Order::Any, Some(1e-9)));
    let rules = Rules {
        require: vec![vec!["MPI_Sendrecv".into(), "MPI_Isend".into()]],
        forbid: vec!["MPI_Bcast".into()],
        ..Rules::default()
    };
    assert_eq!(check.rules, rules);
    assert_eq!(
        check.describe(),
        [
            "It runs with 2 and 4 ranks in strict mode, for at most 1 min.",
            "Its arguments are: 3",
            r#"Its standard input is "1 2\n3 4"."#,
            "The output must have the expected lines, in any order.",
            "Numbers may be off by 1e-9, absolute or relative.",
            "It must call MPI_Sendrecv or MPI_Isend.",
            "It must not call MPI_Bcast.",
        ]
    );
}

#[test]
fn it_reads_the_same_however_it_was_saved() {
    let windows = format!("\u{feff}{}", EXAMPLE.replace('\n', "\r\n"));
    let saved: [Vec<u8>; 5] = [
        windows.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        windows.encode_utf16().flat_map(u16::to_be_bytes).collect(),
        windows.into(),
        EXAMPLE.replace('\n', "\r").into(),
        EXAMPLE.trim_end().into(),
    ];
    let clean = read(EXAMPLE, &[]).unwrap();
    for bytes in saved {
        assert_eq!(read(bytes, &[]).as_ref(), Ok(&clean));
    }
    assert_eq!(
        read(b"\ntitle = 'caf\xe9'", &[]).unwrap_err(),
        "assignment.toml, line 2: This is not UTF-8. Save the file as that."
    );
}

#[test]
fn a_value_may_be_written_in_several_ways() {
    let alike = [
        (
            "",
            "name = 'Check 1'\npoints = 1\nranks = [1]\ntime_limit = 60",
        ),
        ("ranks = 4", "ranks = ['4', 4]"),
        ("ranks = [4, 2]", "ranks = [2, 4]"),
        ("nodes = 2", "nodes = 2\nranks = 2"),
        (
            "args = [1_000, 1e-9, 2.50, 'a b']",
            "args = \"1000 1e-9 2.50 'a b'\"",
        ),
        ("time_limit = 90", "time_limit = '1m 30s'"),
        ("input = 5", "input = \"5\\n\""),
        (
            "require = 'mpi_bcast | Send_c()'",
            "require = ['MPI_Bcast|MPI_Send']",
        ),
        ("pattern = 'All-to-all'", "pattern = 'all_to_all'"),
        ("max_bytes = 1e6", "max_bytes = 1_000_000"),
        ("checker = 'checker/judge.py'", "checker = 'judge.py'"),
        (
            "speed = [{ at_least = 0.4, points = 2 }, { at_least = 0.7, points = 4 }]",
            "points = 4\nspeed = [{ at_least = 0.7, points = 4 }, { at_least = 0.4, points = 2 }]",
        ),
    ];
    for (one, other) in alike {
        assert_eq!(check(one), check(other), "{one}");
    }
}

/// Each entry has the keys of a check, and a part of its refusal.
const WRONG_CHECKS: &[(&str, &str)] = &[
    (
        "rank = 4",
        "The key `rank` is unknown. Did you mean `ranks`?",
    ),
    ("weight = 4", "The keys here are name, points,"),
    ("due = 2027-02-01", "Move it above the first [[check]]."),
    ("name = “ring”", "curly quotes"),
    ("name = \"ring”", "curly quotes"),
    ("name =\u{a0}'ring'", "no-break space"),
    ("name = ring", "This is not valid TOML"),
    (
        "name = 'first'",
        "An earlier check is already named \"first\".",
    ),
    ("name = ''", "one line of 1 to 200 characters"),
    (
        "points = -1",
        "`points` must be a number from 0 to 100000, and not -1.",
    ),
    ("points = nan", "`points` must be a number"),
    (
        "ranks = [2, 0]",
        "a whole number from 1 to 16384, and not 0.",
    ),
    ("ranks = []", "a list such as [2, 4]"),
    ("hidden = 'maybe'", "true or false"),
    ("order = 'sorted'", "one of \"exact\", \"any\", \"rank\""),
    ("order = 'rank'\nexpect = '1'", "cannot go with `expect`"),
    ("tolerance = 1", "less than 1"),
    ("time_limit = 0", "from 1 second to 7 days"),
    ("args = [[1]]", "a single value"),
    (
        "input_file = 'in.text'",
        "no file data/in.text. Did you mean in.txt?",
    ),
    (
        "input_file = 'in.txt'\ninput = '1'",
        "either `input` or `input_file`",
    ),
    ("files = ['../solution/main.c']", "There is no file"),
    (
        "output_file = '/etc/passwd'",
        "a plain path inside its folder",
    ),
    (
        "expect_file = 'starter/out.txt'",
        "Students get starter/out.txt.",
    ),
    ("checker = 'judge.py'", "There is no file checker/judge.py."),
    ("require = ['MPI_Bcats']", "Did you mean MPI_Bcast?"),
    (
        "require = ['MPI_Comm_rank']",
        "Skep does not record MPI_Comm_rank",
    ),
    (
        "forbid = ['MPI_Type_free']",
        "Skep does not record MPI_Type_free",
    ),
    (
        "forbid = 'Send'\nrequire = 'Send'",
        "MPI_Send is both required and forbidden.",
    ),
    ("pattern = 'ring'\nranks = 129", "at most 128 ranks"),
    ("speed = [{ at_least = 70, points = 1 }]", "such as 0.7"),
    ("speed = [{ at_least = 0.7 }]", "a list of bands"),
    (
        "speed = [{ at_least = 1, points = 1 }, { at_least = 0, points = 2 }]",
        "fewer points",
    ),
    (
        "points = 5\nspeed = [{ at_least = 0.7, points = 4 }]",
        "must be 4, as in the best band",
    ),
];

#[test]
fn a_wrong_check_is_refused_with_its_line_and_cause() {
    for (keys, cause) in WRONG_CHECKS {
        let definition = format!("title = 'T'\n[[check]]\nname = 'first'\n[[check]]\n{keys}\n");
        let refusal =
            read(definition, &[("data/in.txt", ""), ("starter/out.txt", "")]).unwrap_err();
        assert!(
            refusal.starts_with("assignment.toml, line 5: "),
            "{keys}: {refusal}"
        );
        assert!(refusal.contains(cause), "{keys}: {refusal}");
    }
}

#[test]
fn a_wrong_assignment_is_refused_with_its_line_and_cause() {
    let refused = [
        ("[[checks]]", "Did you mean `check`?"),
        ("ranks = 4", "Put it below a [[check]] line."),
        ("title = 'Again'", "duplicate key"),
        ("due = 'tomorrow'", "must be a time such as"),
        ("due = 2027-02-30", "This is not valid TOML"),
        ("due = 2027-03-28T02:30:00", "the clocks skip it"),
        (
            "closes = 2027-01-31\ndue = 2027-02-01",
            "closes before it is due",
        ),
        (
            "due = 2027-01-31\nopens = 2027-02-01",
            "due before it opens",
        ),
        ("late_penalty = 110", "from 0 to 100"),
        ("attempts = 0", "a whole number from 1"),
        (
            "main = 'mian.c'",
            "There is no file solution/mian.c. Did you mean main.c?",
        ),
    ];
    for (keys, cause) in refused {
        let refusal = read(format!("title = 'T'\n{keys}\n[[check]]\n"), &[]).unwrap_err();
        assert!(
            refusal.starts_with("assignment.toml, line 2: "),
            "{keys}: {refusal}"
        );
        assert!(refusal.contains(cause), "{keys}: {refusal}");
    }
}

#[test]
fn a_missing_part_is_refused_or_noted() {
    let without = |missing: &str| {
        let files = skeleton("A \"first\" \\ sum")
            .into_iter()
            .filter(|(path, _)| !path.as_str().starts_with(missing));
        let folder: Vec<(FilePath, Vec<u8>)> =
            files.map(|(path, text)| (path, text.into())).collect();
        read_folder(&folder, &zone()).map_err(|refusal| refusal.0)
    };
    let whole = without("nothing").unwrap();
    assert_eq!(whole.assignment.title, "A \"first\" \\ sum");
    assert!(whole.notes.is_empty());

    assert!(
        without("assignment")
            .unwrap_err()
            .contains("no assignment.toml")
    );
    assert!(without("solution").unwrap_err().contains("no solution"));
    assert!(without("README").unwrap().notes[0].contains("no task"));
    assert!(without("starter").unwrap().notes[0].contains("empty folder"));
    assert!(read("title = 'T'", &[]).unwrap_err().contains("no check"));
    assert!(read("[[check]]", &[]).unwrap_err().contains("no title"));
    assert_eq!(
        read("[[check]]", &[("readme.md", "# Ring\r\n")])
            .unwrap()
            .assignment
            .title,
        "Ring"
    );
}

#[test]
fn a_large_assignment_is_taken_and_a_huge_one_is_not() {
    let with_checks = |count| {
        read(
            format!(
                "title = 'T'\n{}",
                "[[check]]\nranks = [1, 2, 3, 4, 5]\n".repeat(count)
            ),
            &[],
        )
    };
    assert_eq!(with_checks(200).unwrap().assignment.max_points(), 200.0);
    assert!(
        with_checks(201)
            .unwrap_err()
            .contains("line 402: An assignment may have at most 200")
    );
}

#[test]
fn every_example_in_the_manual_is_valid() {
    let page = include_str!("../../../../docs/reference/assignments.md");
    let files = [
        ("README.md", "# Title"),
        ("data/graph.txt", ""),
        ("checker/colouring.py", ""),
    ];
    let blocks = page.split("```toml\n").skip(1);
    let examples: Vec<&str> = blocks
        .filter_map(|block| block.split("```").next())
        .collect();
    assert!(examples.len() > 4);
    for example in examples {
        assert_eq!(read(example, &files).err(), None, "{example}");
    }
}

#[test]
fn runs_get_their_seed_and_their_size() {
    let runs = check("ranks = [2, 4]\nargs = ['-n{ranks}']\ninput = '{seed} {other}'").runs(77);
    assert_eq!(runs[1].args, ["-n4"]);
    assert_eq!(runs[1].text.as_deref(), Some("77 {other}\n"));
    assert_eq!(runs[1].seed, Some(77));
    assert_eq!(check("seed = true").runs(77)[0].seed, Some(77));
    assert_eq!(check("args = ['{ranks}']").runs(77)[0].seed, None);
}

proptest! {
    #![proptest_config(seeded(500))]

    #[test]
    fn a_damaged_file_is_read_or_refused_with_a_line(
        start in 0..EXAMPLE.len(),
        length in 0..12_usize,
        inserted in "[\\[\\]{}=\"'#,.\n\\\\“é0-9a-z -]{0,3}",
    ) {
        let mut bytes = EXAMPLE.as_bytes().to_vec();
        bytes.splice(start..EXAMPLE.len().min(start + length), inserted.bytes());
        if let Err(refusal) = read(bytes, &[]) {
            prop_assert!(refusal.starts_with("assignment.toml, line "), "{}", refusal);
        }
    }
}

#[test]
fn a_check_asks_for_gpus_by_a_number_or_with_a_model() {
    for (keys, words) in [
        ("gpus = 1", "1 GPU a node"),
        ("gpus = 'A100:2'", "2 a100 GPUs a node"),
    ] {
        assert!(super::check(keys).describe()[0].contains(words), "{keys}");
    }
    assert_eq!(super::check("gpus = 0").gpus, None);
}

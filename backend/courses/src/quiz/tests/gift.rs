//! What GIFT files mean, and how wrong ones are refused.

use super::questions;
use crate::quiz::gift::{decode, read, write};
use crate::quiz::programs::programs_in;
use crate::quiz::{Question, QuestionKind, question_count};

const BASICS: &str = include_str!("../../../introduction/quizzes/basics.gift");

/// This is laid out as Moodle's own export is.
const EXPORT: &str = r#"// question: 0  name: Switch category to $course$/top/Week 1
$CATEGORY: $course$/top/Week 1


// question: 811  name: Buffers
// [id:B1] [tag:c]
::Buffers\: C::[html]<p dir\="ltr">What is <strong>wrong </strong>with <code>a&lt;b</code>?</p>\n<pre>if (a) \{<br>&nbsp; f(&amp;n);\n\}</pre><script>alert(1)</script>{
	=<p>It lacks &lt;mpi.h&gt;</p>#<p>Yes&hellip;</p>
	~%50%[plain]2*3*4
	~[moodle]<b>Nothing</b>#[markdown]*Look* again
	####<ul><li>One</li><li><a href\="https\://example.org/">Two</a></li></ul>
}


// question: 812  name: Pi
::Pi::What is pi?{#
	=%100%3.14:0.01#
	=%50%3..4#Roughly.
	~#No.
}


::Blank::Ranks begin at {=%100%zero# =0} in C.


::Order::Messages overtake.{FALSE#They do not.#Right.}
"#;

fn key(question: &Question) -> Vec<(&str, f64, &str)> {
    question
        .answers
        .iter()
        .map(|answer| {
            (
                answer.text.as_str(),
                answer.percent,
                answer.feedback.as_str(),
            )
        })
        .collect()
}

#[test]
fn an_export_of_moodle_becomes_markdown() {
    let [buffers, pi, blank, order] = &questions(EXPORT)[..] else {
        panic!("there are four questions");
    };

    assert_eq!(buffers.title, "Buffers: C");
    assert_eq!(
        buffers.text,
        "What is **wrong** with `a<b`?\n\n```\nif (a) {\n  f(&n);\n}\n```"
    );
    assert_eq!(
        key(buffers),
        [
            (r"It lacks \<mpi.h>", 100.0, "Yes&hellip;"),
            (r"2\*3\*4", 50.0, ""),
            ("**Nothing**", 0.0, "*Look* again")
        ]
    );
    assert_eq!(
        buffers.explanation,
        "- One\n- [Two](<https://example.org/>)"
    );
    assert_eq!(
        key(pi),
        [
            ("3.14:0.01", 100.0, ""),
            ("3..4", 50.0, "Roughly."),
            ("*", 0.0, "No.")
        ]
    );
    assert_eq!(blank.text, "Ranks begin at _____ in C.");
    assert_eq!(blank.kind, QuestionKind::ShortAnswer);
    assert_eq!(
        key(order),
        [("True", 0.0, "They do not."), ("False", 100.0, "Right.")]
    );
}

#[test]
fn code_reads_the_same_with_and_without_moodles_escapes() {
    let as_it_stands =
        "Is `x = {1}` C?\n```c\n#define A\n\nif (a) {\n  puts(\"\\n\");\n}\n```\n{T}";
    let escaped = "Is `x \\= \\{1\\}` C?\n```c\n\\#define A\\n\nif (a) \\{\n  puts(\"\\\\n\");\n\\}\n```\n{T}";

    assert_eq!(
        questions(as_it_stands)[0].text,
        as_it_stands.trim_end_matches("\n{T}")
    );
    assert_eq!(questions(escaped), questions(as_it_stands));
}

#[test]
fn a_file_reads_the_same_however_it_was_saved() {
    let windows = format!("\u{feff}{}", BASICS.replace('\n', " \r\n"));
    let saved = [
        windows.clone().into_bytes(),
        windows.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        windows.encode_utf16().flat_map(u16::to_be_bytes).collect(),
        BASICS.replace('\n', "\r").into_bytes(),
    ];
    for bytes in saved {
        assert_eq!(questions(&decode(&bytes).unwrap()), questions(BASICS));
    }
    assert!(
        decode(b"A {T}\r\n\r\nGr\xf6\xdfe {T}")
            .unwrap_err()
            .0
            .starts_with("Line 3: This is not text in UTF-8")
    );
}

#[test]
fn a_fault_is_refused_with_its_line_and_cause() {
    for (text, line, cause) in [
        ("Discuss. {}", 3, "an essay question"),
        ("Match.\n{=a -> 1 =b -> 2}", 4, "a matching question"),
        ("Fill {1:SHORTANSWER:=in}", 3, "(Cloze)"),
        ("Q {\n=a\n\n~b\n}", 3, "no closing \"}\""),
        ("Q {T}\nR {F}", 4, "a second \"{\""),
        ("Q }", 3, "closes nothing"),
        ("::Title Q {T}", 3, "no closing \"::\""),
        ("{T}", 3, "has no text"),
        ("Q {~a ~b}", 3, "No answer is right"),
        ("Q {~%50%a ~%30%b ~c}", 3, "add up to 80%"),
        ("Q {\n=a\n~%150%b}", 5, "The weight 150%"),
        ("Q {\n=a\n~x = 5\n}", 5, "write \\="),
        ("Q {\n=a\n~a\n}", 5, "twice"),
        ("Q {=a ~}", 3, "is empty"),
        ("Q {#\n=ten}", 4, "\"ten\" is not a number"),
        ("Q {#5..1}", 3, "No number is within"),
        ("Q {#1,024}", 3, "Write 1024 or 1.024"),
        ("Q\n```c\nint a;\n{T}", 4, "no closing ```"),
        (
            "Q\n```c run ranks=0\n```\n{T}",
            3,
            "\"ranks=0\" is not understood",
        ),
    ] {
        let refusal = read(&format!("Good. {{T}}\n\n{text}")).unwrap_err().0;
        assert!(
            refusal.starts_with(&format!("Line {line}: ")) && refusal.contains(cause),
            "{text}: {refusal}"
        );
    }
    assert!(
        read("// Nothing\n\nOnly text.")
            .unwrap_err()
            .0
            .starts_with("There is no question")
    );
}

#[test]
fn what_may_be_a_slip_gets_a_note() {
    let notes = read("Text.\n\nQ {~%50%a ~%50%b ~c}\n\n[html]<img src\\=\"a.png\">{T}")
        .unwrap()
        .notes;

    let starts: Vec<&str> = notes.iter().map(|note| &note[..16]).collect();
    assert_eq!(
        starts,
        ["Line 1: This has", "Line 3: Ticking ", "Line 5: An image"]
    );
}

#[test]
fn the_shipped_quiz_is_explained_and_survives_an_export() {
    let basics = read(BASICS).unwrap();
    let programs = basics
        .questions
        .iter()
        .flat_map(|question| programs_in(&question.text).unwrap());

    assert_eq!(basics.notes, [""; 0]);
    assert_eq!(question_count(&basics.questions), 22);
    assert!(
        basics
            .questions
            .iter()
            .all(|question| !question.explanation.is_empty())
    );
    assert_eq!(
        programs.map(|program| program.ranks).collect::<Vec<_>>(),
        [4, 2]
    );
    assert_eq!(questions(&write(&basics.questions)), basics.questions);
}

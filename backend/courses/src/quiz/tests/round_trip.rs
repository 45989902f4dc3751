//! Whatever is imported comes back the same from its export.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;

use crate::quiz::gift::{read, write};
use crate::quiz::{Answer, Question, QuestionKind};

/// Everything that means something to GIFT, to Markdown or to HTML.
const PIECES: &[&str] = &[
    "{",
    "}",
    "=",
    "~",
    "#",
    "####",
    ":",
    "::",
    "\\",
    "\\n",
    "n",
    "\n",
    "\n\n",
    "`",
    "```",
    "//",
    "%",
    "%50%",
    "->",
    "*",
    "_",
    " ",
    "T",
    "1",
    "..",
    "é",
    "word",
    "[html]",
    "[markdown]",
    "$CATEGORY:",
    "<p>",
    "</p>",
    "<b>",
    "</b>",
    "<pre>",
    "</pre>",
    "<",
    "&",
    "&lt;",
];

fn noise() -> impl Strategy<Value = String> {
    vec(select(PIECES), 0..6).prop_map(|pieces| pieces.concat().trim().to_owned())
}

fn question() -> impl Strategy<Value = Question> {
    let keys = vec![
        (QuestionKind::SingleChoice, [0.0, 100.0, 50.0]),
        (QuestionKind::MultipleChoice, [66.66667, -50.0, 33.33333]),
        (QuestionKind::ShortAnswer, [100.0, 100.0, 0.0]),
    ];
    (select(keys), vec(noise(), 9)).prop_map(|((kind, percents), texts)| Question {
        title: Vec::from_iter(texts[0].split_whitespace()).join(" "),
        text: format!("{}?", texts[1]),
        kind,
        answers: (0..3)
            .map(|index| Answer {
                text: format!("{}({index})", texts[2 + index]),
                percent: percents[index],
                feedback: texts[5 + index].clone(),
            })
            .collect(),
        explanation: texts[8].clone(),
    })
}

fn file() -> impl Strategy<Value = String> {
    let forms = vec![
        "@{=a@ ~b@}@",
        "@{T#@#@####@}",
        "::@::@{#1:2#@ ~#@}",
        "[html]@@@{=@}",
        "@\n\n@{F}@@",
    ];
    (select(forms), vec(noise(), 4)).prop_map(|(form, fillings)| {
        fillings.iter().fold(form.to_owned(), |file, filling| {
            file.replacen('@', filling, 1)
        })
    })
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 1000,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn any_text_survives_an_export(questions in vec(question(), 1..3)) {
        prop_assert_eq!(read(&write(&questions))?.questions, questions);
    }

    #[test]
    fn a_file_is_refused_with_a_line_or_survives_an_export(file in file()) {
        match read(&file) {
            Ok(first) => prop_assert_eq!(read(&write(&first.questions))?.questions, first.questions),
            Err(refusal) => {
                let is_empty = refusal.0.starts_with("There is no question");
                prop_assert!(refusal.0.starts_with("Line ") || is_empty, "{}", refusal);
            }
        }
    }
}

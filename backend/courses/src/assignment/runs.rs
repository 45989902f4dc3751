//! Makes the runs of a check.

use super::{Check, StandardInput};
use crate::judging::RunInput;

pub(super) const SEED_PLACEHOLDER: &str = "{seed}";
const RANKS_PLACEHOLDER: &str = "{ranks}";

impl Check {
    /// Returns one run for each number of ranks. Only a seeded check uses the student's `seed`.
    pub fn runs(&self, seed: u32) -> Vec<RunInput> {
        let run = |&ranks: &u32| {
            let fill = |text: &String| {
                text.replace(SEED_PLACEHOLDER, &seed.to_string())
                    .replace(RANKS_PLACEHOLDER, &ranks.to_string())
            };
            RunInput {
                ranks,
                args: self.args.iter().map(fill).collect(),
                text: match &self.input {
                    Some(StandardInput::Text(text)) => Some(fill(text)),
                    Some(StandardInput::File(_)) | None => None,
                },
                seed: self.seeded.then_some(seed),
            }
        };
        self.ranks.iter().map(run).collect()
    }

    /// Whether the solution's output is the expected output. A checker is given that too.
    pub fn needs_solution_output(&self) -> bool {
        self.expect.is_none()
    }
}

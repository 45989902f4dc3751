//! Says in sentences what a check runs and what it demands.

use skep_model::words::{bytes, count, join, seconds};

use super::data::list_files;
use super::{Check, Order, Pattern, Rules, StandardInput};
use crate::calls;
use crate::judging::start_of;

/// A description quotes at most this much of the arguments or of the input.
const MAX_QUOTED_BYTES: usize = 200;

impl Check {
    /// The sentences give away the check's input, but never its expected output.
    pub fn describe(&self) -> Vec<String> {
        let mut sentences = vec![self.describe_runs()];
        sentences.extend(self.describe_input());
        sentences.extend(self.describe_output());
        sentences.extend(self.rules.describe());
        sentences.extend(self.speed.iter().map(|band| {
            let noun = if band.points == 1.0 {
                "point"
            } else {
                "points"
            };
            format!(
                "At least {:.0}% of the solution's speed earns {} {noun}.",
                band.at_least * 100.0,
                band.points
            )
        }));
        sentences
    }

    fn describe_runs(&self) -> String {
        let sizes = match self.ranks.split_last() {
            Some((most, [])) => count(*most, "rank"),
            Some((most, fewer)) => format!("{} and {most} ranks", join(fewer)),
            None => "no ranks".into(),
        };
        let mut sentence = format!("It runs with {sizes}");
        if self.threads > 1 {
            sentence += &format!(" of {} threads", self.threads);
        }
        if let Some(nodes) = self.nodes {
            sentence += &format!(" on {}", count(nodes, "node"));
        }
        if let Some(gpus) = &self.gpus {
            sentence += &format!(" and {} a node", gpus.describe());
        }
        if self.strict {
            sentence += " in strict mode";
        }
        format!("{sentence}, for at most {}.", seconds(self.time_limit_s))
    }

    fn describe_input(&self) -> Vec<String> {
        let mut sentences = Vec::new();
        if !self.args.is_empty() {
            let quoted = |arg: &String| {
                if arg.is_empty() || arg.contains(char::is_whitespace) {
                    format!("{arg:?}")
                } else {
                    arg.clone()
                }
            };
            let args: Vec<String> = self.args.iter().map(quoted).collect();
            sentences.push(format!(
                "Its arguments are: {}",
                start_of(&args.join(" "), MAX_QUOTED_BYTES)
            ));
        }
        sentences.extend(self.input.as_ref().map(|input| match input {
            StandardInput::Text(text) => format!(
                "Its standard input is {:?}.",
                start_of(text.trim_end(), MAX_QUOTED_BYTES)
            ),
            StandardInput::File(path) => format!("Its standard input is the file {path}."),
        }));
        if !self.files.is_empty() {
            sentences.push(format!("It can read {}.", list_files(self.files.iter())));
        }
        if self.seeded {
            sentences
                .push("Each student has a seed of their own, which is also in SKEP_SEED.".into());
        }
        sentences
    }

    fn describe_output(&self) -> Vec<String> {
        let subject = match &self.output_file {
            Some(path) => format!("The file {path}"),
            None => "The output".into(),
        };
        let demand = match self.order {
            _ if self.checker.is_some() => "is judged by the teacher's own program",
            Order::Exact => "must have the expected lines, in order",
            Order::Any => "must have the expected lines, in any order",
            Order::ByRank => "of each rank must have that rank's expected lines, in order",
        };
        let mut sentences = vec![format!("{subject} {demand}.")];
        sentences.extend(self.tolerance.map(|tolerance| {
            format!("Numbers may be off by {tolerance:?}, absolute or relative.")
        }));
        sentences
    }
}

impl Rules {
    fn describe(&self) -> Vec<String> {
        let mut sentences: Vec<String> = self
            .require
            .iter()
            .map(|entry| format!("It must call {}.", calls::any_of(entry)))
            .collect();
        if !self.forbid.is_empty() {
            sentences.push(format!("It must not call {}.", calls::any_of(&self.forbid)));
        }
        sentences.extend(self.max_messages.map(|most| {
            format!(
                "Its ranks may send at most {} in all.",
                count(most, "point-to-point message")
            )
        }));
        sentences.extend(
            self.max_bytes
                .map(|most| format!("Its ranks may send at most {} in all.", bytes(most))),
        );
        sentences.extend(self.pattern.map(|pattern| pattern.demand().to_owned()));
        if self.all_ranks {
            sentences.push("Every rank must send or receive data.".into());
        }
        if self.no_findings {
            sentences.push("Skep must find no mistake in its use of MPI.".into());
        }
        sentences
    }
}

impl Pattern {
    /// Returns a sentence on what the pattern asks of a program's point-to-point messages.
    pub(crate) fn demand(self) -> &'static str {
        match self {
            Self::Ring => {
                "Its messages must go all the way round a ring of the ranks, and only between \
                 neighbours."
            }
            Self::Chain => {
                "Its messages must link the ranks in a chain from the first to the last, and go \
                 only between neighbours."
            }
            Self::Star => {
                "Its messages must link one rank with each of the others, and no other pair."
            }
            Self::Tree => {
                "Its messages must link all ranks in a tree of few levels, such as a binary or a \
                 binomial tree."
            }
            Self::AllToAll => "Every rank must send a message to every other rank.",
        }
    }
}

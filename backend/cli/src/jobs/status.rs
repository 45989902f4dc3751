//! Tells the user how a job is getting on while they follow it.

use indicatif::ProgressBar;
use skep_model::words::join;
use skep_model::{JobState, Timestamp};
use skep_protocol::rest::Job;
use skep_protocol::transfer::{Direction, Transfer};

use super::listing::with_expected_start;
use crate::output::Clock;
use crate::transfer::progress::progress_bar;

/// An estimate can slip with every pass of the scheduler, as while a node is out of touch. So a
/// start that moves by less than this is not reported.
const MIN_REPORTED_SHIFT_S: u32 = 60;

/// Remembers what has been said about a job, so that each thing is said once.
#[derive(Default)]
pub(super) struct StatusReporter {
    notes_reported: usize,
    status: String,
    expected_start: Option<Timestamp>,
    transfer: Option<TransferBar>,
}

struct TransferBar {
    direction: Direction,
    bar: ProgressBar,
}

impl StatusReporter {
    pub fn update(&mut self, job: &Job) {
        for note in job.notes.iter().skip(self.notes_reported) {
            eprintln!("skep: {note}");
        }
        self.notes_reported = job.notes.len();
        self.show_transfer(job.transfer);

        let status = describe_status(job);
        let start = job
            .waiting
            .as_ref()
            .and_then(|waiting| waiting.estimated_start);
        if self.has_changed(&status, start) {
            eprintln!(
                "skep: {}",
                with_expected_start(&status, start, &Clock::system())
            );
            self.status = status;
            self.expected_start = start;
        }
    }

    fn show_transfer(&mut self, transfer: Option<Transfer>) {
        // Dropping a bar clears it from the terminal.
        let Some(transfer) = transfer else {
            self.transfer = None;
            return;
        };
        self.transfer
            .take_if(|shown| shown.direction != transfer.direction);

        let label = match transfer.direction {
            Direction::Staging => "Staging",
            Direction::Collecting => "Collecting",
        };
        let shown = self.transfer.get_or_insert_with(|| TransferBar {
            direction: transfer.direction,
            bar: progress_bar(label, transfer.total_bytes),
        });
        shown.bar.set_length(transfer.total_bytes);
        shown.bar.set_position(transfer.done_bytes);
    }

    fn has_changed(&self, status: &str, start: Option<Timestamp>) -> bool {
        let has_start_moved = match (self.expected_start, start) {
            (Some(old), Some(new)) => {
                old.max(new) >= old.min(new).plus_seconds(MIN_REPORTED_SHIFT_S)
            }
            (old, new) => old != new,
        };
        has_start_moved || status != self.status
    }
}

fn describe_status(job: &Job) -> String {
    let id = job.id;
    let is_running = job.state == JobState::Running;
    if let Some(outcome) = &job.outcome {
        match job.state {
            JobState::Cancelled => format!("Job {id} has stopped. {}", outcome.message),
            state => format!("Job {id} {state}. {}", outcome.message),
        }
    } else if is_running && let Some(array) = &job.array {
        format!("Job {id} has {array}.")
    } else if let Some(waiting) = &job.waiting {
        format!("Job {id}: {}", waiting.message)
    } else if is_running {
        format!("Job {id} is running on {}.", join(&job.nodes))
    } else {
        format!("Job {id} is {}.", job.state)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(seconds: i64) -> Option<Timestamp> {
        Some(Timestamp::from_millis(seconds * 1000))
    }

    fn waiting_until_100() -> StatusReporter {
        StatusReporter {
            status: "Waiting".into(),
            expected_start: at(100),
            ..StatusReporter::default()
        }
    }

    #[test]
    fn a_start_is_reported_again_once_it_has_moved_by_a_minute() {
        let reporter = waiting_until_100();
        assert!(!reporter.has_changed("Waiting", at(100)));
        assert!(!reporter.has_changed("Waiting", at(159)));
        assert!(reporter.has_changed("Waiting", at(160)));
        assert!(reporter.has_changed("Waiting", at(40)));
        assert!(reporter.has_changed("Waiting", None));
    }

    #[test]
    fn another_reason_for_waiting_is_reported() {
        assert!(waiting_until_100().has_changed("Held", at(100)));
    }
}

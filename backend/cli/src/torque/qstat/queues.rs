//! Writes the table of `qstat -Q`.

use std::io::{self, Write};

use skep_model::Queue;
use skep_protocol::rest::JobSummary;

use super::columns::{Column, left, right, row, write_heading};
use super::state::TorqueState;

const COLUMNS: [Column; 13] = [
    left("Queue", 16),
    right("Max", 5),
    right("Tot", 5),
    right("Ena", 5),
    right("Str", 5),
    right("Que", 5),
    right("Run", 5),
    right("Hld", 5),
    right("Wat", 5),
    right("Trn", 5),
    right("Ext", 5),
    left("T", 1),
    right("Cpt", 5),
];

/// The numbers of everybody's jobs in one queue. Each member of an array counts.
#[derive(Default)]
struct Counts {
    queued: u32,
    running: u32,
    held: u32,
    waiting: u32,
}

impl Counts {
    fn add(&mut self, job: &JobSummary) {
        let idle = match &job.array {
            Some(array) => {
                self.running += array.running;
                array.waiting
            }
            None if job.started_at.is_some() => {
                self.running += 1;
                0
            }
            None => 1,
        };
        match TorqueState::of_wait(job.waiting.as_ref()) {
            TorqueState::Held => self.held += idle,
            TorqueState::Waiting => self.waiting += idle,
            _ => self.queued += idle,
        }
    }

    fn total(&self) -> u32 {
        self.queued + self.running + self.held + self.waiting
    }
}

pub(super) fn write_table(
    out: &mut impl Write,
    queues: &[Queue],
    jobs: &[JobSummary],
) -> io::Result<()> {
    write_heading(out, &COLUMNS)?;
    for queue in queues {
        let mut counts = Counts::default();
        for job in jobs.iter().filter(|job| job.queue == queue.name) {
            counts.add(job);
        }

        // In Torque's terms, every queue is an enabled and started execution queue.
        let cells = [
            queue.name.as_str(),
            "0",
            &counts.total().to_string(),
            "yes",
            "yes",
            &counts.queued.to_string(),
            &counts.running.to_string(),
            &counts.held.to_string(),
            &counts.waiting.to_string(),
            "0",
            "0",
            "E",
            "0",
        ];
        writeln!(out, "{}", row(&COLUMNS, cells))?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixtures::{schedule, written};

    #[test]
    fn the_table_of_queues() {
        let queues = [Queue::open("batch".parse().unwrap())];
        insta::assert_snapshot!(written(|out| write_table(out, &queues, &schedule())));
    }
}

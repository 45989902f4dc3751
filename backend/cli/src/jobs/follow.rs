//! Prints a job's output as it comes, across restarts of the server.

use std::io::{self, Write};
use std::process::ExitCode;
use std::time::Duration;

use indicatif::ProgressBar;
use skep_client::Client;
use skep_model::{JobId, JobState, Phase, Stream, Timestamp};
use skep_protocol::rest::{Job, LiveFrame, Output};
use skep_protocol::transfer::{Direction, Transfer};
use tokio::signal::unix::{SignalKind, signal};

use crate::findings;

/// As a shell reports an interrupt.
const INTERRUPTED: u8 = 130;

/// Returns the job as it ended.
async fn follow(
    client: &Client,
    id: JobId,
    mut on_job: impl FnMut(&Job),
    mut on_output: impl FnMut(&Output) -> io::Result<()>,
) -> anyhow::Result<Job> {
    let mut offset = 0;
    let mut was_connected = false;
    let mut is_connected = false;
    loop {
        let session = async {
            let mut frames = client.live(id, offset).await?;
            was_connected = true;
            is_connected = true;
            loop {
                match frames.receive().await? {
                    LiveFrame::Job { job } if job.state.is_final() => {
                        return Ok::<_, skep_client::Error>(*job);
                    }
                    LiveFrame::Job { job } => on_job(&job),
                    LiveFrame::Output(output) => {
                        on_output(&output)?;
                        offset = output.offset;
                    }
                    LiveFrame::Other => {}
                }
            }
        };
        match session.await {
            Err(error) if error.is_transient() && was_connected => {
                if std::mem::take(&mut is_connected) {
                    eprintln!("skep: {error} Job {id} carries on; trying again.");
                }
                tokio::time::sleep(Duration::from_secs(1)).await;
            }
            result => return Ok(result?),
        }
    }
}

fn write_now(mut to: impl Write, text: &str) -> io::Result<()> {
    to.write_all(text.as_bytes())?;
    to.flush()
}

pub(crate) async fn logs(client: &Client, id: JobId, rank: Option<u32>) -> anyhow::Result<()> {
    let print = |output: &Output| {
        if rank.is_none() || rank == output.rank {
            write_now(io::stdout(), &output.text)
        } else {
            Ok(())
        }
    };
    print_members(client, &follow(client, id, |_| (), print).await?, rank).await
}

/// An array's members print all at once, so their output comes when they have ended, each one's together.
async fn print_members(client: &Client, job: &Job, rank: Option<u32>) -> anyhow::Result<()> {
    if job.array.is_some() {
        client
            .log(job.id, rank, Some(Phase::Run), &mut tokio::io::stdout())
            .await?;
    }
    Ok(())
}

/// Says each thing about a job once.
#[derive(Default)]
struct Remarks {
    notes_said: usize,
    status: String,
    start: Option<Timestamp>,
    transfer: Option<(Direction, ProgressBar)>,
}

impl Remarks {
    fn on_job(&mut self, job: &Job) {
        job.notes
            .iter()
            .skip(self.notes_said)
            .for_each(|note| eprintln!("skep: {note}"));
        self.notes_said = job.notes.len();
        self.show_transfer(job.transfer);
        let nodes = job
            .nodes
            .iter()
            .map(|node| node.as_str())
            .collect::<Vec<_>>()
            .join(", ");
        let status = match (&job.outcome, &job.waiting) {
            (Some(outcome), _) => format!(
                "Job {} {}. {}",
                job.id,
                ended_as(job.state),
                outcome.message
            ),
            _ if let Some(array) = job
                .array
                .as_ref()
                .filter(|_| job.state == JobState::Running) =>
            {
                format!("Job {} has {array}.", job.id)
            }
            (_, Some(waiting)) => format!("Job {}: {}", job.id, waiting.message),
            _ if job.state == JobState::Running => format!("Job {} is running on {nodes}.", job.id),
            _ => format!("Job {} is {}.", job.id, job.state),
        };
        let start = job
            .waiting
            .as_ref()
            .and_then(|waiting| waiting.estimated_start);
        if self.is_news(&status, start) {
            eprintln!("skep: {status}{}", crate::listing::expected(start));
            self.status = status;
            self.start = start;
        }
    }

    fn show_transfer(&mut self, transfer: Option<Transfer>) {
        self.transfer
            .take_if(|(shown, _)| transfer.is_none_or(|new| new.direction != *shown));
        let Some(transfer) = transfer else { return };
        let (_, bar) = self.transfer.get_or_insert_with(|| {
            let label = match transfer.direction {
                Direction::Staging => "Staging",
                Direction::Collecting => "Collecting",
            };
            (
                transfer.direction,
                crate::progress::bar(label, transfer.total_bytes),
            )
        });
        bar.set_length(transfer.total_bytes);
        bar.set_position(transfer.done_bytes);
    }

    /// An estimate can slip with every pass, as while a node is out of touch.
    fn is_news(&self, status: &str, start: Option<Timestamp>) -> bool {
        let has_moved = match (self.start, start) {
            (Some(said), Some(start)) => {
                start >= said.plus_seconds(60) || said >= start.plus_seconds(60)
            }
            (said, start) => said != start,
        };
        has_moved || status != self.status
    }
}

fn ended_as(state: JobState) -> String {
    if state == JobState::Cancelled {
        "has stopped".to_owned()
    } else {
        state.to_string()
    }
}

/// The program's stdout goes to ours, and everything else to stderr. Ctrl+C cancels the job, as it
/// would under `mpirun`; a second one stops waiting for that.
pub(crate) async fn run(client: &Client, job: Job, tag: bool) -> anyhow::Result<ExitCode> {
    let mut interrupts = signal(SignalKind::interrupt())?;
    let cancel = async {
        interrupts.recv().await;
        eprintln!("skep: Cancelling job {}.", job.id);
        tokio::select! {
            Err(error) = client.cancel(job.id) => eprintln!("skep: {error}"),
            _ = interrupts.recv() => {}
        }
    };
    let mut unfinished_line_of = None;
    let print = |output: &Output| {
        let mut text = String::new();
        for line in output.text.split_inclusive('\n') {
            let source = (output.rank, output.stream);
            if let Some(rank) = output
                .rank
                .filter(|_| tag && unfinished_line_of != Some(source))
            {
                text += &format!("[{rank}] ");
            }
            unfinished_line_of = (!line.ends_with('\n')).then_some(source);
            text += line;
        }
        if (output.phase, output.stream) == (Phase::Run, Stream::Stdout) {
            write_now(io::stdout(), &text)
        } else {
            write_now(io::stderr(), &text)
        }
    };
    let mut remarks = Remarks::default();
    remarks.on_job(&job);
    let ended = tokio::select! {
        ended = follow(client, job.id, |job| remarks.on_job(job), print) => ended?,
        () = cancel => return Ok(INTERRUPTED.into()),
        _ = findings::tell_of_stalls(client, &job) => unreachable!(),
    };
    if ended.spec.scaling.is_none() {
        print_members(client, &ended, None).await?;
    }
    remarks.on_job(&ended);
    findings::say(&ended, &findings::of(client, &ended).await);
    if let Some(choices) = ended
        .outcome
        .as_ref()
        .and_then(|outcome| outcome.choices.as_ref())
    {
        eprintln!("{}", crate::submit::flags_for(choices));
    }
    let code = ended
        .outcome
        .and_then(|outcome| u8::try_from(outcome.exit_code?).ok());
    Ok(if ended.state == JobState::Succeeded {
        0
    } else {
        code.unwrap_or(1).max(1)
    }
    .into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_wait_is_told_again_for_another_reason_or_a_start_that_has_moved_by_a_minute() {
        let at = |seconds: i64| Some(Timestamp::from_millis(seconds * 1000));
        let said = Remarks {
            status: "Waiting".into(),
            start: at(100),
            ..Remarks::default()
        };
        let starts = [at(100), at(159), at(160), at(40), None];
        assert_eq!(
            starts.map(|start| said.is_news("Waiting", start)),
            [false, false, true, true, true]
        );
        assert!(said.is_news("Held", at(100)));
    }
}

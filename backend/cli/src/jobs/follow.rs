//! Prints a job's output as it comes, across restarts of the server.

use std::cell::RefCell;
use std::io::{self, Write};
use std::process::ExitCode;
use std::time::Duration;

use skep_client::{Client, Error};
use skep_model::{Interaction, JobId, JobState, Phase, Stream};
use skep_protocol::rest::{Job, LiveFrame, Output};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::watch;

use super::status::StatusReporter;
use super::{findings, speed};
use crate::advice::choices_as_flags;
use crate::terminal::{attach_to_job, local, typed_input};

/// The exit code with which a shell reports an interrupt.
const INTERRUPTED: u8 = 130;
const RECONNECT_INTERVAL: Duration = Duration::from_secs(1);

/// Prints a job's output, or one rank's, until the job ends.
pub(super) async fn print_log(client: &Client, id: JobId, rank: Option<u32>) -> anyhow::Result<()> {
    let print = |output: &Output| {
        if rank.is_none() || rank == output.rank {
            write_and_flush(io::stdout(), &output.text)?;
        }
        Ok(())
    };
    echo_environment_log(client, &client.job(id, 0).await?).await;
    let ended = follow(client, id, |_| (), print).await?;
    print_members_output(client, &ended, rank).await
}

/// Prints a job's output to standard error, and returns the job as it ended.
pub(crate) async fn echo_log(client: &Client, id: JobId) -> anyhow::Result<Job> {
    follow(
        client,
        id,
        |_| (),
        |output| write_and_flush(io::stderr(), &output.text),
    )
    .await
}

/// Shows the build of the job's environment, for as long as the job waits for that.
async fn echo_environment_log(client: &Client, job: &Job) {
    let Some(builder) = job.awaited_environment() else {
        return;
    };
    // The build may be one that this user cannot see, which is no reason to stop following the job.
    tokio::select! {
        biased;
        _ = echo_log(client, builder) => {}
        _ = follow(client, job.id, |_| (), |_| Ok(())) => {}
    }
}

/// Stays with a job until it ends, as `mpirun` would, and returns the code to exit with.
///
/// The program's standard output goes to ours, and everything else to standard error. Ctrl+C
/// cancels the job, and a second Ctrl+C stops waiting for that. A job that takes typed input gets
/// our standard input.
pub(crate) async fn attend(client: &Client, job: Job, tag_ranks: bool) -> anyhow::Result<ExitCode> {
    if job.interaction == Interaction::Terminal {
        return Ok(attach_to_job(client, job.id).await?.into());
    }
    let mut interrupts = signal(SignalKind::interrupt())?;
    let cancel_on_interrupt = async {
        interrupts.recv().await;
        eprintln!("skep: Cancelling job {}.", job.id);
        tokio::select! {
            Err(error) = client.cancel(job.id) => eprintln!("skep: {error}"),
            _ = interrupts.recv() => {}
        }
    };

    let printer = RefCell::new(OutputPrinter {
        tag_ranks,
        unfinished_line: None,
        boilerplate: String::new(),
    });
    let mut status = StatusReporter::default();
    status.update(&job);
    let (latest_job, job_changes) = watch::channel(job.clone());
    let on_job = |job: &Job| {
        status.update(job);
        let before = latest_job.send_replace(job.clone());
        let shows_prompt = printer.borrow().unfinished_line.is_some();
        if job.awaits_input && !before.awaits_input && !shows_prompt && local::has_keyboard() {
            eprintln!(
                "skep: Job {} is waiting for your input. Ctrl+D ends it.",
                job.id
            );
        }
    };
    let following = async {
        echo_environment_log(client, &job).await;
        follow(client, job.id, on_job, |output| {
            printer.borrow_mut().print(output)
        })
        .await
    };
    let takes_input = job.interaction == Interaction::TypedInput;
    let ended = tokio::select! {
        never = typed_input::forward(client, job_changes), if takes_input => never,
        ended = following => ended?,
        () = cancel_on_interrupt => return Ok(INTERRUPTED.into()),
        never = findings::report_stalls(client, &job) => never,
    };

    if ended.spec.scaling.is_none() {
        print_members_output(client, &ended, None).await?;
    }
    let (findings, advice) = tokio::join!(
        findings::fetch(client, &ended),
        speed::fetch(client, &ended)
    );
    if !findings.iter().any(|finding| finding.kind.ends_the_run()) {
        write_and_flush(io::stderr(), &printer.borrow().boilerplate)?;
    }
    status.update(&ended);
    findings::report(client, &ended, &findings);
    speed::report(&advice);
    if let Some(outcome) = &ended.outcome
        && let Some(choices) = &outcome.choices
    {
        eprintln!("{}", choices_as_flags(choices));
    }
    Ok(exit_code(&ended).into())
}

/// Returns the job's own exit code where possible, but never 0 for a job that did not succeed.
pub(crate) fn exit_code(job: &Job) -> u8 {
    if job.state == JobState::Succeeded {
        return 0;
    }
    let code = job.outcome.as_ref().and_then(|outcome| outcome.exit_code);
    code.and_then(|code| u8::try_from(code).ok())
        .unwrap_or(1)
        .max(1)
}

/// Passes on the job's changes and its output, and returns the job as it ended.
pub(crate) async fn follow(
    client: &Client,
    id: JobId,
    mut on_job: impl FnMut(&Job),
    mut on_output: impl FnMut(&Output) -> io::Result<()>,
) -> anyhow::Result<Job> {
    let mut offset = 0;
    let mut has_ever_connected = false;
    loop {
        let mut has_connected = false;
        let connection = async {
            let mut frames = client.live(id, offset).await?;
            has_connected = true;
            loop {
                match frames.receive().await? {
                    LiveFrame::Job { job } if job.state.is_final() => return Ok::<_, Error>(*job),
                    LiveFrame::Job { job } => on_job(&job),
                    LiveFrame::Output(output) => {
                        on_output(&output)?;
                        offset = output.offset;
                    }
                    LiveFrame::Other => {}
                }
            }
        };
        let result = connection.await;

        has_ever_connected |= has_connected;
        match result {
            Err(error) if error.is_transient() && has_ever_connected => {
                // The user hears of a lost connection once, and not of every try to restore it.
                if has_connected {
                    eprintln!("skep: {error} Job {id} carries on; trying again.");
                }
                tokio::time::sleep(RECONNECT_INTERVAL).await;
            }
            result => return Ok(result?),
        }
    }
}

/// An array's members all print at once. So their output is shown only when they have ended, one
/// member after the other.
async fn print_members_output(client: &Client, job: &Job, rank: Option<u32>) -> anyhow::Result<()> {
    if job.array.is_some() {
        client
            .log(job.id, rank, Some(Phase::Run), &mut tokio::io::stdout())
            .await?;
    }
    Ok(())
}

/// Writes a job's output to this process's own streams.
struct OutputPrinter {
    /// Whether each line starts with its rank.
    tag_ranks: bool,
    /// The source of the last line, if that line has not ended yet.
    unfinished_line: Option<Source>,
    /// What `mpirun` has said about failed ranks. It is printed at the end, unless a finding says it
    /// better.
    boilerplate: String,
}

#[derive(Clone, Copy, PartialEq)]
struct Source {
    rank: Option<u32>,
    stream: Stream,
}

impl OutputPrinter {
    fn print(&mut self, output: &Output) -> io::Result<()> {
        // The user's own terminal has shown the input already, and has ended the prompt's line.
        if output.stream == Stream::Stdin {
            if local::has_keyboard() {
                self.unfinished_line = None;
            }
            return Ok(());
        }
        if output.is_boilerplate {
            self.boilerplate += &output.text;
            return Ok(());
        }

        let source = Source {
            rank: output.rank,
            stream: output.stream,
        };
        let mut text = String::new();
        for line in output.text.split_inclusive('\n') {
            let continues_line = self.unfinished_line == Some(source);
            if self.tag_ranks
                && !continues_line
                && let Some(rank) = output.rank
            {
                text += &format!("[{rank}] ");
            }
            text += line;
            self.unfinished_line = if line.ends_with('\n') {
                None
            } else {
                Some(source)
            };
        }

        if output.phase == Phase::Run && output.stream == Stream::Stdout {
            write_and_flush(io::stdout(), &text)
        } else {
            write_and_flush(io::stderr(), &text)
        }
    }
}

pub(crate) fn write_and_flush(mut stream: impl Write, text: &str) -> io::Result<()> {
    stream.write_all(text.as_bytes())?;
    stream.flush()
}

//! Waits for a job that somebody is sitting in front of, and gives it up if they leave.

use std::fs::{self, File};
use std::future::pending;
use std::io;
use std::path::Path;
use std::time::Duration;

use skep_client::Client;
use skep_model::Outcome;
use skep_model::terminal::SCRIPT_PIPE_VARIABLE;
use skep_protocol::rest::Job;
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::sync::Notify;
use tokio::time::sleep;

use crate::jobs::follow::follow;

/// A job that starts within this time is not said to have waited.
const PROMPT_START: Duration = Duration::from_millis(700);

/// The signals with which a user, a closed terminal or another program ends a command.
pub(crate) struct Interrupts {
    interrupt: Signal,
    terminate: Signal,
    hang_up: Signal,
}

impl Interrupts {
    pub fn listen() -> io::Result<Self> {
        Ok(Self {
            interrupt: signal(SignalKind::interrupt())?,
            terminate: signal(SignalKind::terminate())?,
            hang_up: signal(SignalKind::hangup())?,
        })
    }

    pub async fn next(&mut self) {
        tokio::select! {
            _ = self.interrupt.recv() => {}
            _ = self.terminate.recv() => {}
            _ = self.hang_up.recv() => {}
        }
    }
}

/// How the wait for a job's start has ended.
pub(crate) enum Start {
    Started {
        has_waited: bool,
    },
    /// The job has ended without starting.
    Ended(Option<Outcome>),
    /// The user has given up, and the job has been cancelled.
    Interrupted,
    /// The job did not start in time, and has been cancelled.
    TooLate,
}

/// Waits until the job starts, but for no longer than `patience`. `announce_wait` is called if the
/// job does not start at once.
pub(crate) async fn wait_for_start(
    client: &Client,
    job: &Job,
    interrupts: &mut Interrupts,
    patience: Option<Duration>,
    announce_wait: impl FnOnce(),
) -> anyhow::Result<Start> {
    let started = Notify::new();
    let on_job = |job: &Job| {
        if job.started_at.is_some() {
            started.notify_one();
        }
    };
    let mut has_waited = false;
    let run_out_of_patience = async {
        sleep(PROMPT_START).await;
        has_waited = true;
        announce_wait();
        match patience {
            Some(patience) => sleep(patience.saturating_sub(PROMPT_START)).await,
            None => pending().await,
        }
    };

    let giving_up = tokio::select! {
        () = started.notified() => None,
        ended = follow(client, job.id, on_job, |_| Ok(())) => {
            let ended = ended?;
            if ended.started_at.is_none() {
                return Ok(Start::Ended(ended.outcome));
            }
            None
        }
        () = interrupts.next() => Some(Start::Interrupted),
        () = run_out_of_patience => Some(Start::TooLate),
    };
    if giving_up.is_some() {
        client.cancel(job.id).await?;
    }
    Ok(giving_up.unwrap_or(Start::Started { has_waited }))
}

/// Returns whether these words start a shell that reads its commands from standard input.
pub(crate) fn is_plain_shell(command: &[String]) -> bool {
    const SHELLS: [&str; 4] = ["bash", "sh", "zsh", "tcsh"];
    let Some((program, args)) = command.split_first() else {
        return true;
    };
    SHELLS
        .iter()
        .any(|shell| Path::new(program).ends_with(shell))
        && args
            .iter()
            .all(|arg| matches!(arg.as_str(), "-i" | "-l" | "--login"))
}

/// In a piped shell, standard input is the rest of that shell's script. A job gets an empty input
/// in its place, unless it runs a shell, for which those lines are then meant.
pub(crate) fn withhold_script_from(command: &[String]) -> io::Result<()> {
    let script = std::env::var_os(SCRIPT_PIPE_VARIABLE);
    let is_script =
        script.is_some_and(|pipe| fs::read_link("/proc/self/fd/0").is_ok_and(|own| own == pipe));
    if is_script && !is_plain_shell(command) {
        rustix::stdio::dup2_stdin(File::open("/dev/null")?)?;
    }
    Ok(())
}

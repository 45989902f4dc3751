//! Runs strict mode's trials, in which wildcard receives take their messages in other orders.
//! [`Trial`] says what those are for.
//!
//! The job's `mpirun` makes the first run as usual, and then starts the launcher again for each
//! trial. It passes the trial's number to the ranks' wrappers as their only argument.

pub(super) mod folder;

use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};

use anyhow::Context;
use rustix::process::{Pid, Signal, kill_process};
use skep_diagnosis::{Trial, TrialOutput, changed_result, is_alike};

use super::calls::{Call, call_init, note};
use super::commands::launcher::exit_code;
use crate::setup::runtime::Runtime;
use folder::Inputs;

/// A longer program is not run again, since its user would wait for too long.
const MAX_FIRST_RUN: Duration = Duration::from_secs(60);
/// A trial may take this much longer than three first runs. The probe waits for messages, and a
/// deadlock takes a while to prove.
const EXTRA_TRIAL_TIME: Duration = Duration::from_secs(20);
/// The trials end this long before the job's time limit, which would otherwise fail a good run.
const TIME_LIMIT_MARGIN: Duration = Duration::from_secs(5);
const POLL_INTERVAL: Duration = Duration::from_millis(10);

/// Why the trials were not made, or were given up.
#[derive(Debug, thiserror::Error)]
enum Obstacle {
    #[error("the program runs for over a minute")]
    LongRun,
    #[error("too little of the job's time limit was left")]
    TimeLimit,
    #[error("a run with another order took much longer than the first, and was given up")]
    SlowTrial,
    #[error("the program writes to a file by its absolute path")]
    AbsolutePath,
    #[error("the program changed one of its input files")]
    ChangedInput,
    #[error("the job has too many files, or too large ones")]
    LargeInputs,
    #[error("the job's files could not be copied: {0}")]
    Io(#[from] std::io::Error),
}

/// Makes the job's run and then any trials. Returns the launcher's last exit code.
pub(super) fn run_with_trials(
    launcher: impl Fn() -> Command,
    time_limit_s: u32,
) -> anyhow::Result<i32> {
    let began = Instant::now();
    let inputs = Inputs::list();
    let status = launcher().status().context("starting MPI's launcher")?;
    if !status.success() || !folder::are_trials_wanted() {
        return Ok(exit_code(status));
    }

    let time_limit = Duration::from_secs(time_limit_s.into());
    let trials = Trials {
        launcher: &launcher,
        first_run: began.elapsed(),
        deadline: began + time_limit.saturating_sub(TIME_LIMIT_MARGIN),
    };
    Ok(trials.run(inputs).unwrap_or_else(|obstacle| {
        note(format!(
            "Strict mode did not check other orders of the wildcard receives, because {obstacle}."
        ));
        0
    }))
}

struct Trials<'a> {
    launcher: &'a dyn Fn() -> Command,
    first_run: Duration,
    deadline: Instant,
}

impl Trials<'_> {
    fn run(&self, inputs: Result<Inputs, Obstacle>) -> Result<i32, Obstacle> {
        if self.first_run > MAX_FIRST_RUN {
            return Err(Obstacle::LongRun);
        }
        if folder::has_absolute_writes() {
            return Err(Obstacle::AbsolutePath);
        }
        let inputs = inputs?;
        // A trial writes as much again as the first run did, for which the job's disk may have no room.
        Inputs::list()?;

        let mut outputs: Vec<TrialOutput> = Vec::new();
        for trial in Trial::ALL {
            inputs.copy_for(trial)?;
            let status = self.launch(trial)?;
            if !status.success() {
                return Ok(exit_code(status));
            }

            outputs.push(inputs.output_of(trial));
            if let [lowest, highest] = &outputs[..]
                && is_alike(lowest, highest)
            {
                return Ok(0);
            }
        }

        if let Some(outputs) = outputs.as_array::<4>()
            && let Some(change) = changed_result(&outputs.each_ref())
        {
            call_init(&Call::ChangedResult(change))?;
        }
        Ok(0)
    }

    fn launch(&self, trial: Trial) -> Result<ExitStatus, Obstacle> {
        let now = Instant::now();
        if now + self.first_run > self.deadline {
            return Err(Obstacle::TimeLimit);
        }
        let patience_ends = now + 3 * self.first_run + EXTRA_TRIAL_TIME;

        // Hydra would print that ranks have failed, even if a good job's trial is only given up.
        let mut launcher = (self.launcher)()
            .arg(trial.launch().to_string())
            .stdout(Stdio::null())
            .spawn()?;
        if let Some(status) = wait_until(&mut launcher, patience_ends.min(self.deadline))? {
            return Ok(status);
        }

        // The launcher ends its ranks together with their wrappers, so no failure is reported.
        kill_process(Pid::from_child(&launcher), Signal::TERM).map_err(std::io::Error::from)?;
        wait_until(&mut launcher, Instant::now() + TIME_LIMIT_MARGIN / 2)?;
        Err(if patience_ends < self.deadline {
            Obstacle::SlowTrial
        } else {
            Obstacle::TimeLimit
        })
    }
}

fn wait_until(child: &mut Child, deadline: Instant) -> std::io::Result<Option<ExitStatus>> {
    loop {
        let status = child.try_wait()?;
        if status.is_some() || Instant::now() >= deadline {
            return Ok(status);
        }
        std::thread::sleep(POLL_INTERVAL);
    }
}

/// A rank's wrapper calls this first. If the rank is part of a trial, it moves to the trial's copy of
/// the working folder, and returns the trial.
pub(super) fn enter_if_asked(runtime: &Runtime) -> anyhow::Result<Option<Trial>> {
    if runtime.time_for_trials_s.is_none() {
        return Ok(None);
    }
    let launch = std::env::args().nth(1).and_then(|word| word.parse().ok());
    let trial = launch.and_then(Trial::of_launch);
    if let Some(trial) = trial {
        folder::enter(trial).context("entering the copy of the job's folder")?;
    }
    Ok(trial)
}

//! Times a program against the solution.
//!
//! The two run by turns on the same whole nodes, so that a drift in the nodes' speed affects both
//! alike. The clock is the supervisor's. It covers the whole run, and the program cannot reach it.

use skep_courses::judging::failure;
use skep_courses::{Check, Speed};
use skep_model::words::count;
use skep_model::{Grading, Job, JobState, NodeName, NodeState};
use skep_queue::NodeStatus;

use super::examination::{Examination, Run, Setback, Setbacks};
use super::programs::Program;
use crate::jobs::scaling::is_oversubscribed;
use crate::{Error, Result};

/// The median of this many runs counts, so one that was disturbed does not.
const ROUNDS: usize = 3;

type Timed<T> = std::result::Result<T, Setback>;

/// Whether a worker outside the job may have used the processors of one of the job's nodes.
fn shares_processors(job: &Job, nodes: &[NodeStatus]) -> bool {
    let mut own = Vec::new();
    let mut others = Vec::new();
    for node in nodes.iter().filter(|node| node.state != NodeState::Down) {
        if job
            .placement
            .iter()
            .any(|assignment| assignment.node == node.name)
        {
            own.extend(node.machine.as_deref());
        } else {
            others.extend(node.machine.as_deref());
        }
    }
    own.iter().any(|machine| {
        others
            .iter()
            .any(|other| machine.shares_processors_with(other))
    })
}

/// Returns why this run's time says nothing about its program, if it does not.
fn unfairness(job: &Job, nodes: &[NodeStatus]) -> Option<&'static str> {
    if is_oversubscribed(job, nodes) {
        Some(
            "Its speed cannot be graded on this cluster, whose nodes have too few processors for its ranks.",
        )
    } else if shares_processors(job, nodes) {
        Some(
            "Its speed cannot be graded on this cluster, since two workers share the processors that it ran on.",
        )
    } else {
        None
    }
}

fn seconds_of(job: &Job) -> Result<f64> {
    let measured_ms = job
        .scheduling
        .measured_ms
        .ok_or_else(|| Error::internal(format_args!("Job {} was not timed.", job.id)))?;
    Ok(measured_ms as f64 / 1000.0)
}

fn median(mut times: Vec<f64>) -> f64 {
    times.sort_by(f64::total_cmp);
    times[times.len() / 2]
}

impl<'a> Examination<'a> {
    pub async fn time(&self, program: &Program, check: &'a Check) -> Result<Timed<Vec<Speed>>> {
        let mut speeds = Vec::new();
        for run in self.runs_of(check) {
            match self.time_one_size(program, &run).await? {
                Ok(speed) => speeds.push(speed),
                Err(setback) => return Ok(Err(setback)),
            }
        }
        Ok(Ok(speeds))
    }

    async fn time_one_size(&self, program: &Program, run: &Run<'a>) -> Result<Timed<Speed>> {
        let solution = self.solution();
        let mut hosts = Vec::new();
        let mut solution_times = Vec::new();
        let mut times = Vec::new();
        for _ in 0..ROUNDS {
            let solution_s = match self.time_solution(&solution, run, &mut hosts).await? {
                Ok(seconds) => seconds,
                Err(setback) => return Ok(Err(setback)),
            };
            // One run shows that the cluster can time this check, which is all that a push needs.
            if self.is_of_solution {
                return Ok(Ok(Speed {
                    ranks: run.input.ranks,
                    seconds: solution_s,
                    solution_seconds: solution_s,
                }));
            }
            solution_times.push(solution_s);

            match self.time_program(program, run, &mut hosts).await? {
                Ok(seconds) => times.push(seconds),
                Err(setback) => return Ok(Err(setback)),
            }
        }
        Ok(Ok(Speed {
            ranks: run.input.ranks,
            seconds: median(times),
            solution_seconds: median(solution_times),
        }))
    }

    async fn time_solution(
        &self,
        solution: &Program,
        run: &Run<'a>,
        hosts: &mut Vec<NodeName>,
    ) -> Result<Timed<f64>> {
        let job = match self.run_alone(solution, run, hosts).await? {
            Ok(job) => job,
            Err(Setback::Failed(failure)) => return Ok(Err(Setback::TeachersFault(failure))),
            Err(setback) => return Ok(Err(setback)),
        };
        if job.state != JobState::Succeeded {
            let observed = self
                .services()
                .observe(&self.jobs.owner, &job, None)
                .await?;
            let message = format!(
                "With {}, it failed. {}",
                count(run.input.ranks, "rank"),
                observed.outcome.message
            );
            return Ok(Err(Setback::TeachersFault(
                failure(&run.input, &observed, message).into(),
            )));
        }
        seconds_of(&job).map(Ok)
    }

    /// A run counts only if it passes the whole check, or a program could be fast by being wrong.
    async fn time_program(
        &self,
        program: &Program,
        run: &Run<'a>,
        hosts: &mut Vec<NodeName>,
    ) -> Result<Timed<f64>> {
        let job = match self.run_alone(program, run, hosts).await? {
            Ok(job) => job,
            Err(setback) => return Ok(Err(setback)),
        };
        let mut setbacks = Setbacks::new();
        self.judge_runs(
            std::slice::from_ref(run),
            std::slice::from_ref(&job),
            &mut setbacks,
        )
        .await?;
        match setbacks.into_values().next() {
            Some(setback) => Ok(Err(setback)),
            None => seconds_of(&job).map(Ok),
        }
    }

    /// Runs a program on whole nodes. The first run chooses the `hosts` for those that follow.
    async fn run_alone(
        &self,
        program: &Program,
        run: &Run<'a>,
        hosts: &mut Vec<NodeName>,
    ) -> Result<Timed<Job>> {
        let mut batch = self.batch(program, std::slice::from_ref(run)).await?;
        batch.purpose = Grading::Speed;
        batch.hosts.clone_from(hosts);
        let job = match self.jobs.run(batch).await {
            Ok(Ok(mut jobs)) => jobs.remove(0),
            Ok(Err(failed)) => return Ok(Err(Setback::Failed(run.failure(failed.message).into()))),
            Err(Error::NeverFits(cause)) if hosts.is_empty() => {
                return Ok(Err(Setback::CannotTime(format!(
                    "Its speed cannot be graded, since it cannot have whole nodes. {cause}"
                ))));
            }
            Err(error) => return Err(error),
        };

        if let Some(reason) = unfairness(&job, &self.services().feed.nodes()) {
            return Ok(Err(Setback::CannotTime(reason.into())));
        }
        // Slurm chooses the nodes of its own queues.
        if job.scheduling.allocation.is_none() {
            *hosts = job
                .placement
                .iter()
                .map(|assignment| assignment.node.clone())
                .collect();
        }
        Ok(Ok(job))
    }
}

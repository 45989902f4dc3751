//! Grades hand-ins in the background, by running them as jobs.
//!
//! The database alone says what is left to do. A grading keeps nothing until its report is
//! complete, so after a crash, a lost node or any other error it simply begins again.
//!
//! Each student's hand-ins to one assignment are graded one at a time. The students take turns
//! in the order in which they handed in. The scheduler counts the jobs as each student's own.

mod admission;
mod checkers;
mod examination;
mod expectations;
mod jobs;
mod observing;
pub(crate) mod programs;
mod timing;
pub(crate) mod turns;

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use skep_courses::Report;
use skep_model::{Content, JobFile, JobState, User, UserId};
use skep_scheduler::NeverFits;
use skep_store::{AssignmentRecord, HandInRecord, Lease, RunKey, Store};
use tokio::sync::watch;

use self::admission::Admission;
use self::examination::{Examination, Setbacks};
use self::jobs::{GradingJobs, JobList};
use self::programs::Program;
use self::turns::Turns;
use crate::content::fair_limits::FairLimits;
use crate::jobs::diagnosis::JobDiagnosis;
use crate::jobs::submission::Submissions;
use crate::queue::feed::QueueFeed;
use crate::running::RunningJobs;
use crate::support::{lock, now};
use crate::{Error, Result};

/// A check is left ungraded once the solution has failed in this many gradings of one hand-in.
const TRIES_FOR_SOLUTION: u32 = 3;
/// This many gradings may run at once, however few cores the cluster has.
const FEWEST_PLACES: usize = 4;
/// The pause after an error doubles while the errors go on.
const FIRST_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(300);
/// A grading looks this often at whether its hand-in and its checks still exist.
const RECHECK_INTERVAL: Duration = Duration::from_secs(5);

/// The parts of the engine that grading uses.
pub(crate) struct Services {
    pub store: Store,
    pub feed: Arc<QueueFeed>,
    pub running: Arc<RunningJobs>,
    pub limits: Arc<FairLimits>,
    pub submissions: Arc<Submissions>,
    pub diagnosis: Arc<JobDiagnosis>,
    /// The key is an assignment's id.
    pub solution_runs: Turns<i64>,
}

/// The hand-ins that are graded one after another. A regrade holds up no new hand-in.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Line {
    assignment: i64,
    user: UserId,
    is_regrade: bool,
}

/// What is happening to a hand-in whose turn has come.
enum Stage {
    Running(JobList),
    /// The grading is to begin again. The text says why, in words that a student may read.
    Pausing(String),
}

pub(crate) struct Grader {
    pub services: Arc<Services>,
    /// This signals any change to a hand-in or to a grade.
    pub changes: watch::Sender<()>,
    lines: Turns<Line>,
    new_hand_ins: Admission,
    regrades: Admission,
    stages: Mutex<HashMap<i64, Stage>>,
}

/// How the solution did in its own checks, and what it printed.
pub(crate) struct Trial {
    pub report: Report,
    pub outputs: Vec<(RunKey, Content)>,
}

/// Other errors may name the solution's files or hidden ones, so they are only logged.
fn reason_for_student(error: &Error) -> String {
    match error {
        // The scheduler's advice is for whoever chose the size, and would give away a hidden check's.
        Error::NeverFits(NeverFits::Size(_)) => {
            "The cluster is too small for a check just now.".into()
        }
        Error::NeverFits(_) | Error::WrongState(_) | Error::QueueFull(_) | Error::DiskFull => {
            error.to_string()
        }
        _ => "The checks could not be run. The server's log has the cause.".into(),
    }
}

impl Grader {
    /// Discards the jobs of the gradings that the last server left unfinished, and begins those again.
    pub async fn start(
        services: Services,
        changes: watch::Sender<()>,
    ) -> skep_store::Result<Arc<Self>> {
        let services = Arc::new(services);
        tokio::spawn(
            services
                .clone()
                .discard(services.store.grading_jobs().await?),
        );

        let grader = Arc::new(Self {
            services,
            changes,
            lines: Turns::default(),
            new_hand_ins: Admission::default(),
            regrades: Admission::default(),
            stages: Mutex::default(),
        });
        grader.wake_all(None).await?;
        Ok(grader)
    }

    /// Begins whatever is to be graded, in one assignment or in all.
    pub async fn wake_all(self: &Arc<Self>, only: Option<i64>) -> skep_store::Result<()> {
        for (assignment, user) in self.services.store.awaiting_grading().await? {
            if only.is_none_or(|only| only == assignment) {
                for is_regrade in [false, true] {
                    self.spawn_work(Line {
                        assignment,
                        user,
                        is_regrade,
                    });
                }
            }
        }
        self.changes.send_replace(());
        Ok(())
    }

    /// Call this once a new hand-in is stored.
    pub fn wake(self: &Arc<Self>, assignment: i64, user: UserId) {
        self.spawn_work(Line {
            assignment,
            user,
            is_regrade: false,
        });
        self.changes.send_replace(());
    }

    /// Returns a sentence on a hand-in that is not graded yet.
    pub fn progress(&self, hand_in: &HandInRecord) -> String {
        let latest = match lock(&self.stages).get(&hand_in.id) {
            Some(Stage::Running(jobs)) => jobs.latest(),
            Some(Stage::Pausing(reason)) => {
                return format!("{reason} Skep will try again by itself.");
            }
            None => return "Waiting for its turn.".into(),
        };
        let snapshot = self.services.feed.snapshot();
        match latest.and_then(|id| snapshot.job(id)) {
            Some(job) if job.builder.is_some() => "Building.".into(),
            Some(job) if job.state != JobState::Running => {
                match snapshot.explain_wait(job, hand_in.user) {
                    Some(waiting) => waiting.message.to_string(),
                    None => "Waiting for its turn.".into(),
                }
            }
            _ => "Running the checks.".into(),
        }
    }

    /// Whether the hand-in's grading has met an error, and waits to begin again.
    pub fn is_pausing(&self, hand_in: &HandInRecord) -> bool {
        matches!(lock(&self.stages).get(&hand_in.id), Some(Stage::Pausing(_)))
    }

    async fn next_in(&self, line: Line) -> Result<Option<HandInRecord>> {
        let hand_ins = self
            .services
            .store
            .hand_ins(line.assignment, Some(line.user))
            .await?;
        let is_due = |hand_in: &HandInRecord| {
            if line.is_regrade {
                hand_in.awaits_regrade
            } else {
                hand_in.points.is_none()
            }
        };
        Ok(hand_ins
            .into_iter()
            .filter(is_due)
            .find(|hand_in| !self.is_pausing(hand_in)))
    }

    /// Returns how many gradings it takes to keep the cluster busy. Slurm's size is not known.
    fn places(&self) -> usize {
        let view = &self.services.feed.snapshot().view;
        if view.queues.iter().any(|queue| queue.is_slurms()) {
            return usize::MAX;
        }
        let cores: u32 = view.nodes.iter().map(|node| node.resources.cores).sum();
        FEWEST_PLACES.max(cores as usize)
    }

    fn spawn_work(self: &Arc<Self>, line: Line) {
        tokio::spawn(self.clone().work_through(line));
    }

    async fn work_through(self: Arc<Self>, line: Line) {
        let mut pause = FIRST_PAUSE;
        loop {
            let turn = self.lines.lock(line).await;
            let hand_in = match self.next_in(line).await {
                Ok(Some(hand_in)) => hand_in,
                Ok(None) => return,
                // The error has been logged where it arose.
                Err(_) => {
                    tokio::time::sleep(RECHECK_INTERVAL).await;
                    continue;
                }
            };

            let admission = if line.is_regrade {
                &self.regrades
            } else {
                &self.new_hand_ins
            };
            // The work is boxed only once it is admitted, so that a waiting class takes little memory.
            let grading = async { Box::pin(self.grade(&hand_in)).await };
            match admission.run(line.user, self.places(), grading).await {
                Ok(()) => pause = FIRST_PAUSE,
                Err(error) => {
                    tracing::warn!("Cannot grade hand-in {} yet: {error}", hand_in.id);
                    lock(&self.stages)
                        .insert(hand_in.id, Stage::Pausing(reason_for_student(&error)));
                    self.changes.send_replace(());

                    // This hand-in may never be gradable, so the student's later ones go ahead.
                    drop(turn);
                    self.spawn_work(line);
                    tokio::time::sleep(pause).await;
                    pause = LONGEST_PAUSE.min(pause * 2);
                }
            }
            lock(&self.stages).remove(&hand_in.id);
            self.changes.send_replace(());
        }
    }

    /// Saves the hand-in's report, unless the hand-in or its checks are gone before that is complete.
    async fn grade(&self, hand_in: &HandInRecord) -> Result<()> {
        let store = &self.services.store;
        let Some(assignment) = store.assignment(hand_in.assignment_id).await? else {
            return Ok(());
        };
        tokio::select! {
            report = self.examine_with_retries(&assignment, hand_in) => {
                Ok(store.save_report(hand_in, &report?, &assignment.fingerprint, now()).await?)
            }
            outcome = self.until_outdated(&assignment, hand_in) => outcome,
        }
    }

    /// Returns once the checks have changed, or the hand-in no longer awaits a report.
    async fn until_outdated(
        &self,
        assignment: &AssignmentRecord,
        hand_in: &HandInRecord,
    ) -> Result<()> {
        let store = &self.services.store;
        loop {
            tokio::time::sleep(RECHECK_INTERVAL).await;
            let present = store.assignment(assignment.id).await?;
            let has_same_checks =
                present.is_some_and(|present| present.fingerprint == assignment.fingerprint);
            let is_awaited = store
                .hand_in(hand_in.id)
                .await?
                .is_some_and(|now| now.points.is_none() || now.awaits_regrade);
            if !has_same_checks || !is_awaited {
                return Ok(());
            }
        }
    }

    fn examination<'a>(
        &self,
        owner: User,
        assignment: &'a AssignmentRecord,
        folder: &'a [JobFile],
        lease: Lease,
    ) -> Examination<'a> {
        Examination {
            jobs: GradingJobs {
                services: self.services.clone(),
                owner,
                name: format!("Checks of {}", assignment.name),
                submitted: JobList::default(),
            },
            assignment,
            folder,
            checks: assignment.definition.checks.iter().collect(),
            lease,
            expected: HashMap::new(),
            is_of_solution: false,
        }
    }

    /// The solution has passed these checks before. So if it fails now, the cause may well be
    /// temporary, and must not cost the student their points.
    async fn examine_with_retries(
        &self,
        assignment: &AssignmentRecord,
        hand_in: &HandInRecord,
    ) -> Result<Report> {
        for _ in 1..TRIES_FOR_SOLUTION {
            let report = self.examine(assignment, hand_in).await?;
            if report
                .checks
                .iter()
                .all(|check| check.solution_failure.is_none())
            {
                return Ok(report);
            }
        }
        self.examine(assignment, hand_in).await
    }

    async fn examine(
        &self,
        assignment: &AssignmentRecord,
        hand_in: &HandInRecord,
    ) -> Result<Report> {
        let store = &self.services.store;
        let account = store.account(hand_in.user_name.as_str()).await?;
        let student = account
            .ok_or_else(|| Error::NotFound(format!("user \"{}\"", hand_in.user_name)))?
            .user;
        let lease = store.blobs.lease();
        let folder = store.assignment_files(assignment.id).await?;
        let folder = self
            .services
            .submissions
            .contents
            .hold(&lease, folder)
            .await?;

        let mut examination = self.examination(student, assignment, &folder, lease);
        if hand_in.attempt.is_none() {
            examination.checks.retain(|check| !check.hidden);
        }
        lock(&self.stages).insert(
            hand_in.id,
            Stage::Running(examination.jobs.submitted.clone()),
        );

        let files = store.hand_in_files(hand_in.id).await?;
        let program = Program::of_hand_in(&assignment.definition, files, &hand_in.main);
        let setbacks = examination.find_expectations().await?;
        examination.report_on(&program, setbacks).await
    }

    /// Runs the solution once for its output, and once more as a hand-in. So one whose output
    /// changes from run to run fails, as every student would. `lease` gets to hold the outputs.
    pub async fn try_solution(
        &self,
        teacher: &User,
        assignment: &AssignmentRecord,
        folder: &[JobFile],
        lease: &Lease,
    ) -> Result<Trial> {
        let mut examination = self.examination(teacher.clone(), assignment, folder, lease.clone());
        examination.is_of_solution = true;

        let mut setbacks = Setbacks::new();
        let runs = examination.runs_that_need_the_solution();
        let mut outputs = examination.run_solution(runs, &mut setbacks).await?;
        // No student has the teacher's seeds.
        outputs.retain(|(run, _)| run.seed == 0);

        let report = examination
            .report_on(&examination.solution(), setbacks)
            .await?;
        Ok(Trial { report, outputs })
    }
}

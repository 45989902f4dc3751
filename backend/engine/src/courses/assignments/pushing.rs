//! Takes in an assignment's folder. Nothing changes unless its solution passes its own checks.

use std::collections::HashMap;
use std::fmt::Write;

use bytesize::ByteSize;
use jiff::tz::TimeZone;
use skep_courses::assignment::DEFINITION_FILE;
use skep_courses::rest::Pushed;
use skep_courses::{CheckResult, Failure, Report, Slug};
use skep_model::{Action, Content, JobFile, NodeState, Timestamp, User, overlay};
use skep_store::{AssignmentRecord, Lease, RunKey};

use super::Assignments;
use crate::content::new_files::HashedFiles;
use crate::content::upload::Upload;
use crate::courses::lookup::CourseAccess;
use crate::support::blocking;
use crate::{Error, Result};

fn describe_failure(failure: &Failure) -> String {
    let mut text = failure.message.clone();
    if let Some(difference) = &failure.difference {
        let quoted = |line: &Option<String>| {
            line.as_ref()
                .map_or("no such line".into(), |line| format!("{line:?}"))
        };
        let _ = write!(
            text,
            "\n  Expected: {}\n  Printed:  {}",
            quoted(&difference.expected),
            quoted(&difference.actual)
        );
    }
    if !failure.errors.trim().is_empty() {
        let _ = write!(text, "\n{}", failure.errors.trim_end());
    }
    text
}

fn describe_check(result: &CheckResult, assignment: &AssignmentRecord) -> String {
    let mut cause = match result.solution_failure.as_ref().or(result.failure.as_ref()) {
        Some(failure) => describe_failure(failure),
        None => result.note.clone().unwrap_or_default(),
    };
    let check = assignment
        .definition
        .checks
        .iter()
        .find(|check| check.name == result.name);
    let has_difference = result
        .failure
        .as_ref()
        .is_some_and(|failure| failure.difference.is_some());
    if has_difference && check.is_some_and(|check| check.expect.is_none()) {
        cause += "\nThe solution printed something else when it was run again, so no hand-in could match it. Print \
                  times to standard error. For lines that come in any order, give the check order = \"any\".";
    }
    let checks = &assignment.definition.checks;
    let has_data = checks.iter().any(|other| !other.files.is_empty());
    if !has_difference && has_data && check.is_some_and(|check| check.files.is_empty()) {
        cause += "\nThis check gets no file of data/. If it needs one, name it in its `files`.";
    }
    format!(
        "The solution does not pass the check \"{}\". {cause}",
        result.name
    )
}

/// Returns the refusal of an assignment whose solution has this report, unless that is flawless.
fn refusal(report: &Report, assignment: &AssignmentRecord) -> Option<Error> {
    if let Some(failure) = &report.build_failure {
        return Some(Error::invalid(
            format!(
                "The solution was not built. {}\n{}",
                failure.message, failure.output
            )
            .trim_end(),
        ));
    }
    let first = report.checks.iter().find(|check| !check.passed)?;
    Some(Error::invalid(describe_check(first, assignment)))
}

impl Assignments {
    /// Returns once the solution has passed. With `keeps_other_files`, the upload is laid over the
    /// assignment's present folder. A client that hangs up before the end changes nothing.
    pub async fn push(
        &self,
        actor: &User,
        course: &str,
        name: &str,
        upload: Upload,
        keeps_other_files: bool,
    ) -> Result<Pushed> {
        let access = self.courses.find(actor, Action::Change, course).await?;
        let name: Slug = name.parse()?;
        let earlier = self
            .store
            .assignment_named(access.course.id, name.as_str())
            .await?;
        let last_saved_at = earlier.as_ref().map(|earlier| earlier.pushed_at);
        if earlier.is_none() {
            self.check_new_name(&access, &name).await?;
        }

        let lease = upload.lease.clone();
        let base = match &earlier {
            Some(earlier) if keeps_other_files => {
                self.contents
                    .hold_verified(&lease, self.store.assignment_files(earlier.id).await?)
                    .await?
            }
            _ => Vec::new(),
        };
        let sent = self.store_upload(actor, upload, base.is_empty()).await?;
        let files = overlay(base, &sent);
        self.require_room(actor, earlier.as_ref(), &files).await?;
        let (mut assignment, mut notes) = self.read(&access, name, &files).await?;
        if let Some(earlier) = &earlier {
            let schedule = &assignment.definition.schedule;
            let zone = TimeZone::system();
            notes.extend(schedule.note_on_replacing(&earlier.definition.schedule, &zone));
        }

        self.pin_environment(actor, &mut assignment, earlier.as_ref(), &files, &lease)
            .await?;
        let mut outputs = Vec::new();
        if earlier.is_none_or(|earlier| earlier.fingerprint != assignment.fingerprint) {
            outputs = self.prove(actor, &assignment, &files, &lease).await?;
        }

        let access = self.recheck(actor, &assignment, last_saved_at).await?;
        assignment.id = self
            .store
            .save_assignment(&assignment, &files, actor)
            .await?;
        // Without these outputs, the first grading would only run the solution again.
        if let Err(error) = self
            .store
            .save_expected_outputs(&assignment, &outputs)
            .await
        {
            tracing::warn!("Cannot save what a solution printed: {error}");
        }
        self.grader.wake_all(Some(assignment.id)).await?;
        self.pushed(actor, &access, assignment, notes).await
    }

    /// The solution may have waited long. Meanwhile the actor may have left the course, and
    /// somebody may have changed the assignment or given its name to a quiz.
    async fn recheck(
        &self,
        actor: &User,
        new: &AssignmentRecord,
        last_saved_at: Option<Timestamp>,
    ) -> Result<CourseAccess> {
        let access = self.courses.by_id(actor, new.course_id).await?;
        access.authorize(actor, Action::Change)?;

        let present = self
            .store
            .assignment_named(new.course_id, new.name.as_str())
            .await?;
        if present.map(|present| present.pushed_at) != last_saved_at {
            return Err(Error::Changed(
                "The assignment was changed or deleted while its solution ran, so nothing was \
                 saved. Look at it, and push again."
                    .into(),
            ));
        }
        if last_saved_at.is_none() {
            self.check_new_name(&access, &new.name).await?;
        }
        Ok(access)
    }

    /// Pushes a folder of the actor's home folder.
    pub async fn push_from_home(
        &self,
        actor: &User,
        course: &str,
        name: &str,
        folder: &str,
    ) -> Result<Pushed> {
        self.courses.find(actor, Action::Change, course).await?;
        let mut upload = self.uploads.begin(actor);
        upload.inputs = self
            .homes
            .copy_folder(actor, folder, &mut upload, |_, _| true)
            .await?
            .inputs;
        self.push(actor, course, name, upload, false).await
    }

    async fn store_upload(
        &self,
        actor: &User,
        mut upload: Upload,
        is_whole_folder: bool,
    ) -> Result<Vec<JobFile>> {
        upload.acquire_permit_to_plan().await;
        let limits = self.quotas.unpacking_limits(actor.id).await?;
        blocking(move || {
            let sent = std::mem::take(&mut upload.inputs);
            let marker = is_whole_folder.then_some(DEFINITION_FILE);
            let inputs = skep_intake::unwrap_folder(sent, marker, &upload.scratch()?, limits)?;
            HashedFiles::of(inputs)?.keep(&upload.lease)
        })
        .await
    }

    /// Assignments outlive their teacher's own files, so they have a second allowance of the quota's size.
    async fn require_room(
        &self,
        actor: &User,
        earlier: Option<&AssignmentRecord>,
        files: &[JobFile],
    ) -> Result<()> {
        let sizes: HashMap<_, _> = files.iter().map(|file| (&file.digest, file.size)).collect();
        let others = self
            .store
            .assignment_bytes(actor.id, earlier.map_or(0, |earlier| earlier.id))
            .await?;
        let allowance = self.quotas.of(actor.id).await?.bytes;
        if others + sizes.values().sum::<u64>() > allowance {
            return Err(Error::OverQuota(format!(
                "Your assignments may hold {} together. Use less data, or delete an old one.",
                ByteSize(allowance)
            )));
        }
        Ok(())
    }

    /// Runs the solution through the checks, and returns what it printed.
    async fn prove(
        &self,
        actor: &User,
        assignment: &AssignmentRecord,
        files: &[JobFile],
        lease: &Lease,
    ) -> Result<Vec<(RunKey, Content)>> {
        let feed = &self.grader.services.feed;
        let has_slurm = feed.setup().queues.iter().any(|queue| queue.is_slurms());
        if !has_slurm
            && feed
                .nodes()
                .iter()
                .all(|node| node.state == NodeState::Down)
        {
            return Err(Error::WrongState(
                "No node is up, so the solution cannot be run. Push again once one is.".into(),
            ));
        }

        let trial = self
            .grader
            .try_solution(actor, assignment, files, lease)
            .await?;
        match refusal(&trial.report, assignment) {
            Some(refusal) => Err(refusal),
            None => Ok(trial.outputs),
        }
    }

    async fn pushed(
        &self,
        actor: &User,
        access: &CourseAccess,
        assignment: AssignmentRecord,
        notes: Vec<String>,
    ) -> Result<Pushed> {
        let hand_ins = self.store.hand_ins(assignment.id, None).await?;
        let regraded = hand_ins
            .iter()
            .filter(|hand_in| hand_in.awaits_regrade || hand_in.new_points.is_some());
        Ok(Pushed {
            regrading: regraded.count() as u32,
            assignment: self.view(actor, access, assignment, false).await?,
            notes,
        })
    }
}

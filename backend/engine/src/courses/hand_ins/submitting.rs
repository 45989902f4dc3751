//! Records a hand-in. Once that is acknowledged it counts, whatever then happens to the cluster.

use std::sync::Arc;

use bytesize::ByteSize;
use skep_courses::assignment::STARTER_FOLDER;
use skep_courses::rest::{HandIn, HandInKind};
use skep_intake::Input;
use skep_model::{Action, JobFile, JobSpec, Timestamp, User};
use skep_store::{AssignmentRecord, NewHandIn};

use super::HandIns;
use crate::content::new_files::HashedFiles;
use crate::content::upload::Upload;
use crate::courses::grading::programs::{
    NO_SOURCE, as_program, environment_word, files_in, prepare_files,
};
use crate::courses::lookup::CourseAccess;
use crate::jobs::submission::check_idempotency_key;
use crate::support::{blocking, now, to_the_end};
use crate::{Error, Result};

const MAX_FILES: usize = 2000;
const MAX_BYTES: u64 = 64 << 20;
/// Hand-ins do not count against a quota, which would then cost points. These limits hold instead,
/// the first for each assignment and the second for all of a user's courses together.
const MAX_ATTEMPTS: u32 = 1000;
const MAX_BYTES_PER_USER: u64 = 2 << 30;
const MAX_UNFINISHED_CHECKS: usize = 3;

/// A hand-in whose files are stored, and that has yet to be recorded.
struct Received {
    kind: HandInKind,
    at: Timestamp,
    main: String,
    files: Vec<JobFile>,
    idempotency_key: Option<String>,
}

fn check_size(inputs: &[Input]) -> Result<()> {
    if inputs.len() > MAX_FILES {
        return Err(Error::TooLarge(format!(
            "A hand-in may have at most {MAX_FILES} files."
        )));
    }
    match inputs.iter().max_by_key(|input| input.size) {
        None => Err(Error::invalid(NO_SOURCE)),
        Some(largest) if inputs.iter().map(|input| input.size).sum::<u64>() > MAX_BYTES => {
            Err(Error::TooLarge(format!(
                "A hand-in may have at most {}. Its largest file is \"{}\", with {}. Leave out what your runs wrote.",
                ByteSize(MAX_BYTES),
                largest.path,
                ByteSize(largest.size)
            )))
        }
        Some(_) => Ok(()),
    }
}

impl HandIns {
    /// Returns once the hand-in is on disk. Its files are the upload's, or those of `folder` in the
    /// actor's home folder. A repeat of `idempotency_key` returns the first hand-in.
    #[expect(
        clippy::too_many_arguments,
        reason = "they are the parts of one request"
    )]
    pub async fn submit(
        self: &Arc<Self>,
        actor: &User,
        course: &str,
        name: &str,
        kind: HandInKind,
        mut upload: Upload,
        folder: Option<&str>,
        idempotency_key: Option<&str>,
    ) -> Result<HandIn> {
        // The time is taken before any waiting, so that a rush at the deadline makes nobody late.
        let at = now();
        let (access, assignment) = self
            .assignments
            .find(actor, Action::HandIn, course, name)
            .await?;
        if let Some(first) = self
            .earlier_with_key(actor, &assignment, idempotency_key)
            .await?
        {
            return self.get(actor, first).await;
        }
        self.next_attempt(actor, &access, &assignment, kind, at)
            .await?;

        if let Some(folder) = folder {
            upload.inputs = self
                .homes
                .copy_folder(actor, folder, &mut upload, |_, _| true)
                .await?
                .inputs;
        }
        let lease = upload.lease.clone();
        let (main, files) = self.store_program(actor, &assignment, upload).await?;
        let received = Received {
            kind,
            at,
            main,
            files,
            idempotency_key: idempotency_key.map(String::from),
        };

        // Whatever is recorded must also be graded, even if the client hangs up in between.
        let hand_ins = self.clone();
        let author = actor.clone();
        let id = to_the_end(async move {
            let _lease = lease;
            hand_ins
                .record(&author, &access, &assignment, received)
                .await
        })
        .await?;
        self.get(actor, id).await
    }

    async fn earlier_with_key(
        &self,
        actor: &User,
        assignment: &AssignmentRecord,
        key: Option<&str>,
    ) -> Result<Option<i64>> {
        let Some(key) = key else {
            return Ok(None);
        };
        check_idempotency_key(key)?;
        let Some(id) = self.store.hand_in_with_key(actor.id, key).await? else {
            return Ok(None);
        };
        match self.store.hand_in(id).await? {
            Some(first) if first.assignment_id != assignment.id => Err(Error::KeyReused),
            first => Ok(first.map(|first| first.id)),
        }
    }

    /// Returns the number of the attempt that the actor would use, or the reason why they may not.
    async fn next_attempt(
        &self,
        actor: &User,
        access: &CourseAccess,
        assignment: &AssignmentRecord,
        kind: HandInKind,
        at: Timestamp,
    ) -> Result<Option<u32>> {
        if self.store.hand_in_bytes(actor.id).await? > MAX_BYTES_PER_USER {
            return Err(Error::OverQuota(format!(
                "Your hand-ins hold more than {}, which is the most. Tell your teacher.",
                ByteSize(MAX_BYTES_PER_USER)
            )));
        }
        if kind == HandInKind::Check {
            let own = self.store.hand_ins(assignment.id, Some(actor.id)).await?;
            // A check that cannot be run may never end, and must not keep its author from the next.
            let unfinished = own.iter().filter(|check| {
                check.attempt.is_none() && check.points.is_none() && !self.grader.is_pausing(check)
            });
            if unfinished.count() >= MAX_UNFINISHED_CHECKS {
                return Err(Error::QueueFull(
                    "Your earlier checks are still running. Wait for one of them to end.".into(),
                ));
            }
            return Ok(None);
        }

        let (schedule, attempts_used) = self.assignments.standing(actor, assignment).await?;
        // Teachers and assistants may try an assignment at any time, and have no grade.
        if !access.may(actor, Action::Grade)
            && let Some(refusal) = schedule.refusal(at, attempts_used)
        {
            return Err(Error::WrongState(refusal));
        }
        if attempts_used >= MAX_ATTEMPTS {
            return Err(Error::OverQuota(format!(
                "An assignment takes at most {MAX_ATTEMPTS} hand-ins from one student."
            )));
        }
        Ok(Some(attempts_used + 1))
    }

    /// Stores the upload's sources, and returns them with the one to start from. Files that make no
    /// program are refused here, where that costs no attempt.
    async fn store_program(
        &self,
        actor: &User,
        assignment: &AssignmentRecord,
        upload: Upload,
    ) -> Result<(String, Vec<JobFile>)> {
        let drafts = &self.grader.services.submissions.drafts;
        let (upload, inputs) = prepare_files(drafts, actor, upload, false).await?;
        check_size(&inputs)?;

        // The queue and the MPI are left out, so that a change to the cluster refuses no hand-in.
        let spec = JobSpec {
            main: Some(self.main_file(actor, assignment, &inputs).await?),
            build: assignment.definition.setup.build.clone(),
            environment: Some(environment_word(&assignment.definition)),
            ..JobSpec::default()
        };
        let draft = as_program(drafts.of_rerun(actor, spec, upload, inputs).await, false)?
            .map_err(Error::invalid)?;
        let main = draft.spec.main.clone().unwrap_or_default();
        let files = blocking(move || {
            // The whole draft moves here, since its upload's folder has the files.
            let draft = draft;
            HashedFiles::of(draft.prepared.inputs)?.keep(&draft.upload.lease)
        })
        .await?;
        Ok((main, files))
    }

    /// A student's folder may hold experiments beside their work. If it has several programs, the
    /// one that came from the starter is meant. Empty text leaves the choice to the planning.
    async fn main_file(
        &self,
        actor: &User,
        assignment: &AssignmentRecord,
        inputs: &[Input],
    ) -> Result<String> {
        if let Some(main) = &assignment.definition.setup.main
            && inputs.iter().any(|input| input.path.as_str() == main)
        {
            return Ok(main.clone());
        }

        let submissions = &self.grader.services.submissions;
        let spec = JobSpec {
            main: Some(String::new()),
            environment: Some(environment_word(&assignment.definition)),
            ..JobSpec::default()
        };
        let guess = submissions
            .drafts
            .of_rerun(
                actor,
                spec,
                submissions.uploads.begin(actor),
                inputs.to_vec(),
            )
            .await;
        let Err(Error::Ambiguous(_, choices)) = guess else {
            return Ok(String::new());
        };
        let starter = files_in(
            STARTER_FOLDER,
            &self.store.assignment_files(assignment.id).await?,
        );
        let mut options = choices.options;
        options.retain(|option| {
            choices.field == "main" && starter.iter().any(|file| file.path.as_str() == option)
        });
        Ok(if options.len() == 1 {
            options.remove(0)
        } else {
            String::new()
        })
    }

    async fn record(
        &self,
        actor: &User,
        access: &CourseAccess,
        assignment: &AssignmentRecord,
        received: Received,
    ) -> Result<i64> {
        let _turn = self.storing.lock(actor.id).await;
        let idempotency_key = received.idempotency_key.as_deref();
        if let Some(first) = self
            .earlier_with_key(actor, assignment, idempotency_key)
            .await?
        {
            return Ok(first);
        }

        let new = NewHandIn {
            assignment: assignment.id,
            user: actor.id,
            attempt: self
                .next_attempt(actor, access, assignment, received.kind, received.at)
                .await?,
            main: &received.main,
            files: &received.files,
            at: received.at,
            idempotency_key,
        };
        let id = self.store.add_hand_in(new).await?;
        self.grader.wake(assignment.id, actor.id);
        Ok(id)
    }
}

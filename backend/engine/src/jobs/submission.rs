//! Makes jobs: from an upload, a home folder, a template, or an earlier job's inputs.

use std::sync::Arc;

use skep_intake::{Input, Planned, Prepared};
use skep_model::records::Idempotency;
use skep_model::{
    Action, Digest, FileOrigin, Job, JobFile, JobGroup, JobId, JobSpec, Launch, User,
};
use skep_protocol::rest;
use skep_queue::Submission;
use skep_store::{Store, Uploader};

use crate::content::Contents;
use crate::content::fair_limits::FairLimits;
use crate::content::new_files::HashedFiles;
use crate::content::quota::Quotas;
use crate::content::upload::{Upload, UserUploads};
use crate::inheritance::InheritedFiles;
use crate::jobs::build_reuse::BuildReuse;
use crate::jobs::drafts::{Draft, Drafts};
use crate::jobs::lookup::{Jobs, UnmetDependency};
use crate::queue::commands::{Command, QueueHandle};
use crate::queue::feed::QueueFeed;
use crate::support::text::shown_folder;
use crate::support::{blocking, now};
use crate::{Error, Result};

const MAX_KEY_BYTES: usize = 255;

pub struct Submissions {
    pub(crate) store: Store,
    pub(crate) queue: QueueHandle,
    pub(crate) feed: Arc<QueueFeed>,
    pub(crate) limits: Arc<FairLimits>,
    pub(crate) contents: Arc<Contents>,
    pub(crate) quotas: Arc<Quotas>,
    pub(crate) uploads: Arc<UserUploads>,
    pub(crate) inherited: Arc<InheritedFiles>,
    pub(crate) jobs: Arc<Jobs>,
    pub(crate) drafts: Arc<Drafts>,
    pub(crate) builds: BuildReuse,
}

pub(crate) fn check_idempotency_key(key: &str) -> Result<()> {
    if !(1..=MAX_KEY_BYTES).contains(&key.len()) {
        return Err(Error::invalid(format!(
            "An Idempotency-Key has 1 to {MAX_KEY_BYTES} characters."
        )));
    }
    Ok(())
}

fn idempotency(key: &str, spec: &JobSpec, inputs: &[JobFile]) -> Result<Idempotency> {
    check_idempotency_key(key)?;
    // The files' times are left out, because a client that repeats a request may have written them anew.
    let inputs: Vec<_> = inputs
        .iter()
        .map(|file| JobFile {
            modified_at: None,
            ..file.clone()
        })
        .collect();
    let mut hasher = blake3::Hasher::new();
    serde_json::to_writer(&mut hasher, &(spec, inputs)).map_err(Error::internal)?;
    Ok(Idempotency {
        key: key.to_owned(),
        request_hash: hasher.finalize().to_string(),
    })
}

fn plan_view(spec: &JobSpec, prepared: &Prepared, planned: Planned) -> rest::Plan {
    let Planned {
        plan, main, notes, ..
    } = planned;
    let mut run_command = skep_intake::run_command(&plan);
    if plan.launch == Launch::Built
        && let Some(program) = &spec.program
    {
        run_command = run_command.replacen("PROGRAM", program.trim_start_matches("./"), 1);
    }
    let file_count = prepared
        .inputs
        .iter()
        .filter(|input| !input.path.is_folder_mark())
        .count();

    rest::Plan {
        run_command,
        main,
        sizes: plan.sizes().to_vec(),
        files: (file_count - plan.left_out.len()) as u32,
        root: shown_folder(&plan.root),
        jobs: plan.job_group.as_ref().map_or(1, JobGroup::member_count),
        program: match plan.launch {
            Launch::Program(path) | Launch::Python(path) => Some(path),
            Launch::Built | Launch::Shell(_) => None,
        },
        name: plan.name,
        build_command: plan.build,
        mpi: plan.needs.mpi,
        queue: plan.needs.queue,
        waiting: None,
        ranks: plan.ranks,
        nodes: plan.nodes,
        threads: plan.threads,
        time_limit_s: plan.time_limit_s,
        memory_mb: plan.memory_mb,
        notes,
    }
}

impl Submissions {
    /// Returns once the job is on disk. A repeat of `idempotency_key` returns the first job.
    pub async fn submit(
        &self,
        actor: &User,
        spec: JobSpec,
        upload: Upload,
        idempotency_key: Option<&str>,
    ) -> Result<rest::Job> {
        let draft = self.drafts.of_upload(actor, spec, upload).await?;
        self.make_job(actor, draft, Vec::new(), idempotency_key)
            .await
    }

    /// Says what [`Self::submit`] would do, or gives its refusal. Nothing is kept.
    pub async fn plan(&self, actor: &User, spec: JobSpec, upload: Upload) -> Result<rest::Plan> {
        let Draft {
            spec,
            prepared,
            planned,
            upload,
        } = self.drafts.of_upload(actor, spec, upload).await?;
        // Dropping an upload deletes its files, which blocks.
        tokio::task::spawn_blocking(move || drop(upload));

        let mut job = Job::new(
            JobId(0),
            actor.id,
            actor.name.clone(),
            JobSpec::default(),
            planned.plan.clone(),
            now(),
        );
        job.scheduling.awaiting = self
            .jobs
            .resolve_dependencies(actor, &mut job.plan.depends_on, UnmetDependency::Refuse)
            .await?;
        let snapshot = self.feed.snapshot();
        let permit = self.limits.listings.acquire(actor.id).await;
        let (note, waiting) = blocking(move || {
            let _permit = permit;
            Ok(snapshot.preview(job, now())?)
        })
        .await?;

        let mut view = plan_view(&spec, &prepared, planned);
        view.notes.extend(note);
        view.waiting = waiting;
        Ok(view)
    }

    /// Makes a new job of the actor's from another job's inputs, with none of its output.
    pub async fn rerun(
        &self,
        actor: &User,
        id: JobId,
        changes: JobSpec,
        idempotency_key: Option<&str>,
    ) -> Result<rest::Job> {
        if changes.folder.is_some() || changes.template.is_some() {
            return Err(Error::invalid(
                "A job runs again with the files that it had. For a folder's or a template's, submit a new job.",
            ));
        }
        let mut upload = self.uploads.begin(actor);
        upload.acquire_permit_to_plan().await;
        let mut files = self.store.job_files_from(id, FileOrigin::Input).await?;
        // The job is looked at second, so that its files cannot have been removed in between.
        let job = self.jobs.find_with_files(actor, Action::Rerun, id).await?;
        // A job that works in place is built anew, from its folder as that is now.
        let was_built_on_copy = job
            .plan
            .in_place
            .as_ref()
            .is_some_and(|in_place| in_place.builds_on_copy);
        if was_built_on_copy && changes.in_place != Some(false) {
            files.clear();
        }
        let inputs = self.contents.as_inputs(&upload.lease, files).await?;

        // What the job waited for is past, even if its script says otherwise.
        let at_once = JobSpec {
            hold: job.plan.starts_held.then_some(false),
            earliest_start: job.plan.earliest_start.and(Some(job.submitted_at)),
            depends_on: (!job.plan.depends_on.is_empty()).then(Vec::new),
            ..JobSpec::default()
        };
        let spec = self
            .jobs
            .spec_to_repeat(actor, &job)
            .await?
            .changed_by(at_once)
            .changed_by(changes);
        let mut draft = self.drafts.of_rerun(actor, spec, upload, inputs).await?;
        draft.planned.plan.rerun_of = Some(id);

        let mut inherited = Vec::new();
        if draft.planned.plan.depends_on.is_empty() && !draft.planned.plan.starts_fresh {
            let files = self.inherited.inherited_by(&job).await?.files;
            inherited = self.contents.hold(&draft.upload.lease, files).await?;
        }
        self.make_job(actor, draft, inherited, idempotency_key)
            .await
    }

    /// `inherited` has the files that a rerun takes over from the original.
    async fn make_job(
        &self,
        actor: &User,
        draft: Draft,
        inherited: Vec<JobFile>,
        idempotency_key: Option<&str>,
    ) -> Result<rest::Job> {
        let Draft {
            spec,
            prepared,
            planned: Planned {
                mut plan, notes, ..
            },
            upload,
        } = draft;
        plan.has_inherited_files = !inherited.is_empty();
        // A script that submits a chain must not fail because its first job has failed quickly.
        self.jobs
            .resolve_dependencies(actor, &mut plan.depends_on, UnmetDependency::Accept)
            .await?;

        let lease = upload.lease.clone();
        let sent_ahead = upload.named.clone();
        let inputs = self.store_inputs(actor, prepared.inputs, upload).await?;
        let idempotency = idempotency_key
            .map(|key| idempotency(key, &spec, &inputs))
            .transpose()?;
        let mut earlier_build = None;
        if spec.rebuild != Some(true) {
            earlier_build = self.builds.find(actor, &plan, &inputs, &lease).await?;
        }

        let submission = Submission {
            owner: actor.clone(),
            spec,
            plan,
            inputs,
            inherited,
            notes,
            earlier_build,
            idempotency,
        };
        let reply = self
            .queue
            .ask(Command::Submit(submission.into(), lease))
            .await?;
        self.forget_uploads(actor, sent_ahead);
        match reply.job {
            Some(job) => Ok(self.jobs.view(actor, Job::clone(&job))),
            None => {
                self.jobs
                    .get(
                        actor,
                        reply.job_id.expect("a submission is answered with a job"),
                    )
                    .await
            }
        }
    }

    /// Stores the inputs under the upload's lease, if their owner has room for them.
    async fn store_inputs(
        &self,
        actor: &User,
        inputs: Vec<Input>,
        upload: Upload,
    ) -> Result<Vec<JobFile>> {
        if inputs.is_empty() {
            self.quotas.require_room_for_inputs(actor.id, &[]).await?;
            return Ok(Vec::new());
        }
        let hashed = blocking(move || HashedFiles::of(inputs)).await?;
        self.quotas
            .require_room_for_inputs(actor.id, &hashed.files)
            .await?;
        blocking(move || {
            // The whole upload moves here, since its folder has the files.
            let upload = upload;
            hashed.keep(&upload.lease)
        })
        .await
    }

    /// Deletes the copies of contents that were sent ahead, now that a job refers to them.
    fn forget_uploads(&self, actor: &User, digests: Vec<Digest>) {
        if digests.is_empty() {
            return;
        }
        let uploads = self.store.uploads(Uploader::User(actor.id));
        tokio::task::spawn_blocking(move || {
            for digest in &digests {
                uploads.forget(digest);
            }
        });
    }
}

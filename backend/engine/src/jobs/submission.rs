//! Makes jobs: from an upload, a home folder, a template, or an earlier job's inputs.

use std::sync::Arc;

use skep_intake::environment::NO_ENVIRONMENT;
use skep_intake::{Input, Planned, Prepared};
use skep_model::records::Idempotency;
use skep_model::{Action, FileOrigin, Job, JobFile, JobGroup, JobId, JobSpec, Launch, Plan, User};
use skep_protocol::rest;
use skep_queue::Submission;
use skep_store::Store;

use crate::content::Contents;
use crate::content::fair_limits::FairLimits;
use crate::content::new_files::HashedFiles;
use crate::content::quota::Quotas;
use crate::content::upload::{Upload, UserUploads};
use crate::environments::Environments;
use crate::environments::giving::Reuse;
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
    pub(crate) environments: Arc<Environments>,
    pub(crate) builds: BuildReuse,
}

#[derive(Default)]
struct StoredFiles {
    inputs: Vec<JobFile>,
    /// The files that the recipe of the job's environment names.
    for_environment: Vec<JobFile>,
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

/// A notebook gets an environment even if its plan wants none, unless its spec says so outright.
fn declines_environment(spec: &JobSpec) -> bool {
    spec.environment
        .as_ref()
        .is_some_and(|text| text.trim().eq_ignore_ascii_case(NO_ENVIRONMENT))
}

fn reuse_for(spec: &JobSpec) -> Reuse {
    if spec.rebuild == Some(true) {
        Reuse::Never
    } else {
        Reuse::Allowed
    }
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
        environment: plan.environment.map(Into::into),
        queue: plan.needs.queue,
        waiting: None,
        ranks: plan.ranks,
        nodes: plan.nodes,
        threads: plan.threads,
        time_limit_s: plan.time_limit_s,
        memory_mb: plan.memory_mb,
        gpus: plan.needs.gpus,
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
            mut planned,
            upload,
        } = self.drafts.of_upload(actor, spec, upload).await?;
        let sources = std::mem::take(&mut planned.environment_files);
        let sources = blocking(move || HashedFiles::of(sources)).await?.files;
        if !declines_environment(&spec) {
            let note = self
                .environments
                .preview(
                    actor,
                    &mut planned.plan,
                    sources,
                    reuse_for(&spec),
                    &upload.lease,
                )
                .await?;
            planned.notes.extend(note);
        }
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

        let keeps_environment = changes.environment.is_none() && changes.rebuild != Some(true);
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
        if keeps_environment {
            self.repeat_environment(actor, &job, &mut draft.planned)
                .await?;
        }

        let mut inherited = Vec::new();
        if draft.planned.plan.depends_on.is_empty() && !draft.planned.plan.starts_fresh {
            let files = self.inherited.inherited_by(&job).await?.files;
            inherited = self.contents.hold(&draft.upload.lease, files).await?;
        }
        self.make_job(actor, draft, inherited, idempotency_key)
            .await
    }

    /// Gives a rerun the very environment that the original had, whatever its name means by now.
    async fn repeat_environment(
        &self,
        actor: &User,
        original: &Job,
        planned: &mut Planned,
    ) -> Result<()> {
        // Only a group's own plan has the recipe.
        let wanted = match original.member {
            Some(member) => {
                self.jobs
                    .find(actor, Action::View, member.array)
                    .await?
                    .plan
                    .environment
            }
            None => original.plan.environment.clone(),
        };
        // A job that works in place reads its folder as that is now, where a wheel may have changed.
        let may_have_other_files =
            planned.plan.in_place.is_some() && !planned.environment_files.is_empty();
        if let Some(given) = &original.plan.given_environment
            && planned.plan.environment == wanted
            && !may_have_other_files
            && let Some(given) = self.environments.repeat(given).await?
        {
            planned.plan.give_environment(given);
        }
        Ok(())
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
            planned:
                Planned {
                    mut plan,
                    mut notes,
                    environment_files,
                    ..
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
        let StoredFiles {
            inputs,
            for_environment,
        } = self
            .store_inputs(actor, prepared.inputs, environment_files, upload)
            .await?;
        if plan.given_environment.is_none()
            && !declines_environment(&spec)
            && !self.is_repeat(actor, &plan, idempotency_key).await?
        {
            notes.extend(
                self.environments
                    .give(actor, &mut plan, for_environment, reuse_for(&spec), &lease)
                    .await?,
            );
        }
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
        self.uploads.forget(actor, sent_ahead);
        match reply.job {
            Some(job) => self.jobs.full_view(actor, Job::clone(&job)).await,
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

    /// Whether a job that wants an environment has been submitted under this key before. The queue
    /// then answers with that job, so no environment must be built for this one.
    async fn is_repeat(
        &self,
        actor: &User,
        plan: &Plan,
        idempotency_key: Option<&str>,
    ) -> Result<bool> {
        match idempotency_key {
            Some(key) if plan.environment.is_some() => Ok(self
                .store
                .job_with_idempotency_key(actor.id, key)
                .await?
                .is_some()),
            _ => Ok(false),
        }
    }

    /// Stores the inputs under the upload's lease, if their owner has room for them.
    async fn store_inputs(
        &self,
        actor: &User,
        inputs: Vec<Input>,
        for_environment: Vec<Input>,
        upload: Upload,
    ) -> Result<StoredFiles> {
        if inputs.is_empty() && for_environment.is_empty() {
            self.quotas.require_room_for_inputs(actor.id, &[]).await?;
            return Ok(StoredFiles::default());
        }

        // Storing a file moves it, and the two lists may have some in common.
        let (inputs, for_environment) =
            blocking(move || Ok((HashedFiles::of(inputs)?, HashedFiles::of(for_environment)?)))
                .await?;
        self.quotas
            .require_room_for_inputs(actor.id, &inputs.files)
            .await?;
        blocking(move || {
            // The whole upload moves here, since its folder has the files.
            let upload = upload;
            Ok(StoredFiles {
                inputs: inputs.keep(&upload.lease)?,
                for_environment: for_environment.keep(&upload.lease)?,
            })
        })
        .await
    }
}

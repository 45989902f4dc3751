//! Making jobs: from an upload, a folder at home, or an earlier job's inputs.

use std::collections::BTreeSet;

use skep_model::records::{Idempotency};
use skep_intake::{Planned, Prepared};
use skep_model::{FileOrigin, Job, JobFile, JobId, JobSpec, Launch, User};
use skep_protocol::rest;

use crate::jobs::shown_folder;
use crate::owner::Command;
use crate::queue::Submission;
use crate::upload::{Digested, blocking};
use crate::{Engine, Error, Result, Upload, now};

const MAX_SPEC_BYTES: usize = 100 << 10;
const MAX_KEY_BYTES: usize = 255;

/// A job that is planned. Its files are not stored yet, and last as long as `upload`.
struct Draft {
    spec: JobSpec,
    prepared: Prepared,
    planned: Planned,
    upload: Upload,
    /// What a rerun takes over from the original.
    inherited: Vec<JobFile>,
}

pub(crate) fn check_size(spec: &JobSpec) -> Result<()> {
    if serde_json::to_vec(spec).map_err(Error::internal)?.len() > MAX_SPEC_BYTES {
        return Err(Error::TooLarge(format!(
            "A spec may have at most {} KiB. Put long text in a file.",
            MAX_SPEC_BYTES >> 10
        )));
    }
    Ok(())
}

impl Engine {
    /// Returns once the job is on disk. A repeat of `idempotency_key` returns the first job.
    pub async fn submit(
        &self,
        actor: &User,
        spec: JobSpec,
        upload: Upload,
        idempotency_key: Option<&str>,
    ) -> Result<rest::Job> {
        let draft = self.draft_upload(actor, spec, upload).await?;
        self.make_job(actor, draft, idempotency_key).await
    }

    /// What [`Self::submit`] would do, or its refusal. Nothing is kept.
    pub async fn plan(&self, actor: &User, spec: JobSpec, upload: Upload) -> Result<rest::Plan> {
        let Draft {
            spec,
            prepared,
            planned:
                Planned {
                    plan,
                    main,
                    mut notes,
                    ..
                },
            upload,
            ..
        } = self.draft_upload(actor, spec, upload).await?;
        tokio::task::spawn_blocking(move || drop(upload));
        let mut job = Job::new(
            JobId(0),
            actor.id,
            actor.name.clone(),
            JobSpec::default(),
            plan.clone(),
            now(),
        );
        job.scheduling.awaiting = self.resolve(actor, &mut job.plan.depends_on, true).await?;
        let outlook = self.feeds.outlook();
        let jobs = job.run_count();
        let turn = self.shared.listings.take(actor.id).await;
        let (note, waiting) = blocking(move || {
            let _turn = turn;
            outlook.preview(job, now())
        })
        .await?;
        notes.extend(note);
        Ok(rest::Plan {
            run_command: match (&plan.launch, spec.program) {
                (Launch::Built, Some(program)) => skep_intake::run_command(&plan).replacen(
                    "PROGRAM",
                    program.trim_start_matches("./"),
                    1,
                ),
                _ => skep_intake::run_command(&plan),
            },
            main,
            sizes: plan.sizes().to_vec(),
            files: (prepared
                .inputs
                .iter()
                .filter(|input| !input.path.is_folder_mark())
                .count()
                - plan.left_out.len()) as u32,
            root: shown_folder(&plan.root),
            program: match plan.launch {
                Launch::Program(path) | Launch::Python(path) => Some(path),
                Launch::Built | Launch::Shell(_) => None,
            },
            name: plan.name,
            build_command: plan.build,
            mpi: plan.needs.mpi,
            queue: plan.needs.queue,
            jobs,
            waiting,
            ranks: plan.ranks,
            nodes: plan.nodes,
            threads: plan.threads,
            time_limit_s: plan.time_limit_s,
            memory_mb: plan.memory_mb,
            notes,
        })
    }

    /// A new job of the actor's from another's inputs, with none of its output.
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
        let mut upload = self.upload(actor);
        upload.take_turn_to_draft().await;
        let inputs = self
            .stored_inputs(&upload.lease, self.files_from(id, FileOrigin::Input).await?)
            .await?;
        // Looked at second, so that the files cannot have gone in between.
        let job = self.job_with_files(actor, id).await?;
        let prepared = Prepared {
            inputs,
            first: None,
            notes: Vec::new(),
        };
        let spec = self.whole_spec(actor, &job).await?;
        // What it waited for is past, even if its script says otherwise.
        let at_once = JobSpec {
            hold: job.plan.starts_held.then_some(false),
            earliest_start: job.plan.earliest_start.map(|_| job.submitted_at),
            depends_on: (!job.plan.depends_on.is_empty()).then(Vec::new),
            ..JobSpec::default()
        };
        let mut draft = self
            .draft(
                actor,
                spec.changed_by(at_once).changed_by(changes),
                upload,
                true,
                |_, _| Ok(prepared),
            )
            .await?;
        let plan = &draft.planned.plan;
        if plan.depends_on.is_empty() && !plan.starts_fresh {
            let inherited = self.inherited_by(&job).await?.files;
            draft.inherited = self.lease_contents(&draft.upload.lease, inherited).await?;
        }
        self.make_job(actor, draft, idempotency_key).await
    }

    /// For a member of an array, one that would make just that member again.
    pub(crate) async fn whole_spec(&self, actor: &User, job: &Job) -> Result<JobSpec> {
        let Some(member) = job.member else {
            return Ok(job.spec.clone());
        };
        Ok(
            match self
                .visible_job(actor, member.array)
                .await?
                .spec
                .changed_by(job.spec.clone())
            {
                study @ JobSpec {
                    scaling: Some(_), ..
                } => JobSpec {
                    scaling: None,
                    ranks: Some(job.plan.ranks),
                    nodes: job.plan.nodes,
                    ..study
                },
                array => JobSpec {
                    array: Some(member.index.to_string()),
                    ..array
                },
            },
        )
    }

    pub(crate) async fn files_from(&self, job: JobId, origin: FileOrigin) -> Result<Vec<JobFile>> {
        Ok(self.store.job_files_from(job, origin).await?)
    }

    async fn draft_upload(&self, actor: &User, spec: JobSpec, mut upload: Upload) -> Result<Draft> {
        if !upload.inputs.is_empty() || spec.template.is_some() || spec.folder.is_some() {
            upload.take_turn_to_draft().await;
        }
        let leaves_main_to_template =
            spec.template.is_some() && spec.main.as_deref().is_none_or(str::is_empty);
        let (mut spec, from_template) = self.apply_template(actor, spec).await?;
        let from_template = self.stored_inputs(&upload.lease, from_template).await?;
        let mut inputs = std::mem::take(&mut upload.inputs);
        let at_home = match &spec.folder {
            Some(folder) => {
                self.stored_inputs(&upload.lease, self.folder_contents(actor, folder).await?)
                    .await?
            }
            None => Vec::new(),
        };
        if inputs.is_empty() {
            spec.main.get_or_insert_default();
        }
        let has_files = !(inputs.is_empty() && at_home.is_empty() && from_template.is_empty());
        let limits = if has_files {
            self.unpacking_limits(actor.id).await?
        } else {
            self.settings.intake_limits()
        };
        self.draft(actor, spec, upload, has_files, move |spec, upload| {
            let mut taken: BTreeSet<_> = inputs.iter().map(|input| input.path.clone()).collect();
            inputs.extend(
                at_home
                    .into_iter()
                    .filter(|input| taken.insert(input.path.clone())),
            );
            let mut note = None;
            if leaves_main_to_template {
                note = skep_intake::prefer_own_program(spec, &inputs, &from_template)?;
            }
            inputs.extend(
                from_template
                    .into_iter()
                    .filter(|input| taken.insert(input.path.clone())),
            );

            let scratch = if inputs.is_empty() {
                Default::default()
            } else {
                upload.scratch()?
            };
            let mut prepared = skep_intake::prepare(spec, inputs, &scratch, limits)?;
            prepared.notes.extend(note);
            Ok(prepared)
        })
        .await
    }

    async fn draft(
        &self,
        actor: &User,
        mut spec: JobSpec,
        mut upload: Upload,
        has_files: bool,
        prepare: impl FnOnce(&mut JobSpec, &mut Upload) -> Result<Prepared> + Send + 'static,
    ) -> Result<Draft> {
        check_size(&spec)?;
        let cluster = self.cluster(actor);
        let most = self.settings.array_limit;
        let sends_mail = self.settings.mail.is_some();
        let has_address = self.settings.mail.is_some()
            && self
                .store
                .account(actor.name.as_str())
                .await?
                .is_some_and(|account| account.email.is_some());
        let is_quick = !has_files && spec.array.is_none();
        let plan = move || {
            let prepared = prepare(&mut spec, &mut upload)?;
            let mut planned = skep_intake::plan(&spec, &prepared, &cluster)?;
            if planned
                .plan
                .job_group
                .as_ref()
                .is_some_and(|array| array.member_count() > most.get())
            {
                return Err(Error::invalid(format!(
                    "An array may have at most {most} jobs. Submit it in parts."
                )));
            }
            let can_be_mailed = has_address || (sends_mail && planned.plan.mail_to.is_some());
            if !planned.plan.mail.is_empty() && !can_be_mailed {
                let why = if sends_mail {
                    "your account has no address"
                } else {
                    "this cluster sends none"
                };
                planned
                    .notes
                    .push(format!("The job asks for mail, and {why}."));
            }
            // The order of the upload is not stored, so what it decided is kept in the spec.
            let main = planned
                .main
                .as_ref()
                .filter(|_| !planned.main_was_guessed)
                .map(ToString::to_string);
            spec.main = (!prepared.inputs.is_empty()).then(|| main.unwrap_or_default());
            Ok(Draft {
                spec,
                prepared,
                planned,
                upload,
                inherited: Vec::new(),
            })
        };
        if is_quick {
            plan()
        } else {
            blocking(plan).await
        }
    }

    async fn make_job(
        &self,
        actor: &User,
        draft: Draft,
        idempotency_key: Option<&str>,
    ) -> Result<rest::Job> {
        let Draft {
            spec,
            prepared,
            planned: Planned {
                mut plan, notes, ..
            },
            upload,
            inherited,
        } = draft;
        plan.has_inherited_files = !inherited.is_empty();
        // Not strictly, or a script that submits a chain would fail or not by how soon its first job did.
        self.resolve(actor, &mut plan.depends_on, false).await?;
        let lease = upload.lease.clone();
        let named = upload.named.clone();
        let mut inputs = Vec::new();
        if prepared.inputs.is_empty() {
            self.require_room_for_inputs(actor.id, &[]).await?;
        } else {
            let digested = blocking(move || Digested::of(prepared.inputs)).await?;
            let contents: Vec<_> = digested.files.iter().map(JobFile::content).collect();
            self.require_room_for_inputs(actor.id, &contents).await?;
            let keeper = lease.clone();
            inputs = blocking(move || {
                let _scratch = upload;
                digested.keep(&keeper)
            })
            .await?;
        }
        let idempotency = idempotency_key
            .map(|key| idempotency(key, &spec, &inputs))
            .transpose()?;
        let mut earlier_build = None;
        if spec.rebuild != Some(true) {
            earlier_build = self.earlier_build(actor, &plan, &inputs, &lease).await?;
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
        let done = self
            .owner
            .ask(Command::Submit(Box::new(submission), lease))
            .await?;
        if !named.is_empty() {
            let uploads = self.store.uploads(skep_store::Uploader::User(actor.id));
            tokio::task::spawn_blocking(move || {
                named.iter().for_each(|digest| uploads.forget(digest))
            });
        }
        match done.committed {
            Some(job) => Ok(self.view(actor, Job::clone(&job))),
            None => {
                self.job(
                    actor,
                    done.job.expect("a submission is answered with a job"),
                )
                .await
            }
        }
    }
}

fn idempotency(key: &str, spec: &JobSpec, inputs: &[JobFile]) -> Result<Idempotency> {
    if !(1..=MAX_KEY_BYTES).contains(&key.len()) {
        return Err(Error::invalid(format!(
            "An Idempotency-Key has 1 to {MAX_KEY_BYTES} characters."
        )));
    }
    // A client that repeats a request may have written its files anew.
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

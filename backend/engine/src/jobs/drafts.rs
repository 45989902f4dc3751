//! Gathers a submission's files from its upload, a home folder and a template, and plans the job.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::Arc;

use skep_intake::{Cluster, Input, Planned, Prepared};
use skep_model::{FilePath, JobSpec, Plan, User};
use skep_store::Store;

use crate::content::Contents;
use crate::content::quota::Quotas;
use crate::content::upload::Upload;
use crate::homes::Homes;
use crate::homes::copies::FolderCopy;
use crate::jobs::templates::Templates;
use crate::queue::feed::QueueFeed;
use crate::settings::Settings;
use crate::support::blocking;
use crate::support::text::check_spec_size;
use crate::{Error, Result};

pub(crate) struct Drafts {
    pub store: Store,
    pub settings: Arc<Settings>,
    pub feed: Arc<QueueFeed>,
    pub contents: Arc<Contents>,
    pub quotas: Arc<Quotas>,
    pub homes: Arc<Homes>,
    pub templates: Arc<Templates>,
}

/// A job that has been planned. Its files are not stored yet, and last as long as `upload` does.
pub(crate) struct Draft {
    pub spec: JobSpec,
    pub prepared: Prepared,
    pub planned: Planned,
    pub upload: Upload,
}

/// The files of a submission, before archives are unpacked and the main file is found.
enum DraftFiles {
    /// Where two sources have the same path, the earlier one wins.
    New {
        uploaded: Vec<Input>,
        from_home: Vec<Input>,
        from_template: Vec<Input>,
        may_replace_main: bool,
        limits: skep_intake::Limits,
    },
    /// These were prepared when the original job was submitted.
    Rerun(Vec<Input>),
    /// The job works in `folder`. It has an uploaded script, or else is planned from copies of the
    /// folder's files.
    InPlace {
        folder: String,
        uploaded: Vec<Input>,
        copies: Vec<Input>,
        environment_files: Vec<Input>,
        limits: skep_intake::Limits,
    },
}

fn add_missing(inputs: &mut Vec<Input>, more: Vec<Input>) {
    let mut taken: BTreeSet<FilePath> = inputs.iter().map(|input| input.path.clone()).collect();
    for input in more {
        if taken.insert(input.path.clone()) {
            inputs.push(input);
        }
    }
}

impl DraftFiles {
    fn is_empty(&self) -> bool {
        match self {
            Self::New {
                uploaded,
                from_home,
                from_template,
                ..
            } => uploaded.is_empty() && from_home.is_empty() && from_template.is_empty(),
            Self::Rerun(inputs) => inputs.is_empty(),
            Self::InPlace {
                uploaded,
                copies,
                environment_files,
                ..
            } => uploaded.is_empty() && copies.is_empty() && environment_files.is_empty(),
        }
    }

    /// This blocks, unless there are no files.
    fn prepare(self, spec: &mut JobSpec, upload: &mut Upload) -> Result<Prepared> {
        let scratch = if self.is_empty() {
            PathBuf::new()
        } else {
            upload.scratch()?
        };
        match self {
            Self::InPlace {
                folder,
                uploaded,
                copies,
                environment_files,
                limits,
            } => Ok(skep_intake::prepare_in_place(
                folder,
                uploaded,
                copies,
                environment_files,
                &scratch,
                limits,
            )?),
            Self::Rerun(inputs) => Ok(Prepared {
                inputs,
                first: None,
                notes: Vec::new(),
                place: None,
            }),
            Self::New {
                uploaded: mut inputs,
                from_home,
                from_template,
                may_replace_main,
                limits,
            } => {
                add_missing(&mut inputs, from_home);
                let mut note = None;
                if may_replace_main {
                    note = skep_intake::prefer_own_program(spec, &inputs, &from_template)?;
                }
                add_missing(&mut inputs, from_template);

                let mut prepared = skep_intake::prepare(spec, inputs, &scratch, limits)?;
                prepared.notes.extend(note);
                Ok(prepared)
            }
        }
    }
}

impl Drafts {
    /// Returns what planning a job of this user's needs to know about the cluster.
    pub fn cluster_for(&self, actor: &User) -> Cluster {
        self.feed.cluster_for(actor, &self.settings)
    }

    pub async fn of_upload(
        &self,
        actor: &User,
        spec: JobSpec,
        mut upload: Upload,
    ) -> Result<Draft> {
        if !upload.inputs.is_empty()
            || spec.template.is_some()
            || spec.folder.is_some()
            || spec.works_in_place()
        {
            upload.acquire_permit_to_plan().await;
        }
        // Unless the user names a main file, their own program runs in place of the template's.
        let may_replace_main =
            spec.template.is_some() && spec.main.as_deref().is_none_or(str::is_empty);
        let (mut spec, template_files) = self.templates.apply(actor, spec).await?;
        let from_template = self
            .contents
            .as_inputs(&upload.lease, template_files)
            .await?;

        if spec.works_in_place() {
            let mut uploaded = std::mem::take(&mut upload.inputs);
            add_missing(&mut uploaded, from_template);
            return self.in_place(actor, spec, upload, uploaded).await;
        }

        let mut copy = FolderCopy::default();
        if let Some(folder) = &spec.folder {
            copy = self
                .homes
                .copy_folder(actor, folder, &mut upload, |_, _| true)
                .await?;
        }
        let from_home = copy.inputs;
        let uploaded = std::mem::take(&mut upload.inputs);
        if uploaded.is_empty() {
            // No file comes first, so the main one must be looked for.
            spec.main.get_or_insert_default();
        }

        let mut limits = self.settings.intake_limits();
        if uploaded.len() + from_home.len() + from_template.len() > 0 {
            limits = self.quotas.unpacking_limits(actor.id).await?;
        }
        let files = DraftFiles::New {
            uploaded,
            from_home,
            from_template,
            may_replace_main,
            limits,
        };
        let mut draft = self.plan(actor, spec, upload, files).await?;
        draft.planned.notes.extend(copy.note);
        Ok(draft)
    }

    /// `inputs` are those of the original job, and `upload` holds their contents.
    pub async fn of_rerun(
        &self,
        actor: &User,
        spec: JobSpec,
        upload: Upload,
        inputs: Vec<Input>,
    ) -> Result<Draft> {
        if spec.works_in_place() {
            return self.in_place(actor, spec, upload, inputs).await;
        }
        self.plan(actor, spec, upload, DraftFiles::Rerun(inputs))
            .await
    }

    async fn in_place(
        &self,
        actor: &User,
        mut spec: JobSpec,
        mut upload: Upload,
        uploaded: Vec<Input>,
    ) -> Result<Draft> {
        let typed = spec.folder.clone().unwrap_or_default();
        let folder = self.homes.resolve_folder(actor, &typed).await?;

        let mut copies = Vec::new();
        if uploaded.is_empty() && skep_intake::plans_from_folder(&spec) {
            spec.main.get_or_insert_default();
            let asked = spec.clone();
            let is_needed = move |path: &FilePath, size| {
                skep_intake::is_needed_for_planning(&asked, path, size)
            };
            copies = self
                .homes
                .copy_folder(actor, &typed, &mut upload, is_needed)
                .await?
                .inputs;
        }

        let environment_files = self
            .homes
            .copy_environment_files(actor, &typed, &spec, &mut upload)
            .await?;

        let limits = self.settings.intake_limits();
        self.plan(
            actor,
            spec,
            upload,
            DraftFiles::InPlace {
                folder,
                uploaded,
                copies,
                environment_files,
                limits,
            },
        )
        .await
    }

    async fn plan(
        &self,
        actor: &User,
        mut spec: JobSpec,
        mut upload: Upload,
        files: DraftFiles,
    ) -> Result<Draft> {
        check_spec_size(&spec)?;
        let cluster = self.cluster_for(actor);
        let is_quick = files.is_empty() && spec.array.is_none();
        let make_draft = move || {
            let prepared = files.prepare(&mut spec, &mut upload)?;
            let planned = skep_intake::plan(&spec, &prepared, &cluster)?;
            Ok(Draft {
                spec,
                prepared,
                planned,
                upload,
            })
        };
        // A job without files is planned in less time than a trip to another thread takes.
        let mut draft = if is_quick {
            make_draft()?
        } else {
            blocking(make_draft).await?
        };

        let limit = self.settings.array_limit;
        if draft
            .planned
            .plan
            .job_group
            .as_ref()
            .is_some_and(|group| group.member_count() > limit.get())
        {
            return Err(Error::invalid(format!(
                "An array may have at most {limit} jobs. Submit it in parts."
            )));
        }
        draft
            .planned
            .notes
            .extend(self.note_on_mail(actor, &draft.planned.plan).await?);

        // The order of the upload is not stored, so the main file that it decided is kept in the spec.
        draft.spec.main = match &draft.planned.main {
            _ if draft.prepared.inputs.is_empty() => None,
            Some(main) if !draft.planned.main_was_guessed => Some(main.to_string()),
            _ => Some(String::new()),
        };
        draft
            .prepared
            .inputs
            .retain(|input| draft.planned.keeps(&input.path));
        Ok(draft)
    }

    /// Says so if the job asks for mail that it cannot get.
    async fn note_on_mail(&self, actor: &User, plan: &Plan) -> Result<Option<String>> {
        if plan.mail.is_empty() {
            let note =
                "The job gives an address but does not say when to send mail, so it gets none.";
            return Ok(plan.mail_to.is_some().then(|| note.into()));
        }
        if self.settings.mail.is_none() {
            return Ok(Some(
                "The job asks for mail, and this cluster sends none.".into(),
            ));
        }
        let account = self.store.account(actor.name.as_str()).await?;
        let has_address =
            plan.mail_to.is_some() || account.is_some_and(|account| account.email.is_some());
        Ok(
            (!has_address)
                .then(|| "The job asks for mail, and your account has no address.".into()),
        )
    }
}

//! Job templates. Each user has their own, and an admin may publish theirs to everybody.

use std::sync::Arc;

use skep_intake::environment::{NO_ENVIRONMENT, names_a_file};
use skep_model::{Action, FileOrigin, JobFile, JobId, JobSpec, User};
use skep_protocol::rest;
use skep_protocol::rest::NewTemplate;
use skep_store::{Lease, Store, Template};

use crate::access::{Resource, allowed, authorize};
use crate::audit::log::AuditLog;
use crate::content::Contents;
use crate::content::quota::Quotas;
use crate::environments::Environments;
use crate::jobs::lookup::Jobs;
use crate::support::now;
use crate::support::text::{check_spec_size, non_blank, one_line};
use crate::{Error, Result};

const MAX_TEMPLATES: usize = 100;
const MAX_FILES_LISTED: u32 = 20;

pub struct Templates {
    pub(crate) store: Store,
    pub(crate) audit: Arc<AuditLog>,
    pub(crate) contents: Arc<Contents>,
    pub(crate) quotas: Arc<Quotas>,
    pub(crate) environments: Arc<Environments>,
    pub(crate) jobs: Arc<Jobs>,
}

fn resource(template: &Template) -> Resource<'static> {
    Resource::Template {
        owner: template.owner,
        is_published: template.is_published,
    }
}

impl Templates {
    async fn view(&self, actor: &User, template: Template) -> Result<rest::Template> {
        let files = self
            .store
            .template_files(template.id, MAX_FILES_LISTED)
            .await?;
        let paths = files
            .into_iter()
            .map(|file| file.path)
            .filter(|path| !path.is_folder_mark());
        Ok(rest::Template {
            actions: allowed(
                actor,
                [Action::Publish, Action::Delete],
                resource(&template),
            ),
            id: template.id,
            name: template.name,
            about: template.about,
            owner: template.owner_name,
            published: template.is_published,
            spec: template.spec,
            files: paths.collect(),
            saved_at: template.saved_at,
        })
    }

    /// Lists the actor's own templates and the published ones, sorted by name.
    pub async fn list(&self, actor: &User) -> Result<Vec<rest::Template>> {
        let templates = self.store.templates(actor.id).await?;
        futures_util::future::try_join_all(
            templates
                .into_iter()
                .map(|template| self.view(actor, template)),
        )
        .await
    }

    async fn find(&self, actor: &User, action: Action, id: i64) -> Result<Template> {
        let visible = self.store.templates(actor.id).await?;
        let template = visible
            .into_iter()
            .find(|template| template.id == id)
            .ok_or_else(|| Error::NotFound(format!("template {id}")))?;
        authorize(actor, action, resource(&template))?;
        Ok(template)
    }

    pub async fn save(&self, actor: &User, new: NewTemplate) -> Result<rest::Template> {
        let name = one_line("A template's name", &new.name, 1..=60)?.to_owned();
        let about = one_line("What a template is about", &new.about, 0..=300)?.to_owned();
        self.check_name(actor, &name, new.replace).await?;
        if new.spec.folder.is_some() || new.spec.template.is_some() {
            return Err(Error::invalid(
                "A template cannot name a folder or another template. Make it from a job.",
            ));
        }

        let lease = self.store.blobs.lease();
        let (spec, files) = match new.job {
            Some(job) => {
                self.take_from_job(actor, job, new.with_files.unwrap_or(true), &lease)
                    .await?
            }
            None => Default::default(),
        };
        self.quotas
            .require_room_for_inputs(actor.id, &files)
            .await?;
        let spec = spec.changed_by(new.spec);
        check_spec_size(&spec)?;

        let template = Template {
            id: 0,
            owner: actor.id,
            owner_name: actor.name.clone(),
            name,
            about,
            is_published: false,
            spec,
            saved_at: now(),
        };
        let id = self.store.save_template(&template, &files).await?;
        let saved = self.find(actor, Action::View, id).await?;
        if saved.is_published {
            let message = format!("The published template \"{}\" was replaced.", saved.name);
            self.audit.record(actor, "template_changed", message).await;
        }
        self.view(actor, saved).await
    }

    /// Refuses a name under which the actor may not save.
    async fn check_name(&self, actor: &User, name: &str, replace: bool) -> Result<()> {
        let mut own = self.store.templates(actor.id).await?;
        own.retain(|template| template.owner == actor.id);
        match own.iter().find(|template| template.name == name) {
            Some(old) if replace => authorize(actor, Action::Change, resource(old)),
            Some(_) => Err(Error::NameTaken(format!(
                "You have a template \"{name}\". Choose another name, or ask to replace it."
            ))),
            None if own.len() >= MAX_TEMPLATES => Err(Error::OverQuota(format!(
                "You may have {MAX_TEMPLATES} templates. Delete one first."
            ))),
            None => Ok(()),
        }
    }

    async fn take_from_job(
        &self,
        actor: &User,
        id: JobId,
        with_files: bool,
        lease: &Lease,
    ) -> Result<(JobSpec, Vec<JobFile>)> {
        // A template has the whole spec, which a share does not show.
        let job = self.jobs.find(actor, Action::Rerun, id).await?;
        // These fields were about one occasion, or about one user.
        let spec = JobSpec {
            folder: None,
            hold: None,
            earliest_start: None,
            depends_on: None,
            mail_to: None,
            ..self.jobs.spec_to_repeat(actor, &job).await?
        };
        if !with_files {
            let environment = spec.environment.clone().filter(|text| !names_a_file(text));
            return Ok((
                JobSpec {
                    environment,
                    main: None,
                    root: None,
                    ..spec
                },
                Vec::new(),
            ));
        }

        let files = self.store.job_files_from(id, FileOrigin::Input).await?;
        let files = self.contents.hold(lease, files).await?;
        // The job is looked at again, so that its files cannot have been removed in between.
        self.jobs.find_with_files(actor, Action::Rerun, id).await?;
        Ok((spec, files))
    }

    /// Publishes or withdraws a template.
    pub async fn publish(
        &self,
        actor: &User,
        id: i64,
        is_published: bool,
    ) -> Result<rest::Template> {
        // This affects everybody, so a user gets the same refusal whichever template they name.
        authorize(actor, Action::Publish, Resource::Cluster)?;
        let template = self.find(actor, Action::Publish, id).await?;
        let name = &template.name;
        if is_published {
            self.check_environment(actor, &template).await?;
        }
        if !self.store.publish_template(id, is_published).await? {
            return Err(Error::NameTaken(format!(
                "Another template \"{name}\" is published. Withdraw that first."
            )));
        }

        let done = if is_published {
            "published"
        } else {
            "withdrawn"
        };
        self.audit
            .record(
                actor,
                &format!("template_{done}"),
                format!("The template \"{name}\" was {done}."),
            )
            .await;
        self.view(
            actor,
            Template {
                is_published,
                ..template
            },
        )
        .await
    }

    /// A template only names its environment, and each user's job looks that name up for itself.
    async fn check_environment(&self, actor: &User, template: &Template) -> Result<()> {
        let Some(text) = non_blank(&template.spec.environment) else {
            return Ok(());
        };
        if names_a_file(text) || text.eq_ignore_ascii_case(NO_ENVIRONMENT) {
            return Ok(());
        }

        match self
            .environments
            .published_to_everybody(actor, text)
            .await?
        {
            Some(_) => Ok(()),
            None => Err(Error::WrongState(format!(
                "The template uses the environment \"{text}\", which others do not have. Publish that first."
            ))),
        }
    }

    pub async fn delete(&self, actor: &User, id: i64) -> Result<()> {
        let template = self.find(actor, Action::Delete, id).await?;
        self.store.delete_template(id).await?;
        if template.is_published {
            let message = format!("The published template \"{}\" was deleted.", template.name);
            self.audit.record(actor, "template_deleted", message).await;
        }
        Ok(())
    }

    /// Returns the spec with all that its template adds, and that template's files.
    pub(crate) async fn apply(
        &self,
        actor: &User,
        mut spec: JobSpec,
    ) -> Result<(JobSpec, Vec<JobFile>)> {
        let Some(name) = spec.template.take() else {
            return Ok((spec, Vec::new()));
        };
        // The actor's own templates come first. A published one of the same name is reached as OWNER/NAME.
        let visible = self.store.templates(actor.id).await?;
        let by_name = visible.iter().find(|template| template.name == name.trim());
        let by_owner = || {
            visible.iter().find(|template| {
                format!("{}/{}", template.owner_name, template.name) == name.trim()
            })
        };
        let template = by_name
            .or_else(by_owner)
            .ok_or_else(|| Error::invalid(format!("There is no template \"{name}\".")))?;

        // An empty `main` asks Skep to look for the main file, which it need not do if the template names one.
        if template.spec.main.is_some() {
            spec.main.take_if(|main| main.is_empty());
        }
        let files = self.store.template_files(template.id, u32::MAX).await?;
        Ok((template.spec.clone().changed_by(spec), files))
    }
}

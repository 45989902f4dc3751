//! Job templates. Each user has their own, and an admin may publish theirs to everybody.

use skep_model::{FileOrigin, JobFile, JobSpec, User};
use skep_protocol::rest::{self, NewTemplate};
use skep_store::Template;

use crate::submit::check_size;
use crate::{Engine, Error, Result, now, one_line, require_admin};

const MAX_TEMPLATES: usize = 100;
const FILES_LISTED: u32 = 20;

impl Engine {
    async fn shown_template(&self, template: Template) -> Result<rest::Template> {
        let Template {
            id,
            owner_name: owner,
            name,
            about,
            is_published: published,
            spec,
            saved_at,
            ..
        } = template;
        let files = self
            .store
            .template_files(id, FILES_LISTED)
            .await?
            .into_iter()
            .map(|file| file.path);
        let files = files.filter(|path| !path.is_folder_mark()).collect();
        Ok(rest::Template {
            id,
            name,
            about,
            owner,
            published,
            spec,
            files,
            saved_at,
        })
    }

    /// The actor's own and the published ones, by name.
    pub async fn templates(&self, actor: &User) -> Result<Vec<rest::Template>> {
        let all = self.store.templates(actor.id).await?.into_iter();
        futures_util::future::try_join_all(all.map(|template| self.shown_template(template))).await
    }

    async fn visible_template(&self, actor: &User, id: i64) -> Result<Template> {
        let found = self
            .store
            .templates(actor.id)
            .await?
            .into_iter()
            .find(|template| template.id == id);
        found.ok_or_else(|| Error::NotFound(format!("template {id}")))
    }

    pub async fn save_template(&self, actor: &User, new: NewTemplate) -> Result<rest::Template> {
        let name = one_line("A template's name", &new.name, 1..=60)?.to_owned();
        let about = one_line("What a template is about", &new.about, 0..=300)?.to_owned();
        let mut own = self.store.templates(actor.id).await?;
        own.retain(|template| template.owner == actor.id);
        match own.iter().find(|template| template.name == name) {
            Some(_) if !new.replace => {
                return Err(Error::NameTaken(format!(
                    "You have a template \"{name}\". Choose another name, or ask to replace it."
                )));
            }
            Some(old) if old.is_published => require_admin(actor)?,
            None if own.len() >= MAX_TEMPLATES => {
                return Err(Error::OverQuota(format!(
                    "You may have {MAX_TEMPLATES} templates. Delete one first."
                )));
            }
            _ => {}
        }
        if new.spec.folder.is_some() || new.spec.template.is_some() {
            return Err(Error::invalid(
                "A template cannot name a folder or another template. Make it from a job.",
            ));
        }
        let mut spec = JobSpec::default();
        let mut files = Vec::new();
        let lease = self.store.blobs.lease();
        if let Some(id) = new.job {
            let job = self.visible_job(actor, id).await?;
            // What it waited for is past.
            spec = JobSpec {
                folder: None,
                hold: None,
                earliest_start: None,
                depends_on: None,
                mail_to: None,
                ..self.whole_spec(actor, &job).await?
            };
            if new.with_files == Some(false) {
                spec.main = None;
                spec.root = None;
            } else {
                files = self
                    .lease_contents(&lease, self.files_from(id, FileOrigin::Input).await?)
                    .await?;
                self.job_with_files(actor, id).await?;
            }
        }
        self.require_room_for_inputs(
            actor.id,
            &Vec::from_iter(files.iter().map(JobFile::content)),
        )
        .await?;
        let spec = spec.changed_by(new.spec);
        check_size(&spec)?;
        let owner = actor.id;
        let owner_name = actor.name.clone();
        let template = Template {
            id: 0,
            owner,
            owner_name,
            name,
            about,
            is_published: false,
            spec,
            saved_at: now(),
        };
        let saved = self
            .visible_template(actor, self.store.save_template(&template, &files).await?)
            .await?;
        if saved.is_published {
            self.record(
                actor,
                "template_changed",
                format!("The published template \"{}\" was replaced.", saved.name),
            )
            .await;
        }
        self.shown_template(saved).await
    }

    pub async fn publish_template(
        &self,
        actor: &User,
        id: i64,
        is_published: bool,
    ) -> Result<rest::Template> {
        require_admin(actor)?;
        let template @ Template { .. } = self.visible_template(actor, id).await?;
        let name = &template.name;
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
        self.record(
            actor,
            &format!("template_{done}"),
            format!("The template \"{name}\" was {done}."),
        )
        .await;
        self.shown_template(Template {
            is_published,
            ..template
        })
        .await
    }

    pub async fn delete_template(&self, actor: &User, id: i64) -> Result<()> {
        let Template {
            owner,
            name,
            is_published,
            ..
        } = self.visible_template(actor, id).await?;
        if owner != actor.id {
            require_admin(actor)?;
        }
        self.store.delete_template(id).await?;
        if is_published {
            self.record(
                actor,
                "template_deleted",
                format!("The published template \"{name}\" was deleted."),
            )
            .await;
        }
        Ok(())
    }

    /// The spec with all that its template adds, and that template's files.
    pub(crate) async fn apply_template(
        &self,
        actor: &User,
        mut spec: JobSpec,
    ) -> Result<(JobSpec, Vec<JobFile>)> {
        let Some(name) = spec.template.take() else {
            return Ok((spec, Vec::new()));
        };
        // The actor's own come first. One with the same name that is published is reached as OWNER/NAME.
        let mut all = self.store.templates(actor.id).await?;
        let by_name = all.iter().position(|template| template.name == name.trim());
        let by_owner = || {
            all.iter().position(|template| {
                format!("{}/{}", template.owner_name, template.name) == name.trim()
            })
        };
        let found = by_name
            .or_else(by_owner)
            .map(|place| all.swap_remove(place));
        let template =
            found.ok_or_else(|| Error::invalid(format!("There is no template \"{name}\".")))?;
        // Clients send this for "look for it", which the template need not.
        spec.main
            .take_if(|main| main.is_empty() && template.spec.main.is_some());
        Ok((
            template.spec.changed_by(spec),
            self.store.template_files(template.id, u32::MAX).await?,
        ))
    }
}

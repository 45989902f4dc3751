//! Makes, publishes and deletes the environments that users name.

use std::sync::Arc;

use skep_model::{Action, Audience, Name, User};
use skep_protocol::rest::{self, NewEnvironment};
use skep_store::EnvironmentRecord;

use super::Environments;
use super::building::BuildRequest;
use super::lookup::view;
use super::recipes::Source;
use crate::access::{Resource, authorize_environments, may};
use crate::content::upload::Upload;
use crate::queue::commands::Command;
use crate::support::text::non_blank;
use crate::support::{blocking, to_the_end};
use crate::{Error, Result};

const MAX_NAMED_ENVIRONMENTS: usize = 50;

/// Returns the words for an environment in the audit log.
fn describe(record: &EnvironmentRecord) -> String {
    match &record.name {
        Some(name) => format!("The environment \"{name}\" of {}", record.owner_name),
        None => format!("Environment {} of {}", record.id, record.owner_name),
    }
}

impl Environments {
    /// Returns once the job that builds the environment is on disk. The upload has any files to read.
    pub async fn create(
        self: &Arc<Self>,
        actor: &User,
        new: NewEnvironment,
        mut upload: Upload,
    ) -> Result<rest::Environment> {
        authorize_environments(actor)?;
        let name = skep_intake::environment::check_name(new.name.trim())?;
        let queue = non_blank(&new.queue).map(String::from);

        upload.acquire_permit_to_plan().await;
        let inputs = upload.inputs.clone();
        let reading = blocking(move || {
            Ok(skep_intake::environment::read_request(
                &new.packages,
                new.conda,
                &inputs,
            )?)
        })
        .await?;
        let source = Source::store(reading.recipe, upload.inputs.clone(), &upload.lease).await?;

        let request = BuildRequest {
            name: Some(name.clone()),
            source,
            queue,
            near: None,
            notes: reading.notes,
        };
        let environments = self.clone();
        let owner = actor.clone();
        let id = to_the_end(async move {
            let _ordering = environments.ordering.lock().await;
            let published = environments.check_name(&owner, &name).await?;
            let record = environments
                .order(&owner, request, upload.lease.clone())
                .await?;
            environments.uploads.forget(&owner, upload.named.clone());
            if let Some(published) = published {
                let message = format!(
                    "{} is published, and is being replaced.",
                    describe(&published)
                );
                environments
                    .audit
                    .record(&owner, "environment_changed", message)
                    .await;
            }
            Ok(record.id)
        });
        self.get(actor, id.await?).await
    }

    /// Refuses a name under which the actor may not build. Returns the published environment that
    /// the new one would replace, if there is one.
    async fn check_name(&self, actor: &User, name: &Name) -> Result<Option<EnvironmentRecord>> {
        let mut own = self.store.environments_for(actor, None).await?;
        own.retain(|record| record.owner == actor.id && record.name.is_some());
        let (namesakes, others): (Vec<_>, Vec<_>) = own
            .into_iter()
            .partition(|record| record.name.as_ref() == Some(name));

        if let Some(job) = namesakes
            .iter()
            .find(|record| record.is_building())
            .and_then(|record| record.build_job)
        {
            return Err(Error::WrongState(format!(
                "Job {job} is still building \"{name}\". Wait for that job, or cancel it."
            )));
        }
        if namesakes.is_empty() && others.len() >= MAX_NAMED_ENVIRONMENTS {
            return Err(Error::OverQuota(format!(
                "You may have {MAX_NAMED_ENVIRONMENTS} named environments. Delete one first."
            )));
        }

        let published = namesakes
            .into_iter()
            .find(|record| record.audience.is_some());
        if let Some(published) = &published {
            self.find(actor, Action::Change, published.id).await?;
        }
        Ok(published)
    }

    /// Publishes or withdraws an environment. An admin publishes to everybody. Anybody can make a
    /// course, so a teacher publishes only to the members of their own.
    pub async fn publish(
        &self,
        actor: &User,
        id: i64,
        is_published: bool,
    ) -> Result<rest::Environment> {
        let (record, standing) = self.find(actor, Action::Publish, id).await?;
        let Some(name) = record.name.as_ref() else {
            return Err(Error::WrongState(
                "Only an environment that has a name can be published.".into(),
            ));
        };
        if record.manifest.is_none() {
            return Err(Error::WrongState(format!(
                "\"{name}\" is not built, so it cannot be published."
            )));
        }

        let (audience, done) = match (is_published, may(actor, Action::Publish, Resource::Cluster))
        {
            (false, _) => (None, "withdrawn"),
            (true, true) => (Some(Audience::Everybody), "published"),
            (true, false) => (Some(Audience::Courses), "published"),
        };
        // What its owner builds next under this name would reach everybody without an admin's word.
        let _ordering = self.ordering.lock().await;
        let building = self.store.environment_replacing(id).await?;
        if let Some(job) = building
            && audience == Some(Audience::Everybody)
            && record.owner != actor.id
        {
            return Err(Error::WrongState(format!(
                "Job {job} is building a new \"{name}\". Publish that once it is ready."
            )));
        }
        if !self.store.publish_environment(id, audience).await? {
            return Err(Error::NameTaken(format!(
                "Another environment \"{name}\" is published. Withdraw that first."
            )));
        }

        if audience != record.audience {
            let message = format!("{} was {done}.", describe(&record));
            self.audit
                .record(actor, &format!("environment_{done}"), message)
                .await;
        }
        Ok(view(
            actor,
            EnvironmentRecord { audience, ..record },
            standing,
        ))
    }

    /// Frees the name at once. The files stay for as long as a job, an assignment or a shell has
    /// the environment. A build that is under way is cancelled.
    pub async fn delete(&self, actor: &User, id: i64) -> Result<()> {
        let (record, _) = self.find(actor, Action::Delete, id).await?;
        if record.key.is_none() {
            return Err(Error::NotFound(format!("environment {id}")));
        }

        self.store.retire_environment(id).await?;
        if let Some(job) = record.build_job
            && record.is_building()
        {
            self.queue
                .ask(Command::Cancel {
                    job,
                    by: actor.name.clone(),
                })
                .await?;
        }
        self.queue.ask(Command::DropUnusedEnvironments).await?;

        if record.audience.is_some() || record.owner != actor.id {
            self.audit
                .record(
                    actor,
                    "environment_deleted",
                    format!("{} was deleted.", describe(&record)),
                )
                .await;
        }
        Ok(())
    }
}

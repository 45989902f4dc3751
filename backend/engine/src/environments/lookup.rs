//! Finds, lists and shows environments. One that the actor may not see does not exist for them.

use skep_model::words::join;
use skep_model::{Action, Audience, ENVIRONMENT_ID_PREFIX, User};
use skep_protocol::rest::{self, EnvironmentState};
use skep_store::EnvironmentRecord;

use super::Environments;
use crate::access::{Resource, allowed, authorize, may};
use crate::{Error, Result};

/// A message on a name that is unknown lists at most this many that are known.
const MAX_NAMES_OFFERED: usize = 10;

/// What the rules need to know about the actor and an environment, besides its row.
#[derive(Clone, Copy)]
pub(super) struct Standing {
    pub is_published_to_actor: bool,
    pub actor_teaches: bool,
}

pub(super) fn resource(record: &EnvironmentRecord, standing: Standing) -> Resource<'static> {
    Resource::Environment {
        id: record.id,
        owner: record.owner,
        is_for_everybody: record.audience == Some(Audience::Everybody),
        is_published_to_actor: standing.is_published_to_actor,
        actor_teaches: standing.actor_teaches,
    }
}

pub(super) fn view(
    actor: &User,
    record: EnvironmentRecord,
    standing: Standing,
) -> rest::Environment {
    let state = match (&record.manifest, &record.failure) {
        (Some(_), _) => EnvironmentState::Ready,
        (None, Some(_)) => EnvironmentState::Failed,
        (None, None) => EnvironmentState::Building,
    };
    let mut possible = Vec::new();
    if record.name.is_some() && state == EnvironmentState::Ready {
        possible.push(Action::Publish);
    }
    if record.key.is_some() {
        possible.push(Action::Delete);
    }
    let can_read_log = |&id: &_| {
        record.has_build_log
            && may(
                actor,
                Action::View,
                Resource::Job {
                    id,
                    owner: record.owner,
                    is_from_home: false,
                },
            )
    };

    rest::Environment {
        actions: allowed(actor, possible, resource(&record, standing)),
        build_job: record.build_job.filter(can_read_log),
        id: record.id,
        name: record.name,
        owner: record.owner_name,
        published_to: record.audience,
        state,
        failure: record.failure,
        conda: record.recipe.conda,
        pip: record.recipe.pip,
        manifest: record.manifest,
        stored_bytes: record.stored_bytes,
        created_at: record.created_at,
    }
}

/// Orders the environments that share a name. The name means the one with the lowest rank. A teacher
/// can add anybody to a course, so a teacher's environment never hides the admin's.
fn rank(actor: &User, record: &EnvironmentRecord) -> u8 {
    match record.audience {
        _ if record.owner == actor.id => 0,
        Some(Audience::Everybody) => 1,
        Some(Audience::Courses) | None => 2,
    }
}

/// Whether `text` has found a teacher's environment without naming that teacher, who may be anybody.
pub(crate) fn is_taken_on_trust(actor: &User, text: &str, record: &EnvironmentRecord) -> bool {
    record.audience == Some(Audience::Courses) && record.owner != actor.id && !text.contains('/')
}

impl Environments {
    /// Lists the actor's own environments and those that are published to them. They are sorted by
    /// name, and those without a name come last.
    pub async fn list(&self, actor: &User) -> Result<Vec<rest::Environment>> {
        let actor_teaches = self.store.teaches_a_course(actor).await?;
        let mut records = self.store.environments_for(actor, None).await?;
        records.sort_by_cached_key(|record| {
            (
                record.name.is_none(),
                record.name.clone(),
                rank(actor, record),
            )
        });
        let shown = |record: EnvironmentRecord| {
            let standing = Standing {
                is_published_to_actor: record.audience.is_some(),
                actor_teaches,
            };
            view(actor, record, standing)
        };
        Ok(records.into_iter().map(shown).collect())
    }

    pub async fn get(&self, actor: &User, id: i64) -> Result<rest::Environment> {
        let (record, standing) = self.find(actor, Action::View, id).await?;
        Ok(view(actor, record, standing))
    }

    /// Returns the environment that a job of the actor's would get under this name.
    pub async fn get_named(&self, actor: &User, name: &str) -> Result<rest::Environment> {
        match self.find_named(actor, name).await? {
            Some(record) => self.get(actor, record.id).await,
            None => Err(Error::NotFound(format!("environment \"{name}\""))),
        }
    }

    /// Returns the environment, if the actor may take this action on it.
    pub(super) async fn find(
        &self,
        actor: &User,
        action: Action,
        id: i64,
    ) -> Result<(EnvironmentRecord, Standing)> {
        let record = self.store.environment(id).await?;
        let record = record.ok_or_else(|| Error::NotFound(format!("environment {id}")))?;

        let mut is_published_to_actor = false;
        if let Some(name) = &record.name
            && record.audience.is_some()
        {
            let visible = self
                .store
                .environments_for(actor, Some(name.as_str()))
                .await?;
            is_published_to_actor = visible.iter().any(|other| other.id == id);
        }
        let standing = Standing {
            is_published_to_actor,
            actor_teaches: self.store.teaches_a_course(actor).await?,
        };
        authorize(actor, action, resource(&record, standing))?;
        Ok((record, standing))
    }

    /// Lists the environments that `NAME` or `OWNER/NAME` could mean to the actor.
    async fn all_named(&self, actor: &User, text: &str) -> Result<Vec<EnvironmentRecord>> {
        let Some((owner, name)) = text.trim().rsplit_once('/') else {
            return Ok(self
                .store
                .environments_for(actor, Some(text.trim()))
                .await?);
        };
        let mut records = self.store.environments_for(actor, Some(name)).await?;
        records.retain(|record| record.owner_name.as_str().eq_ignore_ascii_case(owner));
        Ok(records)
    }

    /// Finds the environment that `NAME` or `OWNER/NAME` means to the actor.
    pub(crate) async fn find_named(
        &self,
        actor: &User,
        text: &str,
    ) -> Result<Option<EnvironmentRecord>> {
        let name = text.trim();
        let mut records = self.all_named(actor, name).await?;
        let best = records.iter().map(|record| rank(actor, record)).min();
        records.retain(|record| Some(rank(actor, record)) == best);

        if records
            .iter()
            .any(|record| record.owner != records[0].owner)
        {
            let full_names = records
                .iter()
                .map(|record| format!("{}/{name}", record.owner_name));
            return Err(Error::invalid(format!(
                "Several teachers have published an environment \"{name}\". Write one of {}.",
                join(full_names)
            )));
        }
        Ok(records.into_iter().next())
    }

    /// Finds an environment that the actor wants to work in. It is ready, or is being built.
    pub(crate) async fn find_usable(&self, actor: &User, text: &str) -> Result<EnvironmentRecord> {
        let id = text.trim().strip_prefix(ENVIRONMENT_ID_PREFIX);
        let record = match id.and_then(|id| id.parse().ok()) {
            Some(id) => self.find(actor, Action::View, id).await?.0,
            None => self.find_trusted(actor, text).await?,
        };
        match &record.failure {
            Some(failure) => Err(Error::invalid(format!(
                "The environment \"{text}\" was not built. Make it again. {failure}"
            ))),
            None => Ok(record),
        }
    }

    async fn find_trusted(&self, actor: &User, name: &str) -> Result<EnvironmentRecord> {
        let Some(record) = self.find_named(actor, name).await? else {
            return Err(self.unknown_name(actor, name).await?);
        };
        if is_taken_on_trust(actor, name, &record) {
            self.check_same_publisher(actor, &record).await?;
        }
        Ok(record)
    }

    /// Refuses a teacher's environment if the actor's jobs have had another owner's under its name.
    /// Otherwise anybody could lie in wait for that one to be withdrawn.
    async fn check_same_publisher(&self, actor: &User, record: &EnvironmentRecord) -> Result<()> {
        let Some(name) = &record.name else {
            return Ok(());
        };
        let owner = &record.owner_name;
        match self.store.last_publisher_of(name, actor.id).await? {
            Some(earlier) if earlier != *owner => Err(Error::invalid(format!(
                "Your last job in \"{name}\" had the environment of {earlier}, and the name now means \
                 that of {owner}. If you trust its code, write \"{owner}/{name}\"."
            ))),
            _ => Ok(()),
        }
    }

    pub(crate) async fn published_to_everybody(
        &self,
        actor: &User,
        text: &str,
    ) -> Result<Option<EnvironmentRecord>> {
        let records = self.all_named(actor, text).await?;
        Ok(records
            .into_iter()
            .find(|record| record.audience == Some(Audience::Everybody)))
    }

    async fn unknown_name(&self, actor: &User, text: &str) -> Result<Error> {
        let records = self.store.environments_for(actor, None).await?;
        let mut names: Vec<_> = records
            .into_iter()
            .filter_map(|record| record.name)
            .collect();
        names.sort();
        names.dedup();
        names.truncate(MAX_NAMES_OFFERED);

        let advice = if names.is_empty() {
            "Make one with \"skep environments create\", or on the Environments page.".to_owned()
        } else {
            format!("You can use {}.", join(names))
        };
        Ok(Error::invalid(format!(
            "There is no environment \"{text}\". {advice}"
        )))
    }
}

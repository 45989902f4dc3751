//! Chooses the environment that a job, a shell or an assignment gets, and has it built if it is new.

use std::sync::Arc;

use skep_model::{
    GivenEnvironment, Interaction, JobFile, NodeRequirements, Plan, User, WantedEnvironment,
};
use skep_store::{EnvironmentRecord, Lease};

use super::Environments;
use super::building::BuildRequest;
use super::recipes::{Source, has_jupyterlab};
use crate::support::{now, to_the_end};
use crate::{Error, Result};

/// Another user's build is taken over for this long. After that, a recipe without exact versions
/// should get newer ones.
const SHARED_FOR_MS: i64 = 7 * 24 * 3600 * 1000;

/// What a job's wish comes to.
enum Choice {
    Existing(Box<EnvironmentRecord>),
    /// The environment has no name, and may or may not have been built before.
    Described(Source),
}

/// Whether an environment that was built from the same recipe may be used.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Reuse {
    Allowed,
    Never,
}

/// Returns the note that tells a job's owner where its environment comes from, if that is not obvious.
fn origin_note(actor: &User, record: &EnvironmentRecord) -> Option<String> {
    if record.is_building() {
        return Some(format!(
            "Its environment is built by job {}, whose log shows what is installed.",
            record.build_job?
        ));
    }
    let name = record.name.as_ref()?;
    (record.owner != actor.id).then(|| {
        format!(
            "It uses the published environment \"{name}\" of {}.",
            record.owner_name
        )
    })
}

impl Environments {
    /// Gives a job the environment that its plan wants, and returns any note for it. `lease` holds
    /// the `files` of its recipe.
    pub(crate) async fn give(
        self: &Arc<Self>,
        actor: &User,
        plan: &mut Plan,
        files: Vec<JobFile>,
        reuse: Reuse,
        lease: &Lease,
    ) -> Result<Option<String>> {
        let record = match self.find_for(actor, plan, files, reuse, lease).await? {
            None => return Ok(None),
            Some(Choice::Existing(record)) => *record,
            Some(Choice::Described(source)) => {
                // A job that is refused must not leave a build behind.
                self.check_feasible(actor, plan.clone()).await?;
                self.obtain(actor, source, Some(plan.needs.clone()), reuse, lease)
                    .await?
            }
        };
        plan.give_environment(record.given());
        Ok(origin_note(actor, &record))
    }

    /// Does as [`Self::give`] does, but builds nothing. The plan is left alone unless its environment
    /// is ready.
    pub(crate) async fn preview(
        &self,
        actor: &User,
        plan: &mut Plan,
        files: Vec<JobFile>,
        reuse: Reuse,
        lease: &Lease,
    ) -> Result<Option<String>> {
        let record = match self.find_for(actor, plan, files, reuse, lease).await? {
            None => return Ok(None),
            Some(Choice::Existing(record)) => *record,
            Some(Choice::Described(source)) => {
                let request = BuildRequest::without_name(source, Some(plan.needs.clone()));
                self.plan_build(actor, &request).await?;
                let note = "Its environment is new, so the job first waits for that to be built.";
                return Ok(Some(note.into()));
            }
        };
        if !record.is_building() {
            plan.give_environment(record.given());
        }
        Ok(origin_note(actor, &record))
    }

    /// Returns an environment that an earlier job had, unless that was never built.
    pub(crate) async fn repeat(
        &self,
        given: &GivenEnvironment,
    ) -> Result<Option<GivenEnvironment>> {
        let record = self.store.environment(given.id).await?;
        let usable = record.filter(|record| record.is_building() || record.archive.is_some());
        Ok(usable.map(|record| GivenEnvironment {
            name: given.name.clone(),
            ..record.given()
        }))
    }

    /// Does as [`Self::choose`] does, but takes the actor's own build of a recipe if there is one.
    async fn find_for(
        &self,
        actor: &User,
        plan: &Plan,
        files: Vec<JobFile>,
        reuse: Reuse,
        lease: &Lease,
    ) -> Result<Option<Choice>> {
        let choice = self.choose(actor, plan, files, lease).await?;
        if let Some(Choice::Described(source)) = &choice
            && let Some(record) = self
                .find_own(actor, source, Some(&plan.needs), reuse)
                .await?
        {
            return Ok(Some(Choice::Existing(record.into())));
        }
        Ok(choice)
    }

    /// Returns the environment that the plan wants, with JupyterLab added for a notebook.
    async fn choose(
        &self,
        actor: &User,
        plan: &Plan,
        files: Vec<JobFile>,
        lease: &Lease,
    ) -> Result<Option<Choice>> {
        let wanted = match &plan.environment {
            None => None,
            Some(WantedEnvironment::Named(name)) => Some(Choice::Existing(
                self.find_usable(actor, name).await?.into(),
            )),
            Some(WantedEnvironment::Described { recipe, .. }) => Some(Choice::Described(Source {
                recipe: *recipe.clone(),
                files,
            })),
        };
        if plan.interaction != Interaction::Notebook {
            return Ok(wanted);
        }

        let base = match wanted {
            Some(Choice::Existing(record)) => *record,
            Some(Choice::Described(source)) => match self
                .find_own(actor, &source, Some(&plan.needs), Reuse::Allowed)
                .await?
            {
                Some(record) => record,
                None => return Ok(Some(Choice::Described(source.with_jupyterlab()))),
            },
            None => match self.default_for_notebooks(actor).await? {
                Some(record) => record,
                None => return Ok(Some(Choice::Described(Source::default_for_notebooks()))),
            },
        };
        self.with_jupyterlab(base, lease).await.map(Some)
    }

    async fn default_for_notebooks(&self, actor: &User) -> Result<Option<EnvironmentRecord>> {
        let Some(name) = &self.settings.notebook_environment else {
            return Ok(None);
        };
        match self.published_to_everybody(actor, name.as_str()).await? {
            Some(record) => Ok(Some(record)),
            None => Err(Error::invalid(format!(
                "Notebooks on this cluster use the environment \"{name}\", which the admin has not published. \
                 Choose another environment, or tell the admin."
            ))),
        }
    }

    /// Returns `base` if it has JupyterLab, and otherwise the same versions with that added.
    async fn with_jupyterlab(&self, base: EnvironmentRecord, lease: &Lease) -> Result<Choice> {
        if base.manifest.as_ref().is_some_and(has_jupyterlab) {
            return Ok(Choice::Existing(base.into()));
        }
        let files = self
            .contents
            .hold(lease, self.store.environment_sources(base.id).await?)
            .await?;
        let source = Source {
            recipe: base.recipe.clone(),
            files,
        }
        .with_jupyterlab();
        Ok(match &base.manifest {
            Some(manifest) => Choice::Described(source.pinned_to(manifest)),
            None if source.recipe == base.recipe => Choice::Existing(base.into()),
            None => Choice::Described(source),
        })
    }

    /// Whether a job with these needs could use the environment. After an upgrade of the nodes'
    /// Python it cannot, and the recipe is then built again.
    pub(crate) fn suits(
        &self,
        record: &EnvironmentRecord,
        near: Option<&NodeRequirements>,
    ) -> bool {
        let Some(built) = record.built() else {
            return record.is_building();
        };
        let archive = &built.for_task.archive;
        if !self
            .store
            .blobs
            .looks_intact(&archive.digest, archive.size)
            .unwrap_or(false)
        {
            return false;
        }

        let view = &self.feed.snapshot().view;
        let is_allowed = near.map(|needs| view.allowed_for(needs));
        let arch = near.and_then(|needs| needs.arch.as_ref());
        let nodes: Vec<_> = view
            .nodes
            .iter()
            .filter(|node| {
                is_allowed
                    .as_ref()
                    .is_none_or(|is_allowed| is_allowed(node))
            })
            .collect();
        let has_arch = arch.is_none() || arch == built.needs.arch.as_ref();
        // Nothing is known of Slurm's nodes.
        has_arch && (nodes.is_empty() || nodes.iter().any(|node| node.suits(&built.needs)))
    }

    async fn find_own(
        &self,
        actor: &User,
        source: &Source,
        near: Option<&NodeRequirements>,
        reuse: Reuse,
    ) -> Result<Option<EnvironmentRecord>> {
        if reuse == Reuse::Never {
            return Ok(None);
        }
        let records = self
            .store
            .environments_with_key(actor.id, &source.key()?)
            .await?;
        Ok(records.into_iter().find(|record| self.suits(record, near)))
    }

    /// Gives the actor a copy of somebody's recent build. Only the indexes' packages went into that,
    /// so its owner has had no say in it.
    async fn copy_others(
        &self,
        actor: &User,
        source: &Source,
        near: Option<&NodeRequirements>,
    ) -> Result<Option<EnvironmentRecord>> {
        if !source.files.is_empty() {
            return Ok(None);
        }
        let recent = self
            .store
            .environments_built_since(&source.key()?, now().plus_millis(-SHARED_FOR_MS))
            .await?;
        let Some(original) = recent.iter().find(|record| self.suits(record, near)) else {
            return Ok(None);
        };

        self.quotas
            .require_room_for_contents(actor.id, original.archive.as_slice())
            .await?;
        match self
            .store
            .copy_environment(original.id, actor.id, now())
            .await?
        {
            Some(id) => Ok(self.store.environment(id).await?),
            None => Ok(None),
        }
    }

    /// Returns an environment without a name that is ready or being built. However many ask for the
    /// same one at once, it is built once.
    pub(crate) async fn obtain(
        self: &Arc<Self>,
        actor: &User,
        source: Source,
        near: Option<NodeRequirements>,
        reuse: Reuse,
        lease: &Lease,
    ) -> Result<EnvironmentRecord> {
        let environments = self.clone();
        let owner = actor.clone();
        let lease = lease.clone();
        to_the_end(async move {
            let _ordering = environments.ordering.lock().await;
            if let Some(record) = environments
                .find_own(&owner, &source, near.as_ref(), reuse)
                .await?
            {
                return Ok(record);
            }
            if reuse == Reuse::Allowed
                && let Some(record) = environments
                    .copy_others(&owner, &source, near.as_ref())
                    .await?
            {
                return Ok(record);
            }
            let request = BuildRequest::without_name(source, near);
            environments.order(&owner, request, lease).await
        })
        .await
    }
}

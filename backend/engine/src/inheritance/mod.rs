//! What a job starts with from other jobs: the files of those that it depends on, and in an array whose
//! members take turns, the changes of the members before it.

pub(crate) mod merge;

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::sync::Arc;

use skep_model::{Cause, FileOrigin, FilePath, Job, JobFile, JobId, overlay};
use skep_protocol::worker::Inheritance;
use skep_store::{FileChanges, Store};

use crate::Result;
use crate::content::Contents;
use crate::inheritance::merge::{ParentFiles, StartingJob};
use crate::queue::commands::{Command, QueueHandle};

/// Further back than this many jobs, only the times of files decide between them.
const MAX_ANCESTORS: usize = 200;

fn apply(files: Vec<JobFile>, changes: &FileChanges) -> Vec<JobFile> {
    let removed: HashSet<&FilePath> = changes.removed.iter().map(|file| &file.path).collect();
    let remaining = files
        .into_iter()
        .filter(|file| !removed.contains(&file.path));
    overlay(remaining, &changes.written)
}

pub(crate) struct InheritedFiles {
    pub store: Store,
    pub contents: Arc<Contents>,
    pub queue: QueueHandle,
}

impl InheritedFiles {
    /// Returns what a job that is starting gets from other jobs.
    pub async fn for_starting(&self, job: &Job) -> Result<Inheritance> {
        if !job.plan.starts_fresh && !job.plan.depends_on.is_empty() {
            self.inherit(job).await?;
        }
        self.inherited_by(job).await
    }

    async fn array_of(&self, job: &Job) -> Result<Option<Job>> {
        match job.member {
            Some(member) => Ok(self.store.job(member.array).await?),
            None => Ok(None),
        }
    }

    /// Returns what a job that has started was given.
    pub(crate) async fn inherited_by(&self, job: &Job) -> Result<Inheritance> {
        let files = self
            .store
            .job_files_from(job.id, FileOrigin::Inherited)
            .await?;
        let Some(array) = self
            .array_of(job)
            .await?
            .filter(|array| array.plan.takes_turns())
        else {
            return Ok(Inheritance {
                files,
                removed: Vec::new(),
            });
        };
        let changes = self
            .store
            .changes_of_turns(array.id, job.finished_at)
            .await?;
        Ok(Inheritance {
            files: apply(files, &changes),
            removed: changes.removed.into_iter().map(|file| file.path).collect(),
        })
    }

    /// Decides what the job gets from those that it depends on, unless that has been done.
    async fn inherit(&self, job: &Job) -> Result<()> {
        // The members of an array share one set, unless a member has been given other dependencies.
        let array = self.array_of(job).await?;
        let holder = array
            .filter(|array| array.plan.depends_on == job.plan.depends_on)
            .map_or(job.id, |array| array.id);
        if !self.store.own_inherited_files(holder).await?.is_empty() {
            return Ok(());
        }

        let mut notes = Vec::new();
        let mut parents_files = Vec::new();
        let built = self.store.job_files_from(job.id, FileOrigin::Build).await?;
        let uploads = self.store.job_files_from(job.id, FileOrigin::Input).await?;

        let starting = StartingJob {
            uploads,
            built,
            submitted_at: job.submitted_at,
        };
        let parents = self.parents_of(job).await?;
        let superseded = self.superseded_among(&parents).await?;
        for parent in parents {
            notes.extend(warning_about(&parent));
            let mut parent_files = self.left_by(&parent, &starting).await?;
            parent_files.files.retain(|file| !superseded.contains(file));
            parents_files.push(parent_files);
        }

        let (files, merge_notes) = merge::merge(&starting, &parents_files);

        let lease = self.store.blobs.lease();
        let files = self.contents.hold(&lease, files).await?;
        if !files.is_empty() {
            self.store.save_inherited_files(holder, &files).await?;
        }
        for note in notes.into_iter().chain(merge_notes) {
            self.queue.ask(Command::Note { job: holder, note }).await?;
        }
        Ok(())
    }

    /// Returns the files that a parent ended with, apart from its own uploads.
    async fn left_by(&self, parent: &Job, starting: &StartingJob) -> Result<ParentFiles> {
        // An earlier build is of use only to a job that brings no program of its own.
        let mut programs = Vec::new();
        if starting.built.is_empty() {
            let uploaded: HashSet<&FilePath> =
                starting.uploads.iter().map(|file| &file.path).collect();
            programs = self
                .store
                .job_files_from(parent.id, FileOrigin::Build)
                .await?;
            programs.retain(|file| !uploaded.contains(&file.path));
        }

        let at_start = overlay(self.inherited_by(parent).await?.files, &programs);
        Ok(ParentFiles {
            job: parent.id,
            files: apply(at_start, &self.store.changes_of(parent.id).await?),
            uploads: self
                .store
                .job_files_from(parent.id, FileOrigin::Input)
                .await?,
        })
    }

    /// Returns the versions of files that these jobs, or those before them, inherited and then
    /// changed or deleted. Where a chain branches and joins again, one branch must not bring back
    /// what another has replaced.
    async fn superseded_among(&self, parents: &[Job]) -> Result<HashSet<JobFile>> {
        let mut superseded = HashSet::new();
        if parents.len() < 2 {
            return Ok(superseded);
        }
        let mut pending: BTreeMap<JobId, Job> =
            parents.iter().map(|job| (job.id, job.clone())).collect();
        for _ in 0..parents.len() + MAX_ANCESTORS {
            let Some((_, job)) = pending.pop_last() else {
                break;
            };
            let mut inherited = self.inherited_by(&job).await?.files;
            if inherited.is_empty() {
                continue;
            }
            let changes = self.store.changes_of(job.id).await?;
            let changed: HashSet<&FilePath> = changes
                .written
                .iter()
                .chain(&changes.removed)
                .map(|file| &file.path)
                .collect();
            inherited.retain(|file| changed.contains(&file.path));
            superseded.extend(inherited);
            pending.extend(
                self.parents_of(&job)
                    .await?
                    .into_iter()
                    .map(|parent| (parent.id, parent)),
            );
        }
        Ok(superseded)
    }

    /// Returns the ended jobs of the same owner that this job depends on. One that never ran stands
    /// for those that it depended on itself, so that a cancelled link does not break a chain.
    async fn parents_of(&self, job: &Job) -> Result<Vec<Job>> {
        let named = |job: &Job| {
            job.plan
                .depends_on
                .iter()
                .map(|dependency| dependency.job)
                .collect::<Vec<_>>()
        };
        let mut pending: BTreeSet<JobId> = named(job).into_iter().collect();
        let mut parents = Vec::new();
        // A job depends only on earlier ones, so taking the latest first comes to each once.
        while let Some(id) = pending.pop_last() {
            match self.store.job(id).await? {
                Some(parent) if parent.owner != job.owner || !parent.state.is_final() => {}
                Some(parent) if parent.attempt > 0 || parent.plan.has_inherited_files => {
                    parents.push(parent);
                }
                Some(parent) if !parent.plan.starts_fresh => pending.extend(named(&parent)),
                _ => {}
            }
        }
        parents.reverse();
        Ok(parents)
    }
}

/// Says why a job may have left fewer files than it wrote.
fn warning_about(parent: &Job) -> Option<String> {
    let cause = parent.outcome.as_ref().map(|outcome| outcome.cause);
    let why = if parent.files_removed_at.is_some() {
        "they have passed the retention time"
    } else if parent.folder_kept_until.is_some() {
        "they did not all come back from its node"
    } else if cause == Some(Cause::NodeLost) {
        "it lost a node"
    } else {
        return None;
    };
    Some(format!(
        "It may lack files that job {} wrote, since {why}.",
        parent.id
    ))
}

//! What a job starts with from other jobs: the files of those that it depends on, and in an array whose
//! members take turns, the changes of the members before it.

mod merge;

use std::collections::{BTreeMap, BTreeSet, HashSet};

use skep_model::{Cause, FileOrigin, FilePath, Job, JobFile, JobId, NodeName, TaskId, overlay};
use skep_protocol::worker::Inheritance;
use skep_store::FileChanges;

use crate::owner::Command;
use crate::{Engine, Result};
use merge::{Heir, Legacy, merge};

/// Further back than this many jobs, only the times of files decide between them.
const MAX_ANCESTORS: usize = 200;

fn apply(files: Vec<JobFile>, changes: &FileChanges) -> Vec<JobFile> {
    let removed: HashSet<&FilePath> = changes.removed.iter().map(|file| &file.path).collect();
    let remaining = files
        .into_iter()
        .filter(|file| !removed.contains(&file.path));
    overlay(remaining, &changes.written)
}

impl Engine {
    pub async fn inheritance_of_task(&self, node: &NodeName, task: TaskId) -> Result<Inheritance> {
        let job = self.job_of_task(node, task).await?;
        if !job.plan.starts_fresh && !job.plan.depends_on.is_empty() {
            self.inherit(&job).await?;
        }
        self.inherited_by(&job).await
    }

    async fn array_of(&self, job: &Job) -> Result<Option<Job>> {
        match job.member {
            Some(member) => Ok(self.store.job(member.array).await?),
            None => Ok(None),
        }
    }

    /// What a job that has started was given.
    pub(crate) async fn inherited_by(&self, job: &Job) -> Result<Inheritance> {
        let files = self.files_from(job.id, FileOrigin::Inherited).await?;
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

    /// Settles what the job gets from those that it depends on, unless that has been done.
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
        let mut legacies = Vec::new();
        let built = self.files_from(job.id, FileOrigin::Build).await?;
        let uploads = self.files_from(job.id, FileOrigin::Input).await?;
        let own_paths: HashSet<&FilePath> = uploads.iter().map(|file| &file.path).collect();
        let parents = self.parents_of(job).await?;
        let superseded = self.superseded_among(&parents).await?;
        for parent in parents {
            notes.extend(warning_about(&parent));
            // An earlier build is of use only to a job that brings no program of its own.
            let mut programs = if built.is_empty() {
                self.files_from(parent.id, FileOrigin::Build).await?
            } else {
                Vec::new()
            };
            programs.retain(|file| !own_paths.contains(&file.path));
            let start = overlay(self.inherited_by(&parent).await?.files, &programs);
            let mut files = apply(start, &self.store.changes_of(parent.id).await?);
            files.retain(|file| !superseded.contains(file));
            legacies.push(Legacy {
                job: parent.id,
                files,
                uploads: self.files_from(parent.id, FileOrigin::Input).await?,
            });
        }
        let heir = Heir {
            uploads,
            built,
            submitted_at: job.submitted_at,
        };
        let (files, merge_notes) = merge(&heir, &legacies);

        let lease = self.store.blobs.lease();
        let files = self.lease_contents(&lease, files).await?;
        if !files.is_empty() {
            self.store.save_inherited_files(holder, &files).await?;
        }
        for note in notes.into_iter().chain(merge_notes) {
            self.owner.ask(Command::Note { job: holder, note }).await?;
        }
        Ok(())
    }

    /// The versions of files that these jobs, or those before them, inherited and then changed or deleted.
    /// Where a chain branches and joins again, one branch must not bring back what another has replaced.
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

    /// The ended jobs of the same owner that it depends on. One that never ran stands for those that
    /// it depended on itself, so that a cancelled link does not break a chain.
    async fn parents_of(&self, job: &Job) -> Result<Vec<Job>> {
        let named = |job: &Job| {
            job.plan
                .depends_on
                .iter()
                .map(|it| it.job)
                .collect::<Vec<_>>()
        };
        let mut pending: BTreeSet<JobId> = named(job).into_iter().collect();
        let mut parents = Vec::new();
        // A job depends only on earlier ones, so taking the latest first comes to each once.
        while let Some(id) = pending.pop_last() {
            match self.store.job(id).await? {
                Some(parent) if parent.owner != job.owner || !parent.state.is_final() => {}
                Some(parent) if parent.attempt > 0 || parent.plan.has_inherited_files => {
                    parents.push(parent)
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

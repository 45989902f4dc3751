//! Takes in what a node still has of an attempt that it could not report on in the usual way: after the
//! node was lost, as Slurm ends its allocation, or when results were left behind.

use skep_model::records::{LeftoverFolder};
use skep_model::{Chunk, JobId, NodeName, TaskId, User, lost_attempt_folder};
use skep_protocol::rest;
use skep_protocol::worker::{Collected, Recovered, RecoveryTerms, ToWorker};

use crate::owner::Command;
use crate::session::max_log_bytes;
use crate::settings::bytes;
use crate::{Engine, Error, Result, now};

/// How long a node keeps a folder whose results did not all come back.
pub(crate) const KEPT_S: u32 = 24 * 3600;

/// Says what stayed on the node, if anything did, and how to get it.
pub(crate) fn left_behind_on(node: &NodeName, collected: &Collected) -> Option<String> {
    let what = collected.left_behind.clone()?;
    if !collected.is_kept {
        return Some(what);
    }
    Some(format!(
        "{what} The job's folder stays on {node} for a day. Until then its files can be downloaded, or collected again once there is room."
    ))
}

impl Engine {
    pub(crate) async fn leftover(
        &self,
        node: &NodeName,
        task: TaskId,
    ) -> Result<Option<LeftoverFolder>> {
        let mut all = self.store.leftovers(task.job, now()).await?.into_iter();
        Ok(all.find(|leftover| leftover.task == task && leftover.node == *node))
    }

    /// The folder that a node keeps of this job's results.
    pub(crate) async fn kept_folder(
        &self,
        job: &skep_model::Job,
    ) -> Result<Option<LeftoverFolder>> {
        if job.folder_kept_until.is_none() {
            return Ok(None);
        }
        let mut kept = self.store.leftovers(job.id, now()).await?;
        kept.retain(|leftover| leftover.task.job == job.id && leftover.kept_until.is_some());
        // The job's other nodes keep only output.
        let first_node = job.placement.first().map(|part| &part.node);
        Ok(kept
            .into_iter()
            .min_by_key(|leftover| Some(&leftover.node) != first_node))
    }

    pub async fn claim_to_task(&self, node: &NodeName, task: TaskId) -> Result<RecoveryTerms> {
        self.job_of_task(node, task).await?;
        let leftover = self.leftover(node, task).await?;
        let log = self.store.logs.writer(task.job);
        Ok(RecoveryTerms {
            spool_offset: log.spool_offset(task, node.clone()).await?,
            result_bytes: bytes(self.settings.result_limit_mb),
            result_files: self.settings.file_limit.get(),
            is_kept: leftover.is_some_and(|leftover| leftover.kept_until.is_some()),
        })
    }

    pub async fn add_late_output(
        &self,
        node: &NodeName,
        task: TaskId,
        chunks: Vec<(u64, Chunk)>,
    ) -> Result<()> {
        let job = self.job_of_task(node, task).await?;
        self.require_disk_room_for_results(&job, 0)?;
        let log = self.store.logs.writer(task.job);
        log.append(task, node.clone(), chunks, max_log_bytes(&self.settings))
            .await?;
        log.sync().await?;
        self.store.measure_log(task.job).await?;
        self.feeds.output_grew(task.job);
        Ok(())
    }

    pub async fn finish_recovery(
        &self,
        node: &NodeName,
        task: TaskId,
        recovered: Recovered,
    ) -> Result<()> {
        let job = self.job_of_task(node, task).await?;
        let leftover = self.leftover(node, task).await?;
        let Recovered { exit, collected } = recovered;

        let mut sentences = Vec::new();
        match &leftover {
            Some(LeftoverFolder {
                kept_until: Some(_),
                ..
            }) if collected.left_behind.is_none() => sentences.push(format!(
                "The rest of its results were collected from {node}."
            )),
            Some(LeftoverFolder {
                kept_until: Some(_),
                ..
            }) => {
                sentences.push("Its results were collected again, and are still incomplete.".into())
            }
            Some(_) => {
                sentences.push(format!(
                    "Node {node} came back, and the output and files that it still had were added."
                ));
                if job.attempt != task.attempt || job.started_at.is_none() {
                    sentences.push(format!(
                        "Any files of that attempt are in \"{}\".",
                        lost_attempt_folder(task.attempt)
                    ));
                }
                sentences.extend(exit.map(|exit| {
                    format!(
                        "The program had ended there with exit code {}.",
                        exit.code()
                    )
                }));
            }
            None => {}
        }
        sentences.extend(left_behind_on(node, &collected));
        let summary = (!sentences.is_empty()).then(|| sentences.join(" "));

        if let Some(mut leftover) = leftover {
            let until = leftover.kept_until.unwrap_or(now().plus_seconds(KEPT_S));
            leftover.kept_until = collected.is_kept.then_some(until);
            self.store.update_leftover(&leftover).await?;
        }
        for note in collected.notes.into_iter().chain(summary) {
            self.owner.ask(Command::Note { job: job.id, note }).await?;
        }
        self.feeds.jobs_changed(
            job.member
                .map(|member| member.array)
                .into_iter()
                .chain([job.id]),
        );
        Ok(())
    }

    /// Has the node try again, under today's limits. It returns at once, and a note gives the result.
    /// If the job is an array, every member that has a kept folder is collected again.
    pub async fn collect_again(&self, actor: &User, id: JobId) -> Result<rest::Job> {
        let job = self.visible_job(actor, id).await?;
        let mut kept = self.store.leftovers(id, now()).await?;
        kept.retain(|leftover| leftover.kept_until.is_some());
        if kept.is_empty() {
            return Err(Error::WrongState(format!(
                "No node keeps a folder of job {id}, so there is nothing to collect."
            )));
        }
        for LeftoverFolder { node, task, .. } in kept {
            self.feeds.tell_node(&node, ToWorker::Collect { task })?;
        }
        Ok(self.view(actor, job))
    }
}

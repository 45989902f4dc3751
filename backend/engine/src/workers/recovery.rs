//! Takes in what a node still has of an attempt that it could not report on in the usual way.
//!
//! That happens after the node was lost, as Slurm ends its allocation, and when results were left behind.

use std::sync::Arc;

use skep_model::records::LeftoverFolder;
use skep_model::{Chunk, Job, NodeName, TaskId, lost_attempt_folder};
use skep_protocol::worker::{Recovered, RecoveryTerms};
use skep_queue::{KEPT_FOLDER_S, describe_left_behind};
use skep_store::Store;

use crate::Result;
use crate::content::quota::Quotas;
use crate::queue::commands::{Command, QueueHandle};
use crate::running::RunningJobs;
use crate::settings::{Settings, bytes};
use crate::support::now;
use crate::workers::task_files::{find_leftover, job_of_task};

pub struct Recovery {
    pub(crate) store: Store,
    pub(crate) settings: Arc<Settings>,
    pub(crate) queue: QueueHandle,
    pub(crate) running: Arc<RunningJobs>,
    pub(crate) quotas: Arc<Quotas>,
}

/// Returns sentences on what has come back from a leftover folder.
fn describe_recovery(job: &Job, folder: &LeftoverFolder, recovered: &Recovered) -> Vec<String> {
    let LeftoverFolder {
        task,
        node,
        kept_until,
    } = folder;
    if kept_until.is_some() {
        return vec![match recovered.collected.left_behind {
            None => format!("The rest of its results were collected from {node}."),
            Some(_) => "Its results were collected again, and are still incomplete.".into(),
        }];
    }

    let mut sentences = vec![format!(
        "Node {node} came back, and the output and files that it still had were added."
    )];
    let was_requeued = job.attempt != task.attempt || job.started_at.is_none();
    if was_requeued && job.plan.in_place.is_none() {
        sentences.push(format!(
            "Any files of that attempt are in \"{}\".",
            lost_attempt_folder(task.attempt)
        ));
    }
    if let Some(exit) = recovered.exit {
        sentences.push(format!(
            "The program had ended there with exit code {}.",
            exit.code()
        ));
    }
    sentences
}

impl Recovery {
    /// Tells the node where its output is to go on, and which limits hold for its files.
    pub async fn begin(&self, node: &NodeName, task: TaskId) -> Result<RecoveryTerms> {
        job_of_task(&self.store, node, task).await?;
        let leftover = find_leftover(&self.store, node, task).await?;
        let log = self.store.logs.writer(task.job);
        Ok(RecoveryTerms {
            spool_offset: log.spool_offset(task, node.clone()).await?,
            result_bytes: bytes(self.settings.result_limit_mb),
            result_files: self.settings.file_limit.get(),
            is_kept: leftover.is_some_and(|folder| folder.kept_until.is_some()),
        })
    }

    pub async fn add_output(
        &self,
        node: &NodeName,
        task: TaskId,
        chunks: Vec<(u64, Chunk)>,
    ) -> Result<()> {
        let job = job_of_task(&self.store, node, task).await?;
        self.quotas.require_disk_room_for_results(&job, 0)?;

        let log = self.store.logs.writer(task.job);
        log.append(task, node.clone(), chunks, self.settings.max_log_bytes())
            .await?;
        log.sync().await?;
        self.store.measure_log(task.job).await?;
        self.running.watchers.output_grew(task.job);
        Ok(())
    }

    pub async fn finish(&self, node: &NodeName, task: TaskId, recovered: Recovered) -> Result<()> {
        let job = job_of_task(&self.store, node, task).await?;
        let mut sentences = Vec::new();
        if let Some(mut folder) = find_leftover(&self.store, node, task).await? {
            sentences = describe_recovery(&job, &folder, &recovered);
            let until = folder
                .kept_until
                .unwrap_or(now().plus_seconds(KEPT_FOLDER_S));
            folder.kept_until = recovered.collected.is_kept.then_some(until);
            self.store.update_leftover(&folder).await?;
        }
        sentences.extend(describe_left_behind(node, &recovered.collected));

        let mut notes = recovered.collected.notes;
        if !sentences.is_empty() {
            notes.push(sentences.join(" "));
        }
        for note in notes {
            self.queue.ask(Command::Note { job: job.id, note }).await?;
        }
        self.running
            .watchers
            .jobs_changed([job.submitted_id(), job.id]);
        Ok(())
    }
}

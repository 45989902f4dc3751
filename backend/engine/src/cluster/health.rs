//! How the nodes are and have been, and what jobs take of them. Every user may see every node.

use std::collections::BTreeMap;
use std::sync::atomic::Ordering;

use skep_model::{Health, JobId, JobState, Name, NodeState, Timestamp, User};
use skep_protocol::rest::{History, JobMetrics, JobPoint, NodeEvent, NodeJob, Overview, Span};
use skep_store::{NodeJobRecord, Tier};

use crate::monitor::{CLUSTER, Load, point};
use crate::{Engine, Result, now};

const JOBS_MARKED: u32 = 200;

impl Engine {
    pub fn overview(&self, actor: &User) -> Overview {
        let statuses = self.feeds.nodes();
        let Load {
            health,
            cores,
            cores_in_use,
        } = statuses
            .iter()
            .filter_map(|status| self.monitor.load(status))
            .fold(Load::default(), Load::plus);
        let [jobs_running, jobs_waiting] = self
            .jobs_by_queue(actor)
            .into_values()
            .fold([0; 2], |a, b| [a[0] + b[0], a[1] + b[1]]);
        let nodes = statuses.iter().filter(|status| !status.revoked).count() as u32;
        let nodes_up = statuses
            .iter()
            .filter(|status| status.state == NodeState::Up)
            .count() as u32;
        Overview {
            nodes,
            nodes_up,
            cores,
            cores_in_use,
            health,
            jobs_running,
            jobs_waiting,
        }
    }

    /// How many run, and how many wait.
    pub fn jobs_by_queue(&self, _actor: &User) -> BTreeMap<Name, [u32; 2]> {
        let outlook = self.feeds.outlook();
        let mut counts: BTreeMap<&Name, [u32; 2]> = outlook
            .setup
            .queues
            .iter()
            .map(|queue| (&queue.name, [0; 2]))
            .collect();
        for job in outlook.entries.iter().map(|entry| &entry.job) {
            let [running, waiting] = counts.entry(&job.plan.needs.queue).or_default();
            *running += u32::from(job.progress.is_none() && job.started_at.is_some());
            *waiting += job.waiting_count();
        }
        counts
            .into_iter()
            .map(|(queue, counts)| (queue.clone(), counts))
            .collect()
    }

    /// Since the server started.
    pub fn jobs_ended(&self, _actor: &User) -> [(JobState, u64); 3] {
        let states = [JobState::Succeeded, JobState::Failed, JobState::Cancelled];
        std::array::from_fn(|at| (states[at], self.feeds.ended[at].load(Ordering::Relaxed)))
    }

    async fn read_history(&self, name: &str, span: Span, present: Health) -> Result<History> {
        let tier = Tier(span as usize);
        let to = now();
        let points = self
            .store
            .history
            .read(name, tier, to)
            .await?
            .into_iter()
            .map(|(at, readings)| point(at, readings, present));
        let from = Timestamp::from_millis(to.millis() - i64::from(tier.length_s()) * 1000);
        Ok(History {
            from,
            to,
            step_s: tier.step_s(),
            points: points.collect(),
            jobs: Vec::new(),
        })
    }

    pub async fn cluster_history(&self, actor: &User, span: Span) -> Result<History> {
        self.read_history(CLUSTER, span, self.overview(actor).health)
            .await
    }

    pub async fn node_history(&self, actor: &User, name: &str, span: Span) -> Result<History> {
        let node = self.node(actor, name)?;
        let history = self
            .read_history(node.name.as_str(), span, node.health.unwrap_or_default())
            .await?;
        let view = |NodeJobRecord {
                        job: id,
                        name,
                        owner: (owner_id, owner),
                        cores,
                        started_at,
                        finished_at,
                    }| NodeJob {
            id,
            name: actor.may_see(owner_id).then_some(name),
            owner,
            cores,
            started_at,
            finished_at,
        };
        Ok(History {
            jobs: self
                .store
                .stays(&node.name, history.from, JOBS_MARKED)
                .await?
                .into_iter()
                .map(view)
                .collect(),
            ..history
        })
    }

    /// Newest first.
    pub async fn node_events(&self, actor: &User, name: &str) -> Result<Vec<NodeEvent>> {
        let events = self
            .store
            .node_events(&self.node(actor, name)?.name)
            .await?;
        Ok(events
            .into_iter()
            .map(|(at, message)| NodeEvent { at, message })
            .collect())
    }

    pub async fn job_metrics(&self, actor: &User, id: JobId) -> Result<JobMetrics> {
        let job = self.visible_job(actor, id).await?;
        let trace = match self.monitor.trace(id) {
            None => self.store.trace(id).await?.unwrap_or_default(),
            Some(trace) => trace,
        };
        let mut metrics = JobMetrics {
            cores: job.cores(),
            points: Vec::new(),
            remarks: Vec::new(),
        };
        if let Some(start) = job.started_at.filter(|_| !trace.points.is_empty()) {
            metrics
                .points
                .extend(trace.points.iter().map(|point| JobPoint {
                    at: start.plus_seconds(point.at_s),
                    cores: point.cores,
                    memory_mb: point.memory_mb,
                }));
            if job.state == JobState::Running {
                metrics.remarks = skep_diagnosis::resource_advice(
                    &job,
                    now().since(start),
                    trace.mean_cores(),
                    |part| self.monitor.peak_memory_mb(id, &part.node),
                );
            }
        }
        Ok(metrics)
    }
}

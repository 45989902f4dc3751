//! The results of scaling studies.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use skep_courses::spreadsheet::{text_cell, write_csv};
use skep_diagnosis::Run;
use skep_model::{Action, Job, JobId, JobState, Scaling, ScalingPoint, Spread, User};
use skep_queue::NodeStatus;
use skep_store::{JobQuery, Store};

use crate::jobs::lookup::Jobs;
use crate::queue::feed::QueueFeed;
use crate::{Error, Result};

/// A user can compare a study with this many of their newest.
const STUDIES_OFFERED: u32 = 50;

pub struct ScalingStudies {
    pub(crate) store: Store,
    pub(crate) feed: Arc<QueueFeed>,
    pub(crate) jobs: Arc<Jobs>,
}

/// Whether the job had more threads than processors. A worker may offer more cores than its machine has,
/// and several workers may share a machine.
pub(crate) fn is_oversubscribed(job: &Job, nodes: &[NodeStatus]) -> bool {
    #[derive(Default)]
    struct MachineUse {
        threads: u32,
        processors: BTreeSet<u32>,
    }

    let mut by_boot_id: HashMap<&str, MachineUse> = HashMap::new();
    for assignment in &job.placement {
        let threads = assignment.ranks * job.plan.threads;
        if threads > assignment.resources.cores {
            return true;
        }
        let node = nodes.iter().find(|node| node.name == assignment.node);
        if let Some(machine) = node.and_then(|node| node.machine.as_ref()) {
            let used = by_boot_id.entry(&machine.boot_id).or_default();
            used.threads += threads;
            used.processors.extend(&machine.cpus);
        }
    }
    by_boot_id
        .values()
        .any(|used| used.threads as usize > used.processors.len())
}

impl ScalingStudies {
    pub async fn results(&self, actor: &User, id: JobId) -> Result<Scaling> {
        let study = self.jobs.find(actor, Action::View, id).await?;
        if study.plan.sizes().is_empty() {
            return Err(Error::NotFound(format!("scaling study in job {id}")));
        }
        let query = JobQuery {
            array: Some(id),
            limit: study.run_count(),
            ..JobQuery::default()
        };
        let members = self.store.jobs(&query).await?;
        let totals = self.store.members_totals(id).await?;
        let before_init = self.times_before_init(&members).await?;
        let nodes = self.feed.nodes();

        let run = |job: Job| Run {
            totals: totals.get(&job.id).copied(),
            before_init_ns: before_init.get(&job.id).copied(),
            is_oversubscribed: is_oversubscribed(&job, &nodes),
            job,
        };
        let runs: Vec<Run> = members.into_iter().map(run).collect();
        Ok(skep_diagnosis::scaling(&study, &runs))
    }

    /// Returns the time before `MPI_Init` for the first run of each size that succeeded. A whole
    /// profile must be read for each, so the other runs go without.
    async fn times_before_init(&self, members: &[Job]) -> Result<HashMap<JobId, u64>> {
        let mut first_runs: HashMap<u32, JobId> = HashMap::new();
        for job in members
            .iter()
            .filter(|job| job.state == JobState::Succeeded)
        {
            let first = first_runs.entry(job.plan.ranks).or_insert(job.id);
            *first = job.id.min(*first);
        }

        let mut times = HashMap::new();
        for id in first_runs.into_values() {
            let launches = self.store.profiles(id).await?;
            let before_init = launches
                .iter()
                .filter_map(|launch| Some(launch.startup?.before_init_ns));
            times.extend(before_init.reduce(u64::saturating_add).map(|ns| (id, ns)));
        }
        Ok(times)
    }

    /// Returns the ids and the names of the actor's newest studies.
    pub async fn newest(&self, actor: &User) -> Result<Vec<(JobId, String)>> {
        Ok(self
            .store
            .scaling_studies(actor.id, STUDIES_OFFERED)
            .await?)
    }
}

/// The table has a row for each size.
pub fn scaling_csv(study: &Scaling) -> Vec<u8> {
    let titles = [
        "job",
        "name",
        "ranks",
        "runs",
        "time_s",
        "time_s_min",
        "time_s_max",
        "speedup",
        "speedup_min",
        "speedup_max",
        "efficiency",
        "efficiency_min",
        "efficiency_max",
        "serial_fraction",
        "mpi_share",
        "oversubscribed",
        "before_init_s",
        "weak",
    ];
    let figure = |value: Option<f64>| value.map(|value| format!("{value:.6}")).unwrap_or_default();
    let median = |spread: Option<Spread>| figure(spread.map(|spread| spread.median));
    let min = |spread: Option<Spread>| figure(spread.map(|spread| spread.min));
    let max = |spread: Option<Spread>| figure(spread.map(|spread| spread.max));

    let cells = |point: &ScalingPoint| {
        let runs = point.runs.iter().filter(|run| run.time_s.is_some()).count();
        [
            study.job.to_string(),
            text_cell(&study.name),
            point.ranks.to_string(),
            runs.to_string(),
            median(point.time_s),
            min(point.time_s),
            max(point.time_s),
            median(point.speedup),
            min(point.speedup),
            max(point.speedup),
            median(point.efficiency),
            min(point.efficiency),
            max(point.efficiency),
            figure(point.serial_fraction),
            figure(point.mpi_share),
            point.oversubscribed.to_string(),
            figure(point.before_init_s),
            study.weak.to_string(),
        ]
    };
    write_csv(titles, study.points.iter().map(cells))
}

//! The results of scaling studies.

use std::collections::{BTreeSet, HashMap};

use skep_diagnosis::Run;
use skep_model::{Job, JobId, Scaling, ScalingPoint, Spread, User};
use skep_store::JobQuery;

use crate::queue::NodeStatus;
use crate::usage::as_text;
use crate::{Engine, Error, Result};

const STUDIES_OFFERED: u32 = 50;

/// A worker may offer more cores than its machine has, and several workers may share a machine.
fn is_oversubscribed(job: &Job, nodes: &[NodeStatus]) -> bool {
    let mut machines: HashMap<&str, (u32, BTreeSet<u32>)> = HashMap::new();
    for part in &job.placement {
        if let Some(machine) = nodes
            .iter()
            .find(|node| node.name == part.node)
            .and_then(|node| node.machine.as_ref())
        {
            let (cores, cpus) = machines.entry(&machine.boot_id).or_default();
            *cores += part.ranks * job.plan.threads;
            cpus.extend(&machine.cpus);
        }
    }
    job.placement
        .iter()
        .any(|part| part.ranks * job.plan.threads > part.resources.cores)
        || machines
            .values()
            .any(|(cores, cpus)| *cores as usize > cpus.len())
}

impl Engine {
    pub async fn scaling(&self, actor: &User, id: JobId) -> Result<Scaling> {
        let study = self.visible_job(actor, id).await?;
        if study.plan.sizes().is_empty() {
            return Err(Error::NotFound(format!("scaling study in job {id}")));
        }
        let members = JobQuery {
            array: Some(id),
            limit: study.run_count(),
            ..JobQuery::default()
        };
        let members = self.store.jobs(&members).await?;
        let totals = self.store.members_totals(id).await?;
        let nodes = self.feeds.nodes();
        let run = |job: Job| Run {
            totals: totals.get(&job.id).copied(),
            is_oversubscribed: is_oversubscribed(&job, &nodes),
            job,
        };
        Ok(skep_diagnosis::scaling(
            &study,
            &members.into_iter().map(run).collect::<Vec<_>>(),
        ))
    }

    /// The ids and names of the actor's newest.
    pub async fn scaling_studies(&self, actor: &User) -> Result<Vec<(JobId, String)>> {
        Ok(self
            .store
            .scaling_studies(actor.id, STUDIES_OFFERED)
            .await?)
    }
}

/// A row for each size.
pub fn scaling_csv(study: &Scaling) -> Vec<u8> {
    let mut csv = csv::Writer::from_writer(Vec::new());
    let spreads = ["time_s", "speedup", "efficiency"]
        .map(|name| ["", "_min", "_max"].map(|end| format!("{name}{end}")));
    let titles = ["job", "name", "ranks", "runs"]
        .into_iter()
        .chain(spreads.iter().flatten().map(String::as_str));
    let cells = |point: &ScalingPoint| {
        let runs = point.runs.iter().filter(|run| run.time_s.is_some()).count();
        let three = |spread: Option<Spread>| {
            [
                spread.map(|it| it.median),
                spread.map(|it| it.min),
                spread.map(|it| it.max),
            ]
        };
        let figures = [point.time_s, point.speedup, point.efficiency]
            .into_iter()
            .flat_map(three);
        let figures = figures.chain([point.serial_fraction, point.mpi_share]);
        [
            study.job.to_string(),
            as_text(&study.name),
            point.ranks.to_string(),
            runs.to_string(),
        ]
        .into_iter()
        .chain(figures.map(|figure| {
            figure
                .map(|figure| format!("{figure:.6}"))
                .unwrap_or_default()
        }))
        .chain([point.oversubscribed.to_string()])
    };
    csv.write_record(titles.chain(["serial_fraction", "mpi_share", "oversubscribed"]))
        .and_then(|()| {
            study
                .points
                .iter()
                .try_for_each(|point| csv.write_record(cells(point)))
        })
        .expect("rows are alike");
    csv.into_inner().expect("memory takes every write")
}

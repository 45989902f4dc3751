//! Submits the job that builds an environment. As a job, the build has a log and limits, can be
//! cancelled, and outlives the loss of a node or of the server.

use skep_intake::{Cluster, Prepared};
use skep_model::{
    EnvironmentNeeds, EnvironmentOrder, Installer, Job, JobId, JobSpec, Launch, Name,
    NodeRequirements, Plan, Recipe, User,
};
use skep_queue::{ENVIRONMENT_BUILD_TIME_S, Submission};
use skep_scheduler::Node;
use skep_store::{EnvironmentRecord, Lease};

use super::Environments;
use super::recipes::Source;
use crate::queue::commands::Command;
use crate::support::{blocking, now};
use crate::{Error, Result};

pub(super) struct BuildRequest {
    pub name: Option<Name>,
    pub source: Source,
    /// The queue that the user has named.
    pub queue: Option<String>,
    /// What the job needs for which the environment is built. It is built on one of that job's
    /// nodes if it can be, since it then suits them.
    pub near: Option<NodeRequirements>,
    pub notes: Vec<String>,
}

impl BuildRequest {
    pub fn without_name(source: Source, near: Option<NodeRequirements>) -> Self {
        Self {
            name: None,
            source,
            queue: None,
            near,
            notes: Vec::new(),
        }
    }
}

fn no_node_can_build(needs: &EnvironmentNeeds) -> Error {
    Error::invalid(match needs.installer {
        Some(Installer::Conda) => {
            "Conda's packages need micromamba, and no node that you may use has it. Ask the admin to \
             put the micromamba program on a node's PATH and to restart its worker: \"skep doctor\" says how. \
             Meanwhile, pip's packages in a requirements.txt work, and so does an archive from conda-pack."
        }
        Some(Installer::Pip) | None => {
            "No node that you may use can build an environment. Ask the admin to install Python's \
             pip and venv on one (apt install python3-pip python3-venv), and to restart its worker: \"skep doctor\" \
             shows what is missing."
        }
    })
}

/// Plans a job that does nothing but build, in this queue or else in the one that any job would get.
fn plan_in(cluster: &Cluster, queue: Option<String>, recipe: &Recipe) -> Result<Plan> {
    let spec = JobSpec {
        command: Some("true".into()),
        ranks: Some(1),
        queue,
        ..JobSpec::default()
    };
    let no_files = Prepared {
        inputs: Vec::new(),
        first: None,
        notes: Vec::new(),
        place: None,
    };
    let mut plan = skep_intake::plan(&spec, &no_files, cluster)?.plan;

    // The node goes by the recipe, so the job has no commands.
    plan.build = Some(String::new());
    plan.launch = Launch::Shell(String::new());
    plan.needs.environment = Some(EnvironmentNeeds::to_build(recipe).into());
    let longest_s = cluster
        .view
        .queue(&plan.needs.queue)
        .and_then(|queue| queue.max_time_s);
    plan.time_limit_s = ENVIRONMENT_BUILD_TIME_S.min(longest_s.unwrap_or(u32::MAX));
    Ok(plan)
}

/// Returns the plans that a build may have, the best first.
fn possible_plans(cluster: &Cluster, request: &BuildRequest) -> Result<Vec<Plan>> {
    let recipe = &request.source.recipe;
    let near = request.near.as_ref();
    let queue = request
        .queue
        .clone()
        .or(near.map(|needs| needs.queue.to_string()));
    let in_queue = plan_in(cluster, queue, recipe)?;

    let mut plans = Vec::new();
    if let Some(near) = near {
        let mut plan = in_queue.clone();
        plan.needs.arch.clone_from(&near.arch);
        plan.needs.labels.clone_from(&near.labels);
        plan.needs.hosts.clone_from(&near.hosts);
        plan.needs.reservation.clone_from(&near.reservation);
        // Nodes with cards often have another system. A build books none, except from Slurm.
        if !cluster.view.is_slurms(&plan.needs.queue) {
            plan.needs.gpus.clone_from(&near.gpus);
        }
        plans.push(plan);
    }
    plans.push(in_queue);
    if request.queue.is_none() {
        for queue in cluster
            .view
            .queues
            .iter()
            .filter(|queue| !queue.is_slurms())
        {
            // The user may well be shut out of some queues.
            plans.extend(plan_in(cluster, Some(queue.name.to_string()), recipe).ok());
        }
    }
    Ok(plans)
}

/// Returns whether a node can build with this plan, after giving it the MPI of such a node.
fn fit_to_nodes(plan: &mut Plan, cluster: &Cluster, arch: Option<&String>) -> bool {
    let view = &cluster.view;
    // Slurm's nodes are not known until they join, and a new cluster has no nodes yet.
    if view.is_slurms(&plan.needs.queue) || view.nodes.is_empty() {
        return true;
    }

    let can_build = |node: &&Node| {
        let has_tools = plan
            .needs
            .environment
            .as_ref()
            .is_some_and(|needs| node.suits(needs));
        has_tools && !node.mpis.is_empty() && arch.is_none_or(|arch| *arch == node.arch)
    };
    let allowed = view
        .nodes
        .iter()
        .filter(|node| view.allowed_for(&plan.needs)(node));
    let best = allowed
        .filter(can_build)
        .max_by_key(|node| (node.is_up, node.has_software(&plan.needs)));
    let Some(node) = best else { return false };

    if !node.has_software(&plan.needs) {
        plan.needs.mpi.clone_from(&node.mpis[0].name);
        plan.needs.arch = Some(node.arch.clone());
    }
    true
}

impl Environments {
    /// Gives the refusal that the queue would give this job.
    pub(super) async fn check_feasible(&self, owner: &User, plan: Plan) -> Result<()> {
        let job = Job::new(
            JobId(0),
            owner.id,
            owner.name.clone(),
            JobSpec::default(),
            plan,
            now(),
        );
        let snapshot = self.feed.snapshot();
        blocking(move || Ok(snapshot.check_admission(&job, now())?)).await
    }

    /// Returns the plan of the job that would build the environment, or says why there can be none.
    pub(super) async fn plan_build(&self, owner: &User, request: &BuildRequest) -> Result<Plan> {
        let cluster = self.feed.cluster_for(owner, &self.settings);
        let arch = request.near.as_ref().and_then(|needs| needs.arch.as_ref());

        let mut first_refusal = None;
        for mut plan in possible_plans(&cluster, request)? {
            if !fit_to_nodes(&mut plan, &cluster, arch) {
                continue;
            }
            plan.name = match &request.name {
                Some(name) => format!("environment {name}"),
                None => "environment".into(),
            };
            plan.builds_environment = Some(Box::new(EnvironmentOrder {
                name: request.name.clone(),
                recipe: request.source.recipe.clone(),
                key: request.source.key()?,
            }));
            match self.check_feasible(owner, plan.clone()).await {
                Ok(()) => return Ok(plan),
                Err(refusal) => first_refusal = first_refusal.or(Some(refusal)),
            }
        }
        Err(first_refusal.unwrap_or_else(|| {
            no_node_can_build(&EnvironmentNeeds::to_build(&request.source.recipe))
        }))
    }

    /// Returns the new environment once its job is on disk. The caller holds `ordering`, and `lease`
    /// holds the source's files.
    pub(super) async fn order(
        &self,
        owner: &User,
        request: BuildRequest,
        lease: Lease,
    ) -> Result<EnvironmentRecord> {
        let plan = self.plan_build(owner, &request).await?;
        self.quotas
            .require_room_for_inputs(owner.id, &request.source.files)
            .await?;

        let submission = Submission {
            owner: owner.clone(),
            spec: JobSpec {
                name: Some(plan.name.clone()),
                ..JobSpec::default()
            },
            plan,
            inputs: request.source.files,
            inherited: Vec::new(),
            notes: request.notes,
            earlier_build: None,
            idempotency: None,
        };
        let reply = self
            .queue
            .ask(Command::Submit(submission.into(), lease))
            .await?;
        let job = reply.job_id.expect("a submission is answered with a job");
        self.store
            .environment_built_by(job)
            .await?
            .ok_or_else(Error::environment_gone)
    }
}

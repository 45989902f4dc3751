//! Hands out builds. They book no cores, and so are not the scheduler's business.

use std::collections::{BTreeMap, HashMap, HashSet};

use itertools::Itertools;
use skep_model::{
    Event, JobFile, JobId, Mount, NodeName, Plan, Setup, Toolchain, UserId, UserName, WaitReason,
    Waiting,
};
use skep_scheduler::Node;

use super::{Active, Queue};

/// Only this keeps a class's first minute from swamping a node.
const MAX_BUILDS_PER_NODE: u32 = 4;

/// `owners` has the owner of each build on the node. One user may take every place while nobody else
/// wants one. Their builds may hang, so another user's first build does not wait for those.
fn has_room(node: &Node, owners: &[UserId], is_users_first: bool) -> bool {
    let places = node.resources.cores.min(MAX_BUILDS_PER_NODE) as usize;
    owners.len() < places || (is_users_first && owners.iter().unique().count() < places.max(2))
}

/// All that Skep gives a build. What else it reads is known only to the node that made it.
pub(crate) struct BuildKey<'a> {
    /// Builds are not shared among users, so that how fast a job starts tells nobody what others have compiled.
    pub owner: (UserId, &'a UserName),
    pub inputs: &'a [JobFile],
    pub plan: &'a Plan,
    pub toolchain: &'a Toolchain,
    pub mounts: &'a [Mount],
    pub setup: &'a Setup,
}

impl BuildKey<'_> {
    pub fn hash(&self) -> String {
        let plan = self.plan;
        let inputs: BTreeMap<_, _> = self
            .inputs
            .iter()
            .map(|file| (&file.path, (&file.digest, file.executable)))
            .collect();
        let (owner, owner_name) = self.owner;
        let has_private_mount = self.mounts.iter().any(|mount| mount.private);
        let private_folders =
            has_private_mount.then(|| super::tasks::task_owner(owner, owner_name, self.setup));

        let parts = (
            owner,
            inputs,
            &plan.left_out,
            &plan.root,
            &plan.build,
            &plan.needs.mpi,
            plan.is_strict,
            self.toolchain,
            self.mounts,
            private_folders,
        );
        blake3::hash(&serde_json::to_vec(&parts).expect("paths are strings")).to_string()
    }
}

impl Queue {
    /// Users take turns, so that one's hundred builds do not hold up another's first. Says why the others wait.
    pub(super) fn dispatch_builds(&mut self) -> HashMap<JobId, Waiting> {
        let building = self.building.iter().map(|id| &self.jobs[id]);
        let (started, mut unassigned): (Vec<_>, Vec<_>) =
            building.partition(|active| active.job.builder.is_some());
        // For each node, the owner of each of its builds.
        let mut builds: HashMap<&NodeName, Vec<UserId>> = HashMap::new();
        for Active { job, .. } in &started {
            if let Some(node) = &job.builder {
                builds.entry(node).or_default().push(job.owner);
            }
        }
        let mut builders: HashSet<UserId> = started.iter().map(|active| active.job.owner).collect();
        let mut turns: HashMap<UserId, u32> = HashMap::new();
        let mut turn = |active: &&Active| {
            *turns
                .entry(active.job.owner)
                .and_modify(|turn| *turn += 1)
                .or_default()
        };
        started.iter().for_each(|active| _ = turn(active));
        unassigned.sort_by_cached_key(turn);

        let site = &self.site;
        let mut starts = Vec::new();
        let mut waits = HashMap::new();
        let mut nodes_for = HashMap::new();
        let maintenance_end = |node: &Node| {
            let mut windows = site
                .reservations
                .iter()
                .filter(|reserved| {
                    reserved.terms.is_maintenance() && node.is_among(&reserved.terms.nodes)
                })
                .flat_map(|reserved| reserved.windows.first());
            windows
                .find(|window| window.contains(&self.now))
                .map(|window| window.end)
        };
        for Active {
            job,
            unfit,
            storage_wait,
            ..
        } in unassigned
        {
            if let Some(wait) = storage_wait {
                waits.insert(job.id, Waiting::clone(wait));
                continue;
            }

            // One that it may run on, in case the compiler tunes for the processor.
            let up: &Vec<&Node> = nodes_for.entry(&job.plan.needs).or_insert_with(|| {
                site.nodes_for(&job.plan.needs)
                    .map(|at| &site.nodes[at])
                    .filter(|node| node.is_up)
                    .collect()
            });
            let usable = || up.iter().filter(|node| maintenance_end(node).is_none());
            let owners = |node: &Node| builds.get(&node.name).map_or(&[][..], Vec::as_slice);
            let is_first = !builders.contains(&job.owner);
            let with_room = usable().filter(|node| has_room(node, owners(node), is_first));
            if let Some(node) = with_room.min_by_key(|node| owners(node).len()) {
                builds.entry(&node.name).or_default().push(job.owner);
                builders.insert(job.owner);
                starts.push((job.id, node.name.clone()));
                continue;
            }
            let (reason, message) = match unfit {
                Some(unfit) => (unfit.reason, &*unfit.message),
                None if up.is_empty() => (
                    WaitReason::Nodes,
                    "Waiting for a node to build on: none that suits it is up.",
                ),
                None if usable().next().is_none() => (
                    WaitReason::Reservation,
                    "Waiting for a node to build on: those that suit it are in maintenance.",
                ),
                None => (WaitReason::Build, "Waiting for its turn to be built."),
            };
            let estimated_start = up.iter().map(|node| maintenance_end(node)).min().flatten();
            waits.insert(
                job.id,
                Waiting {
                    reason,
                    message: message.into(),
                    position: None,
                    estimated_start,
                },
            );
        }
        for (id, node) in starts {
            self.record(id, Event::BuildStarted { node });
            self.start_everywhere(id);
        }
        waits
    }
}

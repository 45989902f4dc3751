//! Hands out builds, and takes in what they make. Builds book no cores, so the scheduler never sees them.

use std::collections::{BTreeMap, HashMap, HashSet};

use itertools::Itertools;
use skep_model::records::ReusableBuild;
use skep_model::{
    Cause, Event, FileOrigin, FilePath, Job, JobFile, JobId, Mount, NodeName, Outcome, Plan, Setup,
    Timestamp, Toolchain, UserId, UserName, WaitReason, Waiting, version_numbers,
};
use skep_scheduler::{ClusterView, Node};

use crate::Queue;
use crate::jobs::environments::wait_for_environment;
use crate::jobs::reports::TaskOutcome;
use crate::jobs::tasks::task_owner;
use crate::tables::jobs::ActiveJob;

/// Only this limit keeps a class's first minute from swamping a node.
const MAX_BUILDS_PER_NODE: u32 = 4;

/// All that Skep gives a build. What else the build reads is known only to the node that made it.
pub struct BuildKey<'a> {
    /// Builds are not shared among users, so that how fast a job starts tells nobody what others have
    /// compiled.
    pub owner: UserId,
    pub owner_name: &'a UserName,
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
        let has_private_mount = self.mounts.iter().any(|mount| mount.private);
        let private_folders =
            has_private_mount.then(|| task_owner(self.owner, self.owner_name, self.setup));

        let parts = (
            self.owner,
            inputs,
            &plan.left_out,
            &plan.root,
            &plan.build,
            &plan.needs.mpi,
            plan.is_strict,
            self.toolchain,
            self.mounts,
            private_folders,
            plan.grading.is_some(),
        );
        let mut json = serde_json::to_vec(&parts).expect("every key is a string");
        // This is not among the parts, so that builds from before there were environments keep their keys.
        if let Some(environment) = plan.task_environment() {
            json.extend(environment.archive.digest.as_str().bytes());
        }
        blake3::hash(&json).to_string()
    }
}

/// Who is building on which node.
#[derive(Default)]
struct BuildLoad<'a> {
    owners_by_node: HashMap<&'a NodeName, Vec<UserId>>,
    owners: HashSet<UserId>,
}

impl<'a> BuildLoad<'a> {
    fn add(&mut self, node: &'a NodeName, owner: UserId) {
        self.owners_by_node.entry(node).or_default().push(owner);
        self.owners.insert(owner);
    }

    /// Returns the owner of each build on the node.
    fn on(&self, node: &Node) -> &[UserId] {
        self.owners_by_node
            .get(&node.name)
            .map_or(&[], Vec::as_slice)
    }

    /// One user may take every place while nobody else wants one. Their builds may hang, so another
    /// user's first build does not wait for those.
    fn has_room(&self, node: &Node, owner: UserId) -> bool {
        let places = node.resources.cores.min(MAX_BUILDS_PER_NODE) as usize;
        let owners = self.on(node);
        let is_first_build = !self.owners.contains(&owner);
        owners.len() < places || (is_first_build && owners.iter().unique().count() < places.max(2))
    }
}

/// Environments take minutes to build, so they have places of their own and hold up no compiler.
#[derive(Default)]
struct BuildLoads<'a> {
    programs: BuildLoad<'a>,
    environments: BuildLoad<'a>,
}

impl<'a> BuildLoads<'a> {
    fn of(&mut self, job: &Job) -> &mut BuildLoad<'a> {
        match job.plan.builds_environment {
            Some(_) => &mut self.environments,
            None => &mut self.programs,
        }
    }
}

/// An environment runs on no older C library than it was built with, so the oldest is preferred.
fn c_library_for(job: &Job, node: &Node) -> Option<Vec<u32>> {
    job.plan.builds_environment.as_ref()?;
    node.environments
        .as_ref()?
        .glibc
        .as_deref()
        .map(version_numbers)
}

/// Returns the end of the maintenance that the node is in, if it is in one.
fn maintenance_end(view: &ClusterView, node: &Node, now: Timestamp) -> Option<Timestamp> {
    let maintenance = view
        .reservations
        .iter()
        .filter(|reserved| reserved.terms.is_maintenance() && node.is_among(&reserved.terms.nodes));
    let present = maintenance
        .flat_map(|reserved| reserved.windows.first())
        .find(|window| window.contains(&now))?;
    Some(present.end)
}

impl Queue {
    /// Starts the builds for which nodes have room, and returns the reasons for which the others wait.
    pub(crate) fn dispatch_builds(&mut self) -> HashMap<JobId, Waiting> {
        let view = &self.cluster.view;
        let (mut loads, waiting) = self.waiting_builds_in_turn();
        let timing = self.nodes_kept_for_timing();
        let mut nodes_by_needs = HashMap::new();
        let mut starts = Vec::new();
        let mut waits = HashMap::new();

        for active in waiting {
            let job = active.job();
            if let Some(wait) = wait_for_environment(job) {
                waits.insert(job.id, wait);
                continue;
            }
            if let Some(wait) = &active.obstacles.storage {
                waits.insert(job.id, Waiting::clone(wait));
                continue;
            }

            let suitable: &Vec<&Node> =
                nodes_by_needs.entry(&job.plan.needs).or_insert_with(|| {
                    let nodes = view.builders_for(&job.plan.needs).into_iter();
                    nodes.filter(|node| node.is_up).collect()
                });
            let load = loads.of(job);
            let with_room = suitable.iter().filter(|node| {
                maintenance_end(view, node, self.now).is_none()
                    && !timing.contains(&node.name)
                    && load.has_room(node, job.owner)
            });
            match with_room.min_by_key(|node| (c_library_for(job, node), load.on(node).len())) {
                Some(node) => {
                    load.add(&node.name, job.owner);
                    starts.push((job.id, node.name.clone()));
                }
                None => {
                    waits.insert(job.id, self.explain_build_wait(active, suitable));
                }
            }
        }

        for (id, node) in starts {
            self.record(id, Event::BuildStarted { node });
            self.start_task(id);
        }
        waits
    }

    /// Returns the builds that are under way, and those that wait. Users take turns in that list, so that
    /// one user's hundred builds do not hold up another's first.
    fn waiting_builds_in_turn(&self) -> (BuildLoads<'_>, Vec<&ActiveJob>) {
        let mut loads = BuildLoads::default();
        let mut builds_by_owner: HashMap<UserId, u32> = HashMap::new();
        let mut waiting = Vec::new();
        for &id in self.jobs.building() {
            let job = self.jobs[id].job();
            match &job.builder {
                Some(node) => {
                    loads.of(job).add(node, job.owner);
                    *builds_by_owner.entry(job.owner).or_default() += 1;
                }
                None => waiting.push(&self.jobs[id]),
            }
        }

        waiting.sort_by_cached_key(|active| {
            let turn = builds_by_owner.entry(active.job().owner).or_default();
            *turn += 1;
            *turn
        });
        (loads, waiting)
    }

    /// `suitable` has the nodes that are up and could build the job.
    fn explain_build_wait(&self, active: &ActiveJob, suitable: &[&Node]) -> Waiting {
        let ends = suitable
            .iter()
            .map(|node| maintenance_end(&self.cluster.view, node, self.now));
        // A node that is in no maintenance sorts first, and then there is no such time.
        let first_free_at = ends.min().flatten();

        let waiting = match &active.obstacles.unfit {
            Some(unfit) => Waiting::new(unfit.reason, &unfit.message),
            None if suitable.is_empty() => Waiting::new(
                WaitReason::Nodes,
                "Waiting for a node to build on: none that suits it is up.",
            ),
            None if first_free_at.is_some() => Waiting::new(
                WaitReason::Reservation,
                "Waiting for a node to build on: those that suit it are in maintenance.",
            ),
            None => Waiting::new(WaitReason::Build, "Waiting for its turn to be built."),
        };
        Waiting {
            estimated_start: first_free_at,
            ..waiting
        }
    }

    pub(crate) fn end_build(&mut self, id: JobId, node: &NodeName, ended: TaskOutcome) {
        self.forget_task(id);
        let failure = build_failure(self.jobs[id].job(), &ended);
        for note in ended.result.notes {
            self.add_note(id, note);
        }
        if let Some(outcome) = failure {
            return self.record(id, Event::Finished { outcome });
        }

        for note in ended.collected.notes {
            self.add_note(id, note);
        }
        if let Some(packed) = ended.environment {
            return self.accept_environment(id, node, packed);
        }
        let reusable = ended.collected.build_record.map(|record| ReusableBuild {
            key: self.build_key(id, node),
            node: node.clone(),
            record,
        });
        self.accept_build(id, reusable, ended.built, None);
    }

    fn build_key(&self, id: JobId, node: &NodeName) -> String {
        let active = &self.jobs[id];
        let job = active.job();
        let toolchain = self.machine(node).map(|machine| machine.toolchain.clone());
        let key = BuildKey {
            owner: job.owner,
            owner_name: &job.owner_name,
            inputs: &active.files().inputs,
            plan: &job.plan,
            toolchain: &toolchain.unwrap_or_default(),
            mounts: &self.settings.mounts,
            setup: &self.cluster.setup,
        };
        key.hash()
    }

    /// Gives a job the files that its own build made, or that the build of `reused_from` did.
    pub(crate) fn accept_build(
        &mut self,
        id: JobId,
        reusable: Option<ReusableBuild>,
        built: Vec<JobFile>,
        reused_from: Option<JobId>,
    ) {
        // The build is stored even if it is not clear what to run, so that choosing costs no second build.
        self.effects.save_files(id, FileOrigin::Build, &built);
        if let Some(build) = reusable {
            self.effects.changes.builds.push((id, build));
        }

        let program = match self.program_to_run(id, &built) {
            Ok(program) => program,
            Err(outcome) => return self.record(id, Event::Finished { outcome }),
        };
        self.jobs.set_built_files(id, built);
        self.jobs[id].task.quiet.clear();
        self.record(
            id,
            Event::Built {
                reused_from,
                program,
            },
        );

        // A group's own allocation in Slurm was only for its build.
        let job = self.jobs[id].job();
        if job.is_group() && job.allocation().is_some() {
            self.record(id, Event::TakenBack);
        }
        self.expand_group(id);
    }

    /// Returns the program, if the build made another one than the plan expected. The error is the outcome
    /// of a job that cannot go on with these files.
    fn program_to_run(
        &self,
        id: JobId,
        built: &[JobFile],
    ) -> std::result::Result<Option<FilePath>, Outcome> {
        let active = &self.jobs[id];
        let job = active.job();
        if !self
            .jobs
            .backlog()
            .has_room_for_build(self.settings.backlog, job.owner, built)
        {
            let message = "Its build made more files than there is room to list beside its owner's other \
                           unfinished jobs. Run it again when some of those have ended.";
            return Err(Outcome::new(Cause::BuildFailed, message));
        }
        skep_intake::program_after_build(&job.spec, &job.plan, &active.starting_files(), built)
    }
}

/// Returns the outcome of a job that ends with its build.
fn build_failure(job: &Job, ended: &TaskOutcome) -> Option<Outcome> {
    if job.stopping.is_some() {
        return job.stopping.clone();
    }
    if let Some(failure) = &ended.build_failure {
        return Some(failure.clone().offering_builds(&job.plan));
    }
    let left_behind = ended.collected.left_behind.as_ref()?;
    Some(Outcome::new(
        Cause::BuildFailed,
        format!("Not all that its build made could be stored. {left_behind}"),
    ))
}

//! Checks a spec's numbers and words, and fills in the defaults.

use skep_model::words::{count, seconds};
use skep_model::{Interaction, Invalid, JobSpec, Launch, Plan, Queue};

use super::{non_blank, placement, scaling};
use crate::Cluster;

const DEFAULT_TIME_LIMIT_S: u32 = 3600;
pub const MAX_TIME_LIMIT_S: u32 = 7 * 24 * 3600;
const MAX_NAME_CHARS: usize = 100;
const MAX_DEPENDENCIES: usize = 1000;
const MAX_THREADS: u32 = 4096;
/// `mpirun` alone needs about this much.
const MIN_MEMORY_MB: u64 = 16;

/// Returns a plan with everything that the spec alone decides.
pub(super) fn complete(
    spec: &JobSpec,
    queue: &Queue,
    cluster: &Cluster,
    default_name: &str,
    launch: Launch,
) -> Result<Plan, Invalid> {
    let mut needs = placement::node_requirements(spec, queue, cluster)?;
    needs.homes = spec.works_in_place();
    if spec.notebook == Some(true) {
        // A worker that is too old for environments cannot run a notebook either, even without one.
        needs.environment.get_or_insert_default();
    }
    let hosts = Some(needs.hosts.len() as u32).filter(|&hosts| hosts > 0);
    let ranks = spec
        .ranks
        .or(spec.nodes)
        .or(hosts)
        .or(queue.default_ranks)
        .unwrap_or(1);
    let default_time_s = queue
        .default_time_s
        .unwrap_or(DEFAULT_TIME_LIMIT_S.min(queue.max_time_s.unwrap_or(u32::MAX)));

    let mut plan = Plan {
        name: name(spec, default_name)?,
        ranks,
        nodes: spec.nodes.or(hosts.map(|hosts| hosts.min(ranks))),
        threads: spec.threads.unwrap_or(1),
        time_limit_s: spec.time_limit_s.unwrap_or(default_time_s),
        memory_mb: spec.memory_mb,
        node_memory_mb: None,
        total_gpus: None,
        exclusive: spec.exclusive.unwrap_or(false),
        needs,
        group: placement::group(spec, cluster)?,
        starts_held: spec.hold.unwrap_or(false),
        earliest_start: spec.earliest_start,
        depends_on: spec.depends_on.clone().unwrap_or_default(),
        job_group: non_blank(&spec.array).map(str::parse).transpose()?,
        mail: spec.mail.clone().unwrap_or_default(),
        mail_to: spec.mail_to.clone(),
        launch,
        args: spec.args.clone().unwrap_or_default(),
        env: spec.env.clone().unwrap_or_default(),
        is_unwatched: spec.watch == Some(false),
        is_strict: spec.strict == Some(true),
        may_requeue: spec.requeue == Some(true),
        starts_fresh: spec.inherit == Some(false),
        has_inherited_files: false,
        rerun_of: None,
        run_files: Vec::new(),
        grading: None,
        given_environment: None,
        builds_environment: None,
        early_signal: non_blank(&spec.signal).map(str::parse).transpose()?,
        // The planner fills these in.
        build: None,
        other_builds: Vec::new(),
        root: String::new(),
        left_out: Vec::new(),
        stdin: None,
        batch: None,
        in_place: None,
        environment: None,
        interaction: Interaction::None,
    };

    check_not_zero(spec)?;
    if let Some(study) = &spec.scaling {
        scaling::lay_out(&mut plan, spec, study, cluster)?;
    }
    if plan.is_strict && plan.is_unwatched {
        return Err(Invalid(
            "Strict mode needs the watch. Leave out one of strict and watch.".into(),
        ));
    }
    check_limits(&plan)?;
    check_texts(spec, &plan)?;
    Ok(plan)
}

fn check_not_zero(spec: &JobSpec) -> Result<(), Invalid> {
    for (field, value) in [
        ("nodes", spec.nodes),
        ("ranks", spec.ranks),
        ("threads", spec.threads),
        ("time_limit_s", spec.time_limit_s),
    ] {
        if value == Some(0) {
            return Err(Invalid(format!("{field} must be at least 1.")));
        }
    }
    Ok(())
}

fn check_limits(plan: &Plan) -> Result<(), Invalid> {
    let nodes = plan.nodes.unwrap_or(1);
    if plan.threads > MAX_THREADS {
        return Err(Invalid(format!(
            "{} threads is more than a rank may have ({MAX_THREADS}).",
            plan.threads
        )));
    }
    if plan.ranks < nodes {
        return Err(Invalid(format!(
            "{} cannot be spread over {nodes} nodes. Ask for more ranks or fewer nodes.",
            count(plan.ranks, "rank")
        )));
    }
    if plan.time_limit_s > MAX_TIME_LIMIT_S {
        return Err(Invalid(format!(
            "A time limit of {} ({} s) is more than the 7 days allowed.",
            seconds(plan.time_limit_s),
            plan.time_limit_s
        )));
    }
    if let Some(memory_mb) = plan.memory_mb
        && memory_mb < MIN_MEMORY_MB * u64::from(nodes)
    {
        return Err(Invalid(format!(
            "{memory_mb} MiB of memory is too little for a job to start in. It needs at least \
             {MIN_MEMORY_MB} on each node. Is a unit missing?"
        )));
    }
    if plan.depends_on.len() > MAX_DEPENDENCIES {
        return Err(Invalid(format!(
            "A job may wait for at most {MAX_DEPENDENCIES} others. Make them an array."
        )));
    }
    Ok(())
}

/// Refuses text that cannot be passed to a process.
fn check_texts(spec: &JobSpec, plan: &Plan) -> Result<(), Invalid> {
    for name in plan.env.keys() {
        if name.is_empty() || name.contains('=') {
            return Err(Invalid(format!(
                "{name:?} cannot be the name of a variable in env."
            )));
        }
    }

    let mut texts = plan
        .args
        .iter()
        .chain(plan.env.keys())
        .chain(plan.env.values())
        .chain(&spec.build)
        .chain(&spec.command);
    if texts.any(|text| text.contains('\0')) {
        return Err(Invalid(
            "args, env, build and command cannot hold a NUL character.".into(),
        ));
    }
    Ok(())
}

fn name(spec: &JobSpec, default: &str) -> Result<String, Invalid> {
    let Some(given) = non_blank(&spec.name).map(str::trim) else {
        let one_line = default.trim().replace(char::is_control, " ");
        return Ok(one_line.chars().take(MAX_NAME_CHARS).collect());
    };
    if given.chars().count() > MAX_NAME_CHARS || given.contains(char::is_control) {
        return Err(Invalid(format!(
            "A job's name is one line of at most {MAX_NAME_CHARS} characters."
        )));
    }
    Ok(given.to_owned())
}

//! Checks a spec's numbers and words, and fills in the defaults.

use skep_model::words::{count, seconds};
use skep_model::{Invalid, JobSpec, Launch, Plan, Queue};

use crate::{Cluster, scaling, terms};

const DEFAULT_TIME_LIMIT_S: u32 = 3600;
pub const MAX_TIME_LIMIT_S: u32 = 7 * 24 * 3600;
const MAX_NAME_CHARS: usize = 100;
const MAX_DEPENDENCIES: usize = 1000;
const MAX_THREADS: u32 = 4096;
/// `mpirun` alone needs about this much.
const MIN_MEMORY_MB: u64 = 16;

fn require(holds: bool, otherwise: impl FnOnce() -> String) -> Result<(), Invalid> {
    if holds {
        Ok(())
    } else {
        Err(Invalid(otherwise()))
    }
}

pub(crate) fn complete(
    spec: &JobSpec,
    queue: &Queue,
    cluster: &Cluster,
    default_name: &str,
    launch: Launch,
) -> Result<Plan, Invalid> {
    let needs = terms::needs(spec, queue, cluster)?;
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
        exclusive: spec.exclusive.unwrap_or(false),
        needs,
        group: terms::group(spec, cluster)?,
        starts_held: spec.hold.unwrap_or(false),
        earliest_start: spec.earliest_start,
        depends_on: spec.depends_on.clone().unwrap_or_default(),
        job_group: spec
            .array
            .as_deref()
            .filter(|text| !text.trim().is_empty())
            .map(str::parse)
            .transpose()?,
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
        early_signal: spec
            .signal
            .as_deref()
            .filter(|text| !text.trim().is_empty())
            .map(str::parse)
            .transpose()?,
        // The planner fills these in.
        build: None,
        other_builds: Vec::new(),
        root: String::new(),
        left_out: Vec::new(),
        stdin: None,
        batch: None,
    };
    for (field, value) in [
        ("nodes", spec.nodes),
        ("ranks", spec.ranks),
        ("threads", spec.threads),
        ("time_limit_s", spec.time_limit_s),
    ] {
        require(value != Some(0), || format!("{field} must be at least 1."))?;
    }
    if let Some(study) = &spec.scaling {
        scaling::lay_out(&mut plan, spec, study, cluster)?;
    }
    require(!(plan.is_strict && plan.is_unwatched), || {
        "Strict mode needs the watch. Leave out one of strict and watch.".into()
    })?;
    require(plan.threads <= MAX_THREADS, || {
        format!(
            "{} threads is more than a rank may have ({MAX_THREADS}).",
            plan.threads
        )
    })?;
    let nodes = plan.nodes.unwrap_or(1);
    require(plan.ranks >= nodes, || {
        format!(
            "{} cannot be spread over {nodes} nodes. Ask for more ranks or fewer nodes.",
            count(plan.ranks, "rank")
        )
    })?;
    require(plan.time_limit_s <= MAX_TIME_LIMIT_S, || {
        format!(
            "A time limit of {} ({} s) is more than the 7 days allowed.",
            seconds(plan.time_limit_s),
            plan.time_limit_s
        )
    })?;
    require(
        plan.memory_mb
            .is_none_or(|memory| memory >= MIN_MEMORY_MB * u64::from(nodes)),
        || {
            format!(
                "{} MiB of memory is too little for a job to start in. It needs at least {MIN_MEMORY_MB} on each node. Is a unit missing?",
                plan.memory_mb.unwrap_or(0)
            )
        },
    )?;
    require(plan.depends_on.len() <= MAX_DEPENDENCIES, || {
        format!("A job may wait for at most {MAX_DEPENDENCIES} others. Make them an array.")
    })?;
    for name in plan.env.keys() {
        require(!name.is_empty() && !name.contains('='), || {
            format!("{name:?} cannot be the name of a variable in env.")
        })?;
    }
    let mut texts = plan
        .args
        .iter()
        .chain(plan.env.keys())
        .chain(plan.env.values())
        .chain(&spec.build)
        .chain(&spec.command);
    require(!texts.any(|text| text.contains('\0')), || {
        "args, env, build and command cannot hold a NUL character.".into()
    })?;
    Ok(plan)
}

fn name(spec: &JobSpec, default: &str) -> Result<String, Invalid> {
    let Some(given) = spec
        .name
        .as_deref()
        .map(str::trim)
        .filter(|name| !name.is_empty())
    else {
        let one_line = default
            .trim()
            .chars()
            .map(|c| if c.is_control() { ' ' } else { c });
        return Ok(one_line.take(MAX_NAME_CHARS).collect());
    };
    require(
        given.chars().count() <= MAX_NAME_CHARS && !given.contains(char::is_control),
        || format!("A job's name is one line of at most {MAX_NAME_CHARS} characters."),
    )?;
    Ok(given.to_owned())
}

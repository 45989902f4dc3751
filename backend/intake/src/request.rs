//! Checks a spec's numbers and words, and fills in the defaults.

use skep_model::words::{count, seconds};
use skep_model::{Invalid, JobSpec, Launch, Plan};

use crate::QUEUE;

const DEFAULT_TIME_LIMIT_S: u32 = 3600;
pub(crate) const MAX_TIME_LIMIT_S: u32 = 7 * 24 * 3600;
const MAX_NAME_CHARS: usize = 100;
const MAX_THREADS: u32 = 4096;
/// `mpirun` alone needs about this much.
const MIN_MEMORY_MB: u64 = 16;

fn require(holds: bool, otherwise: impl FnOnce() -> String) -> Result<(), Invalid> {
    if holds { Ok(()) } else { Err(Invalid(otherwise())) }
}

pub(crate) fn complete(
    spec: &JobSpec,
    default_name: &str,
    build: Option<String>,
    launch: Launch,
    notes: &mut Vec<String>,
) -> Result<Plan, Invalid> {
    let plan = Plan {
        name: name(spec, default_name)?,
        ranks: spec.ranks.or(spec.nodes).unwrap_or(1),
        nodes: spec.nodes,
        threads: spec.threads.unwrap_or(1),
        time_limit_s: spec.time_limit_s.unwrap_or(DEFAULT_TIME_LIMIT_S),
        memory_mb: spec.memory_mb,
        build,
        launch,
        args: spec.args.clone().unwrap_or_default(),
        env: spec.env.clone().unwrap_or_default(),
        // The planner fills these in.
        mpi: String::new(),
        needs_mpi4py: false,
        root: String::new(),
        left_out: Vec::new(),
        stdin: None,
        batch: None,
    };
    for (field, value) in
        [("nodes", spec.nodes), ("ranks", spec.ranks), ("threads", spec.threads), ("time_limit_s", spec.time_limit_s)]
    {
        require(value != Some(0), || format!("{field} must be at least 1."))?;
    }
    require(plan.threads <= MAX_THREADS, || {
        format!("{} threads is more than a rank may have ({MAX_THREADS}).", plan.threads)
    })?;
    let nodes = plan.nodes.unwrap_or(1);
    require(plan.ranks >= nodes, || {
        format!("{} cannot be spread over {nodes} nodes. Ask for more ranks or fewer nodes.", count(plan.ranks, "rank"))
    })?;
    require(plan.time_limit_s <= MAX_TIME_LIMIT_S, || {
        format!(
            "A time limit of {} ({} s) is more than the 7 days allowed.",
            seconds(plan.time_limit_s),
            plan.time_limit_s
        )
    })?;
    require(plan.memory_mb.is_none_or(|memory| memory >= MIN_MEMORY_MB * u64::from(nodes)), || {
        format!(
            "{} MiB of memory is too little for a job to start in. It needs at least {MIN_MEMORY_MB} on each node. Is a unit missing?",
            plan.memory_mb.unwrap_or(0)
        )
    })?;
    if let Some(queue) = spec.queue.as_deref().filter(|&queue| queue != QUEUE) {
        notes.push(format!("There is no queue \"{queue}\" here, so the job is in \"{QUEUE}\"."));
    }
    for name in plan.env.keys() {
        require(!name.is_empty() && !name.contains('='), || {
            format!("{name:?} cannot be the name of a variable in env.")
        })?;
    }
    let mut texts =
        plan.args.iter().chain(plan.env.keys()).chain(plan.env.values()).chain(&spec.build).chain(&spec.command);
    require(!texts.any(|text| text.contains('\0')), || {
        "args, env, build and command cannot hold a NUL character.".into()
    })?;
    Ok(plan)
}

fn name(spec: &JobSpec, default: &str) -> Result<String, Invalid> {
    let Some(given) = spec.name.as_deref().map(str::trim).filter(|name| !name.is_empty()) else {
        let one_line = default.trim().chars().map(|c| if c.is_control() { ' ' } else { c });
        return Ok(one_line.take(MAX_NAME_CHARS).collect());
    };
    require(given.chars().count() <= MAX_NAME_CHARS && !given.contains(char::is_control), || {
        format!("A job's name is one line of at most {MAX_NAME_CHARS} characters.")
    })?;
    Ok(given.to_owned())
}

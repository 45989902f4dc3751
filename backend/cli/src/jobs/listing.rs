//! Lays out jobs, their histories and their plans.

use skep_model::words::{count, duration, join, mebibytes, seconds};
use skep_model::{Timestamp, Waiting};
use skep_protocol::rest::{GpuHistory, Job, JobEnvironment, JobEvent, JobMetrics, Plan};

use crate::output::{Clock, Facts, Table, join_with, or_blank};

/// Adds the expected start to a sentence, if that start is known.
pub(super) fn with_expected_start(
    sentence: &str,
    start: Option<Timestamp>,
    clock: &Clock,
) -> String {
    match start {
        Some(start) => format!("{sentence} Expected start: {}.", clock.format(start)),
        None => sentence.to_owned(),
    }
}

pub(crate) fn describe_wait(waiting: &Waiting, clock: &Clock) -> String {
    with_expected_start(&waiting.message, waiting.estimated_start, clock)
}

pub(super) fn job_table(jobs: &[Job], clock: &Clock) -> Table<8> {
    let mut table = Table::titled([
        "JOB", "NAME", "OWNER", "STATE", "RANKS", "NODES", "TIME", "",
    ]);
    for job in jobs {
        table.add([
            job.id.to_string(),
            job.name.clone(),
            job.owner.to_string(),
            job.state_word(),
            job.ranks.to_string(),
            join_with(",", &job.nodes),
            or_blank(job.run_time(clock.now).map(duration)),
            remark(job),
        ]);
    }
    table
}

fn remark(job: &Job) -> String {
    if let Some(array) = &job.array {
        array.to_string()
    } else if job.awaits_input {
        "Waiting for typed input.".to_owned()
    } else if let Some(member) = job.member {
        format!("index {}", member.index)
    } else {
        or_blank(job.waiting.as_ref().map(|waiting| &waiting.message))
    }
}

pub(super) fn job_facts(
    job: &Job,
    metrics: &JobMetrics,
    finding_lines: &[String],
    clock: &Clock,
) -> Facts {
    let mut facts = Facts::new();
    facts.add("Job", format!("{} ({})", job.id, job.name));
    facts.add("Owner", &job.owner);
    facts.add("State", job.state_word());
    facts.add_optional("Array", job.array.as_ref());
    if let Some(member) = job.member {
        facts.add(
            "Array",
            format!("index {} of job {}", member.index, member.array),
        );
    }
    if let Some(waiting) = &job.waiting {
        facts.add("Waiting", &waiting.message);
        facts.add_optional("Place in queue", waiting.position);
        facts.add(
            "Expected start",
            clock.format_or(waiting.estimated_start, ""),
        );
    }
    if job.awaits_input {
        facts.add(
            "Waiting",
            format!("For your input. Type it with: skep attach {}", job.id),
        );
    }
    if let Some(outcome) = &job.outcome {
        facts.add("Outcome", &outcome.message);
    }
    facts.add_optional("Files", job.transfer);
    facts.add("Findings", finding_lines.join("\n"));

    facts.add("Ranks", job.ranks);
    facts.add("Nodes", join_with(",", &job.nodes));
    match job.slurm_job {
        Some(id) => facts.add("Queue", format!("{}, as Slurm's job {id}", job.queue)),
        None => facts.add("Queue", &job.queue),
    }
    facts.add_optional("Group", job.group.as_ref());
    facts.add("Asks for nodes", job.node_terms());
    facts.add("Depends on", join(&job.depends_on));

    facts.add("Earliest start", clock.format_or(job.earliest_start, ""));
    facts.add("Submitted", clock.format(job.submitted_at));
    facts.add_optional("Run time", job.run_time(clock.now).map(duration));
    facts.add_optional("Used", describe_use(metrics));
    facts.add(
        "Used of GPUs",
        join_with("\n", metrics.gpus.iter().map(describe_gpu_use)),
    );
    facts.add("Time limit", seconds(job.time_limit_s));
    facts.add_optional("Signal", job.spec.signal.as_ref());

    facts.add("MPI", &job.mpi);
    facts.add_optional(
        "Environment",
        job.environment.as_ref().map(describe_environment),
    );
    facts.add_optional("Works in", job.works_in.as_ref());
    if job.root != "." {
        facts.add("Folder", &job.root);
    }
    facts.add_optional("Build", job.build_command.as_ref());
    facts.add("Run", &job.run_command);
    if let Some(time) = job.files_removed_at {
        facts.add(
            "Files",
            format!("removed at {time}, after the retention time"),
        );
    }
    facts.add(
        "Notes",
        join_with("\n", job.notes.iter().chain(&metrics.remarks)),
    );
    facts
}

/// Names an environment, and gives the exact version of each of its packages.
fn describe_environment(environment: &JobEnvironment) -> String {
    const PACKAGES_PER_LINE: usize = 4;
    let mut lines = vec![environment.title()];
    for packages in environment.packages.chunks(PACKAGES_PER_LINE) {
        lines.push(join(
            packages
                .iter()
                .map(|package| format!("{} {}", package.name, package.version)),
        ));
    }
    lines.join("\n")
}

/// Describes the cores that a job used on average, and its memory at the peak.
fn describe_use(metrics: &JobMetrics) -> Option<String> {
    let peak_memory_mb = metrics.points.iter().map(|point| point.memory_mb).max()?;
    let total_cores: f32 = metrics.points.iter().map(|point| point.cores).sum();
    let mean_cores = total_cores / metrics.points.len() as f32;
    Some(format!(
        "{mean_cores:.1} of {}, and up to {}",
        count(metrics.cores, "core"),
        mebibytes(peak_memory_mb)
    ))
}

/// Describes a card's mean load, and its memory at the peak.
fn describe_gpu_use(card: &GpuHistory) -> String {
    let loads: Vec<f32> = card.points.iter().filter_map(|point| point.load).collect();
    let mut figures = Vec::new();
    if !loads.is_empty() {
        let mean = loads.iter().sum::<f32>() / loads.len() as f32;
        figures.push(format!("{:.0}% busy", mean * 100.0));
    }
    if let Some(peak_mb) = card
        .points
        .iter()
        .filter_map(|point| point.memory_used_mb)
        .max()
    {
        figures.push(format!("up to {}", mebibytes(peak_mb)));
    }
    format!(
        "{} on {}: {}",
        card.index,
        card.node,
        figures.join(", and ")
    )
}

pub(crate) fn history_table(events: &[JobEvent], clock: &Clock) -> Table<2> {
    let mut table = Table::untitled();
    for event in events {
        table.add([clock.format(event.at), event.message.clone()]);
    }
    table
}

pub(super) fn plan_facts(plan: &Plan, clock: &Clock) -> Facts {
    let mut facts = Facts::new();
    facts.add("Name", &plan.name);
    facts.add("Files", plan.files);
    facts.add_optional("Main", plan.main.as_ref());
    facts.add("Root", &plan.root);
    facts.add("MPI", &plan.mpi);
    facts.add_optional("Environment", plan.environment.as_ref());
    facts.add_optional("Build", plan.build_command.as_ref());
    facts.add("Run", &plan.run_command);
    facts.add("Size", plan.size());
    facts.add("Queue", &plan.queue);
    match &plan.waiting {
        Some(waiting) => facts.add("Start", describe_wait(waiting, clock)),
        None => facts.add("Start", "at once"),
    }
    facts.add("Notes", plan.notes.join("\n"));
    facts
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::fixtures::{clock, jobs, parse};

    #[test]
    fn the_list_of_jobs() {
        insta::assert_snapshot!(job_table(&jobs(), &clock()));
    }

    #[test]
    fn a_job_that_waits() {
        let metrics = parse(json!({"cores": 8, "points": [], "remarks": []}));
        insta::assert_snapshot!(job_facts(&jobs()[0], &metrics, &[], &clock()));
    }

    #[test]
    fn a_job_that_has_failed() {
        let point = json!({"at": "2027-01-05T11:52:00.000Z", "cores": 3.5, "memory_mb": 300});
        let metrics = parse(json!({"cores": 4, "points": [point], "remarks": []}));
        insta::assert_snapshot!(job_facts(&jobs()[2], &metrics, &[], &clock()));
    }

    #[test]
    fn a_plan() {
        let plan = parse(json!({
            "name": "ring.c", "main": "ring.c", "files": 1, "root": ".", "mpi": "openmpi/5.0",
            "build_command": "mpicc ring.c -o ring", "run_command": "mpirun ./ring",
            "ranks": 4, "threads": 2, "time_limit_s": 600, "queue": "batch", "jobs": 1, "notes": [],
        }));
        insta::assert_snapshot!(plan_facts(&plan, &clock()));
    }
}

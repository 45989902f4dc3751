//! `scontrol show job`. It has those of Slurm's lines that mean something here.

use skep_client::Client;
use skep_protocol::rest::JobRecord;

use super::{Description, Found};
use crate::slurm::conditions::Conditions;
use crate::slurm::job_refs::JobRef;
use crate::slurm::records::{self, file_path, node_list};
use crate::slurm::state::{ExitStatus, State, reason};
use crate::slurm::times::{Times, full_duration};
use crate::slurm::{failure, or_null};

const UNKNOWN: &str = "Unknown";

pub(super) async fn describe(client: &Client, id: Option<&str>) -> anyhow::Result<Found> {
    let refs = JobRef::parse_lists(id.map(String::from).as_slice())
        .map_err(|_| failure("scontrol_print_job error: Invalid job id specified"))?;
    let times = Times::system();
    let ended_since = records::oldest_remembered_end(times.clock.now);
    let jobs = Conditions::default()
        .fetch(client, &refs, Some(ended_since))
        .await?;

    if jobs.is_empty() && id.is_some() {
        return Err(failure("slurm_load_jobs error: Invalid job id specified"));
    }
    if jobs.is_empty() {
        return Ok(Found::Nothing {
            message: "No jobs in the system".into(),
            code: 0,
        });
    }
    let jobs = records::join_waiting_members(jobs);
    Ok(Found::Some(
        jobs.iter().map(|job| description(job, &times)).collect(),
    ))
}

fn description(job: &JobRecord, times: &Times) -> Description {
    let mut lines = identity_and_state(job);
    lines.extend(course(job, times));
    lines.extend(placement(job));

    lines.push(format!("Command={}", or_null(job.main.as_ref())));
    lines.push(format!("WorkDir={}", job.folder));
    if let Some(comment) = &job.comment {
        lines.push(format!("Comment={comment} "));
    }
    lines.extend(records::node_gres(job).map(|gres| format!("TresPerNode={gres}")));
    if job.batch {
        for (name, pattern) in [
            ("StdErr", &job.stderr),
            ("StdIn", &job.stdin),
            ("StdOut", &job.stdout),
        ] {
            lines.push(format!("{name}={}", file_path(job, pattern.as_deref())));
        }
    }
    Description(lines)
}

fn identity_and_state(job: &JobRecord) -> Vec<String> {
    let mut ids = format!("JobId={}", job.id);
    if let Some(array) = &job.array {
        ids += &format!(
            " ArrayJobId={} ArrayTaskId={}",
            array.id,
            records::indices(array)
        );
        if let Some(limit) = array.limit {
            ids += &format!(" ArrayTaskThrottle={limit}");
        }
    }
    let user = format!("{}({})", job.owner, job.owner_id.0);
    vec![
        format!("{ids} JobName={}", job.name),
        format!("UserId={user} GroupId={user} MCS_label=N/A"),
        format!(
            "Priority={} Nice=0 Account={} QOS=(null)",
            records::priority(job),
            or_null(job.group.as_ref())
        ),
        format!(
            "JobState={} Reason={} Dependency={}",
            State::of(job).name,
            reason(job),
            records::dependencies(job)
        ),
        format!(
            "Requeue={} Restarts={} BatchFlag={} Reboot=0 ExitCode={}",
            u8::from(job.requeue),
            records::restarts(job),
            u8::from(job.batch),
            ExitStatus::of(job)
        ),
    ]
}

fn course(job: &JobRecord, times: &Times) -> Vec<String> {
    vec![
        format!(
            "RunTime={} TimeLimit={} TimeMin=N/A",
            full_duration(records::elapsed_s(job, times.clock.now)),
            full_duration(job.time_limit_s.into())
        ),
        format!(
            "SubmitTime={} EligibleTime={}",
            times.write(job.submitted_at),
            times.write_or(job.eligible_at, UNKNOWN)
        ),
        format!(
            "StartTime={} EndTime={} Deadline=N/A",
            times.write_or(records::start(job), UNKNOWN),
            times.write_or(records::end(job), UNKNOWN)
        ),
    ]
}

fn placement(job: &JobRecord) -> Vec<String> {
    let mut lines = vec![
        format!("Partition={}", job.queue),
        format!(
            "ReqNodeList={} ExcNodeList=(null)",
            or_null(Some(node_list(&job.hosts)))
        ),
        format!("NodeList={}", node_list(&job.nodes)),
    ];
    lines.extend(job.nodes.first().map(|node| format!("BatchHost={node}")));
    lines.extend([
        format!(
            "NumNodes={} NumCPUs={} NumTasks={} CPUs/Task={} ReqB:S:C:T=0:0:*:*",
            job.node_count, job.cores, job.ranks, job.threads
        ),
        format!("TRES={}", records::resources(job)),
        format!(
            "MinCPUsNode={} MinMemoryNode={} MinTmpDiskNode=0",
            job.threads,
            records::memory(job.node_memory_mb)
        ),
        format!("Features={} DelayBoot=00:00:00", records::features(job)),
    ]);
    lines.extend(
        job.reservation
            .iter()
            .map(|name| format!("Reservation={name}")),
    );
    lines.push(format!(
        "OverSubscribe={} Contiguous=0 Licenses=(null) Network=(null)",
        if job.exclusive { "NO" } else { "OK" }
    ));
    lines
}

//! The fields that `squeue` can show of a job.

use skep_protocol::rest::JobRecord;

use crate::slurm::format::{Field, field, uncut_field};
use crate::slurm::records::{self, elapsed_s, file_path, full_id, node_list, priority};
use crate::slurm::state::{ExitStatus, State, reason};
use crate::slurm::times::{Times, short_duration};
use crate::slurm::{CLUSTER, NULL, or_null};

const NOT_APPLICABLE: &str = "N/A";

pub(super) const FIELDS: &[Field<JobRecord>] = &[
    field("a account ACCOUNT", |job, _| or_null(job.group.as_ref())),
    field("A jobid JOBID", |job, _| job.id.to_string()),
    field("b tres-per-node TRES_PER_NODE", gres),
    field("B batchhost EXEC_HOST", first_node),
    field("c mincpus MIN_CPUS", |job, _| job.threads.to_string()),
    field("C numcpus CPUS", |job, _| job.cores.to_string()),
    field("d mintmpdisk MIN_TMP_DISK", |_, _| "0".into()),
    field("D numnodes NODES", |job, _| job.node_count.to_string()),
    field("e endtime END_TIME", |job, times| {
        times.write_or(records::end(job), NOT_APPLICABLE)
    }),
    field("E dependency DEPENDENCY", |job, _| {
        records::dependencies(job)
    }),
    field("f feature FEATURES", |job, _| records::features(job)),
    field("F arrayjobid ARRAY_JOB_ID", |job, _| {
        records::submitted_id(job).to_string()
    }),
    field("g groupname GROUP", |job, _| job.owner.to_string()),
    field("G groupid GROUP_ID", |job, _| job.owner_id.0.to_string()),
    field("h oversubscribe OVER_SUBSCRIBE", |job, _| {
        if job.exclusive { "NO" } else { "OK" }.into()
    }),
    field("H sockets SOCKETS_PER_NODE", |_, _| "*".into()),
    field("i jobarrayid JOBID", |job, _| full_id(job)),
    field("I cores CORES_PER_SOCKET", |_, _| "*".into()),
    field("j name NAME", |job, _| job.name.clone()),
    field("J threads THREADS_PER_CORE", |_, _| "*".into()),
    field("k comment COMMENT", |job, _| or_null(job.comment.as_ref())),
    field("K arraytaskid ARRAY_TASK_ID", |job, _| {
        job.array
            .as_ref()
            .map_or(NOT_APPLICABLE.into(), records::indices)
    }),
    uncut_field("l timelimit TIME_LIMIT", |job, _| {
        short_duration(job.time_limit_s.into())
    }),
    uncut_field("L timeleft TIME_LEFT", time_left),
    field("m minmemory MIN_MEMORY", |job, _| {
        records::memory(job.node_memory_mb)
    }),
    uncut_field("M timeused TIME", |job, times| {
        short_duration(elapsed_s(job, times.clock.now))
    }),
    field("n reqnodes REQ_NODES", |job, _| node_list(&job.hosts)),
    field("N nodelist NODELIST", |job, _| node_list(&job.nodes)),
    field("o command COMMAND", |job, _| or_null(job.main.as_ref())),
    field("O contiguous CONTIGUOUS", |_, _| "0".into()),
    field("p priority PRIORITY", |job, _| {
        format!("{:.14}", f64::from(priority(job)) / f64::from(u32::MAX))
    }),
    field("P partition PARTITION", |job, _| job.queue.to_string()),
    field("q qos QOS", |_, _| NULL.into()),
    field("Q prioritylong PRIORITY", |job, _| {
        priority(job).to_string()
    }),
    field("r reason REASON", |job, _| reason(job).into()),
    field("R reasonlist NODELIST(REASON)", nodes_or_reason),
    field("S starttime START_TIME", |job, times| {
        times.write_or(records::start(job), NOT_APPLICABLE)
    }),
    field("t statecompact ST", |job, _| State::of(job).code.into()),
    field("T state STATE", |job, _| State::of(job).name.into()),
    field("u username USER", |job, _| job.owner.to_string()),
    field("U userid UID", |job, _| job.owner_id.0.to_string()),
    field("v reservation RESERVATION", |job, _| {
        or_null(job.reservation.as_ref())
    }),
    field("V submittime SUBMIT_TIME", |job, times| {
        times.write(job.submitted_at)
    }),
    field("w wckey WCKEY", |_, _| NULL.into()),
    field("W licenses LICENSES", |_, _| NULL.into()),
    field("x excnodes EXC_NODES", |_, _| String::new()),
    field("X corespec CORE_SPEC", |_, _| NOT_APPLICABLE.into()),
    field("y nice NICE", |_, _| "0".into()),
    field("Y schednodes SCHEDNODES", |_, _| NULL.into()),
    field("z sct S:C:T", |_, _| "*:*:*".into()),
    field("Z workdir WORK_DIR", |job, _| job.folder.clone()),
    field("- batchflag BATCH_FLAG", |job, _| {
        u8::from(job.batch).to_string()
    }),
    field("- cluster CLUSTER", |_, _| CLUSTER.into()),
    field("- cpus-per-task CPUS_PER_TASK", |job, _| {
        job.threads.to_string()
    }),
    field("- eligibletime ELIGIBLE_TIME", |job, times| {
        times.write_or(job.eligible_at, NOT_APPLICABLE)
    }),
    field("- exit_code EXIT_CODE", wait_status),
    field("- gres TRES_PER_NODE", gres),
    field("- nodes NODELIST", |job, _| node_list(&job.nodes)),
    field("- numtasks TASKS", |job, _| job.ranks.to_string()),
    field("- pendingtime PENDING_TIME", pending_time),
    field("- requeue REQUEUE", |job, _| {
        u8::from(job.requeue).to_string()
    }),
    field("- restartcnt RESTART_COUNT", |job, _| {
        records::restarts(job).to_string()
    }),
    field("- stderr STDERR", |job, _| {
        file_path(job, job.stderr.as_deref())
    }),
    field("- stdin STDIN", |job, _| {
        file_path(job, job.stdin.as_deref())
    }),
    field("- stdout STDOUT", |job, _| {
        file_path(job, job.stdout.as_deref())
    }),
    field("- tres TRES_ALLOC", |job, _| records::resources(job)),
    field("- tres-alloc TRES_ALLOC", |job, _| records::resources(job)),
];

fn gres(job: &JobRecord, _: &Times) -> String {
    records::node_gres(job).unwrap_or(NOT_APPLICABLE.into())
}

fn first_node(job: &JobRecord, _: &Times) -> String {
    job.nodes.first().map_or("n/a".into(), ToString::to_string)
}

fn time_left(job: &JobRecord, times: &Times) -> String {
    short_duration(u64::from(job.time_limit_s).saturating_sub(elapsed_s(job, times.clock.now)))
}

fn nodes_or_reason(job: &JobRecord, _: &Times) -> String {
    if State::of(job).has_reason() {
        format!("({})", reason(job))
    } else {
        node_list(&job.nodes)
    }
}

/// Slurm shows the status as `wait` gives it, with the exit code in its second byte.
fn wait_status(job: &JobRecord, _: &Times) -> String {
    let status = ExitStatus::of(job);
    (status.code << 8 | status.signal).to_string()
}

fn pending_time(job: &JobRecord, times: &Times) -> String {
    let until = job
        .started_at
        .or(job.finished_at)
        .unwrap_or(times.clock.now);
    until.since(job.submitted_at).as_secs().to_string()
}

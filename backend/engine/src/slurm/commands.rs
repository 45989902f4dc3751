//! Slurm's commands, and what they print. Nothing that a user has written is ever given to them.

use std::fs::File;
use std::io::{Seek, Write};
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use skep_model::{AllocationRequest, Cause, JobId, Outcome, Timestamp};
use tokio::process::Command;

use crate::Settings;
use crate::queue::News;

const PATIENCE: Duration = Duration::from_secs(120);
/// Beyond a job's time limit, for its workers to start, and to fetch and send files.
const ALLOWANCE_S: u32 = 120;
/// The rest of the server's environment is none of the nodes' business.
const KEPT_VARIABLES: [&str; 7] = [
    "PATH",
    "HOME",
    "USER",
    "LD_LIBRARY_PATH",
    "SLURM_CONF",
    "SLURM_CONF_SERVER",
    "SLURM_JWT",
];
/// Parts of the errors after which the same submission may succeed.
const PASSING_FAULTS: &[&str] = &[
    // The controller cannot be reached, or the conversation broke off.
    "Unable to contact",
    "timed out",
    "Zero Bytes",
    "Communication ",
    "authentication error",
    "standby mode",
    "Unexpected message received",
    "Unexpected missing socket error",
    "Message send failure",
    "Message receive failure",
    "Insane message length",
    "Received zero length message",
    "Failed to send entire message",
    "Incompatible versions",
    "Connection re",
    "Unable to connect to database",
    "Unable to establish control",
    "Could not establish a configuration source",
    // The site takes no jobs just now.
    "temporarily",
    "try again",
    "inactive or drain",
    "Partition in DOWN state",
    "System submissions disabled",
    "presently disabled",
    "Required node not available",
    "I/O error writing script",
    // The account has as many jobs as it may.
    "MaxSubmit",
    "GrpSubmit",
];

/// What Slurm says of one of its jobs.
#[derive(Debug, PartialEq, Eq)]
pub(super) struct Row {
    pub id: u64,
    pub name: String,
    pub news: News,
}

/// Returns what it printed, or else its errors as part of a sentence.
async fn run(
    program: &str,
    args: impl IntoIterator<Item = String>,
    input: Stdio,
) -> Result<String, String> {
    let mut command = Command::new(program);
    command.env_clear().envs(
        KEPT_VARIABLES
            .iter()
            .filter_map(|name| Some((name, std::env::var_os(name)?))),
    );
    command
        .env("SLURM_TIME_FORMAT", "%s")
        .args(args)
        .stdin(input)
        .kill_on_drop(true);
    let output = tokio::time::timeout(PATIENCE, command.output())
        .await
        .map_err(|_| format!("{program} timed out"))?;
    let output = output.map_err(|error| format!("the server cannot run {program} ({error})"))?;
    if output.status.success() {
        return Ok(String::from_utf8_lossy(&output.stdout).into());
    }
    let errors = String::from_utf8_lossy(&output.stderr);
    let causes = errors
        .lines()
        .map(|line| line.rsplit("error: ").next().unwrap_or(line));
    let causes = causes.map(|line| {
        line.trim_start_matches("Batch job submission failed: ")
            .trim_end_matches('.')
    });
    Err(Some(causes.collect::<Vec<_>>().join("; "))
        .filter(|text| !text.is_empty())
        .unwrap_or(output.status.to_string()))
}

/// All jobs of the server's Unix user whose names begin with `prefix`, in one query.
pub(super) async fn list(prefix: &str) -> Result<Vec<Row>, String> {
    let options = [
        "--me",
        "--all",
        "--states=all",
        "--noheader",
        "--format=%j|%i|%T|%S|%r|%k",
    ];
    let printed = run("squeue", options.map(String::from), Stdio::null()).await?;
    Ok(printed
        .lines()
        .filter(|line| line.starts_with(prefix))
        .filter_map(read_row)
        .collect())
}

fn read_row(line: &str) -> Option<Row> {
    let [name, id, state, start, reason, comment] =
        line.splitn(6, '|').collect::<Vec<_>>().try_into().ok()?;
    let ended =
        |cause, what: &str| News::Ended(Outcome::new(cause, format!("{what} (Slurm's job {id}).")));
    let news = match state {
        "PENDING" => {
            let start = start
                .parse::<u32>()
                .ok()
                .map(|seconds| Timestamp::from_millis(i64::from(seconds) * 1000));
            News::Pending {
                reason: reason.into(),
                start,
            }
        }
        // Nodes that save power must boot first, which takes minutes.
        "CONFIGURING" | "RESV_DEL_HOLD" | "REQUEUED" | "REQUEUE_HOLD" => News::Pending {
            reason: state.into(),
            start: None,
        },
        "RUNNING" if reason == "Prolog" => News::Pending {
            reason: reason.into(),
            start: None,
        },
        "CANCELLED" => ended(Cause::Cancelled, "Cancelled in Slurm"),
        "TIMEOUT" | "DEADLINE" => ended(Cause::TimeLimit, "Slurm stopped it at its time limit"),
        "OUT_OF_MEMORY" => ended(
            Cause::MemoryLimit,
            "Slurm stopped it for using more memory than it had",
        ),
        "NODE_FAIL" | "BOOT_FAIL" => ended(Cause::NodeLost, "Slurm lost one of its nodes"),
        "PREEMPTED" => ended(Cause::NodeLost, "Slurm gave its nodes to another job"),
        "FAILED" | "COMPLETED" => {
            let said = Some(comment.trim().trim_end_matches('.'))
                .filter(|said| !matches!(*said, "" | "(null)"));
            ended(
                Cause::LaunchFailed,
                &format!("Its workers ended too soon: {}", said.unwrap_or(reason)),
            )
        }
        _ => News::Running,
    };
    Some(Row {
        id: id.parse().ok()?,
        name: name.into(),
        news,
    })
}

pub(super) async fn cancel(ids: &[u64]) -> Result<String, String> {
    run("scancel", ids.iter().map(u64::to_string), Stdio::null()).await
}

/// Asks for the job's memory, and for enough on its first node to build it there.
fn memory_option(ask: &AllocationRequest, build_memory_mb: u64) -> Option<String> {
    /// Slurm fills a job's first node first, so that is taken to get this many cores.
    const FIRST_NODE_CORES: u64 = 4;

    if ask.exclusive {
        return Some("--mem=0".into());
    }
    // A worker keeps a tenth for itself.
    let with_margin = |memory_mb: u64| memory_mb + memory_mb / 8;
    let run_mb = with_margin(ask.memory_mb?);
    let build_mb = if ask.builds {
        with_margin(build_memory_mb)
    } else {
        0
    };
    if build_mb >= run_mb {
        return Some(format!("--mem={build_mb}M"));
    }

    let cores = u64::from(ask.cores());
    let first_node_cores = match ask.nodes {
        Some(nodes) => u64::from(ask.ranks.div_ceil(nodes) * ask.threads),
        None => cores.min(FIRST_NODE_CORES),
    };
    let per_core_mb = run_mb
        .div_ceil(cores)
        .max(build_mb.div_ceil(first_node_cores));
    Some(format!("--mem-per-cpu={per_core_mb}M"))
}

pub(super) fn options(name: &str, ask: &AllocationRequest, settings: &Settings) -> Vec<String> {
    let build_s = if ask.builds {
        settings.build_time_limit_s.get()
    } else {
        0
    };
    let time_s = ask
        .time_limit_s
        .saturating_add(ALLOWANCE_S)
        .saturating_add(build_s);

    let valued = [
        ("job-name", Some(name.into())),
        ("partition", ask.partition.as_ref().map(ToString::to_string)),
        ("account", ask.account.as_ref().map(ToString::to_string)),
        ("qos", ask.qos.as_ref().map(ToString::to_string)),
        ("ntasks", Some(ask.ranks.to_string())),
        ("cpus-per-task", Some(ask.threads.to_string())),
        ("nodes", ask.nodes.map(|nodes| nodes.to_string())),
        (
            "ntasks-per-node",
            ask.nodes.map(|nodes| ask.ranks.div_ceil(nodes).to_string()),
        ),
        (
            "time",
            Some(
                time_s
                    .min(ask.most_time_s.unwrap_or(u32::MAX))
                    .div_ceil(60)
                    .to_string(),
            ),
        ),
    ];
    let valued = valued
        .into_iter()
        .filter_map(|(option, value)| Some(format!("--{option}={}", value?)));
    let valued = valued.chain(memory_option(ask, settings.build_memory_mb.get().into()));
    let fixed = [
        "--parsable",
        "--no-requeue",
        "--chdir=/",
        "--output=/dev/null",
        "--export=ALL",
    ]
    .into_iter();
    let fixed = fixed
        .chain(ask.exclusive.then_some("--exclusive"))
        .map(String::from);
    settings
        .slurm
        .options
        .iter()
        .cloned()
        .chain(valued)
        .chain(fixed)
        .collect()
}

/// The nodes may share no disk with the server, so a worker's last words come back as the job's comment.
/// `srun` may report a worker's exit before it passes those on.
pub(super) fn script(skep: &Path, job: JobId, token: &str, settings: &Settings) -> String {
    let quote = |path: &Path| {
        shlex::try_quote(&path.to_string_lossy())
            .unwrap_or_default()
            .into_owned()
    };
    let slurm = &settings.slurm;
    let skep = quote(skep);
    let server = quote(settings.url_for_slurm().as_ref());
    let paths = slurm
        .scratch
        .iter()
        .map(|dir| ("data", dir))
        .chain(
            slurm
                .shared_storage
                .iter()
                .map(|dir| ("shared-storage", dir)),
        )
        .chain(slurm.mpi.iter().map(|prefix| ("mpi", prefix)));
    let paths: String = paths
        .map(|(option, path)| format!(" --{option} {}", quote(path)))
        .collect();
    format!(
        r#"#!/bin/sh
export SKEP_JOIN={token}
unset SLURM_NTASKS SLURM_NPROCS SLURM_NTASKS_PER_NODE SLURM_CPUS_PER_TASK SLURM_TRES_PER_TASK
said=$(srun --nodes="$SLURM_JOB_NUM_NODES" --ntasks="$SLURM_JOB_NUM_NODES" --ntasks-per-node=1 --whole --cpu-bind=none \
    --mpi=none --kill-on-bad-exit --quiet {skep} worker --slurm-for {job} --server {server}{paths} 2>&1) && exit
causes=$(for sign in '^skep: ' 'execve|not found' error; do printf '%s\n' "$said" | grep -E "$sign"; done)
scontrol update JobId="$SLURM_JOB_ID" Comment="$(printf '%s\n' "$causes" | head -n 1 | cut -c -400)"
exit 1
"#
    )
}

/// The file from which `sbatch` reads its script. An `sbatch` that outlives its server keeps that locked, so the
/// next server can wait for it before asking what has been submitted.
pub(super) struct Desk(pub PathBuf);

impl Desk {
    pub async fn wait_until_free(&self) -> std::io::Result<File> {
        let file = File::options()
            .read(true)
            .write(true)
            .create(true)
            .truncate(false)
            .open(&self.0)?;
        tokio::task::spawn_blocking(move || file.lock().map(|()| file)).await?
    }

    pub async fn submit(&self, options: Vec<String>, script: &str) -> News {
        let write = |mut file: File| {
            file.set_len(0)
                .and_then(|()| file.write_all(script.as_bytes()))
                .and_then(|()| file.rewind())
                .map(|()| file)
        };
        let file = match self.wait_until_free().await.and_then(write) {
            Ok(file) => file,
            Err(error) => {
                return News::Delayed(format!("the server cannot write its script ({error})"));
            }
        };
        match run("sbatch", options, file.into()).await {
            Ok(printed) => {
                let id = printed
                    .lines()
                    .find_map(|line| line.split(';').next()?.trim().parse().ok());
                id.map_or_else(
                    || News::Delayed("sbatch has not named the job".into()),
                    News::Accepted,
                )
            }
            Err(cause) if PASSING_FAULTS.iter().any(|fault| cause.contains(fault)) => {
                News::Delayed(cause)
            }
            Err(cause) => News::Refused(cause),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_row_gives_the_reason_and_the_start_or_else_the_outcome() {
        let news = |line| read_row(line).unwrap().news;
        let start = Some(Timestamp::from_millis(1_800_000_000_000));
        assert_eq!(
            news("a|7|PENDING|1800000000|Resources|(null)"),
            News::Pending {
                reason: "Resources".into(),
                start
            }
        );
        assert_eq!(
            news("a|7|PENDING|N/A|Priority|"),
            News::Pending {
                reason: "Priority".into(),
                start: None
            }
        );
        assert_eq!(
            news("a|7|CONFIGURING|1|None|"),
            News::Pending {
                reason: "CONFIGURING".into(),
                start: None
            }
        );
        assert_eq!(news("a|7|COMPLETING|1|None|"), News::Running);
        let message = "Its workers ended too soon: a|b (Slurm's job 7).";
        assert_eq!(
            news("a|7|FAILED|1|NonZeroExitCode|a|b."),
            News::Ended(Outcome::new(Cause::LaunchFailed, message))
        );
    }

    #[test]
    fn the_comment_has_the_cause_in_whichever_order_srun_prints() {
        let script = script(Path::new("skep"), JobId(1), "token", &Settings::default());
        let comment = |lines: [&str; 2]| {
            let slurm =
                r#"srun() { echo "$SAID"; return 1; }; scontrol() { printf %s "${3#Comment=}"; }"#;
            let mut shell = std::process::Command::new("sh");
            shell
                .args(["-c", &format!("{slurm}\n{script}")])
                .env("SAID", lines.join("\n"));
            String::from_utf8(shell.output().unwrap().stdout).unwrap()
        };
        let exit = "srun: error: n1: task 0: Exited with exit code 1";
        for cause in [
            "skep: Cannot make a folder",
            "slurmstepd: error: execve(): skep: No such file or directory",
        ] {
            assert_eq!([comment([exit, cause]), comment([cause, exit])], [cause; 2]);
        }
        assert_eq!(comment(["Starting", exit]), exit);
    }
}

//! Runs Slurm's commands, and reads what they print.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{Seek, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use skep_model::{Cause, Outcome, SLURM_COMMANDS, Timestamp};
use skep_queue::SlurmStatus;
use tokio::process::Command;

const COMMAND_TIMEOUT: Duration = Duration::from_secs(120);
/// The rest of the server's environment is none of the nodes' business.
const KEPT_VARIABLES: [&str; 6] = [
    "HOME",
    "USER",
    "LD_LIBRARY_PATH",
    "SLURM_CONF",
    "SLURM_CONF_SERVER",
    "SLURM_JWT",
];
/// After an error with one of these texts, the same submission may succeed.
const TEMPORARY_FAULTS: &[&str] = &[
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
pub(crate) struct SlurmJob {
    pub id: u64,
    pub name: String,
    pub status: SlurmStatus,
}

/// Returns whether a program is Skep itself, which stands in for Slurm's commands through links.
fn is_skep(program: &Path) -> bool {
    let Ok(target) = program.canonicalize() else {
        return false;
    };
    let identity = |path: &Path| path.metadata().ok().map(|file| (file.dev(), file.ino()));
    target.ends_with("skep") || identity(&target) == identity(Path::new("/proc/self/exe"))
}

/// Moves the folders with links to Skep to the end of a `PATH`. The workers' script inherits that,
/// so it too finds Slurm's own commands.
fn search_path(given: &OsStr) -> OsString {
    let mut folders: Vec<PathBuf> = std::env::split_paths(given).collect();
    folders.sort_by_cached_key(|folder| {
        SLURM_COMMANDS
            .iter()
            .any(|name| is_skep(&folder.join(name)))
    });
    std::env::join_paths(folders).unwrap_or_else(|_| given.to_owned())
}

/// Runs a command and returns what it printed. The error is the command's own, as part of a
/// sentence.
async fn run(
    program: &str,
    args: impl IntoIterator<Item = String>,
    input: Stdio,
) -> std::result::Result<String, String> {
    let path = search_path(&std::env::var_os("PATH").unwrap_or_default());
    if std::env::split_paths(&path)
        .find(|folder| folder.join(program).exists())
        .is_some_and(|folder| is_skep(&folder.join(program)))
    {
        return Err(format!(
            "the only {program} on the server's PATH is a link to Skep, and not Slurm's"
        ));
    }

    let mut command = Command::new(program);
    command.env_clear().envs(
        KEPT_VARIABLES
            .iter()
            .filter_map(|name| Some((name, std::env::var_os(name)?))),
    );
    command
        .env("PATH", path)
        .env("SLURM_TIME_FORMAT", "%s")
        .args(args)
        .stdin(input)
        .kill_on_drop(true);
    let output = tokio::time::timeout(COMMAND_TIMEOUT, command.output())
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

/// Lists, in one query, all jobs of the server's Unix user whose names begin with `prefix`.
pub(crate) async fn list_slurm_jobs(prefix: &str) -> std::result::Result<Vec<SlurmJob>, String> {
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
        .filter_map(parse_squeue_line)
        .collect())
}

fn parse_squeue_line(line: &str) -> Option<SlurmJob> {
    let [name, id, state, start, reason, comment] =
        line.splitn(6, '|').collect::<Vec<_>>().try_into().ok()?;
    let ended = |cause, what: &str| {
        SlurmStatus::Ended(Outcome::new(cause, format!("{what} (Slurm's job {id}).")))
    };
    let status = match state {
        "PENDING" => {
            let start = start
                .parse::<u32>()
                .ok()
                .map(|seconds| Timestamp::from_millis(i64::from(seconds) * 1000));
            SlurmStatus::Pending {
                reason: reason.into(),
                start,
            }
        }
        // Nodes that save power must boot first, which takes minutes.
        "CONFIGURING" | "RESV_DEL_HOLD" | "REQUEUED" | "REQUEUE_HOLD" => SlurmStatus::Pending {
            reason: state.into(),
            start: None,
        },
        "RUNNING" if reason == "Prolog" => SlurmStatus::Pending {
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
        _ => SlurmStatus::Running,
    };
    Some(SlurmJob {
        id: id.parse().ok()?,
        name: name.into(),
        status,
    })
}

pub(crate) async fn cancel_slurm_jobs(ids: &[u64]) -> std::result::Result<String, String> {
    run("scancel", ids.iter().map(u64::to_string), Stdio::null()).await
}

/// The file from which `sbatch` reads its script. An `sbatch` that outlives its server keeps that locked, so the
/// next server can wait for it before asking what has been submitted.
pub(crate) struct ScriptFile(pub PathBuf);

impl ScriptFile {
    pub async fn wait_until_free(&self) -> std::io::Result<File> {
        let file = File::options()
            .read(true)
            .write(true)
            .create(true)
            .truncate(false)
            .open(&self.0)?;
        tokio::task::spawn_blocking(move || file.lock().map(|()| file)).await?
    }

    pub async fn submit(&self, options: Vec<String>, script: &str) -> SlurmStatus {
        let write = |mut file: File| {
            file.set_len(0)
                .and_then(|()| file.write_all(script.as_bytes()))
                .and_then(|()| file.rewind())
                .map(|()| file)
        };
        let file = match self.wait_until_free().await.and_then(write) {
            Ok(file) => file,
            Err(error) => {
                return SlurmStatus::Delayed(format!(
                    "the server cannot write its script ({error})"
                ));
            }
        };
        match run("sbatch", options, file.into()).await {
            Ok(printed) => {
                let id = printed
                    .lines()
                    .find_map(|line| line.split(';').next()?.trim().parse().ok());
                id.map_or_else(
                    || SlurmStatus::Delayed("sbatch has not named the job".into()),
                    SlurmStatus::Accepted,
                )
            }
            Err(cause) if TEMPORARY_FAULTS.iter().any(|fault| cause.contains(fault)) => {
                SlurmStatus::Delayed(cause)
            }
            Err(cause) => SlurmStatus::Refused(cause),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_folder_with_links_to_skep_is_searched_last() {
        let folder = tempfile::tempdir().unwrap();
        std::fs::write(folder.path().join("skep"), "").unwrap();
        std::os::unix::fs::symlink("skep", folder.path().join("srun")).unwrap();
        let links = folder.path().display();

        let path = search_path(format!("{links}:/usr/bin:/bin").as_ref());
        assert_eq!(path.to_str().unwrap(), format!("/usr/bin:/bin:{links}"));
    }

    #[test]
    fn a_row_gives_the_reason_and_the_start_or_else_the_outcome() {
        let status = |line| parse_squeue_line(line).unwrap().status;
        let start = Some(Timestamp::from_millis(1_800_000_000_000));
        assert_eq!(
            status("a|7|PENDING|1800000000|Resources|(null)"),
            SlurmStatus::Pending {
                reason: "Resources".into(),
                start
            }
        );
        assert_eq!(
            status("a|7|PENDING|N/A|Priority|"),
            SlurmStatus::Pending {
                reason: "Priority".into(),
                start: None
            }
        );
        assert_eq!(
            status("a|7|CONFIGURING|1|None|"),
            SlurmStatus::Pending {
                reason: "CONFIGURING".into(),
                start: None
            }
        );
        assert_eq!(status("a|7|COMPLETING|1|None|"), SlurmStatus::Running);
        let message = "Its workers ended too soon: a|b (Slurm's job 7).";
        assert_eq!(
            status("a|7|FAILED|1|NonZeroExitCode|a|b."),
            SlurmStatus::Ended(Outcome::new(Cause::LaunchFailed, message))
        );
    }
}

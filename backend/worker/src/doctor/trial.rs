//! Runs a shell script as a one-node job would run, without a server.

use std::collections::BTreeMap;
use std::net::Ipv4Addr;
use std::time::SystemTime;
use std::{fs, io};

use skep_model::{
    Exit, Host, Interaction, JobId, Launch, Phase, RankFailure, Report, Task, TaskEnd, TaskId,
    TaskLimits, TaskResult, Work,
};

use crate::node::{Node, connect_to_supervisor, open_to_jobs, wait_until_closed};

/// No real job has this id.
pub(crate) const TRIAL_JOB: JobId = JobId(0);
const TRIAL_TASK: TaskId = TaskId {
    job: TRIAL_JOB,
    phase: Phase::Run,
    attempt: 0,
};

// A driver takes time and memory for each card that it starts.
const GPU_TRIAL_MEMORY_MB: u64 = 4096;
const GPU_TRIAL_TIME_S: u32 = 60;

/// Returns the script's output, or what went wrong.
pub(super) async fn run_trial(node: &Node, mpi: &str, script: &str) -> Result<String, String> {
    run_task(node, make_task(node, mpi, script)).await
}

/// Does what [`run_trial`] does, in a sandbox that has the cards with these ids.
pub(super) async fn run_trial_on_gpus(
    node: &Node,
    gpus: Vec<String>,
    script: &str,
) -> Result<String, String> {
    let mut task = Task {
        gpus,
        ..make_task(node, "", script)
    };
    task.limits.memory_mb = GPU_TRIAL_MEMORY_MB;
    task.limits.time_s = GPU_TRIAL_TIME_S;
    run_task(node, task).await
}

async fn run_task(node: &Node, task: Task) -> Result<String, String> {
    let _guard = node.trial_lock.lock().await;
    node.discard(TRIAL_TASK).await;
    let spool = run_to_end(node, task).await;
    node.discard(TRIAL_TASK).await;

    read_outcome(&spool.map_err(|error| error.to_string())?)
}

fn make_task(node: &Node, mpi: &str, script: &str) -> Task {
    let host = Host {
        node: node.name.clone(),
        address: Ipv4Addr::LOCALHOST.into(),
        ranks: 2,
        cores: 2,
        gpus: 0,
    };
    let limits = TaskLimits {
        time_s: 20,
        stop_grace_s: 1,
        memory_mb: 512,
        processes: 128,
        output_bytes: 1 << 20,
        result_bytes: 0,
        result_files: 0,
        ..TaskLimits::default()
    };
    let work = Work::Run {
        launch: Launch::Shell(script.to_owned()),
        args: Vec::new(),
        stdin: None,
        threads: 1,
        batch: None,
        member: None,
        queue: String::new(),
        job_name: String::new(),
        owner: String::new(),
        hosts: vec![host],
        index: 0,
        cores: 1,
        cores_are_own: false,
        tunnels: Vec::new(),
        is_relayed: false,
        is_on_shared_storage: false,
        has_own_folders: false,
    };

    Task {
        id: TRIAL_TASK,
        files: Vec::new(),
        built: Default::default(),
        submitted_at: SystemTime::now().into(),
        root: String::new(),
        mpi: mpi.to_owned(),
        mounts: Vec::new(),
        env: BTreeMap::new(),
        limits,
        is_watched: false,
        is_strict: false,
        early_signal: None,
        inherits: false,
        home: None,
        interaction: Interaction::None,
        terminal_idle_s: 0,
        notebook_idle_s: 0,
        environment: None,
        recipe: None,
        gpus: Vec::new(),
        owner: Default::default(),
        work,
    }
}

/// Returns the task's spool.
async fn run_to_end(node: &Node, task: Task) -> io::Result<Vec<u8>> {
    let folder = node.folder(task.id);
    for job_folder in folder.job_folders() {
        fs::create_dir_all(job_folder)?;
    }
    open_to_jobs(&folder.0)?;

    node.start(task, None)?;
    if let Ok(mut supervisor) = connect_to_supervisor(&folder) {
        wait_until_closed(&mut supervisor).await;
    }
    fs::read(folder.spool())
}

fn read_outcome(spool: &[u8]) -> Result<String, String> {
    let mut output = String::new();
    for report in serde_json::Deserializer::from_slice(spool)
        .into_iter()
        .flatten()
    {
        match report {
            Report::Output(chunk) => output += &chunk.text,
            Report::Ended(result) => {
                if result.ending == TaskEnd::Exited(Exit::Code(0)) {
                    return Ok(output);
                }
                if let Some(fault) = describe_failure(&result) {
                    return Err(fault);
                }
            }
            _ => {}
        }
    }

    let first_words = output
        .lines()
        .find(|line| line.contains(char::is_alphabetic));
    Err(first_words.unwrap_or("it gave no result").to_owned())
}

/// Returns `None` if the result does not say why the trial failed.
fn describe_failure(result: &TaskResult) -> Option<String> {
    if let TaskEnd::Fault(fault) = &result.ending {
        return Some(fault.clone());
    }
    result
        .failed_ranks
        .iter()
        .find_map(|rank| match rank.failure {
            RankFailure::WrongWorld(size) => Some(format!("MPI_COMM_WORLD had size {size}")),
            _ => None,
        })
}

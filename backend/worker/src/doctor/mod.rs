//! Finds out whether this machine can run jobs, by running some, and says how to mend what cannot.

use std::collections::BTreeMap;
use std::fs;
use std::net::Ipv4Addr;
use std::path::Path;

use skep_model::{
    Exit, Host, JobId, Launch, Phase, Report, Task, TaskEnd, TaskId, TaskLimits, Toolchain, Work,
};
use skep_sandbox::Controller;

use crate::node::{Node, connect_to_supervisor, open_to_jobs};
use crate::{Options, host_name};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Verdict {
    Good,
    /// Jobs run, but something is missing.
    Lacking,
    /// Jobs cannot run.
    Broken,
}

#[derive(Debug)]
pub struct Check {
    pub subject: &'static str,
    pub verdict: Verdict,
    /// What was found and, unless it is good, how to mend it.
    pub text: String,
}

fn check(subject: &'static str, found: Result<String, String>, otherwise: Verdict) -> Check {
    match found {
        Ok(text) => Check {
            subject,
            verdict: Verdict::Good,
            text,
        },
        Err(text) => Check {
            subject,
            verdict: otherwise,
            text,
        },
    }
}

pub(crate) struct Examination {
    checks: Vec<Check>,
    pub toolchain: Toolchain,
}

impl Examination {
    pub fn fault(&self) -> Option<String> {
        self.checks
            .iter()
            .find(|check| check.verdict == Verdict::Broken)
            .map(|check| check.text.clone())
    }
}

/// Asked inside the sandbox, since only what is visible there counts.
const VERSIONS: &str = r#"
for tool in mpicc mpicxx mpifort make cmake; do echo "$tool=$($tool --version 2>/dev/null | head -n 1)"; done
"#;

/// A node without a compiler can still run binaries, so then only the launcher is tried.
const COLLECTIVE: &str = r#"
mpicc -x c - -o probe <<'END' || exec mpirun -n 2 true
#include <mpi.h>
int main(void) {
    int one = 1, sum = 0;
    MPI_Init(0, 0);
    MPI_Allreduce(&one, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    MPI_Finalize();
    return sum != 2;
}
END
mpirun -n 2 ./probe
"#;

/// What a worker checks before it offers itself.
pub(crate) async fn examine(node: &Node) -> Examination {
    let mut toolchain = Toolchain {
        arch: std::env::consts::ARCH.to_owned(),
        ..Toolchain::default()
    };
    let printed = match trial(node, "", VERSIONS).await {
        Ok(printed) => printed,
        Err(fault) => {
            let text = sandbox_fault(&fault);
            return Examination {
                checks: vec![Check {
                    subject: "sandbox",
                    verdict: Verdict::Broken,
                    text,
                }],
                toolchain,
            };
        }
    };
    let version = |name: &str| {
        let line = printed
            .lines()
            .find_map(|line| line.strip_prefix(name)?.strip_prefix('='));
        line.filter(|version| !version.is_empty())
            .map(str::to_owned)
    };
    toolchain.mpis = node
        .mpis
        .iter()
        .map(skep_launch::Installation::summary)
        .collect();
    let broken = node.broken_mpis.borrow().clone();
    toolchain.mpis.retain(|mpi| !broken.contains_key(&mpi.name));
    let mpi = match &toolchain.mpis[..] {
        [] if !broken.is_empty() => Err(Vec::from_iter(broken.into_values()).join(" ")),
        [] => Err("There is no Open MPI 4 or 5 or MPICH. Install one (apt install openmpi-bin libopenmpi-dev), or name its prefix with --mpi.".to_owned()),
        all => Ok(all.iter().map(|mpi| &*mpi.name).collect::<Vec<_>>().join(", ")),
    };
    toolchain.c = version("mpicc");
    toolchain.cxx = version("mpicxx");
    toolchain.fortran = version("mpifort");
    let compiler = |subject, found: &Option<String>, package: &str| {
        let missing = || {
            format!(
                "It is missing, so only binaries can run. Install it: apt install {package} libopenmpi-dev"
            )
        };
        check(subject, found.clone().ok_or_else(missing), Verdict::Lacking)
    };
    let python = toolchain
        .mpis
        .iter()
        .find(|mpi| mpi.mpi4py)
        .map(|mpi| format!("mpi4py works with {}", mpi.name));
    let python = python.ok_or(
        "No Python has mpi4py, so Python jobs cannot run. Install it: apt install python3-mpi4py"
            .to_owned(),
    );
    let tool = |subject, name: &str| {
        check(
            subject,
            version(name).ok_or(format!("It is missing. Install it: apt install {name}")),
            Verdict::Lacking,
        )
    };
    let whose = if rustix::process::geteuid().is_root() {
        "an id that only its owner has"
    } else {
        "this user's id"
    };
    let checks = vec![
        Check {
            subject: "sandbox",
            verdict: Verdict::Good,
            text: format!("bubblewrap works; each job runs under {whose}"),
        },
        check("MPI", mpi, Verdict::Broken),
        compiler("C compiler", &toolchain.c, "gcc"),
        compiler("C++ compiler", &toolchain.cxx, "g++"),
        compiler("Fortran compiler", &toolchain.fortran, "gfortran"),
        tool("Make", "make"),
        tool("CMake", "cmake"),
        check("Python", python, Verdict::Lacking),
    ];
    Examination { checks, toolchain }
}

async fn try_mpi(node: &Node, name: &str) -> Result<String, String> {
    trial(node, name, COLLECTIVE)
        .await
        .map(|_| format!("{name} runs 2 ranks"))
        .map_err(|fault| {
            format!("A 2-rank test failed with {name} ({fault}), so no job gets that MPI here. Fix it, or remove it.")
        })
}

/// Tests the sandbox and each MPI. Returns what keeps the sandbox from working, and withdraws the
/// MPIs that fail.
pub(crate) async fn self_test(node: &Node) -> Option<String> {
    let mut broken = BTreeMap::new();
    for mpi in &node.mpis {
        if try_mpi(node, &mpi.name).await.is_ok() {
            continue;
        }
        if let Err(fault) = trial(node, "", "true").await {
            return Some(sandbox_fault(&fault));
        }
        // The first try may have failed only because the machine was busy.
        if let Err(fault) = try_mpi(node, &mpi.name).await {
            broken.insert(mpi.name.clone(), fault);
        }
    }

    node.broken_mpis.send_if_modified(|known| {
        // A fault's words may differ each time, so only a change in what fails is news.
        let has_changed = !known.keys().eq(broken.keys());
        *known = broken;
        has_changed
    });
    None
}

fn sandbox_fault(fault: &str) -> String {
    format!(
        "The sandbox does not start ({fault}). {}",
        sandbox_remedy(fault)
    )
}

/// Every check, with `scratch` as the data folder.
pub async fn examine_machine(scratch: &Path, options: &Options) -> anyhow::Result<Vec<Check>> {
    let node = Node::open(
        scratch,
        host_name(),
        options,
        skep_launch::discover(&options.mpi)?,
    )?;
    let mut examination = examine(&node).await;
    if examination.fault().is_none() {
        let mut trials = Vec::new();
        for mpi in &node.mpis {
            trials.push(try_mpi(&node, &mpi.name).await);
        }
        let verdict = if trials.iter().any(Result::is_ok) {
            Verdict::Lacking
        } else {
            Verdict::Broken
        };
        examination.checks.extend(
            trials
                .into_iter()
                .map(|trial| check("MPI test", trial, verdict)),
        );
    }
    let version = if node.cgroup.is_version_2() { 2 } else { 1 };
    let remedy = match rustix::process::geteuid().is_root() {
        true => {
            "Give the worker a cgroup of its own: systemd-run --scope -p Delegate=yes skep worker …"
        }
        false => "Run the worker as root, or see \"Memory and cores\" in docs/security.md.",
    };
    let limits = match lacking_cgroups(&node).collect::<Vec<_>>().join(" ") {
        _ if node.cgroup.is_in_undelegated_unit() => Err(format!(
            "systemd would stop the worker when a job runs out of memory. {remedy}"
        )),
        lacks if lacks.is_empty() => Ok(format!(
            "version {version}; memory, processes and cores are limited"
        )),
        lacks => Err(format!("{lacks} {remedy}")),
    };
    examination
        .checks
        .push(check("cgroups", limits, Verdict::Lacking));
    let network =
        lacking_network(&node).map_or(Ok("a job on several nodes gets a private one".into()), Err);
    examination
        .checks
        .push(check("network", network, Verdict::Lacking));
    examination.checks.push(check(
        "shared folder",
        folder_sharing(&node),
        Verdict::Lacking,
    ));
    node.cgroup.release();
    Ok(examination.checks)
}

pub(crate) fn unenforced(node: &Node) -> Vec<String> {
    let shared_user = "All jobs have one user id, so they can hide files from their disk limit, and only private mounts keep users apart: the worker does not run as root.";
    let shared_user = (!rustix::process::geteuid().is_root()).then(|| shared_user.to_owned());
    lacking_cgroups(node)
        .chain(lacking_network(node))
        .chain(shared_user)
        .chain(folder_sharing(node).err())
        .chain(node.broken_mpis.borrow().values().cloned())
        .collect()
}

/// How the node shares a job's folder with other nodes, or why it cannot.
fn folder_sharing(node: &Node) -> Result<String, String> {
    match (&node.mounting, &node.storage) {
        (_, Some(_)) => Ok("a job on several nodes keeps its folder on the shared storage".into()),
        (Ok(()), None) => Ok("FUSE works, so the nodes of a job see one folder".into()),
        (Err(cause), None) => Err(format!(
            "It takes only one-node jobs, since it cannot mount another node's folder ({cause}). \
             Let the worker open /dev/fuse (modprobe fuse; chmod 666 /dev/fuse; in a container, --device /dev/fuse), \
             or give all workers one folder with --shared-storage. Then restart the worker."
        )),
    }
}

fn lacking_network(node: &Node) -> Option<String> {
    let cause = node.relaying.as_ref().err()?;
    Some(format!(
        "It takes only one-node jobs unless all of its queues have host_network, since it cannot make a private network ({cause}). Install iproute2, load the veth module, and restart the worker."
    ))
}

fn lacking_cgroups(node: &Node) -> impl Iterator<Item = String> {
    // Processes are also limited without a cgroup, and a build's share of the processor hardly matters.
    let lack = |(controller, cause): &(Controller, std::io::Error)| match controller {
        Controller::Memory => Some(format!(
            "Memory is only watched, so a job can pass its limit for a moment: the worker has no memory cgroup ({cause})."
        )),
        Controller::Cpuset => Some(format!(
            "A job can leave its own cores: the worker has no cpuset cgroup ({cause})."
        )),
        Controller::Pids | Controller::Cpu => None,
    };
    node.cgroup_faults.iter().filter_map(lack)
}

fn sandbox_remedy(fault: &str) -> &'static str {
    let is = |setting: &str, value: &str| {
        fs::read_to_string(Path::new("/proc/sys").join(setting))
            .is_ok_and(|set| set.trim() == value)
    };
    if fault.contains("starting bubblewrap: No such file") {
        "Install bubblewrap: apt install bubblewrap"
    } else if fault.contains("Unknown option") {
        "Install bubblewrap 0.4 or later."
    } else if fault.contains("execvp") {
        "The data folder must be on a file system that allows programs to run. Give --data another."
    } else if is("kernel/apparmor_restrict_unprivileged_userns", "1") {
        "AppArmor forbids user namespaces. Install Skep's package, whose profile allows them, or allow them to all: \
         sysctl kernel.apparmor_restrict_unprivileged_userns=0"
    } else if is("kernel/unprivileged_userns_clone", "0") {
        "Allow user namespaces: sysctl kernel.unprivileged_userns_clone=1"
    } else if is("user/max_user_namespaces", "0") {
        "Allow user namespaces: sysctl user.max_user_namespaces=15000"
    } else {
        "It needs user and mount namespaces. In a container, set the security options that docker-compose.yml has."
    }
}

fn wrong_world(result: &skep_model::TaskResult) -> Option<i32> {
    result
        .failed_ranks
        .iter()
        .find_map(|end| match end.failure {
            skep_model::RankFailure::WrongWorld(size) => Some(size),
            _ => None,
        })
}

/// Runs `line` as a one-node job would. Returns its output, or what went wrong.
async fn trial(node: &Node, mpi: &str, line: &str) -> Result<String, String> {
    let hosts = vec![Host {
        node: node.name.clone(),
        address: Ipv4Addr::LOCALHOST.into(),
        ranks: 2,
        cores: 2,
    }];
    let launch = Launch::Shell(line.to_owned());
    let task = Task {
        // No job has this id.
        id: TaskId {
            job: JobId(0),
            phase: Phase::Run,
            attempt: 0,
        },
        files: Vec::new(),
        built: Default::default(),
        submitted_at: std::time::SystemTime::now().into(),
        root: String::new(),
        mpi: mpi.to_owned(),
        mounts: Vec::new(),
        env: BTreeMap::new(),
        limits: TaskLimits {
            time_s: 20,
            stop_grace_s: 1,
            memory_mb: 512,
            processes: 128,
            output_bytes: 1 << 20,
            result_bytes: 0,
            result_files: 0,
            ..TaskLimits::default()
        },
        is_watched: false,
        is_strict: false,
        early_signal: None,
        inherits: false,
        owner: Default::default(),
        work: Work::Run {
            launch,
            args: Vec::new(),
            stdin: None,
            threads: 1,
            batch: None,
            member: None,
            queue: String::new(),
            job_name: String::new(),
            owner: String::new(),
            hosts,
            index: 0,
            cores: 1,
            cores_are_own: false,
            tunnels: Vec::new(),
            is_relayed: false,
            is_on_shared_storage: false,
        },
    };
    let _turn = node.trial_lock.lock().await;
    let id = task.id;
    let folder = node.folder(task.id);
    node.discard(id).await;
    let run = async {
        folder
            .job_folders()
            .iter()
            .try_for_each(fs::create_dir_all)?;
        open_to_jobs(&folder.0)?;
        node.start(task)?;
        if let Ok(mut supervisor) = connect_to_supervisor(&folder) {
            let _ = tokio::io::copy(&mut supervisor, &mut tokio::io::sink()).await;
        }
        fs::read(folder.spool())
    };
    let spool = run.await;
    node.discard(id).await;

    let mut printed = String::new();
    for report in serde_json::Deserializer::from_slice(&spool.map_err(|error| error.to_string())?)
        .into_iter()
        .flatten()
    {
        match report {
            Report::Output(chunk) => printed += &chunk.text,
            Report::Ended(result) if result.ending == TaskEnd::Exited(Exit::Code(0)) => {
                return Ok(printed);
            }
            Report::Ended(skep_model::TaskResult {
                ending: TaskEnd::Fault(fault),
                ..
            }) => return Err(fault),
            Report::Ended(result) if let Some(size) = wrong_world(&result) => {
                return Err(format!("MPI_COMM_WORLD had size {size}"));
            }
            _ => {}
        }
    }
    Err(printed
        .lines()
        .find(|line| line.contains(char::is_alphabetic))
        .unwrap_or("it gave no result")
        .to_owned())
}

//! Starts a task's sandbox, with init in it.

use std::fs;
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::fs::lchown;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};
use std::process::{Child, Stdio};
use std::time::Duration;

use anyhow::Context;
use skep_model::home::SERVER_SOCKET;
use skep_model::{ENVIRONMENT_FOLDER, Phase, Task, TaskEnvironment, Work};
use skep_sandbox::{
    BindMount, HOME, Limits, MappedFolder, Network, Overlay, Sandbox, Symlink, WORK_DIR,
};

use crate::environment::environment_tree;
use crate::helpers::INIT;
use crate::image::BIN;
use crate::ipc::Channel;
use crate::mounts::exports::{JOB_EXPORT, SCRATCH_EXPORT, export_names};
use crate::mounts::remote_folders::{RemoteFolders, RemoteMount, Source};
use crate::mounts::{homes, shared_inputs, shared_mounts};
use crate::relay::Relay;
use crate::setup::process_limit;
use crate::{Assignment, Installation, TaskFolder};

/// Writes to init time out, because an init that stops reading must not stop the time limit.
const INIT_WRITE_TIMEOUT: Duration = Duration::from_secs(10);

/// A sandbox whose init is running.
pub(super) struct RunningSandbox {
    pub bubblewrap: Child,
    pub init: Channel,
    /// This is present on a node that mounts folders from the first node or from the server.
    pub remote_folders: Option<RemoteFolders>,
    pub relay: Option<Relay>,
}

/// The folders that the sandbox shows as the job's own.
pub(super) struct JobFolders {
    work: PathBuf,
    scratch: PathBuf,
    /// The mounts to make, if the folders are on the first node.
    remote: Vec<RemoteMount>,
}

pub(super) fn start(
    folder: &TaskFolder,
    assignment: &mut Assignment,
    terminals: &UnixListener,
) -> anyhow::Result<RunningSandbox> {
    let host_uid = assignment.host_uid();
    let (network, relay) = enter_network(&mut assignment.task, host_uid)?;
    make_cgroup(assignment).context("making its cgroup")?;

    let Assignment { task, base, .. } = &*assignment;
    let job_folders = prepare_job_folders(folder, task, host_uid)?;
    let homes = homes::prepare(folder, assignment).context("finding its owner's home folder")?;
    let remote_folders = RemoteFolders::mount(
        folder,
        job_folders.remote.iter().chain(&homes.remote),
        host_uid,
        assignment.cpus.clone(),
    )
    .context("mounting its folders")?;
    let mut mounts = shared_mounts::prepare(task, base, host_uid)?;
    if task.home.is_none() {
        mounts.links.push(Symlink {
            path: HOME.into(),
            target: WORK_DIR.into(),
        });
    }

    let mut mapped = homes.mapped;
    mapped.extend(task.environment.as_ref().map(environment_folder));
    if task.id.phase != Phase::Build {
        mapped.push(MappedFolder {
            source: folder.link_folder().strip_prefix(base)?.to_owned(),
            target: Path::new(SERVER_SOCKET).with_file_name(""),
            is_writable: false,
        });
    }
    let mut shared = mpi_folders(&assignment.mpis);
    shared.extend(mounts.folders);
    // An inner folder must be mounted after the one around it.
    shared.sort();

    let sandbox = Sandbox {
        shared,
        mapped,
        links: &mounts.links,
        passthrough: assignment
            .gpus
            .passthrough(folder.mount_points().strip_prefix(base)?.to_owned()),
        base,
        etc: assignment.image.strip_prefix(base)?,
        work: job_folders.work.strip_prefix(base)?,
        scratch: task
            .has_scratch()
            .then_some(job_folders.scratch.strip_prefix(base)?),
        hostname: assignment.node.as_str(),
        network,
        host_uid,
        cpus: assignment.cpus.clone(),
        cgroup: &assignment.cgroup,
    };
    Ok(RunningSandbox {
        remote_folders,
        relay,
        ..start_init(sandbox, terminals)?
    })
}

pub(super) fn start_init(
    sandbox: Sandbox,
    terminals: &UnixListener,
) -> anyhow::Result<RunningSandbox> {
    let (ours, theirs) = UnixStream::pair()?;
    ours.set_write_timeout(Some(INIT_WRITE_TIMEOUT))?;
    // Bubblewrap passes on the standard streams, so the two sockets travel as those.
    let stdin = OwnedFd::from(theirs).into();
    let stdout = OwnedFd::from(terminals.try_clone()?).into();
    let bubblewrap = sandbox
        .spawn(&format!("{BIN}/{INIT}"), stdin, stdout, Stdio::inherit())
        .context("starting bubblewrap")?;

    Ok(RunningSandbox {
        bubblewrap,
        init: Channel::new(ours),
        remote_folders: None,
        relay: None,
    })
}

/// Moves this process into the task's private network, if it has one. The task's hosts then get
/// their addresses in that network.
fn enter_network(
    task: &mut Task,
    host_uid: Option<u32>,
) -> anyhow::Result<(Network, Option<Relay>)> {
    let Work::Run {
        hosts,
        index,
        tunnels,
        is_relayed,
        ..
    } = &mut task.work
    else {
        return Ok((Network::None, None));
    };

    let relay = if *is_relayed {
        Some(Relay::enter(hosts, *index, host_uid).context("making its private network")?)
    } else if !tunnels.is_empty() {
        // The id depends on the attempt, since a lost attempt may still be sending and must not
        // reach the next.
        let id = task.id.job.0 as u64 * 4 + u64::from(task.id.attempt % 4);
        let overlay = Overlay {
            id,
            endpoints: tunnels,
            own_index: *index,
        };
        overlay.enter().with_context(|| {
            let port = tunnels[*index].port();
            format!("making its private network on UDP port {port}")
        })?;
        None
    } else if hosts.len() > 1 {
        return Ok((Network::Host, None));
    } else {
        return Ok((Network::None, None));
    };

    for (index, host) in hosts.iter_mut().enumerate() {
        host.address = Overlay::address(index).into();
    }
    Ok((Network::Overlay, relay))
}

pub(super) fn make_cgroup(assignment: &mut Assignment) -> io::Result<()> {
    let task = &assignment.task;
    assignment.cgroup.make(&Limits {
        memory_mb: task.limits.memory_mb,
        processes: process_limit(task),
        cpus: assignment.cpus.as_deref(),
        low_priority: task.id.phase != Phase::Run,
    })
}

/// Gives the job its folders, and mounts them if they share inputs.
pub(super) fn prepare_job_folders(
    folder: &TaskFolder,
    task: &Task,
    host_uid: Option<u32>,
) -> anyhow::Result<JobFolders> {
    if let Some(uid) = host_uid {
        hand_over_folders(folder, task, uid)
            .with_context(|| format!("giving its files to uid {uid}"))?;
    }
    folder.mark_handed_over();

    let local = if folder.has_shared_inputs() {
        shared_inputs::mount(folder).context("mounting its inputs")?
    } else {
        folder.clone()
    };
    if task.is_first() || !task.uses_file_service() {
        return Ok(JobFolders {
            work: local.work(),
            scratch: local.scratch(),
            remote: Vec::new(),
        });
    }

    let remote = export_names(task).iter().map(|export| RemoteMount {
        path: RemoteFolders::path(folder, export),
        export: export.to_string(),
        source: Source::FirstNode,
    });
    Ok(JobFolders {
        work: RemoteFolders::path(folder, JOB_EXPORT),
        scratch: RemoteFolders::path(folder, SCRATCH_EXPORT),
        remote: remote.collect(),
    })
}

fn environment_folder(environment: &TaskEnvironment) -> MappedFolder {
    MappedFolder {
        source: environment_tree(Path::new(""), &environment.archive.digest),
        target: ENVIRONMENT_FOLDER.into(),
        is_writable: false,
    }
}

/// Returns the prefixes of the MPIs that are outside `/usr`, which every sandbox shows anyway.
fn mpi_folders(mpis: &[Installation]) -> Vec<BindMount> {
    mpis.iter()
        .filter_map(|mpi| mpi.prefix.clone())
        .filter(|prefix| !prefix.starts_with("/usr"))
        .map(|path| BindMount {
            path,
            is_writable: false,
        })
        .collect()
}

fn hand_over_folders(folder: &TaskFolder, task: &Task, uid: u32) -> io::Result<()> {
    for path in folder.job_folders() {
        let path = path.canonicalize()?;
        if task.stages_files() {
            hand_over(&path, uid)?;
        } else {
            // On shared storage the job may already be running, so the other nodes touch only the
            // top.
            lchown(&path, Some(uid), Some(uid))?;
        }
        if task.is_on_shared_storage() {
            let private = path
                .parent()
                .expect("the worker made it in a folder of the task's");
            lchown(private, Some(uid), Some(uid))?;
        }
    }
    Ok(())
}

/// Gives a whole tree to `uid`. Use it only for a tree that the worker has just made and no job has
/// touched, so that its paths can be trusted.
pub fn hand_over(path: &Path, uid: u32) -> io::Result<()> {
    if fs::symlink_metadata(path)?.is_dir() {
        for entry in fs::read_dir(path)? {
            hand_over(&entry?.path(), uid)?;
        }
    }
    lchown(path, Some(uid), Some(uid))
}

//! Starts a task's sandbox, with init in it.

use std::fs;
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::fs::lchown;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::process::{Child, Stdio};
use std::time::Duration;

use anyhow::Context;
use skep_model::{Phase, Task, Work};
use skep_sandbox::{Limits, Network, Overlay, Sandbox};

use crate::image::BIN;
use crate::ipc::messages::Channel;
use crate::mounts::remote_folders::RemoteFolders;
use crate::relay::Relay;
use crate::setup::{JOB_EXPORT, SCRATCH_EXPORT, exports, process_limit};
use crate::{Assignment, INIT, TaskFolder};

/// A job's host uid is this plus its owner's id, so it is the same on every node and in every job. The
/// range is one that neither systemd nor `useradd` hands out.
const FIRST_USER_UID: u32 = 2_010_000_000;

/// A sandbox whose init is running.
pub(crate) struct Running {
    pub bubblewrap: Child,
    pub init: Channel,
    /// Present on a node that mounts the first node's folders.
    pub remote_folders: Option<RemoteFolders>,
    pub relay: Option<Relay>,
}

/// The host's id under which a root worker runs the task.
pub(crate) fn host_uid(task: &Task) -> Option<u32> {
    rustix::process::geteuid()
        .is_root()
        .then_some(FIRST_USER_UID + task.owner.id)
}

/// In a private network, the task's hosts get their addresses there.
fn enter_network(task: &mut Task) -> anyhow::Result<(Network, Option<Relay>)> {
    let host_uid = host_uid(task);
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
    let mut relay = None;
    if *is_relayed {
        relay = Some(Relay::enter(hosts, *index, host_uid).context("making its private network")?);
    } else if !tunnels.is_empty() {
        // A lost attempt may still be sending, and must not reach the next.
        let id = task.id.job.0 as u64 * 4 + u64::from(task.id.attempt % 4);
        let overlay = Overlay {
            id,
            ends: tunnels,
            own: *index,
        };
        overlay.enter().with_context(|| {
            format!(
                "making its private network on UDP port {}",
                tunnels[*index].port()
            )
        })?;
    } else if hosts.len() > 1 {
        return Ok((Network::Host, None));
    } else {
        return Ok((Network::None, None));
    }

    for (end, host) in hosts.iter_mut().enumerate() {
        host.address = Overlay::address(end).into();
    }
    Ok((Network::Overlay, relay))
}

pub(crate) fn start(folder: &TaskFolder, assignment: &mut Assignment) -> anyhow::Result<Running> {
    let (network, relay) = enter_network(&mut assignment.task)?;
    let Assignment {
        task,
        node,
        base,
        image,
        cgroup,
        cpus,
        mpis,
        ..
    } = assignment;
    let limits = Limits {
        memory_mb: task.limits.memory_mb,
        processes: process_limit(task),
        cpus: cpus.as_deref(),
        low_priority: task.id.phase == Phase::Build,
    };
    cgroup.make(&limits).context("making its cgroup")?;
    let host_uid = host_uid(task);
    let mut work = folder.work();
    let mut scratch = folder.scratch();
    if let Some(uid) = host_uid {
        hand_over_folders(folder, task, uid)
            .with_context(|| format!("giving its files to uid {uid}"))?;
    }
    folder.mark_handed_over();
    if folder.has_shared_inputs() {
        [work, scratch] =
            crate::mounts::shared_inputs::mount(folder).context("mounting its inputs")?;
    }
    let mut remote_folders = None;
    if task.uses_file_service() && !task.is_first() {
        let mounted = RemoteFolders::mount(folder, exports(task), host_uid);
        remote_folders = Some(mounted.context("mounting its folder from its first node")?);
        work = RemoteFolders::path(folder, JOB_EXPORT);
        scratch = RemoteFolders::path(folder, SCRATCH_EXPORT);
    }

    let prefixes = mpis
        .iter()
        .filter_map(|mpi| mpi.prefix.as_deref())
        .filter(|prefix| !prefix.starts_with("/usr"));
    let mut shared: Vec<(&Path, bool)> = prefixes.map(|prefix| (prefix, false)).collect();
    let mounts = crate::mounts::shared_mounts::prepare(task, base, host_uid)?;
    shared.extend(
        mounts
            .folders
            .iter()
            .map(|(path, writable)| (path.as_path(), *writable)),
    );
    // An inner folder must be mounted after the one around it.
    shared.sort();
    let sandbox = Sandbox {
        shared,
        links: &mounts.links,
        base,
        etc: image.strip_prefix(&base)?,
        work: work.strip_prefix(&base)?,
        scratch: task.has_scratch().then_some(scratch.strip_prefix(&base)?),
        hostname: node.as_str(),
        network,
        host_uid,
        cpus: cpus.clone(),
        cgroup,
    };
    let (ours, theirs) = UnixStream::pair()?;
    // An init that stops reading must not stop the time limit.
    ours.set_write_timeout(Some(Duration::from_secs(10)))?;
    let bubblewrap = sandbox
        .spawn(
            &format!("{BIN}/{INIT}"),
            OwnedFd::from(theirs).into(),
            Stdio::null(),
            Stdio::inherit(),
        )
        .context("starting bubblewrap")?;
    Ok(Running {
        bubblewrap,
        init: Channel::new(ours),
        remote_folders,
        relay,
    })
}

fn hand_over_folders(folder: &TaskFolder, task: &Task, uid: u32) -> io::Result<()> {
    for path in folder.job_folders() {
        let path = path.canonicalize()?;
        if task.is_first() {
            hand_over(&path, uid)?;
        } else {
            // On shared storage the job may already be running, so the other nodes touch only the top.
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

/// Only for a tree that the worker has just made and no job has touched, so that its paths can be trusted.
pub fn hand_over(path: &Path, uid: u32) -> io::Result<()> {
    if fs::symlink_metadata(path)?.is_dir() {
        fs::read_dir(path)?.try_for_each(|entry| hand_over(&entry?.path(), uid))?;
    }
    lchown(path, Some(uid), Some(uid))
}

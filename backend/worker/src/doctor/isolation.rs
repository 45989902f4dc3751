//! Says which limits the node cannot enforce, and what keeps it from taking jobs on several nodes.

use skep_sandbox::Controller;

use super::{Check, Verdict};
use crate::node::{Node, machine};

const SHARED_USER_ID: &str = "All jobs have one user id, so they can hide files from their disk \
    limit, and only private mounts keep users apart: the worker does not run as root.";

/// Returns a sentence on each thing that the node lacks, for the server to show to admins.
pub(crate) fn unenforced(node: &Node) -> Vec<String> {
    let mut gaps = describe_missing_cgroups(node);
    gaps.extend(problem_of(check_network(node)));
    if !machine::is_root() {
        gaps.push(SHARED_USER_ID.to_owned());
    }
    gaps.extend(problem_of(check_folder_sharing(node)));
    gaps.extend(node.broken_mpis.borrow().values().cloned());
    gaps.extend(node.gpus.warnings());
    gaps
}

fn problem_of(check: Check) -> Option<String> {
    (check.verdict != Verdict::Good).then_some(check.text)
}

pub(super) fn check_cgroups(node: &Node) -> Check {
    let remedy = if machine::is_root() {
        "Give the worker a cgroup of its own: systemd-run --scope -p Delegate=yes skep worker …"
    } else {
        "Run the worker as root, or see \"Memory and cores\" in docs/admin/nodes.md."
    };
    if node.cgroup.is_in_undelegated_unit() {
        let text = format!("systemd would stop the worker when a job runs out of memory. {remedy}");
        return Check::lacking("cgroups", text);
    }

    let missing = describe_missing_cgroups(node);
    if !missing.is_empty() {
        return Check::lacking("cgroups", format!("{} {remedy}", missing.join(" ")));
    }

    let version = if node.cgroup.is_version_2() { 2 } else { 1 };
    Check::good(
        "cgroups",
        format!("version {version}; memory, processes and cores are limited"),
    )
}

fn describe_missing_cgroups(node: &Node) -> Vec<String> {
    let mut sentences = Vec::new();
    for (controller, cause) in &node.cgroup_faults {
        match controller {
            Controller::Memory => sentences.push(format!(
                "Memory is only watched, so a job can pass its limit for a moment: the worker has \
                 no memory cgroup ({cause})."
            )),
            Controller::Cpuset => sentences.push(format!(
                "A job can leave its own cores: the worker has no cpuset cgroup ({cause})."
            )),
            // Processes are also limited without a cgroup, and a build's share of the processor
            // hardly matters.
            Controller::Pids | Controller::Cpu => {}
        }
    }
    sentences
}

pub(super) fn check_network(node: &Node) -> Check {
    match &node.relaying {
        Ok(()) => Check::good("network", "a job on several nodes gets a private one"),
        Err(cause) => Check::lacking(
            "network",
            format!(
                "It takes only one-node jobs unless all of its queues have host_network, since it \
                 cannot make a private network ({cause}). Install iproute2, load the veth module, \
                 and restart the worker."
            ),
        ),
    }
}

/// Says how the node shares a job's folder with other nodes, or why it cannot.
pub(super) fn check_folder_sharing(node: &Node) -> Check {
    let subject = "shared folder";
    if node.storage.is_some() {
        return Check::good(
            subject,
            "a job on several nodes keeps its folder on the shared storage",
        );
    }
    match &node.mounting {
        Ok(()) => Check::good(subject, "FUSE works, so the nodes of a job see one folder"),
        Err(cause) => Check::lacking(
            subject,
            format!(
                "It takes only one-node jobs, since it cannot mount another node's folder \
                 ({cause}). Let the worker open /dev/fuse (modprobe fuse; chmod 666 /dev/fuse; in \
                 a container, --device /dev/fuse), or give all workers one folder with \
                 --shared-storage, or shared_storage under [worker]. Then restart the worker."
            ),
        ),
    }
}

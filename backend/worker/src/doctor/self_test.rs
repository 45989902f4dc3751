//! Runs a small program with each MPI, and explains a sandbox that does not start.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use super::Check;
use super::trial::run_trial;
use crate::node::Node;

/// A node without a compiler can still run binaries, so then only the launcher is tried.
const MPI_TEST: &str = r#"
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

/// Returns a sentence on the test, whether it passes or fails.
async fn test_mpi(node: &Node, name: &str) -> Result<String, String> {
    match run_trial(node, name, MPI_TEST).await {
        Ok(_) => Ok(format!("{name} runs 2 ranks")),
        Err(fault) => Err(format!(
            "A 2-rank test failed with {name} ({fault}), so no job gets that MPI here. Fix it, or \
             remove it."
        )),
    }
}

/// Tests each MPI. A failure keeps the node from running jobs only if no other MPI works.
pub(super) async fn check_mpis(node: &Node) -> Vec<Check> {
    let mut results = Vec::new();
    for mpi in &node.mpis {
        results.push(test_mpi(node, &mpi.name).await);
    }

    let has_working_mpi = results.iter().any(Result::is_ok);
    results
        .into_iter()
        .map(|result| match result {
            Ok(text) => Check::good("MPI test", text),
            Err(text) if has_working_mpi => Check::lacking("MPI test", text),
            Err(text) => Check::broken("MPI test", text),
        })
        .collect()
}

/// Tests the sandbox and each MPI. Returns what keeps the sandbox from working, and withdraws the
/// MPIs that fail.
pub(crate) async fn self_test(node: &Node) -> Option<String> {
    let mut broken = BTreeMap::new();
    for mpi in &node.mpis {
        if test_mpi(node, &mpi.name).await.is_ok() {
            continue;
        }
        if let Err(fault) = run_trial(node, "", "true").await {
            return Some(describe_sandbox_fault(&fault));
        }
        // The first try may have failed only because the machine was busy.
        if let Err(fault) = test_mpi(node, &mpi.name).await {
            broken.insert(mpi.name.clone(), fault);
        }
    }

    node.broken_mpis.send_if_modified(|known| {
        // A fault's words may differ each time, so only a change in which MPIs fail counts.
        let has_changed = !known.keys().eq(broken.keys());
        *known = broken;
        has_changed
    });
    None
}

pub(super) fn describe_sandbox_fault(fault: &str) -> String {
    let remedy = remedy_for_message(fault).unwrap_or_else(remedy_for_namespaces);
    format!("The sandbox does not start ({fault}). {remedy}")
}

/// Bubblewrap and the supervisor are other processes, and report a failure only as text.
fn remedy_for_message(fault: &str) -> Option<&'static str> {
    if fault.contains("starting bubblewrap: No such file") {
        Some("Install bubblewrap: apt install bubblewrap")
    } else if fault.contains("Unknown option") {
        Some("Install bubblewrap 0.4 or later.")
    } else if fault.contains("execvp") {
        Some(
            "The data folder must be on a file system that allows programs to run. Give --data \
             another.",
        )
    } else {
        None
    }
}

fn remedy_for_namespaces() -> &'static str {
    if has_sysctl("kernel/apparmor_restrict_unprivileged_userns", "1") {
        "AppArmor forbids user namespaces. Install Skep's package, whose profile allows them, or \
         allow them to all: sysctl kernel.apparmor_restrict_unprivileged_userns=0"
    } else if has_sysctl("kernel/unprivileged_userns_clone", "0") {
        "Allow user namespaces: sysctl kernel.unprivileged_userns_clone=1"
    } else if has_sysctl("user/max_user_namespaces", "0") {
        "Allow user namespaces: sysctl user.max_user_namespaces=15000"
    } else {
        "It needs user and mount namespaces. In a container, set the security options that \
         docker-compose.yml has."
    }
}

fn has_sysctl(setting: &str, value: &str) -> bool {
    fs::read_to_string(Path::new("/proc/sys").join(setting))
        .is_ok_and(|actual| actual.trim() == value)
}

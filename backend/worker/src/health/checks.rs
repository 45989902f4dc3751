//! Runs a node's health checks again and again: the admin's scripts, and the tests of its own sandbox
//! and MPIs.

use std::convert::Infallible;
use std::fs::File;
use std::io::{self, Read, Seek};
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use anyhow::ensure;
use rustix::fs::{Access, access};
use rustix::process::{Pid, Signal, kill_process_group};
use tokio::process::Command;
use tokio::time::{sleep, timeout};

use crate::doctor;
use crate::node::Node;

const SCRIPT_TIMEOUT: Duration = Duration::from_secs(30);
/// Only this much of a script's output is searched for its first line.
const MAX_OUTPUT_BYTES: u64 = 500;
/// The self-test starts MPIs, so while it passes it runs only once in this many rounds.
const ROUNDS_PER_SELF_TEST: u32 = 10;

pub struct Checks {
    pub(crate) scripts: Vec<PathBuf>,
    pub(crate) every_s: u32,
}

impl Checks {
    /// Refuses a script that cannot be run.
    pub fn verify(&self) -> anyhow::Result<()> {
        for script in &self.scripts {
            let can_run = script.is_file() && access(script, Access::EXEC_OK).is_ok();
            ensure!(
                can_run,
                "The check {} is not a file that can be run.",
                script.display()
            );
        }
        Ok(())
    }

    /// Runs the scripts until one fails, and returns a sentence on that failure.
    pub(crate) async fn run_scripts(&self) -> Option<String> {
        for script in &self.scripts {
            let failure = run_script(script)
                .await
                .unwrap_or_else(|error| Some(error.to_string()));
            if let Some(cause) = failure {
                return Some(format!(
                    "The check {} failed: {}.",
                    script.file_name()?.display(),
                    cause.trim_end_matches('.')
                ));
            }
        }
        None
    }

    pub(crate) async fn keep_checking(&self, node: &Node) -> Infallible {
        let mut sandbox_fault = None;
        // A worker that starts beside running jobs has put off its first self-test.
        let mut rounds_to_wait = if node.is_idle() {
            ROUNDS_PER_SELF_TEST
        } else {
            0
        };

        loop {
            sleep(Duration::from_secs(self.every_s.max(1).into())).await;
            rounds_to_wait = rounds_to_wait.saturating_sub(1);
            if !node.broken_mpis.borrow().is_empty() {
                rounds_to_wait = 0;
            }

            // Beside a job, the self-test would spoil that job's timings, and might fail only for
            // lack of memory.
            if sandbox_fault.is_some() || (rounds_to_wait == 0 && node.is_idle()) {
                sandbox_fault = doctor::self_test(node).await;
                rounds_to_wait = ROUNDS_PER_SELF_TEST;
            }

            let fault = self.run_scripts().await.or(sandbox_fault.clone());
            node.fault.send_if_modified(|known| {
                let has_changed = *known != fault;
                *known = fault;
                has_changed
            });
        }
    }
}

/// Returns why the script failed, or `None` if it passed.
async fn run_script(script: &Path) -> io::Result<Option<String>> {
    // The output goes to a file, since whatever the script leaves behind would keep a pipe open.
    let output = tempfile::tempfile()?;
    let mut child = Command::new(std::path::absolute(script)?)
        .env_remove("SKEP_JOIN")
        .stdin(Stdio::null())
        .stdout(output.try_clone()?)
        .stderr(output.try_clone()?)
        .process_group(0)
        .kill_on_drop(true)
        .spawn()?;

    let Ok(status) = timeout(SCRIPT_TIMEOUT, child.wait()).await else {
        if let Some(group) = child.id().and_then(|id| Pid::from_raw(id as i32)) {
            let _ = kill_process_group(group, Signal::KILL);
        }
        return Ok(Some(format!(
            "it did not end within {} s",
            SCRIPT_TIMEOUT.as_secs()
        )));
    };
    let status = status?;
    if status.success() {
        return Ok(None);
    }
    Ok(Some(first_line(output)?.unwrap_or(status.to_string())))
}

/// Returns the first line that is not blank.
fn first_line(mut output: File) -> io::Result<Option<String>> {
    let mut start = Vec::new();
    output.rewind()?;
    output.take(MAX_OUTPUT_BYTES).read_to_end(&mut start)?;

    let text = String::from_utf8_lossy(&start);
    let line = text.lines().map(str::trim).find(|line| !line.is_empty());
    Ok(line.map(str::to_owned))
}

//! Checks that a node repeats for as long as it runs: the admin's scripts, and its own sandbox and MPIs.

use std::convert::Infallible;
use std::io::{Read, Seek};
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use anyhow::ensure;
use rustix::process::{Pid, Signal, kill_process_group};
use tokio::time::{sleep, timeout};

use crate::doctor;
use crate::node::Node;

const SCRIPT_TIMEOUT: Duration = Duration::from_secs(30);
/// The self-test starts MPIs, so while it passes it runs only in every so many rounds.
const SELF_TEST_EVERY: u32 = 10;

pub struct Checks {
    pub(crate) scripts: Vec<PathBuf>,
    pub(crate) every_s: u32,
}

async fn run_script(script: &Path) -> std::io::Result<Option<String>> {
    // A file, since a pipe would be kept open by whatever the script leaves behind.
    let mut output = tempfile::tempfile()?;
    let mut command = tokio::process::Command::new(std::path::absolute(script)?);
    command
        .env_remove("SKEP_JOIN")
        .stdin(Stdio::null())
        .stdout(output.try_clone()?)
        .stderr(output.try_clone()?);
    let mut child = command.process_group(0).kill_on_drop(true).spawn()?;
    let Ok(status) = timeout(SCRIPT_TIMEOUT, child.wait()).await else {
        let _ = child
            .id()
            .and_then(|id| Pid::from_raw(id as i32))
            .map(|group| kill_process_group(group, Signal::KILL));
        return Ok(Some(format!(
            "it did not end within {} s",
            SCRIPT_TIMEOUT.as_secs()
        )));
    };
    let status = status?;
    let mut start = Vec::new();
    output
        .rewind()
        .and_then(|()| output.take(500).read_to_end(&mut start))?;
    let said = String::from_utf8_lossy(&start)
        .lines()
        .map(str::trim)
        .find(|line| !line.is_empty())
        .map(str::to_owned);
    Ok((!status.success()).then(|| said.unwrap_or(status.to_string())))
}

impl Checks {
    pub fn verify(&self) -> anyhow::Result<()> {
        self.scripts.iter().try_for_each(|script| {
            let can_run =
                script.is_file() && rustix::fs::access(script, rustix::fs::Access::EXEC_OK).is_ok();
            ensure!(
                can_run,
                "The check {} is not a file that can be run.",
                script.display()
            );
            Ok(())
        })
    }

    /// The first failure.
    pub(crate) async fn run_scripts(&self) -> Option<String> {
        for script in &self.scripts {
            if let Some(cause) = run_script(script)
                .await
                .unwrap_or_else(|error| Some(error.to_string()))
            {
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
        let mut own_fault = None;
        // A worker that starts beside running jobs has put off its first self-test.
        let mut rounds_to_wait = if node.is_idle() { SELF_TEST_EVERY } else { 0 };
        loop {
            sleep(Duration::from_secs(self.every_s.max(1).into())).await;
            rounds_to_wait = rounds_to_wait.saturating_sub(1);
            if !node.broken_mpis.borrow().is_empty() {
                rounds_to_wait = 0;
            }
            // Beside a job it would spoil that one's timings, and might fail only for lack of memory.
            if own_fault.is_some() || (rounds_to_wait == 0 && node.is_idle()) {
                own_fault = doctor::self_test(node).await;
                rounds_to_wait = SELF_TEST_EVERY;
            }
            let fault = self.run_scripts().await.or(own_fault.clone());
            node.fault
                .send_if_modified(|known| std::mem::replace(known, fault.clone()) != fault);
        }
    }
}

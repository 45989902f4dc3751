//! Runs `ip` and `bridge`, which configure the caller's network namespace.

use std::io::{self, Write};
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};

use rustix::thread::{
    CapabilitySet, capabilities, configure_capability_in_ambient_set, set_capabilities,
};

/// Has one of iproute2's tools run `commands`, in order.
pub(super) fn run(tool: &str, commands: &[String]) -> io::Result<()> {
    let mut command = Command::new(tool);
    command
        .args(["-batch", "-"])
        .env("PATH", "/usr/sbin:/usr/bin:/sbin:/bin")
        .stdin(Stdio::piped())
        .stdout(Stdio::null())
        .stderr(Stdio::piped());
    if !rustix::process::geteuid().is_root() {
        #[allow(unsafe_code)]
        // SAFETY: the function makes only system calls, so it takes no lock in the forked child.
        unsafe {
            command.pre_exec(keep_network_rights);
        }
    }
    let mut child = command
        .spawn()
        .map_err(|error| io::Error::other(format!("iproute2's {tool}: {error}")))?;

    let batch: String = commands.iter().map(|line| format!("{line}\n")).collect();
    let mut stdin = child.stdin.take().expect("it was piped");
    // If the tool has stopped reading, it says why.
    let _ = stdin.write_all(batch.as_bytes());
    drop(stdin);

    let output = child.wait_with_output()?;
    if output.status.success() {
        return Ok(());
    }
    let stderr = String::from_utf8_lossy(&output.stderr);
    let reason = stderr.lines().next().unwrap_or("it failed");
    Err(io::Error::other(format!("{tool}: {reason}")))
}

/// Passes on the right to configure networks. A program that an ordinary user starts would
/// otherwise lose the rights that come with a new user namespace.
fn keep_network_rights() -> io::Result<()> {
    let mut sets = capabilities(None)?;
    sets.inheritable |= CapabilitySet::NET_ADMIN;
    set_capabilities(None, sets)?;
    configure_capability_in_ambient_set(CapabilitySet::NET_ADMIN, true)?;
    Ok(())
}

//! The `/etc` that all of a worker's sandboxes share. One prepared folder costs one mount, where
//! binding file by file would slow every start.

pub(crate) mod node_files;

use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;

use skep_model::NodeName;
use skep_sandbox::{HOME, UID};

use crate::inside::hints::script_errors;
use crate::mpi::{Installation, shims};
use crate::{
    COMPILER, FILE_SERVER, INIT, LAUNCH_COMMANDS, MISSING_COMMAND, MODULE, RANK, RSH, SCONTROL,
    TRACER, WATCHER,
};

/// Our helpers, inside the sandbox.
pub(crate) const BIN: &str = "/etc/skep/bin";

/// The probe that watches this MPI or, with none, the one that does not watch.
pub(crate) fn probe_library(mpi: Option<&Installation>) -> String {
    let [(unwatched, _), families @ ..] = skep_diagnosis::PROBES;
    let family = families
        .into_iter()
        .find(|(family, _)| mpi.is_some_and(|mpi| mpi.name.starts_with(family)));
    format!(
        "/etc/skep/{}/probe.so",
        family.map_or(unwatched, |(family, _)| family)
    )
}

/// What `/etc/hosts` leads to. It differs from job to job.
pub(crate) const HOSTS_FILE: &str = "/run/skep/hosts";

pub(crate) const BASH_FUNCTIONS: &str = "/etc/skep/bash-functions";
/// `module`, and Lmod's short form of it.
const ML: &str = r#"module() { /etc/skep/bin/module "$@"; }
ml() { case "${1-list}" in list|av|avail|spider|load|add|unload|purge|reset|swap) module "$@" ;; *) module load "$@" ;; esac; }
"#;

/// Fills the new folder `etc` with our own files. [`crate::NodeFiles`] adds those of the node.
pub fn make_image(etc: &Path, node: &NodeName, mpis: &[Installation]) -> io::Result<()> {
    // Modes are set outright, since jobs may run as another user and the umask may be strict.
    let probes = skep_diagnosis::PROBES.map(|(name, library)| (format!("skep/{name}"), library));
    for dir in [
        "",
        "alternatives",
        "profile.d",
        "skep",
        "skep/bin",
        "skep/mpi",
    ]
    .into_iter()
    .chain(probes.iter().map(|(dir, _)| &**dir))
    {
        fs::create_dir_all(etc.join(dir))?;
        fs::set_permissions(etc.join(dir), Permissions::from_mode(0o755))?;
    }
    let write = |name: &str, content: &[u8]| {
        fs::write(etc.join(name), content)?;
        fs::set_permissions(etc.join(name), Permissions::from_mode(0o644))
    };
    write(
        "passwd",
        format!("skep:x:{UID}:{UID}::{HOME}:/bin/bash\n").as_bytes(),
    )?;
    write("group", format!("skep:x:{UID}:\n").as_bytes())?;
    symlink(HOSTS_FILE, etc.join("hosts"))?;
    symlink("../proc/self/mounts", etc.join("mtab"))?;
    write("hostname", format!("{node}\n").as_bytes())?;
    write(
        "nsswitch.conf",
        b"passwd: files\ngroup: files\nhosts: files\n",
    )?;
    // Scripts source these to get `module`.
    [
        "profile",
        "bashrc",
        "profile.d/modules.sh",
        "profile.d/lmod.sh",
    ]
    .into_iter()
    .try_for_each(|name| write(name, b""))?;
    // As functions, ours win even when a script puts /usr/bin first on its path.
    let ours = LAUNCH_COMMANDS.into_iter().chain([SCONTROL]);
    let functions: String = ours
        .map(|name| format!("{name}() {{ {BIN}/{name} \"$@\"; }}\n"))
        .collect();
    write(
        "skep/bash-functions",
        (functions + ML + &script_errors::bash_function()).as_bytes(),
    )?;

    probes
        .iter()
        .try_for_each(|(dir, library)| write(&format!("{dir}/probe.so"), library))?;
    keep_own_binary(&etc.join("skep/skep"))?;
    let bin = etc.join("skep/bin");
    for helper in [
        INIT,
        RANK,
        RSH,
        FILE_SERVER,
        WATCHER,
        TRACER,
        MODULE,
        SCONTROL,
        MISSING_COMMAND,
        COMPILER,
    ]
    .into_iter()
    .chain(LAUNCH_COMMANDS)
    {
        symlink("../skep", bin.join(helper))?;
    }
    mpis.iter().try_for_each(|mpi| shims::write(etc, mpi))
}

/// Jobs keep the helpers that they started with, even if the installed binary is replaced.
fn keep_own_binary(to: &Path) -> io::Result<()> {
    let running = Path::new("/proc/self/exe");
    let anybody_may_run = fs::metadata(running)?.permissions().mode() & 0o005 == 0o005;
    if anybody_may_run && fs::hard_link(fs::read_link(running)?, to).is_ok() {
        return Ok(());
    }
    fs::copy(running, to)?;
    fs::set_permissions(to, Permissions::from_mode(0o755))
}

//! The `/etc` that all of a worker's sandboxes share.
//!
//! One prepared folder costs one mount, whereas binding file by file would slow every start. Modes
//! are set outright, since jobs may run as another user and the worker's umask may be strict.

pub(crate) mod node_files;

use std::collections::BTreeSet;
use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;

use skep_diagnosis::PROBES;
use skep_model::{CLUSTER_COMMANDS, NodeName};
use skep_sandbox::UID;

use crate::helpers::{
    BUILDER, COMPILER, FILE_SERVER, GPU_TEST, INIT, LAUNCH_COMMANDS, MISSING_COMMAND, MODULE, RANK,
    RSH, TERMINALS, TRACER, WATCHER,
};
use crate::inside::commands::module;
use crate::inside::hints::script_errors;
use crate::mpi::{Installation, shims};

/// The folder of our helpers, inside the sandbox.
pub(crate) const BIN: &str = "/etc/skep/bin";
/// The file that `/etc/hosts` links to. It differs from job to job.
pub(crate) const HOSTS_FILE: &str = "/run/skep/hosts";
/// The file that `/etc/resolv.conf` links to. Only the download of an environment has one.
pub(crate) const RESOLVER_FILE: &str = "/run/skep/resolv.conf";
/// That download is shown this file of the image as its `/etc/nsswitch.conf`.
pub(crate) const NAME_SERVICES_WITH_DNS: &str = "skep/nsswitch-with-dns.conf";
/// The file that `/etc/passwd` links to. A task that works in place has its owner's name there.
pub(crate) const PASSWD_FILE: &str = "/run/skep/passwd";
/// The file that the shell of a terminal reads when it starts.
pub(crate) const TERMINAL_BASHRC: &str = "/etc/skep/bashrc";
/// The settings of a notebook's JupyterLab.
pub(crate) const JUPYTER_CONFIG: &str = "/etc/skep/jupyter_config.py";
/// The file that every Bash of a job reads when it starts.
pub(crate) const BASH_FUNCTIONS: &str = "/etc/skep/bash-functions";

/// The mode bits that let any user read a file or folder and execute or enter it.
const OTHERS_READ_EXECUTE: u32 = 0o005;

/// Returns the path of the probe that watches this MPI or, without an MPI, of the probe that does
/// not watch.
pub(crate) fn probe_library(mpi: Option<&Installation>) -> String {
    let [(unwatched, _), watching @ ..] = PROBES;
    let name = watching
        .into_iter()
        .map(|(family, _)| family)
        .find(|family| mpi.is_some_and(|mpi| mpi.name.starts_with(family)))
        .unwrap_or(unwatched);
    format!("/etc/skep/{name}/probe.so")
}

/// Fills the new folder `etc` with our own files. [`crate::NodeFiles`] adds those of the node.
pub fn make_image(etc: &Path, node: &NodeName, mpis: &[Installation]) -> io::Result<()> {
    for folder in [
        "",
        "alternatives",
        "profile.d",
        "skep",
        "skep/bin",
        "skep/mpi",
    ] {
        make_public_folder(&etc.join(folder))?;
    }
    write_system_files(etc, node)?;
    write_shell_files(etc)?;

    for (name, library) in PROBES {
        let folder = etc.join("skep").join(name);
        make_public_folder(&folder)?;
        write_public_file(&folder.join("probe.so"), library)?;
    }
    write_public_file(
        &etc.join("skep/jupyter_config.py"),
        include_str!("jupyter_config.py"),
    )?;
    install_helpers(etc)?;
    for mpi in mpis {
        shims::write(etc, mpi)?;
    }
    shims::write_for_environments(etc)?;
    Ok(())
}

fn make_public_folder(path: &Path) -> io::Result<()> {
    fs::create_dir_all(path)?;
    fs::set_permissions(path, Permissions::from_mode(0o755))
}

fn write_public_file(path: &Path, content: impl AsRef<[u8]>) -> io::Result<()> {
    fs::write(path, content)?;
    fs::set_permissions(path, Permissions::from_mode(0o644))
}

fn write_system_files(etc: &Path, node: &NodeName) -> io::Result<()> {
    let write = |name: &str, content: &str| write_public_file(&etc.join(name), content);
    symlink(PASSWD_FILE, etc.join("passwd"))?;
    write("group", &format!("skep:x:{UID}:\n"))?;
    symlink(HOSTS_FILE, etc.join("hosts"))?;
    symlink(RESOLVER_FILE, etc.join("resolv.conf"))?;
    write(
        NAME_SERVICES_WITH_DNS,
        "passwd: files\ngroup: files\nhosts: files dns\n",
    )?;
    symlink("../proc/self/mounts", etc.join("mtab"))?;
    write("hostname", &format!("{node}\n"))?;
    write(
        "nsswitch.conf",
        "passwd: files\ngroup: files\nhosts: files\n",
    )
}

fn write_shell_files(etc: &Path) -> io::Result<()> {
    // Scripts source these files to get `module`.
    for name in [
        "profile",
        "bashrc",
        "profile.d/modules.sh",
        "profile.d/lmod.sh",
    ] {
        write_public_file(&etc.join(name), module::shell_functions())?;
    }
    let module_settings = serde_json::to_vec(&module::ModuleSettings::of_this_process())?;
    write_public_file(&etc.join(module::WORKER_SETTINGS_FILE), module_settings)?;

    // Debian's Bash reads the first of these by itself, also when a user starts one in a terminal.
    write_public_file(&etc.join("bash.bashrc"), interactive_settings())?;
    write_public_file(
        &etc.join("skep/bashrc"),
        ". /etc/bash.bashrc\nif [ -f ~/.bashrc ]; then . ~/.bashrc; fi\n",
    )?;

    // As functions, our commands win even when a script puts /usr/bin first on its path.
    let mut functions = String::new();
    for name in BTreeSet::from_iter(LAUNCH_COMMANDS.into_iter().chain(CLUSTER_COMMANDS)) {
        functions += &format!("{name}() {{ {BIN}/{name} \"$@\"; }}\n");
    }
    functions += &module::shell_functions();
    functions += &script_errors::bash_function();
    write_public_file(&etc.join("skep/bash-functions"), functions)
}

/// Returns the prompt and the functions of a shell at which somebody types.
fn interactive_settings() -> String {
    let other_sites = shims::OTHER_SITES_COMPILERS;
    // A typing mistake is no error of the job's, so this handler does not tell init of it.
    format!(
        r#". {BASH_FUNCTIONS}
command_not_found_handle() {{
    if [ -e "{other_sites}/$1" ]; then "{other_sites}/$1" "${{@:2}}"; return; fi
    printf 'bash: %s: command not found\n' "$1" >&2
    return 127
}}
PS1='\[\e[1;32m\]\u@\h\[\e[0m\]:\[\e[1;34m\]\w\[\e[0m\]\$ '
shopt -s histappend
alias ls='ls --color=auto'
"#
    )
}

fn install_helpers(etc: &Path) -> io::Result<()> {
    install_own_binary(&etc.join("skep/skep"))?;

    let helpers = [
        BUILDER,
        GPU_TEST,
        INIT,
        RANK,
        RSH,
        FILE_SERVER,
        WATCHER,
        TRACER,
        MODULE,
        MISSING_COMMAND,
        COMPILER,
        TERMINALS,
    ];
    let commands = LAUNCH_COMMANDS
        .into_iter()
        .chain(CLUSTER_COMMANDS)
        .chain(["skep"]);
    let names: BTreeSet<&str> = helpers.into_iter().chain(commands).collect();
    for name in names {
        symlink("../skep", etc.join("skep/bin").join(name))?;
    }
    Ok(())
}

/// Links or copies the running binary, so that jobs keep the helpers that they started with even if
/// the installed binary is replaced.
fn install_own_binary(target: &Path) -> io::Result<()> {
    let running = Path::new("/proc/self/exe");
    let mode = fs::metadata(running)?.permissions().mode();
    let anybody_may_run = mode & OTHERS_READ_EXECUTE == OTHERS_READ_EXECUTE;
    if anybody_may_run && fs::hard_link(fs::read_link(running)?, target).is_ok() {
        return Ok(());
    }

    fs::copy(running, target)?;
    fs::set_permissions(target, Permissions::from_mode(0o755))
}

//! Starts a command as process 1 of new user, mount, pid, IPC, UTS and cgroup namespaces.
//!
//! It sees the host's `/usr` read-only, a prepared `/etc`, its work folder and what is shared
//! with it, and nothing else. The root is read-only, so a write to a path that nobody would keep fails.
//! When it exits, the kernel ends every other process inside.

use std::io::{self, Write};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};

use rustix::mount::{MountFlags, mount, mount_bind_recursive};
use rustix::process::{Gid, Uid, WaitOptions};
use rustix::thread::{set_thread_gid, set_thread_groups, set_thread_uid};

use crate::Cgroup;

pub const WORK_DIR: &str = "/job";
pub const SCRATCH_DIR: &str = "/scratch";
/// The home folder in `/etc/passwd`. It is a link to [`WORK_DIR`].
pub const HOME: &str = "/home/skep";
/// These two are in memory, and end with the sandbox.
pub const TEMPORARY_DIR: &str = "/tmp";
pub const RUN_DIR: &str = "/run/skep";
/// The user and group id inside every sandbox.
pub const UID: u32 = 1000;
/// Under a root worker, every job is in this group of the host's. It owns the folders that groups of users share.
pub const SHARED_GID: u32 = 2_009_999_999;

/// Where `base` is put within reach of an id that may not enter the folders above it.
const NEUTRAL_BASE: &str = "/dev/shm";

/// False for a folder that would cover, or be lost in, one of the sandbox's own.
pub fn can_be_mounted(folder: &Path) -> bool {
    let is_within = ["/dev", "/etc", "/proc", "/run", "/sys", HOME, WORK_DIR]
        .iter()
        .any(|own| folder.starts_with(own));
    !is_within
        && !["/tmp", "/usr", HOME]
            .iter()
            .any(|own| Path::new(own).starts_with(folder))
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Network {
    /// A private loopback interface.
    None,
    /// The private network between machines that the caller has entered.
    Overlay,
    /// The host's, with any InfiniBand devices.
    Host,
}

pub struct Sandbox<'a> {
    /// A folder that anybody may pass through. Keep it beneath one that nobody else may.
    pub base: &'a Path,
    /// Shown as `/etc`. Relative to `base`, with an empty folder `alternatives` in it.
    pub etc: &'a Path,
    /// Shown as [`WORK_DIR`]. Relative to `base`.
    pub work: &'a Path,
    /// Shown as [`SCRATCH_DIR`]. Relative to `base`.
    pub scratch: Option<&'a Path>,
    /// More of the host's folders, each at its own path, and whether it may be written to.
    pub shared: Vec<(&'a Path, bool)>,
    /// Each link is made at the first path, and leads to the second.
    pub links: &'a [(std::path::PathBuf, std::path::PathBuf)],
    pub hostname: &'a str,
    pub network: Network,
    /// The host's id to run as. Root must give one.
    pub host_uid: Option<u32>,
    pub cpus: Option<Vec<u32>>,
    pub cgroup: &'a Cgroup,
}

impl Sandbox<'_> {
    /// The caller must have only one thread. The sandbox dies with it.
    pub fn spawn(
        self,
        program: &str,
        stdin: Stdio,
        stdout: Stdio,
        stderr: Stdio,
    ) -> io::Result<Child> {
        if self.host_uid.is_none() && rustix::process::geteuid().is_root() {
            return Err(io::Error::other("a sandbox may not run as the host's root"));
        }
        // So that `wait_until_empty` also sees process 1 once bubblewrap is gone.
        rustix::process::set_child_subreaper(Some(rustix::process::getpid()))?;

        let mut command = self.bubblewrap();
        command
            .arg(program)
            .stdin(stdin)
            .stdout(stdout)
            .stderr(stderr);
        let mut doors = self.cgroup.doors()?;
        let base = self.base.to_owned();
        let host_uid = self.host_uid;
        let cpus = self.cpus;
        let network = self.network;
        let enter = move || {
            doors.iter_mut().try_for_each(|door| door.write_all(b"0"))?;
            cpus.as_deref().map(crate::pin_to).transpose()?;
            if host_uid.is_some() || network == Network::Overlay {
                crate::enter_private_mounts()?;
            }
            if network == Network::Overlay {
                // It shows the interfaces of the namespace in which it was mounted, and MPICH looks there.
                let flags = MountFlags::RDONLY
                    | MountFlags::NOSUID
                    | MountFlags::NODEV
                    | MountFlags::NOEXEC;
                mount("sysfs", "/sys", "sysfs", flags, None)?;
            }
            host_uid.map_or(Ok(()), |uid| give_up_root(&base, uid))
        };
        #[allow(unsafe_code)]
        // SAFETY: the caller has one thread, so the forked child holds no lock of another's.
        unsafe {
            command.pre_exec(enter);
        }
        command.spawn()
    }

    fn bubblewrap(&self) -> Command {
        let base = if self.host_uid.is_some() {
            Path::new(NEUTRAL_BASE)
        } else {
            self.base
        };
        let id = UID.to_string();
        let mut command = bubblewrap_command();

        command.args([
            "--unshare-user",
            "--unshare-pid",
            "--unshare-ipc",
            "--unshare-uts",
            "--unshare-cgroup",
        ]);
        let is_alone = self.network == Network::None;
        command.args(is_alone.then_some("--unshare-net"));
        command.args(can_disable_user_namespaces().then_some("--disable-userns"));
        command.args(["--new-session", "--die-with-parent", "--as-pid-1"]);
        command.args(["--uid", &id, "--gid", &id, "--hostname", self.hostname]);
        command.args(["--ro-bind", "/usr", "/usr"]);
        for top in ["/bin", "/sbin", "/lib", "/lib64"] {
            match std::fs::read_link(top) {
                Ok(target) => command.arg("--symlink").arg(target).arg(top),
                Err(_) => command.args(["--ro-bind-try", top, top]),
            };
        }
        command
            .arg("--ro-bind")
            .arg(base.join(self.etc))
            .arg("/etc");
        // TeX keeps its formats under /var.
        for folder in ["/etc/alternatives", "/var/lib/texmf"] {
            command.args(["--ro-bind-try", folder, folder]);
        }
        // The processors and interfaces, which MPI and OpenMP look up. All of /sys would show others' cgroups.
        let hardware: &[&str] = if is_alone {
            &["/sys/devices/system"]
        } else {
            &["/sys/devices", "/sys/class"]
        };
        for folder in hardware {
            command.args(["--ro-bind-try", folder, folder]);
        }
        // UCX complains if it cannot even list the interfaces.
        command.args(
            is_alone
                .then_some(["--dir", "/sys/class/net"])
                .into_iter()
                .flatten(),
        );
        command.args(["--proc", "/proc", "--dev", "/dev"]);
        command.args(["--tmpfs", TEMPORARY_DIR, "--tmpfs", RUN_DIR]);
        command.args(["--symlink", WORK_DIR, HOME]);
        let var_tmp = Path::new("/var/tmp");
        let is_var_tmp_shared = self
            .shared
            .iter()
            .any(|(folder, _)| folder.starts_with(var_tmp) || var_tmp.starts_with(folder));
        if !is_var_tmp_shared {
            command.args(["--symlink", TEMPORARY_DIR]).arg(var_tmp);
        }
        if let Some(scratch) = self.scratch {
            command
                .arg("--bind")
                .arg(base.join(scratch))
                .arg(SCRATCH_DIR);
        }
        if self.network == Network::Host {
            command.args(["--dev-bind-try", "/dev/infiniband", "/dev/infiniband"]);
        }
        for (folder, writable) in &self.shared {
            command
                .arg(if *writable { "--bind" } else { "--ro-bind" })
                .args([folder, folder]);
        }
        for (link, target) in self.links {
            command.arg("--symlink").args([target, link]);
        }
        command
            .arg("--bind")
            .arg(base.join(self.work))
            .args([WORK_DIR, "--chdir", WORK_DIR]);
        command.args(["--remount-ro", "/"]);
        command
    }
}

fn bubblewrap_command() -> Command {
    let mut command = Command::new("bwrap");
    command
        .current_dir("/")
        .env_clear()
        .env("PATH", "/usr/local/bin:/usr/bin:/bin");
    command
}

/// Whether bubblewrap has `--disable-userns`, which came with version 0.8. The system call filter
/// refuses user namespaces in any case, so the option is a second barrier.
///
/// The answer is remembered, also by processes that are forked after the first call.
pub fn can_disable_user_namespaces() -> bool {
    static ANSWER: std::sync::OnceLock<bool> = std::sync::OnceLock::new();
    *ANSWER.get_or_init(|| {
        let help = bubblewrap_command().arg("--help").output();
        help.is_ok_and(|help| String::from_utf8_lossy(&help.stdout).contains("--disable-userns"))
    })
}

/// `bwrap --uid` under root only looks unprivileged, so the real ids change before it starts.
fn give_up_root(base: &Path, id: u32) -> io::Result<()> {
    mount_bind_recursive(base, NEUTRAL_BASE)?;
    become_job_user(id)
}

/// As [`become_user`], with [`SHARED_GID`] as a further group.
pub fn become_job_user(id: u32) -> io::Result<()> {
    change_ids(id, &[Gid::from_raw(SHARED_GID)])
}

/// Gives up root for this user and group id. It affects only the calling thread, and what that starts.
pub fn become_user(id: u32) -> io::Result<()> {
    change_ids(id, &[])
}

fn change_ids(id: u32, groups: &[Gid]) -> io::Result<()> {
    set_thread_groups(groups)?;
    set_thread_gid(Gid::from_raw(id))?;
    Ok(set_thread_uid(Uid::from_raw(id))?)
}

/// Returns once every child is gone. A sandbox's process 1 is the last of its processes to go.
pub fn wait_until_empty() {
    while rustix::process::wait(WaitOptions::empty()).err() != Some(rustix::io::Errno::CHILD) {}
}

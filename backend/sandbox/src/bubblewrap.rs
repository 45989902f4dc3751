//! Starts a command as process 1 of new user, mount, pid, IPC, UTS and cgroup namespaces.
//!
//! It sees the host's `/usr` read-only, a prepared `/etc`, its work folder and what is shared with
//! it, and nothing else. The root is read-only, so a write to a path that nobody would keep fails.
//! When it exits, the kernel ends every other process inside.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::OnceLock;

use rustix::io::Errno;
use rustix::mount::{MountFlags, mount, mount_bind_recursive};
use rustix::process::WaitOptions;

use crate::cgroup::Cgroup;
use crate::cpus::pin_to;
use crate::namespaces::enter_private_mounts;
use crate::passthrough::{Passthrough, RootsPart};
use crate::paths::{RUN_DIR, SCRATCH_DIR, TEMPORARY_DIR, WORK_DIR};
use crate::users::{UID, become_job_user_in};

/// [`Sandbox::base`] is mounted here, so that an id that may not enter the folders above it can
/// reach it.
const REACHABLE_BASE: &str = "/dev/shm";
/// This is a link to [`TEMPORARY_DIR`], unless something there is shared with the sandbox.
pub(crate) const VAR_TMP: &str = "/var/tmp";

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Network {
    /// The sandbox has only a private loopback interface.
    None,
    /// It is in the private network between machines that the caller has entered.
    Overlay,
    /// It is in the host's network, and has any InfiniBand devices.
    Host,
}

/// A folder of the host's that is shown at its own path.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct BindMount {
    pub path: PathBuf,
    pub is_writable: bool,
}

/// A folder of the host's that is shown at another path.
pub struct MappedFolder {
    /// The path is relative to [`Sandbox::base`]. Root may give an absolute one only if the
    /// sandbox's own id can reach it.
    pub source: PathBuf,
    pub target: PathBuf,
    pub is_writable: bool,
}

/// A link that is made in the sandbox.
pub struct Symlink {
    pub path: PathBuf,
    pub target: PathBuf,
}

pub struct Sandbox<'a> {
    /// A folder that anybody may pass through. Keep it beneath one that nobody else may.
    pub base: &'a Path,
    /// The folder that is shown as `/etc`, relative to `base`. It must have an empty folder
    /// `alternatives` in it.
    pub etc: &'a Path,
    /// The folder that is shown as [`WORK_DIR`], relative to `base`.
    pub work: &'a Path,
    /// The folder that is shown as [`SCRATCH_DIR`], relative to `base`.
    pub scratch: Option<&'a Path>,
    /// More of the host's folders, which are mounted in this order.
    pub shared: Vec<BindMount>,
    /// These folders are mounted after those in `shared`.
    pub mapped: Vec<MappedFolder>,
    pub links: &'a [Symlink],
    pub passthrough: Passthrough,
    pub hostname: &'a str,
    pub network: Network,
    /// The host's id to run as. Root must give one.
    pub host_uid: Option<u32>,
    pub cpus: Option<Vec<u32>>,
    pub cgroup: &'a Cgroup,
}

impl Sandbox<'_> {
    /// Starts `program` in the sandbox. The caller must have only one thread, and the sandbox dies
    /// with it.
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
        // This lets `wait_until_empty` also see process 1 once bubblewrap is gone.
        rustix::process::set_child_subreaper(Some(rustix::process::getpid()))?;

        let mut command = bubblewrap_command();
        self.add_namespaces(&mut command);
        self.add_system_folders(&mut command);
        self.add_job_folders(&mut command);
        let roots_part = self.add_passthrough(&mut command)?;
        command.args(["--remount-ro", "/"]);
        command
            .arg(program)
            .stdin(stdin)
            .stdout(stdout)
            .stderr(stderr);

        let mut setup = ChildSetup {
            cgroup_files: self.cgroup.open_join_files()?,
            base: self.base.to_owned(),
            host_uid: self.host_uid,
            cpus: self.cpus,
            network: self.network,
            roots_part,
        };
        #[allow(unsafe_code)]
        // SAFETY: the caller has one thread, so the forked child holds no lock of another's.
        unsafe {
            command.pre_exec(move || setup.apply());
        }
        command.spawn()
    }

    fn add_namespaces(&self, command: &mut Command) {
        command.args(["--unshare-user", "--unshare-pid", "--unshare-ipc"]);
        command.args(["--unshare-uts", "--unshare-cgroup"]);
        if self.network == Network::None {
            command.arg("--unshare-net");
        }
        if can_disable_user_namespaces() {
            command.arg("--disable-userns");
        }

        let id = UID.to_string();
        command.args(["--new-session", "--die-with-parent", "--as-pid-1"]);
        command.args(["--uid", &id, "--gid", &id, "--hostname", self.hostname]);
    }

    fn add_system_folders(&self, command: &mut Command) {
        command.args(["--ro-bind", "/usr", "/usr"]);
        for folder in ["/bin", "/sbin", "/lib", "/lib64"] {
            match fs::read_link(folder) {
                Ok(target) => command.arg("--symlink").arg(target).arg(folder),
                Err(_) => command.args(["--ro-bind-try", folder, folder]),
            };
        }
        command
            .arg("--ro-bind")
            .arg(self.in_base(self.etc))
            .arg("/etc");
        // TeX keeps its formats under /var.
        for folder in ["/etc/alternatives", "/var/lib/texmf"] {
            command.args(["--ro-bind-try", folder, folder]);
        }

        // MPI and OpenMP look up the processors and interfaces in /sys. All of it would show
        // others' cgroups.
        if self.network == Network::None {
            command.args([
                "--ro-bind-try",
                "/sys/devices/system",
                "/sys/devices/system",
            ]);
            // UCX complains if it cannot even list the interfaces.
            command.args(["--dir", "/sys/class/net"]);
        } else {
            for folder in ["/sys/devices", "/sys/class"] {
                command.args(["--ro-bind-try", folder, folder]);
            }
        }

        command.args(["--proc", "/proc", "--dev", "/dev"]);
        command.args(["--tmpfs", TEMPORARY_DIR, "--tmpfs", RUN_DIR]);
    }

    pub(crate) fn shares_var_tmp(&self) -> bool {
        self.shared.iter().any(|folder| {
            folder.path.starts_with(VAR_TMP) || Path::new(VAR_TMP).starts_with(&folder.path)
        })
    }

    fn add_job_folders(&self, command: &mut Command) {
        if !self.shares_var_tmp() {
            command.args(["--symlink", TEMPORARY_DIR, VAR_TMP]);
        }

        if let Some(scratch) = self.scratch {
            command
                .arg("--bind")
                .arg(self.in_base(scratch))
                .arg(SCRATCH_DIR);
        }
        if self.network == Network::Host {
            command.args(["--dev-bind-try", "/dev/infiniband", "/dev/infiniband"]);
        }
        for BindMount { path, is_writable } in &self.shared {
            let option = if *is_writable { "--bind" } else { "--ro-bind" };
            command.arg(option).args([path, path]);
        }
        for folder in &self.mapped {
            let option = if folder.is_writable {
                "--bind"
            } else {
                "--ro-bind"
            };
            command
                .arg(option)
                .arg(self.in_base(&folder.source))
                .arg(&folder.target);
        }
        for link in self.links {
            command.arg("--symlink").args([&link.target, &link.path]);
        }

        command
            .arg("--bind")
            .arg(self.in_base(self.work))
            .arg(WORK_DIR);
        command.args(["--chdir", WORK_DIR]);
    }

    /// Returns where bubblewrap finds a path that is relative to `base`.
    pub(crate) fn in_base(&self, path: &Path) -> PathBuf {
        match self.host_uid {
            Some(_) => Path::new(REACHABLE_BASE).join(path),
            None => self.base.join(path),
        }
    }
}

/// What the forked child does to itself before it becomes bubblewrap.
struct ChildSetup {
    cgroup_files: Vec<File>,
    base: PathBuf,
    host_uid: Option<u32>,
    cpus: Option<Vec<u32>>,
    network: Network,
    roots_part: RootsPart,
}

impl ChildSetup {
    fn apply(&mut self) -> io::Result<()> {
        for file in &mut self.cgroup_files {
            file.write_all(b"0")?;
        }
        if let Some(cpus) = &self.cpus {
            pin_to(cpus)?;
        }

        if self.host_uid.is_some() || self.network == Network::Overlay {
            enter_private_mounts()?;
        }
        if self.network == Network::Overlay {
            // Sysfs shows the interfaces of the namespace in which it was mounted, and MPICH looks
            // there.
            let flags =
                MountFlags::RDONLY | MountFlags::NOSUID | MountFlags::NODEV | MountFlags::NOEXEC;
            mount("sysfs", "/sys", "sysfs", flags, None)?;
        }

        // `bwrap --uid` under root only looks unprivileged, so the real ids change before it
        // starts.
        if let Some(uid) = self.host_uid {
            for bind in &self.roots_part.binds {
                mount_bind_recursive(&bind.source, &bind.target)?;
            }
            mount_bind_recursive(&self.base, REACHABLE_BASE)?;
            become_job_user_in(uid, &self.roots_part.groups)?;
        }
        keep_descriptors_out();
        Ok(())
    }
}

/// Lets only the standard streams into the sandbox. A driver's library may have opened every card
/// in an ancestor of this process, without asking for those files to be closed. Kernels before 5.11
/// lack the call.
fn keep_descriptors_out() {
    #[allow(unsafe_code)]
    // SAFETY: the call takes no pointer, and closes nothing until another program is run.
    unsafe {
        libc::syscall(
            libc::SYS_close_range,
            3,
            u32::MAX,
            libc::CLOSE_RANGE_CLOEXEC,
        );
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

/// Returns whether bubblewrap has `--disable-userns`, which came with version 0.8. The system call
/// filter refuses user namespaces in any case, so the option is a second barrier.
///
/// The answer is remembered, also by processes that are forked after the first call.
pub fn can_disable_user_namespaces() -> bool {
    static ANSWER: OnceLock<bool> = OnceLock::new();
    *ANSWER.get_or_init(|| {
        let help = bubblewrap_command().arg("--help").output();
        help.is_ok_and(|help| String::from_utf8_lossy(&help.stdout).contains("--disable-userns"))
    })
}

/// Returns once every child is gone. A sandbox's process 1 is the last of its processes to go.
pub fn wait_until_empty() {
    loop {
        if let Err(Errno::CHILD) = rustix::process::wait(WaitOptions::empty()) {
            return;
        }
    }
}

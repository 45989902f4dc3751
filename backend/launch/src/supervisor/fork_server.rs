//! Forks a worker's supervisors, since loading this program anew costs more than a short job does.
//!
//! The fork server has one thread and holds nothing of the worker's. It ends with the worker, and
//! its children carry on.

use std::fs::File;
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, ExitCode, Stdio};

use crate::helpers::{self, SUPERVISOR};
use crate::ipc::MessageSocket;
use crate::task_sockets::TaskListeners;
use crate::{Assignment, TaskFolder};

/// The worker's handle on its fork server, which is started when it is first needed.
pub struct ForkServer {
    /// The folder that holds the tasks' folders.
    base: PathBuf,
    process: Option<ServerProcess>,
}

struct ServerProcess {
    child: Child,
    socket: MessageSocket,
}

impl ForkServer {
    pub fn new(base: &Path) -> Self {
        Self {
            base: base.to_owned(),
            process: None,
        }
    }

    /// Saves the assignment, and starts its supervisor.
    pub fn start(&mut self, assignment: &Assignment) -> io::Result<()> {
        let name = assignment.task.id.to_string();
        let folder = TaskFolder(self.base.join(&name));
        // The sockets are bound here, so that connecting never has to wait for the supervisor.
        let listeners = folder.listen()?;
        let errors = File::options()
            .create(true)
            .append(true)
            .open(folder.errors())?;

        let socket = self.socket()?;
        folder.assign(assignment)?;
        socket.send(
            &name,
            &[
                listeners.control.as_fd(),
                listeners.terminals.as_fd(),
                errors.as_fd(),
            ],
        )
    }

    /// Returns the socket to the fork server, after starting one if none is running.
    fn socket(&mut self) -> io::Result<&MessageSocket> {
        if let Some(process) = &mut self.process
            && !matches!(process.child.try_wait(), Ok(None))
        {
            self.process = None;
        }
        let process = match self.process.take() {
            Some(process) => process,
            None => ServerProcess::spawn(&self.base)?,
        };
        Ok(&self.process.insert(process).socket)
    }
}

impl ServerProcess {
    fn spawn(base: &Path) -> io::Result<Self> {
        let (socket, theirs) = MessageSocket::pair()?;
        let child = helpers::command(SUPERVISOR)
            .arg(base)
            .env_clear()
            .current_dir(base)
            .process_group(0)
            .stdin(theirs)
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()?;
        Ok(Self { child, socket })
    }
}

/// Runs the fork server. In each child, this goes on as that child's supervisor.
pub(crate) fn main() -> anyhow::Result<ExitCode> {
    rustix::thread::set_name(c"skep-forkserver")?;
    close_inherited_descriptors()?;
    let worker = MessageSocket::from_stdin()?;
    rustix::stdio::dup2_stdin(File::open("/dev/null")?)?;
    // Asking now saves each supervisor from running bubblewrap twice.
    skep_sandbox::can_disable_user_namespaces();
    set_automatic_reaping(true);

    while let Ok((folder, fds)) = worker.receive::<String>() {
        let Ok([control, terminals, errors]) = <[OwnedFd; 3]>::try_from(fds) else {
            continue;
        };

        #[allow(unsafe_code)]
        // SAFETY: this process has one thread, so the child holds no lock of another's.
        let pid = unsafe { libc::fork() };
        if pid == 0 {
            drop(worker);
            set_automatic_reaping(false);
            rustix::stdio::dup2_stderr(errors)?;
            let listeners = TaskListeners {
                control: control.into(),
                terminals: terminals.into(),
            };
            return super::main(folder.as_ref(), &listeners);
        }
        if pid == -1 {
            let message = format!("forking: {}\n", io::Error::last_os_error());
            let _ = rustix::io::write(errors, message.as_bytes());
        }
    }
    Ok(ExitCode::SUCCESS)
}

/// Closes what the worker's own parent left open, such as a lock file or a key. Every sandbox would
/// inherit it otherwise.
fn close_inherited_descriptors() -> io::Result<()> {
    let names = std::fs::read_dir("/proc/self/fd")?.map(|entry| Ok(entry?.file_name()));
    for name in names.collect::<io::Result<Vec<_>>>()? {
        if let Ok(descriptor @ 3..) = name.to_string_lossy().parse() {
            #[allow(unsafe_code)]
            // SAFETY: this process has one thread, and owns no descriptor yet. The one with which
            // it has listed them is closed already, so closing that only fails.
            unsafe {
                libc::close(descriptor);
            }
        }
    }
    Ok(())
}

/// Sets whether the kernel reaps this process's children, so that nobody has to wait for them.
fn set_automatic_reaping(is_on: bool) {
    let action = if is_on { libc::SIG_IGN } else { libc::SIG_DFL };
    #[allow(unsafe_code)]
    // SAFETY: neither action runs code of ours.
    unsafe {
        libc::signal(libc::SIGCHLD, action);
    }
}

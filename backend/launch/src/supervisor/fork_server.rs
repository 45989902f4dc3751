//! Forks a worker's supervisors, since loading this program anew costs more than a short job does.
//!
//! It has one thread and holds nothing of the worker's. It ends with the worker, and its children carry on.

use std::fs::File;
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitCode, Stdio};

use crate::ipc::socket::MessageSocket;
use crate::{Assignment, SUPERVISOR, TaskFolder, supervisor};

pub struct ForkServer {
    /// The folder that holds the tasks' folders.
    base: PathBuf,
    running: Option<(Child, MessageSocket)>,
}

impl ForkServer {
    pub fn new(base: &Path) -> Self {
        Self {
            base: base.to_owned(),
            running: None,
        }
    }

    /// Saves the assignment, and starts its supervisor.
    pub fn start(&mut self, assignment: &Assignment) -> io::Result<()> {
        let name = assignment.task.id.to_string();
        let folder = TaskFolder(self.base.join(&name));
        // Bound here, so that connecting never has to wait for the supervisor.
        let listener = folder.listen()?;
        let errors = File::options()
            .create(true)
            .append(true)
            .open(folder.errors())?;
        let line = self.line()?;
        folder.assign(assignment)?;
        line.send(&name, &[listener.as_fd(), errors.as_fd()])
    }

    fn line(&mut self) -> io::Result<&MessageSocket> {
        self.running
            .take_if(|(process, _)| !matches!(process.try_wait(), Ok(None)));
        if self.running.is_none() {
            let (ours, theirs) = MessageSocket::pair()?;
            let mut command = Command::new("/proc/self/exe");
            command
                .arg0(SUPERVISOR)
                .arg(&self.base)
                .env_clear()
                .current_dir(&self.base)
                .process_group(0);
            command
                .stdin(theirs.0)
                .stdout(Stdio::null())
                .stderr(Stdio::null());
            self.running = Some((command.spawn()?, ours));
        }
        Ok(&self.running.as_ref().expect("it was just started").1)
    }
}

pub(crate) fn main() -> anyhow::Result<ExitCode> {
    rustix::thread::set_name(c"skep-forkserver")?;
    let worker = MessageSocket(io::stdin().as_fd().try_clone_to_owned()?);
    rustix::stdio::dup2_stdin(File::open("/dev/null")?)?;
    // Asking now saves each supervisor from running bubblewrap twice.
    skep_sandbox::can_disable_user_namespaces();
    reap_children_unasked(true);
    while let Ok((folder, fds)) = worker.receive::<String>() {
        let Ok([listener, errors]) = <[OwnedFd; 2]>::try_from(fds) else {
            continue;
        };
        #[allow(unsafe_code)]
        // SAFETY: this process has one thread, so the child holds no lock of another's.
        match unsafe { libc::fork() } {
            0 => {
                drop(worker);
                reap_children_unasked(false);
                rustix::stdio::dup2_stderr(errors)?;
                return supervisor::main(folder.as_ref(), listener.into());
            }
            -1 => {
                _ = rustix::io::write(
                    errors,
                    format!("forking: {}\n", io::Error::last_os_error()).as_bytes(),
                )
            }
            _ => {}
        }
    }
    Ok(ExitCode::SUCCESS)
}

fn reap_children_unasked(is_on: bool) {
    #[allow(unsafe_code)]
    // SAFETY: neither action runs code of ours.
    unsafe {
        libc::signal(
            libc::SIGCHLD,
            if is_on { libc::SIG_IGN } else { libc::SIG_DFL },
        );
    }
}

//! Prepares the sandbox for a task, and starts its commands.

use std::fs::{self, File};
use std::io;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;

use anyhow::Context;
use rustix::process::Pid;
use skep_model::Stream;
use skep_sandbox::{SCRATCH_DIR, TEMPORARY_DIR, WORK_DIR};

use super::capture::Capture;
use super::output_copy::OutputCopy;
use super::plain_command::PlainCommand;
use super::typed_input::TypedInput;
use super::{ChildRole, Init, resource_limits};
use crate::inside::file_server;
use crate::inside::hints::missing_input;
use crate::inside::terminals::pty::open_input;
use crate::ipc::messages::FromInit;
use crate::mpi::settings;

impl Init<'_> {
    pub(super) fn start_task(&mut self) -> anyhow::Result<()> {
        self.fail_if_files_are_missing()?;
        resource_limits::apply(&self.setup).context("setting limits")?;
        if self.setup.takes_typed_input {
            let (input, path) = TypedInput::open().context("making a terminal for its input")?;
            self.typed_input = Some(input);
            self.setup.runtime.stdin = Some(path);
        }
        self.setup.runtime.save()?;
        for (path, content) in &self.setup.files {
            fs::write(path, content)?;
        }
        if !self.setup.mpi.is_empty() {
            self.select_mpi(&self.setup.mpi)?;
        }

        // On the other nodes init must not touch the job's folder, which may keep it waiting.
        let Some(command) = self.setup.command.clone() else {
            return Ok(());
        };
        if !self.setup.served_folders.is_empty() {
            let (pid, endpoint) = file_server::start(&self.setup.served_folders)
                .context("starting its file server")?;
            self.children.insert(pid, ChildRole::FileServer);
            self.file_server = Some(endpoint);
        }
        self.enter_working_folder()?;
        self.start_command(&command)
    }

    /// Replaces the command by one that fails, if its standard input or its folder is missing.
    ///
    /// An earlier job may have failed to write the standard input, or the working folder may have
    /// been deleted. That is the job's own failure, and must not count as the node's.
    fn fail_if_files_are_missing(&mut self) -> io::Result<()> {
        let setup = &mut self.setup;
        if setup.command.is_none() {
            return Ok(());
        }

        let is_in_mount = !Path::new(&setup.folder).starts_with(WORK_DIR);
        let missing_stdin = setup
            .runtime
            .stdin
            .take_if(|path| !Path::new(path).is_file());
        let cause = if let Some(path) = missing_stdin {
            format!("the job has no file \"{path}\" for its standard input")
        } else if is_in_mount && let Err(error) = std::env::set_current_dir(&setup.folder) {
            let folder = std::mem::replace(&mut setup.folder, WORK_DIR.into());
            // The script's output files would have been in that folder.
            setup.copies = [None, None];
            let reason = match error.kind() {
                io::ErrorKind::NotFound => "No such file or directory".to_owned(),
                kind => kind.to_string(),
            };
            format!("the job cannot enter its folder {folder}: {reason}")
        } else {
            return Ok(());
        };

        setup.command = Some(vec!["false".into()]);
        setup.line = None;
        self.send(&FromInit::NotRun(format!(
            "Nothing was run, because {cause}."
        )))
    }

    pub(super) fn select_mpi(&self, name: &str) -> anyhow::Result<()> {
        let runtime = &self.setup.runtime;
        let node = &runtime.hosts[runtime.index].node;
        let mpi = runtime
            .mpis
            .iter()
            .find(|mpi| mpi.name == name)
            .with_context(|| format!("{node} does not have {name}"))?;
        Ok(settings::select(runtime, mpi)?)
    }

    fn enter_working_folder(&self) -> io::Result<()> {
        if self.setup.runtime.has_scratch {
            // Scripts expect /scratch/$USER to be there.
            let _ = fs::create_dir(Path::new(SCRATCH_DIR).join(&self.setup.user));
        }
        fs::create_dir_all(&self.setup.folder)?;
        std::env::set_current_dir(&self.setup.folder)
    }

    fn start_command(&mut self, words: &[String]) -> anyhow::Result<()> {
        let stdin = self.open_stdin()?;
        let appends = self.setup.appends_to_copies;
        let open = |path: &Option<String>| Some(OutputCopy::open(path.as_deref()?, appends));
        let copies = self.setup.copies.each_ref().map(open);
        self.spawn(ChildRole::Command, words, stdin)
            .with_context(|| format!("starting {}", words[0]))?;

        // The command's stdout and stderr are the first two captures.
        for (index, copy) in copies.into_iter().enumerate() {
            match copy {
                Some(Ok(copy)) => self.captures[index].copy = Some(copy),
                Some(Err(note)) => self.send_note(note)?,
                None => {}
            }
        }
        Ok(())
    }

    fn open_stdin(&self) -> io::Result<File> {
        let runtime = &self.setup.runtime;
        // A build has no input, and a program's ranks get theirs from their wrappers.
        if runtime.program.is_some() || self.setup.is_build {
            return File::open("/dev/null");
        }
        match &runtime.stdin {
            Some(path) => open_input(path),
            None => missing_input::for_job(),
        }
    }

    /// Starts a child, and captures its stdout and stderr.
    pub(super) fn spawn(
        &mut self,
        role: ChildRole,
        words: &[String],
        stdin: File,
    ) -> io::Result<()> {
        let (stdout, child_stdout) = io::pipe()?;
        let (stderr, child_stderr) = io::pipe()?;
        let spawn = |command: &mut Command| {
            command
                .envs(&self.setup.runtime.env)
                .stdin(stdin.try_clone()?)
                .stdout(child_stdout.try_clone()?)
                .stderr(child_stderr.try_clone()?)
                .spawn()
        };

        let mut command = Command::new(&words[0]);
        command.args(&words[1..]);
        let child = if !matches!(role, ChildRole::Command) {
            // Init waits for the program to start, so this must be no folder that can keep it
            // waiting.
            spawn(command.current_dir(TEMPORARY_DIR))?
        } else if let Some(child) = self
            .command_without_shell()
            .and_then(|mut plain| spawn(&mut plain).ok())
        {
            child
        } else {
            // If the program could not be started without a shell, Bash says why.
            spawn(&mut command)?
        };

        self.children.insert(Pid::from_child(&child), role);
        self.captures
            .push(Capture::new(stdout.into(), None, Stream::Stdout));
        self.captures
            .push(Capture::new(stderr.into(), None, Stream::Stderr));
        Ok(())
    }

    /// Returns a command that does what the task's shell line does, if that needs no shell.
    fn command_without_shell(&self) -> Option<Command> {
        let plain = PlainCommand::parse(self.setup.line.as_ref()?, &self.setup.runtime.env)?;
        let mut command = Command::new(plain.program);
        command
            .arg0(plain.words[0])
            .args(&plain.words[1..])
            .env("PWD", &self.setup.folder);
        Some(command)
    }
}

//! One task of a step, as its rank's wrapper sees it.
//!
//! The wrapper connects to `srun` and is sent a [`TaskSpec`], followed by the task's input. It
//! connects again to report a failure that is not to end the other tasks.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::process::{Command, ExitStatus, Stdio};

use anyhow::Context;
use serde::{Deserialize, Serialize};
use skep_model::{Endpoint, Exit};

use crate::inside::hints::missing_input;
use crate::inside::terminals::pty::open_input;
use crate::ipc::json_line;

/// This variable tells the wrappers where `srun` listens.
pub(super) const ENDPOINT_VARIABLE: &str = "SKEP_STEP";

/// The first line of every connection.
#[derive(Serialize, Deserialize)]
pub(super) struct Greeting {
    pub secret: String,
    pub task: u32,
    /// This is present if the connection reports how the task has failed.
    pub failure: Option<Exit>,
}

/// What one task is to run, and how.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct TaskSpec {
    pub command: Vec<String>,
    pub variables: Vec<(String, String)>,
    /// The positions of the task's cards among the job's. Without this, it sees all of those.
    pub cards: Option<Vec<u32>>,
    pub input: Input,
    /// Without a file of its own, a stream goes through `mpirun` to `srun`.
    pub output: Option<OutputFile>,
    pub errors: Option<OutputFile>,
    /// The text that is put before each line that the task prints.
    pub label: Option<String>,
    pub kills_on_failure: bool,
}

impl TaskSpec {
    /// Sets the command's stdout and stderr, and returns the streams that the caller must copy.
    fn connect_output(&self, command: &mut Command) -> io::Result<Vec<LabelledStream>> {
        let output = self.output.as_ref().map(OutputFile::open).transpose()?;
        let errors = self.errors.as_ref().map(OutputFile::open).transpose()?;
        if self.label.is_none() {
            command.stdout(output.map_or_else(Stdio::inherit, Stdio::from));
            command.stderr(errors.map_or_else(Stdio::inherit, Stdio::from));
            return Ok(Vec::new());
        }

        let (output_reader, output_writer) = io::pipe()?;
        let (errors_reader, errors_writer) = io::pipe()?;
        command.stdout(output_writer).stderr(errors_writer);
        Ok(vec![
            LabelledStream::new(output_reader, output, io::stdout()),
            LabelledStream::new(errors_reader, errors, io::stderr()),
        ])
    }
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) enum Input {
    Empty,
    /// The job was given no input, and is told if the task reads some.
    Missing,
    /// `srun` sends the input after the spec, on the same connection.
    Sent,
    File(String),
}

impl Input {
    fn open(&self) -> io::Result<Stdio> {
        match self {
            Self::Empty => Ok(Stdio::null()),
            Self::Missing => Ok(missing_input::for_job()?.into()),
            Self::File(path) => open_input(path)
                .map(Stdio::from)
                .map_err(|error| io::Error::other(format!("{path}: {error}"))),
            // A program could not open /dev/stdin if that were the socket itself.
            Self::Sent => Ok(Stdio::piped()),
        }
    }
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct OutputFile {
    pub path: String,
    pub is_emptied: bool,
}

impl OutputFile {
    /// Opens the file for appending, since other streams or tasks may write to it too.
    pub fn open(&self) -> io::Result<File> {
        let with_path = |error: io::Error| io::Error::other(format!("{}: {error}", self.path));
        if self.is_emptied {
            File::create(&self.path).map_err(with_path)?;
        }
        File::options()
            .append(true)
            .create(true)
            .open(&self.path)
            .map_err(with_path)
    }
}

pub(in crate::inside) struct StepTask {
    srun: Endpoint,
    number: u32,
    spec: TaskSpec,
    /// The connection on which the input arrives, until the task has started.
    connection: Option<BufReader<TcpStream>>,
}

fn connect(srun: &Endpoint, task: u32, failure: Option<Exit>) -> io::Result<BufReader<TcpStream>> {
    let mut stream = TcpStream::connect(srun.address)?;
    stream.write_all(&json_line(&Greeting {
        secret: srun.secret.clone(),
        task,
        failure,
    }))?;
    Ok(BufReader::new(stream))
}

impl StepTask {
    /// Returns `None` if the rank was not started by `srun`.
    pub fn join(number: u32) -> anyhow::Result<Option<Self>> {
        let Ok(endpoint) = std::env::var(ENDPOINT_VARIABLE) else {
            return Ok(None);
        };
        let (secret, address) = endpoint
            .split_once('@')
            .context("the address of srun is malformed")?;
        let srun = Endpoint {
            address: address.parse()?,
            secret: secret.into(),
        };

        let mut connection = connect(&srun, number, None).context("connecting to srun")?;
        let mut json = String::new();
        connection.read_line(&mut json)?;
        let spec = serde_json::from_str(&json).ok().context("srun has gone")?;
        Ok(Some(Self {
            srun,
            number,
            spec,
            connection: Some(connection),
        }))
    }

    pub fn command(&self) -> &[String] {
        &self.spec.command
    }

    /// Returns whether the task writes to another stdout than its wrapper's.
    pub fn diverts_output(&self) -> bool {
        self.spec.output.is_some() || self.spec.label.is_some()
    }

    /// Tells the task which of the job's cards are its own. `job_variables` are those of this node.
    pub fn choose_cards(&self, command: &mut Command, job_variables: &BTreeMap<String, String>) {
        if let Some(positions) = &self.spec.cards {
            super::cards::show_only(positions, command, job_variables);
        }
    }

    /// Runs the task with the step's variables, input and output.
    pub fn run(&mut self, command: &mut Command) -> io::Result<ExitStatus> {
        let spec = &self.spec;
        command
            .env_remove(ENDPOINT_VARIABLE)
            .envs(spec.variables.iter().cloned());
        command.stdin(spec.input.open()?);
        let labelled_streams = spec.connect_output(command)?;

        let mut child = command.spawn()?;
        // Our own ends of the pipes must be closed, or their readers would never finish.
        command.stdout(Stdio::null()).stderr(Stdio::null());

        let connection = self.connection.take();
        if let (Some(stdin), Some(connection)) = (child.stdin.take(), connection) {
            // The task need not read all of its input, so nobody waits for this thread.
            std::thread::spawn(move || pass_on_input(connection, stdin));
        }
        let label = spec.label.as_deref().unwrap_or_default();
        std::thread::scope(|scope| {
            for stream in labelled_streams {
                scope.spawn(move || stream.copy(label));
            }
            child.wait()
        })
    }

    /// Tells `srun` of a failure, unless that is to end the whole step. Returns whether it did.
    pub fn fail_alone(&self, exit: Exit) -> io::Result<bool> {
        if self.spec.kills_on_failure {
            return Ok(false);
        }
        // The connection is closed once the failure has been noted.
        connect(&self.srun, self.number, Some(exit))?.read_to_end(&mut Vec::new())?;
        Ok(true)
    }
}

/// Copies the input to the task. `io::copy` would splice it, and the kernel keeps a pipe locked
/// while a splice waits for data. The task could then not even exit until some input came.
fn pass_on_input(mut source: impl BufRead, mut stdin: impl Write) -> io::Result<()> {
    loop {
        let piece = source.fill_buf()?;
        if piece.is_empty() {
            return Ok(());
        }
        stdin.write_all(piece)?;
        let length = piece.len();
        source.consume(length);
    }
}

/// A stream whose lines pass through the wrapper, which puts the task's label before each.
struct LabelledStream {
    reader: io::PipeReader,
    writer: Box<dyn Write + Send>,
}

impl LabelledStream {
    /// The lines go to `file` if there is one, and otherwise to the wrapper's own stream.
    fn new(reader: io::PipeReader, file: Option<File>, own: impl Write + Send + 'static) -> Self {
        let writer: Box<dyn Write + Send> = match file {
            Some(file) => Box::new(file),
            None => Box::new(own),
        };
        Self { reader, writer }
    }

    fn copy(mut self, label: &str) -> io::Result<()> {
        for line in BufReader::new(self.reader).split(b'\n') {
            let labelled = [label.as_bytes(), &line?, b"\n"].concat();
            self.writer.write_all(&labelled)?;
        }
        Ok(())
    }
}

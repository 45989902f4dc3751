//! One task of a step, as its rank's wrapper sees it.
//!
//! The wrapper connects to `srun` and is sent an [`Order`], followed by the task's input. It connects again
//! to report a failure that is not to end the other tasks.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::process::{Command, ExitStatus, Stdio};

use anyhow::Context;
use serde::{Deserialize, Serialize};
use skep_model::{Endpoint, Exit};

use crate::inside::hints::missing_input;
use crate::ipc::messages::line;

/// Tells the wrappers where `srun` listens.
pub(super) const ENDPOINT_VARIABLE: &str = "SKEP_STEP";

/// The first line of every connection.
#[derive(Serialize, Deserialize)]
pub(super) struct Greeting {
    pub secret: String,
    pub task: u32,
    /// Present if the connection reports how the task has failed.
    pub failure: Option<Exit>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Order {
    pub command: Vec<String>,
    pub variables: Vec<(String, String)>,
    pub input: Input,
    /// Without a file of its own, a stream goes through `mpirun` to `srun`.
    pub output: Option<OutputFile>,
    pub errors: Option<OutputFile>,
    /// What is put before each line that it prints.
    pub label: Option<String>,
    pub kills_on_failure: bool,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) enum Input {
    Empty,
    /// The job was given no input, and is told if the task reads some.
    Missing,
    /// It follows the order.
    Sent,
    File(String),
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct OutputFile {
    pub path: String,
    pub is_emptied: bool,
}

impl OutputFile {
    /// The file is opened for appending, since other streams or tasks may write to it too.
    pub fn open(&self) -> io::Result<File> {
        let named = |error: io::Error| io::Error::other(format!("{}: {error}", self.path));
        if self.is_emptied {
            File::create(&self.path).map_err(named)?;
        }
        File::options()
            .append(true)
            .create(true)
            .open(&self.path)
            .map_err(named)
    }
}

pub(in crate::inside) struct StepTask {
    srun: Endpoint,
    number: u32,
    order: Order,
    connection: Option<BufReader<TcpStream>>,
}

fn connect(srun: &Endpoint, task: u32, failure: Option<Exit>) -> io::Result<BufReader<TcpStream>> {
    let mut stream = TcpStream::connect(srun.address)?;
    stream.write_all(&line(&Greeting {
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
        let mut order = String::new();
        connection.read_line(&mut order)?;
        let order = serde_json::from_str(&order).ok().context("srun has gone")?;
        Ok(Some(Self {
            srun,
            number,
            order,
            connection: Some(connection),
        }))
    }

    pub fn command(&self) -> &[String] {
        &self.order.command
    }

    /// Runs the task with the step's variables, input and output.
    pub fn run(&mut self, command: &mut Command) -> io::Result<ExitStatus> {
        let order = &self.order;
        command
            .env_remove(ENDPOINT_VARIABLE)
            .envs(order.variables.iter().cloned());
        command.stdin(match &order.input {
            Input::Empty => Stdio::null(),
            Input::Missing => missing_input::for_job()?.into(),
            Input::File(path) => File::open(path)
                .map_err(|error| io::Error::other(format!("{path}: {error}")))?
                .into(),
            // A program could not open /dev/stdin if that were the socket itself.
            Input::Sent => Stdio::piped(),
        });

        let output = order.output.as_ref().map(OutputFile::open).transpose()?;
        let errors = order.errors.as_ref().map(OutputFile::open).transpose()?;
        let mut labelled: Vec<(io::PipeReader, Box<dyn Write + Send>)> = Vec::new();
        if order.label.is_some() {
            let (output_reader, output_writer) = io::pipe()?;
            let (errors_reader, errors_writer) = io::pipe()?;
            command.stdout(output_writer).stderr(errors_writer);
            labelled.push((
                output_reader,
                output.map_or(Box::new(io::stdout()), |file| Box::new(file)),
            ));
            labelled.push((
                errors_reader,
                errors.map_or(Box::new(io::stderr()), |file| Box::new(file)),
            ));
        } else {
            command.stdout(output.map_or_else(Stdio::inherit, Stdio::from));
            command.stderr(errors.map_or_else(Stdio::inherit, Stdio::from));
        }

        let mut child = command.spawn()?;
        // Our own ends of the pipes must be closed, or their readers would never finish.
        command.stdout(Stdio::null()).stderr(Stdio::null());
        if let (Some(mut stdin), Some(mut connection)) =
            (child.stdin.take(), self.connection.take())
        {
            // The task need not read all of its input, so nobody waits for this thread.
            std::thread::spawn(move || io::copy(&mut connection, &mut stdin));
        }

        let label = order.label.as_deref().unwrap_or_default();
        std::thread::scope(|scope| {
            for (reader, writer) in labelled {
                scope.spawn(move || copy_with_label(reader, writer, label));
            }
            child.wait()
        })
    }

    /// Tells `srun` of a failure, unless that is to end the whole step. Returns whether it did.
    pub fn fail_alone(&self, exit: Exit) -> io::Result<bool> {
        if self.order.kills_on_failure {
            return Ok(false);
        }
        // The connection is closed once the failure has been noted.
        connect(&self.srun, self.number, Some(exit))?.read_to_end(&mut Vec::new())?;
        Ok(true)
    }
}

fn copy_with_label(from: impl Read, mut to: impl Write, label: &str) -> io::Result<()> {
    for line in BufReader::new(from).split(b'\n') {
        to.write_all(&[label.as_bytes(), &line?, b"\n"].concat())?;
    }
    Ok(())
}

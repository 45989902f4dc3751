//! What `--input`, `--output` and `--error` mean for each task of a step.

use std::fs::File;
use std::io;
use std::os::fd::AsFd;
use std::path::Path;

use anyhow::Context;

use super::options::Options;
use super::task::{Input, OutputFile};
use crate::batch::file_names::{self, PatternValues};
use crate::inside::hints::missing_input;
use crate::setup::runtime::Runtime;

const NULL_DEVICE: &str = "/dev/null";

/// The meaning of one of those options' values.
enum Redirection<'a> {
    /// Every task uses `srun`'s own stream.
    All,
    None,
    /// Only this task uses `srun`'s own stream.
    OneTask(usize),
    /// `srun` opens this file in place of its own stream.
    Shared(&'a str),
    /// Each task opens the file that this pattern names for it.
    ByTask(&'a str),
}

impl<'a> Redirection<'a> {
    fn read(given: Option<&'a str>, tasks: usize) -> Self {
        let Some(given) = given else { return Self::All };
        match given.parse() {
            Ok(task) if task < tasks => Self::OneTask(task),
            _ if given.eq_ignore_ascii_case("all") => Self::All,
            _ if given.eq_ignore_ascii_case("none") => Self::None,
            _ if file_names::differs_by_task(given) => Self::ByTask(given),
            _ => Self::Shared(given),
        }
    }
}

pub(super) struct Streams {
    pub input: Inputs,
    pub output: Outputs,
    pub errors: Outputs,
}

impl Streams {
    /// Opens the files that tasks share. `tasks` has the values that a pattern takes for each task.
    pub fn open(options: &Options, tasks: &[PatternValues]) -> anyhow::Result<Self> {
        let output = options.output.as_deref();
        let errors = options.errors.as_deref().or(output);
        Ok(Self {
            input: Inputs::open(options.input.as_deref(), tasks)?,
            output: Outputs::open(output, tasks, options)?,
            errors: Outputs::open(errors, tasks, options)?,
        })
    }
}

pub(super) struct Inputs {
    /// The file that `srun` sends to those tasks whose input is [`Input::Sent`].
    pub source: Option<File>,
    pub by_task: Vec<Input>,
}

impl Inputs {
    fn open(given: Option<&str>, tasks: &[PatternValues]) -> anyhow::Result<Self> {
        let redirection = Redirection::read(given, tasks.len());
        // The first task reads typed input by itself, so that its prompt shows and its wait is
        // seen. "--input=all" asks for a copy for every task instead.
        let runtime = Runtime::load()?;
        let typed_input = match redirection {
            Redirection::All if given.is_none() => runtime.typed_input(),
            _ => None,
        };
        let source = match redirection {
            Redirection::All if typed_input.is_some() => None,
            Redirection::Shared(pattern) => {
                let path = tasks[0].fill(pattern);
                Some(File::open(&path).with_context(|| format!("opening {path}"))?)
            }
            Redirection::None | Redirection::ByTask(_) => None,
            Redirection::All | Redirection::OneTask(_) if missing_input::is_stdin() => None,
            Redirection::All | Redirection::OneTask(_) => {
                Some(io::stdin().as_fd().try_clone_to_owned()?.into())
            }
        };

        let mut by_task = Vec::new();
        for (task, values) in tasks.iter().enumerate() {
            by_task.push(match redirection {
                Redirection::None => Input::Empty,
                Redirection::OneTask(only) if only != task => Input::Empty,
                Redirection::ByTask(pattern) => Input::File(values.fill(pattern)),
                _ if source.is_some() => Input::Sent,
                _ if let Some(terminal) = typed_input => match task {
                    0 => Input::File(terminal.to_owned()),
                    _ => Input::Empty,
                },
                _ => Input::Missing,
            });
        }
        Ok(Self { source, by_task })
    }
}

pub(super) struct Outputs {
    /// The file that takes the place of `srun`'s own stream.
    pub shared: Option<File>,
    pub by_task: Vec<Option<OutputFile>>,
}

impl Outputs {
    fn open(given: Option<&str>, tasks: &[PatternValues], options: &Options) -> io::Result<Self> {
        let redirection = Redirection::read(given, tasks.len());
        let file = |path: String| OutputFile {
            path,
            is_emptied: !options.appends,
        };
        let shared = match redirection {
            Redirection::Shared(pattern) => Some(file(tasks[0].fill(pattern)).open()?),
            _ => None,
        };

        let mut by_task = Vec::new();
        for (task, values) in tasks.iter().enumerate() {
            by_task.push(match redirection {
                Redirection::None => Some(file(NULL_DEVICE.into())),
                Redirection::OneTask(only) if only != task => Some(file(NULL_DEVICE.into())),
                Redirection::ByTask(pattern) => Some(file(values.fill(pattern))),
                _ => None,
            });
        }

        let task_folder = Path::new(options.folder.as_deref().unwrap_or("."));
        empty_common_files(&mut by_task, task_folder)?;
        Ok(Self { shared, by_task })
    }
}

/// Empties each file that several tasks write to, such as one for each node, before any of them
/// starts. The files are named from the tasks' working `folder`.
fn empty_common_files(files: &mut [Option<OutputFile>], folder: &Path) -> io::Result<()> {
    for writers in files.chunk_by_mut(|file, next| file == next) {
        let [Some(first), _, ..] = writers else {
            continue;
        };
        let common = OutputFile {
            path: folder.join(&first.path).to_string_lossy().into(),
            is_emptied: first.is_emptied,
        };
        common.open()?;
        for file in writers.iter_mut().flatten() {
            file.is_emptied = false;
        }
    }
    Ok(())
}

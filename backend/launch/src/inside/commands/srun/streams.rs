//! What `--input`, `--output` and `--error` mean for each task of a step.

use std::fs::File;
use std::io;
use std::os::fd::AsFd;
use std::path::Path;

use anyhow::Context;

use super::task::{Input, OutputFile};
use crate::batch::file_names::{self, Names};
use crate::inside::hints::missing_input;

const NOWHERE: &str = "/dev/null";

enum Choice<'a> {
    /// Every task uses `srun`'s own stream.
    All,
    None,
    OneTask(usize),
    /// `srun` opens this file in place of its own stream.
    Shared(&'a str),
    /// Each task opens the file that this pattern names for it.
    ByTask(&'a str),
}

impl<'a> Choice<'a> {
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

pub(super) struct Inputs {
    /// What `srun` sends to those tasks whose input is [`Input::Sent`].
    pub source: Option<File>,
    pub of_tasks: Vec<Input>,
}

/// `tasks` has the names that a pattern takes for each task.
pub(super) fn inputs(given: Option<&str>, tasks: &[Names]) -> anyhow::Result<Inputs> {
    let choice = Choice::read(given, tasks.len());
    let source = match choice {
        Choice::Shared(pattern) => {
            let path = tasks[0].fill(pattern);
            Some(File::open(&path).with_context(|| format!("opening {path}"))?)
        }
        Choice::None | Choice::ByTask(_) => None,
        Choice::All | Choice::OneTask(_) if missing_input::is_stdin() => None,
        Choice::All | Choice::OneTask(_) => Some(io::stdin().as_fd().try_clone_to_owned()?.into()),
    };

    let of_task = |(task, names): (usize, &Names)| match choice {
        Choice::None => Input::Empty,
        Choice::OneTask(only) if only != task => Input::Empty,
        Choice::ByTask(pattern) => Input::File(names.fill(pattern)),
        _ if source.is_some() => Input::Sent,
        _ => Input::Missing,
    };
    let of_tasks = tasks.iter().enumerate().map(of_task).collect();
    Ok(Inputs { source, of_tasks })
}

pub(super) struct Outputs {
    /// The file that takes the place of `srun`'s own stream.
    pub shared: Option<File>,
    pub of_tasks: Vec<Option<OutputFile>>,
}

pub(super) struct Opening<'a> {
    pub appends: bool,
    /// The tasks' working folder, from which their own files are named.
    pub folder: &'a str,
}

pub(super) fn outputs(
    given: Option<&str>,
    tasks: &[Names],
    opening: &Opening,
) -> io::Result<Outputs> {
    let choice = Choice::read(given, tasks.len());
    let file = |path: String| OutputFile {
        path,
        is_emptied: !opening.appends,
    };
    let shared = match choice {
        Choice::Shared(pattern) => Some(file(tasks[0].fill(pattern)).open()?),
        _ => None,
    };

    let of_task = |(task, names): (usize, &Names)| match choice {
        Choice::None => Some(file(NOWHERE.into())),
        Choice::OneTask(only) if only != task => Some(file(NOWHERE.into())),
        Choice::ByTask(pattern) => Some(file(names.fill(pattern))),
        _ => None,
    };
    let mut of_tasks: Vec<Option<OutputFile>> = tasks.iter().enumerate().map(of_task).collect();

    // A file that several tasks share, such as one for each node, is emptied before any of them starts.
    let path_of = |file: &Option<OutputFile>| file.as_ref().map(|file| file.path.clone());
    for sharers in of_tasks.chunk_by_mut(|a, b| path_of(a) == path_of(b)) {
        if let [Some(first), _, ..] = sharers {
            file(
                Path::new(opening.folder)
                    .join(&first.path)
                    .to_string_lossy()
                    .into(),
            )
            .open()?;
            sharers
                .iter_mut()
                .flatten()
                .for_each(|file| file.is_emptied = false);
        }
    }
    Ok(Outputs { shared, of_tasks })
}

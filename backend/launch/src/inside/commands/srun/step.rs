//! Runs one step: gives each task its command, variables and streams, and reports those that fail.

use std::os::unix::process::CommandExt;
use std::process::Command;

use anyhow::{Context, ensure};
use skep_model::slurm_syntax::GPUS_PER_TASK_VARIABLE;
use skep_model::{Exit, THREADS_VARIABLE};

use super::layout::{Layout, StepDefaults, TaskPlace};
use super::locks::next_step_number;
use super::multi_prog;
use super::options::Options;
use super::server::{self, TaskFailure};
use super::streams::Streams;
use super::task::{ENDPOINT_VARIABLE, TaskSpec};
use crate::batch::file_names::{PatternValues, TaskNumbers};
use crate::batch::{self, Variables, comma_list};
use crate::inside::calls::note;
use crate::inside::commands::launcher::{self, Environment, Launch};
use crate::setup::runtime::Runtime;

/// The launcher is given this as the program. The wrappers run what their specs say instead.
const PLACEHOLDER: &str = "/bin/true";

pub(super) struct Step<'a> {
    runtime: &'a Runtime,
    number: u32,
    options: Options,
    layout: Layout,
}

impl<'a> Step<'a> {
    /// Reads the command line, and waits until the step has its cores.
    pub fn allocate(runtime: &'a Runtime, words: &[String]) -> anyhow::Result<Self> {
        let set_by_script = |name: &str| {
            std::env::var(name)
                .ok()
                .filter(|value| runtime.env.get(name) != Some(value))
        };
        let mut options = Options::read(words, set_by_script)?;

        let defaults = StepDefaults {
            cpus_per_task: runtime.threads,
            is_one_per_node: runtime.fills_nodes,
            cards_per_task: runtime
                .env
                .get(GPUS_PER_TASK_VARIABLE)
                .and_then(|text| text.parse().ok()),
        };
        let layout = Layout::choose(&mut options, &runtime.hosts, &defaults)?;
        for text in options.notes.drain(..) {
            note(text);
        }

        Ok(Self {
            runtime,
            number: next_step_number()?,
            options,
            layout,
        })
    }

    /// Returns the step's exit code, which is the highest of the launcher's and the tasks'.
    pub fn run(&self, launch_number: u64) -> anyhow::Result<i32> {
        let places = self.layout.places();
        if self.options.is_on_terminal {
            return self.run_on_terminal(&places[0]);
        }

        let commands = self.commands()?;
        let pattern_values: Vec<_> = places
            .iter()
            .map(|place| self.pattern_values(place))
            .collect();
        let streams = Streams::open(&self.options, &pattern_values)?;
        // The folder is changed only now because, as under Slurm, the files that all tasks share
        // are named from srun's own folder.
        if let Some(folder) = &self.options.folder {
            std::env::set_current_dir(folder).with_context(|| format!("changing to {folder}"))?;
        }

        let specs = self.task_specs(&places, &commands, &streams);
        let server = server::start(self.runtime.network.address, specs, streams.input.source)?;

        let mut environment = self.environment();
        environment.insert(ENDPOINT_VARIABLE.into(), server.endpoint);
        let mut words = self.layout.mpirun_options();
        words.push(PLACEHOLDER.into());
        let program = &commands[0][0];
        let launch = Launch {
            number: launch_number,
            words,
            program: Some(program.clone()),
            environment,
            passes_input: false,
            stdout: streams.output.shared,
            stderr: streams.errors.shared,
        };
        let mut code = launch.run(self.runtime)?;

        for failure in server.failures.try_iter() {
            print_failure(&failure, &places[failure.task as usize]);
            code = code.max(failure.exit.code());
        }
        if code != 0 {
            launcher::note_if_missing(program);
        }
        Ok(code)
    }

    /// Runs the first task in place of this process. Under Slurm too, only that task gets the
    /// terminal.
    fn run_on_terminal(&self, place: &TaskPlace) -> anyhow::Result<i32> {
        let node = &place.host.node;
        let here = &self.runtime.hosts[self.runtime.index].node;
        ensure!(
            node == here || self.options.node_list.is_none(),
            "--pty works only on this node. For a terminal on {node}, run \"skep shell {} --node \
         {node}\" outside the job, or use the job's page",
            self.runtime.job.id
        );

        let program = &self.options.command[0];
        let mut command = Command::new(program);
        command
            .args(&self.options.command[1..])
            .env_clear()
            .envs(self.environment());
        // The step's size is left out, so that an srun in that shell still uses the whole job.
        command.env("SLURM_STEP_ID", self.number.to_string());
        if let Some(folder) = &self.options.folder {
            command.current_dir(folder);
        }
        Err(command.exec()).with_context(|| format!("starting {program}"))
    }

    /// Returns the command of each task.
    fn commands(&self) -> anyhow::Result<Vec<Vec<String>>> {
        let tasks = self.layout.tasks();
        let command = &self.options.command;
        if !self.options.is_multi_prog {
            return Ok(vec![command.clone(); tasks as usize]);
        }

        let path = &command[0];
        let bytes = std::fs::read(path).with_context(|| format!("reading {path}"))?;
        let (text, ..) = encoding_rs::UTF_8.decode(&bytes);
        multi_prog::commands(&text, tasks, &command[1..]).context(path.clone())
    }

    fn pattern_values(&'a self, place: &TaskPlace<'a>) -> PatternValues<'a> {
        PatternValues {
            job: &self.runtime.job,
            node: place.host.node.as_str(),
            task: Some(TaskNumbers {
                step: self.number,
                node: place.node as u32,
                task: place.task,
            }),
        }
    }

    fn task_specs(
        &self,
        places: &[TaskPlace],
        commands: &[Vec<String>],
        streams: &Streams,
    ) -> Vec<TaskSpec> {
        let label_width = (places.len() - 1).to_string().len();
        let mut specs = Vec::new();
        for (task, place) in places.iter().enumerate() {
            specs.push(TaskSpec {
                command: commands[task].clone(),
                variables: self.task_variables(place).0,
                cards: self.layout.cards_of(place),
                input: streams.input.by_task[task].clone(),
                output: streams.output.by_task[task].clone(),
                errors: streams.errors.by_task[task].clone(),
                label: self
                    .options
                    .labels_lines
                    .then(|| format!("{task:label_width$}: ")),
                kills_on_failure: self.options.kills_on_failure,
            });
        }
        specs
    }

    /// Returns the script's variables, as far as `--export` passes them on.
    fn environment(&self) -> Environment {
        let own = launcher::own_environment();
        let Some(list) = &self.options.export else {
            return own;
        };

        let passes_all = list.split(',').any(|item| item.eq_ignore_ascii_case("all"));
        // Without ALL the job's own variables still stay, since MPI would not start without them.
        let mut passed = if passes_all {
            own.clone()
        } else {
            self.runtime.env.clone()
        };
        let is_set_by_script = |name: &str| {
            own.get(name)
                .is_some_and(|value| self.runtime.env.get(name) != Some(value))
        };

        for item in list.split(',') {
            if let Some((name, value)) = item.split_once('=') {
                // With ALL, Slurm prefers the script's own value to one in the list.
                let keeps_own_value = passes_all && is_set_by_script(name);
                if !keeps_own_value {
                    passed.insert(name.to_owned(), value.to_owned());
                }
            } else if let Some(value) = own.get(item) {
                passed.insert(item.to_owned(), value.clone());
            }
        }
        passed
    }

    /// Returns the variables that describe the step and the task's place in it.
    fn task_variables(&self, place: &TaskPlace) -> Variables {
        let hosts = &self.layout.hosts;
        let mut variables = Variables::default();
        variables.set_all(&["SLURM_STEP_ID", "SLURM_STEPID"], self.number);
        variables.set("SLURM_STEP_NODELIST", batch::node_list(hosts));
        variables.set_all(&["SLURM_STEP_NUM_NODES", "SLURM_NNODES"], hosts.len());
        variables.set_all(
            &["SLURM_STEP_NUM_TASKS", "SLURM_NTASKS", "SLURM_NPROCS"],
            self.layout.tasks(),
        );
        variables.set_all(
            &["SLURM_STEP_TASKS_PER_NODE", "SLURM_TASKS_PER_NODE"],
            batch::per_node(hosts, |host| host.ranks),
        );
        variables.set("SLURM_CPUS_PER_TASK", self.layout.cpus_per_task);

        let tasks_on_node = place.first_task..place.first_task + place.host.ranks;
        variables.set("SLURMD_NODENAME", &place.host.node);
        variables.set("SLURM_NODEID", place.node);
        variables.set("SLURM_PROCID", place.task);
        variables.set("SLURM_LOCALID", place.task - place.first_task);
        variables.set("SLURM_GTIDS", comma_list(tasks_on_node));

        if let Some(cards) = self.layout.cards_of(place) {
            variables.set("SLURM_STEP_GPUS", comma_list(cards));
        }
        if let Some(name) = &self.options.name {
            variables.set("SLURM_JOB_NAME", name);
        }
        if let Some(cpus) = self.options.cpus_per_task {
            variables.set("SLURM_CPUS_ON_NODE", cpus * place.host.ranks);
            // Under Slurm, OpenMP would find this number from the cores that the task is bound to.
            if !self.has_user_chosen_threads() {
                variables.set(THREADS_VARIABLE, cpus);
            }
        }
        variables
    }

    fn has_user_chosen_threads(&self) -> bool {
        let present = std::env::var(THREADS_VARIABLE).ok();
        self.runtime.names_its_threads || present.as_ref() != self.runtime.env.get(THREADS_VARIABLE)
    }
}

/// Prints the line that Slurm prints for a task that has failed.
fn print_failure(failure: &TaskFailure, place: &TaskPlace) {
    let node = &place.host.node;
    let task = failure.task;
    match failure.exit {
        Exit::Code(code) => {
            eprintln!("srun: error: {node}: task {task}: Exited with exit code {code}");
        }
        Exit::Signal(signal) => {
            eprintln!("srun: error: {node}: task {task}: Killed by signal {signal}");
        }
    }
}

//! `srun`, as a job sees it.
//!
//! A step's tasks are started by the selected MPI's launcher, so that they can be ranks of one program.
//! All that `srun` does and `mpirun` does not is in an order that each task's wrapper fetches from here.

mod layout;
mod multi_prog;
mod options;
mod server;
mod streams;
pub(crate) mod task;

use std::process::ExitCode;

use anyhow::Context;
use skep_model::{Exit, THREADS_VARIABLE};

use crate::batch;
use crate::batch::file_names::{Names, TaskNames};
use crate::inside::commands::mpirun::{self, Environment, Launch};
use crate::inside::{arguments, note};
use crate::setup::runtime::Runtime;
use layout::{Defaults, Layout, Place};
use options::Options;
use task::Order;

/// The launcher is given this as the program. The wrappers run what their orders say instead.
const PLACEHOLDER: &str = "/bin/true";

pub(crate) fn main() -> anyhow::Result<ExitCode> {
    let words = arguments();
    if mpirun::is_question(&words) {
        println!(
            "This is Skep's srun. Its options are in the manual, under \"Coming from Torque or Slurm\"."
        );
        return Ok(ExitCode::SUCCESS);
    }
    mpirun::reported(|runtime, number| run_step(runtime, number, &words))
}

fn run_step(runtime: &Runtime, launch_number: u64, words: &[String]) -> anyhow::Result<i32> {
    let set_by_script = |name: &str| {
        std::env::var(name)
            .ok()
            .filter(|value| runtime.env.get(name) != Some(value))
    };
    let mut options = Options::read(words, set_by_script)?;
    let defaults = Defaults {
        cpus_per_task: runtime.threads,
        is_one_per_node: runtime.fills_nodes,
    };
    let layout = Layout::choose(&mut options, &runtime.hosts, &defaults)?;
    options.notes.drain(..).for_each(note);
    let step = Step {
        runtime,
        number: layout::next_step_number()?,
        options,
        layout,
    };

    let places = step.layout.places();
    let commands = step.commands()?;

    let names: Vec<Names> = places
        .iter()
        .zip(0..)
        .map(|(place, task)| step.names(place, task))
        .collect();
    let Options {
        input,
        output,
        errors,
        appends,
        ..
    } = &step.options;
    let opening = streams::Opening {
        appends: *appends,
        folder: step.options.folder.as_deref().unwrap_or("."),
    };
    let inputs = streams::inputs(input.as_deref(), &names)?;
    let outputs = streams::outputs(output.as_deref(), &names, &opening)?;
    let errors = streams::outputs(errors.as_deref().or(output.as_deref()), &names, &opening)?;

    // As under Slurm, the files that all tasks share are named from srun's own folder.
    if let Some(folder) = &step.options.folder {
        std::env::set_current_dir(folder).with_context(|| format!("changing to {folder}"))?;
    }

    let label_width = (places.len() - 1).to_string().len();
    let order = |(task, place): (usize, &Place)| Order {
        command: commands[task].clone(),
        variables: step.variables(place, task as u32),
        input: inputs.of_tasks[task].clone(),
        output: outputs.of_tasks[task].clone(),
        errors: errors.of_tasks[task].clone(),
        label: step
            .options
            .labels_lines
            .then(|| format!("{task:label_width$}: ")),
        kills_on_failure: step.options.kills_on_failure,
    };
    let orders = places.iter().enumerate().map(order).collect();
    let (endpoint, failures) = server::start(runtime.network.address, orders, inputs.source)?;

    let mut environment = step.environment();
    environment.insert(task::ENDPOINT_VARIABLE.into(), endpoint);
    let program = commands[0][0].clone();
    let launch = Launch {
        number: launch_number,
        words: step
            .layout
            .mpirun_options()
            .into_iter()
            .chain([PLACEHOLDER.into()])
            .collect(),
        program: Some(program.clone()),
        environment,
        passes_input: false,
        stdout: outputs.shared,
        stderr: errors.shared,
    };
    let mut code = launch.run(runtime)?;

    for server::Failed { task, exit } in failures.try_iter() {
        let node = &places[task as usize].host.node;
        match exit {
            Exit::Code(code) => {
                eprintln!("srun: error: {node}: task {task}: Exited with exit code {code}")
            }
            Exit::Signal(signal) => {
                eprintln!("srun: error: {node}: task {task}: Killed by signal {signal}")
            }
        }
        code = code.max(exit.code());
    }
    if code != 0 {
        mpirun::note_if_missing(&program);
    }
    Ok(code)
}

struct Step<'a> {
    runtime: &'a Runtime,
    number: u32,
    options: Options,
    layout: Layout,
}

impl Step<'_> {
    /// The command of each task.
    fn commands(&self) -> anyhow::Result<Vec<Vec<String>>> {
        let tasks = self.layout.tasks();
        let command = &self.options.command;
        if !self.options.is_multi_prog {
            return Ok(vec![command.clone(); tasks as usize]);
        }
        let path = &command[0];
        let text = std::fs::read(path).with_context(|| format!("reading {path}"))?;
        multi_prog::commands(&encoding_rs::UTF_8.decode(&text).0, tasks, &command[1..])
            .context(path.clone())
    }

    fn names<'a>(&'a self, place: &Place<'a>, task: u32) -> Names<'a> {
        Names {
            job: &self.runtime.job,
            node: place.host.node.as_str(),
            task: Some(TaskNames {
                step: self.number,
                node: place.node as u32,
                task,
            }),
        }
    }

    /// The script's variables, as far as `--export` passes them on.
    fn environment(&self) -> Environment {
        let own = mpirun::own_environment();
        let Some(list) = &self.options.export else {
            return own;
        };
        let is_all = |item: &str| item.eq_ignore_ascii_case("all");

        let passes_all = list.split(',').any(is_all);
        // Otherwise the job's own variables stay, since MPI would not start without them.
        let mut passed = if passes_all {
            own.clone()
        } else {
            self.runtime.env.clone()
        };
        for item in list.split(',') {
            match item.split_once('=') {
                // With ALL, Slurm prefers the script's own value to one in the list.
                Some((name, _))
                    if passes_all
                        && own
                            .get(name)
                            .is_some_and(|value| self.runtime.env.get(name) != Some(value)) => {}
                Some((name, value)) => passed.extend([(name.to_owned(), value.to_owned())]),
                None => passed.extend(own.get(item).map(|value| (item.to_owned(), value.clone()))),
            }
        }
        passed
    }

    /// The variables that describe the step and the task's place in it.
    fn variables(&self, place: &Place, task: u32) -> Vec<(String, String)> {
        let layout = &self.layout;
        let mut variables = Vec::new();
        let mut set = |names: &[&str], value: &dyn ToString| {
            variables.extend(
                names
                    .iter()
                    .map(|&name| (name.to_owned(), value.to_string())),
            );
        };

        set(&["SLURM_STEP_ID", "SLURM_STEPID"], &self.number);
        set(&["SLURM_STEP_NODELIST"], &batch::node_list(&layout.hosts));
        set(
            &["SLURM_STEP_NUM_NODES", "SLURM_NNODES"],
            &layout.hosts.len(),
        );
        set(
            &["SLURM_STEP_NUM_TASKS", "SLURM_NTASKS", "SLURM_NPROCS"],
            &layout.tasks(),
        );
        set(
            &["SLURM_STEP_TASKS_PER_NODE", "SLURM_TASKS_PER_NODE"],
            &batch::per_node(&layout.hosts, |host| host.ranks),
        );
        set(&["SLURM_CPUS_PER_TASK"], &layout.cpus_per_task);
        set(&["SLURMD_NODENAME"], &place.host.node);
        set(&["SLURM_NODEID"], &place.node);
        set(&["SLURM_PROCID"], &task);
        set(&["SLURM_LOCALID"], &(task - place.first_task));
        let neighbours =
            (place.first_task..place.first_task + place.host.ranks).map(|task| task.to_string());
        set(&["SLURM_GTIDS"], &neighbours.collect::<Vec<_>>().join(","));

        if let Some(name) = &self.options.name {
            set(&["SLURM_JOB_NAME"], name);
        }
        if let Some(cpus) = self.options.cpus_per_task {
            set(&["SLURM_CPUS_ON_NODE"], &(cpus * place.host.ranks));
            // Under Slurm, OpenMP would find this number from the cores that the task is bound to.
            let is_default = std::env::var(THREADS_VARIABLE).ok().as_ref()
                == self.runtime.env.get(THREADS_VARIABLE);
            if is_default && !self.runtime.names_its_threads {
                set(&[THREADS_VARIABLE], &cpus);
            }
        }
        variables
    }
}

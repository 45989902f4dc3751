//! The part of the setup that only a run needs, and a build does not.

use std::collections::BTreeSet;
use std::path::Path;

use skep_model::home::home_in_sandbox;
use skep_model::{Host, Interaction, Launch, THREADS_VARIABLE, Task, Work};
use skep_sandbox::{SCRATCH_DIR, WORK_DIR};

use super::runtime::{NotebookSetup, PYTHON_UNBUFFERED, UNBUFFERED_BY_DEFAULT};
use super::{Setup, in_place, shell_command};
use crate::Assignment;
use crate::batch::file_names::{JobNames, PatternValues};
use crate::batch::{BatchJob, GPU_FILE, NODE_FILE};
use crate::helpers::{RANK, TERMINALS};
use crate::image::{BASH_FUNCTIONS, BIN};

const MIN_STACK_MB: u64 = 8;
const MAX_STACK_MB: u64 = 2048;
const MAX_LIBRARY_FOLDERS: usize = 100;

impl Setup {
    pub(super) fn prepare_run(&mut self, assignment: &Assignment) {
        let task = &assignment.task;
        let Work::Run {
            launch,
            args,
            stdin,
            threads,
            batch,
            member,
            job_name,
            owner,
            ..
        } = &task.work
        else {
            return;
        };

        let runtime = &mut self.runtime;
        runtime.job = JobNames {
            id: task.id.job,
            name: job_name.clone(),
            owner: owner.clone(),
            member: *member,
        };
        runtime.threads = *threads;
        runtime.fills_nodes = batch.as_ref().is_some_and(|batch| batch.fills_nodes);
        runtime.names_its_threads = task.env.contains_key(THREADS_VARIABLE)
            || batch.as_ref().is_some_and(|batch| batch.names_its_threads)
            || matches!(launch, Launch::Shell(line) if line.contains(THREADS_VARIABLE));
        self.runtime.stdin = stdin.as_ref().map(|file| self.stdin_path(task, file));

        self.lay_out_ranks(assignment);
        self.set_command(task, launch, args);
        self.set_run_variables(task);
        self.prepare_batch_script(task);
        self.prepare_terminals(task, launch);
        self.allow_trials(task);
    }

    /// A trial run must start as the first run did, and must leave nothing behind. That cannot be had
    /// for a script, for typed input or in the home folder.
    fn allow_trials(&mut self, task: &Task) {
        let runtime = &mut self.runtime;
        let is_checked = runtime.is_watched && task.is_strict;
        let has_one_folder = runtime
            .shared_folders
            .iter()
            .any(|folder| folder == WORK_DIR);
        let can_repeat = runtime.program.is_some()
            && task.home.is_none()
            && task.interaction != Interaction::TypedInput;
        if is_checked && has_one_folder && can_repeat {
            // The signal that warns of the time limit would end a trial's ranks, and so fail the job.
            let time_s = task.limits.time_s;
            let lead_s = task
                .early_signal
                .map_or(0, |early| early.lead_s_within(time_s));
            runtime.time_for_trials_s = Some(time_s.saturating_sub(lead_s));
        }
    }

    fn prepare_terminals(&mut self, task: &Task, launch: &Launch) {
        self.runtime.terminals.folder.clone_from(&self.folder);
        self.runtime.terminals.idle_s = task.terminal_idle_s;
        if !task.is_first() {
            return;
        }

        let terminals = &mut self.runtime.terminals;
        match (task.interaction, launch) {
            (Interaction::TypedInput, _) => self.takes_typed_input = true,
            (Interaction::Terminal, Launch::Shell(line)) => {
                terminals.main_line = Some(line.clone());
            }
            (Interaction::Notebook, _) => {
                terminals.notebook = Some(NotebookSetup {
                    idle_s: task.notebook_idle_s,
                });
            }
            _ => {}
        }
        if terminals.is_own_command() {
            self.command = Some(vec![format!("{BIN}/{TERMINALS}")]);
            self.line = None;
            self.copies = [None, None];
        }
    }

    /// Decides how many ranks each node has, and the processors and the stack of those on this
    /// node.
    fn lay_out_ranks(&mut self, assignment: &Assignment) {
        let runtime = &mut self.runtime;
        let threads = runtime.threads;
        for host in &mut runtime.hosts {
            // The ranks of an oversubscribed job take turns on its cores, and its steps may do the
            // same.
            host.cores = host.cores.max(host.ranks * threads);
            if runtime.fills_nodes {
                host.ranks = host.cores / threads;
            }
        }

        let ranks_here = runtime.hosts[runtime.index].ranks;
        if let Some(cpus) = &assignment.cpus
            && cpus.len() as u32 >= ranks_here * threads
        {
            runtime.cpus = cpus.chunks(threads as usize).map(Vec::from).collect();
        }

        // Half of a rank's memory leaves room for large local arrays, yet endless recursion is
        // still a crash and not a lack of memory.
        let rank_memory_mb = assignment.task.limits.memory_mb / u64::from(ranks_here);
        self.stack_mb = Some((rank_memory_mb / 2).clamp(MIN_STACK_MB, MAX_STACK_MB));
    }

    fn set_command(&mut self, task: &Task, launch: &Launch, args: &[String]) {
        // Wrappers learn the program from the runtime, since mpirun would take an argument such as
        // ":" for its own.
        if let Some(mut program) = in_place::program_words(task, launch) {
            program.extend_from_slice(args);
            self.runtime.program = Some(program);
        }

        if self.runtime.index == 0 {
            self.command = Some(match launch {
                Launch::Shell(line) => shell_command(line, args),
                _ => mpirun_command(&self.runtime.hosts),
            });
        }
        if let Launch::Shell(line) = launch
            && !task.env.contains_key("BASH_ENV")
        {
            self.line = Some(line.clone());
        }
    }

    fn set_run_variables(&mut self, task: &Task) {
        self.set_variable(THREADS_VARIABLE, self.runtime.threads.to_string());
        if !self.runtime.is_shell {
            self.set_variable("SKEP_JOB_ID", task.id.job.to_string());
        }
        if let Some(member) = self.runtime.job.member {
            self.set_variable("SKEP_ARRAY_INDEX", member.index.to_string());
        }

        // gfortran and Python would keep their last lines in a buffer, and lose them in a crash.
        self.set_variable("GFORTRAN_UNBUFFERED_PRECONNECTED", "y");
        self.set_variable(PYTHON_UNBUFFERED, UNBUFFERED_BY_DEFAULT);

        self.set_variable("BASH_ENV", BASH_FUNCTIONS);
        self.set_variable("OMP_STACKSIZE", "64M");
        self.set_variable("MPLBACKEND", "Agg");
        if task.has_scratch() {
            self.set_variable("SCRATCH", SCRATCH_DIR);
        }
        let library_folders = built_library_folders(task);
        if !library_folders.is_empty() {
            self.set_variable("LD_LIBRARY_PATH", library_folders.join(":"));
        }
    }

    /// Adds the variables and files of PBS or Slurm, if the job is a script for one of them.
    fn prepare_batch_script(&mut self, task: &Task) {
        let Work::Run {
            batch: Some(batch),
            queue,
            ..
        } = &task.work
        else {
            return;
        };

        let runtime = &self.runtime;
        let job = BatchJob {
            names: &runtime.job,
            queue,
            hosts: &runtime.hosts,
            index: runtime.index,
            threads: runtime.threads,
            time_limit_s: task.limits.time_s,
            restarts: task.id.attempt.saturating_sub(1),
            memory_mb: task.limits.memory_mb,
            folder: &self.folder,
            is_interactive: task.interaction.is_attended(),
            home: &task
                .home
                .as_ref()
                .map_or(WORK_DIR.into(), |access| home_in_sandbox(&access.user)),
        };
        let variables = job.variables(batch.dialect);
        self.files.push((NODE_FILE.into(), job.node_file()));
        if job.gpus() > 0 {
            self.files.push((GPU_FILE.into(), job.gpu_file()));
        }

        let values = PatternValues {
            job: &runtime.job,
            node: runtime.hosts[0].node.as_str(),
            task: None,
        };
        let fill =
            |pattern: &Option<String>| pattern.as_deref().map(|pattern| values.fill(pattern));
        self.copies = [fill(&batch.stdout), fill(&batch.stderr)];

        let stdin = fill(&batch.stdin);
        self.appends_to_copies = batch.appends;
        self.runtime.env.extend(variables.0);
        if let Some(folder) = &batch.mounted_folder {
            self.folder = Path::new(&self.folder)
                .join(folder)
                .to_string_lossy()
                .into();
        }
        if let Some(name) = stdin {
            let path = Path::new(&self.folder).join(name);
            self.runtime
                .stdin
                .get_or_insert(path.to_string_lossy().into());
        }
    }
}

fn mpirun_command(hosts: &[Host]) -> Vec<String> {
    let ranks: u32 = hosts.iter().map(|host| host.ranks).sum();
    vec![
        format!("{BIN}/mpirun"),
        "-n".into(),
        ranks.to_string(),
        format!("{BIN}/{RANK}"),
    ]
}

/// Returns the folders in which the job's build has left shared libraries.
fn built_library_folders(task: &Task) -> Vec<String> {
    let folders: BTreeSet<String> = task
        .built
        .iter()
        .filter(|path| path.file_name().starts_with("lib") && path.file_name().contains(".so"))
        .map(|path| format!("{WORK_DIR}/{}", path.parent()))
        .take(MAX_LIBRARY_FOLDERS)
        .collect();
    folders.into_iter().collect()
}

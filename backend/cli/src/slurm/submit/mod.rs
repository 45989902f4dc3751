//! `sbatch`, `salloc` and `srun`. The server reads their options, as it does a script's directives.
//! Only those that need this machine are handled here.

mod command_line;
pub(super) mod salloc;
pub(super) mod sbatch;
pub(super) mod srun;

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Context;
use skep_client::Client;
use skep_model::slurm_syntax::{Submitter, parse_time_limit};
use skep_model::{JobSpec, Queue};
use skep_protocol::rest::Job;

use self::command_line::{CommandLine, Setting};
use super::times::Times;
use super::{failure, failure_with_code, print_version, usage_error};
use crate::batch::variables::{Export, passed_variables};
use crate::batch::{Script, with_present_folder};
use crate::jobs::submit::{Submission, report_notes};
use crate::output::print;
use crate::sandbox;

/// These commands exit with this code if an option is wrong.
const BAD_OPTION: u8 = 255;

/// The variables that stand for options, without their prefix such as `SBATCH_`.
const VARIABLES: [(&str, &str); 10] = [
    ("ACCOUNT", "account"),
    ("PARTITION", "partition"),
    ("TIMELIMIT", "time"),
    ("RESERVATION", "reservation"),
    ("CONSTRAINT", "constraint"),
    ("EXPORT", "export"),
    ("ARRAY_INX", "array"),
    ("GRES", "gres"),
    ("GPUS", "gpus"),
    ("GPUS_PER_NODE", "gpus-per-node"),
];

/// The options of one of the three commands, on their way to a job.
struct Request {
    submitter: Submitter,
    line: CommandLine,
    present_folder: PathBuf,
}

impl Request {
    fn parse(submitter: Submitter, words: Vec<String>) -> anyhow::Result<Self> {
        let mut line = CommandLine::parse(submitter, words).map_err(|cause| {
            failure_with_code(BAD_OPTION, usage_error(&submitter.to_string(), &cause))
        })?;
        let prefix = match submitter {
            Submitter::Sbatch => "SBATCH",
            Submitter::Salloc => "SALLOC",
            Submitter::Srun => "SLURM",
        };
        for (variable, name) in VARIABLES {
            if submitter.find_long(name).is_some()
                && let Ok(value) = std::env::var(format!("{prefix}_{variable}"))
                && !value.is_empty()
            {
                line.set_default(name, value);
            }
        }
        if let Some(path) = line.take("nodefile") {
            let names =
                std::fs::read_to_string(&path).with_context(|| format!("Cannot read {path}"))?;
            line.set(
                "nodelist",
                names.split_whitespace().collect::<Vec<_>>().join(","),
            );
        }

        let present_folder = std::env::current_dir().map_err(|error| {
            let cause = error.to_string();
            let cause = cause.split(" (os error").next().unwrap_or_default();
            failure_with_code(
                BAD_OPTION,
                format!("{submitter}: error: getcwd failed: {cause}"),
            )
        })?;
        let request = Self {
            submitter,
            line,
            present_folder,
        };
        request.check_values()?;
        Ok(request)
    }

    /// Refuses the commonest mistakes in Slurm's words, before any file is sent.
    fn check_values(&self) -> anyhow::Result<()> {
        let submitter = self.submitter;
        for Setting { name, value } in &self.line.settings {
            let is_valid = match *name {
                "time" => parse_time_limit(value).is_some(),
                "mem" | "mem-per-cpu" => value.starts_with(|first: char| first.is_ascii_digit()),
                "ntasks" | "cpus-per-task" | "ntasks-per-node" if value.parse::<u32>().is_err() => {
                    return Err(failure(format!(
                        "{submitter}: error: Invalid numeric value \"{value}\" for --{name}."
                    )));
                }
                _ => true,
            };
            if !is_valid {
                return Err(failure_with_code(
                    BAD_OPTION,
                    format!("{submitter}: error: Invalid --{name} specification"),
                ));
            }
        }
        Ok(())
    }

    /// Answers `--version` or a request for help, and returns whether there was one.
    fn answer_query(&self) -> anyhow::Result<bool> {
        if self.line.has("version") {
            print_version()?;
        } else if self.line.has("help") || self.line.has("usage") {
            print(format_args!(
                "For the options, run \"{} --help\".",
                self.submitter
            ))?;
        } else {
            return Ok(false);
        }
        Ok(true)
    }

    /// Takes out `--immediate`, and returns how long it lets the job wait.
    fn take_patience(&mut self) -> anyhow::Result<Option<Duration>> {
        let Some(value) = self.line.take("immediate") else {
            return Ok(None);
        };
        let seconds = match value.as_str() {
            "" => 1,
            _ => value
                .parse()
                .with_context(|| format!("Invalid numeric value \"{value}\" for --immediate"))?,
        };
        Ok(Some(Duration::from_secs(seconds)))
    }

    /// Completes a spec with the options, the variables and the present folder. `export` is the
    /// value of `--export`, if there is one.
    fn submission(
        &mut self,
        mut spec: JobSpec,
        script: Option<&Script>,
        export: Option<&str>,
    ) -> anyhow::Result<Submission> {
        let text = script
            .map(Script::text)
            .or(spec.command.clone())
            .unwrap_or_default();
        let items: Vec<&str> = export
            .into_iter()
            .flat_map(|list| list.split(','))
            .collect();
        let unnamed = match export {
            None => Export::Default { script: &text },
            Some(_) if items.iter().any(|item| item.eq_ignore_ascii_case("all")) => Export::All,
            Some(_) => Export::Nothing,
        };
        spec.env = passed_variables(&items, unnamed);

        if sandbox::home().is_some() {
            spec.folder = self.take_folder_to_work_in()?;
        } else if spec.terminal != Some(true) {
            self.make_paths_relative();
        }
        spec.sbatch = Some(self.line.settings.iter().map(Setting::as_word).collect());
        with_present_folder(spec, script)
    }

    /// If no job can see the present folder, the job works in the one that `--chdir` names.
    fn take_folder_to_work_in(&mut self) -> anyhow::Result<Option<String>> {
        if sandbox::is_shared_with_jobs(&self.present_folder) {
            return Ok(None);
        }
        let folder = self.line.take("chdir");
        folder
            .map(|folder| sandbox::in_place_folder(Path::new(&folder)))
            .transpose()
    }

    /// A copy has another path than the present folder, so paths into it must not be absolute.
    fn make_paths_relative(&mut self) {
        let start = self
            .present_folder
            .join(self.line.get("chdir").unwrap_or_default());
        for Setting { name, value } in &mut self.line.settings {
            let base = match *name {
                "chdir" | "input" => &self.present_folder,
                "output" | "error" => &start,
                _ => continue,
            };
            if value != "/dev/null"
                && let Ok(relative) = Path::new(value).strip_prefix(base)
            {
                *value = Path::new(".")
                    .join(relative)
                    .components()
                    .as_path()
                    .to_string_lossy()
                    .into();
            }
        }
    }

    async fn send(&self, client: &Client, submission: Submission) -> anyhow::Result<Job> {
        let job = match submission.send(client).await {
            Ok(job) => job,
            Err(error) => return Err(self.refusal(client, &error).await),
        };
        if !self.line.has("quiet") {
            report_notes(&self.submitter.to_string(), &job);
        }
        Ok(job)
    }

    /// Says when the job would start, as `--test-only` does.
    async fn try_out(&self, client: &Client, mut submission: Submission) -> anyhow::Result<u8> {
        let plan = match submission.plan(client).await {
            Ok(plan) => plan,
            Err(error) => return Err(self.refusal(client, &error).await),
        };
        let times = Times::system();
        let start = match &plan.waiting {
            Some(waiting) => waiting.estimated_start,
            None => Some(times.clock.now),
        };
        eprintln!(
            "{}: Job 0 to start at {} using {} processors in partition {}",
            self.submitter,
            times.write_or(start, "Unknown"),
            plan.ranks * plan.threads,
            plan.queue
        );
        Ok(0)
    }

    async fn refusal(&self, client: &Client, error: &anyhow::Error) -> anyhow::Error {
        let submitter = self.submitter;
        let failed = match submitter {
            Submitter::Sbatch => "Batch job submission failed",
            Submitter::Salloc => "Job submit/allocate failed",
            Submitter::Srun => "Unable to allocate resources",
        };

        if let Some(list) = self.line.get("partition")
            && let Ok(queues) = client.all::<Queue>().await
            && queues
                .iter()
                .all(|queue| list.split(',').all(|name| name != queue.name.as_str()))
        {
            return failure(format!(
                "{submitter}: error: invalid partition specified: {list}\n\
                 {submitter}: error: {failed}: Invalid partition name specified"
            ));
        }
        failure(format!("{submitter}: error: {failed}: {error:#}"))
    }
}

/// Returns the last part of a program's path, after which its job is named.
fn file_name(program: &str) -> &str {
    program.rsplit('/').next().unwrap_or(program)
}

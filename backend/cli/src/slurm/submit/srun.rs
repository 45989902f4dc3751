//! `srun` outside a job. It submits a job that runs one step, and stays with it. Within a job,
//! `srun` is the launch crate's.

use std::io;
use std::os::unix::process::CommandExt;
use std::process::Command;

use anyhow::{Context, ensure};
use skep_client::Client;
use skep_model::slurm_syntax::Submitter;

use skep_model::{Cause, JobSpec, Phase, Stream};
use skep_protocol::rest::{Job, Output};
use tokio::sync::watch;

use super::{Request, file_name};
use crate::batch::allocation::{
    Interrupts, Start, is_plain_shell, wait_for_start, withhold_script_from,
};
use crate::batch::shell_line;
use crate::jobs::follow::{exit_code, follow, write_and_flush};
use crate::output::or_blank;
use crate::slurm::failure;
use crate::terminal::{attach_to_job, enter_job, local, typed_input};
use crate::{client, sandbox};

/// The exit code with which a shell reports an interrupt.
const INTERRUPTED: u8 = 130;
/// `sbatch` has these options too, but here they are about the step and not the job.
const ABOUT_THE_STEP: [&str; 6] = [
    "input",
    "output",
    "error",
    "open-mode",
    "distribution",
    "wait",
];

const COMMON_OPTIONS: &str = "\
It takes sbatch's options for a job's size, time and queue, such as -n 4 -t 30, and also:
      --pty                  Run the program in a terminal on the first node
      --jobid=JOB            With --pty and a shell: enter that running job
  -l, --label                Start each line with its task's number
  -i, -o, -e FILE            The tasks' input, output and errors; %t makes a file for each
  -I, --immediate[=SECONDS]  Give up if the job does not start at once";

#[derive(clap::Args)]
#[command(after_help = COMMON_OPTIONS)]
pub struct Options {
    /// Slurm's options; then the program and its arguments.
    #[arg(
        allow_hyphen_values = true,
        trailing_var_arg = true,
        value_name = "OPTION|PROGRAM"
    )]
    words: Vec<String>,
}

pub(in crate::slurm) async fn run(options: Options) -> anyhow::Result<u8> {
    let is_called_srun = std::env::args()
        .next()
        .is_some_and(|name| file_name(&name) == "srun");
    if sandbox::job_id().is_some() && !is_called_srun {
        // Within a job, this program starts a step if it is called by that name.
        let error = Command::new("/proc/self/exe")
            .arg0("srun")
            .args(options.words)
            .exec();
        return Err(error.into());
    }

    let mut request = Request::parse(Submitter::Srun, options.words)?;
    if request.answer_query()? {
        return Ok(0);
    }
    let Some(program) = request.line.operands.first().cloned() else {
        return Err(failure("srun: fatal: No command given to execute."));
    };
    let client = client()?;
    if request.line.has("jobid") {
        return enter_running_job(&client, &request).await;
    }

    withhold_script_from(&request.line.operands)?;
    let patience = request.take_patience()?;
    let is_trial = request.line.take("test-only").is_some();
    let export = request.line.get("export").map(String::from);
    request.line.set_default("job-name", file_name(&program));
    let spec = take_step(&mut request);
    let has_terminal = spec.terminal == Some(true);
    let submission = request.submission(spec, None, export.as_deref())?;
    if is_trial {
        return request.try_out(&client, submission).await;
    }

    let job = request.send(&client, submission).await?;
    let mut interrupts = Interrupts::listen()?;
    let id = job.id;
    let say = |text: &str| {
        if !request.line.has("quiet") {
            eprintln!("srun: job {id} {text}");
        }
    };
    let announce_wait = || say("queued and waiting for resources");
    match wait_for_start(&client, &job, &mut interrupts, patience, announce_wait).await? {
        Start::Started { has_waited: true } => say("has been allocated resources"),
        Start::Started { has_waited: false } => {}
        Start::Ended(outcome) => {
            let cause = or_blank(outcome.map(|outcome| outcome.message));
            return Err(failure(format!(
                "srun: error: Unable to allocate resources: {cause}"
            )));
        }
        Start::Interrupted => {
            return Err(failure(format!(
                "srun: Job allocation {id} has been revoked\nsrun: Force Terminated JobId={id}"
            )));
        }
        Start::TooLate => {
            return Err(failure(
                "srun: error: Unable to allocate resources: Requested nodes are busy",
            ));
        }
    }

    if has_terminal {
        attach_to_job(&client, id).await
    } else {
        stay_with(&client, job, &mut interrupts).await
    }
}

/// Takes the program and the options of its step out of the request, and makes a spec of them. The
/// options that are left are about the job.
fn take_step(request: &mut Request) -> JobSpec {
    let line = &mut request.line;
    let has_terminal = line.take("pty").is_some();
    if !local::has_keyboard() {
        // Only the first task would get typed input, and under Slurm each gets what is piped in.
        line.set_default("input", "all");
    }
    let is_about_step = |name: &str| {
        ABOUT_THE_STEP.contains(&name)
            || Submitter::Sbatch
                .find_long(name)
                .is_none_or(|option| option.name != name)
    };
    let step_options: Vec<String> = line
        .settings
        .extract_if(.., |setting| is_about_step(setting.name))
        .map(|setting| setting.as_word())
        .collect();

    if has_terminal {
        return JobSpec {
            terminal: Some(true),
            command: Some(shell_line(&line.operands)),
            ..JobSpec::default()
        };
    }
    line.set("output", "/dev/null");
    let words = [&["srun".to_owned()], &step_options[..], &line.operands[..]].concat();
    JobSpec {
        interactive: Some(true),
        command: Some(shell_line(&words)),
        ..JobSpec::default()
    }
}

/// Does what `srun --jobid=7 --pty bash` is used for.
async fn enter_running_job(client: &Client, request: &Request) -> anyhow::Result<u8> {
    let line = &request.line;
    let id = line.get("jobid").unwrap_or_default();
    ensure!(
        line.has("pty") && is_plain_shell(&line.operands),
        "--jobid works only with --pty and a shell. To run a command in that job, pipe it to \
         \"skep shell {id}\"."
    );

    let id = id
        .parse()
        .with_context(|| format!("Invalid numeric value \"{id}\" for --jobid"))?;
    let node = line.get("nodelist").map(str::parse).transpose()?;
    enter_job(client, id, node, None).await
}

/// Passes our input to the job and its output to us, and returns the code to exit with.
async fn stay_with(client: &Client, job: Job, interrupts: &mut Interrupts) -> anyhow::Result<u8> {
    let id = job.id;
    let (latest_job, job_changes) = watch::channel(job);
    let on_job = |job: &Job| {
        latest_job.send_replace(job.clone());
    };

    let ended = tokio::select! {
        ended = follow(client, id, on_job, print_output) => ended,
        never = typed_input::forward(client, job_changes) => never,
        () = interrupts.next() => {
            eprintln!("srun: forcing job termination");
            client.cancel(id).await?;
            return Ok(INTERRUPTED);
        }
    };
    if ended.is_err() {
        // Nobody reads the output any more, as after "| head". The job may also have ended.
        let _ = client.cancel(id).await;
    }

    let ended = ended?;
    // The step itself has reported a task's exit code.
    if let Some(outcome) = &ended.outcome
        && !matches!(outcome.cause, Cause::Completed | Cause::ExitCode)
    {
        eprintln!("srun: error: {}", outcome.message);
    }
    Ok(exit_code(&ended))
}

fn print_output(output: &Output) -> io::Result<()> {
    match output.stream {
        Stream::Stdin => Ok(()),
        Stream::Stdout if output.phase == Phase::Run => write_and_flush(io::stdout(), &output.text),
        _ => write_and_flush(io::stderr(), &output.text),
    }
}

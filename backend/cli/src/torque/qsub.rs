//! `qsub`. The server reads its options, as it does the script's directives. Only those that need
//! this machine are handled here.

use std::path::Path;

use anyhow::Context;
use skep_client::Client;
use skep_model::JobSpec;

use super::BAD_USAGE;
use super::job_ids::full_id;
use crate::batch::allocation::{Interrupts, Start, wait_for_start, withhold_script_from};
use crate::batch::variables::{Export, passed_variables};
use crate::batch::{Script, with_present_folder};
use crate::jobs::submit::report_notes;
use crate::output::{or_blank, print};
use crate::terminal::attach_to_job;

const OPTIONS_WITHOUT_A_VALUE: [&str; 8] = ["-f", "-h", "-I", "-n", "-V", "-x", "-X", "-z"];

#[derive(clap::Args)]
#[command(disable_help_flag = true)]
pub struct Options {
    /// Torque's options, such as -N NAME, -l nodes=2:ppn=4,walltime=10:00, -o FILE, -j oe, -v A=1
    /// and -V; then for qsub the script, which is otherwise read from standard input, and for
    /// qalter the jobs.
    #[arg(allow_hyphen_values = true, value_name = "OPTION|OPERAND")]
    words: Vec<String>,
    /// Print help.
    #[arg(long, action = clap::ArgAction::Help)]
    help: Option<bool>,
}

#[derive(Default)]
pub(super) struct CommandLine {
    /// The options, each followed by its value if it takes one.
    pub options: Vec<String>,
    pub operands: Vec<String>,
}

impl Options {
    pub(super) fn into_command_line(self) -> CommandLine {
        let mut line = CommandLine::default();
        let mut words = self.words.into_iter();
        while let Some(word) = words.next() {
            if !word.starts_with('-') || word == "-" {
                line.operands.push(word);
                continue;
            }
            // A longer word, such as `-Nring`, holds its own value.
            let value_follows = word.len() == 2 && !OPTIONS_WITHOUT_A_VALUE.contains(&&*word);
            line.options.push(word);
            if value_follows && let Some(value) = words.next() {
                line.options.push(value);
            }
        }
        line
    }
}

pub(super) async fn run(client: &Client, options: Options) -> anyhow::Result<u8> {
    let CommandLine { options, operands } = options.into_command_line();
    if has_option(&options, "--version") {
        print(concat!("Version: Skep ", env!("CARGO_PKG_VERSION")))?;
        return Ok(0);
    }
    if has_option(&options, "-I") && has_option(&options, "-x") {
        withhold_script_from(&operands)?;
        return run_interactively(client, options, Some(operands.join(" "))).await;
    }
    if let [first, second, ..] = &operands[..] {
        eprintln!(
            "qsub: it takes one script, and was given {first} and {second}. \
             Pass arguments with -F \"a b\"."
        );
        return Ok(BAD_USAGE);
    }

    let is_interactive = has_option(&options, "-I");
    let script = match operands.first() {
        Some(path) if path != "-" => {
            let bytes =
                std::fs::read(path).with_context(|| format!("Cannot read the script {path}"))?;
            Script::from_file(Path::new(path), bytes)?
        }
        _ if is_interactive => return run_interactively(client, options, None).await,
        _ => Script::from_stdin("STDIN")?,
    };
    let mut all_options = directive_words(&script.text());
    all_options.extend(options.iter().cloned());
    if has_option(&all_options, "-I") {
        // As in Torque, only the directives of an interactive job's script count.
        return run_interactively(client, all_options, None).await;
    }

    let spec = spec_for(options, &all_options);
    let job = with_present_folder(spec, Some(&script))?
        .send(client)
        .await?;
    report_notes("qsub", &job);
    if !has_option(&all_options, "-z") {
        print(full_id(&job))?;
    }
    Ok(0)
}

/// Asks for a terminal on the job's first node, in which `command` or else a shell runs.
async fn run_interactively(
    client: &Client,
    mut options: Vec<String>,
    command: Option<String>,
) -> anyhow::Result<u8> {
    options.retain(|option| option != "-I" && option != "-x");
    options.insert(0, "-NSTDIN".into());
    let spec = JobSpec {
        terminal: Some(true),
        command,
        ..spec_for(options.clone(), &options)
    };
    let job = with_present_folder(spec, None)?.send(client).await?;
    let mut interrupts = Interrupts::listen()?;
    report_notes("qsub", &job);

    let id = full_id(&job);
    print(format_args!("qsub: waiting for job {id} to start"))?;
    match wait_for_start(client, &job, &mut interrupts, None, || ()).await? {
        Start::Started { .. } => print(format_args!("qsub: job {id} ready\n"))?,
        Start::Ended(outcome) => {
            let cause = or_blank(outcome.map(|outcome| outcome.message));
            eprintln!("qsub: job {id} apparently deleted. {cause}");
            return Ok(1);
        }
        Start::Interrupted | Start::TooLate => {
            eprintln!("Job {id} is being deleted");
            return Ok(1);
        }
    }
    let code = attach_to_job(client, job.id).await?;
    print(format_args!("\nqsub: job {id} completed"))?;
    Ok(code)
}

/// `all_options` are the script's directives, followed by `options`.
fn spec_for(options: Vec<String>, all_options: &[String]) -> JobSpec {
    let export = if has_option(all_options, "-V") {
        Export::All
    } else {
        Export::Nothing
    };
    JobSpec {
        env: passed_variables(&variable_items(all_options), export),
        qsub: Some(options),
        ..JobSpec::default()
    }
}

fn has_option(options: &[String], option: &str) -> bool {
    options.iter().any(|word| word == option)
}

/// Returns the words of the script's `#PBS` lines. As on the server, only those before its first
/// command count.
fn directive_words(script: &str) -> Vec<String> {
    let heading = script
        .lines()
        .map(str::trim)
        .take_while(|line| line.is_empty() || line.starts_with(['#', ':']));
    let directives = heading.filter_map(|line| line.strip_prefix("#PBS"));
    directives
        .flat_map(|directive| shlex::split(directive).unwrap_or_default())
        .collect()
}

/// Returns the items of all lists that are given with `-v`. Each is `NAME` or `NAME=VALUE`.
fn variable_items(options: &[String]) -> Vec<&str> {
    let separate_lists = options
        .windows(2)
        .filter(|pair| pair[0] == "-v")
        .map(|pair| pair[1].as_str());
    let attached_lists = options.iter().filter_map(|word| word.strip_prefix("-v"));
    separate_lists
        .chain(attached_lists)
        .flat_map(|list| list.split(','))
        .collect()
}

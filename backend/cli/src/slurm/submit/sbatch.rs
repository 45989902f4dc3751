//! `sbatch`.

use std::path::Path;

use skep_client::Client;
use skep_model::slurm_syntax::Submitter;
use skep_model::{JobId, JobSpec, JobState};
use skep_protocol::rest::RecordFilter;

use super::Request;
use super::command_line::CommandLine;
use crate::batch::Script;
use crate::client;
use crate::jobs::follow::follow;
use crate::output::print;
use crate::slurm::failure;
use crate::slurm::state::ExitStatus;

const COMMON_OPTIONS: &str = "\
Common options, which override the script's #SBATCH lines:
  -n, --ntasks=N           How many ranks
  -N, --nodes=N            How many nodes
  -c, --cpus-per-task=N    Cores for each rank
  -t, --time=TIME          The time limit: MINUTES, H:M:S or D-H
      --mem=SIZE           Memory on each node, such as 4G
  -p, --partition=QUEUE    The queue
  -J, --job-name=NAME      The job's name
  -o, --output=FILE        Where its output goes [default: slurm-%j.out]
  -e, --error=FILE         Where its errors go [default: with its output]
  -D, --chdir=DIR          The folder in which it starts
  -a, --array=INDICES      Run it once for each index, such as 1-100%5
  -d, --dependency=LIST    Wait for other jobs, such as afterok:12
      --export=LIST        Its variables: ALL, NONE, NAME or NAME=VALUE
      --wrap=LINE          Run this shell line in place of a script
      --parsable           Print only the job's id
  -W, --wait               Stay until the job ends, and exit with its code
      --test-only          Say when it would start, and submit nothing";

#[derive(clap::Args)]
#[command(after_help = COMMON_OPTIONS)]
pub struct Options {
    /// Slurm's options; then the script and its arguments. Without a script or --wrap, one is read
    /// from standard input.
    #[arg(
        allow_hyphen_values = true,
        trailing_var_arg = true,
        value_name = "OPTION|SCRIPT"
    )]
    words: Vec<String>,
}

pub(in crate::slurm) async fn run(options: Options) -> anyhow::Result<u8> {
    let mut request = Request::parse(Submitter::Sbatch, options.words)?;
    if request.answer_query()? {
        return Ok(0);
    }

    let mut spec = JobSpec {
        command: request.line.take("wrap"),
        ..JobSpec::default()
    };
    let operands = std::mem::take(&mut request.line.operands);
    let mut script = None;
    if spec.command.is_none() {
        script = Some(read_script(operands.first())?);
        spec.args = operands
            .get(1..)
            .filter(|args| !args.is_empty())
            .map(Vec::from);
    } else if operands.is_empty() {
        request.line.set_default("job-name", "wrap");
    } else {
        return Err(failure(
            "sbatch: error: Script arguments not permitted with --wrap option",
        ));
    }

    let mut all = directives(&script.as_ref().map(Script::text).unwrap_or_default());
    all.settings.extend(request.line.settings.iter().cloned());
    request.line.take("test-only");

    let client = client()?;
    let submission = request.submission(spec, script.as_ref(), all.get("export"))?;
    if all.has("test-only") {
        return request.try_out(&client, submission).await;
    }

    let id = request.send(&client, submission).await?.id;
    if all.has("parsable") {
        print(id)?;
    } else if !all.has("quiet") {
        print(format_args!("Submitted batch job {id}"))?;
    }
    if all.has("wait") {
        wait_for_end(&client, id).await
    } else {
        Ok(0)
    }
}

fn read_script(path: Option<&String>) -> anyhow::Result<Script> {
    let script = match path {
        Some(path) => {
            let bytes = std::fs::read(path)
                .map_err(|_| failure(format!("sbatch: error: Unable to open file {path}")))?;
            Script::from_file(Path::new(path), bytes)?
        }
        None => Script::from_stdin("sbatch")?,
    };

    let text = script.text();
    if text.is_empty() {
        return Err(failure("sbatch: error: Batch script is empty!"));
    }
    if !text.starts_with("#!") {
        return Err(failure(
            "sbatch: error: This does not look like a batch script.  The first\n\
             sbatch: error: line must start with #! followed by the path to an interpreter.\n\
             sbatch: error: For instance: #!/bin/sh",
        ));
    }
    Ok(script)
}

/// Returns the script's directives. A malformed one is passed over, since the server reports it.
fn directives(script: &str) -> CommandLine {
    let heading = script
        .lines()
        .take_while(|line| line.trim().is_empty() || line.trim().starts_with('#'));
    let mut all = CommandLine::default();
    for directive in heading.filter_map(|line| line.strip_prefix("#SBATCH")) {
        let words = shlex::split(directive.trim_end()).unwrap_or_default();
        all.settings.extend(
            CommandLine::parse(Submitter::Sbatch, words)
                .unwrap_or_default()
                .settings,
        );
    }
    all
}

/// Returns the job's exit code, or the highest of an array's. It is 1 for a job that did not
/// succeed and has no code.
async fn wait_for_end(client: &Client, id: JobId) -> anyhow::Result<u8> {
    let ended = follow(client, id, |_| (), |_| Ok(())).await?;
    if ended.state == JobState::Succeeded {
        return Ok(0);
    }

    let filter = RecordFilter {
        ids: Some(id.to_string()),
        ..RecordFilter::default()
    };
    let records = client.job_records(filter).await?;
    let highest = records.iter().map(|job| ExitStatus::of(job).code).max();
    Ok(highest
        .and_then(|code| u8::try_from(code).ok())
        .unwrap_or(1)
        .max(1))
}

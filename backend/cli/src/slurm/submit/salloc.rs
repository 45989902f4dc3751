//! `salloc`.

use skep_model::JobSpec;
use skep_model::slurm_syntax::Submitter;

use super::Request;
use crate::batch::allocation::{Interrupts, Start, wait_for_start, withhold_script_from};
use crate::batch::shell_line;
use crate::client;
use crate::output::or_blank;
use crate::slurm::failure;
use crate::terminal::attach_to_job;

const COMMON_OPTIONS: &str = "\
It takes sbatch's options for a job's size, time and queue, such as -n 4 -t 30, and also:
  -I, --immediate[=SECONDS]  Give up if the job does not start at once
      --no-shell             Leave when the job starts; \"skep shell JOB\" enters it";

#[derive(clap::Args)]
#[command(after_help = COMMON_OPTIONS)]
pub struct Options {
    /// Slurm's options; then the command to run on the first node [default: a shell].
    #[arg(
        allow_hyphen_values = true,
        trailing_var_arg = true,
        value_name = "OPTION|COMMAND"
    )]
    words: Vec<String>,
}

pub(in crate::slurm) async fn run(options: Options) -> anyhow::Result<u8> {
    let mut request = Request::parse(Submitter::Salloc, options.words)?;
    if request.answer_query()? {
        return Ok(0);
    }
    let patience = request.take_patience()?;
    let wants_shell = request.line.take("no-shell").is_none();
    for name in ["bell", "no-bell", "kill-command"] {
        request.line.take(name);
    }

    let words = &request.line.operands;
    withhold_script_from(words)?;
    let name = words
        .first()
        .map_or("interactive", |program| super::file_name(program))
        .to_owned();
    let spec = JobSpec {
        terminal: Some(true),
        command: (!words.is_empty()).then(|| shell_line(words)),
        ..JobSpec::default()
    };
    request.line.set_default("job-name", name);

    let client = client()?;
    let submission = request.submission(spec, None, None)?;
    let job = request.send(&client, submission).await?;
    let mut interrupts = Interrupts::listen()?;
    let id = job.id;
    let say = |text: String| {
        if !request.line.has("quiet") {
            eprintln!("salloc: {text}");
        }
    };
    let announce_wait = || {
        say(format!("Pending job allocation {id}"));
        say(format!("job {id} queued and waiting for resources"));
    };

    let revoked = format!("salloc: Job allocation {id} has been revoked.");
    match wait_for_start(&client, &job, &mut interrupts, patience, announce_wait).await? {
        Start::Started { has_waited: true } => {
            say(format!("job {id} has been allocated resources"));
        }
        Start::Started { has_waited: false } => {}
        Start::Ended(outcome) => {
            let cause = or_blank(outcome.map(|outcome| outcome.message));
            return Err(failure(format!("{revoked}\nsalloc: error: {cause}")));
        }
        Start::Interrupted => {
            return Err(failure(format!(
                "{revoked}\nsalloc: Job aborted due to signal"
            )));
        }
        Start::TooLate => {
            return Err(failure(format!(
                "salloc: error: Job submit/allocate failed: Requested nodes are busy\n{revoked}"
            )));
        }
    }
    say(format!("Granted job allocation {id}"));
    if !wants_shell {
        return Ok(0);
    }

    let code = attach_to_job(&client, id).await?;
    say(format!("Relinquishing job allocation {id}"));
    Ok(code)
}

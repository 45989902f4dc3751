//! Torque's commands, with its flags, output shapes and exit codes, since scripts depend on those.

mod pbsnodes;
mod qstat;
mod qsub;

use std::process::ExitCode;

use skep_client::{Client, Error};
use skep_model::JobId;

/// What stands for the server in a job's id, as in `PBS_JOBID`.
const SERVER: &str = "skep";
/// The low bytes of Torque's errors 15001 and 15018, which is what its commands exit with.
const UNKNOWN_JOB: u8 = 153;
const WRONG_STATE: u8 = 170;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Submit a PBS script with the files of this folder, as Torque's qsub does
    Qsub(qsub::Options),
    /// Show jobs, as Torque's qstat does
    Qstat(qstat::Options),
    /// Cancel jobs, as Torque's qdel does
    Qdel {
        /// Ids such as 12 or 12.skep, or "all" for all of yours
        #[arg(required = true, value_name = "JOB")]
        jobs: Vec<String>,
        /// Accepted, and without effect
        #[arg(short = 'W', value_name = "SECONDS", hide = true)]
        delay: Option<String>,
    },
    /// Show nodes, as Torque's pbsnodes does
    Pbsnodes(pbsnodes::Options),
}

pub(crate) async fn run(command: Command) -> anyhow::Result<ExitCode> {
    let client = crate::login::client()?;
    let code = match command {
        Command::Qsub(options) => qsub::run(&client, options).await?,
        Command::Qstat(options) => qstat::run(&client, options).await?,
        Command::Qdel { jobs, .. } => qdel(&client, jobs).await?,
        Command::Pbsnodes(options) => pbsnodes::run(&client, options).await?,
    };
    Ok(code.into())
}

fn full_id(job: JobId) -> String {
    format!("{job}.{SERVER}")
}

/// Acts on each of `ids`, which are `number[.server][@server]`. Returns the results and the exit code.
async fn for_each<T>(
    command: &str,
    ids: &[String],
    act: impl AsyncFn(JobId) -> Result<T, Error>,
) -> anyhow::Result<(Vec<T>, u8)> {
    let (mut results, mut code) = (Vec::new(), 0);
    for text in ids {
        let Ok(id) = text.split(['.', '@']).next().unwrap_or(text).parse() else {
            eprintln!("{command}: illegally formed job identifier: {text}");
            code = 1;
            continue;
        };
        let (failure, words) = match act(id).await {
            Ok(result) => {
                results.push(result);
                continue;
            }
            Err(Error::Refused(problem)) if problem.code == "not_found" => (UNKNOWN_JOB, "Unknown Job Id"),
            Err(Error::Refused(problem)) if problem.code == "wrong_state" => {
                (WRONG_STATE, "Request invalid for state of job")
            }
            Err(other) => return Err(other.into()),
        };
        eprintln!("{command}: {words} {}", full_id(id));
        code = failure;
    }
    Ok((results, code))
}

async fn qdel(client: &Client, mut ids: Vec<String>) -> anyhow::Result<u8> {
    if matches!(&ids[..], [only] if only.eq_ignore_ascii_case("all")) {
        let own = qstat::unfinished(client, Some(client.me().await?.name.to_string())).await?;
        // Last first, so that no waiting job starts in the place of one that was just cancelled.
        ids = own.iter().rev().map(|job| job.id.to_string()).collect();
    }
    Ok(for_each("qdel", &ids, async |id| client.cancel(id).await).await?.1)
}

//! `qdel`, `qalter`, `qrun` and `tracejob`.

use skep_client::Client;
use skep_model::JobSpec;

use super::job_ids::{act_on_each, full_id};
use super::{BAD_USAGE, qstat, qsub};
use crate::jobs::listing::describe_wait;
use crate::output::{Clock, Table, print};

pub(super) async fn qdel(client: &Client, mut ids: Vec<String>) -> anyhow::Result<u8> {
    if let [only] = &ids[..]
        && only.eq_ignore_ascii_case("all")
    {
        let me = client.me().await?;
        let own_jobs = qstat::unfinished_jobs(client, Some(me.name.to_string())).await?;
        // The newest go first, so that no waiting job starts in the place of a cancelled one.
        ids = own_jobs
            .iter()
            .rev()
            .map(|job| job.id.to_string())
            .collect();
    }
    let cancel = async |id| client.cancel(id).await;
    Ok(act_on_each(client, "qdel", &ids, cancel).await?.exit_code)
}

pub(super) async fn qalter(client: &Client, options: qsub::Options) -> anyhow::Result<u8> {
    let line = options.into_command_line();
    if line.operands.is_empty() || line.options.is_empty() {
        eprintln!(
            "usage: qalter [-a time] [-A group] [-l resources] [-n] [-N name] [-q queue] \
             [-W depend=...] job..."
        );
        return Ok(BAD_USAGE);
    }

    let changes = JobSpec {
        qsub: Some(line.options),
        ..JobSpec::default()
    };
    let change = async |id| client.change(id, &changes).await;
    let changed = act_on_each(client, "qalter", &line.operands, change).await?;
    Ok(changed.exit_code)
}

pub(super) async fn qrun(client: &Client, ids: &[String]) -> anyhow::Result<u8> {
    let expedited = act_on_each(client, "qrun", ids, async |id| client.expedite(id).await).await?;
    for job in &expedited.items {
        if let Some(waiting) = &job.waiting {
            eprintln!(
                "qrun: {} has been put first, and cannot start yet. {}",
                full_id(job),
                describe_wait(waiting, &Clock::system())
            );
        }
    }
    Ok(expedited.exit_code)
}

pub(super) async fn tracejob(client: &Client, ids: &[String]) -> anyhow::Result<u8> {
    let fetch = async |id| Ok((client.job(id, 0).await?, client.history(id).await?));
    let traces = act_on_each(client, "tracejob", ids, fetch).await?;

    let clock = Clock::system();
    for (job, history) in traces.items {
        let mut table = Table::untitled();
        for event in history.items {
            // Torque marks with an S what comes from the server's log.
            let time = clock.format_as("%m/%d/%Y %H:%M:%S", event.at);
            table.add([time, "S".into(), event.message]);
        }
        print(format_args!("\nJob: {}\n\n{table}", full_id(&job)))?;
    }
    Ok(traces.exit_code)
}

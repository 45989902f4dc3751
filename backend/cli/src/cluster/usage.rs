//! `skep usage`, which shows what the cluster has been used for.

use std::io;
use std::time::Duration;

use jiff::tz::TimeZone;
use skep_client::Client;
use skep_model::words::duration;
use skep_protocol::rest::{Period, Usage, UsageFilter, UsageKey, UsageRow};

use crate::output::{Clock, Table, or_blank, print, print_json};

#[derive(clap::Args)]
pub struct Options {
    /// A row for each user, group, queue or job.
    #[arg(long)]
    by: Option<UsageKey>,
    /// And for each hour, day, week or month.
    #[arg(long)]
    period: Option<Period>,
    /// A date or a time [default: 30 days with the last].
    #[arg(long, value_name = "TIME")]
    from: Option<String>,
    /// A date, which is included, or a time [default: now].
    #[arg(long, value_name = "TIME")]
    to: Option<String>,
    /// Only this user's jobs.
    #[arg(long)]
    user: Option<String>,
    /// Only this group's.
    #[arg(long)]
    group: Option<String>,
    /// Only this queue's.
    #[arg(short, long)]
    queue: Option<String>,
    /// Print CSV.
    #[arg(long, conflicts_with = "json")]
    csv: bool,
    /// Print JSON, as the API gives it.
    #[arg(long)]
    json: bool,
}

pub(super) async fn run(client: &Client, options: Options) -> anyhow::Result<()> {
    let filter = UsageFilter {
        by: options.by,
        period: options.period,
        from: options.from,
        to: options.to,
        time_zone: TimeZone::system().iana_name().map(Into::into),
        user: options.user,
        group: options.group,
        queue: options.queue,
    };
    if options.csv {
        client.usage_csv(&filter, &mut tokio::io::stdout()).await?;
    } else if options.json {
        print_json(&client.usage(&filter).await?)?;
    } else {
        print_usage(&client.usage(&filter).await?, filter.by)?;
    }
    Ok(())
}

pub(crate) fn print_usage(usage: &Usage, by: Option<UsageKey>) -> io::Result<()> {
    let clock = Clock::system();
    eprintln!(
        "From {} until {}",
        clock.format(usage.from),
        clock.format(usage.to)
    );
    print(usage_table(&usage.items, by))
}

fn usage_table(rows: &[UsageRow], by: Option<UsageKey>) -> Table<7> {
    let label_title = or_blank(by).to_uppercase();
    let mut table = Table::titled([
        &label_title,
        "JOBS",
        "CORE-HOURS",
        "GPU-HOURS",
        "MEAN WAIT",
        "LONGEST WAIT",
        "UTILISATION",
    ]);
    let has_gpus = rows.iter().any(|row| row.gpu_hours > 0.0);
    for row in rows {
        table.add([
            label(row, by),
            row.jobs.to_string(),
            format!("{:.2}", row.core_hours),
            or_blank(has_gpus.then(|| format!("{:.2}", row.gpu_hours))),
            duration(Duration::from_secs_f64(row.mean_wait_s)),
            duration(Duration::from_secs_f64(row.max_wait_s)),
            format!("{:.1}%", row.utilisation * 100.0),
        ]);
    }
    table.hide_if_empty("GPU-HOURS");
    table
}

/// Says which period a row is about, and which user, group, queue or job.
fn label(row: &UsageRow, by: Option<UsageKey>) -> String {
    let mut parts = Vec::from_iter(row.period.clone());
    let subject = row.subject();
    if !subject.is_empty() {
        parts.push(subject);
    } else if by.is_some() {
        parts.push("(none)".into());
    }

    if parts.is_empty() {
        "all".into()
    } else {
        parts.join("  ")
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::fixtures::parse;

    #[test]
    fn usage_by_group() {
        let mut row = json!({
            "jobs": 12, "core_hours": 40.5, "mean_wait_s": 30.0, "max_wait_s": 600.0,
            "utilisation": 0.25,
        });
        let without_group = parse(row.clone());
        row["group"] = json!("physics");
        let rows = [parse(row), without_group];
        insta::assert_snapshot!(usage_table(&rows, Some(UsageKey::Group)));
    }
}

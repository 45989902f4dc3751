//! `skep assignments set` and `skep assignments extend`, whose flags quizzes share.

use anyhow::Context;
use jiff::Zoned;
use skep_client::Client;
use skep_courses::Schedule;
use skep_courses::assignment::Counting;
use skep_courses::rest::NewExtension;
use skep_model::{UserName, parse_last_day, parse_time};

use super::assignments::Named;
use crate::output::{Clock, Facts, print, print_json};

#[derive(clap::Args)]
pub(super) struct SetFlags {
    #[command(flatten)]
    named: Named,
    #[command(flatten)]
    schedule: ScheduleFlags,
}

#[derive(clap::Args)]
pub(super) struct ScheduleFlags {
    /// When students first see it, such as "2027-01-05 14:00".
    #[arg(long, value_name = "TIME")]
    opens: Option<String>,
    /// Its deadline. A date alone means the end of that day.
    #[arg(long, value_name = "TIME")]
    due: Option<String>,
    /// Take late hand-ins, less this much for each day that has begun.
    #[arg(long, value_name = "PERCENT")]
    late_penalty: Option<String>,
    /// When even late hand-ins end.
    #[arg(long, value_name = "TIME")]
    closes: Option<String>,
    /// The most hand-ins that a student may make.
    #[arg(long, value_name = "N")]
    attempts: Option<String>,
    /// Which hand-in gives the grade.
    #[arg(long, value_name = "best|last")]
    counts: Option<Counting>,
}

impl ScheduleFlags {
    pub fn apply(&self, old: Schedule, now: &Zoned) -> anyhow::Result<Schedule> {
        let read_end = |text: &str| Ok(parse_last_day(text, now)?);
        Ok(Schedule {
            opens: changed(old.opens, &self.opens, |text| Ok(parse_time(text, now)?))?,
            due: changed(old.due, &self.due, read_end)?,
            late_penalty: changed(old.late_penalty, &self.late_penalty, read_percent)?,
            closes: changed(old.closes, &self.closes, read_end)?,
            attempts: changed(old.attempts, &self.attempts, |text| {
                text.parse()
                    .ok()
                    .context("Write --attempts as a whole number, such as 3.")
            })?,
            counts: self.counts.unwrap_or(old.counts),
        })
    }
}

/// Returns a field as its flag leaves it. An empty flag takes the value away.
fn changed<T>(
    old: Option<T>,
    flag: &Option<String>,
    read: impl Fn(&str) -> anyhow::Result<T>,
) -> anyhow::Result<Option<T>> {
    match flag.as_deref() {
        None => Ok(old),
        Some("") => Ok(None),
        Some(text) => read(text).map(Some),
    }
}

fn read_percent(text: &str) -> anyhow::Result<f64> {
    let percent = text.trim_end_matches('%').parse::<f64>().ok();
    // JSON has no way to write NaN or infinity, and would send null.
    percent
        .filter(|percent| percent.is_finite())
        .context("Write --late-penalty as a percentage, such as 10.")
}

#[derive(clap::Args)]
pub(super) struct ExtendFlags {
    #[command(flatten)]
    named: Named,
    #[command(flatten)]
    extension: ExtensionFlags,
}

#[derive(clap::Args)]
pub(super) struct ExtensionFlags {
    #[arg(value_name = "USER", required = true, value_delimiter = ',')]
    users: Vec<UserName>,
    /// Their own deadline. A date alone means the end of that day, and +2d counts from now.
    #[arg(long, value_name = "TIME")]
    due: Option<String>,
    /// They may hand in this many more times than the others.
    #[arg(long, value_name = "N", default_value_t = 0)]
    extra_attempts: u32,
}

pub(super) async fn set(client: &Client, flags: SetFlags, as_json: bool) -> anyhow::Result<()> {
    let id = &flags.named.assignment;
    let old = client.assignment(id, false).await?.schedule;
    let schedule = flags.schedule.apply(old, &Zoned::now())?;
    let assignment = client.reschedule_assignment(id, &schedule).await?;
    if as_json {
        return Ok(print_json(&assignment)?);
    }

    let mut facts = Facts::new();
    add_facts(&mut facts, &assignment.schedule, &Clock::system());
    Ok(print(facts)?)
}

pub(super) async fn extend(client: &Client, flags: ExtendFlags) -> anyhow::Result<()> {
    let extension = flags.extension.read()?;
    client
        .extend_assignment(&flags.named.assignment, &extension)
        .await?;
    remark_on(&extension);
    Ok(())
}

impl ExtensionFlags {
    pub fn read(self) -> anyhow::Result<NewExtension> {
        let due = self.due.map(|text| parse_last_day(&text, &Zoned::now()));
        Ok(NewExtension {
            users: self.users,
            due: due.transpose()?,
            extra_attempts: self.extra_attempts,
        })
    }
}

/// Says so if the command has taken an extension back, which its user may not have meant.
pub(super) fn remark_on(extension: &NewExtension) {
    if extension.due.is_none() && extension.extra_attempts == 0 {
        eprintln!("skep: They now have no extension. To give one, add --due or --extra-attempts.");
    }
}

pub(super) fn add_facts(facts: &mut Facts, schedule: &Schedule, clock: &Clock) {
    facts.add("Opens", clock.format_or(schedule.opens, ""));
    facts.add("Due", clock.format_or(schedule.due, ""));
    facts.add_optional(
        "Late penalty",
        schedule
            .late_penalty
            .map(|percent| format!("{percent}% a day")),
    );
    facts.add("Closes", clock.format_or(schedule.closes, ""));
    facts.add_optional("Attempts", schedule.attempts);
    facts.add("Counts", format!("the {} attempt", schedule.counts));
}

//! `skep reservations`.

use anyhow::{Context, bail};
use jiff::Zoned;
use skep_model::words::{join, seconds};
use skep_model::{Name, Reservation, Timestamp, UserName, parse_last_day, parse_names, parse_time};

use super::{Names, SetFlags, UserNames};
use crate::output::{Clock, Table};

#[derive(clap::Args)]
pub struct ReservationFlags {
    /// When it starts, such as now, 14:00 or "2027-01-05 14:00".
    #[arg(long, value_name = "TIME")]
    start: Option<String>,
    /// When it ends; 16:00 and +2h count from the start.
    #[arg(long, value_name = "TIME")]
    end: Option<String>,
    /// It comes again every week.
    #[arg(long, value_name = "BOOL")]
    #[arg(num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    weekly: Option<bool>,
    /// The last day on which a week's may begin.
    #[arg(long, value_name = "DATE")]
    until: Option<String>,
    /// The zone of these times, such as Europe/Berlin [default: this machine's].
    #[arg(long, value_name = "ZONE")]
    time_zone: Option<String>,
    /// Names and labels of its nodes [default: all].
    #[arg(long, value_name = "NAME,...", value_parser = parse_names::<Name>)]
    nodes: Option<Names>,
    /// With --groups, who it is for. For nobody, it is a maintenance window.
    #[arg(long, value_name = "USER,...", value_parser = parse_names::<UserName>)]
    users: Option<UserNames>,
    /// With --users, who it is for.
    #[arg(long, value_name = "GROUP,...", value_parser = parse_names::<Name>)]
    groups: Option<Names>,
}

impl SetFlags for ReservationFlags {
    type Item = Reservation;

    fn apply(self, name: Name, existing: Option<Reservation>) -> anyhow::Result<Reservation> {
        let local_now = Zoned::now();
        let old = match existing {
            Some(old) => old,
            None if self.start.is_none() || self.end.is_none() => {
                bail!("A new reservation needs --start and --end.")
            }
            None => {
                let placeholder = Timestamp::from(&local_now);
                Reservation::maintenance(name, placeholder..placeholder)
            }
        };

        let local_zone = local_now.time_zone().iana_name().map(Into::into);
        let time_zone = self.time_zone.or(old.time_zone).or(local_zone);
        let now = match &time_zone {
            Some(zone) => local_now
                .in_tz(zone)
                .context("Write the time zone like Europe/Berlin")?,
            None => local_now,
        };

        let start = match self.start {
            Some(text) => parse_time(&text, &now)?,
            None => old.start,
        };
        let end = match self.end {
            Some(text) => parse_time(&text, &start.in_zone(now.time_zone()))?,
            None => old.end,
        };
        let weekly = self.weekly.unwrap_or(old.weekly);
        let until = match self.until.as_deref() {
            Some("") => None,
            Some(text) => Some(parse_last_day(text, &now)?),
            None if weekly => old.until,
            None => None,
        };

        Ok(Reservation {
            name: old.name,
            start,
            end,
            weekly,
            until,
            time_zone,
            nodes: self.nodes.unwrap_or(old.nodes),
            users: self.users.unwrap_or(old.users),
            groups: self.groups.unwrap_or(old.groups),
        })
    }
}

pub(super) fn table(reservations: &[Reservation], clock: &Clock) -> Table<6> {
    let mut table = Table::titled(["RESERVATION", "NEXT", "LENGTH", "REPEATS", "NODES", "FOR"]);
    for reservation in reservations {
        let next_window = reservation.windows(clock.now, &clock.zone).next();
        let length_s = reservation.end.since(reservation.start).as_secs();
        let nodes = if reservation.nodes.is_empty() {
            "all".into()
        } else {
            join(&reservation.nodes)
        };
        table.add([
            reservation.name.to_string(),
            clock.format_or(next_window.map(|window| window.start), "over"),
            seconds(length_s.try_into().unwrap_or(u32::MAX)),
            describe_repeats(reservation, clock),
            nodes,
            reservation.audience(),
        ]);
    }
    table
}

fn describe_repeats(reservation: &Reservation, clock: &Clock) -> String {
    if !reservation.weekly {
        return String::new();
    }
    let zone = reservation
        .time_zone
        .as_deref()
        .unwrap_or("the server's zone");
    match reservation.until {
        Some(until) => format!("weekly in {zone} until {}", clock.format(until)),
        None => format!("weekly in {zone}"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixtures::clock;

    #[test]
    fn the_list_of_reservations() {
        let clock = clock();
        let window = clock.now.plus_seconds(3600)..clock.now.plus_seconds(3 * 3600);
        let once = Reservation::maintenance("upgrade".parse().unwrap(), window.clone());
        let weekly = Reservation {
            weekly: true,
            users: vec!["ada".parse().unwrap()],
            ..Reservation::maintenance("class".parse().unwrap(), window)
        };
        insta::assert_snapshot!(table(&[once, weekly], &clock));
    }
}

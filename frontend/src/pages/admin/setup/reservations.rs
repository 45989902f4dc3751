//! The admin's page for reservations.

use std::time::SystemTime;

use jiff::tz::TimeZone;
use serde::{Deserialize, Serialize};
use skep_engine::{Engine, Error, Result, SetupChange, time_zone};
use skep_model::words::join;
use skep_model::{Reservation, Timestamp, User, parse_last_day, parse_names, parse_time};

use super::{Item, Row, Section, SetupForm};
use crate::ManualLink;
use crate::web::forms::{Checkbox, Input, parse};
use crate::web::page::node_choice;

/// These are the formats of the inputs of the types `date` and `datetime-local`.
const DATE: &str = "%Y-%m-%d";
const DATE_AND_TIME: &str = "%Y-%m-%dT%H:%M";

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct ReservationForm {
    nodes: String,
    users: String,
    groups: String,
    start: String,
    end: String,
    weekly: Checkbox,
    until: String,
    time_zone: String,
}

fn format_time(time: Timestamp, zone: &TimeZone, format: &str) -> String {
    time.in_zone(zone).strftime(format).to_string()
}

fn describe_next_window(reservation: &Reservation, zone: &TimeZone) -> String {
    let Some(next) = reservation.windows(SystemTime::now().into(), zone).next() else {
        return "over".into();
    };
    let is_one_day = format_time(next.start, zone, DATE) == format_time(next.end, zone, DATE);
    let end_format = if is_one_day {
        "%H:%M %Z"
    } else {
        "%a %Y-%m-%d %H:%M %Z"
    };

    let start = format_time(next.start, zone, "%a %Y-%m-%d %H:%M");
    let end = format_time(next.end, zone, end_format);
    format!("{start} to {end}")
}

fn item_of(reservation: &Reservation) -> Item<ReservationForm> {
    let zone = time_zone(reservation.time_zone.as_deref()).unwrap_or(TimeZone::system());
    let until = reservation
        .until
        .map(|until| format_time(until, &zone, DATE));
    let repeats = match &until {
        Some(until) => format!("weekly until {until}"),
        None if reservation.weekly => "weekly".into(),
        None => String::new(),
    };

    let row = Row {
        name: reservation.name.to_string(),
        cells: vec![
            describe_next_window(reservation, &zone),
            repeats,
            node_choice(&reservation.nodes),
            reservation.audience(),
        ],
    };
    let form = ReservationForm {
        nodes: join(&reservation.nodes),
        users: join(&reservation.users),
        groups: join(&reservation.groups),
        start: format_time(reservation.start, &zone, DATE_AND_TIME),
        end: format_time(reservation.end, &zone, DATE_AND_TIME),
        weekly: reservation.weekly.into(),
        until: until.unwrap_or_default(),
        time_zone: reservation.time_zone.clone().unwrap_or_default(),
    };
    Item { row, form }
}

impl SetupForm for ReservationForm {
    const SECTION: Section = Section {
        path: "reservations",
        title: "Reservations",
        form_heading: "Add a reservation",
        advice: "Only its users and groups get these nodes at these times. \
                 With none named it is a maintenance window, and nothing runs.",
        manual: ManualLink::Queues,
        columns: &["Reservation", "Next", "Repeats", "Nodes", "For"],
        delete: Some(SetupChange::DeleteReservation),
    };

    fn items(engine: &Engine, _: &User) -> Vec<Item<Self>> {
        engine
            .cluster
            .setup
            .reservations()
            .iter()
            .map(item_of)
            .collect()
    }

    fn inputs(&self, name: Input) -> Vec<Vec<Input>> {
        let what = vec![
            name,
            Input::text("nodes", "Nodes", &self.nodes)
                .placeholder("all; or names and labels")
                .wide(),
            Input::text("users", "For these users", &self.users)
                .placeholder("nobody")
                .wide(),
            Input::text("groups", "And these groups", &self.groups)
                .placeholder("nobody")
                .wide(),
        ];
        let when = vec![
            Input::new("datetime-local", "start", "Start", &self.start),
            Input::new("datetime-local", "end", "End", &self.end),
            Input::checkbox("weekly", "Every week", self.weekly),
            Input::new("date", "until", "Until", &self.until),
            Input::text("time_zone", "Time zone", &self.time_zone)
                .placeholder("the server's")
                .wide(),
        ];
        vec![what, when]
    }

    fn to_change(&self, name: &str) -> Result<SetupChange> {
        let now = parse::now_in(&self.time_zone)?;
        let required_time = |text: &str| -> Result<Timestamp> {
            let text = parse::given(text)
                .ok_or_else(|| Error::invalid("A reservation needs a start and an end."))?;
            Ok(parse_time(text, &now)?)
        };
        Ok(SetupChange::Reservation(Reservation {
            name: name.parse()?,
            nodes: parse_names(&self.nodes)?,
            start: required_time(&self.start)?,
            end: required_time(&self.end)?,
            weekly: self.weekly.is_ticked,
            until: parse::given(&self.until)
                .map(|text| parse_last_day(text, &now))
                .transpose()?,
            time_zone: parse::given(&self.time_zone).map(Into::into),
            users: parse_names(&self.users)?,
            groups: parse_names(&self.groups)?,
        }))
    }
}

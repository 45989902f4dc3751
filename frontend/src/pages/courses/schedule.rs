//! The fields that say when an assignment takes hand-ins, and the page on which they are changed.

use askama::Template;
use axum::extract::State;
use axum::http::HeaderMap;
use jiff::tz::TimeZone;
use serde::Deserialize;
use skep_courses::Schedule;
use skep_courses::assignment::Counting;
use skep_engine::Engine;
use skep_model::{Action, Timestamp, parse_time};

use super::assignment::Heading;
use super::{AssignmentPath, require};
use crate::web::extract::{Path, browser_time_zone};
use crate::web::forms::{Posted, parse};
use crate::web::once::redirect_with_message;
use crate::web::page::{Result, html};
use crate::web::session::Visitor;

#[derive(Default, Deserialize, Template)]
#[serde(default)]
#[template(path = "courses/schedule_fields.html")]
pub(super) struct ScheduleForm {
    opens: String,
    due: String,
    closes: String,
    late_penalty: String,
    attempts: String,
    counts: Counting,
    /// The zone in which the three times are written.
    time_zone: String,
}

impl ScheduleForm {
    pub fn of(schedule: &Schedule, headers: &HeaderMap) -> skep_engine::Result<Self> {
        let time_zone = browser_time_zone(headers).unwrap_or_else(|| "UTC".into());
        let zone = skep_engine::time_zone(Some(&time_zone))?;
        let local = |time: Option<Timestamp>| {
            time.map(|time| time.in_zone(&zone).datetime().to_string())
                .unwrap_or_default()
        };
        Ok(Self {
            opens: local(schedule.opens),
            due: local(schedule.due),
            closes: local(schedule.closes),
            late_penalty: schedule
                .late_penalty
                .map(|percent| percent.to_string())
                .unwrap_or_default(),
            attempts: schedule
                .attempts
                .map(|count| count.to_string())
                .unwrap_or_default(),
            counts: schedule.counts,
            time_zone,
        })
    }

    pub fn zone(&self) -> skep_engine::Result<TimeZone> {
        skep_engine::time_zone(parse::given(&self.time_zone))
    }

    pub fn to_schedule(&self) -> skep_engine::Result<Schedule> {
        Ok(Schedule {
            opens: typed_time(&self.opens, &self.time_zone)?,
            due: typed_time(&self.due, &self.time_zone)?,
            closes: typed_time(&self.closes, &self.time_zone)?,
            late_penalty: parse::number(&self.late_penalty, "the late penalty")?,
            attempts: parse::number(&self.attempts, "the attempts")?,
            counts: self.counts,
        })
    }
}

pub(super) fn typed_time(text: &str, time_zone: &str) -> skep_engine::Result<Option<Timestamp>> {
    let now = parse::now_in(time_zone)?;
    Ok(parse::given(text)
        .map(|text| parse_time(text, &now))
        .transpose()?)
}

#[derive(Template)]
#[template(path = "courses/schedule.html")]
struct SchedulePage {
    visitor: Visitor,
    heading: Heading,
    form: ScheduleForm,
}

pub(super) async fn show(
    State(engine): State<Engine>,
    visitor: Visitor,
    Path(path): Path<AssignmentPath>,
    headers: HeaderMap,
) -> Result {
    let heading = Heading::load(&engine, &visitor.user, &path).await?;
    require(&heading.course.actions, Action::Change)?;
    let form = ScheduleForm::of(&heading.assignment.schedule, &headers)?;
    Ok(html(&SchedulePage {
        visitor,
        heading,
        form,
    }))
}

pub(super) async fn save(
    State(engine): State<Engine>,
    Path(path): Path<AssignmentPath>,
    Posted(visitor, form): Posted<ScheduleForm>,
) -> Result {
    engine
        .courses
        .assignments
        .reschedule(&visitor.user, &path.course, &path.name, form.to_schedule()?)
        .await?;
    Ok(redirect_with_message(&path.url(), "Saved the schedule."))
}

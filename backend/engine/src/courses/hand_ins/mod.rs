//! Shows hand-ins to their authors, and to their teachers and assistants.

mod submitting;

use std::sync::Arc;
use std::time::Duration;

use skep_courses::Report;
use skep_courses::grades::rounded;
use skep_courses::rest::{HandIn, HandInKind, HandInState};
use skep_model::{Action, User, UserId};
use skep_protocol::transfer::Wanted;
use skep_store::{AssignmentRecord, HandInRecord, Store};
use tokio::sync::watch;

use crate::content::Contents;
use crate::content::download::Download;
use crate::courses::assignments::Assignments;
use crate::courses::grading::Grader;
use crate::courses::grading::turns::Turns;
use crate::courses::lookup::{CourseAccess, Courses};
use crate::homes::Homes;
use crate::{Error, Result};

pub struct HandIns {
    pub(crate) store: Store,
    pub(crate) contents: Arc<Contents>,
    pub(crate) homes: Arc<Homes>,
    pub(crate) courses: Arc<Courses>,
    pub(crate) assignments: Arc<Assignments>,
    pub(crate) grader: Arc<Grader>,
    /// One user's hand-ins are stored one at a time, so that two cannot both use the last attempt.
    pub(crate) storing: Turns<UserId>,
}

impl HandIns {
    /// Returns the hand-in, if the actor may take the action in its course. Somebody else's exists
    /// only for those who may grade it, and a run of the visible checks only for its author.
    pub(crate) async fn find(
        &self,
        actor: &User,
        action: Action,
        id: i64,
    ) -> Result<(CourseAccess, AssignmentRecord, HandInRecord)> {
        crate::access::authorize_courses(actor)?;
        let missing = || Error::NotFound(format!("hand-in {id}"));
        let hand_in = self.store.hand_in(id).await?.ok_or_else(missing)?;
        let assignment = self
            .store
            .assignment(hand_in.assignment_id)
            .await?
            .ok_or_else(missing)?;
        let access = self.courses.by_id(actor, assignment.course_id).await?;

        let is_visible = if hand_in.user == actor.id {
            access.may(actor, Action::View)
        } else {
            hand_in.attempt.is_some() && access.may(actor, Action::Grade)
        };
        if !is_visible {
            return Err(missing());
        }
        access.authorize(actor, action)?;
        Ok((access, assignment, hand_in))
    }

    async fn view(
        &self,
        actor: &User,
        access: &CourseAccess,
        assignment: &AssignmentRecord,
        hand_in: HandInRecord,
    ) -> Result<HandIn> {
        let mut report = match hand_in.points {
            Some(_) => self.store.hand_in_report(hand_in.id).await?,
            None => None,
        };
        if !access.may(actor, Action::Grade) {
            report = report.map(Report::for_student);
        }

        let is_attempt = hand_in.attempt.is_some();
        let checks = assignment
            .definition
            .checks
            .iter()
            .filter(|check| is_attempt || !check.hidden);
        let schedule = assignment
            .definition
            .schedule
            .extended(self.store.extension(assignment.id, hand_in.user).await?);
        let points = report.as_ref().map(Report::points);
        let late_penalty = match points {
            Some(points) if is_attempt => schedule.penalty(hand_in.handed_in_at, points),
            _ => 0.0,
        };
        let files = self
            .store
            .hand_in_files(hand_in.id)
            .await?
            .into_iter()
            .map(|file| file.path);
        Ok(HandIn {
            id: hand_in.id,
            course: access.course.name.clone(),
            assignment: assignment.name.clone(),
            kind: if is_attempt {
                HandInKind::HandIn
            } else {
                HandInKind::Check
            },
            attempt: hand_in.attempt,
            handed_in_at: hand_in.handed_in_at,
            state: if report.is_some() {
                HandInState::Graded
            } else {
                HandInState::Grading
            },
            progress: report.is_none().then(|| self.grader.progress(&hand_in)),
            points: points.map(|points| rounded(points - late_penalty)),
            max_points: report.as_ref().map_or_else(
                || checks.fold(0.0, |sum, check| sum + check.points),
                Report::max_points,
            ),
            late_penalty,
            counts: self.store.grade(assignment.id, hand_in.user).await?.hand_in
                == Some(hand_in.id),
            build_failure: report
                .as_mut()
                .and_then(|report| report.build_failure.take()),
            checks: report.map(|report| report.checks).unwrap_or_default(),
            files: files.filter(|path| !path.is_folder_mark()).collect(),
            comments: self.store.comments(hand_in.id).await?,
            user: hand_in.user_name,
        })
    }

    pub async fn get(&self, actor: &User, id: i64) -> Result<HandIn> {
        let (access, assignment, hand_in) = self.find(actor, Action::View, id).await?;
        self.view(actor, &access, &assignment, hand_in).await
    }

    /// Returns the hand-in once it is graded, or as it is when the timeout has passed.
    pub async fn wait(&self, actor: &User, id: i64, timeout: Duration) -> Result<HandIn> {
        let mut changes = self.watch();
        self.find(actor, Action::View, id).await?;
        let deadline = tokio::time::Instant::now() + timeout;
        while self
            .store
            .hand_in(id)
            .await?
            .is_some_and(|hand_in| hand_in.points.is_none())
        {
            if tokio::time::timeout_at(deadline, changes.changed())
                .await
                .is_err()
            {
                break;
            }
        }
        self.get(actor, id).await
    }

    /// Wakes when any hand-in or grade changes, and says nothing of which.
    pub fn watch(&self) -> watch::Receiver<()> {
        self.grader.changes.subscribe()
    }

    /// Lists one user's hand-ins, with the newest first. The actor's own list has their checks too.
    pub async fn list(
        &self,
        actor: &User,
        course: &str,
        name: &str,
        user: Option<&str>,
    ) -> Result<Vec<HandIn>> {
        let (access, assignment) = self
            .assignments
            .find(actor, Action::View, course, name)
            .await?;
        let mut author = actor.id;
        if let Some(other) = user.filter(|user| !user.eq_ignore_ascii_case(actor.name.as_str())) {
            access.authorize(actor, Action::Grade)?;
            match self.store.account(other).await? {
                Some(account) => author = account.user.id,
                None => return Ok(Vec::new()),
            }
        }

        let mut views = Vec::new();
        for hand_in in self
            .store
            .hand_ins(assignment.id, Some(author))
            .await?
            .into_iter()
            .rev()
        {
            if author == actor.id || hand_in.attempt.is_some() {
                views.push(self.view(actor, &access, &assignment, hand_in).await?);
            }
        }
        Ok(views)
    }

    pub async fn file(
        &self,
        actor: &User,
        id: i64,
        path: &str,
        wanted: &Wanted,
    ) -> Result<Download> {
        self.find(actor, Action::View, id).await?;
        let files = self.store.hand_in_files(id).await?;
        let file = files.iter().find(|file| file.path.as_str() == path);
        let file =
            file.ok_or_else(|| Error::NotFound(format!("file \"{path}\" in hand-in {id}")))?;
        self.contents.download_for(actor, file, wanted).await
    }
}

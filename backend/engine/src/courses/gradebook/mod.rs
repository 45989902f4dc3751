//! A course's grades: reading and exporting them, extensions, adjustments, and what is due.

mod comments;
pub(crate) mod extensions;
mod progress;

use std::collections::HashMap;
use std::sync::Arc;

use itertools::Itertools;
use skep_courses::exports::export;
use skep_courses::grades::rounded;
use skep_courses::rest::{
    CourseRole, DueWork, GradeChange, GradeFormat, GradeRow, NewAdjustment, NewExtension, WorkKind,
};
use skep_model::{Action, User, UserId, UserName};
use skep_store::{
    AssignmentRecord, CourseRecord, GradeCause, MemberRecord, QuizGrades, QuizStanding, Standing,
    Store,
};

use crate::access::authorize_courses;
use crate::content::Contents;
use crate::content::archive::Archive;
use crate::courses::assignments::Assignments;
use crate::courses::gradebook::extensions::CheckedExtension;
use crate::courses::hand_ins::HandIns;
use crate::courses::lookup::Courses;
use crate::support::now;
use crate::support::text::one_line;
use crate::{Error, Result};

const MAX_ADJUSTMENT: f64 = 1e6;
/// A history has at most this many of the newest changes. One student's is seldom near that.
const MAX_HISTORY: u32 = 20_000;

pub struct Gradebook {
    pub(crate) store: Store,
    pub(crate) contents: Arc<Contents>,
    pub(crate) courses: Arc<Courses>,
    pub(crate) assignments: Arc<Assignments>,
    pub(crate) hand_ins: Arc<HandIns>,
}

fn assignment_row(user: &UserName, assignment: &AssignmentRecord, standing: &Standing) -> GradeRow {
    let grade = standing.grade;
    GradeRow {
        user: user.clone(),
        assignment: assignment.name.clone(),
        kind: WorkKind::Assignment,
        title: assignment.definition.title.clone(),
        points: grade.points.unwrap_or(0.0),
        max_points: rounded(assignment.definition.max_points()),
        graded: grade.points.is_some(),
        attempts: standing.attempts,
        hand_in: grade.hand_in,
        late_penalty: grade.late_penalty,
        adjustment: grade.adjustment,
    }
}

fn quiz_row(student: &MemberRecord, quiz: &QuizGrades) -> GradeRow {
    let result = student.user.and_then(|user| quiz.students.get(&user));
    let grade = result.map(|standing| standing.grade).unwrap_or_default();
    GradeRow {
        user: student.name.clone(),
        assignment: quiz.name.clone(),
        kind: WorkKind::Quiz,
        title: quiz.title.clone(),
        points: grade.points.unwrap_or(0.0),
        max_points: quiz.max_points,
        graded: grade.points.is_some(),
        attempts: result.map_or(0, QuizStanding::attempts_submitted),
        hand_in: None,
        late_penalty: grade.late_penalty,
        adjustment: grade.adjustment,
    }
}

fn standing_of(student: &MemberRecord, standings: &HashMap<UserId, Standing>) -> Standing {
    let standing = student.user.and_then(|user| standings.get(&user));
    standing.copied().unwrap_or_default()
}

/// Finds one of a course's students, who must have an account.
fn student_named(
    students: &[MemberRecord],
    name: &UserName,
    course: &CourseRecord,
) -> Result<(UserId, UserName)> {
    let found = students
        .iter()
        .find(|student| student.name.as_str().eq_ignore_ascii_case(name.as_str()));
    match found {
        Some(MemberRecord {
            user: Some(user),
            name,
            ..
        }) => Ok((*user, name.clone())),
        Some(_) => Err(Error::invalid(format!(
            "{name} has no account yet. Nothing was changed."
        ))),
        None => Err(Error::invalid(format!(
            "{name} is not among the students of {}. Nothing was changed.",
            course.name
        ))),
    }
}

impl Gradebook {
    /// Lists each student's grade for each assignment and quiz, student by student. A student gets
    /// only their own, for the work that has opened.
    pub async fn grades(&self, actor: &User, course: &str) -> Result<Vec<GradeRow>> {
        let access = self.courses.find(actor, Action::View, course).await?;
        let course = access.course.id;
        if access.may(actor, Action::Grade) {
            let students = self.store.course_students(course).await?;
            return self.rows(course, &students, None).await;
        }
        let Some(role) = access.role else {
            return Ok(Vec::new());
        };
        let student = MemberRecord {
            name: actor.name.clone(),
            role,
            user: Some(actor.id),
            group: None,
        };
        self.rows(course, &[student], Some(actor.id)).await
    }

    /// If the rows are for one student's own eyes, `reader` is that student.
    async fn rows(
        &self,
        course: i64,
        students: &[MemberRecord],
        reader: Option<UserId>,
    ) -> Result<Vec<GradeRow>> {
        let now = now();
        let mut assignments = Vec::new();
        for assignment in self.store.assignments(course).await? {
            if reader.is_none() || assignment.definition.schedule.has_opened(now) {
                let standings = self.store.standings(assignment.id, reader).await?;
                assignments.push((assignment, standings));
            }
        }
        let mut quizzes = self.store.quiz_grades(course, reader, now).await?;
        quizzes.retain(|quiz| reader.is_none() || quiz.schedule.has_opened(now));

        let mut rows = Vec::new();
        for student in students {
            for (assignment, standings) in &assignments {
                rows.push(assignment_row(
                    &student.name,
                    assignment,
                    &standing_of(student, standings),
                ));
            }
            rows.extend(quizzes.iter().map(|quiz| quiz_row(student, quiz)));
        }
        Ok(rows)
    }

    pub async fn export(&self, actor: &User, course: &str, format: GradeFormat) -> Result<Vec<u8>> {
        self.courses.find(actor, Action::Grade, course).await?;
        Ok(export(format, &self.grades(actor, course).await?))
    }

    /// Lists the changes of one student's grades or of everybody's, the newest first. A student
    /// gets only their own.
    pub async fn history(
        &self,
        actor: &User,
        course: &str,
        user: Option<&str>,
    ) -> Result<Vec<GradeChange>> {
        let access = self.courses.find(actor, Action::View, course).await?;
        let whose = match user {
            None if access.may(actor, Action::Grade) => None,
            Some(name) if !actor.name.as_str().eq_ignore_ascii_case(name) => {
                access.authorize(actor, Action::Grade)?;
                let Some(user) = self.store.user_named(name).await? else {
                    return Ok(Vec::new());
                };
                Some(user.id)
            }
            _ => Some(actor.id),
        };
        Ok(self
            .store
            .grade_changes(access.course.id, whose, MAX_HISTORY)
            .await?)
    }

    /// Lists the work that the actor can still hand in as a student. What is due first comes
    /// first, and what has no due time comes last.
    pub async fn due(&self, actor: &User) -> Result<Vec<DueWork>> {
        authorize_courses(actor)?;
        let mut due = Vec::new();
        for (course, role) in self.store.courses_for(actor, false).await? {
            if role == Some(CourseRole::Student) {
                due.extend(self.due_assignments(actor, &course).await?);
                due.extend(self.due_quizzes(actor, &course).await?);
            }
        }
        due.sort_by_key(|work| (work.due.is_none(), work.due));
        Ok(due)
    }

    async fn due_assignments(&self, actor: &User, course: &CourseRecord) -> Result<Vec<DueWork>> {
        let mut due = Vec::new();
        for assignment in self.store.assignments(course.id).await? {
            let extension = self.store.extension(assignment.id, actor.id).await?;
            let schedule = assignment.definition.schedule.extended(extension);
            let standing = self.standing(assignment.id, actor.id).await?;
            if schedule.refusal(now(), standing.attempts).is_none() {
                due.push(DueWork {
                    course: course.name.clone(),
                    course_title: course.title.clone(),
                    kind: WorkKind::Assignment,
                    max_points: rounded(assignment.definition.max_points()),
                    name: assignment.name,
                    title: assignment.definition.title,
                    due: schedule.due,
                    points: standing.grade.points,
                });
            }
        }
        Ok(due)
    }

    async fn due_quizzes(&self, actor: &User, course: &CourseRecord) -> Result<Vec<DueWork>> {
        let mut due = Vec::new();
        for mut quiz in self
            .store
            .quiz_grades(course.id, Some(actor.id), now())
            .await?
        {
            let standing = quiz.students.remove(&actor.id).unwrap_or_default();
            let schedule = quiz.schedule.extended(standing.extension);
            if schedule
                .refusal(now(), standing.attempts_submitted())
                .is_none()
            {
                due.push(DueWork {
                    course: course.name.clone(),
                    course_title: course.title.clone(),
                    kind: WorkKind::Quiz,
                    name: quiz.name,
                    title: quiz.title,
                    due: schedule.due,
                    points: standing.grade.points,
                    max_points: quiz.max_points,
                });
            }
        }
        Ok(due)
    }

    async fn standing(&self, assignment: i64, user: UserId) -> Result<Standing> {
        let mut standings = self.store.standings(assignment, Some(user)).await?;
        Ok(standings.remove(&user).unwrap_or_default())
    }

    /// Gives students an extension in place of their earlier one, either all of them or none.
    pub async fn extend(
        &self,
        actor: &User,
        course: &str,
        assignment: &str,
        new: NewExtension,
    ) -> Result<()> {
        let (access, assignment) = self
            .assignments
            .find(actor, Action::Change, course, assignment)
            .await?;
        let schedule = &assignment.definition.schedule;
        let checked = CheckedExtension::of(&self.store, &access.course, schedule, new).await?;
        self.store
            .set_extensions(
                assignment.id,
                &checked.users,
                checked.extension,
                &checked.cause(actor),
            )
            .await?;
        self.courses.notify();
        Ok(())
    }

    /// Adds points to a student's grade, or takes some away. Adjustments add up.
    pub async fn adjust(
        &self,
        actor: &User,
        course: &str,
        assignment: &str,
        new: NewAdjustment,
    ) -> Result<GradeRow> {
        let (access, assignment) = self
            .assignments
            .find(actor, Action::Grade, course, assignment)
            .await?;
        let points = rounded(new.points);
        if points == 0.0 || !(-MAX_ADJUSTMENT..=MAX_ADJUSTMENT).contains(&points) {
            return Err(Error::invalid(
                "Give the points to add, such as 2, or to take away, such as -1.5.",
            ));
        }
        if new.reason.trim().is_empty() {
            return Err(Error::invalid(
                "Give a reason for the adjustment. The student will see it.",
            ));
        }
        let reason = one_line("The reason", &new.reason, 1..=500)?;
        let students = self.store.course_students(access.course.id).await?;
        let (user, name) = student_named(&students, &new.user, &access.course)?;

        let cause = GradeCause {
            by: Some(&actor.name),
            reason: &format!("Adjusted by {points:+}: {reason}"),
            at: now(),
        };
        self.store
            .adjust_grade(assignment.id, user, points, &cause)
            .await?;
        self.courses.notify();
        Ok(assignment_row(
            &name,
            &assignment,
            &self.standing(assignment.id, user).await?,
        ))
    }

    /// Zips every attempt at an assignment as `USER/ATTEMPT/FILE`, except those of the staff.
    pub async fn archive(&self, actor: &User, course: &str, assignment: &str) -> Result<Archive> {
        let (access, assignment) = self
            .assignments
            .find(actor, Action::Grade, course, assignment)
            .await?;
        let permit = self.contents.limits.archives.acquire(actor.id).await;
        let files = self.store.handed_in_files(assignment.id).await?;
        let folders = files
            .into_iter()
            .chunk_by(|handed_in| format!("{}/{}/", handed_in.user, handed_in.attempt))
            .into_iter()
            .map(|(folder, files)| (folder, files.map(|handed_in| handed_in.file).collect()))
            .collect();
        let name = format!("{}-{}", access.course.name, assignment.name);
        self.contents
            .archive_folders(permit, &name, "", folders)
            .await
    }
}

//! Grades, the extensions and adjustments that bear on them, and the record of their changes.
//!
//! Every transaction that may change a grade ends with [`refresh_grades`].

use std::collections::{BTreeMap, HashMap};

use skep_courses::Schedule;
use skep_courses::grades::{Attempt, Extension, Grade, grade, rounded};
use skep_courses::rest::GradeChange;
use skep_model::{Timestamp, UserId, UserName};
use sqlx::{SqliteConnection, SqliteExecutor};

use crate::{Result, Store, from_json, parse};

/// Why grades may change, for their history.
pub struct GradeCause<'a> {
    /// This is `None` if the change comes from grading a hand-in.
    pub by: Option<&'a UserName>,
    pub reason: &'a str,
    pub at: Timestamp,
}

/// Returns the bounds of the users' ids that a query is about. As a range, the condition lets the
/// index serve both one user and all of them.
pub(crate) fn id_range(user: Option<UserId>) -> (i64, i64) {
    user.map_or((0, i64::MAX), |user| (user.0, user.0))
}

pub(crate) async fn stored_grades(
    db: impl SqliteExecutor<'_>,
    assignment: i64,
    user: Option<UserId>,
) -> Result<HashMap<UserId, Grade>> {
    let (first, last) = id_range(user);
    let rows = sqlx::query!(
        "SELECT user_id, points, hand_in_id, late_penalty, adjustment FROM grades
         WHERE assignment_id = ? AND user_id BETWEEN ? AND ?",
        assignment,
        first,
        last
    );
    let mut grades = HashMap::new();
    for row in rows.fetch_all(db).await? {
        let grade = Grade {
            points: row.points,
            hand_in: row.hand_in_id,
            late_penalty: row.late_penalty,
            adjustment: row.adjustment,
        };
        grades.insert(UserId(row.user_id), grade);
    }
    Ok(grades)
}

async fn stored_extensions(
    db: impl SqliteExecutor<'_>,
    assignment: i64,
    user: Option<UserId>,
) -> Result<HashMap<UserId, Extension>> {
    let (first, last) = id_range(user);
    let rows = sqlx::query!(
        "SELECT user_id, due, extra_attempts FROM extensions
         WHERE assignment_id = ? AND user_id BETWEEN ? AND ?",
        assignment,
        first,
        last
    );
    let mut extensions = HashMap::new();
    for row in rows.fetch_all(db).await? {
        let extension = Extension {
            due: row.due.map(Timestamp::from_millis),
            extra_attempts: row.extra_attempts as u32,
        };
        extensions.insert(UserId(row.user_id), extension);
    }
    Ok(extensions)
}

/// Returns the attempts by the id of their user, the oldest first.
async fn stored_attempts(
    db: &mut SqliteConnection,
    assignment: i64,
    user: Option<UserId>,
) -> Result<BTreeMap<i64, Vec<Attempt>>> {
    let (first, last) = id_range(user);
    let rows = sqlx::query!(
        r#"SELECT id AS "id!", user_id, handed_in_at, points FROM hand_ins
           WHERE assignment_id = ? AND user_id BETWEEN ? AND ? AND attempt IS NOT NULL
           ORDER BY user_id, attempt"#,
        assignment,
        first,
        last
    );
    let mut attempts: BTreeMap<i64, Vec<Attempt>> = BTreeMap::new();
    for row in rows.fetch_all(db).await? {
        attempts.entry(row.user_id).or_default().push(Attempt {
            hand_in: row.id,
            at: Timestamp::from_millis(row.handed_in_at),
            points: row.points,
        });
    }
    Ok(attempts)
}

/// A grade before and after it was worked out again.
struct Regraded {
    user: UserId,
    before: Grade,
    after: Grade,
}

/// Works grades out from the hand-ins and the extensions, with `added` more points of adjustment.
async fn work_out(
    db: &mut SqliteConnection,
    assignment: i64,
    user: Option<UserId>,
    added: f64,
) -> Result<Vec<Regraded>> {
    let schedule = sqlx::query_scalar!(
        r#"SELECT definition -> 'schedule' AS "schedule!: String" FROM assignments WHERE id = ?"#,
        assignment
    );
    let Some(schedule) = schedule.fetch_optional(&mut *db).await? else {
        return Ok(Vec::new());
    };
    let schedule: Schedule = from_json(&schedule)?;
    let stored = stored_grades(&mut *db, assignment, user).await?;
    let extensions = stored_extensions(&mut *db, assignment, user).await?;
    let mut attempts = stored_attempts(db, assignment, user).await?;
    for user in stored.keys().chain(&user) {
        attempts.entry(user.0).or_default();
    }

    let regrade = |(id, attempts): (i64, Vec<Attempt>)| {
        let user = UserId(id);
        let before = stored.get(&user).copied().unwrap_or_default();
        let extension = extensions.get(&user).copied().unwrap_or_default();
        let after = grade(
            &schedule.extended(extension),
            &attempts,
            rounded(before.adjustment + added),
        );
        Regraded {
            user,
            before,
            after,
        }
    };
    Ok(attempts.into_iter().map(regrade).collect())
}

async fn save(
    db: &mut SqliteConnection,
    assignment: i64,
    regraded: &Regraded,
    cause: &GradeCause<'_>,
) -> Result<()> {
    let Regraded {
        user,
        before,
        after,
    } = regraded;
    if before == after {
        return Ok(());
    }
    sqlx::query!(
        "INSERT OR REPLACE INTO grades VALUES (?, ?, ?, ?, ?, ?)",
        assignment,
        user.0,
        after.points,
        after.hand_in,
        after.late_penalty,
        after.adjustment
    )
    .execute(&mut *db)
    .await?;

    // An adjustment is recorded even if the points stay as they are, such as at zero.
    if before.points != after.points || before.adjustment != after.adjustment {
        sqlx::query!(
            "INSERT INTO grade_changes
                (course_id, assignment, user_id, old_points, new_points, author, reason, at)
             SELECT course_id, name, ?, ?, ?, ?, ?, ? FROM assignments WHERE id = ?",
            user.0,
            before.points,
            after.points,
            cause.by.map(UserName::as_str),
            cause.reason,
            cause.at.millis(),
            assignment
        )
        .execute(db)
        .await?;
    }
    Ok(())
}

/// Works out one user's grade again, or everybody's, and records each change of points.
pub(crate) async fn refresh_grades(
    db: &mut SqliteConnection,
    assignment: i64,
    user: Option<UserId>,
    cause: &GradeCause<'_>,
) -> Result<()> {
    for regraded in work_out(db, assignment, user, 0.0).await? {
        save(db, assignment, &regraded, cause).await?;
    }
    Ok(())
}

/// Whether the user has work or a grade in any course, which deleting them would lose.
pub(crate) async fn has_course_work(db: &mut SqliteConnection, user: UserId) -> Result<bool> {
    let found = sqlx::query_scalar!(
        r#"SELECT EXISTS (SELECT 1 FROM hand_ins WHERE user_id = ?1)
            OR EXISTS (SELECT 1 FROM grade_changes WHERE user_id = ?1) AS "found!: bool""#,
        user.0
    );
    Ok(found.fetch_one(db).await?)
}

impl Store {
    pub async fn grade(&self, assignment: i64, user: UserId) -> Result<Grade> {
        let mut grades = stored_grades(&self.readers, assignment, Some(user)).await?;
        Ok(grades.remove(&user).unwrap_or_default())
    }

    /// A user who has no extension gets one that changes nothing.
    pub async fn extension(&self, assignment: i64, user: UserId) -> Result<Extension> {
        let mut extensions = stored_extensions(&self.readers, assignment, Some(user)).await?;
        Ok(extensions.remove(&user).unwrap_or_default())
    }

    pub async fn extensions(&self, assignment: i64) -> Result<HashMap<UserId, Extension>> {
        stored_extensions(&self.readers, assignment, None).await
    }

    /// Gives the users this extension, in place of any earlier one.
    pub async fn set_extensions(
        &self,
        assignment: i64,
        users: &[UserId],
        extension: Extension,
        cause: &GradeCause<'_>,
    ) -> Result<()> {
        let mut transaction = self.begin().await?;
        for user in users {
            sqlx::query!(
                "DELETE FROM extensions WHERE assignment_id = ? AND user_id = ?",
                assignment,
                user.0
            )
            .execute(&mut *transaction)
            .await?;
            if extension != Extension::default() {
                sqlx::query!(
                    "INSERT INTO extensions SELECT id, ?, ?, ? FROM assignments WHERE id = ?",
                    user.0,
                    extension.due.map(Timestamp::millis),
                    extension.extra_attempts,
                    assignment
                )
                .execute(&mut *transaction)
                .await?;
            }
            refresh_grades(&mut transaction, assignment, Some(*user), cause).await?;
        }
        Ok(transaction.commit().await?)
    }

    /// Adds points to a user's grade, or takes some away.
    pub async fn adjust_grade(
        &self,
        assignment: i64,
        user: UserId,
        points: f64,
        cause: &GradeCause<'_>,
    ) -> Result<()> {
        let mut transaction = self.begin().await?;
        for regraded in work_out(&mut transaction, assignment, Some(user), points).await? {
            save(&mut transaction, assignment, &regraded, cause).await?;
        }
        Ok(transaction.commit().await?)
    }

    /// Lists the newest changes first. It leaves out the staff's, unless it is asked for one user's.
    pub async fn grade_changes(
        &self,
        course: i64,
        user: Option<UserId>,
        limit: u32,
    ) -> Result<Vec<GradeChange>> {
        let (first, last) = id_range(user);
        let rows = sqlx::query!(
            r#"SELECT at AS "at!", users.name AS "name!", assignment AS "assignment!", old_points,
                new_points, author, reason AS "reason!"
               FROM grade_changes JOIN users ON users.id = user_id
               WHERE course_id = ?1 AND user_id BETWEEN ?2 AND ?3 AND (?2 = ?3 OR users.name NOT IN
                (SELECT user_name FROM course_members WHERE course_id = ?1 AND role != 'student'))
               ORDER BY grade_changes.id DESC LIMIT ?4"#,
            course,
            first,
            last,
            limit
        );
        let mut changes = Vec::new();
        for row in rows.fetch_all(&self.readers).await? {
            changes.push(GradeChange {
                at: Timestamp::from_millis(row.at),
                user: parse(&row.name)?,
                assignment: parse(&row.assignment)?,
                before: row.old_points,
                after: row.new_points,
                by: row.author.as_deref().map(parse).transpose()?,
                reason: row.reason,
            });
        }
        Ok(changes)
    }
}

//! Makes, finds, changes and deletes courses.

use skep_courses::Slug;
use skep_courses::rest::CourseRole;
use skep_model::{Timestamp, User, UserId};
use sqlx::SqliteConnection;

use crate::courses::members::{self, MemberLists};
use crate::{Result, Store, parse};

/// The most courses that one user who is no admin may have made.
pub const MAX_COURSES_PER_USER: u32 = 200;

#[derive(Debug, Clone)]
pub struct CourseRecord {
    pub id: i64,
    pub name: Slug,
    pub title: String,
    pub is_open: bool,
    pub join_secret: Option<String>,
    /// This is `None` if Skep made the course, or if its maker has been deleted.
    pub created_by: Option<UserId>,
    pub created_at: Timestamp,
}

/// A change to a course. A field that is `None` stays as it is.
#[derive(Default)]
pub struct CourseUpdate {
    pub title: Option<String>,
    pub is_open: Option<bool>,
    pub join_secret: Option<Option<String>>,
    pub members: MemberLists,
    /// The change is refused if it leaves the course without a teacher.
    pub needs_teacher: bool,
}

/// Why a course was not made or changed.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum CourseRefusal {
    NameTaken,
    /// The course has just been deleted.
    Gone,
    TooManyCourses,
    TooManyMembers,
    LastTeacher,
}

struct CourseRow {
    id: i64,
    name: String,
    title: String,
    is_open: i64,
    join_secret: Option<String>,
    created_by: Option<i64>,
    created_at: i64,
}

impl CourseRow {
    fn into_record(self) -> Result<CourseRecord> {
        Ok(CourseRecord {
            id: self.id,
            name: parse(&self.name)?,
            title: self.title,
            is_open: self.is_open != 0,
            join_secret: self.join_secret,
            created_by: self.created_by.map(UserId),
            created_at: Timestamp::from_millis(self.created_at),
        })
    }
}

async fn apply(
    db: &mut SqliteConnection,
    course: i64,
    update: &CourseUpdate,
) -> Result<Option<CourseRefusal>> {
    let changed = sqlx::query!(
        "UPDATE courses SET title = coalesce(?2, title), is_open = coalesce(?3, is_open),
            join_secret = iif(?4, ?5, join_secret)
         WHERE id = ?1",
        course,
        update.title.as_deref(),
        update.is_open,
        update.join_secret.is_some(),
        update.join_secret.clone().flatten()
    );
    if changed.execute(&mut *db).await?.rows_affected() == 0 {
        return Ok(Some(CourseRefusal::Gone));
    }
    members::replace(db, course, &update.members).await?;
    if update.needs_teacher && !members::has_teacher(db, course).await? {
        return Ok(Some(CourseRefusal::LastTeacher));
    }
    Ok(None)
}

impl Store {
    pub async fn course(&self, id: i64) -> Result<Option<CourseRecord>> {
        let row = sqlx::query_as!(CourseRow, "SELECT * FROM courses WHERE id = ?", id);
        let row = row.fetch_optional(&self.readers).await?;
        row.map(CourseRow::into_record).transpose()
    }

    pub async fn course_named(&self, name: &str) -> Result<Option<CourseRecord>> {
        let row = sqlx::query_as!(CourseRow, "SELECT * FROM courses WHERE name = ?", name);
        let row = row.fetch_optional(&self.readers).await?;
        row.map(CourseRow::into_record).transpose()
    }

    pub async fn course_with_join_secret(&self, secret: &str) -> Result<Option<CourseRecord>> {
        let row = sqlx::query_as!(
            CourseRow,
            "SELECT * FROM courses WHERE join_secret = ?",
            secret
        );
        let row = row.fetch_optional(&self.readers).await?;
        row.map(CourseRow::into_record).transpose()
    }

    /// Lists by name the user's courses and the open ones, or else all, each with the user's role.
    pub async fn courses_for(
        &self,
        user: &User,
        lists_all: bool,
    ) -> Result<Vec<(CourseRecord, Option<CourseRole>)>> {
        let rows = sqlx::query_as!(
            CourseRow,
            "SELECT * FROM courses
             WHERE ?3 OR is_open
                OR id IN (SELECT course_id FROM course_members WHERE user_name = ?1)
                OR id IN (SELECT course_id FROM course_groups JOIN memberships USING (group_name)
                          WHERE user_id = ?2)
             ORDER BY name",
            user.name.as_str(),
            user.id.0,
            lists_all
        );
        let mut courses = Vec::new();
        for row in rows.fetch_all(&self.readers).await? {
            let role = self.course_role(row.id, user).await?;
            courses.push((row.into_record()?, role));
        }
        Ok(courses)
    }

    /// Makes a course, and returns its id. Its title is its name, unless the update has one.
    pub async fn add_course(
        &self,
        name: &Slug,
        maker: Option<&User>,
        update: &CourseUpdate,
        at: Timestamp,
    ) -> Result<std::result::Result<i64, CourseRefusal>> {
        let mut transaction = self.begin().await?;
        if let Some(maker) = maker
            && !maker.is_admin()
        {
            let made = sqlx::query_scalar!(
                "SELECT count(*) FROM courses WHERE created_by = ?",
                maker.id.0
            );
            if made.fetch_one(&mut *transaction).await? >= MAX_COURSES_PER_USER.into() {
                return Ok(Err(CourseRefusal::TooManyCourses));
            }
        }

        let insert = sqlx::query_scalar!(
            r#"INSERT INTO courses (name, title, is_open, created_by, created_at)
               VALUES (?1, ?1, 0, ?2, ?3) ON CONFLICT DO NOTHING RETURNING id AS "id!""#,
            name.as_str(),
            maker.map(|maker| maker.id.0),
            at.millis()
        );
        let Some(id) = insert.fetch_optional(&mut *transaction).await? else {
            return Ok(Err(CourseRefusal::NameTaken));
        };
        if let Some(refusal) = apply(&mut transaction, id, update).await? {
            return Ok(Err(refusal));
        }
        transaction.commit().await?;
        Ok(Ok(id))
    }

    pub async fn change_course(
        &self,
        course: i64,
        update: &CourseUpdate,
    ) -> Result<Option<CourseRefusal>> {
        let mut transaction = self.begin().await?;
        let refusal = apply(&mut transaction, course, update).await?;
        if refusal.is_none() {
            transaction.commit().await?;
        }
        Ok(refusal)
    }

    /// Deletes a course with all of its assignments, quizzes, hand-ins and grades.
    pub async fn delete_course(&self, course: i64) -> Result<()> {
        sqlx::query!("DELETE FROM courses WHERE id = ?", course)
            .execute(&self.writer)
            .await?;
        Ok(())
    }
}

//! Who belongs to a course, by name or through a group, and under which nickname.
//!
//! A member has one role. A role that is given by name wins over being a student through a group.

use std::collections::HashSet;

use skep_courses::rest::CourseRole;
use skep_model::{User, UserId, UserName};
use sqlx::SqliteConnection;

use crate::courses::records::CourseRefusal;
use crate::{Result, Store, parse, to_json};

/// The most members that lists may give a course. Users who join by themselves are not limited.
pub const MAX_COURSE_MEMBERS: usize = 10_000;

#[derive(Debug, Clone)]
pub struct MemberRecord {
    pub name: UserName,
    pub role: CourseRole,
    /// This is `None` until somebody has an account of this name.
    pub user: Option<UserId>,
    /// The group through which they are a student, if they are not named themselves.
    pub group: Option<String>,
}

/// A group whose members are students.
pub struct CourseGroup {
    pub name: String,
    /// Whether the staff see all of its members, or only those who have taken part.
    pub is_listed: bool,
}

/// Each list that is given replaces the earlier one. Somebody who is in several gets the highest
/// role, and the list of students takes nobody's role away.
#[derive(Default)]
pub struct MemberLists {
    pub teachers: Option<Vec<UserName>>,
    pub assistants: Option<Vec<UserName>>,
    pub students: Option<Vec<UserName>>,
    pub groups: Option<Vec<CourseGroup>>,
}

pub(crate) async fn replace(
    db: &mut SqliteConnection,
    course: i64,
    lists: &MemberLists,
) -> Result<()> {
    let lowest_first = [
        (CourseRole::Student, &lists.students),
        (CourseRole::Assistant, &lists.assistants),
        (CourseRole::Teacher, &lists.teachers),
    ];
    for (role, names) in lowest_first {
        if names.is_some() {
            sqlx::query!(
                "DELETE FROM course_members WHERE course_id = ? AND role = ?",
                course,
                role.to_string()
            )
            .execute(&mut *db)
            .await?;
        }
    }
    for (role, names) in lowest_first {
        add(db, course, role, names.as_deref().unwrap_or_default()).await?;
    }
    if let Some(groups) = &lists.groups {
        replace_groups(db, course, groups).await?;
    }
    Ok(())
}

/// Returns the names that got the role. A member is never made a student.
async fn add(
    db: &mut SqliteConnection,
    course: i64,
    role: CourseRole,
    names: &[UserName],
) -> Result<Vec<String>> {
    let insert = sqlx::query_scalar!(
        r#"INSERT INTO course_members SELECT ?1, value, ?2 FROM json_each(?3) WHERE true
           ON CONFLICT DO UPDATE SET role = ?2 WHERE ?2 != 'student'
           RETURNING user_name AS "name!: String""#,
        course,
        role.to_string(),
        to_json(&names)
    );
    Ok(insert.fetch_all(db).await?)
}

/// A group that is listed stays so, whoever names it again.
async fn replace_groups(
    db: &mut SqliteConnection,
    course: i64,
    groups: &[CourseGroup],
) -> Result<()> {
    let names = Vec::from_iter(groups.iter().map(|group| &group.name));
    sqlx::query!(
        "DELETE FROM course_groups
         WHERE course_id = ? AND group_name NOT IN (SELECT value FROM json_each(?))",
        course,
        to_json(&names)
    )
    .execute(&mut *db)
    .await?;
    for group in groups {
        sqlx::query!(
            "INSERT INTO course_groups VALUES (?1, ?2, ?3)
             ON CONFLICT DO UPDATE SET is_listed = is_listed OR ?3",
            course,
            group.name,
            group.is_listed
        )
        .execute(&mut *db)
        .await?;
    }
    Ok(())
}

pub(crate) async fn has_teacher(db: &mut SqliteConnection, course: i64) -> Result<bool> {
    let teachers = sqlx::query_scalar!(
        "SELECT count(*) FROM course_members WHERE course_id = ? AND role = 'teacher'",
        course
    );
    Ok(teachers.fetch_one(db).await? > 0)
}

/// A deleted group's courses must not pass to a new group of the same name.
pub(crate) async fn delete_of_group(db: &mut SqliteConnection, group: &str) -> Result<()> {
    sqlx::query!("DELETE FROM course_groups WHERE group_name = ?", group)
        .execute(db)
        .await?;
    Ok(())
}

impl Store {
    /// Whether some course has a member of this name, with or without an account.
    pub async fn is_named_in_a_course(&self, name: &UserName) -> Result<bool> {
        let course = sqlx::query_scalar!(
            "SELECT course_id FROM course_members WHERE user_name = ? LIMIT 1",
            name.as_str()
        );
        Ok(course.fetch_optional(&self.readers).await?.is_some())
    }

    pub async fn course_role(&self, course: i64, user: &User) -> Result<Option<CourseRole>> {
        let role = sqlx::query_scalar!(
            r#"SELECT coalesce(
                (SELECT role FROM course_members WHERE course_id = ?1 AND user_name = ?2),
                (SELECT 'student' FROM course_groups JOIN memberships USING (group_name)
                 WHERE course_id = ?1 AND user_id = ?3)
               ) AS "role?: String""#,
            course,
            user.name.as_str(),
            user.id.0
        );
        let role = role.fetch_one(&self.readers).await?;
        role.as_deref().map(parse).transpose()
    }

    /// Lists the teachers and the assistants by name.
    pub async fn course_staff(&self, course: i64) -> Result<Vec<(UserName, CourseRole)>> {
        let rows = sqlx::query!(
            "SELECT user_name, role FROM course_members
             WHERE course_id = ? AND role != 'student' ORDER BY user_name",
            course
        );
        let rows = rows.fetch_all(&self.readers).await?;
        rows.iter()
            .map(|row| Ok((parse(&row.user_name)?, parse(&row.role)?)))
            .collect()
    }

    /// Lists by name the members whom the staff may see. That leaves out those of a group that is
    /// not listed, until they have sent in work or have a grade.
    pub async fn course_members(&self, course: i64) -> Result<Vec<MemberRecord>> {
        let rows = sqlx::query!(
            r#"SELECT name AS "name!: String", role AS "role!: String", user AS "user?: i64",
                group_name AS "group_name?: String"
               FROM (
                SELECT coalesce(users.name, user_name) AS name, course_members.role,
                    users.id AS user, NULL AS group_name
                FROM course_members LEFT JOIN users ON users.name = user_name
                WHERE course_id = ?1
                UNION ALL
                SELECT users.name, 'student', users.id, min(group_name)
                FROM course_groups JOIN memberships USING (group_name)
                    JOIN users ON users.id = memberships.user_id
                WHERE course_id = ?1
                    AND users.name NOT IN (SELECT user_name FROM course_members WHERE course_id = ?1)
                    AND (is_listed
                        OR users.id IN (SELECT user_id FROM grade_changes WHERE course_id = ?1)
                        OR users.id IN (SELECT user_id FROM hand_ins WHERE assignment_id IN
                            (SELECT id FROM assignments WHERE course_id = ?1)))
                GROUP BY users.id
               )
               ORDER BY name COLLATE NOCASE"#,
            course
        );
        let mut members = Vec::new();
        for row in rows.fetch_all(&self.readers).await? {
            members.push(MemberRecord {
                name: parse(&row.name)?,
                role: parse(&row.role)?,
                user: row.user.map(UserId),
                group: row.group_name,
            });
        }
        Ok(members)
    }

    /// Lists those of [`Self::course_members`] who are students. They are the ones in the grades.
    pub async fn course_students(&self, course: i64) -> Result<Vec<MemberRecord>> {
        let mut members = self.course_members(course).await?;
        members.retain(|member| member.role == CourseRole::Student);
        Ok(members)
    }

    pub async fn course_groups(&self, course: i64) -> Result<Vec<String>> {
        let names = sqlx::query_scalar!(
            "SELECT group_name FROM course_groups WHERE course_id = ? ORDER BY group_name",
            course
        );
        Ok(names.fetch_all(&self.readers).await?)
    }

    /// Makes students of those who are no members yet, and returns their names.
    pub async fn add_students(
        &self,
        course: i64,
        names: &[UserName],
        max_members: usize,
    ) -> Result<std::result::Result<HashSet<String>, CourseRefusal>> {
        let mut transaction = self.begin().await?;
        let members = sqlx::query_scalar!(
            r#"SELECT (SELECT count(*) FROM course_members WHERE course_id = id) AS "count!: i64"
               FROM courses WHERE id = ?"#,
            course
        );
        let Some(members) = members.fetch_optional(&mut *transaction).await? else {
            return Ok(Err(CourseRefusal::Gone));
        };
        let added = add(&mut transaction, course, CourseRole::Student, names).await?;
        if !added.is_empty() && members as usize + added.len() > max_members {
            return Ok(Err(CourseRefusal::TooManyMembers));
        }
        transaction.commit().await?;
        Ok(Ok(HashSet::from_iter(added)))
    }

    /// Takes a member out of a course. Their hand-ins and grades stay, for when they return.
    pub async fn remove_member(
        &self,
        course: i64,
        name: &UserName,
        needs_teacher: bool,
    ) -> Result<Option<CourseRefusal>> {
        let mut transaction = self.begin().await?;
        let had_teacher = has_teacher(&mut transaction, course).await?;
        sqlx::query!(
            "DELETE FROM course_members WHERE course_id = ? AND user_name = ?",
            course,
            name.as_str()
        )
        .execute(&mut *transaction)
        .await?;
        if needs_teacher && had_teacher && !has_teacher(&mut transaction, course).await? {
            return Ok(Some(CourseRefusal::LastTeacher));
        }
        sqlx::query!(
            "DELETE FROM nicknames
             WHERE course_id = ? AND user_id = (SELECT id FROM users WHERE name = ?)",
            course,
            name.as_str()
        )
        .execute(&mut *transaction)
        .await?;
        transaction.commit().await?;
        Ok(None)
    }

    pub async fn nickname(&self, course: i64, user: UserId) -> Result<Option<String>> {
        let nickname = sqlx::query_scalar!(
            "SELECT nickname FROM nicknames WHERE course_id = ? AND user_id = ?",
            course,
            user.0
        );
        Ok(nickname.fetch_optional(&self.readers).await?)
    }

    pub async fn nicknames(&self, course: i64) -> Result<Vec<(UserId, String)>> {
        let rows = sqlx::query!(
            "SELECT user_id, nickname FROM nicknames WHERE course_id = ?",
            course
        );
        let rows = rows.fetch_all(&self.readers).await?;
        Ok(rows
            .into_iter()
            .map(|row| (UserId(row.user_id), row.nickname))
            .collect())
    }

    /// Returns false if somebody else in the course has the nickname.
    pub async fn set_nickname(
        &self,
        course: i64,
        user: UserId,
        nickname: Option<&str>,
    ) -> Result<bool> {
        let mut transaction = self.begin().await?;
        sqlx::query!(
            "DELETE FROM nicknames WHERE course_id = ? AND user_id = ?",
            course,
            user.0
        )
        .execute(&mut *transaction)
        .await?;
        if let Some(nickname) = nickname {
            let insert = sqlx::query!(
                "INSERT OR IGNORE INTO nicknames VALUES (?, ?, ?)",
                course,
                user.0,
                nickname
            );
            if insert.execute(&mut *transaction).await?.rows_affected() == 0 {
                return Ok(false);
            }
        }
        transaction.commit().await?;
        Ok(true)
    }
}

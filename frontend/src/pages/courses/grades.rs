//! The gradebook of a course, and the history of its grades. A student sees only their own.

use std::collections::{BTreeMap, HashMap};

use askama::Template;
use axum::extract::State;
use serde::Deserialize;
use skep_courses::rest::{Course, GradeChange, GradeRow, WorkKind};
use skep_engine::Engine;
use skep_model::{Action, UserName};

use super::{assignment_url, course_url};
use crate::web::extract::{Path, Query};
use crate::web::page::{Result, html, query_string};
use crate::web::pager::{Pager, Position};
use crate::web::session::Visitor;

const CHANGES_PER_PAGE: usize = 100;

/// One student's grades, in the order of the gradebook's columns.
struct StudentGrades {
    user: UserName,
    grades: Vec<Option<GradeRow>>,
    total: f64,
}

#[derive(Template)]
#[template(path = "courses/grades.html")]
struct GradesPage {
    visitor: Visitor,
    course: Course,
    /// Each assignment and quiz is represented by the first grade that there is for it.
    columns: Vec<GradeRow>,
    students: Vec<StudentGrades>,
    max_total: f64,
}

impl GradesPage {
    fn new(visitor: Visitor, course: Course, rows: Vec<GradeRow>) -> Self {
        let mut columns: Vec<GradeRow> = Vec::new();
        let mut by_user: BTreeMap<UserName, HashMap<_, GradeRow>> = BTreeMap::new();
        for row in rows {
            if !columns
                .iter()
                .any(|column| column.assignment == row.assignment)
            {
                columns.push(row.clone());
            }
            by_user
                .entry(row.user.clone())
                .or_default()
                .insert(row.assignment.clone(), row);
        }
        let students = by_user
            .into_iter()
            .map(|(user, mut grades)| StudentGrades {
                user,
                total: grades.values().map(|grade| grade.points).sum(),
                grades: columns
                    .iter()
                    .map(|column| grades.remove(&column.assignment))
                    .collect(),
            })
            .collect();
        Self {
            max_total: columns.iter().map(|column| column.max_points).sum(),
            visitor,
            course,
            columns,
            students,
        }
    }

    fn work_url(&self, grade: &GradeRow) -> String {
        match grade.kind {
            WorkKind::Assignment => assignment_url(&self.course.name, &grade.assignment),
            WorkKind::Quiz => format!(
                "{}/quizzes/{}",
                course_url(&self.course.name),
                grade.assignment
            ),
        }
    }
}

pub(super) async fn show(
    State(engine): State<Engine>,
    visitor: Visitor,
    Path(name): Path<String>,
) -> Result {
    let course = engine.courses.lookup.get(&visitor.user, &name).await?;
    let rows = engine
        .courses
        .gradebook
        .grades(&visitor.user, &name)
        .await?;
    Ok(html(&GradesPage::new(visitor, course, rows)))
}

#[derive(Default, Deserialize, serde::Serialize)]
#[serde(default)]
pub(super) struct HistoryQuery {
    user: Option<String>,
    skip: usize,
}

#[derive(Template)]
#[template(path = "courses/history.html")]
struct HistoryPage {
    visitor: Visitor,
    course: Course,
    /// The one student whose history this is, if it is not that of the whole class.
    student: Option<String>,
    changes: Vec<GradeChange>,
    pager: Pager,
}

pub(super) async fn history(
    State(engine): State<Engine>,
    visitor: Visitor,
    Path(name): Path<String>,
    Query(query): Query<HistoryQuery>,
) -> Result {
    let course = engine.courses.lookup.get(&visitor.user, &name).await?;
    let student = query.user;
    let all = engine
        .courses
        .gradebook
        .history(&visitor.user, &name, student.as_deref())
        .await?;

    let total = all.len() as u64;
    let skipped = query.skip.min(all.len());
    let changes: Vec<_> = all
        .into_iter()
        .skip(skipped)
        .take(CHANGES_PER_PAGE)
        .collect();
    let position = Position {
        skipped: skipped as u64,
        page_size: CHANGES_PER_PAGE as u64,
        shown: changes.len(),
        total,
    };
    let pager = Pager::new(position, "change", |skip| {
        let query = HistoryQuery {
            user: student.clone(),
            skip: skip as usize,
        };
        format!(
            "{}/history?{}",
            course_url(&course.name),
            query_string(query)
        )
    });
    Ok(html(&HistoryPage {
        visitor,
        course,
        student,
        changes,
        pager,
    }))
}

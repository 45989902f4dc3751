//! The routes about courses, their members and their grades.

use reqwest::Method;
use skep_courses::Slug;
use skep_courses::rest::{
    Course, CourseChange, CourseCopy, CourseMember, DueWork, Enrolment, GradeChange, GradeFormat,
    GradeRow, Nickname,
};
use skep_model::UserName;
use skep_protocol::rest::List;
use tokio::io::AsyncWrite;

use crate::{Client, Error};

impl Client {
    pub async fn courses(&self) -> Result<List<Course>, Error> {
        let request = self.api(Method::GET, "courses");
        self.json(request).await
    }

    pub async fn course(&self, course: &Slug) -> Result<Course, Error> {
        let request = self.api(Method::GET, &format!("courses/{course}"));
        self.json(request).await
    }

    pub async fn set_course(&self, course: &Slug, change: &CourseChange) -> Result<Course, Error> {
        let request = self
            .api(Method::PUT, &format!("courses/{course}"))
            .json(change);
        self.json(request).await
    }

    pub async fn delete_course(&self, course: &Slug) -> Result<(), Error> {
        let request = self.api(Method::DELETE, &format!("courses/{course}"));
        self.send_without_answer(request).await
    }

    pub async fn copy_course(&self, course: &Slug, copy: &CourseCopy) -> Result<Course, Error> {
        let request = self
            .api(Method::POST, &format!("courses/{course}/copy"))
            .json(copy);
        self.json(request).await
    }

    pub async fn add_introduction(&self, course: &Slug) -> Result<Course, Error> {
        let request = self.api(Method::POST, &format!("courses/{course}/introduction"));
        self.json(request).await
    }

    pub async fn begin_self_study(&self) -> Result<Course, Error> {
        let request = self.api(Method::POST, "self-study");
        self.json(request).await
    }

    pub async fn course_members(&self, course: &Slug) -> Result<List<CourseMember>, Error> {
        let request = self.api(Method::GET, &format!("courses/{course}/members"));
        self.json(request).await
    }

    pub async fn add_class_list(&self, course: &Slug, list: Vec<u8>) -> Result<Enrolment, Error> {
        let request = self
            .api(Method::POST, &format!("courses/{course}/members"))
            .body(list);
        self.json(request).await
    }

    pub async fn remove_course_member(&self, course: &Slug, user: &UserName) -> Result<(), Error> {
        let request = self.api(Method::DELETE, &format!("courses/{course}/members/{user}"));
        self.send_without_answer(request).await
    }

    pub async fn join_open_course(&self, course: &Slug) -> Result<Course, Error> {
        let request = self.api(Method::POST, &format!("courses/{course}/join"));
        self.json(request).await
    }

    /// `secret` is the last part of a join link.
    pub async fn join_course(&self, secret: &str) -> Result<Course, Error> {
        let request = self.api(Method::POST, &format!("join/{secret}"));
        self.json(request).await
    }

    pub async fn set_nickname(
        &self,
        course: &Slug,
        nickname: Option<String>,
    ) -> Result<Course, Error> {
        let request = self
            .api(Method::PUT, &format!("courses/{course}/nickname"))
            .json(&Nickname { nickname });
        self.json(request).await
    }

    pub async fn due_work(&self) -> Result<List<DueWork>, Error> {
        let request = self.api(Method::GET, "due");
        self.json(request).await
    }

    pub async fn grades(&self, course: &Slug) -> Result<List<GradeRow>, Error> {
        let request = self.api(Method::GET, &format!("courses/{course}/grades"));
        self.json(request).await
    }

    pub async fn export_grades(
        &self,
        course: &Slug,
        format: GradeFormat,
        to: &mut (impl AsyncWrite + Unpin),
    ) -> Result<(), Error> {
        let request = self
            .api(Method::GET, &format!("courses/{course}/grades.csv"))
            .query(&[("format", format)]);
        self.download(request, to).await
    }

    pub async fn grade_changes(
        &self,
        course: &Slug,
        user: Option<&UserName>,
    ) -> Result<List<GradeChange>, Error> {
        let request = self
            .api(Method::GET, &format!("courses/{course}/grade-changes"))
            .query(&[("user", user)]);
        self.json(request).await
    }
}

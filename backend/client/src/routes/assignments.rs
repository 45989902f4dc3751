//! The routes about assignments and their hand-ins.

use std::fmt::{self, Display};
use std::str::FromStr;

use reqwest::{Method, RequestBuilder};
use skep_courses::rest::{
    AssignmentView, ClassProgress, Comment, GradeRow, HandIn, HandInKind, LeaderboardEntry,
    NewAdjustment, NewComment, NewExtension, Pushed, Regrade, Started,
};
use skep_courses::{Schedule, Slug};
use skep_model::{FilePath, Invalid, UserName};
use skep_protocol::rest::List;

use crate::multipart::with_submission;
use crate::{Client, Error, LocalFile, PartialDownload, TransferMeter};

/// Names an assignment. It is written `COURSE/ASSIGNMENT`.
#[derive(Debug, Clone)]
pub struct AssignmentId {
    pub course: Slug,
    pub name: Slug,
}

impl AssignmentId {
    /// Returns the assignment's route, with `rest` appended.
    fn route(&self, rest: &str) -> String {
        format!("courses/{}/assignments/{}{rest}", self.course, self.name)
    }
}

impl FromStr for AssignmentId {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let Some((course, name)) = text.trim_end_matches('/').split_once('/') else {
            return Err(Invalid(
                "Name the course and the assignment, as in mpi101/ring.".into(),
            ));
        };
        Ok(Self {
            course: course.parse()?,
            name: name.parse()?,
        })
    }
}

impl Display for AssignmentId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.course, self.name)
    }
}

/// Where the files of an assignment or of a hand-in come from.
pub enum FileSource {
    Local(Vec<LocalFile>),
    /// This is a folder in the user's home folder.
    Home(FilePath),
}

impl FileSource {
    fn add_to(
        &self,
        request: RequestBuilder,
        meter: &TransferMeter,
    ) -> Result<RequestBuilder, Error> {
        match self {
            Self::Local(files) => Ok(with_submission(request, None, files, meter)?),
            Self::Home(folder) => Ok(request.query(&[("folder", folder)])),
        }
    }
}

impl Client {
    pub async fn assignments(&self, course: &Slug) -> Result<List<AssignmentView>, Error> {
        let request = self.api(Method::GET, &format!("courses/{course}/assignments"));
        self.json(request).await
    }

    pub async fn assignment(
        &self,
        assignment: &AssignmentId,
        as_student: bool,
    ) -> Result<AssignmentView, Error> {
        let request = self
            .api(Method::GET, &assignment.route(""))
            .query(&[("as_student", as_student)]);
        self.json(request).await
    }

    /// Answers once the solution has passed its checks.
    pub async fn push_assignment(
        &self,
        assignment: &AssignmentId,
        files: &FileSource,
        meter: &TransferMeter,
    ) -> Result<Pushed, Error> {
        let request = self.api(Method::PUT, &assignment.route(""));
        self.json(files.add_to(request, meter)?).await
    }

    pub async fn reschedule_assignment(
        &self,
        assignment: &AssignmentId,
        schedule: &Schedule,
    ) -> Result<AssignmentView, Error> {
        let request = self
            .api(Method::PUT, &assignment.route("/schedule"))
            .json(schedule);
        self.json(request).await
    }

    pub async fn delete_assignment(&self, assignment: &AssignmentId) -> Result<(), Error> {
        let request = self.api(Method::DELETE, &assignment.route(""));
        self.send_without_answer(request).await
    }

    pub async fn assignment_file(
        &self,
        assignment: &AssignmentId,
        path: &FilePath,
        partial: &mut PartialDownload,
        meter: &TransferMeter,
    ) -> Result<(), Error> {
        let request = self.api(Method::GET, &assignment.route(&format!("/files/{path}")));
        self.download_rest(request, partial, meter).await
    }

    pub async fn start_assignment(&self, assignment: &AssignmentId) -> Result<Started, Error> {
        let request = self.api(Method::POST, &assignment.route("/start"));
        self.json(request).await
    }

    pub async fn copy_assignment_to_home(
        &self,
        assignment: &AssignmentId,
    ) -> Result<Started, Error> {
        let request = self.api(Method::POST, &assignment.route("/copy-to-home"));
        self.json(request).await
    }

    pub async fn class_progress(&self, assignment: &AssignmentId) -> Result<ClassProgress, Error> {
        let request = self.api(Method::GET, &assignment.route("/progress"));
        self.json(request).await
    }

    pub async fn extend_assignment(
        &self,
        assignment: &AssignmentId,
        extension: &NewExtension,
    ) -> Result<(), Error> {
        let request = self
            .api(Method::POST, &assignment.route("/extensions"))
            .json(extension);
        self.send_without_answer(request).await
    }

    pub async fn adjust_grade(
        &self,
        assignment: &AssignmentId,
        adjustment: &NewAdjustment,
    ) -> Result<GradeRow, Error> {
        let request = self
            .api(Method::POST, &assignment.route("/adjustments"))
            .json(adjustment);
        self.json(request).await
    }

    pub async fn leaderboard(
        &self,
        assignment: &AssignmentId,
    ) -> Result<List<LeaderboardEntry>, Error> {
        let request = self.api(Method::GET, &assignment.route("/leaderboard"));
        self.json(request).await
    }

    pub async fn regrade(&self, assignment: &AssignmentId) -> Result<Regrade, Error> {
        let request = self.api(Method::GET, &assignment.route("/regrade"));
        self.json(request).await
    }

    pub async fn start_regrade(&self, assignment: &AssignmentId) -> Result<Regrade, Error> {
        let request = self.api(Method::POST, &assignment.route("/regrade"));
        self.json(request).await
    }

    pub async fn apply_regrade(&self, assignment: &AssignmentId) -> Result<Regrade, Error> {
        let request = self.api(Method::POST, &assignment.route("/regrade/apply"));
        self.json(request).await
    }

    pub async fn discard_regrade(&self, assignment: &AssignmentId) -> Result<(), Error> {
        let request = self.api(Method::DELETE, &assignment.route("/regrade"));
        self.send_without_answer(request).await
    }

    /// A repeated request with the same `idempotency_key` makes no second hand-in.
    pub async fn submit_hand_in(
        &self,
        assignment: &AssignmentId,
        kind: HandInKind,
        files: &FileSource,
        idempotency_key: &str,
        meter: &TransferMeter,
    ) -> Result<HandIn, Error> {
        let request = self
            .api(Method::POST, &assignment.route("/hand-ins"))
            .query(&[("check", kind == HandInKind::Check)])
            .header("Idempotency-Key", idempotency_key);
        self.json(files.add_to(request, meter)?).await
    }

    pub async fn hand_ins(
        &self,
        assignment: &AssignmentId,
        user: Option<&UserName>,
    ) -> Result<List<HandIn>, Error> {
        let request = self
            .api(Method::GET, &assignment.route("/hand-ins"))
            .query(&[("user", user)]);
        self.json(request).await
    }

    /// Answers when the hand-in is graded or `wait_s` has passed.
    pub async fn hand_in(&self, id: i64, wait_s: u32) -> Result<HandIn, Error> {
        let request = self
            .api(Method::GET, &format!("hand-ins/{id}"))
            .query(&[("wait", wait_s)]);
        self.json(request).await
    }

    pub async fn hand_in_file(
        &self,
        id: i64,
        path: &FilePath,
        partial: &mut PartialDownload,
        meter: &TransferMeter,
    ) -> Result<(), Error> {
        let request = self.api(Method::GET, &format!("hand-ins/{id}/files/{path}"));
        self.download_rest(request, partial, meter).await
    }

    pub async fn hand_in_archive(
        &self,
        assignment: &AssignmentId,
        partial: &mut PartialDownload,
        meter: &TransferMeter,
    ) -> Result<(), Error> {
        let request = self.api(Method::GET, &assignment.route("/archive"));
        self.download_rest(request, partial, meter).await
    }

    pub async fn add_comment(&self, id: i64, new: &NewComment) -> Result<Comment, Error> {
        let request = self
            .api(Method::POST, &format!("hand-ins/{id}/comments"))
            .json(new);
        self.json(request).await
    }

    pub async fn delete_comment(&self, id: i64, comment: i64) -> Result<(), Error> {
        let request = self.api(Method::DELETE, &format!("hand-ins/{id}/comments/{comment}"));
        self.send_without_answer(request).await
    }
}

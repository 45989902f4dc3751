//! A course's assignments, as teachers keep them and as students find them.

mod environments;
mod folders;
mod pushing;

use std::sync::Arc;

use skep_courses::assignment::STARTER_FOLDER;
use skep_courses::rest::{AssignmentView, CheckView, Started};
use skep_courses::{Check, Schedule};
use skep_model::{Action, FilePath, JobFile, User};
use skep_protocol::transfer::Wanted;
use skep_store::{AssignmentRecord, Store};

use crate::audit::log::AuditLog;
use crate::content::Contents;
use crate::content::download::Download;
use crate::content::quota::Quotas;
use crate::content::upload::UserUploads;
use crate::courses::grading::Grader;
use crate::courses::grading::programs::files_in;
use crate::courses::lookup::{CourseAccess, Courses};
use crate::homes::Homes;
use crate::support::now;
use crate::{Error, Result};

pub struct Assignments {
    pub(crate) store: Store,
    pub(crate) audit: Arc<AuditLog>,
    pub(crate) contents: Arc<Contents>,
    pub(crate) quotas: Arc<Quotas>,
    pub(crate) uploads: Arc<UserUploads>,
    pub(crate) homes: Arc<Homes>,
    pub(crate) courses: Arc<Courses>,
    pub(crate) grader: Arc<Grader>,
}

fn paths_of(files: Vec<JobFile>) -> Vec<FilePath> {
    files
        .into_iter()
        .map(|file| file.path)
        .filter(|path| !path.is_folder_mark())
        .collect()
}

fn work_folder(access: &CourseAccess, assignment: &AssignmentRecord) -> String {
    format!("courses/{}/{}", access.course.name, assignment.name)
}

fn is_visible(actor: &User, access: &CourseAccess, assignment: &AssignmentRecord) -> bool {
    assignment.definition.schedule.has_opened(now()) || access.may(actor, Action::Grade)
}

impl Assignments {
    /// An assignment that has not opened does not exist for a student.
    pub(crate) async fn find(
        &self,
        actor: &User,
        action: Action,
        course: &str,
        name: &str,
    ) -> Result<(CourseAccess, AssignmentRecord)> {
        let access = self.courses.find(actor, action, course).await?;
        match self.store.assignment_named(access.course.id, name).await? {
            Some(assignment) if is_visible(actor, &access, &assignment) => Ok((access, assignment)),
            _ => Err(Error::NotFound(format!(
                "assignment \"{name}\" in the course \"{}\"",
                access.course.name
            ))),
        }
    }

    /// Returns the actor's own schedule, and how many attempts they have used.
    pub(crate) async fn standing(
        &self,
        actor: &User,
        assignment: &AssignmentRecord,
    ) -> Result<(Schedule, u32)> {
        let extension = self.store.extension(assignment.id, actor.id).await?;
        let hand_ins = self.store.hand_ins(assignment.id, Some(actor.id)).await?;
        let attempts_used = hand_ins
            .iter()
            .filter_map(|hand_in| hand_in.attempt)
            .max()
            .unwrap_or(0);
        Ok((
            assignment.definition.schedule.extended(extension),
            attempts_used,
        ))
    }

    async fn view(
        &self,
        actor: &User,
        access: &CourseAccess,
        assignment: AssignmentRecord,
        as_student: bool,
    ) -> Result<AssignmentView> {
        let is_staff = access.may(actor, Action::Grade);
        let sees_all = is_staff && !as_student;
        let (schedule, attempts_used) = self.standing(actor, &assignment).await?;
        let files = self.store.assignment_files(assignment.id).await?;
        let mut actions = access.actions(actor);
        actions.retain(|&action| sees_all || action == Action::HandIn);

        let check_view = |check: &Check| CheckView {
            name: check.name.clone(),
            points: check.points,
            hidden: check.hidden,
            description: if check.hidden && !sees_all {
                Vec::new()
            } else {
                check.describe()
            },
        };
        let definition = &assignment.definition;
        Ok(AssignmentView {
            course: access.course.name.clone(),
            title: definition.title.clone(),
            max_points: definition.max_points(),
            leaderboard: definition.leaderboard,
            checks: definition.checks.iter().map(check_view).collect(),
            starter: paths_of(files_in(STARTER_FOLDER, &files)),
            files: if sees_all {
                paths_of(files)
            } else {
                Vec::new()
            },
            work_folder: work_folder(access, &assignment),
            points: self.store.grade(assignment.id, actor.id).await?.points,
            // Teachers and assistants may try an assignment at any time.
            closed_because: if sees_all {
                None
            } else {
                schedule.refusal(now(), attempts_used)
            },
            attempts_used,
            schedule,
            actions,
            pushed_at: assignment.pushed_at,
            name: assignment.name,
            task: assignment.definition.task,
        })
    }

    /// Lists the assignments in the order in which they were made.
    pub async fn list(&self, actor: &User, course: &str) -> Result<Vec<AssignmentView>> {
        let access = self.courses.find(actor, Action::View, course).await?;
        let mut views = Vec::new();
        for assignment in self.store.assignments(access.course.id).await? {
            if is_visible(actor, &access, &assignment) {
                views.push(self.view(actor, &access, assignment, false).await?);
            }
        }
        Ok(views)
    }

    /// With `as_student`, a teacher gets only what a student does.
    pub async fn get(
        &self,
        actor: &User,
        course: &str,
        name: &str,
        as_student: bool,
    ) -> Result<AssignmentView> {
        let (access, assignment) = self.find(actor, Action::View, course, name).await?;
        self.view(actor, &access, assignment, as_student).await
    }

    pub async fn delete(&self, actor: &User, course: &str, name: &str) -> Result<()> {
        let (access, assignment) = self.find(actor, Action::Delete, course, name).await?;
        self.store
            .delete_assignment(assignment.id, actor, now())
            .await?;
        let message = format!(
            "The assignment {}/{} was deleted, with its hand-ins.",
            access.course.name, assignment.name
        );
        self.audit
            .record(actor, "assignment_deleted", message)
            .await;
        self.grader.changes.send_replace(());
        Ok(())
    }

    /// Downloads a file of the assignment's folder. For a student, only the starter's files exist.
    pub async fn file(
        &self,
        actor: &User,
        course: &str,
        name: &str,
        path: &str,
        wanted: &Wanted,
    ) -> Result<Download> {
        let (access, assignment) = self.find(actor, Action::View, course, name).await?;
        let is_staff = access.may(actor, Action::Grade);
        let files = self.store.assignment_files(assignment.id).await?;
        let file = files
            .iter()
            .find(|file| {
                file.path.as_str() == path
                    && (is_staff || file.path.beneath(STARTER_FOLDER).is_some())
            })
            .ok_or_else(|| Error::NotFound(format!("file \"{path}\" in this assignment")))?;
        self.contents.download_for(actor, file, wanted).await
    }

    /// Puts the starter in the actor's home folder.
    pub async fn start(&self, actor: &User, course: &str, name: &str) -> Result<Started> {
        let (access, assignment) = self.find(actor, Action::HandIn, course, name).await?;
        let files = self.store.assignment_files(assignment.id).await?;
        self.add_missing(
            actor,
            work_folder(&access, &assignment),
            files_in(STARTER_FOLDER, &files),
        )
        .await
    }

    /// Puts the assignment's whole folder in the actor's home folder, to be edited and pushed.
    pub async fn copy_to_home(&self, actor: &User, course: &str, name: &str) -> Result<Started> {
        let (access, assignment) = self.find(actor, Action::Grade, course, name).await?;
        let folder = format!("teaching/{}/{}", access.course.name, assignment.name);
        self.add_missing(
            actor,
            folder,
            self.store.assignment_files(assignment.id).await?,
        )
        .await
    }

    /// A file that is there already has the user's own work, so it is left alone.
    async fn add_missing(
        &self,
        actor: &User,
        folder: String,
        files: Vec<JobFile>,
    ) -> Result<Started> {
        if files.is_empty() {
            let lease = self.store.blobs.lease();
            let mark = self
                .stored_file(&lease, skep_model::FOLDER_MARK.parse()?, Vec::new())
                .await?;
            self.homes
                .add_stored(actor, &folder, vec![mark], true)
                .await?;
        }

        let mut added = Vec::new();
        for file in files {
            let path = file.path.clone();
            match self
                .homes
                .add_stored(actor, &folder, vec![file], false)
                .await
            {
                Ok(_) => added.push(path),
                Err(Error::NameTaken(_)) => {}
                Err(error) => return Err(error),
            }
        }
        added.retain(|path| !path.is_folder_mark());
        Ok(Started { folder, added })
    }
}

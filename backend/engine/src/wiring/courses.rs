//! Makes the parts for courses.

use std::sync::Arc;

use super::{ContentParts, Core, JobParts};
use crate::courses::assignments::Assignments;
use crate::courses::copies::Copies;
use crate::courses::gradebook::Gradebook;
use crate::courses::grading::{Grader, Services};
use crate::courses::hand_ins::HandIns;
use crate::courses::lookup::Courses;
use crate::courses::member_lists::MemberNames;
use crate::courses::members::Members;
use crate::courses::quizzes::Quizzes;
use crate::courses::regrades::Regrades;
use crate::homes::Homes;

pub struct CourseParts {
    pub lookup: Arc<Courses>,
    pub members: Arc<Members>,
    pub assignments: Arc<Assignments>,
    pub hand_ins: Arc<HandIns>,
    pub regrades: Regrades,
    pub gradebook: Gradebook,
    pub copies: Arc<Copies>,
    pub quizzes: Arc<Quizzes>,
}

impl Core {
    pub(super) async fn courses(
        &self,
        content: &ContentParts,
        homes: &Arc<Homes>,
        jobs: &JobParts,
    ) -> skep_store::Result<CourseParts> {
        let lookup = Arc::new(Courses {
            store: self.store.clone(),
            changes: Default::default(),
        });
        let members = self.course_members(&lookup);
        let grader =
            Grader::start(self.grading_services(content, jobs), lookup.changes.clone()).await?;
        let assignments = Arc::new(Assignments {
            store: self.store.clone(),
            audit: self.audit.clone(),
            contents: content.stored.clone(),
            quotas: content.quotas.clone(),
            uploads: content.uploads.clone(),
            homes: homes.clone(),
            courses: lookup.clone(),
            grader: grader.clone(),
        });
        let hand_ins = Arc::new(HandIns {
            store: self.store.clone(),
            contents: content.stored.clone(),
            homes: homes.clone(),
            courses: lookup.clone(),
            assignments: assignments.clone(),
            grader: grader.clone(),
            storing: Default::default(),
        });
        let regrades = Regrades {
            store: self.store.clone(),
            assignments: assignments.clone(),
            grader,
        };
        let gradebook = Gradebook {
            store: self.store.clone(),
            contents: content.stored.clone(),
            courses: lookup.clone(),
            assignments: assignments.clone(),
            hand_ins: hand_ins.clone(),
        };
        let quizzes = Arc::new(Quizzes {
            store: self.store.clone(),
            audit: self.audit.clone(),
            uploads: content.uploads.clone(),
            submissions: jobs.submission.clone(),
            courses: lookup.clone(),
        });
        let copies = Arc::new(Copies {
            store: self.store.clone(),
            courses: lookup.clone(),
            members: members.clone(),
            assignments: assignments.clone(),
            quizzes: quizzes.clone(),
            installing: Default::default(),
        });
        Ok(CourseParts {
            copies,
            quizzes,
            gradebook,
            lookup,
            members,
            assignments,
            hand_ins,
            regrades,
        })
    }

    fn grading_services(&self, content: &ContentParts, jobs: &JobParts) -> Services {
        Services {
            store: self.store.clone(),
            feed: self.feed.clone(),
            running: self.running.clone(),
            limits: content.limits.clone(),
            submissions: jobs.submission.clone(),
            diagnosis: jobs.diagnosis.clone(),
            solution_runs: Default::default(),
        }
    }

    fn course_members(&self, courses: &Arc<Courses>) -> Arc<Members> {
        Arc::new(Members {
            store: self.store.clone(),
            audit: self.audit.clone(),
            courses: courses.clone(),
            names: MemberNames {
                store: self.store.clone(),
                settings: self.settings.clone(),
                feed: self.feed.clone(),
            },
        })
    }
}

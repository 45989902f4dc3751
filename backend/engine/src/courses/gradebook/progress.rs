//! How a class is doing on one assignment, and whose program is the fastest.
//!
//! Reports are read one at a time, and only a summary of each is kept.

use std::cmp::Reverse;
use std::collections::HashMap;

use skep_courses::rest::{
    CheckProgress, ClassProgress, CommonFinding, LeaderboardEntry, StudentProgress,
};
use skep_courses::{Assignment, CheckStatus, Report, Speed};
use skep_model::{Action, User, UserId};

use super::{Gradebook, assignment_row, standing_of};
use crate::{Error, Result};

/// Sums up the reports of the hand-ins that count.
struct Tally {
    checks: Vec<CheckProgress>,
    findings: Vec<CommonFinding>,
    statuses: HashMap<UserId, Vec<(String, CheckStatus)>>,
}

impl Tally {
    fn new(assignment: &Assignment) -> Self {
        let checks = assignment.checks.iter().map(|check| CheckProgress {
            name: check.name.clone(),
            passed: 0,
            failed: 0,
        });
        Self {
            checks: checks.collect(),
            findings: Vec::new(),
            statuses: HashMap::new(),
        }
    }

    fn add(&mut self, user: UserId, report: Report) {
        self.add_findings(&report);
        for result in &report.checks {
            // Until a regrade is applied, a report may have checks that the assignment has lost.
            let check = self
                .checks
                .iter_mut()
                .find(|check| check.name == result.name);
            match (check, result.status) {
                (Some(check), CheckStatus::Passed) => check.passed += 1,
                (Some(check), CheckStatus::Partial | CheckStatus::Failed) => check.failed += 1,
                (None, _) | (_, CheckStatus::NotGraded) => {}
            }
        }
        let statuses = report
            .checks
            .into_iter()
            .map(|result| (result.name, result.status));
        self.statuses.insert(user, statuses.collect());
    }

    /// Counts each kind of finding once for the report's student.
    fn add_findings(&mut self, report: &Report) {
        let failures = report
            .checks
            .iter()
            .filter_map(|result| result.failure.as_ref());
        let mut counted = Vec::new();
        for finding in failures.flat_map(|failure| &failure.findings) {
            if counted.contains(&finding.kind) {
                continue;
            }
            counted.push(finding.kind);
            match self
                .findings
                .iter_mut()
                .find(|common| common.kind == finding.kind)
            {
                Some(common) => common.students += 1,
                None => self.findings.push(CommonFinding {
                    kind: finding.kind,
                    students: 1,
                    example: finding.message.clone(),
                }),
            }
        }
    }
}

/// Returns a program's speed in its worst timed run, if it is right in every check.
fn speed_of(report: &Report) -> Option<f64> {
    // A timed check has its times only if the output was right, however slow the program was.
    let is_right = report
        .checks
        .iter()
        .all(|result| result.passed || !result.speeds.is_empty());
    if !is_right {
        return None;
    }
    let speeds = report.checks.iter().flat_map(|result| &result.speeds);
    speeds
        .map(Speed::share)
        .filter(|share| share.is_finite())
        .min_by(f64::total_cmp)
}

impl Gradebook {
    pub async fn progress(
        &self,
        actor: &User,
        course: &str,
        assignment: &str,
    ) -> Result<ClassProgress> {
        let (access, assignment) = self
            .assignments
            .find(actor, Action::Grade, course, assignment)
            .await?;
        let students = self.store.course_students(access.course.id).await?;
        let standings = self.store.standings(assignment.id, None).await?;
        let extensions = self.store.extensions(assignment.id).await?;

        let counting = Vec::from_iter(
            students
                .iter()
                .filter_map(|student| standing_of(student, &standings).grade.hand_in),
        );
        let mut tally = Tally::new(&assignment.definition);
        self.store
            .visit_reports(&counting, |user, report| tally.add(user, report))
            .await?;
        tally.checks.sort_by_key(|check| Reverse(check.failed));
        tally
            .findings
            .sort_by_key(|finding| Reverse(finding.students));

        let students = students.iter().map(|student| {
            let standing = standing_of(student, &standings);
            let checks = student.user.and_then(|user| tally.statuses.remove(&user));
            StudentProgress {
                grade: assignment_row(&student.name, &assignment, &standing),
                latest: standing.latest,
                latest_at: standing.latest_at,
                grading: standing.is_grading,
                checks: checks.unwrap_or_default(),
                extension: student.user.and_then(|user| extensions.get(&user).copied()),
            }
        });
        Ok(ClassProgress {
            students: students.collect(),
            checks: tally.checks,
            findings: tally.findings,
        })
    }

    /// Ranks the students who have chosen a nickname by their fastest hand-in that is right.
    pub async fn leaderboard(
        &self,
        actor: &User,
        course: &str,
        assignment: &str,
    ) -> Result<Vec<LeaderboardEntry>> {
        let (access, assignment) = self
            .assignments
            .find(actor, Action::View, course, assignment)
            .await?;
        if !assignment.definition.leaderboard {
            return Err(Error::NotFound(format!(
                "leaderboard for {}",
                assignment.name
            )));
        }
        let nicknames =
            HashMap::<UserId, String>::from_iter(self.store.nicknames(access.course.id).await?);
        let students = self.store.course_students(access.course.id).await?;
        let entrants = students.iter().filter_map(|student| student.user);
        let entrants = Vec::from_iter(entrants.filter(|user| nicknames.contains_key(user)));

        let mut best: HashMap<UserId, f64> = HashMap::new();
        let keep_best = |user, report: Report| {
            if let Some(speed) = speed_of(&report) {
                let known = best.entry(user).or_default();
                *known = known.max(speed);
            }
        };
        let attempts = self.store.attempt_ids(assignment.id, &entrants).await?;
        self.store.visit_reports(&attempts, keep_best).await?;

        let entry = |(user, speed)| LeaderboardEntry {
            nickname: nicknames[&user].clone(),
            speed,
            is_you: user == actor.id,
        };
        let mut entries = Vec::from_iter(best.into_iter().map(entry));
        entries.sort_by(|one, other| {
            other
                .speed
                .total_cmp(&one.speed)
                .then_with(|| one.nickname.cmp(&other.nickname))
        });
        Ok(entries)
    }
}

//! Grades a class's hand-ins again, and shows whose grades would change before any does.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use skep_courses::grades::{Attempt, grade};
use skep_courses::rest::{Regrade, RegradeChange};
use skep_model::{Action, User, UserId};
use skep_store::{AssignmentRecord, HandInRecord, Store};

use crate::courses::assignments::Assignments;
use crate::courses::grading::Grader;
use crate::support::now;
use crate::{Error, Result};

pub struct Regrades {
    pub(crate) store: Store,
    pub(crate) assignments: Arc<Assignments>,
    pub(crate) grader: Arc<Grader>,
}

impl Regrades {
    /// Begins to grade every hand-in again with today's checks.
    pub async fn start(&self, actor: &User, course: &str, name: &str) -> Result<Regrade> {
        let (_, assignment) = self
            .assignments
            .find(actor, Action::Change, course, name)
            .await?;
        self.store.start_regrade(assignment.id).await?;
        self.grader.wake_all(Some(assignment.id)).await?;
        self.view(&assignment).await
    }

    pub async fn get(&self, actor: &User, course: &str, name: &str) -> Result<Regrade> {
        let (_, assignment) = self
            .assignments
            .find(actor, Action::Grade, course, name)
            .await?;
        self.view(&assignment).await
    }

    /// Makes the new results the ones that count, and returns the changes that this made.
    pub async fn apply(&self, actor: &User, course: &str, name: &str) -> Result<Regrade> {
        let (_, assignment) = self
            .assignments
            .find(actor, Action::Change, course, name)
            .await?;
        let regrade = self.view(&assignment).await?;
        if regrade.waiting > 0
            || !self
                .store
                .apply_regrade(assignment.id, actor, now())
                .await?
        {
            return Err(Error::WrongState(
                "Some hand-ins are still being graded again. Apply the regrade once they all are."
                    .into(),
            ));
        }
        self.grader.changes.send_replace(());
        Ok(regrade)
    }

    pub async fn discard(&self, actor: &User, course: &str, name: &str) -> Result<()> {
        let (_, assignment) = self
            .assignments
            .find(actor, Action::Change, course, name)
            .await?;
        self.store.discard_regrade(assignment.id).await?;
        self.grader.changes.send_replace(());
        Ok(())
    }

    async fn view(&self, assignment: &AssignmentRecord) -> Result<Regrade> {
        let hand_ins = self.store.hand_ins(assignment.id, None).await?;

        // Teachers and assistants hand in only to try it, and are not in the grades.
        let students = self.store.course_students(assignment.course_id).await?;
        let students: HashSet<UserId> =
            students.iter().filter_map(|student| student.user).collect();
        let mut by_user: HashMap<UserId, Vec<&HandInRecord>> = HashMap::new();
        for hand_in in &hand_ins {
            if hand_in.attempt.is_some() && students.contains(&hand_in.user) {
                by_user.entry(hand_in.user).or_default().push(hand_in);
            }
        }

        let mut changes = Vec::new();
        for own in by_user.into_values() {
            if own.iter().any(|hand_in| {
                hand_in
                    .new_points
                    .is_some_and(|new| Some(new) != hand_in.points)
            }) {
                changes.extend(self.change_of(assignment, &own).await?);
            }
        }
        changes.sort_by(|one, other| one.user.cmp(&other.user));
        Ok(Regrade {
            waiting: hand_ins
                .iter()
                .filter(|hand_in| hand_in.awaits_regrade)
                .count() as u32,
            ready: hand_ins
                .iter()
                .filter(|hand_in| hand_in.new_points.is_some())
                .count() as u32,
            changes,
        })
    }

    /// `hand_ins` are all the attempts of one student.
    async fn change_of(
        &self,
        assignment: &AssignmentRecord,
        hand_ins: &[&HandInRecord],
    ) -> Result<Option<RegradeChange>> {
        let student = hand_ins[0];
        let before = self.store.grade(assignment.id, student.user).await?;
        let schedule = assignment
            .definition
            .schedule
            .extended(self.store.extension(assignment.id, student.user).await?);
        let attempt = |hand_in: &&HandInRecord| Attempt {
            hand_in: hand_in.id,
            at: hand_in.handed_in_at,
            points: hand_in.new_points.or(hand_in.points),
        };
        let after = grade(
            &schedule,
            &Vec::from_iter(hand_ins.iter().map(attempt)),
            before.adjustment,
        );

        let is_change = before.points != after.points;
        Ok(is_change.then(|| RegradeChange {
            user: student.user_name.clone(),
            before: before.points,
            after: after.points,
        }))
    }
}

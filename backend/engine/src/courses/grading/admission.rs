//! Lets only as many gradings begin as keep the cluster busy.
//!
//! If a whole class's runs were in the queue at once, the scheduler would take one from each student
//! in turn, and everybody would get their grade at the very end.

use std::pin::pin;
use std::time::Duration;

use skep_model::UserId;
use tokio::sync::{Mutex, watch};

use super::turns::Turns;

/// After this time a grading no longer counts, since it may be waiting for nodes that others do not need.
const LONGEST_HOLD: Duration = Duration::from_secs(15);

#[derive(Default)]
pub(super) struct Admission {
    /// Each user has one place in the line at a time, however many assignments they hand in to.
    users: Turns<UserId>,
    /// Those who wait line up here, in the order in which they came.
    line: Mutex<()>,
    admitted: watch::Sender<usize>,
}

struct Place<'a>(&'a watch::Sender<usize>);

impl Drop for Place<'_> {
    fn drop(&mut self) {
        self.0.send_modify(|admitted| *admitted -= 1);
    }
}

impl Admission {
    async fn take_place(&self, places: usize) -> Place<'_> {
        let _first_in_line = self.line.lock().await;
        let mut changes = self.admitted.subscribe();
        changes
            .wait_for(|&admitted| admitted < places)
            .await
            .map(drop)
            .expect("the sender is ours");
        self.admitted.send_modify(|admitted| *admitted += 1);
        Place(&self.admitted)
    }

    /// Begins the work once fewer than `places` others count.
    pub async fn run<T>(&self, user: UserId, places: usize, work: impl Future<Output = T>) -> T {
        let turn = self.users.lock(user).await;
        let place = self.take_place(places).await;
        let mut work = pin!(work);
        if let Ok(outcome) = tokio::time::timeout(LONGEST_HOLD, &mut work).await {
            return outcome;
        }
        drop(place);
        drop(turn);
        work.await
    }
}

#[cfg(test)]
mod tests {
    use std::future::{pending, ready};

    use futures_util::FutureExt;

    use super::*;

    #[tokio::test]
    async fn a_place_that_comes_free_goes_to_the_one_who_has_waited_longest() {
        let admission = Admission::default();
        let mut first = Box::pin(admission.run(UserId(1), 1, pending::<()>()));
        let mut second = Box::pin(admission.run(UserId(2), 1, ready("second")));
        let mut third = Box::pin(admission.run(UserId(3), 1, ready("third")));
        assert_eq!((&mut first).now_or_never(), None);
        assert_eq!((&mut second).now_or_never(), None);

        drop(first);
        assert_eq!((&mut third).now_or_never(), None);
        assert_eq!(second.now_or_never(), Some("second"));
        assert_eq!(third.now_or_never(), Some("third"));
    }
}

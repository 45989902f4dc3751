//! Queues, groups, reservations and labels. Everybody may read them, and admins change them.

use std::sync::Arc;
use std::time::Duration;

use jiff::tz::TimeZone;
use skep_intake::MAX_TIME_LIMIT_S;
use skep_model::words::seconds;
use skep_model::{Action, Group, Queue, Reservation, User, UserName};
use skep_protocol::rest::Changed;
use skep_queue::SetupChange;
use skep_store::Store;

use crate::access::{Resource, authorize_admin, may};
use crate::audit::log::AuditLog;
use crate::cluster::setup_audit::describe_setup_change;
use crate::cluster::usage::time_zone;
use crate::queue::commands::{Command, QueueHandle};
use crate::queue::feed::QueueFeed;
use crate::support::now;
use crate::{Error, Result};

const MAX_LABELS: usize = 64;
/// A weekly reservation leaves an hour free, so that it does not meet itself when the clocks change.
const LONGEST_WEEKLY: Duration = Duration::from_secs((7 * 24 - 1) * 3600);

pub struct ClusterSetup {
    pub(crate) store: Store,
    pub(crate) audit: Arc<AuditLog>,
    pub(crate) queue: QueueHandle,
    pub(crate) feed: Arc<QueueFeed>,
}

fn refuse(message: impl Into<String>) -> Result<()> {
    Err(Error::invalid(message))
}

fn check_queue(queue: &Queue) -> Result<()> {
    for (field, value) in [
        ("default_time_s", queue.default_time_s),
        ("max_time_s", queue.max_time_s),
        ("default_ranks", queue.default_ranks),
        ("max_cores", queue.max_cores),
        (
            "max_running_cores_per_user",
            queue.max_running_cores_per_user,
        ),
    ] {
        if value == Some(0) {
            return refuse(format!(
                "{field} must be at least 1. Leave it out for none."
            ));
        }
    }
    for time_s in queue.default_time_s.into_iter().chain(queue.max_time_s) {
        if time_s > MAX_TIME_LIMIT_S {
            return refuse(format!(
                "A time of {} is more than the 7 days that any job may have.",
                seconds(time_s)
            ));
        }
    }

    if let Some((default, max)) = queue.default_time_s.zip(queue.max_time_s)
        && default > max
    {
        return refuse(format!(
            "The default time ({}) is more than the greatest ({}).",
            seconds(default),
            seconds(max)
        ));
    }
    if let Some((default, max)) = queue.default_ranks.zip(queue.max_job_cores())
        && default > max
    {
        return refuse(format!(
            "The default number of ranks ({default}) is more than the cores that a job may have ({max})."
        ));
    }

    let has_slurm_names =
        queue.partition.is_some() || queue.account.is_some() || queue.qos.is_some();
    if queue.is_slurms() && !queue.nodes.is_empty() {
        return refuse(
            "Slurm chooses the nodes of its queues. Name a partition in place of nodes.",
        );
    }
    if !queue.is_slurms() && has_slurm_names {
        return refuse("Only a queue whose engine is slurm has a partition, an account or a QOS.");
    }
    Ok(())
}

fn check_reservation(terms: &Reservation) -> Result<()> {
    if terms.end <= terms.start {
        return refuse("A reservation must end after it starts.");
    }
    if terms.weekly && terms.end.since(terms.start) > LONGEST_WEEKLY {
        return refuse(
            "A weekly reservation must be shorter than a week. Give the end of its first week's as its end.",
        );
    }
    if !terms.weekly && terms.until.is_some() {
        return refuse("Only a weekly reservation has an \"until\".");
    }
    if terms.until.is_some_and(|until| until < terms.start) {
        return refuse("A reservation's \"until\" cannot be before its start.");
    }
    if terms.windows(now(), &TimeZone::UTC).next().is_none() {
        return refuse("That reservation would be over already.");
    }
    Ok(())
}

fn sort_without_repeats<T: Ord>(list: &mut Vec<T>) {
    list.sort();
    list.dedup();
}

impl ClusterSetup {
    pub fn queues(&self) -> Vec<Queue> {
        self.feed.setup().queues.clone()
    }

    /// A user sees only the groups that they are in.
    pub fn groups(&self, actor: &User) -> Vec<Group> {
        let setup = self.feed.setup();
        setup
            .groups
            .iter()
            .filter(|group| may(actor, Action::View, Resource::Group(group)))
            .cloned()
            .collect()
    }

    pub fn reservations(&self) -> Vec<Reservation> {
        self.feed.setup().reservations.clone()
    }

    /// Without `force`, a change that would affect jobs is refused with a list of them.
    pub async fn configure(
        &self,
        actor: &User,
        mut change: SetupChange,
        force: bool,
    ) -> Result<Changed> {
        authorize_admin(actor)?;
        self.check_and_tidy(&mut change).await?;
        let (action, mut message) = describe_setup_change(&change, &self.feed.setup());
        let reply = self
            .queue
            .ask(Command::Configure {
                change: change.into(),
                force,
            })
            .await?;

        if force {
            message += " It was forced.";
        }
        self.audit.record(actor, action, message).await;
        Ok(Changed {
            affected: reply.affected,
        })
    }

    async fn check_and_tidy(&self, change: &mut SetupChange) -> Result<()> {
        match change {
            SetupChange::Queue(queue) => {
                check_queue(queue)?;
                self.resolve_users(&mut queue.users).await
            }
            SetupChange::Group(Group { shares: 0, .. }) => refuse("shares must be at least 1."),
            SetupChange::Group(group) => self.resolve_users(&mut group.members).await,
            SetupChange::Members { added, removed, .. } => {
                self.resolve_users(added).await?;
                self.resolve_users(removed).await
            }
            SetupChange::Reservation(terms) => {
                // The zone is stored by name, so that it stays the same if the server's zone changes.
                terms.time_zone = time_zone(terms.time_zone.as_deref())?
                    .iana_name()
                    .map(Into::into);
                check_reservation(terms)?;
                self.resolve_users(&mut terms.users).await
            }
            SetupChange::Labels(_, labels) if labels.len() > MAX_LABELS => {
                refuse(format!("A node may have at most {MAX_LABELS} labels."))
            }
            SetupChange::Labels(_, labels) => {
                sort_without_repeats(labels);
                Ok(())
            }
            SetupChange::DeleteQueue(_)
            | SetupChange::DeleteGroup(_)
            | SetupChange::DeleteReservation(_) => Ok(()),
        }
    }

    /// Gives each name the letter case of its account, and refuses one that has no account.
    async fn resolve_users(&self, names: &mut Vec<UserName>) -> Result<()> {
        for name in names.iter_mut() {
            let Some(user) = self.store.user_named(name.as_str()).await? else {
                return refuse(format!("There is no user \"{name}\"."));
            };
            *name = user.name;
        }
        sort_without_repeats(names);
        Ok(())
    }
}

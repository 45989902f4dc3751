//! Queues, groups, reservations and labels. Everybody may read them, and admins change them.

use jiff::tz::TimeZone;
use skep_intake::MAX_TIME_LIMIT_S;
use skep_model::words::seconds;
use skep_model::{Group, Queue, Reservation, User, UserName};
use skep_protocol::rest::Changed;

use crate::owner::Command;
use crate::{Engine, Error, Result, SetupChange, now, require_admin, time_zone};

const MAX_LABELS: usize = 64;
const WEEK_S: u64 = 7 * 24 * 3600;

fn check_queue(queue: &Queue) -> Result<()> {
    let times = [
        ("default_time_s", queue.default_time_s),
        ("max_time_s", queue.max_time_s),
    ];
    let counts = [
        ("default_ranks", queue.default_ranks),
        ("max_cores", queue.max_cores),
        (
            "max_running_cores_per_user",
            queue.max_running_cores_per_user,
        ),
    ];
    let exceeds = |default: Option<u32>, most: Option<u32>| {
        default.zip(most).filter(|(default, most)| default > most)
    };
    Err(Error::invalid(
        if let Some((field, _)) = times
            .iter()
            .chain(&counts)
            .find(|(_, value)| *value == Some(0))
        {
            format!("{field} must be at least 1. Leave it out for none.")
        } else if let Some(time) = times
            .iter()
            .find_map(|(_, time)| time.filter(|&time| time > MAX_TIME_LIMIT_S))
        {
            format!(
                "A time of {} is more than the 7 days that any job may have.",
                seconds(time)
            )
        } else if let Some((default, most)) = exceeds(queue.default_time_s, queue.max_time_s) {
            format!(
                "The default time ({}) is more than the greatest ({}).",
                seconds(default),
                seconds(most)
            )
        } else if let Some((default, most)) = exceeds(queue.default_ranks, queue.most_cores()) {
            format!(
                "The default number of ranks ({default}) is more than the cores that a job may have ({most})."
            )
        } else if queue.is_slurms() && !queue.nodes.is_empty() {
            "Slurm chooses the nodes of its queues. Name a partition in place of nodes.".into()
        } else if !queue.is_slurms()
            && [&queue.partition, &queue.account, &queue.qos]
                .iter()
                .any(|name| name.is_some())
        {
            "Only a queue whose engine is slurm has a partition, an account or a QOS.".into()
        } else {
            return Ok(());
        },
    ))
}

fn check_reservation(terms: &mut Reservation) -> Result<()> {
    let zone = time_zone(terms.time_zone.as_deref())?;
    // By name, so that it stays the same if the server's changes.
    terms.time_zone = zone.iana_name().map(Into::into);
    Err(Error::invalid(if terms.end <= terms.start {
        "A reservation must end after it starts."
    } else if terms.weekly && terms.end.since(terms.start).as_secs() > WEEK_S - 3600 {
        "A weekly reservation must be shorter than a week. Give the end of its first week's as its end."
    } else if !terms.weekly && terms.until.is_some() {
        "Only a weekly reservation has an \"until\"."
    } else if terms.until.is_some_and(|until| until < terms.start) {
        "A reservation's \"until\" cannot be before its start."
    } else if terms.windows(now(), &TimeZone::UTC).next().is_none() {
        "That reservation would be over already."
    } else {
        return Ok(());
    }))
}

fn tidy<T: Ord>(list: &mut Vec<T>) {
    list.sort();
    list.dedup();
}

impl Engine {
    pub fn queues(&self, _actor: &User) -> Vec<Queue> {
        self.feeds.outlook().setup.queues.clone()
    }

    /// A user sees only the groups that they are in.
    pub fn groups(&self, actor: &User) -> Vec<Group> {
        let is_visible = |group: &&Group| actor.is_admin() || group.members.contains(&actor.name);
        self.feeds
            .outlook()
            .setup
            .groups
            .iter()
            .filter(is_visible)
            .cloned()
            .collect()
    }

    pub fn reservations(&self, _actor: &User) -> Vec<Reservation> {
        self.feeds.outlook().setup.reservations.clone()
    }

    /// Gives each name the letter case of its account.
    async fn resolve_users(&self, names: &mut Vec<UserName>) -> Result<()> {
        for name in names.iter_mut() {
            let user = self.store.user_named(name.as_str()).await?;
            *name = user
                .ok_or_else(|| Error::invalid(format!("There is no user \"{name}\".")))?
                .name;
        }
        tidy(names);
        Ok(())
    }

    /// Without `force`, a change that would affect jobs is refused with a list of them.
    pub async fn configure(
        &self,
        actor: &User,
        mut change: SetupChange,
        force: bool,
    ) -> Result<Changed> {
        require_admin(actor)?;
        match &mut change {
            SetupChange::Queue(queue) => {
                check_queue(queue)?;
                self.resolve_users(&mut queue.users).await?;
            }
            SetupChange::Group(Group { shares: 0, .. }) => {
                return Err(Error::invalid("shares must be at least 1."));
            }
            SetupChange::Group(group) => self.resolve_users(&mut group.members).await?,
            SetupChange::Members { added, removed, .. } => {
                self.resolve_users(added).await?;
                self.resolve_users(removed).await?;
            }
            SetupChange::Reservation(terms) => {
                check_reservation(terms)?;
                self.resolve_users(&mut terms.users).await?;
            }
            SetupChange::Labels(_, labels) if labels.len() > MAX_LABELS => {
                return Err(Error::invalid(format!(
                    "A node may have at most {MAX_LABELS} labels."
                )));
            }
            SetupChange::Labels(_, labels) => tidy(labels),
            SetupChange::DeleteQueue(_)
            | SetupChange::DeleteGroup(_)
            | SetupChange::DeleteReservation(_) => {}
        }
        let (action, message) = crate::setup_audit::describe(&change, &self.feeds.outlook().setup);
        let affected = self
            .owner
            .ask(Command::Configure {
                change: change.into(),
                force,
            })
            .await?
            .affected;
        self.record(
            actor,
            action,
            message + if force { " It was forced." } else { "" },
        )
        .await;
        Ok(Changed { affected })
    }
}

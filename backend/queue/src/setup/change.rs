//! Changes to queues, groups, reservations and labels. Each is tried on a copy, and then made whole or not at all.

use std::collections::BTreeSet;
use std::sync::Arc;

use skep_model::records::{NewAccount};
use skep_model::words::{count, join};
use skep_model::{Group, Job, Name, NodeName, Reservation, Setup, Shape, Timestamp, UserName};
use skep_protocol::rest::Affected;
use skep_scheduler::{ClusterView, Request, oversubscription_note};


use super::Queue;
use super::settling::Settler;
use crate::{Error, Result};

/// Two weekly reservations in different zones may meet in only some weeks of a year.
const WEEKS_COMPARED: usize = 54;

#[derive(Debug, Clone)]
pub enum SetupChange {
    /// In place of any of that name, as for groups and reservations.
    Queue(skep_model::Queue),
    Group(Group),
    Reservation(Reservation),
    /// Changes some of a group's members, and leaves the others as they are.
    Members {
        group: String,
        added: Vec<UserName>,
        removed: Vec<UserName>,
    },
    DeleteQueue(String),
    DeleteGroup(String),
    DeleteReservation(String),
    Labels(Vec<NodeName>, Vec<Name>),
}

/// A change to users that the scheduler must know of. It is never refused.
#[derive(Default)]
pub(crate) struct People {
    pub accounts: Vec<NewAccount>,
    pub shares: Vec<(UserName, u32)>,
    /// A group that does not exist is made. Joining wins over leaving.
    pub joins: Vec<(UserName, Name)>,
    pub leaves: Vec<(UserName, Name)>,
}

fn put<T, K: Ord>(list: &mut Vec<T>, item: T, name: impl Fn(&T) -> &K) {
    match list.binary_search_by(|other| name(other).cmp(name(&item))) {
        Ok(at) => list[at] = item,
        Err(at) => list.insert(at, item),
    }
}

fn remove<T>(
    list: &mut Vec<T>,
    kind: &str,
    wanted: &str,
    name: impl Fn(&T) -> &Name,
) -> Result<()> {
    let at = list.iter().position(|item| name(item).as_str() == wanted);
    at.map(|at| drop(list.remove(at)))
        .ok_or_else(|| Error::NotFound(format!("{kind} \"{wanted}\"")))
}

/// The known name that differs from `name` only in its letter case, unless `name` itself is known.
fn other_spelling<'a>(
    mut known: impl Iterator<Item = &'a Name> + Clone,
    name: &Name,
) -> Option<&'a Name> {
    if known.clone().any(|other| other == name) {
        return None;
    }
    known.find(|other| other.as_str().eq_ignore_ascii_case(name.as_str()))
}

fn require_distinct<'a>(
    kind: &str,
    known: impl Iterator<Item = &'a Name> + Clone,
    name: &Name,
) -> Result<()> {
    match other_spelling(known, name) {
        Some(other) => Err(Error::NameTaken(format!(
            "There is already a {kind} \"{other}\". Change that one, or choose a name that differs in more than its letter case."
        ))),
        None => Ok(()),
    }
}

/// Each queue and reservation, with the nodes and the groups that it names.
fn references(setup: &Setup) -> impl Iterator<Item = (String, &[Name], &[Name])> {
    let queues = setup.queues.iter().map(|queue| {
        (
            format!("queue \"{}\"", queue.name),
            &*queue.nodes,
            &*queue.groups,
        )
    });
    queues.chain(setup.reservations.iter().map(|terms| {
        (
            format!("reservation \"{}\"", terms.name),
            &*terms.nodes,
            &*terms.groups,
        )
    }))
}

impl Queue {
    pub fn on_configure(&mut self, change: SetupChange, force: bool) -> Result<Vec<Affected>> {
        self.refresh();
        let setup = self.changed_setup(change)?;
        self.check_references(&setup)?;
        let site = Arc::new(self.site_with(&setup));
        let warning = self
            .check_overlaps(&site)?
            .or_else(|| self.left_without_nodes(&site));
        let affected = self.weigh(&site, warning, force)?;
        self.adopt(setup);
        Ok(affected)
    }

    /// Refuses to remove a node that a queue, a reservation or a waiting job cannot do without.
    pub(super) fn check_removal(&mut self, node: &NodeName) -> Result<()> {
        self.refresh();
        let mut site = ClusterView::clone(&self.site);
        site.nodes.retain(|other| other.name != *node);
        let warning = self.left_without_nodes(&site);
        self.weigh(&site.into(), warning, false).map(drop)
    }

    /// Returns the jobs that changing to `site` would affect. Unless it is forced, those or a warning refuse the change.
    fn weigh(
        &self,
        site: &Arc<ClusterView>,
        warning: Option<String>,
        force: bool,
    ) -> Result<Vec<Affected>> {
        let affected = self.affected_by(site);
        if force || (warning.is_none() && affected.is_empty()) {
            return Ok(affected);
        }
        let more = if affected.len() > 1 {
            " The first:"
        } else {
            ""
        };
        let jobs = affected.first().map(|first| {
            format!(
                "This change affects {}.{more} {first}",
                count(affected.len() as u64, "job")
            )
        });
        let causes: Vec<String> = warning.into_iter().chain(jobs).collect();
        Err(Error::AffectsJobs(
            format!("{} Nothing was changed.", causes.join(" ")),
            affected.into(),
        ))
    }

    pub fn group_names(&self) -> impl Iterator<Item = &Name> {
        self.setup.groups.iter().map(|group| &group.name)
    }

    pub fn on_people(
        &mut self,
        People {
            accounts,
            shares,
            joins,
            leaves,
        }: People,
    ) {
        let mut setup = Setup::clone(&self.setup);
        setup.shares.extend(shares);
        setup.shares.retain(|_, shares| *shares != 1);
        for (user, name) in &leaves {
            setup
                .groups
                .iter_mut()
                .filter(|group| group.name.as_str().eq_ignore_ascii_case(name.as_str()))
                .for_each(|group| group.members.retain(|member| member != user));
        }
        for (user, name) in joins {
            let name = other_spelling(setup.groups.iter().map(|group| &group.name), &name)
                .cloned()
                .unwrap_or(name);
            let at = setup.groups.binary_search_by(|group| group.name.cmp(&name));
            let at = at
                .inspect_err(|&at| {
                    setup.groups.insert(
                        at,
                        Group {
                            name,
                            shares: 1,
                            members: Vec::new(),
                        },
                    )
                })
                .unwrap_or_else(|at| at);
            put(&mut setup.groups[at].members, user, |user| user);
        }
        if setup != *self.setup || !accounts.is_empty() {
            self.effects.batch.accounts.extend(accounts);
            self.adopt(setup);
        }
    }

    fn adopt(&mut self, setup: Setup) {
        self.setup = setup.into();
        self.effects.batch.setup = Some(self.setup.clone());
        self.is_unsettled = true;
        self.outdate_site();
    }

    fn changed_setup(&self, change: SetupChange) -> Result<Setup> {
        let mut setup = Setup::clone(&self.setup);
        match change {
            SetupChange::Queue(queue) => {
                require_distinct(
                    "queue",
                    setup.queues.iter().map(|other| &other.name),
                    &queue.name,
                )?;
                setup
                    .queues
                    .iter_mut()
                    .for_each(|other| other.default &= !queue.default);
                put(&mut setup.queues, queue, |queue| &queue.name);
            }
            SetupChange::Group(group) => {
                require_distinct(
                    "group",
                    setup.groups.iter().map(|other| &other.name),
                    &group.name,
                )?;
                put(&mut setup.groups, group, |group| &group.name)
            }
            SetupChange::Members {
                group,
                added,
                removed,
            } => {
                let found = setup
                    .groups
                    .iter_mut()
                    .find(|other| other.name.as_str() == group);
                let members = &mut found
                    .ok_or_else(|| Error::NotFound(format!("group \"{group}\"")))?
                    .members;
                members.retain(|member| !removed.contains(member));
                added
                    .into_iter()
                    .for_each(|user| put(members, user, |user| user));
            }
            SetupChange::Reservation(terms) => {
                require_distinct(
                    "reservation",
                    setup.reservations.iter().map(|other| &other.name),
                    &terms.name,
                )?;
                put(&mut setup.reservations, terms, |terms| &terms.name)
            }
            SetupChange::DeleteQueue(name) => {
                remove(&mut setup.queues, "queue", &name, |queue| &queue.name)?
            }
            SetupChange::DeleteGroup(name) => {
                remove(&mut setup.groups, "group", &name, |group| &group.name)?
            }
            SetupChange::DeleteReservation(name) => {
                remove(&mut setup.reservations, "reservation", &name, |terms| {
                    &terms.name
                })?
            }
            SetupChange::Labels(nodes, labels) => {
                for node in nodes {
                    if !self.members.contains_key(&node) {
                        return Err(Error::NotFound(format!("node \"{node}\"")));
                    }
                    setup.labels.insert(node, labels.clone());
                }
            }
        }
        if !setup.queues.iter().any(|queue| queue.default) {
            return Err(Error::invalid(
                "One queue must be the default. Make another the default first.",
            ));
        }
        Ok(setup)
    }

    /// A name with a slip in it would leave a queue without its nodes, and one that had lost its last
    /// group would be open to all.
    fn check_references(&self, setup: &Setup) -> Result<()> {
        let labels = setup.labels.values().flatten().map(Name::as_str);
        let used_before = references(&self.setup)
            .flat_map(|(_, nodes, _)| nodes)
            .map(Name::as_str);
        let known: BTreeSet<&str> = self
            .members
            .keys()
            .map(NodeName::as_str)
            .chain(labels)
            .chain(used_before)
            .collect();
        for (holder, nodes, groups) in references(setup) {
            if let Some(name) = nodes.iter().find(|name| !known.contains(name.as_str())) {
                return Err(Error::invalid(format!(
                    "\"{name}\" is neither a node nor a label of one."
                )));
            }
            let is_in =
                |setup: &Setup, name: &Name| setup.groups.iter().any(|group| group.name == *name);
            match groups.iter().find(|name| !is_in(setup, name)) {
                Some(name) if is_in(&self.setup, name) => {
                    return Err(Error::invalid(format!(
                        "The {holder} is for the group \"{name}\". Change that first."
                    )));
                }
                Some(name) => return Err(Error::invalid(format!("There is no group \"{name}\"."))),
                None => {}
            }
        }
        Ok(())
    }

    /// When, and on which nodes, two reservations first meet.
    fn overlap(
        &self,
        site: &ClusterView,
        a: &Reservation,
        b: &Reservation,
    ) -> Option<(Timestamp, String)> {
        let common: Vec<_> = site
            .nodes
            .iter()
            .filter(|node| node.is_among(&a.nodes) && node.is_among(&b.nodes))
            .map(|node| &node.name)
            .take(3)
            .collect();
        let nodes = if a.nodes.is_empty() && b.nodes.is_empty() {
            "every node".into()
        } else {
            Some(join(common)).filter(|nodes| !nodes.is_empty())?
        };
        let from = self.now.max(a.start).max(b.start);
        let time = a
            .windows(from, &self.zone)
            .take(WEEKS_COMPARED)
            .find_map(|window| {
                let other = b.windows(window.start.max(from), &self.zone).next()?;
                (other.start < window.end).then(|| window.start.max(other.start))
            })?;
        Some((time, nodes))
    }

    /// Maintenance may overlap another reservation, and then wins. That is a warning.
    fn check_overlaps(&self, site: &ClusterView) -> Result<Option<String>> {
        let all: Vec<&Reservation> = site
            .reservations
            .iter()
            .filter(|reserved| !reserved.windows.is_empty())
            .map(|reserved| &reserved.terms)
            .collect();
        let mut warning = None;
        for (a, b) in all
            .iter()
            .enumerate()
            .flat_map(|(at, a)| all[at + 1..].iter().map(move |b| (*a, *b)))
        {
            let old = |terms: &Reservation| {
                self.site
                    .reservation(&terms.name)
                    .map(|old| &old.terms)
                    .filter(|old| old.is_maintenance() == terms.is_maintenance())
            };
            let is_new = || {
                old(a)
                    .zip(old(b))
                    .is_none_or(|(a, b)| self.overlap(&self.site, a, b).is_none())
            };
            let Some((time, nodes)) = self.overlap(site, a, b).filter(|_| is_new()) else {
                continue;
            };
            let own_zone = b
                .time_zone
                .as_deref()
                .and_then(|name| jiff::tz::TimeZone::get(name).ok());
            let time = time
                .in_zone(own_zone.as_ref().unwrap_or(&self.zone))
                .strftime("%Y-%m-%d %H:%M %Z");
            let sentence = format!(
                "The reservations \"{}\" and \"{}\" would overlap from {time}, on {nodes}.",
                a.name, b.name
            );
            if a.is_maintenance() == b.is_maintenance() {
                return Err(Error::Overlap(sentence));
            }
            warning = Some(format!("{sentence} The maintenance would win."));
        }
        Ok(warning)
    }

    fn left_without_nodes(&self, site: &ClusterView) -> Option<String> {
        let has_any =
            |site: &ClusterView, names| site.nodes.iter().any(|node| node.is_among(names));
        let (holder, ..) = references(&self.setup).find(|(_, names, _)| {
            !names.is_empty() && has_any(&self.site, names) && !has_any(site, names)
        })?;
        Some(format!("The {holder} would be left without nodes."))
    }

    /// The reservation that a running job may run into, though it is not for its owner.
    fn intrusion<'a>(&self, site: &'a ClusterView, job: &Job) -> Option<&'a Name> {
        let end = job.started_at?.plus_seconds(job.plan.time_limit_s);
        let nodes = || {
            site.nodes
                .iter()
                .filter(|node| job.placement.iter().any(|part| part.node == node.name))
        };
        let mut coming = site.reservations.iter().filter(|reserved| {
            reserved
                .windows
                .first()
                .is_some_and(|window| window.start < end)
        });
        let reserved = coming.find(|reserved| {
            !reserved.terms.admits(&job.owner_name, &site.groups)
                && nodes().any(|node| node.is_among(&reserved.terms.nodes))
        })?;
        Some(&reserved.terms.name)
    }

    /// An array is listed once.
    fn affected_by(&self, site: &Arc<ClusterView>) -> Vec<Affected> {
        let mut settler = Settler::new(site.clone(), self.now);
        let mut listed = BTreeSet::new();
        let mut effect = |active: &super::Active| {
            let job = &active.job;
            let request = Request::from(&active.job.plan);
            if job.started_at.is_some() {
                let name = self
                    .intrusion(site, job)
                    .filter(|&name| self.intrusion(&self.site, job) != Some(name))?;
                return Some(format!(
                    "It is running, and its time limit reaches into the reservation \"{name}\". It is not stopped."
                ));
            }
            let shape: &Shape = job.shape.as_ref().filter(|_| job.progress.is_none())?;
            match settler.settle((active.claim.clone(), request, Some(shape.clone()))) {
                Ok(new) => oversubscription_note(&request, &new).filter(|_| new != *shape),
                Err(cause) => Some(cause.to_string()),
            }
        };
        let affected = self.jobs.values().filter_map(|active| {
            let job = active
                .job
                .member
                .map_or(active.job.id, |member| member.array);
            Some(Affected {
                job,
                owner: active.job.owner_name.clone(),
                message: effect(active)?,
            })
        });
        affected
            .filter(|affected| listed.insert(affected.job))
            .collect()
    }
}

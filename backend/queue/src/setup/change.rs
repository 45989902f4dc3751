//! Applies an admin's change to the setup. It is tried on a copy, and is then made whole or not at all.

use std::collections::BTreeSet;

use skep_model::{Name, NodeName, Setup, UserName};
use skep_protocol::rest::Affected;

use crate::{Error, Queue, Result};

/// A queue, a group or a reservation replaces any of the same name.
#[derive(Debug, Clone)]
pub enum SetupChange {
    Queue(skep_model::Queue),
    Group(skep_model::Group),
    Reservation(skep_model::Reservation),
    /// This changes some of a group's members, and leaves the others as they are.
    Members {
        group: String,
        added: Vec<UserName>,
        removed: Vec<UserName>,
    },
    DeleteQueue(String),
    DeleteGroup(String),
    DeleteReservation(String),
    /// Each of these nodes gets exactly these labels.
    Labels(Vec<NodeName>, Vec<Name>),
}

/// A queue, a group or a reservation. The setup keeps each kind in a list that is sorted by name.
trait SetupItem {
    const KIND: &str;
    fn name(&self) -> &Name;
}

impl SetupItem for skep_model::Queue {
    const KIND: &str = "queue";
    fn name(&self) -> &Name {
        &self.name
    }
}

impl SetupItem for skep_model::Group {
    const KIND: &str = "group";
    fn name(&self) -> &Name {
        &self.name
    }
}

impl SetupItem for skep_model::Reservation {
    const KIND: &str = "reservation";
    fn name(&self) -> &Name {
        &self.name
    }
}

/// Adds the item, or replaces the one of its name. Names that differ only in letter case are refused.
fn put<T: SetupItem>(list: &mut Vec<T>, item: T) -> Result<()> {
    match list.binary_search_by(|other| other.name().cmp(item.name())) {
        Ok(place) => list[place] = item,
        Err(place) => {
            let mut names = list.iter().map(T::name);
            if let Some(other) =
                names.find(|other| other.as_str().eq_ignore_ascii_case(item.name().as_str()))
            {
                return Err(Error::NameTaken(format!(
                    "There is already a {} \"{other}\". Change that one, or choose a name that differs in \
                     more than its letter case.",
                    T::KIND
                )));
            }
            list.insert(place, item);
        }
    }
    Ok(())
}

fn find<T: SetupItem>(list: &[T], name: &str) -> Result<usize> {
    let place = list.iter().position(|item| item.name().as_str() == name);
    place.ok_or_else(|| Error::NotFound(format!("{} \"{name}\"", T::KIND)))
}

fn remove<T: SetupItem>(list: &mut Vec<T>, name: &str) -> Result<()> {
    list.remove(find(list, name)?);
    Ok(())
}

/// A group's members are kept sorted.
pub(crate) fn add_member(group: &mut skep_model::Group, user: UserName) {
    if let Err(place) = group.members.binary_search(&user) {
        group.members.insert(place, user);
    }
}

/// The nodes and the groups that one queue or reservation names.
pub(crate) struct References<'a> {
    /// Words such as `queue "batch"`.
    pub holder: String,
    pub nodes: &'a [Name],
    pub groups: &'a [Name],
}

pub(crate) fn references(setup: &Setup) -> impl Iterator<Item = References<'_>> {
    let of_queues = setup.queues.iter().map(|queue| References {
        holder: format!("queue \"{}\"", queue.name),
        nodes: &queue.nodes,
        groups: &queue.groups,
    });
    let of_reservations = setup.reservations.iter().map(|terms| References {
        holder: format!("reservation \"{}\"", terms.name),
        nodes: &terms.nodes,
        groups: &terms.groups,
    });
    of_queues.chain(of_reservations)
}

impl Queue {
    /// Returns the jobs that the change affects. Unless it is forced, a change that affects any is refused.
    pub fn on_configure(&mut self, change: SetupChange, force: bool) -> Result<Vec<Affected>> {
        self.refresh_view();
        let deleted_group = match &change {
            SetupChange::DeleteGroup(name) => Some(name.clone()),
            _ => None,
        };
        let setup = self.changed_setup(change)?;
        self.check_references(&setup)?;
        let affected = self.check_impact(&setup, force)?;
        self.adopt_setup(setup);
        self.effects.changes.deleted_groups.extend(deleted_group);
        Ok(affected)
    }

    pub(crate) fn adopt_setup(&mut self, setup: Setup) {
        self.cluster.setup = setup.into();
        self.cluster.invalidate_shapes();
        self.effects.changes.setup = Some(self.cluster.setup.clone());
    }

    fn changed_setup(&self, change: SetupChange) -> Result<Setup> {
        let mut setup = Setup::clone(&self.cluster.setup);
        match change {
            SetupChange::Queue(queue) => {
                if queue.default {
                    for other in &mut setup.queues {
                        other.default = false;
                    }
                }
                put(&mut setup.queues, queue)?;
            }
            SetupChange::Group(group) => put(&mut setup.groups, group)?,
            SetupChange::Reservation(terms) => put(&mut setup.reservations, terms)?,
            SetupChange::Members {
                group,
                added,
                removed,
            } => {
                let place = find(&setup.groups, &group)?;
                let group = &mut setup.groups[place];
                group.members.retain(|member| !removed.contains(member));
                for user in added {
                    add_member(group, user);
                }
            }
            SetupChange::DeleteQueue(name) => remove(&mut setup.queues, &name)?,
            SetupChange::DeleteGroup(name) => remove(&mut setup.groups, &name)?,
            SetupChange::DeleteReservation(name) => remove(&mut setup.reservations, &name)?,
            SetupChange::Labels(nodes, labels) => {
                for node in nodes {
                    if self.nodes.get(&node).is_none() {
                        return Err(Error::NotFound(format!("node \"{node}\"")));
                    }
                    setup.labels.insert(node, labels.clone());
                }
            }
        }

        if !setup.queues.iter().any(|queue| queue.default) {
            return Err(Error::Invalid(
                "One queue must be the default. Make another the default first.".into(),
            ));
        }
        Ok(setup)
    }

    /// Refuses a name that stands for nothing. A mistyped node would leave a queue without its nodes, and
    /// a queue that had lost its last group would be open to all.
    fn check_references(&self, setup: &Setup) -> Result<()> {
        let present = &self.cluster.setup;
        let mut known_nodes: BTreeSet<&str> =
            self.nodes.iter().map(|(name, _)| name.as_str()).collect();
        known_nodes.extend(setup.labels.values().flatten().map(Name::as_str));
        // A name that is in use already may stay, even if its node has been removed.
        known_nodes.extend(
            references(present)
                .flat_map(|used| used.nodes)
                .map(Name::as_str),
        );
        let has_group =
            |setup: &Setup, name: &Name| setup.groups.iter().any(|group| group.name == *name);

        for References {
            holder,
            nodes,
            groups,
        } in references(setup)
        {
            if let Some(name) = nodes
                .iter()
                .find(|name| !known_nodes.contains(name.as_str()))
            {
                return Err(Error::Invalid(format!(
                    "\"{name}\" is neither a node nor a label of one."
                )));
            }
            if let Some(name) = groups.iter().find(|name| !has_group(setup, name)) {
                return Err(Error::Invalid(if has_group(present, name) {
                    format!("The {holder} is for the group \"{name}\". Change that first.")
                } else {
                    format!("There is no group \"{name}\".")
                }));
            }
        }
        Ok(())
    }
}

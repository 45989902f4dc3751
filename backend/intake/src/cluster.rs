//! Finds what a spec names on this cluster: its queue, nodes, labels, reservation and group.

use std::collections::BTreeSet;
use std::fmt::Display;
use std::path::{Component, Path};
use std::sync::Arc;

use skep_model::{Invalid, Mount, Mpi, Name, NodeName, Plan, Queue, Shape, Timestamp, UserName};
use skep_scheduler::{Claim, ClusterView, NeverFits, choose_shape};

use crate::error::listed;

/// The cluster as one user finds it.
pub struct Cluster {
    pub view: Arc<ClusterView>,
    pub user: UserName,
    /// The current time in the server's zone, which is also the zone of the times in a script.
    pub now: jiff::Zoned,
    /// The folders that every job sees at the same path.
    pub mounts: Vec<Mount>,
}

impl Cluster {
    /// Returns whether `path` is an absolute path within a shared mount.
    pub(crate) fn is_mounted(&self, path: &str) -> bool {
        let path = Path::new(path);
        let leads_up = path.components().any(|part| part == Component::ParentDir);
        !leads_up
            && self
                .mounts
                .iter()
                .any(|mount| path.starts_with(&mount.path))
    }

    /// Returns the nodes' MPIs, the default first. There are none while no node is registered.
    pub(crate) fn mpis(&self) -> Vec<Mpi> {
        Mpi::among(self.view.nodes.iter().map(|node| &node.mpis[..]))
    }

    /// Asks the scheduler how it would lay out `plan`, or why it never could.
    pub(crate) fn shape_of(&self, plan: &Plan) -> Result<Shape, NeverFits> {
        let claim = Claim::new(&self.user, plan);
        choose_shape(
            &self.view,
            &claim,
            &plan.into(),
            None,
            Timestamp::from(&self.now),
        )
    }

    pub(crate) fn queue(&self, text: &str) -> Result<&Queue, Invalid> {
        let names = self.view.queues.iter().map(|queue| &queue.name);
        let name = find_name(text, names, "There is no queue")?;
        Ok(self.view.queue(name).expect("it was just found"))
    }

    pub(crate) fn label(&self, text: &str) -> Result<Name, Invalid> {
        let labels = self.view.nodes.iter().flat_map(|node| &node.labels);
        find_name(text, labels, "No node has the label").cloned()
    }

    pub(crate) fn host(&self, text: &str) -> Result<NodeName, Invalid> {
        let names = self.view.nodes.iter().map(|node| &node.name);
        find_name(text, names, "There is no node").cloned()
    }

    pub(crate) fn reservation(&self, text: &str) -> Result<Name, Invalid> {
        let names = self
            .view
            .reservations
            .iter()
            .map(|reserved| &reserved.terms.name);
        find_name(text, names, "There is no reservation").cloned()
    }

    pub(crate) fn own_groups(&self) -> impl Iterator<Item = &Name> {
        self.view
            .groups
            .iter()
            .filter(|group| group.members.contains(&self.user))
            .map(|group| &group.name)
    }

    pub(crate) fn group(&self, text: &str) -> Result<Name, Invalid> {
        let not_found = format!("{} is in no group", self.user);
        find_name(text, self.own_groups(), &not_found).cloned()
    }
}

/// Finds `text` among the `known` names. If it is not there, the message starts with `not_found`.
fn find_name<'a, T: Display + Ord + 'a>(
    text: &str,
    known: impl Iterator<Item = &'a T>,
    not_found: &str,
) -> Result<&'a T, Invalid> {
    let known: BTreeSet<&T> = known.collect();
    match known.iter().find(|name| name.to_string() == text.trim()) {
        Some(name) => Ok(name),
        None if known.is_empty() => Err(Invalid(format!("{not_found} \"{text}\"."))),
        None => Err(Invalid(format!(
            "{not_found} \"{text}\", only {}.",
            listed(known)
        ))),
    }
}

//! Works out what a change to the setup, or the removal of a node, would do to jobs and reservations.

use std::collections::BTreeSet;
use std::sync::Arc;

use jiff::tz::TimeZone;
use skep_model::words::{count, join};
use skep_model::{Job, Name, NodeName, Reservation, Setup, Timestamp};
use skep_protocol::rest::Affected;
use skep_scheduler::{ClusterView, oversubscription_note};

use crate::scheduling::feasibility::{ShapeChoice, ShapeChooser};
use crate::setup::change::references;
use crate::tables::jobs::ActiveJob;
use crate::{Error, Queue, Result};

/// Two weekly reservations in different zones may meet in only some weeks of a year.
const WEEKS_COMPARED: usize = 54;
const MAX_NODES_NAMED: usize = 3;

/// The first time at which two reservations meet, and words for the nodes on which they do.
struct Overlap {
    from: Timestamp,
    nodes: String,
}

/// Returns a reservation that a running job may run into, and that is not for the job's owner.
fn reservation_in_the_way<'a>(view: &'a ClusterView, job: &Job) -> Option<&'a Name> {
    let end = job.started_at?.plus_seconds(job.plan.time_limit_s);
    let is_on = |names: &[Name]| {
        let mut reserved_nodes = view.nodes.iter().filter(|node| node.is_among(names));
        reserved_nodes.any(|node| {
            job.placement
                .iter()
                .any(|assignment| assignment.node == node.name)
        })
    };
    let reserved = view.reservations.iter().find(|reserved| {
        let begins_in_time = reserved
            .windows
            .first()
            .is_some_and(|window| window.start < end);
        begins_in_time
            && !reserved.terms.admits(&job.owner_name, &view.groups)
            && is_on(&reserved.terms.nodes)
    })?;
    Some(&reserved.terms.name)
}

impl Queue {
    /// Returns the jobs that this setup would affect. Unless it is forced, it refuses a setup that affects
    /// any, or that calls for a warning.
    pub(crate) fn check_impact(&self, setup: &Setup, force: bool) -> Result<Vec<Affected>> {
        let view = Arc::new(self.view_with(setup));
        let warning = self
            .check_overlaps(&view)?
            .or_else(|| self.warn_of_no_nodes(&view));
        let affected = self.affected_jobs(&view);
        if !force {
            refuse_if_any(warning, &affected)?;
        }
        Ok(affected)
    }

    /// Refuses to remove a node that a queue, a reservation or a waiting job cannot do without.
    pub(crate) fn check_removal(&mut self, node: &NodeName) -> Result<()> {
        self.refresh_view();
        let mut view = ClusterView::clone(&self.cluster.view);
        view.nodes.retain(|other| other.name != *node);
        refuse_if_any(
            self.warn_of_no_nodes(&view),
            &self.affected_jobs(&view.into()),
        )
    }

    fn overlap(
        &self,
        view: &ClusterView,
        one: &Reservation,
        other: &Reservation,
    ) -> Option<Overlap> {
        let nodes = if one.nodes.is_empty() && other.nodes.is_empty() {
            "every node".into()
        } else {
            let common = view
                .nodes
                .iter()
                .filter(|node| node.is_among(&one.nodes) && node.is_among(&other.nodes));
            join(common.map(|node| &node.name).take(MAX_NODES_NAMED))
        };
        if nodes.is_empty() {
            return None;
        }

        let zone = &self.settings.time_zone;
        let earliest = self.now.max(one.start).max(other.start);
        let from = one
            .windows(earliest, zone)
            .take(WEEKS_COMPARED)
            .find_map(|window| {
                let next_of_other = other.windows(window.start.max(earliest), zone).next()?;
                (next_of_other.start < window.end).then(|| window.start.max(next_of_other.start))
            })?;
        Some(Overlap { from, nodes })
    }

    /// Whether these two reservations overlap in the present setup too, so that the admin has accepted it.
    fn is_known_overlap(&self, one: &Reservation, other: &Reservation) -> bool {
        let view = &self.cluster.view;
        let present = |terms: &Reservation| {
            let present = &view.reservation(&terms.name)?.terms;
            (present.is_maintenance() == terms.is_maintenance()).then_some(present)
        };
        present(one)
            .zip(present(other))
            .is_some_and(|(one, other)| self.overlap(view, one, other).is_some())
    }

    /// Refuses reservations that overlap. Maintenance may overlap another reservation and then wins, so
    /// for that it returns a warning.
    fn check_overlaps(&self, view: &ClusterView) -> Result<Option<String>> {
        let coming = view
            .reservations
            .iter()
            .filter(|reserved| !reserved.windows.is_empty());
        let coming: Vec<&Reservation> = coming.map(|reserved| &reserved.terms).collect();

        let mut warning = None;
        for (place, one) in coming.iter().enumerate() {
            for other in &coming[place + 1..] {
                let Some(Overlap { from, nodes }) = self.overlap(view, one, other) else {
                    continue;
                };
                if self.is_known_overlap(one, other) {
                    continue;
                }

                let own_zone = other
                    .time_zone
                    .as_deref()
                    .and_then(|name| TimeZone::get(name).ok());
                let from = from.in_zone(own_zone.as_ref().unwrap_or(&self.settings.time_zone));
                let sentence = format!(
                    "The reservations \"{}\" and \"{}\" would overlap from {}, on {nodes}.",
                    one.name,
                    other.name,
                    from.strftime("%Y-%m-%d %H:%M %Z")
                );
                if one.is_maintenance() == other.is_maintenance() {
                    return Err(Error::Overlap(sentence));
                }
                warning = Some(format!("{sentence} The maintenance would win."));
            }
        }
        Ok(warning)
    }

    fn warn_of_no_nodes(&self, view: &ClusterView) -> Option<String> {
        let has_any =
            |view: &ClusterView, names| view.nodes.iter().any(|node| node.is_among(names));
        let stranded = references(&self.cluster.setup).find(|used| {
            !used.nodes.is_empty()
                && has_any(&self.cluster.view, used.nodes)
                && !has_any(view, used.nodes)
        })?;
        Some(format!(
            "The {} would be left without nodes.",
            stranded.holder
        ))
    }

    /// A group of jobs is listed once.
    fn affected_jobs(&self, view: &Arc<ClusterView>) -> Vec<Affected> {
        let mut chooser = ShapeChooser::new(view.clone(), self.now);
        let mut listed = BTreeSet::new();
        let mut affected = Vec::new();
        for active in self.jobs.iter() {
            let job = active.job();
            let effect = match job.started_at {
                Some(_) => self.effect_on_running(view, job),
                None => effect_on_waiting(&mut chooser, active),
            };
            if let Some(message) = effect
                && listed.insert(job.submitted_id())
            {
                affected.push(Affected {
                    job: job.submitted_id(),
                    owner: job.owner_name.clone(),
                    message,
                });
            }
        }
        affected
    }

    fn effect_on_running(&self, view: &ClusterView, job: &Job) -> Option<String> {
        let name = reservation_in_the_way(view, job)?;
        let is_new = reservation_in_the_way(&self.cluster.view, job) != Some(name);
        is_new.then(|| format!("It is running, and its time limit reaches into the reservation \"{name}\". It is not stopped."))
    }
}

fn effect_on_waiting(chooser: &mut ShapeChooser, active: &ActiveJob) -> Option<String> {
    let job = active.job();
    let present = job.shape.as_ref()?;
    // A group that has members is judged by those.
    if job.progress.is_some() {
        return None;
    }
    match chooser.choose(active, ShapeChoice::KeepIfPossible) {
        Ok(shape) if shape == *present => None,
        Ok(shape) => oversubscription_note(&job.plan, &shape),
        Err(cause) => Some(cause.to_string()),
    }
}

fn refuse_if_any(warning: Option<String>, affected: &[Affected]) -> Result<()> {
    let mut causes = Vec::from_iter(warning);
    if let Some(first) = affected.first() {
        let lead = if affected.len() > 1 {
            " The first:"
        } else {
            ""
        };
        causes.push(format!(
            "This change affects {}.{lead} {first}",
            count(affected.len() as u64, "job")
        ));
    }
    if causes.is_empty() {
        return Ok(());
    }
    Err(Error::AffectsJobs(
        format!("{} Nothing was changed.", causes.join(" ")),
        affected.into(),
    ))
}

//! Keeps builds away from runs whose time is graded.
//!
//! Such a run has whole nodes, but builds book no cores. So it starts only once the builds on its
//! nodes have ended, and no new one begins there until it has ended.

use std::collections::HashSet;

use skep_model::{Grading, JobId, NodeName};
use skep_scheduler::Start;

use crate::Queue;

impl Queue {
    fn is_timed(&self, id: JobId) -> bool {
        self.jobs[id].job().plan.grading == Some(Grading::Speed)
    }

    /// Returns the nodes on which no build may begin.
    pub(crate) fn nodes_kept_for_timing(&self) -> HashSet<&NodeName> {
        let timed = self.jobs.placed().iter().filter(|&&id| self.is_timed(id));
        let mut nodes: HashSet<&NodeName> = timed.flat_map(|&id| self.jobs[id].nodes()).collect();

        // Once those builds have ended, the run has its turn before any other build.
        for (id, awaited) in &self.passes.awaiting_builds {
            if self
                .jobs
                .get(*id)
                .is_some_and(|active| active.job().is_waiting())
            {
                nodes.extend(awaited);
            }
        }
        nodes
    }

    /// Takes the timed runs out of `starts` whose nodes are building. Returns them with their nodes.
    pub(crate) fn put_off_timed_runs(
        &self,
        starts: &mut Vec<Start>,
    ) -> Vec<(JobId, Vec<NodeName>)> {
        let is_building_on = |node: &NodeName| {
            let mut builds = self.jobs.building().iter();
            builds.any(|&id| self.jobs[id].job().builder.as_ref() == Some(node))
        };
        let must_wait = |start: &mut Start| {
            self.is_timed(start.job) && start.parts.iter().any(|part| is_building_on(&part.node))
        };
        let with_nodes = |start: Start| {
            (
                start.job,
                start.parts.into_iter().map(|part| part.node).collect(),
            )
        };
        starts.extract_if(.., must_wait).map(with_nodes).collect()
    }
}

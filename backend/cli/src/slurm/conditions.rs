//! Chooses jobs by their owner, name, partition, account, nodes and state.

use anyhow::Context;
use skep_client::{Client, Error};
use skep_model::{Name, Timestamp, parse_host_list};
use skep_protocol::rest::{JobRecord, RecordFilter};

use super::job_refs::{self, JobRef};
use super::state::State;

/// The conditions on jobs that `squeue`, `sacct` and `scancel` have in common. An empty list lets
/// every job through.
#[derive(Default)]
pub(super) struct Conditions {
    pub users: Vec<String>,
    pub names: Vec<String>,
    pub partitions: Vec<String>,
    pub accounts: Vec<String>,
    pub nodes: Vec<String>,
    pub states: Vec<State>,
}

impl Conditions {
    pub fn admit(&self, job: &JobRecord) -> bool {
        let allows =
            |list: &[String], value: &str| list.is_empty() || list.iter().any(|item| item == value);
        let has_user = self.users.is_empty()
            || self.users.iter().any(|user| {
                user.eq_ignore_ascii_case(job.owner.as_str()) || *user == job.owner_id.0.to_string()
            });
        has_user
            && allows(&self.names, &job.name)
            && allows(&self.partitions, job.queue.as_str())
            && allows(&self.accounts, job.group.as_ref().map_or("", Name::as_str))
            && (self.nodes.is_empty()
                || job
                    .nodes
                    .iter()
                    .any(|node| allows(&self.nodes, node.as_str())))
            && (self.states.is_empty() || self.states.contains(&State::of(job)))
    }

    /// Returns the records that meet the conditions. Without `refs`, they are looked for among the
    /// jobs that have not ended, or that ended at `ended_since` or later.
    pub async fn fetch(
        &self,
        client: &Client,
        refs: &[JobRef],
        ended_since: Option<Timestamp>,
    ) -> Result<Vec<JobRecord>, Error> {
        let mut jobs = if refs.is_empty() {
            let owner = match &self.users[..] {
                [only] if only.parse::<u32>().is_err() => Some(only.clone()),
                _ => None,
            };
            let names = (!self.names.is_empty()).then(|| self.names.join(","));
            client
                .job_records(RecordFilter {
                    owner,
                    names,
                    ended_since,
                    ..RecordFilter::default()
                })
                .await?
        } else {
            job_refs::fetch(client, refs).await?
        };
        jobs.retain(|job| self.admit(job));
        Ok(jobs)
    }
}

/// Expands the value of `--nodelist`, if it was given.
pub(super) fn parse_nodes(list: Option<&str>) -> anyhow::Result<Vec<String>> {
    let Some(list) = list else {
        return Ok(Vec::new());
    };
    parse_host_list(list).with_context(|| format!("Invalid node name {list}"))
}

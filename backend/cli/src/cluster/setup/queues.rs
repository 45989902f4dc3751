//! `skep queues`.

use skep_model::{Invalid, Name, Queue, QueueEngine, UserName, parse_duration, parse_names};

use super::{Names, SetFlags, UserNames};
use crate::output::Table;

// These aliases hide `Option` from clap, so that an empty value differs from a missing flag.
type Limit = Option<u32>;
type OptionalName = Option<Name>;

#[derive(clap::Args)]
pub struct QueueFlags {
    /// Make it the queue of jobs that name none.
    #[arg(long)]
    default: bool,
    /// Points for its jobs; one is worth an hour of waiting.
    #[arg(long, allow_negative_numbers = true)]
    priority: Option<i32>,
    /// Names and labels of its nodes [default: all].
    #[arg(long, value_name = "NAME,...", value_parser = parse_names::<Name>)]
    nodes: Option<Names>,
    /// With --groups, who may use it [default: everybody].
    #[arg(long, value_name = "USER,...", value_parser = parse_names::<UserName>)]
    users: Option<UserNames>,
    /// With --users, who may use it.
    #[arg(long, value_name = "GROUP,...", value_parser = parse_names::<Name>)]
    groups: Option<Names>,
    /// The time limit of a job that names none.
    #[arg(long, value_name = "TIME", value_parser = parse_time_limit)]
    default_time: Option<Limit>,
    /// The greatest time limit.
    #[arg(long, value_name = "TIME", value_parser = parse_time_limit)]
    max_time: Option<Limit>,
    /// The ranks of a job that names none.
    #[arg(long, value_name = "N", value_parser = parse_count_limit)]
    default_ranks: Option<Limit>,
    /// The most cores for one job.
    #[arg(long, value_name = "N", value_parser = parse_count_limit)]
    max_cores: Option<Limit>,
    /// The most cores for each user's running jobs together.
    #[arg(long, value_name = "N", value_parser = parse_count_limit)]
    max_running_cores: Option<Limit>,
    /// The most jobs that each user may have waiting.
    #[arg(long, value_name = "N", value_parser = parse_count_limit)]
    max_queued_jobs: Option<Limit>,
    /// The most GPUs for one job, on all of its nodes together; 0 allows none.
    #[arg(long, value_name = "N", value_parser = parse_count_limit)]
    max_gpus: Option<Limit>,
    /// The most GPUs for each user's running jobs together.
    #[arg(long, value_name = "N", value_parser = parse_count_limit)]
    max_running_gpus: Option<Limit>,
    /// Give its jobs on several nodes the nodes' own network and InfiniBand, and so a way to the
    /// nodes' services.
    #[arg(long, value_name = "BOOL")]
    #[arg(num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    host_network: Option<bool>,
    /// slurm hands its jobs to a Slurm cluster [default: skep].
    #[arg(long)]
    engine: Option<QueueEngine>,
    /// Slurm's partition for its jobs.
    #[arg(long, value_name = "NAME", value_parser = parse_optional_name)]
    partition: Option<OptionalName>,
    /// Slurm's account for its jobs.
    #[arg(long, value_name = "NAME", value_parser = parse_optional_name)]
    account: Option<OptionalName>,
    /// Slurm's quality of service for its jobs.
    #[arg(long, value_name = "NAME", value_parser = parse_optional_name)]
    qos: Option<OptionalName>,
}

impl SetFlags for QueueFlags {
    type Item = Queue;

    fn apply(self, name: Name, existing: Option<Queue>) -> anyhow::Result<Queue> {
        let old = existing.unwrap_or(Queue::open(name));
        Ok(Queue {
            name: old.name,
            default: self.default || old.default,
            priority: self.priority.unwrap_or(old.priority),
            nodes: self.nodes.unwrap_or(old.nodes),
            users: self.users.unwrap_or(old.users),
            groups: self.groups.unwrap_or(old.groups),
            default_time_s: self.default_time.unwrap_or(old.default_time_s),
            max_time_s: self.max_time.unwrap_or(old.max_time_s),
            default_ranks: self.default_ranks.unwrap_or(old.default_ranks),
            max_cores: self.max_cores.unwrap_or(old.max_cores),
            max_running_cores_per_user: self
                .max_running_cores
                .unwrap_or(old.max_running_cores_per_user),
            max_queued_jobs_per_user: self.max_queued_jobs.unwrap_or(old.max_queued_jobs_per_user),
            max_gpus: self.max_gpus.unwrap_or(old.max_gpus),
            max_running_gpus_per_user: self
                .max_running_gpus
                .unwrap_or(old.max_running_gpus_per_user),
            host_network: self.host_network.unwrap_or(old.host_network),
            engine: self.engine.unwrap_or(old.engine),
            partition: self.partition.unwrap_or(old.partition),
            account: self.account.unwrap_or(old.account),
            qos: self.qos.unwrap_or(old.qos),
        })
    }
}

fn parse_optional_name(text: &str) -> Result<OptionalName, Invalid> {
    match text.trim() {
        "" => Ok(None),
        name => name.parse().map(Some),
    }
}

fn means_no_limit(text: &str) -> bool {
    matches!(text.trim(), "" | "none")
}

fn parse_time_limit(text: &str) -> Result<Limit, Invalid> {
    if means_no_limit(text) {
        return Ok(None);
    }
    parse_duration(text).map(Some)
}

fn parse_count_limit(text: &str) -> Result<Limit, Invalid> {
    if means_no_limit(text) {
        return Ok(None);
    }
    text.parse()
        .map(Some)
        .map_err(|_| Invalid("Give a whole number, or none.".into()))
}

pub(super) fn table(queues: &[Queue]) -> Table<5> {
    let mut table = Table::titled(["QUEUE", "PRIORITY", "NODES", "FOR", "LIMITS"]);
    for queue in queues {
        let mark = if queue.default { " (default)" } else { "" };
        table.add([
            format!("{}{mark}", queue.name),
            queue.priority.to_string(),
            queue.location(),
            queue.audience(),
            queue.limits(),
        ]);
    }
    table
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_list_of_queues() {
        let batch = Queue {
            default: true,
            ..Queue::open("batch".parse().unwrap())
        };
        let short = Queue {
            priority: 10,
            max_time_s: Some(600),
            max_cores: Some(8),
            ..Queue::open("short".parse().unwrap())
        };
        insta::assert_snapshot!(table(&[batch, short]));
    }
}

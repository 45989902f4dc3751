//! The admin's page for queues.

use serde::{Deserialize, Serialize};
use skep_engine::{Engine, Result, SetupChange};
use skep_model::words::join;
use skep_model::{Queue, QueueEngine, User, parse_names};

use super::{Item, Row, Section, SetupForm};
use crate::ManualLink;
use crate::web::forms::{Checkbox, Input, parse};

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct QueueForm {
    priority: String,
    nodes: String,
    default: Checkbox,
    users: String,
    groups: String,
    default_time: String,
    max_time: String,
    default_ranks: String,
    max_cores: String,
    running_cores: String,
    queued_jobs: String,
    max_gpus: String,
    running_gpus: String,
    host_network: Checkbox,
    slurm: Checkbox,
    partition: String,
    account: String,
    qos: String,
}

/// Writes a duration as `01:30:00`.
fn clock_time(seconds: u32) -> String {
    format!(
        "{:02}:{:02}:{:02}",
        seconds / 3600,
        seconds / 60 % 60,
        seconds % 60
    )
}

fn item_of(queue: &Queue) -> Item<QueueForm> {
    let mut audience = queue.audience();
    if queue.default {
        audience += ", by default";
    }
    let row = Row {
        name: queue.name.to_string(),
        cells: vec![
            queue.priority.to_string(),
            queue.location(),
            audience,
            queue.limits(),
        ],
    };

    let form = QueueForm {
        priority: queue.priority.to_string(),
        nodes: join(&queue.nodes),
        default: queue.default.into(),
        users: join(&queue.users),
        groups: join(&queue.groups),
        default_time: join(queue.default_time_s.map(clock_time)),
        max_time: join(queue.max_time_s.map(clock_time)),
        default_ranks: join(queue.default_ranks),
        max_cores: join(queue.max_cores),
        running_cores: join(queue.max_running_cores_per_user),
        queued_jobs: join(queue.max_queued_jobs_per_user),
        max_gpus: join(queue.max_gpus),
        running_gpus: join(queue.max_running_gpus_per_user),
        host_network: queue.host_network.into(),
        slurm: queue.is_slurms().into(),
        partition: join(&queue.partition),
        account: join(&queue.account),
        qos: join(&queue.qos),
    };
    Item { row, form }
}

impl SetupForm for QueueForm {
    const SECTION: Section = Section {
        path: "queues",
        title: "Queues",
        form_heading: "Add a queue",
        advice: "A job that names no queue goes to the default, or else to one that takes it. \
                 A point of priority is worth an hour of waiting.",
        manual: ManualLink::Queues,
        columns: &["Queue", "Priority", "Nodes", "For", "Limits"],
        delete: Some(SetupChange::DeleteQueue),
    };

    fn items(engine: &Engine, _: &User) -> Vec<Item<Self>> {
        engine.cluster.setup.queues().iter().map(item_of).collect()
    }

    fn inputs(&self, name: Input) -> Vec<Vec<Input>> {
        let basics = vec![
            name,
            Input::number("priority", "Priority", &self.priority).placeholder("0"),
            Input::text("nodes", "Nodes", &self.nodes)
                .placeholder("all; or names and labels")
                .wide(),
            Input::checkbox("default", "The default queue", self.default),
        ];
        let audience = vec![
            Input::text("users", "For these users", &self.users)
                .placeholder("everybody")
                .wide(),
            Input::text("groups", "And these groups", &self.groups)
                .placeholder("everybody")
                .wide(),
        ];
        let limits = vec![
            Input::text("default_time", "Default time", &self.default_time).placeholder("1h"),
            Input::text("max_time", "Greatest time", &self.max_time).placeholder("7d"),
            Input::number("default_ranks", "Default ranks", &self.default_ranks).placeholder("1"),
            Input::number("max_cores", "Cores a job", &self.max_cores).placeholder("any"),
            Input::number("running_cores", "Running cores a user", &self.running_cores)
                .placeholder("any"),
            Input::number("queued_jobs", "Waiting jobs a user", &self.queued_jobs)
                .placeholder("any"),
        ];
        let hardware = vec![
            Input::number("max_gpus", "GPUs a job", &self.max_gpus).placeholder("any"),
            Input::number("running_gpus", "Running GPUs a user", &self.running_gpus)
                .placeholder("any"),
            Input::checkbox(
                "host_network",
                "Use the nodes' own network",
                self.host_network,
            ),
        ];
        let slurm = vec![
            Input::checkbox("slurm", "Hand its jobs to Slurm", self.slurm),
            Input::text("partition", "Partition", &self.partition).placeholder("Slurm's default"),
            Input::text("account", "Account", &self.account).placeholder("Slurm's default"),
            Input::text("qos", "QOS", &self.qos).placeholder("Slurm's default"),
        ];
        vec![basics, audience, limits, hardware, slurm]
    }

    fn to_change(&self, name: &str) -> Result<SetupChange> {
        Ok(SetupChange::Queue(Queue {
            name: name.parse()?,
            default: self.default.is_ticked,
            priority: parse::number(&self.priority, "priority")?.unwrap_or(0),
            nodes: parse_names(&self.nodes)?,
            users: parse_names(&self.users)?,
            groups: parse_names(&self.groups)?,
            default_time_s: parse::duration(&self.default_time)?,
            max_time_s: parse::duration(&self.max_time)?,
            default_ranks: parse::number(&self.default_ranks, "default ranks")?,
            max_cores: parse::number(&self.max_cores, "max cores")?,
            max_running_cores_per_user: parse::number(&self.running_cores, "running cores")?,
            max_queued_jobs_per_user: parse::number(&self.queued_jobs, "queued jobs")?,
            max_gpus: parse::number(&self.max_gpus, "GPUs a job")?,
            max_running_gpus_per_user: parse::number(&self.running_gpus, "running GPUs")?,
            host_network: self.host_network.is_ticked,
            engine: if self.slurm.is_ticked {
                QueueEngine::Slurm
            } else {
                QueueEngine::Skep
            },
            partition: parse::optional(&self.partition)?,
            account: parse::optional(&self.account)?,
            qos: parse::optional(&self.qos)?,
        }))
    }
}

//! The fields that `sinfo` can show.

use skep_model::{Health, NodeState, Queue, write_host_list};
use skep_protocol::rest::Node;

use super::nodes::{gres, short_state_name, state_name};
use crate::output::join_with;
use crate::slurm::format::{Field, field};
use crate::slurm::or_null;
use crate::slurm::times::{Times, short_duration};

/// The fields of these letters sum up a line's nodes. Any other field gives nodes that differ in it
/// lines of their own.
pub(super) const SUMMING_LETTERS: &str = "ACDFNeO";
/// The fields of these letters show the least value and a plus, unless `--exact` is given.
pub(super) const ROUNDING_LETTERS: &str = "cmdXz";

/// One line of the listing. It has no nodes only if its queue has none.
pub(super) struct Line {
    pub queue: Queue,
    pub nodes: Vec<Node>,
}

impl Line {
    /// Describes the first node, which stands for all.
    fn first(&self, describe: impl Fn(&Node) -> String) -> String {
        self.nodes.first().map_or("n/a".into(), describe)
    }

    fn least(&self, amount: impl Fn(&Node) -> u64) -> String {
        let least = self.nodes.iter().map(&amount).min().unwrap_or(0);
        let has_more = self.nodes.iter().any(|node| amount(node) > least);
        format!("{least}{}", if has_more { "+" } else { "" })
    }

    /// Writes the lowest and the highest reading of the nodes that are in touch.
    fn range(&self, decimals: usize, reading: impl Fn(&Health) -> f64) -> String {
        let readings = self
            .nodes
            .iter()
            .filter_map(|node| node.health.as_ref())
            .map(reading);
        let mut readings: Vec<f64> = readings.collect();
        readings.sort_by(f64::total_cmp);
        match readings[..] {
            [] => "N/A".into(),
            [lowest, .., highest] if lowest < highest => {
                format!("{lowest:.decimals$}-{highest:.decimals$}")
            }
            [only, ..] => format!("{only:.decimals$}"),
        }
    }

    fn node_counts(&self) -> Counts {
        let mut counts = Counts::default();
        for node in &self.nodes {
            if node.cores_in_use > 0 {
                counts.allocated += 1;
            } else if node.state == NodeState::Up {
                counts.idle += 1;
            } else {
                counts.other += 1;
            }
        }
        counts
    }

    fn core_counts(&self) -> Counts {
        let mut counts = Counts::default();
        for node in &self.nodes {
            let unused = node.cores.saturating_sub(node.cores_in_use);
            counts.allocated += node.cores_in_use;
            if node.state == NodeState::Up {
                counts.idle += unused;
            } else {
                counts.other += unused;
            }
        }
        counts
    }
}

#[derive(Default)]
struct Counts {
    allocated: u32,
    idle: u32,
    other: u32,
}

impl Counts {
    fn usable(&self) -> String {
        format!("{}/{}", self.allocated, self.idle)
    }

    fn all(&self) -> String {
        format!(
            "{}/{}/{}",
            self.usable(),
            self.other,
            self.allocated + self.idle + self.other
        )
    }
}

pub(super) const FIELDS: &[Field<Line>] = &[
    field("a available AVAIL", |_, _| "up".into()),
    field("A nodeai NODES(A/I)", |line, _| line.node_counts().usable()),
    field("b features_act ACTIVE_FEATURES", labels),
    field("B maxcpuspernode MAX_CPUS_PER_NODE", |_, _| {
        "UNLIMITED".into()
    }),
    field("c cpus CPUS", cores),
    field("C cpusstate CPUS(A/I/O/T)", |line, _| {
        line.core_counts().all()
    }),
    field("d disk TMP_DISK", |line, _| {
        line.least(|node| node.health.map_or(0, |health| health.disk_total_mb))
    }),
    field("D nodes NODES", |line, _| line.nodes.len().to_string()),
    field("e freemem FREE_MEM", |line, _| {
        line.range(0, |health| {
            health.memory_total_mb.saturating_sub(health.memory_used_mb) as f64
        })
    }),
    field("E reason REASON", |line, _| {
        line.first(|node| node.reason.clone().unwrap_or("none".into()))
    }),
    field("f features AVAIL_FEATURES", labels),
    field("F nodeaiot NODES(A/I/O/T)", |line, _| {
        line.node_counts().all()
    }),
    field("g groups GROUPS", groups),
    field("G gres GRES", |line, _| {
        or_null(line.nodes.first().map(|node| gres(node, |gpus| gpus.count)))
    }),
    field("h oversubscribe OVERSUBSCRIBE", |_, _| "NO".into()),
    field("H timestamp TIMESTAMP", |_, _| "Unknown".into()),
    field("l time TIMELIMIT", |line, _| {
        line.queue
            .max_time_s
            .map_or("infinite".into(), |limit| short_duration(limit.into()))
    }),
    field("L defaulttime DEFAULTTIME", |line, _| {
        line.queue
            .default_time_s
            .map_or("n/a".into(), |limit| short_duration(limit.into()))
    }),
    field("m memory MEMORY", |line, _| {
        line.least(|node| node.memory_mb)
    }),
    field("M preemptmode PREEMPT_MODE", |_, _| "OFF".into()),
    field("n nodehost HOSTNAMES", |line, _| {
        line.first(|node| node.name.to_string())
    }),
    field("N nodelist NODELIST", |line, _| {
        write_host_list(line.nodes.iter().map(|node| node.name.as_str()))
    }),
    field("o nodeaddr NODE_ADDR", |line, _| {
        line.first(|node| node.address.clone().unwrap_or(node.name.to_string()))
    }),
    field("O cpusload CPU_LOAD", |line, _| {
        line.range(2, |health| health.load)
    }),
    field("p prioritytier PRIO_TIER", |line, _| {
        line.queue.priority.to_string()
    }),
    field("P partition PARTITION", |line, _| {
        format!(
            "{}{}",
            line.queue.name,
            if line.queue.default { "*" } else { "" }
        )
    }),
    field("r root ROOT", |_, _| "no".into()),
    field("R partitionname PARTITION", |line, _| {
        line.queue.name.to_string()
    }),
    field("s size JOB_SIZE", |_, _| "1-infinite".into()),
    field("t statecompact STATE", |line, _| {
        line.first(short_state_name)
    }),
    field("T statelong STATE", |line, _| line.first(state_name)),
    field("u user USER", |_, _| "Unknown".into()),
    field("v version VERSION", |line, _| {
        line.first(|node| node.version.clone())
    }),
    field("V cluster CLUSTER", |_, _| "N/A".into()),
    field("w weight WEIGHT", |_, _| "1".into()),
    // Skep knows only a node's cores. Without a topology, Slurm too gives each core a socket.
    field("X sockets SOCKETS", cores),
    field("Y cores CORES", |_, _| "1".into()),
    field("Z threads THREADS", |_, _| "1".into()),
    field("z socketcorethread S:C:T", |line, times| {
        cores(line, times) + ":1:1"
    }),
    field("- gresused GRES_USED", |line, _| {
        or_null(
            line.nodes
                .first()
                .map(|node| gres(node, |gpus| gpus.in_use)),
        )
    }),
];

fn cores(line: &Line, _: &Times) -> String {
    line.least(|node| node.cores.into())
}

fn labels(line: &Line, _: &Times) -> String {
    or_null(line.nodes.first().map(|node| join_with(",", &node.labels)))
}

fn groups(line: &Line, _: &Times) -> String {
    if line.queue.groups.is_empty() {
        "all".into()
    } else {
        join_with(",", &line.queue.groups)
    }
}

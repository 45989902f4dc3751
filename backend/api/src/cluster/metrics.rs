//! The route that Prometheus reads. The metrics' names are released ones.

use axum::extract::State;
use axum::http::header;
use axum::response::{IntoResponse, Response};
use prometheus::{CounterVec, Gauge, GaugeVec, Opts, Registry, TextEncoder};
use skep_engine::{Engine, Error};
use skep_model::{NodeState, User};
use skep_protocol::rest::{Node, NodeGpu};
use strum::VariantArray;

use crate::http::caller::Caller;
use crate::http::problem::Result;

/// Read metrics for Prometheus.
#[utoipa::path(
    get,
    path = "/metrics",
    tag = "health",
    operation_id = "read_metrics",
    responses((
        status = 200,
        description = "Nodes and jobs, in Prometheus's text format.",
        body = String,
        content_type = "text/plain"
    ))
)]
pub(super) async fn metrics(
    State(engine): State<Engine>,
    Caller(user): Caller,
) -> Result<Response> {
    let text = gather(&engine, &user).map_err(Error::internal)?;
    Ok(([(header::CONTENT_TYPE, prometheus::TEXT_FORMAT)], text).into_response())
}

/// A gauge that has a value for each node.
struct NodeGauge {
    name: &'static str,
    help: &'static str,
    /// This returns `None` for a node that has no such reading.
    value: fn(&Node) -> Option<f64>,
}

const NODE_GAUGES: &[NodeGauge] = &[
    NodeGauge {
        name: "node_cores",
        help: "Cores that it offers.",
        value: |node| Some(node.cores.into()),
    },
    NodeGauge {
        name: "node_cores_booked",
        help: "Cores that jobs have.",
        value: |node| Some(node.cores_in_use.into()),
    },
    NodeGauge {
        name: "node_gpus",
        help: "GPUs that it offers.",
        value: |node| Some(node.gpu_count().into()),
    },
    NodeGauge {
        name: "node_gpus_booked",
        help: "GPUs that jobs have.",
        value: |node| Some(node.gpus_in_use().into()),
    },
    NodeGauge {
        name: "node_cpu_busy_ratio",
        help: "The part of its processors' time that is not idle.",
        value: |node| Some(node.health?.cpu),
    },
    NodeGauge {
        name: "node_load1",
        help: "Its load average over one minute.",
        value: |node| Some(node.health?.load),
    },
    NodeGauge {
        name: "node_memory_used_bytes",
        help: "Memory that is not available.",
        value: |node| in_bytes(node.health?.memory_used_mb),
    },
    NodeGauge {
        name: "node_memory_size_bytes",
        help: "All of its memory.",
        value: |node| in_bytes(node.health?.memory_total_mb),
    },
    NodeGauge {
        name: "node_swap_used_bytes",
        help: "Swap in use.",
        value: |node| in_bytes(node.health?.swap_used_mb),
    },
    NodeGauge {
        name: "node_swap_size_bytes",
        help: "All of its swap.",
        value: |node| in_bytes(node.health?.swap_total_mb),
    },
    NodeGauge {
        name: "node_disk_used_bytes",
        help: "Used space where jobs work.",
        value: |node| in_bytes(node.health?.disk_used_mb),
    },
    NodeGauge {
        name: "node_disk_size_bytes",
        help: "All space where jobs work.",
        value: |node| in_bytes(node.health?.disk_total_mb),
    },
    NodeGauge {
        name: "node_disk_read_bytes_per_second",
        help: "Reads from its disks.",
        value: |node| Some(node.health?.disk_read_bytes_per_s as f64),
    },
    NodeGauge {
        name: "node_disk_written_bytes_per_second",
        help: "Writes to its disks.",
        value: |node| Some(node.health?.disk_write_bytes_per_s as f64),
    },
    NodeGauge {
        name: "node_network_received_bytes_per_second",
        help: "Traffic to it.",
        value: |node| Some(node.health?.network_in_bytes_per_s as f64),
    },
    NodeGauge {
        name: "node_network_sent_bytes_per_second",
        help: "Traffic from it.",
        value: |node| Some(node.health?.network_out_bytes_per_s as f64),
    },
    NodeGauge {
        name: "node_temperature_celsius",
        help: "Its hottest sensor.",
        value: |node| node.health?.temperature_c,
    },
];

/// A gauge that has a value for each card.
struct GpuGauge {
    name: &'static str,
    help: &'static str,
    value: fn(&NodeGpu) -> Option<f64>,
}

const GPU_GAUGES: &[GpuGauge] = &[
    GpuGauge {
        name: "gpu_busy_ratio",
        help: "The part of the time in which it computes.",
        value: |card| Some((f64::from(card.load?) * 100.0).round() / 100.0),
    },
    GpuGauge {
        name: "gpu_memory_used_bytes",
        help: "Its memory that is in use.",
        value: |card| in_bytes(card.memory_used_mb?),
    },
    GpuGauge {
        name: "gpu_memory_size_bytes",
        help: "All of its memory.",
        value: |card| in_bytes(card.memory_mb?),
    },
];

fn in_bytes(mebibytes: u64) -> Option<f64> {
    Some(mebibytes as f64 * 1_048_576.0)
}

fn gather(engine: &Engine, user: &User) -> prometheus::Result<String> {
    let mut nodes = engine.cluster.nodes.list(user);
    nodes.retain(|node| !node.revoked);

    let metrics = Metrics(Registry::new_custom(Some("skep".into()), None)?);
    metrics.add_nodes(&nodes)?;
    metrics.add_gpus(&nodes)?;
    metrics.add_jobs(engine)?;
    metrics.add_server(engine)?;
    TextEncoder::new().encode_to_string(&metrics.0.gather())
}

/// The metrics of one answer.
struct Metrics(Registry);

impl Metrics {
    fn add_nodes(&self, nodes: &[Node]) -> prometheus::Result<()> {
        for NodeGauge { name, help, value } in NODE_GAUGES {
            let gauge = self.labelled_gauge(name, help, &["node"])?;
            for node in nodes {
                if let Some(value) = value(node) {
                    gauge.with_label_values(&[node.name.as_str()]).set(value);
                }
            }
        }

        let help = "1 for the state that it is in.";
        let states = self.labelled_gauge("node_state", help, &["node", "state"])?;
        for node in nodes {
            for state in NodeState::VARIANTS {
                let gauge = states.with_label_values(&[node.name.as_str(), &state.to_string()]);
                gauge.set((node.state == *state).into());
            }
        }
        Ok(())
    }

    fn add_gpus(&self, nodes: &[Node]) -> prometheus::Result<()> {
        for GpuGauge { name, help, value } in GPU_GAUGES {
            let gauge = self.labelled_gauge(name, help, &["node", "gpu", "model"])?;
            for node in nodes {
                for card in &node.gpus {
                    if let Some(value) = value(card) {
                        gauge
                            .with_label_values(&[node.name.as_str(), &card.id, &card.model])
                            .set(value);
                    }
                }
            }
        }
        Ok(())
    }

    fn add_jobs(&self, engine: &Engine) -> prometheus::Result<()> {
        let help = "Jobs that have not ended. Each member of an array counts.";
        let jobs = self.labelled_gauge("jobs", help, &["queue", "state"])?;
        for (queue, counts) in engine.cluster.health.jobs_by_queue() {
            let in_state = |state| jobs.with_label_values(&[queue.as_str(), state]);
            in_state("running").set(counts.running.into());
            in_state("waiting").set(counts.waiting.into());
        }

        let help = "Jobs that have ended since the server started.";
        let ended = CounterVec::new(Opts::new("jobs_ended_total", help), &["state"])?;
        for (state, count) in engine.cluster.health.jobs_ended() {
            let counter = ended.with_label_values(&[&state.to_string()]);
            counter.inc_by(count as f64);
        }
        self.0.register(Box::new(ended))
    }

    fn add_server(&self, engine: &Engine) -> prometheus::Result<()> {
        let quotas = &engine.content.quotas;
        self.add_gauge(
            "users_over_quota",
            "Users whose jobs wait because they store too much.",
            quotas.users_over_quota(),
        )?;
        if let Ok(disk) = quotas.disk_space() {
            self.add_gauge(
                "server_disk_size_bytes",
                "All space on the disk of the data folder.",
                disk.size,
            )?;
            self.add_gauge(
                "server_disk_free_bytes",
                "Free space on that disk.",
                disk.free,
            )?;
            self.add_gauge(
                "server_disk_full",
                "1 while that disk has no room for users' files and logs.",
                u64::from(disk.room == 0),
            )?;
        }

        let build_info =
            self.labelled_gauge("build_info", "The server's version.", &["version"])?;
        build_info
            .with_label_values(&[env!("CARGO_PKG_VERSION")])
            .set(1.0);
        Ok(())
    }

    fn add_gauge(&self, name: &str, help: &str, value: u64) -> prometheus::Result<()> {
        let gauge = Gauge::new(name, help)?;
        gauge.set(value as f64);
        self.0.register(Box::new(gauge))
    }

    fn labelled_gauge(
        &self,
        name: &str,
        help: &str,
        labels: &[&str],
    ) -> prometheus::Result<GaugeVec> {
        let gauge = GaugeVec::new(Opts::new(name, help), labels)?;
        self.0.register(Box::new(gauge.clone()))?;
        Ok(gauge)
    }
}

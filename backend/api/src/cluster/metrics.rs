//! `/metrics`. Its names are released ones.

use axum::extract::State;
use axum::http::header;
use axum::response::{IntoResponse, Response};
use prometheus::{CounterVec, GaugeVec, Opts, Registry, TextEncoder};
use skep_engine::{Engine, Error};
use skep_model::{Health, NodeState, User};
use skep_protocol::rest::Node;
use strum::VariantArray;

use crate::caller::Caller;
use crate::problem::Result;

type Gauge<T> = (&'static str, &'static str, fn(&T) -> Option<f64>);

fn bytes(mebibytes: u64) -> Option<f64> {
    Some(mebibytes as f64 * 1_048_576.0)
}

const BOOKINGS: [Gauge<Node>; 2] = [
    ("cores", "Cores that it offers.", |node| {
        Some(node.cores.into())
    }),
    ("cores_booked", "Cores that jobs have.", |node| {
        Some(node.cores_in_use.into())
    }),
];

const HEALTH: [Gauge<Health>; 13] = [
    (
        "cpu_busy_ratio",
        "The part of its processors' time that is not idle.",
        |health| Some(health.cpu),
    ),
    ("load1", "Its load average over one minute.", |health| {
        Some(health.load)
    }),
    (
        "memory_used_bytes",
        "Memory that is not available.",
        |health| bytes(health.memory_used_mb),
    ),
    ("memory_size_bytes", "All of its memory.", |health| {
        bytes(health.memory_total_mb)
    }),
    ("swap_used_bytes", "Swap in use.", |health| {
        bytes(health.swap_used_mb)
    }),
    ("swap_size_bytes", "All of its swap.", |health| {
        bytes(health.swap_total_mb)
    }),
    ("disk_used_bytes", "Used space where jobs work.", |health| {
        bytes(health.disk_used_mb)
    }),
    ("disk_size_bytes", "All space where jobs work.", |health| {
        bytes(health.disk_total_mb)
    }),
    (
        "disk_read_bytes_per_second",
        "Reads from its disks.",
        |health| Some(health.disk_read_bytes_per_s as f64),
    ),
    (
        "disk_written_bytes_per_second",
        "Writes to its disks.",
        |health| Some(health.disk_write_bytes_per_s as f64),
    ),
    (
        "network_received_bytes_per_second",
        "Traffic to it.",
        |health| Some(health.network_in_bytes_per_s as f64),
    ),
    (
        "network_sent_bytes_per_second",
        "Traffic from it.",
        |health| Some(health.network_out_bytes_per_s as f64),
    ),
    ("temperature_celsius", "Its hottest sensor.", |health| {
        health.temperature_c
    }),
];

fn gather(engine: &Engine, user: &User) -> prometheus::Result<String> {
    let registry = Registry::new_custom(Some("skep".into()), None)?;
    let gauge = |name: &str, help: &str, labels: &[&str]| {
        let gauge = GaugeVec::new(Opts::new(name, help), labels)?;
        registry.register(Box::new(gauge.clone())).map(|()| gauge)
    };
    let mut nodes = engine.cluster.nodes.list(user);
    nodes.retain(|node| !node.revoked);
    let of_nodes = |name: &str, help: &str, value: &dyn Fn(&Node) -> Option<f64>| {
        let gauge = gauge(&format!("node_{name}"), help, &["node"])?;
        nodes
            .iter()
            .filter_map(|node| Some((node, value(node)?)))
            .for_each(|(node, value)| gauge.with_label_values(&[node.name.as_str()]).set(value));
        prometheus::Result::Ok(())
    };
    BOOKINGS
        .iter()
        .try_for_each(|(name, help, value)| of_nodes(name, help, value))?;
    HEALTH.iter().try_for_each(|(name, help, value)| {
        of_nodes(name, help, &|node| value(node.health.as_ref()?))
    })?;
    let states = gauge(
        "node_state",
        "1 for the state that it is in.",
        &["node", "state"],
    )?;
    for (node, state) in nodes
        .iter()
        .flat_map(|node| NodeState::VARIANTS.iter().map(move |state| (node, state)))
    {
        states
            .with_label_values(&[node.name.as_str(), &state.to_string()])
            .set((node.state == *state).into());
    }
    let jobs = gauge(
        "jobs",
        "Jobs that have not ended. Each member of an array counts.",
        &["queue", "state"],
    )?;
    for (queue, counts) in engine.cluster.health.jobs_by_queue() {
        ["running", "waiting"]
            .into_iter()
            .zip([counts.running, counts.waiting])
            .for_each(|(state, count)| {
                jobs.with_label_values(&[queue.as_str(), state])
                    .set(count.into())
            });
    }
    let ended = CounterVec::new(
        Opts::new(
            "jobs_ended_total",
            "Jobs that have ended since the server started.",
        ),
        &["state"],
    )?;
    engine
        .cluster
        .health
        .jobs_ended()
        .into_iter()
        .for_each(|(state, count)| {
            ended
                .with_label_values(&[&state.to_string()])
                .inc_by(count as f64)
        });
    registry.register(Box::new(ended))?;
    let mut own = vec![(
        "users_over_quota",
        "Users whose jobs wait because they store too much.",
        engine.content.quotas.users_over_quota(),
    )];
    if let Ok(disk) = engine.content.quotas.disk_space() {
        own.extend([
            (
                "server_disk_size_bytes",
                "All space on the disk of the data folder.",
                disk.size,
            ),
            (
                "server_disk_free_bytes",
                "Free space on that disk.",
                disk.free,
            ),
            (
                "server_disk_full",
                "1 while that disk has no room for users' files and logs.",
                u64::from(disk.room == 0),
            ),
        ]);
    }
    for (name, help, value) in own {
        gauge(name, help, &[])?
            .with_label_values::<&str>(&[])
            .set(value as f64);
    }

    gauge("build_info", "The server's version.", &["version"])?
        .with_label_values(&[env!("CARGO_PKG_VERSION")])
        .set(1.0);
    TextEncoder::new().encode_to_string(&registry.gather())
}

/// Read metrics for Prometheus
#[utoipa::path(get, path = "/metrics", tag = "health", operation_id = "read_metrics",
    responses((status = 200, description = "Nodes and jobs, in Prometheus's text format.", body = String, content_type = "text/plain")))]
pub(crate) async fn metrics(
    State(engine): State<Engine>,
    Caller(user): Caller,
) -> Result<Response> {
    Ok((
        [(header::CONTENT_TYPE, prometheus::TEXT_FORMAT)],
        gather(&engine, &user).map_err(Error::internal)?,
    )
        .into_response())
}

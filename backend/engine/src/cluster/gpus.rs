//! The readings of graphics cards: the form in which histories store them, and that of the API.
//!
//! Each card has a history of its own beside its node's, so the format of a node's is unchanged.

use std::time::Duration;

use skep_diagnosis::GpuLoad;
use skep_model::{Gpu, GpuReading, Job, NodeName, Timestamp};
use skep_protocol::rest::{GpuHistory, GpuPoint, NodeGpu};
use skep_protocol::worker::HEARTBEAT_S;
use skep_store::{GpuTrace, Readings, SERIES, Trace};

/// A card's id may be a path, and comes from a worker, so only its hash is in a file's name.
pub(crate) fn history_name(node: &NodeName, card_id: &str) -> String {
    format!(
        "{node}.gpu-{:.16}",
        blake3::hash(card_id.as_bytes()).to_hex().as_str()
    )
}

/// Returns the node that a history belongs to.
pub(crate) fn node_of_history(name: &str) -> &str {
    name.split_once('.').map_or(name, |(node, _)| node)
}

pub(crate) fn is_believable(reading: &GpuReading) -> bool {
    reading.load.is_none_or(|load| (0.0..=1.0).contains(&load))
}

/// The order of these values is a stored format, which [`history_point`] reads.
pub(crate) fn stored_readings(reading: &GpuReading) -> Readings {
    let mut readings = [f32::NAN; SERIES];
    readings[0] = reading.load.unwrap_or(f32::NAN);
    readings[1] = reading.memory_used_mb.map_or(f32::NAN, |used| used as f32);
    readings
}

pub(crate) fn history_point((at, [load, memory, ..]): (Timestamp, Readings)) -> GpuPoint {
    GpuPoint {
        at,
        load: (!load.is_nan()).then_some(load),
        memory_used_mb: (!memory.is_nan()).then(|| memory.round() as u64),
    }
}

pub(crate) fn node_gpus(cards: &[Gpu], readings: &[GpuReading]) -> Vec<NodeGpu> {
    let view = |card: &Gpu| {
        let reading = readings.iter().find(|reading| reading.id == card.id);
        NodeGpu {
            id: card.id.clone(),
            model: card.model.clone(),
            memory_mb: card.memory_mb,
            load: reading.and_then(|reading| reading.load),
            memory_used_mb: reading.and_then(|reading| reading.memory_used_mb),
        }
    };
    cards.iter().map(view).collect()
}

/// Returns the histories of the cards that the job has, or had last.
pub(crate) fn job_histories(job: &Job, started_at: Timestamp, trace: &Trace) -> Vec<GpuHistory> {
    let mut histories = Vec::new();
    for assignment in &job.placement {
        for (card, index) in assignment.gpus.iter().zip(0..) {
            let is_card =
                |traced: &&GpuTrace| traced.node == assignment.node && traced.id == card.id;
            let Some(traced) = trace.gpus.iter().find(is_card) else {
                continue;
            };
            let points = traced.trace.points.iter().map(|point| GpuPoint {
                at: started_at.plus_seconds(point.at_s),
                load: traced.has_load.then_some(point.cores),
                memory_used_mb: traced.has_memory.then_some(point.memory_mb),
            });
            histories.push(GpuHistory {
                node: assignment.node.clone(),
                index,
                id: card.id.clone(),
                memory_mb: card.memory_mb,
                points: points.collect(),
            });
        }
    }
    histories
}

/// Returns how busy a job has kept each of its cards on one node.
pub(crate) fn loads_on(node: &NodeName, trace: &Trace) -> Vec<GpuLoad> {
    let cards = trace
        .gpus
        .iter()
        .filter(|card| card.node == *node && card.has_load);
    cards
        .map(|card| GpuLoad {
            mean: card.trace.mean_cores(),
            observed: Duration::from_secs(HEARTBEAT_S) * card.trace.readings(),
        })
        .collect()
}

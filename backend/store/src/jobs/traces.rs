//! What a job took of its nodes over time, in a bounded number of points however long it runs.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use skep_model::{GpuReading, JobId, NodeName};

use crate::{Result, Store, from_json, to_json};

const MAX_POINTS: usize = 240;
/// A job's further cards are not traced, since the whole trace is saved again and again.
const MAX_GPUS: usize = 32;

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct TracePoint {
    /// The time since the job started.
    pub at_s: u32,
    /// The mean of the readings that the point stands for.
    pub cores: f32,
    /// The highest of those readings.
    pub memory_mb: u64,
    pub readings: u32,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Trace {
    /// A point stands for 2 to the power of this many seconds.
    scale: u32,
    pub points: Vec<TracePoint>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub gpus: Vec<GpuTrace>,
}

/// What a job made of one of its cards.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct GpuTrace {
    pub node: NodeName,
    pub id: String,
    /// The card says how busy it is. That figure, from 0 to 1, takes the place of the points' cores.
    pub has_load: bool,
    pub has_memory: bool,
    pub trace: Trace,
}

impl Trace {
    /// Adds a reading. Returns whether that made a new point.
    pub fn add(&mut self, new: TracePoint) -> bool {
        if let Some(last) = self
            .points
            .last_mut()
            .filter(|last| last.at_s >> self.scale >= new.at_s >> self.scale)
        {
            last.readings += new.readings;
            last.cores += (new.cores - last.cores) * new.readings as f32 / last.readings as f32;
            last.memory_mb = last.memory_mb.max(new.memory_mb);
            return false;
        }
        self.points.push(new);
        if self.points.len() > MAX_POINTS {
            self.scale += 1;
            for point in std::mem::take(&mut self.points) {
                self.add(point);
            }
        }
        true
    }

    /// Adds a card's reading. One that lacks a figure which the card's first had is dropped, since
    /// it would count as 0.
    pub fn add_gpu(&mut self, at_s: u32, node: &NodeName, reading: &GpuReading) {
        let is_card = |card: &GpuTrace| card.node == *node && card.id == reading.id;
        let has_load = reading.load.is_some();
        let has_memory = reading.memory_used_mb.is_some();
        if !self.gpus.iter().any(is_card) && self.gpus.len() < MAX_GPUS {
            self.gpus.push(GpuTrace {
                node: node.clone(),
                id: reading.id.clone(),
                has_load,
                has_memory,
                trace: Self::default(),
            });
        }
        if let Some(card) = self.gpus.iter_mut().find(|card| is_card(card))
            && (has_load || !card.has_load)
            && (has_memory || !card.has_memory)
        {
            card.trace.add(TracePoint {
                at_s,
                cores: reading.load.unwrap_or(0.0),
                memory_mb: reading.memory_used_mb.unwrap_or(0),
                readings: 1,
            });
        }
    }

    pub fn readings(&self) -> u32 {
        self.points.iter().map(|point| point.readings).sum()
    }

    pub fn mean_cores(&self) -> f64 {
        let sum = |of: fn(&TracePoint) -> f32| {
            self.points
                .iter()
                .map(|point| f64::from(of(point)) * f64::from(point.readings))
                .sum::<f64>()
        };
        sum(|point| point.cores) / sum(|_| 1.0).max(1.0)
    }
}

impl Store {
    pub async fn trace(&self, job: JobId) -> Result<Option<Trace>> {
        let trace = sqlx::query_scalar!("SELECT trace FROM job_traces WHERE job_id = ?", job.0);
        trace
            .fetch_optional(&self.readers)
            .await?
            .as_deref()
            .map(from_json)
            .transpose()
    }

    /// The trace of a job that has been deleted meanwhile is dropped.
    pub async fn save_traces(&self, traces: &[(JobId, Trace)]) -> Result<()> {
        // The traces are saved in parts, since the queue's commits wait for each.
        for some in traces.chunks(100) {
            let by_job: BTreeMap<i64, &Trace> =
                some.iter().map(|(job, trace)| (job.0, trace)).collect();
            sqlx::query!("INSERT OR REPLACE INTO job_traces SELECT jobs.id, value FROM json_each(?) CROSS JOIN jobs ON jobs.id = CAST(key AS INTEGER)", to_json(&by_job)).execute(&self.writer).await?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_trace_keeps_its_mean_and_its_peak_in_few_points() {
        let mut trace = Trace::default();
        for at in 0..100_000 {
            trace.add(TracePoint {
                at_s: 2 * at,
                cores: (at % 4) as f32,
                memory_mb: (at == 777).into(),
                readings: 1,
            });
        }
        assert!(
            (MAX_POINTS / 2..=MAX_POINTS).contains(&trace.points.len())
                && (trace.mean_cores() - 1.5).abs() < 0.001
        );
        assert_eq!(
            trace
                .points
                .iter()
                .map(|point| point.memory_mb)
                .sum::<u64>(),
            1
        );
    }
}

//! Tells the server how far a task's files have travelled.

use std::sync::OnceLock;
use std::time::Duration;

use skep_client::TransferMeter;
use skep_model::Task;
use skep_protocol::transfer::{Direction, Transfer};
use skep_protocol::worker::ToServer;
use tokio::sync::mpsc;

/// Most transfers are over sooner than this, and are never reported.
const REPORT_INTERVAL: Duration = Duration::from_millis(500);

#[derive(Clone, Copy, Default)]
struct Totals {
    files: u64,
    bytes: u64,
}

#[derive(Default)]
pub(crate) struct Progress {
    pub meter: TransferMeter,
    totals: OnceLock<Totals>,
}

impl Progress {
    /// Records the sizes of all the files that are to travel.
    pub fn set_totals(&self, sizes: impl Iterator<Item = u64>) {
        let mut totals = Totals::default();
        for size in sizes {
            totals.files += 1;
            totals.bytes += size;
        }
        let _ = self.totals.set(totals);
    }

    fn snapshot(&self, direction: Direction) -> Transfer {
        let totals = self.totals.get().copied().unwrap_or_default();
        Transfer {
            direction,
            total_files: totals.files,
            total_bytes: totals.bytes,
            done_bytes: self.meter.total(),
        }
    }

    /// Reports for as long as `work` takes. Only a job's first node does so.
    pub async fn report<T>(
        &self,
        task: &Task,
        direction: Direction,
        server: &mpsc::Sender<ToServer>,
        work: impl Future<Output = T>,
    ) -> T {
        let send = |transfer| {
            server.send(ToServer::Transferring {
                task: task.id,
                transfer,
            })
        };
        let mut has_reported = false;
        let keep_reporting = async {
            loop {
                tokio::time::sleep(REPORT_INTERVAL).await;
                has_reported = true;
                let _ = send(Some(self.snapshot(direction))).await;
            }
        };

        let result = tokio::select! {
            result = work => result,
            never = keep_reporting, if task.is_first() => never,
        };
        if has_reported {
            let _ = send(None).await;
        }
        result
    }
}

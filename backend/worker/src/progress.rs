//! Tells the server how far a task's files have travelled.

use std::sync::OnceLock;
use std::time::Duration;

use skep_client::Meter;
use skep_model::Task;
use skep_protocol::transfer::{Direction, Transfer};
use skep_protocol::worker::ToServer;
use tokio::sync::mpsc;

/// Most transfers are over sooner, and are never reported.
const REPORT_EVERY: Duration = Duration::from_millis(500);

#[derive(Default)]
pub(crate) struct Progress {
    pub meter: Meter,
    /// How many files and bytes there are in all.
    totals: OnceLock<(u64, u64)>,
}

impl Progress {
    pub fn set_totals(&self, sizes: impl Iterator<Item = u64>) {
        let _ = self
            .totals
            .set(sizes.fold((0, 0), |(files, bytes), size| (files + 1, bytes + size)));
    }

    /// Reports for as long as `work` takes. Only a job's first node does so.
    pub async fn report<T>(
        &self,
        task: &Task,
        direction: Direction,
        server: &mpsc::Sender<ToServer>,
        work: impl Future<Output = T>,
    ) -> T {
        let tell = |transfer| {
            server.send(ToServer::Transferring {
                task: task.id,
                transfer,
            })
        };
        let mut has_reported = false;
        let keep_reporting = async {
            loop {
                tokio::time::sleep(REPORT_EVERY).await;
                let (total_files, total_bytes) = self.totals.get().copied().unwrap_or_default();
                has_reported = true;
                let _ = tell(Some(Transfer {
                    direction,
                    total_files,
                    total_bytes,
                    done_bytes: self.meter.total(),
                }))
                .await;
            }
        };
        let result = tokio::select! {
        result = work => result,
        never = keep_reporting, if task.is_first() => never,
        };
        if has_reported {
            let _ = tell(None).await;
        }
        result
    }
}

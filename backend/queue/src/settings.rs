//! The part of the server's configuration that the queue follows.

use jiff::tz::TimeZone;
use skep_model::{Mount, TaskLimits};
use skep_scheduler::Policy;

#[derive(Clone)]
pub struct QueueSettings {
    pub policy: Policy,
    pub backlog: BacklogLimits,
    pub mounts: Vec<Mount>,
    /// The server's time zone, which is that of a reservation that names none.
    pub time_zone: TimeZone,
    /// A node that is out of touch for this long is given up.
    pub node_grace_s: u32,
    /// A node is drained when it has failed to start this many tasks in a row. With 0, it never is.
    pub failures_to_drain: u32,
    /// The limits of a build. A run shares the limits on the disk and on stopping.
    pub build_limits: TaskLimits,
    /// The most that a run's log keeps, over all of its nodes.
    pub output_limit_bytes: u64,
    pub result_file_limit: u32,
    /// A terminal in a job is closed once it has been idle for this long.
    pub terminal_idle_s: u32,
    /// A notebook is ended once it has been idle for this long.
    pub notebook_idle_s: u32,
    pub sends_mail: bool,
    /// The address for links in mail. It ends with a slash.
    pub public_url: Option<String>,
    /// The address at which workers under Slurm are told to find the server.
    pub url_for_slurm: String,
    pub slurm_jobs_per_user: u32,
}

/// The most that unfinished jobs may take of the server's memory.
#[derive(Clone, Copy)]
pub struct BacklogLimits {
    pub user_jobs: u32,
    pub user_mb: u32,
    pub cluster_jobs: u32,
    pub cluster_mb: u32,
}

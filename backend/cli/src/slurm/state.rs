//! Maps Skep's states and reasons to Slurm's.

use std::fmt;

use skep_model::{Cause, JobState, WaitReason};
use skep_protocol::rest::JobRecord;

/// A state of Slurm's, by its two names.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct State {
    pub name: &'static str,
    pub code: &'static str,
}

const fn state(name: &'static str, code: &'static str) -> State {
    State { name, code }
}

pub(super) const PENDING: State = state("PENDING", "PD");
pub(super) const RUNNING: State = state("RUNNING", "R");
pub(super) const SUSPENDED: State = state("SUSPENDED", "S");
pub(super) const COMPLETING: State = state("COMPLETING", "CG");
const COMPLETED: State = state("COMPLETED", "CD");
const CANCELLED: State = state("CANCELLED", "CA");
const FAILED: State = state("FAILED", "F");
const TIMEOUT: State = state("TIMEOUT", "TO");
const NODE_FAIL: State = state("NODE_FAIL", "NF");
const OUT_OF_MEMORY: State = state("OUT_OF_MEMORY", "OOM");

/// A filter may name any of these, though no job here is ever in most of them.
pub(super) const ALL: [State; 24] = [
    PENDING,
    RUNNING,
    SUSPENDED,
    COMPLETED,
    CANCELLED,
    FAILED,
    TIMEOUT,
    NODE_FAIL,
    state("PREEMPTED", "PR"),
    state("BOOT_FAIL", "BF"),
    state("DEADLINE", "DL"),
    OUT_OF_MEMORY,
    COMPLETING,
    state("CONFIGURING", "CF"),
    state("RESIZING", "RS"),
    state("RESV_DEL_HOLD", "RD"),
    state("REQUEUED", "RQ"),
    state("REQUEUE_FED", "RF"),
    state("REQUEUE_HOLD", "RH"),
    state("REVOKED", "RV"),
    state("SIGNALING", "SI"),
    state("SPECIAL_EXIT", "SE"),
    state("STAGE_OUT", "SO"),
    state("STOPPED", "ST"),
];

impl State {
    pub fn of(job: &JobRecord) -> Self {
        match job.state {
            JobState::Building | JobState::Queued | JobState::Held => PENDING,
            JobState::Running if job.stopping => COMPLETING,
            JobState::Running => RUNNING,
            JobState::Succeeded => COMPLETED,
            JobState::Cancelled => CANCELLED,
            JobState::Failed => match job.cause {
                Some(Cause::TimeLimit) => TIMEOUT,
                Some(Cause::MemoryLimit) => OUT_OF_MEMORY,
                Some(Cause::NodeLost | Cause::LaunchFailed) => NODE_FAIL,
                _ => FAILED,
            },
        }
    }

    pub fn parse(text: &str) -> Option<Self> {
        ALL.into_iter().find(|state| {
            text.eq_ignore_ascii_case(state.name) || text.eq_ignore_ascii_case(state.code)
        })
    }

    /// Whether `squeue` shows a job's reason in place of its nodes.
    pub fn has_reason(self) -> bool {
        [PENDING, FAILED, TIMEOUT, OUT_OF_MEMORY].contains(&self)
    }
}

/// Returns Slurm's word for why a job waits or has failed.
pub(super) fn reason(job: &JobRecord) -> &'static str {
    let Some(wait_reason) = job.wait_reason else {
        return match (State::of(job), job.cause) {
            (TIMEOUT, _) => "TimeLimit",
            (OUT_OF_MEMORY, _) => "OutOfMemory",
            (NODE_FAIL, _) => "NodeDown",
            (FAILED, _) => "NonZeroExitCode",
            (_, Some(Cause::Dependency)) => "DependencyNeverSatisfied",
            _ => "None",
        };
    };
    match wait_reason {
        WaitReason::Held
            if job
                .held_by
                .as_ref()
                .is_some_and(|holder| *holder != job.owner) =>
        {
            "JobHeldAdmin"
        }
        WaitReason::Held => "JobHeldUser",
        WaitReason::Cores | WaitReason::Memory | WaitReason::Gpus => "Resources",
        WaitReason::Nodes => "ReqNodeNotAvail",
        WaitReason::Reservation => "Reservation",
        WaitReason::UserLimit if job.gpus > 0 => "QOSMaxGRESPerUser",
        WaitReason::UserLimit => "QOSMaxCpuPerUserLimit",
        WaitReason::ArrayLimit => "JobArrayTaskLimit",
        WaitReason::EarliestStart => "BeginTime",
        WaitReason::Dependency => "Dependency",
        WaitReason::Stranded => "PartitionConfig",
        WaitReason::LostAttempt => "Cleaning",
        // Slurm has no words for these two.
        WaitReason::Storage => "StorageQuota",
        WaitReason::Build => "Building",
        _ => "Priority",
    }
}

/// A job's exit code, and the signal that ended it. It is written as `3:0`.
#[derive(Default)]
pub(super) struct ExitStatus {
    pub code: i32,
    pub signal: i32,
}

impl ExitStatus {
    pub fn of(job: &JobRecord) -> Self {
        const SIGNAL_BASE: i32 = 128;
        // Slurm reports a lack of memory as this signal, which does not exist.
        const OUT_OF_MEMORY_SIGNAL: i32 = 125;

        match (State::of(job), job.exit_code) {
            (OUT_OF_MEMORY, _) => Self {
                code: 0,
                signal: OUT_OF_MEMORY_SIGNAL,
            },
            (FAILED, Some(code)) if job.cause == Some(Cause::Signal) && code > SIGNAL_BASE => {
                Self {
                    code: 0,
                    signal: code - SIGNAL_BASE,
                }
            }
            (FAILED | NODE_FAIL, code) => Self {
                code: code.unwrap_or(1).max(1),
                signal: 0,
            },
            _ => Self::default(),
        }
    }
}

impl fmt::Display for ExitStatus {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.code, self.signal)
    }
}

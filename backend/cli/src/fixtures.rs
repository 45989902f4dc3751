//! Fixed data for the tests of the commands' output.

use jiff::tz::{self, TimeZone};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use skep_protocol::rest::{Job, JobSummary, Node, Timeline};

use crate::output::Clock;

pub fn parse<T: DeserializeOwned>(json: Value) -> T {
    serde_json::from_value(json).expect("the fixture has the API's shape")
}

/// Returns the text that a function writes.
pub fn written(write: impl FnOnce(&mut Vec<u8>) -> std::io::Result<()>) -> String {
    let mut bytes = Vec::new();
    write(&mut bytes).unwrap();
    String::from_utf8(bytes).unwrap()
}

/// Returns a clock that stands at noon UTC, in a zone that is one hour ahead of UTC.
pub fn clock() -> Clock {
    Clock {
        now: parse(json!("2027-01-05T12:00:00.000Z")),
        zone: TimeZone::fixed(tz::offset(1)),
    }
}

fn job(id: u32, details: Value) -> Job {
    let mut job = json!({
        "id": id, "name": "ring.c", "owner": "ada", "stopping": false,
        "ranks": 4, "threads": 1, "nodes": [], "time_limit_s": 3600, "queue": "batch",
        "exclusive": false, "labels": [], "hosts": [], "depends_on": [],
        "mpi": "openmpi/5.0", "root": ".", "attempt": 1, "notes": [], "spec": {},
        "submitted_at": "2027-01-05T11:50:00.000Z",
        "build_command": "mpicc ring.c -o ring", "run_command": "mpirun ./ring",
    });
    for (key, value) in details.as_object().expect("the details are an object") {
        job[key] = value.clone();
    }
    parse(job)
}

fn waiting() -> Value {
    json!({
        "reason": "cores", "message": "Waiting for 8 cores; 4 are free.",
        "position": 1, "estimated_start": "2027-01-05T12:55:00.000Z",
    })
}

/// Returns a job that waits, one that runs and one that has failed.
pub fn jobs() -> Vec<Job> {
    let waiting = json!({"state": "queued", "ranks": 8, "waiting": waiting()});
    let running = json!({
        "state": "running", "name": "heat flow", "nodes": ["bee1", "bee2"], "memory_mb": 2048,
        "started_at": "2027-01-05T11:55:00.000Z",
    });
    let failed = json!({
        "state": "failed", "nodes": ["bee1"], "notes": ["ring.c had Windows line ends."],
        "started_at": "2027-01-05T11:51:00.000Z", "finished_at": "2027-01-05T11:52:30.000Z",
        "outcome": {"cause": "exit_code", "message": "Rank 2 exited with 3.", "exit_code": 3},
    });
    vec![job(9, waiting), job(8, running), job(7, failed)]
}

pub fn schedule() -> Vec<JobSummary> {
    parse(json!([
        {
            "id": 8, "owner": "ada", "queue": "batch", "state": "running", "cores": 4,
            "time_limit_s": 3600, "submitted_at": "2027-01-05T11:50:00.000Z",
            "started_at": "2027-01-05T11:55:00.000Z",
        },
        {
            "id": 9, "owner": "ada", "queue": "batch", "state": "queued", "cores": 8,
            "time_limit_s": 600, "submitted_at": "2027-01-05T11:50:00.000Z", "waiting": waiting(),
        },
    ]))
}

pub fn timeline() -> Timeline {
    parse(json!({
        "now": "2027-01-05T12:00:00.000Z",
        "jobs": [{
            "id": 8, "owner": "ada", "planned": false, "nodes": [{"name": "bee1", "cores": 4}],
            "start": "2027-01-05T11:55:00.000Z", "end": "2027-01-05T12:55:00.000Z",
        }],
        "reservations": [{
            "name": "upgrade", "maintenance": true, "nodes": ["bee1", "bee2"],
            "windows": [{"start": "2027-01-06T08:00:00.000Z", "end": "2027-01-06T10:00:00.000Z"}],
        }],
    }))
}

pub fn node() -> Node {
    parse(json!({
        "name": "bee1", "state": "up", "needs_resuming": false, "revoked": false,
        "cores": 8, "cores_in_use": 4, "labels": ["fast"], "memory_mb": 16384,
        "health": {"cpu": 0.5, "load": 3.9, "memory_used_mb": 4096, "memory_total_mb": 16384},
        "toolchain": {"arch": "x86_64", "mpis": [{"name": "openmpi/5.0", "mpi4py": false}]},
        "processor": "AMD EPYC 7302", "system": "Debian 13", "version": "0.1.0", "unenforced": [],
    }))
}

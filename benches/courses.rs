//! Measures the grading of a class that hands in all at once, against the same work as plain jobs.
//!
//! `SKEP_BENCH_STUDENTS` sets another size for the class.

#[allow(dead_code, unused_imports, reason = "the tests use the rest")]
#[path = "../tests/harness/mod.rs"]
mod harness;
mod support;

use std::mem::MaybeUninit;
use std::os::fd::OwnedFd;
use std::time::Instant;

use harness::{Cluster, User, write_files};
use reqwest::Method;
use reqwest::blocking::multipart::{Form, Part};
use rustix::fs::inotify::{self, CreateFlags, ReadFlags, WatchFlags};
use serde_json::{Value, json};
use support::{alternating_medians, median, raise_open_file_limit, server_peak_memory_kib, sorted};

const STUDENTS: usize = 120;
const RUNS: usize = 6;
const RANKS: u32 = 2;
const ROUNDS: usize = 3;
/// One student hands in this many times, just before the others do.
const EAGER_HAND_INS: usize = 10;

const PROGRAM: &str = r#"#include <mpi.h>
#include <stdio.h>
int main(int argc, char **argv) {
    int rank, sum;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Allreduce(&rank, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    printf("Rank %d has the sum %d\n", rank, sum);
    MPI_Finalize();
    return 0;
}
"#;

/// Counts the builds of a worker, which makes a folder for each. The server cannot be asked, since
/// it deletes the jobs of a grading.
struct BuildCounter(OwnedFd);

impl BuildCounter {
    fn watching(cluster: &Cluster) -> Self {
        let events = inotify::init(CreateFlags::NONBLOCK | CreateFlags::CLOEXEC).unwrap();
        inotify::add_watch(
            &events,
            cluster.path("bee1/work"),
            WatchFlags::CREATE | WatchFlags::MOVED_TO,
        )
        .unwrap();
        Self(events)
    }

    fn count(self) -> usize {
        let mut buffer = [MaybeUninit::uninit(); 4096];
        let mut reader = inotify::Reader::new(&self.0, &mut buffer);
        let mut builds = 0;
        while let Ok(event) = reader.next() {
            assert!(!event.events().contains(ReadFlags::QUEUE_OVERFLOW));
            let name = event.file_name().unwrap_or_default().to_string_lossy();
            builds += usize::from(name.contains("-build-"));
        }
        builds
    }
}

/// The seconds from the common start until a student's work was acknowledged, and until it was
/// done.
struct Served {
    acknowledged_s: f64,
    done_s: f64,
}

/// A new cluster with a course, its one assignment and its students.
struct Class {
    cluster: Cluster,
    students: Vec<User>,
}

impl Class {
    fn of(size: usize) -> Self {
        let cores = std::thread::available_parallelism().unwrap().get() as u32;
        let cluster = Cluster::with_workers_of(1, cores, "");
        let names: Vec<String> = (0..size).map(|number| format!("student{number}")).collect();
        let students = names.iter().map(|name| cluster.user(name)).collect();

        let mut definition = String::from("title = \"Sum\"\n");
        for run in 1..=RUNS {
            definition += &format!("[[check]]\nranks = [{RANKS}]\nargs = [\"{run}\"]\n");
        }
        let folder = cluster.path("sum");
        write_files(
            &folder,
            &[
                ("assignment.toml", &definition),
                ("solution/sum.c", PROGRAM),
            ],
        );
        cluster.admin.prints(&format!(
            "courses set mpi101 --students {}",
            names.join(",")
        ));
        cluster
            .admin
            .prints(&format!("assignments push mpi101 {}", folder.display()));
        Self { cluster, students }
    }

    /// Every student calls `begin` at the same moment, and then `finish` with the id that it
    /// returns.
    fn serve(&self, begin: fn(&User, &str) -> i64, finish: fn(&User, i64)) -> Vec<Served> {
        let start = Instant::now();
        let serve_one = |number: usize| {
            let student = &self.students[number];
            let id = begin(student, &own_program(&format!("student {number}")));
            let acknowledged_s = start.elapsed().as_secs_f64();
            finish(student, id);
            Served {
                acknowledged_s,
                done_s: start.elapsed().as_secs_f64(),
            }
        };
        std::thread::scope(|scope| {
            let numbers = 0..self.students.len();
            let threads: Vec<_> = numbers
                .map(|number| scope.spawn(move || serve_one(number)))
                .collect();
            threads
                .into_iter()
                .map(|thread| thread.join().unwrap())
                .collect()
        })
    }
}

/// No two programs are alike, so no build can be reused.
fn own_program(author: &str) -> String {
    format!("/* By {author}. */\n{PROGRAM}")
}

fn hand_in(student: &User, source: &str) -> i64 {
    let form = Form::new().part("file", Part::text(source.to_owned()).file_name("sum.c"));
    let route = "/api/v1/courses/mpi101/assignments/sum/hand-ins";
    let reply = student.send(Method::POST, route, |request| request.multipart(form));
    reply.expect(201).json()["id"].as_i64().unwrap()
}

/// Asks again until `field` is set. A class takes longer than one request of the harness may.
fn wait_for_field(student: &User, route: &str, field: &str) -> Value {
    loop {
        let state = student
            .get(&format!("/api/v1/{route}?wait=60"))
            .expect(200)
            .json();
        if !state[field].is_null() {
            return state;
        }
    }
}

fn wait_for_full_marks(student: &User, id: i64) {
    let graded = wait_for_field(student, &format!("hand-ins/{id}"), "points");
    assert_eq!(graded["points"], graded["max_points"], "{graded:#}");
}

fn submit_array(student: &User, source: &str) -> i64 {
    let spec = json!({"ranks": RANKS, "array": format!("1-{RUNS}")});
    student.submit_texts(spec, &[("sum.c", source)])
}

fn wait_for_success(student: &User, id: i64) {
    let job = wait_for_field(student, &format!("jobs/{id}"), "outcome");
    assert_eq!(job["outcome"]["cause"], "completed", "{job:#}");
}

/// Serves a new class, prints what happened, and returns the seconds until its last student was
/// done.
fn measure(what: &str, size: usize, begin: fn(&User, &str) -> i64, finish: fn(&User, i64)) -> f64 {
    let class = Class::of(size);
    let builds = BuildCounter::watching(&class.cluster);
    let served = class.serve(begin, finish);

    let acknowledged = sorted(served.iter().map(|student| student.acknowledged_s));
    let done = sorted(served.iter().map(|student| student.done_s));
    println!(
        "{size} {what} are acknowledged within {:.1} s, and take {} builds. The first is done \
         after {:.1} s, half after {:.1} s and all after {:.1} s. The server's peak is {} MiB.",
        acknowledged[size - 1],
        builds.count(),
        done[0],
        median(done.iter().copied()),
        done[size - 1],
        server_peak_memory_kib(&class.cluster) >> 10,
    );
    done[size - 1]
}

/// In the order of arrival, all of the eager student's hand-ins would come before any of the
/// others.
fn measure_turns(size: usize) {
    let mut class = Class::of(size + 1);
    let eager = class.students.pop().unwrap();
    let attempt = |number| {
        hand_in(
            &eager,
            &own_program(&format!("an eager student, attempt {number}")),
        )
    };
    let ids: Vec<i64> = (0..EAGER_HAND_INS).map(attempt).collect();

    class.serve(hand_in, wait_for_full_marks);
    let hand_ins = eager.list("courses/mpi101/assignments/sum/hand-ins");
    let graded = hand_ins
        .iter()
        .filter(|hand_in| hand_in["state"] == "graded")
        .count();
    println!(
        "One student hands in {EAGER_HAND_INS} times, just before {size} others do once. When all \
         of those have their grades, that student has {graded}."
    );
    for id in ids {
        wait_for_full_marks(&eager, id);
    }
}

fn main() {
    raise_open_file_limit();
    let size = match std::env::var("SKEP_BENCH_STUDENTS") {
        Ok(text) => text
            .parse::<std::num::NonZero<usize>>()
            .expect("SKEP_BENCH_STUDENTS is a number above 0")
            .get(),
        Err(_) => STUDENTS,
    };

    let (graded_s, plain_s) = alternating_medians(
        ROUNDS,
        || measure("hand-ins", size, hand_in, wait_for_full_marks),
        || measure("plain jobs", size, submit_array, wait_for_success),
    );
    println!(
        "Grading {size} hand-ins of {RUNS} runs takes {graded_s:.1} s, and the same builds and \
         runs take {plain_s:.1} s as plain jobs, a ratio of {:.2}.",
        graded_s / plain_s
    );
    measure_turns(size);
}

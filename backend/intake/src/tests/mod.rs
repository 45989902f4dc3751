//! Helpers for the tests that go from files and a spec to a plan.

mod archives;
mod build_files;
mod cuda;
mod gpus;
mod python;
mod refusals;
mod repairs;
mod scripts;
mod sources;

use std::io::Write;
use std::path::Path;

use skep_model::{Digest, JobFile, JobSpec, Mpi, Plan, Resources};
use skep_scheduler::ClusterView;

use crate::error::{Result, listed};
use crate::files::input::create_scratch_file;
use crate::*;

pub(crate) type Files<'a> = &'a [(&'a str, &'a [u8])];

pub(crate) const MAIN: &[u8] = b"int main(int argc, char **argv) { return 0; }";
const HELPER: &[u8] = b"/* int main(void) { } */ int helper(void) { return 1; }";

pub(crate) fn inputs_of(files: Files, scratch: &Path) -> Vec<Input> {
    let input = |(name, bytes): &(&str, &[u8])| {
        let (mut file, content) = create_scratch_file(scratch).unwrap();
        file.write_all(bytes).unwrap();
        Input::new(file_name(name).unwrap(), content).unwrap()
    };
    files.iter().map(input).collect()
}

fn prepared(spec: &mut JobSpec, files: Files, scratch: &Path) -> Result<Prepared> {
    prepare(
        spec,
        inputs_of(files, scratch),
        scratch,
        Limits {
            unpacked_bytes: 1 << 20,
            files: 20,
        },
    )
}

/// Returns a cluster whose nodes are `bee1`, `bee2` and so on, and `bee1` is `fast`. It is a
/// Tuesday, 13:00.
pub(crate) fn cluster(nodes: u32) -> Cluster {
    let mpi = |name: &str, mpi4py| Mpi {
        name: name.into(),
        prefix: None,
        mpi4py,
    };
    let node = |number| skep_scheduler::Node {
        name: format!("bee{number}").parse().unwrap(),
        resources: Resources::new(4, 4000),
        arch: "riscv64".into(),
        mpis: vec![mpi("openmpi/4.1.4", false), mpi("mpich/4.0.2", true)],
        labels: Vec::from_iter((number == 1).then(|| "fast".parse().unwrap())),
        is_up: true,
        is_away: false,
        sharing: skep_model::FolderSharing::MOUNTING,
        reaches_homes: true,
        environments: None,
        cards: Vec::new(),
        is_isolated: false,
        has_nvcc: false,
    };
    let view = ClusterView {
        nodes: (1..=nodes).map(node).collect(),
        queues: skep_model::Setup::default().queues,
        ..ClusterView::default()
    };
    Cluster {
        mounts: Vec::new(),
        view: view.into(),
        user: "ada".parse().unwrap(),
        now: "2027-01-05T13:00+01:00[+01:00]".parse().unwrap(),
    }
}

pub(crate) fn planned(spec: &str, files: Files) -> Result<(Plan, String), String> {
    let scratch = tempfile::tempdir().unwrap();
    let cluster = cluster(1);
    let mut spec = JobSpec::from_json(spec.as_bytes()).unwrap();
    let planned = prepared(&mut spec, files, scratch.path())
        .and_then(|prepared| plan(&spec, &prepared, &cluster));
    planned
        .map(|planned| (planned.plan, planned.notes.join(" ")))
        .map_err(|refusal| refusal.to_string())
}

/// Returns the root, the build command and the run command, separated by bars.
fn steps(spec: &str, files: Files) -> String {
    let plan = planned(spec, files).unwrap().0;
    format!(
        "{} | {} | {}",
        plan.root,
        plan.build.clone().unwrap_or_default(),
        run_command(&plan)
    )
}

/// This spec asks Skep to look for the main file.
pub(crate) const FIND_MAIN: &str = r#"{"main": ""}"#;

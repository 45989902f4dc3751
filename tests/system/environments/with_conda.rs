//! Environments that micromamba builds, or that were packed elsewhere.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::Path;

use serde_json::{Value, json};

use super::with_pip::build_log;
use crate::harness::{
    Cluster, INDEX_PASSWORD, PackageIndex, assert_has, make_wheel, shell_in, skep_without_indexes,
    write_files,
};

/// scripts/install-packages makes this channel, which has Python 3.12, MPICH and zlib.
const CHANNEL: &str = "/var/tmp/skep-test-conda";

/// The test uses none of these dependencies, and they have most of the files.
const LEFT_OUT: [&str; 13] = [
    "bzip2",
    "ld_impl_",
    "libgfortran",
    "libpython",
    "libsqlite",
    "libstdcxx",
    "ncurses",
    "openssl",
    "readline",
    "setuptools",
    "tk",
    "tzdata",
    "wheel",
];

const ENVIRONMENT_FILE: &str = "dependencies:
  - python=3.12
  - mpich
  - zlib
  - packaging
  - pip:
    - greeting
";

const USES_ZLIB: &str = r#"#include <mpi.h>
#include <stdio.h>
#include <string.h>
#include <zlib.h>
int main(void) {
    int size;
    MPI_Init(0, 0);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    printf("C: %d ranks, MPICH %s, zlib %s\n", size, MPICH_VERSION, zlibVersion());
    MPI_Finalize();
    return strcmp(zlibVersion(), ZLIB_VERSION);
}
"#;

const USES_MPI4PY: &str = "import sys, only_for_3_12
from mpi4py import MPI
version = '.'.join(map(str, MPI.get_vendor()[1]))
print('Python:', MPI.COMM_WORLD.allreduce(1), 'ranks, MPICH', version, sys.prefix)
";

/// Makes `channel` a view of [`CHANNEL`] in which no package depends on those in [`LEFT_OUT`].
fn make_slim_channel(channel: &Path) {
    let is_needed = |dependency: &Value| {
        let dependency = dependency.as_str().unwrap();
        !LEFT_OUT.iter().any(|name| dependency.starts_with(name))
    };

    for original in fs::read_dir(CHANNEL).unwrap() {
        let original = original.unwrap().path();
        let Ok(json) = fs::read(original.join("repodata.json")) else {
            continue;
        };
        let folder = channel.join(original.file_name().unwrap());
        fs::create_dir(&folder).unwrap();

        let mut index: Value = serde_json::from_slice(&json).unwrap();
        for section in ["packages", "packages.conda"] {
            for (name, package) in index[section].as_object_mut().unwrap() {
                symlink(original.join(name), folder.join(name)).unwrap();
                if let Some(dependencies) = package["depends"].as_array_mut() {
                    dependencies.retain(is_needed);
                }
            }
        }
        fs::write(folder.join("repodata.json"), index.to_string()).unwrap();
    }
}

#[test]
fn an_environment_with_its_own_python_and_mpi_runs_across_nodes() {
    let channel = tempfile::tempdir().unwrap();
    make_slim_channel(channel.path());
    let index = PackageIndex::start(channel.path());

    // Only root may enter this folder, so a root worker's sandbox needs a copy.
    let wheels = tempfile::tempdir().unwrap();
    shell_in(
        wheels.path(),
        &format!("chmod 700 .; cp {CHANNEL}/wheels/* ."),
    );
    // Conda has installed packaging, and no folder has a wheel of it.
    make_wheel(
        wheels.path(),
        "greeting",
        &["packaging", "only_for_3_12; python_version == '3.12'"],
        &[],
    );
    make_wheel(
        wheels.path(),
        "only_for_3_12",
        &[],
        &[("only_for_3_12.py", "")],
    );

    let mut cluster = Cluster::builder().args(&["--no-worker"]).start();
    let settings = cluster.path("condarc");
    fs::write(
        &settings,
        format!("channels: [\"{}\"]", index.url_with_password("")),
    )
    .unwrap();
    for (name, address) in [("bee1", "127.0.0.2"), ("bee2", "127.0.0.3")] {
        let mut skep = skep_without_indexes();
        skep.env("HOME", cluster.path(name))
            .env("CONDARC", &settings);
        skep.env("PIP_NO_INDEX", "1")
            .env("PIP_FIND_LINKS", wheels.path());
        cluster.add_worker(name, skep, &["--address", address]);
    }
    let user = &cluster.admin;

    let line = format!(
        "set -e; mpicc a.c -o a -lz; mpirun ./a; mpirun python a.py; echo $XML_CATALOG_FILES; ! grep -r {INDEX_PASSWORD} /environment/conda-meta"
    );
    let files = [
        ("environment.yml", ENVIRONMENT_FILE),
        ("a.c", USES_ZLIB),
        ("a.py", USES_MPI4PY),
    ];
    let id = user.submit_texts(json!({"ranks": 2, "nodes": 2, "command": line}), &files);
    // The build is the slowest step, so it gets a wait of its own.
    user.ends(
        user.job(id)["environment"]["build_job"].as_i64().unwrap(),
        "completed",
    );
    let job = user.ends(id, "completed");

    let packages = job["environment"]["packages"].as_array().unwrap();
    let version = |name: &str| {
        packages
            .iter()
            .find(|package| package["name"] == name)
            .unwrap()["version"]
            .as_str()
            .unwrap()
    };
    let mpich = version("mpich");
    assert_eq!(version("greeting"), "1.0");
    let log = user.log(id);
    assert_has(
        &log,
        &format!("C: 2 ranks, MPICH {mpich}, zlib {}", version("zlib")),
    );
    assert_has(
        &log,
        &format!("Python: 2 ranks, MPICH {mpich} /environment"),
    );
    // An activation script of libxml2 sets this.
    assert_has(&log, "file:///environment/etc/xml/catalog");
    assert!(!build_log(user, id).contains(INDEX_PASSWORD));

    let id = user.submit_texts(
        json!({"command": "true"}),
        &[("environment.yml", "dependencies: [python=2.7]")],
    );
    assert_has(
        &user.wait(id)["outcome"]["message"],
        "python =2.7 * does not exist",
    );
}

#[test]
fn a_packed_environment_is_told_its_new_place_and_activated() {
    let mut skep = skep_without_indexes();
    skep.env("PIP_NO_INDEX", "1");
    let mut cluster = Cluster::builder().args(&["--no-worker"]).start();
    cluster.add_worker("bee1", skep, &[]);

    let tree = cluster.path("packed");
    write_files(
        &tree,
        &[
            (
                "bin/conda-unpack",
                "import os, sys\nos.symlink('/bin/echo', os.path.dirname(sys.argv[0]) + '/tool')",
            ),
            (
                "etc/conda/activate.d/tool.sh",
                "export TOOL_DATA=$CONDA_PREFIX/data",
            ),
            (
                "conda-meta/tool-2-0.json",
                r#"{"name": "tool", "version": "2", "build": "0"}"#,
            ),
        ],
    );
    shell_in(&tree, "tar czf ../packed.tar.gz *");
    let user = &cluster.admin;
    user.prints(&format!(
        "environments create packed {}",
        cluster.path("packed.tar.gz").display()
    ));

    let id = user.submit_spec(json!({"environment": "packed", "command": "tool $TOOL_DATA"}));
    assert_eq!(
        user.ends(id, "completed")["environment"]["packages"][0]["name"],
        "tool"
    );
    assert_has(user.log(id), "/environment/data");
}

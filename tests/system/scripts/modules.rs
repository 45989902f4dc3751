//! `module`, on a site that keeps module files on a shared mount.

use std::path::Path;
use std::process::Command;

use serde_json::json;

use crate::harness::{Cluster, SKEP, assert_has, shell_in, source};

/// Debian lets only one of the two programs be installed, so this one is unpacked.
const ENVIRONMENT_MODULES: &str = "/var/tmp/skep-test-servers/usr/lib/modulecmd.tcl";

/// Both programs read module files in Tcl. `tool` is a program, `mpich` is the node's own MPICH,
/// and `strange-mpi` is an MPI that no worker knows.
const SITE: &str = r#"
    umask 022
    mkdir -p files/tool files/mpich files/strange-mpi tool/bin mpich/bin strange-mpi/bin
    for name in tool mpich strange-mpi; do
        printf '#%%Module\nprepend-path PATH %s\n' "$PWD/$name/bin" >files/$name/1.0
    done
    echo 'setenv TOOL_VERSION 1.0' >>files/tool/1.0
    printf '#!/bin/sh\necho "tool $TOOL_VERSION on $(hostname)"\n' >tool/bin/tool
    cp tool/bin/tool strange-mpi/bin/mpirun
    chmod 755 . tool/bin/tool strange-mpi/bin/mpirun
    ln -s /usr/bin/mpirun.mpich mpich/bin/mpirun
"#;

/// Starts two workers whose own variables name the site's module files, and maybe its program.
fn cluster_with_modules(site: &Path, program: Option<&Path>) -> Cluster {
    shell_in(site, SITE);
    let mut cluster = Cluster::with_workers(0, &format!("[[mounts]]\npath = {site:?}"));
    for name in ["bee1", "bee2"] {
        let mut skep = Command::new(SKEP);
        skep.env("MODULEPATH", site.join("files"))
            .env_remove("LMOD_CMD")
            .env_remove("MODULES_CMD");
        skep.envs(program.map(|program| ("MODULES_CMD", program)));
        cluster.add_worker(name, skep, &[]);
    }
    cluster
}

fn modules_are_really_loaded(cluster: &Cluster) {
    let user = &cluster.admin;
    let script = "#!/bin/bash\n\
         #SBATCH -N 2 --ntasks-per-node=1\n\
         set -eu\n\
         module load tool openmpi/3.0\n\
         mpirun tool\n\
         module load absent || echo refused\n\
         ml -tool mpich\n\
         command -v tool || echo unloaded\n\
         env mpirun sh -c 'echo hydra $PMI_RANK'\n\
         module purge\n\
         module load strange-mpi\n\
         env mpirun true || echo stopped\n";
    let id = user.submit_texts(json!({}), &[("job.sh", script)]);
    user.wait(id);
    let log = user.log(id);
    for line in [
        "tool 1.0 on bee1",
        "tool 1.0 on bee2",
        "refused",
        "unloaded",
        "hydra 1",
        "start the workers with --mpi",
        "stopped",
    ] {
        assert_has(&log, line);
    }
}

#[test]
fn lmod_loads_a_sites_modules_in_scripts_and_builds() {
    let site = tempfile::tempdir().unwrap();
    let cluster = cluster_with_modules(site.path(), None);
    modules_are_really_loaded(&cluster);

    let user = &cluster.admin;
    let spec = json!({"build": "module load tool && tool >built", "command": "cat built; sh -c '. /etc/profile; module load tool; tool'"});
    let id = user.submit_texts(spec, &[("ring.c", &source("ring.c"))]);
    user.ends(id, "completed");
    assert_eq!(user.log(id).matches("tool 1.0 on").count(), 2);
}

#[test]
fn environment_modules_on_the_mount_loads_them_too() {
    let site = tempfile::tempdir().unwrap();
    let program = site.path().join("modulecmd.tcl");
    std::fs::copy(ENVIRONMENT_MODULES, &program).unwrap();
    modules_are_really_loaded(&cluster_with_modules(site.path(), Some(&program)));
}

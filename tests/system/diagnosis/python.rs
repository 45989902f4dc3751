//! A Python program's failure quotes its exception and its line.

use serde_json::json;

use crate::harness::{Cluster, assert_has};

const FAILING: &str = "import json
from mpi4py import MPI
def size_in(text):
    return json.loads(text)['size']
size_in('{}' if MPI.COMM_WORLD.rank == 1 else '{\"size\": 1}')
MPI.COMM_WORLD.barrier()
";

/// The first line checks that Python's development mode survives the probe.
const MISSING_MODULE: &str = "import os; assert os.system('python3 -X dev -c pass') == 0
import absent
";

#[test]
fn an_exception_is_quoted_with_its_line() {
    let cluster = Cluster::start();
    let user = &cluster.admin;
    for (source, words) in [
        (FAILING, "raised an exception at a.py:4: KeyError: 'size'."),
        (
            MISSING_MODULE,
            "at a.py:2: ModuleNotFoundError: No module named 'absent'.",
        ),
        ("x = 1\n\nif x\n", "at a.py:3: SyntaxError: expected ':'."),
    ] {
        let id = user.submit_texts(json!({"ranks": 2}), &[("a.py", source)]);
        assert_has(&user.ends(id, "exit_code")["outcome"]["message"], words);
        assert_eq!(user.findings(id)[0]["kind"], "exit");
    }
}

#[test]
fn the_command_leaves_out_mpiruns_report_and_links_to_the_examples() {
    let cluster = Cluster::start();
    let script = tempfile::Builder::new()
        .prefix("size")
        .suffix(".py")
        .tempfile()
        .unwrap();
    std::fs::write(&script, FAILING).unwrap();

    let (_, _, errors) = cluster
        .admin
        .run(&format!("run -n 2 {}", script.path().display()), "");
    assert_has(&errors, "in size_in at ");
    assert_has(&errors, "/help/manual/findings/exit");
    assert!(!errors.contains("Primary job"), "{errors}");
    assert_has(cluster.admin.log(1), "Primary job");
}

/// conda-forge's mpi4py ends MPI in this way.
#[test]
fn a_privately_loaded_library_may_end_mpi_with_a_tail_call() {
    let library = "#include <mpi.h>\nvoid begin(void) { if (MPI_Init(0, 0)) __builtin_trap(); }\nvoid end(void) { MPI_Finalize(); }";
    let script = "import ctypes\nmpi = ctypes.CDLL('./a.so')\nmpi.begin()\nmpi.end()";
    let line =
        "mpicc -O2 -foptimize-sibling-calls -shared -fPIC a.c -o a.so && mpirun python3 -u a.py";

    let cluster = Cluster::start();
    let id = cluster.admin.submit_texts(
        json!({"command": line, "build": "true"}),
        &[("a.c", library), ("a.py", script)],
    );
    cluster.admin.ends(id, "completed");
}

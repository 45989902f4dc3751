//! A small working assignment, from which a teacher can start.

use skep_model::FilePath;

use super::{DEFINITION_FILE, SOLUTION_FOLDER, STARTER_FOLDER, TASK_FILE};

const CHECKS: &str = r#"
# Without `opens`, students see the assignment at once. Without `due`, it has no deadline.
# due = 2030-02-01 23:59
# late_penalty = 10    # percent for each day
# attempts = 5

# A check runs the program at each number of ranks, and compares its output with the solution's.
[[check]]
name = "A small sum"
ranks = [1, 2]
args = [10]
points = 4

# Students see only this check's name, and whether it passed.
[[check]]
name = "The ranks share the work"
hidden = true
ranks = 2
args = [54321]
points = 6
require = ["MPI_Reduce|MPI_Allreduce"]
"#;

const TASK: &str = "\
Add up the numbers from 1 to `n`, which is the program's argument.

Each rank adds a share of the numbers, and a reduction combines the shares. Rank 0 prints the sum:

```text
sum = 55
```
";

const PROGRAM_START: &str = "\
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

int main(int argc, char **argv) {
    int rank, size;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    long n = argc > 1 ? atol(argv[1]) : 10;
    long sum = 0;
";

const STARTER_WORK: &str = "
    /* Add this rank's share of the numbers from 1 to n, and combine the shares in sum. */
";

const SOLUTION_WORK: &str = "
    long share = 0;
    for (long i = rank + 1; i <= n; i += size) {
        share += i;
    }
    MPI_Reduce(&share, &sum, 1, MPI_LONG, MPI_SUM, 0, MPI_COMM_WORLD);
";

const PROGRAM_END: &str = r#"
    if (rank == 0) {
        printf("sum = %ld\n", sum);
    }
    MPI_Finalize();
    return 0;
}
"#;

/// Returns the files of an assignment whose solution passes its checks, and whose starter does not.
pub fn skeleton(title: &str) -> Vec<(FilePath, String)> {
    let title = toml::Value::from(title);
    let program = |work| [PROGRAM_START, work, PROGRAM_END].concat();
    [
        (
            DEFINITION_FILE.to_owned(),
            format!("title = {title}\n{CHECKS}"),
        ),
        (TASK_FILE.to_owned(), TASK.to_owned()),
        (format!("{STARTER_FOLDER}/main.c"), program(STARTER_WORK)),
        (format!("{SOLUTION_FOLDER}/main.c"), program(SOLUTION_WORK)),
    ]
    .into_iter()
    .map(|(path, text)| (path.parse().expect("these paths are plain"), text))
    .collect()
}

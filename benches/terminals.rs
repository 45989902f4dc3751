//! Measures terminals, and a build in a home folder that the server serves.

#[allow(dead_code, unused_imports, reason = "the tests use the rest")]
#[path = "../tests/harness/mod.rs"]
mod harness;
mod support;

use harness::terminal::Terminal;
use harness::{Cluster, User};
use support::{
    alternating_medians, median, milliseconds, percentile, raise_open_file_limit, server_process,
};

const PROMPT_ROUNDS: usize = 21;
const USERS: usize = 25;
const SHELLS_PER_USER: usize = 8;
const KEYSTROKES: usize = 4000;
const SOURCE_FILES: usize = 50;
const MAKE_ROUNDS: usize = 7;

const MAKEFILE: &str = "program: $(patsubst %.c,%.o,$(wildcard *.c))\n\tmpicc -o $@ $^\n\
                        %.o: %.c parts.h\n\tmpicc -O2 -c $<\n";

struct OpenShell {
    owner: User,
    route: String,
    terminal: Terminal,
}

impl OpenShell {
    /// Returns once the shell shows its prompt.
    fn new(owner: &User) -> Self {
        let route = owner.open_shell();
        let mut terminal = owner.terminal(&route, "");
        terminal.shows("$ ");
        Self {
            owner: owner.clone(),
            route,
            terminal,
        }
    }

    fn close(self) {
        self.owner.delete(&self.route).expect(204);
    }
}

fn measure_prompt(user: &User) {
    let times = (0..PROMPT_ROUNDS).map(|_| {
        let mut shell = None;
        let elapsed_ms = milliseconds(|| shell = Some(OpenShell::new(user)));
        shell.unwrap().close();
        elapsed_ms
    });
    println!(
        "A new shell shows its prompt after {:.0} ms.",
        median(times)
    );
}

fn resident_mib(cluster: &Cluster) -> u64 {
    server_process(cluster).status().unwrap().vmrss.unwrap() >> 10
}

fn measure_many_terminals(cluster: &Cluster) {
    let users: Vec<User> = (0..USERS)
        .map(|number| cluster.user(&format!("user{number}")))
        .collect();
    let before_mib = resident_mib(cluster);
    let owners = users.iter().cycle().take(USERS * SHELLS_PER_USER);
    let mut shells: Vec<OpenShell> = owners.map(OpenShell::new).collect();
    let open_mib = resident_mib(cluster);

    let count = shells.len();
    let times: Vec<f64> = (0..KEYSTROKES)
        .map(|number| {
            let terminal = &mut shells[number % count].terminal;
            milliseconds(|| {
                terminal.type_text("x");
                terminal.shows("x");
            })
        })
        .collect();

    let typical_ms = median(times.iter().copied());
    let p99_ms = percentile(times, 99);
    println!(
        "With {count} terminals open, an echo takes {typical_ms:.2} ms, and {p99_ms:.2} ms at p99."
    );
    let added_mib = open_mib
        .max(resident_mib(cluster))
        .saturating_sub(before_mib);
    println!("They add {added_mib} MiB to the server's {before_mib} MiB.");
    for shell in shells {
        shell.close();
    }
}

fn save_project(user: &User) {
    let save = |name: &str, text: &str| {
        user.put(
            &format!("/api/v1/home/files/project/{name}"),
            text.as_bytes(),
        )
        .expect(200)
    };
    save("Makefile", MAKEFILE);
    save("parts.h", "#include <mpi.h>\n#include <stdio.h>\n");
    save(
        "main.c",
        "#include \"parts.h\"\nint main(void) { return 0; }\n",
    );
    for number in 1..SOURCE_FILES {
        let text = format!(
            "#include \"parts.h\"\nvoid part{number}(int rank) {{ printf(\"%d\", rank * {number}); }}\n"
        );
        save(&format!("part{number}.c"), &text);
    }
}

/// Returns how many milliseconds `make` takes in a job, by that job's own clock.
fn time_make(user: &User, is_in_place: bool) -> f64 {
    let command = "rm -f *.o program; start=$(date +%s%N); make -s; echo $((($(date +%s%N) - start) / 1000000))";
    let spec =
        serde_json::json!({"folder": "project", "in_place": is_in_place, "command": command});
    let id = user.submit_spec(spec);
    user.ends(id, "completed");
    user.log(id).trim().parse().unwrap()
}

fn measure_make(user: &User) {
    save_project(user);
    let (in_place_ms, local_ms) = alternating_medians(
        MAKE_ROUNDS,
        || time_make(user, true),
        || time_make(user, false),
    );
    println!(
        "make of {SOURCE_FILES} files takes {in_place_ms:.0} ms in place and {local_ms:.0} ms on the \
         node's disk, a ratio of {:.2}.",
        in_place_ms / local_ms
    );
}

fn main() {
    raise_open_file_limit();
    let cluster = Cluster::with_workers(1, "");
    let user = cluster.user("ada");
    measure_prompt(&user);
    measure_make(&user);
    measure_many_terminals(&cluster);
}

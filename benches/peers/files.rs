//! A job's folder: how soon its results are back, and how fast a second node works in it.

use std::path::Path;
use std::process::Command;
use std::time::{SystemTime, UNIX_EPOCH};

use serde_json::json;

use crate::harness::{Cluster, Lan, User, wait_until};
use crate::{medians, milliseconds, printed_by, report};

const ROUNDS: usize = 5;
const CLOCK: &str = "date +%s%N";
const SMALL_FILES: &str = "head -c 10240000 /dev/urandom | split -b 1024 -a 4";
const FIRST_HOST: &str = "10.77.0.11";

fn shell(folder: &Path, line: &str) {
    printed_by(Command::new("bash").args(["-ec", line]).current_dir(folder));
}

/// A shell line that runs `work`, and prints how many nanoseconds that took.
fn timed(work: &str) -> String {
    format!("began=$({CLOCK}); {work}; echo $(($({CLOCK}) - began))")
}

fn printed_ms(printed: &str) -> f64 {
    printed.trim().parse::<f64>().unwrap() / 1e6
}

pub fn results() {
    let cluster = Cluster::with_workers(1, "");
    let user = cluster.admin.keeping_connections();
    let folder = cluster.path("by-hand");
    std::fs::create_dir(&folder).unwrap();

    for (what, write) in [
        ("500 MB of results", "head -c 500M /dev/urandom > result"),
        ("10,000 small results", SMALL_FILES),
    ] {
        let mut by_skep = || {
            shell(&folder, "sync -f .");
            let id = user.submit_spec(json!({"command": format!("{write}; {CLOCK}")}));
            user.ends(id, "completed");
            let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap();
            let elapsed = now.as_secs_f64() * 1000.0 - printed_ms(&user.log(id));
            wait_until("its folder to go", || {
                !cluster.path(format!("bee1/work/{id}-run-1")).exists()
            });
            elapsed
        };
        let mut by_hand = || {
            shell(
                &folder,
                &format!("rm -rf from to; sync -f .; mkdir from; cd from; {write}; sync -f ."),
            );
            milliseconds(|| shell(&folder, "cp -r --reflink=never from to; sync -f to"))
        };
        let [skep, floor] = medians(ROUNDS, [&mut by_skep, &mut by_hand]);
        report(
            &format!("{what}, from the program's end to the job's"),
            "ms",
            skep,
            &[("a synced cp", floor)],
        );
    }
}

/// Runs `before` on the first node, and times `work` on the second.
fn on_second_node(user: &User, before: &str, work: &str) -> f64 {
    let command = format!("{before}; mpirun bash -c \"$1\"; rm -rf ./*");
    let ranks = format!("[ $(hostname) = bee2 ] || exit 0; {}", timed(work));
    let id = user.submit_spec(json!({"nodes": 2, "command": command, "args": [ranks]}));
    user.ends(id, "completed");
    printed_ms(&user.log(id))
}

/// Has the first host answer one connection with `serve`, and runs `line` on the second.
fn between_hosts(lan: &Lan, folder: &Path, serve: &[&str], line: &str) -> f64 {
    let mut server = lan
        .command_on(1, "socat")
        .arg("-b1048576")
        .args(serve)
        .current_dir(folder)
        .spawn()
        .unwrap();
    wait_until("socat to listen", || {
        printed_by(lan.command_on(1, "ss").arg("-ltn")).contains(":7000 ")
    });
    let printed = printed_by(
        lan.command_on(2, "bash")
            .args(["-ec", line])
            .current_dir(folder),
    );
    server.wait().unwrap();
    printed_ms(&printed)
}

pub fn second_node() {
    const LISTEN: &str = "TCP-LISTEN:7000,reuseaddr,nodelay";
    const WRITE: &str = "dd if=/dev/zero of=data bs=1M count=1000 status=none";
    Lan::with_cluster("files", 2, "", |lan, cluster| {
        let user = &cluster.admin;
        let folder = cluster.path("by-hand");
        std::fs::create_dir(&folder).unwrap();
        let megabytes_per_s = |ms: f64| 1000.0 * 1.048576 * 1000.0 / ms;

        let send = timed(&format!(
            "socat -u -b1048576 /dev/zero,readbytes=1048576000 TCP:{FIRST_HOST}:7000"
        ));
        let [skep, tcp] = medians(
            ROUNDS,
            [&mut || on_second_node(user, "true", WRITE), &mut || {
                shell(&folder, "rm -f data");
                between_hosts(lan, &folder, &["-u", LISTEN, "CREATE:data"], &send)
            }],
        )
        .map(megabytes_per_s);
        report(
            "A second node writes 1 GB",
            "MB/s",
            skep,
            &[("a TCP copy", tcp)],
        );

        let receive = timed(&format!(
            "socat -u -b1048576 TCP:{FIRST_HOST}:7000 /dev/null"
        ));
        let [skep, tcp] = medians(
            ROUNDS,
            [
                &mut || on_second_node(user, WRITE, "dd if=data of=/dev/null bs=1M status=none"),
                &mut || between_hosts(lan, &folder, &["-U", LISTEN, "OPEN:data"], &receive),
            ],
        )
        .map(megabytes_per_s);
        report(
            "A second node reads 1 GB",
            "MB/s",
            skep,
            &[("a TCP copy", tcp)],
        );

        // sshfs speaks to the SFTP server directly, and so is spared the encryption that Skep does not do either.
        let options = "directport=7000,dir_cache=no,attr_timeout=0,entry_timeout=0,negative_timeout=0,direct_io,sshfs_sync";
        let over_sshfs = format!(
            "sshfs -o {options} {FIRST_HOST}:$PWD/served mounted; (cd mounted; {}); umount mounted",
            timed(SMALL_FILES)
        );
        let [skep, sshfs] = medians(
            ROUNDS,
            [
                &mut || on_second_node(user, "true", SMALL_FILES),
                &mut || {
                    shell(&folder, "rm -rf served; mkdir -p served mounted");
                    between_hosts(
                        lan,
                        &folder,
                        &[LISTEN, "EXEC:/usr/lib/openssh/sftp-server,nofork"],
                        &over_sshfs,
                    )
                },
            ],
        );
        report(
            "A second node writes 10,000 small files",
            "ms",
            skep,
            &[("sshfs without caching", sshfs)],
        );
    });
}

//! Measures how soon a job's results are back, and how fast a second node works in its folder.

use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::json;

use crate::harness::{Cluster, Lan, User, wait_until};
use crate::support::{PRINT_TIME, alternating_medians, milliseconds, now_ns};
use crate::{output_of, report};

const ROUNDS: usize = 5;
const WRITE_SMALL_FILES: &str = "head -c 10240000 /dev/urandom | split -b 1024 -a 4";
const WRITE_LARGE_FILE: &str = "dd if=/dev/zero of=data bs=1M count=1000 status=none";
const READ_LARGE_FILE: &str = "dd if=data of=/dev/null bs=1M status=none";
const LARGE_FILE_BYTES: u64 = 1000 << 20;
const FIRST_HOST: &str = "10.77.0.11";
const LISTEN: &str = "TCP-LISTEN:7000,reuseaddr,nodelay";

fn shell(folder: &Path, line: &str) {
    output_of(Command::new("bash").args(["-ec", line]).current_dir(folder));
}

/// Returns a shell line that runs `work`, and prints how many nanoseconds that took.
fn timed(work: &str) -> String {
    format!("began=$({PRINT_TIME}); {work}; echo $(($({PRINT_TIME}) - began))")
}

/// Reads printed nanoseconds, and returns milliseconds.
fn parse_as_ms(printed: &str) -> f64 {
    printed.trim().parse::<f64>().unwrap() / 1e6
}

pub fn results() {
    let cluster = Cluster::with_workers(1, "");
    let user = cluster.admin.keeping_connections();
    let folder = cluster.path("by-hand");
    std::fs::create_dir(&folder).unwrap();

    for (what, write) in [
        ("500 MB of results", "head -c 500M /dev/urandom > result"),
        ("10,000 small results", WRITE_SMALL_FILES),
    ] {
        let collect = || {
            shell(&folder, "sync -f .");
            time_collection(&cluster, &user, write)
        };
        let (skep, copy) = alternating_medians(ROUNDS, collect, || time_copy(&folder, write));
        let title = format!("{what}, from the program's end to the job's");
        report(&title, "ms", skep, &[("a synced cp", copy)]);
    }
}

/// Returns the milliseconds from the end of `write` to the end of the job that runs it.
fn time_collection(cluster: &Cluster, user: &User, write: &str) -> f64 {
    let id = user.submit_spec(json!({"command": format!("{write}; {PRINT_TIME}")}));
    user.ends(id, "completed");
    let ended_ms = now_ns() as f64 / 1e6;
    let elapsed_ms = ended_ms - parse_as_ms(&user.log(id));

    let task_folder = cluster.path(format!("bee1/work/{id}-run-1"));
    wait_until("its folder to go", || !task_folder.exists());
    elapsed_ms
}

/// Returns the milliseconds that it takes to copy and sync what `write` makes.
fn time_copy(folder: &Path, write: &str) -> f64 {
    let prepare = format!("rm -rf from to; sync -f .; mkdir from; cd from; {write}; sync -f .");
    shell(folder, &prepare);
    milliseconds(|| shell(folder, "cp -r --reflink=never from to; sync -f to"))
}

pub fn second_node() {
    Lan::with_cluster("files", 2, "", |lan, cluster| {
        let hosts = TwoHosts {
            lan,
            user: &cluster.admin,
            folder: cluster.path("by-hand"),
        };
        std::fs::create_dir(&hosts.folder).unwrap();
        hosts.measure_large_write();
        hosts.measure_large_read();
        hosts.measure_small_writes();
    });
}

/// Two hosts, which work together either as the nodes of a job or by hand.
struct TwoHosts<'a> {
    lan: &'a Lan,
    user: &'a User,
    /// The folder for the work that is done by hand.
    folder: PathBuf,
}

impl TwoHosts<'_> {
    /// Runs `prepare` on a job's first node, and times `work` on its second.
    fn time_in_job(&self, prepare: &str, work: &str) -> f64 {
        let command = format!("{prepare}; mpirun bash -c \"$1\"; rm -rf ./*");
        let rank_script = format!("[ $(hostname) = bee2 ] || exit 0; {}", timed(work));
        let spec = json!({"nodes": 2, "command": command, "args": [rank_script]});
        let id = self.user.submit_spec(spec);
        self.user.ends(id, "completed");
        parse_as_ms(&self.user.log(id))
    }

    /// Has socat on the first host answer one connection, and runs `timed_line` on the second.
    fn time_by_hand(&self, socat_args: &[&str], timed_line: &str) -> f64 {
        let mut server = self
            .lan
            .command_on(1, "socat")
            .arg("-b1048576")
            .args(socat_args)
            .current_dir(&self.folder)
            .spawn()
            .unwrap();
        wait_until("socat to listen", || {
            output_of(self.lan.command_on(1, "ss").arg("-ltn")).contains(":7000 ")
        });

        let mut client = self.lan.command_on(2, "bash");
        let printed = output_of(client.args(["-ec", timed_line]).current_dir(&self.folder));
        server.wait().unwrap();
        parse_as_ms(&printed)
    }

    fn measure_large_write(&self) {
        let send = timed(&format!(
            "socat -u -b1048576 /dev/zero,readbytes={LARGE_FILE_BYTES} TCP:{FIRST_HOST}:7000"
        ));
        let in_job = || self.time_in_job("true", WRITE_LARGE_FILE);
        let by_hand = || {
            shell(&self.folder, "rm -f data");
            self.time_by_hand(&["-u", LISTEN, "CREATE:data"], &send)
        };
        let (skep_ms, tcp_ms) = alternating_medians(ROUNDS, in_job, by_hand);
        report_speed("A second node writes 1 GB", skep_ms, tcp_ms);
    }

    /// The copy by hand reads the file that [`Self::measure_large_write`] has left.
    fn measure_large_read(&self) {
        let receive = timed(&format!(
            "socat -u -b1048576 TCP:{FIRST_HOST}:7000 /dev/null"
        ));
        let in_job = || self.time_in_job(WRITE_LARGE_FILE, READ_LARGE_FILE);
        let by_hand = || self.time_by_hand(&["-U", LISTEN, "OPEN:data"], &receive);
        let (skep_ms, tcp_ms) = alternating_medians(ROUNDS, in_job, by_hand);
        report_speed("A second node reads 1 GB", skep_ms, tcp_ms);
    }

    fn measure_small_writes(&self) {
        // sshfs speaks to the SFTP server directly, and so is spared the encryption that Skep does
        // not do either.
        let options = "directport=7000,dir_cache=no,attr_timeout=0,entry_timeout=0,\
            negative_timeout=0,direct_io,sshfs_sync";
        let mount = format!("sshfs -o {options} {FIRST_HOST}:$PWD/served mounted");
        let write = timed(WRITE_SMALL_FILES);
        let over_sshfs = format!("{mount}; (cd mounted; {write}); umount mounted");

        let in_job = || self.time_in_job("true", WRITE_SMALL_FILES);
        let by_hand = || {
            shell(&self.folder, "rm -rf served; mkdir -p served mounted");
            let sftp_server = [LISTEN, "EXEC:/usr/lib/openssh/sftp-server,nofork"];
            self.time_by_hand(&sftp_server, &over_sshfs)
        };
        let (skep, sshfs) = alternating_medians(ROUNDS, in_job, by_hand);
        let title = "A second node writes 10,000 small files";
        report(title, "ms", skep, &[("sshfs without caching", sshfs)]);
    }
}

fn report_speed(what: &str, skep_ms: f64, tcp_ms: f64) {
    let megabytes_per_s = |ms: f64| LARGE_FILE_BYTES as f64 / 1000.0 / ms;
    let peers = [("a TCP copy", megabytes_per_s(tcp_ms))];
    report(what, "MB/s", megabytes_per_s(skep_ms), &peers);
}

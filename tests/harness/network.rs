//! Private networks, whose links a test can cut.

use std::fs::File;
use std::os::fd::AsFd;
use std::process::Command;

use rustix::thread::{LinkNameSpaceType, move_into_link_name_space};

use super::{Cluster, SKEP};

/// Network namespaces on one bridge, which is in a further one with the address 10.77.0.1. Nothing
/// connects them to the machine's own network. It takes root.
pub struct Lan {
    namespaces: Vec<String>,
}

fn ip(line: &str) {
    let status = Command::new("ip").args(line.split(' ')).status().unwrap();
    assert!(status.success(), "ip {line}");
}

impl Lan {
    /// Creates the network. Hosts are numbered from 1. Host `n` has the address 10.77.0.1n, on an
    /// interface with a name of its own.
    pub fn new(name: &str, hosts: usize) -> Self {
        let namespaces = (0..=hosts)
            .map(|host| format!("skep-{}-{name}-{host}", std::process::id()))
            .collect();
        let lan = Self { namespaces };

        let hub = &lan.namespaces[0];
        for (host, namespace) in lan.namespaces.iter().enumerate() {
            ip(&format!("netns add {namespace}"));
            ip(&format!("-n {namespace} link set lo up"));
            if host == 0 {
                ip(&format!("-n {hub} link add hub up type bridge"));
                ip(&format!("-n {hub} address add 10.77.0.1/24 dev hub"));
                ip(&format!("-n {hub} address add fd77::1/64 dev hub nodad"));
            } else {
                ip(&format!(
                    "-n {hub} link add port{host} up master hub type veth peer name \
                     eth{host} netns {namespace}"
                ));
                ip(&format!(
                    "-n {namespace} address add 10.77.0.1{host}/24 dev eth{host}"
                ));
                ip(&format!(
                    "-n {namespace} address add fd77::1{host}/64 dev eth{host} nodad"
                ));
                ip(&format!("-n {namespace} link set eth{host} up"));
            }
        }
        lan
    }

    /// Runs `test` at the hub of a new network, with a server there and a worker `beeN` of 2 cores
    /// on each host.
    pub fn with_cluster(
        name: &str,
        hosts: usize,
        config: &str,
        test: impl FnOnce(&Self, &mut Cluster) + Send,
    ) {
        super::require_root();
        let lan = Self::new(name, hosts);
        lan.at_hub(|| {
            let mut cluster = Cluster::builder()
                .listen("10.77.0.1:8080")
                .args(&["--no-worker"])
                .config(config)
                .start();
            for host in 1..=hosts {
                cluster.add_worker(&format!("bee{host}"), lan.skep_on(host), &[]);
            }
            test(&lan, &mut cluster);
        });
    }

    /// Disconnects a host. Its packets vanish, and neither side is told.
    pub fn cut(&self, host: usize) {
        ip(&format!(
            "-n {} link set port{host} nomaster",
            self.namespaces[0]
        ));
    }

    /// Undoes [`Self::cut`].
    pub fn reconnect(&self, host: usize) {
        ip(&format!(
            "-n {} link set port{host} master hub",
            self.namespaces[0]
        ));
    }

    /// Runs `test`, with all that it starts, in the bridge's namespace.
    pub fn at_hub(&self, test: impl FnOnce() + Send) {
        let hub = File::open(format!("/run/netns/{}", self.namespaces[0])).unwrap();
        std::thread::scope(|scope| {
            scope.spawn(|| {
                move_into_link_name_space(hub.as_fd(), Some(LinkNameSpaceType::Network)).unwrap();
                test();
            });
        });
    }

    /// Returns a command that runs on a host, with a `/sys` that shows that host's interfaces. `ip
    /// netns exec` would do that too, but it would hide the cgroups.
    pub fn command_on(&self, host: usize, program: &str) -> Command {
        let own_sys = "mount --rbind /sys/fs/cgroup /mnt && mount -t sysfs sysfs /sys && mount --move \
             /mnt /sys/fs/cgroup";
        let mut command = Command::new("nsenter");
        command.arg(format!("--net=/run/netns/{}", self.namespaces[host]));
        let script = format!("{own_sys} && exec \"$0\" \"$@\"");
        command.args(["unshare", "--mount", "sh", "-c", &script, program]);
        command
    }

    pub fn skep_on(&self, host: usize) -> Command {
        self.command_on(host, SKEP)
    }
}

impl Drop for Lan {
    fn drop(&mut self) {
        for namespace in &self.namespaces {
            let _ = Command::new("ip")
                .args(["netns", "delete", namespace])
                .status();
        }
    }
}

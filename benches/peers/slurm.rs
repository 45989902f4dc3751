//! A private one-node Slurm, with the settings under which it starts jobs soonest.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use tempfile::TempDir;

use crate::harness::{Daemon, wait_until};
use crate::{command, printed_by};

pub struct Slurm {
    daemons: Vec<Daemon>,
    pub folder: TempDir,
}

impl Slurm {
    pub fn start(slots: usize) -> Self {
        let mut slurm = Self { daemons: Vec::new(), folder: tempfile::tempdir().unwrap() };
        let own = slurm.folder.path().to_str().unwrap().to_owned();
        fs::set_permissions(&own, Permissions::from_mode(0o755)).unwrap();
        let host = rustix::system::uname().nodename().to_str().unwrap().split('.').next().unwrap().to_owned();
        let settings = format!(
            "ClusterName=bench\nSlurmctldHost={host}(127.0.0.1)\nSlurmUser=root\nAuthInfo=socket={own}/munge
StateSaveLocation={own}/state\nSlurmdSpoolDir={own}/spool\nSlurmctldPidFile={own}/ctld.pid\nSlurmdPidFile={own}/d.pid
ProctrackType=proctrack/linuxproc\nSlurmdParameters=config_overrides\nMailProg=/bin/true
SelectType=select/cons_tres\nSelectTypeParameters=CR_CPU\nSlurmctldDebug=error\nSlurmdDebug=error
SchedulerType=sched/builtin\nSchedulerParameters=batch_sched_delay=0,sched_min_interval=0
NodeName={host} NodeAddr=127.0.0.1 CPUs={slots}\nPartitionName=batch Nodes=ALL Default=YES State=UP\n"
        );
        fs::write(format!("{own}/slurm.conf"), settings).unwrap();
        fs::write(format!("{own}/cgroup.conf"), "CgroupPlugin=cgroup/v1\nCgroupAutomount=no\n").unwrap();
        printed_by(&mut command(&format!("/usr/sbin/mungekey --keyfile={own}/key")));
        let files =
            format!("--socket={own}/munge --key-file={own}/key --pid-file={own}/munge.pid --seed-file={own}/seed");
        slurm.start_daemon("munged", &format!("--foreground --force --num-threads=10 {files}"));
        wait_until("munge", || slurm.folder.path().join("munge").exists());
        slurm.start_daemon("slurmctld", "-D");
        slurm.start_daemon("slurmd", "-D");
        wait_until("Slurm's node", || slurm.command("sinfo -h -o %t").output().unwrap().stdout == b"idle\n");
        slurm
    }

    fn start_daemon(&mut self, name: &str, options: &str) {
        let daemon = Daemon::start(
            self.command(&format!("/usr/sbin/{name} {options}")),
            self.folder.path().join(format!("{name}.log")),
        );
        self.daemons.insert(0, daemon);
    }

    pub fn command(&self, line: &str) -> Command {
        let mut command = command(line);
        command.env("SLURM_CONF", self.folder.path().join("slurm.conf")).current_dir(self.folder.path());
        command
    }

    /// Returns the job's id.
    pub fn submit(&self, options: &str, line: &str) -> String {
        printed_by(self.command(&format!("sbatch --parsable {options} --wrap")).arg(line)).trim().into()
    }

    pub fn wait_until_idle(&self) {
        wait_until("Slurm's jobs to end", || printed_by(&mut self.command("squeue -h -o %i")).is_empty());
    }
}

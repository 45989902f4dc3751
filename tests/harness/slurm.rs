//! A real Slurm, on a private network.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use tempfile::TempDir;

use super::{Daemon, Lan, outcome, wait_until};

/// A private Slurm, with the settings under which it starts jobs soonest. Start it at the hub of a
/// [`Lan`].
pub struct Slurm {
    daemons: Vec<Daemon>,
    pub folder: TempDir,
}

impl Slurm {
    /// Starts a Slurm whose one node is the hub itself.
    #[allow(dead_code, reason = "only a benchmark uses it")]
    pub fn start(slots: usize) -> Self {
        Self::start_with(
            &format!("NodeName=n0 NodeAddr=10.77.0.1 CPUs={slots}"),
            [("n0".to_owned(), Command::new("/usr/sbin/slurmd"))],
        )
    }

    /// Starts a Slurm with nodes `n1` and `n2`, on the first two hosts. Each has two cores, and
    /// devices that stand in for two A100s and a T4.
    pub fn on(lan: &Lan) -> Self {
        let nodes = "GresTypes=gpu\n\
             NodeName=n[1-2] NodeAddr=10.77.0.[11-12] CPUs=2 RealMemory=4000 \
             Gres=gpu:a100:2,gpu:t4:1\n\
             PartitionName=long Nodes=ALL";
        Self::start_with(
            nodes,
            [1, 2].map(|host| (format!("n{host}"), lan.command_on(host, "/usr/sbin/slurmd"))),
        )
    }

    /// Starts a Slurm with nodes `bee1` and `bee2`, on which `srun` can start programs of Open MPI.
    /// Each node knows the other's name.
    pub fn with_named_nodes(lan: &Lan, cores: u32) -> Self {
        let nodes = format!(
            "TmpFS=/dev/shm\nNodeName=bee[1-2] NodeAddr=10.77.0.[11-12] CPUs={cores} \
             RealMemory=4000"
        );
        let slurmd = |host| {
            let mut command = lan.command_on(host, "unshare");
            let own_files = format!(
                "hostname bee{host} && mount -t tmpfs none /dev/shm && printf '127.0.0.1 \
                 localhost\\n10.77.0.11 bee1\\n10.77.0.12 bee2\\n' > /dev/shm/hosts && mount \
                 --bind /dev/shm/hosts /etc/hosts && exec /usr/sbin/slurmd \"$@\""
            );
            command.args(["--uts", "sh", "-c", &own_files, "slurmd"]);
            (format!("bee{host}"), command)
        };
        Self::start_with(&nodes, [1, 2].map(slurmd))
    }

    /// Returns the variables that Open MPI needs here, where jobs run as root and on more cores
    /// than the machine may have.
    pub fn environment_for_open_mpi(&self) -> [(&'static str, &'static str); 7] {
        [
            ("SLURM_MPI_TYPE", "pmix"),
            ("OMPI_ALLOW_RUN_AS_ROOT", "1"),
            ("OMPI_ALLOW_RUN_AS_ROOT_CONFIRM", "1"),
            ("OMPI_MCA_hwloc_base_binding_policy", "none"),
            ("OMPI_MCA_pml", "ob1"),
            ("OMPI_MCA_btl", "self,tcp"),
            ("PMIX_MCA_gds", "hash"),
        ]
    }

    fn start_with(nodes: &str, slurmds: impl IntoIterator<Item = (String, Command)>) -> Self {
        let mut slurm = Self {
            daemons: Vec::new(),
            folder: tempfile::tempdir().unwrap(),
        };
        let own = slurm.folder.path().to_str().unwrap().to_owned();
        fs::set_permissions(&own, Permissions::from_mode(0o755)).unwrap();
        let uname = rustix::system::uname();
        let full_name = uname.nodename().to_str().unwrap();
        let host = full_name.split('.').next().unwrap();

        let settings = format!(
            "ClusterName=own\n\
             SlurmctldHost={host}(10.77.0.1)\n\
             SlurmUser=root\n\
             AuthInfo=socket={own}/munge
StateSaveLocation={own}/state\n\
             SlurmdSpoolDir={own}/spool-%n\n\
             SlurmctldPidFile={own}/ctld.pid\n\
             SlurmdPidFile={own}/%n.pid
ProctrackType=proctrack/linuxproc\n\
             SlurmdParameters=config_overrides\n\
             JobCompType=jobcomp/filetxt\n\
             JobCompLoc={own}/ended\n\
             MailProg=/bin/true
SelectType=select/cons_tres\n\
             SelectTypeParameters=CR_CPU\n\
             SlurmctldDebug=error\n\
             SlurmdDebug=error
SchedulerType=sched/builtin\n\
             SchedulerParameters=batch_sched_delay=0,sched_min_interval=0
{nodes}\nPartitionName=batch Nodes=ALL Default=YES\n"
        );
        fs::write(format!("{own}/slurm.conf"), settings).unwrap();
        fs::write(
            format!("{own}/cgroup.conf"),
            "CgroupPlugin=cgroup/v1\nCgroupAutomount=no\n",
        )
        .unwrap();

        if nodes.contains("Gres=") {
            slurm.declare_cards();
        }

        slurm.prints(&format!("/usr/sbin/mungekey --keyfile={own}/key"));
        let files = format!(
            "--socket={own}/munge --key-file={own}/key --pid-file={own}/munge.pid \
             --seed-file={own}/seed"
        );
        slurm.start_daemon(slurm.command(&format!(
            "/usr/sbin/munged --foreground --force --num-threads=10 {files}"
        )));
        wait_until("munge", || slurm.folder.path().join("munge").exists());

        slurm.start_daemon(slurm.command("/usr/sbin/slurmctld -D"));
        for (node, mut slurmd) in slurmds {
            slurmd.args(["-D", "-N", &node]);
            slurm.start_daemon(slurmd);
        }
        wait_until("Slurm's nodes", || {
            slurm.command("sinfo -h -o %t").output().unwrap().stdout == b"idle\n"
        });
        slurm
    }

    fn declare_cards(&self) {
        let own = self.folder.path();
        let mut settings = String::new();
        // Slurm takes only real devices, and tells them apart by their numbers.
        let cards = [
            ("a100", "/dev/null"),
            ("a100", "/dev/zero"),
            ("t4", "/dev/full"),
        ];
        for (index, (model, device)) in cards.into_iter().enumerate() {
            let card = own.join(format!("card{index}"));
            std::os::unix::fs::symlink(device, &card).unwrap();
            settings += &format!("Name=gpu Type={model} File={}\n", card.display());
        }
        fs::write(own.join("gres.conf"), settings).unwrap();
    }

    fn start_daemon(&mut self, mut command: Command) {
        command
            .env("SLURM_CONF", self.settings())
            .current_dir(self.folder.path());
        let log = self
            .folder
            .path()
            .join(format!("{}.log", self.daemons.len()));
        // Daemons are stopped in the order of the list, so the last to start goes first.
        self.daemons.insert(0, Daemon::start(command, log));
    }

    /// Returns the path of `slurm.conf`.
    pub fn settings(&self) -> String {
        self.folder.path().join("slurm.conf").display().to_string()
    }

    pub fn command(&self, line: &str) -> Command {
        let mut words = line.split_whitespace();
        let mut command = Command::new(words.next().unwrap());
        command
            .args(words)
            .env("SLURM_CONF", self.settings())
            .current_dir(self.folder.path());
        command
    }

    /// Runs one of Slurm's commands, checks that it succeeds, and returns its trimmed output.
    #[track_caller]
    pub fn prints(&self, line: &str) -> String {
        succeed(&mut self.command(line))
    }

    /// Submits a shell line, and returns the job's id.
    #[allow(dead_code, reason = "only a benchmark uses it")]
    pub fn submit(&self, options: &str, line: &str) -> String {
        succeed(
            self.command(&format!("sbatch --parsable {options} --wrap"))
                .arg(line),
        )
    }

    pub fn wait_until_idle(&self) {
        wait_until("Slurm's jobs to end", || {
            self.prints("squeue -h -o %i").is_empty()
        });
    }
}

#[track_caller]
fn succeed(command: &mut Command) -> String {
    let (code, stdout, stderr) = outcome(command);
    assert_eq!(code, 0, "{command:?}: {stderr}");
    stdout.trim().into()
}

impl Drop for Slurm {
    /// Kills the jobs of a failed test, which would outlive the daemons.
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("{}", outcome(&mut self.command("scontrol show job")).1);
            let _ = self.command("scancel --me --full --signal=KILL").status();
        }
    }
}

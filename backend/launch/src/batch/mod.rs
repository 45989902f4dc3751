//! The variables and files that a PBS or Slurm script expects to find.

pub(crate) mod file_names;

use skep_model::{Dialect, GroupMember, Host};

use file_names::JobNames;

pub(crate) const NODE_FILE: &str = "/run/skep/nodefile";
pub(crate) const GPU_FILE: &str = "/run/skep/gpufile";

/// Returns whether a variable is one of a batch system's. A launcher that saw those would try that
/// system's own way of starting ranks.
pub(crate) fn is_variable(name: &str) -> bool {
    name.starts_with("PBS_") || name.starts_with("SLURM_")
}

/// A list of environment variables, each with its value.
#[derive(Default)]
pub(crate) struct Variables(pub Vec<(String, String)>);

impl Variables {
    pub fn set(&mut self, name: &str, value: impl ToString) {
        self.0.push((name.to_owned(), value.to_string()));
    }

    /// Sets a variable that has several names.
    pub fn set_all(&mut self, names: &[&str], value: impl ToString) {
        for name in names {
            self.set(name, value.to_string());
        }
    }
}

/// A job, as a batch system would describe it to its script on one node.
pub(crate) struct BatchJob<'a> {
    pub names: &'a JobNames,
    pub queue: &'a str,
    pub hosts: &'a [Host],
    /// The position of this node in `hosts`.
    pub index: usize,
    pub threads: u32,
    pub time_limit_s: u32,
    /// The job has been started this many times before.
    pub restarts: u32,
    pub memory_mb: u64,
    pub folder: &'a str,
    pub home: &'a str,

    pub is_interactive: bool,
}

impl BatchJob<'_> {
    /// Returns the content of [`NODE_FILE`], which has one line for each rank.
    pub fn node_file(&self) -> String {
        self.hosts
            .iter()
            .map(|host| format!("{}\n", host.node).repeat(host.ranks as usize))
            .collect()
    }

    /// Returns the content of [`GPU_FILE`], which has one line for each card.
    pub fn gpu_file(&self) -> String {
        let lines = self.hosts.iter().flat_map(|host| {
            (0..host.gpus).map(|position| format!("{}-gpu{position}\n", host.node))
        });
        lines.collect()
    }

    pub fn gpus(&self) -> u32 {
        self.hosts.iter().map(|host| host.gpus).sum()
    }

    pub fn variables(&self, dialect: Dialect) -> Variables {
        let mut variables = Variables::default();
        variables.set("TMPDIR", "/tmp");
        if dialect == Dialect::Pbs {
            self.add_pbs_variables(&mut variables);
        } else {
            self.add_slurm_variables(&mut variables);
        }
        variables
    }

    fn ranks(&self) -> u32 {
        self.hosts.iter().map(|host| host.ranks).sum()
    }

    fn add_pbs_variables(&self, variables: &mut Variables) {
        let job = self.names;
        if let Some(GroupMember { array, index, .. }) = job.member {
            variables.set("PBS_JOBID", format!("{array}[{index}].skep"));
            variables.set("PBS_JOBNAME", format!("{}-{index}", job.name));
            variables.set_all(&["PBS_ARRAYID", "PBS_ARRAY_INDEX"], index);
        } else {
            variables.set("PBS_JOBID", format!("{}.skep", job.id));
            variables.set("PBS_JOBNAME", &job.name);
        }

        variables.set_all(&["PBS_QUEUE", "PBS_O_QUEUE"], self.queue);
        variables.set_all(&["PBS_SERVER", "PBS_O_HOST"], "skep");
        let kind = if self.is_interactive {
            "PBS_INTERACTIVE"
        } else {
            "PBS_BATCH"
        };
        variables.set("PBS_ENVIRONMENT", kind);
        variables.set("PBS_O_WORKDIR", self.folder);
        variables.set("PBS_O_HOME", self.home);
        variables.set("PBS_O_LOGNAME", &job.owner);

        variables.set("PBS_NODEFILE", NODE_FILE);
        variables.set("PBS_NP", self.ranks());
        variables.set("PBS_NUM_NODES", self.hosts.len());
        variables.set("PBS_NUM_PPN", self.hosts[0].ranks);
        variables.set("PBS_NODENUM", self.index);
        variables.set("PBS_WALLTIME", self.time_limit_s);
        variables.set("NCPUS", self.threads);
        if self.gpus() > 0 {
            variables.set("PBS_GPUFILE", GPU_FILE);
        }
    }

    fn add_slurm_variables(&self, variables: &mut Variables) {
        let job = self.names;
        variables.set_all(&["SLURM_JOB_ID", "SLURM_JOBID"], job.id);
        if let Some(member) = job.member {
            variables.set("SLURM_ARRAY_JOB_ID", member.array);
            variables.set("SLURM_ARRAY_TASK_ID", member.index);
            variables.set("SLURM_ARRAY_TASK_COUNT", member.count);
            variables.set("SLURM_ARRAY_TASK_MIN", member.first);
            variables.set("SLURM_ARRAY_TASK_MAX", member.last);
        }

        variables.set("SLURM_JOB_NAME", &job.name);
        variables.set("SLURM_JOB_USER", &job.owner);
        variables.set("SLURM_JOB_PARTITION", self.queue);
        variables.set_all(&["SLURM_SUBMIT_HOST", "SLURM_CLUSTER_NAME"], "skep");
        variables.set("SLURM_SUBMIT_DIR", self.folder);
        if self.restarts > 0 {
            variables.set("SLURM_RESTART_COUNT", self.restarts);
        }

        let hosts = self.hosts;
        variables.set_all(&["SLURM_JOB_NODELIST", "SLURM_NODELIST"], node_list(hosts));
        variables.set_all(&["SLURM_JOB_NUM_NODES", "SLURM_NNODES"], hosts.len());
        variables.set_all(&["SLURM_NTASKS", "SLURM_NPROCS"], self.ranks());
        variables.set("SLURM_NTASKS_PER_NODE", hosts[0].ranks);
        variables.set("SLURM_TASKS_PER_NODE", per_node(hosts, |host| host.ranks));
        variables.set(
            "SLURM_JOB_CPUS_PER_NODE",
            per_node(hosts, |host| host.cores),
        );
        variables.set("SLURM_CPUS_PER_TASK", self.threads);
        variables.set("SLURM_MEM_PER_NODE", self.memory_mb);

        let here = &hosts[self.index];
        variables.set("SLURM_CPUS_ON_NODE", here.cores);
        if here.gpus > 0 {
            variables.set("SLURM_GPUS", self.gpus());
            variables.set("SLURM_GPUS_ON_NODE", here.gpus);
            variables.set("SLURM_JOB_GPUS", comma_list(0..here.gpus));
        }
        variables.set("SLURM_NODEID", self.index);
        variables.set("SLURMD_NODENAME", &here.node);
        variables.set_all(&["SLURM_PROCID", "SLURM_LOCALID"], 0);
    }
}

pub(crate) fn comma_list(numbers: impl IntoIterator<Item = u32>) -> String {
    let texts: Vec<String> = numbers
        .into_iter()
        .map(|number| number.to_string())
        .collect();
    texts.join(",")
}

pub(crate) fn node_list(hosts: &[Host]) -> String {
    let names: Vec<&str> = hosts.iter().map(|host| host.node.as_str()).collect();
    names.join(",")
}

/// Writes a number for each node in Slurm's form, such as `2(x3),1`.
pub(crate) fn per_node(hosts: &[Host], number: impl Fn(&Host) -> u32) -> String {
    let runs: Vec<String> = hosts
        .chunk_by(|host, next| number(host) == number(next))
        .map(|run| match run.len() {
            1 => number(&run[0]).to_string(),
            nodes => format!("{}(x{nodes})", number(&run[0])),
        })
        .collect();
    runs.join(",")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn counts_are_written_as_slurm_writes_them() {
        let hosts = [2, 2, 2, 1].map(|ranks| Host {
            node: "bee".parse().unwrap(),
            address: [127, 0, 0, 1].into(),
            ranks,
            cores: ranks,
            gpus: 0,
        });
        assert_eq!(per_node(&hosts, |host| host.ranks), "2(x3),1");
    }
}

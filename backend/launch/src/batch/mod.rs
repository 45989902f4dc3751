//! The variables and files that a PBS or Slurm script expects to find.

pub(crate) mod file_names;

use skep_model::{Dialect, GroupMember, Host, JobId};

pub(crate) const NODE_FILE: &str = "/run/skep/nodefile";
/// Whether a variable is one of a batch system's. A launcher that saw those would try that system's own way
/// of starting ranks.
pub(crate) fn is_variable(name: &str) -> bool {
    name.starts_with("PBS_") || name.starts_with("SLURM_")
}

pub(crate) struct Facts<'a> {
    pub id: JobId,
    pub name: &'a str,
    pub owner: &'a str,
    pub queue: &'a str,
    pub member: Option<GroupMember>,
    pub hosts: &'a [Host],
    pub index: usize,
    pub threads: u32,
    pub time_limit_s: u32,
    pub memory_mb: u64,
    pub folder: &'a str,
}

impl Facts<'_> {
    /// One line for each rank.
    pub fn node_file(&self) -> String {
        self.hosts
            .iter()
            .map(|host| format!("{}\n", host.node).repeat(host.ranks as usize))
            .collect()
    }

    pub fn environment(&self, dialect: Dialect) -> Vec<(&'static str, String)> {
        let ranks = self.hosts.iter().map(|host| host.ranks).sum::<u32>();
        let first = &self.hosts[0];
        let here = &self.hosts[self.index];
        let mut variables = Vec::new();
        let mut set = |names: &[&'static str], value: &dyn ToString| {
            variables.extend(names.iter().map(|&name| (name, value.to_string())))
        };
        set(&["TMPDIR"], &"/tmp");
        if dialect == Dialect::Pbs {
            if let Some(GroupMember { array, index, .. }) = self.member {
                set(&["PBS_JOBID"], &format!("{array}[{index}].skep"));
                set(&["PBS_JOBNAME"], &format!("{}-{index}", self.name));
                set(&["PBS_ARRAYID", "PBS_ARRAY_INDEX"], &index);
            } else {
                set(&["PBS_JOBID"], &format!("{}.skep", self.id));
                set(&["PBS_JOBNAME"], &self.name);
            }
            set(&["PBS_QUEUE", "PBS_O_QUEUE"], &self.queue);
            set(&["PBS_SERVER", "PBS_O_HOST"], &"skep");
            set(&["PBS_ENVIRONMENT"], &"PBS_BATCH");
            set(&["PBS_O_WORKDIR"], &self.folder);
            set(&["PBS_O_HOME"], &skep_sandbox::WORK_DIR);
            set(&["PBS_O_LOGNAME"], &self.owner);
            set(&["PBS_NODEFILE"], &NODE_FILE);
            set(&["PBS_NP"], &ranks);
            set(&["PBS_NUM_NODES"], &self.hosts.len());
            set(&["PBS_NUM_PPN"], &first.ranks);
            set(&["PBS_NODENUM"], &self.index);
            set(&["PBS_WALLTIME"], &self.time_limit_s);
            set(&["NCPUS"], &self.threads);
            return variables;
        }
        set(&["SLURM_JOB_ID", "SLURM_JOBID"], &self.id);
        if let Some(member) = self.member {
            set(&["SLURM_ARRAY_JOB_ID"], &member.array);
            set(&["SLURM_ARRAY_TASK_ID"], &member.index);
            set(&["SLURM_ARRAY_TASK_COUNT"], &member.count);
            set(&["SLURM_ARRAY_TASK_MIN"], &member.first);
            set(&["SLURM_ARRAY_TASK_MAX"], &member.last);
        }
        set(&["SLURM_JOB_NAME"], &self.name);
        set(&["SLURM_JOB_USER"], &self.owner);
        set(&["SLURM_JOB_PARTITION"], &self.queue);
        set(&["SLURM_SUBMIT_HOST", "SLURM_CLUSTER_NAME"], &"skep");
        set(&["SLURM_SUBMIT_DIR"], &self.folder);
        set(
            &["SLURM_JOB_NODELIST", "SLURM_NODELIST"],
            &node_list(self.hosts),
        );
        set(&["SLURM_JOB_NUM_NODES", "SLURM_NNODES"], &self.hosts.len());
        set(&["SLURM_NTASKS", "SLURM_NPROCS"], &ranks);
        set(&["SLURM_NTASKS_PER_NODE"], &first.ranks);
        set(
            &["SLURM_TASKS_PER_NODE"],
            &per_node(self.hosts, |host| host.ranks),
        );
        set(
            &["SLURM_JOB_CPUS_PER_NODE"],
            &per_node(self.hosts, |host| host.cores),
        );
        set(&["SLURM_CPUS_PER_TASK"], &self.threads);
        set(&["SLURM_CPUS_ON_NODE"], &here.cores);
        set(&["SLURM_MEM_PER_NODE"], &self.memory_mb);
        set(&["SLURM_NODEID"], &self.index);
        set(&["SLURMD_NODENAME"], &here.node);
        set(&["SLURM_PROCID", "SLURM_LOCALID"], &0);
        variables
    }
}

pub(crate) fn node_list(hosts: &[Host]) -> String {
    let names: Vec<&str> = hosts.iter().map(|host| host.node.as_str()).collect();
    names.join(",")
}

/// Writes a number for each node in Slurm's form, such as `2(x3),1`.
pub(crate) fn per_node(hosts: &[Host], number: impl Fn(&Host) -> u32) -> String {
    let runs = hosts
        .chunk_by(|a, b| number(a) == number(b))
        .map(|run| match run.len() {
            1 => number(&run[0]).to_string(),
            nodes => format!("{}(x{nodes})", number(&run[0])),
        });
    runs.collect::<Vec<_>>().join(",")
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
        });
        assert_eq!(per_node(&hosts, |host| host.ranks), "2(x3),1");
    }
}

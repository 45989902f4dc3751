//! The variables and files that a PBS or Slurm script expects to find.

use skep_model::{Dialect, Host, JobId, Member};

pub(crate) const NODE_FILE: &str = "/run/skep/nodefile";
/// Launchers that saw these would try that system's own way of starting ranks.
pub(crate) const PREFIXES: [&str; 2] = ["PBS_", "SLURM_"];

pub(crate) struct Facts<'a> {
    pub id: JobId,
    pub name: &'a str,
    pub owner: &'a str,
    pub queue: &'a str,
    pub member: Option<Member>,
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
        let (first, here) = (&self.hosts[0], &self.hosts[self.index]);
        let mut variables = Vec::new();
        let mut set = |names: &[&'static str], value: &dyn ToString| {
            variables.extend(names.iter().map(|&name| (name, value.to_string())))
        };
        set(&["TMPDIR"], &"/tmp");
        if dialect == Dialect::Pbs {
            if let Some(Member { array, index, .. }) = self.member {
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
            &self
                .hosts
                .iter()
                .map(|host| host.node.as_str())
                .collect::<Vec<_>>()
                .join(","),
        );
        set(&["SLURM_JOB_NUM_NODES", "SLURM_NNODES"], &self.hosts.len());
        set(&["SLURM_NTASKS", "SLURM_NPROCS"], &ranks);
        set(&["SLURM_NTASKS_PER_NODE"], &first.ranks);
        set(&["SLURM_TASKS_PER_NODE"], &self.per_node(1));
        set(&["SLURM_JOB_CPUS_PER_NODE"], &self.per_node(self.threads));
        set(&["SLURM_CPUS_PER_TASK"], &self.threads);
        set(&["SLURM_CPUS_ON_NODE"], &(here.ranks * self.threads));
        set(&["SLURM_MEM_PER_NODE"], &self.memory_mb);
        set(&["SLURM_NODEID"], &self.index);
        set(&["SLURMD_NODENAME"], &here.node);
        set(&["SLURM_PROCID", "SLURM_LOCALID"], &0);
        variables
    }

    /// In Slurm's form, `2(x3),1`.
    fn per_node(&self, each_rank: u32) -> String {
        let runs = self
            .hosts
            .chunk_by(|a, b| a.ranks == b.ranks)
            .map(|run| match run.len() {
                1 => (run[0].ranks * each_rank).to_string(),
                nodes => format!("{}(x{nodes})", run[0].ranks * each_rank),
            });
        runs.collect::<Vec<_>>().join(",")
    }

    /// Fills in Slurm's patterns, such as `%j` and `%4j`.
    pub fn file_name(&self, pattern: &str) -> String {
        let mut name = String::new();
        let mut rest = pattern;
        while let Some((plain, after)) = rest.split_once('%') {
            let letter = after.trim_start_matches(|c: char| c.is_ascii_digit());
            let width = after[..after.len() - letter.len()]
                .parse()
                .unwrap_or(0)
                .min(10);
            let value = match letter.chars().next() {
                Some('j' | 'J') => format!("{:0width$}", self.id.0),
                Some('A') => format!(
                    "{:0width$}",
                    self.member.map_or(self.id, |member| member.array).0
                ),
                Some('a') => format!("{:0width$}", self.member.map_or(0, |member| member.index)),
                Some('n' | 't') => format!("{:0width$}", 0),
                Some('s') => "batch".to_owned(),
                Some('x') => self.name.replace('/', "_"),
                Some('u') => self.owner.to_owned(),
                Some('N') => self.hosts[0].node.to_string(),
                Some('%') => "%".to_owned(),
                _ => {
                    name += &format!("{plain}%");
                    rest = after;
                    continue;
                }
            };
            name += &format!("{plain}{value}");
            rest = &letter[1..];
        }
        name + rest
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn patterns_and_counts_are_written_as_slurm_writes_them() {
        let hosts = [2, 2, 2, 1].map(|ranks| Host {
            node: "bee".parse().unwrap(),
            address: [127, 0, 0, 1].into(),
            ranks,
        });
        let facts = Facts {
            id: JobId(42),
            name: "a/b",
            owner: "ada",
            queue: "batch",
            member: None,
            hosts: &hosts,
            index: 0,
            threads: 1,
            time_limit_s: 1,
            memory_mb: 1,
            folder: "",
        };
        assert_eq!(
            facts.file_name("out/%x-%4j.%N.%u.100%%.%é%"),
            "out/a_b-0042.bee.ada.100%.%é%"
        );
        assert_eq!(facts.per_node(1), "2(x3),1");
    }
}

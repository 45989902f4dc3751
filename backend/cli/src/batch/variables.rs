//! Decides which of the caller's environment variables a job gets.

use std::collections::BTreeMap;

use crate::sandbox;

/// These describe the caller's own process, and never go to a job unless they are named.
const OF_THIS_PROCESS: [&str; 9] = [
    "HOME", "USER", "LOGNAME", "PWD", "OLDPWD", "TMPDIR", "HOSTNAME", "SHLVL", "_",
];
/// These would give away the user's login, or describe another job.
const OF_THIS_JOB_PREFIXES: [&str; 6] = ["SKEP_", "PBS_", "SLURM_", "SLURMD_", "PMI", "HYDRA_"];
/// A launcher gives these to a rank, and they would tie another job's ranks to that launch.
const OF_THIS_RANK_PREFIXES: [&str; 5] = ["OMPI_", "ORTE_", "OPAL_", "MPI_LOCAL", "LD_PRELOAD"];
/// These hold for the user's own machine, and not for the cluster's nodes.
const OF_THIS_MACHINE: [&str; 3] = ["PATH", "SHELL", "LANG"];
const OF_THIS_MACHINE_PREFIXES: [&str; 6] = ["LD_", "LC_", "XDG_", "SSH_", "BASH_", "PYTHONHOME"];

/// The variables that a job gets without their being named.
#[derive(Clone, Copy)]
pub(crate) enum Export<'a> {
    Nothing,
    All,
    /// All of them go from a shell or a job. Another machine may have secrets in its environment,
    /// so from there only those go that this script or command refers to.
    Default {
        script: &'a str,
    },
}

/// Returns the variables that a job takes from the caller, if there are any. Each of `items` is a
/// name to pass on, or a `NAME=VALUE` that the server will set.
pub(crate) fn passed_variables(items: &[&str], export: Export) -> Option<BTreeMap<String, String>> {
    let environment = std::env::vars_os()
        .filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()));
    let caller = Caller {
        variables: environment.collect(),
        sandbox: sandbox::own_variables(),
    };
    let passed = caller.pass_on(items, export);
    (!passed.is_empty()).then_some(passed)
}

struct Caller {
    variables: BTreeMap<String, String>,
    /// The variables that Skep has set, if the caller is in a sandbox.
    sandbox: Option<BTreeMap<String, String>>,
}

impl Caller {
    fn pass_on(&self, items: &[&str], export: Export) -> BTreeMap<String, String> {
        let mut passed = BTreeMap::new();
        for (name, value) in &self.variables {
            let is_exported = match export {
                Export::Nothing => false,
                Export::All => true,
                Export::Default { script } => self.sandbox.is_some() || refers_to(script, name),
            };
            let is_wanted =
                items.contains(&name.as_str()) || (is_exported && self.may_leave(name, value));
            let has_own_value = items
                .iter()
                .any(|item| item.split_once('=').is_some_and(|(given, _)| given == name));
            if is_wanted && !has_own_value {
                passed.insert(name.clone(), value.clone());
            }
        }
        passed
    }

    /// Returns whether a variable means the same in a new job as it does here.
    fn may_leave(&self, name: &str, value: &str) -> bool {
        let begins_with =
            |prefixes: &[&str]| prefixes.iter().any(|prefix| name.starts_with(prefix));
        if OF_THIS_PROCESS.contains(&name) || begins_with(&OF_THIS_JOB_PREFIXES) {
            return false;
        }
        let Some(own) = &self.sandbox else {
            return !OF_THIS_MACHINE.contains(&name) && !begins_with(&OF_THIS_MACHINE_PREFIXES);
        };

        let is_rank = ["PMIX_RANK", "PMI_RANK"]
            .iter()
            .any(|name| self.variables.contains_key(*name));
        let is_from_launcher = is_rank && begins_with(&OF_THIS_RANK_PREFIXES);
        !is_from_launcher && own.get(name).is_none_or(|own_value| own_value != value)
    }
}

/// Returns whether a shell script has `$NAME` or `${NAME`.
fn refers_to(script: &str, name: &str) -> bool {
    let continues_name = |character: char| character.is_alphanumeric() || character == '_';
    script.split('$').skip(1).any(|after_dollar| {
        let rest = after_dollar.trim_start_matches('{').strip_prefix(name);
        rest.is_some_and(|rest| !rest.starts_with(continues_name))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn map(pairs: &str) -> BTreeMap<String, String> {
        let pairs = pairs.split(' ').filter_map(|pair| pair.split_once('='));
        pairs
            .map(|(name, value)| (name.into(), value.into()))
            .collect()
    }

    #[test]
    fn another_machine_gives_away_only_what_the_script_refers_to() {
        let laptop = Caller {
            variables: map("N=1 NX=2 SIZE=3 SECRET=4 PATH=/opt SKEP_TOKEN=5"),
            sandbox: None,
        };
        let script = "echo $NX ${SIZE:-9} $PATH $SKEP_TOKEN SECRET";
        assert_eq!(
            laptop.pass_on(&[], Export::Default { script }),
            map("NX=2 SIZE=3")
        );
        assert_eq!(
            laptop.pass_on(&["PATH", "N=7"], Export::All),
            map("NX=2 SIZE=3 SECRET=4 PATH=/opt")
        );
    }

    #[test]
    fn a_sandbox_passes_on_what_its_user_has_set() {
        let shell = Caller {
            variables: map("A=1 PATH=/home/ada/bin:/bin OMP_NUM_THREADS=2 SLURM_NTASKS=4"),
            sandbox: Some(map("PATH=/bin OMP_NUM_THREADS=2")),
        };
        assert_eq!(
            shell.pass_on(&[], Export::Default { script: "" }),
            map("A=1 PATH=/home/ada/bin:/bin")
        );
        assert_eq!(shell.pass_on(&["A"], Export::Nothing), map("A=1"));
    }
}

//! The options that Slurm's `sbatch`, `salloc` and `srun` have, and Slurm's forms of a time limit
//! and of generic resources.
//!
//! The tables spell each option as Slurm's manual does. A trailing `=` means that it needs a value,
//! and a trailing `[=]` that it may have one.

use crate::{GpuRequest, Invalid};

const COMMON: &str = "
    -A,--account= --acctg-freq= --bb= --bbf= -b,--begin= -D,--chdir= --cluster-constraint=
    -M,--clusters= --comment= -C,--constraint= --container= --contiguous -S,--core-spec=
    --cores-per-socket= --cpu-freq= --cpus-per-gpu= -c,--cpus-per-task= --deadline= --delay-boot=
    -d,--dependency= -m,--distribution= -x,--exclude= --exclusive[=] -B,--extra-node-info= --gid=
    --gpu-bind= --gpu-freq= -G,--gpus= --gpus-per-node= --gpus-per-socket= --gpus-per-task= --gres=
    --gres-flags= -h,--help --hint= -H,--hold -J,--job-name= -L,--licenses= --mail-type=
    --mail-user= --mcs-label= --mem= --mem-bind= --mem-per-cpu= --mem-per-gpu= --mincpus= --network=
    --nice[=] -k,--no-kill[=] -F,--nodefile= -w,--nodelist= -N,--nodes= -n,--ntasks=
    --ntasks-per-core= --ntasks-per-gpu= --ntasks-per-node= --ntasks-per-socket= -O,--overcommit
    -s,--oversubscribe -p,--partition= --power= --prefer= --priority= --profile= -q,--qos=
    -Q,--quiet --reboot --reservation= --signal= --sockets-per-node= --spread-job --switches=
    --tasks-per-node= --thread-spec= --threads-per-core= -t,--time= --time-min= --tmp= --uid=
    --usage --use-min-nodes -v,--verbose -V,--version --wckey=";

const ONLY_SBATCH: &str = "
    -a,--array= --batch= -e,--error= --export= --export-file= --get-user-env[=] --ignore-pbs
    -i,--input= --kill-on-invalid-dep= --no-requeue --open-mode= -o,--output= --parsable
    --propagate[=] --requeue --test-only -W,--wait --wait-all-nodes= --workdir= --wrap=";

const ONLY_SALLOC: &str = "
    --bell --get-user-env[=] -I,--immediate[=] -K,--kill-command[=] --no-bell --no-shell
    --wait-all-nodes= --x11[=]";

const ONLY_SRUN: &str = "
    --accel-bind= --bcast[=] --bcast-exclude= --compress[=] --cpu-bind= --cpu_bind=
    -X,--disable-status --epilog= -e,--error= --exact --export= --het-group= -I,--immediate[=]
    -i,--input= --jobid= -K,--kill-on-bad-exit[=] -l,--label --mem_bind= --mpi= --msg-timeout=
    --multi-prog --open-mode= -o,--output= --overlap -E,--preserve-env --prolog= --propagate[=]
    --pty --quit-on-interrupt -r,--relative= --resv-ports[=] --send-libs[=] --slurmd-debug=
    --task-epilog= --task-prolog= --test-only -T,--threads= -u,--unbuffered -W,--wait= --whole
    --x11[=]";

/// In a job, this variable holds the number of cards that each task of a step gets by default.
pub const GPUS_PER_TASK_VARIABLE: &str = "SLURM_GPUS_PER_TASK";

/// One of the commands with which Slurm is asked for nodes.
#[derive(Debug, Clone, Copy, PartialEq, Eq, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum Submitter {
    Sbatch,
    Salloc,
    Srun,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum TakesValue {
    Never,
    Required,
    /// A value counts only if it is attached, as in `-K1` or `--exclusive=user`.
    Optional,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct OptionSpec {
    /// The long name, without its hyphens.
    pub name: &'static str,
    letter: Option<char>,
    pub takes_value: TakesValue,
}

impl OptionSpec {
    fn from_entry(entry: &'static str) -> Self {
        let (short, long) = entry
            .split_once("--")
            .expect("every option has a long name");
        let takes_value = if long.ends_with("[=]") {
            TakesValue::Optional
        } else if long.ends_with('=') {
            TakesValue::Required
        } else {
            TakesValue::Never
        };
        Self {
            name: long.trim_end_matches(['[', '=', ']']),
            letter: short.chars().nth(1),
            takes_value,
        }
    }
}

impl Submitter {
    fn options(self) -> impl Iterator<Item = OptionSpec> {
        let own = match self {
            Self::Sbatch => ONLY_SBATCH,
            Self::Salloc => ONLY_SALLOC,
            Self::Srun => ONLY_SRUN,
        };
        let entries = COMMON.split_whitespace().chain(own.split_whitespace());
        entries.map(OptionSpec::from_entry)
    }

    /// Finds the option of this name, or the only one whose name begins with it.
    pub fn find_long(self, given: &str) -> Option<OptionSpec> {
        let candidates: Vec<OptionSpec> = self
            .options()
            .filter(|option| option.name.starts_with(given))
            .collect();
        match candidates[..] {
            [only] => Some(only),
            _ => candidates.into_iter().find(|option| option.name == given),
        }
    }

    pub fn find_short(self, letter: char) -> Option<OptionSpec> {
        self.options().find(|option| option.letter == Some(letter))
    }
}

/// Reads `M`, `M:S`, `H:M:S`, `D-H`, `D-H:M` or `D-H:M:S`, and returns seconds, rounded up to a
/// minute as Slurm does. No limit is 0.
pub fn parse_time_limit(text: &str) -> Option<u64> {
    if ["infinite", "unlimited", "-1"].contains(&text.to_lowercase().as_str()) {
        return Some(0);
    }

    let fields: Vec<&str> = text
        .splitn(2, '-')
        .flat_map(|part| part.split(':'))
        .collect();
    let units: &[u64] = match (text.split_once('-'), fields.len()) {
        (Some((days, _)), 2..=4) if !days.contains(':') => &[86_400, 3600, 60, 1],
        (None, 1 | 2) => &[60, 1],
        (None, 3) => &[3600, 60, 1],
        _ => return None,
    };

    let mut seconds: u64 = 0;
    for (field, unit) in fields.into_iter().zip(units) {
        if !field.bytes().all(|byte| byte.is_ascii_digit()) {
            return None;
        }
        seconds = seconds.checked_add(field.parse::<u64>().ok()?.checked_mul(*unit)?)?;
    }
    seconds.checked_next_multiple_of(60)
}

/// The generic resources of a `--gres` option.
#[derive(Debug, Default)]
pub struct Gres {
    pub gpus: Option<GpuRequest>,
    /// The items that are not about whole GPUs, as they were written.
    pub others: Vec<String>,
}

/// Reads a list such as `gpu:a100:2,tmp:10G`.
pub fn parse_gres(list: &str) -> Result<Gres, Invalid> {
    let mut gres = Gres::default();
    for item in list.split(',') {
        let lower = item.to_lowercase();
        let bare = lower
            .trim_start_matches("gres:")
            .trim_start_matches("gres/");
        let (name, amount) = bare.split_once(':').unwrap_or((bare, "1"));
        match name {
            "gpu" if gres.gpus.is_some() => {
                return Err(Invalid(format!(
                    "\"{list}\" asks for GPUs of several models. Ask for one model, or for any."
                )));
            }
            "gpu" => gres.gpus = Some(amount.parse()?),
            "none" => gres.gpus = Some(GpuRequest::any(0)),
            _ => gres.others.push(item.to_owned()),
        }
    }
    Ok(gres)
}

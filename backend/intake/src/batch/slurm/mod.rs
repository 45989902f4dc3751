//! Reads `#SBATCH` directives.

mod gpus;
mod options;

use std::collections::BTreeMap;

use skep_model::slurm_syntax::parse_time_limit;
use skep_model::{
    BatchScript, Dialect, EarlySignal, Invalid, JobGroup, JobSpec, MailEvent, parse_dependencies,
    parse_host_list, parse_time, words,
};

use super::units::{count, mebibytes, size};
use super::{Directive, PLACEHOLDER, Script, UnspreadGpus, Workplace, mail_address, output_path};
use crate::error::Result;
use crate::{Cluster, MAX_TIME_LIMIT_S, Refusal};
use options::Options;

/// These options get no note. The client deals with them, or leaving them out changes no result.
const WITHOUT_EFFECT: [&str; 8] = [
    "parsable",
    "quiet",
    "verbose",
    "wait",
    "wckey",
    "get-user-env",
    "ignore-pbs",
    "kill-on-invalid-dep",
];

pub(super) fn read(
    directives: &[Directive],
    cluster: &Cluster,
    workplace: Workplace,
    notes: &mut Vec<String>,
) -> Result<Script> {
    let mut options = Options::parse(directives)?;
    options.refuse_unsupported()?;
    refuse_unknown_names(&options, cluster)?;

    let mut script = Script {
        spec: read_placement(&mut options, cluster)?,
        folder: options
            .take_text("chdir")?
            .or(options.take_text("workdir")?),
        ..Script::default()
    };
    read_run_settings(&mut options, &mut script.spec, notes)?;
    read_time_limit(&mut options, &mut script.spec, cluster, notes)?;
    let counts_tasks = read_size(&mut options, &mut script.spec)?;
    read_memory(&mut options, &mut script, cluster, notes)?;
    gpus::read(&mut options, &mut script, counts_tasks, notes)?;
    script.batch = Some(BatchScript {
        fills_nodes: script.spec.exclusive == Some(true)
            && !counts_tasks
            && !matches!(script.unspread_gpus, Some(UnspreadGpus::PerTask(_))),
        comment: options.take("comment", "text", |text| Some(text.to_owned()))?,
        ..read_outputs(&mut options, cluster, workplace, notes)?
    });

    for name in WITHOUT_EFFECT {
        options.take_flag(name);
    }

    let ignored = options.remaining();
    if !ignored.is_empty() {
        notes.push(format!(
            "These Slurm options have no meaning here, and were ignored: {}.",
            ignored.join(", ")
        ));
    }
    Ok(script)
}

/// A script may come from another site, so its unknown names only get notes. A name on the command
/// line was meant for this cluster, and is refused in Slurm's words.
fn refuse_unknown_names(options: &Options, cluster: &Cluster) -> Result<()> {
    let refusal =
        |slurms_words: &str, cause: Invalid| Refusal::Invalid(format!("{slurms_words}. {cause}"));

    if let Some(list) = options.on_command_line("partition")
        && list.split(',').all(|name| cluster.queue(name).is_err())
    {
        cluster
            .queue(list)
            .map_err(|cause| refusal("Invalid partition name specified", cause))?;
    }
    if let Some(name) = options.on_command_line("account") {
        cluster.group(name).map_err(|cause| {
            refusal(
                "Invalid account or account/partition combination specified",
                cause,
            )
        })?;
    }
    if let Some(name) = options.on_command_line("reservation") {
        cluster
            .reservation(name)
            .map_err(|cause| refusal("Requested reservation is invalid", cause))?;
    }
    let hosts = options
        .on_command_line("nodelist")
        .and_then(parse_host_list);
    for name in hosts.unwrap_or_default() {
        cluster
            .host(&name)
            .map_err(|cause| refusal("Invalid node name specified", cause))?;
    }
    let labels = options
        .on_command_line("constraint")
        .filter(|list| is_plain_constraint(list));
    for name in labels.into_iter().flat_map(|list| list.split(['&', ','])) {
        cluster
            .label(name)
            .map_err(|cause| refusal("Invalid feature specification", cause))?;
    }
    Ok(())
}

fn is_plain_constraint(list: &str) -> bool {
    !list.contains(['|', '[', '(', '*'])
}

/// Reads where and when the job may run.
fn read_placement(options: &mut Options, cluster: &Cluster) -> Result<JobSpec> {
    // A constraint with alternatives or counts is left, and so is noted as ignored.
    let is_plain_list = options.peek("constraint").is_some_and(is_plain_constraint);
    let constraint = if is_plain_list {
        options.take_text("constraint")?
    } else {
        None
    };
    let queue = options.take_text("partition")?.map(|list| {
        let known = list.split(',').find(|name| cluster.queue(name).is_ok());
        known.unwrap_or(&list).to_owned()
    });
    let requeue = options.take_flag("requeue").then_some(true);
    let no_requeue = options.take_flag("no-requeue").then_some(false);

    Ok(JobSpec {
        queue,
        group: options.take_text("account")?,
        reservation: options.take_text("reservation")?,
        labels: constraint.map(|list| list.split(['&', ',']).map(Into::into).collect()),
        hosts: options.take("nodelist", "a list such as bee[01-04]", parse_host_list)?,
        exclusive: options.take_flag("exclusive").then_some(true),
        hold: options.take_flag("hold").then_some(true),
        requeue: no_requeue.or(requeue),
        earliest_start: options.take_parsed("begin", |text| parse_time(text, &cluster.now))?,
        depends_on: options.take_parsed("dependency", parse_dependencies)?,
        array: options.take_parsed("array", |text| {
            text.parse::<JobGroup>().map(|_| text.to_owned())
        })?,
        ..JobSpec::default()
    })
}

/// Reads the job's name, signal, mail, input and environment.
fn read_run_settings(
    options: &mut Options,
    spec: &mut JobSpec,
    notes: &mut Vec<String>,
) -> Result<()> {
    spec.name = options.take_text("job-name")?;
    spec.signal = options.take_parsed("signal", |text| {
        text.parse::<EarlySignal>().map(|_| text.to_owned())
    })?;
    if let Some(list) = options.take_text("mail-user")? {
        spec.mail_to = mail_address(&list, notes);
    }
    spec.mail = options.take_text("mail-type")?.as_deref().map(mail_events);
    spec.stdin = options
        .take_text("input")?
        .filter(|path| path != "/dev/null");
    spec.env = options.take_text("export")?.as_deref().map(variables);
    Ok(())
}

fn mail_events(list: &str) -> Vec<MailEvent> {
    let list = list.to_lowercase();
    let is_named = |event: &MailEvent| {
        list.split(',')
            .any(|word| word == "all" || word == event.to_string())
    };
    [MailEvent::Begin, MailEvent::End, MailEvent::Fail]
        .into_iter()
        .filter(is_named)
        .collect()
}

fn variables(list: &str) -> BTreeMap<String, String> {
    list.split(',')
        .filter_map(|pair| pair.split_once('='))
        .map(|(name, value)| (name.into(), value.into()))
        .collect()
}

fn read_time_limit(
    options: &mut Options,
    spec: &mut JobSpec,
    cluster: &Cluster,
    notes: &mut Vec<String>,
) -> Result<()> {
    match options.take(
        "time",
        "a time such as 30, 1:30:00 or 2-12",
        parse_time_limit,
    )? {
        None => {}
        Some(0) => {
            let longest = max_time_limit(spec.queue.as_deref(), cluster);
            notes.push(format!(
                "The script asks for no time limit, and gets the longest: {}.",
                words::seconds(longest)
            ));
            spec.time_limit_s = Some(longest);
        }
        Some(seconds) => spec.time_limit_s = Some(seconds.try_into().unwrap_or(u32::MAX)),
    }
    Ok(())
}

/// Returns the longest time that the named queue allows, or else the default queue.
fn max_time_limit(queue_name: Option<&str>, cluster: &Cluster) -> u32 {
    let queues = cluster.view.queues.iter();
    let queue = queues.max_by_key(|queue| (queue_name == Some(queue.name.as_str()), queue.default));
    queue
        .and_then(|queue| queue.max_time_s)
        .unwrap_or(MAX_TIME_LIMIT_S)
}

/// Reads the nodes, ranks and threads. Returns whether the script says how many tasks it has.
fn read_size(options: &mut Options, spec: &mut JobSpec) -> Result<bool> {
    let nodes = options.take("nodes", "a number", |range| count(range.split('-').next()?))?;
    let tasks = options.take("ntasks", "a number", count)?;
    let per_node = options
        .take("ntasks-per-node", "a number", count)?
        .or(options.take("tasks-per-node", "a number", count)?);
    spec.threads = options.take("cpus-per-task", "a number", count)?;

    spec.ranks = tasks
        .or(per_node.map(|each| each.saturating_mul(nodes.unwrap_or(1))))
        .or(nodes);
    spec.nodes = nodes.or(per_node
        .zip(spec.ranks)
        .map(|(each, ranks)| ranks.div_ceil(each)));
    Ok(tasks.is_some() || per_node.is_some())
}

fn read_memory(
    options: &mut Options,
    script: &mut Script,
    cluster: &Cluster,
    notes: &mut Vec<String>,
) -> Result<()> {
    let parse = |text: &str| size(text, 1 << 20);
    let per_node = options.take("mem", "a size such as 4G", parse)?;
    let per_cpu = options.take("mem-per-cpu", "a size such as 500M", parse)?;

    let spec = &mut script.spec;
    let cpus = u64::from(spec.ranks.unwrap_or(1)) * u64::from(spec.threads.unwrap_or(1));
    let nodes = spec.nodes.map_or(fewest_nodes(cpus, cluster), u64::from);
    let total = per_node
        .map(|each| each.saturating_mul(nodes))
        .or(per_cpu.map(|each| each.saturating_mul(cpus)));

    script.node_memory_mb = per_node.filter(|&bytes| bytes > 0).map(mebibytes);
    spec.memory_mb = total.filter(|&bytes| bytes > 0).map(mebibytes);
    if total == Some(0) {
        notes.push(
            "The script asks for all of each node's memory, and gets its cores' share.".into(),
        );
    }
    Ok(())
}

/// Estimates how many nodes it takes to provide `cpus`.
fn fewest_nodes(cpus: u64, cluster: &Cluster) -> u64 {
    let nodes = &cluster.view.nodes;
    match nodes.iter().map(|node| node.resources.cores).max() {
        Some(cores) => cpus.div_ceil(cores.max(1).into()).min(nodes.len() as u64),
        None => 1,
    }
}

fn read_outputs(
    options: &mut Options,
    cluster: &Cluster,
    workplace: Workplace,
    notes: &mut Vec<String>,
) -> Result<BatchScript> {
    let output = options
        .take_text("output")?
        .unwrap_or(format!("slurm-{PLACEHOLDER}.out"));
    let stdout = output_path(&output, cluster, workplace, notes);
    let stderr = match options.take_text("error")? {
        Some(path) => output_path(&path, cluster, workplace, notes),
        None => stdout.clone(),
    };
    let appends = options.take("open-mode", "append or truncate", |mode| {
        match mode.to_lowercase().chars().next()? {
            'a' => Some(true),
            't' => Some(false),
            _ => None,
        }
    })?;
    Ok(BatchScript {
        appends: appends.unwrap_or(false),
        ..BatchScript::new(Dialect::Slurm, stdout, stderr)
    })
}

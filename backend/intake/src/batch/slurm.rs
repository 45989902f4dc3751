//! `#SBATCH`.

use std::collections::BTreeMap;

use skep_model::{
    BatchScript, Dialect, EarlySignal, Invalid, JobGroup, JobSpec, MailEvent, parse_dependencies,
    parse_time, words,
};

use super::units::{count, mebibytes, size, slurm_time};
use super::{Directive, Script, UNSETTLED, mail_address, output_path};
use crate::request::MAX_TIME_LIMIT_S;
use crate::{Cluster, Result};

const SHORT: [(char, &str); 24] = [
    ('A', "account"),
    ('a', "array"),
    ('b', "begin"),
    ('C', "constraint"),
    ('c', "cpus-per-task"),
    ('D', "chdir"),
    ('d', "dependency"),
    ('e', "error"),
    ('G', "gpus"),
    ('H', "hold"),
    ('i', "input"),
    ('J', "job-name"),
    ('k', "no-kill"),
    ('L', "licenses"),
    ('M', "clusters"),
    ('m', "distribution"),
    ('N', "nodes"),
    ('n', "ntasks"),
    ('o', "output"),
    ('p', "partition"),
    ('q', "qos"),
    ('t', "time"),
    ('w', "nodelist"),
    ('x', "exclude"),
];
const LONG_ONLY: [&str; 12] = [
    "ntasks-per-node",
    "tasks-per-node",
    "mem",
    "mem-per-cpu",
    "export",
    "gres",
    "workdir",
    "mail-type",
    "mail-user",
    "exclusive",
    "reservation",
    "signal",
];

fn known() -> impl Iterator<Item = &'static str> {
    SHORT.into_iter().map(|(_, long)| long).chain(LONG_ONLY)
}

/// Slurm takes any beginning of an option that is not also another's.
fn full_name(given: &str) -> &str {
    let mut starting = known().filter(|name| name.starts_with(given));
    match (
        known().find(|name| *name == given),
        starting.next(),
        starting.next(),
    ) {
        (Some(name), ..) | (None, Some(name), None) => name,
        _ => given,
    }
}

/// The options by their long names. The last of each wins, except that kinds of mail add up.
struct Options<'a>(BTreeMap<String, (String, &'a Directive)>);

impl<'a> Options<'a> {
    fn new(directives: &'a [Directive]) -> Result<Self> {
        let mut options = BTreeMap::new();
        for directive in directives {
            let mut words = directive.words.iter().peekable();
            while let Some(word) = words.next() {
                let body = word.strip_prefix('-').ok_or_else(|| {
                    directive.refusal(format_args!("\"{word}\" is not an option"))
                })?;
                let (long, long_value) = body
                    .trim_start_matches('-')
                    .split_once('=')
                    .map_or((body.trim_start_matches('-'), None), |(name, value)| {
                        (name, Some(value))
                    });
                // A word processor makes one dash of two hyphens.
                let (name, attached) = if body.starts_with('-') || known().any(|name| name == long)
                {
                    (full_name(long), long_value)
                } else {
                    let mut letters = body.chars();
                    let name = letters
                        .next()
                        .and_then(|letter| SHORT.iter().find(|(short, _)| *short == letter));
                    name.map_or((long, long_value), |(_, name)| {
                        (
                            *name,
                            Some(letters.as_str().trim_start_matches('='))
                                .filter(|rest| !rest.is_empty()),
                        )
                    })
                };
                let value = attached.or_else(|| {
                    words
                        .next_if(|next| !next.starts_with('-'))
                        .map(String::as_str)
                });
                let mut value = value.unwrap_or_default().to_owned();
                if name == "mail-type"
                    && !value.eq_ignore_ascii_case("none")
                    && let Some((earlier, _)) = options.get(name)
                {
                    value = format!("{earlier},{value}");
                }
                options.insert(name.to_owned(), (value, directive));
            }
        }
        Ok(Self(options))
    }

    fn take<T>(
        &mut self,
        name: &str,
        form: &str,
        read: impl FnOnce(&str) -> Option<T>,
    ) -> Result<Option<T>> {
        let Some((value, directive)) = self.0.remove(name) else {
            return Ok(None);
        };
        read(&value)
            .map(Some)
            .ok_or_else(|| directive.refusal(format_args!("\"--{name}={value}\" is not {form}")))
    }

    fn text(&mut self, name: &str) -> Result<Option<String>> {
        self.take(name, "complete", |value| {
            Some(value.to_owned()).filter(|value| !value.is_empty())
        })
    }

    fn parsed<T>(
        &mut self,
        name: &str,
        read: impl FnOnce(&str) -> std::result::Result<T, Invalid>,
    ) -> Result<Option<T>> {
        self.0
            .remove(name)
            .map(|(value, directive)| read(&value).map_err(|cause| directive.unreadable(cause)))
            .transpose()
    }

    /// Where and when it may run.
    fn terms(&mut self, cluster: &Cluster) -> Result<JobSpec> {
        let is_plain = |(list, _): &(String, _)| !list.contains(['|', '[', '(', '*']);
        let labels = if self.0.get("constraint").is_some_and(is_plain) {
            self.text("constraint")?
        } else {
            None
        };
        Ok(JobSpec {
            queue: self.text("partition")?.map(|list| {
                list.split(',')
                    .find(|name| cluster.queue(name).is_ok())
                    .unwrap_or(&list)
                    .to_owned()
            }),
            group: self.text("account")?,
            reservation: self.text("reservation")?,
            labels: labels.map(|list| list.split(['&', ',']).map(Into::into).collect()),
            hosts: self.take(
                "nodelist",
                "a list such as bee[01-04]",
                skep_model::parse_host_list,
            )?,
            exclusive: self.0.remove("exclusive").map(|_| true),
            hold: self.0.remove("hold").map(|_| true),
            requeue: self
                .0
                .remove("no-requeue")
                .map(|_| false)
                .or(self.0.remove("requeue").map(|_| true)),
            earliest_start: self.parsed("begin", |text| parse_time(text, &cluster.now))?,
            depends_on: self.parsed("dependency", parse_dependencies)?,
            array: self.parsed("array", |text| {
                text.parse::<JobGroup>().map(|_| text.to_owned())
            })?,
            ..JobSpec::default()
        })
    }

    fn refuse_what_would_change_the_result(&self) -> Result<()> {
        for (name, (value, directive)) in &self.0 {
            let why = match &**name {
                _ if matches!(&**value, "0" | "none" | "gpu:0") => continue,
                _ if name.contains("gpu") || (name.contains("res") && value.contains("gpu")) => {
                    "asks for GPUs, which Skep does not offer"
                }
                "container" => "asks for a container, which Skep does not have",
                _ => continue,
            };
            return Err(directive.refusal(format_args!("\"{}\" {why}", shown(name, value))));
        }
        Ok(())
    }
}

fn shown(name: &str, value: &str) -> String {
    format!("--{name}={value}").trim_end_matches('=').to_owned()
}

pub(super) fn read(
    directives: &[Directive],
    cluster: &Cluster,
    notes: &mut Vec<String>,
) -> Result<Script> {
    let mut options = Options::new(directives)?;
    options.refuse_what_would_change_the_result()?;
    let mut script = Script {
        spec: options.terms(cluster)?,
        folder: options.text("chdir")?.or(options.text("workdir")?),
        ..Script::default()
    };
    let spec = &mut script.spec;
    spec.name = options.text("job-name")?;

    spec.signal = options.parsed("signal", |text| {
        text.parse::<EarlySignal>().map(|_| text.to_owned())
    })?;
    spec.mail_to = options
        .text("mail-user")?
        .and_then(|list| mail_address(&list, notes));
    spec.mail = options.text("mail-type")?.map(|list| {
        let list = list.to_lowercase();
        let is_named = |event: &MailEvent| {
            list.split(',')
                .any(|word| word == "all" || word == event.to_string())
        };
        [MailEvent::Begin, MailEvent::End, MailEvent::Fail]
            .into_iter()
            .filter(is_named)
            .collect()
    });
    spec.stdin = options.text("input")?.filter(|path| path != "/dev/null");
    spec.env = options.text("export")?.map(|list| {
        list.split(',')
            .filter_map(|pair| pair.split_once('='))
            .map(|(name, value)| (name.into(), value.into()))
            .collect()
    });

    let queue = cluster.site.queues.iter().max_by_key(|queue| {
        (
            spec.queue.as_deref() == Some(queue.name.as_str()),
            queue.default,
        )
    });
    let longest = queue
        .and_then(|queue| queue.max_time_s)
        .unwrap_or(MAX_TIME_LIMIT_S);
    let unlimited = |text: &str| {
        ["infinite", "unlimited"]
            .contains(&&*text.to_lowercase())
            .then_some(0)
    };
    spec.time_limit_s = options
        .take("time", "a time such as 30, 1:30:00 or 2-12", |text| {
            unlimited(text).or(slurm_time(text))
        })?
        .map(|seconds| {
            if seconds == 0 {
                notes.push(format!(
                    "The script asks for no time limit, and gets the longest: {}.",
                    words::seconds(longest)
                ));
            }
            if seconds == 0 {
                longest
            } else {
                seconds.try_into().unwrap_or(u32::MAX)
            }
        });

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

    let fills_nodes = spec.exclusive == Some(true) && tasks.or(per_node).is_none();

    let memory = |text: &str| size(text, 1 << 20);
    let per_node = options.take("mem", "a size such as 4G", memory)?;
    let per_cpu = options.take("mem-per-cpu", "a size such as 500M", memory)?;
    let cpus = u64::from(spec.ranks.unwrap_or(1)) * u64::from(spec.threads.unwrap_or(1));
    let largest_node = cluster
        .site
        .nodes
        .iter()
        .map(|node| u64::from(node.resources.cores))
        .max();
    let fewest_nodes = largest_node.map_or(1, |cores| {
        cpus.div_ceil(cores.max(1))
            .min(cluster.site.nodes.len() as u64)
    });
    let node_count = spec.nodes.map_or(fewest_nodes, u64::from);
    script.node_memory_mb = per_node.filter(|&bytes| bytes > 0).map(mebibytes);
    let total = per_node
        .map(|each| each.saturating_mul(node_count))
        .or(per_cpu.map(|each| each.saturating_mul(cpus)));
    spec.memory_mb = total.filter(|&bytes| bytes > 0).map(mebibytes);
    if total == Some(0) {
        notes.push(
            "The script asks for all of each node's memory, and gets its cores' share.".into(),
        );
    }

    let stdout = output_path(
        &options
            .text("output")?
            .unwrap_or(format!("slurm-{UNSETTLED}.out")),
        cluster,
        notes,
    );
    let stderr = options
        .text("error")?
        .map_or(stdout.clone(), |path| output_path(&path, cluster, notes));
    script.batch = Some(BatchScript {
        fills_nodes,
        ..BatchScript::new(Dialect::Slurm, stdout, stderr)
    });
    let ignored: Vec<String> = options
        .0
        .iter()
        .map(|(name, (value, directive))| directive.locate(&shown(name, value)))
        .collect();
    if !ignored.is_empty() {
        notes.push(format!(
            "These Slurm options have no meaning here, and were ignored: {}.",
            ignored.join(", ")
        ));
    }
    Ok(script)
}

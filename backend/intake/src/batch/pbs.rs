//! `#PBS`, in Torque's form (`nodes=2:ppn=4`) and in OpenPBS's (`select=2:ncpus=4`).

use std::collections::BTreeMap;

use skep_model::{BatchScript, Dialect, JobGroup, MailEvent, parse_dependencies};

use super::units::{count, mebibytes, pbs_date, pbs_time, size};
use super::{Directive, Script, UNSETTLED, mail_address, output_path};
use crate::{Cluster, Result};

const WITHOUT_A_VALUE: &str = "fhInVxXz";
/// Resources that are ways of saying one thing. When `qsub` names one, the script's others no longer count.
const RELATED: [&[&str]; 2] = [&["nodes", "select", "procs", "ncpus"], &["mem", "pmem"]];
/// These qualify a count of processes, and go when `qsub` gives another count.
const PER_NODE: [&str; 2] = ["ppn", "tpn"];
const NO_GPUS: &str = "asks for GPUs, which Skep does not offer";

#[derive(Default)]
struct Reader<'a> {
    script: Script,
    /// The last of each wins, as on Torque.
    resources: BTreeMap<String, (String, &'a Directive)>,
    outputs: [Option<String>; 2],
    join: String,
    mail_to: Option<String>,
    ignored: Vec<String>,
}

pub(super) fn read(
    directives: &[Directive],
    cluster: &Cluster,
    notes: &mut Vec<String>,
) -> Result<Script> {
    let mut reader = Reader::default();
    for directive in directives {
        let mut words = directive.words.iter();
        while let Some(word) = words.next() {
            let mut letters = word
                .strip_prefix('-')
                .ok_or_else(|| {
                    directive.refusal(format_args!(
                        "\"{word}\" is not an option; a list has no spaces"
                    ))
                })?
                .chars();
            let option = letters
                .next()
                .ok_or_else(|| directive.refusal("a hyphen has no option after it"))?;
            if option == '-' {
                return Err(directive.refusal(format_args!("\"{word}\" is not an option of PBS")));
            }
            let value = match letters.as_str() {
                "" if WITHOUT_A_VALUE.contains(option) => "",
                "" => words
                    .next()
                    .ok_or_else(|| directive.refusal(format_args!("-{option} needs a value")))?,
                attached => attached,
            };
            reader.option(directive, option, value, cluster)?;
        }
    }
    reader.resources(cluster, notes)?;

    let Reader {
        mut script,
        outputs,
        join,
        mail_to,
        ignored,
        ..
    } = reader;
    script.spec.mail_to = mail_to.and_then(|list| mail_address(&list, notes));
    let [stdout, stderr] = [(&outputs[0], 'o'), (&outputs[1], 'e')].map(|(given, letter)| {
        let default = format!("{UNSETTLED}.{letter}%A");
        let given = given
            .as_deref()
            .map_or("", |path| path.rsplit(':').next().unwrap_or(path))
            .replace('%', "%%");
        let variables = [
            ("PBS_JOBID", "%A.skep"),
            ("PBS_JOBNAME", UNSETTLED),
            ("PBS_O_WORKDIR", "."),
        ];
        let given = variables.iter().fold(given, |path, (name, value)| {
            path.replace(&format!("${{{name}}}"), value)
                .replace(&format!("${name}"), value)
        });
        let path = output_path(&given, cluster, notes)?;
        Some(if path == "." {
            default
        } else if path.is_empty() || path.ends_with('/') {
            path + &default
        } else {
            path
        })
    });
    let (stdout, stderr) = match &*join {
        "oe" => (stdout.clone(), stdout),
        "eo" => (stderr.clone(), stderr),
        _ => (stdout, stderr),
    };
    script.batch = Some(BatchScript::new(Dialect::Pbs, stdout, stderr));
    if !ignored.is_empty() {
        notes.push(format!(
            "These PBS options have no meaning here, and were ignored: {}.",
            ignored.join(", ")
        ));
    }
    Ok(script)
}

impl<'a> Reader<'a> {
    fn option(
        &mut self,
        directive: &'a Directive,
        option: char,
        value: &str,
        cluster: &Cluster,
    ) -> Result<()> {
        let spec = &mut self.script.spec;
        let refused = |why: &str| {
            Err(directive.refusal(format_args!(
                "\"{}\" {why}",
                format!("-{option} {value}").trim_end()
            )))
        };
        match option {
            'N' => spec.name = Some(value.into()),
            'q' => {
                spec.queue = value
                    .split('@')
                    .next()
                    .filter(|queue| !queue.is_empty())
                    .map(Into::into)
            }
            'o' => self.outputs[0] = Some(value.into()),
            'e' => self.outputs[1] = Some(value.into()),
            'j' => self.join = value.into(),
            'd' | 'w' => self.script.folder = Some(value.into()),
            // Sites keep their shells in different places.
            'S' => {
                self.script.shell = value
                    .split(['@', ','])
                    .next()
                    .and_then(|path| path.rsplit('/').next())
                    .map(Into::into)
            }
            'F' => spec.args = shlex::split(value),
            'l' => {
                for resource in value.split(',').filter(|resource| !resource.is_empty()) {
                    let (name, amount) = resource.split_once('=').unwrap_or((resource, ""));
                    if directive.line.is_none()
                        && let Some(related) =
                            RELATED.iter().find(|related| related.contains(&name))
                    {
                        let is_replaced = |other: &str| {
                            related.contains(&other)
                                || (related.contains(&"nodes") && PER_NODE.contains(&other))
                        };
                        self.resources.retain(|other, (_, source)| {
                            source.line.is_none() || !is_replaced(other)
                        });
                    }
                    // One way of counting processes replaces the other.
                    if matches!(name, "nodes" | "select") {
                        self.resources
                            .retain(|other, _| !matches!(&**other, "nodes" | "select"));
                    }
                    self.resources
                        .insert(name.to_owned(), (amount.to_owned(), directive));
                }
            }
            'v' => {
                // A comma within quotes is part of a value.
                let mut is_quoted = false;
                let items = value.split(|c| {
                    is_quoted ^= matches!(c, '"' | '\'');
                    c == ',' && !is_quoted
                });
                let pairs = items
                    .filter_map(|pair| pair.split_once('='))
                    .map(|(name, value)| (name, value.trim_matches(['"', '\''])));
                spec.env
                    .get_or_insert_default()
                    .extend(pairs.map(|(name, value)| (name.trim().to_owned(), value.to_owned())));
            }
            't' | 'J' => {
                value
                    .parse::<JobGroup>()
                    .map_err(|cause| directive.unreadable(cause))?;
                spec.array = Some(value.into());
            }
            'h' if value.is_empty() => spec.hold = Some(true),
            'n' => spec.exclusive = Some(value != "n"),
            'A' => spec.group = Some(value.into()),
            'a' => match pbs_date(value, &cluster.now) {
                None => return refused("is not a time of the form [[[[CC]YY]MM]DD]hhmm[.SS]"),
                start => spec.earliest_start = start,
            },
            'W' => return self.attributes(directive, value),
            'I' | 'X' | 'x' => {
                return refused("asks for an interactive job, which Skep does not have");
            }
            'L' if value.contains("gpus") => return refused(NO_GPUS),
            'r' if matches!(value, "y" | "n") => spec.requeue = Some(value == "y"),
            // The client deals with -V and -z, and these others ask for what happens anyway.
            'V' | 'z' | 'r' | 'k' => {}
            'm' if value.chars().all(|letter| "abefnpj".contains(letter)) => {
                let events = [
                    ("b", MailEvent::Begin),
                    ("e", MailEvent::End),
                    ("af", MailEvent::Fail),
                ]
                .into_iter();
                spec.mail = Some(
                    events
                        .filter(|(letters, _)| value.contains(|c| letters.contains(c)))
                        .map(|(_, event)| event)
                        .collect(),
                );
            }
            'M' => self.mail_to = Some(value.into()),
            _ => self
                .ignored
                .push(directive.locate(format!("-{option} {value}").trim_end())),
        }
        Ok(())
    }

    /// `-W` takes a list of attributes, in which a dependency has commas of its own.
    fn attributes(&mut self, directive: &Directive, list: &str) -> Result<()> {
        let spec = &mut self.script.spec;
        let mut name = "";
        for item in list.split(',') {
            let value;
            (name, value) = item.split_once('=').unwrap_or((name, item));
            match name {
                "depend" => {
                    let dependencies =
                        parse_dependencies(value).map_err(|cause| directive.unreadable(cause))?;
                    spec.depends_on.get_or_insert_default().extend(dependencies);
                }
                "group_list" => spec.group = value.split('@').next().map(Into::into),
                // Maui's way.
                "x" if let Some((_, name)) = value.split_once("ADVRES:") => {
                    spec.reservation = Some(name.into())
                }
                "stagein" | "stageout" => {
                    return Err(directive.refusal(format_args!(
                        "\"-W {item}\" copies files between hosts. Upload them with the job instead"
                    )));
                }
                _ => self.ignored.push(directive.locate(&format!("-W {item}"))),
            }
        }
        Ok(())
    }

    fn take<T>(
        &mut self,
        name: &str,
        form: &str,
        read: impl FnOnce(&str) -> Option<T>,
    ) -> Result<Option<T>> {
        let Some((amount, directive)) = self.resources.remove(name) else {
            return Ok(None);
        };
        read(&amount)
            .map(Some)
            .ok_or_else(|| directive.refusal(format_args!("\"{name}={amount}\" is not {form}")))
    }

    fn resources(&mut self, cluster: &Cluster, notes: &mut Vec<String>) -> Result<()> {
        for (name, (amount, directive)) in &self.resources {
            let whole = format!("{name}={amount}");
            let is_device = |pair: &str| {
                pair.split_once('=').is_some_and(|(name, number)| {
                    ["gpus", "ngpus", "mics", "naccelerators"].contains(&name) && number != "0"
                })
            };
            if whole.split([':', '+']).any(is_device) {
                return Err(directive.refusal(format_args!("\"{whole}\" {NO_GPUS}")));
            }
        }
        let seconds = self.take("walltime", "a time such as 01:30:00", pbs_time)?;
        let torque = self.take("nodes", "of the form 2:ppn=4", |spec| chunks(spec, false))?;
        let selected = self.take(
            "select",
            "of the form 2:ncpus=4:mpiprocs=4:mem=2gb",
            |spec| chunks(spec, true),
        )?;
        let [placement, access, features, reservation] =
            ["place", "naccesspolicy", "feature", "advres"]
                .map(|name| self.resources.remove(name).map(|(text, _)| text));
        let placement = placement.unwrap_or_default();
        let mut numbers = [None; 4];
        for (number, name) in numbers.iter_mut().zip(["procs", "ncpus", "tpn", "ppn"]) {
            *number = self.take(name, "a number", count)?;
        }
        let [procs, ncpus, tpn, ppn] = numbers;
        let mem = self.take("mem", "a size such as 4gb", |text| size(text, 1))?;
        let pmem = self.take("pmem", "a size such as 1gb", |text| size(text, 1))?;

        let spec = &mut self.script.spec;
        spec.time_limit_s = seconds.map(|seconds| seconds.try_into().unwrap_or(u32::MAX));
        let is_select = selected.is_some();
        let mut asked = torque.or(selected).unwrap_or_default();
        // On its own, ncpus asks for that many processors of one node.
        if let Some(cpus) = ncpus
            && !is_select
            && procs.is_none()
            && asked.nodes <= 1
        {
            asked.nodes = 1;
            asked.ranks = asked.ranks.max(cpus);
        } else if let Some(cpus) = ncpus {
            self.ignored.push(format!("-l ncpus={cpus}"));
        }
        let ranks = match ppn {
            Some(ppn) => asked.nodes.max(1).saturating_mul(ppn),
            None => asked.ranks.saturating_add(procs.unwrap_or(0)),
        };
        spec.ranks = Some(ranks).filter(|&ranks| ranks > 0);
        spec.threads = asked.threads;
        spec.nodes = tpn
            .map(|tpn| ranks.div_ceil(tpn))
            .or((procs.is_none()).then_some(asked.nodes))
            .filter(|&nodes| nodes > 0);
        // OpenPBS may put several chunks on one node.
        if is_select && placement.contains("pack") {
            spec.nodes = Some(1);
        } else if is_select
            && !placement.contains("scatter")
            && asked.nodes as usize > cluster.site.nodes.len().max(1)
        {
            spec.nodes = None;
        }
        spec.memory_mb = mem
            .or(pmem.map(|each| each.saturating_mul(ranks.max(1).into())))
            .or(Some(asked.bytes).filter(|&bytes| bytes > 0))
            .map(mebibytes);
        if placement.contains("excl")
            || access.is_some_and(|access| access.to_lowercase().starts_with("single"))
        {
            spec.exclusive = Some(true);
        }
        spec.reservation = reservation.or(spec.reservation.take());
        // Where a node's name may stand, so may a property.
        let (mut labels, hosts): (Vec<_>, Vec<_>) = asked
            .hosts
            .into_iter()
            .partition(|name| cluster.label(name).is_ok());
        labels.extend(
            asked.properties.into_iter().chain(
                features
                    .iter()
                    .flat_map(|list| list.split([':', '&']))
                    .map(Into::into),
            ),
        );
        labels.dedup();
        [spec.labels, spec.hosts] =
            [labels, hosts].map(|names| Some(names).filter(|names| !names.is_empty()));
        if asked.is_uneven {
            notes.push(
                "The script asks for different numbers of ranks on its nodes. They are spread evenly instead.".into(),
            );
        }
        self.ignored.extend(asked.ignored);
        self.ignored.extend(
            self.resources.iter().map(|(name, (amount, directive))| {
                directive.locate(&format!("-l {name}={amount}"))
            }),
        );
        Ok(())
    }
}

/// The sum of a `nodes=` or `select=` request.
#[derive(Default)]
struct Chunks {
    nodes: u32,
    ranks: u32,
    threads: Option<u32>,
    bytes: u64,
    is_uneven: bool,
    hosts: Vec<String>,
    properties: Vec<String>,
    ignored: Vec<String>,
}

fn chunks(spec: &str, is_select: bool) -> Option<Chunks> {
    let mut sum = Chunks::default();
    let mut earlier_ranks = None;
    for chunk in spec.split('+') {
        let mut parts = chunk.split(':').peekable();
        let nodes = parts
            .next_if(|first| first.bytes().all(|byte| byte.is_ascii_digit()))
            .map_or(Some(1), count)?;
        sum.hosts.extend(
            parts
                .next_if(|first| !first.contains('=') && chunk.starts_with(first))
                .map(Into::into),
        );
        let mut ranks = 1;
        let mut cpus = None;
        let mut threads = None;
        let mut bytes = 0;
        for part in parts {
            match part.split_once('=') {
                Some(("ppn" | "mpiprocs", number)) => ranks = count(number)?,
                Some(("ncpus", number)) if is_select => cpus = Some(count(number)?),
                Some(("ompthreads", number)) => threads = Some(count(number)?),
                Some(("mem", amount)) => bytes = size(amount, 1)?,
                Some(("host" | "vnode", name)) => sum.hosts.push(name.into()),
                None => sum.properties.push(part.into()),
                _ => sum.ignored.push(part.to_owned()),
            }
        }
        sum.is_uneven |= earlier_ranks
            .replace(ranks)
            .is_some_and(|earlier| earlier != ranks);
        sum.nodes = sum.nodes.checked_add(nodes)?;
        sum.ranks = sum.ranks.checked_add(nodes.checked_mul(ranks)?)?;
        sum.threads = sum
            .threads
            .max(threads.or(cpus.map(|cpus| (cpus / ranks).max(1))));
        sum.bytes = sum.bytes.checked_add(bytes.checked_mul(nodes.into())?)?;
    }
    Some(sum)
}

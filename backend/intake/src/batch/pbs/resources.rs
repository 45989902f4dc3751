//! Reads the resources that PBS's `-l` asks for.

use skep_model::{GpuRequest, JobSpec};

use crate::Cluster;
use crate::batch::units::{count, mebibytes, pbs_time, size};
use crate::batch::{Directive, Script, Setting, Settings, UnspreadGpus};
use crate::error::Result;

/// PBS has no name of its own for a GPU's model, and these are what sites commonly use.
const GPU_MODEL_NAMES: [&str; 2] = ["gpu_model", "gpu_type"];

/// Returns a request for one card of a model, whose name may begin with a digit.
fn one_card_of(model: &str) -> Option<GpuRequest> {
    format!("{model}:1").parse().ok()
}

/// The resources that a script asks for. The last of each wins, as on Torque.
#[derive(Default)]
pub(super) struct Resources<'a> {
    settings: Settings<'a>,
    /// What was asked for and has no meaning here.
    ignored: Vec<String>,
}

/// Some resources are ways of saying one thing. When `qsub` names one, the script's others no
/// longer count. `ppn` and `tpn` qualify a count of processes, and go with it.
fn replaced_by(name: &str) -> &'static [&'static str] {
    match name {
        "nodes" | "select" | "procs" | "ncpus" => {
            &["nodes", "select", "procs", "ncpus", "ppn", "tpn"]
        }
        "mem" | "pmem" => &["mem", "pmem"],
        "gpus" | "ngpus" => &["gpus", "ngpus"],
        _ => &[],
    }
}

impl<'a> Resources<'a> {
    /// Adds a list such as `nodes=2,walltime=30`.
    pub fn add_list(&mut self, directive: &'a Directive, list: &str) {
        for resource in list.split(',').filter(|resource| !resource.is_empty()) {
            let (name, value) = resource.split_once('=').unwrap_or((resource, ""));
            if directive.line.is_none() {
                self.settings.retain(|other, setting| {
                    let is_from_script = setting.directive.line.is_some();
                    !(is_from_script && replaced_by(name).contains(&other.as_str()))
                });
            }
            // One way of counting processes replaces the other.
            if matches!(name, "nodes" | "select") {
                self.settings.remove("nodes");
                self.settings.remove("select");
            }
            let value = value.to_owned();
            self.settings
                .insert(name.to_owned(), Setting { value, directive });
        }
    }

    /// Puts the resources into `script`, and returns those that were ignored.
    pub fn apply(
        mut self,
        script: &mut Script,
        cluster: &Cluster,
        notes: &mut Vec<String>,
    ) -> Result<Vec<String>> {
        self.refuse_devices()?;
        let spec = &mut script.spec;
        let seconds = self.take("walltime", "a time such as 01:30:00", pbs_time)?;
        spec.time_limit_s = seconds.map(|seconds| seconds.try_into().unwrap_or(u32::MAX));

        let nodes = self.take("nodes", "of the form 2:ppn=4", |text| {
            Chunks::parse(text, false)
        })?;
        let select = self.take(
            "select",
            "of the form 2:ncpus=4:mpiprocs=4:mem=2gb",
            |text| Chunks::parse(text, true),
        )?;
        let mut chunks = nodes.or(select).unwrap_or_default();
        self.apply_size(spec, &mut chunks)?;
        self.apply_memory(spec, &chunks)?;
        self.apply_placement(spec, &chunks, cluster);
        self.apply_node_names(spec, &chunks, cluster);
        self.apply_gpus(script, &chunks)?;
        if chunks.is_uneven {
            notes.push(
                "The script asks for different numbers of ranks on its nodes. They are spread \
                 evenly instead."
                    .into(),
            );
        }

        self.ignored.extend(chunks.ignored);
        for (name, Setting { value, directive }) in &self.settings {
            self.ignored
                .push(directive.locate(&format!("-l {name}={value}")));
        }
        Ok(self.ignored)
    }

    /// Removes a resource and parses it. `form` says what it should look like.
    fn take<T>(
        &mut self,
        name: &str,
        form: &str,
        parse: impl FnOnce(&str) -> Option<T>,
    ) -> Result<Option<T>> {
        let Some(Setting { value, directive }) = self.settings.remove(name) else {
            return Ok(None);
        };
        parse(&value)
            .map(Some)
            .ok_or_else(|| directive.refusal(format!("\"{name}={value}\" is not {form}")))
    }

    fn take_text(&mut self, name: &str) -> Option<String> {
        self.settings.remove(name).map(|setting| setting.value)
    }

    fn refuse_devices(&self) -> Result<()> {
        let is_device = |part: &str| {
            part.split_once('=').is_some_and(|(name, number)| {
                ["mics", "naccelerators"].contains(&name) && number != "0"
            })
        };
        for (name, Setting { value, directive }) in &self.settings {
            let whole = format!("{name}={value}");
            if whole.split([':', '+']).any(is_device) {
                return Err(
                    directive.refusal(format!("\"{whole}\" asks for accelerators other than GPUs"))
                );
            }
        }
        Ok(())
    }

    fn apply_size(&mut self, spec: &mut JobSpec, chunks: &mut Chunks) -> Result<()> {
        let procs = self.take("procs", "a number", count)?;
        let ncpus = self.take("ncpus", "a number", count)?;
        let tpn = self.take("tpn", "a number", count)?;
        let ppn = self.take("ppn", "a number", count)?;

        // On its own, ncpus asks for that many processors of one node.
        if let Some(cpus) = ncpus {
            if !chunks.is_select && procs.is_none() && chunks.nodes <= 1 {
                chunks.nodes = 1;
                chunks.ranks = chunks.ranks.max(cpus);
            } else {
                self.ignored.push(format!("-l ncpus={cpus}"));
            }
        }

        let ranks = match ppn {
            Some(ppn) => chunks.nodes.max(1).saturating_mul(ppn),
            None => chunks.ranks.saturating_add(procs.unwrap_or(0)),
        };
        let nodes = match tpn {
            Some(tpn) => ranks.div_ceil(tpn),
            None if procs.is_none() => chunks.nodes,
            None => 0,
        };
        spec.ranks = (ranks > 0).then_some(ranks);
        spec.nodes = (nodes > 0).then_some(nodes);
        spec.threads = chunks.threads;
        Ok(())
    }

    fn apply_memory(&mut self, spec: &mut JobSpec, chunks: &Chunks) -> Result<()> {
        let total = self.take("mem", "a size such as 4gb", |text| size(text, 1))?;
        let per_rank = self.take("pmem", "a size such as 1gb", |text| size(text, 1))?;
        let ranks = u64::from(spec.ranks.unwrap_or(1));
        let bytes = total
            .or(per_rank.map(|bytes| bytes.saturating_mul(ranks)))
            .or((chunks.bytes > 0).then_some(chunks.bytes));
        spec.memory_mb = bytes.map(mebibytes);
        Ok(())
    }

    fn apply_gpus(&mut self, script: &mut Script, chunks: &Chunks) -> Result<()> {
        let mut count = None;
        let mut model = chunks.gpu_model.clone();
        for name in ["gpus", "ngpus"] {
            count = self
                .take(name, "a number", |text| text.parse::<u32>().ok())?
                .or(count);
        }
        // A model without any cards is left over, and so is noted as ignored.
        if count.or(chunks.most_gpus).is_some_and(|count| count > 0) {
            for name in GPU_MODEL_NAMES {
                model = self
                    .take(name, "a model such as a100", one_card_of)?
                    .or(model);
            }
        }
        let model = model.unwrap_or(GpuRequest::any(0));

        script.spec.gpus = count
            .or(chunks.most_gpus)
            .map(|count| model.with_count(count));
        let shares_nodes = script.spec.nodes != Some(chunks.nodes);
        if count.is_none() && chunks.total_gpus > 0 && shares_nodes {
            script.unspread_gpus = Some(UnspreadGpus::Total(model.with_count(chunks.total_gpus)));
        }
        Ok(())
    }

    fn apply_placement(&mut self, spec: &mut JobSpec, chunks: &Chunks, cluster: &Cluster) {
        let placement = self.take_text("place").unwrap_or_default();
        // OpenPBS may put several chunks on one node.
        if chunks.is_select {
            let exceeds_cluster = chunks.nodes as usize > cluster.view.nodes.len().max(1);
            if placement.contains("pack") {
                spec.nodes = Some(1);
            } else if exceeds_cluster && !placement.contains("scatter") {
                spec.nodes = None;
            }
        }

        let access = self.take_text("naccesspolicy").unwrap_or_default();
        if placement.contains("excl") || access.to_lowercase().starts_with("single") {
            spec.exclusive = Some(true);
        }
        if let Some(reservation) = self.take_text("advres") {
            spec.reservation = Some(reservation);
        }
    }

    fn apply_node_names(&mut self, spec: &mut JobSpec, chunks: &Chunks, cluster: &Cluster) {
        // Where a node's name may stand, so may a property.
        let (mut labels, hosts): (Vec<_>, Vec<_>) = chunks
            .hosts
            .iter()
            .cloned()
            .partition(|name| cluster.label(name).is_ok());
        labels.extend_from_slice(&chunks.properties);
        if let Some(features) = self.take_text("feature") {
            labels.extend(features.split([':', '&']).map(Into::into));
        }
        labels.dedup();

        spec.labels = (!labels.is_empty()).then_some(labels);
        spec.hosts = (!hosts.is_empty()).then_some(hosts);
    }
}

/// The sum of a `nodes=` or `select=` request, whose chunks are joined by `+`.
#[derive(Default)]
struct Chunks {
    is_select: bool,
    nodes: u32,
    ranks: u32,
    threads: Option<u32>,
    bytes: u64,
    /// The most GPUs that any one chunk names.
    most_gpus: Option<u32>,
    total_gpus: u32,
    gpu_model: Option<GpuRequest>,
    /// Whether the chunks differ in their ranks per node.
    is_uneven: bool,
    hosts: Vec<String>,
    properties: Vec<String>,
    ignored: Vec<String>,
}

impl Chunks {
    fn parse(text: &str, is_select: bool) -> Option<Self> {
        let mut sum = Self {
            is_select,
            ..Self::default()
        };
        let mut previous_ranks = None;
        for chunk in text.split('+') {
            let ranks = sum.add(chunk)?;
            sum.is_uneven |= previous_ranks.is_some_and(|previous| previous != ranks);
            previous_ranks = Some(ranks);
        }
        Some(sum)
    }

    /// Adds a chunk such as `2:ppn=4:fast`, and returns its ranks per node.
    fn add(&mut self, chunk: &str) -> Option<u32> {
        // A chunk may begin with a number of nodes or with a node's name.
        let mut parts = chunk.split(':').peekable();
        let nodes = match parts.next_if(|first| first.bytes().all(|byte| byte.is_ascii_digit())) {
            Some(digits) => count(digits)?,
            None => 1,
        };
        if let Some(host) = parts.next_if(|first| !first.contains('=') && chunk.starts_with(first))
        {
            self.hosts.push(host.into());
        }

        let mut ranks = 1;
        let mut cpus = None;
        let mut threads = None;
        let mut bytes = 0;
        let mut gpus = None;
        for part in parts {
            match part.split_once('=') {
                Some(("ppn" | "mpiprocs", number)) => ranks = count(number)?,
                Some(("ncpus", number)) if self.is_select => cpus = Some(count(number)?),
                Some(("ompthreads", number)) => threads = Some(count(number)?),
                Some(("mem", amount)) => bytes = size(amount, 1)?,
                Some(("gpus" | "ngpus", number)) => gpus = Some(number.parse::<u32>().ok()?),
                Some((name, model)) if GPU_MODEL_NAMES.contains(&name) => {
                    match one_card_of(model) {
                        Some(card) => self.gpu_model = Some(card),
                        None => self.ignored.push(part.to_owned()),
                    }
                }
                Some(("host" | "vnode", name)) => self.hosts.push(name.into()),
                None => self.properties.push(part.into()),
                _ => self.ignored.push(part.to_owned()),
            }
        }

        let threads = threads.or(cpus.map(|cpus| (cpus / ranks).max(1)));
        self.nodes = self.nodes.checked_add(nodes)?;
        self.ranks = self.ranks.checked_add(nodes.checked_mul(ranks)?)?;
        self.threads = self.threads.max(threads);
        self.most_gpus = self.most_gpus.max(gpus);
        self.total_gpus = self
            .total_gpus
            .checked_add(nodes.checked_mul(gpus.unwrap_or(0))?)?;
        self.bytes = self.bytes.checked_add(bytes.checked_mul(nodes.into())?)?;
        Some(ranks)
    }
}

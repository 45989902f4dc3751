//! `sinfo`. A partition of Slurm's is a queue here.

mod fields;
pub(super) mod nodes;

use std::collections::HashMap;
use std::io::{self, BufWriter, Write};

use skep_model::{NodeState, Queue};
use skep_protocol::rest::Node;

use self::fields::{FIELDS, Line, ROUNDING_LETTERS, SUMMING_LETTERS};
use self::nodes::{has_state, is_in_queue, sort_by_name, state_order};
use super::conditions::parse_nodes;
use super::format::{self, Format};
use super::times::Times;
use super::{CommonFlags, failure, print_version};
use crate::client;

/// A column of names is as wide as this, or else one wider than the longest.
const MIN_NAME_WIDTH: usize = 9;

#[derive(clap::Args)]
#[command(
    disable_help_flag = true,
    infer_long_args = true,
    args_override_self = true
)]
pub struct Options {
    /// Only these queues.
    #[arg(
        short,
        long = "partition",
        value_name = "QUEUE,...",
        value_delimiter = ','
    )]
    partitions: Vec<String>,
    /// Only these nodes.
    #[arg(short, long, value_name = "NODES")]
    nodes: Option<String>,
    /// Only nodes in these states, such as idle,mix.
    #[arg(short = 't', long, value_name = "STATE,...", value_delimiter = ',')]
    states: Vec<String>,
    /// A line for each node.
    #[arg(short = 'N', long = "Node")]
    by_node: bool,
    /// With more columns.
    #[arg(short, long)]
    long: bool,
    /// A line for each queue.
    #[arg(short, long)]
    summarize: bool,
    /// The nodes that take no jobs, and why.
    #[arg(short = 'R', long)]
    list_reasons: bool,
    /// Give nodes of different sizes lines of their own.
    #[arg(short, long)]
    exact: bool,
    /// The columns, by letter, such as "%P %D %c %m".
    #[arg(short = 'o', long, value_name = "FORMAT", allow_hyphen_values = true)]
    format: Option<String>,
    /// The columns, by name, such as Partition,CPUsState:30.
    #[arg(short = 'O', long = "Format", value_name = "FIELD,...")]
    named_format: Option<String>,
    /// The order, by the format's letters, such as P,-c.
    #[arg(
        short = 'S',
        long,
        value_name = "LETTER,...",
        allow_hyphen_values = true
    )]
    sort: Option<String>,
    /// Leave out the header.
    #[arg(short = 'h', long)]
    noheader: bool,
    /// This is accepted, and has no effect.
    #[arg(short, long, hide = true, aliases = ["local", "hide", "noconvert"])]
    all: bool,
    #[command(flatten)]
    common: CommonFlags,
}

impl Options {
    fn format(&self, queues: &[Queue], nodes: &[Node]) -> Format<Line> {
        if let Some(names) = &self.named_format {
            let format = Format::from_names(names, FIELDS);
            for unknown in &format.unknown {
                eprintln!("sinfo: error: Invalid job format specification: {unknown}");
            }
            return format;
        }

        let width = |longest: Option<usize>| MIN_NAME_WIDTH.max(longest.unwrap_or(0) + 1);
        let queue_width = width(queues.iter().map(|queue| queue.name.as_str().len()).max());
        let node_width = width(nodes.iter().map(|node| node.name.as_str().len()).max());
        let letters = self
            .letters()
            .replace("#P", &format!("{queue_width}P"))
            .replace("#N", &format!("{node_width}N"));
        let format = Format::from_letters(&letters, FIELDS);
        for unknown in &format.unknown {
            eprintln!("Invalid node format specification: {unknown}");
        }
        format
    }

    /// Returns the format string, in which `#` stands for a width that fits all names.
    fn letters(&self) -> String {
        if let Some(letters) = &self.format {
            return letters.clone();
        }
        let letters = if self.list_reasons {
            "%20E %9u %19H %N"
        } else if self.summarize {
            "%#P %.5a %.10l %.16F %N"
        } else if self.by_node && self.long {
            "%#N %.6D %.#P %.11T %4c %.8z %.6m %.8d %.6w %.8f %20E"
        } else if self.by_node {
            "%#N %.6D %.#P %6t"
        } else if self.long {
            "%#P %.5a %.10l %.10s %.4r %.8h %.10g %.6D %.11T %N"
        } else if let Ok(letters) = std::env::var("SINFO_FORMAT") {
            return letters;
        } else {
            "%#P %.5a %.10l %.6D %.6t %N"
        };
        letters.into()
    }

    fn chooses_nodes(&self) -> bool {
        self.nodes.is_some() || !self.states.is_empty() || self.list_reasons || self.by_node
    }

    fn choose(&self, nodes: Vec<Node>) -> anyhow::Result<Vec<Node>> {
        let names = parse_nodes(self.nodes.as_deref())?;
        let mut chosen = Vec::new();
        for node in nodes {
            let mut is_in_state = self.states.is_empty();
            for state in &self.states {
                is_in_state |= has_state(&node, state).ok_or_else(|| {
                    failure(format!(
                        "sinfo: error: Bad state string: \"{state}\"\n\
                         sinfo: error: valid states: down,idle,allocated,mixed,drain,drained,\
                         draining,no_respond"
                    ))
                })?;
            }
            let is_named = names.is_empty() || names.iter().any(|name| name == node.name.as_str());
            let is_hidden =
                self.list_reasons && matches!(node.state, NodeState::Up | NodeState::Unknown);
            if is_in_state && is_named && !is_hidden {
                chosen.push(node);
            }
        }
        sort_by_name(&mut chosen);
        Ok(chosen)
    }
}

pub(super) async fn run(options: Options) -> anyhow::Result<u8> {
    if options.common.version {
        return print_version();
    }
    let client = client()?;
    let mut queues = client.all::<Queue>().await?;
    queues.retain(|queue| {
        options.partitions.is_empty()
            || options
                .partitions
                .iter()
                .any(|name| name == queue.name.as_str())
    });
    let nodes = options.choose(client.nodes().await?.items)?;

    let times = Times::system();
    let format = options.format(&queues, &nodes);
    let mut lines = line_for_each_node(&queues, &nodes, !options.chooses_nodes());
    if options.by_node {
        lines.sort_by_cached_key(|line| {
            nodes
                .iter()
                .position(|node| node.name == line.nodes[0].name)
        });
    } else {
        lines = join_alike(lines, &format, options.exact, &times);
    }
    format::sort(
        &mut lines,
        options.sort.as_deref().unwrap_or_default(),
        FIELDS,
        &times,
    );

    let mut out = BufWriter::new(io::stdout().lock());
    if !options.noheader {
        if options.long {
            writeln!(out, "{}", times.heading())?;
        }
        format.write_header(&mut out)?;
    }
    for line in &lines {
        format.write_row(&mut out, line, &times)?;
    }
    out.flush()?;
    Ok(0)
}

/// Returns a line for each node of each queue, by queue and then by state.
fn line_for_each_node(queues: &[Queue], nodes: &[Node], keeps_empty_queues: bool) -> Vec<Line> {
    let mut lines = Vec::new();
    for queue in queues {
        let mut own: Vec<&Node> = nodes
            .iter()
            .filter(|node| is_in_queue(node, queue))
            .collect();
        own.sort_by_key(|node| state_order(node));
        if own.is_empty() && keeps_empty_queues {
            lines.push(Line {
                queue: queue.clone(),
                nodes: Vec::new(),
            });
        }
        lines.extend(own.into_iter().map(|node| Line {
            queue: queue.clone(),
            nodes: vec![node.clone()],
        }));
    }
    lines
}

/// Joins the lines that would differ only in the fields that sum up their nodes.
fn join_alike(lines: Vec<Line>, format: &Format<Line>, is_exact: bool, times: &Times) -> Vec<Line> {
    let sums_up = |letter: char| {
        SUMMING_LETTERS.contains(letter) || (!is_exact && ROUNDING_LETTERS.contains(letter))
    };

    let mut joined: Vec<Line> = Vec::new();
    let mut places = HashMap::new();
    for line in lines {
        let distinguishing = format
            .fields()
            .filter(|field| !field.letter().is_some_and(sums_up));
        let key: Vec<String> = distinguishing
            .map(|field| (field.value)(&line, times))
            .collect();
        let place = *places.entry(key).or_insert(joined.len());
        match joined.get_mut(place) {
            Some(earlier) => earlier.nodes.extend(line.nodes),
            None => joined.push(line),
        }
    }

    // A node that is in several queues may have come more than once.
    for line in &mut joined {
        sort_by_name(&mut line.nodes);
        line.nodes.dedup_by(|node, before| node.name == before.name);
    }
    joined
}

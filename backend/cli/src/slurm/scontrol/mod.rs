//! `scontrol`.

mod change;
mod show_cluster;
mod show_jobs;

use std::io::{self, Write};

use anyhow::Context;
use skep_model::{parse_host_list, write_host_list};

use self::change::Action;
use super::sinfo::nodes::name_order;
use super::{CommonFlags, failure, print_version};
use crate::client;
use crate::output::print;

#[derive(clap::Args)]
#[command(disable_help_flag = true, infer_long_args = true, args_override_self = true, after_help = COMMANDS)]
pub struct Options {
    /// One of the commands below.
    #[arg(value_name = "COMMAND")]
    words: Vec<String>,
    /// Show each job, node or queue on one line.
    #[arg(short, long)]
    oneliner: bool,
    /// This is accepted, and has no effect.
    #[arg(short, long, hide = true, short_aliases = ['a', 'Q'], aliases = ["all", "quiet"])]
    details: bool,
    #[command(flatten)]
    common: CommonFlags,
}

const COMMANDS: &str = "\
Commands:
  show job [JOB] | node [NODES] | partition [QUEUE] | config
  show hostnames [NODES] | hostlist NAME,... | hostlistsorted NAME,...
  hold JOB,... | release JOB,... | requeue JOB,...
  update JobId=JOB [TimeLimit=[+]TIME] [JobName=] [Partition=] [NumTasks=] [NumNodes=] ...
  update NodeName=NODES State=DRAIN Reason=TEXT | State=RESUME
  ping";

/// What `scontrol show` says of one thing. Each line is some `Name=value` pairs.
struct Description(Vec<String>);

impl Description {
    fn print(&self, is_one_line: bool) -> io::Result<()> {
        let lines: Vec<String> = self
            .0
            .iter()
            .map(|line| line.replace(char::is_control, " "))
            .collect();
        if is_one_line {
            writeln!(io::stdout(), "{}", lines.join(" "))
        } else {
            writeln!(io::stdout(), "{}\n", lines.join("\n   "))
        }
    }
}

pub(super) async fn run(options: Options) -> anyhow::Result<u8> {
    if options.common.version {
        return print_version();
    }
    let Some((keyword, arguments)) = options.words.split_first() else {
        return Err(failure(format!(
            "scontrol: error: Name a command.\n{COMMANDS}"
        )));
    };

    let lower = keyword.to_lowercase();
    let action = match lower.as_str() {
        "version" => return print_version(),
        "ping" => return show_cluster::ping(&client()?).await,
        "show" | "update" | "hold" | "uhold" | "release" | "requeue" if arguments.is_empty() => {
            return Err(failure(format!("too few arguments for keyword:{keyword}")));
        }
        "show" => return show(arguments, options.oneliner).await,
        "update" => return change::update(&client()?, arguments).await,
        "hold" | "uhold" => Action::Hold,
        "release" => Action::Release,
        "requeue" => Action::Requeue,
        _ => return Err(failure(format!("invalid keyword: {keyword}"))),
    };
    change::act(&client()?, &action, arguments).await
}

async fn show(arguments: &[String], is_one_line: bool) -> anyhow::Result<u8> {
    let (entity, name) = match arguments[0].split_once('=') {
        Some((entity, name)) => (entity, Some(name)),
        None => (arguments[0].as_str(), arguments.get(1).map(String::as_str)),
    };

    let descriptions = match entity.to_lowercase().as_str() {
        "hostname" | "hostnames" => return print_host_names(name),
        "hostlist" => return print_host_list(name, false),
        "hostlistsorted" => return print_host_list(name, true),
        "conf" | "config" => return show_cluster::print_config(&client()?).await,
        "job" | "jobs" | "jobid" => show_jobs::describe(&client()?, name).await?,
        "node" | "nodes" | "nodename" => show_cluster::describe_nodes(&client()?, name).await?,
        "part" | "partition" | "partitions" | "partitionname" => {
            show_cluster::describe_queues(&client()?, name).await?
        }
        _ => {
            return Err(failure(format!(
                "invalid entity:{entity} for keyword:show "
            )));
        }
    };
    // Slurm says on standard output that it has found nothing.
    match descriptions {
        Found::Some(descriptions) => {
            for description in descriptions {
                description.print(is_one_line)?;
            }
            Ok(0)
        }
        Found::Nothing { message, code } => {
            print(message)?;
            Ok(code)
        }
    }
}

/// The answer to `scontrol show`.
enum Found {
    Some(Vec<Description>),
    Nothing { message: String, code: u8 },
}

fn read_hosts(list: &str) -> anyhow::Result<Vec<String>> {
    let list = list.split_whitespace().collect::<Vec<_>>().join(",");
    parse_host_list(&list).with_context(|| format!("Invalid hostlist: {list}"))
}

fn print_host_names(list: Option<&str>) -> anyhow::Result<u8> {
    let own_nodes = std::env::var("SLURM_JOB_NODELIST").unwrap_or_default();
    match list.unwrap_or(&own_nodes) {
        "" => eprintln!("scontrol: error: host list is empty"),
        list => print(read_hosts(list)?.join("\n"))?,
    }
    Ok(0)
}

/// `names` may also be the absolute path of a file that has them.
fn print_host_list(names: Option<&str>, is_sorted: bool) -> anyhow::Result<u8> {
    let mut hosts = match names {
        None => return Err(failure("invalid encode argument")),
        Some(path) if path.starts_with('/') => read_hosts(
            &std::fs::read_to_string(path).with_context(|| format!("Cannot read {path}"))?,
        )?,
        Some(names) => read_hosts(names)?,
    };
    if is_sorted {
        hosts.sort_by_cached_key(|name| name_order(name));
    }
    print(write_host_list(hosts.iter().map(String::as_str)))?;
    Ok(0)
}

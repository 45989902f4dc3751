//! `scontrol`, as far as scripts use it to learn the names of their nodes.

use std::process::ExitCode;

use anyhow::{Context, bail};
use skep_model::parse_host_list;

use crate::inside::arguments;
use crate::inside::calls::note;

pub(crate) fn main() -> anyhow::Result<ExitCode> {
    let words = arguments();
    let own_nodes = std::env::var("SLURM_JOB_NODELIST").unwrap_or_default();
    let (subject, list) = match &words[..] {
        [show, subject] if show == "show" => (subject.to_lowercase(), &own_nodes),
        [show, subject, list] if show == "show" => (subject.to_lowercase(), list),
        _ => (String::new(), &own_nodes),
    };

    let separator = match subject.as_str() {
        "hostname" | "hostnames" => "\n",
        "hostlist" | "hostlistsorted" => ",",
        _ => {
            let line = words.join(" ");
            note(format!(
                "\"scontrol {line}\" did nothing. In a job, scontrol only shows hostnames \
                 and hostlist."
            ));
            bail!("only \"show hostnames\" and \"show hostlist\" work in a job");
        }
    };

    let list = list.split_whitespace().collect::<Vec<_>>().join(",");
    let mut hosts =
        parse_host_list(&list).with_context(|| format!("\"{list}\" is not a list of nodes"))?;
    if subject == "hostlistsorted" {
        hosts.sort();
    }
    println!("{}", hosts.join(separator));
    Ok(ExitCode::SUCCESS)
}

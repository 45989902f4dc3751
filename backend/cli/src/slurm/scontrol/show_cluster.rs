//! `scontrol show node`, `show partition`, `show config` and `ping`.

use skep_client::Client;
use skep_model::{Name, NodeState, Queue, write_host_list};
use skep_protocol::rest::Node;

use super::{Description, Found};
use crate::output::{join_with, print};
use crate::slurm::conditions::parse_nodes;
use crate::slurm::records::MIN_JOB_AGE_S;
use crate::slurm::sinfo::nodes::{Load, gpu_resources, gres, is_in_queue, sort_by_name};
use crate::slurm::times::{Times, full_duration};
use crate::slurm::{CLUSTER, SLURM_VERSION, or_null};

pub(super) async fn ping(client: &Client) -> anyhow::Result<u8> {
    let is_up = match client.me().await {
        Ok(_) => true,
        Err(error) if error.is_transient() => false,
        Err(error) => return Err(error.into()),
    };
    print(controller_line(if is_up { "UP" } else { "DOWN" }))?;
    Ok((!is_up).into())
}

fn controller_line(state: &str) -> String {
    format!("Slurmctld(primary) at {CLUSTER} is {state}")
}

pub(super) async fn print_config(client: &Client) -> anyhow::Result<u8> {
    let max_array_size = client.overview().await?.array_limit;
    let times = Times::system();
    print(format_args!(
        "Configuration data as of {}",
        times.write(times.clock.now)
    ))?;
    for (name, value) in [
        ("ClusterName", CLUSTER.to_owned()),
        ("JobRequeue", "0".into()),
        ("MaxArraySize", max_array_size.to_string()),
        ("MinJobAge", format!("{MIN_JOB_AGE_S} sec")),
        ("PreemptMode", "OFF".into()),
        ("SchedulerType", "sched/backfill".into()),
        ("SelectType", "select/cons_tres".into()),
        ("SelectTypeParameters", "CR_CORE_MEMORY".into()),
        ("SLURM_VERSION", SLURM_VERSION.into()),
    ] {
        print(format_args!("{name:23} = {value}"))?;
    }
    print(format_args!("\n{}", controller_line("UP")))?;
    Ok(0)
}

async fn sorted_nodes(client: &Client) -> anyhow::Result<Vec<Node>> {
    let mut nodes = client.nodes().await?.items;
    sort_by_name(&mut nodes);
    Ok(nodes)
}

pub(super) async fn describe_nodes(client: &Client, list: Option<&str>) -> anyhow::Result<Found> {
    let names = parse_nodes(list)?;
    let mut nodes = sorted_nodes(client).await?;
    if let Some(name) = names
        .iter()
        .find(|name| nodes.iter().all(|node| node.name.as_str() != *name))
    {
        return Ok(Found::Nothing {
            message: format!("Node {name} not found"),
            code: 1,
        });
    }
    nodes.retain(|node| names.is_empty() || names.iter().any(|name| name == node.name.as_str()));

    let queues = client.all::<Queue>().await?;
    Ok(Found::Some(
        nodes
            .iter()
            .map(|node| describe_node(node, &queues))
            .collect(),
    ))
}

fn describe_node(node: &Node, queues: &[Queue]) -> Description {
    let Node {
        name,
        cores,
        cores_in_use,
        memory_mb,
        ..
    } = node;
    let labels = or_null(Some(join_with(",", &node.labels)));
    let own_queues = queues
        .iter()
        .filter(|queue| is_in_queue(node, queue))
        .map(|queue| &queue.name);
    let load = node
        .health
        .map_or("N/A".into(), |health| format!("{:.2}", health.load));
    let free_mb = node.health.map_or("N/A".into(), |health| {
        health
            .memory_total_mb
            .saturating_sub(health.memory_used_mb)
            .to_string()
    });

    let mut lines = vec![
        format!(
            "NodeName={name} Arch={} CoresPerSocket=1 ",
            node.toolchain.arch
        ),
        format!("CPUAlloc={cores_in_use} CPUEfctv={cores} CPUTot={cores} CPULoad={load}"),
        format!("AvailableFeatures={labels}"),
        format!("ActiveFeatures={labels}"),
        format!("Gres={}", gres(node, |gpus| gpus.count)),
        format!(
            "NodeAddr={} NodeHostName={name} Version={}",
            node.address.as_deref().unwrap_or(name.as_str()),
            node.version
        ),
        format!("OS={} ", node.system),
        format!("RealMemory={memory_mb} FreeMem={free_mb} Sockets={cores} Boards=1"),
        format!("State={} ThreadsPerCore=1 Weight=1", node_state(node)),
        format!("Partitions={} ", join_with(",", own_queues)),
        format!(
            "CfgTRES=cpu={cores},mem={memory_mb}M,billing={cores}{}",
            gpu_resources(node.gpu_count())
        ),
    ];
    if node.gpu_count() > 0 {
        lines.push(format!(
            "AllocTRES=cpu={cores_in_use}{}",
            gpu_resources(node.gpus_in_use())
        ));
    }
    lines.extend(node.reason.iter().map(|reason| format!("Reason={reason}")));
    Description(lines)
}

fn node_state(node: &Node) -> String {
    let load = Load::of(node).name().to_uppercase();
    match node.state {
        NodeState::Up => load,
        NodeState::Draining | NodeState::Drained => load + "+DRAIN",
        NodeState::Unknown => load + "+NOT_RESPONDING",
        NodeState::Down => "DOWN+NOT_RESPONDING".into(),
    }
}

pub(super) async fn describe_queues(client: &Client, name: Option<&str>) -> anyhow::Result<Found> {
    let mut queues = client.all::<Queue>().await?;
    if let Some(name) = name {
        queues.retain(|queue| queue.name.as_str() == name);
        if queues.is_empty() {
            return Ok(Found::Nothing {
                message: format!("Partition {name} not found"),
                code: 1,
            });
        }
    }
    let nodes = sorted_nodes(client).await?;
    Ok(Found::Some(
        queues
            .iter()
            .map(|queue| describe_queue(queue, &nodes))
            .collect(),
    ))
}

fn describe_queue(queue: &Queue, nodes: &[Node]) -> Description {
    let own: Vec<&Node> = nodes
        .iter()
        .filter(|node| is_in_queue(node, queue))
        .collect();
    let count = own.len();
    let cores: u32 = own.iter().map(|node| node.cores).sum();
    let memory_mb: u64 = own.iter().map(|node| node.memory_mb).sum();
    let gpus = gpu_resources(own.iter().map(|node| node.gpu_count()).sum());
    let time_or = |seconds: Option<u32>, fallback: &str| {
        seconds.map_or(fallback.to_owned(), |seconds| full_duration(seconds.into()))
    };
    let all_or = |names: &[Name]| {
        if names.is_empty() {
            "ALL".to_owned()
        } else {
            join_with(",", names)
        }
    };

    Description(vec![
        format!("PartitionName={}", queue.name),
        format!(
            "AllowGroups={} AllowAccounts=ALL AllowQos=ALL",
            all_or(&queue.groups)
        ),
        format!(
            "AllocNodes=ALL Default={} QoS=N/A",
            if queue.default { "YES" } else { "NO" }
        ),
        format!(
            "DefaultTime={} DisableRootJobs=NO ExclusiveUser=NO GraceTime=0 Hidden=NO",
            time_or(queue.default_time_s, "NONE")
        ),
        format!(
            "MaxNodes=UNLIMITED MaxTime={} MinNodes=0 LLN=NO MaxCPUsPerNode=UNLIMITED",
            time_or(queue.max_time_s, "UNLIMITED")
        ),
        format!(
            "Nodes={}",
            or_null(Some(write_host_list(
                own.iter().map(|node| node.name.as_str())
            )))
        ),
        "OverTimeLimit=NONE PreemptMode=OFF".into(),
        format!("State=UP TotalCPUs={cores} TotalNodes={count} SelectTypeParameters=NONE"),
        "DefMemPerNode=UNLIMITED MaxMemPerNode=UNLIMITED".into(),
        format!("TRES=cpu={cores},mem={memory_mb}M,node={count},billing={cores}{gpus}"),
    ])
}

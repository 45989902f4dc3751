use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use skep_model::{JobId, Part, Shape, Timestamp, WaitReason};

use super::*;

const NOW: Timestamp = Timestamp::from_millis(0);

fn cluster(cores: &[u32]) -> Vec<Node> {
    let node = |(at, &cores): (usize, &u32)| Node {
        name: format!("bee{at}").parse().unwrap(),
        cores,
        memory_mb: u64::from(cores) * 1000,
        mpis: vec![Mpi { name: "openmpi/4".into(), prefix: None, mpi4py: false }],
    };
    cores.iter().enumerate().map(node).collect()
}

fn ranks(ranks: u32) -> Request<'static> {
    Request { ranks, nodes: None, threads: 1, memory_mb: None, time_limit_s: 60, mpi: "openmpi/4", needs_mpi4py: false }
}

fn schedule(registered: &[Node], up: &[Node], requests: &[Request]) -> Schedule {
    let shapes: Vec<Shape> = requests.iter().map(|request| settle(request, registered).unwrap()).collect();
    let queue = requests.iter().zip(&shapes).zip(1..);
    plan(up, Vec::new(), queue.map(|((&request, shape), id)| Queued { job: JobId(id), request, shape }), NOW)
}

fn layout(cores: &[u32], request: Request) -> Vec<(String, u32, u32)> {
    let nodes = cluster(cores);
    let parts = schedule(&nodes, &nodes, &[request]).starts.remove(0).1;
    parts.into_iter().map(|part| (part.node.to_string(), part.ranks, part.cores)).collect()
}

#[test]
fn a_job_takes_the_tightest_node_and_as_few_as_it_can() {
    assert_eq!(layout(&[8, 2, 4], ranks(3)), [("bee2".into(), 3, 3)]);
    assert_eq!(layout(&[2, 8, 4], ranks(10)), [("bee1".into(), 8, 8), ("bee0".into(), 2, 2)]);
}

#[test]
fn a_job_goes_only_to_nodes_that_have_its_mpi() {
    let mut nodes = cluster(&[8, 2, 2]);
    nodes[2].mpis.push(Mpi { name: "mpich/4".into(), prefix: None, mpi4py: false });
    let request = Request { mpi: "mpich/4", ..ranks(3) };
    let parts = schedule(&nodes, &nodes, &[request]).starts.remove(0).1;
    assert_eq!(parts.iter().map(|part| (part.node.as_str(), part.ranks)).collect::<Vec<_>>(), [("bee2", 3)]);
    let refusal = |request| settle(&request, &nodes).unwrap_err().to_string();
    assert_eq!(
        refusal(Request { nodes: Some(2), ..request }),
        "2 nodes is more than the cluster has with mpich/4 (1). Ask for fewer."
    );
    assert_eq!(refusal(Request { needs_mpi4py: true, ..request }), "None has mpi4py for mpich/4.");
}

#[test]
fn ranks_are_spread_evenly_over_the_nodes_asked_for() {
    let spread = layout(&[4, 4, 4], Request { nodes: Some(3), ..ranks(7) });
    assert_eq!(spread.iter().map(|part| part.1).collect::<Vec<_>>(), [3, 2, 2]);
}

#[test]
fn too_many_ranks_are_oversubscribed_up_to_eight_a_core_and_then_refused() {
    let nodes = cluster(&[2, 4]);
    assert_eq!(layout(&[2, 4], ranks(48)), [("bee1".into(), 32, 4), ("bee0".into(), 16, 2)]);
    let note = oversubscription_note(&ranks(48), &settle(&ranks(48), &nodes).unwrap());
    assert_eq!(note.unwrap(), "This job is oversubscribed, with 48 ranks on 6 cores, so its timings mean little.");
    assert_eq!(
        settle(&ranks(49), &nodes).unwrap_err().to_string(),
        "49 ranks is more than the cluster can ever give (48, at 8 to a core). Ask for fewer."
    );
}

#[test]
fn nodes_and_memory_that_do_not_exist_are_refused_with_the_most_that_do() {
    let nodes = cluster(&[2, 4]);
    let three = Request { nodes: Some(3), ..ranks(3) };
    assert_eq!(settle(&three, &nodes), Err(NeverFits::Nodes { asked: 3, with: String::new(), registered: 2 }));
    let greedy = Request { memory_mb: Some(u64::MAX), ..ranks(1) };
    assert_eq!(settle(&greedy, &nodes), Err(NeverFits::Memory { asked_mb: u64::MAX, most_mb: 4000 }));
}

#[test]
fn a_waiting_job_says_what_it_lacks_and_holds_back_later_ones() {
    let nodes = cluster(&[8]);
    let waits = schedule(&nodes, &nodes, &[ranks(5), ranks(8), ranks(1)]).waits;
    assert_eq!(waits[0].1.message, "Waiting for 8 cores; 3 are free. Expected to start when job 1 ends.");
    assert_eq!(waits[0].1.estimated_start, Some(NOW.plus_seconds(60)));
    assert_eq!(waits[1].1.reason, WaitReason::QueueOrder);
    assert_eq!(waits[1].1.estimated_start, Some(NOW.plus_seconds(120)));
}

#[test]
fn a_job_that_needs_a_dead_node_holds_back_nobody() {
    let nodes = cluster(&[2, 2]);
    let schedule = schedule(&nodes, &nodes[..1], &[ranks(4), ranks(2)]);
    assert_eq!(schedule.waits[0].1.reason, WaitReason::Nodes);
    assert_eq!(schedule.starts[0].0, JobId(2));
}

fn any_request() -> impl Strategy<Value = Request<'static>> {
    let fields = (1..60u32, prop::option::of(1..5u32), 1..10u32, prop::option::of(1..20_000u64));
    fields.prop_map(|(count, nodes, threads, memory_mb)| Request {
        nodes: nodes.map(|nodes| nodes.min(count)),
        threads,
        memory_mb,
        ..ranks(count)
    })
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(7), cases: 1000, failure_persistence: None, ..Default::default() })]

    #[test]
    fn accepted_jobs_get_all_their_ranks_and_nothing_is_booked_twice(
        cores in prop::collection::vec(1..17u32, 1..6),
        mut requests in prop::collection::vec(any_request(), 1..12),
    ) {
        let nodes = cluster(&cores);
        requests.retain(|request| settle(request, &nodes).is_ok());
        let schedule = schedule(&nodes, &nodes, &requests);
        prop_assert_eq!(schedule.starts.len() + schedule.waits.len(), requests.len());
        prop_assert_eq!(schedule.starts.is_empty(), requests.is_empty());
        for ((job, parts), (request, id)) in schedule.starts.iter().zip(requests.iter().zip(1..)) {
            prop_assert_eq!(*job, JobId(id));
            prop_assert_eq!(parts.iter().map(|part| part.ranks).sum::<u32>(), request.ranks);
            prop_assert!(request.nodes.is_none_or(|nodes| nodes as usize == parts.len()));
            for part in parts {
                prop_assert!(part.ranks > 0 && part.ranks * request.threads <= part.cores * MAX_OVERSUBSCRIPTION);
            }
        }
        for node in &nodes {
            let here: Vec<&Part> = schedule.starts.iter().flat_map(|start| &start.1).filter(|part| part.node == node.name).collect();
            prop_assert!(here.iter().map(|part| part.cores).sum::<u32>() <= node.cores);
            prop_assert!(here.iter().map(|part| part.memory_mb).sum::<u64>() <= node.memory_mb);
        }
    }
}

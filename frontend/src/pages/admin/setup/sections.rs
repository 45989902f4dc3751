//! What each of those pages asks for and lists.

use skep_engine::{Engine, Error, Result, SetupChange, time_zone};
use skep_model::words::join;
use skep_model::{
    Group, Queue, QueueEngine, Reservation, Timestamp, User, parse_last_day, parse_time,
};

use super::{Item, Section};
use crate::web::forms::Typed;
use crate::web::page::node_choice;

const NAME: [&str; 4] = ["name", "Name", "text", ""];
const NODES: [&str; 4] = ["nodes", "Nodes", "list", "all; or names and labels"];

pub(super) static ALL: [Section; 4] = [
    Section {
        path: "queues",
        title: "Queues",
        invitation: "Add a queue",
        advice: "A job that names no queue goes to the default, or else to one that takes it. A point of priority is worth an hour of waiting.",
        fields: &[
            &[
                NAME,
                ["priority", "Priority", "number", "0"],
                NODES,
                ["default", "The default queue", "checkbox", ""],
            ],
            &[
                ["users", "For these users", "list", "everybody"],
                ["groups", "And these groups", "list", "everybody"],
            ],
            &[
                ["default_time", "Default time", "text", "1h"],
                ["max_time", "Greatest time", "text", "7d"],
                ["default_ranks", "Default ranks", "number", "1"],
                ["max_cores", "Cores a job", "number", "any"],
                ["running_cores", "Running cores a user", "number", "any"],
                ["queued_jobs", "Waiting jobs a user", "number", "any"],
            ],
            &[["host_network", "Use the nodes' own network", "checkbox", ""]],
            &[
                ["slurm", "Hand its jobs to Slurm", "checkbox", ""],
                ["partition", "Partition", "text", "Slurm's default"],
                ["account", "Account", "text", "Slurm's default"],
                ["qos", "QOS", "text", "Slurm's default"],
            ],
        ],
        columns: &["Queue", "Priority", "Nodes", "For", "Limits"],
        items: queues,
        read: read_queue,
        delete: Some(SetupChange::DeleteQueue),
    },
    Section {
        path: "groups",
        title: "Groups",
        invitation: "Add a group",
        advice: "A busy cluster is divided among groups by their shares, and each group's part among its users by theirs. A user in no group counts as one.",
        fields: &[&[
            NAME,
            ["shares", "Shares", "number", "1"],
            ["members", "Members", "list", "ada, bob"],
        ]],
        columns: &["Group", "Shares", "Members"],
        items: groups,
        read: |typed| {
            let name = typed.get("name").trim().parse()?;
            let members = typed.names("members")?;
            Ok(SetupChange::Group(Group {
                name,
                shares: typed.number("shares")?.unwrap_or(1),
                members,
            }))
        },
        delete: Some(SetupChange::DeleteGroup),
    },
    Section {
        path: "reservations",
        title: "Reservations",
        invitation: "Add a reservation",
        advice: "Only its users and groups get these nodes at these times. With none named it is a maintenance window, and nothing runs.",
        fields: &[
            &[
                NAME,
                NODES,
                ["users", "For these users", "list", "nobody"],
                ["groups", "And these groups", "list", "nobody"],
            ],
            &[
                ["start", "Start", "datetime-local", ""],
                ["end", "End", "datetime-local", ""],
                ["weekly", "Every week", "checkbox", ""],
                ["until", "Until", "date", ""],
                ["time_zone", "Time zone", "list", "the server's"],
            ],
        ],
        columns: &["Reservation", "Next", "Repeats", "Nodes", "For"],
        items: reservations,
        read: read_reservation,
        delete: Some(SetupChange::DeleteReservation),
    },
    Section {
        path: "labels",
        title: "Labels",
        invitation: "Label nodes",
        advice: "Jobs, queues and reservations choose nodes by their labels. These take the place of those that the nodes have.",
        fields: &[&[
            ["name", "Nodes", "list", "bee1, bee2"],
            ["labels", "Labels", "list", "bigmem, lab"],
        ]],
        columns: &["Node", "Labels"],
        items: |engine, user| {
            let nodes = engine
                .cluster
                .nodes
                .list(user)
                .into_iter()
                .filter(|node| !node.revoked);
            nodes
                .map(|node| {
                    item(
                        &node.name,
                        vec![join(&node.labels)],
                        [("labels", Some(join(&node.labels)))],
                    )
                })
                .collect()
        },
        read: |typed| {
            Ok(SetupChange::Labels(
                typed.names("name")?,
                typed.names("labels")?,
            ))
        },
        delete: None,
    },
];

fn item<const N: usize>(
    name: &impl ToString,
    cells: Vec<String>,
    fields: [(&str, Option<String>); N],
) -> Item {
    let typed = fields
        .into_iter()
        .map(|(field, value)| (field.to_owned(), value.unwrap_or_default()));
    Item {
        name: name.to_string(),
        cells,
        typed: Typed(typed.collect()),
    }
}

fn ticked(is_on: bool) -> Option<String> {
    is_on.then(|| "on".into())
}

fn queues(engine: &Engine, user: &User) -> Vec<Item> {
    let number = |value: Option<u32>| value.map(|value| value.to_string());
    let time = |value: Option<u32>| {
        value.map(|seconds| {
            format!(
                "{:02}:{:02}:{:02}",
                seconds / 3600,
                seconds / 60 % 60,
                seconds % 60
            )
        })
    };
    let show = |queue: &Queue| {
        let audience = format!(
            "{}{}",
            queue.audience(),
            if queue.default { ", by default" } else { "" }
        );
        let fields = [
            ("priority", Some(queue.priority.to_string())),
            ("nodes", Some(join(&queue.nodes))),
            ("default", ticked(queue.default)),
            ("users", Some(join(&queue.users))),
            ("groups", Some(join(&queue.groups))),
            ("default_time", time(queue.default_time_s)),
            ("max_time", time(queue.max_time_s)),
            ("default_ranks", number(queue.default_ranks)),
            ("max_cores", number(queue.max_cores)),
            ("running_cores", number(queue.max_running_cores_per_user)),
            ("queued_jobs", number(queue.max_queued_jobs_per_user)),
            ("host_network", ticked(queue.host_network)),
            ("slurm", ticked(queue.is_slurms())),
            ("partition", Some(join(&queue.partition))),
            ("account", Some(join(&queue.account))),
            ("qos", Some(join(&queue.qos))),
        ];
        item(
            &queue.name,
            vec![
                queue.priority.to_string(),
                queue.location(),
                audience,
                queue.limits(),
            ],
            fields,
        )
    };
    engine.cluster.setup.queues().iter().map(show).collect()
}

fn read_queue(typed: &Typed) -> Result<SetupChange> {
    let name = |field| {
        Some(typed.get(field).trim())
            .filter(|text| !text.is_empty())
            .map(str::parse)
            .transpose()
    };
    Ok(SetupChange::Queue(Queue {
        name: typed.get("name").trim().parse()?,
        default: typed.has("default"),
        priority: typed.number("priority")?.unwrap_or(0),
        nodes: typed.names("nodes")?,
        users: typed.names("users")?,
        groups: typed.names("groups")?,
        default_time_s: typed.duration("default_time")?,
        max_time_s: typed.duration("max_time")?,
        default_ranks: typed.number("default_ranks")?,
        max_cores: typed.number("max_cores")?,
        max_running_cores_per_user: typed.number("running_cores")?,
        max_queued_jobs_per_user: typed.number("queued_jobs")?,
        host_network: typed.has("host_network"),
        engine: if typed.has("slurm") {
            QueueEngine::Slurm
        } else {
            QueueEngine::Skep
        },
        partition: name("partition")?,
        account: name("account")?,
        qos: name("qos")?,
    }))
}

fn groups(engine: &Engine, user: &User) -> Vec<Item> {
    let show = |group: &Group| {
        const LISTED: usize = 20;
        let mut listed = join(group.members.iter().take(LISTED));
        if group.members.len() > LISTED {
            listed += &format!(" and {} more", group.members.len() - LISTED);
        }
        let fields = [
            ("shares", Some(group.shares.to_string())),
            ("members", Some(join(&group.members))),
        ];
        item(&group.name, vec![group.shares.to_string(), listed], fields)
    };
    engine.cluster.setup.groups(user).iter().map(show).collect()
}

fn reservations(engine: &Engine, user: &User) -> Vec<Item> {
    let show = |terms: &Reservation| {
        let zone = time_zone(terms.time_zone.as_deref()).unwrap_or(jiff::tz::TimeZone::system());
        let write = |time: Timestamp, form| time.in_zone(&zone).strftime(form).to_string();
        let next = terms
            .windows(std::time::SystemTime::now().into(), &zone)
            .next();
        let next = next.map_or("over".into(), |next| {
            let is_one_day = write(next.start, "%F") == write(next.end, "%F");
            let end_form = if is_one_day {
                "%H:%M %Z"
            } else {
                "%a %Y-%m-%d %H:%M %Z"
            };
            format!(
                "{} to {}",
                write(next.start, "%a %Y-%m-%d %H:%M"),
                write(next.end, end_form)
            )
        });
        let until = terms.until.map(|until| write(until, "%Y-%m-%d"));
        let repeats = until
            .as_ref()
            .map_or(if terms.weekly { "weekly" } else { "" }.into(), |until| {
                format!("weekly until {until}")
            });
        let fields = [
            ("nodes", Some(join(&terms.nodes))),
            ("users", Some(join(&terms.users))),
            ("groups", Some(join(&terms.groups))),
            ("start", Some(write(terms.start, "%Y-%m-%dT%H:%M"))),
            ("end", Some(write(terms.end, "%Y-%m-%dT%H:%M"))),
            ("weekly", ticked(terms.weekly)),
            ("until", until),
            ("time_zone", terms.time_zone.clone()),
        ];
        item(
            &terms.name,
            vec![next, repeats, node_choice(&terms.nodes), terms.audience()],
            fields,
        )
    };
    engine
        .cluster
        .setup
        .reservations()
        .iter()
        .map(show)
        .collect()
}

fn read_reservation(typed: &Typed) -> Result<SetupChange> {
    let now = typed.now()?;
    let time = |field| {
        Ok::<_, Error>(parse_time(
            typed
                .given(field)
                .ok_or_else(|| Error::invalid("A reservation needs a start and an end."))?,
            &now,
        )?)
    };
    Ok(SetupChange::Reservation(Reservation {
        name: typed.get("name").trim().parse()?,
        nodes: typed.names("nodes")?,
        start: time("start")?,
        end: time("end")?,
        weekly: typed.has("weekly"),
        until: typed
            .given("until")
            .map(|text| parse_last_day(text, &now))
            .transpose()?,
        time_zone: typed.given("time_zone").map(Into::into),
        users: typed.names("users")?,
        groups: typed.names("groups")?,
    }))
}

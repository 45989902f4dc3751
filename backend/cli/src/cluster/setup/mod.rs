//! Commands about queues, groups, reservations and labels. `set` changes only what it is given.

use anyhow::{Context, anyhow, bail};
use skep_client::{Client, Configurable, Error};
use skep_model::words::{join, seconds};
use skep_model::{
    Group, Invalid, Name, NodeName, Queue, QueueEngine, Reservation, Timestamp, UserName,
    parse_duration, parse_names, parse_time,
};
use skep_protocol::rest::{Changed, List};

use crate::listing::{local, print_json, print_titled, text};

#[derive(clap::Subcommand)]
pub enum Command {
    /// List queues; admins also set and delete them
    Queues(Manage<QueueFlags>),
    /// List your groups; admins also set and delete them
    Groups(Manage<GroupFlags>),
    /// List reservations and maintenance windows; admins also set and delete them
    Reservations(Manage<ReservationFlags>),
    /// Give a node these labels, in place of those that it has (for admins)
    Label {
        node: NodeName,
        #[arg(value_delimiter = ',')]
        labels: Vec<Name>,
        /// Even if that affects jobs
        #[arg(long)]
        force: bool,
    },
}

#[derive(clap::Args)]
pub struct Manage<F: clap::Args> {
    #[command(subcommand)]
    action: Option<Action<F>>,
    /// Print the list as JSON, as the API gives it
    #[arg(long)]
    json: bool,
}

#[derive(clap::Subcommand)]
enum Action<F: clap::Args> {
    /// Make one, or change what is given. An empty value takes a list or a limit away
    Set {
        name: Name,
        #[command(flatten)]
        flags: F,
        /// Even if that affects jobs
        #[arg(long)]
        force: bool,
    },
    /// Delete one
    Delete {
        name: Name,
        /// Even if that affects jobs
        #[arg(long)]
        force: bool,
    },
}

// Named, since clap gives Vec and Option meanings of its own.
type Names = Vec<Name>;
type Users = Vec<UserName>;
type Limit = Option<u32>;
type Choice = Option<Name>;

fn choice(text: &str) -> Result<Choice, Invalid> {
    (!text.trim().is_empty())
        .then(|| text.trim().parse())
        .transpose()
}

fn limit(text: &str, parse: fn(&str) -> Result<u32, Invalid>) -> Result<Limit, Invalid> {
    (!matches!(text.trim(), "" | "none"))
        .then(|| parse(text))
        .transpose()
}

fn time_limit(text: &str) -> Result<Limit, Invalid> {
    limit(text, parse_duration)
}

fn number_limit(text: &str) -> Result<Limit, Invalid> {
    limit(text, |text| {
        text.parse()
            .map_err(|_| Invalid("Give a whole number, or none.".into()))
    })
}

#[derive(clap::Args)]
pub struct QueueFlags {
    /// Make it the queue of jobs that name none
    #[arg(long)]
    default: bool,
    /// Points for its jobs; one is worth an hour of waiting
    #[arg(long, allow_negative_numbers = true)]
    priority: Option<i32>,
    /// Names and labels of its nodes [default: all]
    #[arg(long, value_name = "NAME,...", value_parser = parse_names::<Name>)]
    nodes: Option<Names>,
    /// With --groups, who may use it [default: everybody]
    #[arg(long, value_name = "USER,...", value_parser = parse_names::<UserName>)]
    users: Option<Users>,
    #[arg(long, value_name = "GROUP,...", value_parser = parse_names::<Name>)]
    groups: Option<Names>,
    /// The time limit of a job that names none
    #[arg(long, value_name = "TIME", value_parser = time_limit)]
    default_time: Option<Limit>,
    /// The greatest time limit
    #[arg(long, value_name = "TIME", value_parser = time_limit)]
    max_time: Option<Limit>,
    /// The ranks of a job that names none
    #[arg(long, value_name = "N", value_parser = number_limit)]
    default_ranks: Option<Limit>,
    /// The most cores for one job
    #[arg(long, value_name = "N", value_parser = number_limit)]
    max_cores: Option<Limit>,
    /// The most cores for each user's running jobs together
    #[arg(long, value_name = "N", value_parser = number_limit)]
    max_running_cores: Option<Limit>,
    /// The most jobs that each user may have waiting
    #[arg(long, value_name = "N", value_parser = number_limit)]
    max_queued_jobs: Option<Limit>,
    /// Give its jobs on several nodes the nodes' own network and InfiniBand, and so a way to the nodes' services
    #[arg(long, num_args = 0..=1, require_equals = true, default_missing_value = "true", value_name = "BOOL")]
    host_network: Option<bool>,
    /// slurm hands its jobs to a Slurm cluster [default: skep]
    #[arg(long)]
    engine: Option<QueueEngine>,
    /// Slurm's partition for its jobs
    #[arg(long, value_name = "NAME", value_parser = choice)]
    partition: Option<Choice>,
    /// Slurm's account for its jobs
    #[arg(long, value_name = "NAME", value_parser = choice)]
    account: Option<Choice>,
    /// Slurm's quality of service for its jobs
    #[arg(long, value_name = "NAME", value_parser = choice)]
    qos: Option<Choice>,
}

#[derive(clap::Args)]
pub struct GroupFlags {
    /// Its part of the cluster when others want it too [default: 1]
    #[arg(long, value_name = "N")]
    shares: Option<u32>,
    /// All of its members
    #[arg(long, value_name = "USER,...", value_parser = parse_names::<UserName>)]
    members: Option<Users>,
    /// Add these, and keep the others
    #[arg(long, value_name = "USER,...", value_parser = parse_names::<UserName>)]
    add: Option<Users>,
    /// Remove these, and keep the others
    #[arg(long, value_name = "USER,...", value_parser = parse_names::<UserName>)]
    remove: Option<Users>,
}

#[derive(clap::Args)]
pub struct ReservationFlags {
    /// Such as now, 14:00 or "2027-01-05 14:00"
    #[arg(long, value_name = "TIME")]
    start: Option<String>,
    /// Likewise; 16:00 and +2h count from the start
    #[arg(long, value_name = "TIME")]
    end: Option<String>,
    /// It comes again every week
    #[arg(long, num_args = 0..=1, require_equals = true, default_missing_value = "true", value_name = "BOOL")]
    weekly: Option<bool>,
    /// The last day on which a week's may begin
    #[arg(long, value_name = "DATE")]
    until: Option<String>,
    /// Of these times, such as Europe/Berlin [default: this machine's]
    #[arg(long, value_name = "ZONE")]
    time_zone: Option<String>,
    /// Names and labels of its nodes [default: all]
    #[arg(long, value_name = "NAME,...", value_parser = parse_names::<Name>)]
    nodes: Option<Names>,
    /// With --groups, who it is for. For nobody, it is a maintenance window
    #[arg(long, value_name = "USER,...", value_parser = parse_names::<UserName>)]
    users: Option<Users>,
    #[arg(long, value_name = "GROUP,...", value_parser = parse_names::<Name>)]
    groups: Option<Names>,
}

fn set_queue(name: Name, old: Option<Queue>, flags: QueueFlags) -> anyhow::Result<Queue> {
    let old = old.unwrap_or(Queue::open(name));
    Ok(Queue {
        name: old.name,
        default: flags.default || old.default,
        priority: flags.priority.unwrap_or(old.priority),
        nodes: flags.nodes.unwrap_or(old.nodes),
        users: flags.users.unwrap_or(old.users),
        groups: flags.groups.unwrap_or(old.groups),
        default_time_s: flags.default_time.unwrap_or(old.default_time_s),
        max_time_s: flags.max_time.unwrap_or(old.max_time_s),
        default_ranks: flags.default_ranks.unwrap_or(old.default_ranks),
        max_cores: flags.max_cores.unwrap_or(old.max_cores),
        max_running_cores_per_user: flags
            .max_running_cores
            .unwrap_or(old.max_running_cores_per_user),
        max_queued_jobs_per_user: flags
            .max_queued_jobs
            .unwrap_or(old.max_queued_jobs_per_user),
        host_network: flags.host_network.unwrap_or(old.host_network),
        engine: flags.engine.unwrap_or(old.engine),
        partition: flags.partition.unwrap_or(old.partition),
        account: flags.account.unwrap_or(old.account),
        qos: flags.qos.unwrap_or(old.qos),
    })
}

fn set_group(name: Name, old: Option<Group>, flags: GroupFlags) -> anyhow::Result<Group> {
    let old = old.unwrap_or(Group {
        name,
        shares: 1,
        members: Vec::new(),
    });
    let mut members = flags.members.unwrap_or(old.members);
    for leaving in flags.remove.unwrap_or_default() {
        let place = members
            .iter()
            .position(|member| member.as_str().eq_ignore_ascii_case(leaving.as_str()));
        members
            .remove(place.with_context(|| format!("{leaving} is not in the group {}", old.name))?);
    }
    members.extend(flags.add.unwrap_or_default());
    Ok(Group {
        name: old.name,
        shares: flags.shares.unwrap_or(old.shares),
        members,
    })
}

fn set_reservation(
    name: Name,
    old: Option<Reservation>,
    flags: ReservationFlags,
) -> anyhow::Result<Reservation> {
    let now = jiff::Zoned::now();
    let old = match old {
        Some(old) => old,
        None if flags.start.is_none() || flags.end.is_none() => {
            bail!("A new reservation needs --start and --end.")
        }
        None => Reservation::maintenance(name, Timestamp::from(&now)..Timestamp::from(&now)),
    };
    let time_zone = flags
        .time_zone
        .or(old.time_zone)
        .or(now.time_zone().iana_name().map(Into::into));
    let now = time_zone
        .as_deref()
        .map_or(Ok(now.clone()), |zone| now.in_tz(zone))
        .context("Write the time zone like Europe/Berlin")?;
    let start = flags
        .start
        .map_or(Ok(old.start), |text| parse_time(&text, &now))?;
    let weekly = flags.weekly.unwrap_or(old.weekly);
    let until = |text: String| {
        (!text.is_empty())
            .then(|| skep_model::parse_last_day(&text, &now))
            .transpose()
    };
    Ok(Reservation {
        name: old.name,
        start,
        end: flags.end.map_or(Ok(old.end), |text| {
            parse_time(&text, &start.in_zone(now.time_zone()))
        })?,
        weekly,
        until: flags
            .until
            .map_or(Ok(old.until.filter(|_| weekly)), until)?,
        time_zone,
        nodes: flags.nodes.unwrap_or(old.nodes),
        users: flags.users.unwrap_or(old.users),
        groups: flags.groups.unwrap_or(old.groups),
    })
}

pub(crate) async fn run(client: &Client, command: Command) -> anyhow::Result<()> {
    let all = |nodes: &[Name]| {
        if nodes.is_empty() {
            "all".into()
        } else {
            join(nodes)
        }
    };
    match command {
        Command::Queues(options) => {
            let row = |queue: &Queue| {
                let name = format!(
                    "{}{}",
                    queue.name,
                    if queue.default { " (default)" } else { "" }
                );
                [
                    name,
                    queue.priority.to_string(),
                    queue.location(),
                    queue.audience(),
                    queue.limits(),
                ]
            };
            manage(
                client,
                options,
                set_queue,
                ["QUEUE", "PRIORITY", "NODES", "FOR", "LIMITS"],
                row,
            )
            .await
        }
        Command::Groups(options) => {
            let row = |group: &Group| {
                [
                    group.name.to_string(),
                    group.shares.to_string(),
                    join(&group.members),
                ]
            };
            manage(
                client,
                options,
                set_group,
                ["GROUP", "SHARES", "MEMBERS"],
                row,
            )
            .await
        }
        Command::Reservations(options) => {
            let row = |terms: &Reservation| {
                let next = terms
                    .windows((&jiff::Zoned::now()).into(), &jiff::tz::TimeZone::system())
                    .next();
                let repeats = terms.weekly.then(|| {
                    format!(
                        "weekly in {}{}",
                        terms.time_zone.as_deref().unwrap_or("the server's zone"),
                        text(terms.until.map(|until| format!(" until {}", local(until))))
                    )
                });
                let length = seconds(
                    terms
                        .end
                        .since(terms.start)
                        .as_secs()
                        .try_into()
                        .unwrap_or(u32::MAX),
                );
                [
                    terms.name.to_string(),
                    next.map_or("over".into(), |next| local(next.start)),
                    length,
                    text(repeats),
                    all(&terms.nodes),
                    terms.audience(),
                ]
            };
            manage(
                client,
                options,
                set_reservation,
                ["RESERVATION", "NEXT", "LENGTH", "REPEATS", "NODES", "FOR"],
                row,
            )
            .await
        }
        Command::Label {
            node,
            labels,
            force,
        } => report(client.label(&node, labels, force).await),
    }
}

async fn manage<T: Configurable, F: clap::Args, const N: usize>(
    client: &Client,
    options: Manage<F>,
    set: fn(Name, Option<T>, F) -> anyhow::Result<T>,
    titles: [&str; N],
    row: impl Fn(&T) -> [String; N],
) -> anyhow::Result<()> {
    let all = client.all::<T>().await?;
    match options.action {
        None if options.json => Ok(print_json(&List::from(all))?),
        None => Ok(print_titled(titles, all.iter().map(row))?),
        Some(Action::Delete { name, force }) => report(client.remove::<T>(&name, force).await),
        Some(Action::Set { name, flags, force }) => {
            let old = all.into_iter().find(|item| *item.name() == name);
            report(client.put(&set(name, old, flags)?, force).await)
        }
    }
}

fn report(answer: Result<Changed, Error>) -> anyhow::Result<()> {
    for job in answer.map_err(suggesting_force)?.affected {
        eprintln!("skep: {job}");
    }
    Ok(())
}

pub(crate) fn suggesting_force(error: Error) -> anyhow::Error {
    match error {
        Error::Refused(problem) if problem.code == "affects_jobs" => {
            let others: String = problem
                .affected
                .iter()
                .skip(1)
                .map(|job| format!("\n    {job}"))
                .collect();
            anyhow!("{}{others}\nTo do it anyway, add --force.", problem.detail)
        }
        other => other.into(),
    }
}

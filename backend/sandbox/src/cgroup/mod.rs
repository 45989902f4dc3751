//! One group across every controller that this machine lets us use. Groups are made only beneath
//! our own, and a controller that cannot be used is left out rather than fatal.

pub(crate) mod hierarchy;

use std::fs::{self, File};
use std::io;

use serde::{Deserialize, Serialize};

use hierarchy::{Controller, Place, own_place, undelegate};

pub struct Limits<'a> {
    /// Swap and files in memory count towards it.
    pub memory_mb: u64,
    pub processes: u32,
    pub cpus: Option<&'a [u32]>,
    /// Takes a quarter of a busy processor's usual share.
    pub low_priority: bool,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Cgroup {
    places: Vec<Place>,
}

impl Cgroup {
    /// Makes the group that holds all of one worker's sandboxes, or takes it over after a restart.
    /// Also says why each controller that it lacks cannot be used.
    pub fn parent(name: &str, memory_mb: u64) -> (Self, Vec<(Controller, io::Error)>) {
        let prepare = |controller| {
            let own = own_place(controller)?;
            own.delegate()?;
            let place = own.child(name);
            place.make()?;
            place.delegate()?;
            if place.controller == Controller::Memory {
                fs::write(
                    place.dir.join(memory_file(&place)),
                    (memory_mb << 20).to_string(),
                )?;
            }
            io::Result::Ok(place)
        };
        let mut faults = Vec::new();
        let places = Controller::ALL.into_iter().filter_map(|controller| {
            prepare(controller)
                .map_err(|error| faults.push((controller, error)))
                .ok()
        });
        (
            Self {
                places: places.collect(),
            },
            faults,
        )
    }

    /// Removes a [`Self::parent`], and leaves the group above as it was found if nothing else needs it.
    pub fn release(&self) {
        self.remove();
        if let Some(own) = self
            .places
            .iter()
            .find(|place| place.unified)
            .and_then(|place| place.dir.parent())
        {
            let _ = undelegate(own);
        }
    }

    /// Whether systemd takes the group above for its own, and so ends the worker when a job runs out of memory.
    pub fn is_in_undelegated_unit(&self) -> bool {
        let own = self
            .places
            .iter()
            .find(|place| place.unified)
            .and_then(|place| place.dir.parent());
        own.is_some_and(|own| {
            let is_marked = |name| rustix::fs::getxattr(own, name, &mut [0u8; 1][..]).is_ok();
            let is_login = own
                .file_name()
                .is_some_and(|name| name.as_encoded_bytes().starts_with(b"session-"));
            own.extension()
                .is_some_and(|kind| kind == "service" || kind == "scope")
                && !is_login
                && rustix::process::geteuid().is_root()
                && !is_marked("trusted.delegate")
        })
    }

    pub fn limits_memory(&self) -> bool {
        self.place(Controller::Memory).is_some()
    }

    pub fn is_version_2(&self) -> bool {
        self.places.iter().any(|place| place.unified)
    }

    fn place(&self, controller: Controller) -> Option<&Place> {
        self.places
            .iter()
            .find(|place| place.controller == controller)
    }

    /// Names a child group, without making it.
    pub fn child(&self, name: &str) -> Self {
        Self {
            places: self.places.iter().map(|place| place.child(name)).collect(),
        }
    }

    pub fn make(&mut self, limits: &Limits) -> io::Result<()> {
        self.places.retain(|place| match place.controller {
            Controller::Cpuset => limits.cpus.is_some(),
            Controller::Cpu => limits.low_priority,
            Controller::Memory | Controller::Pids => true,
        });
        self.places
            .iter()
            .try_for_each(|place| place.make().and_then(|()| limit(place, limits)))
    }

    /// Files through which a process with one thread joins this group, by writing `0`.
    pub(crate) fn doors(&self) -> io::Result<Vec<File>> {
        // Moving a thread, unlike a process, takes no machine-wide lock.
        let door = |place: &Place| {
            place.dir.join(if place.unified {
                "cgroup.procs"
            } else {
                "tasks"
            })
        };
        let mut doors: Vec<_> = self.places.iter().map(door).collect();
        doors.dedup();
        doors
            .iter()
            .map(|door| File::options().write(true).open(door))
            .collect()
    }

    /// From a file of names and numbers.
    fn count(place: &Place, file: &str, name: &str) -> Option<u64> {
        let counts = fs::read_to_string(place.dir.join(file)).ok()?;
        counts
            .lines()
            .find_map(|line| line.strip_prefix(name)?.trim_start().parse().ok())
    }

    /// Whether the kernel has killed a process here for lack of memory.
    pub fn ran_out_of_memory(&self) -> bool {
        let file = |place: &Place| {
            if place.unified {
                "memory.events"
            } else {
                "memory.oom_control"
            }
        };
        self.place(Controller::Memory)
            .and_then(|place| Self::count(place, file(place), "oom_kill "))
            > Some(0)
    }

    /// How often its limit has kept a process or a thread from starting.
    pub fn refused_forks(&self) -> u64 {
        self.place(Controller::Pids)
            .and_then(|place| Self::count(place, "pids.events", "max "))
            .unwrap_or(0)
    }

    /// With their threads.
    pub fn processes(&self) -> Option<u64> {
        Self::count(self.place(Controller::Pids)?, "pids.current", "")
    }

    /// What its processes hold, and its files in memory. Cached files do not count, since they give way.
    pub fn memory_used_mb(&self) -> Option<u64> {
        let place = self.place(Controller::Memory)?;
        let counts = fs::read_to_string(place.dir.join("memory.stat")).ok()?;
        let own = if place.unified { "anon" } else { "rss" };
        let held = counts
            .lines()
            .filter_map(|line| line.split_once(' '))
            .filter(|(name, _)| [own, "shmem"].contains(name));
        Some(
            held.filter_map(|(_, bytes)| bytes.parse::<u64>().ok())
                .sum::<u64>()
                .div_ceil(1 << 20),
        )
    }

    /// Does nothing to a group that still has processes or children.
    pub fn remove(&self) {
        for place in &self.places {
            let _ = fs::remove_dir(&place.dir);
        }
    }
}

/// The least of the limits on this process's group and those above it, as in a container.
pub fn own_memory_limit_mb() -> Option<u64> {
    let own = own_place(Controller::Memory).ok()?;
    let limits = own.dir.ancestors().filter_map(|dir| {
        fs::read_to_string(dir.join(memory_file(&own)))
            .ok()?
            .trim()
            .parse::<u64>()
            .ok()
    });
    limits.min().map(|bytes| bytes >> 20)
}

fn memory_file(place: &Place) -> &'static str {
    if place.unified {
        "memory.max"
    } else {
        "memory.limit_in_bytes"
    }
}

fn limit(place: &Place, limits: &Limits) -> io::Result<()> {
    let set = |file: &str, value: &str| fs::write(place.dir.join(file), value);
    match place.controller {
        Controller::Memory => {
            let bytes = (limits.memory_mb << 20).to_string();
            set(memory_file(place), &bytes)?;
            let (swap, value) = if place.unified {
                ("memory.swap.max", "0")
            } else {
                ("memory.memsw.limit_in_bytes", &*bytes)
            };
            // The file exists only where the kernel accounts for swap.
            if place.dir.join(swap).exists() {
                set(swap, value)
            } else {
                Ok(())
            }
        }
        Controller::Pids => set("pids.max", &limits.processes.to_string()),
        Controller::Cpuset => {
            let cpus: Vec<String> = limits
                .cpus
                .unwrap_or_default()
                .iter()
                .map(u32::to_string)
                .collect();
            set("cpuset.cpus", &cpus.join(","))
        }
        Controller::Cpu if place.unified => set("cpu.weight", "25"),
        Controller::Cpu => set("cpu.shares", "256"),
    }
}

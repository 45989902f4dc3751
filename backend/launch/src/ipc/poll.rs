//! Waits until descriptors can be read.

use std::io;
use std::ops::Range;
use std::os::fd::AsFd;
use std::time::Instant;

use rustix::event::{PollFd, PollFlags, Timespec};
use rustix::io::Errno;

/// The descriptors of one call of `poll`.
#[derive(Default)]
pub(crate) struct PollSet<'a> {
    descriptors: Vec<PollFd<'a>>,
}

/// Descriptors that were added to a [`PollSet`] together. A group may be empty.
pub(crate) struct Group(Range<usize>);

/// Which descriptors of a [`PollSet`] can be read.
pub(crate) struct Readable(Vec<bool>);

impl<'a> PollSet<'a> {
    pub fn add(&mut self, source: &'a impl AsFd) -> Group {
        self.add_all([source])
    }

    pub fn add_all<T: AsFd + 'a>(&mut self, sources: impl IntoIterator<Item = &'a T>) -> Group {
        let start = self.descriptors.len();
        for source in sources {
            self.descriptors.push(PollFd::new(source, PollFlags::IN));
        }
        Group(start..self.descriptors.len())
    }

    /// Waits until a descriptor can be read, `deadline` passes or a signal arrives.
    pub fn wait(mut self, deadline: Option<Instant>) -> io::Result<Readable> {
        let time_left = deadline.map(|deadline| deadline.saturating_duration_since(Instant::now()));
        let timeout = time_left.and_then(|time_left| Timespec::try_from(time_left).ok());
        match rustix::event::poll(&mut self.descriptors, timeout.as_ref()) {
            Ok(_) | Err(Errno::INTR) => {}
            Err(error) => return Err(error.into()),
        }

        let has_event = |descriptor: &PollFd| !descriptor.revents().is_empty();
        Ok(Readable(self.descriptors.iter().map(has_event).collect()))
    }
}

impl Readable {
    pub fn any(&self, group: &Group) -> bool {
        self.each(group).contains(&true)
    }

    /// Returns a flag for each descriptor of the group, in the order in which they were added.
    pub fn each(&self, group: &Group) -> &[bool] {
        &self.0[group.0.clone()]
    }
}

/// Waits as [`PollSet::wait`] does for one descriptor, and returns whether it can be read.
pub(crate) fn wait_readable(source: &impl AsFd, deadline: Instant) -> io::Result<bool> {
    let mut poll = PollSet::default();
    let group = poll.add(source);
    Ok(poll.wait(Some(deadline))?.any(&group))
}

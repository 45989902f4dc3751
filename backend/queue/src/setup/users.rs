//! Follows the changes to users that the scheduler must know of.

use skep_model::records::NewAccount;
use skep_model::{Group, Name, Setup, UserName};

use crate::Queue;
use crate::setup::change::add_member;

/// These changes are never refused, and are committed together.
#[derive(Default)]
pub struct UserChanges {
    pub new_accounts: Vec<NewAccount>,
    pub shares: Vec<(UserName, u32)>,
    /// Each user joins this group, which is made if it does not exist. Joining wins over leaving.
    pub joins: Vec<(UserName, Name)>,
    pub leaves: Vec<(UserName, Name)>,
}

fn is_same_name(one: &Name, other: &Name) -> bool {
    one.as_str().eq_ignore_ascii_case(other.as_str())
}

/// Finds the group of this name in any letter case, or makes it.
fn find_or_make_group(groups: &mut Vec<Group>, name: Name) -> &mut Group {
    let place = match groups.binary_search_by(|group| group.name.cmp(&name)) {
        Ok(place) => place,
        Err(_)
            if let Some(place) = groups
                .iter()
                .position(|group| is_same_name(&group.name, &name)) =>
        {
            place
        }
        Err(place) => {
            groups.insert(
                place,
                Group {
                    name,
                    shares: 1,
                    members: Vec::new(),
                },
            );
            place
        }
    };
    &mut groups[place]
}

impl Queue {
    pub fn on_users_changed(&mut self, changes: UserChanges) {
        let mut setup = Setup::clone(&self.cluster.setup);
        setup.shares.extend(changes.shares);
        setup.shares.retain(|_, shares| *shares != 1);

        for (user, name) in &changes.leaves {
            for group in setup
                .groups
                .iter_mut()
                .filter(|group| is_same_name(&group.name, name))
            {
                group.members.retain(|member| member != user);
            }
        }
        for (user, name) in changes.joins {
            add_member(find_or_make_group(&mut setup.groups, name), user);
        }

        if setup != *self.cluster.setup || !changes.new_accounts.is_empty() {
            self.effects.changes.accounts.extend(changes.new_accounts);
            self.adopt_setup(setup);
        }
    }

    /// Takes a user whose account has been deleted out of every group.
    pub fn on_user_deleted(&mut self, user: UserName) {
        let groups = self.cluster.setup.groups.iter();
        self.on_users_changed(UserChanges {
            leaves: groups
                .map(|group| (user.clone(), group.name.clone()))
                .collect(),
            shares: vec![(user, 1)],
            ..UserChanges::default()
        });
    }
}

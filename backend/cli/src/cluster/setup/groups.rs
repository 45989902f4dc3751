//! `skep groups`.

use anyhow::Context;
use skep_model::words::join;
use skep_model::{Group, Name, UserName, parse_names};

use super::{SetFlags, UserNames};
use crate::output::Table;

#[derive(clap::Args)]
pub struct GroupFlags {
    /// Its part of the cluster when others want it too [default: 1].
    #[arg(long, value_name = "N")]
    shares: Option<u32>,
    /// All of its members.
    #[arg(long, value_name = "USER,...", value_parser = parse_names::<UserName>)]
    members: Option<UserNames>,
    /// Add these, and keep the others.
    #[arg(long, value_name = "USER,...", value_parser = parse_names::<UserName>)]
    add: Option<UserNames>,
    /// Remove these, and keep the others.
    #[arg(long, value_name = "USER,...", value_parser = parse_names::<UserName>)]
    remove: Option<UserNames>,
}

impl SetFlags for GroupFlags {
    type Item = Group;

    fn apply(self, name: Name, existing: Option<Group>) -> anyhow::Result<Group> {
        let old = existing.unwrap_or(Group {
            name,
            shares: 1,
            members: Vec::new(),
        });

        let mut members = self.members.unwrap_or(old.members);
        for leaving in self.remove.unwrap_or_default() {
            let position = members
                .iter()
                .position(|member| member.as_str().eq_ignore_ascii_case(leaving.as_str()))
                .with_context(|| format!("{leaving} is not in the group {}", old.name))?;
            members.remove(position);
        }
        members.extend(self.add.unwrap_or_default());

        Ok(Group {
            name: old.name,
            shares: self.shares.unwrap_or(old.shares),
            members,
        })
    }
}

pub(super) fn table(groups: &[Group]) -> Table<3> {
    let mut table = Table::titled(["GROUP", "SHARES", "MEMBERS"]);
    for group in groups {
        table.add([
            group.name.to_string(),
            group.shares.to_string(),
            join(&group.members),
        ]);
    }
    table
}

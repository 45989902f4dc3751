//! The admin's page for groups.

use serde::{Deserialize, Serialize};
use skep_engine::{Engine, Result, SetupChange};
use skep_model::words::join;
use skep_model::{Group, User, parse_names};

use super::{Item, Row, Section, SetupForm};
use crate::ManualLink;
use crate::web::forms::{Input, parse};

const MEMBERS_SHOWN: usize = 20;

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct GroupForm {
    shares: String,
    members: String,
}

fn item_of(group: &Group) -> Item<GroupForm> {
    let mut members = join(group.members.iter().take(MEMBERS_SHOWN));
    if group.members.len() > MEMBERS_SHOWN {
        members += &format!(" and {} more", group.members.len() - MEMBERS_SHOWN);
    }
    Item {
        row: Row {
            name: group.name.to_string(),
            cells: vec![group.shares.to_string(), members],
        },
        form: GroupForm {
            shares: group.shares.to_string(),
            members: join(&group.members),
        },
    }
}

impl SetupForm for GroupForm {
    const SECTION: Section = Section {
        path: "groups",
        title: "Groups",
        form_heading: "Add a group",
        advice: "A busy cluster is divided among groups by their shares, and each group's part \
                 among its users by theirs. A user in no group counts as one.",
        manual: ManualLink::Queues,
        columns: &["Group", "Shares", "Members"],
        delete: Some(SetupChange::DeleteGroup),
    };

    fn items(engine: &Engine, actor: &User) -> Vec<Item<Self>> {
        engine
            .cluster
            .setup
            .groups(actor)
            .iter()
            .map(item_of)
            .collect()
    }

    fn inputs(&self, name: Input) -> Vec<Vec<Input>> {
        vec![vec![
            name,
            Input::number("shares", "Shares", &self.shares).placeholder("1"),
            Input::text("members", "Members", &self.members)
                .placeholder("ada, bob")
                .wide(),
        ]]
    }

    fn to_change(&self, name: &str) -> Result<SetupChange> {
        Ok(SetupChange::Group(Group {
            name: name.parse()?,
            members: parse_names(&self.members)?,
            shares: parse::number(&self.shares, "shares")?.unwrap_or(1),
        }))
    }
}

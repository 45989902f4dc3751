//! The admin's page for the labels of nodes.

use serde::{Deserialize, Serialize};
use skep_engine::{Engine, Result, SetupChange};
use skep_model::words::join;
use skep_model::{User, parse_names};
use skep_protocol::rest::Node;

use super::{Item, Row, Section, SetupForm};
use crate::ManualLink;
use crate::web::forms::Input;

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct LabelsForm {
    labels: String,
}

fn item_of(node: &Node) -> Item<LabelsForm> {
    let labels = join(&node.labels);
    Item {
        row: Row {
            name: node.name.to_string(),
            cells: vec![labels.clone()],
        },
        form: LabelsForm { labels },
    }
}

impl SetupForm for LabelsForm {
    const SECTION: Section = Section {
        path: "labels",
        title: "Labels",
        form_heading: "Label nodes",
        advice: "Jobs, queues and reservations choose nodes by their labels. \
                 These take the place of those that the nodes have.",
        manual: ManualLink::Queues,
        columns: &["Node", "Labels"],
        delete: None,
    };

    fn items(engine: &Engine, actor: &User) -> Vec<Item<Self>> {
        let nodes = engine.cluster.nodes.list(actor);
        nodes
            .iter()
            .filter(|node| !node.revoked)
            .map(item_of)
            .collect()
    }

    fn inputs(&self, name: Input) -> Vec<Vec<Input>> {
        let nodes = Input {
            label: "Nodes",
            ..name.placeholder("bee1, bee2").wide()
        };
        let labels = Input::text("labels", "Labels", &self.labels)
            .placeholder("bigmem, lab")
            .wide();
        vec![vec![nodes, labels]]
    }

    /// On this page, the name may list several nodes.
    fn to_change(&self, nodes: &str) -> Result<SetupChange> {
        Ok(SetupChange::Labels(
            parse_names(nodes)?,
            parse_names(&self.labels)?,
        ))
    }
}

//! The admin's pages for queues, groups, reservations and labels. Each is a form above a list, and
//! its [`SetupForm`] says what is particular to it.

mod groups;
mod labels;
mod queues;
mod reservations;

use askama::Template;
use axum::extract::State;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use skep_engine::{Engine, Error, SetupChange};
use skep_model::User;

use self::groups::GroupForm;
use self::labels::LabelsForm;
use self::queues::QueueForm;
use self::reservations::ReservationForm;
use crate::ManualLink;
use crate::web::error::{FormError, no_such_page};
use crate::web::extract::{Path, Query};
use crate::web::forms::changes::Edit;
use crate::web::forms::{Checkbox, FormBody, Input, PostedBody, parse};
use crate::web::once::redirect_with_message;
use crate::web::page::{Result, html, query_string};
use crate::web::session::Visitor;

/// The fields of one page's form, other than the name of the item.
trait SetupForm: Default + Serialize + DeserializeOwned {
    const SECTION: Section;

    fn items(engine: &Engine, actor: &User) -> Vec<Item<Self>>;

    /// Returns the form's inputs in rows, with the given input for the item's name among them.
    fn inputs(&self, name: Input) -> Vec<Vec<Input>>;

    /// Returns the change that saves the item with this name.
    fn to_change(&self, name: &str) -> skep_engine::Result<SetupChange>;
}

/// The constant parts of one page.
struct Section {
    path: &'static str,
    title: &'static str,
    /// The form's heading while it makes a new item.
    form_heading: &'static str,
    advice: &'static str,
    manual: ManualLink,
    columns: &'static [&'static str],
    /// Makes the change that deletes an item, if the page's items can be deleted.
    delete: Option<fn(String) -> SetupChange>,
}

/// One queue, group, reservation or node.
struct Item<F> {
    row: Row,
    /// The form as it would be filled in for this item.
    form: F,
}

struct Row {
    name: String,
    /// The text for each column after the name.
    cells: Vec<String>,
}

/// The fields that the forms of all these pages have.
#[derive(Default, Deserialize)]
#[serde(default)]
struct CommonFields {
    name: String,
    /// The name of the item that is being edited. It is absent for a new item.
    edit: Option<String>,
    /// The edited item's values when the page was made.
    original: Option<String>,
    /// The name of the item to delete.
    delete: String,
    /// The admin has confirmed a change that affects jobs.
    force: Checkbox,
}

#[derive(Template)]
#[template(path = "admin/setup.html")]
struct SetupPage {
    visitor: Visitor,
    section: Section,
    rows: Vec<Row>,
    common: CommonFields,
    inputs: Vec<Vec<Input>>,
    refused_form: FormBody,
    form_error: FormError,
}

impl SetupPage {
    fn new<F: SetupForm>(
        visitor: Visitor,
        items: Vec<Item<F>>,
        common: CommonFields,
        form: &F,
    ) -> Self {
        let name = Input {
            is_required: true,
            is_read_only: common.edit.is_some(),
            ..Input::text("name", "Name", &common.name)
        };
        Self {
            visitor,
            section: F::SECTION,
            rows: items.into_iter().map(|item| item.row).collect(),
            common,
            inputs: form.inputs(name),
            refused_form: FormBody::default(),
            form_error: FormError::NONE,
        }
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct SetupQuery {
    /// The name of the item to edit.
    edit: String,
}

pub(super) async fn show(
    State(engine): State<Engine>,
    visitor: Visitor,
    Path(section): Path<String>,
    Query(query): Query<SetupQuery>,
) -> Result {
    visitor.require_admin()?;
    let page = match section.as_str() {
        "queues" => open::<QueueForm>(&engine, visitor, &query),
        "groups" => open::<GroupForm>(&engine, visitor, &query),
        "reservations" => open::<ReservationForm>(&engine, visitor, &query),
        "labels" => open::<LabelsForm>(&engine, visitor, &query),
        _ => return Err(no_such_page()),
    };
    Ok(html(&page))
}

fn open<F: SetupForm>(engine: &Engine, visitor: Visitor, query: &SetupQuery) -> SetupPage {
    let mut items = F::items(engine, &visitor.user);
    let mut common = CommonFields::default();
    let mut form = F::default();
    if let Some(item) = items.iter_mut().find(|item| item.row.name == query.edit) {
        form = std::mem::take(&mut item.form);
        common.name = item.row.name.clone();
        common.edit = Some(item.row.name.clone());
        common.original = Some(query_string(&form));
    }
    SetupPage::new(visitor, items, common, &form)
}

pub(super) async fn save(
    State(engine): State<Engine>,
    Path(section): Path<String>,
    PostedBody(visitor, body): PostedBody,
) -> Result {
    visitor.require_admin()?;
    match section.as_str() {
        "queues" => apply::<QueueForm>(&engine, visitor, body).await,
        "groups" => apply::<GroupForm>(&engine, visitor, body).await,
        "reservations" => apply::<ReservationForm>(&engine, visitor, body).await,
        "labels" => apply::<LabelsForm>(&engine, visitor, body).await,
        _ => Err(no_such_page()),
    }
}

async fn apply<F: SetupForm>(engine: &Engine, visitor: Visitor, body: FormBody) -> Result {
    let common: CommonFields = body.read()?;
    let form: F = body.read()?;
    let items = F::items(engine, &visitor.user);

    let result = match requested_change(&common, &form, &items) {
        Ok(change) => {
            engine
                .cluster
                .setup
                .configure(&visitor.user, change, common.force.is_ticked)
                .await
        }
        Err(error) => Err(error),
    };
    if let Err(error) = result {
        let page = SetupPage {
            refused_form: body,
            form_error: error.into(),
            ..SetupPage::new(visitor, items, common, &form)
        };
        return Ok(page.form_error.respond(&page));
    }

    let message = match parse::given(&common.delete) {
        Some(name) => format!("Deleted {name}."),
        None => format!("Saved {}.", common.name.trim()),
    };
    Ok(redirect_with_message(
        &format!("/admin/{}", F::SECTION.path),
        message,
    ))
}

fn requested_change<F: SetupForm>(
    common: &CommonFields,
    form: &F,
    items: &[Item<F>],
) -> skep_engine::Result<SetupChange> {
    let find = |name: &str| items.iter().find(|item| item.row.name == name);

    if let Some(name) = parse::given(&common.delete)
        && let Some(delete) = F::SECTION.delete
    {
        return Ok(delete(name.to_owned()));
    }

    if let Some(name) = &common.edit {
        let Some(item) = find(name) else {
            return Err(Error::Changed(format!(
                "{name} was deleted while this form was open, so nothing was changed."
            )));
        };
        let edit = Edit {
            original: common.original.as_deref(),
            submitted: form,
            current: &item.form,
        };
        return edit.merged()?.to_change(name);
    }

    // A page that cannot delete its items does not create them either: it labels existing nodes.
    let name = common.name.trim();
    if F::SECTION.delete.is_some() && find(name).is_some() {
        return Err(Error::NameTaken(
            "There is one of that name already. Edit it in the list below, or choose another name."
                .into(),
        ));
    }
    form.to_change(name)
}

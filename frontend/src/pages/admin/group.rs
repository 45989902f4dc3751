//! The admin's page for one group, on which members are added and removed.

use askama::Template;
use axum::extract::State;
use skep_engine::{Engine, Error, SetupChange};
use skep_model::{Group, User, UserName, parse_names, words};

use crate::web::error::FormError;
use crate::web::extract::Path;
use crate::web::forms::{Checkbox, FormBody, PostedBody};
use crate::web::once::redirect_with_message;
use crate::web::page::{Result, html};
use crate::web::session::Visitor;

#[derive(Default, serde::Deserialize)]
#[serde(default)]
struct MembersForm {
    add: String,
    remove: String,
    /// The admin has confirmed a change that affects jobs.
    force: Checkbox,
}

#[derive(Template)]
#[template(path = "admin/group.html")]
struct GroupPage {
    visitor: Visitor,
    group: Group,
    form: MembersForm,
    refused_form: FormBody,
    form_error: FormError,
}

impl GroupPage {
    fn load(engine: &Engine, visitor: Visitor, name: &str) -> Result<Self> {
        let groups = engine.cluster.setup.groups(&visitor.user);
        let group = groups
            .into_iter()
            .find(|group| group.name.as_str() == name)
            .ok_or_else(|| Error::NotFound(format!("group \"{name}\"")))?;
        Ok(Self {
            visitor,
            group,
            form: MembersForm::default(),
            refused_form: FormBody::default(),
            form_error: FormError::NONE,
        })
    }
}

pub(super) async fn show(
    State(engine): State<Engine>,
    visitor: Visitor,
    Path(name): Path<String>,
) -> Result {
    visitor.require_admin()?;
    Ok(html(&GroupPage::load(&engine, visitor, &name)?))
}

pub(super) async fn change(
    State(engine): State<Engine>,
    Path(name): Path<String>,
    PostedBody(visitor, body): PostedBody,
) -> Result {
    visitor.require_admin()?;
    let form: MembersForm = body.read()?;
    match change_members(&engine, &visitor.user, &name, &form).await {
        Ok(message) => Ok(redirect_with_message(
            &format!("/admin/groups/{name}"),
            message,
        )),
        Err(error) => {
            let page = GroupPage {
                form,
                refused_form: body,
                form_error: error.into(),
                ..GroupPage::load(&engine, visitor, &name)?
            };
            Ok(page.form_error.respond(&page))
        }
    }
}

/// Returns a message that says what was done.
async fn change_members(
    engine: &Engine,
    actor: &User,
    group: &str,
    form: &MembersForm,
) -> skep_engine::Result<String> {
    let added: Vec<UserName> = parse_names(&form.add)?;
    let removed: Vec<UserName> = parse_names(&form.remove)?;
    let message = if !added.is_empty() {
        format!("Added {}.", words::join(&added))
    } else if !removed.is_empty() {
        format!("Removed {}.", words::join(&removed))
    } else {
        return Err(Error::invalid("Name the users to add."));
    };

    let change = SetupChange::Members {
        group: group.to_owned(),
        added,
        removed,
    };
    engine
        .cluster
        .setup
        .configure(actor, change, form.force.is_ticked)
        .await?;
    Ok(message)
}

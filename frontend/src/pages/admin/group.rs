//! The admin's page for one group, on which members are added and removed one at a time.

use askama::Template;
use axum::extract::State;
use skep_engine::{Engine, Error, SetupChange};
use skep_model::{Group, UserName, words};

use crate::web::extract::Path;
use crate::web::forms::Typed;
use crate::web::once::see_and_say;
use crate::web::page::{Complaint, Result};
use crate::web::session::{Posted, Visitor};

#[derive(Template)]
#[template(path = "admin/group.html")]
struct GroupPage<'a> {
    visitor: Visitor,
    group: Group,
    typed: Typed,
    complaint: &'a Complaint,
}

fn page(
    engine: &Engine,
    visitor: Visitor,
    name: &str,
    typed: Typed,
    complaint: &Complaint,
) -> Result {
    visitor.require_admin()?;
    let group = engine
        .cluster
        .setup
        .groups(&visitor.user)
        .into_iter()
        .find(|group| group.name.as_str() == name);
    let group = group.ok_or_else(|| Error::NotFound(format!("group \"{name}\"")))?;
    Ok(complaint.respond(&GroupPage {
        visitor,
        group,
        typed,
        complaint,
    }))
}

pub(crate) async fn show(
    State(engine): State<Engine>,
    visitor: Visitor,
    Path(name): Path<String>,
) -> Result {
    page(
        &engine,
        visitor,
        &name,
        Typed::default(),
        &Complaint::default(),
    )
}

pub(crate) async fn change(
    State(engine): State<Engine>,
    Path(name): Path<String>,
    Posted(visitor, typed): Posted<Typed>,
) -> Result {
    visitor.require_admin()?;
    let changed = async {
        let added: Vec<UserName> = typed.names("add")?;
        let removed: Vec<UserName> = typed.names("remove")?;
        let sentence = match (&added[..], &removed[..]) {
            ([], []) => return Err(Error::invalid("Name the users to add.")),
            ([], _) => format!("Removed {}.", words::join(&removed)),
            _ => format!("Added {}.", words::join(&added)),
        };
        let change = SetupChange::Members {
            group: name.clone(),
            added,
            removed,
        };
        engine
            .cluster
            .setup
            .configure(&visitor.user, change, typed.has("force"))
            .await?;
        Ok(sentence)
    };
    match changed.await {
        Ok(sentence) => Ok(see_and_say(&format!("/admin/groups/{name}"), sentence)),
        Err(error) => page(&engine, visitor, &name, typed, &Complaint::about(error)),
    }
}

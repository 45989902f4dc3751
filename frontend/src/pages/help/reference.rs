//! The API's OpenAPI document, as a page.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use askama::Template;
use serde_json::Value;
use skep_api::PublicUrl;

use crate::web::page::{Result, html};
use crate::web::session::Visitor;

static DOCUMENT: LazyLock<Value> =
    LazyLock::new(|| serde_json::from_str(&skep_api::document("")).expect("it is JSON"));

/// A type in words, and the schema that has its details.
struct Kind {
    words: String,
    schema: Option<&'static str>,
}

struct Field {
    name: String,
    kind: Kind,
    about: &'static str,
}

struct Operation {
    id: &'static str,
    method: String,
    path: &'static str,
    summary: &'static str,
    about: &'static str,
    /// Its parameters, its body and its answer.
    fields: Vec<Field>,
    curl: String,
}

struct Schema {
    name: &'static str,
    about: &'static str,
    /// For one without fields.
    kind: Kind,
    fields: Vec<Field>,
}

#[derive(Template)]
#[template(path = "help/reference.html")]
struct ReferencePage {
    visitor: Visitor,
    site: String,
    sections: Vec<(&'static str, Vec<Operation>)>,
    schemas: Vec<Schema>,
}

fn text(value: &'static Value) -> &'static str {
    value.as_str().unwrap_or_default()
}

fn entries(value: &'static Value) -> impl Iterator<Item = (&'static str, &'static Value)> {
    value
        .as_object()
        .into_iter()
        .flatten()
        .map(|(name, value)| (name.as_str(), value))
}

fn items(value: &'static Value) -> impl Iterator<Item = &'static Value> {
    value.as_array().into_iter().flatten()
}

/// Whether it may be null is left to the description.
fn without_null(schema: &'static Value) -> Vec<&'static Value> {
    items(&schema["oneOf"])
        .filter(|choice| choice["type"] != "null")
        .collect()
}

fn kind(schema: &'static Value) -> Kind {
    let plain = |words: String| Kind {
        words,
        schema: None,
    };
    let own_type = items(&schema["type"]).next().unwrap_or(&schema["type"]);
    match &without_null(schema)[..] {
        _ if let Some((_, name)) = text(&schema["$ref"]).rsplit_once('/') => Kind {
            words: name.into(),
            schema: Some(name),
        },
        _ if schema["enum"].is_array() => plain(
            items(&schema["enum"])
                .map(Value::to_string)
                .collect::<Vec<_>>()
                .join(", "),
        ),
        _ if own_type == "array" => {
            let item = kind(&schema["items"]);
            Kind {
                words: format!("list of {}", item.words),
                ..item
            }
        }
        [] => plain(text(own_type).into()),
        [only] => kind(only),
        choices => plain(
            choices
                .iter()
                .map(|choice| kind(choice).words)
                .collect::<Vec<_>>()
                .join(" or "),
        ),
    }
}

fn description(schema: &'static Value) -> &'static str {
    [schema]
        .into_iter()
        .chain(without_null(schema))
        .find_map(|schema| schema["description"].as_str())
        .unwrap_or_default()
}

/// Those of its parts and its choices too. A list's items are described in place, and so are named by their path.
fn fields(schema: &'static Value, prefix: &str) -> Vec<Field> {
    let own = entries(&schema["properties"]).flat_map(|(name, schema)| {
        let field = Field {
            name: format!("{prefix}{name}"),
            kind: kind(schema),
            about: description(schema),
        };
        [field]
            .into_iter()
            .chain(fields(&schema["items"], &format!("{prefix}{name}[].")))
    });
    let own: Vec<_> = if schema.is_null() {
        Vec::new()
    } else {
        own.collect()
    };
    let parts = items(&schema["oneOf"])
        .chain(items(&schema["allOf"]))
        .flat_map(|part| fields(part, prefix));
    own.into_iter().chain(parts).collect()
}

fn operation(site: &str, path: &'static str, method: &str, spec: &'static Value) -> Operation {
    let parameters = items(&spec["parameters"]).map(|it| Field {
        name: format!("{} ({})", text(&it["name"]), text(&it["in"])),
        kind: kind(&it["schema"]),
        about: text(&it["description"]),
    });
    let content = |(media, content): (&str, &'static Value)| {
        if content["schema"].is_null() {
            Kind {
                words: media.into(),
                schema: None,
            }
        } else {
            kind(&content["schema"])
        }
    };
    let bodies = entries(&spec["requestBody"]["content"]).map(|body| Field {
        name: "body".into(),
        kind: content(body),
        about: body.0,
    });
    let answers = entries(&spec["responses"])
        .filter(|(status, _)| *status != "default")
        .map(|(status, answer)| Field {
            name: format!("answer {status}"),
            kind: entries(&answer["content"]).next().map_or(
                Kind {
                    words: String::new(),
                    schema: None,
                },
                content,
            ),
            about: text(&answer["description"]),
        });
    let body = match entries(&spec["requestBody"]["content"])
        .last()
        .map(|(media, _)| media)
    {
        Some("multipart/form-data") => " -F 'spec={\"ranks\": 2}' -F file=@hello.c",
        Some("application/json") => " -d '{}'",
        Some(_) => " --data-binary @FILE",
        None => "",
    };
    let method = method.to_uppercase();
    let how = if method == "GET" {
        String::new()
    } else {
        format!(" -X {method}")
    };
    Operation {
        id: text(&spec["operationId"]),
        curl: format!("curl{how} -H \"Authorization: Bearer $SKEP_TOKEN\"{body} {site}{path}"),
        method,
        path,
        summary: text(&spec["summary"]),
        about: text(&spec["description"]),
        fields: parameters.chain(bodies).chain(answers).collect(),
    }
}

/// The parts of a description, each with whether it was between backticks.
fn marked_up(about: &str) -> impl Iterator<Item = (&str, bool)> {
    about.split('`').zip([false, true].into_iter().cycle())
}

pub(crate) async fn show(visitor: Visitor, PublicUrl(site): PublicUrl) -> Result {
    let mut sections: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for (path, methods) in entries(&DOCUMENT["paths"]) {
        for (method, spec) in entries(methods) {
            sections
                .entry(text(&spec["tags"][0]))
                .or_default()
                .push(operation(&site, path, method, spec));
        }
    }
    let mut sections = Vec::from_iter(sections);
    sections.sort_by_key(|(name, _)| *name != "jobs");
    let schema = |(name, schema)| Schema {
        name,
        about: description(schema),
        kind: kind(schema),
        fields: fields(schema, ""),
    };
    Ok(html(&ReferencePage {
        visitor,
        site,
        sections,
        schemas: entries(&DOCUMENT["components"]["schemas"])
            .map(schema)
            .collect(),
    }))
}

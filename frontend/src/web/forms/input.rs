//! One labelled input, for the forms whose inputs come from a description and not from a template.

use askama::Template;

use super::Checkbox;

#[derive(Template)]
#[template(path = "web/input.html")]
pub(crate) struct Input {
    pub name: String,
    pub label: &'static str,
    pub control: Control,
    pub value: String,
    pub placeholder: String,
    /// A box to type in offers these values.
    pub suggestions: Vec<String>,
    /// The label's CSS class, which decides the input's width.
    pub class: &'static str,
    pub min: Option<u32>,
    pub max: Option<u32>,
    pub is_required: bool,
    pub is_read_only: bool,
}

pub(crate) enum Control {
    /// A box to type in. `html_type` is `text`, `number`, `date` or the like.
    Field {
        html_type: &'static str,
    },
    Checkbox {
        is_ticked: bool,
    },
    Select(Vec<SelectOption>),
}

pub(crate) struct SelectOption {
    value: String,
    label: String,
}

impl Input {
    pub fn new(html_type: &'static str, name: &str, label: &'static str, value: &str) -> Self {
        Self {
            name: name.to_owned(),
            label,
            control: Control::Field { html_type },
            value: value.to_owned(),
            placeholder: String::new(),
            suggestions: Vec::new(),
            class: "",
            min: None,
            max: None,
            is_required: false,
            is_read_only: false,
        }
    }

    pub fn text(name: &str, label: &'static str, value: &str) -> Self {
        Self::new("text", name, label, value)
    }

    pub fn number(name: &str, label: &'static str, value: &str) -> Self {
        Self::new("number", name, label, value)
    }

    pub fn checkbox(name: &str, label: &'static str, Checkbox { is_ticked }: Checkbox) -> Self {
        Self {
            control: Control::Checkbox { is_ticked },
            ..Self::text(name, label, "")
        }
    }

    pub fn is_checkbox(&self) -> bool {
        matches!(self.control, Control::Checkbox { .. })
    }

    pub fn placeholder(self, placeholder: impl Into<String>) -> Self {
        Self {
            placeholder: placeholder.into(),
            ..self
        }
    }

    pub fn class(self, class: &'static str) -> Self {
        Self { class, ..self }
    }

    pub fn wide(self) -> Self {
        self.class("wide")
    }

    /// Turns the input into a select, if it is not one yet, and adds an option to it.
    pub fn option(mut self, value: &str, label: &str) -> Self {
        let option = SelectOption {
            value: value.to_owned(),
            label: label.to_owned(),
        };
        match &mut self.control {
            Control::Select(options) => options.push(option),
            _ => self.control = Control::Select(vec![option]),
        }
        self
    }

    /// Adds options that are labelled with their own values.
    pub fn options<'a>(self, values: impl IntoIterator<Item = &'a str>) -> Self {
        values
            .into_iter()
            .fold(self, |input, value| input.option(value, value))
    }
}

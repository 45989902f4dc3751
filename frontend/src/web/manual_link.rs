//! The links that lead from a page to the part of the manual that explains it.

use std::fmt;

use skep_model::FindingKind;

use crate::web::root::ROOT;

/// A link displays as HTML. A test of the manual checks that each one's page exists.
#[derive(Clone, Copy, Debug, strum::VariantArray)]
pub(crate) enum ManualLink {
    Tutorial,
    Debugging,
    Waiting,
    Speed,
    Environments,
    Terminal,
    Notebooks,
    Courses,
    Teaching,
    Assignments,
    Quizzes,
    Users,
    Queues,
    Nodes,
}

impl ManualLink {
    /// Returns the page's path within `docs/`, without `.md`.
    pub fn page(self) -> &'static str {
        match self {
            Self::Tutorial => "tutorial",
            Self::Debugging => "guide/debugging",
            Self::Waiting => "guide/waiting",
            Self::Speed => "guide/speed",
            Self::Terminal => "guide/terminal",
            Self::Notebooks => "guide/notebooks",
            Self::Environments => "guide/environments",
            Self::Courses => "guide/courses",
            Self::Teaching => "guide/teaching",
            Self::Assignments => "reference/assignments",
            Self::Quizzes => "guide/quizzes",
            Self::Users => "admin/users",
            Self::Queues => "admin/queues",
            Self::Nodes => "admin/nodes",
        }
    }

    fn text(self) -> &'static str {
        match self {
            Self::Tutorial => "New here? Follow the tutorial",
            Self::Debugging => "How to read this, and fix it",
            Self::Waiting => "Why jobs wait",
            Self::Speed => "How to read this page",
            Self::Terminal | Self::Notebooks => "What you can do here",
            Self::Environments => "How to get your own packages",
            Self::Courses => "How to take a course",
            Self::Teaching => "How to teach a course",
            Self::Assignments => "What assignment.toml can say",
            Self::Quizzes => "How to write questions",
            Self::Users | Self::Queues | Self::Nodes => "The manual explains this page",
        }
    }
}

impl fmt::Display for ManualLink {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let page = self.page();
        let text = self.text();
        write!(f, r#"<a href="{ROOT}/help/manual/{page}">{text}</a>"#)
    }
}

/// A link to the page of the manual that explains a kind of finding. It displays as HTML.
pub(crate) struct FindingLink(pub FindingKind);

impl fmt::Display for FindingLink {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Some(page) = self.0.manual_page() else {
            return Ok(());
        };
        let title = self.0.title();
        write!(
            f,
            r#"<p class="muted"><a href="{ROOT}/help/manual/{page}">{title}: a wrong and a right example</a></p>"#
        )
    }
}

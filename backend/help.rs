//! Lists the commands in `skep --help` under headings.
//!
//! clap can list subcommands only in one run. So the list is written here, into the template of the
//! help. The commands themselves stay visible, since completions and man pages need them.

use clap::Command;

struct Group {
    heading: &'static str,
    commands: &'static [&'static str],
}

/// Every visible command is in exactly one of these groups.
const GROUPS: &[Group] = &[
    Group {
        heading: "Run a program",
        commands: &[
            "login",
            "run",
            "submit",
            "rerun",
            "templates",
            "environments",
        ],
    },
    Group {
        heading: "Work at a terminal or in a notebook",
        commands: &["shell", "shells", "attach", "notebook"],
    },
    Group {
        heading: "See how a job went",
        commands: &["jobs", "show", "logs", "fetch", "history", "share"],
    },
    Group {
        heading: "Measure its speed",
        commands: &["profile", "scale", "scaling"],
    },
    Group {
        heading: "Change or stop jobs",
        commands: &[
            "cancel", "hold", "release", "change", "extend", "requeue", "signal", "delete",
        ],
    },
    Group {
        heading: "Keep files",
        commands: &["home", "storage", "collect"],
    },
    Group {
        heading: "Take or teach a course",
        commands: &[
            "courses",
            "assignments",
            "check",
            "handin",
            "handins",
            "quizzes",
            "grades",
        ],
    },
    Group {
        heading: "See what the cluster is doing",
        commands: &["nodes", "schedule", "timeline", "usage", "notice"],
    },
    Group {
        heading: "Look after your account and your shell",
        commands: &["password", "tokens", "logins", "completions"],
    },
    Group {
        heading: "Set up a cluster",
        commands: &["server", "worker", "doctor", "join-tokens", "admin"],
    },
    Group {
        heading: "Administer it",
        commands: &[
            "users",
            "groups",
            "queues",
            "reservations",
            "label",
            "expedite",
            "audit",
            "simulate",
        ],
    },
    Group {
        heading: "Use Torque's and Maui's commands",
        commands: skep_model::TORQUE_COMMANDS,
    },
    Group {
        heading: "Use Slurm's commands",
        commands: skep_model::SLURM_COMMANDS,
    },
];

pub fn with_grouped_commands(skep: Command) -> Command {
    let heading_style = skep.get_styles().get_header();
    let mut template = String::from("{about-with-newline}\n{usage-heading} {usage}\n\n");
    for group in GROUPS {
        template += &format!("{heading_style}{}:{heading_style:#}\n", group.heading);
        template += &list_commands(&skep, group);
        template += "\n";
    }
    template += &format!("{heading_style}Options:{heading_style:#}\n");
    template += "{options}{after-help}";
    skep.help_template(template)
}

fn list_commands(skep: &Command, group: &Group) -> String {
    let name_style = skep.get_styles().get_literal();
    let name_lengths = skep
        .get_subcommands()
        .map(|command| command.get_name().len());
    let width = name_lengths.max().unwrap_or_default();

    let mut lines = String::new();
    for name in group.commands {
        if let Some(about) = skep.find_subcommand(name).and_then(Command::get_about) {
            lines += &format!("  {name_style}{name:width$}{name_style:#}  {about}\n");
        }
    }
    lines
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Returns the commands as they are for `--help`, but for the values of environment variables.
    fn built_commands() -> Command {
        let mut skep = without_environment(crate::Command::definition());
        skep.build();
        skep
    }

    fn without_environment(command: Command) -> Command {
        command
            .mut_args(|argument| {
                if argument.get_env().is_some() {
                    argument.hide_env_values(true)
                } else {
                    argument
                }
            })
            .mut_subcommands(without_environment)
    }

    /// Adds the help of every visible command beneath `parent`.
    fn add_help_beneath(parent: &mut Command, text: &mut String) {
        for command in parent.get_subcommands_mut() {
            if command.is_hide_set() || command.get_name() == "help" {
                continue;
            }
            let help = command.render_help();
            let name = command.get_bin_name().unwrap_or_default();
            *text += &format!("$ {name} --help\n{help}\n");
            add_help_beneath(command, text);
        }
    }

    #[test]
    fn every_visible_command_is_in_exactly_one_group() {
        let skep = crate::Command::definition();
        let mut visible: Vec<&str> = skep
            .get_subcommands()
            .filter(|command| !command.is_hide_set())
            .map(Command::get_name)
            .collect();
        let mut grouped: Vec<&str> = GROUPS
            .iter()
            .flat_map(|group| group.commands)
            .copied()
            .collect();
        visible.sort_unstable();
        grouped.sort_unstable();
        assert_eq!(grouped, visible);
    }

    #[test]
    fn the_list_of_commands() {
        insta::assert_snapshot!(built_commands().render_help());
    }

    #[test]
    fn the_help_of_every_command() {
        let mut text = String::new();
        add_help_beneath(&mut built_commands(), &mut text);
        insta::assert_snapshot!(text);
    }
}

//! Checks the manual against the files that it links to and the binary that it describes.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use pulldown_cmark::{CodeBlockKind, Event, Options, Parser, Tag, TagEnd};

use crate::harness::{Cluster, SKEP, User, outcome};

/// A Markdown file, reduced to the parts that the tests check.
#[derive(Default)]
struct Page {
    anchors: BTreeSet<String>,
    /// The destinations of its links and images, without those on other sites.
    links: Vec<String>,
    blocks: Vec<CodeBlock>,
    inline_code: Vec<String>,
}

struct CodeBlock {
    language: String,
    text: String,
}

impl Page {
    fn read(path: &Path) -> Self {
        let markdown = fs::read_to_string(path).unwrap();
        let mut page = Self::default();
        let mut language = String::new();
        // This holds the text since the start of the latest heading or code block.
        let mut text = String::new();

        for event in Parser::new_ext(&markdown, Options::ENABLE_TABLES) {
            match event {
                Event::Start(Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. })
                    if !dest_url.contains("://") =>
                {
                    page.links.push(dest_url.into_string());
                }
                Event::Start(Tag::Heading { .. }) => text.clear(),
                Event::End(TagEnd::Heading(_)) => {
                    page.anchors.insert(anchor_of(&text));
                }
                Event::Start(Tag::CodeBlock(kind)) => {
                    text.clear();
                    language = match kind {
                        CodeBlockKind::Fenced(name) => name.into_string(),
                        CodeBlockKind::Indented => String::new(),
                    };
                }
                Event::End(TagEnd::CodeBlock) => page.blocks.push(CodeBlock {
                    language: language.clone(),
                    text: text.clone(),
                }),
                Event::Text(part) => text.push_str(&part),
                Event::Code(code) => {
                    text.push_str(&code);
                    page.inline_code.push(code.into_string());
                }
                _ => {}
            }
        }
        page
    }

    fn blocks_in(&self, language: &str) -> impl Iterator<Item = &str> {
        self.blocks
            .iter()
            .filter(move |block| block.language == language)
            .map(|block| block.text.as_str())
    }

    /// Returns the lines of its shell blocks, and the commands that its sentences and tables name.
    fn command_lines(&self) -> Vec<&str> {
        let in_scripts = self.blocks_in("sh").flat_map(str::lines);
        let in_sessions = self
            .blocks_in("console")
            .flat_map(str::lines)
            .filter_map(|line| line.strip_prefix("$ "));
        let in_text = self
            .inline_code
            .iter()
            .map(String::as_str)
            .filter(|code| code.starts_with("skep "));
        in_scripts.chain(in_sessions).chain(in_text).collect()
    }
}

/// Returns the anchor that GitHub gives a heading.
fn anchor_of(heading: &str) -> String {
    heading
        .to_lowercase()
        .replace(' ', "-")
        .chars()
        .filter(|letter| letter.is_alphanumeric() || matches!(letter, '-' | '_'))
        .collect()
}

fn in_repository(path: &str) -> PathBuf {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    root.join(path).canonicalize().unwrap()
}

/// Returns every page in `docs/`, by its path.
fn manual_pages() -> BTreeMap<PathBuf, Page> {
    walkdir::WalkDir::new(in_repository("docs"))
        .into_iter()
        .map(|entry| entry.unwrap().into_path())
        .filter(|path| path.extension().is_some_and(|ending| ending == "md"))
        .map(|path| (path.clone(), Page::read(&path)))
        .collect()
}

/// Returns the pages of the manual, the README and the changelog.
fn all_pages() -> BTreeMap<PathBuf, Page> {
    let mut pages = manual_pages();
    for path in ["README.md", "CHANGELOG.md"].map(in_repository) {
        let page = Page::read(&path);
        pages.insert(path, page);
    }
    pages
}

/// Returns the file that a link on the page at `from` leads to, if that file exists.
fn target_of(from: &Path, link: &str) -> Option<PathBuf> {
    let file = link.split_once('#').map_or(link, |(file, _)| file);
    if file.is_empty() {
        return Some(from.to_owned());
    }
    from.parent()?.join(file).canonicalize().ok()
}

#[track_caller]
fn assert_no_faults(faults: &[String]) {
    assert!(faults.is_empty(), "\n{}", faults.join("\n"));
}

#[test]
fn every_link_anchor_and_image_exists() {
    let pages = all_pages();
    let mut faults = Vec::new();

    for (path, page) in &pages {
        for link in &page.links {
            let Some(target) = target_of(path, link) else {
                faults.push(format!("{}: {link} names no file", path.display()));
                continue;
            };
            if let Some((_, anchor)) = link.split_once('#')
                && !pages
                    .get(&target)
                    .is_some_and(|linked| linked.anchors.contains(anchor))
            {
                faults.push(format!("{}: {link} names no heading", path.display()));
            }
        }
    }
    assert_no_faults(&faults);
}

/// The server has only the files of `docs/`, so any other link would be broken under Help.
#[test]
fn no_link_leads_out_of_the_manual() {
    let docs = in_repository("docs");
    let mut faults = Vec::new();

    for (path, page) in manual_pages() {
        for link in &page.links {
            if target_of(&path, link).is_some_and(|target| !target.starts_with(&docs)) {
                faults.push(format!("{}: {link}", path.display()));
            }
        }
    }
    assert_no_faults(&faults);
}

#[test]
fn the_contents_list_every_page() {
    let contents = in_repository("docs/README.md");
    // The many short pages on kinds of finding are listed in the reference.
    let mut listed: BTreeSet<PathBuf> = BTreeSet::new();
    for list in [&contents, &in_repository("docs/reference/findings.md")] {
        let links = Page::read(list).links;
        listed.extend(links.iter().filter_map(|link| target_of(list, link)));
    }

    let unlisted: Vec<String> = manual_pages()
        .into_keys()
        .filter(|path| *path != contents && !listed.contains(path))
        .map(|path| path.display().to_string())
        .collect();
    assert_no_faults(&unlisted);
}

/// Returns the words that a shell line gives to `skep` itself, if it calls `skep`.
fn skep_arguments(line: &str) -> Option<Vec<String>> {
    let words = shlex::split(line).unwrap_or_else(|| panic!("the quotes do not match in: {line}"));
    let position = (0..words.len()).find(|&index| {
        // The package's Unix user is called skep too, as in `sudo -u skep`.
        let is_user = index > 0 && matches!(words[index - 1].as_str(), "-u" | "-o" | "-g");
        !is_user && matches!(words[index].as_str(), "skep" | "target/release/skep")
    })?;

    let arguments = words
        .into_iter()
        .skip(position + 1)
        .take_while(|word| !matches!(word.as_str(), "--" | "<" | ">" | "|"));
    Some(arguments.collect())
}

/// Returns what `--help` prints for this command, if there is such a command.
fn help_of(command: &[String]) -> Option<String> {
    let (code, help, _) = outcome(Command::new(SKEP).args(command).arg("--help"));
    (code == 0).then_some(help)
}

/// Says whether a line of the help begins with this flag, as `-n, --ranks <RANKS>` does with two.
fn lists_flag(help: &str, flag: &str) -> bool {
    help.lines()
        .flat_map(|line| {
            line.split_whitespace()
                .take_while(|word| word.starts_with('-'))
        })
        .any(|word| word.split([',', '[', '=']).next() == Some(flag))
}

/// Returns the first of these arguments that is a command or a flag which `skep` does not have.
fn first_unknown(arguments: &[String]) -> Option<&str> {
    let mut help = help_of(&[]).unwrap();
    for (index, word) in arguments.iter().enumerate() {
        let takes_command = index == 0 || help.lines().any(|line| line == "Commands:");
        // A flag or a placeholder such as COMMAND ends the command's name.
        let is_name = word.starts_with(|letter: char| letter.is_ascii_lowercase());
        if !takes_command || !is_name {
            break;
        }
        let Some(next_help) = help_of(&arguments[..=index]) else {
            return Some(word);
        };
        help = next_help;
    }

    arguments
        .iter()
        .filter(|word| word.starts_with('-') && word.len() > 1)
        .map(|word| word.split_once('=').map_or(word.as_str(), |(flag, _)| flag))
        .find(|flag| *flag != "--help" && !lists_flag(&help, flag))
}

#[test]
fn every_command_and_flag_exists() {
    let mut pages = manual_pages();
    pages.insert("README.md".into(), Page::read(&in_repository("README.md")));
    let commands: BTreeSet<Vec<String>> = pages
        .values()
        .flat_map(Page::command_lines)
        .filter_map(skep_arguments)
        .collect();
    assert!(commands.len() > 100, "only {commands:?} were found");

    let mut faults = Vec::new();
    for arguments in &commands {
        if let Some(unknown) = first_unknown(arguments) {
            faults.push(format!(
                "skep {}: there is no {unknown}",
                arguments.join(" ")
            ));
        }
    }
    assert_no_faults(&faults);
}

#[test]
fn the_check_of_commands_notices_a_wrong_command_or_flag() {
    for (line, expected) in [
        ("skep ran solve.c", "ran"),
        ("sudo -u skep skep admin bakup -", "bakup"),
        ("skep run solve.c -n 4 --rank 2", "--rank"),
    ] {
        let arguments = skep_arguments(line).unwrap();
        assert_eq!(first_unknown(&arguments), Some(expected));
    }
}

/// `skep simulate` reads the whole configuration file, but starts no server and contacts no host.
#[test]
fn every_toml_block_is_a_valid_configuration() {
    let folder = tempfile::tempdir().unwrap();
    let one_job = "1 0 0 10 1 -1 -1 1 10 -1 1 1 1 1 1 1 -1 -1\n";
    fs::write(folder.path().join("trace.swf"), one_job).unwrap();
    let mut checked = 0;
    let mut faults = Vec::new();

    for (path, page) in manual_pages() {
        for block in page.blocks_in("toml") {
            // This is part of an assignment, and skep-courses has the test that reads it.
            if block.contains("[[check]]") {
                continue;
            }
            fs::write(folder.path().join("skep.toml"), block).unwrap();
            let (code, _, errors) = outcome(
                Command::new(SKEP)
                    .args(["simulate", "trace.swf", "--config", "skep.toml"])
                    .current_dir(folder.path()),
            );
            if code != 0 {
                faults.push(format!("{}:\n{block}{errors}", path.display()));
            }
            checked += 1;
        }
    }
    assert!(checked > 10, "only {checked} blocks were found");
    assert_no_faults(&faults);
}

fn with_single_spaces(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}

#[test]
fn the_tutorial_quotes_its_program_as_it_is() {
    let program = with_single_spaces(include_str!("../examples/add.c"));
    let tutorial = Page::read(&in_repository("docs/tutorial.md"));
    let quotes: Vec<&str> = tutorial.blocks_in("c").collect();

    assert!(!quotes.is_empty());
    for quote in quotes {
        assert!(
            program.contains(&with_single_spaces(quote)),
            "add.c lacks:\n{quote}"
        );
    }
}

/// A command of the tutorial, with the lines that the tutorial shows beneath it.
struct Step<'a> {
    command: &'a str,
    shown: Vec<&'a str>,
}

fn steps_of(page: &Page) -> Vec<Step<'_>> {
    let mut steps: Vec<Step> = Vec::new();
    for line in page.blocks_in("console").flat_map(str::lines) {
        match line.strip_prefix("$ ") {
            Some(command) => steps.push(Step {
                command,
                shown: Vec::new(),
            }),
            None => steps.last_mut().unwrap().shown.push(line),
        }
    }
    steps
}

/// Says whether a printed line holds the shown one, in which `…` stands for any text.
fn line_matches(printed: &str, shown: &str) -> bool {
    let printed = with_single_spaces(printed);
    let mut rest = printed.as_str();
    for part in shown.split('…').map(with_single_spaces) {
        let Some((_, after)) = rest.split_once(&part) else {
            return false;
        };
        rest = after;
    }
    true
}

/// Runs the step in a shell where `skep` is the binary under test, logged in as `user`.
fn check_step(step: &Step, cluster: &Cluster, user: &User, folder: &Path) {
    let script = format!("skep() {{ \"$SKEP_BINARY\" \"$@\"; }}\n{}", step.command);
    let (code, output, errors) = outcome(
        Command::new("bash")
            .args(["-c", &script])
            .env("SKEP_BINARY", SKEP)
            .env("SKEP_URL", &cluster.url)
            .env("SKEP_TOKEN", &user.token)
            .current_dir(folder),
    );
    let printed = output + &errors;

    // A step that shows output may fail on purpose, as the deadlock does.
    assert!(
        code == 0 || !step.shown.is_empty(),
        "{} failed:\n{printed}",
        step.command
    );
    for shown in &step.shown {
        assert!(
            printed.lines().any(|line| line_matches(line, shown)),
            "{} did not print {shown:?}, but:\n{printed}",
            step.command
        );
    }
}

#[test]
fn the_tutorials_commands_print_what_it_shows() {
    let cluster = Cluster::start();
    let ada = cluster.user("ada");
    let folder = tempfile::tempdir().unwrap();

    // The reader has run these two examples in the browser, which put copies in their home folder.
    let browser = cluster.anonymous().log_in("ada");
    for example in ["/examples/add.c", "/examples/pi.c"] {
        let job = browser.form(example, &[]).leads_to_job();
        ada.ends(job, "completed");
    }

    let tutorial = Page::read(&in_repository("docs/tutorial.md"));
    let steps = steps_of(&tutorial);
    assert!(!steps.is_empty());
    for step in &steps {
        check_step(step, &cluster, &ada, folder.path());
    }
}

//! Reads the file of `srun --multi-prog`, whose lines each give a range of tasks and their command.

use anyhow::{Context, bail};

/// Returns the command of each task. `extra` are arguments that every command gets after its own.
pub(super) fn commands(
    text: &str,
    tasks: u32,
    extra: &[String],
) -> anyhow::Result<Vec<Vec<String>>> {
    let mut commands: Vec<Option<Vec<String>>> = vec![None; tasks as usize];
    for (line, number) in text.replace("\\\n", "").lines().zip(1..) {
        if line.trim_start().starts_with('#') {
            continue;
        }
        let words = split(line);
        let Some((list, command)) = words.split_first() else {
            continue;
        };
        let named_tasks = match task_list(list, tasks) {
            Some(named_tasks) if !command.is_empty() => named_tasks,
            _ => bail!("line {number} is not a list of tasks and then a program"),
        };

        for (offset, task) in named_tasks.into_iter().enumerate() {
            // The first line that names a task counts, which makes `*` stand for the rest.
            if commands[task as usize].is_none() {
                let mut words = fill_in(command, task, offset);
                words.extend_from_slice(extra);
                commands[task as usize] = Some(words);
            }
        }
    }

    commands
        .into_iter()
        .enumerate()
        .map(|(task, command)| {
            command.with_context(|| format!("it has no program for task {task}"))
        })
        .collect()
}

/// Replaces `%t` by the task's number, and `%o` by its offset within its line's list of tasks.
fn fill_in(command: &[String], task: u32, offset: usize) -> Vec<String> {
    let task = task.to_string();
    let offset = offset.to_string();
    command
        .iter()
        .map(|word| word.replace("%t", &task).replace("%o", &offset))
        .collect()
}

/// Splits a line into words. Slurm knows single quotes and backslashes here, and takes a double
/// quote for an ordinary character.
fn split(line: &str) -> Vec<String> {
    let mut words = Vec::new();
    let mut word: Option<String> = None;
    let mut is_quoted = false;
    let mut characters = line.chars();
    while let Some(character) = characters.next() {
        match character {
            '\'' => {
                is_quoted = !is_quoted;
                word.get_or_insert_default();
            }
            '\\' if !is_quoted => word.get_or_insert_default().extend(characters.next()),
            _ if character.is_whitespace() && !is_quoted => words.extend(word.take()),
            _ => word.get_or_insert_default().push(character),
        }
    }
    words.extend(word);
    words
}

/// Reads `0,2-5` or `*`, and leaves out the tasks that the step does not have.
fn task_list(list: &str, tasks: u32) -> Option<Vec<u32>> {
    if list == "*" {
        return Some((0..tasks).collect());
    }

    let mut named = Vec::new();
    for range in list.split(',') {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        let first: u32 = first.parse().ok()?;
        let last: u32 = last.parse().ok()?;
        named.extend(first..=last.min(tasks - 1));
    }
    Some(named)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_with_windows_line_ends_and_comments_is_read() {
        let found = commands("# tasks\r\n0 a 'b c'\r\n\r\n2-3 d %t %o\r\n* e\r\n", 4, &[]).unwrap();
        assert_eq!(
            found,
            [
                vec!["a", "b c"],
                vec!["e"],
                vec!["d", "2", "0"],
                vec!["d", "3", "1"]
            ]
        );
    }

    #[test]
    fn a_task_without_a_program_is_named() {
        assert_eq!(
            commands("0 a", 2, &[]).unwrap_err().to_string(),
            "it has no program for task 1"
        );
    }
}

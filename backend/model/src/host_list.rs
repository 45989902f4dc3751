//! Slurm's short form for a list of nodes.

const MAX_HOSTS: usize = 10_000;

/// Expands a list such as `bee[01-03,7],wasp`. Returns `None` if it is malformed, empty or too long.
pub fn parse_host_list(text: &str) -> Option<Vec<String>> {
    let mut is_in_brackets = false;
    let items = text.split(|character| {
        is_in_brackets ^= matches!(character, '[' | ']');
        character == ',' && !is_in_brackets
    });

    let mut hosts = Vec::new();
    for item in items.filter(|item| !item.is_empty()) {
        let Some((before, rest)) = item.split_once('[') else {
            hosts.push(item.to_owned());
            continue;
        };
        let (ranges, after) = rest.split_once(']')?;
        for range in ranges.split(',') {
            let (first, last) = range.split_once('-').unwrap_or((range, range));
            let width = first.len().min(20);
            let room = MAX_HOSTS.checked_sub(hosts.len())?;
            let numbers = first.parse::<u64>().ok()?..=last.parse().ok()?;
            hosts.extend(
                numbers
                    .take(room + 1)
                    .map(|number| format!("{before}{number:0width$}{after}")),
            );
        }
    }
    (1..=MAX_HOSTS).contains(&hosts.len()).then_some(hosts)
}

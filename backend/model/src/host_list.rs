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

/// Hosts whose names differ only in the number at their end.
struct NumberedHosts<'a> {
    prefix: &'a str,
    /// The first and the last number of each run, as they are written.
    runs: Vec<(&'a str, &'a str)>,
}

impl<'a> NumberedHosts<'a> {
    fn add(&mut self, number: &'a str) {
        if let Some((first, last)) = self.runs.last_mut()
            && let Ok(previous) = last.parse::<u32>()
            && format!("{:0width$}", u64::from(previous) + 1, width = first.len()) == number
        {
            *last = number;
        } else {
            self.runs.push((number, number));
        }
    }

    fn write(&self) -> String {
        let write_run = |&(first, last): &(&str, &str)| {
            if first == last {
                first.to_owned()
            } else {
                format!("{first}-{last}")
            }
        };
        match self.runs[..] {
            [(first, last)] if first == last => format!("{}{first}", self.prefix),
            _ => {
                let runs: Vec<String> = self.runs.iter().map(write_run).collect();
                format!("{}[{}]", self.prefix, runs.join(","))
            }
        }
    }
}

/// Writes hosts in the short form, such as `bee[1-3,7],wasp`. Their order is kept.
pub fn write_host_list<'a>(hosts: impl IntoIterator<Item = &'a str>) -> String {
    let mut groups: Vec<NumberedHosts> = Vec::new();
    for host in hosts {
        let prefix = host.trim_end_matches(|character: char| character.is_ascii_digit());
        let number = &host[prefix.len()..];
        match groups.last_mut() {
            Some(group)
                if group.prefix == prefix && !number.is_empty() && !group.runs[0].0.is_empty() =>
            {
                group.add(number);
            }
            _ => groups.push(NumberedHosts {
                prefix,
                runs: vec![(number, number)],
            }),
        }
    }
    let written: Vec<String> = groups.iter().map(NumberedHosts::write).collect();
    written.join(",")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_list_is_written_as_slurm_writes_it_and_is_read_back() {
        let hosts = [
            "bee2", "bee1", "bee3", "bee4", "bee", "bee09", "bee10", "w9", "w10", "x1",
        ];
        let list = write_host_list(hosts);
        assert_eq!(list, "bee[2,1,3-4],bee,bee[09-10],w[9-10],x1");
        assert_eq!(parse_host_list(&list).unwrap(), hosts);
    }
}

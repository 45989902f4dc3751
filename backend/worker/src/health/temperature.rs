//! Reads the machine's temperature sensors.

use std::fs;
use std::ops::Range;
use std::path::{Path, PathBuf};

/// A sensor that is not wired up gives one of its extremes.
const BELIEVABLE_MILLIDEGREES: Range<i32> = 1..127_000;

/// Returns the file of each device's first sensor, which for a processor is the whole package's.
/// Disks are left out, since asking one would wake it.
pub(super) fn find_sensors(classes: &Path) -> Vec<PathBuf> {
    let monitors = entries(&classes.join("hwmon"))
        .filter(|device| !is_disk(device))
        .map(|device| device.join("temp1_input"));
    let zones = entries(&classes.join("thermal")).map(|zone| zone.join("temp"));
    monitors.chain(zones).filter(|file| file.exists()).collect()
}

/// Returns the highest reading in degrees Celsius, to one decimal place.
pub(super) fn hottest(sensors: &[PathBuf]) -> Option<f64> {
    let millidegrees = sensors
        .iter()
        .filter_map(|file| fs::read_to_string(file).ok()?.trim().parse::<i32>().ok())
        .filter(|reading| BELIEVABLE_MILLIDEGREES.contains(reading))
        .max()?;
    Some(f64::from(millidegrees / 100) / 10.0)
}

fn entries(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(folder)
        .into_iter()
        .flatten()
        .flatten()
        .map(|entry| entry.path())
}

fn is_disk(device: &Path) -> bool {
    fs::read_to_string(device.join("name"))
        .is_ok_and(|name| matches!(name.trim(), "drivetemp" | "nvme"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_temperature_is_that_of_the_hottest_believable_sensor() {
        let classes = tempfile::tempdir().unwrap();
        assert_eq!(hottest(&find_sensors(classes.path())), None);

        for (file, text) in [
            ("hwmon/0/temp1_input", "61250\n"),
            ("hwmon/1/temp1_input", "127000\n"),
            ("hwmon/2/temp1_input", "70000\n"),
            ("hwmon/2/name", "nvme\n"),
            ("thermal/0/temp", "40000\n"),
        ] {
            fs::create_dir_all(classes.path().join(file).parent().unwrap()).unwrap();
            fs::write(classes.path().join(file), text).unwrap();
        }
        assert_eq!(hottest(&find_sensors(classes.path())), Some(61.2));
    }
}

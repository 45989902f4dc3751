//! Checks that a recipe names only packages. The server has done so too, but it is here that the
//! words reach programs that have a network.

use anyhow::ensure;
use skep_model::Recipe;

/// pip and micromamba take a word that ends like this for the name of a file.
const FILE_ENDINGS: [&str; 13] = [
    ".whl", ".zip", ".tar", ".gz", ".tgz", ".bz2", ".tbz", ".xz", ".txz", ".tlz", ".lz", ".lzma",
    ".conda",
];

// None of these has what a URL, a path, a channel or a variable needs.
const CONDA_PUNCTUATION: &str = " ._-*+!<>=~,|";
const PIP_PUNCTUATION: &str = " ._-*+!<>=~,()[]";
const MARKER_PUNCTUATION: &str = " ._-*+!<>=~,()'\"";

pub(super) fn check(recipe: &Recipe) -> anyhow::Result<()> {
    for spec in &recipe.conda {
        ensure!(
            is_package(spec, CONDA_PUNCTUATION),
            "{spec:?} is not the name of a conda package."
        );
    }
    for requirement in recipe.pip.iter().chain(&recipe.constraints) {
        let (package, marker) = requirement.split_once(';').unwrap_or((requirement, ""));
        ensure!(
            is_package(package, PIP_PUNCTUATION) && has_only(marker, MARKER_PUNCTUATION),
            "{requirement:?} is not the name of a Python package."
        );
    }
    for wheel in &recipe.wheels {
        ensure!(
            wheel.file_name().ends_with(".whl"),
            "\"{wheel}\" is not a wheel."
        );
    }
    ensure!(
        recipe.packed.is_none() || recipe.conda.is_empty(),
        "Conda's packages cannot be added to a packed environment. Pack it with them, or add them \
         with pip."
    );
    Ok(())
}

fn is_package(text: &str, punctuation: &str) -> bool {
    let lower_case = text.to_ascii_lowercase();
    let names_a_file = lower_case
        .split([' ', '['])
        .any(|word| FILE_ENDINGS.iter().any(|ending| word.ends_with(ending)));
    text.starts_with(|first: char| first.is_ascii_alphanumeric() || first == '_')
        && has_only(text, punctuation)
        && !names_a_file
}

pub(super) fn has_only(text: &str, punctuation: &str) -> bool {
    text.chars()
        .all(|character| character.is_ascii_alphanumeric() || punctuation.contains(character))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn accepts(conda: &str, pip: &str) -> bool {
        check(&Recipe {
            conda: vec![conda.into()],
            pip: vec![pip.into()],
            ..Recipe::default()
        })
        .is_ok()
    }

    #[test]
    fn only_names_and_versions_pass() {
        assert!(accepts(
            "_openmp_mutex=4.5=2_gnu",
            "dask[array]>=2,!=2.1; python_version > \"3.9\""
        ));
        assert!(accepts("hdf5 1.14.*|1.12.* mpi_*", "torch==2.4.0+cpu"));

        for conda in [
            "",
            "-cother",
            "other::numpy",
            "numpy[url=x]",
            "http://host/a",
            "./a",
            "a-1-0.conda",
            "a\n-c b",
        ] {
            assert!(!accepts(conda, "numpy"), "{conda}");
        }
        for pip in [
            "",
            "--pre",
            ".",
            "a @ http://host/a",
            "a.tar.gz",
            "a.ZIP[b]",
            "a/b",
            "a==${HOME}",
            "a; b\n-i c",
            "a; b == '${HOME}'",
        ] {
            assert!(!accepts("numpy", pip), "{pip}");
        }
    }
}

//! Tests of the reading of lists of packages, and of the choice of a job's environment.

use skep_model::{Recipe, WantedEnvironment};

use super::*;
use crate::tests::{FIND_MAIN, Files, MAIN, inputs_of, planned};

const HASH: &str = "0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef";
const WHEEL: &str = "wheels/my_lib-1.0-py3-none-any.whl";

/// Reads the first of the files.
fn read(files: Files) -> Result<Reading, String> {
    let scratch = tempfile::tempdir().unwrap();
    let inputs = inputs_of(files, scratch.path());
    read_recipe(&inputs[0], &inputs).map_err(|refusal| refusal.to_string())
}

fn requested(packages: &[&str], files: Files) -> Result<Recipe, String> {
    let scratch = tempfile::tempdir().unwrap();
    let packages: Vec<String> = packages.iter().map(|&text| text.into()).collect();
    let reading = read_request(&packages, false, &inputs_of(files, scratch.path()));
    reading
        .map(|reading| reading.recipe)
        .map_err(|refusal| refusal.to_string())
}

/// Returns the file or the name of the environment that a job asks for.
fn chosen(spec: &str, files: Files) -> Option<String> {
    planned(spec, files)
        .unwrap()
        .0
        .environment
        .map(|wanted| match wanted {
            WantedEnvironment::Named(name) => name,
            WantedEnvironment::Described { file, .. } => file.to_string(),
        })
}

#[test]
fn requirements_read_alike_however_they_were_saved() {
    let text = format!(
        "-i https://pypi.org/simple\n--only-binary=:all:\n\
         # For the plots\nnumpy == 2.1.0 \\\n    --hash=sha256:{HASH}\n    # via scipy\n\n\
         dask[array, bag] (>=2024, <2026)  # why\ntomli;python_version<\"3.11\"\npywin32==306\n"
    );
    let windows = text.replace('\n', "\r\n");
    let marked = format!("\u{feff}{windows}");
    let utf_16: Vec<u8> = marked.encode_utf16().flat_map(u16::to_le_bytes).collect();
    let old_mac = text.replace('\n', "\r");

    for bytes in [
        text.as_bytes(),
        windows.as_bytes(),
        marked.as_bytes(),
        &utf_16,
        old_mac.as_bytes(),
    ] {
        let reading = read(&[("requirements.txt", bytes)]).unwrap();
        assert_eq!(
            reading.recipe.pip,
            [
                "numpy==2.1.0",
                "dask[array,bag]>=2024,<2026",
                "tomli; python_version<\"3.11\""
            ]
        );
        assert_eq!(reading.recipe.hashes["numpy"], [HASH]);
        assert!(reading.notes[0].ends_with("left out: pywin32."));
    }
}

#[test]
fn a_pin_of_mpi4py_is_kept_only_if_a_wheel_can_meet_it() {
    for pin in ["mpi4py==3.1.4", "mpi4py==4.0.3"] {
        let reading = read(&[("requirements.txt", format!("six\n{pin}").as_bytes())]).unwrap();
        assert_eq!(reading.recipe.pip, ["six"]);
        assert!(reading.notes[0].starts_with(pin));
    }
    for line in [
        "mpi4py==4.1.0",
        "mpi4py==4.*",
        "mpi4py>=3.1",
        "mpi4py-fft==2.0.6",
    ] {
        let reading = read(&[("requirements.txt", line.as_bytes())]).unwrap();
        assert_eq!(reading.recipe.pip, [line]);
    }

    let own_wheel = "mpi4py-3.1.4-cp311-cp311-linux_x86_64.whl";
    let reading = read(&[("requirements.txt", b"mpi4py==3.1.4"), (own_wheel, b"")]).unwrap();
    assert_eq!(reading.recipe.pip, ["mpi4py==3.1.4"]);
}

#[test]
fn includes_and_wheels_come_from_the_jobs_files() {
    let recipe = read(&[
        (
            "app/requirements.txt",
            b"-r ../base.txt\n--constraint=pins.txt\nscipy",
        ),
        (
            "base.txt",
            b"numpy\n-r app/requirements.txt\n./wheels/my_lib-1.0-py3-none-any.whl",
        ),
        ("app/pins.txt", b"numpy<2\n-r more.txt"),
        ("app/more.txt", b"six==1.16"),
        (WHEEL, b""),
        (".venv/pip-24.0-py3-none-any.whl", b""),
    ])
    .unwrap()
    .recipe;

    assert_eq!(recipe.pip, ["numpy", "my_lib==1.0", "scipy"]);
    assert_eq!(recipe.constraints, ["numpy<2", "six==1.16"]);
    assert_eq!(recipe.wheels, [WHEEL.parse().unwrap()]);
}

#[test]
fn what_is_not_a_package_is_refused_with_its_line() {
    for (line, reason) in [
        ("https://example.org/a.whl", "is a URL"),
        ("a @ git+https://example.org/a#egg=a", "is a URL"),
        (
            "numpy @ file:///croot/numpy/work",
            "pip list --format=freeze",
        ),
        ("-r https://example.org/more.txt", "is a URL"),
        ("-r ../more.txt", "was not sent"),
        ("-c /more.txt", "was not sent"),
        ("../lib", "is a path"),
        ("a-1.0.tar.gz", "is a path"),
        ("a==1+b.zip", "is a path"),
        ("-e .", "from a folder"),
        ("--extra-index-url=https://example.org", "names an index"),
        ("numpy -i https://example.org", "names an index"),
        ("numpy --config-settings=a=b", "has an option"),
        ("a; os_name == \"x --no-binary y\"", "no valid marker"),
        ("a; os_name == \"${HOME}\"", "no valid marker"),
        ("numpy --hash=md5:00", "not sha256"),
        ("numpy=1.26.4=py311_0", "writes a version with =="),
        ("numpy scipy", "one package on each line"),
    ] {
        let refusal =
            read(&[("requirements.txt", format!("six\n\n{line}\n").as_bytes())]).unwrap_err();
        assert!(
            refusal.starts_with(&format!("requirements.txt, line 3: \"{line}\"")),
            "{refusal}"
        );
        assert!(refusal.contains(reason), "{refusal}");
    }
}

#[test]
fn an_environment_file_gives_both_kinds_of_package() {
    let text = "\u{feff}name: lab\r\nchannels: [conda-forge, nodefaults]\r\ndependencies:\r\n\
        - python=3.12  # the newest\r\n- conda-forge::NumPy >= 2, <3\r\n- hdf5=*=mpi_openmpi*\r\n\
        - gsl 2.7.*\r\n- pip:\r\n  - tqdm>=4\r\n  - -r more.txt\r\nprefix: C:\\Users\\ada\\lab\r\n";
    let reading = read(&[("environment.yml", text.as_bytes()), ("more.txt", b"six")]).unwrap();

    assert_eq!(
        reading.recipe.conda,
        [
            "python=3.12",
            "numpy>=2,<3",
            "hdf5=*=mpi_openmpi*",
            "gsl 2.7.*",
            "pip"
        ]
    );
    assert_eq!(reading.recipe.pip, ["tqdm>=4", "six"]);
    assert!(reading.notes.is_empty());
}

#[test]
fn an_export_keeps_its_builds_only_if_they_can_exist_here() {
    let linux =
        "channels:\n  - conda-forge\ndependencies:\n  - ca-certificates=2024.8.30=hbcca054_0\n";
    let windows = format!("{linux}  - vc=14.3=h8a93ad2_21\n");

    let conda = |text: &str| read(&[("lab.yaml", text.as_bytes())]).unwrap().recipe.conda;
    assert_eq!(conda(linux), ["ca-certificates=2024.8.30=hbcca054_0"]);
    assert_eq!(conda(&windows), ["ca-certificates=2024.8.30"]);
}

#[test]
fn an_environment_file_names_no_other_source() {
    for (text, reason) in [
        (
            "channels:\n- bioconda\ndependencies: [a]",
            "line 2: \"bioconda\" is another channel",
        ),
        (
            "dependencies:\n- a\n- bioconda::b",
            "line 3: \"bioconda::b\" names a channel",
        ),
        (
            "dependencies:\n- https://example.org/a.conda",
            "is a URL or a path",
        ),
        ("dependencies:\n- a[channel=b]", "is not a package"),
        ("dependencies:\n- --channel=b", "is not a package"),
        (
            "dependencies:\n- pip:\n  - a\n  - -i https://example.org",
            "line 4: \"-i",
        ),
        ("dependencies:\n- numpy: 2", "only pip may have a colon"),
        ("dependancies:\n- a", "lists no packages"),
        ("dependencies:\n- a\n- [b", "line 3"),
    ] {
        let refusal = read(&[("environment.yml", text.as_bytes())]).unwrap_err();
        assert!(refusal.contains(reason), "{refusal}");
    }
}

#[test]
fn a_request_has_typed_packages_or_files() {
    assert_eq!(
        requested(&["numpy>=2"], &[(WHEEL, b"")]).unwrap().pip,
        ["my_lib==1.0", "numpy>=2"]
    );
    assert_eq!(
        requested(&["python=3.12", "gsl"], &[]).unwrap().conda,
        ["python=3.12", "gsl"]
    );
    let with_pins = requested(
        &[],
        &[
            ("a.txt", b"six\n-c b.txt"),
            ("b.txt", b"numpy<2"),
            (WHEEL, b""),
        ],
    );
    assert_eq!(with_pins.unwrap().pip, ["six"]);

    assert!(
        requested(&[], &[])
            .unwrap_err()
            .contains("nothing to install")
    );
    assert!(
        requested(&["six\n--pre"], &[])
            .unwrap_err()
            .contains("has an option")
    );
    assert!(
        requested(&[], &[("lab.tar.gz", b"PK")])
            .unwrap_err()
            .contains("conda pack")
    );
    assert!(
        check_name("none").is_err()
            && check_name("lab.yml").is_err()
            && check_name("py3.12").is_ok()
    );
}

#[test]
fn a_python_project_gets_the_file_that_is_nearest_to_its_program() {
    let files: Files = &[
        ("requirements.txt", b"numpy\r\n"),
        ("docs/requirements.txt", b"-e ."),
        ("sim/main.py", b"import mpi4py"),
    ];
    assert_eq!(chosen("{}", files).unwrap(), "requirements.txt");
    assert_eq!(planned("{}", files).unwrap().0.name, "main.py");
    assert_eq!(chosen(r#"{"environment": "none"}"#, files), None);
    assert_eq!(chosen(r#"{"environment": "lab"}"#, files).unwrap(), "lab");

    let refusal = planned(r#"{"environment": "docs/requirements.txt"}"#, files).unwrap_err();
    assert!(
        refusal.starts_with("docs/requirements.txt, line 1"),
        "{refusal}"
    );
    assert_eq!(
        chosen(
            "{}",
            &[("a.py", b""), ("requirements.txt", b"# nothing yet")]
        ),
        None
    );
}

#[test]
fn a_compiled_project_gets_its_requirements_only_if_it_runs_python() {
    let files: Files = &[
        ("heat.c", MAIN),
        ("plot.py", b""),
        ("requirements.txt", b"matplotlib"),
    ];
    assert_eq!(chosen(FIND_MAIN, files), None);
    assert!(
        planned(FIND_MAIN, files)
            .unwrap()
            .1
            .contains("is not installed")
    );

    let with_plot = r#"{"command": "mpirun ./heat && python3 plot.py"}"#;
    assert_eq!(chosen(with_plot, files).unwrap(), "requirements.txt");
}

#[test]
fn without_micromamba_an_environment_file_gives_way_where_it_can() {
    let conda: (&str, &[u8]) = ("environment.yml", b"dependencies: [gsl]");
    assert_eq!(chosen("{}", &[("heat.c", MAIN), conda]), None);
    assert_eq!(
        chosen("{}", &[("a.py", b""), conda]).unwrap(),
        "environment.yml"
    );
    assert_eq!(
        chosen("{}", &[("a.py", b""), conda, ("requirements.txt", b"six")]).unwrap(),
        "requirements.txt"
    );
}

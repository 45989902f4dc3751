//! Rewrites the common flags of Intel's compilers for GCC.
//!
//! A flag that changes what a program computes is translated. One that only tunes it, or asks for reports, is
//! dropped. Any other is left for GCC to refuse.

use std::ffi::OsString;

use skep_model::CompiledLanguage;

/// GCC's own options whose value is the next word, which must not be taken for a flag.
const GCC_WITH_VALUE: [&str; 8] = [
    "-o",
    "-x",
    "-MF",
    "-MT",
    "-MQ",
    "-Xlinker",
    "-Xassembler",
    "-Xpreprocessor",
];

/// Intel's options that always have a value, as the next word or after `=`.
const WITH_VALUE: [&str; 12] = [
    "-fp-model",
    "-fp-speculation",
    "-diag-disable",
    "-diag-enable",
    "-diag-error",
    "-real-size",
    "-integer-size",
    "-double-size",
    "-convert",
    "-assume",
    "-module",
    "-mcmodel",
];

/// Options whose value may be left out, each with the words that can be its value.
const WITH_OPTIONAL_VALUE: [(&str, &str); 7] = [
    (
        "-check",
        "all none bounds nobounds uninit pointers noarg_temp_created format output_conversion stack shape",
    ),
    (
        "-warn",
        "all none declarations unused nounused interfaces nointerfaces errors general usage alignments",
    ),
    ("-debug", "all none full minimal extended inline-debug-info"),
    ("-stand", "f90 f95 f03 f08 f18 none"),
    (
        "-align",
        "all none dcommons commons array16byte array32byte array64byte array128byte records",
    ),
    ("-extend-source", "72 80 132"),
    ("-heap-arrays", ""),
];

const DROPPED: [&str; 40] = [
    "-xhost",
    "-xHost",
    "-ip",
    "-no-ip",
    "-no-ipo",
    "-fno-alias",
    "-fno-fnalias",
    "-ansi-alias",
    "-vec",
    "-no-vec",
    "-simd",
    "-parallel",
    "-static-intel",
    "-shared-intel",
    "-prec-div",
    "-no-prec-div",
    "-prec-sqrt",
    "-no-prec-sqrt",
    "-ftz",
    "-no-ftz",
    "-fp-speculation",
    "-warn",
    "-stand",
    "-align",
    "-heap-arrays",
    "-nofor-main",
    "-i4",
    "-r4",
    "-mkl",
    "-qmkl",
    "-limf",
    "-lsvml",
    "-lirc",
    "-lifcore",
    "-no-multibyte-chars",
    "-unroll",
    "-unroll-aggressive",
    "-fpe3",
    "-nologo",
    "-qno-openmp",
];
const DROPPED_STARTS: [&str; 17] = [
    "-xSSE",
    "-xAVX",
    "-xCORE",
    "-xCOMMON",
    "-xMIC",
    "-axSSE",
    "-axAVX",
    "-axCORE",
    "-axCOMMON",
    "-ipo",
    "-qopt-",
    "-qno-opt-",
    "-opt-report",
    "-vec-report",
    "-diag-",
    "-fimf-",
    "-wd",
];

#[derive(Default)]
pub(super) struct Translation {
    pub words: Vec<OsString>,
    translated: Vec<String>,
    dropped: Vec<String>,
}

impl Translation {
    pub fn note(&self) -> Option<String> {
        let mut parts = self.translated.clone();
        if !self.dropped.is_empty() {
            parts.push(format!("left out: {}", self.dropped.join(" ")));
        }
        (!parts.is_empty()).then(|| {
            format!(
                "Flags of Intel's compilers were rewritten for GCC; {}.",
                parts.join("; ")
            )
        })
    }
}

pub(super) fn translate(given: Vec<OsString>, language: CompiledLanguage) -> Translation {
    let mut translation = Translation::default();
    let mut words = given.into_iter().peekable();
    while let Some(word) = words.next() {
        let Some(flag) = word
            .to_str()
            .filter(|flag| flag.starts_with('-') && !flag.starts_with("-mcmodel="))
        else {
            translation.words.push(word);
            continue;
        };
        if GCC_WITH_VALUE.contains(&flag) {
            translation.words.push(word);
            translation.words.extend(words.next());
            continue;
        }

        let (name, attached) = flag
            .split_once('=')
            .map_or((flag, None), |(name, value)| (name, Some(value)));
        let name = name.replace('_', "-");
        let separate =
            words.next_if(|next| attached.is_none() && is_value_of(&name, &next.to_string_lossy()));
        let value = separate
            .as_ref()
            .map(|value| value.to_string_lossy().into_owned());
        let typed = value
            .as_ref()
            .map_or(flag.to_owned(), |value| format!("{flag} {value}"));

        match for_gcc(
            &name,
            attached.or(value.as_deref()).unwrap_or_default(),
            language,
        ) {
            None => translation.words.extend([word].into_iter().chain(separate)),
            Some(flags) if flags.is_empty() => translation.dropped.push(typed),
            Some(flags) => {
                translation
                    .translated
                    .push(format!("{typed} became {}", flags.join(" ")));
                translation.words.extend(flags.into_iter().map(Into::into));
            }
        }
    }
    translation
}

fn is_value_of(name: &str, next: &str) -> bool {
    let optional = WITH_OPTIONAL_VALUE
        .iter()
        .find(|(option, _)| *option == name);
    let is_listed = |(_, values): &(&str, &str)| {
        next.parse::<u32>().is_ok()
            || next
                .split(',')
                .all(|item| values.split(' ').any(|value| value == item))
    };
    WITH_VALUE.contains(&name) || optional.is_some_and(is_listed)
}

/// Returns the flags that take this one's place, or `None` if it is to stay.
fn for_gcc(name: &str, value: &str, language: CompiledLanguage) -> Option<Vec<String>> {
    let is_fortran = language == CompiledLanguage::Fortran;
    let flags = match (name, value) {
        ("-qopenmp" | "-openmp" | "-fiopenmp" | "-liomp5", _) => "-fopenmp",
        ("-qopenmp-simd", _) => "-fopenmp-simd",
        ("-fast", _) => "-O3",
        ("-no-ansi-alias", _) => "-fno-strict-aliasing",
        ("-fp-model", _) if value.starts_with("fast") => "",
        ("-fp-model", _) => "-ffp-contract=off",
        ("-no-fma", _) => "-ffp-contract=off",
        ("-restrict", _) if language == CompiledLanguage::Cxx => "-Drestrict=__restrict__",
        ("-restrict", _) => "",
        ("-debug", _) => "-g",
        ("-traceback", _) if is_fortran => "-fbacktrace",
        ("-traceback", _) => "",
        ("-mcmodel", _) => return Some(vec![format!("-mcmodel={value}")]),
        _ if DROPPED.contains(&name)
            || DROPPED_STARTS.iter().any(|start| name.starts_with(start)) =>
        {
            ""
        }
        _ if name
            .strip_prefix("-unroll")
            .is_some_and(|times| times.parse::<u32>().is_ok()) =>
        {
            ""
        }
        _ if is_fortran => return for_gfortran(name, value),
        _ => return None,
    };
    Some(flags.split_whitespace().map(String::from).collect())
}

fn for_gfortran(name: &str, value: &str) -> Option<Vec<String>> {
    let flags = match (name, value) {
        // Alone, the first of these would also make double precision twice as long.
        ("-r8" | "-autodouble", _) | ("-real-size", "64") => "-fdefault-real-8 -fdefault-double-8",
        ("-r16", _) | ("-real-size", "128") => "-fdefault-real-16 -fdefault-double-8",
        ("-i8", _) | ("-integer-size", "64") => "-fdefault-integer-8",
        ("-real-size" | "-integer-size", "32") | ("-double-size", "64") => "",
        ("-fpp", _) => "-cpp",
        ("-free" | "-FR" | "-nofixed", _) => "-ffree-form",
        ("-fixed" | "-FI", _) => "-ffixed-form",
        ("-132", _) | ("-extend-source", "" | "132") => "-ffixed-line-length-132",
        ("-80", _) | ("-extend-source", "80") => "-ffixed-line-length-80",
        ("-72", _) | ("-extend-source", "72") => "",
        ("-convert", "big_endian") => "-fconvert=big-endian",
        ("-convert", "little_endian") => "-fconvert=little-endian",
        ("-convert", "native") => "",
        ("-save" | "-noauto", _) => "-fno-automatic",
        ("-auto" | "-recursive", _) => "-frecursive",
        ("-zero", _) | ("-init", "zero") => "-finit-local-zero",
        ("-implicitnone", _) => "-fimplicit-none",
        ("-fpe0", _) => "-ffpe-trap=invalid,zero,overflow",
        ("-CB", _) => "-fcheck=bounds",
        ("-check", _)
            if value.is_empty()
                || value
                    .split(',')
                    .any(|check| ["all", "bounds"].contains(&check)) =>
        {
            "-fcheck=bounds"
        }
        ("-check", _) => "",
        ("-module", folder) => return Some(vec![format!("-J{folder}")]),
        ("-assume", list) => {
            return list
                .split(',')
                .map(assumption)
                .collect::<Option<Vec<_>>>()
                .map(|flags| flags.into_iter().flatten().collect());
        }
        _ => return None,
    };
    Some(flags.split_whitespace().map(String::from).collect())
}

/// The outer `None` is for an assumption that has no translation, and the inner for one that needs none.
fn assumption(name: &str) -> Option<Option<String>> {
    match name {
        "byterecl" | "buffered_io" | "realloc_lhs" | "protect_parens" | "underscore"
        | "no2underscores" | "minus0" | "noold_maxminloc" => Some(None),
        "nounderscore" => Some(Some("-fno-underscoring".into())),
        "2underscores" => Some(Some("-fsecond-underscore".into())),
        "bscc" => Some(Some("-fbackslash".into())),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn translated(line: &str, language: CompiledLanguage) -> String {
        let words = translate(line.split(' ').map(Into::into).collect(), language).words;
        words.join(" ".as_ref()).into_string().unwrap()
    }

    #[test]
    fn flags_that_change_results_are_translated_and_tuning_is_dropped() {
        let line = "-xCORE-AVX2 -openmp -real-size 64 -check a.f90 -warn all -convert big_endian -assume byterecl -extend_source b.f";
        assert_eq!(
            translated(line, CompiledLanguage::Fortran),
            "-fopenmp -fdefault-real-8 -fdefault-double-8 -fcheck=bounds a.f90 -fconvert=big-endian -ffixed-line-length-132 b.f"
        );
    }

    #[test]
    fn gccs_own_flags_and_unknown_ones_stay() {
        for (line, language) in [
            (
                "-O2 -xc -free -DA_B=1 -mcmodel=large -static -save-temps -o -ip a_b.c -Wl,-z,now",
                CompiledLanguage::C,
            ),
            (
                "-x f77 -assume dummy_aliases -convert vaxd a.f",
                CompiledLanguage::Fortran,
            ),
        ] {
            assert_eq!(translated(line, language), line);
        }
    }
}

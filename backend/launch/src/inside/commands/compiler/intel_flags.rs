//! Rewrites the common flags of Intel's compilers for GCC.
//!
//! A flag that changes what a program computes is translated. One that only tunes it, or asks for
//! reports, is dropped. Any other is left for GCC to refuse.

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
        "all none bounds nobounds uninit pointers noarg_temp_created format \
         output_conversion stack shape",
    ),
    (
        "-warn",
        "all none declarations unused nounused interfaces nointerfaces errors \
         general usage alignments",
    ),
    ("-debug", "all none full minimal extended inline-debug-info"),
    ("-stand", "f90 f95 f03 f08 f18 none"),
    (
        "-align",
        "all none dcommons commons array16byte array32byte array64byte \
         array128byte records",
    ),
    ("-extend-source", "72 80 132"),
    ("-heap-arrays", ""),
];

/// Options that only tune a program or ask for reports.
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
/// The beginnings of the names of more such options.
const DROPPED_PREFIXES: [&str; 17] = [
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
    /// The arguments for GCC.
    pub words: Vec<OsString>,
    /// A description of each flag that was translated.
    translated: Vec<String>,
    dropped: Vec<String>,
}

impl Translation {
    fn replace(&mut self, original: String, flags: Vec<String>) {
        if flags.is_empty() {
            self.dropped.push(original);
        } else {
            self.translated
                .push(format!("{original} became {}", flags.join(" ")));
            self.words.extend(flags.into_iter().map(Into::into));
        }
    }

    /// Returns a sentence that tells the user what was changed, if anything was.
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

        let (name, attached) = match flag.split_once('=') {
            Some((name, value)) => (name, Some(value)),
            None => (flag, None),
        };
        let name = name.replace('_', "-");
        let next_word =
            words.next_if(|next| attached.is_none() && is_value_of(&name, &next.to_string_lossy()));
        let separate = next_word.as_ref().map(|word| word.to_string_lossy());
        let value = attached.or(separate.as_deref()).unwrap_or_default();

        let Some(flags) = for_gcc(&name, value, language) else {
            translation.words.push(word);
            translation.words.extend(next_word);
            continue;
        };
        let original = match &separate {
            Some(value) => format!("{flag} {value}"),
            None => flag.to_owned(),
        };
        translation.replace(original, flags);
    }
    translation
}

fn is_value_of(name: &str, next: &str) -> bool {
    if WITH_VALUE.contains(&name) {
        return true;
    }
    let Some((_, values)) = WITH_OPTIONAL_VALUE
        .iter()
        .find(|(option, _)| *option == name)
    else {
        return false;
    };

    let is_listed = |item: &str| values.split(' ').any(|value| value == item);
    next.parse::<u32>().is_ok() || next.split(',').all(is_listed)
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
        _ if is_dropped(name) => "",
        _ if is_fortran => return for_gfortran(name, value),
        _ => return None,
    };
    Some(flags.split_whitespace().map(String::from).collect())
}

fn is_dropped(name: &str) -> bool {
    let is_unroll_count = name
        .strip_prefix("-unroll")
        .is_some_and(|times| times.parse::<u32>().is_ok());
    let has_dropped_prefix = DROPPED_PREFIXES
        .iter()
        .any(|prefix| name.starts_with(prefix));
    DROPPED.contains(&name) || has_dropped_prefix || is_unroll_count
}

/// Does what [`for_gcc`] does, for the flags that only Fortran has.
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
        ("-check", list) if checks_bounds(list) => "-fcheck=bounds",
        ("-check", _) => "",
        ("-module", folder) => return Some(vec![format!("-J{folder}")]),
        ("-assume", list) => return for_assumptions(list),
        _ => return None,
    };
    Some(flags.split_whitespace().map(String::from).collect())
}

fn checks_bounds(list: &str) -> bool {
    list.is_empty()
        || list
            .split(',')
            .any(|check| matches!(check, "all" | "bounds"))
}

/// Translates the list of `-assume`. Returns `None` if any item in it has no translation.
fn for_assumptions(list: &str) -> Option<Vec<String>> {
    let mut flags = Vec::new();
    for assumption in list.split(',') {
        let flag = match assumption {
            // These need no flag.
            "byterecl" | "buffered_io" | "realloc_lhs" | "protect_parens" | "underscore"
            | "no2underscores" | "minus0" | "noold_maxminloc" => continue,
            "nounderscore" => "-fno-underscoring",
            "2underscores" => "-fsecond-underscore",
            "bscc" => "-fbackslash",
            _ => return None,
        };
        flags.push(flag.to_owned());
    }
    Some(flags)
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
        let line = "-xCORE-AVX2 -openmp -real-size 64 -check a.f90 -warn all -convert \
                    big_endian -assume byterecl -extend_source b.f";
        assert_eq!(
            translated(line, CompiledLanguage::Fortran),
            "-fopenmp -fdefault-real-8 -fdefault-double-8 -fcheck=bounds a.f90 \
             -fconvert=big-endian -ffixed-line-length-132 b.f"
        );
    }

    #[test]
    fn gccs_own_flags_and_unknown_ones_stay() {
        for (line, language) in [
            (
                "-O2 -xc -free -DA_B=1 -mcmodel=large -static -save-temps -o -ip a_b.c \
                 -Wl,-z,now",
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

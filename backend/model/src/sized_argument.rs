//! The arguments of a weak scaling study, which may hold formulas such as `{1000*ranks}`.

use crate::Invalid;

/// Every whole number up to this is exact as a float.
const MAX_VALUE: f64 = 9e15;

/// Replaces each formula in an argument by its value for this many ranks, rounded to a whole number.
/// Braces that do not mention `ranks` stay as they are.
pub fn argument_at_size(argument: &str, ranks: u32) -> Result<String, Invalid> {
    let mut sized = String::new();
    let mut rest = argument;
    while let Some((before, after)) = rest.split_once('}') {
        match before.rsplit_once('{') {
            Some((text, formula)) if formula.contains("ranks") => {
                let value = value_of(formula, ranks).ok_or_else(|| unreadable(formula))?;
                sized += &format!("{text}{value:.0}");
            }
            _ => sized += &format!("{before}}}"),
        }
        rest = after;
    }
    Ok(sized + rest)
}

/// A formula is a product of positive numbers, of `ranks`, and of its square or cube root.
fn value_of(formula: &str, ranks: u32) -> Option<f64> {
    let ranks = f64::from(ranks);
    let factor = |text: &str| match text.trim() {
        "ranks" => Some(ranks),
        "sqrt(ranks)" => Some(ranks.sqrt()),
        "cbrt(ranks)" => Some(ranks.cbrt()),
        number => number.parse().ok().filter(|&number: &f64| number > 0.0),
    };
    let product = formula.split('*').map(factor).product::<Option<f64>>()?;
    (product <= MAX_VALUE).then(|| product.round())
}

fn unreadable(formula: &str) -> Invalid {
    Invalid(format!(
        "Skep cannot work out {{{formula}}} in the arguments. Write it like {{1000*ranks}}, \
         {{500*sqrt(ranks)}} or {{64*cbrt(ranks)}}, with a result of at most 15 digits."
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn formulas_are_worked_out_and_other_braces_are_kept() {
        for (argument, expected) in [
            ("{ranks}", "8"),
            ("--size={1e3 * ranks}x{ranks*2}", "--size=8000x16"),
            ("{500*sqrt(ranks)},{64*cbrt(ranks)}", "1414,128"),
            (r#"{"n": {10*ranks}} } {x} {"#, r#"{"n": 80} } {x} {"#),
        ] {
            assert_eq!(argument_at_size(argument, 8).unwrap(), expected);
        }
    }

    #[test]
    fn a_formula_that_cannot_be_worked_out_is_refused() {
        for argument in [
            "{ranks+1}",
            "{-2*ranks}",
            "{nan*ranks}",
            "{inf*ranks}",
            "{1e15*ranks}",
            "{*ranks}",
        ] {
            assert!(argument_at_size(argument, 16).is_err(), "{argument}");
        }
    }
}

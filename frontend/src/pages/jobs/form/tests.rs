use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;
use crate::web::forms::FormBody;

fn spec_of(fields: &str) -> JobSpec {
    let form: JobForm = serde_urlencoded::from_str(fields).unwrap();
    form.to_spec().unwrap()
}

/// Leaves out what a form cannot say. A checkbox cannot insist on its switch's default, and the
/// select "Checks" has only three of the combinations of `strict` and `watch`.
fn within_reach_of_a_form(mut spec: JobSpec) -> JobSpec {
    if spec.strict == Some(true) {
        spec.watch = None;
    }
    for field in FIELDS
        .iter()
        .filter(|field| field.input == InputKind::Switch)
    {
        if field.text(&spec) == Some(field.is_on_by_default.to_string()) {
            field.clear(&mut spec);
        }
    }
    if spec.template.is_some() {
        spec.strict.get_or_insert(false);
        spec.watch.get_or_insert(true);
    }
    spec
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(7),
        failure_persistence: None,
        ..Default::default()
    })]

    #[test]
    fn a_spec_is_read_back_from_its_form(
        choices in prop::collection::vec(any::<usize>(), FIELDS.len()),
    ) {
        let now = "2027-01-05T13:00+01:00[+01:00]".parse().unwrap();
        let mut choices = choices.into_iter();
        let example = JobSpec::example(&now, |limit| choices.next().unwrap() % limit);
        let spec = within_reach_of_a_form(example);

        let received: JobForm = FormBody::encode(JobForm::of_spec(&spec)).read().unwrap();

        prop_assert_eq!(received.to_spec().unwrap(), spec);
    }
}

#[test]
fn blank_inputs_leave_their_fields_out() {
    assert_eq!(
        spec_of("csrf=x&ranks=&name=+&checks=&repeats="),
        JobSpec::default()
    );
}

#[test]
fn ticked_boxes_move_their_switches_from_the_default() {
    let spec = spec_of("hold=on&no_inherit=on&scaling=&repeats=2");
    assert_eq!(spec.hold, Some(true));
    assert_eq!(spec.inherit, Some(false));
    assert_eq!(spec.scaling.unwrap().repeats, Some(2));
}

#[test]
fn a_pressed_button_replaces_the_input_of_the_same_name() {
    assert_eq!(spec_of("main=a.c&main=b.c").main.unwrap(), "b.c");
}

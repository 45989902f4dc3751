//! Translates probe/watch/record.h into Rust, so that the probe and its reader cannot disagree on a
//! field or a constant.
//!
//! `bindgen` would need libclang on every machine that builds Skep. The header uses only enums, and
//! structs of fixed-size integers, which `#[repr(C)]` lays out as C does. Anything else in it fails
//! the build, rather than being skipped.

use regex_lite::Regex;

/// These lines of the header declare nothing that Rust needs.
const PREAMBLE: [&str; 3] = [
    "#pragma once",
    "#include <stdint.h>",
    "typedef int64_t Number;",
];

pub fn translate(header: &str) -> String {
    let comment = regex(r"(?s)/\*.*?\*/");
    let declaration = regex(
        r"^\s*(?:enum\s*\w*\s*\{(?<constants>[^{}]*)\}|typedef struct \{(?<fields>[^{}]*)\} (?<name>\w+));",
    );

    let code = comment.replace_all(header, " ");
    let lines: Vec<&str> = code
        .lines()
        .filter(|line| !PREAMBLE.contains(line))
        .collect();
    let code = lines.join("\n");

    let mut rust = String::new();
    let mut rest = code.as_str();
    while let Some(found) = declaration.captures(rest) {
        rust += &match found.name("constants") {
            Some(constants) => translate_enum(constants.as_str()),
            None => translate_struct(&found["name"], &found["fields"]),
        };
        rest = &rest[found[0].len()..];
    }
    assert!(
        rest.trim().is_empty(),
        "cannot translate record.h from here on: {rest}"
    );
    rust
}

/// Each constant becomes an `i64`, which is the type of the fields that hold one.
fn translate_enum(constants: &str) -> String {
    // C reads a number with a leading zero as octal, so that is refused.
    let syntax = regex(r"^(?<name>\w+)(?: = (?<value>0|-?[1-9]\d*))?$");

    let mut rust = String::new();
    let mut value: i64 = 0;
    for constant in list_items(constants, ',') {
        let Some(found) = syntax.captures(constant) else {
            panic!("cannot translate the constant `{constant}` of record.h");
        };
        if let Some(explicit) = found.name("value") {
            value = explicit.as_str().parse().expect("a constant fits 64 bits");
        }
        rust += &format!("pub const {}: i64 = {value};\n", &found["name"]);
        value += 1;
    }
    rust
}

fn translate_struct(name: &str, fields: &str) -> String {
    let syntax = regex(r"^(?<type>\w+) (?<name>\w+)(?:\[(?<length>[1-9]\d*|[A-Z_]+)\])?$");

    let mut rust = String::from("#[repr(C)]\n");
    // The whole record is too large to copy, so it is only ever read table by table.
    if name != "Record" {
        rust += "#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]\n";
    }
    rust += &format!("pub struct {name} {{\n");

    for field in list_items(fields, ';') {
        let Some(found) = syntax.captures(field) else {
            panic!("cannot translate the field `{field}` of record.h");
        };
        let element = match &found["type"] {
            "Number" => "i64",
            "int32_t" => "i32",
            "char" => "u8",
            // Rust refuses any other name that is not one of the header's own structs.
            structure => structure,
        };
        let rust_type = match found.name("length") {
            Some(length) => format!("[{element}; {} as usize]", length.as_str()),
            None => element.to_owned(),
        };
        rust += &format!("    pub {}: {rust_type},\n", &found["name"]);
    }
    rust + "}\n"
}

fn list_items(list: &str, separator: char) -> impl Iterator<Item = &str> {
    list.split(separator)
        .map(str::trim)
        .filter(|item| !item.is_empty())
}

fn regex(pattern: &str) -> Regex {
    Regex::new(pattern).expect("a valid pattern")
}

fn main() {
    // The shipped course is embedded, and Cargo would not notice a new file by itself.
    println!("cargo::rerun-if-changed=introduction");
}

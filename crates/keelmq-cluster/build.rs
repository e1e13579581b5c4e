fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo:rerun-if-changed=../../proto/keelmq/repository.proto");
    prost_build::Config::new()
        .btree_map(["."])
        .extern_path(".keelmq.v1", "::keelmq_model")
        .type_attribute(".keelmq.repository.Stamp", "#[derive(PartialOrd, Ord)]")
        .compile_fds(protox::compile(["keelmq/repository.proto"], ["../../proto"])?)?;
    Ok(())
}

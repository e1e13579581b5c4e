fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed=../../proto/keelmq/replication.proto");
    let files = protox::compile(["keelmq/replication.proto"], ["../../proto"])?;
    // keelmq-framing serves Append, which so has no part in the generated server.
    tonic_prost_build::configure().bytes(".").generate_default_stubs(true).compile_fds(files)?;
    Ok(())
}

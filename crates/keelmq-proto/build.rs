use std::path::PathBuf;

use prost::Message;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    for name in ["message", "admin", "topic", "session", "service", "channel"] {
        println!("cargo:rerun-if-changed=../../proto/keelmq/{name}.proto");
    }
    let descriptors = protox::compile(["keelmq/service.proto", "keelmq/channel.proto"], ["../../proto"])?;
    std::fs::write(PathBuf::from(std::env::var("OUT_DIR")?).join("descriptors.bin"), descriptors.encode_to_vec())?;
    // The generated constructor would clash with the call `Connect`.
    tonic_prost_build::configure()
        .build_transport(false)
        // The methods that keelmq-framing serves have no part in the generated servers.
        .generate_default_stubs(true)
        .extern_path(".keelmq.v1", "::keelmq_model")
        .compile_fds(descriptors)?;
    Ok(())
}

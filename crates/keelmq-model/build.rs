fn main() -> Result<(), Box<dyn std::error::Error>> {
    let files = ["message", "admin", "topic", "choice", "session", "service", "channel", "records"]
        .map(|name| format!("keelmq/{name}.proto"));
    for file in &files {
        println!("cargo:rerun-if-changed=../../proto/{file}");
    }
    prost_build::Config::new()
        .bytes(["."])
        .btree_map(["."])
        .skip_debug([".keelmq.v1.Hello", ".keelmq.v1.Proof"])
        // Rare and large: boxing them keeps the enums on the hot path small.
        .boxed(".keelmq.v1.Request.call.command")
        .boxed(".keelmq.v1.ClientFrame.hello")
        .boxed(".keelmq.v1.Request.call.open")
        .boxed(".keelmq.v1.Open.subscribe")
        .boxed(".keelmq.v1.Response.event.opened")
        .boxed(".keelmq.v1.Response.event.browsed")
        .boxed(".keelmq.v1.Get.choice")
        .boxed(".keelmq.v1.Put.key")
        .boxed(".keelmq.v1.Put.target")
        .boxed(".keelmq.v1.Open.target")
        .boxed(".keelmq.v1.ChannelFrame.proof")
        .compile_fds(protox::compile(files, ["../../proto"])?)?;
    Ok(())
}

//! Benchmark workloads for KeelMQ and its peers.

mod directory;
mod failover;
mod forming;
mod group;
mod machine;
mod replication;
mod storage;

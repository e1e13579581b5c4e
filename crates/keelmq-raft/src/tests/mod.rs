mod directory;
mod failover;
mod forming;
mod group;
mod machine;
mod membership;
mod replication;
mod storage;

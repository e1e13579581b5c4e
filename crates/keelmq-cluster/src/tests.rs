mod balance;
mod input;
mod merge;
mod network;
mod repository;
mod scale;
mod simulation;
mod workload;

mod balance;
mod input;
mod network;
mod repository;
mod scale;
mod simulation;
mod workload;

//! The built binary, used from outside as its manual describes, against servers that these tests start.

#![allow(clippy::unwrap_used, reason = "a test fails by panicking")]

mod absences;
mod access;
mod bad_input;
mod bounds;
mod chaos;
mod clients;
mod clocks;
mod cluster;
mod commands;
mod config;
mod connections;
mod customers;
mod damage;
mod dashboard;
mod database_crashes;
mod disk;
mod harness;
mod http_sink;
mod jobs;
mod jobs_in_a_cluster;
mod later_server;
mod life_cycle;
mod like_curl;
mod like_psql;
mod manual;
mod mistakes;
mod monitoring;
mod neighbours;
mod outbox;
mod redis_sink;
mod released;
mod repeats;
mod restarts;
mod safe_defaults;
mod settings;
mod sink_outcomes;
mod storage;
mod stores;
mod structure;
mod topics;
mod topics_in_a_cluster;
mod transfer;
mod working;

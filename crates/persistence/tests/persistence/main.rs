mod common;
mod crashes;
mod damage;
mod directory;
mod formats;
mod log;
mod rdb;
mod threads;

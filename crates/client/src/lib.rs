//! A small client for cluster administration.

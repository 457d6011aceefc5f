//! The Markdown files of the repository, split into prose and fenced code.

use std::fs;

use crate::support::repository;

pub struct Page {
    /// From the root of the repository.
    pub path: String,
    pub prose: String,
    pub blocks: Vec<Block>,
}

pub struct Block {
    /// What follows the opening fence. A transcript of commands and replies has nothing there.
    pub language: String,
    pub text: String,
}

impl Page {
    pub fn all() -> Vec<Self> {
        let in_directory = |dir: &'static str| {
            let entries = fs::read_dir(repository().join(dir)).unwrap();
            entries.map(move |entry| format!("{dir}{}", entry.unwrap().file_name().display()))
        };
        let paths = in_directory("").chain(in_directory("docs/"));
        paths.filter(|path| path.ends_with(".md")).map(Self::read).collect()
    }

    pub fn read(path: String) -> Self {
        let text = fs::read_to_string(repository().join(&path)).unwrap();
        let parts: Vec<_> = text.split("```").collect();
        assert!(parts.len() % 2 == 1, "{path} leaves a fence open");
        let blocks = parts.iter().skip(1).step_by(2).map(|fenced| {
            let (language, text) = fenced.split_once('\n').unwrap();
            Block { language: language.into(), text: text.into() }
        });
        Self { path, prose: parts.iter().step_by(2).copied().collect(), blocks: blocks.collect() }
    }
}

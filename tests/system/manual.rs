//! The manual's links, transcripts, settings and command lines, read from its own files.
//! `tests/interop/examples` runs its shell and Python examples.

mod pages;

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use mortise_node::config::Config;
use mortise_resp::split_words;
use tempfile::NamedTempFile;

use self::pages::Page;
use crate::support::*;

/// Each block in `language`, after its page's path.
fn blocks_in(language: &str) -> Vec<(String, String)> {
    let mut found = Vec::new();
    for Page { path, blocks, .. } in Page::all() {
        let blocks = blocks.into_iter().filter(|block| block.language == language);
        found.extend(blocks.map(|block| (path.clone(), block.text)));
    }
    assert!(!found.is_empty(), "no block is in {language:?}");
    found
}

#[test]
fn every_link_resolves_and_the_readme_links_every_page() {
    let mut in_readme = BTreeSet::from(["README.md".to_string()]);
    for Page { path, prose, .. } in Page::all() {
        let links = prose.split("](").skip(1).map(|rest| rest.split_once(')').unwrap().0);
        for link in links.filter(|link| !link.contains("://")) {
            let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
            let target = match file {
                "" => path.clone(),
                file => Path::new(&path).with_file_name(file).display().to_string(),
            };
            assert!(repository().join(&target).exists(), "{path}: there is no {link}");
            if path == "README.md" {
                in_readme.insert(target.clone());
            }
            let is_found = anchor.is_empty() || anchors(&Page::read(target)).any(|it| it == anchor);
            assert!(is_found, "{path}: there is no heading for {link}");
        }
    }
    for Page { path, .. } in Page::all() {
        assert!(in_readme.contains(&path), "README.md does not link {path}");
    }
}

/// As GitHub derives them from the headings.
fn anchors(page: &Page) -> impl Iterator<Item = String> {
    page.prose.lines().filter(|line| line.starts_with('#')).map(|heading| {
        let words = heading.trim_start_matches('#').trim().to_lowercase().replace(' ', "-");
        words.replace(|letter: char| !letter.is_alphanumeric() && !"-_".contains(letter), "")
    })
}

/// A block without prompts shows no replies, so its commands only have to succeed.
#[test]
fn transcripts_show_what_a_new_node_answers() {
    for (page, mut text) in blocks_in("") {
        let node = Node::start(&[]);
        let mut client = node.connect();
        let mut call = |line: &str| client.call(&split_words(line.as_bytes()).unwrap());
        if !text.starts_with("> ") {
            for line in text.lines() {
                let reply = call(line.split(" # ").next().unwrap());
                assert!(!matches!(reply, Value::Error(_)), "{page}: {line}: {reply:?}");
            }
            continue;
        }
        while !text.is_empty() {
            let end = text.find("\n> ").map_or(text.len(), |newline| newline + 1);
            let exchange: String = text.drain(..end).collect();
            let (command, shown) = exchange[2..].trim_end().split_once('\n').unwrap();
            let reply = as_in_redis_cli(&call(command));
            match (token_in(shown), token_in(&reply)) {
                (Some(shown), Some(granted)) => text = text.replace(shown, granted),
                _ => assert_eq!(reply, shown, "{page}: {command}"),
            }
        }
    }
}

/// A fencing token starts from the clock in microseconds, so no page can show the right one.
fn token_in(reply: &str) -> Option<&str> {
    reply.strip_prefix("(integer) ").filter(|digits| digits.len() == 16)
}

fn as_in_redis_cli(reply: &Value) -> String {
    match reply {
        Value::Simple(text) => text.clone(),
        Value::Error(message) => format!("(error) {message}"),
        Value::Integer(number) => format!("(integer) {number}"),
        Value::Null => "(nil)".into(),
        Value::Array(items) => {
            let numbered = |(place, item)| format!("{place}) {}", as_in_redis_cli(item));
            (1..).zip(items).map(numbered).collect::<Vec<_>>().join("\n")
        }
        other => format!("{:?}", other.text()),
    }
}

#[test]
fn a_node_takes_the_settings_in_toml() {
    for (page, text) in blocks_in("toml") {
        let file = NamedTempFile::new().unwrap();
        fs::write(&file, text).unwrap();
        Config::load(Some(file.path()), &[]).unwrap_or_else(|error| panic!("{page}: {error}"));
    }
}

#[test]
fn the_parser_takes_every_command_line() {
    let mut lines = BTreeSet::new();
    for Page { prose, blocks, .. } in Page::all() {
        let inline = prose.split('`').skip(1).step_by(2).map(String::from);
        let shell = blocks.iter().filter(|block| block.language == "sh");
        for code in inline.chain(shell.map(|block| block.text.replace("\\\n", ""))) {
            let code = code.replace("cargo run --release --", "mortise");
            let arguments = |line: &str| {
                let (before, rest) = line.split_once("mortise ")?;
                let is_command = before.trim().is_empty() || before.contains(" exec ");
                is_command.then(|| rest.to_string())
            };
            lines.extend(code.lines().filter_map(arguments));
        }
    }
    assert!(lines.contains("cluster up"), "{lines:#?}");
    for line in lines {
        parse(&line).unwrap_or_else(|error| panic!("mortise {line}: {error}"));
    }
    for mistake in ["nope", "serve --nope 1", "cluster create --replicas x", "top [--nope]"] {
        assert!(parse(mistake).is_err(), "{mistake}");
    }
}

/// `--help` ends the command once the words before it have been parsed. It comes in place of the
/// first placeholder or piece of shell syntax, and has to list any flag after that.
fn parse(line: &str) -> Result<(), String> {
    let is_plain = |letter: char| matches!(letter, 'a'..='z' | '0'..='9' | '-' | '.' | ':' | '/');
    let is_literal = |word: &String| word != "--" && word.chars().all(is_plain);
    let words = line.split_whitespace().map(String::from);
    let mut literal: Vec<_> = words.clone().take_while(is_literal).collect();
    literal.pop_if(|last| last.starts_with("--"));
    let Finished { status, output } = run(mortise().args(&literal).arg("--help"));
    if !status.success() {
        return Err(output);
    }
    let rest = words.skip(literal.len()).collect::<Vec<_>>().join(" ");
    let listed: Vec<_> = output.split(|letter| !is_plain(letter)).collect();
    let is_unknown =
        |word: &&str| word.len() > 2 && word.starts_with("--") && !listed.contains(word);
    let unknown = rest.split(|letter| !is_plain(letter)).find(is_unknown);
    unknown.map_or(Ok(()), |flag| Err(format!("there is no {flag}")))
}

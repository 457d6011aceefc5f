//! Runs the manual's shell and Python examples, read from its own files. Each gets namespaces of
//! its own, so the ports that it names are free, nothing leaves the machine, and no process outlives
//! it. That needs `unshare`, user namespaces and `ip`.

mod list;
#[path = "../system/manual/pages.rs"]
pub mod pages;

use std::process::Command;
use std::sync::Mutex;
use std::{iter, thread};

use tempfile::TempDir;

use self::list::{Example, NOT_RUN, RUN, RUN_ELSEWHERE};
use self::pages::{Block, Page};
use crate::peers::installed;
use crate::support::*;

#[test]
fn the_list_and_the_manual_have_the_same_blocks() {
    let others = NOT_RUN.iter().chain(RUN_ELSEWHERE).map(|(has, _)| *has);
    let listed: Vec<_> = RUN.iter().map(|example| example.has).chain(others).collect();
    let mut unused = listed.clone();
    for Page { path, blocks, .. } in Page::all() {
        let mut follows_a_run = false;
        for Block { language, text } in blocks {
            let is_tested = match &*language {
                "" | "toml" => true,
                "output" => follows_a_run,
                _ => listed.iter().any(|has| text.contains(has)),
            };
            assert!(is_tested, "add this block of {path} to the list:\n{text}");
            follows_a_run = RUN.iter().any(|example| text.contains(example.has));
            unused.retain(|has| !text.contains(has));
        }
    }
    assert!(unused.is_empty(), "no block has {unused:?}");
}

#[test]
fn the_examples_do_what_their_pages_say() {
    const AT_ONCE: usize = 4;
    let (pages, examples) = (Page::all(), Mutex::new(RUN.iter()));
    let next = || examples.lock().unwrap().next();
    thread::scope(|scope| {
        for _ in 0..AT_ONCE {
            scope.spawn(|| iter::from_fn(next).for_each(|example| find_and_try(example, &pages)));
        }
    });
}

fn find_and_try(example: &Example, pages: &[Page]) {
    for Page { blocks, .. } in pages {
        for (place, block) in blocks.iter().enumerate() {
            if block.text.contains(example.has) {
                let output = blocks.get(place + 1).filter(|next| next.language == "output");
                try_out(example, block, output);
            }
        }
    }
}

/// Every command must succeed, and the lines of `output` must be printed together.
fn try_out(example: &Example, block: &Block, output: Option<&Block>) {
    let edited = example.edits.iter().fold(block.text.clone(), |text, (from, to)| {
        assert!(text.contains(from), "the block no longer has {from:?}");
        text.replace(from, to)
    });
    let commands = match &*block.language {
        "python" => format!("\"$PYTHON_BIN/python\" <<'END'\n{edited}END"),
        _ => edited,
    };
    let script = [include_str!("examples/shell.sh"), example.before, &commands, example.after];

    let dir = TempDir::new().unwrap();
    let mut shell = Command::new("unshare");
    shell.args(["--user", "--map-root-user", "--net", "--pid", "--mount-proc", "--kill-child"]);
    // Our own process group would have no id in there.
    shell.args(["setsid", "bash", "-c", &script.join("\n")]).current_dir(&dir);
    shell.env("MORTISE", mortise().get_program()).env("REPOSITORY", repository());
    shell.envs(["REDIS_BIN", "PYTHON_BIN"].map(|variable| (variable, installed(variable))));
    let Finished { status, output: printed } = run(&mut shell);
    assert!(status.success(), "{status} from:\n{commands}\nIt printed:\n{printed}");
    if let Some(Block { text, .. }) = output {
        assert!(printed.contains(text), "the page shows:\n{text}\nbut it printed:\n{printed}");
    }
}

//! `mortise serve`: one node, with a flag for each setting.

use std::path::PathBuf;
use std::{env, io, panic, process, thread};

use anyhow::Result;
use clap::{Arg, ArgMatches, Command, FromArgMatches};
use mortise_node::config::{Config, INERT_SETTINGS, LogFormat, Setting};
use rustix::process::{Signal, getpid, kill_process};

/// Set by a parent that holds the other end of our standard input, which closes however it dies.
pub const STOP_WITH_STDIN: &str = "MORTISE_STOP_WITH_STDIN";

#[derive(clap::Args)]
pub struct Options {
    /// A TOML file of settings, which flags override
    file: Option<PathBuf>,
    #[command(flatten)]
    flags: Flags,
}

pub fn run(options: &Options) -> Result<()> {
    abort_on_panic();
    let config = Config::load(options.file.as_deref(), &options.flags.0)?;
    mortise_node::logging::start(&config);
    if env::var_os(STOP_WITH_STDIN).is_some() {
        thread::Builder::new().name("parent-watch".into()).spawn(|| {
            let _ = io::copy(&mut io::stdin(), &mut io::sink());
            kill_process(getpid(), Signal::TERM)
        })?;
    }
    let is_json = config.log_format == LogFormat::Json;
    match mortise_node::serve(config) {
        // Whatever collects the log must be able to read its last line too.
        Err(error) if is_json && tracing::enabled!(tracing::Level::ERROR) => {
            tracing::error!(%error, "the node has stopped");
            process::exit(1)
        }
        outcome => Ok(outcome?),
    }
}

/// A node must not serve on from damaged state. The workspace's profiles say so too, but a build
/// from a package does not have them.
fn abort_on_panic() {
    let report = panic::take_hook();
    panic::set_hook(Box::new(move |panic| {
        report(panic);
        process::abort()
    }));
}

struct Flags(Vec<(String, String)>);

impl clap::Args for Flags {
    fn augment_args(command: Command) -> Command {
        let files = Setting::secrets().map(|secret| {
            let [name, file] = secret.secret_names();
            let file = &*file.leak();
            let help = format!("A file that holds {name}, which other users could read in a flag.");
            Arg::new(file).long(file).value_name("FILE").help_heading("Secrets").help(help)
        });
        command.args_override_self(true).args(files).args(Setting::all().map(|setting| {
            let (help, allowed, default) = (setting.help, (setting.allowed)(), setting.default);
            Arg::new(setting.name)
                .long(setting.name)
                .value_name("VALUE")
                .allow_negative_numbers(true)
                .hide(INERT_SETTINGS.iter().any(|inert| inert.name == setting.name))
                .help_heading("Settings")
                .next_line_help(true)
                .help(format!("{help}\n[default: {default:?}] [allowed: {allowed}]"))
        }))
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl FromArgMatches for Flags {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let given = |name: &str| Some((name.into(), matches.get_one::<String>(name)?.clone()));
        let values = Setting::all().filter_map(|setting| given(setting.name));
        let files = Setting::secrets().filter_map(|secret| given(&secret.secret_names()[1]));
        Ok(Self(values.chain(files).collect()))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        self.0.extend(Self::from_arg_matches(matches)?.0);
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::process::ExitStatusExt;

    use rustix::process::{Resource, Rlimit, setrlimit};

    use super::*;

    /// Tests are built to unwind, as packages are. This one runs itself again as the victim.
    #[test]
    fn a_panic_on_any_thread_ends_the_process() {
        const IS_VICTIM: &str = "MORTISE_TEST_PANICS";
        if env::var_os(IS_VICTIM).is_some() {
            setrlimit(Resource::Core, Rlimit { current: Some(0), maximum: Some(0) }).unwrap();
            // The hook is in place before the settings are even read.
            run(&Options { file: Some("missing.toml".into()), flags: Flags(vec![]) }).unwrap_err();
            thread::spawn(|| panic!("a broken invariant")).join().unwrap_err();
            return;
        }
        let mut victim = process::Command::new(env::current_exe().unwrap());
        victim.env(IS_VICTIM, "1").args(["--nocapture", "a_panic_on_any_thread"]);
        let output = victim.output().unwrap();
        assert_eq!(output.status.signal(), Some(Signal::ABORT.as_raw()));
        assert!(String::from_utf8_lossy(&output.stderr).contains("a broken invariant"));
    }
}

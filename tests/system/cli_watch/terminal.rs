//! `mortise top` on a pseudo-terminal.

use std::fs::File;
use std::io::{Read, Write};
use std::process::Command;

use rustix::fs::{OFlags, fcntl_setfl};
use rustix::pty::{OpenptFlags, grantpt, openpt, ptsname, unlockpt};
use rustix::termios::{LocalModes, Winsize, tcgetattr, tcsetwinsize};

use crate::support::*;

struct Top {
    process: Process,
    terminal: File,
    written: String,
    columns: u16,
}

impl Top {
    fn start(node: &Node) -> Self {
        let terminal =
            openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC).unwrap();
        grantpt(&terminal).and_then(|()| unlockpt(&terminal)).unwrap();
        fcntl_setfl(&terminal, OFlags::NONBLOCK).unwrap();
        let path = ptsname(&terminal, []).unwrap().into_string().unwrap();
        let script = format!(r#"exec setsid --ctty "$0" top {} <>{path} >&0"#, node.address());
        let process =
            Process::spawn(Command::new("sh").args(["-c", &script]).arg(mortise().get_program()));
        Self { process, terminal: terminal.into(), written: String::new(), columns: 160 }
    }

    /// Only changed cells are drawn, unless the size has changed too.
    #[track_caller]
    fn wait_for(&mut self, text: &str) {
        wait_until(text, || {
            self.columns = 160 + (self.columns + 1) % 20;
            let size = Winsize { ws_row: 30, ws_col: self.columns, ws_xpixel: 0, ws_ypixel: 0 };
            tcsetwinsize(&self.terminal, size).unwrap();
            self.read();
            self.written.contains(text)
        });
    }

    fn read(&mut self) {
        let mut bytes = Vec::new();
        let _ = self.terminal.read_to_end(&mut bytes);
        self.written += &String::from_utf8_lossy(&bytes);
    }

    fn is_raw(&self) -> bool {
        !tcgetattr(&self.terminal).unwrap().local_modes.contains(LocalModes::ICANON)
    }

    #[track_caller]
    fn expect_clean_exit(mut self) {
        self.wait_for("\x1b[?1049l");
        assert!(self.process.wait().success());
        assert!(!self.is_raw());
    }
}

#[test]
fn top_goes_on_past_a_frozen_master_and_restores_the_terminal() {
    let [mut master, replica, witness] = master_replica_and_witness(&[]);
    master.connect().call(&["LOCK.ACQUIRE", "bell\x07", "me", "600000"]).integer();
    let mut top = Top::start(&master);
    top.wait_for("in-sync");
    top.wait_for(r"bell\x07");
    assert!(top.is_raw() && !top.written.contains('\x07'));
    wait_until_in_sync([&master, &replica], 1);
    master.freeze();
    heed_silence([&replica, &witness]);
    top.wait_for("took");
    // A key that comes together with a change of size is read only with the next.
    wait_until("it quits", || {
        top.terminal.write_all(b"q").unwrap();
        top.read();
        !top.is_raw()
    });
    top.expect_clean_exit();

    let mut top = Top::start(&replica);
    top.wait_for("Nodes");
    top.process.signal(Signal::TERM);
    top.expect_clean_exit();
    run(mortise().args(["top", &replica.address().to_string()])).fails_with(&["needs a terminal"]);
}

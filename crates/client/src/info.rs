//! The reply to `INFO` or `CLUSTER INFO`.

/// Lines of `name:value`.
#[derive(Clone, Debug)]
pub struct Info(pub String);

impl Info {
    pub fn get(&self, name: &str) -> Option<&str> {
        self.0.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(':'))
    }
}

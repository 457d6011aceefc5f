//! Function libraries, which are carried as a whole set rather than change by change.

use std::collections::BTreeMap;

use anyhow::{Context, Result, anyhow, ensure};
use mortise_persistence::rdb::{Header, dump_libraries, restore_libraries};
use mortise_resp::split_words;
use mortise_scripting::Catalog;

use crate::quote;
use crate::requests::Requests;
use crate::router::Router;
use crate::wire::bulk;

/// Code by name.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Libraries(BTreeMap<Vec<u8>, Vec<u8>>);

impl Libraries {
    /// Those of all masters together.
    pub async fn of(cluster: &mut Router) -> Result<Self> {
        let mut all = Self::default();
        for payload in cluster.ask_each_master(&["FUNCTION", "DUMP"]).await? {
            for code in restore_libraries(&bulk(payload)?)? {
                all.add(code?)?;
            }
        }
        Ok(all)
    }

    /// From the snapshots of one Mortise cluster, whose shards hear of a change one by one.
    pub fn latest_in(headers: &[Header]) -> Result<Self> {
        let mut revisions = Vec::new();
        for header in headers {
            let catalog = Catalog::from_snapshot(&header.libraries, &header.library_notes)
                .map_err(|failure| anyhow!("cannot read the libraries: {}", quote(&failure.0)))?;
            revisions.extend(catalog.revisions().cloned());
        }
        revisions.sort_by_key(|revision| revision.stamp);
        let mut all = Self::default();
        Catalog::default().with(&revisions).codes().try_for_each(|code| all.add(code.into()))?;
        Ok(all)
    }

    pub fn add(&mut self, code: Vec<u8>) -> Result<()> {
        let first_line = code.split(|&byte| byte == b'\n').next().unwrap_or_default();
        let name = name_in(first_line)
            .with_context(|| format!("the function library {} has no name", quote(first_line)))?;
        let is_same = self.0.get(&name).is_none_or(|known| *known == code);
        ensure!(
            is_same,
            "the shards have different code for the function library {}",
            quote(&name)
        );
        self.0.insert(name, code);
        Ok(())
    }

    /// Takes the place of `earlier`, and leaves the target's other libraries alone.
    pub async fn install(&self, earlier: &Self, target: &mut Router) -> Result<()> {
        for name in earlier.0.keys().filter(|name| !self.0.contains_key(*name)) {
            // An earlier try may have deleted it.
            let request = Requests::of(0, &[&b"FUNCTION"[..], b"DELETE", name]);
            target.ask(&request).await?;
        }
        if !self.0.is_empty() {
            let payload = dump_libraries(self.0.values().map(Vec::as_slice));
            let restored =
                target.call(0, &[&b"FUNCTION"[..], b"RESTORE", &payload, b"REPLACE"]).await;
            let names = || self.0.keys().map(|name| quote(name)).collect::<Vec<_>>().join(", ");
            restored.with_context(|| format!("cannot load the function libraries {}", names()))?;
        }
        Ok(())
    }

    /// Fails unless the target has each of these.
    pub async fn compare(&self, target: &mut Router) -> Result<()> {
        let found = Self::of(target).await?;
        for (name, code) in &self.0 {
            let is_same = found.0.get(name) == Some(code);
            ensure!(is_same, "the function library {} differs on the target", quote(name));
        }
        Ok(())
    }
}

fn name_in(first_line: &[u8]) -> Option<Vec<u8>> {
    split_words(first_line).ok()?.iter().find_map(|word| {
        let (label, name) = word.split_at_checked("name=".len())?;
        label.eq_ignore_ascii_case(b"name=").then(|| name.to_vec())
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_latest_revision_wins_whichever_shard_has_it() {
        let shard = |revisions: &[(&str, u64, bool)]| {
            let mut header = Header::default();
            for (name, at_ms, exists) in revisions {
                let note = format!("{name} {at_ms}:{}:{}", "0".repeat(40), "0".repeat(32));
                header.library_notes.push(note.into());
                header
                    .libraries
                    .extend(exists.then(|| format!("#!lua name={name}\n{at_ms}").into()));
            }
            header
        };
        let behind = shard(&[("changed", 1, true), ("deleted", 1, true)]);
        let ahead = shard(&[("added", 2, true), ("changed", 3, true), ("deleted", 4, false)]);
        for headers in [[behind.clone(), ahead.clone()], [ahead, behind]] {
            let codes: Vec<_> = Libraries::latest_in(&headers).unwrap().0.into_values().collect();
            assert_eq!(codes, ["#!lua name=added\n2", "#!lua name=changed\n3"].map(Vec::from));
        }
    }

    #[test]
    fn one_name_has_one_code() {
        let mut libraries = Libraries::default();
        for code in ["#!lua name=a\n1", "#!lua NAME=\"b\"\r\n2", "#!lua name=a\n1"] {
            libraries.add(code.into()).unwrap();
        }
        assert_eq!(libraries.0.keys().collect::<Vec<_>>(), [b"a", b"b"]);
        let error = libraries.add("#!lua name=b\n3".into()).unwrap_err().to_string();
        assert_eq!(error, "the shards have different code for the function library \"b\"");
    }
}

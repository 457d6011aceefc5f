use super::*;

fn sha(body: &str) -> Vec<u8> {
    sha1_smol::Sha1::from(body).digest().to_string().into_bytes()
}

#[test]
fn another_thread_finds_a_script_until_a_flush() {
    let (mut bench, mut other) = (Bench::new(), Evaluator::default());
    bench.run("return 1");
    bench.run("return +");
    let name = sha("return 1").to_ascii_uppercase();
    assert!(other.by_sha(&bench.scripts, &name, usize::MAX).is_ok());
    assert_eq!(bench.scripts.stats().scripts, 1);
    bench.scripts.flush();
    assert!(other.by_sha(&bench.scripts, &name, usize::MAX).is_err());
    bench.run("return 1");
    assert!(other.by_sha(&bench.scripts, &name, usize::MAX).is_ok());
}

#[test]
fn only_unused_scripts_that_were_never_loaded_are_evicted() {
    let mut bench = Bench::new();
    let loaded = bench.evaluator.by_body(&bench.scripts, b"return 'loaded'", usize::MAX).unwrap();
    bench.scripts.pin(&loaded.script);
    let mut most_vm_bytes = [0; 2];
    for number in 0..6000 {
        assert_eq!(bench.run(&format!("return {number}")), format!(":{number}"));
        if number % 100 == 0 {
            bench.run("return 1");
        }
        let most = &mut most_vm_bytes[number / 3000];
        *most = bench.scripts.stats().vm_bytes.max(*most);
    }
    assert!(most_vm_bytes[1] < most_vm_bytes[0] * 3 / 2, "{most_vm_bytes:?}");
    assert_eq!((bench.scripts.stats().scripts, bench.scripts.stats().evictions), (501, 5500));
    for (body, is_kept) in [("return 'loaded'", true), ("return 1", true), ("return 5499", false)] {
        assert_eq!(bench.evaluator.by_sha(&bench.scripts, &sha(body), usize::MAX).is_ok(), is_kept);
    }
    bench.check(&[("return 5499", ":5499")]);
    assert!(bench.scripts.get(&sha("return 5499")).is_some());
}

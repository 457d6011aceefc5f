use std::sync::Arc;
use std::time::Duration;

use super::*;
use crate::{FunctionRunner, Library, ScriptFlags};

const LIMIT_BYTES: usize = 4 << 20;

pub fn library(name: &str, code: &str) -> Result<Arc<Library>, String> {
    let code = format!("#!lua name={name}\n{code}");
    let library = Library::new(code.as_bytes().into(), Duration::MAX, LIMIT_BYTES);
    library.map(Arc::new).map_err(|Failure(text)| String::from_utf8(text).unwrap())
}

fn call(runner: &mut FunctionRunner, library: &Arc<Library>, place: usize) -> String {
    render(Protocol::Resp2, &["k", "a"], |invocation, out| {
        runner.run((library, place), invocation, &mut Bench::new().host, LIMIT_BYTES, out)
    })
}

#[test]
fn functions_get_their_keys_and_share_their_librarys_locals() {
    let code = "local calls = 0
        redis.register_function('count', function() calls = calls + 1 return calls end)
        redis.register_function{function_name='Echo', flags={'no-writes'}, description='d',
            callback=function(keys, args) return redis.call(keys[1], args[1], calls) end}
        redis.register_function('hoard', function() while true do calls = {calls} end end)";
    let (library, mut runner) = (library("l", code).unwrap(), FunctionRunner::default());
    assert_eq!(library.functions[1].flags, ScriptFlags::NO_WRITES);
    assert_eq!(call(&mut runner, &library, 0), ":1");
    assert_eq!(call(&mut runner, &library, 1), "*3 $1 k $1 a $1 1");
    assert!(call(&mut runner, &library, 2).contains("lua-memory-limit"));
    assert_eq!(call(&mut runner, &library, 0), ":1");
}

#[test]
fn deleted_libraries_free_their_memory() {
    let mut runner = FunctionRunner::default();
    let code = "local s = ('x'):rep(2e5) redis.register_function('f', function() return #s end)";
    for number in 0..40 {
        let library = library(
            "l",
            &code.replace("'x'", &format!("'{}'", char::from(35 + number).escape_default())),
        )
        .unwrap();
        assert_eq!(call(&mut runner, &library, 0), ":200000");
    }
}

#[test]
fn loading_can_only_declare() {
    for (code, complaint) in [
        ("redis.call('ping')", "nonexistent global variable 'call'"),
        ("math.random()", "nonexistent global variable 'math'"),
        ("x = 1", "readonly table"),
        ("redis.x = 1", "readonly table"),
        ("return 1", "No functions registered"),
        ("redis.register_function('a b', function() end)", "can only contain letters"),
        ("for i = 1, 2 do redis.register_function('f', function() end) end", "already exists"),
        ("redis.register_function{function_name='f', flags={'x'}}", "unknown flag"),
        (
            "local s = ('x'):rep(1e5) for i = 1, 99 do redis.register_function{function_name=i, description=s, callback=function() end} end",
            "lua-memory-limit",
        ),
    ] {
        let text = library("l", code).unwrap_err();
        assert!(text.contains(complaint), "{code}: {text}");
    }
    let endless =
        Library::new(b"#!lua name=l\nwhile true do end"[..].into(), Duration::ZERO, LIMIT_BYTES);
    assert!(endless.unwrap_err().0.ends_with(b"FUNCTION LOAD timeout"));
}

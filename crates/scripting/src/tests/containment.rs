use super::*;

const READ_ONLY: &str = "Attempt to modify a readonly table";

#[test]
fn nothing_outside_can_be_reached() {
    let mut bench = Bench::new();
    for name in ["io", "debug", "package", "require", "dofile", "loadfile", "print", "newproxy"] {
        bench.check_errors(&[(&format!("return {name}"), "nonexistent global variable")]);
    }
    bench.check_errors(&[("\x1bLua", "bytecode")]);
    bench.check(&[
        ("local all = {} for name in pairs(os) do all[#all+1] = name end return all", "*1 $5 clock"),
        ("return (loadstring(string.dump(function() end)))", "$-1"),
        ("local b = string.dump(function() end) return (load(function() local p = b b = nil return p end))", "$-1"),
        ("local n = 0 return load(function() n = n + 1 collectgarbage() return ({'return ', 7})[n] end)()", ":7"),
    ]);
}

#[test]
fn shared_tables_refuse_every_kind_of_write() {
    let mut bench = Bench::new();
    let tables = "_G getfenv(0) getfenv(1) getfenv(pcall) redis server string table math coroutine os \
        bit cjson cmsgpack struct getmetatable('') getmetatable('').__index getmetatable(_G) \
        rawget(_G,'math') select(2,pairs(math))";
    for table in tables.split(' ') {
        for write in [
            "t.x = 1",
            "t.len = 1",
            "rawset(t, 'x', 1)",
            "setmetatable(t, {})",
            "table.insert(t, 1)",
        ] {
            bench.check_errors(&[(&format!("local t = {table} {write}"), READ_ONLY)]);
        }
    }
    bench.check_errors(&[("x = 1", READ_ONLY), ("loadstring('x = 1')()", READ_ONLY)]);
    let walk = "local seen, count = {[KEYS]=1, [ARGV]=1}, 0
        local function visit(t)
            if type(t) ~= 'table' or seen[t] then return end
            seen[t], count = 1, count + 1
            assert(not pcall(rawset, t, 1, 1))
            visit(getmetatable(t))
            for _, value in pairs(t) do visit(value) end
        end
        visit(_G) visit(getmetatable('')) return count";
    bench.check(&[(walk, ":13")]);
}

#[test]
fn a_run_leaves_no_trace() {
    let mut bench = Bench::new();
    let observe =
        "return {cjson.encode(1/3), cjson.decode_max_depth(), getmetatable(KEYS) or 0, #ARGV,
        loadstring('return _VERSION')(), collectgarbage('setpause', 200), false}";
    let before = bench.run(observe);
    let meddle = "local version = _VERSION
        cjson.encode_number_precision(2) cjson.decode_max_depth(1) redis.setresp(3)
        setmetatable(KEYS, {}) ARGV[1] = 1 collectgarbage('setpause', 9000) collectgarbage('stop')
        math.randomseed(1) setfenv(0, {}) setfenv(1, {}) return version";
    bench.check(&[(meddle, "$7 Lua 5.1"), (meddle, "$7 Lua 5.1"), (observe, &before)]);
    let draws = [(); 2].map(|()| {
        bench.run(meddle);
        bench.run("return math.random(2^30) .. math.random(2^30)")
    });
    assert_ne!(draws[0], draws[1]);
}

#[test]
fn whatever_spins_is_stopped() {
    let spin = "function() while true do end end";
    for body in [
        "while true do end",
        &format!("while true do pcall({spin}) end"),
        &format!("xpcall({spin}, {spin})"),
        &format!("xpcall(error, {spin})"),
        &format!("while true do coroutine.resume(coroutine.create({spin})) end"),
        &format!("while true do load({spin}) end"),
        "load(math.random)",
        "local function f(n) for i = 1, n do coroutine.wrap(f)(n - 1) end end f(15)",
        "string.find(('a'):rep(100), ('a*'):rep(50) .. 'b')",
        "string.gsub(('a'):rep(1e6), '.-b', '')",
        "for _ in ('('):rep(1e6):gmatch('%b()') do end",
        "local t, s = {}, ('x'):rep(1e5) for i = 1, 2000 do t[i] = s end table.sort(t)",
        "loadstring('return a' .. (' or a'):rep(1e5))",
        "local t = {} for i = 1, 99 do t = {t, t} end return t",
        "local t = {} for i = 1, 99 do t = {t, t} end cjson.encode(t)",
        "local t = {} for i = 1, 99 do t[i] = t end cmsgpack.pack(t)",
    ] {
        let mut bench = Bench::new();
        bench.host.ticks_left = 20;
        bench.check_errors(&[(body, "ERR killed")]);
        bench.host.ticks_left = usize::MAX;
        bench.check(&[("for i = 1, 1e5 do end return 1", ":1")]);
    }
}

#[test]
fn a_stopped_script_runs_no_more_commands() {
    for catch in [
        "redis.pcall('stop')",
        "pcall(redis.call, 'stop')",
        "coroutine.resume(coroutine.create(function() redis.call('stop') end))",
    ] {
        let mut bench = Bench::new();
        bench.check_errors(&[(&format!("{catch} redis.pcall('more')"), "ERR killed")]);
        bench.check_errors(&[(&format!("{catch} return 1"), "ERR killed")]);
        assert_eq!(bench.host.calls, 2);
    }
}

#[test]
fn huge_ranges_are_refused_at_once() {
    let mut bench = Bench::new();
    bench.check_errors(&[
        ("unpack({}, -2^31, 2^31 - 1)", "too many results"),
        ("unpack({}, 0, 2^31 - 1)", "too many results"),
        ("table.insert({}, -2^31, 1)", "out of bounds"),
        ("cmsgpack.unpack('\\221\\255\\255\\255\\255')", "Missing bytes"),
        ("struct.unpack('c2147483647', 'x')", "too short"),
        ("struct.unpack('b', 'x', -2^63)", "too short"),
    ]);
    bench.check(&[
        ("return #(''):rep(2^31 - 1)", ":0"),
        ("return (('a'):rep(1e6):find(('a'):rep(5e5) .. 'b', 1, true))", "$-1"),
    ]);
}

#[test]
fn the_memory_limit_holds_on_both_sides_and_cannot_be_caught() {
    let mut bench = Bench::new();
    bench.limit_bytes = 2 << 20;
    let many = "local t, s = {}, ('x'):rep(1e5) for i = 1, 999 do t[i] = s end";
    for body in [
        "local t = {} while true do t[#t + 1] = {} end",
        "local s = 'x' while true do s = s .. s end",
        "pcall(string.rep, 'x', 2^30) return 1",
        "local t = {} while true do pcall(function() t[#t + 1] = {} end) end",
        "local t = {} while true do t[#t + 1] = coroutine.create(function() end) end",
        "coroutine.resume(coroutine.create(function() local t while true do t = {t} end end))",
        "string.gsub(('x'):rep(1e4), '.', ('y'):rep(1e4))",
        "cjson.decode('[' .. ('{},'):rep(1e5) .. '1]')",
        "cmsgpack.unpack('\\221\\0\\9\\0\\0' .. ('\\1'):rep(6e5))",
        "redis.call(('x'):rep(6e5))",
        &format!("{many} return t"),
        &format!("{many} cjson.encode(t)"),
        &format!("{many} cmsgpack.pack(t)"),
        &format!("{many} table.concat(t)"),
        &format!("{many} redis.call(unpack(t))"),
        &format!("{many} struct.pack(('s'):rep(999), unpack(t))"),
    ] {
        bench.check_errors(&[(body, "lua-memory-limit")]);
        bench.check(&[("return #('x'):rep(5e5)", ":500000")]);
    }
}

#[test]
fn passing_the_memory_limit_with_the_arguments_of_a_coroutine_is_an_error() {
    let mut bench = Bench::new();
    bench.limit_bytes = 2 << 20;
    for (make, resume) in [("create", "coroutine.resume"), ("wrap", "pcall")] {
        let body = format!(
            "local all, many = {{}}, {{('x'):rep(3000):byte(1, -1)}}
            for i = 1, 100 do all[i] = coroutine.{make}(function() while true do coroutine.yield() end end) end
            for _, one in ipairs(all) do {resume}(one) end
            collectgarbage('stop')
            for _, one in ipairs(all) do {resume}(one, unpack(many)) end"
        );
        bench.check_errors(&[(&body, "lua-memory-limit")]);
    }
}

#[test]
fn running_out_of_memory_at_any_point_is_an_error() {
    let body = "local t = cjson.decode(cjson.encode({a = {1, 2, KEYS[1]}, b = ('x'):rep(300)}))
        local f = coroutine.wrap(function(...) for w in t.b:gmatch('..') do coroutine.yield(w, ...) end end)
        local function deep(n, ...) if n == 0 then return f(...) end return (deep(n - 1, n, ...)) end
        table.sort(t.a, function(a, b) return tostring(a) < tostring(b) end)
        xpcall(error, loadstring('return ...'))
        return {deep(40), redis.call('echo', cmsgpack.pack(t.a):len()), (t.b:gsub('x+', {}, 0):len())}";
    let mut bench = Bench::new();
    bench.run("return 1");
    let (smallest, mut failures) = (bench.scripts.stats().vm_bytes, 0);
    for limit_bytes in (smallest..).step_by(211).take(400) {
        bench.scripts.flush();
        bench.evaluator.by_body(&bench.scripts, body.as_bytes(), usize::MAX).unwrap();
        bench.limit_bytes = limit_bytes;
        let reply = bench.run_with(body, &["k"]);
        failures += usize::from(reply.contains("lua-memory-limit"));
        assert!(
            reply.contains("lua-memory-limit") || reply == "*3 $2 xx *2 $4 echo $1 5 :300",
            "{reply}"
        );
    }
    assert!((20..380).contains(&failures), "{failures}");
}

#[test]
fn nesting_cannot_overflow_the_native_stack() {
    let thread = std::thread::Builder::new().stack_size(crate::STACK_BYTES / 2);
    thread.spawn(nest_in_every_way).unwrap().join().unwrap();
}

fn nest_in_every_way() {
    let mut bench = Bench::new();
    let circular = "local t = {} t[1] = t cjson.encode_max_depth(1e9) cjson.decode_max_depth(1e9)";
    bench.check_errors(&[
        (&format!("{circular} cjson.encode(t)"), "excessive nesting (1001)"),
        (&format!("{circular} cjson.decode(('['):rep(1e6))"), "too many nested"),
        ("cmsgpack.unpack(('\\145'):rep(1e6))", "stack overflow"),
        ("string.find(('a'):rep(1e5), ('a?'):rep(1e5))", "too complex"),
        ("local function f() f() end f()", "stack overflow"),
        ("assert(loadstring(('('):rep(1e6)))", "too many syntax levels"),
        ("local function f() coroutine.wrap(f)() end f()", "stack overflow"),
        ("local function f() string.gsub('a', '.', f) end f()", "stack overflow"),
    ]);
    let all_at_once = "local t = {} t.a = t
        local function f()
            if not pcall(string.gsub, 'a', '.', f) then pcall(cjson.encode, t) pcall(cjson.decode, ('['):rep(2000)) end
        end
        f() return 1";
    bench.check(&[(all_at_once, ":1")]);
    for tag in ["t[1] = t", "t.map = {t}"] {
        let reply = bench.run(&format!("local t = {{}} {tag} return t"));
        assert!(reply.ends_with("1 -ERR reached lua stack limit"));
    }
}

// Drives a library for Node.js, as tests/interop/drivers.rs describes.

const [subject, ports, ...tags] = process.argv.slice(2);
const seeds = ports.split(",").map((port) => ({ host: "127.0.0.1", port: Number(port) }));

process.stdin.on("end", () => process.exit()).resume();
require(`./${subject}.js`)(seeds, tags).then(() => console.log("ready"));

// Loads a trace in Perfetto's own engine, with no browser, and prints the rows of queries as JSON:
//
//   node perfetto_query.js FOLDER_WITH_ENGINE TRACE SQL...
//
// Each query must give one column of text. The engine is the web UI's worker, and speaks protobuf.
"use strict";
const fs = require("fs");
const path = require("path");
const vm = require("vm");

const [folder, trace, ...queries] = process.argv.slice(2);
const APPEND = 1, FINALIZE = 2, QUERY = 3;
const PIECE_BYTES = 16 << 20; // The engine ignores a message of over 64 MB, and gives no error.

function varint(value) {
  const bytes = [];
  for (; value >= 128; value = Math.floor(value / 128)) bytes.push(value % 128 + 128);
  return Buffer.from([...bytes, value]);
}

function field(number, value) {
  if (typeof value === "number") return Buffer.concat([varint(number * 8), varint(value)]);
  return Buffer.concat([varint(number * 8 + 2), varint(value.length), value]);
}

// The values of one length-delimited field in a list of messages.
function values(messages, wanted) {
  const found = [];
  for (const bytes of messages) {
    let at = 0;
    const next = () => {
      let value = 0;
      for (let scale = 1, more = true; more; scale *= 128) {
        value += bytes[at] % 128 * scale;
        more = bytes[at++] >= 128;
      }
      return value;
    };
    while (at < bytes.length) {
      const tag = next();
      const size = tag % 8 === 1 ? 8 : next();
      if (tag === wanted * 8 + 2) found.push(bytes.subarray(at, at + size));
      if (tag % 8 !== 0) at += size;
    }
  }
  return found;
}

function startEngine() {
  globalThis.self = globalThis;
  globalThis.importScripts = () => {};
  globalThis.location = {href: ""};
  globalThis.fetch = undefined;
  globalThis.XMLHttpRequest = class {
    open(_method, name) { this.name = name; }
    send() {
      this.response = new Uint8Array(fs.readFileSync(path.join(folder, this.name))).buffer;
    }
  };
  vm.runInThisContext(fs.readFileSync(path.join(folder, "engine_bundle.js"), "utf8"));
  // The module is compiled by now, and the worker finishes its start in a promise.
  return new Promise(setImmediate);
}

async function main() {
  await startEngine();
  let replies, sequence = 0;
  const port = {postMessage: (bytes) => replies.push(Buffer.from(bytes))};
  self.onmessage({data: port});

  // Returns the results in field `resultField`, whose own field `errorField` may hold a failure.
  function call(method, body, resultField, errorField) {
    replies = [];
    port.onmessage({data: field(1, Buffer.concat([field(1, sequence++), field(2, method), body]))});
    const results = values(values([Buffer.concat(replies)], 1), resultField);
    for (const error of values(results, errorField)) if (error.length) throw new Error(error.toString());
    return results;
  }

  const bytes = fs.readFileSync(trace);
  for (let at = 0; at < bytes.length; at += PIECE_BYTES) {
    call(APPEND, field(101, bytes.subarray(at, at + PIECE_BYTES)), 201, 2);
  }
  call(FINALIZE, Buffer.alloc(0), 202, 1);
  const tables = queries.map((sql) => {
    const batches = values(call(QUERY, field(103, field(1, Buffer.from(sql))), 203, 2), 3);
    return Buffer.concat(values(batches, 5)).toString().split("\0").slice(0, -1);
  });
  console.log(JSON.stringify(tables));
}

main().catch((error) => {
  console.error(error.message);
  process.exitCode = 1;
});

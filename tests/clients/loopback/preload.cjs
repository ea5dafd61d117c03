// Keeps a JavaScript client on loopback. Node.js runs this at start-up, from NODE_OPTIONS.
const { Socket } = require("node:net");

const connect = Socket.prototype.connect;
Socket.prototype.connect = function (...given) {
  const [first, second] = given.flat();
  const host = (typeof first === "object" ? first.host : typeof second === "string" && second) || "localhost";
  if (!["127.0.0.1", "::1", "localhost"].includes(host)) {
    // Not an exception, which a credential chain would swallow.
    console.log(`tests stay on loopback: ${host}`);
    process.exit(70);
  }
  return connect.apply(this, given);
};

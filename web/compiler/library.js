// What the compiler's C++ calls outside itself. Emscripten copies each function into its script,
// where `Module.host` is the Host of program.ts.

addToLibrary({
  kiln_ask_host: (request, size) => {
    Module.reply = Module.host.ask(HEAPU8.slice(request, request + size));
    return Module.reply?.length ?? -1;
  },
  kiln_ask_host__sig: "ipp",

  kiln_take_reply: (reply) => HEAPU8.set(Module.reply, reply),
  kiln_take_reply__sig: "vp",

  kiln_set_deadline: (seconds) => Module.host.setDeadline(seconds),

  flock: (descriptor) => {
    if (Module.host.lock(FS.getStream(descriptor).path)) return 0;
    HEAP32[___errno_location() >>> 2] = ERRNO_CODES.EWOULDBLOCK;
    return -1;
  },
  flock__deps: ["$ERRNO_CODES", "$FS", "__errno_location"],
});

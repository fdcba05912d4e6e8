// The compiler's C++ knows only POSIX paths. It sees C:\a as /C:/a, and \\server\a as /UNC/server/a.

const ON_WINDOWS = globalThis.process?.platform === "win32";

/** Also for an argument that ends in a path, as in x=C:\a.npy. */
export function compilerPath(path: string, onWindows = ON_WINDOWS): string {
  if (!onWindows) return path;
  return path
    .replaceAll("\\", "/")
    .replace(/(^|=)\/\/(\?\/)?(?=[a-z]:)/i, "$1")
    .replace(/(^|=)\/\//, "$1/UNC/")
    .replace(/(^|=)(?=[a-z]:\/)/i, "$1/");
}

export function hostPath(path: string, onWindows = ON_WINDOWS): string {
  if (!onWindows) return path;
  // A server is no folder, but the way to a share leads through it.
  if (/^\/UNC(\/[^/]*)?$/.test(path)) return "\\";
  return path
    .replace(/^\/UNC\//, "//")
    .replace(/^\/([a-z]:)(\/|$)/i, "$1/")
    .replaceAll("/", "\\");
}

// Starts the `kiln` beside this file under this file's name. Unlike a link, it
// can be put in a wheel, and be linked to under any name.
#define _POSIX_C_SOURCE 200809L  // NOLINT(bugprone-reserved-identifier,cert-*)

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

int main(int argc, char** argv) {
  static char self[PATH_MAX + 1];
  static char kiln[PATH_MAX + sizeof "kiln"];
  if (readlink("/proc/self/exe", self, PATH_MAX) > 0) {
    const size_t folder = (size_t)(strrchr(self, '/') - self) + 1;
    memcpy(kiln, self, folder);
    memcpy(kiln + folder, "kiln", sizeof "kiln");
    argv[0] = self;
    execv(kiln, argv);
  }
  fprintf(stderr, "error: %s needs the program kiln beside it: %s\n", argv[0],
          strerror(errno));
  return 1;
}
